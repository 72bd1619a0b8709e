//! Lowers Binaryen's intrinsic `call.without.effects(args..., f)`, which no host provides, to a call of
//! `f`. One whose results are unused goes, as the producer has allowed. Linear.

use super::bodies::edit;
use super::thunks::remove_functions;
use crate::analysis::{CallGraph, use_counts};
use crate::ir::{Const, Cursor, Features, FuncId, HeapType, Imm, Module, Op, Value, Values};
use crate::passes::{Changed, ModuleContext, Pass};
use crate::{Error, ErrorKind};

pub const PASS: Pass =
    Pass::module("lower-intrinsics", "Turns `call.without.effects` into a call", run);

fn is_intrinsic(module: &Module, id: FuncId) -> bool {
    let import = module.funcs[id].import.as_ref();
    import
        .is_some_and(|it| it.module == "binaryen-intrinsics" && it.field == "call.without.effects")
}

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let intrinsics = Vec::from_iter(module.funcs.keys().filter(|&id| is_intrinsic(module, id)));
    if intrinsics.is_empty() {
        return Ok(());
    }
    for &id in &intrinsics {
        let signature = module.signature(id).clone();
        let params = signature.params.split_last().map_or(&[][..], |(_, rest)| rest);
        module.types.intern_func(params, &signature.results);
    }
    let graph = CallGraph::compute(module);
    edit(module, cx, |module, id, func| {
        let mut sites =
            graph.sites(id).iter().filter(|it| is_intrinsic(module, it.callee)).peekable();
        let Some(uses) = sites.peek().map(|_| use_counts(func)) else { return Changed::NOTHING };
        let func = &mut Cursor::new(module, func);
        for site in sites {
            let call = func.goto(site.block, site.position as usize);
            let is_terminator = func[site.block].terminator.inst == call;
            if !is_terminator && func.results(call).all(|result| uses[result] == 0) {
                func.remove(call);
            } else {
                lower(func, call);
            }
        }
        Changed::VALUES
    });
    let mut is_left = false;
    let mut note = |space, index| {
        is_left |= space == crate::ir::Space::Func && intrinsics.contains(&FuncId::from_u32(index));
    };
    crate::analysis::mentions::in_declarations(module, &mut note);
    module.exports.iter().for_each(|export| note(export.space, export.index));
    module.bodies().for_each(|(_, func)| func.visit_entities(&mut note));
    if is_left {
        let message = "`call.without.effects` must be called directly, with a function that takes its other operands";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    cx.rewrites += 1;
    remove_functions(module, &intrinsics, |id| id);
    Ok(())
}

/// Rewrites the call, if its last operand can be called with the others.
fn lower(func: &mut Cursor<'_>, call: Value) -> Option<()> {
    let (module, mut args) = (func.module, Values::from_slice(func.args(call)));
    let (signature, target) = (module.callee_signature(func.imm(call)), args.pop()?);
    let plain = module.types.find_func(&signature.params[..args.len()], &signature.results)?;
    let heap =
        func.ty(target).reference().filter(|it| module.types.top(it.heap) == HeapType::Func)?.heap;
    let own = match func.as_const(target) {
        Some(Const::Func(callee, _)) => Some(module.funcs[callee].ty),
        _ => heap.defined(),
    };
    let (expected, actual) = (module.types.func(plain), module.types.func(own.unwrap_or(plain)));
    let all_fit = |narrow: &[_], wide: &[_]| {
        narrow.len() == wide.len()
            && narrow.iter().zip(wide).all(|(&a, &b)| module.types.is_subtype(a, b))
    };
    (all_fit(&expected.params, &actual.params) && all_fit(&actual.results, &expected.results))
        .then_some(())?;
    if let Some(Const::Func(callee, _)) = func.as_const(target) {
        func.rewrite(call, func.op(call), &args, Imm::Func(callee));
        return Some(());
    }
    let typed = Imm::Ref(HeapType::Concrete(plain).nullable());
    let cast = || {
        module.features.contains(Features::GC).then(|| func.insert(Op::RefCast, &[target], typed))
    };
    args.push(own.map(|_| target).or_else(cast)?);
    let op = if func.op(call).is_call() { Op::CallRef } else { Op::ReturnCallRef };
    func.rewrite(call, op, &args, Imm::Type(own.unwrap_or(plain)));
    Some(())
}
