//! Lists a repository's packages, reading only those that the last run did not.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hoist_formats::digest::Algorithm;
use hoist_formats::repodata::{self, Elements, Stored};
use hoist_formats::rpm::Reader;
use hoist_model::{Error, Phase, Result, Task, bad_input, failed};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Engine, scratch};

/// Only a saving: without it, or if it is damaged or another release's, all packages are read.
const FILE_NAME: &str = ".listing-v1";

/// Size, inode, and both times. No program can set the time of the last change.
type State = (u64, u64, [i64; 4]);

#[derive(Clone, Serialize, Deserialize)]
pub struct Listed {
    pub location: String,
    state: State,
    pub is_signed: bool,
    pub elements: Elements,
}

fn seal(bytes: &[u8]) -> blake3::Hash {
    blake3::Hasher::new().update(env!("CARGO_PKG_VERSION").as_bytes()).update(bytes).finalize()
}

fn load(repodata: &Path) -> Option<Vec<Listed>> {
    let bytes = fs_err::read(repodata.join(FILE_NAME)).ok()?;
    let (list, stated) = bytes.split_last_chunk()?;
    (seal(list) == *stated).then(|| postcard::from_bytes(list).ok())?
}

pub fn save(listed: &[Listed], repodata: &Path) -> Result<()> {
    let mut bytes = postcard::to_stdvec(listed).map_err(|error| failed!("cannot list the packages: {error}"))?;
    bytes.extend(*seal(&bytes).as_bytes());
    scratch::write_whole(&repodata.join(FILE_NAME), &bytes)
}

/// Gives all packages in the order of their paths, and how many were read.
pub fn update(engine: &Engine, directory: &Path, repodata: &Path) -> Result<(Vec<Listed>, usize)> {
    let mut known: HashMap<_, _> =
        load(repodata).into_iter().flatten().map(|old| (old.location.clone(), old)).collect();
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let (mut listed, mut new) = (Vec::new(), Vec::new());
    for entry in walkdir::WalkDir::new(directory).into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(std::io::Error::from)?;
        if entry.file_type().is_dir()
            || !entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("rpm"))
        {
            continue;
        }
        let location = entry
            .path()
            .strip_prefix(directory)
            .ok()
            .and_then(Path::to_str)
            .filter(|path| !path.contains(char::is_control));
        let location = location
            .ok_or_else(|| bad_input!("the name {:?} is not printable UTF-8", entry.path()).help("rename it"))?;
        let file = fs_err::metadata(entry.path()).map_err(|error| Error::from(error).in_input())?;
        let state = (file.len(), file.ino(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]);
        match known.remove(location).filter(|old| old.state == state) {
            Some(old) => listed.push(old),
            None => new.push((location.to_owned(), state)),
        }
    }
    let (count, bytes) = (new.len(), new.iter().map(|(_, state)| state.0).sum());
    let task = engine.reporter.start(Phase::Scan, &format!("{count} new packages"), Some(bytes));
    let read = |(location, state)| read(directory, location, state, &task);
    listed.extend(new.into_par_iter().map(read).collect::<Result<Vec<_>>>()?);
    listed.sort_by(|left, right| left.location.cmp(&right.location));
    Ok((listed, count))
}

fn read(directory: &Path, location: String, state: State, task: &Task) -> Result<Listed> {
    let reader = Reader::open(&directory.join(&location))?;
    let package = reader.package(|_| Default::default())?;
    let mut whole = Algorithm::Sha256.hasher();
    whole.update(&reader.head()?);
    // A large package's two digests are worth a thread each.
    reader.check_payload(if state.0 > 32 << 20 { 2 } else { 1 }, task, |chunk| {
        whole.update(chunk);
        Ok(())
    })?;
    let elements = repodata::elements(
        &reader,
        &package,
        &Stored { location: &location, sha256: &whole.finish(), mtime: state.2[0] },
    );
    Ok(Listed { location, state, is_signed: reader.is_signed(), elements })
}
