//! Writes a repository's metadata, for each kind of package that it holds.

mod apt;
mod listing;
mod rpm;

use std::path::Path;
use std::time::UNIX_EPOCH;

use hoist_formats::encode::PieceEncoder;
use hoist_model::{Codec, Compression, Error, Result, bad_input};

use crate::{Engine, scratch};

/// Under the repository.
pub const RPM_KEY: &str = "repodata/repomd.xml.key";
pub const APT_KEY: &str = "Release.key";

pub struct Repository {
    pub packages: usize,
    /// How many had to be read.
    pub new_packages: usize,
    pub unsigned: Vec<String>,
}

pub struct Repositories {
    pub rpm: Option<Repository>,
    pub apt: Option<Repository>,
}

impl Engine {
    /// An empty directory becomes a repository of RPMs.
    pub fn write_repository(&self, directory: &Path) -> Result<Repositories> {
        scratch::sweep(directory);
        let apt = self.write_apt_index(directory)?;
        Ok(Repositories { rpm: self.write_repodata(directory, apt.is_none())?, apt })
    }
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

/// Every client reads gzip.
fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    PieceEncoder::new(Compression { codec: Codec::Gzip, level: 6 })?.encode(text.as_bytes(), false, &mut packed)?;
    Ok(packed)
}

fn unsigned_update(directory: &Path, signatures: &str) -> Error {
    bad_input!("{} is signed, so its clients would refuse an unsigned update", directory.display())
        .help(format!("pass --sign-key or --gpg-key; to stop signing, remove {signatures}"))
}
