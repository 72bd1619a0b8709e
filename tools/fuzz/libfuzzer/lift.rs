//! No bytes panic the lifter, and what it accepts is valid IR that lowers to a valid module.

#![no_main]

use irtool::{ErrorKind, Level, Options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Every input gets the header, so that no mutation is wasted on text.
    const HEADER: &[u8] = b"\0asm\x01\0\0\0";
    let sections = bytes.strip_prefix(HEADER).unwrap_or(bytes);
    let mut options = Options::new(Level::O0);
    options.verify_each = true;
    if let Err(error) = irtool::optimize(&[HEADER, sections].concat(), &options) {
        assert_ne!(error.kind, ErrorKind::Internal, "{error}");
    }
});
