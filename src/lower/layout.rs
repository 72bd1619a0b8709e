//! Reorders the encoded bodies so that similar ones lie together, within a compressor's reach.
//!
//! A function trades places only with those whose indices are equally long. Every mention of it is
//! then rewritten in place, and the most called keep the short indices that they came with.

use rayon::prelude::*;
use wasm_encoder::Encode;

use super::Draft;
use super::colour::{hash, word};
use super::encode::body::Body;
use crate::analysis::similarity::{Sketch, chain};
use crate::ir::{FuncId, Module, Space};

/// How many bytes make a feature: the shortest repeat that gains much in code.
const RUN_LENGTH: u32 = 5;

/// Renumbers the functions of `module`, whose imports come first, and sorts `drafts` to match.
pub fn order_functions(module: &mut Module, drafts: &mut [Draft]) {
    let sketch = |Draft { body, .. }: &Draft| {
        let mut text = Vec::with_capacity(body.bytes.len() + 8);
        body.colouring.blank(&body.bytes, &mut text);
        let length = text.len();
        text.extend([0; 8]);
        let starts = 0..(length + 1).saturating_sub(RUN_LENGTH as usize);
        Sketch::new(length, starts.map(|at| hash(word(&text, at), RUN_LENGTH)).collect())
    };
    let mut order: Vec<u32> = (0..(module.funcs.len() - drafts.len()) as u32).collect();
    for tier in drafts.chunk_by(|a, b| index_length(a.id) == index_length(b.id)) {
        let sketches: Vec<Sketch> = tier.par_iter().map(sketch).collect();
        order.extend(chain(&sketches).into_iter().map(|position| tier[position].id.as_u32()));
    }

    let mut new_ids = vec![FuncId::from_u32(0); order.len()];
    (0..).zip(&order).for_each(|(new, &old)| new_ids[old as usize] = FuncId::from_u32(new));
    let new_id = |old: FuncId| new_ids[old.as_u32() as usize];
    drafts.par_iter_mut().for_each(|draft| {
        draft.id = new_id(draft.id);
        renumber(&mut draft.body, new_id);
    });
    drafts.sort_by_cached_key(|draft| draft.id);
    module.rearrange(&[(Space::Func, order)]);
}

fn index_length(func: FuncId) -> u32 {
    (func.as_u32() | 1).ilog2() / 7 + 1
}

fn renumber(body: &mut Body, new_id: impl Fn(FuncId) -> FuncId) {
    let mut index = Vec::new();
    for (offset, func) in &mut body.funcs {
        *func = new_id(*func);
        index.clear();
        func.as_u32().encode(&mut index);
        body.bytes[*offset as usize..][..index.len()].copy_from_slice(&index);
    }
    body.referenced_funcs.iter_mut().for_each(|func| *func = new_id(*func));
}
