//! `--time-passes`, `--stats` and `--bisect-limit`, and how numbers and tables are written.

use irtool::internal::Statistics;
pub use irtool::internal::report::grouped;
use serde_json::json;

use crate::flags::Probes;
use crate::report;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatisticsFormat {
    Text,
    Json,
}

/// Writes to standard error whatever the flags asked for.
pub fn report(statistics: &Statistics, probes: &Probes) {
    match probes.stats {
        Some(StatisticsFormat::Json) => return report::note(format!("{:#}", as_json(statistics))),
        Some(StatisticsFormat::Text) => report::note(as_text(statistics, true)),
        None if probes.time_passes => report::note(as_text(statistics, false)),
        None => {}
    }
    if let Some(limit) = probes.bisect_limit {
        let steps = statistics.steps;
        report::note(match &statistics.last_step {
            Some(last) => format!("bisect: stopped after step {limit} of {steps}: {last}"),
            None => format!("bisect: ran {} of {steps} steps", limit.min(steps)),
        });
    }
}

fn as_text(statistics: &Statistics, with_bytes: bool) -> String {
    let total: f64 = statistics.passes.iter().map(|pass| pass.time.as_secs_f64()).sum();
    let header = ["pass", "ms", "share", "rewrites", "budget hits", "bytes saved"];
    let mut rows = vec![header.map(String::from).to_vec()];
    let unless_zero = |count: i64| if count == 0 { String::new() } else { grouped(count) };
    rows.extend(statistics.passes.iter().map(|pass| {
        vec![
            pass.name.to_owned(),
            format!("{:.1}", pass.time.as_secs_f64() * 1e3),
            format!("{:.1}%", pass.time.as_secs_f64() / total * 100.0),
            unless_zero(pass.rewrites as i64),
            unless_zero(pass.budget_hits as i64),
            unless_zero(pass.bytes_saved),
        ]
    }));
    rows.push(vec!["total".to_owned(), format!("{:.1}", total * 1e3)]);
    if !with_bytes {
        rows.iter_mut().for_each(|row| row.truncate(header.len() - 1));
    }
    let (written, kept) = (grouped(statistics.functions), grouped(statistics.functions_kept));
    table(&rows) + &format!("functions: {written} written, {kept} kept as they came")
}

fn as_json(statistics: &Statistics) -> serde_json::Value {
    let passes = statistics.passes.iter().map(|pass| {
        json!({
            "name": pass.name,
            "seconds": pass.time.as_secs_f64(),
            "rewrites": pass.rewrites,
            "bytes_saved": pass.bytes_saved,
            "budget_hits": pass.budget_hits,
        })
    });
    json!({
        "passes": Vec::from_iter(passes),
        "functions": statistics.functions,
        "functions_kept": statistics.functions_kept,
        "steps": statistics.steps,
        "last_step": statistics.last_step,
    })
}

/// Aligns the first column to the left, and the others to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") }
        });
        text += cells.collect::<String>().trim_end();
        text.push('\n');
    }
    text
}

pub fn percent_change(before: f64, after: f64) -> String {
    if before == 0.0 { String::new() } else { format!("{:+.1}%", (after / before - 1.0) * 100.0) }
}
