//! Runs the user's test on a file, with a time limit.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use irtool::{Error, ErrorKind};
use tempfile::TempDir;

const SHELL: &str = if cfg!(unix) { "/bin/sh" } else { "sh" };
/// The time limit where the user gives none.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(120);
/// Without a limit from the user, later runs may take this many times as long as the first,
const SLOWDOWN: u32 = 10;
/// and in any case this long.
const LEAST_LIMIT: Duration = Duration::from_secs(5);
/// How many bytes of its output a failure shows.
const TAIL: i64 = 2000;

/// A shell command that is given a path, and passes by exiting with 0.
pub struct UserTest {
    command: String,
    folder: TempDir,
    /// Absent until the first run has set it.
    limit: Option<Duration>,
}

/// Why a run did not pass.
pub struct Failure {
    /// Such as "exits with 1".
    pub ending: String,
    /// The end of what it printed, indented.
    pub output: String,
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.filter(|it| !it.is_zero()).ok_or_else(|| "give a positive number of seconds".into())
}

/// Carries a failure of the tool through the library.
pub fn abort(error: anyhow::Error) -> Error {
    Error::new(ErrorKind::Usage, format!("{error:#}"))
}

impl UserTest {
    pub fn new(command: &str, limit: Option<Duration>) -> Result<UserTest> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        Ok(UserTest { command: command.to_owned(), folder, limit })
    }

    /// Runs it on a file with this extension and content.
    pub fn run(&mut self, extension: &str, content: &[u8]) -> Result<Option<Failure>> {
        let path = self.folder.path().join("candidate").with_extension(extension);
        std::fs::write(&path, content)
            .with_context(|| format!("cannot write {}", path.display()))?;
        let mut log = tempfile::tempfile_in(&self.folder)?;
        let mut shell = Command::new(SHELL);
        shell.arg("-c").arg(self.line(&path)?);
        shell.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);

        let (start, limit) = (Instant::now(), self.limit.unwrap_or(DEFAULT_LIMIT));
        let status =
            run_within(&mut shell, limit).with_context(|| format!("cannot run {SHELL}"))?;
        self.limit.get_or_insert((start.elapsed() * SLOWDOWN).max(LEAST_LIMIT));
        let ending = match status.map(|status| (status, status.code())) {
            Some((_, Some(0))) => return Ok(None),
            Some((_, Some(code))) => format!("exits with {code}"),
            Some((status, None)) => format!("ends with {status}"),
            None => format!("does not finish within {:.1} s (`--timeout`)", limit.as_secs_f64()),
        };
        let mut tail = Vec::new();
        log.seek(SeekFrom::End(-TAIL)).or_else(|_| log.seek(SeekFrom::Start(0)))?;
        log.take(TAIL as u64).read_to_end(&mut tail)?;
        let output = String::from_utf8_lossy(&tail).lines().map(|it| format!("\n  {it}")).collect();
        Ok(Some(Failure { ending, output }))
    }

    /// The command with the path in the place of each `{}`, or else at its end.
    fn line(&self, path: &Path) -> Result<String> {
        let path = path.to_str().context("the path of the temporary folder is not UTF-8")?;
        let path = shlex::try_quote(path)?;
        Ok(match self.command.contains("{}") {
            true => self.command.replace("{}", &path),
            false => format!("{} {path}", self.command.trim_end()),
        })
    }
}

/// The command's status, or `None` if it ran out of time.
fn run_within(command: &mut Command, limit: Duration) -> io::Result<Option<ExitStatus>> {
    #[cfg(unix)]
    let _group = ProcessGroup::around(command)?;
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep((start.elapsed() / 20).min(Duration::from_millis(50)));
    }
    child.kill()?;
    child.wait().map(|_| None)
}

/// A process group whose leader kills it once a pipe from irtool closes. So whatever a test starts
/// ends with the test, and with irtool however that ends.
#[cfg(unix)]
struct ProcessGroup(std::process::Child);

#[cfg(unix)]
impl ProcessGroup {
    fn around(command: &mut Command) -> io::Result<ProcessGroup> {
        use std::os::unix::process::CommandExt;
        let mut leader = Command::new(SHELL);
        leader.args(["-c", "read -r line; kill -s KILL -- -$$"]).stdin(Stdio::piped());
        let leader = leader.process_group(0).spawn()?;
        command.process_group(leader.id() as i32);
        Ok(ProcessGroup(leader))
    }
}

#[cfg(unix)]
impl Drop for ProcessGroup {
    /// Waiting closes the pipe.
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}
