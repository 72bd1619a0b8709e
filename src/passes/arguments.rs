//! What the user tells single passes, as `KEY` or `KEY@VALUE`.

use crate::text::nearest;
use crate::{Error, ErrorKind};

/// The key of every argument.
const KEYS: &str = "asyncify-imports asyncify-ignore-imports asyncify-ignore-indirect \
    asyncify-removelist asyncify-addlist asyncify-onlylist asyncify-propagate-addlist \
    asyncify-asserts asyncify-verbose asyncify-memory asyncify-in-secondary-memory \
    asyncify-secondary-memory-size asyncify-relocatable asyncify-import-globals \
    asyncify-export-globals asyncify-ignore-unwind-from-catch \
    inline-always inline-copies inline-once inline-into max-func-params \
    post-emscripten-side-module remove-exports";

/// The arguments of a run.
#[derive(Clone, Debug, Default)]
pub struct Arguments(pub(crate) Vec<String>);

fn split(argument: &str) -> (&str, &str) {
    argument.split_once('@').unwrap_or((argument, ""))
}

impl Arguments {
    /// Fails unless some pass reads this argument.
    pub fn check(argument: &str) -> Result<(), Error> {
        let key = split(argument).0;
        if KEYS.split(' ').any(|known| known == key) {
            return Ok(());
        }
        let mut error = Error::new(ErrorKind::Usage, format!("unknown pass argument `{key}`"));
        error.help = nearest(key, KEYS.split(' ')).map(|near| format!("did you mean `{near}`?"));
        Err(error)
    }

    fn values(&self, key: &'static str) -> impl Iterator<Item = &str> {
        debug_assert!(Arguments::check(key).is_ok());
        self.0.iter().map(|it| split(it)).filter(move |it| it.0 == key).map(|it| it.1)
    }

    /// The last value given.
    pub(crate) fn text(&self, key: &'static str) -> Option<&str> {
        self.values(key).last()
    }

    pub(crate) fn has(&self, key: &'static str) -> bool {
        self.text(key).is_some()
    }

    pub(crate) fn number(&self, key: &'static str) -> Result<Option<u32>, Error> {
        let fail =
            |text| Error::new(ErrorKind::Usage, format!("`{key}` takes a number, not `{text}`"));
        self.text(key).map(|text| text.parse().map_err(|_| fail(text))).transpose()
    }

    /// The entries of all the lists given.
    pub(crate) fn list(&self, key: &'static str) -> Vec<&str> {
        let entries = self.values(key).flat_map(str::lines).flat_map(split_list);
        entries.map(str::trim).filter(|entry| !entry.is_empty()).collect()
    }
}

/// Splits at the commas outside brackets, so that a C++ name stays whole.
fn split_list(line: &str) -> Vec<&str> {
    let (mut entries, mut start, mut depth, mut in_operator) = (Vec::new(), 0, 0u32, false);
    for (at, character) in line.char_indices() {
        // The symbols of `operator<<` or `operator,` are part of a name.
        in_operator =
            "<>=-,".contains(character) && (in_operator || line[..at].ends_with("operator"));
        match character {
            _ if in_operator => {}
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => entries.push(&line[std::mem::replace(&mut start, at + 1)..at]),
            _ => {}
        }
    }
    entries.push(&line[start..]);
    entries
}

/// Whether `name` matches `pattern`, in which `*` stands for any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    middle.split('*').fold(between, |text, part| Some(text?.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names() {
        for (pattern, name) in [("f", "f"), ("*", ""), ("*<x>*", "a <x> b"), ("a*b*c", "abbc")] {
            assert!(matches(pattern, name), "{pattern} should match {name}");
        }
        for (pattern, name) in [("f", "ff"), ("a*a", "a"), ("*x", "xy"), ("a*c*b*d", "abcd")] {
            assert!(!matches(pattern, name), "{pattern} should not match {name}");
        }
    }

    #[test]
    fn lists_keep_the_commas_of_signatures() {
        let names = ["a", "f<int, char>(int, int)", "operator<<(A, B)", "T::operator->()", "b*"];
        let given = format!("asyncify-addlist@{},\r\n{}", names[..4].join(", "), names[4]);
        assert_eq!(Arguments(vec![given]).list("asyncify-addlist"), names);
    }
}
