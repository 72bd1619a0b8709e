//! The outermost structure of a binary module or component.

use crate::analysis::cost::compression::compressed;
use rayon::prelude::*;
use wasmparser::BinaryReader;

/// The length of the magic number and the version.
pub const HEADER: usize = 8;

/// A section of a binary.
pub struct Section<'a> {
    pub id: u8,
    /// Its name, if it is a custom section.
    pub custom: Option<&'a str>,
    /// All of it, from the id on.
    pub bytes: &'a [u8],
    /// What follows the id and the size.
    pub payload: &'a [u8],
    /// Where `payload` starts in the binary.
    pub payload_offset: usize,
}

/// The sections of a binary, as far as they are well formed.
pub fn sections(binary: &[u8]) -> impl Iterator<Item = Section<'_>> {
    let body = binary.get(HEADER..).unwrap_or_default();
    let mut reader = BinaryReader::new(body, 0);
    std::iter::from_fn(move || {
        let start = reader.current_position();
        let id = reader.read_u8().ok()?;
        let size = reader.read_var_u32().ok()?;
        let payload_offset = HEADER + reader.current_position();
        let payload = reader.read_bytes(size as usize).ok()?;
        let name = || BinaryReader::new(payload, 0).read_unlimited_string().ok();
        let custom = if id == 0 { Some(name()?) } else { None };
        let bytes = &body[start..reader.current_position()];
        Some(Section { id, custom, bytes, payload, payload_offset })
    })
}

/// A module with only the custom sections that `keeps` wants.
pub fn keeping_customs(module: &[u8], keeps: impl Fn(&str) -> bool) -> Vec<u8> {
    let kept = sections(module).filter(|section| section.custom.is_none_or(&keeps));
    Vec::from_iter([&module[..HEADER]].into_iter().chain(kept.map(|it| it.bytes))).concat()
}

/// The size of a module less its custom sections.
pub fn size_without_customs(binary: &[u8]) -> usize {
    let customs = sections(binary).filter(|section| section.custom.is_some());
    binary.len() - customs.map(|section| section.bytes.len()).sum::<usize>()
}

/// About what the sections take once compressed, custom ones aside.
pub fn download_size(binary: &[u8]) -> usize {
    let own = Vec::from_iter(sections(binary).filter(|section| section.custom.is_none()));
    own.par_iter().map(|section| compressed(section.bytes) as usize).sum()
}
