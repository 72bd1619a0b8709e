//! Comparisons as text and as JSON.

use serde_json::{Map, Value, json};

use super::code::Line;
use super::difference::Row;
use super::{Comparison, Measure, Unit};
use crate::statistics::{grouped, percent_change, table};
use crate::text::{Style, Text, cut};

pub type Measured<'a> = (&'a Comparison, Vec<Measure>);

/// Longer names and lines of code are cut, so that two columns fit a wide terminal.
const COLUMN: usize = 64;

impl Unit {
    pub fn show(self, amount: f64) -> String {
        match self {
            Unit::Bytes => grouped(amount as u64),
            Unit::Seconds => format!("{amount:.2} s"),
            Unit::Memory => format!("{:.0} MB", amount / 1e6),
        }
    }
}

impl Measure {
    /// The first side, relative to the second.
    pub fn change(&self) -> String {
        percent_change(self.sides[1], self.sides[0])
    }
}

impl Comparison {
    /// A sentence for each side that has functions of its own.
    pub fn unmatched(&self) -> impl Iterator<Item = String> {
        (0..2).filter_map(|side| {
            let (count, bytes) = self.difference.only_in(side);
            let (label, bytes) = (&self.labels[side], grouped(bytes));
            (count > 0).then(|| format!("functions only in {label}: {count}, of {bytes} bytes"))
        })
    }
}

pub fn text(measured: &[Measured<'_>], top: usize) -> Text {
    let mut text = Text::default();
    for (index, (comparison, measures)) in measured.iter().enumerate() {
        let Comparison { labels, difference, .. } = comparison;
        text =
            text.plain(if index > 0 { "\n" } else { "" }).paint(Style::Bold, &comparison.title());
        let mut parts = vec!["\n".to_owned()];
        parts.push(totals(comparison, measures));
        parts.push(breakdown("section", labels, &difference.sections));
        parts.push(breakdown("instructions", labels, &difference.classes));
        for side in [1, 0] {
            let wins = difference.wins(side);
            let heading = format!("functions smaller in {}: {}", labels[side], wins.len());
            parts.push(breakdown(&heading, labels, wins.into_iter().take(top)));
        }
        parts.push(comparison.unmatched().map(|sentence| sentence + "\n").collect());
        parts.retain(|part| !part.is_empty());
        text = text.plain(&parts.join("\n"));
    }
    if measured.len() > 1 { text.plain("\n").plain(&means(measured)) } else { text }
}

fn totals(comparison: &Comparison, measures: &[Measure]) -> String {
    let [ours, theirs] = &comparison.labels;
    let mut rows = vec![["", "input", ours, theirs, "change"].map(String::from).to_vec()];
    rows.extend(measures.iter().map(|measure| {
        let [ours, theirs] = measure.sides.map(|amount| measure.unit.show(amount));
        let input = measure.input.map(|amount| measure.unit.show(amount)).unwrap_or_default();
        vec![measure.name.to_owned(), input, ours, theirs, measure.change()]
    }));
    if comparison.contest.is_none() {
        rows.iter_mut().for_each(|row| drop(row.remove(1)));
    }
    table(&rows)
}

/// A table of the rows that differ, or nothing if none does.
fn breakdown<'a>(
    heading: &str,
    [ours, theirs]: &[String; 2],
    rows: impl IntoIterator<Item = &'a Row>,
) -> String {
    let mut lines = vec![[heading, ours, theirs, "change"].map(String::from).to_vec()];
    lines.extend(rows.into_iter().filter(|row| row.excess() != 0).map(|row| {
        let [ours, theirs] = row.sizes.map(grouped);
        vec![cut(&row.name, COLUMN), ours, theirs, grouped(format!("{:+}", row.excess()))]
    }));
    if lines.len() > 1 { table(&lines) } else { String::new() }
}

fn means(measured: &[Measured<'_>]) -> String {
    let mut rows =
        vec![vec![format!("geometric mean of {} files", measured.len()), "change".into()]];
    for (position, measure) in measured[0].1.iter().enumerate() {
        let pairs = measured.iter().map(|(_, measures)| measures[position].sides);
        let logs = pairs.map(|[ours, theirs]| (ours / theirs).ln()).filter(|log| log.is_finite());
        let logs: Vec<f64> = logs.collect();
        let mean = (logs.iter().sum::<f64>() / logs.len().max(1) as f64).exp();
        rows.push(vec![measure.name.to_owned(), percent_change(1.0, mean)]);
    }
    table(&rows)
}

pub fn side_by_side(labels: &[String; 2], function: &Row, lines: &[Line]) -> Text {
    let [ours, theirs] = [0, 1].map(|side| match function.bodies[side] {
        Some(_) => format!("{}: {} bytes", labels[side], grouped(function.sizes[side])),
        None => format!("{}: no such function", labels[side]),
    });
    let widths = lines.iter().map(|line| line.sides[0].chars().count().min(COLUMN));
    let width = widths.fold(ours.chars().count(), usize::max);
    let mut text = Text::default().paint(Style::Bold, &format!("{ours:width$}   {theirs}"));
    for Line { sides: [ours, theirs], differs } in lines {
        let (ours, theirs) = (format!("{:width$}", cut(ours, COLUMN)), cut(theirs, COLUMN));
        text = text.plain("\n");
        text = match differs {
            true if theirs.is_empty() => text.paint(Style::Green, &ours).plain(" |"),
            true => text.paint(Style::Green, &ours).plain(" | ").paint(Style::Red, &theirs),
            false => text.plain(format!("{ours}   {theirs}").trim_end()),
        };
    }
    text.plain("\n")
}

pub fn json(measured: &[Measured<'_>]) -> Value {
    let files = measured.iter().map(|(comparison, measures)| {
        let figures = |of: &dyn Fn(&Measure) -> Option<f64>| {
            let entry = |measure: &Measure| match measure.unit {
                Unit::Seconds => Some((measure.key.to_owned(), json!(of(measure)?))),
                _ => Some((measure.key.to_owned(), json!(of(measure)? as u64))),
            };
            Map::from_iter(measures.iter().filter_map(entry))
        };
        let side = |side: usize| {
            let mut entries = figures(&|measure| Some(measure.sides[side]));
            entries.insert("label".into(), json!(comparison.labels[side]));
            let command = comparison.contest.as_ref().map(|contest| &contest.commands[side]);
            entries.insert("command".into(), json!(command));
            entries
        };
        let rows = |rows: &[Row]| {
            let row =
                |row: &Row| json!({"name": row.name, "ours": row.sizes[0], "theirs": row.sizes[1]});
            Vec::from_iter(rows.iter().map(row))
        };
        json!({
            "file": comparison.file,
            "input": comparison.contest.as_ref().map(|_| figures(&|measure| measure.input)),
            "ours": side(0),
            "theirs": side(1),
            "sections": rows(&comparison.difference.sections),
            "instructions": rows(&comparison.difference.classes),
            "functions": rows(&comparison.difference.functions),
        })
    });
    files.collect()
}
