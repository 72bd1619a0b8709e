//! The list after `pass=` on a command line, or after `passes:` in a filetest.

use std::fmt;

use super::{Level, Options, Pipeline, all_passes, find_pass};
use crate::ir::Module;
use crate::lower::STAGES;
use crate::passes::Pass;
use crate::text::nearest;
use crate::{Error, ErrorKind};

/// Passes and levels in order, and then perhaps a stage of the back end.
#[derive(Default)]
pub struct Request {
    pub items: Vec<Item>,
    pub stage: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub enum Item {
    Pass(Pass),
    Level(Level),
}

impl Item {
    pub fn pass(&self) -> Option<Pass> {
        if let Item::Pass(pass) = *self { Some(pass) } else { None }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Item::Pass(pass) => f.write_str(pass.name),
            Item::Level(level) => level.fmt(f),
        }
    }
}

impl Request {
    /// A level is spelled `-Oz` or `Oz`.
    pub fn parse<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Request, Error> {
        let mut request = Request::default();
        for name in names {
            if let Some(stage) = request.stage {
                let message =
                    format!("`{stage}` is a stage of the back end, so `{name}` cannot follow it");
                return Err(Error::new(ErrorKind::Usage, message));
            }
            if let Some(stage) = STAGES.iter().find(|stage| stage.0 == name) {
                request.stage = Some(stage.0);
            } else if let Some(level) = name.strip_prefix('-').unwrap_or(name).strip_prefix('O') {
                request.items.push(Item::Level(level.parse()?));
            } else {
                request.items.push(Item::Pass(find_pass(name).map_err(|e| suggest(e, name))?));
            }
        }
        Ok(request)
    }

    /// Makes the last level the goal of the named passes and of the back end.
    pub fn steer(&self, options: &mut Options) {
        for item in &self.items {
            if let Item::Level(level) = *item {
                options.level = level;
            }
        }
    }

    /// Runs the passes and the levels.
    pub fn run(&self, pipeline: &mut Pipeline<'_>, module: &mut Module) -> Result<(), Error> {
        if self.items.is_empty() {
            return pipeline.prepare(module);
        }
        for chunk in self.items.chunk_by(|a, b| a.pass().and(b.pass()).is_some()) {
            if let Item::Level(level) = chunk[0] {
                let own = Options::new(level).settings().goal;
                let outer = std::mem::replace(&mut pipeline.settings.goal, own);
                pipeline.optimize_at(level, module)?;
                pipeline.settings.goal = outer;
            } else {
                pipeline
                    .run_passes(module, &Vec::from_iter(chunk.iter().filter_map(Item::pass)))?;
            }
        }
        Ok(())
    }
}

/// Adds the stages to the names that a misspelt one is compared with.
fn suggest(error: Error, typed: &str) -> Error {
    let names = all_passes().map(|pass| pass.name).chain(STAGES.iter().map(|stage| stage.0));
    match nearest(typed, names) {
        Some(near) => error.with_help(format!("did you mean `{near}`?")),
        None => error,
    }
}
