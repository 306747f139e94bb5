//! Unpacks archives through the cache.
//!
//! An archive is decoded once, into a pack. Each build gets its own copy of the files, checked against their
//! hashes on the way, so neither a build's edits nor a damaged pack can reach a later build.

mod head_start;
mod in_place;
mod layout;
mod merge;
mod pack;
mod restore;
mod source_rpm;

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError, mpsc};

use hoist_formats::archive::{Archive, MemberKind};
use hoist_formats::digest::for_each_chunk;
use hoist_model::{Compression, Content, Phase, Result, Task, failed};
use rayon::prelude::*;

pub use self::head_start::HeadStart;
pub use self::in_place::Held;
use self::layout::Layout;
pub use self::merge::merge;
use self::pack::Pack;
pub use self::source_rpm::{SourceRpm, unpack_source_rpm};
use crate::cache::Bucket;
use crate::{Engine, scratch};

/// Identifies a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint {
    pub size: u64,
    pub hash: [u8; 32],
}

impl Fingerprint {
    pub fn of(data: impl Read, task: &Task) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        let size = for_each_chunk(data, |chunk| {
            hasher.update(chunk);
            task.advance(0)
        })?;
        Ok(Self { size, hash: hasher.finalize().into() })
    }
}

pub struct Unpacked {
    pub newest_mtime: u64,
    pub head_start: Option<HeadStart>,
}

impl Engine {
    /// Unpacks into `destination`, which must not exist. `None` if the file is no archive that hoist reads.
    ///
    /// `ahead` is the compression that the files are likely to get unchanged, for threads that would else be idle.
    pub fn unpack(
        &self,
        archive: &Path,
        name: &str,
        destination: &Path,
        ahead: Option<Compression>,
    ) -> Result<Option<Unpacked>> {
        let Some(archive) = Archive::at(archive)? else { return Ok(None) };
        let restore = |pack: &Pack, layout: &Layout| {
            let task = self.reporter.start(Phase::Unpack, &format!("{name} (copy out)"), Some(pack.content_length()));
            let newest_mtime = pack.members.iter().map(|packed| packed.member.mtime).max().unwrap_or(0);
            scratch::remove_all(destination)?;
            Ok(restore::restore(pack, layout, destination, &task)?.then_some(newest_mtime))
        };
        let (newest_mtime, head_start) = self.with_pack(&archive, name, ahead, restore)?;
        Ok(Some(Unpacked { newest_mtime, head_start }))
    }

    /// Gives `take` the archive's pack, from the cache if it is there. `take` gives `None` for a damaged one.
    fn with_pack<T>(
        &self,
        archive: &Archive,
        name: &str,
        ahead: Option<Compression>,
        take: impl Fn(&Pack, &Layout) -> Result<Option<T>>,
    ) -> Result<(T, Option<HeadStart>)> {
        let state = || {
            fs_err::metadata(&archive.content.path)
                .map(|file| (file.len(), file.ino(), file.mtime(), file.mtime_nsec()))
        };
        let before = state()?;
        let key = identify(&archive.content, &self.reporter.start(Phase::Unpack, &format!("{name} (identify)"), None))?;
        let take = |pack: &Pack| {
            let layout = layout::arrange(&pack.members);
            take(pack, &layout.map_err(|error| error.note(format!("it is in {}", archive.name.display())))?)
        };

        if let Some(pack) = self.cache.open(Bucket::Unpacked, &key.to_hex()).and_then(|file| Pack::open(file, &key)) {
            if let Some(taken) = take(&pack)? {
                return Ok((taken, None));
            }
            self.reporter.note(&format!("the cached copy of {name} is damaged; unpacking it again"));
        }
        let file = self.cache.stage()?;
        let task = self.reporter.start(Phase::Unpack, name, Some(archive.content.size));
        let (ahead, reader) = (ahead.filter(|_| self.threads > 1), file.file().try_clone()?);
        let (offers, pieces) = mpsc::channel();
        let mut start =
            ahead.map(|compression| move || HeadStart::new(self.cache.clone(), reader, compression, pieces));
        // A parallel decoder leaves no core idle until it is done.
        let early_start = start.take_if(|_| !archive.keeps_all_threads_busy()).map(|start| start());
        let pack = Pack::create(archive, self.threads, file.file(), &key, ahead.zip(Some(offers)), &task)?;
        drop(task);
        if state()? != before {
            return Err(failed!("{} changed while it was being read", archive.name.display()).help("run this again"));
        }
        let taken =
            take(&pack)?.ok_or_else(|| failed!("{} does not read back as it was written", file.path().display()))?;
        self.cache.insert(Bucket::Unpacked, &key.to_hex(), file)?;
        Ok((taken, early_start.or_else(|| Some(start?()))))
    }
}

/// A hash of the archive's bytes, made from those of its stretches so that all threads can help.
fn identify(archive: &Content, task: &Task) -> Result<blake3::Hash> {
    const STRETCH: u64 = 16 << 20;
    let file = archive.open()?;
    let hash = |index| Ok(Fingerprint::of(file.part(index * STRETCH, STRETCH), task)?.hash);
    let hashes = (0..archive.size.div_ceil(STRETCH)).into_par_iter().map(hash).collect::<Result<Vec<_>>>()?;
    Ok(blake3::Hasher::new_derive_key(pack::LAYOUT).update(hashes.as_flattened()).finalize())
}

/// Unpacks without the cache, by way of a temporary pack beside `destination`. False if the file is no archive.
pub fn unpack_once(threads: usize, archive: &Path, destination: &Path) -> Result<bool> {
    let Some(archive) = Archive::at(archive)? else { return Ok(false) };
    let file = scratch::StagedFile::create(destination.parent().unwrap_or(destination))?;
    let task = Task::default();
    let pack = Pack::create(&archive, threads, file.file(), &blake3::hash(b""), None, &task)?;
    restore::restore(&pack, &layout::arrange(&pack.members)?, destination, &task)
}

/// The fingerprints of an archive's files, as far as it can be read. Nothing is written.
pub fn fingerprints(archive: &Path, threads: usize) -> Vec<Fingerprint> {
    let (found, task) = (Mutex::new(Vec::new()), Task::default());
    if let Ok(Some(archive)) = Archive::at(archive) {
        let _ = archive.read(threads, &task, &|member, data| {
            if let MemberKind::File { .. } = member.kind {
                let fingerprint = Fingerprint::of(data, &task)?;
                found.lock().unwrap_or_else(PoisonError::into_inner).push(fingerprint);
            }
            Ok(())
        });
    }
    found.into_inner().unwrap_or_else(PoisonError::into_inner)
}
