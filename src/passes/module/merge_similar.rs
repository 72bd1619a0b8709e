//! Merges functions that differ only in constants or callees.
//!
//! ```text
//! f(x) = a(x + 1)              shared(x, k, which) = pick(x + k, which)
//! g(x) = b(x + 2)      =>      pick(y, which) = if which { b(y) } else { a(y) }
//!                              f(x) = shared(x, 1, 0)    g(x) = shared(x, 2, 1)
//! ```
//!
//! The members of a family are sorted so that near neighbours meet, and a cluster grows for as long
//! as each new member saves bytes. Places that always hold the same constant share a parameter.
//! Callees are chosen by a branch, which needs no feature and keeps every call direct. A member
//! that is seldom called, and never referenced, gets no thunk: its callers pass the constants.
//! Linear, but for the sort.

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::families::{Hole, Member, Part, families, holes};
use super::thunks::{remove_functions, return_result_of, thunk};
use crate::analysis::CallGraph;
use crate::analysis::cost::{self, Bytes};
use crate::ir::{Const, Cursor, Edge, FuncId, Function, Imm, Module, Op, Type};
use crate::passes::{ModuleContext, Pass, Remark, Remarker};
use crate::{Error, limits};

/// The most parameters that a merged function gets: each makes every call slower.
const MAX_PARAMS: usize = limits::HOSTED_PARAMS.max / 4;
/// The most members in a cluster, which bounds the jump table that picks a callee.
const MAX_MEMBERS: usize = limits::TABLE_ENTRIES.max / 16;

pub const PASS: Pass =
    Pass::module("merge-similar", "Merges functions that differ only in constants or callees", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let families = families(module);
    if families.is_empty() {
        return Ok(());
    }
    let graph = CallGraph::compute(module);
    let (encoded_size, remarker) = (cx.encoded_size, cx.settings.remarks.of(PASS.name, module));
    let clusters: Vec<Cluster<'_>> = (families.par_iter())
        .flat_map_iter(|members| {
            let body = body(module, members[0].id);
            // Bodies with slots cannot be measured yet, and the smallest never pay.
            if !body.slots.is_empty() || body.insts().nth(2).is_none() {
                let why =
                    if body.slots.is_empty() { "is too short to share" } else { "has stack slots" };
                for (remarker, member) in
                    remarker.iter().flat_map(|it| members[1..].iter().map(move |m| (it, m)))
                {
                    let message =
                        format!("it is like `{}`, but {why}", remarker.label(members[0].id));
                    remarker.add(member.id, Remark::missed("unfit", message));
                }
                return Vec::new();
            }
            let (size, holes) = (encoded_size(module, body).into(), holes(module, body));
            Family { module, graph: &graph, body, size, holes, remarker }.clusters(members)
        })
        .collect();

    let mut bypasses = SecondaryMap::new();
    let mut dead = Vec::new();
    for cluster in &clusters {
        let shared = build_shared(module, cluster);
        for (position, member) in cluster.members.iter().enumerate() {
            let extra = cluster.arguments(position);
            let signature = module.signature(member.id);
            let bytes = extra.iter().map(|&constant| cost::constant(constant)).sum::<Bytes>();
            let bypass = bypass_size(&graph, member.id, bytes)
                .is_some_and(|size| size <= cost::thunk(signature.params.len()) + bytes);
            module.funcs[member.id].body = Some(Box::new(thunk(module, signature, shared, &extra)));
            if bypass {
                bypasses[member.id] = Some((shared, extra));
                dead.push(member.id);
            }
            cx.rewrites += 1;
        }
    }
    if !dead.is_empty() {
        module.for_each_body(|_, _, body| bypass_thunks(body, &bypasses));
        remove_functions(module, &dead, |func| func);
    }
    Ok(())
}

fn body(module: &Module, func: FuncId) -> &Function {
    module.funcs[func].body.as_deref().expect("a member has a body")
}

/// What it takes for every caller to pass `bytes` of constants, if all uses are calls.
fn bypass_size(graph: &CallGraph, func: FuncId, bytes: Bytes) -> Option<Bytes> {
    graph.is_private(func).then(|| Bytes::from(graph.call_count(func)) * bytes)
}

/// Functions that can share one body.
#[derive(Clone)]
struct Cluster<'a> {
    members: Vec<&'a Member>,
    /// For each part, its column: parts that are alike in every member are in the same one.
    column_of: Vec<Option<u32>>,
    /// For each column in which the members differ, its first part.
    columns: Vec<usize>,
}

impl<'a> Cluster<'a> {
    fn of(member: &'a Member) -> Cluster<'a> {
        Cluster {
            members: vec![member],
            column_of: vec![None; member.parts.len()],
            columns: vec![],
        }
    }

    /// The columns, split further wherever `member` tells their parts apart.
    fn columns_with(&self, member: &Member) -> (Vec<Option<u32>>, Vec<usize>) {
        let mut numbers = FxHashMap::default();
        let mut columns = Vec::new();
        let pairs = self.members[0].parts.iter().zip(&member.parts).zip(&self.column_of);
        let column_of = pairs.enumerate().map(|(position, ((first, new), column))| {
            (column.is_some() || first != new).then(|| {
                *numbers.entry((column, first, new)).or_insert_with(|| {
                    columns.push(position);
                    columns.len() as u32 - 1
                })
            })
        });
        (column_of.collect(), columns)
    }

    fn picks_callees(&self) -> bool {
        self.columns.iter().any(|&part| matches!(self.members[0].parts[part], Part::Callee(_)))
    }

    /// What one member passes: its constants, then its position if callees are picked by it.
    fn arguments(&self, position: usize) -> Vec<Const> {
        let parts = self.columns.iter().map(|&part| self.members[position].parts[part]);
        let constants = parts.filter_map(|part| match part {
            Part::Constant(constant) => Some(constant),
            Part::Callee(_) => None,
        });
        constants.chain(self.picks_callees().then_some(Const::I32(position as i32))).collect()
    }
}

/// What the members of a family have in common.
struct Family<'a> {
    module: &'a Module,
    graph: &'a CallGraph,
    body: &'a Function,
    size: Bytes,
    holes: Vec<Hole>,
    remarker: Option<Remarker<'a>>,
}

impl Family<'_> {
    fn clusters<'m>(&self, members: &'m [Member]) -> Vec<Cluster<'m>> {
        let mut sorted = self.sorted(members).into_iter();
        let mut current = Cluster::of(sorted.next().expect("a family has members"));
        let (mut done, mut gain) = (Vec::new(), 0);
        for member in sorted {
            let (column_of, columns) = current.columns_with(member);
            let moves_pinned =
                (0..column_of.len()).any(|p| column_of[p].is_some() && self.is_pinned(p));
            let grown =
                self.gain(member, current.members.len() + 1, &columns).filter(|_| !moves_pinned);
            // The first pair may lose a little: a third member can make up for that.
            let floor = if current.members.len() == 1 { -2 * cost::SIGNATURE } else { gain };
            if let Some(grown) = grown.filter(|&grown| grown > floor) {
                current.members.push(member);
                (current.column_of, current.columns, gain) = (column_of, columns, grown);
            } else {
                self.tell_refusal(
                    &current,
                    member,
                    columns.len(),
                    moves_pinned,
                    grown.map(|it| it - gain),
                );
                self.tell_outcome(&current, gain);
                let finished = std::mem::replace(&mut current, Cluster::of(member));
                done.extend((std::mem::take(&mut gain) > 0).then_some(finished));
            }
        }
        self.tell_outcome(&current, gain);
        done.extend((gain > 0).then_some(current));
        done
    }

    /// Says why `member` does not join `cluster`. `gain` is what it would add, if it can join at all.
    fn tell_refusal(
        &self,
        cluster: &Cluster<'_>,
        member: &Member,
        differences: usize,
        is_pinned: bool,
        gain: Option<Bytes>,
    ) {
        let Some(remarker) = self.remarker else { return };
        let like = format!("it is like `{}`, but", remarker.label(cluster.members[0].id));
        let remark = match gain {
            Some(gain) => {
                Remark::missed("costly", format!("{like} sharing saves nothing")).with("gain", gain)
            }
            None if is_pinned => {
                Remark::missed("pinned", format!("{like} differs in what cannot be a parameter"))
            }
            None if cluster.members.len() == MAX_MEMBERS => {
                Remark::missed("full", format!("{like} too many share that body"))
                    .with("limit", MAX_MEMBERS)
            }
            None => {
                Remark::missed("too-many-params", format!("{like} would need too many parameters"))
                    .with("limit", MAX_PARAMS)
            }
        };
        remarker.add(member.id, remark.with("size", self.size).with("differences", differences));
    }

    /// Says what becomes of a cluster that has stopped growing.
    fn tell_outcome(&self, cluster: &Cluster<'_>, gain: Bytes) {
        let (Some(remarker), members @ [first, second, ..]) = (self.remarker, &cluster.members[..])
        else {
            return;
        };
        for member in members {
            let other = remarker.label(if member.id == first.id { second.id } else { first.id });
            let remark = if gain > 0 {
                Remark::applied("merged", format!("it shares a body with `{other}`"))
            } else {
                Remark::missed("costly", format!("it is like `{other}`, but sharing saves nothing"))
            };
            let remark = remark.with("gain", gain).with("size", self.size);
            let remark =
                remark.with("differences", cluster.columns.len()).with("members", members.len());
            remarker.add(member.id, remark);
        }
    }

    /// The members in the order of their parts, those that must agree first.
    fn sorted<'m>(&self, members: &'m [Member]) -> Vec<&'m Member> {
        let mut by_weight: Vec<usize> = (0..self.holes.len()).collect();
        by_weight.sort_by_key(|&part| {
            (!self.is_pinned(part), !matches!(self.holes[part], Hole::Callee(_)))
        });
        let mut numbers = FxHashMap::default();
        let mut sorted: Vec<&Member> = members.iter().collect();
        sorted.sort_by_cached_key(|member| {
            let number = |&part: &usize| {
                let next = numbers.len();
                *numbers.entry(member.parts[part]).or_insert(next)
            };
            by_weight.iter().map(number).collect::<Vec<_>>()
        });
        sorted
    }

    /// A tail call cannot go through a picker, some operators are fast only on constants, and a
    /// parameter needs a type that the module's features can spell.
    fn is_pinned(&self, part: usize) -> bool {
        let constant = match self.holes[part] {
            Hole::Callee(call) => return self.body.op(call).is_tail_call(),
            Hole::Operand { inst, index }
                if self.body.op(inst).wants_constant(index, self.body.args(inst).len()) =>
            {
                return true;
            }
            Hole::Operand { inst, index } => self.body.args(inst)[index],
            Hole::EdgeArgument { block, edge, index } => self.body[block].edges()[edge].args[index],
        };
        !self.module.features.contains(self.body.ty(constant).features())
    }

    /// The bytes saved by merging `count` members like `member`, unless they cannot be merged.
    fn gain(&self, member: &Member, count: usize, columns: &[usize]) -> Option<Bytes> {
        let params = self.body.params().len();
        if count > MAX_MEMBERS || params + columns.len() > MAX_PARAMS {
            return None;
        }
        let (mut passed, mut each, mut once) = (0, 0, cost::SIGNATURE);
        for &part in columns {
            match member.parts[part] {
                Part::Constant(constant) => {
                    passed += cost::constant(constant);
                    // The parameter takes a byte in the type, and is read where the constant was.
                    once += 1 + cost::LOCAL - cost::constant(constant);
                }
                Part::Callee(callee) => {
                    let params = self.module.signature(callee).params.len();
                    if params >= MAX_PARAMS {
                        return None;
                    }
                    each += cost::thunk(params) + cost::OPERATOR;
                    once += cost::FUNCTION + cost::CALL + cost::SIGNATURE;
                }
            }
        }
        passed += if each > 0 { cost::constant(Const::I32(count as i32)) } else { 0 };
        let by_thunk = cost::thunk(params) + passed;
        each += bypass_size(self.graph, member.id, passed).map_or(by_thunk, |n| n.min(by_thunk));
        let whole = self.size - cost::BODY + cost::FUNCTION;
        Some((count as Bytes - 1) * whole - count as Bytes * each - once)
    }
}

/// Adds the function that does the work of the whole cluster.
fn build_shared(module: &mut Module, cluster: &Cluster<'_>) -> FuncId {
    let first = cluster.members[0];
    let holes = holes(module, body(module, first.id));
    let mut func = module.funcs[first.id].body.take().expect("a member has a body");
    let entry = func.entry();
    let params: Vec<_> = (cluster.arguments(0).iter())
        .map(|constant| func.add_param(entry, constant.ty()))
        .collect();

    let mut constants = params.iter().copied();
    let substitute = |&part: &usize| match first.parts[part] {
        Part::Constant(_) => (constants.next().expect("one for each constant"), None),
        Part::Callee(_) => (params[params.len() - 1], Some(build_picker(module, cluster, part))),
    };
    let substitutes: Vec<_> = cluster.columns.iter().map(substitute).collect();
    let mut cursor = Cursor::new(module, &mut func);
    for (hole, column) in holes.into_iter().zip(&cluster.column_of) {
        let Some((param, picker)) = column.map(|column| substitutes[column as usize]) else {
            continue;
        };
        match hole {
            Hole::Operand { inst, index } => cursor.set_operand(inst, index, param),
            Hole::EdgeArgument { block, edge, index } => {
                cursor.set_argument(block, edge, index, param)
            }
            Hole::Callee(call) => {
                let args = [cursor.args(call), &[param]].concat();
                cursor.rewrite(call, Op::Call, &args, Imm::Func(picker.expect("made above")));
            }
        }
    }
    drop(cursor);
    func.note_sharing();
    let shared = module.add_function(*func);
    module.funcs[shared].name = module.funcs[first.id].name.as_ref().map(|n| format!("{n}.merged"));
    shared
}

/// Adds a function that calls the callee that the member at a given position has in `part`.
fn build_picker(module: &mut Module, cluster: &Cluster<'_>, part: usize) -> FuncId {
    let mut callees = Vec::new();
    let mut positions = FxHashMap::default();
    let case = |member: &&Member| {
        let Part::Callee(callee) = member.parts[part] else { unreachable!("parts line up") };
        *positions.entry(callee).or_insert_with(|| {
            callees.push(callee);
            callees.len() as u32 - 1
        })
    };
    let table: Vec<u32> = cluster.members.iter().map(case).collect();

    let signature = module.signature(callees[0]);
    let mut func = Function::new(&signature.params, &signature.results);
    let (entry, args) = (func.entry(), func.params().to_vec());
    let which = func.add_param(entry, Type::I32);
    let arm = |&callee: &FuncId| {
        let block = func.add_block();
        let mut cursor = Cursor::new(module, &mut func);
        cursor.continue_in(block);
        return_result_of(&mut cursor, callee, &args);
        Edge::new(block, &[])
    };
    let mut arms: Vec<Edge> = callees.iter().map(arm).collect();
    if table.len() == 2 {
        arms.reverse();
        func.terminate(entry, Op::BrIf, &[which], Imm::None, arms);
    } else {
        func.switch(entry, which, &arms, table);
    }
    let picker = module.add_function(func);
    module.funcs[picker].name = module.funcs[callees[0]].name.as_ref().map(|n| format!("{n}.pick"));
    picker
}

fn bypass_thunks(
    func: &mut Function,
    bypasses: &SecondaryMap<FuncId, Option<(FuncId, Vec<Const>)>>,
) {
    let bypass = |inst| match func.imm(inst) {
        Imm::Func(callee) => Some((inst, bypasses[callee].as_ref()?)),
        _ => None,
    };
    for (call, (shared, extra)) in func.site_insts().filter_map(bypass).collect::<Vec<_>>() {
        let mut args = func.args(call).to_vec();
        args.extend(extra.iter().map(|&constant| func.constant(constant)));
        func.rewrite(call, func.op(call), &args, Imm::Func(*shared));
    }
}
