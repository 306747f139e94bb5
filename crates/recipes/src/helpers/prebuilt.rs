//! Which binaries are a vendor's. Those stay as they are: no strip, no debuginfo and no build-id link.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hoist_engine::unpack::{self, Fingerprint};
use hoist_gpu::{cpu, elf};
use hoist_model::{Binary, Result, Task, failed};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Covers a file system whose clock is coarse, or a server's that is a little behind.
const CLOCK_SLACK: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub enum Prebuilt {
    /// For a drop-in, which does as rpmbuild does.
    Nothing,
    /// The spec compiles nothing.
    Everything,
    Listed {
        arch: String,
        /// A file older than the build came from some archive, even one that hoist cannot read.
        started: SystemTime,
        sources: BTreeSet<(u64, [u8; 32])>,
    },
}

impl Prebuilt {
    pub const FILE_NAME: &str = "prebuilt.json";

    pub fn listed(arch: &str, started: SystemTime) -> Self {
        Self::Listed { arch: arch.to_owned(), started, sources: BTreeSet::new() }
    }

    /// Takes in the binaries under `directory`, the `files` themselves, and what those hold if they are archives.
    pub fn add_sources(&mut self, directory: &Path, files: &[PathBuf], threads: usize) -> Result<()> {
        let Self::Listed { sources, .. } = self else { return Ok(()) };
        let unpacked =
            super::walk(directory).filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        let paths: Vec<_> = unpacked.chain(files.iter().cloned()).collect();
        let fingerprint = |path: &PathBuf| {
            let (mut file, mut magic) = (fs_err::File::open(path).ok()?, [0; 8]);
            file.read_exact(&mut magic)
                .ok()
                .filter(|()| magic.starts_with(elf::MAGIC) || magic == elf::ARCHIVE_MAGIC)?;
            Some(Fingerprint::of(magic.chain(file), &Task::default()))
        };
        let mut found = paths.par_iter().filter_map(fingerprint).collect::<Result<Vec<_>>>()?;
        found.extend(files.iter().flat_map(|file| unpack::fingerprints(file, threads)));
        sources.extend(found.iter().map(|found| (found.size, found.hash)));
        Ok(())
    }

    pub fn includes(&self, path: &Path, binary: &Binary) -> Result<bool> {
        let Self::Listed { arch, started, sources } = self else { return Ok(matches!(self, Self::Everything)) };
        let file = fs_err::File::open(path)?;
        let metadata = file.metadata()?;
        // This host's strip could not read another CPU's code anyway.
        if binary.cpu != Some(cpu::family(arch)) || binary.cpu != Some(cpu::family(crate::spec::host_arch())) {
            return Ok(true);
        }
        if metadata.modified()? + CLOCK_SLACK < *started {
            return Ok(true);
        }
        let mut same_size = sources.range((metadata.len(), [0; 32])..=(metadata.len(), [0xff; 32])).peekable();
        if same_size.peek().is_none() {
            return Ok(false);
        }
        let hash = Fingerprint::of(file, &Task::default())?.hash;
        Ok(same_size.any(|source| source.1 == hash))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(fs_err::write(path, serde_json::to_vec(self).map_err(std::io::Error::other)?)?)
    }

    /// What the build that runs this helper saved.
    pub fn load() -> Result<Self> {
        let control = std::env::var_os(super::CONTROL_VARIABLE)
            .ok_or_else(|| failed!("this helper runs only inside %install"))?;
        Ok(serde_json::from_slice(&fs_err::read(Path::new(&control).join(Self::FILE_NAME))?)
            .map_err(std::io::Error::other)?)
    }
}
