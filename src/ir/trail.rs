//! What a function remembers of its input for a debugger's sake. Only `-g` on a module with DWARF
//! gives it a trail, and nothing that shapes the code ever reads one.
//!
//! Two things are followed. An instruction has a [`Site`]: an input offset, in one [`Frame`] of
//! inlining. A value that an input local held has a *label*, as in Cranelift, which moves on to whatever
//! replaces the value. So the locals at an instruction are the labels that were bound at its offset,
//! and the IR needs no debug instructions that passes would have to step around.
//!
//! The editing primitives keep both true. What they cannot follow is lost: a removed or redefined
//! value drops its labels, and an instruction that is moved, copied or shared is *displaced*, which
//! keeps its line but shows no variables.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::range_map::RangeMap;
use super::{Block, Const, Effects, Function, Value};

/// Sources from here on are indices of [`Trail::sites`]. A larger input gets no trail.
pub(crate) const FIRST_SITE: u32 = 1 << 31;

/// An inlined body brings at most this many labels for each value, so that its copies stay linear.
const LABELS_PER_VALUE: usize = 8;
const LABELS_FLOOR: usize = 64;

/// Where an instruction came from, as its function stores that. The default is nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position(pub(super) u32);

/// A [`Position`], spelled out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Site {
    /// An offset in the input file, or 0.
    pub offset: u32,
    pub frame: u32,
    /// Whether it may run where the input's locals do not hold what they held at `offset`.
    pub displaced: bool,
}

/// What has become of a labelled value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Label {
    Lost,
    Value(Value),
    /// The bits of a scalar constant.
    Bits(u64),
}

/// A function of the input.
#[derive(Debug, Default)]
pub(crate) struct Original {
    pub index: u32,
    /// Code before this offset runs at most once in a call.
    pub first_loop: u32,
    /// The label of what each local holds just before the instruction at an offset.
    pub bindings: RangeMap<u32, u32>,
    /// Each label's value, seen as an address.
    pub addresses: Vec<Address>,
    /// In the order of their offsets.
    pub stores: Vec<Store>,
}

/// A constant distance from a value of the function as it was lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub base: Value,
    pub distance: i64,
}

/// An instruction of the input that writes to memory.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    /// From the instruction to the end of its block.
    pub offsets: Range<u32>,
    pub address: Address,
    pub size: u32,
    /// Whether the address comes from a global, as those of the function's own frame do.
    pub is_own: bool,
}

/// A function's own code, or one inlined copy of another's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Frame {
    /// Absent if a pass made the function.
    pub original: Option<Arc<Original>>,
    /// The call that it stands for, which is in an earlier frame. Only the first frame has none.
    pub call: Option<Site>,
    /// Empty if the frame has no variables to show.
    pub labels: Vec<Label>,
    /// Whether its code runs for other functions too.
    pub is_shared: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Trail {
    frames: Vec<Frame>,
    /// The sites that are more than an offset in the first frame.
    sites: Vec<Site>,
    /// Each value that was replaced or redefined, in order. Labels catch up only when they are read.
    log: Vec<(Value, Option<Value>)>,
}

impl Trail {
    pub fn new(own: Frame) -> Box<Trail> {
        Box::new(Trail { frames: vec![own], sites: Vec::new(), log: Vec::new() })
    }

    /// A trail for another function that is made of the same code.
    fn blank(&self) -> Box<Trail> {
        let Frame { original, is_shared, .. } = &self.frames[0];
        Trail::new(Frame { original: original.clone(), is_shared: *is_shared, ..Frame::default() })
    }

    fn position(&mut self, site: Site) -> Position {
        if site.offset == 0 || site.frame == 0 && !site.displaced {
            return Position(site.offset);
        }
        if self.sites.last() != Some(&site) {
            self.sites.push(site);
        }
        Position(FIRST_SITE + self.sites.len() as u32 - 1)
    }
}

impl Function {
    #[inline]
    pub(crate) fn position(&self, value: Value) -> Position {
        Position(self.details[value].source)
    }

    /// Unlike [`Function::set_source`], this keeps the frame. `position` is one of this function.
    #[inline]
    pub(crate) fn set_position(&mut self, value: Value, position: Position) {
        self.details[value].source = position.0;
    }

    #[inline]
    pub(crate) fn site(&self, position: Position) -> Site {
        match (position.0.checked_sub(FIRST_SITE), &self.trail) {
            (Some(index), Some(trail)) => trail.sites[index as usize],
            _ => Site { offset: position.0, ..Site::default() },
        }
    }

    /// Says that `inst` no longer runs exactly when the input reached its position.
    #[inline]
    pub(super) fn displace(&mut self, inst: Value) {
        let site = self.site(self.position(inst));
        if let (Some(trail), false) = (&mut self.trail, site.displaced) {
            self.details[inst].source = trail.position(Site { displaced: true, ..site }).0;
        }
    }

    /// Hands the labels of `old` to `new`.
    #[inline]
    pub(super) fn pass_labels(&mut self, old: Value, new: Option<Value>) {
        if let Some(trail) = &mut self.trail {
            trail.log.push((old, new));
        }
    }

    /// Says that `value` may no longer be what the input computed, though no user can tell.
    #[inline]
    pub(crate) fn drop_labels(&mut self, value: Value) {
        self.pass_labels(value, None);
    }

    /// Says that some path now goes around `block`, or through a copy of it. Its values may then be
    /// folded to what they are on the other paths alone.
    pub(crate) fn note_bypass(&mut self, block: Block) {
        if self.trail.is_some() {
            let results = self[block].all_insts().flat_map(|inst| self.results(inst));
            let values = Vec::from_iter(self[block].params.iter().copied().chain(results));
            values.into_iter().for_each(|value| self.drop_labels(value));
        }
    }

    /// Says that the terminator of `block` now ends other paths too, whose variables may differ.
    pub(crate) fn note_shared_exit(&mut self, block: Block) {
        self.displace(self[block].terminator.inst);
    }

    /// Says that the body now runs for other functions too, whose variables may differ.
    pub(crate) fn note_sharing(&mut self) {
        if let Some(trail) = &mut self.trail {
            trail.frames.iter_mut().for_each(|frame| frame.is_shared = true);
            Vec::from_iter(self.insts()).into_iter().for_each(|inst| self.displace(inst));
        }
    }

    /// For each value, what a label on it has come to.
    pub(crate) fn fates(&self) -> impl Fn(Value) -> Option<Value> + use<> {
        let mut fates = self.value_map(None::<Option<Value>>);
        for &(old, new) in self.trail.iter().flat_map(|trail| trail.log.iter().rev()) {
            fates[old] = Some(new.and_then(|new| fates[new].unwrap_or(Some(new))));
        }
        move |value| fates[value].unwrap_or(Some(value))
    }

    fn update(&self, label: Label, fate: impl Fn(Value) -> Option<Value>) -> Label {
        let Label::Value(value) = label else { return label };
        fate(value).map_or(Label::Lost, |value| match self.as_const(value) {
            None => Label::Value(value),
            Some(Const::I32(number)) => Label::Bits(number.cast_unsigned().into()),
            Some(Const::I64(number)) => Label::Bits(number.cast_unsigned()),
            Some(Const::F32(bits)) => Label::Bits(bits.into()),
            Some(Const::F64(bits)) => Label::Bits(bits),
            Some(_) => Label::Lost,
        })
    }

    /// The frames, with their labels up to date.
    pub(crate) fn frames(&self) -> Vec<Frame> {
        let mut frames = self.trail.as_ref().map_or(Vec::new(), |trail| trail.frames.clone());
        let fate = self.fates();
        for label in frames.iter_mut().flat_map(|frame| &mut frame.labels) {
            *label = self.update(*label, &fate);
        }
        frames
    }

    /// Whether a debugger could see the effect of `inst` in a variable.
    pub(crate) fn is_write(&self, inst: Value) -> bool {
        self.op(inst).effects().intersects(Effects::WRITE_MEMORY.union(Effects::WRITE_GLOBAL))
    }

    /// The instructions of `new` that are not in `old`, or are on the other side of some write there.
    pub(crate) fn reordered(&self, old: &[Value], new: &[Value]) -> Vec<Value> {
        let mut rest = old.iter();
        if new.iter().all(|inst| rest.any(|old| old == inst)) {
            return Vec::new();
        }
        let ranks: FxHashMap<Value, i64> = old.iter().copied().zip(0..).collect();
        let mut moved = Vec::new();
        let mut sweep = |insts: &mut dyn Iterator<Item = &Value>, direction: i64| {
            let mut furthest_write = i64::MIN;
            for &inst in insts {
                let rank = ranks.get(&inst).map(|rank| rank * direction);
                moved.extend(rank.is_none_or(|rank| rank < furthest_write).then_some(inst));
                if let Some(rank) = rank.filter(|_| self.is_write(inst)) {
                    furthest_write = furthest_write.max(rank);
                }
            }
        };
        sweep(&mut new.iter(), 1);
        sweep(&mut new.iter().rev(), -1);
        moved
    }
}

/// Takes positions and labels from one function to another, with only the frames that are in use.
pub(super) struct Transfer<'a> {
    from: &'a Function,
    /// The call that the code stands for, unless it becomes the function's own.
    call: Option<Site>,
    /// The frames so far, from the old number to the new.
    frames: FxHashMap<u32, u32>,
}

impl<'a> Transfer<'a> {
    /// Nothing if `from` has no trail, and so no position that needs translating.
    pub fn new(from: &'a Function, to: &mut Function, call: Option<Position>) -> Option<Self> {
        let (trail, call) = (from.trail.as_ref()?, call.map(|call| to.site(call)));
        to.trail.get_or_insert_with(|| match call {
            Some(_) => Trail::new(Frame::default()),
            None => trail.blank(),
        });
        Some(Transfer {
            from,
            call,
            frames: call.is_none().then_some((0, 0)).into_iter().collect(),
        })
    }

    /// For code that is copied to `position` an instruction at a time. It counts as inlined there,
    /// unless `to` is new or has the same original.
    pub fn piecemeal(from: &'a Function, to: &mut Function, position: Position) -> Option<Self> {
        let index = |func: &Function| Some(func.trail.as_ref()?.frames[0].original.as_ref()?.index);
        let is_own = to.trail.is_none() && position == Position(0) || index(from) == index(to);
        Transfer::new(from, to, (!is_own).then_some(position))
    }

    fn old_frame(&self, frame: u32) -> &'a Frame {
        &self.from.trail.as_ref().expect("checked on creation").frames[frame as usize]
    }

    /// Gives `copy` the position of `value`.
    pub fn position(&mut self, value: Value, to: &mut Function, copy: Value) {
        let position = self.from.position(value);
        if self.call.is_none() && (1..FIRST_SITE).contains(&position.0) {
            return to.set_position(copy, position);
        }
        let site = self.from.site(position);
        let Some(trail) = to.trail.as_mut().filter(|_| site.offset != 0) else { return };
        let frame = self.frames.get(&site.frame).copied();
        let frame = frame.unwrap_or_else(|| self.add_frame(site.frame, trail));
        to.details[copy].source = trail.position(Site { frame, ..site }).0;
    }

    /// Copies a frame, after those around it that are missing. Returns its new number.
    fn add_frame(&mut self, frame: u32, trail: &mut Trail) -> u32 {
        let outward = |&frame: &u32| Some(self.old_frame(frame).call?.frame);
        let chain = std::iter::successors(Some(frame), outward);
        let missing = Vec::from_iter(chain.take_while(|frame| !self.frames.contains_key(frame)));
        for frame in missing.into_iter().rev() {
            let &Frame { ref original, call, is_shared, .. } = self.old_frame(frame);
            let call = call.map(|call| Site { frame: self.frames[&call.frame], ..call });
            self.frames.insert(frame, trail.frames.len() as u32);
            let (original, call) = (original.clone(), call.or(self.call));
            trail.frames.push(Frame { original, call, labels: Vec::new(), is_shared });
        }
        self.frames[&frame]
    }

    /// Hands each label to the copy of its value.
    pub fn labels(self, to: &mut Function, copy_of: impl Fn(Value) -> Option<Value>) {
        let Some(trail) = &mut to.trail else { return };
        let mut frames = Vec::from_iter(&self.frames);
        frames.sort_unstable();
        let mut budget = match self.call {
            Some(_) => LABELS_FLOOR + LABELS_PER_VALUE * self.from.value_count(),
            None => usize::MAX,
        };
        let fate = self.from.fates();
        let translate = |&label: &Label| match self.from.update(label, &fate) {
            Label::Value(value) => copy_of(value).map_or(Label::Lost, Label::Value),
            other => other,
        };
        for (&old, &new) in frames {
            let labels = &self.old_frame(old).labels;
            if let Some(rest) = budget.checked_sub(labels.len()) {
                budget = rest;
                trail.frames[new as usize].labels = labels.iter().map(translate).collect();
            }
        }
    }
}
