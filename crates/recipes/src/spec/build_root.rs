//! The installed files, read a directory at a time. A symlink leads where it will once installed, so never out.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hoist_model::paths::MOST_SYMLINKS;
use hoist_model::{Entry, Kind, Result, failed, paths};

/// Makes files' times independent of when the build ran.
#[derive(Clone, Copy)]
pub struct Clock {
    pub time: u64,
    pub started: u64,
}

impl Clock {
    fn settle(self, metadata: &std::fs::Metadata) -> u64 {
        let seconds = metadata.mtime().max(0) as u64;
        // The recipe's time may lie ahead. An archive's times are whole seconds, and the kernel's clock lags a little.
        let is_from_this_build = metadata.mtime_nsec() != 0 && seconds + 1 >= self.started;
        if is_from_this_build { self.time } else { seconds.min(self.time) }
    }
}

type Listing = BTreeMap<String, Entry>;

pub struct BuildRoot {
    directory: PathBuf,
    pub clock: Clock,
    /// By paths without symlinks. The root's is the empty one.
    listings: HashMap<String, Listing>,
}

impl BuildRoot {
    pub fn new(directory: PathBuf, clock: Clock) -> Self {
        Self { directory, clock, listings: HashMap::new() }
    }

    fn listing(&mut self, real: &str) -> Result<&mut Listing> {
        if !self.listings.contains_key(real) {
            let directory = self.directory.join(real.trim_start_matches('/'));
            let mut listing = Listing::new();
            // A spec without %install has no build root.
            if !real.is_empty() || directory.exists() {
                for found in fs_err::read_dir(directory)? {
                    let found = found?;
                    let entry = read_entry(&found.path(), &found.metadata()?, self.clock)?;
                    listing.extend(entry.map(|entry| (found.file_name().to_string_lossy().into_owned(), entry)));
                }
            }
            self.listings.insert(real.to_owned(), listing);
        }
        Ok(self.listings.entry(real.to_owned()).or_default())
    }

    /// The entry at `path`, with its path free of symlinks. A final symlink is followed only if `follows`.
    pub fn find(&mut self, path: &str, follows: bool) -> Result<Option<(String, Entry)>> {
        let mut pending: Vec<String> =
            path.rsplit('/').filter(|part| !matches!(*part, "" | ".")).map(String::from).collect();
        let (mut real, mut symlinks) = (String::new(), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                real.truncate(paths::parent(&real).len());
                continue;
            }
            match self.listing(&real)?.get(&name) {
                Some(entry)
                    if let Kind::Symlink(target) = &entry.kind
                        && (follows || !pending.is_empty())
                        && symlinks < MOST_SYMLINKS =>
                {
                    symlinks += 1;
                    pending.extend(target.rsplit('/').filter(|part| !matches!(*part, "" | ".")).map(String::from));
                    if target.starts_with('/') {
                        real.clear();
                    }
                }
                Some(entry) if pending.is_empty() => return Ok(Some((format!("{real}/{name}"), entry.clone()))),
                Some(entry) if entry.is_directory() => real = format!("{real}/{name}"),
                _ => return Ok(None),
            }
        }
        Ok(Some((real, Entry::new(Kind::Directory, 0o755, self.clock.time))))
    }

    /// The names in a directory that start with `prefix` and pass a test.
    pub fn names(&mut self, directory: &str, prefix: &str, matches: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
        let Some((real, _)) = self.find(directory, true)?.filter(|found| found.1.is_directory()) else {
            return Ok(Vec::new());
        };
        let names =
            self.listing(&real)?.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)).map(|(name, _)| name);
        Ok(names.take_while(|name| name.starts_with(prefix)).filter(|name| matches(name)).cloned().collect())
    }

    /// All below a directory, by paths that start with a slash after it. Parents come first.
    pub fn descendants(&mut self, real: &str) -> Result<Vec<(String, Entry)>> {
        let (mut found, mut pending) = (Vec::new(), vec![String::new()]);
        while let Some(inside) = pending.pop() {
            for (name, entry) in self.listing(&format!("{real}{inside}"))? {
                let path = format!("{inside}/{name}");
                pending.extend(entry.is_directory().then(|| path.clone()));
                found.push((path, entry.clone()));
            }
        }
        Ok(found)
    }

    /// Adds an entry, and any parents that it lacks, without writing anything.
    pub fn insert(&mut self, path: &str, entry: Entry) -> Result<()> {
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        if self.find(parent, true)?.is_none() {
            self.insert(parent, Entry::new(Kind::Directory, 0o755, self.clock.time))?;
        }
        let parent = self.find(parent, true)?.filter(|found| found.1.is_directory());
        let (real, _) = parent.ok_or_else(|| failed!("cannot add {path}: its parent is not a directory"))?;
        let is_directory = entry.is_directory();
        let replaced = self.listing(&real)?.insert(name.to_owned(), entry);
        if is_directory && !replaced.is_some_and(|old| old.is_directory()) {
            self.listings.insert(format!("{real}/{name}"), Listing::new());
        }
        Ok(())
    }
}

/// `None` for a socket, which no package can hold.
pub fn read_entry(path: &Path, metadata: &std::fs::Metadata, clock: Clock) -> Result<Option<Entry>> {
    hoist_engine::import::read_entry(path, metadata, clock.settle(metadata))
}
