//! Which functions and which calls can unwind: a search up the call graph from the imports. Linear.
//!
//! An indirect call can unwind if any entry of its table with a fitting type can. Where the entries are
//! not all known, it always can.

use std::collections::hash_map::Entry;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::runtime::Control;
use crate::Warning;
use crate::analysis::tables::varying_tables;
use crate::analysis::{direct_calls, top_supertype};
use crate::ir::{Const, FuncId, Function, Imm, Mode, Module, TableId, TypeId, Value};
use crate::passes::Arguments;
use crate::passes::arguments::matches;

const LISTS: [&str; 3] = ["asyncify-removelist", "asyncify-addlist", "asyncify-onlylist"];

/// A function's part in a runtime that lives inside the module.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    #[default]
    None,
    /// It starts to unwind and stops rewinding, as an import would.
    Top,
    /// It stops unwinding and starts to rewind, as the host would.
    Bottom,
}

fn role(module: &Module, func: &Function) -> Role {
    let calls = func.blocks().flat_map(|block| direct_calls(func, block));
    let roles = calls.map(|site| match Control::imported_as(&module.funcs[site.callee]) {
        Some(Control::StartUnwind | Control::StopRewind) => Role::Top,
        Some(Control::StopUnwind | Control::StartRewind) => Role::Bottom,
        _ => Role::None,
    });
    roles.max().unwrap_or_default()
}

/// The functions with bodies that one of `patterns` matches. Each pattern that none fits goes to `idle`.
fn listed<'a>(
    module: &Module,
    patterns: &[&'a str],
    mut idle: impl FnMut(&'a str),
) -> SecondaryMap<FuncId, bool> {
    let mut by_name = FxHashMap::<&str, Vec<FuncId>>::default();
    for (id, _) in module.bodies().filter(|_| !patterns.is_empty()) {
        module.funcs[id].name.iter().for_each(|name| by_name.entry(name).or_default().push(id));
    }
    let mut is_listed = SecondaryMap::new();
    for &pattern in patterns {
        let wild = by_name.iter().take_while(|_| pattern.contains('*'));
        let fitting = wild.filter(|(name, _)| matches(pattern, name)).map(|(_, ids)| ids);
        if fitting.chain(by_name.get(pattern)).flatten().map(|&id| is_listed[id] = true).count()
            == 0
        {
            idle(pattern);
        }
    }
    is_listed
}

/// Keeps the inliner from the runtime's functions and the user's lists. Returns whether there are any.
pub fn seal(module: &mut Module, args: &Arguments, warnings: &mut Vec<Warning>) -> bool {
    let roles = module.survey(|_, func| role(module, func));
    let lists = LISTS.map(|key| {
        listed(module, &args.list(key), |pattern| {
            warnings.push(Warning::new(format!("no function matches `{pattern}` in `{key}`")));
        })
    });
    for (id, func) in &mut module.funcs {
        func.is_sealed = roles[id] != Role::None || lists.iter().any(|list| list[id]);
    }
    module.funcs.values().any(|func| func.is_sealed)
}

/// What a call leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target {
    Func(FuncId),
    /// An entry of a table whose entries are all known, with a type at or below this one.
    Entry(TableId, TypeId),
    Unknown,
}

/// Why something can unwind.
#[derive(Clone, Copy)]
enum Reason {
    Given(&'static str),
    Calls(Target),
}

/// What a site must do with its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arguing {
    /// The callee restores its own state, so any arguments will do when it is called again.
    Ignored,
    Repeated,
}

pub struct Reach {
    roles: PrimaryMap<FuncId, Role>,
    is_unknown: SecondaryMap<TableId, bool>,
    unwinds: FxHashMap<Target, Reason>,
    /// Whether each function's indirect calls count.
    heeds_indirect: SecondaryMap<FuncId, bool>,
    /// The functions that have sites, and the entries whose functions that unwind all do.
    restores_itself: FxHashMap<Target, bool>,
}

impl Reach {
    pub fn compute(module: &Module, args: &Arguments) -> Reach {
        let [removed, added, only] = LISTS.map(|key| listed(module, &args.list(key), drop));
        let mut reach = Reach {
            roles: module.survey(|_, func| role(module, func)),
            is_unknown: varying_tables(module),
            unwinds: FxHashMap::default(),
            heeds_indirect: SecondaryMap::with_default(!args.has("asyncify-ignore-indirect")),
            restores_itself: FxHashMap::default(),
        };
        for id in module.funcs.keys().filter(|&id| added[id] || only[id]) {
            reach.heeds_indirect[id] = true;
        }
        let has_only = !args.list("asyncify-onlylist").is_empty();
        if has_only || removed.values().any(|&is_removed| is_removed) {
            // An entry that is left alone may still pass unwinding on.
            reach.is_unknown = SecondaryMap::with_default(true);
        }
        let entries = reach.entries(module);
        let calls = module.survey(|id, func| {
            Vec::from_iter(func.insts().filter_map(|inst| reach.target(module, id, func, inst)))
        });

        let mut users = FxHashMap::<Target, Vec<Target>>::default();
        entries
            .iter()
            .for_each(|&(entry, id)| users.entry(Target::Func(id)).or_default().push(entry));
        let is_open = |id: FuncId| !removed[id] && reach.roles[id] != Role::Bottom;
        for (id, targets) in calls.iter().filter(|(id, _)| is_open(*id)) {
            targets
                .iter()
                .for_each(|&target| users.entry(target).or_default().push(Target::Func(id)));
        }
        let given = |id, reason| (Target::Func(id), Reason::Given(reason));
        let mut pending = vec![(Target::Unknown, Reason::Given(""))];
        pending.extend(unwinding_imports(module, args).map(|id| given(id, "it is an import")));
        let open = || module.bodies().map(|(id, _)| id).filter(|&id| is_open(id));
        pending.extend(
            open()
                .filter(|&id| reach.roles[id] == Role::Top)
                .map(|id| given(id, "it starts to unwind")),
        );
        let listed = Vec::from_iter(
            open().filter(|&id| added[id] || only[id]).map(|id| given(id, "it is listed")),
        );
        if args.has("asyncify-propagate-addlist") {
            pending.extend(&listed);
        }
        let is_excluded = |id: FuncId| has_only && !added[id] && !only[id];
        let mut next = 0;
        while let Some(&(target, reason)) = pending.get(next) {
            next += 1;
            if let Entry::Vacant(place) = reach.unwinds.entry(target) {
                place.insert(reason);
                let callers = users.get(&target).into_iter().flatten();
                let callers =
                    callers.filter(|user| !matches!(**user, Target::Func(id) if is_excluded(id)));
                pending.extend(callers.map(|&user| (user, Reason::Calls(target))));
            }
        }
        listed
            .into_iter()
            .for_each(|(target, reason)| _ = reach.unwinds.entry(target).or_insert(reason));
        for &(entry, id) in &entries {
            if reach.unwinds.contains_key(&Target::Func(id)) {
                reach.unwinds.entry(entry).or_insert(Reason::Calls(Target::Func(id)));
            }
        }

        for (id, targets) in
            calls.iter().filter(|(id, _)| reach.is_instrumented(*id)).collect::<Vec<_>>()
        {
            let has_sites = targets.iter().any(|target| reach.unwinds.contains_key(target));
            reach.restores_itself.insert(Target::Func(id), has_sites);
        }
        for (entry, id) in
            entries.into_iter().filter(|it| reach.unwinds.contains_key(&Target::Func(it.1)))
        {
            let restores = reach.restores_itself.get(&Target::Func(id)) == Some(&true);
            *reach.restores_itself.entry(entry).or_insert(true) &= restores;
        }
        reach
    }

    /// Each function that a table may hold. A table that may hold anything else becomes unknown.
    fn entries(&mut self, module: &Module) -> Vec<(Target, FuncId)> {
        let copied = module.elems.values().filter_map(|elem| match elem.mode {
            Mode::Active(table, _) => Some(elem.items.iter().map(move |item| (table, item))),
            _ => None,
        });
        let first = module.tables.iter().filter_map(|(id, table)| Some((id, table.init.as_ref()?)));
        let mut entries = Vec::new();
        for (table, item) in copied.flatten().chain(first) {
            match module.fold_const_expr(item) {
                Some(Const::Func(id, _)) => {
                    entries.push((
                        Target::Entry(table, top_supertype(module, module.funcs[id].ty)),
                        id,
                    ));
                }
                Some(_) => {}
                None => self.is_unknown[table] = true,
            }
        }
        entries
    }

    fn target(
        &self,
        module: &Module,
        caller: FuncId,
        func: &Function,
        inst: Value,
    ) -> Option<Target> {
        let ty = module.called_type(func, inst)?;
        match func.imm(inst) {
            Imm::Func(callee) => Some(Target::Func(callee)),
            _ if !self.heeds_indirect[caller] => None,
            Imm::Indirect(_, table) if !self.is_unknown[table] => {
                Some(Target::Entry(table, top_supertype(module, ty)))
            }
            _ => Some(Target::Unknown),
        }
    }

    pub fn is_runtime(&self, id: FuncId) -> bool {
        self.roles[id] != Role::None
    }

    pub fn is_instrumented(&self, id: FuncId) -> bool {
        self.unwinds.contains_key(&Target::Func(id)) && !self.is_runtime(id)
    }

    /// How `inst` treats its arguments, if it is a call that can unwind.
    pub fn site(
        &self,
        module: &Module,
        caller: FuncId,
        func: &Function,
        inst: Value,
    ) -> Option<Arguing> {
        let target =
            self.target(module, caller, func, inst).filter(|it| self.unwinds.contains_key(it))?;
        Some(if self.restores_itself.get(&target) == Some(&true) {
            Arguing::Ignored
        } else {
            Arguing::Repeated
        })
    }

    /// A line for each function that can unwind.
    pub fn explain(&self, module: &Module) -> impl Iterator<Item = String> {
        module.funcs.keys().filter_map(move |id| {
            let reason = match *self.unwinds.get(&Target::Func(id))? {
                Reason::Given(reason) => reason.to_owned(),
                Reason::Calls(Target::Func(callee)) => {
                    format!("it calls {}", module.func_label(callee))
                }
                Reason::Calls(_) => "it makes an indirect call".to_owned(),
            };
            Some(format!("[asyncify] {} can unwind, since {reason}", module.func_label(id)))
        })
    }
}

fn unwinding_imports<'a>(
    module: &'a Module,
    args: &'a Arguments,
) -> impl Iterator<Item = FuncId> + 'a {
    let patterns = args.list("asyncify-imports");
    let all_do = patterns.is_empty() && !args.has("asyncify-ignore-imports");
    module.funcs.iter().filter_map(move |(id, func)| {
        let import = func.import.as_ref().filter(|_| Control::imported_as(func).is_none())?;
        let name = format!("{}.{}", import.module, import.field);
        (all_do || patterns.iter().any(|pattern| matches(pattern, &name))).then_some(id)
    })
}
