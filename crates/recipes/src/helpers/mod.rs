//! The programs that hoist's macros call from inside a step, as `hoist __helper NAME ...`.

mod debuginfo;
mod dwarf;
mod find_lang;
mod manuals;
mod prebuilt;
mod strip;

use std::path::{Path, PathBuf};
use std::process::Command;

use hoist_engine::scan;
use hoist_model::{Binary, Result, bad_input, failed};
use rayon::prelude::*;

pub use self::prebuilt::Prebuilt;

/// Names the directory in which hoist leaves what its helpers need.
pub const CONTROL_VARIABLE: &str = "HOIST_CONTROL";
/// In that directory, `ARCHIVE/N` holds an archive's contents for one `%setup`.
pub const STAGED_ARCHIVES: &str = "unpacked";

pub fn run(name: &str, arguments: &[String]) -> Result<()> {
    let strip_program = arguments.first().map_or("strip", String::as_str);
    match (name, arguments) {
        // As with rpm's scripts, what lies behind a symlink that a spec put there is left alone.
        _ if name.starts_with("brp-")
            && std::env::var_os("RPM_BUILD_ROOT").is_some_and(|root| Path::new(&root).is_symlink()) =>
        {
            Ok(())
        }
        ("brp-compress", _) => manuals::compress(&build_root()?, arguments.first().map_or("/usr", String::as_str)),
        ("brp-strip", _) => strip::binaries(&build_root()?, strip_program),
        ("brp-strip-static-archive", _) => strip::archives(&build_root()?, strip_program),
        ("brp-strip-comment-note", _) => strip::comments(&build_root()?, strip_program),
        ("brp-remove-la-files", _) => remove_libtool_files(&build_root()?),
        ("debuginfo", [sources, name, suffix, rest @ ..]) => {
            debuginfo::extract(&build_root()?, sources, name, suffix, !rest.is_empty())
        }
        ("find-lang", [root, rest @ ..]) => find_lang::list(root.as_ref(), rest),
        ("spack", [request]) => crate::spack::answer_questions(request.as_ref()),
        ("wheels", []) => {
            print!("{}", include_str!("../../data/wheels.py"));
            Ok(())
        }
        _ => Err(bad_input!("there is no helper `{name}` that takes these arguments")),
    }
}

fn build_root() -> Result<PathBuf> {
    let root = std::env::var_os("RPM_BUILD_ROOT").and_then(|root| fs_err::canonicalize(root).ok());
    root.filter(|root| root != Path::new("/")).ok_or_else(|| failed!("RPM_BUILD_ROOT does not name a build root"))
}

/// All below `directory`, in a fixed order. No symlink is followed.
fn walk(directory: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    walkdir::WalkDir::new(directory).min_depth(1).sort_by_file_name().into_iter().flatten()
}

/// An ELF file or a static library that this build compiled.
struct Compiled {
    /// Its hard links.
    paths: Vec<PathBuf>,
    binary: Binary,
    is_archive: bool,
    is_executable: bool,
}

fn compiled_files(root: &Path) -> Result<Vec<Compiled>> {
    use std::os::unix::fs::MetadataExt;
    let prebuilt = Prebuilt::load()?;
    if matches!(prebuilt, Prebuilt::Everything) {
        return Ok(Vec::new());
    }
    let debug_files = root.join("usr/lib/debug");
    let files: Vec<_> =
        walk(root).filter(|entry| entry.file_type().is_file() && !entry.path().starts_with(&debug_files)).collect();
    let examine = |entry: &walkdir::DirEntry| {
        let analysis = scan::analyse(&entry.path().to_string_lossy(), &hoist_model::Content::of_file(entry.path())?)?;
        let Some(binary) = analysis.binary.filter(|binary| binary.cpu.is_some()) else { return Ok(None) };
        let metadata = fs_err::metadata(entry.path())?;
        let is_prebuilt = prebuilt.includes(entry.path(), &binary)?;
        let (is_archive, is_executable) = (!analysis.class.starts_with("ELF"), metadata.mode() & 0o111 != 0);
        let compiled = Compiled { paths: vec![entry.path().to_owned()], binary: *binary, is_archive, is_executable };
        Ok((!is_prebuilt).then_some((metadata.ino(), compiled)))
    };
    let (mut found, mut places) = (Vec::<Compiled>::new(), std::collections::HashMap::new());
    for (inode, compiled) in files.par_iter().map(examine).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        let place = *places.entry(inode).or_insert(found.len());
        match found.get_mut(place) {
            Some(first) => first.paths.extend(compiled.paths),
            None => found.push(compiled),
        }
    }
    Ok(found)
}

fn execute(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command
        .status()
        .map_err(|error| failed!("cannot run {program}: {error}").help(format!("install {program}")))?;
    status.success().then_some(()).ok_or_else(|| failed!("{program} failed: {status}"))
}

/// Runs `command` on the files, in as few processes as keep every thread busy.
fn execute_on(files: &[PathBuf], command: impl Fn() -> Command + Sync) -> Result<()> {
    let batch = files.len().div_ceil(4 * rayon::current_num_threads()).clamp(1, 256);
    files.par_chunks(batch).try_for_each(|files| execute(command().arg("--").args(files)))
}

/// Runs `edit` while the owner may write the file, which is often installed read-only.
fn while_writable<T>(paths: &[PathBuf], edit: impl FnOnce() -> Result<T>) -> Result<T> {
    use std::os::unix::fs::PermissionsExt;
    let modes = paths.iter().map(|path| Ok(fs_err::metadata(path)?.permissions())).collect::<Result<Vec<_>>>()?;
    for (path, mode) in paths.iter().zip(&modes) {
        fs_err::set_permissions(path, PermissionsExt::from_mode(mode.mode() | 0o600))?;
    }
    let outcome = edit();
    paths.iter().zip(modes).try_for_each(|(path, mode)| fs_err::set_permissions(path, mode))?;
    outcome
}

/// They hold the build's paths, and nothing on Linux needs them.
fn remove_libtool_files(root: &Path) -> Result<()> {
    let is_libtools = |path: &PathBuf| {
        let has_mark = |bytes: Vec<u8>| memchr::memmem::find(&bytes, b".la - a libtool library file").is_some();
        path.extension().is_some_and(|extension| extension == "la") && fs_err::read(path).is_ok_and(has_mark)
    };
    // All are found first, since some are symlinks to others.
    let found: Vec<_> = walk(root).map(walkdir::DirEntry::into_path).filter(is_libtools).collect();
    Ok(found.iter().try_for_each(fs_err::remove_file)?)
}
