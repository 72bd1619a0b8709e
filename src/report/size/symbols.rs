//! The names of functions as their authors wrote them.

use std::fmt::{self, Write};

/// A C++ symbol can stand for exponentially long text. One that passes this stays mangled.
const LONGEST_NAME: usize = 16 << 10;

/// What compilers append to the name of a copy, after a dot.
const CLONE_SUFFIXES: [&str; 6] = ["llvm", "part", "cold", "constprop", "isra", "specialized"];

/// A Rust or C++ symbol, demangled and without hashes. Any other stays as it is.
pub fn demangle(symbol: &str) -> String {
    let remangled = remangle(symbol);
    let rust = rustc_demangle::try_demangle(remangled.as_deref().unwrap_or(symbol)).ok();
    let rust = rust.map(|name| format!("{name:#}"));
    rust.or_else(|| demangle_cpp(symbol)).unwrap_or_else(|| symbol.to_owned())
}

/// Undoes what a linker makes of a Rust symbol that it takes for C++: `a$LT$T$GT$::f::h0123…`.
fn remangle(symbol: &str) -> Option<String> {
    let hash = symbol.rsplit_once("::h")?.1;
    let parts = symbol.split("::").map(|part| format!("{}{part}", part.len()));
    (hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
        .then(|| format!("_ZN{}E", String::from_iter(parts)))
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
        }
    }
    // Without the prefix, `f` would be the type `float`.
    let parsed = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
    let mut name = Bounded(String::new());
    parsed.structured_demangle(&mut name, &Default::default()).ok().map(|()| name.0)
}

/// The crate, package, or outermost namespace or class in a demangled name.
pub fn namespace(name: &str) -> Option<String> {
    // `<T as Trait>::f` goes with the first path in it: the type's, or else the trait's.
    if name.starts_with('<') {
        let first = name.split_once("::")?.0.rsplit(|c| !is_in_word(c)).next();
        return first.filter(|first| !first.is_empty()).map(String::from);
    }
    let path = path(name)?;
    let is_clone = |rest: &str| {
        let suffix = rest.split('.').next().unwrap_or(rest);
        CLONE_SUFFIXES.contains(&suffix) || suffix.starts_with(|c: char| c.is_ascii_digit())
    };
    let (space, _) = (path.split_once("::").or_else(|| path.rsplit_once('/')))
        .or_else(|| path.split_once('.').filter(|(_, rest)| !is_clone(rest)))?;
    (!space.is_empty()).then(|| space.trim_end_matches('(').to_owned())
}

/// The last part of a demangled name, for where there is little room.
pub fn short(name: &str) -> String {
    let last = |path: String| {
        let mut parts = path.rsplit([':', '.', '/', '(']);
        parts
            .find(|part| part.starts_with(|c: char| c.is_alphabetic() || "_~".contains(c)))
            .map(String::from)
    };
    path(name).and_then(last).unwrap_or_else(|| name.to_owned())
}

/// The qualified name alone. A result type may come before it, and qualifiers or remarks after it.
fn path(name: &str) -> Option<String> {
    let outline = outline(&name.replace("(anonymous namespace)", "{anonymous}"));
    let mut words =
        outline.split(' ').filter(|w| !w.starts_with('(') && !w.starts_with("decltype("));
    words.clone().find(|word| word.contains('(')).or(words.next_back()).map(String::from)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// `name` with nothing inside its brackets but a `(` for each list. It ends at a C++ operator, whose
/// own brackets need not match.
fn outline(name: &str) -> String {
    let (mut kept, mut depth, mut previous) = (String::new(), 0usize, ' ');
    for (at, character) in name.char_indices() {
        let after_operator = name[at..].strip_prefix("operator").filter(|_| !is_in_word(previous));
        if depth == 0 && after_operator.is_some_and(|rest| rest.starts_with(|c| !is_in_word(c))) {
            return kept + "operator(";
        }
        if depth == 0 && !matches!(character, '<' | '[') {
            kept.push(character);
        }
        match character {
            '<' | '[' | '(' => depth += 1,
            '>' | ']' | ')' if previous != '-' => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = character;
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_demangled_and_others_left_alone() {
        for (symbol, name) in [
            ("_ZN4shop4cart5total17h0123456789abcdefE.llvm.77", "shop::cart::total"),
            ("_RNvNtCs1234_4shop4cart5total", "shop::cart::total"),
            ("shop::Cart$LT$T$GT$::new::h0123456789abcdef", "shop::Cart<T>::new"),
            ("_ZN4shop4Cart3addEi", "shop::Cart::add(int)"),
            ("f", "f"),
            ("_Zebra", "_Zebra"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_symbol_that_doubles_at_each_step_stays_mangled() {
        let symbol = |steps: &str| {
            let doubled = steps.chars().map(|step| format!("S_IS{step}_S{step}_E"));
            format!("_Z1f1AIiiE{}", String::from_iter(doubled))
        };
        assert_eq!(demangle(&symbol("0")), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
        let long = symbol("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        assert_eq!(demangle(&long), long);
    }

    #[test]
    fn a_short_name_is_the_last_part() {
        let names = ["void std::sort[abi:v1]<int>(int*)", "<T as shop::Sell>::price", "memcpy"];
        assert_eq!(names.map(short), ["sort", "price", "memcpy"]);
    }

    #[test]
    fn each_language_has_its_namespaces() {
        for (name, expected) in [
            ("shop::cart::total", Some("shop")),
            ("<&mut shop::Cart<T> as core::fmt::Debug>::fmt", Some("shop")),
            ("<&T as core::fmt::Debug>::fmt", Some("core")),
            ("core::ptr::drop_in_place<fn() -> shop::Cart>", Some("core")),
            ("std::string shop::name<std::pair<int, int>>(int) const", Some("shop")),
            ("std::string name(std::string)", None),
            ("bool shop::operator<(shop::Cart, int)", Some("shop")),
            ("operator new(unsigned long)", None),
            ("decltype(auto) shop::get()", Some("shop")),
            ("(anonymous namespace)::helper(int)", Some("{anonymous}")),
            ("runtime.mallocgc", Some("runtime")),
            ("List(u8).append", Some("List")),
            ("Cart.total (body)", Some("Cart")),
            ("~lib/string/String#concat", Some("~lib/string")),
            ("<char>::is_digit", None),
            ("memcpy", None),
            ("helper.12", None),
            ("helper.llvm.345", None),
        ] {
            assert_eq!(namespace(name).as_deref(), expected, "{name}");
        }
    }
}
