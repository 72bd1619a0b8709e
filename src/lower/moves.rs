//! The assignments of arguments to block parameters that do not travel on the stack.

use super::prepare::Prepared;
use crate::analysis::EdgeRef;
use crate::ir::{EdgeKind, Function, Value, Values};

/// `param` becomes `arg` along `edge`.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub edge: EdgeRef,
    pub param: Value,
    pub arg: Value,
    /// An unwind edge cannot hold code, so its moves are made before the call or throw. They include
    /// those of every pad that the exception may pass on to.
    pub before_throw: bool,
}

/// Lists the moves in source order.
pub fn collect(func: &Function, prepared: &Prepared) -> Vec<Move> {
    let mut moves = Vec::new();
    let pads_have_params =
        func.blocks().any(|block| func.is_pad(block) && !func[block].params.is_empty());
    for from in func.blocks().filter(|&block| !func.is_pad(block)) {
        for (index, data) in (0..).zip(func[from].edges()) {
            let edge = EdgeRef { from, index };
            if !pads_have_params || func.edge_kind(from, index as usize) != EdgeKind::Unwind {
                let pairs = (0..).zip(func[data.target].params.iter().zip(&data.args));
                let stored = pairs.filter(|pair| Some(pair.0) != prepared.carried[data.target]);
                moves.extend(stored.map(|(_, (&param, &arg))| Move {
                    edge,
                    param,
                    arg,
                    before_throw: false,
                }));
                continue;
            }
            let first = moves.len();
            let (mut pad, mut args) = (data.target, data.args.clone());
            loop {
                let pairs = func[pad].params.iter().zip(&args);
                moves.extend(pairs.map(|(&param, &arg)| Move {
                    edge,
                    param,
                    arg,
                    before_throw: true,
                }));
                let Some(onward) = func.unwind_edge(pad) else { break };
                let at_throw = |&arg: &Value| {
                    moves[first..]
                        .iter()
                        .rfind(|earlier| earlier.param == arg)
                        .map_or(arg, |m| m.arg)
                };
                (pad, args) = (onward.target, onward.args.iter().map(at_throw).collect::<Values>());
            }
        }
    }
    moves.retain(|step| !func.is_undef(step.arg));
    moves
}
