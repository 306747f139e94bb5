//! How much a compressed file may unpack to, so that one without end is refused in seconds.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use hoist_model::{Result, bad_input};

/// A large file of zeros, such as a disk image, fits in this. Real data never shrinks by the ratio.
const BASE_GIB: u64 = 8;
const RATIO: u64 = 100;
/// Logs and generated text may come near this.
const USUAL_RATIO: u64 = 20;
const MOST_MEMBERS: u64 = 3_000_000;
/// Names stay in memory.
const MOST_NAME_BYTES: u64 = 400 << 20;

pub struct Allowance<'a> {
    file: &'a Path,
    usual: u64,
    limit: u64,
    /// Bytes, members, and bytes of names.
    used: [AtomicU64; 3],
}

impl<'a> Allowance<'a> {
    pub fn of(file: &'a Path, size: u64) -> Self {
        let base = std::env::var("HOIST_UNPACK_GIB").ok().and_then(|text| text.parse().ok()).unwrap_or(BASE_GIB);
        Self {
            file,
            usual: size.saturating_mul(USUAL_RATIO).saturating_add(256 << 20),
            limit: base.saturating_mul(1 << 30).saturating_add(size.saturating_mul(RATIO)),
            used: Default::default(),
        }
    }

    /// Whether it has unpacked to far more than real data does, though not yet to the limit.
    pub fn is_suspect(&self) -> bool {
        self.used[0].load(Ordering::Relaxed) > self.usual
    }

    /// For a total that is known before anything is read.
    pub fn check(&self, bytes: u64) -> Result<()> {
        if bytes > self.limit {
            return Err(bad_input!(
                "{} unpacks to over {} GiB, the limit for a file of its size",
                self.file.display(),
                self.limit >> 30
            )
            .help(format!("if it is meant to, set HOIST_UNPACK_GIB to more than {BASE_GIB}")));
        }
        Ok(())
    }

    /// Counts a member before its bytes are read.
    pub fn admit(&self, size: u64, name_bytes: usize) -> Result<()> {
        self.check(size)?;
        let add =
            |index: usize, amount: u64| self.used[index].fetch_add(amount, Ordering::Relaxed).saturating_add(amount);
        if add(1, 1) > MOST_MEMBERS || add(2, name_bytes as u64) > MOST_NAME_BYTES {
            return Err(bad_input!(
                "{} holds over {MOST_MEMBERS} members or 400 MiB of names, the limits for an archive",
                self.file.display()
            )
            .help("split it"));
        }
        self.check(add(0, size))
    }
}
