//! Finds the features that a module's declarations need, by asking the validator.

use crate::ir::Features;
use crate::validate::validate_declarations;

/// Adds to `features` what the declarations of a valid module need besides.
pub fn complete(bytes: &[u8], features: Features) -> Features {
    let fault = |features| {
        let error = validate_declarations(bytes, features).err()?;
        Some((error.offset(), error.message().to_owned()))
    };
    let mut features = features.with_prerequisites();
    let mut current = fault(features);
    while current.is_some() {
        // Simpler features are named first, so the first one that helps is the least that does.
        // Legacy exceptions would help by bringing tags along, but only code can need them.
        let named = Features::NAMED.iter().filter(|named| named.0 != Features::LEGACY_EXCEPTIONS);
        let candidates = named.map(|named| (features | named.0).with_prerequisites());
        let mut tried =
            candidates.filter(|&wider| wider != features).map(|wider| (wider, fault(wider)));
        let Some(progress) = tried.find(|(_, outcome)| *outcome != current) else { break };
        (features, current) = progress;
    }
    features
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_does_not_need_legacy_exceptions() {
        let binary = wat::parse_str("(module (tag))").unwrap();
        assert_eq!(complete(&binary, Features::MVP), Features::EXCEPTIONS);
    }
}
