//! The outer archive.

use std::path::Path;

use hoist_model::{Content, Result, bad_input};

use crate::archive::Archive;

pub const MAGIC: &[u8] = b"!<arch>\n";
pub const HEADER_LENGTH: u64 = 60;
const MOST_MEMBERS: usize = 64;

pub fn is_deb(head: &[u8]) -> bool {
    head.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(b"debian-binary"))
}

pub fn header(name: &str, mtime: u64, size: u64) -> Result<String> {
    if size > 9_999_999_999 {
        return Err(bad_input!("its files take over 9,536 MiB once compressed, the limit for a deb")
            .help("split the package, or use another format"));
    }
    Ok(format!("{name:<16}{mtime:<12}0     0     100644  {size:<10}`\n"))
}

pub struct Parts {
    pub control: Archive,
    pub data: Archive,
}

impl Parts {
    pub fn of(path: &Path) -> Result<Self> {
        let refuse = |problem: &str| {
            bad_input!("cannot read {}: {problem}", path.display()).help("download or copy the package again")
        };
        let whole = Content::of_file(path)?;
        let (mut file, mut offset, mut members) = (whole.open()?, MAGIC.len() as u64, Vec::new());
        if !is_deb(file.at(0, 32)?) {
            return Err(refuse("it is not a deb"));
        }
        while offset < whole.size && members.len() < MOST_MEMBERS {
            let header = file.at(offset, HEADER_LENGTH as usize)?;
            let size = header.get(48..58).and_then(|digits| str::from_utf8(digits).ok()?.trim().parse::<u64>().ok());
            offset += HEADER_LENGTH;
            let size = size.filter(|size| offset + size <= whole.size).ok_or_else(|| refuse("it is cut off"))?;
            members.push((header[..16].to_vec(), Content { offset, size, ..whole.clone() }));
            offset += size.next_multiple_of(2);
        }
        let part = |name: &str| {
            let content =
                members.iter().find(|member| member.0.starts_with(name.as_bytes())).map(|member| member.1.clone());
            let archive = content.map(|content| Archive::within(content, path)).transpose()?.flatten();
            archive.ok_or_else(|| refuse(&format!("it has no {name} that hoist can read")))
        };
        Ok(Self { control: part("control.tar")?, data: part("data.tar")? })
    }
}
