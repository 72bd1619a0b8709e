//! The rule language. `ir-spec/passes/peephole.md` is its reference.
//!
//! One line of a rule file stands for a [`Rule`] at each width and for each alternative that it
//! lists. The matcher and the prover both start from those, so what is proved is
//! what runs. The files are compiled once, when the pass first runs.

mod check;
mod elaborate;
mod syntax;

pub(super) use self::check::{MAX_SLOTS, MAX_VARIABLES};
use crate::ir::{Const, Features, Op, Type};
use crate::{Error, ErrorKind, Location};

macro_rules! topics {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../rules/", $name)))),*] };
}

/// The name and text of each rule file.
pub const TOPICS: &[(&str, &str)] = topics! {
    "arithmetic.rules" "bitwise.rules" "shifts.rules" "compares.rules" "booleans.rules"
    "selects.rules" "widths.rules" "demanded.rules" "floats.rules" "vectors.rules"
};

/// A little less text than stands for a rule, so that the list need not grow.
const BYTES_PER_RULE: usize = 16;

/// A rewrite at one width.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The heading that it stands under.
    pub family: &'static str,
    /// The line that it comes from, which all its siblings share.
    pub text: &'static str,
    /// What [`Term::Var`] and [`Term::Fact`] index.
    pub variables: Vec<Variable>,
    /// What it matches: operators, literals and variables.
    pub pattern: Term,
    /// What must all be non-zero.
    pub guards: Vec<Term>,
    /// What takes the pattern's place.
    pub result: Term,
    /// The type of the pattern and of the result.
    pub ty: Type,
    /// How much of the value the result preserves.
    pub scope: Scope,
    /// When the rewrite is worth making.
    pub payoff: Payoff,
    /// Whether it needs `--any-nan`.
    pub any_nan: bool,
    /// Whether it needs `--fast-math`.
    pub fast_math: bool,
}

/// A name that a pattern binds.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Variable {
    pub name: &'static str,
    pub ty: Type,
}

impl Variable {
    /// Whether it only matches constants.
    pub fn is_constant(self) -> bool {
        self.name.starts_with(char::is_uppercase)
    }
}

/// How much of a value a rule preserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All of it.
    Value,
    /// The bits of [`Term::Demanded`].
    Bits,
    /// Whether it is zero.
    Truth,
}

/// When a rewrite that builds instructions is worth making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payoff {
    /// It must not add bytes. The result is the canonical form.
    NoLonger,
    /// It must save bytes. The pattern is the canonical form.
    Shorter,
    /// It may add bytes if the goal is speed.
    Faster,
}

/// A typed expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A number.
    Literal(Const),
    /// What the pattern bound.
    Var(u8),
    /// An operator of wasm, with wasm's meaning.
    Apply(Op, Box<[Term]>),
    /// A bound that the analysis has found for a variable.
    Fact(Fact, u8),
    /// The bits of the matched value that its users can see.
    Demanded,
    /// The number with the shortest encoding that equals the first in the bits of the second.
    Shortest(Box<[Term; 2]>),
}

/// The closed set of things that a guard can ask about a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Fact {
    /// The bits that may be 1.
    Ones,
    /// The bits that may be 0.
    Zeros,
    SignedMin,
    SignedMax,
    UnsignedMin,
    UnsignedMax,
}

impl Fact {
    const ALL: [Fact; 6] = {
        use Fact::*;
        [Ones, Zeros, SignedMin, SignedMax, UnsignedMin, UnsignedMax]
    };

    /// How a rule spells it.
    pub fn name(self) -> &'static str {
        ["ones", "zeros", "smin", "smax", "umin", "umax"][self as usize]
    }
}

impl Term {
    /// This term, and the operands of its operators at every depth.
    pub(super) fn subterms(&self) -> Vec<&Term> {
        let Term::Apply(_, operands) = self else { return vec![self] };
        std::iter::once(self).chain(operands.iter().flat_map(Term::subterms)).collect()
    }
}

impl Rule {
    /// Whether a match settles the value of `term`, so that it needs no code.
    pub fn is_static(&self, term: &Term) -> bool {
        match term {
            Term::Var(var) => self.variables[*var as usize].is_constant(),
            Term::Apply(_, operands) => operands.iter().all(|operand| self.is_static(operand)),
            _ => true,
        }
    }

    /// The features that the code for `term` needs.
    pub(super) fn features(&self, term: &Term) -> Features {
        match term {
            Term::Apply(op, operands) if !self.is_static(term) => {
                operands.iter().fold(op.feature(), |all, operand| all | self.features(operand))
            }
            _ => Features::MVP,
        }
    }
}

/// Compiles a rule file. An error points at the line.
pub fn compile(source: &'static str) -> Result<Vec<Rule>, Error> {
    let mut rules = Vec::new();
    compile_unchecked(source, &mut rules)?;
    for rule in &rules {
        check::check(rule).map_err(|message| mistake(source, rule.text, message))?;
    }
    Ok(rules)
}

fn compile_unchecked(source: &'static str, rules: &mut Vec<Rule>) -> Result<(), Error> {
    let mut heading = None;
    for line in source.trim_start_matches('\u{feff}').lines() {
        let text = line.split('#').next().unwrap_or(line).trim();
        let located = |message| mistake(source, text, message);
        if let Some(title) = text.strip_suffix(':') {
            heading = Some(syntax::heading(title).map_err(located)?);
        } else if !text.is_empty() {
            let heading = heading.as_ref().ok_or_else(|| {
                located("no heading yet".into()).with_help("start with a line such as `my-rules:`")
            })?;
            elaborate::expand(heading, text, rules).map_err(located)?;
        }
    }
    Ok(())
}

/// An error about `line`, which is a part of `source`.
fn mistake(source: &str, line: &str, message: String) -> Error {
    let start = line.as_ptr().addr() - source.as_ptr().addr();
    Error::new(ErrorKind::Invalid, message).at(Location::Text { start, end: start + line.len() })
}

/// The rules of all the [`TOPICS`], in order of priority.
pub fn built_in() -> Vec<Rule> {
    let mut rules = Vec::with_capacity(TOPICS.iter().map(|it| it.1.len() / BYTES_PER_RULE).sum());
    for (name, source) in TOPICS {
        compile_unchecked(source, &mut rules).unwrap_or_else(|why| panic!("{name}: {why}"));
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_stands_for_each_width_and_alternative() {
        let rules = compile("flip:\n !(x {== <s} y) => x {!= >=s} y # why").unwrap();
        let root = |term: &Term| if let Term::Apply(op, _) = term { op.name() } else { "" };
        let results: Vec<_> = rules.iter().map(|rule| root(&rule.result)).collect();
        assert_eq!(results, ["i32.ne", "i64.ne", "i32.ge_s", "i64.ge_s"]);
        assert_eq!(compile("once:\n wrap(zext(x)) => x").unwrap().len(), 1);
    }

    #[test]
    fn white_space_and_line_ends_do_not_matter() {
        let meaning = |source: String| {
            let rules = compile(source.leak()).unwrap().into_iter();
            format!("{:?}", rules.map(|rule| Rule { text: "", ..rule }).collect::<Vec<_>>())
        };
        for (name, source) in TOPICS {
            let variants = [
                source.replace('\n', "\r\n"),
                source.replace(' ', "\t"),
                format!("\u{feff}{source}"),
                source.trim_end().to_owned(),
            ];
            let expected = meaning(source.to_string());
            assert!(variants.into_iter().all(|variant| meaning(variant) == expected), "{name}");
        }
    }

    #[test]
    fn mistakes_are_reported_with_their_line() {
        for (source, expected) in [
            ("x + 0 => x", "no heading"),
            ("a:\n\n x + => x", "expected an expression"),
            ("a:\n x + 0 => y", "the pattern does not bind `y`"),
            ("a:\n x + y if y == 0 => x", "a guard can only read constants and facts"),
            ("a:\n zext(x) => x", "`x` is i32, not i64"),
            ("a:\n frob(x) => x", "no operator `i32.frob`"),
            ("a:\n x {+ -} {0 1 2} => x", "lists differ in length"),
            ("a:\n (x + 0 => x", "expected `)`"),
            ("a:\n x + 0", "expected `=>`"),
            ("a:\n x + 0 => x x", "unexpected `x`"),
            ("a:\n x {} 0 => x", "unexpected `{}`"),
            ("a:\n {x, y} * 0 => 0", "`x,` is no name"),
            ("a:\n {x y)(exit} * 0 => 0", "`y)(exit` is no name"),
            ("a:\n x @ 0 => x", "unexpected `@`"),
            (format!("a:\n {}x => x", "-".repeat(100_000)).leak(), "at most 250 tokens"),
            ("a:\n x & ones(x) => x", "a pattern holds only"),
            ("a:\n x + 0 => x + 0", "the result is the pattern itself"),
            ("a:\n a + b + c + d + e + f + g => a", "at most 6 variables"),
            ("a:\n x + x + x + x + x + x + x + x => x << 3", "at most 12 operands"),
            ("a:\n i32.load(x) => 0", "`i32.load` is not a function of its operands"),
            ("a [f32]:\n x + 0 if tested => x", "are for integers, not f32"),
            ("a [f32]:\n x + 0 if smin(x) > 0 => x", "are for integers, not f32"),
            ("a [i64]:\n x + 1 if demanded => x", "expected i32, found i64"),
            ("a:\n x + 1 if demanded == 0 && tested => x", "cannot use both"),
        ] {
            let Error { message, location, .. } = compile(source).unwrap_err();
            assert!(message.contains(expected), "{message}");
            let Some(Location::Text { start, end }) = location else { panic!("{message}") };
            assert_eq!(&source[start..end], source.lines().last().unwrap().trim());
        }
    }
}
