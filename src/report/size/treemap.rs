//! Sizes as nested rectangles, in SVG that needs no style sheet and no script.

use streemap::Rect;

use super::symbols::short;
use super::{Group, Kind, NO_NAMESPACE, Report, Row, group};
use crate::report::html::escape;
use crate::report::{grouped, share};

/// In the units of the drawing, which are about pixels.
const WIDTH: f64 = 1200.0;
const LINE: f64 = 15.0;
const MARGIN: f64 = 2.0;
/// Tiles with less area than this are drawn as one.
const SMALLEST: f64 = 40.0;
/// A tooltip shows this many characters of a name.
const LONGEST_NAME: usize = 300;

/// Tiles nest four deep at most: module, section, namespace and function.
#[derive(Default)]
struct Tile {
    name: String,
    /// What is written on it, if not its name.
    label: Option<String>,
    bytes: usize,
    retained: Option<usize>,
    /// Absent from all but code and data, which are grey then.
    hue: Option<u32>,
    /// Largest first.
    children: Vec<Tile>,
}

impl Report {
    /// The whole binary, as an `<svg>` element that takes the width of its parent.
    pub fn treemap(&self) -> String {
        if !self.is_component {
            return self.draw(sections(&self.rows), 700.0);
        }
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|row| row.module);
        let modules = rows.chunk_by(|a, b| a.module == b.module).map(|rows| {
            let name = rows[0].module.map_or("component".into(), |at| format!("module {at}"));
            let bytes = rows.iter().map(|row| row.bytes).sum();
            Tile { name, bytes, children: sections(rows.iter().copied()), ..Tile::default() }
        });
        let mut tiles = Vec::from_iter(modules);
        tiles.sort_by_key(|tile| std::cmp::Reverse(tile.bytes));
        self.draw(tiles, 700.0)
    }

    /// The functions of one namespace.
    pub(super) fn treemap_of(&self, namespace: &Group<'_>) -> String {
        self.draw(Tile::of(namespace, hue_of(namespace.name)).children, 320.0)
    }

    fn draw(&self, tiles: Vec<Tile>, height: f64) -> String {
        let mut svg = format!(
            "<svg class=treemap viewBox='0 0 {WIDTH} {height}' role=img aria-label=Treemap \
             font-family='system-ui, sans-serif' font-size=11 fill=#111>\n"
        );
        self.fill(&mut svg, tiles, Rect { x: 0.0, y: 0.0, w: WIDTH, h: height });
        svg + "</svg>\n"
    }

    fn fill(&self, svg: &mut String, mut tiles: Vec<Tile>, area: Rect<f64>) {
        let total: usize = tiles.iter().map(|tile| tile.bytes).sum();
        let scale = area.w * area.h / total as f64;
        let visible = tiles.partition_point(|tile| tile.bytes as f64 * scale >= SMALLEST);
        if tiles.len() > visible + 1 {
            let rest = tiles.split_off(visible);
            let name = format!("{} smaller", grouped(rest.len()));
            let bytes = rest.iter().map(|tile| tile.bytes).sum();
            tiles.push(Tile { name, bytes, hue: rest[0].hue, ..Tile::default() });
        }
        let mut placed = Vec::from_iter(tiles.into_iter().map(|tile| (tile, area)));
        streemap::squarify(area, &mut placed, |it| it.0.bytes as f64, |it, rect| it.1 = rect);
        for (tile, Rect { x, y, w, h }) in placed {
            let (w_inside, h_inside) = (w - 2.0 * MARGIN, h - LINE - MARGIN);
            let opens = !tile.children.is_empty() && w_inside > LINE && h_inside > LINE;
            *svg += &self.rectangle(&tile, Rect { x, y, w, h }, opens);
            if opens {
                let inside = Rect { x: x + MARGIN, y: y + LINE, w: w_inside, h: h_inside };
                self.fill(svg, tile.children, inside);
            }
        }
    }

    /// An `<svg>` of its own clips the label.
    fn rectangle(&self, tile: &Tile, Rect { x, y, w, h }: Rect<f64>, is_frame: bool) -> String {
        let name = escape(&String::from_iter(tile.name.chars().take(LONGEST_NAME)));
        let bytes = grouped(tile.bytes);
        let mut tip = format!("{name}\n{bytes} bytes, {}", share(tile.bytes, self.bytes));
        tip.extend(tile.retained.map(|retained| format!("\nretains {}", grouped(retained))));
        let name = tile.label.as_deref().map_or(name, escape);
        let label = match (w > 2.0 * LINE && h > LINE, is_frame) {
            (false, _) => String::new(),
            (_, true) => format!("<text x=3 y=11.5 font-weight=600>{name}: {bytes}</text>"),
            _ if h < 2.0 * LINE => format!("<text x=3 y=12>{name}</text>"),
            _ => format!("<text x=3 y=12>{name}</text><text x=3 y=25 opacity=.6>{bytes}</text>"),
        };
        let (hue, saturation) = tile.hue.map_or((0, 0), |hue| (hue, 60));
        let lightness = if is_frame { 70 } else { 84 };
        format!(
            "<svg x={x:.1} y={y:.1} width={w:.1} height={h:.1}><title>{tip}</title>\
             <rect width=100% height=100% stroke=#fff fill='hsl({hue} {saturation}% {lightness}%)'/>\
             {label}</svg>\n"
        )
    }
}

impl Tile {
    fn of(group: &Group<'_>, hue: Option<u32>) -> Tile {
        let leaf = |row: &&Row| {
            let (name, retained) = (row.name.clone(), row.retained());
            let label = (row.kind == Kind::Function).then(|| short(&row.name));
            Tile { name, label, bytes: row.bytes, retained, hue, children: Vec::new() }
        };
        let is_divided = group.rows.iter().any(|row| row.kind != Kind::Section);
        let children = group.rows.iter().filter(|_| is_divided).map(leaf).collect();
        Tile { name: group.name.to_owned(), bytes: group.bytes, hue, children, ..Tile::default() }
    }
}

fn sections<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<Tile> {
    let tile = |section: &Group<'_>| match section.name {
        "code" => code(section),
        "data" => Tile::of(section, Some(45)),
        _ => Tile::of(section, None),
    };
    group(rows, |row| &row.section).iter().map(tile).collect()
}

fn code(section: &Group<'_>) -> Tile {
    let mut tile = Tile::of(section, hue_of(NO_NAMESPACE));
    let namespaces = group(section.rows.iter().copied(), Row::namespace);
    if namespaces.len() > 1 {
        tile.children = namespaces.iter().map(|it| Tile::of(it, hue_of(it.name))).collect();
        tile.hue = None;
    }
    tile
}

/// A namespace has the same colour in every drawing.
fn hue_of(namespace: &str) -> Option<u32> {
    let hashed = || namespace.bytes().fold(0, |hue, byte| (hue * 31 + u32::from(byte) * 137) % 360);
    Some(if namespace == NO_NAMESPACE { 210 } else { hashed() })
}
