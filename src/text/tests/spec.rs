//! Keeps `ir-spec/` and the examples in `docs/` true.

use std::fs;
use std::path::{Path, PathBuf};

use super::{fixpoint, valid};
use crate::analysis::verify_module;
use crate::ir::{Features, ImmKind, Op, Operand};
use crate::text::{parse, spell_effects};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn every_example_is_valid_or_fails_as_it_says() {
    let folders = ["ir-spec", "ir-spec/passes", "docs"].map(in_project);
    let entries = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut examples = 0;
    let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
    for path in entries.map(|entry| entry.unwrap().path()).filter(is_page) {
        let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        for rest in page.split("```ir\n").skip(1) {
            let example = rest.split_once("```").expect("the fence is closed").0;
            examples += 1;
            let Some((_, expected)) = example.split_once("\n; error: ") else {
                fixpoint(&valid(example));
                continue;
            };
            let message = match parse(example) {
                Ok(module) => verify_module(&module).expect_err(example).message,
                Err(error) => error.message,
            };
            assert!(message.contains(expected.trim_end()), "{message} in:\n{example}");
        }
    }
    assert!(examples >= 10, "only {examples} examples were found");
}

#[test]
fn the_instruction_tables_are_current() {
    const MARKER: &str = "<!-- The rest is generated. -->\n";
    let path = in_project("ir-spec/instructions.md");
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let current = format!("{}{MARKER}{}", page.split_once(MARKER).unwrap().0, tables());
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(path, current).unwrap();
    } else {
        assert!(page == current, "run with INSTA_UPDATE=always to rewrite {}", path.display());
    }
}

fn tables() -> String {
    let instructions = || Op::ALL.iter().filter(|op| op.is_instruction());
    let mut out = String::new();
    let mut listed = Vec::new();
    for features in instructions().map(|op| op.feature()) {
        if listed.contains(&features) {
            continue;
        }
        listed.push(features);
        let names = features.names().collect::<Vec<_>>().join("`, `");
        out += &format!("\n## `{}`\n\n", if features == Features::MVP { "mvp" } else { &names });
        out += "| operator | type | effects | encoding |\n| --- | --- | --- | --- |\n";
        out.extend(instructions().filter(|op| op.feature() == features).map(row));
    }
    out
}

fn row(op: &Op) -> String {
    let words = |types: &[Operand]| types.iter().map(|ty| format!("{ty:?} ")).collect::<String>();
    let ty = op.signature().map_or("varies".to_owned(), |signature| {
        format!("{}→ {}", words(signature.params), words(signature.results)).to_lowercase()
    });
    let encoding: Vec<_> = op.encoding().iter().map(|code| format!("{code:02x}")).collect();
    let form = format!("{op} {}", immediate(op.imm_kind()));
    let (form, ty, effects) =
        (form.trim_end(), ty.trim_end(), spell_effects(op.effects(), "those of the callee"));
    format!("| `{form}` | {ty} | {effects} | {} |\n", encoding.join(" "))
}

fn immediate(kind: ImmKind) -> &'static str {
    match kind {
        ImmKind::None | ImmKind::Index => "",
        ImmKind::Var => "$var",
        ImmKind::Slot => "$slot",
        ImmKind::Func => "$func",
        ImmKind::Global => "$global",
        ImmKind::Table => "[$table]",
        ImmKind::Memory => "[$memory]",
        ImmKind::Type => "$type",
        ImmKind::Tag => "$tag",
        ImmKind::Data => "$data",
        ImmKind::Elem => "$elem",
        ImmKind::Lane(_) => "LANE",
        ImmKind::Shuffle => "LANE×16",
        ImmKind::MemArg(_) => "ACCESS",
        ImmKind::MemLane(_) => "ACCESS LANE",
        ImmKind::Indirect => "[$table] $type",
        ImmKind::Field => "$type FIELD",
        ImmKind::Fixed => "$type LENGTH",
        ImmKind::TypeData => "$type $data",
        ImmKind::TypeElem => "$type $elem",
        ImmKind::TypePair => "$to $from",
        ImmKind::MemoryData => "[$memory] $data",
        ImmKind::TableElem => "[$table] $elem",
        ImmKind::MemoryPair | ImmKind::TablePair => "[$to $from]",
        ImmKind::Ref => "TARGET",
        ImmKind::Cast => "SOURCE TARGET",
        ImmKind::Atomic => "ORDER PLACE",
    }
}
