//! Reads tar and zip archives. What becomes of their members is the visitor's business.

mod allowance;
mod read_ahead;
mod tar;
mod zip;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hoist_model::{Codec, Content, Error, Result, Task, bad_input};
use serde::{Deserialize, Serialize};

pub(crate) use self::allowance::Allowance;
use crate::decode;
use crate::digest::for_each_chunk;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberKind {
    File {
        size: u64,
    },
    Directory,
    Symlink(Vec<u8>),
    /// To the member of this path.
    HardLink(Vec<u8>),
    Fifo,
}

/// An entry as the archive states it. Its path is not to be trusted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Its place in the archive; a later member replaces an earlier one of the same path.
    pub index: usize,
    pub path: Vec<u8>,
    pub kind: MemberKind,
    pub mode: u32,
    pub mtime: u64,
    /// The names of its user and group, unless both are root or unnamed.
    pub owners: Option<[String; 2]>,
}

/// Receives each member with its bytes, perhaps from several threads at once.
pub type Visitor<'a> = &'a (dyn Fn(Member, &mut dyn Read) -> Result<()> + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Tar { decodes_in_parallel: bool },
    Zip,
}

pub struct Archive {
    /// All of a file, or the part of it that is a deb's data or an installer's payload.
    pub content: Content,
    /// What an error calls it.
    pub name: PathBuf,
    format: Format,
    skips_devices: bool,
}

impl Archive {
    /// `None` if the file is no archive that hoist reads.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        Self::within(Content::of_file(path)?, path)
    }

    /// Tells the format from the first bytes. Anything compressed is taken for a tar.
    pub fn within(content: Content, name: &Path) -> Result<Option<Self>> {
        let mut window = content.open()?;
        let head = window.at(0, 512)?;
        let is_tar = decode::detect(head) != Codec::None || head.get(257..262) == Some(b"ustar");
        let format = match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Format::Zip),
            _ => is_tar.then(|| Format::Tar { decodes_in_parallel: decode::is_parallel(head) }),
        };
        Ok(format.map(|format| Self { content, name: name.to_owned(), format, skips_devices: false }))
    }

    /// For an image's layer, where the runtime makes `/dev` anew.
    pub fn without_devices(self) -> Self {
        Self { skips_devices: true, ..self }
    }

    pub fn keeps_all_threads_busy(&self) -> bool {
        self.format != Format::Tar { decodes_in_parallel: false }
    }

    /// Visits every member, and checks the archive's own checksums. Progress is in bytes of the file.
    pub fn read(&self, threads: usize, task: &Task, visit: Visitor) -> Result<()> {
        // A tar states no total. One that may have no end is first read through, which is quick and fills no disk.
        let total = OnceLock::new();
        self.read_counting(threads, task, &|member, data, allowance| {
            if self.format != Format::Zip && allowance.is_suspect() {
                let skim = || {
                    self.read_counting(threads, &Task::default(), &|_, data, _| {
                        for_each_chunk(data, |_| Ok(())).map(drop)
                    })
                };
                total.get_or_init(skim).clone()?;
            }
            visit(member, data)
        })
    }

    fn read_counting(
        &self,
        threads: usize,
        task: &Task,
        visit: &(dyn Fn(Member, &mut dyn Read, &Allowance) -> Result<()> + Sync),
    ) -> Result<()> {
        // A reader's complaint is about the archive, wherever it surfaces; the visitor's own errors pass unchanged.
        let allowance = Allowance::of(&self.name, self.content.size);
        let visit = |member: Member, data: &mut dyn Read| {
            let (left, target) = match &member.kind {
                MemberKind::File { size } => (*size, 0),
                MemberKind::Symlink(target) | MemberKind::HardLink(target) => (0, target.len()),
                _ => (0, 0),
            };
            allowance.admit(left, member.path.len() + target)?;
            visit(member, &mut MemberData { data, left, archive: &self.name }, &allowance)
        };
        let file = self.content.open()?;
        match self.format {
            Format::Tar { decodes_in_parallel } => tar::read(file, self, threads, decodes_in_parallel, task, &visit),
            Format::Zip => zip::read(file, threads, &allowance, task, &visit),
        }
        .map_err(|error| damaged(&self.name, error))
    }
}

fn damaged(archive: &Path, error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        let problem = match error.kind() {
            io::ErrorKind::UnexpectedEof => "it is cut off".to_owned(),
            // The tar crate quotes a bad header's bytes.
            _ => format!("it is damaged ({})", error.to_string().chars().take(120).collect::<String>().escape_debug()),
        };
        bad_input!("cannot unpack {}: {problem}", archive.display()).help("download or copy the archive again")
    })
}

/// Holds a member to the size that its header states.
struct MemberData<'a> {
    data: &'a mut dyn Read,
    left: u64,
    archive: &'a Path,
}

impl Read for MemberData<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let checked = self.data.read(buffer).and_then(|length| {
            if length == 0 && self.left > 0 && !buffer.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let left = self.left.checked_sub(length as u64);
            self.left = left.ok_or_else(|| io::Error::other("a member is longer than its header says"))?;
            Ok(length)
        });
        checked.map_err(|error| damaged(self.archive, error).into())
    }
}
