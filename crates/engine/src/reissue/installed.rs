//! An installed package, as the host's rpm describes it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hoist_formats::digest::Algorithm;
use hoist_formats::rpm::{Header, file_paths, import, tag};
use hoist_model::{Kind, Package, Result, Task, bad_input, failed};
use rayon::prelude::*;

use super::Original;
use crate::Engine;

impl Engine {
    /// `root` holds the files and the database.
    pub fn open_installed(&self, name: &str, root: &Path) -> Result<Original> {
        let query = |format: &str| {
            let mut command = Command::new("rpm");
            command.args((root != Path::new("/")).then_some([Path::new("--root"), root]).into_iter().flatten());
            let output =
                command.args(["-q", "--qf", format, "--", name]).output().ok().filter(|output| output.status.success());
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).ok_or_else(|| {
                bad_input!("{name} is neither a file nor a package that the host's rpm has installed")
                    .help("check its spelling")
            })
        };
        // The header as it was packaged, without what installing added to it.
        let answer = query("%{NEVRA} %{HEADERIMMUTABLE}\n")?;
        let found: Vec<_> = answer.lines().filter_map(|line| line.split_once(' ')).collect();
        let [(_, digits)] = found.as_slice() else {
            let names: Vec<_> = found.iter().map(|pair| pair.0).collect();
            return Err(bad_input!("{name} names several packages").help(format!("choose from {}", names.join(", "))));
        };
        let header = Header::read_bare(&hex::decode(digits).unwrap_or_default())
            .map_err(|error| failed!("cannot read what rpm says of {name}: {error}"))?;
        // A package may have been relocated.
        let places: Vec<PathBuf> =
            query("[%{FILENAMES}\n]")?.lines().map(|path| root.join(path.trim_start_matches('/'))).collect();
        let mut package = import::import(&header, |index| places.get(index).cloned().unwrap_or_default())?;
        for (path, place) in file_paths(&header).iter().zip(&places) {
            let entry = package.tree.get_mut(path).filter(|entry| entry.content().is_some());
            if let Some(Kind::File(content)) = entry.map(|entry| &mut entry.kind) {
                content.path.clone_from(place);
                if let Ok(file) = fs_err::symlink_metadata(place) {
                    content.size = file.len();
                    content.link_group = content.link_group.map(|(_, first)| (file.ino(), first));
                }
            }
        }
        Ok(Original {
            package,
            reader: None,
            header,
            contents: self.cache.scratch("contents"),
            unpacked: OnceCell::new(),
        })
    }
}

/// Refuses a file that is gone, and names each one that has changed since it was installed.
pub fn check_files(engine: &Engine, original: &Original, edited: &Package) -> Result<()> {
    let Original { header, package, .. } = original;
    let algorithm = header
        .number(tag::FILEDIGESTALGO, 0)
        .map_or(Some(Algorithm::Md5), |number| Algorithm::from_number(number as u32));
    let paths = file_paths(header);
    let digest = |(path, digest)| Some((&package.tree.get::<String>(path)?.content()?.path, digest));
    let digests: HashMap<_, _> = paths.iter().zip(header.texts(tag::FILEDIGESTS)).filter_map(digest).collect();
    edited.tree.par_iter().try_for_each(|(path, entry)| {
        let Some((place, digest)) = entry.content().and_then(|content| digests.get_key_value(&content.path)) else {
            return Ok(());
        };
        // A symlink in its place could lead to a file that must not be shipped.
        if !fs_err::symlink_metadata(place).is_ok_and(|file| file.is_file()) {
            return Err(failed!("{} is missing, or is no longer a file", place.display())
                .help(format!("install the package again, or leave {path} out")));
        }
        if let Some(algorithm) = algorithm
            && algorithm.of_file(place, &Task::default())? != **digest
        {
            engine
                .reporter
                .warn(&failed!("{} has changed since it was installed, and is packaged as it is now", place.display()));
        }
        Ok(())
    })
}
