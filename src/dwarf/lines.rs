//! Writes the line table of a unit: a sequence for each body, and only the files that are named.

use gimli::write::{Address, FileId, FileInfo, LineProgram, LineString, LineStringTable};
use rustc_hash::FxHashMap;

use super::instances::Instance;
use super::units::Unit;

/// The name of the file where the input has none.
const UNKNOWN: &[u8] = b"<unknown>";

pub struct LineTable {
    program: LineProgram,
    working_directory: Vec<u8>,
    /// By unit and index in the input. Inlining brings in the files of other units.
    files: FxHashMap<(usize, u64), Option<FileId>>,
    /// A table has a checksum for every file or for none.
    has_checksums: bool,
}

/// A file as a unit of the input describes it.
#[derive(Default)]
struct File<'a> {
    /// Empty for the working directory.
    directory: &'a [u8],
    name: &'a [u8],
    checksum: Option<[u8; 16]>,
    text: Option<&'a [u8]>,
}

impl<'a> File<'a> {
    fn read(unit: &Unit<'a>, index: u64) -> Option<File<'a>> {
        let reader = unit.reader();
        let header = reader.unit.line_program.as_ref()?.header();
        let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
        let text = |value| Some(reader.attr_string(value).ok()?.slice());
        let directory = file.directory(header).filter(|_| file.directory_index() > 0);
        Some(File {
            directory: directory.and_then(text).unwrap_or_default(),
            name: text(file.path_name()).filter(|name| !name.is_empty())?,
            checksum: header.file_has_md5().then_some(*file.md5()),
            text: file.source().and_then(text),
        })
    }
}

fn working_directory<'a>(unit: &Unit<'a>) -> &'a [u8] {
    unit.reader().comp_dir.map_or(&[], |directory| directory.slice())
}

fn is_absolute(path: &[u8]) -> bool {
    matches!(path, [b'/' | b'\\', ..] | [_, b':', ..])
}

impl LineTable {
    pub fn new(unit: &Unit<'_>, strings: &mut LineStringTable) -> LineTable {
        let encoding = unit.reader().encoding();
        let name = unit.reader().name.map_or(UNKNOWN, |name| name.slice());
        let own = File::read(unit, 0).unwrap_or(File { name, ..File::default() });
        let mut string = |text: &[u8]| LineString::new(text, encoding, strings);
        let program = LineProgram::new(
            encoding,
            gimli::LineEncoding::default(),
            string(working_directory(unit)),
            (!own.directory.is_empty()).then(|| string(own.directory)),
            string(own.name),
            own.checksum.map(|md5| FileInfo { md5, ..FileInfo::default() }),
        );
        LineTable {
            program,
            working_directory: working_directory(unit).to_vec(),
            files: FxHashMap::default(),
            has_checksums: own.checksum.is_some(),
        }
    }

    pub fn finish(mut self) -> LineProgram {
        self.program.file_has_md5 = self.has_checksums;
        self.program
    }

    /// The file that has this index in the unit `from`.
    pub fn file(
        &mut self,
        units: &[Unit<'_>],
        from: usize,
        index: u64,
        strings: &mut LineStringTable,
    ) -> Option<FileId> {
        if let Some(&known) = self.files.get(&(from, index)) {
            return known;
        }
        let id = File::read(&units[from], index).map(|file| {
            let (base, joined) = (working_directory(&units[from]), &mut Vec::new());
            if base == self.working_directory || base.is_empty() || is_absolute(file.directory) {
                return self.add(file, strings);
            }
            joined.extend(base);
            if !file.directory.is_empty() {
                joined.extend(b"/".iter().filter(|_| !base.ends_with(b"/")).chain(file.directory));
            }
            self.add(File { directory: joined, ..file }, strings)
        });
        self.files.insert((from, index), id);
        id
    }

    fn add(&mut self, file: File<'_>, strings: &mut LineStringTable) -> FileId {
        let encoding = self.program.encoding();
        let mut string = |text: &[u8]| LineString::new(text, encoding, strings);
        let directory = match file.directory {
            [] => self.program.default_directory(),
            path => self.program.add_directory(string(path)),
        };
        self.has_checksums &= file.checksum.is_some();
        self.program.file_has_source |= file.text.is_some();
        let (md5, source) = (file.checksum.unwrap_or_default(), file.text.map(&mut string));
        let info = FileInfo { md5, source, ..FileInfo::default() };
        self.program.add_file(string(file.name), directory, Some(info))
    }

    pub fn add_sequence(
        &mut self,
        units: &[Unit<'_>],
        instance: &Instance,
        strings: &mut LineStringTable,
    ) {
        let file_of = |row: &super::instances::Row| {
            let line = Some(row.line).filter(|line| line.line != 0)?;
            self.file(units, line.unit(), line.file(), strings)
        };
        let files = Vec::from_iter(instance.rows.iter().map(file_of));
        // Even a row with no line names a file.
        let Some(&first) = files.iter().flatten().next() else { return };
        let start = instance.addresses.start;
        self.program.begin_sequence(Some(Address::Constant(start.into())));
        self.program.row().file = first;
        for (row, file) in instance.rows.iter().zip(files) {
            let line = file.map_or_else(Default::default, |_| row.line);
            let next = self.program.row();
            next.address_offset = (row.address - start).into();
            next.file = file.unwrap_or(next.file);
            (next.line, next.column) = (line.line.into(), line.column.into());
            next.is_statement = row.is_statement && file.is_some();
            next.prologue_end = row.ends_prologue;
            self.program.generate_row();
        }
        self.program.end_sequence((instance.addresses.end - start).into());
    }
}
