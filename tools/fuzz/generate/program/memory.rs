//! Addresses, and the shadow stack.
//!
//! A program never looks at an address on the stack, nor at a part of the stack that it does not
//! own, so irtool is free to put frames there.

use super::calls::fuelled;
use super::statements::Kind;
use super::{Program, Ty};
use crate::generate::STACK;

impl Program<'_> {
    /// Addresses crowd into a few bytes, so that accesses overlap in every way.
    pub(super) fn address(&mut self, depth: usize) -> String {
        let address = match self.random.below(8) {
            // This mask misses the stack, and keeps the sum with `$heap` from wrapping.
            0 if (self.has_stack || self.heap > 0) && self.is_reckless() => {
                format!("(i32.and {} (i32.const 0x7fff00ff))", self.expression(Ty::I32, depth))
            }
            0 if !self.has_stack && self.heap == 0 && self.is_reckless() => {
                self.expression(Ty::I32, depth)
            }
            1 if self.is_reckless() => format!("(i32.const {})", 65520 + self.random.below(20)),
            0 | 1 => format!("(i32.and {} (i32.const 0xf))", self.expression(Ty::I32, depth)),
            2 => format!("(i32.add (local.get $p) (i32.const {}))", self.random.pick(&[1, 4, 8])),
            3 if self.is_reckless() => "(i32.add (local.get $p) (i32.const -4))".to_owned(),
            3..6 => "(local.get $p)".to_owned(),
            _ => format!("(i32.const {})", self.random.pick(&[0, 0, 4, 4, 8, 2, 5])),
        };
        self.in_heap(&address)
    }

    /// Moves an address clear of low memory, if the program spares that. The optimizer cannot know
    /// `$heap`, so only the assumption lets it fold the sum into an offset.
    pub(super) fn in_heap(&mut self, address: &str) -> String {
        match (self.heap, self.random.below(3)) {
            (0, _) => address.to_owned(),
            (_, 0) => format!("(i32.add {address} (global.get $heap))"),
            (_, 1) => format!("(i32.add (global.get $heap) {address})"),
            _ => format!("(i32.add (i32.add {address} (global.get $heap)) (i32.const -0x4))"),
        }
    }

    pub(super) fn stack_globals(&self) -> String {
        let first = if self.sets_stack_late { 0 } else { STACK.end };
        format!(
            "(global $__stack_pointer (mut i32) (i32.const {first:#x}))
            (global $top (mut i32) (i32.const 0))\n"
        )
    }

    /// What an entry point does before it uses the stack.
    pub(super) fn stack_setup(&self) -> String {
        match self.sets_stack_late {
            true => format!(
                "(global.set $__stack_pointer (i32.const {:#x})) (global.set $top (i32.const 0x0))\n",
                STACK.end
            ),
            false => String::new(),
        }
    }

    /// Keeps a value on the stack across a call. A program that balances the stack then frees it.
    /// Any other links it to those before, and reads the latest two.
    pub(super) fn stack_use(&mut self) -> String {
        let (value, call) = (self.expression(Ty::I32, 0), self.simple(Kind::Call));
        let call = call.unwrap_or_default();
        let frame = format!("$n{}", self.counters);
        self.counters += 1;
        let take = format!(
            "(global.set $__stack_pointer
                (local.tee {frame} (i32.sub (global.get $__stack_pointer) (i32.const 0x10))))
            (i32.store (local.get {frame}) {value})"
        );
        let read = self.observe(Ty::I32, &format!("(i32.load (local.get {frame}))"));
        let rest = if self.balances_stack {
            format!(
                "{call}{read}
                (global.set $__stack_pointer (i32.add (local.get {frame}) (i32.const 0x10)))"
            )
        } else {
            format!(
                "(i32.store offset=4 (local.get {frame}) (global.get $top))
                (global.set $top (local.get {frame})) {call}{read}
                (if (local.tee {frame} (i32.load offset=4 (local.get {frame}))) (then {read}))"
            )
        };
        fuelled(&self.fresh_label(), &(take + &rest), "")
    }
}
