//! The size report as a page.

use super::{Group, Report, Row};
use crate::report::html::{self, bar, escape};
use crate::report::{grouped, share};

impl Report {
    /// A self-contained page, whose lists of functions and of namespaces have `top` entries.
    pub fn html(&self, file: &str, top: usize) -> String {
        let mut body = format!(
            "<h1>{}</h1>\n<p>{} bytes. Point at a tile for its name and size.</p>\n{}",
            escape(file),
            grouped(self.bytes),
            self.treemap(),
        );
        body.extend(self.remarks().iter().map(|remark| format!("<p>{}</p>\n", escape(remark))));
        let sections = self.sections().into_iter().map(|it| (it.name, vec![it.bytes]));
        body += &self.table("Sections", &["bytes"], sections);
        let namespaces = self.namespaces();
        if namespaces.len() > 1 {
            body += "<h2>Crates and namespaces</h2>\n";
            body.extend(namespaces.iter().take(top).map(|namespace| self.details(namespace)));
        }
        let largest = self.functions().take(top).map(|row| (&*row.name, vec![row.bytes]));
        body += &self.table("Largest functions", &["bytes"], largest);
        let sizes = |row: &Row| vec![row.bytes, row.retained().unwrap_or(0)];
        let retainers = self.retainers().into_iter().take(top).map(|row| (&*row.name, sizes(row)));
        body += &self.table("Functions that retain most", &["bytes", "retained"], retainers);
        html::page(&format!("irtool size: {file}"), &body)
    }

    /// The share and the bar are those of the last column.
    fn table<'a>(
        &self,
        heading: &str,
        columns: &[&str],
        rows: impl Iterator<Item = (&'a str, Vec<usize>)>,
    ) -> String {
        let lines = String::from_iter(rows.map(|(name, sizes)| {
            let (name, last) = (escape(name), sizes[sizes.len() - 1]);
            let cells = Vec::from_iter(sizes.iter().map(grouped)).join("<td>");
            let (share, bar) = (share(last, self.bytes), self.bar(last));
            format!("<tr><th title='{name}'>{name}<td>{cells}<td>{share}<td class=track>{bar}\n")
        }));
        if lines.is_empty() {
            return lines;
        }
        let header = format!("<tr><th><td>{}<td>share<td class=track>", columns.join("<td>"));
        format!("<h2>{heading}</h2>\n<table class=names><thead>{header}<tbody>\n{lines}</table>\n")
    }

    fn details(&self, namespace: &Group<'_>) -> String {
        format!(
            "<details><summary><code>{}</code><span>{} bytes</span><b>{}</b></summary>\n{}</details>\n",
            escape(namespace.name),
            grouped(namespace.bytes),
            share(namespace.bytes, self.bytes),
            self.treemap_of(namespace),
        )
    }

    fn bar(&self, bytes: usize) -> String {
        bar("ours", bytes as f64 / self.bytes as f64)
    }
}
