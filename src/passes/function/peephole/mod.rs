//! Local rewrites: `x * 8` becomes `x << 3`, a cast that cannot fail goes, a mask that nobody can
//! see goes too.
//!
//! The pass makes two sweeps. The `forward` one learns facts about values and keeps every value as
//! it is. The `backward` one learns what users observe of a value, and keeps only that. Rewrites of
//! numbers are data, in `rules/`, and `irtool prove` checks them; those that depend on types or on the
//! order of effects are code, in a file per topic.
//!
//! A rewrite replaces a value. An operand that can trap or write stays where it was, and an operand
//! is changed in place only if nothing else uses it. Each instruction has a fixed budget of
//! rewrites, so the pass is linear.

mod backward;
mod contents;
mod forward;
pub mod language;
mod ledger;
mod matcher;
mod memory;
mod objects;
mod references;
mod remarks;
mod rewriter;
mod selects;
mod tree;

pub use self::tree::Tree as RuleSet;
use crate::ir::Function;
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("peephole", "Rewrite instructions by local rules", run).preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (cfg, dominators) = (cx.cfg(func), cx.dominators(func));
    let mut rewriter = rewriter::Rewriter::new(func, cx, &cfg, &dominators);
    forward::sweep(&mut rewriter);
    backward::sweep(&mut rewriter);
    rewriter.finish()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::RuleSet;
    use super::language::{TOPICS, compile};

    #[test]
    fn the_built_in_rules_could_be_a_users() {
        let rules = TOPICS.iter().flat_map(|topic| compile(topic.1).unwrap());
        assert!(RuleSet::extended(rules.collect()).is_ok());
    }

    #[test]
    fn rules_fill_the_tree_and_are_then_refused() {
        let load = |count| {
            let lines: String = (0..count).map(|n| format!("x - {n} => x\n")).collect();
            RuleSet::extended(compile(format!("a [i32]:\n{lines}").leak()).unwrap())
        };
        assert!(load(10_922).is_ok());
        assert!(load(10_923).unwrap_err().message.contains("there is room for"));
    }

    #[test]
    fn every_family_has_a_filetest() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/filetests/peephole");
        let read = |entry: std::io::Result<fs::DirEntry>| fs::read_to_string(entry?.path());
        let tests: String = fs::read_dir(folder).unwrap().map(|file| read(file).unwrap()).collect();

        let manual = include_str!("../../../../ir-spec/passes/peephole.md");
        let (_, table) = manual.split_once("## Families outside").unwrap();
        let cells = table.lines().filter_map(|row| row.split('|').nth(2));
        let mut families: Vec<_> =
            cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        assert!(families.contains(&"cast-known"));
        families.extend(super::language::built_in().iter().map(|rule| rule.family));

        families.retain(|family| !tests.contains(&format!("func ${}(", family.replace('-', "_"))));
        families.dedup();
        assert_eq!(families, [""; 0]);
    }
}
