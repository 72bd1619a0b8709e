//! Thunks, which only pass their arguments on, and what merging leaves to remove.

use cranelift_entity::SecondaryMap;

use crate::ir::{Const, Cursor, FuncId, FuncType, Function, Imm, Module, Op, Space, Value};

/// A body of this signature that calls `target` with its arguments and then `extra`.
pub fn thunk(module: &Module, signature: &FuncType, target: FuncId, extra: &[Const]) -> Function {
    let mut body = Function::new(&signature.params, &signature.results);
    let (entry, mut func) = (body.entry(), Cursor::new(module, &mut body));
    let mut args = func.params().to_vec();
    args.extend(extra.iter().map(|&constant| func.constant(constant)));
    // A cycle of tail calls through the thunk must not grow the stack.
    if module.funcs[target].body.as_deref().is_some_and(|body| body.any_op(Op::is_tail_call)) {
        func.terminate(entry, Op::ReturnCall, &args, Imm::Func(target), []);
    } else {
        return_result_of(&mut func, target, &args);
    }
    drop(func);
    body
}

/// Ends the cursor's block by calling `callee` and returning what it returns.
pub fn return_result_of(func: &mut Cursor<'_>, callee: FuncId, args: &[Value]) {
    let call = func.insert(Op::Call, args, Imm::Func(callee));
    func.ret(&Vec::from_iter(func.results(call)));
}

/// Removes the `dead` functions, and turns each mention of a function into one of its `replacement`.
pub fn remove_functions(
    module: &mut Module,
    dead: &[FuncId],
    replacement: impl Fn(FuncId) -> FuncId + Sync,
) {
    if dead.is_empty() {
        return;
    }
    let mut is_dead = SecondaryMap::with_default(false);
    dead.iter().for_each(|&func| is_dead[func] = true);
    let mut new_ids: SecondaryMap<FuncId, Option<FuncId>> = SecondaryMap::new();
    for (id, func) in std::mem::take(&mut module.funcs) {
        new_ids[id] = (!is_dead[id]).then(|| module.funcs.push(func));
    }
    module.redirect(|space, index| match space {
        Space::Func => {
            new_ids[replacement(FuncId::from_u32(index))].expect("a replacement is kept").as_u32()
        }
        _ => index,
    });
}
