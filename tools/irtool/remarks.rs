//! `--remarks`: the flags, and the report as text or JSON.

use std::path::PathBuf;

use anyhow::Result;
use irtool::find_pass;
use irtool::internal::{Remark, RemarkFilter};
use serde_json::{Map, Value, json};

use crate::files::Input;
use crate::statistics::StatisticsFormat;
use crate::text::escape;
use crate::{report, writer};

#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "remarking")]
pub struct Args {
    /// Say what these passes, or all, did where, and why they refused the rest
    #[arg(long, value_name = "PASS", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    remarks: Option<Vec<String>>,
    /// How to write the remarks [default: text]
    #[arg(long, value_name = "FORMAT", requires = "remarks")]
    remarks_format: Option<StatisticsFormat>,
    /// Write them here, not to standard error
    #[arg(long, value_name = "FILE", requires = "remarks")]
    remarks_output: Option<PathBuf>,
}

impl Args {
    pub fn are_wanted(&self) -> bool {
        self.remarks.is_some()
    }

    /// Whether standard error is to hold nothing but JSON.
    pub fn claim_stderr(&self) -> bool {
        self.remarks_format == Some(StatisticsFormat::Json) && self.remarks_output.is_none()
    }

    pub fn filter(&self, func: Option<String>) -> Result<Option<RemarkFilter>> {
        let Some(names) = &self.remarks else { return Ok(None) };
        let passes = names.iter().map(|name| find_pass(name).map(|pass| pass.name));
        Ok(Some(RemarkFilter { passes: passes.collect::<Result<_, _>>()?, func }))
    }

    pub fn report(&self, input: &Input, remarks: &[Remark]) -> Result<()> {
        if !self.are_wanted() {
            return Ok(());
        }
        let places = Places::new(input);
        let text = if self.remarks_format == Some(StatisticsFormat::Json) {
            let rows = remarks.iter().map(|remark| format!("\n{}", places.json(remark)));
            format!("[{}\n]\n", Vec::from_iter(rows).join(","))
        } else {
            escape(&String::from_iter(remarks.iter().map(|remark| places.line(remark))))
        };
        match &self.remarks_output {
            Some(path) => writer::write(path, text.as_bytes())?,
            None => report::verbatim(&text),
        }
        Ok(())
    }
}

/// Turns offsets in an input into lines and columns, if it is text.
struct Places<'a> {
    input: &'a Input,
    line_starts: Option<Vec<usize>>,
}

impl Places<'_> {
    fn new(input: &Input) -> Places<'_> {
        let first = if input.bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let later = (1..).zip(input.bytes.iter()).filter(|it| *it.1 == b'\n').map(|it| it.0);
        let starts = || [first].into_iter().chain(later).collect();
        Places { input, line_starts: (!input.is_binary()).then(starts) }
    }

    /// The line, and the column in bytes. Both count from 1.
    fn position(&self, remark: &Remark) -> Option<(usize, usize)> {
        let (starts, offset) = (self.line_starts.as_ref()?, remark.source? as usize);
        let line = starts.partition_point(|&start| start <= offset);
        Some((line, offset - starts[line.checked_sub(1)?] + 1))
    }

    fn line(&self, remark: &Remark) -> String {
        let place = match (self.position(remark), remark.source) {
            (Some((line, column)), _) => format!(":{line}:{column}"),
            (None, Some(offset)) => format!(":{offset:#x}"),
            (None, None) => String::new(),
        };
        // A name may hold a line break.
        format!("{}{place}: {remark}", self.input.name).replace('\n', "\\n") + "\n"
    }

    fn json(&self, remark: &Remark) -> Value {
        let numbers = remark.numbers.iter().map(|(key, number)| (key.clone(), json!(number)));
        let (line, column) = self.position(remark).unzip();
        json!({
            "pass": remark.pass,
            "outcome": remark.outcome(),
            "name": remark.name,
            "function": remark.func,
            "offset": remark.source,
            "line": line,
            "column": column,
            "message": remark.message,
            "numbers": Map::from_iter(numbers),
        })
    }
}
