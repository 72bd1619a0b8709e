//! Edits of function bodies. None relies on a pass, since any pass may be the one that fails.

use cranelift_entity::SecondaryMap;

use super::Search;
use crate::Error;
use crate::analysis::mentions::Usage;
use crate::analysis::{Cfg, use_counts};
use crate::ir::{Block, Const, Cursor, FuncId, Function, Imm, Module, Op, Space, Type, Value};
use crate::passes::{Changed, tidy};

/// What takes the place of a value whose definition is removed.
#[derive(Clone, Copy)]
enum StandIn {
    Zero,
    /// One of the instruction's operands.
    Operand,
    /// A parameter of the function, which no pass can fold.
    Parameter,
    One,
}

pub fn shrink(search: &mut Search<'_, '_, Module>) -> Result<(), Error> {
    search.halving("branches", sites(edges), editing(remove_edges))?;
    for stand_in in [StandIn::Zero, StandIn::Operand, StandIn::Parameter, StandIn::One] {
        search.halving("instructions", sites(definitions), |module, sites| {
            let is_free = free_functions(module);
            edit_bodies(module, sites, |cursor, id, values| {
                remove_definitions(cursor, values, stand_in, is_free[id]);
            });
        })?;
    }
    search.halving("jumps", sites(sole_jumps), editing(merge_blocks))?;
    let remove_all = |cursor: &mut Cursor<'_>, params: &[Value]| {
        params.iter().for_each(|&param| cursor.remove(param));
    };
    search.halving("parameters", in_free_functions(unused_parameters), editing(remove_all))?;
    let has_results = |func: &Function| Vec::from_iter(func.result_types.first().map(drop));
    search.halving("results", in_free_functions(has_results), editing(remove_results))
}

/// Lists the sites of every body, last first: uses then go before their definitions.
fn sites<S>(find: impl Fn(&Function) -> Vec<S>) -> impl Fn(&Module) -> Vec<(FuncId, S)> {
    move |module| {
        let found = module.bodies().map(|(id, body)| (id, find(body)));
        found.flat_map(|(id, sites)| sites.into_iter().rev().map(move |site| (id, site))).collect()
    }
}

fn in_free_functions<S>(
    find: impl Fn(&Function) -> Vec<S>,
) -> impl Fn(&Module) -> Vec<(FuncId, S)> {
    let all = sites(find);
    move |module| {
        let is_free = free_functions(module);
        all(module).into_iter().filter(|site| is_free[site.0]).collect()
    }
}

/// The functions that only exports name, so that their types may change.
fn free_functions(module: &Module) -> SecondaryMap<FuncId, bool> {
    let mut mentions = Usage::count(module).funcs;
    for export in module.exports.iter().filter(|export| export.space == Space::Func) {
        mentions[FuncId::from_u32(export.index)] -= 1;
    }
    module.funcs.keys().map(|id| (id, mentions[id] == 0)).collect()
}

fn editing<S: Copy>(edit: impl Fn(&mut Cursor<'_>, &[S])) -> impl Fn(&mut Module, &[(FuncId, S)]) {
    move |module, sites| edit_bodies(module, sites, |cursor, _, own| edit(cursor, own))
}

/// Edits each body at its own sites, and gives its function the type that it then has.
fn edit_bodies<S: Copy>(
    module: &mut Module,
    sites: &[(FuncId, S)],
    edit: impl Fn(&mut Cursor<'_>, FuncId, &[S]),
) {
    for own in sites.chunk_by(|a, b| a.0 == b.0) {
        let id = own[0].0;
        let mut body = module.funcs[id].body.take().expect("sites are in bodies");
        edit(&mut Cursor::new(module, &mut body), id, &Vec::from_iter(own.iter().map(|it| it.1)));
        tidy(&mut body, Changed::CONTROL_FLOW);
        let params = Vec::from_iter(body.params().iter().map(|&param| body.ty(param)));
        let old = module.signature(id);
        if old.params[..] != params || old.results[..] != body.result_types {
            module.funcs[id].ty = module.types.intern_func(&params, &body.result_types);
        }
        module.funcs[id].body = Some(body);
    }
}

/// Every way out of a block. An exit from the function counts as edge 0.
fn edges(func: &Function) -> Vec<(Block, usize)> {
    let blocks = func.blocks().filter(|&block| func.terminator_op(block) != Op::Unreachable);
    let blocks = blocks.filter(|&block| !func.is_pad(block));
    blocks.flat_map(|it| (0..func[it].edges().len().max(1)).map(move |edge| (it, edge))).collect()
}

/// Sends control along the edges that remain, or to a trap if none does.
fn remove_edges(cursor: &mut Cursor<'_>, edges: &[(Block, usize)]) {
    for removed in edges.chunk_by(|a, b| a.0 == b.0) {
        let block = removed[0].0;
        let terminator = cursor[block].terminator.clone();
        let mut stays = vec![true; terminator.edges.len().max(1)];
        removed.iter().for_each(|&(_, edge)| stays[edge] = false);
        match Vec::from_iter((0..stays.len()).filter(|&edge| stays[edge]))[..] {
            [0] if cursor.op(terminator.inst).is_call() => cursor.unprotect(block),
            [only] if !cursor.op(terminator.inst).is_call() => cursor.take_edge(block, only),
            [first, _, ..] => {
                let redirect = |&edge: &u32| if stays[edge as usize] { edge } else { first as u32 };
                let table = terminator.table().iter().map(redirect).collect();
                cursor.switch(block, cursor.arg(terminator.inst, 0), &terminator.edges, table);
            }
            _ => cursor.terminate(block, Op::Unreachable, &[], Imm::None, []),
        }
    }
}

/// The instructions, and the parameters of all blocks but the entry.
fn definitions(func: &Function) -> Vec<Value> {
    let in_block = |block| {
        let params = func[block].params.iter().filter(move |_| block != func.entry());
        params.chain(func[block].insts()).copied()
    };
    func.blocks().flat_map(in_block).filter(|&value| func.op(value) != Op::Receive).collect()
}

/// Removes those of `definitions` for which every result that is used has a stand-in.
fn remove_definitions(
    cursor: &mut Cursor<'_>,
    definitions: &[Value],
    stand_in: StandIn,
    may_add_parameters: bool,
) {
    let uses = use_counts(cursor);
    for &definition in definitions {
        let used = Vec::from_iter(cursor.results(definition).filter(|&result| uses[result] > 0));
        let find = |&result: &Value| {
            let (ty, entry) = (cursor.ty(result), cursor.entry());
            let among = |values: &[Value]| values.iter().copied().find(|&it| cursor.ty(it) == ty);
            match stand_in {
                StandIn::Zero => Const::zero(ty).map(|zero| cursor.constant(zero)),
                StandIn::Operand => among(&cursor.operands(definition)),
                StandIn::Parameter if may_add_parameters => Some(cursor.add_param(entry, ty)),
                StandIn::Parameter => among(cursor.params()),
                StandIn::One => matches!(ty, Type::I32 | Type::I64).then(|| cursor.int(ty, 1)),
            }
        };
        if let Some(stand_ins) = used.iter().map(find).collect::<Option<Vec<_>>>() {
            used.into_iter().zip(stand_ins).for_each(|(old, new)| cursor.replace_uses(old, new));
            cursor.remove(definition);
        }
    }
}

/// The blocks that jump to one with no other predecessor, in reverse postorder.
fn sole_jumps(func: &Function) -> Vec<Block> {
    let cfg = Cfg::compute(func);
    let is_sole = |&block: &Block| {
        func.terminator_op(block) == Op::Jump
            && cfg.incoming(func[block].edges()[0].target).len() == 1
    };
    cfg.reverse_postorder().iter().copied().filter(is_sole).collect()
}

fn merge_blocks(cursor: &mut Cursor<'_>, blocks: &[Block]) {
    for &block in blocks {
        cursor.goto_end(block);
        cursor.merge_successor();
    }
}

fn unused_parameters(func: &Function) -> Vec<Value> {
    let uses = use_counts(func);
    func.params().iter().copied().filter(|&param| uses[param] == 0).collect()
}

fn remove_results(cursor: &mut Cursor<'_>, _: &[()]) {
    cursor.result_types.clear();
    for exit in Vec::from_iter(cursor.returns()) {
        cursor.rewrite(exit, Op::Return, &[], Imm::None);
    }
}
