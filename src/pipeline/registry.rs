//! Every pass, by name.

use crate::passes::{Pass, control, function, module, peephole, size, target};
use crate::text::nearest;
use crate::{Error, ErrorKind};

/// Every pass, folder by folder.
pub fn all_passes() -> impl Iterator<Item = &'static Pass> {
    let folders = [
        function::PASSES,
        control::PASSES,
        peephole::PASSES,
        module::PASSES,
        size::PASSES,
        target::PASSES,
    ];
    folders.into_iter().flatten()
}

/// The built-in pass with this name, as `irtool passes` lists them.
pub fn find_pass(name: &str) -> Result<Pass, Error> {
    all_passes().find(|pass| pass.name == name).copied().ok_or_else(|| {
        let help = match nearest(name, all_passes().map(|pass| pass.name)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`irtool passes` lists them".to_owned(),
        };
        Error::new(ErrorKind::Usage, format!("unknown pass `{name}`")).with_help(help)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_unique() {
        let stages = crate::lower::STAGES.iter().map(|stage| stage.0);
        let mut names: Vec<_> = all_passes().map(|pass| pass.name).chain(stages).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
