//! Signatures, function references, and every way to call.
//!
//! A call that is known to reach an earlier function is free. Any other spends from `$fuel`, which
//! only the entry points fill, so recursion ends.

use super::{Program, Signature, Ty, spell};

/// A function that would make more calls than this, at all depths, gets no free callers.
const MOST_CALLS: usize = 60;

/// A function that the module's code may call.
#[derive(Clone, Copy)]
pub struct Helper {
    /// An index into the program's signatures.
    pub signature: usize,
    /// About how many calls it makes, once it is written.
    pub cost: Option<usize>,
}

impl Program<'_> {
    /// Signatures come in pairs that differ in one place, so that functions share types and calls
    /// can nearly match. The first pair is what references refer to.
    pub(super) fn choose_signatures(&mut self, helpers: usize) {
        let has_references = self.types.contains(&Ty::Callee(0));
        let pairs = 1 + usize::from(has_references) + self.random.pick(&[0, 0, 1, helpers / 3]);
        for pair in 0..pairs {
            let mut choose = |most| {
                let mut types = self.some_types(most);
                types.retain(|ty| pair > 0 || !matches!(ty, Ty::Callee(_)));
                types
            };
            let (mut params, mut results) = (choose(3), choose(2));
            if has_references && pair == 1 {
                params.push(Ty::Callee(0));
            }
            while self.has_stack && results.len() < 3 && self.random.one_in(2) {
                results.push(Ty::I32);
            }
            let mut twin = Signature { params: params.clone(), results: results.clone() };
            let mut places: Vec<_> = twin.params.iter_mut().chain(&mut twin.results).collect();
            let reference = places.iter().position(|ty| matches!(ty, Ty::Callee(_)));
            let place = reference.unwrap_or_else(|| self.random.below(places.len().max(1)));
            if let Some(ty) = places.get_mut(place) {
                **ty = match **ty {
                    Ty::Callee(which) => Ty::Callee(1 - which),
                    Ty::I32 => Ty::I64,
                    _ => Ty::I32,
                };
            }
            self.signatures.extend([Signature { params, results }, twin]);
        }
        let unused = if self.has_only_nulls { 2 } else { 0 };
        let required = if has_references { 2 - unused } else { 0 };
        let mut chosen: Vec<usize> = (0..required).collect();
        for _ in 0..helpers {
            let last = chosen.last().copied().filter(|_| self.random.one_in(2));
            chosen.push(
                last.unwrap_or_else(|| unused + self.random.below(self.signatures.len() - unused)),
            );
        }
        self.helpers = chosen.iter().map(|&signature| Helper { signature, cost: None }).collect();
    }

    pub(super) fn signature_of(&self, helper: usize) -> Signature {
        self.signatures[self.helpers[helper].signature].clone()
    }

    /// How many calls `code` makes, if each call in it runs once.
    pub(super) fn cost(&self, code: &str) -> usize {
        let named = code.split("$f").skip(1).filter_map(|rest| {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
            self.helpers[digits.parse::<usize>().ok()?].cost
        });
        1 + named.sum::<usize>() + MOST_CALLS / 4 * code.matches("call_indirect").count()
    }

    fn is_free(&self, helper: usize) -> bool {
        self.helpers[helper].cost.is_some_and(|cost| cost <= MOST_CALLS)
    }

    pub(super) fn helper(&mut self, is_wanted: impl Fn(&Self, usize) -> bool) -> Option<usize> {
        let fitting: Vec<_> = (0..self.helpers.len()).filter(|&h| is_wanted(self, h)).collect();
        (!fitting.is_empty()).then(|| self.random.pick(&fitting))
    }

    /// Some helper with this signature.
    pub(super) fn helper_of_type(&mut self, signature: usize) -> usize {
        self.helper(|this, helper| this.helpers[helper].signature == signature)
            .expect("only signatures in use are asked for")
    }

    pub(super) fn callee(&mut self, is_wanted: impl Fn(&[Ty]) -> bool) -> Option<usize> {
        let may_recurse = self.has_recursion && self.random.one_in(2);
        self.helper(|this, helper| {
            (may_recurse || this.is_free(helper))
                && is_wanted(&this.signatures[this.helpers[helper].signature].results)
        })
    }

    /// A `call` or a `return_call`, now and then through the table or a reference.
    pub(super) fn call(&mut self, keyword: &str, callee: usize, depth: usize) -> String {
        let mut ty = self.helpers[callee].signature;
        let mut is_free = self.is_free(callee);
        let (operator, target) =
            if self.always_direct >> ty & 1 == 0 && self.random.one_in(self.directness) {
                is_free &= !self.has_table_writes;
                let index = self.table_index(callee);
                let twin = ty ^ 1;
                let is_alike = self.signatures[twin].results == self.signatures[ty].results;
                if is_alike && self.has_near_misses && self.random.one_in(2) {
                    ty = twin;
                }
                (format!("_indirect $own (type $sig{ty})"), index)
            } else if self.types.contains(&Ty::Callee(0)) && self.random.one_in(2) {
                let is_known = ty > 1 || self.random.one_in(4);
                is_free &= is_known;
                let target = match is_known {
                    true => format!("(ref.func $f{callee})"),
                    false => self.expression(Ty::Callee(ty), depth),
                };
                (format!("_ref $sig{ty}"), target)
            } else {
                (format!(" $f{callee}"), String::new())
            };
        let Signature { params, results } = self.signatures[ty].clone();
        let call = format!("({keyword}{operator} {}{target})", self.expressions(&params, depth));
        if is_free {
            return call;
        }
        let otherwise = self.expressions(&results, 0);
        match keyword {
            "call" => fuelled(&spell("result", &results), &call, &otherwise),
            _ => fuelled("", &call, &format!("(return {otherwise})")),
        }
    }

    /// Where the table has `callee`, or a helper that is as free to call.
    fn table_index(&mut self, callee: usize) -> String {
        let index = format!("(i32.const {callee:#x})");
        match self.random.below(5) {
            0 | 1 => index,
            2 => {
                let ty = self.helpers[callee].signature;
                let is_any = self.is_reckless();
                let other = self.helper(|this, helper| {
                    this.is_free(helper) && (is_any || this.helpers[helper].signature == ty)
                });
                let other = other.unwrap_or(callee);
                format!("(select {index} (i32.const {other:#x}) {})", self.condition(0))
            }
            _ => format!("(i32.add {index} (global.get $zero))"),
        }
    }

    /// A reference to a function of the signature `ty`, which is 0 or 1.
    pub(super) fn reference(&mut self, ty: usize, depth: usize) -> String {
        match self.random.below(3) {
            _ if self.has_only_nulls => self.constant(Ty::Callee(ty)),
            0 if self.types.contains(&Ty::Object) => {
                let index = self.helper_of_type(ty);
                format!("(ref.cast (ref null $sig{ty}) (table.get $own (i32.const {index:#x})))")
            }
            1 => format!("(ref.as_non_null {})", self.expression(Ty::Callee(ty), depth)),
            _ => self.constant(Ty::Callee(ty)),
        }
    }
}

/// Runs `code` if there is fuel for it.
pub fn fuelled(block_type: &str, code: &str, otherwise: &str) -> String {
    let spend = "(global.set $fuel (i32.sub (global.get $fuel) (i32.const 0x1)))";
    format!("(if {block_type} (global.get $fuel) (then {spend} {code}) (else {otherwise}))")
}
