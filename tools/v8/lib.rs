//! Runs WebAssembly on Node, which has legacy exceptions and compiles far faster than wasmtime.
//!
//! One process serves many modules. `server.mjs` describes the commands.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// A running Node process. It ends when this is dropped.
pub struct Node {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Node {
    /// Starts the `node` on `PATH`, which must be version 24 or later.
    pub fn start() -> io::Result<Node> {
        let mut process = Command::new("node")
            .args(["--experimental-wasm-exnref", "--liftoff-only", "--single-threaded"])
            .args(["--input-type=module", "--eval", include_str!("server.mjs")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut node = Node { process, replies };
        node.run(&["reset".to_owned()])?;
        Ok(node)
    }

    /// Runs the commands in order, and returns a reply to each.
    pub fn run(&mut self, commands: &[String]) -> io::Result<Vec<String>> {
        let requests = self.process.stdin.as_mut().expect("it is piped");
        requests.write_all((commands.join("\t") + "\n").as_bytes())?;
        let mut line = String::new();
        if self.replies.read_line(&mut line)? == 0 {
            return Err(io::Error::other("Node has stopped"));
        }
        Ok(line.trim_end_matches('\n').split('\t').map(str::to_owned).collect())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // `wait` closes the input, at whose end the server returns.
        _ = self.process.wait();
    }
}

/// How modules and names are written in a command.
pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().fold(String::new(), |mut text, byte| {
        _ = write!(text, "{byte:02x}");
        text
    })
}
