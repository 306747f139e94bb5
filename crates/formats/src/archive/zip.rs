//! Zip, whose members decode independently, so in parallel.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use hoist_model::{Task, Window};
use rayon::prelude::*;
use zip::{ExtraField, ZipArchive, read::ZipFile};

use super::read_ahead::ReadAhead;
use super::{Allowance, Member, MemberKind, Visitor};

pub fn read(file: Window, threads: usize, allowance: &Allowance, task: &Task, visit: Visitor) -> io::Result<()> {
    let archive = ZipArchive::new(Cursor::new(&file))?;
    let mut order: Vec<usize> = (0..archive.len()).collect();
    // Largest first, so that no thread is left alone with a large member at the end.
    order.sort_by_cached_key(|&index| std::cmp::Reverse(archive.by_index_data(index).map_or(0, |entry| entry.size())));
    let total = order
        .iter()
        .flat_map(|&index| archive.by_index_data(index))
        .fold(0, |sum: u64, entry| sum.saturating_add(entry.size()));
    allowance.check(total)?;
    order.into_iter().par_bridge().try_for_each_with(archive, |archive, index| {
        let mut entry = archive.by_index(index)?;
        let kind = if entry.is_dir() {
            MemberKind::Directory
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.by_ref().take(4096).read_to_end(&mut target)?;
            MemberKind::Symlink(target)
        } else {
            MemberKind::File { size: entry.size() }
        };
        let usual_mode = if entry.is_dir() { 0o755 } else { 0o644 };
        let mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0).unwrap_or(usual_mode);
        let path = entry.name_raw().to_vec();
        let (member, length) = (
            Member { index, path, kind, mode, mtime: mtime(&entry).unwrap_or(0), owners: None },
            entry.compressed_size(),
        );
        // A member that is more than one thread's share inflates beside what is done with it.
        if entry.size() > (total / threads as u64).max(8 << 20) {
            std::thread::scope(|scope| visit(member, &mut ReadAhead::new(scope, entry)))?;
        } else {
            visit(member, &mut entry)?;
        }
        Ok(task.advance(length)?)
    })
}

/// A DOS time has no zone. Taking it as UTC gives the same result on every host.
fn mtime(entry: &ZipFile<Cursor>) -> Option<u64> {
    let exact = entry.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time(),
        _ => None,
    });
    if let Some(seconds) = exact {
        return Some(seconds.into());
    }
    let time = entry.last_modified()?;
    let date = jiff::civil::Date::new(time.year() as i16, time.month() as i8, time.day() as i8).ok()?;
    let midnight = date.to_zoned_datetime(jiff::tz::TimeZone::UTC).ok()?.timestamp().as_second() as u64;
    Some(midnight + u64::from(time.hour()) * 3600 + u64::from(time.minute()) * 60 + u64::from(time.second()))
}

/// A buffered position in a shared file. Each thread reads through its own clone.
struct Cursor(BufReader<Window>);

impl Cursor {
    fn new(file: &Window) -> Self {
        Self(BufReader::with_capacity(32 << 10, file.part(0, u64::MAX)))
    }
}

impl Clone for Cursor {
    /// The zip crate seeks before it reads, so the clone need not keep the position.
    fn clone(&self) -> Self {
        Self::new(self.0.get_ref())
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}
