//! `irtool-bindgen MODULE FOLDER` does what the `wasm-bindgen` command would. It needs no
//! installing, and the lock file keeps it at the version that the module was compiled with.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let [module, folder] = &arguments[..] else { bail!("usage: irtool-bindgen MODULE FOLDER") };
    Bindgen::new().input_path(module).no_modules(true)?.generate(folder)
}
