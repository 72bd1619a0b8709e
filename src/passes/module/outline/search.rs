//! Finds the patterns that repeat, by splitting groups of sites one token at a time.
//!
//! All sites that start with the same instruction form a group. A group is split by what its sites
//! have next, and each part with several sites is a longer pattern: a walk of the suffix tree that
//! never builds it. Where the sites disagree about an operand, the whole group also goes on with a
//! hole there. Values are compared by where the pattern last read them, as in Baker's
//! "Parameterized Duplication in Strings" (1997).

use rayon::prelude::*;

use super::select::{Appraiser, Candidate};
use super::stream::{Kind, Stream, Token};
use crate::analysis::Frequency;
use crate::analysis::cost::{Bytes, LOCAL};
use crate::ir::{Effects, Features, Module};

/// The most tokens that a site covers, those in its holes included.
const WINDOW: u8 = 64;
/// More arguments than this no longer travel in registers, and each needs a type of its own.
pub const MAX_PARAMS: u8 = 8;
const MAX_RESULTS: u8 = 2;
/// A second hole multiplies the work, and saves less than half a percent.
const MAX_HOLES: u8 = 1;
/// How many steps the search may take for each site that it starts from, on average.
const STEPS_PER_SITE: usize = 24;
/// The steps that any group may take, so that a few long repeats are followed to their ends.
const STEP_ALLOWANCE: usize = 4096;
/// How many tokens are fetched at once.
const BATCH: usize = 128;

/// One occurrence of a pattern.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub struct Site {
    /// Its first token, which is the instruction that runs last.
    pub start: u32,
    /// A bit for each token from there on that is part of the pattern.
    pub mask: u64,
}

impl Site {
    /// Whether the token at this position, which is not before its start, is part of the pattern.
    pub fn covers(self, position: usize) -> bool {
        self.mask.unbounded_shr(position as u32 - self.start) & 1 != 0
    }

    /// The positions of its tokens.
    pub fn tokens(self) -> impl Iterator<Item = usize> {
        let masks =
            std::iter::successors(Some(self.mask), |&mask| Some(mask & mask.wrapping_sub(1)));
        let offsets = masks.take_while(|&mask| mask != 0).map(u64::trailing_zeros);
        offsets.map(move |offset| (self.start + offset) as usize)
    }
}

/// A site that is being matched.
#[derive(Clone, Copy)]
struct Match {
    site: Site,
    /// How many tokens it has passed.
    length: u8,
    frequency: Frequency,
    /// The effects of its holes, which will run before the whole pattern.
    skipped: Effects,
    /// What it has next.
    step: Step,
}

/// How a pattern goes on. A `reader` is the number, from 1, of the last token of the pattern that
/// read the same value, or 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Step(u64);

impl Step {
    const STUCK: Step = Step(u64::MAX);

    fn new(token: &Token, reader: u32, escapes: bool) -> Step {
        let meaning = u64::from(token.symbol) << 8 | token.kind as u64;
        Step(meaning << 16 | u64::from(reader) << 1 | u64::from(escapes))
    }

    fn is_read_again(self) -> bool {
        self.0 & 0xfffe != 0
    }

    fn escapes(self) -> bool {
        self.0 & 1 != 0
    }
}

/// What the sites of a group have in common.
#[derive(Clone, Copy, Default)]
struct Pattern {
    /// The operands that are not matched yet. If the pattern ends here, they are parameters.
    pending: u16,
    params: u8,
    results: u8,
    holes: u8,
    /// The bytes that leave each site.
    saved: u16,
}

impl Pattern {
    fn then(mut self, token: &Token, step: Step) -> Pattern {
        let access = LOCAL as u16;
        self.pending = self.pending.saturating_sub(1) + u16::from(token.arity);
        self.saved += u16::from(token.bytes);
        self.results += u8::from(step.escapes());
        match (token.kind, step.is_read_again()) {
            (Kind::Read, false) => self.params += 1,
            (Kind::Read, true) => self.saved += access,
            (_, true) => {
                self.params -= 1;
                self.saved += if step.escapes() || token.uses == 1 { 0 } else { access };
            }
            _ => {}
        }
        self
    }

    fn with_hole(self) -> Pattern {
        Pattern {
            pending: self.pending - 1,
            params: self.params + 1,
            holes: self.holes + 1,
            ..self
        }
    }

    fn inputs(self) -> u32 {
        u32::from(self.pending) + u32::from(self.params)
    }

    /// The bytes saved at each site, before the call is paid for. Further results need locals.
    fn net_saved(self) -> Bytes {
        Bytes::from(self.saved) - LOCAL * Bytes::from(self.results.saturating_sub(1))
    }

    /// Each further result is set, read and returned.
    fn body_size(self) -> Bytes {
        let extra_results = u32::from(self.results.saturating_sub(1));
        Bytes::from(self.saved) + LOCAL * Bytes::from(self.inputs() + 3 * extra_results)
    }
}

/// Every pattern that would pay if it had all its sites, and how many searches ran out of budget.
/// With no `appraiser`, every pattern that repeats.
pub fn find_repeats(
    module: &Module,
    stream: &Stream,
    appraiser: Option<&Appraiser>,
) -> (Vec<Candidate>, u64) {
    let mut starts = vec![Vec::new(); stream.symbol_count];
    for (position, token) in (0..).zip(&stream.tokens).filter(|(_, t)| t.kind == Kind::Inst) {
        starts[token.symbol as usize].push(position);
    }
    starts.retain(|group| group.len() > 1);
    let max_results = if module.features.contains(Features::MULTI_VALUE) { MAX_RESULTS } else { 1 };
    let search = |starts: Vec<u32>| {
        let found = |start: u32| Match {
            site: Site { start, mask: 0 },
            length: 0,
            frequency: stream.tokens[start as usize].frequency,
            skipped: Effects::PURE,
            step: Step::STUCK,
        };
        let mut search = Search {
            tokens: &stream.tokens,
            appraiser,
            max_results,
            budget: STEP_ALLOWANCE + STEPS_PER_SITE * starts.len(),
            hit_budget: false,
            matches: starts.into_iter().map(found).collect(),
            next: Vec::new(),
            found: Vec::new(),
        };
        search.grow(Pattern::default(), 0);
        (search.found, u64::from(search.hit_budget))
    };
    let (found, hits): (Vec<_>, Vec<_>) = starts.into_par_iter().map(search).unzip();
    (found.into_iter().flatten().collect(), hits.iter().sum())
}

struct Search<'a> {
    tokens: &'a [Token],
    appraiser: Option<&'a Appraiser>,
    max_results: u8,
    /// Once this is spent, patterns stop growing.
    budget: usize,
    hit_budget: bool,
    /// A stack of groups, each a part of the one below.
    matches: Vec<Match>,
    /// The next token of each match in a batch.
    next: Vec<Token>,
    found: Vec<Candidate>,
}

impl Search<'_> {
    /// Explores the group from `first` to the top of the stack, and pops it. Each call matches at
    /// least one more token, so the depth is at most [`WINDOW`].
    fn grow(&mut self, pattern: Pattern, first: usize) {
        let end = self.matches.len();
        let Some(left) = self.budget.checked_sub(end - first) else {
            self.hit_budget = true;
            self.record(pattern, first);
            return self.matches.truncate(first);
        };
        self.budget = left;
        self.find_steps(pattern, first);
        let group = &mut self.matches[first..];
        let is_uniform = group.iter().all(|found| found.step == group[0].step);
        let leader = group[0];
        if is_uniform && leader.step != Step::STUCK {
            let longer = pattern.then(self.next_token(&leader), leader.step);
            if longer.results > pattern.results || longer.inputs() > pattern.inputs() {
                self.record(pattern, first);
            }
            self.matches[first..].iter_mut().for_each(Match::advance);
            return self.grow(longer, first);
        }
        self.record(pattern, first);

        self.matches[first..].sort_unstable_by_key(|found| found.step);
        let (mut part, mut largest) = (first, 0);
        while part < end && self.matches[part].step != Step::STUCK {
            let leader = self.matches[part];
            let size = self.matches[part..end].iter().take_while(|c| c.step == leader.step).count();
            largest = largest.max(size);
            if size > 1 {
                self.matches.extend_from_within(part..part + size);
                self.matches[end..].iter_mut().for_each(Match::advance);
                self.grow(pattern.then(self.next_token(&leader), leader.step), end);
            }
            part += size;
        }

        // A hole is only worth trying if it keeps clearly more sites together.
        let disagree = 8 * largest < 7 * (end - first);
        if disagree && pattern.pending > 0 && pattern.holes < MAX_HOLES {
            let mut kept = first;
            for position in first..end {
                if let Some(found) = self.past_hole(self.matches[position]) {
                    self.matches[kept] = found;
                    kept += 1;
                }
            }
            if kept - first > 1 {
                self.matches.truncate(kept);
                return self.grow(pattern.with_hole(), first);
            }
        }
        self.matches.truncate(first);
    }

    /// Sites lie far apart. A loop with no branches fetches their tokens, so that the cache misses overlap.
    fn find_steps(&mut self, pattern: Pattern, first: usize) {
        let mut next = std::mem::take(&mut self.next);
        for start in (first..self.matches.len()).step_by(BATCH) {
            next.clear();
            next.extend(self.matches[start..].iter().take(BATCH).map(|it| *self.next_token(it)));
            for (position, token) in (start..).zip(&next) {
                self.matches[position].step =
                    self.next_step(&self.matches[position], token, pattern);
            }
        }
        self.next = next;
    }

    fn record(&mut self, pattern: Pattern, first: usize) {
        let group = &self.matches[first..];
        // A pattern that ends in a hole was recorded before the hole was made.
        let ends_in_hole =
            { group[0].site.mask }.unbounded_shr(u32::from(group[0].length).wrapping_sub(1)) == 0;
        let (saved, body_size) = (pattern.net_saved(), pattern.body_size());
        let (appraiser, params) = (self.appraiser, pattern.inputs());
        let pays = |sites| {
            appraiser.is_none_or(|it| {
                params <= MAX_PARAMS.into() && it.gain(saved, body_size, sites) > 0
            })
        };
        if ends_in_hole || !pays(group.len()) {
            return;
        }
        let is_cool = |found: &&Match| {
            appraiser.is_none_or(|it| it.costs.accept_call(saved, found.frequency))
        };
        let sites: Vec<_> = group.iter().filter(is_cool).map(|found| found.site).collect();
        if pays(sites.len()) {
            self.found.push(Candidate { saved, body_size, params, sites });
        }
    }

    fn next_token(&self, found: &Match) -> &Token {
        &self.tokens[found.site.start as usize + usize::from(found.length)]
    }

    #[inline]
    fn next_step(&self, found: &Match, token: &Token, pattern: Pattern) -> Step {
        let is_statement = pattern.pending == 0;
        if found.length >= WINDOW || is_statement && found.length > 0 && !token.is_root {
            return Step::STUCK;
        }
        match token.kind {
            Kind::Constant => Step::new(token, 0, false),
            Kind::Read => {
                let reader = self.earlier_reads(found).find(|&read| found.covers(read));
                Step::new(token, reader.map_or(0, |read| found.number_of(read)), false)
            }
            Kind::Inst if !token.effects.commutes_with(found.skipped) => Step::STUCK,
            Kind::Inst if !is_statement => Step::new(token, 0, false),
            Kind::Inst => {
                // A hole runs first, so it cannot use what the pattern computes.
                if !self.earlier_reads(found).all(|read| found.covers(read)) {
                    return Step::STUCK;
                }
                let escapes = self.earlier_reads(found).count() < token.uses.into();
                if escapes && pattern.results == self.max_results {
                    return Step::STUCK;
                }
                let reader = self.earlier_reads(found).next();
                Step::new(token, reader.map_or(0, |read| found.number_of(read)), escapes)
            }
            Kind::Fixed | Kind::End => Step::STUCK,
        }
    }

    /// The offsets within the site that read the value of its next token, nearest first.
    fn earlier_reads(&self, found: &Match) -> impl Iterator<Item = u8> {
        let tokens = &self.tokens[found.site.start as usize..];
        let previous = move |&offset: &u8| {
            let distance = tokens[usize::from(offset)].last_read;
            offset.checked_sub(distance).filter(|_| distance != 0)
        };
        std::iter::successors(previous(&found.length), previous)
    }

    fn past_hole(&self, mut found: Match) -> Option<Match> {
        let span = self.next_token(&found).span;
        let length = u8::try_from(u32::from(found.length) + span).ok().filter(|&n| n < WINDOW)?;
        let tokens = &self.tokens[found.site.start as usize..];
        for token in &tokens[found.length.into()..length.into()] {
            found.skipped |= token.effects;
        }
        Some(Match { length, ..found })
    }
}

impl Match {
    fn advance(&mut self) {
        self.site.mask |= 1 << self.length;
        self.length += 1;
    }

    fn covers(&self, offset: u8) -> bool {
        self.site.mask >> offset & 1 != 0
    }

    /// Which token of the pattern, counting from 1, lies at this offset.
    fn number_of(&self, offset: u8) -> u32 {
        (self.site.mask << (WINDOW - 1 - offset)).count_ones()
    }
}
