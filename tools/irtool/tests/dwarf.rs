//! DWARF on the command line, and in a real debugger.

use std::path::Path;
use std::process::{Command, Stdio};

use irtool::internal::debugger::{Breakpoint, Place, Session, Sighting, annotate};
use irtool::internal::sections;
use serde_json::json;

use crate::{Folder, custom_sections};

fn folder() -> Folder {
    let (folder, text) = (Folder::new(), include_str!("../../../src/dwarf/sample.wat"));
    folder.write("in.wasm", annotate(&wat::parse_str(text).unwrap(), &[4, 5], 4));
    folder
}

#[test]
fn dwarf_stays_with_g_and_goes_quietly_when_it_is_stripped() {
    let folder = folder();
    for (line, is_kept, warns) in [
        ("opt -q -g", true, false),
        ("opt -q", false, true),
        ("opt -q -g --strip .debug_info", false, false),
        ("wasm-opt -O -g", true, false),
        ("wasm-opt -O -g --strip-dwarf", false, false),
        ("wasm-opt -O --strip-debug", false, false),
    ] {
        let stderr = folder.succeed(&format!("{line} in.wasm -o out")).stderr;
        assert_eq!(
            custom_sections(&folder.read("out")).contains(&".debug_line"),
            is_kept,
            "{line}"
        );
        assert_eq!(!stderr.is_empty(), warns, "{line}: {stderr}");
    }
}

#[test]
fn separate_dwarf_is_joined_to_the_module_by_name_and_by_build_id() {
    let folder = folder();
    let payload = |file: &str, name: &str| {
        let binary = folder.read(file);
        let section = sections(&binary).find(|section| section.custom == Some(name));
        section.unwrap().payload[1 + name.len()..].to_vec()
    };
    folder.succeed("opt in.wasm -o plain");
    folder.succeed("opt in.wasm -o app --separate-dwarf app.debug");
    let (app, plain) = (folder.read("app"), folder.read("plain"));
    assert_eq!(custom_sections(&app), ["build_id", "external_debug_info"]);
    assert!(app.starts_with(&plain) && folder.read("app.debug").starts_with(&plain));
    assert!(
        !payload("app.debug", ".debug_info").is_empty() && !payload("app.debug", "name").is_empty()
    );
    assert_eq!(payload("app", "external_debug_info"), b"\x09app.debug");
    assert_eq!(payload("app", "build_id"), payload("app.debug", "build_id"));

    folder.succeed(
        "opt -O0 -g in.wasm -o other --separate-dwarf other.debug --separate-dwarf-url /d",
    );
    assert_eq!(custom_sections(&folder.read("other")), ["name", "build_id", "external_debug_info"]);
    assert_eq!(payload("other", "external_debug_info"), b"\x02/d");
    assert_ne!(payload("other", "build_id"), payload("app", "build_id"));

    let refusal = folder.failures(&["opt in.wasm -o out.wat --separate-dwarf never"]);
    assert!(refusal.contains("binary core module") && !folder.path("never").exists());
}

/// What V8 shows at the breakpoints while `run` runs.
fn inspect(path: &Path, breakpoints: &[Breakpoint]) -> Vec<Sighting> {
    let place = |&(_, place): &(String, Place)| match place {
        Place::Local(local) => json!({ "local": local }),
        Place::Memory(local, offset) => json!({ "local": local, "offset": offset }),
        Place::Constant(bits) => json!({ "constant": bits as u32 }),
    };
    let stop = |stop: &Breakpoint| json!({ "offset": stop.offset, "places": Vec::from_iter(stop.variables.iter().map(place)) });
    let stops = Vec::from_iter(breakpoints.iter().map(stop));
    let job = json!({ "path": path, "name": "run", "args": [12345, 3], "stops": stops });
    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", include_str!("inspector.mjs")]);
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    serde_json::to_writer(node.stdin.take().unwrap(), &job).unwrap();
    serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs Node"]
fn v8_shows_the_values_of_the_unoptimized_program() {
    let folder = folder();
    for level in ["-O3", "-Oz"] {
        folder.succeed(&format!("opt -g {level} in.wasm -o out.wasm"));
        let names = ["in.wasm", "out.wasm"];
        let [before, after] = names.map(|name| folder.read(name));
        let session = Session::new([&before, &after]).unwrap();
        let seen =
            [0, 1].map(|side| inspect(&folder.path(names[side]), &session.breakpoints[side]));
        let tally = session.check(&seen).unwrap();
        println!("{level}: {} of {} values are available", tally.shown, tally.total);
        assert!(tally.shown > tally.total / 4 && tally.total > 500, "{tally:?}");
    }
}
