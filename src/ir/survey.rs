//! Lists that cut across a module's index spaces.

use super::{ConstExpr, GlobalId, Mode, Module, Space};

impl Module {
    /// Every imported entity, then every exported one.
    pub(crate) fn interface(&self) -> impl Iterator<Item = (Space, u32)> {
        let all = Space::ALL
            .iter()
            .flat_map(|&space| (0..self.count(space) as u32).map(move |index| (space, index)));
        let imports = all.filter(|&(space, index)| self.import(space, index).is_some());
        imports.chain(self.exports.iter().map(|export| (export.space, export.index)))
    }

    /// The global that slots are allocated from.
    pub(crate) fn find_stack_pointer(&self) -> Option<GlobalId> {
        const NAME: &str = "__stack_pointer";
        let named =
            || self.globals.keys().find(|&id| self.globals[id].name.as_deref() == Some(NAME));
        let is_imported = |id: &GlobalId| {
            self.globals[*id].import.as_ref().is_some_and(|from| from.field == NAME)
        };
        let exported = || {
            let export = self.exports.iter().find(|export| export.name == NAME)?;
            (export.space == Space::Global).then(|| GlobalId::from_u32(export.index))
        };
        let imported = || self.globals.keys().find(is_imported);
        self.stack_pointer.or_else(named).or_else(imported).or_else(exported)
    }

    /// Every initialiser, element and segment offset.
    pub(crate) fn constant_expressions(&self) -> impl Iterator<Item = &ConstExpr> {
        let globals = self.globals.values().filter_map(|global| global.init.as_ref());
        globals.chain(self.constant_expressions_outside_globals())
    }

    /// Every table's initialiser, and every element and segment offset.
    pub(crate) fn constant_expressions_outside_globals(&self) -> impl Iterator<Item = &ConstExpr> {
        fn offset<T>(mode: &Mode<T>) -> Option<&ConstExpr> {
            if let Mode::Active(_, offset) = mode { Some(offset) } else { None }
        }
        let tables = self.tables.values().filter_map(|table| table.init.as_ref());
        let elems =
            self.elems.values().flat_map(|elem| elem.items.iter().chain(offset(&elem.mode)));
        let datas = self.datas.values().filter_map(|data| offset(&data.mode));
        tables.chain(elems).chain(datas)
    }
}
