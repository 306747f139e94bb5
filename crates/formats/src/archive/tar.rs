//! Tar, plain or compressed.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use hoist_model::{Task, Window, bad_input};
use tar::EntryType;

use super::{Archive, Member, MemberKind, Visitor, read_ahead::ReadAhead};
use crate::decode;

const LONGEST_HEADER: u64 = 16 << 20;

pub fn read(
    file: Window,
    archive: &Archive,
    threads: usize,
    decodes_in_parallel: bool,
    task: &Task,
    visit: Visitor,
) -> io::Result<()> {
    let decoder = decode::reader(BufReader::with_capacity(256 << 10, Reported { file, task }), threads)?;
    std::thread::scope(|scope| {
        if threads > 1 && !decodes_in_parallel {
            read_members(ReadAhead::new(scope, decoder), archive, visit)
        } else {
            read_members(BufReader::new(decoder), archive, visit)
        }
    })
}

fn read_members(input: impl Read, source: &Archive, visit: Visitor) -> io::Result<()> {
    let left = Cell::new(LONGEST_HEADER);
    let mut archive = tar::Archive::new(Bounded { input, left: &left });
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        // What is skipped gives nothing back, so no run of such members is endless.
        let is_skipped =
            entry.header().entry_type().is_pax_global_extensions() || entry.header().entry_type().as_byte() == b'V';
        left.set(if is_skipped { left.get() } else { LONGEST_HEADER });
        let name = entry.path_bytes().into_owned();
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let unsupported = |what: &str| {
            bad_input!("cannot unpack {}: {} is {what}", source.name.display(), name.escape_ascii())
                .help("unpack this source with tar itself, and leave that member out if tar refuses it")
        };
        let kind = match entry.header().entry_type() {
            EntryType::XGlobalHeader => continue,
            other if other.as_byte() == b'V' => continue,
            EntryType::Char | EntryType::Block if source.skips_devices => continue,
            EntryType::Directory => MemberKind::Directory,
            EntryType::Regular if name.ends_with(b"/") => MemberKind::Directory,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                MemberKind::File { size: entry.size() }
            }
            EntryType::Symlink => MemberKind::Symlink(target),
            EntryType::Link => MemberKind::HardLink(target),
            EntryType::Fifo => MemberKind::Fifo,
            _ => return Err(unsupported("a device or another special file").into()),
        };
        let mut mtime = entry.header().mtime()?;
        for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
            if extension.key_bytes().starts_with(b"GNU.sparse.") {
                return Err(unsupported("a sparse file in the PAX format").into());
            }
            if let (Ok("mtime"), Ok(value)) = (extension.key(), extension.value()) {
                mtime = value.parse::<f64>().map_or(mtime, |seconds| seconds as u64);
            }
        }
        let header = entry.header();
        let names =
            [header.username(), header.groupname()].map(|name| name.ok().flatten().filter(|name| !name.is_empty()));
        let owners = Some(names.map(|name| name.unwrap_or("root"))).filter(|names| *names != ["root"; 2]);
        let (mode, owners) = (header.mode()?, owners.map(|names| names.map(String::from)));
        left.set(if let MemberKind::File { size } = kind { size } else { 0 }.saturating_add(LONGEST_HEADER));
        visit(Member { index, path: name, kind, mode, mtime, owners }, &mut entry)?;
        left.set(LONGEST_HEADER);
    }
    // The codec's checksum comes after the last member.
    let mut rest = archive.into_inner().input.take(64 << 20);
    io::copy(&mut rest, &mut io::sink()).map(drop)
}

/// The tar crate reads a long name or a PAX header whole, however long it claims to be.
struct Bounded<'a, R> {
    input: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let left = self.left.get().checked_sub(length as u64);
        self.left.set(left.ok_or_else(|| io::Error::other("a header is over 16 MiB, which is the limit"))?);
        Ok(length)
    }
}

struct Reported<'a> {
    file: Window,
    task: &'a Task,
}

impl Read for Reported<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer).map_err(hoist_model::Error::from)?;
        self.task.advance(length as u64)?;
        Ok(length)
    }
}
