//! Reports for people. Nothing here needs a file, a process or an engine, so it runs in a browser too.

pub mod html;
pub mod size;

/// An integer with commas between its thousands.
pub fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    let sign = usize::from(text.starts_with(['-', '+']));
    for position in (sign + 1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// What percentage of `whole` a part is.
pub fn share(part: usize, whole: usize) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole as f64)
}

#[test]
fn thousands_are_grouped() {
    let numbers = [0, 999, 1000, -123, -123456, 1234567].map(grouped);
    assert_eq!(numbers, ["0", "999", "1,000", "-123", "-123,456", "1,234,567"]);
}
