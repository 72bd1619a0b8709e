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
    // The rest come from `Tokens`, not from the lexer.
    Keyword,
    /// A function body with its braces.
    Body,
    Invalid,
}

macro_rules! keywords {
    ($($variant:ident $text:literal)*) => {
        /// A word that is reserved outside function bodies.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Keyword {
            $($variant,)*
        }

        impl Keyword {
            fn from_word(word: &str) -> Option<Keyword> {
                match word {
                    $($text => Some(Keyword::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

keywords! {
    Array "array" At "at" Custom "custom" Data "data" Declare "declare" Describes "describes"
    Descriptor "descriptor" Elem "elem" Exact "exact" Export "export" Features "features"
    Final "final" Func "func" Global "global" Import "import" Memory "memory" Module "module"
    Mut "mut" Null "null" Order "order" PageSize "pagesize" Rec "rec" Shared "shared"
    StackPointer "stack_pointer" Start "start" Struct "struct" Sub "sub" Table "table" Tag "tag"
    Type "type"
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub keyword: Option<Keyword>,
    pub after_comma: bool,
    pub span: Span,
}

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
/// break at the end.
pub struct Tokens<'a> {
    lexer: Lexer<'a, Kind>,
    base: u32,
    in_body: bool,
    in_ref: bool,
    depth: u32,
    previous: Kind,
    after_rec: bool,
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
            previous: Kind::Newline,
            after_rec: false,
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

    fn keyword(&self) -> Option<Keyword> {
        let keyword = Keyword::from_word(self.lexer.slice())?;
        (!self.in_ref || matches!(keyword, Keyword::Null | Keyword::Exact)).then_some(keyword)
    }
}

impl Iterator for Tokens<'_> {
    type Item = (u32, Token, u32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut keyword = None;
        let kind = loop {
            let Some(lexed) = self.lexer.next() else {
                if std::mem::replace(&mut self.finished, true) {
                    return None;
                }
                break Kind::Newline;
            };
            let mut kind = lexed.unwrap_or(Kind::Invalid);
            match kind {
                Kind::Comment => continue,
                Kind::Newline if self.depth > 0 || self.previous == Kind::Newline => continue,
                Kind::Word if self.in_ref || !self.in_body => {
                    keyword = self.keyword();
                    kind = keyword.map_or(kind, |_| Kind::Keyword);
                }
                Kind::Open | Kind::OpenBracket | Kind::OpenRef => {
                    self.in_ref = kind == Kind::OpenRef;
                    self.depth += 1;
                }
                Kind::Close | Kind::CloseBracket => {
                    self.in_ref = false;
                    self.depth = self.depth.saturating_sub(1);
                }
                Kind::OpenBrace if !self.after_rec => kind = self.skip_body(),
                _ => {}
            }
            break kind;
        };
        let after_comma = std::mem::replace(&mut self.previous, kind) == Kind::Comma;
        self.after_rec = keyword == Some(Keyword::Rec);
        let range = self.lexer.span();
        let (start, end) = (self.base + range.start as u32, self.base + range.end as u32);
        Some((start, Token { kind, keyword, after_comma, span: Span { start, end } }, end))
    }
}
