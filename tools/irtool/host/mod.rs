//! All that the command asks of its surroundings: an operating system, or JavaScript on wasm32.
//!
//! A command that goes past this module, to start a process or to walk a folder, first calls
//! [`require_native`].

#[cfg_attr(target_family = "wasm", path = "javascript.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod system;

pub use system::*;

#[derive(Clone, Copy)]
pub enum Stream {
    Output = 1,
    Error = 2,
}

/// Whether there are processes, threads and a whole file system.
pub const IS_NATIVE: bool = cfg!(not(target_family = "wasm"));

/// Inlined, so that the code after it is left out of the wasm32 build.
#[inline(always)]
pub fn require_native(what: &str) -> anyhow::Result<()> {
    if IS_NATIVE { Ok(()) } else { Err(needs_native(what)) }
}

pub fn needs_native(what: &str) -> anyhow::Error {
    let error = irtool::Error::new(
        irtool::ErrorKind::Usage,
        format!("{what} needs the native build of irtool"),
    );
    error.with_help("`cargo install --locked --path .` in irtool's source installs it").into()
}
