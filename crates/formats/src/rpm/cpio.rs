//! The payload's archive: SVR4 cpio, or rpm's form with bare indexes when a file is over 4 GiB.

use std::collections::BTreeMap;
use std::io::{self, Read};

use hoist_model::{Compression, FileFlags, Kind};

use super::describe::time;
use super::describe_files::Files;
use crate::payload::Layout;

const CLASSIC_MAGIC: &str = "070701";
const INDEXED_MAGIC: &str = "07070X";
const TRAILER: &str = "TRAILER!!!";

/// Gives the archive, and for each file pushed into it the index of its first link.
pub fn lay_out<'a>(files: &Files<'a>, compression: Compression) -> (Layout<'a>, Vec<usize>) {
    let mut link_sets = BTreeMap::<usize, Vec<usize>>::new();
    for (index, &first) in files.first_links.iter().enumerate() {
        if !files.entries[index].flags.contains(FileFlags::GHOST) {
            link_sets.entry(first).or_default().push(index);
        }
    }
    // As rpm does: single files first, then each set of links together, with the bytes after its last.
    let (singles, linked): (Vec<_>, Vec<_>) = link_sets.into_values().partition(|links| links.len() == 1);
    let is_indexed = files.are_large();
    let (mut layout, mut pushed) = (Layout::new(compression), Vec::new());
    for links in singles.iter().chain(&linked) {
        for (number, &index) in links.iter().enumerate() {
            let (entry, path) = (files.entries[index], files.paths[index]);
            let has_data = number + 1 == links.len();
            let header = if is_indexed {
                format!("{INDEXED_MAGIC}{index:08x}")
            } else {
                let (major, minor) =
                    if let Kind::Device { major, minor, .. } = entry.kind { (major, minor) } else { (0, 0) };
                let fields = Fields {
                    inode: links[0] as u32 + 1,
                    mode: entry.full_mode().into(),
                    links: links.len() as u32,
                    mtime: time(entry.mtime),
                    size: if has_data { entry.size() as u32 } else { 0 },
                    device: [major.into(), minor.into()],
                };
                fields.header(&if path.starts_with('/') { format!(".{path}") } else { path.to_owned() })
            };
            push_aligned(&mut layout, header);
            match &entry.kind {
                Kind::File(content) if has_data => {
                    layout.push_file(content);
                    pushed.push(links[0]);
                }
                Kind::Symlink(target) => layout.push_bytes(target.clone().into_bytes()),
                _ => {}
            }
        }
    }
    push_aligned(&mut layout, Fields { links: 1, ..Fields::default() }.header(TRAILER));
    (layout, pushed)
}

fn padding(length: u64) -> usize {
    (length.next_multiple_of(4) - length) as usize
}

/// A header starts and ends on a multiple of four bytes.
fn push_aligned(layout: &mut Layout, header: String) {
    let mut bytes = vec![0; padding(layout.length())];
    bytes.extend(header.as_bytes());
    bytes.resize(bytes.len() + padding(header.len() as u64), 0);
    layout.push_bytes(bytes);
}

#[derive(Default)]
struct Fields {
    inode: u32,
    mode: u32,
    links: u32,
    mtime: u32,
    size: u32,
    device: [u32; 2],
}

impl Fields {
    fn header(&self, name: &str) -> String {
        let Self { inode, mode, links, mtime, size, device: [major, minor] } = *self;
        // Owners are zero, since rpm takes them from the header by name.
        let fields = [inode, mode, 0, 0, links, mtime, size, 0, 0, major, minor, name.len() as u32 + 1, 0];
        let digits = hex::encode(fields.map(u32::to_be_bytes).as_flattened());
        format!("{CLASSIC_MAGIC}{digits}{name}\0")
    }
}

/// How a member says which of the header's files it is.
pub enum Member {
    Named { name: String, size: u64 },
    Indexed(usize),
}

/// Reads the next member's header, or `None` at the trailer.
pub fn read_member(input: &mut impl Read) -> io::Result<Option<Member>> {
    let invalid = || io::Error::new(io::ErrorKind::InvalidData, "the payload is not a cpio archive");
    let mut read = |length: usize| {
        let mut bytes = vec![0; length];
        input.read_exact(&mut bytes).map(|()| bytes)
    };
    let number = |digits: &[u8]| str::from_utf8(digits).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let magic = read(6)?;
    if magic == INDEXED_MAGIC.as_bytes() {
        return Ok(Some(Member::Indexed(number(&read(10)?[..8]).ok_or_else(invalid)? as usize)));
    }
    if magic != CLASSIC_MAGIC.as_bytes() {
        return Err(invalid());
    }
    let fields = read(104)?;
    let size = number(&fields[48..56]).ok_or_else(invalid)?;
    let name_length = number(&fields[88..96]).filter(|length| (1..=8192).contains(length)).ok_or_else(invalid)?;
    let name = read(name_length as usize + padding(110 + name_length))?;
    let name = String::from_utf8_lossy(&name[..name_length as usize - 1]).into_owned();
    Ok((name != TRAILER).then_some(Member::Named { name, size }))
}

pub fn skip_padding(input: &mut impl Read, member_size: u64) -> io::Result<()> {
    input.read_exact(&mut [0; 3][..padding(member_size)])
}
