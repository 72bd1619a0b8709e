//! The `features` line, and what `used` stands for in it.

use crate::ir::{Composite, ConstExpr, ConstStep, Features, Imm, Mode, Module, Op, Space, Type};
use crate::text::diagnostics::{Parsed, unknown};
use crate::text::grammar::ast::Item;
use crate::text::spelling::WASM2;

const SETS: [(Features, &str); 4] =
    [(Features::MVP, "mvp"), (WASM2, "wasm2"), (Features::ALL, "all"), (Features::MVP, "used")];

/// Each feature with one that it cannot do without, the most dependent first.
const FOUNDATIONS: [(Features, Features); 5] = [
    (Features::CUSTOM_DESCRIPTORS, Features::GC),
    (Features::GC, Features::FUNCTION_REFERENCES),
    (Features::FUNCTION_REFERENCES, Features::REFERENCE_TYPES),
    (Features::BULK_MEMORY, Features::BULK_MEMORY_OPT),
    (Features::RELAXED_SIMD, Features::SIMD),
];

/// What a module's `features` lines say.
pub struct Declared {
    listed: Features,
    includes_used: bool,
}

impl Declared {
    pub fn read(text: &str, items: &[Item]) -> Parsed<Declared> {
        let mut declared = None;
        let known = || SETS.iter().chain(Features::NAMED);
        for item in items {
            let Item::Features(words) = item else { continue };
            let so_far =
                declared.get_or_insert(Declared { listed: Features::MVP, includes_used: false });
            for &word in words {
                let found = known().find(|known| known.1 == word.of(text));
                let missing = || unknown(text, word, "feature", known().map(|known| known.1));
                so_far.listed |= found.ok_or_else(missing)?.0;
                so_far.includes_used |= word.of(text) == "used";
            }
        }
        Ok(declared.unwrap_or(Declared { listed: WASM2, includes_used: true }))
    }

    /// The module's features, given those that its text uses.
    pub fn with(&self, used: Features) -> Features {
        if !self.includes_used {
            return self.listed;
        }
        FOUNDATIONS.iter().fold(self.listed | used, |features, &(feature, foundation)| {
            if features.contains(feature) { features | foundation } else { features }
        })
    }
}

/// What the declarations need beyond the types and operators that they spell.
pub fn of_declarations(module: &Module) -> Features {
    let mut features = Features::MVP;
    let mut need = |feature, needed: bool| features |= if needed { feature } else { Features::MVP };
    for (id, def) in module.types.iter() {
        let plain = def.is_final && def.supertype.is_none() && module.types.group(id).len() == 1;
        need(Features::GC, !plain);
        need(Features::CUSTOM_DESCRIPTORS, def.descriptor.or(def.describes).is_some());
        match &def.composite {
            Composite::Func(func) => {
                need(Features::MULTI_VALUE, func.results.len() > 1);
                let mut types = func.params.iter().chain(&func.results);
                need(
                    Features::GC,
                    types.any(|ty| ty.reference().is_some_and(|ty| ty.heap.defined() == Some(id))),
                );
            }
            _ => need(Features::GC, true),
        }
    }
    need(Features::CUSTOM_DESCRIPTORS, module.funcs.values().any(|func| func.exact));
    need(Features::EXCEPTIONS, !module.tags.is_empty());
    need(Features::MULTI_MEMORY, module.memories.len() > 1);
    need(Features::REFERENCE_TYPES, module.tables.len() > 1);
    for memory in module.memories.values() {
        need(Features::MEMORY64, memory.limits.address == Type::I64);
        need(Features::THREADS, memory.shared);
        need(Features::CUSTOM_PAGE_SIZES, memory.page_size_log2.is_some());
    }
    let mut expressions: Vec<&ConstExpr> = Vec::new();
    for table in module.tables.values() {
        need(Features::MEMORY64, table.limits.address == Type::I64);
        need(Features::FUNCTION_REFERENCES, table.init.is_some());
        expressions.extend(&table.init);
    }
    for global in module.globals.values() {
        need(Features::MUTABLE_GLOBAL, global.mutable && global.import.is_some());
        expressions.extend(&global.init);
    }
    for export in module.exports.iter().filter(|export| export.space == Space::Global) {
        let global = &module.globals.values().as_slice()[export.index as usize];
        need(Features::MUTABLE_GLOBAL, global.mutable);
    }
    for elem in module.elems.values() {
        expressions.extend(&elem.items);
        match &elem.mode {
            Mode::Active(_, offset) => expressions.push(offset),
            _ => need(Features::BULK_MEMORY, true),
        }
    }
    for data in module.datas.values() {
        match &data.mode {
            Mode::Active(_, offset) => expressions.push(offset),
            _ => need(Features::BULK_MEMORY, true),
        }
    }
    for step in expressions.iter().flat_map(|expression| expression.steps()) {
        match *step {
            ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => {
                need(Features::GC, module.globals[global].import.is_none());
            }
            ConstStep::Apply(op, _) => need(Features::EXTENDED_CONST, op.signature().is_some()),
            ConstStep::Push(_) => {}
        }
    }
    features
}
