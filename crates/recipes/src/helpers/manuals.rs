//! Compresses manual and info pages, and makes the links to them follow.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hoist_model::Result;
use hoist_spec::glob;

use super::{execute, execute_on, walk};

/// Under the prefix.
const DIRECTORIES: &str = "{,share/,share/fish/,lib/*/,share/doc/*/}man/man*,{,share/}man/*/man*,{,share/}info";
/// Each ending with the program that undoes it.
const ENDINGS: [(&str, &str); 7] =
    [("gz", "gzip"), ("Z", "gzip"), ("bz2", "bzip2"), ("xz", "xz"), ("lzma", "xz"), ("zst", "zstd"), ("zstd", "zstd")];

pub fn compress(root: &Path, prefix: &str) -> Result<()> {
    let setting =
        |name, otherwise: &str| std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or(otherwise.into());
    let (compressor, ending) = (setting("COMPRESS", "gzip -9 -n"), setting("COMPRESS_EXT", ".gz"));
    let compressed = |path: &Path| PathBuf::from(format!("{}{ending}", without_ending(path).0.display()));
    let (mut pages, mut hard_links, mut firsts) = (Vec::new(), Vec::new(), HashMap::new());
    let entries: Vec<_> = directories(root, prefix)?.iter().flat_map(|directory| walk(directory)).collect();
    for entry in entries.iter().filter(|entry| !entry.file_type().is_dir() && entry.file_name() != "dir") {
        let path = entry.path();
        if entry.path_is_symlink() {
            let target = fs_err::read_link(path)?;
            fs_err::remove_file(path)?;
            hoist_engine::scratch::remove_all(&compressed(path))?;
            fs_err::os::unix::fs::symlink(compressed(&target), compressed(path))?;
            continue;
        }
        // Compressors refuse a file with several names.
        let first: &PathBuf = firsts.entry(fs_err::metadata(path)?.ino()).or_insert_with(|| path.to_owned());
        if first == path {
            pages.push(path.to_owned());
        } else {
            fs_err::remove_file(path)?;
            hard_links.push((compressed(first), compressed(path)));
        }
    }
    for page in &mut pages {
        if let (plain, Some(program)) = without_ending(page) {
            execute(Command::new(program).args(["-d", "-f"]).args((program == "zstd").then_some("--rm")).arg(&page))?;
            *page = plain;
        }
    }
    pages.sort();
    pages.dedup();
    execute_on(&pages, || {
        let mut words = compressor.split_ascii_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).arg("-f");
        command
    })?;
    Ok(hard_links.iter().try_for_each(|(first, link)| fs_err::hard_link(first, link))?)
}

fn without_ending(path: &Path) -> (PathBuf, Option<&'static str>) {
    match ENDINGS.iter().find(|ending| path.extension().is_some_and(|extension| extension == ending.0)) {
        Some((_, program)) => (path.with_extension(""), Some(program)),
        None => (path.to_owned(), None),
    }
}

fn directories(root: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let mut list = |directory: &str, _: &str, matches: &dyn Fn(&str) -> bool| {
        let entries = fs_err::read_dir(directory).into_iter().flatten().flatten();
        Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| matches(name)).collect())
    };
    let pattern = format!("{}/{{{DIRECTORIES}}}", glob::escape(&format!("{}{prefix}", root.display())));
    let real = glob::candidates(&pattern, &mut list)?.into_iter().filter_map(|path| fs_err::canonicalize(path).ok());
    // A symlink may lead to the host's own pages, or to a directory that is listed already.
    let mut found: Vec<_> = real.filter(|path| path.is_dir() && path.starts_with(root)).collect();
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(found)
}
