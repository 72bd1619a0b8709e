//! Validation in two steps, so that function bodies can be checked in parallel.

use wasmparser::{
    FuncToValidate, FuncValidatorAllocations, FunctionBody, Parser, ValidPayload, Validator,
    ValidatorResources,
};

use crate::ir::Features;

/// A function body whose module has valid declarations.
pub struct UncheckedBody<'a> {
    context: FuncToValidate<ValidatorResources>,
    body: FunctionBody<'a>,
}

impl<'a> UncheckedBody<'a> {
    /// The function's index.
    pub fn index(&self) -> u32 {
        self.context.index
    }

    /// Validates the body. `scratch` saves allocations from one call to the next.
    pub fn validate(
        self,
        scratch: &mut FuncValidatorAllocations,
    ) -> wasmparser::Result<FunctionBody<'a>> {
        let mut validator = self.context.into_validator(std::mem::take(scratch));
        validator.validate(&self.body)?;
        *scratch = validator.into_allocations();
        Ok(self.body)
    }
}

/// Validates everything but the function bodies, and returns those.
pub fn validate_declarations(
    bytes: &[u8],
    features: Features,
) -> wasmparser::Result<Vec<UncheckedBody<'_>>> {
    let mut validator = Validator::new_with_features(features.for_validator());
    let mut parser = Parser::new(0);
    parser.set_features(features.for_validator());
    let mut bodies = Vec::new();
    for payload in parser.parse_all(bytes) {
        if let ValidPayload::Func(context, body) = validator.payload(&payload?)? {
            bodies.push(UncheckedBody { context, body });
        }
    }
    Ok(bodies)
}
