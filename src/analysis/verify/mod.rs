//! The verifier: checks every invariant that passes and the back end rely on, in linear time.
//!
//! Each stage assumes only what the stages before it have checked, so a malformed module gives an
//! error and never a panic. Unreachable blocks must be well formed and well typed, but dominance
//! and the rules on predecessors do not apply to them.

mod declarations;
mod flow;
mod immediates;
mod instructions;
mod sharing;

use std::fmt;

use crate::ir::{Block, FuncId, Function, HeapType, Mentions, Module, Space, Type, Value};

/// A broken invariant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyError {
    /// What is wrong.
    pub message: String,
    /// The function, unless the fault is in a declaration.
    pub func: Option<FuncId>,
    /// The block.
    pub block: Option<Block>,
    /// The instruction or parameter.
    pub value: Option<Value>,
    /// Where that came from in the input.
    pub source: Option<u32>,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for VerifyError {}

/// Checks one committed body, in a module whose declarations are valid.
pub fn verify_function(module: &Module, id: FuncId, func: &Function) -> Result<(), VerifyError> {
    let body = Body { module, id, func };
    body.check_instructions()?;
    let (cfg, dominators) = body.check_flow()?;
    body.check_loops(&cfg, &dominators)
}

/// Checks a body as far as is needed before its irreducible loops get dispatchers.
#[doc(hidden)]
pub fn verify_ignoring_reducibility(
    module: &Module,
    id: FuncId,
    func: &Function,
) -> Result<(), VerifyError> {
    let body = Body { module, id, func };
    body.check_instructions()?;
    body.check_flow().map(drop)
}

/// Checks everything but the bodies, which must come before any of them is checked.
#[doc(hidden)]
pub fn verify_declarations(module: &Module) -> Result<(), VerifyError> {
    let unplaced =
        |message| VerifyError { message, func: None, block: None, value: None, source: None };
    declarations::check(module).map_err(unplaced)
}

/// Checks the declarations and every body.
pub fn verify_module(module: &Module) -> Result<(), VerifyError> {
    verify_declarations(module)?;
    module.bodies().try_for_each(|(id, func)| verify_function(module, id, func))
}

/// The outcome of a check, before the place is added.
type Check<T = ()> = Result<T, String>;

/// Returns the message as an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    }};
}
use require;

/// The function being checked.
#[derive(Clone, Copy)]
struct Body<'a> {
    module: &'a Module,
    id: FuncId,
    func: &'a Function,
}

impl Body<'_> {
    /// Places the outcome of a check at `value`.
    fn at(self, block: Block, value: Value, outcome: Check) -> Result<(), VerifyError> {
        outcome.map_err(|message| VerifyError {
            message,
            func: Some(self.id),
            block: Some(block),
            value: Some(value),
            source: self.func.source(value).or(self.func.source(self.func[block].terminator.inst)),
        })
    }

    fn value_name(self, value: Value) -> String {
        match &self.func.names.values[value] {
            Some(name) => format!("`%{name}`"),
            None if self.func.as_const(value).is_some() => "the constant".to_owned(),
            None => format!("`%{value}`"),
        }
    }

    fn block_name(self, block: Block) -> String {
        let name = self.func.names.blocks[block].as_ref();
        name.map_or_else(|| format!("`{block}`"), |name| format!("`{name}`"))
    }
}

/// Checks that everything which `item` mentions exists.
fn check_mentions(module: &Module, item: &impl Mentions) -> Check {
    let mut missing = None;
    item.visit_entities(&mut |space, index| {
        if index as usize >= module.count(space) {
            missing = Some((space, index));
        }
    });
    missing.map_or(Ok(()), |(space, index)| Err(format!("there is no {} {index}", kind(space))))
}

fn kind(space: Space) -> String {
    format!("{space:?}").to_lowercase()
}

/// An existing entity, as messages name it.
fn entity_name(module: &Module, space: Space, index: u32) -> String {
    match module.entity_name(space, index) {
        Some(name) => format!("{} `${name}`", kind(space)),
        None => format!("{} {index}", kind(space)),
    }
}

/// A type, with a defined type's name where it has one.
fn type_name(module: &Module, ty: Type) -> String {
    let spelled = ty.to_string();
    let defined = ty.reference().map(|ty| ty.heap).and_then(HeapType::defined);
    match defined.and_then(|id| Some((id, module.types.names[id].name.as_ref()?))) {
        Some((id, name)) => spelled.replace(&id.to_string(), &format!("${name}")),
        None => spelled,
    }
}

fn check_subtype(module: &Module, found: Type, wanted: Type, what: impl Fn() -> String) -> Check {
    require!(
        module.types.is_subtype(found, wanted),
        "{} has type {}, but {} is expected",
        what(),
        type_name(module, found),
        type_name(module, wanted)
    );
    Ok(())
}

/// Checks a type that a parameter, a variable, a field or a global has.
fn check_storable(module: &Module, ty: Type) -> Check {
    require!(ty != Type::TOKEN, "a token cannot be stored or passed");
    require!(ty != Type::NONE, "a value type is missing");
    check_mentions(module, &ty)
}

/// `1 operand`, `2 operands`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
