//! A module's declarations, kind by kind and in the order of their ids.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::immediates::Parts;
use super::{BodyPrinter, Printer, commas};
use crate::ir::{
    Composite, Const, ConstExpr, ConstStep, Features, Field, Func, FuncId, Function, HeapType,
    Limits, Mode, Module, ModuleEntity, Space, Storage, Type, TypeId,
};
use crate::text::spelling::{Quoted, QuotedBytes, WASM2, keyword, spell_name};

/// The spaces that have imports and exports, in the order in which they are printed.
const LINKED: [Space; 5] = [Space::Table, Space::Memory, Space::Global, Space::Tag, Space::Func];

const BYTES_PER_LINE: usize = 48;
const ELEMENTS_PER_LINE: usize = 8;

/// How to print imports and exports so that they keep their order.
pub(super) struct Linkage<'a> {
    /// Each import's place, if the order of the text is not the right one.
    import_order: FxHashMap<(Space, u32), usize>,
    /// Each entity's exports, if the order of the text is the right one.
    inline_exports: FxHashMap<(Space, u32), Vec<&'a str>>,
}

impl<'a> Linkage<'a> {
    pub fn new(module: &'a Module) -> Linkage<'a> {
        let mut imports = Vec::new();
        for space in LINKED {
            let imported = |index| Some((module.import(space, index)?.position, space, index));
            imports.extend((0..module.count(space) as u32).filter_map(imported));
        }
        let mut import_order = FxHashMap::default();
        if !imports.is_sorted_by_key(|import| import.0) {
            imports.sort_by_key(|import| import.0);
            import_order.extend(imports.iter().map(|&(_, space, index)| (space, index)).zip(0..));
        }
        let mut inline_exports: FxHashMap<_, Vec<&str>> = FxHashMap::default();
        let rank = |space| LINKED.iter().position(|&linked| linked == space);
        if module.exports.is_sorted_by_key(|export| (rank(export.space), export.index)) {
            for export in &module.exports {
                inline_exports.entry((export.space, export.index)).or_default().push(&export.name);
            }
        }
        Linkage { import_order, inline_exports }
    }
}

impl Printer<'_> {
    /// The whole text, with the bodies as `body` prints them.
    pub fn module<'b>(
        &'b self,
        body: &(dyn Fn(FuncId, &'b Function) -> BodyPrinter<'b> + Sync),
    ) -> String {
        let module = self.module;
        let mut storage = String::new();
        self.storage(&mut storage);
        let funcs: Vec<_> = module.funcs.iter().collect();
        let print = |&(id, func): &(FuncId, &'b Func)| match &func.body {
            Some(func) => self.definition(id, &body(id, func)),
            None => self.import(id),
        };
        let texts: Vec<String> = funcs.par_iter().map(print).collect();
        let mut trailer = String::new();
        self.trailer(&mut trailer);

        let mut out = String::new();
        if let Some(name) = &module.name {
            put!(out, "module {}\n", spell_name(name));
        }
        put!(out, "features {}\n", feature_words(module.features).join(", "));
        // Types come first in the text, but which are needed is only known now.
        let types = self.types();
        let size: usize = texts.iter().map(|text| text.len() + 1).sum();
        out.reserve(types.len() + storage.len() + size + trailer.len() + 3);
        let paragraph = |out: &mut String, text: &str| {
            out.push_str(if text.is_empty() { "" } else { "\n" });
            out.push_str(text);
        };
        paragraph(&mut out, &types);
        paragraph(&mut out, &storage);
        let mut after_import = false;
        for ((_, func), text) in funcs.into_iter().zip(texts) {
            let is_import = func.body.is_none();
            if after_import && is_import {
                out.push_str(&text)
            } else {
                paragraph(&mut out, &text)
            }
            after_import = is_import;
        }
        paragraph(&mut out, &trailer);
        out
    }

    /// Whether a signature alone stands for this type.
    fn is_plain(&self, id: TypeId) -> bool {
        let types = &self.module.types;
        matches!(&types[id].composite, Composite::Func(func)
            if types.find_func(&func.params, &func.results) == Some(id))
    }

    /// The type definitions, less any at the end that only signatures imply.
    fn types(&self) -> String {
        let types = &self.module.types;
        let mentioned = self.types_mentioned.load(Ordering::Relaxed);
        let is_needed = |&index: &u32| {
            let id = TypeId::from_u32(index);
            index < mentioned || types.names[id].name.is_some() || !self.is_plain(id)
        };
        let count = (0..types.count()).rfind(is_needed).map_or(0, |last| last + 1);
        let mut out = String::new();
        for index in 0..count {
            let id = TypeId::from_u32(index);
            let group = types.group(id);
            let in_rec = group.len() > 1;
            out.push_str(if in_rec && index == group.start { "rec {\n" } else { "" });
            out.push_str(if in_rec { "    " } else { "" });
            self.type_definition(&mut out, id);
            out.push_str(if in_rec && index + 1 == group.end { "\n}\n" } else { "\n" });
        }
        out
    }

    fn type_definition(&self, out: &mut String, id: TypeId) {
        let def = &self.module.types[id];
        put!(out, "type {} = ", self.name(id));
        if !def.is_final || def.supertype.is_some() {
            out.push_str(if def.is_final { "sub final " } else { "sub " });
        }
        if let Some(supertype) = def.supertype {
            put!(out, "{} ", self.name(supertype));
        }
        out.push_str(flag(def.shared, "shared "));
        for (word, other) in [("describes ", def.describes), ("descriptor ", def.descriptor)] {
            if let Some(other) = other {
                put!(out, "{word}{} ", self.name(other));
            }
        }
        match &def.composite {
            Composite::Func(func) => {
                put!(out, "func({}){}", self.type_list(&func.params), self.results(&func.results));
            }
            Composite::Array(element) => put!(out, "array({})", self.field(*element, None)),
            Composite::Struct(fields) => {
                let field = |(index, &field)| self.field(field, self.fields.get(&(id, index)));
                put!(out, "struct({})", commas((0..).zip(fields).map(field)));
            }
        }
    }

    fn field(&self, field: Field, label: Option<&String>) -> impl Display {
        fmt::from_fn(move |f| {
            label.map_or(Ok(()), |label| write!(f, "{label}: "))?;
            f.write_str(if field.mutable { "mut " } else { "" })?;
            match field.storage {
                Storage::I8 => f.write_str("i8"),
                Storage::I16 => f.write_str("i16"),
                Storage::Value(ty) => self.ty(ty).fmt(f),
            }
        })
    }

    fn type_list(&self, types: &[Type]) -> impl Display {
        commas(types.iter().map(|&ty| self.ty(ty)))
    }

    fn results(&self, types: &[Type]) -> impl Display {
        fmt::from_fn(move |f| match types {
            [] => Ok(()),
            [only] => write!(f, " -> {}", self.ty(*only)),
            _ => write!(f, " -> ({})", self.type_list(types)),
        })
    }

    /// What follows the parameters of a function or a tag.
    fn signature_tail(&self, out: &mut String, ty: TypeId, results: &[Type]) {
        put!(out, "{}", self.results(results));
        if !self.is_plain(ty) {
            put!(out, " type {}", self.name(ty));
        }
    }

    fn signature(&self, out: &mut String, ty: TypeId) {
        let signature = self.module.types.func(ty);
        put!(out, "({})", self.type_list(&signature.params));
        self.signature_tail(out, ty, &signature.results);
    }

    fn head<E: ModuleEntity>(&self, out: &mut String, entity: E) {
        put!(out, "{} {}", keyword(E::SPACE), self.name(entity));
    }

    fn links<E: ModuleEntity>(&self, out: &mut String, entity: E) {
        let key = (E::SPACE, entity.index() as u32);
        if let Some(import) = self.module.import(key.0, key.1) {
            put!(out, " import {} {}", Quoted(&import.module), Quoted(&import.field));
        }
        if let Some(order) = self.linkage.import_order.get(&key) {
            put!(out, " order={order}");
        }
        for name in self.linkage.inline_exports.get(&key).into_iter().flatten() {
            put!(out, " export {}", Quoted(name));
        }
    }

    /// The line that opens a function with a body, up to the brace.
    pub fn header(&self, id: FuncId, body: &BodyPrinter) -> String {
        let mut out = String::new();
        self.head(&mut out, id);
        put!(out, "({})", body.params(body.func.entry()));
        self.signature_tail(&mut out, self.module.funcs[id].ty, &body.func.result_types);
        self.promises(&mut out, id);
        self.links(&mut out, id);
        out
    }

    fn promises(&self, out: &mut String, id: FuncId) {
        let decl = &self.module.funcs[id];
        out.push_str(if decl.exact { " exact" } else { "" });
        out.push_str(if decl.is_host_called { " host_called" } else { "" });
        out.push_str(if decl.is_removable { " removable" } else { "" });
    }

    /// A function with its body.
    pub fn definition(&self, id: FuncId, body: &BodyPrinter) -> String {
        let mut out = self.header(id, body) + " {\n";
        body.body(&mut out);
        out + "}\n"
    }

    fn import(&self, id: FuncId) -> String {
        let decl = &self.module.funcs[id];
        let mut out = String::new();
        self.head(&mut out, id);
        self.signature(&mut out, decl.ty);
        self.promises(&mut out, id);
        self.finish(&mut out, id, None);
        out
    }

    /// Tables, memories, globals and tags.
    fn storage(&self, out: &mut String) {
        for (id, table) in &self.module.tables {
            self.head(out, id);
            put!(
                out,
                " {} {}{}",
                limits(table.limits),
                flag(table.shared, "shared "),
                self.ty(table.element)
            );
            self.finish(out, id, table.init.as_ref().map(|init| (init, Type::NONE)));
        }
        for (id, memory) in &self.module.memories {
            self.head(out, id);
            put!(out, " {}{}", limits(memory.limits), flag(memory.shared, " shared"));
            if let Some(log2) = memory.page_size_log2 {
                put!(out, " pagesize={}", 1u64.unbounded_shl(log2));
            }
            self.finish(out, id, None);
        }
        for (id, global) in &self.module.globals {
            self.head(out, id);
            let (shared, mutable) = (flag(global.shared, "shared "), flag(global.mutable, "mut "));
            put!(out, ": {shared}{mutable}{}", self.ty(global.ty));
            self.finish(out, id, global.init.as_ref().map(|init| (init, global.ty)));
        }
        for (id, tag) in &self.module.tags {
            self.head(out, id);
            self.signature(out, tag.ty);
            self.finish(out, id, None);
        }
    }

    fn finish(&self, out: &mut String, id: impl ModuleEntity, init: Option<(&ConstExpr, Type)>) {
        if let Some((init, ty)) = init {
            out.push_str(" = ");
            self.expression(out, init, ty);
        }
        self.links(out, id);
        out.push('\n');
    }

    fn expression(&self, out: &mut String, expression: &ConstExpr, ty: Type) {
        let is_single = expression.steps().len() == 1;
        out.push_str(if is_single { "" } else { "(" });
        for (index, &step) in expression.steps().iter().enumerate() {
            out.push_str(if index == 0 { "" } else { ", " });
            match step {
                ConstStep::Push(constant) => put!(out, "{}", self.constant(constant, ty)),
                ConstStep::Apply(op, imm) => self.immediate(&mut Parts::after(op, out), imm),
            }
        }
        out.push_str(if is_single { "" } else { ")" });
    }

    /// All that follows the functions.
    fn trailer(&self, out: &mut String) {
        let module = self.module;
        if self.linkage.inline_exports.is_empty() {
            for export in &module.exports {
                let target = self.label(export.space, export.index);
                put!(out, "export {} {} {target}\n", Quoted(&export.name), keyword(export.space));
            }
        }
        if let Some(start) = module.start {
            put!(out, "start {}\n", self.name(start));
        }
        if let Some(global) = module.stack_pointer {
            put!(out, "stack_pointer {}\n", self.name(global));
        }
        for (id, elem) in &module.elems {
            self.head(out, id);
            if elem.ty != HeapType::Func.nullable() {
                put!(out, ": {}", self.ty(elem.ty));
            }
            self.mode(out, &elem.mode, |table| module.tables[table].limits);
            self.elements(out, &elem.items);
        }
        for (id, data) in &module.datas {
            self.head(out, id);
            self.mode(out, &data.mode, |memory| module.memories[memory].limits);
            bytes(out, &data.bytes);
        }
        for custom in &module.customs {
            put!(out, "custom {}", Quoted(&custom.name));
            bytes(out, &custom.bytes);
        }
    }

    fn mode<E: ModuleEntity>(&self, out: &mut String, mode: &Mode<E>, of: impl Fn(E) -> Limits) {
        match *mode {
            Mode::Passive => {}
            Mode::Declared => out.push_str(" declare"),
            Mode::Active(target, ref offset) => {
                out.push_str(" at ");
                if target.index() != 0 {
                    put!(out, "{} ", self.name(target));
                }
                self.expression(out, offset, of(target).address);
            }
        }
    }

    fn elements(&self, out: &mut String, items: &[ConstExpr]) {
        let wraps = items.len() > ELEMENTS_PER_LINE;
        out.push_str(" = [");
        for (index, item) in items.iter().enumerate() {
            out.push_str(match (index, index % ELEMENTS_PER_LINE) {
                (0, _) if wraps => "\n    ",
                (0, _) => "",
                (_, 0) => ",\n    ",
                _ => ", ",
            });
            match item.as_const() {
                Some(Const::Func(func, _)) => out.push_str(self.name(func)),
                _ => self.expression(out, item, Type::NONE),
            }
        }
        out.push_str(if wraps { ",\n]\n" } else { "]\n" });
    }
}

fn feature_words(features: Features) -> Vec<&'static str> {
    match features {
        Features::MVP => vec!["mvp"],
        Features::ALL => vec!["all"],
        _ if features.contains(WASM2) => {
            std::iter::once("wasm2").chain(features.without(WASM2).names()).collect()
        }
        _ => features.names().collect(),
    }
}

fn flag(is_set: bool, word: &str) -> &str {
    if is_set { word } else { "" }
}

fn limits(limits: Limits) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{}{}", if limits.address == Type::I64 { "i64 " } else { "" }, limits.min)?;
        limits.max.map_or(Ok(()), |max| write!(f, " {max}"))
    })
}

fn bytes(out: &mut String, bytes: &[u8]) {
    if bytes.len() <= BYTES_PER_LINE {
        return put!(out, " = {}\n", QuotedBytes(bytes));
    }
    out.push_str(" = [\n");
    bytes.chunks(BYTES_PER_LINE).for_each(|line| put!(out, "    {},\n", QuotedBytes(line)));
    out.push_str("]\n");
}
