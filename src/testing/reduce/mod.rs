//! Shrinks a file for as long as a test holds, by delta debugging (Zeller and Hildebrandt, 2002).
//!
//! The file is edited in three forms, in turn. As a binary, it keeps the very bytes of what remains.
//! As IR, edits know about types and control flow, and do most of the work. As text, it can shed what
//! the IR does not record. A form in which the test no longer holds is skipped, so a failure that
//! lifting or lowering would hide is still reduced. The test only ever sees valid files.

mod binary;
mod bodies;
mod declarations;
mod text;

use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashMap;
use wasmparser::{Validator, WasmFeatures};

use self::binary::Binary;
use self::text::{Lines, Tree};
use crate::pipeline::component::with_binary;
use crate::pipeline::{Format, checked_binary};
use crate::{Error, ErrorKind, Options, Pipeline, panics};

/// Says whether a candidate is still of interest. It is also told what kind of edit is being tried.
pub type Test<'a> = dyn FnMut(&[u8], &str) -> Result<bool, Error> + 'a;

/// The smallest file found, in the format of `input`, or `None` if the test does not hold for that.
pub fn reduce(input: &[u8], test: &mut Test<'_>) -> Result<Option<Vec<u8>>, Error> {
    let format = Format::of(input)?;
    check(input, format)?;
    if !test(input, "the input")? {
        return Ok(None);
    }
    let (verdicts, hasher) = Default::default();
    let mut reducer = Reducer { test, format, best: input.to_vec(), verdicts, hasher };
    loop {
        let size = reducer.best.len();
        reducer.shrink(reducer.binary().map(Binary))?;
        reducer.shrink(Pipeline::new(&Options::default()).read(&reducer.best).ok())?;
        if !reducer.shrink(reducer.binary().and_then(|binary| Tree::folded(&binary)))? {
            reducer.shrink(Lines::of(&reducer.best, format))?;
        }
        reducer.shrink(Tree::as_written(&reducer.best, format))?;
        if reducer.best.len() == size {
            return Ok(Some(reducer.best));
        }
    }
}

/// Fails if the file is at fault. One that irtool cannot read for reasons of its own may be reduced.
fn check(file: &[u8], format: Format) -> Result<(), Error> {
    let read = match format {
        Format::Ir => Pipeline::new(&Options::default()).read(file).map(drop),
        _ if with_binary(file, |binary| Ok(is_valid(binary)))? => Ok(()),
        _ => checked_binary(file).map(drop),
    };
    read.or_else(|error| if error.kind == ErrorKind::Internal { Ok(()) } else { Err(error) })
}

fn is_valid(binary: &[u8]) -> bool {
    Validator::new_with_features(WasmFeatures::all()).validate_all(binary).is_ok()
}

/// A binary as a file in one of WebAssembly's formats.
fn written(binary: Vec<u8>, format: Format) -> Option<Vec<u8>> {
    match format {
        Format::Wat => wasmprinter::print_bytes(binary).ok().map(String::into_bytes),
        _ => Some(binary),
    }
}

/// A form of the file.
trait Form: Clone {
    /// The file, unless it is invalid.
    fn write(&self, format: Format) -> Option<Vec<u8>>;

    /// What no edit may increase.
    fn weight(&self, file: &[u8]) -> usize {
        file.len()
    }

    /// Tries each kind of edit once.
    fn shrink(search: &mut Search<'_, '_, Self>) -> Result<(), Error>;
}

struct Reducer<'a> {
    test: &'a mut Test<'a>,
    format: Format,
    best: Vec<u8>,
    /// By the hash of the candidate.
    verdicts: FxHashMap<u64, bool>,
    hasher: RandomState,
}

impl Reducer<'_> {
    fn binary(&self) -> Option<Vec<u8>> {
        (self.format != Format::Ir).then(|| with_binary(&self.best, |it| Ok(it.to_vec())).ok())?
    }

    fn holds(&mut self, file: Vec<u8>, edit: &str) -> Result<bool, Error> {
        let hash = self.hasher.hash_one(&file);
        let holds = match self.verdicts.get(&hash) {
            Some(&known) => known,
            None => file == self.best || (self.test)(&file, edit)?,
        };
        self.verdicts.insert(hash, holds);
        if holds && file.len() < self.best.len() {
            self.best = file;
        }
        Ok(holds)
    }

    /// Edits a form until that gains nothing. Returns false if the test does not hold for it.
    fn shrink<F: Form>(&mut self, form: Option<F>) -> Result<bool, Error> {
        let Some(form) = form else { return Ok(false) };
        let mut search = Search { reducer: self, form, weight: usize::MAX };
        if !search.attempt("another form", |_| {})? {
            return Ok(false);
        }
        loop {
            let weight = search.weight;
            F::shrink(&mut search)?;
            if search.weight == weight {
                return Ok(true);
            }
        }
    }
}

/// The smallest state of one form so far.
struct Search<'r, 'a, F> {
    reducer: &'r mut Reducer<'a>,
    form: F,
    weight: usize,
}

impl<F: Form> Search<'_, '_, F> {
    /// Makes an edit, and keeps it if the test holds.
    fn attempt(&mut self, name: &str, edit: impl FnOnce(&mut F)) -> Result<bool, Error> {
        let mut form = self.form.clone();
        // The crash that is being reduced may well be in code that the edit runs.
        let edited = panics::catch(String::new, || {
            edit(&mut form);
            form.write(self.reducer.format)
        });
        let Ok(Some(file)) = edited else { return Ok(false) };
        let weight = form.weight(&file);
        let is_kept = weight <= self.weight && self.reducer.holds(file, name)?;
        if is_kept {
            (self.form, self.weight) = (form, weight);
        }
        Ok(is_kept)
    }

    /// Tries an edit at all of its sites, then at each half of them, and so on down to single ones.
    fn halving<S>(
        &mut self,
        name: &str,
        sites: impl Fn(&F) -> Vec<S>,
        edit: impl Fn(&mut F, &[S]),
    ) -> Result<(), Error> {
        let mut width = sites(&self.form).len();
        while width > 0 {
            let left = self.sweep(name, width, &sites, &edit)?;
            width = if width == 1 { 0 } else { width.min(left).div_ceil(2) };
        }
        Ok(())
    }

    /// Tries an edit at one site after another.
    fn singly<S>(
        &mut self,
        name: &str,
        sites: impl Fn(&F) -> Vec<S>,
        edit: impl Fn(&mut F, &S),
    ) -> Result<(), Error> {
        self.sweep(name, 1, sites, |form, one| edit(form, &one[0])).map(drop)
    }

    /// Tries an edit at `width` sites at a time, and returns how many are left.
    fn sweep<S>(
        &mut self,
        name: &str,
        width: usize,
        find: impl Fn(&F) -> Vec<S>,
        edit: impl Fn(&mut F, &[S]),
    ) -> Result<usize, Error> {
        let (mut sites, mut start) = (find(&self.form), 0);
        while start < sites.len() {
            let (count, end) = (sites.len(), sites.len().min(start + width));
            if self.attempt(name, |form| edit(form, &sites[start..end]))? {
                sites = find(&self.form);
            }
            // Where sites have gone, the next ones have moved up.
            if sites.len() >= count {
                start = end;
            }
        }
        Ok(sites.len())
    }
}
