//! `--show`, `--remarks`, the schedules, and what `irtool test` says.

use crate::Folder;

const LOOP: &str = "\
func $count(%n: i32) -> i32 export \"count\" {
    br_if 1, head(0), never
never:
    jump done(%n)
head(%i: i32):
    %twice = i32.mul %i, 2
    %next = i32.add %twice, 1
    %more = i32.lt_u %next, %n
    br_if %more, head(%next), done(%next)
done(%result: i32):
    return %result
}
";

const ALL: &str = "--show=lattice,facts,loops,effects";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("f.ir", LOOP);
    folder
}

#[test]
fn comments_leave_the_module_as_it_is() {
    let folder = folder();
    let shown = folder.stdout(&format!("print f.ir {ALL}"));
    for view in ["lattice", "facts", "loops", "effects"] {
        assert!(shown.contains(&format!("; {view}: ")), "{view}: {shown}");
    }
    assert_eq!(folder.pipe("print", shown.as_bytes()).stdout, folder.succeed("print f.ir").stdout);
    assert!(!folder.stdout("print f.ir --show=loops").contains("lattice"));
}

#[test]
fn run_shows_what_is_known_after_its_passes() {
    let folder = folder();
    assert!(folder.stdout("run pass=dce --show=lattice f.ir").contains("never runs"));
    let outcome = folder.succeed(&format!("run pass=sccp --print-after-all {ALL} f.ir"));
    assert!(outcome.stderr.contains("; loops: back to head"), "{}", outcome.stderr);
    assert!(!String::from_utf8(outcome.stdout).unwrap().contains("never runs"));
    let messages =
        folder.failures(&["run pass=dce --show=facts f.ir -o out.wasm", "print --show=fact f.ir"]);
    assert!(messages.contains("none is printed") && messages.contains("'facts'"), "{messages}");
}

#[test]
fn a_graph_draws_dead_code_loops_and_dominators() {
    insta::assert_snapshot!(folder().stdout("cfg f.ir --show=lattice,loops"));
}

#[test]
fn a_level_runs_the_schedule_that_it_lists() {
    let folder = folder();
    for level in ["-O1", "-O3", "-Oz"] {
        let listed = folder.stdout(&format!("passes {level}"));
        let passes = listed.lines().filter(|line| !line.contains("  back end  "));
        let count = passes.count();
        let steps = folder.succeed(&format!(
            "opt {level} in.wasm -o out.wasm --no-pass remove-unused --bisect-limit 0"
        ));
        let steps: usize = steps.stderr.split(' ').nth(4).unwrap().parse().unwrap();
        let kinds = |kind| {
            listed.lines().filter(|line| line.split_whitespace().nth(1) == Some(kind)).count()
        };
        // The sample has two functions.
        assert_eq!(
            steps,
            2 * count - kinds("module") - listed.matches("remove-unused ").count(),
            "{level}"
        );
    }
    assert!(folder.stdout("passes -Oz --closed-world").contains("prune-fields"));
    assert!(!folder.stdout("passes -Oz").contains("prune-fields"));
}

#[test]
fn pass_takes_levels() {
    let folder = folder();
    folder.succeed("opt -Oz f.ir -o opt.wasm");
    folder.succeed("run pass=-Oz f.ir -o run.wasm");
    assert_eq!(folder.read("run.wasm"), folder.read("opt.wasm"));
    assert!(folder.stdout("run pass=dce,O1,stackify f.ir").contains("i32.shl"));
    assert!(folder.failures(&["run pass=-Ox f.ir"]).contains("unknown level"));
}

#[test]
fn test_lists_every_failure_and_warning() {
    let folder = folder();
    folder.write(
        "t.ir",
        format!("; check: i32.sub\n; check i32.add\n; check-count: 2 return\n{LOOP}"),
    );
    let outcome = folder.pipe("test t.ir", &[]);
    assert_eq!(outcome.status, 1);
    insta::assert_snapshot!(String::from_utf8(outcome.stdout).unwrap());
}

#[test]
fn remarks_point_at_the_input_in_each_format() {
    let folder = folder();
    let text = folder.succeed("run pass=peephole --remarks f.ir").stderr;
    assert!(text.starts_with("f.ir:6:14: peephole applied ["), "{text}");
    folder.write("in.wat", crate::SAMPLE);
    let json = |file| {
        let line = format!("run pass=peephole --remarks=peephole --remarks-format json {file}");
        serde_json::from_str::<serde_json::Value>(&folder.succeed(&line).stderr).unwrap()[0].take()
    };
    let (text, binary) = (json("in.wat"), json("in.wasm"));
    assert_eq!([&text["name"], &text["function"]], ["const-fold", "answer"]);
    assert_eq!([&text["line"], &text["column"]], [4, 30]);
    const I32_MUL: u8 = 0x6c;
    assert_eq!(folder.read("in.wasm")[binary["offset"].as_u64().unwrap() as usize], I32_MUL);
}

#[test]
fn remarks_are_chosen_by_pass_and_function() {
    let folder = folder();
    let remarks = |flags| folder.succeed(&format!("opt -q f.ir -o out.wasm {flags}")).stderr;
    let (all, one) = (remarks("--remarks"), remarks("--remarks=sccp"));
    assert!(all.contains(" sccp ") && all.contains(" peephole "), "{all}");
    assert!(one.contains(" sccp ") && !one.contains(" peephole "), "{one}");
    assert_eq!(remarks("--remarks=sccp --func 0"), one);
    assert_eq!(remarks("--remarks=sccp --remarks-output r.txt"), "");
    assert_eq!(folder.read("r.txt"), one.as_bytes());
    let messages = folder.failures(&["opt f.ir -o out.wasm --remarks=scp"]);
    assert!(messages.contains("did you mean `sccp`"), "{messages}");
}

#[test]
fn remarks_depend_on_no_thread_and_change_no_byte() {
    let folder = Folder::new();
    let function = |n: usize| {
        let call = if n == 0 { String::new() } else { format!("call $f{}(%y)", n / 2) };
        format!(
            "func $f{n}(%p: i32) export \"f{n}\" {{\n%x = i32.load %p, offset=400\n\
             %y = i32.mul %x, {}\ni32.store %p, %y, offset=800\n{call}\nreturn\n}}\n",
            1 << (n % 9)
        )
    };
    folder.write("many.ir", "memory 1\n".to_owned() + &String::from_iter((0..60).map(function)));
    folder.succeed("opt -Oz many.ir -o plain.wasm");
    let [one, many] = [1, 8].map(|threads| {
        let outcome =
            folder.succeed(&format!("opt -q -Oz -j{threads} --remarks many.ir -o out.wasm"));
        assert_eq!(folder.read("out.wasm"), folder.read("plain.wasm"));
        outcome.stderr
    });
    assert!([" peephole ", " inline ", " merge-similar "].iter().all(|pass| one.contains(pass)));
    assert_eq!(one, many);
}
