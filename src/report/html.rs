//! What the HTML reports share. A page needs no script and no other file.

/// Makes text safe as the content of an element or of a quoted attribute.
pub fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(text).into_owned()
}

/// A whole page. `title` is text, and `body` is HTML.
pub fn page(title: &str, body: &str) -> String {
    let (title, style) = (escape(title), include_str!("page.css"));
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content='width=device-width, initial-scale=1'>\n\
         <title>{title}</title>\n<style>\n{style}</style>\n{body}</html>\n"
    )
}

/// A bar that fills this fraction of its cell.
pub fn bar(class: &str, fraction: f64) -> String {
    format!("<div class='bar {class}' style='width:{:.1}%'></div>", fraction * 100.0)
}
