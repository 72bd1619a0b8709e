//! `irtool size`: where the bytes go.

use std::path::PathBuf;

use anyhow::Result;
use irtool::internal::report::size::{Chain, Group, Report, Row};
use irtool::internal::report::{grouped, share};
use irtool::internal::{brotli_size, checked_binary, gzip_size};
use serde_json::Value;

use crate::files::{self, Input};
use crate::statistics::table;
use crate::text::{Style, Text, cut};
use crate::writer;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A module or a component: .wasm, .wat or .ir, or - for standard input
    file: PathBuf,
    /// Show the chain that keeps this function, given by name, part of a name, export name or index
    #[arg(long, value_name = "NAME")]
    why: Option<String>,
    /// How many entries each list has
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Also give the size after gzip and after Brotli, which takes seconds for each megabyte
    #[arg(long, conflicts_with = "why")]
    compressed: bool,
    /// Print JSON, whose rows add up to the size of the binary
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page with a treemap
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

const EXAMPLES: &str = "\
A function retains its own bytes, and those of all that is reached only through it.

Examples:
  irtool size app.wasm
  irtool size app.wasm --why core::fmt::write
  irtool size app.wasm --html size.html";

/// Longer names are cut in tables.
const COLUMN: usize = 72;
/// How many of a function's other keepers are named.
const MOST_OTHERS: usize = 5;

pub fn run(args: Args) -> Result<()> {
    let input = Input::read(&args.file)?;
    let report = Report::of(&input.bytes).map_err(|error| input.blame(error))?;
    let why = args.why.as_ref().map(|name| report.why(name, args.top)).transpose()?;
    if let Some(path) = &args.html {
        writer::write(path, report.html(&input.name, args.top).as_bytes())?;
    }
    let print_json = |json: Value| writer::write("-".as_ref(), format!("{json:#}\n").as_bytes());
    let mut compressed = Vec::new();
    if args.compressed {
        let binary = checked_binary(&input.bytes).map_err(|error| input.blame(error))?;
        compressed = vec![("gzip", gzip_size(&binary)), ("Brotli", brotli_size(&binary))];
    }
    match (why, args.json) {
        _ if args.html.as_deref().is_some_and(files::is_stream) => Ok(()),
        (None, false) => writer::print(tables(&input.name, &report, &compressed, args.top)),
        (None, true) => {
            let mut json = report.json();
            for (name, bytes) in compressed {
                json[name.to_lowercase()] = bytes.into();
            }
            print_json(json)
        }
        (Some((chains, count)), false) => writer::print(explain(&report, &chains, count)),
        (Some((chains, _)), true) => print_json(chains.iter().map(Chain::json).collect()),
    }
}

fn tables(file: &str, report: &Report, compressed: &[(&str, usize)], top: usize) -> Text {
    // The share is that of the last size.
    let line = |name: &str, sizes: &[usize]| {
        let share = sizes.last().map(|&bytes| share(bytes, report.bytes));
        Vec::from_iter(
            [cut(name, COLUMN)].into_iter().chain(sizes.iter().map(grouped)).chain(share),
        )
    };
    let label = |row: &Row| match row.module.filter(|_| report.is_component) {
        Some(module) => format!("{module}: {}", row.name),
        None => row.name.clone(),
    };
    let mut parts = Vec::new();
    let mut list = |header: &[&str], mut lines: Vec<Vec<String>>, most: usize| {
        let hidden = lines.len().saturating_sub(most);
        lines.truncate(most);
        lines.extend((hidden > 0).then(|| vec![format!("and {} more", grouped(hidden))]));
        if !lines.is_empty() {
            lines.insert(0, header.iter().chain(&["share"]).map(|&it| it.into()).collect());
            parts.push(table(&lines));
        }
    };
    if report.is_component {
        let modules = report.modules().into_iter().enumerate();
        let lines = modules.map(|(module, bytes)| line(&module.to_string(), &[bytes]));
        list(&["core module", "bytes"], lines.collect(), usize::MAX);
    }
    let lines =
        |groups: Vec<Group<'_>>| groups.iter().map(|it| line(it.name, &[it.bytes])).collect();
    list(&["section", "bytes"], lines(report.sections()), usize::MAX);
    let namespaces = report.namespaces();
    if namespaces.len() > 1 {
        list(&["crate or namespace", "bytes"], lines(namespaces), top);
    }
    let largest = report.functions().map(|row| line(&label(row), &[row.bytes]));
    list(&["function", "bytes"], largest.collect(), top);
    let retainer = |row: &Row| line(&label(row), &[row.bytes, row.retained().unwrap_or(0)]);
    let retainers = report.retainers().into_iter().map(retainer);
    list(&["function, with what it retains", "bytes", "retained"], retainers.collect(), top);
    parts.extend(report.remarks().into_iter().map(|remark| remark + "\n"));

    let mut title = format!("{file}: {} bytes", grouped(report.bytes));
    title.extend(compressed.iter().map(|(name, size)| format!(", {} after {name}", grouped(size))));
    Text::default().paint(Style::Bold, &title).plain("\n\n").plain(&parts.join("\n"))
}

fn explain(report: &Report, chains: &[Chain], count: usize) -> Text {
    let whole = |name: &str| cut(name, usize::MAX);
    let mut text = Text::default();
    for (position, chain) in chains.iter().enumerate() {
        let mut lines = String::new();
        lines.extend(report.is_component.then(|| format!(", in core module {}", chain.module)));
        lines += &format!(": {} bytes, ", grouped(chain.bytes));
        lines += &match chain.retained {
            Some(retained) => format!("retains {}\n", grouped(retained)),
            None => "and nothing reaches it\n".to_owned(),
        };
        lines.extend(
            chain.links.iter().map(|it| format!("  {:9}  {}\n", it.relation, whole(&it.name))),
        );
        if !chain.others.is_empty() {
            lines += "it is also kept by\n";
            let (named, more) = chain.others.split_at(chain.others.len().min(MOST_OTHERS));
            lines.extend(named.iter().map(|name| format!("  {}\n", whole(name))));
            lines.extend((!more.is_empty()).then(|| format!("  and {} more\n", more.len())));
        }
        text = text.plain(if position > 0 { "\n" } else { "" });
        text = text.paint(Style::Bold, &whole(&chain.name)).plain(&lines);
    }
    match count - chains.len() {
        0 => text,
        more => text.plain(&format!("\nand {more} more that match; `--top` shows them\n")),
    }
}
