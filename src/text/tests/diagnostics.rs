//! Bad text gets a clear error, and never a panic.

use std::fmt::Write;

use logos::Logos;
use proptest::prelude::*;
use proptest::sample::Index;

use super::{OPERATORS, fixpoint, seeded};
use crate::Location;
use crate::analysis::verify_module;
use crate::text::grammar::tokens::Kind;
use crate::text::{format, parse, print};

const BAD_DECLARATIONS: &[&str] = &[
    "fnuc $f() { return }",
    "func $f(%x i32) { return }",
    "func $f(%x: i33) { return }",
    "func $f() { return",
    "func $f()\n{ return }",
    "func $f() import \"a\" \"b\" { return }",
    "func $f() { return }\nfunc $f() { return }",
    "func $f() export \"f { return }",
    "func $f() export \"\\ff\" { return }",
    "// a comment",
    "features tail-calls",
    "memory 1 pagesize=3",
    "global $g: i32",
    "global $g: funcref = 0",
    "data at 0 = \"\"",
    "data = \"\\q\"",
    "type $a = struct((ref $b))\ntype $b = struct()",
    "type $a = sub $a struct()",
    "type $t = func(i32)\nfunc $f() type $t { return }",
];

const BAD_BODIES: &[&str] = &[
    "%y = i32.addd %value, 1",
    "%y = local.get 0",
    "%y = i32.add %vlaue, 1",
    "%y = i32.add value, 1",
    "%y = i32.add %value",
    "%y = i32.add %value,, 1",
    "%y = i32.add %value, 4294967296",
    "%y = i32.add %value, 1.5",
    "%y = i32.add %value, 1, offset=4",
    "%y = f32.neg 1e99",
    "%value = i32.clz 1",
    "%y = i32.store 0, 0",
    "%y = i32.load 0, ofset=4",
    "%y = i8x16.extract_lane_s 16, %value",
    "%y = table.size",
    "%y = struct.get $point $z, ref.null none",
    "%y = struct.get $point 2, ref.null none",
    "%y = array.new_default $point, 1",
    "%y = call_ref $point(), ref.null func",
    "%y = array.new_fixed $list 4000000000, 1",
    "%y = receive",
    "call $mian(1)",
    "call $main(1), done",
    "jump dnoe",
    "jump done(1",
    "br_if %value, done",
    "br_table %value, done",
    "br_if value, done, done",
    "br_if %value, done, done,",
    "br_tabel %value, [done], done",
    "%y = phi [%value, done]",
    "%y = phi i32 [ %value, %entry ], [ 0, %done ]",
    "%y = phi(%value: entry, 0: done)",
    "%y = %value",
    "%y: i32 = 7",
    "catch all done",
    "catch al -> done",
    "return\nreturn",
    "%y = i32.clz 1\nnext:",
    "start(%x: i32): return",
];

fn report(out: &mut String, shown: &str, text: &str) {
    let error = parse(text).expect_err(shown);
    let Some(Location::Text { start, end }) = error.location else { panic!("{error} is nowhere") };
    writeln!(out, "{shown}\n    at `{}`: {}", &text[start..end], error.message).unwrap();
    error.help.iter().for_each(|help| writeln!(out, "    help: {help}").unwrap());
}

#[test]
fn messages() {
    let mut out = String::new();
    BAD_DECLARATIONS.iter().for_each(|text| report(&mut out, text, text));
    let declarations = "memory 1\ntype $point = struct($x: i32, $y: i32)\ntype $list = array(i32)";
    for lines in BAD_BODIES {
        let text = format!("{declarations}\nfunc $main(%value: i32) {{\n{lines}\n");
        let ends = ["jump", "br_", "return", "done"].iter().any(|word| lines.contains(word));
        report(&mut out, lines, &(text + if ends { "" } else { "return\n" } + "done: return\n}"));
    }
    insta::assert_snapshot!(out);
}

proptest! {
    #![proptest_config(seeded(1000))]

    /// A token is most often replaced by another of its kind, which gets past the grammar.
    #[test]
    fn no_damage_causes_a_panic(edits in prop::collection::vec(any::<(Index, Index, u8)>(), 1..3)) {
        let lexed = Kind::lexer(OPERATORS).spanned();
        let mut tokens: Vec<_> = lexed.map(|(kind, span)| (kind, &OPERATORS[span])).collect();
        for (place, donor, how) in edits {
            let place = place.index(tokens.len());
            let kin: Vec<_> = tokens.iter().filter(|token| token.0 == tokens[place].0).collect();
            match how % 8 {
                0 => drop(tokens.remove(place)),
                1 => tokens.insert(place, *donor.get(&tokens)),
                _ => tokens[place] = **donor.get(&kin),
            }
        }
        let text: String = tokens.iter().flat_map(|token| [token.1, " "]).collect();
        match parse(&text) {
            Ok(module) => {
                let tidy = format(&text).unwrap();
let reread = parse(&tidy).unwrap_or_else(|error| panic!("{error} in:\n{tidy}"));
prop_assert_eq!(print(&reread), print(&module));
                if verify_module(&module).is_ok() {
                    fixpoint(&module);
                }
            }
            Err(error) => prop_assert!(error.location.is_some()),
        }
    }
}
