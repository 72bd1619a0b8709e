//! Gives imports and exports the shortest names that JavaScript can spell after a dot. Linear.
//!
//! An import and an export that had one name get one, since Emscripten keeps a single table of both.

use rustc_hash::FxHashMap;

use crate::Error;
use crate::ir::{Import, Module};
use crate::passes::{ModuleContext, Pass};

pub const IMPORTS: Pass = Pass::module(
    "minify-imports",
    "Shortens the names of imports from `env` and WASI",
    |module, cx| run(module, Reach::Imports, cx),
)
.preserving_summaries();

pub const EXPORTS: Pass = Pass::module(
    "minify-imports-and-exports",
    "Shortens the names of exports too",
    |module, cx| run(module, Reach::Exports, cx),
)
.preserving_summaries();

pub const MODULES: Pass = Pass::module(
    "minify-imports-and-exports-and-modules",
    "Shortens every name, and imports all from the module `a`",
    |module, cx| run(module, Reach::Modules, cx),
)
.preserving_summaries();

/// An import or an export that got a new name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renaming {
    /// The module that an import came from; `None` for an export.
    pub module: Option<String>,
    /// The name that it had.
    pub old: String,
    /// The name that it has.
    pub new: String,
}

/// How much is renamed. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Imports,
    Exports,
    Modules,
}

const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$0123456789";
/// Digits cannot come first.
const INITIALS: usize = ALPHABET.len() - 10;
/// The keywords that are short enough to come up.
const RESERVED: &str =
    "do if in for let new try var NaN case else enum eval null this true void with";

fn short_names() -> impl Iterator<Item = String> {
    let spell = |number: usize| {
        let mut name = String::from(ALPHABET[number % INITIALS] as char);
        let mut rest = number / INITIALS;
        while rest > 0 {
            name.push(ALPHABET[(rest - 1) % ALPHABET.len()] as char);
            rest = (rest - 1) / ALPHABET.len();
        }
        name
    };
    (0..).map(spell).filter(|name| !RESERVED.split(' ').any(|word| word == name))
}

fn imports(module: &mut Module) -> impl Iterator<Item = &mut Import> {
    let Module { funcs, tables, memories, globals, tags, .. } = module;
    (funcs.values_mut().map(|it| &mut it.import))
        .chain(tables.values_mut().map(|it| &mut it.import))
        .chain(memories.values_mut().map(|it| &mut it.import))
        .chain(globals.values_mut().map(|it| &mut it.import))
        .chain(tags.values_mut().map(|it| &mut it.import))
        .flatten()
}

fn run(module: &mut Module, reach: Reach, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let mut fresh = short_names();
    let mut fresh = || fresh.next().expect("there is no last name");
    // For each old name, the new one of each module that it is imported from.
    let mut given = FxHashMap::<String, Vec<(String, String)>>::default();
    for Import { module: from, field, .. } in imports(module) {
        if reach < Reach::Modules && from != "env" && !from.starts_with("wasi_") {
            continue;
        }
        let names = given.entry(field.clone()).or_default();
        let known = names.iter().position(|name| name.0 == *from).unwrap_or_else(|| {
            let shared =
                names.first().filter(|_| reach < Reach::Modules).map(|name| name.1.clone());
            let new = shared.unwrap_or_else(&mut fresh);
            cx.renamed.push(Renaming {
                module: Some(from.clone()),
                old: field.clone(),
                new: new.clone(),
            });
            names.push((from.clone(), new));
            names.len() - 1
        });
        *field = names[known].1.clone();
        if reach == Reach::Modules {
            *from = "a".into();
        }
    }
    for export in module.exports.iter_mut().filter(|_| reach > Reach::Imports) {
        let new = given.get(&export.name).map_or_else(&mut fresh, |names| names[0].1.clone());
        let old = std::mem::replace(&mut export.name, new.clone());
        cx.renamed.push(Renaming { module: None, old, new });
    }
    cx.rewrites += cx.renamed.len() as u32;
    Ok(())
}

#[test]
fn short_names_are_distinct_identifiers() {
    let names = Vec::from_iter(short_names().take(10_000));
    assert_eq!([0, 53, 54].map(|index| &names[index][..]), ["a", "$", "aa"]);
    assert_eq!(rustc_hash::FxHashSet::from_iter(&names).len(), names.len());
    assert!(names.iter().all(|name| !name.starts_with(char::is_numeric) && name != "if"));
}
