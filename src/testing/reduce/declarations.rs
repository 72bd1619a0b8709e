//! Edits of a module as IR: the order of them all, and those outside function bodies.

use rustc_hash::FxHashSet;

use super::{Form, Search, bodies, written};
use crate::analysis::mentions;
use crate::ir::{DataId, ElemId, FuncId, Mentions, Mode, Module, Op, Space};
use crate::passes::function::{dce, phi_elim, simplify_cfg};
use crate::passes::module::{dead_args, inline, remove_unused, type_graph::TypeGraph};
use crate::pipeline::Format;
use crate::testing::extract::{extract, remove_unused_types, run_pass};
use crate::{Error, Level, Options, Pipeline};

/// A data segment loses this fraction of its bytes at a time.
const SLICES: usize = 8;

impl Form for Module {
    fn write(&self, format: Format) -> Option<Vec<u8>> {
        let options = Options { keep_names: true, ..Options::new(Level::O0) };
        let pipeline = Pipeline::new(&options);
        pipeline.verify(self).ok()?;
        match format {
            Format::Ir => Some(crate::print_ir(self).into_bytes()),
            _ => written(pipeline.write(self.clone()).ok()?.bytes, format),
        }
    }

    /// Coarse edits come first, since each makes all later tests quicker.
    fn shrink(search: &mut Search<'_, '_, Module>) -> Result<(), Error> {
        let pass = |pass| move |module: &mut Module| _ = run_pass(module, pass);
        search.halving("function bodies", with_code, |module, ids| {
            ids.iter().for_each(|&id| drop(module.take_body(id)));
        })?;
        search
            .attempt("custom sections", |module| (module.name, module.customs) = (None, vec![]))?;
        search.attempt("the start function", |module| module.start = None)?;
        search.halving("exports", export_names, |module, names| {
            let names = FxHashSet::from_iter(names);
            module.exports.retain(|export| !names.contains(&export.name));
        })?;
        search.attempt("what is unused", pass(remove_unused::PASS))?;
        for recursive in [false, true] {
            search.singly("a function on its own", with_code, |module, &id| {
                _ = extract(module, &[id], recursive);
            })?;
        }
        search.halving("declarations", unmentioned, remove_entities)?;
        search.halving("elements", elements, |module, sites| {
            sites.iter().for_each(|&(id, at)| drop(module.elems[id].items.remove(at)));
        })?;
        bodies::shrink(search)?;
        search.halving("data", slices, |module, sites| {
            sites.iter().for_each(|(id, slice)| drop(module.datas[*id].bytes.drain(slice.clone())));
        })?;
        for each in [dce::PASS, phi_elim::PASS, simplify_cfg::PASS, dead_args::PASS, inline::PASS] {
            search.attempt(each.name, pass(each))?;
        }
        search.attempt("types", remove_unused_types)?;
        search.attempt("types", |module| TypeGraph::closed(module).install(module)).map(drop)
    }
}

fn with_code(module: &Module) -> Vec<FuncId> {
    let bodies = module.bodies().filter(|(_, body)| body.any_op(|op| op != Op::Unreachable));
    bodies.map(|(id, _)| id).collect()
}

fn export_names(module: &Module) -> Vec<String> {
    module.exports.iter().map(|export| export.name.clone()).collect()
}

/// The entities that nothing else names. Unlike `remove-unused`, this includes active segments.
fn unmentioned(module: &Module) -> Vec<(Space, u32)> {
    let mut mentioned = FxHashSet::default();
    let mut note = |space, index| _ = mentioned.insert((space, index));
    mentions::in_declarations(module, &mut note);
    for (id, body) in module.bodies() {
        body.visit_entities(&mut |space, index| {
            if (space, index) != (Space::Func, id.as_u32()) {
                note(space, index);
            }
        });
    }
    fn target<T: Mentions>(mode: &Mode<T>, note: &mut impl FnMut(Space, u32)) {
        if let Mode::Active(target, _) = mode {
            target.visit_entities(note);
        }
    }
    module.elems.values().for_each(|elem| target(&elem.mode, &mut note));
    module.datas.values().for_each(|data| target(&data.mode, &mut note));
    let all = spaces().flat_map(|space| (0..module.count(space) as u32).map(move |at| (space, at)));
    all.filter(|entity| !mentioned.contains(entity)).collect()
}

fn spaces() -> impl Iterator<Item = Space> {
    Space::ALL.iter().copied().filter(|&space| space != Space::Type)
}

fn remove_entities(module: &mut Module, entities: &[(Space, u32)]) {
    let kept = |space| {
        let stays = |&index: &u32| entities.binary_search(&(space, index)).is_err();
        (space, (0..module.count(space) as u32).filter(stays).collect())
    };
    let orders = Vec::from_iter(spaces().map(kept));
    module.rearrange(&orders);
}

/// Last first, so that removing one moves none of the next.
fn elements(module: &Module) -> Vec<(ElemId, usize)> {
    let all = module.elems.iter();
    all.flat_map(|(id, elem)| (0..elem.items.len()).rev().map(move |at| (id, at))).collect()
}

/// Last first, likewise.
fn slices(module: &Module) -> Vec<(DataId, std::ops::Range<usize>)> {
    let sliced = module.datas.iter().flat_map(|(id, data)| {
        let bound = |slice| data.bytes.len() * slice / SLICES;
        (0..SLICES).rev().map(move |slice| (id, bound(slice)..bound(slice + 1)))
    });
    sliced.filter(|(_, slice)| !slice.is_empty()).collect()
}
