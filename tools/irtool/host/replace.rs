//! Replaces the files of one run whole and together, or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::files::is_stream;

/// As many links as Linux follows.
const MOST_LINKS: usize = 40;

/// What a path leads to.
#[derive(PartialEq)]
enum Destination {
    Stdout,
    /// A device, a pipe or an open descriptor, which is appended to.
    Device(PathBuf),
    /// A file, which need not exist yet.
    File(PathBuf),
}

impl Destination {
    /// Follows links one by one, since the last may dangle or stand for a descriptor.
    fn of(path: &Path) -> io::Result<Destination> {
        if is_stream(path) {
            return Ok(Destination::Stdout);
        }
        let mut path = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            let ends_in_separator = path.to_string_lossy().ends_with(std::path::is_separator);
            let (Some(folder), Some(name), false) =
                (path.parent(), path.file_name(), ends_in_separator)
            else {
                return Err(io::ErrorKind::IsADirectory.into());
            };
            let folder = folder.canonicalize()?;
            let resolved = folder.join(name);
            if Path::new("/dev/fd").canonicalize().is_ok_and(|descriptors| descriptors == folder) {
                return Ok(if name == "1" {
                    Destination::Stdout
                } else {
                    Destination::Device(resolved)
                });
            }
            match resolved.symlink_metadata() {
                Ok(found) if found.is_symlink() => path = folder.join(resolved.read_link()?),
                Ok(found) if !found.is_file() => return Ok(Destination::Device(resolved)),
                _ => return Ok(Destination::File(resolved)),
            }
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }
}

/// Makes everything ready before it changes anything. Streams cannot be taken back, so they go next.
pub fn write_files(outputs: &[(&Path, &[u8])], to_stdout: fn(&[u8]) -> Result<()>) -> Result<()> {
    let cannot = |path: &Path| format!("cannot write {}", path.display());
    let mut destinations = Vec::new();
    for &(path, _) in outputs {
        let destination = Destination::of(path).with_context(|| cannot(path))?;
        let is_device = matches!(destination, Destination::Device(_));
        ensure!(
            is_device || !destinations.contains(&destination),
            "two outputs cannot both go to {}",
            path.display()
        );
        destinations.push(destination);
    }
    let (mut streams, mut files) = (Vec::new(), Vec::new());
    for (&(path, bytes), destination) in outputs.iter().zip(destinations) {
        match destination {
            Destination::Stdout => streams.push((path, bytes, None)),
            Destination::Device(device) => {
                let device = File::options().append(true).open(device);
                streams.push((path, bytes, Some(device.with_context(|| cannot(path))?)));
            }
            Destination::File(file) => {
                files.push((stage(&file, bytes).with_context(|| cannot(path))?, file));
            }
        }
    }
    for (path, bytes, device) in streams {
        match device {
            Some(mut device) => device.write_all(bytes).with_context(|| cannot(path))?,
            None => to_stdout(bytes)?,
        }
    }
    replace(files)
}

/// A temporary file that is ready to take the place of `path`.
fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let create = |path: &Path| File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), create)?;
    file.as_file_mut().write_all(bytes)?;
    if let Ok(existing) = path.metadata() {
        file.as_file().set_permissions(existing.permissions())?;
    }
    Ok(file)
}

/// Moves each file to its place. If one cannot go there, those before it are put back.
fn replace(files: Vec<(NamedTempFile, PathBuf)>) -> Result<()> {
    let count = files.len();
    let mut done: Vec<(PathBuf, Option<NamedTempFile>)> = Vec::new();
    for (file, path) in files {
        let needs_backup = done.len() + 1 < count && path.exists();
        let backup = needs_backup.then(|| stage(&path, &fs::read(&path)?)).transpose();
        match backup.and_then(|backup| Ok(file.persist(&path).map(|_| backup)?)) {
            Ok(backup) => done.push((path, backup)),
            Err(error) => {
                for (path, backup) in done {
                    match backup {
                        Some(backup) => _ = backup.persist(path),
                        None => _ = fs::remove_file(path),
                    }
                }
                return Err(error).with_context(|| format!("cannot write {}", path.display()));
            }
        }
    }
    Ok(())
}

#[test]
fn a_file_that_cannot_be_moved_undoes_those_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["old", "new", "blocked"].map(|name| folder.path().join(name));
    fs::write(&paths[0], "before").unwrap();
    let files = paths.iter().map(|path| (stage(path, b"after").unwrap(), path.clone())).collect();
    fs::create_dir(&paths[2]).unwrap();
    assert!(replace(files).is_err());
    assert_eq!(fs::read(&paths[0]).unwrap(), b"before");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}
