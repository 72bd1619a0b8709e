//! Tables, and what instantiation does: segments and the start function, any of which may fail.
//!
//! `$own` holds each helper at its index. `$shared` is the host's table, in which segments and code
//! leave entry points. The host calls those even if instantiation then fails.

use irtool::internal::table;
use irtool::ir::Features;

use super::{Program, Signature, Ty};
use crate::generate::{ENTRY_PREFIX, HOST_SLOTS};

/// The step of instantiation that traps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    Elements,
    Data,
    Start,
}

impl Program<'_> {
    /// The table, the segments and the start function. `code` is that of the other functions.
    pub(super) fn linkage(&mut self, code: &str) -> String {
        let start = self.start();
        let is_used = |part| code.contains(part) || start.contains(part);
        let all = self.helper_names(0..self.helpers.len());
        let mut text = String::new();
        let mut segments = Vec::new();
        if is_used("$own") {
            let export = if self.random.one_in(8) { "(export \"table\")" } else { "" };
            text += &format!("(table $own {export} {} 40 funcref)\n", self.helpers.len());
            let cut = self.random.below(2 * self.helpers.len() + 1).min(self.helpers.len());
            for part in [0..cut, cut..self.helpers.len()].into_iter().filter(|p| !p.is_empty()) {
                let (at, names) = (part.start, self.helper_names(part));
                segments.push(format!("(elem (table $own) (i32.const {at}) func {names})\n"));
            }
        }
        if self.shares_table {
            for entry in 0..self.entries {
                let slot = self.random.below(HOST_SLOTS);
                let segment =
                    format!("(elem (table $shared) (i32.const {slot}) func $main{entry})\n");
                segments.insert(self.random.below(segments.len() / 2 + 1), segment);
            }
        }
        if self.failure == Some(Failure::Elements) {
            let table = if is_used("$own") && self.random.one_in(2) { "$own" } else { "$shared" };
            let segment = format!("(elem (table {table}) (i32.const 50) func $main0)\n");
            segments.insert(1 + self.random.below(segments.len()), segment);
        }
        text.extend(segments);
        if is_used("$spare") {
            text += &format!("(elem $spare func {all})\n");
        }
        if self.types.contains(&Ty::Callee(0)) || is_used("ref.func") {
            text += &format!("(elem declare func {all} $main0)\n");
        }
        text + &self.data() + &start
    }

    fn helper_names(&self, helpers: std::ops::Range<usize>) -> String {
        helpers.map(|index| format!(" $f{index}")).collect()
    }

    fn data(&mut self) -> String {
        const PIECES: [&str; 5] = [
            "\\01",
            "\\ff\\80",
            "abcd",
            "\\00",
            "\\00\\00\\00\\00\\00\\00\\00\\00\\00\\00\\00\\00",
        ];
        let mut segments = Vec::new();
        for _ in 0..self.random.below(3) {
            let bytes: String =
                (0..self.random.below(8)).map(|_| self.random.pick(&PIECES)).collect();
            let at = self.heap + self.random.below(24);
            segments.push(format!("(data (i32.const {at}) \"{bytes}\")\n"));
        }
        if self.random.one_in(4) {
            // Worth filtering. It ends below the stack, and may overlap the other segments.
            let (at, length) = (self.heap + self.random.below(128), 400 + self.random.below(550));
            let tables = [(); 2].map(|()| table(self.random, length)).concat();
            let bytes: String = tables.iter().map(|byte| format!("\\{byte:02x}")).collect();
            segments.push(format!("(data (i32.const {at}) \"{bytes}\")\n"));
        }
        if self.failure == Some(Failure::Data) {
            let bytes = self.random.pick(&PIECES[1..]).repeat(2);
            let segment = format!("(data (i32.const 65535) \"{bytes}\")\n");
            segments.insert(self.random.below(segments.len() + 1), segment);
        }
        if self.allowed.contains(Features::BULK_MEMORY) && self.random.one_in(10) {
            segments.push(self.passive_data());
        }
        segments.concat()
    }

    /// A segment with long runs of zeros, and an entry point that copies it and may drop it.
    fn passive_data(&mut self) -> String {
        let runs = (0..self.random.below(6)).map(|_| match self.random.one_in(2) {
            true => "\\00".repeat(self.random.below(200)),
            false => "\\07".repeat(self.random.below(4)),
        });
        let bytes: String = runs.collect();
        format!(
            "(data $late \"{bytes}\")
            (func (export \"{ENTRY_PREFIX}_fill\") (param i32 i32 i64) (result i64)
                (memory.init $late (i32.const {}) (i32.const 0) (i32.const {}))
                (if (i32.eqz (local.get 0)) (then (data.drop $late))) (local.get 2))\n",
            self.heap + self.random.below(16),
            bytes.len() / 3,
        )
    }

    fn start(&mut self) -> String {
        let fails = self.failure == Some(Failure::Start);
        if !fails && !self.random.one_in(if self.failure.is_some() { 2 } else { 12 }) {
            return String::new();
        }
        let body = self.function(Signature { params: Vec::new(), results: Vec::new() }, true);
        format!(
            "(func $start {body} {}) (start $start)\n",
            if fails { "(unreachable)" } else { "" }
        )
    }

    /// A statement that changes a table. Most leave each entry's type as it was.
    pub(super) fn table_write(&mut self) -> Option<String> {
        let is_in_helper = self.helpers.last()?.cost.is_none();
        if is_in_helper && self.spares_running_entries {
            return None;
        }
        let place = self.helper(|_, _| true)?;
        let ty = self.helpers[place].signature;
        let alike = match self.is_reckless() {
            true => self.helper(|_, _| true)?,
            false => self.helper_of_type(ty),
        };
        let value = match ty {
            0 | 1 if self.types.contains(&Ty::Callee(0)) => self.expression(Ty::Callee(ty), 1),
            _ if self.is_reckless() => "(ref.null func)".to_owned(),
            _ => format!("(ref.func $f{alike})"),
        };
        let [to, from, count] = [place, alike, self.random.pick(&[0, 1, 1, 1])]
            .map(|number| format!("(i32.const {number:#x})"));
        let has_bulk = self.allowed.contains(Features::BULK_MEMORY);
        Some(match self.random.below(10) {
            0 => format!("(table.fill $own {to} {value} {count})"),
            1 => format!("(local.set $c (table.grow $own {value} {count}))"),
            2 => format!(
                "(local.set $c (i32.add (table.size $own) (ref.is_null (table.get $own {to}))))"
            ),
            3 if has_bulk => format!("(table.copy $own $own {to} {from} {count})"),
            4 if has_bulk => format!("(table.init $own $spare {to} {from} {count})"),
            5 if has_bulk && self.is_reckless() => "(elem.drop $spare)".to_owned(),
            6 if self.shares_table => {
                format!(
                    "(table.set $shared (i32.const {:#x}) (ref.func $main0))",
                    place % HOST_SLOTS
                )
            }
            _ => format!("(table.set $own {to} {value})"),
        })
    }
}
