//! Numbers and strings, which are written as in wasm text.

use wast::parser::{Parse, ParseBuffer};

use crate::ir::{Const, Type};
use crate::text::diagnostics::{Parsed, error};
use crate::text::grammar::tokens::Span;

fn integer(literal: &str) -> Option<i128> {
    if let Ok(decimal) = literal.parse::<i64>() {
        return Some(decimal.into());
    }
    let unsigned = literal.trim_start_matches(['+', '-']).replace('_', "");
    let magnitude = match unsigned.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => unsigned.parse(),
    };
    let magnitude = i128::from(magnitude.ok()?);
    Some(if literal.starts_with('-') { -magnitude } else { magnitude })
}

/// The type of a literal that nothing else gives one.
pub fn default_type(literal: &str) -> Type {
    if integer(literal).is_some() { Type::I32 } else { Type::F64 }
}

/// A count, a size or an index.
pub fn unsigned<T: TryFrom<i128>>(text: &str, span: Span) -> Parsed<T> {
    integer(span.of(text)).and_then(|number| T::try_from(number).ok()).ok_or_else(|| {
        let bits = 8 * size_of::<T>();
        error(span, format!("`{}` is not an unsigned {bits}-bit integer", span.of(text)))
    })
}

/// The logarithm of an alignment or a page size.
pub fn log2(text: &str, span: Span) -> Parsed<u32> {
    match unsigned::<u64>(text, span)? {
        number if number.is_power_of_two() => Ok(number.ilog2()),
        number => Err(error(span, format!("{number} is not a power of two"))),
    }
}

/// The bits of an integer of this width, which may be written signed or unsigned.
pub fn integer_bits(text: &str, span: Span, width: u32) -> Parsed<u64> {
    let range = -(1 << (width - 1))..1 << width;
    let number = integer(span.of(text)).filter(|number| range.contains(number));
    let fault = || error(span, format!("`{}` is not an i{width}", span.of(text)));
    Ok(number.ok_or_else(fault)? as u64)
}

/// The bits of a float of this width.
pub fn float_bits(text: &str, span: Span, width: u32) -> Parsed<u64> {
    fn read<T: for<'a> Parse<'a>>(literal: &str) -> Option<T> {
        wast::parser::parse(&ParseBuffer::new(literal).ok()?).ok()
    }
    let bits = match width {
        32 => read(span.of(text)).map(|float: wast::token::F32| float.bits.into()),
        _ => read(span.of(text)).map(|float: wast::token::F64| float.bits),
    };
    bits.ok_or_else(|| error(span, format!("`{}` is not an f{width}", span.of(text))))
}

/// A bare number as a constant of type `ty`, or of its default type if that is [`Type::NONE`].
pub fn number(text: &str, span: Span, ty: Type) -> Parsed<Const> {
    Ok(match if ty == Type::NONE { default_type(span.of(text)) } else { ty } {
        Type::I32 => Const::I32(integer_bits(text, span, 32)? as i32),
        Type::I64 => Const::I64(integer_bits(text, span, 64)? as i64),
        Type::F32 => Const::F32(float_bits(text, span, 32)? as u32),
        Type::F64 => Const::F64(float_bits(text, span, 64)?),
        ty => {
            let wanted = if ty.is_reference() { "reference".to_owned() } else { ty.to_string() };
            return Err(error(span, format!("expected a {wanted}, found `{}`", span.of(text))));
        }
    })
}

/// The bytes of some string literals, joined.
pub fn bytes(text: &str, pieces: &[Span]) -> Parsed<Vec<u8>> {
    let mut bytes = Vec::new();
    for &piece in pieces {
        let fault = |fault: wast::Error| error(piece, fault.message());
        let buffer = ParseBuffer::new(piece.of(text)).map_err(fault)?;
        bytes.extend_from_slice(wast::parser::parse(&buffer).map_err(fault)?);
    }
    Ok(bytes)
}

/// A string literal that must be text.
pub fn string(text: &str, span: Span) -> Parsed<String> {
    String::from_utf8(bytes(text, &[span])?).map_err(|_| error(span, "a name must be UTF-8"))
}
