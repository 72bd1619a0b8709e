//! `--remarks`: what a pass did or refused to do, where, and by which numbers.
//!
//! A pass asks [`Remarks::of`] for a [`Remarker`], and builds nothing unless it gets one. Threads add to
//! one list, which is sorted by function after each step of the pipeline. Within a step, only one thread
//! at a time speaks of any function, so the order never depends on them.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashSet;

use crate::ir::{FuncId, Module, Space};

/// One decision of a pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Remark {
    pub pass: &'static str,
    /// Whether the code was changed.
    pub is_applied: bool,
    /// The family of a rule, or a word for the reason. Tools can group by it.
    pub name: &'static str,
    pub message: String,
    /// What the decision rested on. Sizes are in bytes.
    pub numbers: Vec<(String, i64)>,
    pub func: Option<String>,
    /// The byte offset in the input.
    pub source: Option<u32>,
}

impl Remark {
    pub fn applied(name: &'static str, message: impl Into<String>) -> Remark {
        Remark { is_applied: true, ..Remark::missed(name, message) }
    }

    pub fn missed(name: &'static str, message: impl Into<String>) -> Remark {
        Remark { name, message: message.into(), ..Remark::default() }
    }

    pub fn with(mut self, key: impl Into<String>, number: impl TryInto<i64>) -> Remark {
        self.numbers.push((key.into(), number.try_into().unwrap_or(i64::MAX)));
        self
    }

    pub fn at(self, source: Option<u32>) -> Remark {
        Remark { source, ..self }
    }

    pub fn outcome(&self) -> &'static str {
        if self.is_applied { "applied" } else { "missed" }
    }
}

/// All but the place in the input.
impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} [{}]", self.pass, self.outcome(), self.name)?;
        self.func.iter().try_for_each(|func| write!(f, " in `{func}`"))?;
        write!(f, ": {}", self.message)?;
        let numbers = Vec::from_iter(self.numbers.iter().map(|(key, n)| format!("{key}={n}")));
        if numbers.is_empty() { Ok(()) } else { write!(f, " ({})", numbers.join(", ")) }
    }
}

/// Which remarks are wanted.
#[derive(Clone, Debug, Default)]
pub struct RemarkFilter {
    /// Every pass, if there are none.
    pub passes: Vec<&'static str>,
    /// A function's name, export name or index in the input.
    pub func: Option<String>,
}

/// The remarks of a run, if any are wanted.
#[derive(Clone, Debug, Default)]
pub struct Remarks(Option<Arc<Log>>);

#[derive(Debug)]
struct Log {
    filter: RemarkFilter,
    /// Each with the number of its step, and its function.
    entries: Mutex<(u32, Vec<Entry>)>,
}

type Entry = (u32, Option<FuncId>, Remark);

impl Log {
    fn entries(&self) -> MutexGuard<'_, (u32, Vec<Entry>)> {
        self.entries.lock().expect("adding a remark never panics")
    }
}

impl Remarks {
    pub fn new(filter: Option<RemarkFilter>) -> Remarks {
        Remarks(filter.map(|filter| Arc::new(Log { filter, entries: Mutex::default() })))
    }

    /// A way for `pass` to speak of `module`, if anybody listens.
    #[inline]
    pub fn of<'a>(&'a self, pass: &'static str, module: &'a Module) -> Option<Remarker<'a>> {
        let log = self.0.as_deref()?;
        let is_named = log.filter.passes.contains(&pass);
        (is_named || log.filter.passes.is_empty()).then_some(Remarker {
            log,
            pass,
            module,
            is_named,
        })
    }

    /// What is said from now on comes after all that has been said.
    pub fn end_step(&self) {
        self.0.iter().for_each(|log| log.entries().0 += 1);
    }

    /// The remarks so far. A pass that runs again refuses the same things again, which is left out.
    pub fn take(&self) -> Vec<Remark> {
        let Some(log) = &self.0 else { return Vec::new() };
        let mut entries = std::mem::take(&mut log.entries().1);
        entries.sort_by_key(|&(step, func, _)| (step, func.is_none(), func));
        let mut seen = FxHashSet::default();
        let remarks = entries.into_iter().map(|entry| entry.2);
        remarks.filter(|remark| remark.is_applied || seen.insert(remark.clone())).collect()
    }
}

/// Takes the remarks of one pass.
#[derive(Clone, Copy)]
pub struct Remarker<'a> {
    log: &'a Log,
    pass: &'static str,
    pub module: &'a Module,
    /// Whether this very pass was asked about, so that even its commonest refusals are of interest.
    pub is_named: bool,
}

impl Remarker<'_> {
    /// A function's name, or else its index in the input, which no pass renumbers.
    pub fn label(&self, id: FuncId) -> String {
        let func = &self.module.funcs[id];
        let index = || func.input_index.map(|index| index.to_string());
        func.name.clone().or_else(index).unwrap_or_else(|| format!("new {id}"))
    }

    /// Adds a remark on a function, or on the module.
    #[cold]
    pub fn add(&self, func: impl Into<Option<FuncId>>, remark: Remark) {
        let id = func.into();
        let is_wanted = |name: &String| id.is_some_and(|id| self.is_called(id, name));
        if self.log.filter.func.as_ref().is_none_or(is_wanted) {
            let remark = Remark { pass: self.pass, func: id.map(|id| self.label(id)), ..remark };
            let (step, entries) = &mut *self.log.entries();
            entries.push((*step, id, remark));
        }
    }

    /// What every pass says of itself: how much it did, and whether it ran out of work budget.
    #[cold]
    pub fn sum_up(&self, func: Option<FuncId>, rewrites: u32, hit_budget: bool) {
        if rewrites > 0 {
            self.add(
                func,
                Remark::applied("total", "the pass made changes").with("rewrites", rewrites),
            );
        }
        if hit_budget {
            self.add(
                func,
                Remark::missed("work-budget", "the pass ran out of work budget, and did less"),
            );
        }
    }

    fn is_called(&self, id: FuncId, name: &str) -> bool {
        let (func, name) = (&self.module.funcs[id], name.strip_prefix('$').unwrap_or(name));
        let mut exports = self.module.exports.iter().filter(|export| export.space == Space::Func);
        func.name.as_deref() == Some(name)
            || func.input_index.is_some_and(|index| name.parse() == Ok(index))
            || exports.any(|export| export.index == id.as_u32() && export.name == name)
    }
}
