//! Reads the lines of a rule file into untyped trees, by precedence climbing.

use logos::Logos;
use smallvec::{SmallVec, smallvec};

use crate::ir::Type;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t]+")]
enum Token {
    #[regex(r"[A-Za-z][A-Za-z0-9_.]*|[0-9][0-9a-fx_.]*")]
    Word,
    #[regex(r"[-+*&|^!~]|==|!=|<<|(>>|[<>]=?|[/%])[su]?")]
    Operator,
    #[regex(r"[(){}?:,]|=>|&&")]
    Punctuation,
}

/// The infix operators from the loosest to the tightest, as in Rust, each with its name in wasm.
const INFIX: [&[(&str, &str)]; 7] = [
    &[
        ("==", "eq"),
        ("!=", "ne"),
        ("<s", "lt_s"),
        ("<u", "lt_u"),
        ("<", "lt"),
        (">s", "gt_s"),
        (">u", "gt_u"),
        (">", "gt"),
        ("<=s", "le_s"),
        ("<=u", "le_u"),
        ("<=", "le"),
        (">=s", "ge_s"),
        (">=u", "ge_u"),
        (">=", "ge"),
    ],
    &[("|", "or")],
    &[("^", "xor")],
    &[("&", "and")],
    &[("<<", "shl"), (">>s", "shr_s"), (">>u", "shr_u")],
    &[("+", "add"), ("-", "sub")],
    &[
        ("*", "mul"),
        ("/s", "div_s"),
        ("/u", "div_u"),
        ("/", "div"),
        ("%s", "rem_s"),
        ("%u", "rem_u"),
    ],
];

/// The precedence and the name of an infix operator.
fn infix(symbol: &str) -> Option<(usize, &'static str)> {
    let mut levels = INFIX.into_iter().enumerate();
    levels.find_map(|(level, rows)| Some((level, rows.iter().find(|row| row.0 == symbol)?.1)))
}

/// A name, a number or an operator, applied to its operands if it has any.
#[derive(Debug)]
pub struct Tree {
    /// One spelling, or one for each alternative.
    pub names: SmallVec<[&'static str; 1]>,
    pub operands: Vec<Tree>,
}

impl Tree {
    fn new<const N: usize>(name: &'static str, operands: [Tree; N]) -> Tree {
        Tree { names: smallvec![name], operands: operands.into() }
    }

    pub fn name(&self, alternative: usize) -> &'static str {
        self.names.get(alternative).unwrap_or(&self.names[0])
    }
}

/// `family:` or `family [types]:`
pub struct Heading {
    pub family: &'static str,
    pub widths: Vec<Type>,
}

/// `pattern if guard && guard => result`
pub struct Line {
    pub text: &'static str,
    pub alternatives: usize,
    pub pattern: Tree,
    pub guards: Vec<Tree>,
    pub result: Tree,
}

pub fn number_type(name: &str) -> Option<Type> {
    Some(match name {
        "i32" => Type::I32,
        "i64" => Type::I64,
        "f32" => Type::F32,
        "f64" => Type::F64,
        _ => return None,
    })
}

pub fn heading(title: &'static str) -> Result<Heading, String> {
    let (family, widths) = title.split_once(" [").unwrap_or((title, "i32 i64"));
    let width = |name| number_type(name).ok_or_else(|| format!("no type `{name}`"));
    let widths = widths.trim_end_matches(']').split(' ').map(width).collect::<Result<_, _>>()?;
    Ok(Heading { family, widths })
}

pub fn line(text: &'static str) -> Result<Line, String> {
    let mut tokens = Vec::with_capacity(text.len());
    for (token, span) in Token::lexer(text).spanned() {
        let token = token.map_err(|()| format!("unexpected `{}`", &text[span.clone()]))?;
        tokens.push((token, &text[span]));
    }
    let mut parser = Parser { rest: &tokens, alternatives: 1 };
    let pattern = parser.expression()?;
    let mut guards = Vec::new();
    while parser.accept(if guards.is_empty() { "if" } else { "&&" }) {
        guards.push(parser.expression()?);
    }
    parser.expect("=>")?;
    let result = parser.expression()?;
    match parser.rest {
        [] => Ok(Line { text, alternatives: parser.alternatives, pattern, guards, result }),
        [(_, extra), ..] => Err(format!("unexpected `{extra}`")),
    }
}

struct Parser<'a> {
    rest: &'a [(Token, &'static str)],
    alternatives: usize,
}

impl Parser<'_> {
    fn accept(&mut self, text: &str) -> bool {
        let found = self.rest.first().is_some_and(|token| token.1 == text);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, text: &str) -> Result<(), String> {
        if self.accept(text) { Ok(()) } else { Err(format!("expected `{text}`")) }
    }

    /// The next token, or the first of the list that comes next.
    fn peek(&self) -> Option<(Token, &'static str)> {
        match *self.rest {
            [(_, "{"), first, ..] | [first, ..] => Some(first),
            [] => None,
        }
    }

    /// One token, or a list of them in braces.
    fn names(&mut self) -> Result<SmallVec<[&'static str; 1]>, String> {
        let listed = self.accept("{");
        let plain = self.rest.iter().take_while(|token| token.0 != Token::Punctuation);
        let count = if listed { usize::MAX } else { 1 };
        let names: SmallVec<_> = plain.take(count).map(|token| token.1).collect();
        self.rest = &self.rest[names.len()..];
        if listed {
            self.expect("}")?;
            if ![1, names.len()].contains(&self.alternatives) {
                return Err("lists differ in length".into());
            }
            self.alternatives = names.len();
        }
        Ok(names)
    }

    fn expression(&mut self) -> Result<Tree, String> {
        let first = self.binary(0)?;
        if !self.accept("?") {
            return Ok(first);
        }
        let taken = self.binary(0)?;
        self.expect(":")?;
        Ok(Tree::new("select", [taken, self.binary(0)?, first]))
    }

    /// A list of operators binds as its first does.
    fn binary(&mut self, loosest: usize) -> Result<Tree, String> {
        let mut left = self.unary()?;
        while let Some((Token::Operator, symbol)) = self.peek()
            && let Some((level, _)) = infix(symbol).filter(|found| found.0 >= loosest)
        {
            let mut names = self.names()?;
            for name in &mut names {
                *name = infix(name).ok_or_else(|| format!("`{name}` is not infix"))?.1;
            }
            left = Tree { names, operands: vec![left, self.binary(level + 1)?] };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Tree, String> {
        for (symbol, name) in [("!", "eqz"), ("-", "neg"), ("~", "not")] {
            if self.accept(symbol) {
                return Ok(Tree::new(name, [self.unary()?]));
            }
        }
        if self.accept("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        let Some((Token::Word, _)) = self.peek() else {
            return Err("expected an expression".into());
        };
        let mut tree = Tree { names: self.names()?, operands: Vec::new() };
        while self.accept(if tree.operands.is_empty() { "(" } else { "," }) {
            tree.operands.push(self.expression()?);
        }
        if !tree.operands.is_empty() {
            self.expect(")")?;
        }
        Ok(tree)
    }
}
