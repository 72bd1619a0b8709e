//! Turns each chosen pattern into a function, and each of its sites into a call.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::search::Site;
use super::stream::{Kind, Stream};
use crate::ir::{Cursor, FuncId, Function, Imm, Module, Op, TypeList, Value, Values};

/// An operand of the outlined code.
#[derive(Clone, Copy)]
enum Source {
    Param(usize),
    /// The result of the instruction with this position in [`Excerpt::insts`].
    Inst(usize),
    Constant(Value),
}

/// A site in terms of its function's values. Those of one pattern line up.
#[derive(Default)]
struct Excerpt {
    /// In the order in which they run.
    insts: Vec<Value>,
    /// The operands of all those instructions, in order.
    operands: Vec<Source>,
    /// In the order in which stack code would push them.
    inputs: Values,
    /// The positions in `insts` of the values that are used elsewhere.
    outputs: SmallVec<[usize; 2]>,
}

impl Excerpt {
    fn read(stream: &Stream, func: &Function, site: Site) -> Excerpt {
        let mut excerpt = Excerpt::default();
        let positions: SmallVec<[usize; 64]> = site.tokens().collect();
        // Each input with the position of its token, to sort by: later tokens run earlier.
        let mut inputs: SmallVec<[(usize, Value); 8]> = SmallVec::new();
        let mut shared: SmallVec<[(Value, usize); 8]> = SmallVec::new();
        for &position in positions.iter().rev() {
            let token = &stream.tokens[position];
            if token.kind != Kind::Inst {
                continue;
            }
            let operands = operand_positions(stream, position, func.args(token.value).len());
            for (&value, at) in func.args(token.value).iter().zip(operands) {
                let mut new_param = || {
                    inputs.push((at, value));
                    inputs.len() - 1
                };
                let source = if !site.covers(at) {
                    Source::Param(new_param())
                } else if stream.tokens[at].kind == Kind::Constant {
                    Source::Constant(value)
                } else if let Some(inst) = excerpt.insts.iter().position(|&inst| inst == value) {
                    Source::Inst(inst)
                } else if let Some(&(_, param)) = shared.iter().find(|read| read.0 == value) {
                    Source::Param(param)
                } else {
                    shared.push((value, new_param()));
                    Source::Param(shared[shared.len() - 1].1)
                };
                excerpt.operands.push(source);
            }
            excerpt.insts.push(token.value);
        }
        excerpt.sort_inputs(&inputs);
        excerpt.find_outputs(stream, &positions);
        excerpt
    }

    fn sort_inputs(&mut self, inputs: &[(usize, Value)]) {
        let mut order: SmallVec<[usize; 8]> = (0..inputs.len()).collect();
        order.sort_by_key(|&input| std::cmp::Reverse(inputs[input].0));
        self.inputs = order.iter().map(|&input| inputs[input].1).collect();
        for source in &mut self.operands {
            if let Source::Param(param) = source {
                *param = order.iter().position(|input| input == param).expect("a permutation");
            }
        }
    }

    fn find_outputs(&mut self, stream: &Stream, positions: &[usize]) {
        let tokens = positions.iter().rev().map(|&position| &stream.tokens[position]);
        for (inst, token) in tokens.filter(|token| token.kind == Kind::Inst).enumerate() {
            let is_use = |source: &&Source| matches!(source, Source::Inst(used) if *used == inst);
            if self.operands.iter().filter(is_use).count() < token.uses.into() {
                self.outputs.push(inst);
            }
        }
    }
}

/// Where the tree of each operand starts, first operand first.
fn operand_positions(stream: &Stream, inst: usize, arity: usize) -> impl Iterator<Item = usize> {
    let next = |&at: &usize| Some(at + stream.tokens[at].span as usize);
    let starts: SmallVec<[usize; 8]> =
        std::iter::successors(Some(inst + 1), next).take(arity).collect();
    starts.into_iter().rev()
}

struct Call {
    stretch: usize,
    callee: FuncId,
    excerpt: Excerpt,
}

pub fn extract(module: &mut Module, stream: &Stream, chosen: &[Vec<Site>], keep_names: bool) {
    let mut calls: SecondaryMap<FuncId, Vec<usize>> = SecondaryMap::new();
    let mut all_calls = Vec::new();
    for (number, sites) in chosen.iter().enumerate() {
        let (callee, first) = (module.funcs.next_key(), all_calls.len());
        for &site in sites {
            let stretch = stream.stretch_of(site.start as usize);
            let caller = stream.stretches[stretch].func;
            calls[caller].push(all_calls.len());
            let excerpt = Excerpt::read(stream, body(module, stream, stretch), site);
            all_calls.push(Call { stretch, callee, excerpt });
        }
        module.add_function(build_function(module, stream, &all_calls[first..]));
        let model = &module.funcs[stream.stretches[all_calls[first].stretch].func];
        module.funcs[callee].name = Some(match model.name.as_ref().filter(|_| keep_names) {
            Some(origin) => format!("{origin}.outlined.{number}"),
            None => format!("outlined.{number}"),
        });
    }
    module.for_each_body(|module, id, func| {
        if !calls[id].is_empty() {
            replace_by_calls(
                Cursor::new(module, func),
                calls[id].iter().map(|&call| &all_calls[call]),
                stream,
            );
        }
    });
}

fn body<'a>(module: &'a Module, stream: &Stream, stretch: usize) -> &'a Function {
    module.funcs[stream.stretches[stretch].func].body.as_deref().expect("it was spelled")
}

fn build_function(module: &Module, stream: &Stream, calls: &[Call]) -> Function {
    let (model, source) = (&calls[0].excerpt, body(module, stream, calls[0].stretch));
    let mut params: TypeList = model.inputs.iter().map(|&input| source.ty(input)).collect();
    for call in &calls[1..] {
        let caller = body(module, stream, call.stretch);
        for (param, &input) in params.iter_mut().zip(&call.excerpt.inputs) {
            *param = module.types.join(*param, caller.ty(input)).expect("the same operand of each");
        }
    }
    let results: TypeList = model.outputs.iter().map(|&out| source.ty(model.insts[out])).collect();

    let mut body = Function::new(&params, &results);
    let mut func = Cursor::new(module, &mut body);
    let (mut operands, mut copies) = (model.operands.iter(), Vec::new());
    for &inst in &model.insts {
        let args: Values = (operands.by_ref().take(source.args(inst).len()))
            .map(|&operand| match operand {
                Source::Param(param) => func.params()[param],
                Source::Inst(position) => copies[position],
                Source::Constant(value) => {
                    func.constant(source.as_const(value).expect("it is one"))
                }
            })
            .collect();
        copies.push(func.insert_copy(Some(source), inst, &args));
    }
    func.ret(&Values::from_iter(model.outputs.iter().map(|&out| copies[out])));
    drop(func);
    body
}

/// Puts each call where the last instruction of its site is, and removes the site.
fn replace_by_calls<'a>(
    mut func: Cursor<'_>,
    calls: impl Iterator<Item = &'a Call>,
    stream: &Stream,
) {
    let mut stand_ins: SecondaryMap<Value, Option<Value>> = func.value_map(None);
    let mut touched = Vec::new();
    for Call { stretch, callee, excerpt } in calls {
        let last = excerpt.insts[excerpt.insts.len() - 1];
        let outputs = || excerpt.outputs.iter().map(|&output| excerpt.insts[output]);
        let types: TypeList = outputs().map(|output| func.ty(output)).collect();
        let call = func.create(Op::Call, &excerpt.inputs, Imm::Func(*callee), &types);
        let source = func.position(last);
        func.set_position(call, source);
        for (output, result) in outputs().zip(func.results(call)) {
            if let Some(local) = func.origin(output) {
                func.suggest_origin(result, local);
            }
            func.replace_uses(output, result);
        }
        excerpt.insts.iter().for_each(|&inst| func.remove(inst));
        stand_ins[last] = Some(call);
        touched.push(*stretch);
    }
    touched.sort_unstable();
    touched.dedup();
    // Sites were matched in the order of the tokens, so their blocks take that order.
    for stretch in touched.into_iter().map(|stretch| &stream.stretches[stretch]) {
        let tokens = stream.tokens[stretch.tokens.clone()].iter().rev();
        let insts = tokens.filter(|token| matches!(token.kind, Kind::Inst | Kind::Fixed));
        let placed = insts.map(|token| stand_ins[token.value].unwrap_or(token.value));
        func.reschedule(stretch.block, placed.collect());
    }
    func.commit();
}
