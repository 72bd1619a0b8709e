//! The `features` line, and what `used` stands for in it.

use crate::ir::Features;
use crate::text::diagnostics::{Parsed, unknown};
use crate::text::grammar::ast::Item;
use crate::text::spelling::WASM2;

const SETS: [(Features, &str); 4] =
    [(Features::MVP, "mvp"), (WASM2, "wasm2"), (Features::ALL, "all"), (Features::MVP, "used")];

/// What a module's `features` lines say.
pub struct Declared {
    listed: Features,
    includes_used: bool,
}

impl Declared {
    pub fn read(text: &str, items: &[Item]) -> Parsed<Declared> {
        let mut declared = None;
        let known = || SETS.iter().chain(Features::NAMED);
        for item in items {
            let Item::Features(words) = item else { continue };
            let so_far =
                declared.get_or_insert(Declared { listed: Features::MVP, includes_used: false });
            for &word in words {
                let found = known().find(|known| known.1 == word.of(text));
                let missing = || unknown(text, word, "feature", known().map(|known| known.1));
                so_far.listed |= found.ok_or_else(missing)?.0;
                so_far.includes_used |= word.of(text) == "used";
            }
        }
        Ok(declared.unwrap_or(Declared { listed: WASM2, includes_used: true }))
    }

    /// The module's features, given those that its text uses.
    pub fn with(&self, used: Features) -> Features {
        if self.includes_used { (self.listed | used).with_prerequisites() } else { self.listed }
    }
}
