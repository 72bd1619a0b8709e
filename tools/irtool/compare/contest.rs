//! Runs irtool and wasm-opt on the same bytes, each as a process of its own, and measures them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use irtool::internal::keeping_customs;
use irtool::ir::Module;
use wasm_encoder::{NameMap, NameSection, Section};

use crate::wasm_opt;

const HOW_TO_GET_IT: &str = "install Binaryen (`apt install binaryen`, `brew install binaryen` or \
                             `npm install -g binaryen`), or give `--wasm-opt PATH`";

/// What a run took.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: f64,
}

impl Cost {
    /// Adds a run that came after the others.
    pub fn add(&mut self, run: Cost) {
        self.seconds += run.seconds;
        self.cpu_seconds += run.cpu_seconds;
        self.peak_bytes = self.peak_bytes.max(run.peak_bytes);
    }
}

/// Binaryen's optimizer.
pub struct Binaryen {
    pub path: PathBuf,
    pub version: String,
    help: String,
}

impl Binaryen {
    /// The `wasm-opt` at `path`, or else the first on PATH that is not irtool under that name.
    pub fn find(path: Option<&Path>) -> Result<Binaryen> {
        let name = format!("wasm-opt{}", std::env::consts::EXE_SUFFIX);
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let on_path = std::env::split_paths(&folders).map(|folder| folder.join(&name));
        let candidates = match path {
            Some(path) => vec![path.to_owned()],
            None => on_path.filter(|path| path.is_file()).collect(),
        };
        for path in &candidates {
            let ask = |flag| {
                let output = Command::new(path).arg(flag).stdin(Stdio::null()).output();
                let output = output.with_context(|| format!("cannot run {}", path.display()))?;
                anyhow::Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
            };
            let version = ask("--version")?;
            if !version.contains("irtool") {
                return Ok(Binaryen { path: path.clone(), version, help: ask("--help")? });
            }
        }
        match candidates.first() {
            Some(path) => bail!("{} is irtool itself; {HOW_TO_GET_IT}", path.display()),
            None => bail!("there is no wasm-opt on PATH; {HOW_TO_GET_IT}"),
        }
    }

    /// The flags that let it read `module`, as far as this version has them.
    pub fn feature_flags(&self, module: &Module) -> Vec<String> {
        let names = module.features.names().map(wasm_opt::binaryen_feature);
        let flags = names.map(|name| format!("--enable-{name}"));
        flags.filter(|flag| self.help.split_whitespace().any(|word| word == flag)).collect()
    }
}

/// The module as both tools get it: with no DWARF, which makes wasm-opt skip passes, and with a
/// distinct name for every function, by which the outputs are matched.
pub fn prepare(binary: &[u8], module: &Module) -> Vec<u8> {
    let mut bytes = keeping_customs(binary, |name| name != "name" && !name.starts_with(".debug"));
    let (mut functions, mut globals, mut taken) = (NameMap::new(), NameMap::new(), HashSet::new());
    for (id, func) in &module.funcs {
        let index = id.as_u32();
        let export = || {
            let mut exports = module.exports.iter().filter(|e| e.space == irtool::ir::Space::Func);
            exports.find(|export| export.index == index).map(|export| export.name.clone())
        };
        let name = func.name.clone().or_else(export).filter(|name| taken.insert(name.clone()));
        functions.append(index, &name.unwrap_or_else(|| format!("func.{index}")));
    }
    for (id, global) in &module.globals {
        global.name.iter().for_each(|name| globals.append(id.as_u32(), name));
    }
    let mut names = NameSection::new();
    names.functions(&functions);
    names.globals(&globals);
    names.append_to(&mut bytes);
    bytes
}

/// Runs `program ARGS -g IN -o OUT`, and returns the output.
pub fn run(program: &Path, args: &[String], input: &[u8]) -> Result<(Vec<u8>, Cost)> {
    let folder = tempfile::tempdir()?;
    let [from, to] = ["in.wasm", "out.wasm"].map(|name| folder.path().join(name));
    std::fs::write(&from, input)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["measure", "--"]).arg(program).args(args).arg("-g").arg(from).arg("-o").arg(&to);
    let result = command.stdin(Stdio::null()).output()?;
    let line = format!("{} {}", program.display(), args.join(" "));
    let messages = String::from_utf8_lossy(&result.stderr);
    ensure!(result.status.success(), "`{line}` failed:\n{}", messages.trim_end());
    let [seconds, cpu_seconds, peak_bytes] = serde_json::from_slice(&result.stdout)?;
    let output = std::fs::read(&to).with_context(|| format!("`{line}` wrote no output"))?;
    Ok((output, Cost { seconds, cpu_seconds, peak_bytes }))
}

/// `irtool measure`: runs a command and prints its [`Cost`]. A child's peak memory starts from its
/// parent's, so the parent has to be a fresh, small process.
#[cfg(not(target_family = "wasm"))]
pub fn measure(command: &[std::ffi::OsString]) -> Result<bool> {
    use wait4::Wait4;

    let start = std::time::Instant::now();
    let mut child = Command::new(&command[0]).args(&command[1..]).stdout(Stdio::null()).spawn()?;
    let end = child.wait4()?;
    let cpu = end.rusage.utime + end.rusage.stime;
    let cost = [start.elapsed().as_secs_f64(), cpu.as_secs_f64(), end.rusage.maxrss as f64];
    crate::writer::print(serde_json::to_string(&cost)?)?;
    Ok(end.status.success())
}
