//! What a module's declarations ask of an engine.

use super::{Composite, ConstStep, Features, Imm, Mode, Module, Op, Space, Type};

impl Module {
    /// What the declarations need beyond the types and operators that they spell.
    pub(crate) fn declared_features(&self) -> Features {
        let mut features = Features::MVP;
        let mut need =
            |feature, needed: bool| features |= if needed { feature } else { Features::MVP };
        for (id, def) in self.types.iter() {
            let plain = def.is_final && def.supertype.is_none() && self.types.group(id).len() == 1;
            need(Features::GC, !plain);
            need(Features::CUSTOM_DESCRIPTORS, def.descriptor.or(def.describes).is_some());
            match &def.composite {
                Composite::Func(func) => {
                    need(Features::MULTI_VALUE, func.results.len() > 1);
                    let mut types = func.params.iter().chain(&func.results);
                    need(
                        Features::GC,
                        types.any(|ty| {
                            ty.reference().is_some_and(|ty| ty.heap.defined() == Some(id))
                        }),
                    );
                }
                _ => need(Features::GC, true),
            }
        }
        need(Features::CUSTOM_DESCRIPTORS, self.funcs.values().any(|func| func.exact));
        need(Features::EXCEPTIONS, !self.tags.is_empty());
        need(Features::MULTI_MEMORY, self.memories.len() > 1);
        need(Features::REFERENCE_TYPES, self.tables.len() > 1);
        for memory in self.memories.values() {
            need(Features::MEMORY64, memory.limits.address == Type::I64);
            need(Features::THREADS, memory.shared);
            need(Features::CUSTOM_PAGE_SIZES, memory.page_size_log2.is_some());
        }
        for table in self.tables.values() {
            need(Features::MEMORY64, table.limits.address == Type::I64);
            need(Features::FUNCTION_REFERENCES, table.init.is_some());
        }
        for global in self.globals.values() {
            need(Features::MUTABLE_GLOBAL, global.mutable && global.import.is_some());
        }
        for export in self.exports.iter().filter(|export| export.space == Space::Global) {
            let global = &self.globals.values().as_slice()[export.index as usize];
            need(Features::MUTABLE_GLOBAL, global.mutable);
        }
        need(
            Features::BULK_MEMORY,
            self.elems.values().any(|elem| !matches!(elem.mode, Mode::Active(..))),
        );
        need(Features::BULK_MEMORY, self.datas.values().any(|data| data.mode == Mode::Passive));
        for step in self.constant_expressions().flat_map(|expression| expression.steps()) {
            match *step {
                ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => {
                    need(Features::GC, self.globals[global].import.is_none());
                }
                ConstStep::Apply(op, _) => need(Features::EXTENDED_CONST, op.signature().is_some()),
                ConstStep::Push(_) => {}
            }
        }
        features
    }
}
