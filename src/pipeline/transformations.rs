//! The passes that change what a module does or shows to its host, and where each goes in a level.
//! None runs unless the user names it.

use super::Pipeline;
use super::levels::Step::{self, CleanUp, Run};
use crate::analysis::features::uses_sharing;
use crate::ir::Module;
use crate::passes::{Pass, module::*};
use crate::text::nearest;
use crate::{Error, ErrorKind, Level};

/// These take features away, so they run before the module is fitted to its target.
const FOR_TARGET: &[Pass] = &[translate_exceptions::PASS, lower_memory64::PASS];

/// These run before the level, which must see calls and tables as they will be.
const FIRST: &[Pass] =
    &[lower_intrinsics::PASS, post_emscripten::PASS, remove_exports::PASS, fpcast_emu::PASS];

/// These run after the level, so that no name is spent on what it removes. Each includes those before it.
const LAST: &[Pass] = &[minify::IMPORTS, minify::EXPORTS, minify::MODULES];

/// The first step of [`asyncify::PASS`], taken before any optimization.
const HOLD_MEMORIES: Pass = Pass::module(asyncify::PASS.name, "", |module, _| {
    asyncify::hold_memories(module);
    Ok(())
});

/// Every transformation, in the order in which they run.
pub fn all_transformations() -> impl Iterator<Item = &'static Pass> {
    FOR_TARGET.iter().chain(FIRST).chain([&asyncify::PASS]).chain(LAST)
}

pub fn is_transformation(name: &str) -> bool {
    all_transformations().any(|pass| pass.name == name)
}

impl Pipeline<'_> {
    fn is_wanted(&self, pass: &Pass) -> bool {
        self.options.transformations.iter().any(|name| name == pass.name)
    }

    fn wanted(&self, passes: &[Pass]) -> Vec<Step> {
        passes.iter().copied().filter(|pass| self.is_wanted(pass)).map(Run).collect()
    }

    pub(super) fn transform_for_target(&mut self, module: &mut Module) -> Result<(), Error> {
        if let Some(name) = self.options.transformations.iter().find(|it| !is_transformation(it)) {
            let names = || all_transformations().map(|pass| pass.name);
            let help = match nearest(name, names()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("they are {}", Vec::from_iter(names()).join(", ")),
            };
            let message = format!("unknown transformation `{name}`");
            return Err(Error::new(ErrorKind::Usage, message).with_help(help));
        }
        let mut rewriting = FOR_TARGET.iter().chain(FIRST).chain([&asyncify::PASS]);
        if let Some(pass) =
            rewriting.find(|pass| self.is_wanted(pass)).filter(|_| uses_sharing(module))
        {
            let message = format!("`{}` does not support shared-everything threads", pass.name);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.run(module, &self.wanted(FOR_TARGET), None)
    }

    /// The steps of a level, with the other transformations among them.
    pub(super) fn with_transformations(
        &mut self,
        module: &mut Module,
        mut level: Vec<Step>,
    ) -> Vec<Step> {
        if self.is_wanted(&asyncify::PASS) {
            let is =
                |pass: Pass| move |step: &Step| matches!(step, Run(it) if it.name == pass.name);
            let clean_up = &[CleanUp][..usize::from(self.options.level != Level::O0)];
            let mut before = vec![Run(HOLD_MEMORIES)];
            if asyncify::seal(module, &self.settings.args, &mut self.warnings) {
                // Uninstrumented code sees calls return early, so nothing may be concluded across calls yet.
                let safe = [remove_unused::PASS, inline::PASS].into_iter();
                before.extend(safe.filter(|&pass| level.iter().any(is(pass))).map(Run));
                before.extend(clean_up);
                // Afterwards a frame outlasts its function's return.
                level.retain(|step| !is(promote_frames::PASS)(step));
            } else {
                // The rest of a level shares code, of which there is about to be more.
                let last = level.iter().rposition(is(merge_functions::PASS));
                before.extend(level.drain(..last.map_or(level.len(), |last| last + 1)));
            }
            level = [&before, &[Run(asyncify::PASS)][..], clean_up, &level].concat();
        }
        [self.wanted(FIRST), level, Vec::from_iter(self.wanted(LAST).pop())].concat()
    }

    /// Fails if a transformation has added a feature that the target lacks.
    pub(super) fn check_added_features(&self, module: &Module) -> Result<(), Error> {
        let lacking = module.features.without(self.options.features(module.features));
        match lacking.names().next().filter(|_| self.is_transformed) {
            Some(feature) => {
                let message = format!("the transformed module needs the feature `{feature}`");
                let help = format!("allow it with `--enable-{feature}`");
                Err(Error::new(ErrorKind::Unsupported, message).with_help(help))
            }
            None => Ok(()),
        }
    }
}
