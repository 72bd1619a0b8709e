//! Edits of text. They know nothing of types: validation rejects most of them, which costs little.

use std::ops::Range;

use wast::lexer::{Lexer, TokenKind};

use super::{Form, Search, check, is_valid, written};
use crate::Error;
use crate::pipeline::component::{parts, with_binary};
use crate::pipeline::{Format, keeping_customs};

/// What an expression may be replaced by.
const LEAVES: [&str; 5] = ["", "(i32.const 0)", "(i32.const 1)", "(i64.const 0)", "(unreachable)"];

/// WebAssembly text, as a tree of lists.
#[derive(Clone)]
pub struct Tree {
    text: String,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It is the file itself.
    File,
    /// It was printed from a binary.
    Printed,
    /// Likewise, with names made up so that removing one entity or label renumbers no other.
    Named,
}

/// A list in the text, and the lists directly inside it.
struct List {
    range: Range<usize>,
    children: Vec<Range<usize>>,
}

impl Tree {
    pub fn folded(binary: &[u8]) -> Option<Tree> {
        let needs_names = parts(binary).iter().all(|part| part.name != "custom \"name\"")
            && !wasmparser::Parser::is_component(binary);
        let (mut text, mut config) = (String::new(), wasmprinter::Config::new());
        config.fold_instructions(true).name_unnamed(needs_names).indent_text("");
        config.print(binary, &mut wasmprinter::PrintFmtWrite(&mut text)).ok()?;
        Some(Tree { text, origin: if needs_names { Origin::Named } else { Origin::Printed } })
    }

    /// Text by hand is often shorter than any printed form of it.
    pub fn as_written(file: &[u8], format: Format) -> Option<Tree> {
        let text = str::from_utf8(file).ok().filter(|_| format == Format::Wat)?;
        Some(Tree { text: text.trim_start_matches('\u{feff}').to_owned(), origin: Origin::File })
    }

    fn fields(&self) -> Vec<Range<usize>> {
        lists(&self.text).into_iter().next().map(|module| module.children).unwrap_or_default()
    }

    /// Each list, outermost first, with each leaf that is shorter.
    fn leaves(&self) -> Vec<(Range<usize>, &'static str)> {
        let offer = |list: List| LEAVES.map(|leaf| (list.range.clone(), leaf));
        let offers = lists(&self.text).into_iter().flat_map(offer);
        offers.filter(|(old, leaf)| leaf.len() < old.len()).collect()
    }
}

impl Form for Tree {
    fn write(&self, format: Format) -> Option<Vec<u8>> {
        let binary = assemble(&self.text)?;
        match self.origin {
            Origin::File => Some(self.text.clone().into_bytes()),
            Origin::Printed => written(binary, format),
            Origin::Named => written(keeping_customs(&binary, |name| name != "name"), format),
        }
    }

    fn weight(&self, _: &[u8]) -> usize {
        self.text.len()
    }

    fn shrink(search: &mut Search<'_, '_, Tree>) -> Result<(), Error> {
        search.halving("fields", Tree::fields, |tree, ranges| remove(&mut tree.text, ranges))?;
        search.singly("expressions", Tree::leaves, |tree, (old, new)| {
            tree.text.replace_range(old.clone(), new);
        })?;
        search.singly(
            "nesting",
            |tree| contents(&tree.text),
            |tree, (list, kept)| {
                let kept = tree.text[kept.clone()].to_owned();
                tree.text.replace_range(list.clone(), &kept);
            },
        )
    }
}

/// Each list with a part of it that might stand in its place: a child, all of them, or an arm's body.
fn contents(text: &str) -> Vec<(Range<usize>, Range<usize>)> {
    let mut found = Vec::new();
    for List { range, children } in lists(text) {
        let all = children.first().zip(children.last()).map(|(first, last)| first.start..last.end);
        let each = children.iter().map(|child| {
            let is_arm = ["(then", "(else"].iter().any(|arm| text[child.start..].starts_with(arm));
            if is_arm { child.start + "(then".len()..child.end - 1 } else { child.clone() }
        });
        found.extend(each.chain(all).map(|kept| (range.clone(), kept)));
    }
    found
}

/// The lists of well-formed text, in the order in which they open.
fn lists(text: &str) -> Vec<List> {
    let (mut lists, mut open) = (Vec::<List>::new(), Vec::new());
    for token in Lexer::new(text).allow_confusing_unicode(true).iter(0).map_while(Result::ok) {
        if token.kind == TokenKind::LParen {
            open.push(lists.len());
            lists.push(List { range: token.offset..token.offset, children: Vec::new() });
        } else if let Some(closed) = open.pop_if(|_| token.kind == TokenKind::RParen) {
            lists[closed].range.end = token.offset + 1;
            let range = lists[closed].range.clone();
            open.last().inspect(|&&parent| lists[parent].children.push(range));
        }
    }
    lists
}

/// The text of a file as it is, or for a binary an instruction to each line.
#[derive(Clone)]
pub struct Lines(String);

impl Lines {
    pub fn of(file: &[u8], format: Format) -> Option<Lines> {
        match format {
            Format::Wasm => wasmprinter::print_bytes(file).ok().map(Lines),
            _ => String::from_utf8(file.to_vec()).ok().map(Lines),
        }
    }

    fn each(&self) -> Vec<Range<usize>> {
        let lines = self.0.split_inclusive('\n');
        lines.scan(0, |end, line| Some(std::mem::replace(end, *end + line.len())..*end)).collect()
    }

    /// The definitions of IR that take several lines.
    fn braces(&self) -> Vec<Range<usize>> {
        let (mut found, mut start) = (Vec::new(), None);
        for range in self.each() {
            let line = self.0[range.clone()].trim();
            if line.ends_with('{') {
                start = Some(range.start);
            }
            found.extend(start.take_if(|_| line == "}").map(|start| start..range.end));
        }
        found
    }
}

impl Form for Lines {
    fn write(&self, format: Format) -> Option<Vec<u8>> {
        let file = self.0.as_bytes();
        match Format::of(file).ok()? {
            Format::Wat if format == Format::Wasm => assemble(&self.0),
            own => (own == format && check(file, format).is_ok()).then(|| file.to_vec()),
        }
    }

    fn shrink(search: &mut Search<'_, '_, Lines>) -> Result<(), Error> {
        search
            .halving("definitions", Lines::braces, |lines, ranges| remove(&mut lines.0, ranges))?;
        search.halving("lines", Lines::each, |lines, ranges| remove(&mut lines.0, ranges))
    }
}

fn assemble(text: &str) -> Option<Vec<u8>> {
    Format::of(text.as_bytes()).ok().filter(|&format| format == Format::Wat)?;
    with_binary(text.as_bytes(), |binary| Ok(is_valid(binary).then(|| binary.to_vec()))).ok()?
}

/// Removes ranges that are in order and apart.
fn remove(text: &mut String, ranges: &[Range<usize>]) {
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([text.len()]);
    *text = starts.zip(ends).map(|(start, end)| &text[start..end]).collect();
}
