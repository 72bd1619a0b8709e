//! Comments that the printer writes beside the code of a function.

use std::fmt::Display;
use std::rc::Rc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;

use crate::analysis::{Dominators, EdgeRef, Loops};
use crate::ir::{Block, Value};

/// The column at which a comment follows shorter code.
const COMMENT_COLUMN: usize = 44;

/// What is said of one function. Each comment is a single line.
#[derive(Default)]
pub struct Notes {
    /// Below the line that opens the function.
    pub function: Vec<String>,
    /// Below a label.
    pub blocks: SecondaryMap<Block, Vec<String>>,
    /// Beside an instruction.
    pub insts: SecondaryMap<Value, Vec<String>>,
    /// The rest is for a graph to draw.
    pub dead_blocks: EntitySet<Block>,
    pub dead_edges: FxHashSet<EdgeRef>,
    pub nesting: Option<(Rc<Dominators>, Rc<Loops>)>,
}

/// Writes a line for each comment.
pub fn below(out: &mut String, comments: &[impl Display]) {
    comments.iter().for_each(|comment| put!(out, "    ; {comment}\n"));
}

/// Ends the line that starts at `start`, with all the comments on it.
pub fn beside(out: &mut String, start: usize, comments: &[String]) {
    for comment in comments {
        let gap = COMMENT_COLUMN.saturating_sub(out.len() - start).max(2);
        put!(out, "{:gap$}; {comment}", "");
    }
    out.push('\n');
}
