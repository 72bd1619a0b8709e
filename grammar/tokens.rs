//! The lexer, and the token stream that the grammars read.

use logos::{Lexer, Logos};

/// A range of bytes in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn of(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }

    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\f\u{feff}]+")]
#[logos(subpattern bare = r"[A-Za-z0-9_.]+")]
#[logos(subpattern string = r#""([^"\\\r\n]|\\[^\r\n])*""#)]
pub enum Kind {
    #[regex(r"\r\n|\n|\r")]
    Newline,
    #[regex(r";[^\r\n]*", allow_greedy = true)]
    Comment,
    #[regex(r"%(?&bare)")]
    Value,
    #[regex(r"\$((?&bare)(-(?&bare))*|(?&string))(#[0-9]+)?")]
    Name,
    /// An operator, a block, a type or a feature; also `inf` and `nan`.
    #[regex(r"[A-Za-z_][A-Za-z0-9_.]*(-(?&bare))*")]
    Word,
    #[regex(r"[+-]?[0-9]([0-9A-Za-z_.]|[eEpP][+-])*|[+-](inf|nan)|[+-]?nan:0x[0-9A-Fa-f_]+")]
    Number,
    #[regex(r"(?&string)")]
    String,
    /// Being one token keeps `b (ref $t)` from reading as an edge with arguments.
    #[regex(r"\([ \t]*ref[ \t\r\n]")]
    OpenRef,
    #[token("(")]
    Open,
    #[token(")")]
    Close,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("=")]
    Equals,
    #[token("->")]
    Arrow,
    // The rest come from `Tokens` or a grammar, not from the lexer.
    /// A whole `(ref ...)`. The span is that of the heap type.
    Ref,
    /// A function body with its braces.
    Body,
    Invalid,
}

macro_rules! keywords {
    ($($place:ident { $($variant:ident $($text:literal)|+)* })*) => {
        /// A word that means something to a grammar where it stands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Keyword {
            $($($variant,)*)*
        }

        $(fn $place(word: &str) -> Option<Keyword> {
            match word {
                $($($text)|+ => Some(Keyword::$variant),)*
                _ => None,
            }
        })*
    };
}

keywords! {
    in_module {
        Array "array" At "at" Custom "custom" Data "data" Declare "declare" Describes "describes"
        Descriptor "descriptor" Elem "elem" Exact "exact" Export "export" Features "features"
        Final "final" Func "func" Global "global" HostCalled "host_called" Removable "removable"
        Import "import" Memory "memory" Module "module"
        Mut "mut" Null "null" Order "order" PageSize "pagesize" Rec "rec" Shared "shared"
        StackPointer "stack_pointer" Start "start" Struct "struct" Sub "sub" Table "table"
        Tag "tag" Type "type"
    }
    as_operator {
        Jump "jump" BrIf "br_if" BrOnNull "br_on_null" BrTable "br_table" Cast "br_on_cast"
        CastDesc "br_on_cast_desc_eq" Call "call" | "call_indirect" | "call_ref"
        Throw "throw" | "throw_ref" | "rethrow" Catch "catch" | "catch_legacy"
    }
    among_edges {
        All "all" Likely "likely" Ref "ref" Unwind "unwind"
        Constant "i32.const" | "i64.const" | "f32.const" | "f64.const" | "ref.null" | "ref.func"
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub keyword: Option<Keyword>,
    /// Whether a [`Kind::Ref`] is nullable, and whether it is exact.
    pub flags: (bool, bool),
    pub span: Span,
}

const START: Token = Token {
    kind: Kind::Newline,
    keyword: None,
    flags: (false, false),
    span: Span { start: 0, end: 0 },
};

/// Just enough of the syntax to find where a body ends.
#[derive(Logos)]
#[logos(skip r#"[^;"{}]+"#)]
#[logos(skip(r";[^\r\n]*", allow_greedy = true))]
#[logos(skip r#""([^"\\\r\n]|\\[^\r\n])*""#)]
enum Brace {
    #[token("{")]
    Open,
    #[token("}")]
    Close,
}

/// The tokens that a grammar reads: no comments, no line breaks within brackets, and always a line
/// break at the end. In a body commas are optional, so only one that separates nothing is passed on.
pub struct Tokens<'a> {
    lexer: Lexer<'a, Kind>,
    base: u32,
    in_body: bool,
    in_ref: bool,
    depth: u32,
    pub previous: Token,
    /// In a body, the word in the operator's place on this line.
    pub operator: Option<(Option<Keyword>, Span)>,
    finished: bool,
}

impl<'a> Tokens<'a> {
    /// The tokens of a module. The text must be shorter than 4 GiB.
    pub fn of_module(text: &'a str) -> Tokens<'a> {
        Tokens {
            lexer: Kind::lexer(text),
            base: 0,
            in_body: false,
            in_ref: false,
            depth: 0,
            previous: START,
            operator: None,
            finished: false,
        }
    }

    /// The tokens between the braces of a [`Kind::Body`].
    pub fn of_body(text: &'a str, body: Span) -> Tokens<'a> {
        let inside = Span { start: body.start + 1, end: body.end - 1 };
        Tokens { base: inside.start, in_body: true, ..Tokens::of_module(inside.of(text)) }
    }

    /// Extends the current `{` to its `}`. One that has none is invalid.
    fn skip_body(&mut self) -> Kind {
        let mut braces = Brace::lexer(self.lexer.remainder());
        match braces.find_map(Result::ok) {
            Some(Brace::Close) => {
                self.lexer.bump(braces.span().end);
                Kind::Body
            }
            _ => Kind::Invalid,
        }
    }

    fn span(&self) -> Span {
        let range = self.lexer.span();
        Span { start: self.base + range.start as u32, end: self.base + range.end as u32 }
    }

    /// What the current word means. A block may have any name, so in a body that depends on its place.
    #[inline]
    fn keyword(&mut self) -> Option<Keyword> {
        use Keyword::*;
        let word = self.lexer.slice();
        if self.in_ref || !self.in_body {
            return in_module(word).filter(|found| !self.in_ref || matches!(found, Null | Exact));
        } else if self.depth > 0 {
            return None;
        } else if matches!(self.previous.kind, Kind::Newline | Kind::Colon | Kind::Equals) {
            return self.operator.insert((as_operator(word), self.span())).0;
        }
        let (operator, keyword) = (self.operator?.0?, among_edges(word)?);
        let mut ahead = self.lexer.clone().flatten();
        let is_in_place = match (operator, keyword) {
            _ if self.previous.kind == Kind::Arrow => false,
            _ if matches!(self.previous.keyword, Some(Likely | Unwind)) => false,
            (BrIf | BrOnNull | BrTable | Cast | CastDesc, Constant) | (Catch, All | Ref) => true,
            (BrIf, Likely) => ahead.next() == Some(Kind::Word),
            // Only the last edge follows.
            (Call | Throw | Catch, Unwind) => {
                ahead.find(|&kind| kind != Kind::Comma) == Some(Kind::Word)
                    && !matches!(ahead.next(), Some(Kind::Word | Kind::Comma | Kind::Arrow))
            }
            _ => false,
        };
        is_in_place.then_some(keyword)
    }
}

impl Iterator for Tokens<'_> {
    type Item = (u32, Token, u32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        use Kind::*;
        let (mut keyword, mut comma) = (None, None);
        let kind = loop {
            let Some(lexed) = self.lexer.next() else {
                if std::mem::replace(&mut self.finished, true) {
                    return None;
                }
                break Newline;
            };
            let mut kind = lexed.unwrap_or(Invalid);
            match kind {
                Comment => continue,
                Newline if self.depth > 0 || self.previous.kind == Newline => continue,
                Newline => self.operator = None,
                Comma if self.in_body && comma.is_none() => {
                    comma = Some(self.span());
                    continue;
                }
                Word => keyword = self.keyword(),
                Open | OpenBracket | OpenRef => {
                    self.in_ref = kind == OpenRef;
                    self.depth += 1;
                }
                Close | CloseBracket => {
                    self.in_ref = false;
                    self.depth = self.depth.saturating_sub(1);
                }
                OpenBrace if self.previous.keyword != Some(Keyword::Rec) => kind = self.skip_body(),
                _ => {}
            }
            break kind;
        };
        let is_stray = |_: &Span| {
            matches!(self.previous.kind, Newline | Open | OpenBracket | OpenRef | Colon | Equals)
                || matches!(kind, Newline | Open | Close | CloseBracket | Colon | Equals | Comma)
        };
        self.previous = match comma.filter(is_stray) {
            Some(span) => Token { kind: Comma, span, ..START },
            None => Token { kind, keyword, span: self.span(), ..START },
        };
        Some((self.previous.span.start, self.previous, self.previous.span.end))
    }
}
