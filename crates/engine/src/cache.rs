//! The cache. Entries are named by their content, checked at each use, and safe to delete at any time.

use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hoist_formats::payload::PieceStore;
use hoist_model::{Result, failed};

use crate::scratch::{self, MadeFiles, Scratch, StagedFile};

pub const DEFAULT_LIMIT: u64 = 20 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucket {
    Downloads,
    PartialDownloads,
    Unpacked,
    Pieces,
    Recipes,
    Logs,
    Digests,
    /// What each package of a stack was last built from. Only clearing the cache removes it.
    Builds,
}

impl Bucket {
    pub const ALL: [Self; 8] = [
        Self::Downloads,
        Self::PartialDownloads,
        Self::Unpacked,
        Self::Pieces,
        Self::Recipes,
        Self::Logs,
        Self::Digests,
        Self::Builds,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Downloads => "downloads",
            Self::PartialDownloads => "partial",
            Self::Unpacked => "unpacked",
            Self::Pieces => "compressed",
            Self::Recipes => "recipes",
            Self::Logs => "logs",
            Self::Digests => "digests",
            Self::Builds => "builds",
        }
    }
}

pub struct CacheEntry {
    pub bucket: Bucket,
    pub size: u64,
    path: PathBuf,
    last_used: SystemTime,
}

#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    pub limit: u64,
}

impl Cache {
    /// Touches nothing on disk.
    pub fn new(root: PathBuf, limit: u64) -> Self {
        Self { root, limit }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes the cache if need be, for its owner alone, since it holds sources.
    pub fn create(&self) -> Result<()> {
        let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(self.work_directory());
        created.map_err(|error| {
            failed!("cannot make the cache in {}: {error}", self.root.display())
                .help("point HOIST_CACHE at a writable directory")
        })
    }

    /// The number is the layout's: a new layout gets a new directory, and needs no migration.
    pub fn directory(&self, bucket: Bucket) -> PathBuf {
        self.root.join(format!("{}-v1", bucket.name()))
    }

    /// A place to work in, which does not count towards the limit.
    pub fn scratch(&self, label: &str) -> Scratch {
        Scratch::new(&self.work_directory(), label)
    }

    pub fn made_files(&self) -> MadeFiles {
        MadeFiles::new(self.scratch("made"))
    }

    pub fn stage(&self) -> Result<StagedFile> {
        self.create()?;
        StagedFile::create(&self.work_directory())
    }

    /// Opens an entry and marks it as just used.
    pub fn open(&self, bucket: Bucket, name: &str) -> Option<fs_err::File> {
        let file = fs_err::File::open(self.directory(bucket).join(name)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// Replaces whatever is there, which may be a damaged entry.
    pub fn insert(&self, bucket: Bucket, name: &str, file: StagedFile) -> Result<()> {
        let path = self.directory(bucket).join(name);
        if path.is_dir() {
            scratch::remove_all(&path)?;
        }
        file.close()?.publish(&path)
    }

    pub fn entries(&self) -> Vec<CacheEntry> {
        let describe = |bucket, entry: fs_err::DirEntry| {
            let metadata = entry.metadata().ok()?;
            let inside = || walkdir::WalkDir::new(entry.path()).min_depth(1).into_iter().flatten();
            let size = match metadata.is_dir() {
                true => inside().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
                false => metadata.len(),
            };
            Some(CacheEntry { bucket, size, path: entry.path(), last_used: metadata.modified().ok()? })
        };
        let list = |bucket| fs_err::read_dir(self.directory(bucket)).into_iter().flatten().flatten();
        Bucket::ALL
            .into_iter()
            .flat_map(|bucket| list(bucket).filter_map(move |entry| describe(bucket, entry)))
            .collect()
    }

    /// Removes what killed runs left behind.
    pub fn sweep(&self) {
        scratch::sweep(&self.work_directory());
    }

    /// Removes the entries that were used longest ago until the rest fit in `limit`. Gives the bytes freed.
    pub fn trim(&self, limit: u64) -> Result<u64> {
        let mut entries = self.entries();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        let (mut kept, mut freed) = (0, 0);
        for entry in entries {
            if limit > 0 && (kept + entry.size <= limit || entry.bucket == Bucket::Builds) {
                kept += entry.size;
            } else {
                scratch::remove_all(&entry.path)?;
                freed += entry.size;
            }
        }
        Ok(freed)
    }

    fn work_directory(&self) -> PathBuf {
        self.root.join("work-v1")
    }
}

/// An entry is a seal and then the piece. The seal covers the key too, so swapped entries fail as damaged ones do.
impl Cache {
    pub fn load_sealed(&self, bucket: Bucket, key: &blake3::Hash, piece: &mut Vec<u8>) -> bool {
        let Some(file) = self.open(bucket, &key.to_hex()) else { return false };
        let mut seal = [0; blake3::OUT_LEN];
        piece.clear();
        file.file().read_exact(&mut seal).and_then(|()| file.file().read_to_end(piece)).is_ok()
            && blake3::keyed_hash(key.as_bytes(), piece) == seal
    }

    pub fn save_sealed(&self, bucket: Bucket, key: &blake3::Hash, piece: &[u8]) -> Result<()> {
        let mut file = self.stage()?;
        file.write_all(blake3::keyed_hash(key.as_bytes(), piece).as_bytes())?;
        file.write_all(piece)?;
        self.insert(bucket, &key.to_hex(), file)
    }
}

impl PieceStore for Cache {
    fn load(&self, key: &blake3::Hash, piece: &mut Vec<u8>) -> bool {
        self.load_sealed(Bucket::Pieces, key, piece)
    }

    fn save(&self, key: &blake3::Hash, piece: &[u8]) {
        let _ = self.save_sealed(Bucket::Pieces, key, piece);
    }
}
