//! What the user sees while passes run: a progress bar, or the IR after each.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use irtool::Options;
use irtool::internal::{Observer, View, Viewer};
use irtool::ir::{FuncId, Function, Module};

use crate::flags::Probes;
use crate::host::{self, Stream};
use crate::{listing, report};

/// Runs `work` with the options, and with whatever observer the flags call for.
pub fn watch<T: Send>(
    mut options: Options,
    probes: &Probes,
    show_progress: bool,
    work: impl FnOnce(&Options) -> T + Send,
) -> Result<T> {
    probes.apply(&mut options)?;
    if probes.print_after_all {
        options.observer =
            Some(Arc::new(Printer { func: probes.func.clone(), views: probes.show.views.clone() }));
        if !host::IS_NATIVE {
            return Ok(work(&options));
        }
        // One thread, so that the listings come in the same order every time.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        return Ok(pool.install(|| work(&options)));
    }
    if !show_progress || !host::IS_NATIVE || !host::is_terminal(Stream::Error) {
        return Ok(work(&options));
    }
    let progress = Arc::new(Progress::default());
    options.observer = Some(progress.clone());
    Ok(std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || progress.draw_until(&ended));
        work(&options)
    }))
}

#[derive(Debug)]
struct Printer {
    func: Option<String>,
    views: Vec<View>,
}

impl Observer for Printer {
    fn changed_function(&self, pass: &str, module: &Module, id: FuncId, func: &Function) {
        if self.func.as_ref().is_none_or(|name| listing::is_called(module, id, name)) {
            let text = Viewer::new(module, &self.views).function(id, func);
            report::note(format_args!("; after {pass}\n{text}"));
        }
    }

    fn changed_module(&self, pass: &str, module: &Module) {
        match listing::module(module, self.func.as_deref(), &self.views) {
            Ok(text) => report::note(format_args!("; after {pass}\n{text}")),
            Err(error) => report::note(format_args!("; after {pass}: {error}\n")),
        }
    }
}

#[derive(Debug, Default)]
struct Progress(Mutex<State>);

#[derive(Clone, Debug, Default)]
struct State {
    step: String,
    done: f64,
    planned: usize,
}

impl Progress {
    /// A shorter run shows no bar.
    const DELAY: Duration = Duration::from_millis(700);
    const FRAME: Duration = Duration::from_millis(100);

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().expect("no update panics")
    }

    fn draw_until(&self, ended: &mpsc::Receiver<()>) {
        let still_running = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        if !still_running(Self::DELAY) {
            return;
        }
        let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}% {msg}");
        let style = style.expect("the template is well formed").progress_chars("=> ");
        let bar = ProgressBar::new(1000).with_style(style);
        while still_running(Self::FRAME) {
            let State { step, done, planned } = self.state().clone();
            // The back end is the one step more.
            bar.set_position((done / (planned + 1) as f64 * 1000.0) as u64);
            bar.set_message(step);
        }
        bar.finish_and_clear();
    }
}

impl Observer for Progress {
    fn planned(&self, passes: usize) {
        *self.state() = State { planned: passes, ..State::default() };
    }

    fn started(&self, name: &str) {
        self.state().step = name.to_owned();
    }

    fn advanced(&self, passes: f64) {
        self.state().done += passes;
    }
}
