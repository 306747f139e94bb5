//! Takes a source RPM apart.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hoist_formats::rpm::{Reader, tag};
use hoist_model::{FileFlags, Result, bad_input, check_interrupt};

use crate::scratch::StagedFile;

pub struct SourceRpm {
    pub spec: PathBuf,
    /// Ties the binary packages to this source package.
    pub cookie: Option<String>,
}

/// Nothing appears in either directory unless the whole package is sound.
pub fn unpack_source_rpm(
    package: &Path,
    spec_directory: &Path,
    source_directory: &Path,
    threads: usize,
) -> Result<SourceRpm> {
    let reader = Reader::open(package)?;
    let refuse = |problem: &str| bad_input!("{} {problem}", package.display()).help("give a spec or a .src.rpm");
    if !reader.is_source() {
        return Err(refuse("is a binary package"));
    }
    let cookie = reader.header.text(tag::COOKIE).map(String::from);
    let (mut files, mut spec) = (Vec::new(), None);
    reader.read_files(threads, |header, index, name, data| {
        if name.contains('/') || name.trim_matches('.').is_empty() {
            return Err(refuse(&format!("holds {name}, which would land outside its directory")));
        }
        let number = |tag| header.number(tag, index).unwrap_or(0);
        let is_spec = FileFlags::from_bits_retain(number(tag::FILEFLAGS) as u32).contains(FileFlags::SPEC);
        let directory = if is_spec { spec_directory } else { source_directory };
        let mut file = StagedFile::create(directory)?;
        io::copy(data, &mut file)?;
        file.file().set_permissions(PermissionsExt::from_mode(number(tag::FILEMODES) as u32 & 0o755 | 0o600))?;
        file.file()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number(tag::FILEMTIMES) & 0xffff_ffff))?;
        spec = spec.take().or(is_spec.then(|| directory.join(name)));
        files.push((file.close()?, directory.join(name)));
        check_interrupt()
    })?;
    let spec = spec.ok_or_else(|| refuse("holds no spec"))?;
    files.into_iter().try_for_each(|(file, path)| file.publish(&path))?;
    Ok(SourceRpm { spec, cookie })
}
