//! What engines accept: the one table of limits. Passes consult it, and [`excesses`] checks the output.

use std::fmt;

use wasmparser::TypeRef::{Func, FuncExact, Global};
use wasmparser::{CompositeInnerType, FunctionBody, Operator, Parser, Payload};

/// The most of something that a module may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub max: usize,
    unit: &'static str,
}

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident $max:literal $unit:literal;)*) => {
        $($(#[$doc])* pub const $name: Limit = Limit { max: $max, unit: $unit };)*
    };
}

limits! {
    LOCALS 50_000 "locals";
    BODY_SIZE 7_654_321 "bytes of code";
    /// The default does not count. Only V8 has this limit, so validation misses it.
    TABLE_ENTRIES 65_520 "entries in a `br_table`";
    CLAUSES 10_000 "clauses in a `try_table`";
    PARAMS 1_000 "parameters or results in a type";
    SUBTYPE_DEPTH 63 "levels of subtypes";
    TYPES 1_000_000 "types";
    FUNCTIONS 1_000_000 "functions";
    GLOBALS 1_000_000 "globals";
    ELEMENT_SEGMENTS 100_000 "element segments";
    DATA_SEGMENTS 100_000 "data segments";
    /// Some hosts are this much stricter than the web. Passes add none beyond it.
    HOSTED_DATA_SEGMENTS 1_000 "data segments";
    /// Engines on the JVM are this much stricter than the web. Passes add none beyond it.
    HOSTED_PARAMS 255 "parameters in a type";
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.max, self.unit)
    }
}

/// A limit that a module exceeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excess {
    pub limit: Limit,
    /// The position in the code section of the body at fault, if it is one.
    pub body: Option<usize>,
}

/// Every limit that optimizing can push a module past, and that `binary` exceeds. What cannot be
/// read is left to validation.
pub fn excesses(binary: &[u8]) -> Vec<Excess> {
    let mut found = Vec::new();
    let mut check = |limit: Limit, count: usize, body| {
        found.extend((count > limit.max).then_some(Excess { limit, body }));
    };
    let (mut params_of_type, mut type_of_body, mut bodies) = (Vec::new(), Vec::new(), 0..);
    let (mut functions, mut globals) = (0, 0);
    for payload in Parser::new(0).parse_all(binary).map_while(Result::ok) {
        match payload {
            Payload::TypeSection(groups) => {
                for ty in groups.into_iter().map_while(Result::ok).flat_map(|g| g.into_types()) {
                    params_of_type.push(match &ty.composite_type.inner {
                        CompositeInnerType::Func(func) => func.params().len(),
                        _ => 0,
                    });
                }
                check(TYPES, params_of_type.len(), None);
            }
            Payload::ImportSection(section) => {
                for import in section.into_imports().map_while(Result::ok) {
                    functions += usize::from(matches!(import.ty, Func(_) | FuncExact(_)));
                    globals += usize::from(matches!(import.ty, Global(_)));
                }
            }
            Payload::FunctionSection(section) => {
                type_of_body.extend(section.into_iter().map_while(Result::ok));
                check(FUNCTIONS, functions + type_of_body.len(), None);
            }
            Payload::GlobalSection(section) => {
                check(GLOBALS, globals + section.count() as usize, None)
            }
            Payload::ElementSection(section) => {
                check(ELEMENT_SEGMENTS, section.count() as usize, None)
            }
            Payload::DataSection(section) => check(DATA_SEGMENTS, section.count() as usize, None),
            Payload::CodeSectionEntry(body) => {
                let position = bodies.next();
                let ty = position.and_then(|position| type_of_body.get(position));
                let params = ty.and_then(|&ty| params_of_type.get(ty as usize));
                for (limit, count) in measure(&body, params.copied().unwrap_or(0)) {
                    check(limit, count, position);
                }
            }
            _ => {}
        }
    }
    found
}

fn measure(body: &FunctionBody<'_>, params: usize) -> [(Limit, usize); 4] {
    let declared = body.get_locals_reader().into_iter().flatten().map_while(Result::ok);
    let locals = params + declared.map(|(count, _)| count as usize).sum::<usize>();
    let (size, mut entries, mut clauses) = (body.as_bytes().len(), 0, 0);
    // A clause takes two bytes at least, so few bodies need reading.
    let operators = body.get_operators_reader().into_iter().filter(|_| size > 2 * CLAUSES.max);
    for operator in operators.flatten() {
        match operator {
            Ok(Operator::BrTable { targets }) => entries = entries.max(targets.len() as usize),
            Ok(_) => {}
            // The reader itself stops at a long list of clauses.
            Err(error) if error.message().contains("catches") => clauses = usize::MAX,
            Err(_) => break,
        }
    }
    [(LOCALS, locals), (BODY_SIZE, size), (TABLE_ENTRIES, entries), (CLAUSES, clauses)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_on_a_body_is_met_at_its_maximum_and_exceeded_past_it() {
        type Body = fn(usize) -> String;
        let bodies: [(Limit, Body); 3] = [
            (LOCALS, |count| format!("(local{})", " i64".repeat(count - 1))),
            (TABLE_ENTRIES, |count| format!("(br_table{} 0 (local.get 0))", " 0".repeat(count))),
            (CLAUSES, |count| format!("(try_table{})", " (catch_all 0)".repeat(count))),
        ];
        for (limit, body) in bodies {
            let found = |count| {
                let text = format!("(module (func) (func (param i32) {}))", body(count));
                excesses(&wat::parse_str(text).unwrap())
            };
            assert_eq!(found(limit.max), []);
            assert_eq!(found(limit.max + 1), [Excess { limit, body: Some(1) }]);
        }
    }
}
