//! Runs WebAssembly on Node, which has legacy exceptions and compiles far faster than wasmtime.
//!
//! One process serves many modules. `server.mjs` describes the commands.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// A batch that takes longer is held to be an endless loop.
pub const TIME_LIMIT: Duration = Duration::from_secs(5);

/// A running Node process. It ends when this is dropped.
pub struct Node {
    process: Child,
    replies: Receiver<String>,
}

impl Node {
    /// Starts the `node` on `PATH`, which must be version 24 or later.
    pub fn start() -> io::Result<Node> {
        let mut process = Command::new("node")
            .args(["--experimental-wasm-exnref", "--liftoff-only", "--single-threaded"])
            // Modules are so short-lived that guard pages cost more than bounds checks.
            .arg("--disable-wasm-trap-handler")
            .args(["--input-type=module", "--eval", include_str!("server.mjs")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut node = Node { process, replies };
        node.send("reset")?;
        node.replies.recv().map_err(|_| io::Error::other("Node has stopped"))?;
        Ok(node)
    }

    fn send(&mut self, batch: &str) -> io::Result<()> {
        let requests = self.process.stdin.as_mut().expect("it is piped");
        requests.write_all(format!("{batch}\n").as_bytes())
    }

    /// Runs the commands in order, and returns a reply to each. If they do not end, each reply is
    /// `timeout` and Node starts afresh.
    pub fn run(&mut self, commands: &[String]) -> io::Result<Vec<String>> {
        self.send(&commands.join("\t"))?;
        match self.replies.recv_timeout(TIME_LIMIT) {
            Ok(line) => Ok(line.split('\t').map(str::to_owned).collect()),
            Err(RecvTimeoutError::Disconnected) => Err(io::Error::other("Node has stopped")),
            Err(RecvTimeoutError::Timeout) => {
                self.process.kill()?;
                *self = Node::start()?;
                Ok(vec!["timeout".to_owned(); commands.len()])
            }
        }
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
    let digits = bytes.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
