//! Passes on one function at a time, each in a file or folder of its name.

pub mod dce;
pub mod dead_stores;
pub mod form_branch;
pub mod form_select;
pub mod gvn;
pub mod jump_thread;
pub mod licm;
pub mod local_throw;
pub mod peephole;
pub mod phi_elim;
pub mod promote;
pub mod relax_atomics;
pub mod reread_globals;
pub mod rotate_loops;
pub mod scalar_replace;
pub mod sccp;
pub mod simplify_cfg;
pub mod sink;
pub mod tail_merge;
