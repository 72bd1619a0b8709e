//! Comparisons as one page that needs no script and no other file.

use anyhow::Result;
use irtool::internal::report::html::{self, bar, escape};

use super::code::{Line, Notation, Viewer};
use super::difference::Row;
use super::render::Measured;
use super::{Comparison, Measure};
use crate::statistics::grouped;

/// How many equal lines are shown around a difference.
const CONTEXT: usize = 3;
/// How many lines of one function are shown at most.
const MOST_LINES: usize = 1500;

pub fn page(measured: &[Measured<'_>], top: usize, notation: Notation) -> Result<String> {
    let mut body = String::new();
    for (comparison, measures) in measured {
        body += &section(comparison, measures, top, notation)?;
    }
    Ok(html::page("irtool compare", &body))
}

fn section(
    comparison: &Comparison,
    measures: &[Measure],
    top: usize,
    notation: Notation,
) -> Result<String> {
    let Comparison { file, difference, .. } = comparison;
    let labels = comparison.labels.each_ref().map(|label| escape(label));
    let sides = comparison.contest.as_ref().map_or(&comparison.labels, |contest| &contest.commands);
    let mut html = format!(
        "<section>\n<h1>{}</h1>\n<p>{} against {}. Lower is better, and the totals leave out \
         custom sections.</p>\n<div class=cards>\n{}</div>\n",
        escape(file),
        escape(&sides[0]),
        escape(&sides[1]),
        String::from_iter(measures.iter().map(|measure| card(measure, &labels))),
    );
    html += "<div class=charts>\n";
    html += &chart("Bytes by instruction", &labels, &difference.classes);
    html += &chart("Bytes by section", &labels, &difference.sections);
    html += "</div>\n";
    let viewer = Viewer::new(&comparison.profiles, notation)?;
    for side in 0..2 {
        let wins = difference.wins(side);
        html += &format!("<h2>Functions smaller in {}: {}</h2>\n", labels[side], wins.len());
        html.extend(wins.iter().take(top).map(|row| function(row, &labels, &viewer.align(row))));
    }
    html.extend(comparison.unmatched().map(|sentence| format!("<p>{}</p>\n", escape(&sentence))));
    Ok(html + "</section>\n")
}

fn card(measure: &Measure, labels: &[String; 2]) -> String {
    let longest = measure.sides.into_iter().chain(measure.input).fold(f64::MIN_POSITIVE, f64::max);
    let line = |class: &str, label: &str, amount: f64| {
        let (bar, amount) = (bar(class, amount / longest), measure.unit.show(amount));
        format!("<tr><th>{label}<td class=track>{bar}<td>{amount}")
    };
    let input = measure.input.map(|amount| line("input", "input", amount)).unwrap_or_default();
    let ours = line("ours", &labels[0], measure.sides[0]);
    let theirs = line("theirs", &labels[1], measure.sides[1]);
    let (name, change) = (measure.name, measure.change());
    format!("<div><h3>{name} <b>{change}</b></h3><table>{input}{ours}{theirs}</table></div>\n")
}

/// A bar for each row that differs, in the colour of the side that is smaller.
fn chart(heading: &str, [ours, theirs]: &[String; 2], rows: &[Row]) -> String {
    let widest = rows.iter().map(|row| row.excess().abs()).fold(1, i64::max);
    let lines = rows.iter().filter(|row| row.excess() != 0).map(|row| {
        let winner = if row.excess() < 0 { "ours" } else { "theirs" };
        let bar = bar(winner, row.excess().abs() as f64 / widest as f64);
        let ([ours, theirs], change) = (row.sizes.map(grouped), signed(row));
        let name = escape(&row.name);
        format!("<tr><th>{name}<td>{ours}<td>{theirs}<td>{change}<td class=track>{bar}\n")
    });
    let header = format!("<tr><th><td>{ours}<td>{theirs}<td>change<td>");
    let lines = String::from_iter(lines);
    format!("<div><h2>{heading}</h2><table><thead>{header}<tbody>\n{lines}</table></div>\n")
}

fn function(row: &Row, labels: &[String; 2], lines: &[Line]) -> String {
    let near_change = |at: usize| {
        lines[at.saturating_sub(CONTEXT)..lines.len().min(at + CONTEXT + 1)]
            .iter()
            .any(|l| l.differs)
    };
    let shown = (0..lines.len()).filter(|&at| at == 0 || near_change(at)).take(MOST_LINES);
    let gap = |count: usize| match count {
        0 => String::new(),
        _ => format!("<tr class=gap><td colspan=2>{} lines not shown\n", grouped(count)),
    };
    let (mut code, mut next) = (String::new(), 0);
    for at in shown {
        let [ours, theirs] = lines[at].sides.each_ref().map(|side| escape(side));
        let class = if lines[at].differs { " class=differs" } else { "" };
        code += &format!("{}<tr{class}><td>{ours}</td><td>{theirs}</td>\n", gap(at - next));
        next = at + 1;
    }
    code += &gap(lines.len() - next);
    let [ours, theirs] = row.sizes.map(grouped);
    format!(
        "<details><summary><code>{}</code><span>{ours} against {theirs} bytes</span><b>{}</b>\
         </summary><table class=code><tr><th>{}<th>{}\n{code}</table></details>\n",
        escape(&row.name),
        signed(row),
        labels[0],
        labels[1],
    )
}

fn signed(row: &Row) -> String {
    grouped(format!("{:+}", row.excess()))
}
