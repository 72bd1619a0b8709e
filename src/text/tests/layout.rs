//! Formatting and drawing.

use super::{OPERATORS, valid};
use crate::text::{BodyPrinter, Printer, dot, format, print};

const UNTIDY: &str = r#"

; A header.
memory   $m 1 pagesize = 1   ; aligned
rec { type $a=struct ( $x : mut i32,( ref  null $a ) )
type $b=func ( i32 )->( i32,i32 ) }


data at $m( 1,2,i32.add )=[
"a",   ; first
      "b"
  ]
func $f ( %x:i32 )->i32 export"f"{ entry: %y=i32.load %x,offset = 0x10;close
      ; Indented.
; At the margin.
  br_table %y,[ a ( 1 ),a(2) ],a(3)

      a ( %z:i32 ) : return %z }"#;

#[test]
fn formatting_keeps_comments_and_meaning() {
    let tidy = format(UNTIDY).unwrap();
    assert_eq!(print(&valid(&tidy)), print(&valid(UNTIDY)));
    assert_eq!(format(&tidy).unwrap(), tidy);
    insta::assert_snapshot!(tidy);
}

#[test]
fn printed_text_is_formatted() {
    let printed = print(&valid(OPERATORS));
    assert_eq!(format(&printed).unwrap(), printed);
}

#[test]
fn files_read_the_same_however_they_are_saved() {
    let clean = format(OPERATORS).unwrap();
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \n"),
        clean.replace("    ", "\t"),
        clean.trim_end().to_owned(),
    ] {
        assert_eq!(print(&valid(&saved)), print(&valid(&clean)));
        assert_eq!(format(&saved).unwrap(), clean);
    }
}

#[test]
fn a_graph_shows_conditions_and_arguments_and_keeps_names_as_text() {
    let module = valid(
        r#"func $"\"]; <b>&lt;\\N"(%x: i32) -> i32 {
            entry: br_if %x, likely pick, done(0)
            pick: br_table %x, [done(1), try, done(1)], try
            try: call $g(), ok, unwind pad(%x)
            ok: jump done(2)
            pad(%seen: i32): catch all -> caught
            caught: receive
                jump done(%seen)
            done(%result: i32): return %result
        }
        func $g() import "env" "g""#,
    );
    let (id, func) = module.bodies().next().unwrap();
    insta::assert_snapshot!(dot(id, &BodyPrinter::new(&Printer::new(&module), func)));
}
