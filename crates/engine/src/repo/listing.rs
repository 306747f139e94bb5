//! Lists a repository's packages, reading only those that the last run did not.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hoist_model::{Error, Phase, Result, Task, bad_input, failed};
use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Engine, scratch};

/// Size, inode, and both times. No program can set the time of the last change.
type State = (u64, u64, [i64; 4]);

#[derive(Clone, Serialize, Deserialize)]
pub struct Listed<T> {
    pub location: String,
    state: State,
    pub described: T,
}

fn seal(bytes: &[u8]) -> blake3::Hash {
    blake3::Hasher::new().update(env!("CARGO_PKG_VERSION").as_bytes()).update(bytes).finalize()
}

/// The list is only a saving: without it, or if it is damaged or another release's, all packages are read.
fn load<T: DeserializeOwned>(list: &Path) -> Option<Vec<Listed<T>>> {
    let bytes = fs_err::read(list).ok()?;
    let (list, stated) = bytes.split_last_chunk()?;
    (seal(list) == *stated).then(|| postcard::from_bytes(list).ok())?
}

pub fn save<T: Serialize>(listed: &[Listed<T>], list: &Path) -> Result<()> {
    let mut bytes = postcard::to_stdvec(listed).map_err(|error| failed!("cannot list the packages: {error}"))?;
    bytes.extend(*seal(&bytes).as_bytes());
    scratch::write_whole(list, &bytes)
}

/// Gives all packages whose names end in `extension`, in the order of their paths, and how many were read.
pub fn update<T: DeserializeOwned + Send>(
    engine: &Engine,
    directory: &Path,
    extension: &str,
    list: &Path,
    describe: impl Fn(&str, &Task) -> Result<T> + Sync,
) -> Result<(Vec<Listed<T>>, usize)> {
    let mut known: HashMap<_, _> =
        load::<T>(list).into_iter().flatten().map(|old| (old.location.clone(), old)).collect();
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let (mut listed, mut new) = (Vec::new(), Vec::new());
    for entry in walkdir::WalkDir::new(directory).into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(std::io::Error::from)?;
        if entry.file_type().is_dir()
            || !entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case(extension))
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
    let read = |(location, state): (String, _)| Ok(Listed { described: describe(&location, &task)?, location, state });
    listed.extend(new.into_par_iter().map(read).collect::<Result<Vec<_>>>()?);
    listed.sort_by(|left, right| left.location.cmp(&right.location));
    Ok((listed, count))
}
