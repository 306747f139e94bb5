//! Handles to files' bytes.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err::os::unix::fs::FileExt;

use crate::{Result, bad_input, check_interrupt, text};

/// A stretch of a file on disk, which is all of that file unless it holds a whole archive's members.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub path: PathBuf,
    pub offset: u64,
    pub size: u64,
    /// Equal for entries that are hard links to each other.
    pub link_group: Option<(u64, u64)>,
}

impl Content {
    pub fn new(path: impl Into<PathBuf>, size: u64) -> Self {
        Self { path: path.into(), size, ..Self::default() }
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        Ok(Self::new(path, fs_err::metadata(path)?.len()))
    }

    pub fn open(&self) -> io::Result<Window> {
        Ok(Window::new(Arc::new(fs_err::File::open(&self.path)?), self.offset, self.size))
    }

    pub fn has_same_bytes(&self, other: &Self) -> Result<bool> {
        const CHUNK: usize = 256 << 10;
        let (mut left, mut right) = (self.open()?, other.open()?);
        for offset in (0..self.size.max(other.size)).step_by(CHUNK) {
            check_interrupt()?;
            if left.at(offset, CHUNK)? != right.at(offset, CHUNK)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// For what a package says of itself. `name` is what an error calls it.
    pub fn text(&self, name: &str) -> Result<String> {
        // Its parsed form may be fifty times as large.
        if self.size > 16 << 20 {
            return Err(bad_input!("{name} is over 16 MiB, the limit for a package's metadata"));
        }
        text::decode(self.open()?, self.size, name)
    }

    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        if self.size > text::SIZE_LIMIT {
            return Err(bad_input!("{name} is over 256 MiB, the limit for a file that hoist must edit"));
        }
        Ok(self.open()?.at(0, self.size as usize)?.to_vec())
    }
}

/// Reads a [`Content`] at any place, with few system calls. Unlike a mapping, it survives a file that shrinks.
pub struct Window {
    file: Arc<fs_err::File>,
    start: u64,
    size: u64,
    position: u64,
    /// Its first `filled` bytes are those at `buffered_at`.
    buffer: Vec<u8>,
    buffered_at: u64,
    filled: usize,
}

impl Window {
    const SMALLEST_READ: usize = 2048;

    fn new(file: Arc<fs_err::File>, start: u64, size: u64) -> Self {
        Self { file, start, size, position: 0, buffer: Vec::new(), buffered_at: 0, filled: 0 }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// As much of that stretch as lies in this one.
    pub fn part(&self, offset: u64, size: u64) -> Self {
        let offset = offset.min(self.size);
        Self::new(self.file.clone(), self.start + offset, size.min(self.size - offset))
    }

    /// Gives fewer bytes than asked for only at the end.
    pub fn at(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        let offset = offset.min(self.size);
        let left = usize::try_from(self.size - offset).unwrap_or(usize::MAX);
        let length = length.min(left);
        if offset < self.buffered_at || offset + length as u64 > self.buffered_at + self.filled as u64 {
            let wanted = length.max(Self::SMALLEST_READ).min(left);
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            self.filled = 0;
            self.file.read_exact_at(&mut self.buffer[..wanted], self.start + offset)?;
            (self.buffered_at, self.filled) = (offset, wanted);
        }
        Ok(&self.buffer[(offset - self.buffered_at) as usize..][..length])
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if length >= Self::SMALLEST_READ {
            self.file.read_exact_at(&mut buffer[..length], self.start + self.position)?;
        } else {
            buffer[..length].copy_from_slice(self.at(self.position, length)?);
        }
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Window {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
