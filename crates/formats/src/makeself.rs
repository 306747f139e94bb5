//! Finds the archive in a makeself installer from the variables at its top, without running it.

use std::path::Path;

use hoist_model::{Codec, Content, Result, Task, bad_input};

use crate::archive::Archive;
use crate::decode;
use crate::digest::{Algorithm, for_each_chunk};

/// NVIDIA's driver keeps a decompressor among its script's lines.
const LONGEST_SCRIPT: usize = 4 << 20;

pub struct Installer {
    pub label: String,
    /// Usually one. Each is unpacked over those before it.
    pub archives: Vec<Archive>,
}

pub fn is_installer(head: &[u8]) -> bool {
    head.starts_with(b"#!") && head.windows(9).any(|words| words == b"Makeself ")
}

impl Installer {
    pub fn open(whole: &Content, name: &Path, task: &Task) -> Result<Self> {
        let refuse = |problem: &str| {
            bad_input!("cannot open the installer {}: {problem}", name.display()).help("download or copy it again")
        };
        let mut file = whole.open()?;
        let head = file.at(0, LONGEST_SCRIPT)?;
        let lines: Vec<_> = head.split_inclusive(|&byte| byte == b'\n').collect();
        let texts = || lines.iter().filter_map(|line| str::from_utf8(line).ok()).map(str::trim);
        let variable =
            |name: &str| texts().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')));
        let count_after =
            |words: &str| texts().find_map(|line| line.split_once(words)?.1.split(' ').next()?.parse::<usize>().ok());
        let after_lines = |count: usize| Some(lines.get(..count)?.iter().map(|line| line.len() as u64).sum::<u64>());
        let rest = |start: u64| Content { offset: whole.offset + start, size: whole.size - start, ..whole.clone() };
        let skip = variable("skip").and_then(|lines| lines.parse::<usize>().ok());

        // Version 2 counts the script's lines and sums each archive. Version 1 names the archive's first line, and sums
        // all below the line of the sum.
        let (mut parts, mut summed) = (Vec::new(), Vec::new());
        if let Some(sizes) = variable("filesizes") {
            let mut start = skip.or(count_after("offset=`head -n ")).and_then(after_lines);
            for size in sizes.split_ascii_whitespace() {
                let (from, size) =
                    start.zip(size.parse::<u64>().ok()).ok_or_else(|| refuse("its header is malformed"))?;
                start = Some(
                    from.checked_add(size).filter(|&end| end <= whole.size).ok_or_else(|| refuse("it is cut off"))?,
                );
                parts.push(Content { size, ..rest(from) });
            }
            summed.clone_from(&parts);
        } else {
            parts.extend(skip.and_then(|line| after_lines(line.checked_sub(1)?)).map(rest));
            summed
                .extend(count_after("md5sum=`tail -n +").and_then(|line| after_lines(line.checked_sub(1)?)).map(rest));
        }
        let sums = variable("MD5").unwrap_or_default().split_ascii_whitespace();
        for ((sum, covered), part) in sums.zip(&summed).zip(&parts).filter(|row| row.0.0.contains(|digit| digit != '0'))
        {
            // These two have a checksum of their own.
            if ![Codec::Gzip, Codec::Bzip2].contains(&decode::detect(part.open()?.at(0, 8)?)) {
                let mut hasher = Algorithm::Md5.hasher();
                for_each_chunk(covered.open()?, |chunk| task.advance(0).map(|()| hasher.update(chunk)))?;
                if hasher.finish() != sum {
                    return Err(refuse("it does not match its own MD5 sum"));
                }
            }
        }
        let archives = parts.into_iter().map(|part| Archive::within(part, name)).collect::<Result<Option<Vec<_>>>>()?;
        let archives = archives.filter(|archives| !archives.is_empty());
        let archives = archives.ok_or_else(|| refuse("its archive is missing, encrypted or in an unknown format"))?;
        Ok(Self { label: variable("label").unwrap_or_default().to_owned(), archives })
    }
}
