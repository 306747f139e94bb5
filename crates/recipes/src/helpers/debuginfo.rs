//! Moves debug information into files of its own, with the sources that it names, and lists both for `%files`.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hoist_model::{BinaryKind, Result};
use rayon::prelude::*;

use super::{Compiled, compiled_files, dwarf, execute, walk, while_writable};

const DEBUG_FILES: &str = "usr/lib/debug";
const DEBUG_SOURCES: &str = "usr/src/debug";

/// `suffix` tells this build's files from those of other versions.
pub fn extract(root: &Path, sources: &str, name: &str, suffix: &str, separates_sources: bool) -> Result<()> {
    // As the compiler saw it: without symlinks or a final slash.
    let sources = fs_err::canonicalize(sources)?;
    let built_in = sources.to_string_lossy();
    let installed = installed_directory(&format!("{name}{suffix}"), built_in.len());
    let debug_path = |path: &Path| {
        let inside = path.strip_prefix(root).unwrap_or(path);
        PathBuf::from(format!("{}{suffix}.debug", root.join(DEBUG_FILES).join(inside).display()))
    };
    let is_wanted =
        |file: &Compiled| file.is_executable && file.binary.kind != BinaryKind::Object && file.binary.has_symbol_table;
    let files: Vec<_> = compiled_files(root)?.into_iter().filter(is_wanted).collect();
    let split = |file: &Compiled| {
        let (path, debug) = (&file.paths[0], debug_path(&file.paths[0]));
        let named = while_writable(&file.paths[..1], || {
            let named = dwarf::relocate(path, &file.binary, &built_in, &installed, suffix)?;
            debug.parent().map_or(Ok(()), fs_err::create_dir_all)?;
            execute(Command::new("objcopy").arg("--only-keep-debug").args([path, &debug]))?;
            let link = format!("--add-gnu-debuglink={}", debug.display());
            execute(Command::new("objcopy").args(["--strip-unneeded", "--remove-section=.comment", &link]).arg(path))?;
            Ok(named)
        })?;
        fs_err::set_permissions(&debug, PermissionsExt::from_mode(0o444))?;
        for link in file.paths[1..].iter().map(|link| debug_path(link)) {
            link.parent().map_or(Ok(()), fs_err::create_dir_all)?;
            fs_err::hard_link(&debug, link)?;
        }
        Ok(named)
    };
    let named: BTreeSet<PathBuf> =
        files.par_iter().map(split).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();

    let copies = root.join(installed.trim_start_matches('/'));
    for directory in named.iter().filter(|path| sources.join(path).is_dir()) {
        fs_err::create_dir_all(copies.join(directory))?;
    }
    for file in named.iter().filter(|file| sources.join(file).is_file()) {
        let copy = copies.join(file);
        copy.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        fs_err::copy(sources.join(file), &copy)?;
        fs_err::set_permissions(copy, PermissionsExt::from_mode(0o644))?;
    }
    let line = |directive: &str, path: &Path| {
        let path = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
        format!("{directive}\"/{}\"\n", path.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
    };
    let mut debug_list =
        String::from_iter(walk(&root.join(DEBUG_FILES)).next().map(|_| line("", &root.join(DEBUG_FILES))));
    let source_list = String::from_iter(copies.is_dir().then(|| line("", &copies)));
    if separates_sources {
        fs_err::write(sources.join("debugsourcefiles.list"), source_list)?;
    } else {
        debug_list += &source_list;
    }
    Ok(fs_err::write(sources.join("debugfiles.list"), debug_list)?)
}

/// Where the sources are installed. It replaces the build's directory in place, so it may not be longer.
fn installed_directory(name: &str, longest: usize) -> String {
    let path = format!("/{DEBUG_SOURCES}/{name}");
    if path.len() <= longest {
        return path;
    }
    let hash = blake3::hash(name.as_bytes()).to_hex();
    format!(
        "{}{}",
        &path[..path.floor_char_boundary(longest.saturating_sub(8).max(DEBUG_SOURCES.len() + 2))],
        &hash[..8]
    )
}
