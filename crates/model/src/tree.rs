//! A package's files as a manifest. Splitting or renaming one copies nothing.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock};

use crate::{Binary, Content, Dependency};

/// Entries by their installed paths, in byte order, which is the order of every output.
pub type Tree = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    File(Content),
    Directory,
    Symlink(String),
    Device { block: bool, major: u8, minor: u8 },
    Fifo,
}

bitflags::bitflags! {
    /// A file's role. The values are RPM's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FileFlags: u32 {
        const CONFIG = 1;
        const DOC = 1 << 1;
        const MISSING_OK = 1 << 3;
        const NO_REPLACE = 1 << 4;
        const SPEC = 1 << 5;
        /// Owned by the package, but not in it.
        const GHOST = 1 << 6;
        const LICENSE = 1 << 7;
        const README = 1 << 8;
        const PUBLIC_KEY = 1 << 11;
        const ARTIFACT = 1 << 12;
    }
}

/// What reading a file's contents showed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Analysis {
    /// The file's type, in the words of file(1).
    pub class: String,
    pub media_type: &'static str,
    pub is_executable: bool,
    /// For a static library, its first object.
    pub binary: Option<Box<Binary>>,
    /// A script's first line, after `#!`.
    pub interpreter: Option<String>,
    /// A vendor's file, which no step of this build compiled.
    pub is_prebuilt: bool,
    /// rpm's mark of a 32-bit or a 64-bit file, as a finished package gave it.
    pub stated_colour: Option<u32>,
    /// The package's dependencies that this file causes.
    pub dependencies: Vec<Dependency>,
}

/// Copies share their details until one is changed, since a file passes through many trees on its way to a package.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry(Arc<Details>);

impl Deref for Entry {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Entry {
    fn deref_mut(&mut self) -> &mut Details {
        Arc::make_mut(&mut self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Details {
    pub kind: Kind,
    /// Permission bits alone.
    pub mode: u16,
    pub mtime: u64,
    pub owner: Arc<str>,
    pub group: Arc<str>,
    pub flags: FileFlags,
    /// The checks of `rpm -V` that apply, as RPM's bits.
    pub verify: u32,
    pub languages: Vec<String>,
    pub capabilities: Option<String>,
    pub analysis: Analysis,
}

static ROOT: LazyLock<Arc<str>> = LazyLock::new(|| "root".into());

impl Entry {
    pub fn new(kind: Kind, mode: u16, mtime: u64) -> Self {
        Self(Arc::new(Details {
            kind,
            mode,
            mtime,
            owner: ROOT.clone(),
            group: ROOT.clone(),
            flags: FileFlags::empty(),
            verify: u32::MAX,
            languages: Vec::new(),
            capabilities: None,
            analysis: Analysis::default(),
        }))
    }

    pub fn dated(mut self, mtime: u64) -> Self {
        self.mtime = mtime;
        self
    }

    pub fn flagged(mut self, flags: FileFlags) -> Self {
        self.flags = flags;
        self
    }

    /// Takes away any set-id bit too, so that the file does not gain root's rights.
    pub fn give_to_root(&mut self) {
        if [&self.owner, &self.group] != [&*ROOT; 2] {
            (self.owner, self.group, self.mode) = (ROOT.clone(), ROOT.clone(), self.mode & 0o1777);
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory)
    }

    /// The bytes that the package carries for this entry.
    pub fn content(&self) -> Option<&Content> {
        match &self.kind {
            Kind::File(content) if !self.flags.contains(FileFlags::GHOST) => Some(content),
            _ => None,
        }
    }

    pub fn size(&self) -> u64 {
        match &self.kind {
            Kind::File(content) => content.size,
            Kind::Symlink(target) => target.len() as u64,
            _ => 0,
        }
    }

    /// The mode with its type bits, as `stat` gives it.
    pub fn full_mode(&self) -> u16 {
        self.mode
            | match self.kind {
                Kind::File(_) => 0o100000,
                Kind::Directory => 0o040000,
                Kind::Symlink(_) => 0o120000,
                Kind::Device { block: true, .. } => 0o060000,
                Kind::Device { block: false, .. } => 0o020000,
                Kind::Fifo => 0o010000,
            }
    }
}
