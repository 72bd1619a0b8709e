//! Files of the released format keep opening, with the meaning that they had.
//!
//! `filetests/format-1` is frozen: add to it, but never edit or regenerate a file. Beside each `.ir`
//! file is what the release printed for it, unless that is the file itself.

use std::fs;
use std::path::Path;

use super::{fixpoint, valid};

#[test]
fn format_1_opens_and_prints_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests/format-1");
    let read =
        |name: String| fs::read_to_string(folder.join(name)).map(|t| t.replace("\r\n", "\n"));
    for name in
        ["declarations", "immediates", "labels", "literals", "names", "operators", "spellings"]
    {
        let text = read(format!("{name}.ir")).expect(name);
        let code = text.split_inclusive('\n').filter(|line| !line.starts_with(';'));
        let expected = read(format!("{name}.printed")).unwrap_or_else(|_| code.collect());
        assert_eq!(fixpoint(&valid(&text)), expected, "{name}");
    }
}
