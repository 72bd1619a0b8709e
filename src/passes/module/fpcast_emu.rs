//! Lets a function be called through a pointer of another type, as native C programs expect. Linear.
//!
//! Every function that is referenced gets a thunk of one common type, with `i64` parameters and an
//! `i64` result, and every indirect call converts to that type. Missing arguments are zero.

use cranelift_entity::SecondaryMap;

use super::bodies::edit;
use crate::analysis::mentions;
use crate::ir::{Const, Cursor, Features, FuncId, FuncType, Function, Imm, Mentions, Module, Op};
use crate::ir::{Space, Type, TypeId, Value, Values, map_uses};
use crate::limits;
use crate::passes::{Changed, ModuleContext, Pass};
use crate::{Error, ErrorKind};

pub const PASS: Pass =
    Pass::module("fpcast-emu", "Gives every table entry and indirect call one type", run);

/// What Emscripten's JavaScript passes.
const PARAMS: u32 = 16;

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if module.features.contains(Features::FUNCTION_REFERENCES) {
        return Err(unsupported("the module has typed function references".into()));
    }
    let count = cx.settings.args.number("max-func-params")?.unwrap_or(PARAMS) as usize;
    if count > limits::PARAMS.max {
        return Err(unsupported(format!("engines refuse more than {}", limits::PARAMS)));
    }
    let mut is_referenced = SecondaryMap::<FuncId, bool>::new();
    let mut note = |space, index| {
        if space == Space::Func {
            is_referenced[FuncId::from_u32(index)] = true;
        }
    };
    module.constant_expressions().for_each(|expr| expr.visit_entities(&mut note));
    for (id, func) in module.bodies() {
        mentions::in_constants(func, &mut note);
        for inst in func.insts().filter(|&inst| matches!(func.imm(inst), Imm::Indirect(..))) {
            let place = || format!("an indirect call in `{}`", module.func_label(id));
            check(module.callee_signature(func.imm(inst)), count, place)?;
        }
    }
    let referenced = Vec::from_iter(module.funcs.keys().filter(|&id| is_referenced[id]));
    let mut thunks = SecondaryMap::<FuncId, Option<FuncId>>::new();
    for id in referenced {
        check(module.signature(id), count, || format!("function `{}`", module.func_label(id)))?;
        let thunk = module.add_function(thunk(module, id, count));
        // Users' lists for Asyncify know the thunks by Binaryen's names.
        module.funcs[thunk].name = Some(format!("byn$fpcast-emu${}", module.func_label(id)));
        thunks[id] = Some(thunk);
        cx.rewrites += 1;
    }

    let common = module.types.intern_func(&vec![Type::I64; count], &[Type::I64]);
    let reference = |module: &Module, constant| match constant {
        Const::Func(id, _) => module.func_ref(thunks[id].expect("it is referenced")),
        other => other,
    };
    module.map_constants(reference);
    edit(module, cx, |module, _, func| {
        let (mut func, mut changed) = (Cursor::new(module, func), Changed::NOTHING);
        for block in func.block_ids() {
            map_uses(&mut func, block, |func, value| match func.as_const(value) {
                Some(constant) => func.constant(reference(module, constant)),
                None => value,
            });
            if func.terminator_op(block) == Op::ReturnCallIndirect {
                func.expand_tail_call(block);
            }
            func.flush();
            for position in 0..=func[block].insts().len() {
                let inst = func.goto(block, position);
                if func.op(inst) == Op::CallIndirect {
                    convert_call(&mut func, inst, common);
                    changed |= Changed::VALUES;
                }
            }
        }
        changed
    });
    Ok(())
}

fn unsupported(problem: String) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot emulate function pointer casts: {problem}"))
}

fn check(signature: &FuncType, count: usize, place: impl Fn() -> String) -> Result<(), Error> {
    let FuncType { params, results } = signature;
    if params.len() > count {
        let error = unsupported(format!("{} has {} parameters", place(), params.len()));
        return Err(error.with_help(format!("pass `--pass-arg=max-func-params@{}`", params.len())));
    }
    if results.len() > 1 || params.iter().chain(results).any(|&ty| conversions(ty).is_none()) {
        return Err(unsupported(format!("{} has values that no `i64` can hold", place())));
    }
    Ok(())
}

/// The steps from a type to `i64`, each with the one that undoes it.
fn conversions(ty: Type) -> Option<&'static [(Op, Op)]> {
    const WIDEN: (Op, Op) = (Op::I64ExtendI32U, Op::I32WrapI64);
    Some(match ty {
        Type::I32 => &[WIDEN],
        Type::I64 => &[],
        Type::F32 => &[(Op::I32ReinterpretF32, Op::F32ReinterpretI32), WIDEN],
        Type::F64 => &[(Op::I64ReinterpretF64, Op::F64ReinterpretI64)],
        _ => return None,
    })
}

fn pack(func: &mut Cursor<'_>, value: Value) -> Value {
    let steps = conversions(func.ty(value)).expect("it was checked").iter();
    steps.fold(value, |value, step| func.insert(step.0, &[value], Imm::None))
}

fn unpack(func: &mut Cursor<'_>, bits: Value, ty: Type) -> Value {
    let steps = conversions(ty).expect("it was checked").iter().rev();
    steps.fold(bits, |value, step| func.insert(step.1, &[value], Imm::None))
}

fn thunk(module: &Module, target: FuncId, count: usize) -> Function {
    let mut body = Function::new(&vec![Type::I64; count], &[Type::I64]);
    let mut func = Cursor::new(module, &mut body);
    let given = func.params().to_vec().into_iter().zip(&module.signature(target).params);
    let args: Values = given.map(|(bits, &ty)| unpack(&mut func, bits, ty)).collect();
    let call = func.insert(Op::Call, &args, Imm::Func(target));
    let result = func.results(call).next().unwrap_or_else(|| func.int(Type::I64, 0));
    let result = pack(&mut func, result);
    func.ret(&[result]);
    drop(func);
    body
}

fn convert_call(func: &mut Cursor<'_>, call: Value, common: TypeId) {
    let (Imm::Indirect(_, table), mut args) = (func.imm(call), func.operands(call)) else { return };
    let index = args.pop().expect("it has an index");
    args.iter_mut().for_each(|arg| *arg = pack(func, *arg));
    args.resize(func.module.types.func(common).params.len(), func.int(Type::I64, 0));
    args.push(index);
    let bits = func.substitute(Op::CallIndirect, &args, Imm::Indirect(common, table), &[Type::I64]);
    if let Some(old) = func.results(call).next() {
        func.step_past();
        let new = unpack(func, bits, func.ty(old));
        func.replace_uses(old, new);
    }
}
