//! The progress of a search whose length is not known.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::report;
use crate::text::escape;

/// A line on standard error that says what is going on, if that is a terminal.
#[derive(Clone)]
pub struct Status(Option<ProgressBar>);

impl Status {
    pub fn new(is_quiet: bool) -> Status {
        let style = ProgressStyle::with_template("[{elapsed}] {wide_msg}");
        let style = style.expect("the template is well formed");
        Status((!is_quiet).then(|| {
            let bar = ProgressBar::new_spinner().with_style(style);
            bar.enable_steady_tick(Duration::from_millis(250));
            bar.with_finish(ProgressFinish::AndClear)
        }))
    }

    pub fn show(&self, doing: &str) {
        self.0.iter().for_each(|bar| bar.set_message(escape(doing)));
    }

    /// Writes a line that stays, to a log as well.
    pub fn log(&self, line: &str) {
        self.0.iter().for_each(|bar| bar.suspend(|| report::note(line)));
    }

    pub fn finish(&self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}
