//! No bytes panic the lifter, and what it accepts is valid IR that lowers to a valid module.

#![no_main]

use irtool::{ErrorKind, Level, Options};

libfuzzer_sys::fuzz_target!(|sections: &[u8]| {
    let mut options = Options::new(Level::O0);
    options.verify_each = true;
    if let Err(error) = irtool::optimize(&[b"\0asm\x01\0\0\0", sections].concat(), &options) {
        assert_ne!(error.kind, ErrorKind::Internal, "{error}");
    }
});
