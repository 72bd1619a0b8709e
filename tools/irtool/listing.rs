//! IR as text: a module, one function of it, or a difference.

use irtool::internal::{View, Viewer, nearest};
use irtool::ir::{FuncId, Function, Module, Space};
use irtool::{Error, ErrorKind};
use similar::{ChangeTag, TextDiff};

use crate::text::{Style, Text};

/// The whole module, or only the function `func`, with the comments of `views`.
pub fn module(module: &Module, func: Option<&str>, views: &[View]) -> Result<String, Error> {
    let viewer = Viewer::new(module, views);
    match func {
        None => Ok(viewer.module()),
        Some(_) => each_body(module, func, |id, body| viewer.function(id, body)),
    }
}

pub fn function(module: &Module, id: FuncId, body: &Function) -> String {
    irtool::internal::print_function(module, id, body)
}

/// What `show` makes of every function with a body, or only of `func`.
pub fn each_body(
    module: &Module,
    func: Option<&str>,
    show: impl Fn(FuncId, &Function) -> String,
) -> Result<String, Error> {
    let wanted = func.map(|name| find_function(module, name)).transpose()?;
    let bodies = module.bodies().filter(|(id, _)| wanted.is_none_or(|wanted| wanted == *id));
    Ok(Vec::from_iter(bodies.map(|(id, body)| show(id, body))).join("\n"))
}

/// Whether `name` is a function's debug name, one of its export names or its index.
pub fn is_called(module: &Module, id: FuncId, name: &str) -> bool {
    let name = name.strip_prefix('$').unwrap_or(name);
    let mut exports = module.exports.iter().filter(|export| export.space == Space::Func);
    module.func_label(id) == name
        || name.parse() == Ok(id.as_u32())
        || exports.any(|export| export.index == id.as_u32() && export.name == name)
}

pub fn find_function(module: &Module, name: &str) -> Result<FuncId, Error> {
    let usage = |message| Error::new(ErrorKind::Usage, message);
    let by_label = module.funcs.keys().find(|&id| module.func_label(id) == name);
    match by_label.or_else(|| module.funcs.keys().find(|&id| is_called(module, id, name))) {
        Some(id) if module.funcs[id].body.is_some() => Ok(id),
        Some(_) => Err(usage(format!("function `{name}` is an import, so it has no body"))),
        None => {
            let labels = module.bodies().map(|(id, _)| module.func_label(id));
            let exports = module.exports.iter().filter(|export| export.space == Space::Func);
            let names = Vec::from_iter(labels.chain(exports.map(|export| export.name.clone())));
            let near = nearest(name, names.iter().map(String::as_str));
            let mut error = usage(format!("there is no function `{name}`"));
            error.help = near.map(|near| format!("did you mean `{near}`?"));
            Err(error)
        }
    }
}

/// Adds a unified diff to `text`, or nothing if nothing changed.
pub fn diff(mut text: Text, before: &str, after: &str) -> Text {
    for (index, hunk) in TextDiff::from_lines(before, after).unified_diff().iter_hunks().enumerate()
    {
        if index == 0 {
            text = text.plain("--- before\n+++ after\n");
        }
        text = text.paint(Style::Bold, &hunk.header().to_string()).plain("\n");
        for change in hunk.iter_changes() {
            let line = format!("{}{}", change.tag(), change.value().trim_end_matches('\n'));
            text = match change.tag() {
                ChangeTag::Equal => text.plain(&line),
                ChangeTag::Delete => text.paint(Style::Red, &line),
                ChangeTag::Insert => text.paint(Style::Green, &line),
            }
            .plain("\n");
        }
    }
    text
}
