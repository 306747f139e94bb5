//! Goes once through a file's data for GPU code and telling strings. It steps over the containers' payloads.

use std::collections::BTreeSet;
use std::io;
use std::sync::LazyLock;

use hoist_model::{Window, paths};
use memchr::memmem::Finder;

use crate::code::{Container, GpuCode, Place};
use crate::cubin;
use crate::fatbin::{self, Payload};
use crate::outline::Region;
use crate::release::Release;

/// A read starts short, since another container often follows at once, and grows while nothing is found.
const SHORTEST_READ: usize = 1 << 10;
const LONGEST_READ: usize = 128 << 10;
/// Longer than any string that is looked for, and how much of the last read each repeats.
const OVERLAP: usize = 256;
const MOST_NAMES: usize = 4096;
/// A cubin with a kernel is seldom this small, and one without is never larger.
const LARGEST_EMPTY_CUBIN: u64 = 4 << 10;

#[derive(Default)]
pub struct Sweep {
    pub code: GpuCode,
    /// The release that compiled one of the cubins.
    pub toolkit: Option<Release>,
    /// The release in a version such as `2.29.7+cuda13.2`.
    pub stated_cuda: Option<Release>,
    pub library_names: BTreeSet<String>,
    /// The versions of NCCL's network interface that the file asks a plugin for.
    pub plugin_versions: BTreeSet<u32>,
    pub is_damaged: bool,
}

impl Sweep {
    pub fn run(&mut self, window: &mut Window, regions: &[Region]) -> io::Result<()> {
        let mut smallest: Option<Payload> = None;
        for region in regions {
            let mut offset = region.range.start;
            while let Some(start) = self.next_container(window, offset, region)? {
                let parsed = fatbin::parse(window, start, region.range.end)?;
                let cubin = parsed.smallest_cubin.filter(|_| region.place != Place::Embedded);
                let tiny = cubin.filter(|cubin| cubin.size <= LARGEST_EMPTY_CUBIN).and_then(|cubin| cubin.read(window));
                smallest = smallest.into_iter().chain(cubin).min();
                self.is_damaged |= parsed.is_damaged;
                if !parsed.images.is_empty() {
                    let has_no_kernel = tiny.is_some_and(|bytes| cubin::has_no_kernel(&bytes));
                    self.code.add(Container { place: region.place, has_no_kernel, images: parsed.images });
                }
                offset = parsed.end;
            }
        }
        if self.toolkit.is_none() {
            self.toolkit = smallest.and_then(|cubin| cubin::toolkit(&cubin.read(window)?));
        }
        Ok(())
    }

    /// Takes in what lies before the next container.
    fn next_container(&mut self, window: &mut Window, mut offset: u64, region: &Region) -> io::Result<Option<u64>> {
        static MAGIC: LazyLock<Finder> = LazyLock::new(|| Finder::new(fatbin::MAGIC));
        let mut length = SHORTEST_READ;
        while offset < region.range.end {
            let chunk = window.at(offset, (region.range.end - offset).min(length as u64) as usize)?;
            let (found, is_last) = (MAGIC.find(chunk), chunk.len() < length);
            let done = found.unwrap_or(if is_last { chunk.len() } else { chunk.len() - OVERLAP });
            if region.place == Place::Embedded {
                self.read_strings(&chunk[..found.unwrap_or(chunk.len())], offset == region.range.start);
            } else {
                self.is_damaged |= chunk[..done].iter().any(|&byte| byte != 0);
            }
            offset += done as u64;
            if found.is_none() {
                length = (length * 4).min(LONGEST_READ);
            } else if region.place != Place::Embedded || fatbin::has_entry(window, offset)? {
                return Ok(Some(offset));
            } else {
                offset += fatbin::MAGIC.len() as u64;
            }
        }
        Ok(None)
    }

    /// A string counts only if it is whole. One that a chunk cuts is whole in the chunk before or after.
    fn read_strings(&mut self, chunk: &[u8], starts_section: bool) {
        static FINDERS: LazyLock<[Finder; 3]> = LazyLock::new(|| [".so", "+cuda", "ncclNetPlugin_v"].map(Finder::new));
        let [libraries, versions, plugins] = &*FINDERS;
        let rest = |finder: &Finder, at: usize| {
            let rest = &chunk[at + finder.needle().len()..];
            Some(&rest[..rest.iter().take(OVERLAP / 2).position(|&byte| byte == 0)?])
        };
        for at in libraries.find_iter(chunk).filter(|_| self.library_names.len() < MOST_NAMES).collect::<Vec<_>>() {
            let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+.%".contains(byte);
            let start = at - chunk[..at].iter().rev().take(OVERLAP / 2).take_while(is_name).count();
            if let Some(ending) = rest(libraries, at).filter(|_| start > 0 || starts_section) {
                self.library_names.extend(library_name(&chunk[start..at], ending));
            }
        }
        for at in versions.find_iter(chunk).filter(|&at| chunk[..at].last().is_some_and(u8::is_ascii_digit)) {
            let stated = rest(versions, at).and_then(Release::leading).filter(|release| release.minor.is_some());
            self.stated_cuda = self.stated_cuda.max(stated);
        }
        let number = |at| str::from_utf8(rest(plugins, at)?).ok()?.parse::<u32>().ok();
        self.plugin_versions.extend(plugins.find_iter(chunk).filter_map(number));
    }
}

/// A name that ends in a dot or a `%d` gets its version at run time, and is given as `NAME.so.%d`.
fn library_name(stem: &[u8], ending: &[u8]) -> Option<String> {
    let (stem, ending) = (str::from_utf8(stem).ok()?, str::from_utf8(ending).ok()?);
    // Data that is not text may end in letters, just before a name.
    let stem = stem.find("lib").filter(|&start| start <= 3).map_or(stem, |start| &stem[start..]);
    let is_version = ending.bytes().all(|byte| byte.is_ascii_digit() || b".%dsu".contains(&byte));
    let is_template = ending.contains('%') || ending.ends_with('.');
    let name = format!("{stem}.so{}", if is_template { ".%d" } else { ending });
    let is_name = stem.len() >= 4 && !stem.contains('%') && paths::library_stem(&name) == Some(stem);
    (is_name && is_version).then_some(name)
}
