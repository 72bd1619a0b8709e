//! The tokens that `grammar/rules.lalrpop` reads, and the untyped trees that it builds.

use lalrpop_util::{ParseError, lalrpop_mod};
use logos::Logos;
use smallvec::{SmallVec, smallvec};

use crate::ir::Type;

lalrpop_mod!(
    #[allow(clippy::all, unused)]
    grammar,
    "/rules.rs"
);

/// Bounds the depth of every walk over a rule, and the number of its variables.
const MAX_TOKENS: usize = 250;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t]+")]
#[rustfmt::skip]
pub enum Kind {
    #[regex(r"[A-Za-z][A-Za-z0-9_.]*|[0-9][0-9a-fx_.]*")] Word,
    #[regex(r"\*|/[su]?|%[su]")] Product,
    #[regex(r"[-+]")] Sum,
    #[regex(r"<<|>>[su]")] Shift,
    #[token("&")] And,
    #[token("^")] Xor,
    #[token("|")] Or,
    #[regex(r"==|!=|[<>]=?[su]?")] Compare,
    #[regex(r"[()?:,!~]|=>|&&")] Punctuation,
    /// Alternatives. The grammar sees one token, of the kind of the first.
    #[regex(r"\{[^{}]*\}")] List,
}

#[derive(Clone, Copy, Debug)]
pub struct Token(Kind, &'static str);

/// The name in wasm of an infix operator.
#[rustfmt::skip]
fn spelled(symbol: &'static str) -> &'static str {
    match symbol {
        "*" => "mul", "/" => "div", "/s" => "div_s", "/u" => "div_u", "%s" => "rem_s", "%u" => "rem_u",
        "+" => "add", "-" => "sub", "<<" => "shl", ">>s" => "shr_s", ">>u" => "shr_u",
        "&" => "and", "^" => "xor", "|" => "or", "==" => "eq", "!=" => "ne",
        "<" => "lt", "<s" => "lt_s", "<u" => "lt_u", "<=" => "le", "<=s" => "le_s", "<=u" => "le_u",
        ">" => "gt", ">s" => "gt_s", ">u" => "gt_u", ">=" => "ge", ">=s" => "ge_s", ">=u" => "ge_u",
        name => name,
    }
}

/// A name, a number or an operator, applied to its operands if it has any.
#[derive(Debug)]
pub struct Tree {
    /// One spelling, or one for each alternative.
    names: SmallVec<[&'static str; 1]>,
    pub operands: Vec<Tree>,
}

impl Tree {
    fn new(token: &'static str, operands: Vec<Tree>) -> Tree {
        let names =
            if token.starts_with('{') { members(token).collect() } else { smallvec![token] };
        Tree { names, operands }
    }

    fn infix(left: Tree, token: &'static str, right: Tree) -> Tree {
        let mut tree = Tree::new(token, vec![left, right]);
        tree.names.iter_mut().for_each(|name| *name = spelled(name));
        tree
    }

    pub fn name(&self, alternative: usize) -> &'static str {
        self.names.get(alternative).unwrap_or(&self.names[0])
    }
}

fn members(list: &str) -> impl Iterator<Item = &str> {
    list[1..list.len() - 1].split_ascii_whitespace()
}

/// `family:` or `family [types]:`
pub struct Heading {
    pub family: &'static str,
    pub widths: Vec<Type>,
}

/// `pattern if guard && guard => result`
pub struct Line {
    pub text: &'static str,
    pub pattern: Tree,
    pub guards: Vec<Tree>,
    pub result: Tree,
}

pub fn number_type(name: &str) -> Option<Type> {
    let types = [
        ("i32", Type::I32),
        ("i64", Type::I64),
        ("f32", Type::F32),
        ("f64", Type::F64),
        ("v128", Type::V128),
    ];
    types.into_iter().find_map(|(known, ty)| (known == name).then_some(ty))
}

pub fn heading(title: &'static str) -> Result<Heading, String> {
    let (family, widths) = title.split_once('[').unwrap_or((title, "i32 i64"));
    let width = |name| number_type(name).ok_or_else(|| format!("no type `{name}`"));
    let widths = widths.trim_end_matches([']', ' ', '\t']).split([' ', '\t']).map(width);
    Ok(Heading { family: family.trim_end(), widths: widths.collect::<Result<_, _>>()? })
}

/// A rule, and how many alternatives it lists.
pub fn line(text: &'static str) -> Result<(Box<Line>, usize), String> {
    let mut alternatives = None;
    let tokens = Kind::lexer(text).spanned().enumerate().map(|(index, (mut kind, span))| {
        let token = &text[span.clone()];
        if index == MAX_TOKENS {
            return Err(format!("a rule has at most {MAX_TOKENS} tokens"));
        } else if kind == Ok(Kind::List) {
            let length = members(token).count();
            if *alternatives.get_or_insert(length) != length {
                return Err("lists differ in length".into());
            }
            kind = members(token).find_map(|first| Kind::lexer(first).next()).unwrap_or(Err(()));
        }
        let kind = kind.map_err(|()| format!("unexpected `{token}`"))?;
        Ok((span.start, Token(kind, token), span.end))
    });
    let line = grammar::RuleParser::new().parse(text, tokens).map_err(|fault| match fault {
        ParseError::User { error } => error,
        ParseError::UnrecognizedToken { token, expected } => complaint(&expected, token.1.1),
        ParseError::UnrecognizedEof { expected, .. } => complaint(&expected, ""),
        _ => "expected the end of the rule".into(),
    })?;
    Ok((line, alternatives.unwrap_or(1)))
}

fn complaint(expected: &[String], found: &str) -> String {
    let expects = |terminal: &str| expected.iter().any(|name| name.trim_matches('"') == terminal);
    match [")", "=>", ":"].into_iter().find(|closer| expects(closer)) {
        _ if expects("WORD") => "expected an expression".into(),
        Some(closer) => format!("expected `{closer}`"),
        None => format!("unexpected `{found}`"),
    }
}
