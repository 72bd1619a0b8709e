//! No text panics the parser or the verifier, and what they accept prints as text that reads back.

#![no_main]

use irtool::analysis::verify_module;
use irtool::internal::parse;
use irtool::print_ir as print;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(module) = parse(text) else { return };
    if verify_module(&module).is_ok() {
        let printed = print(&module);
        let again = parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
        assert_eq!(print(&again), printed);
    }
});
