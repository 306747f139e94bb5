//! Moves a download's files to where a prefix has them.

use hoist_engine::import::{Placeholder, Shape};
use hoist_model::{BinaryKind, Entry, FileFlags, Kind, Reporter, Result, Tree, paths};
use rayon::prelude::*;

use super::licence::is_licence_file;
use crate::prefix::relocate;

/// The directories that are a prefix's own.
pub const STANDARD: [&str; 7] = ["bin", "sbin", "include", "lib", "lib64", "share", "nvvm"];

pub fn as_prefix(
    tree: Tree,
    shape: &Shape,
    name: &str,
    placeholders: &mut [Placeholder],
    reporter: &Reporter,
) -> Result<Tree> {
    let is_installer = matches!(shape, Shape::Installer { .. });
    let is_installers_own = |path: &str| {
        let file = paths::file_name(path);
        is_installer
            && (["install-linux.pl", "cuda-installer", "cuda-uninstaller", "ko-uninstaller"].contains(&file)
                || file.starts_with("NVIDIA-Linux-") && file.ends_with(".run"))
    };
    let left_out: Vec<_> = tree.keys().filter(|path| is_installers_own(path)).map(String::as_str).collect();
    if !left_out.is_empty() {
        reporter.note(&format!("left out, as the installer's own: {}", left_out.join(", ")));
    }
    let is_wrapped = tree.keys().all(|path| {
        path == "usr" || path.starts_with("usr/") || !path.contains('/') && !STANDARD.contains(&path.as_str())
    });
    let is_32_bit = |(path, entry): (&String, &Entry)| {
        path.starts_with("lib/") && entry.analysis.binary.as_ref().is_some_and(|binary| !binary.is_64_bit)
    };
    let (has_lib32, has_lib64) = (
        tree.iter().any(is_32_bit),
        tree.contains_key("lib64")
            || paths::directories(tree.keys()).iter().any(|path| paths::file_name(path) == "lib64"),
    );
    let target = target_directory(&tree);
    let destination = |path: &str| {
        let inner = match shape {
            _ if is_installers_own(path) => return None,
            Shape::Wheel(wheel) => match paths::below(path, &wheel.dist_info) {
                Some(inside) => is_licence_file(inside).then(|| paths::file_name(inside))?,
                None => in_library_wheel(path)?,
            },
            Shape::Conda(_) => path.strip_prefix("info/licenses/").unwrap_or(path),
            Shape::Installer { .. } => in_installer(path),
            _ if is_wrapped => path.strip_prefix("usr/").unwrap_or(path),
            _ => path,
        };
        let inner = target.as_deref().and_then(|target| paths::below(inner, target)).unwrap_or(inner);
        let (top, rest) = inner.split_once('/').map_or((inner, ""), |(top, _)| (top, &inner[top.len()..]));
        Some(match (top, rest.is_empty().then(|| tree.get(path)).flatten()) {
            ("lib", _) if has_lib32 && has_lib64 => format!("lib32{rest}"),
            ("lib64", _) => format!("lib{rest}"),
            ("man", _) => format!("share/man{rest}"),
            ("doc", _) => format!("share/doc/{name}{rest}"),
            ("site-packages", _) => format!("{}{rest}", super::python::SITE_PACKAGES),
            ("pkgconfig" | "pkg-config", _) => format!("lib/pkgconfig{rest}"),
            (_, Some(entry)) if !STANDARD.contains(&top) => at_top(top, entry, name),
            _ => inner.to_owned(),
        })
    };
    for placeholder in placeholders {
        placeholder.path = destination(&placeholder.path).unwrap_or_default();
    }
    let mut arranged = relocate(&tree, destination)?;
    // Entries that no other tree shares are changed in place.
    drop(tree);
    let has_programs = arranged.keys().any(|path| path.starts_with("bin/"));
    let mut links = Vec::from_iter(
        (has_programs && (has_lib64 || arranged.contains_key("bin/nvcc"))).then(|| ("lib64".to_owned(), "lib")),
    );
    // nvcc looks there, if that is where it was made to look.
    let aliases = target.iter().filter(|_| arranged.contains_key("bin/nvcc"));
    links.extend(
        aliases.flat_map(|target| ["include", "lib"].map(|directory| (format!("{target}/{directory}"), directory))),
    );
    for (link, directory) in links {
        arranged.entry(directory.into()).or_insert(Entry::new(Kind::Directory, 0o755, 0));
        arranged.insert(link.clone(), Entry::new(Kind::Symlink(paths::relative(&link, directory)), 0o777, 0));
    }
    Ok(arranged)
}

/// The toolkit's `targets/CPU-linux`, if it has just one.
fn target_directory(tree: &Tree) -> Option<String> {
    let names = tree.keys().filter_map(|path| in_installer(path).strip_prefix("targets/")?.split('/').next());
    let names = std::collections::BTreeSet::from_iter(names);
    names.first().filter(|name| names.len() == 1 && name.ends_with("-linux")).map(|name| format!("targets/{name}"))
}

/// Such a wheel wraps a prefix in Python packages, as in `nvidia/cudnn/lib`.
pub fn in_library_wheel(path: &str) -> Option<&str> {
    let mut rests = std::iter::successors(Some(path), |rest| Some(rest.split_once('/')?.1)).take(4);
    let is_standard = |rest: &&str| rest.split_once('/').is_some_and(|(top, _)| STANDARD.contains(&top));
    let inner = rests.find(is_standard).or(path.splitn(3, '/').nth(2).filter(|_| path.starts_with("nvidia/")));
    inner.or(is_licence_file(path).then(|| paths::file_name(path))).filter(|_| paths::file_name(path) != "__init__.py")
}

/// A recent toolkit has a tree for each component under `builds`, to be laid over each other.
fn in_installer(path: &str) -> &str {
    let Some(inner) = path.strip_prefix("builds/") else { return path };
    let is_part = |component: &str| {
        component.starts_with("cuda_")
            || component.starts_with("lib") && !STANDARD.contains(&component)
            || component == "cccl"
    };
    inner.split_once('/').filter(|(component, _)| is_part(component)).map_or(inner, |parts| parts.1)
}

/// Files that lie loose at the top.
fn at_top(file: &str, entry: &Entry, name: &str) -> String {
    let is_program = entry
        .analysis
        .binary
        .as_ref()
        .is_some_and(|binary| binary.kind == BinaryKind::Executable || binary.has_debug_entry)
        || entry.analysis.interpreter.is_some() && entry.mode & 0o100 != 0;
    match entry.kind {
        _ if paths::library_stem(file).is_some() || file.ends_with(".a") => format!("lib/{file}"),
        Kind::File(_) if file.ends_with(".h") => format!("include/{file}"),
        Kind::File(_) if is_program => format!("bin/{file}"),
        Kind::File(_) => {
            let lower = file.to_ascii_lowercase();
            let is_document = is_licence_file(file)
                || ["readme", "notice", "change", "news", "docs"].iter().any(|word| lower.contains(word));
            if is_document { format!("share/doc/{name}/{file}") } else { format!("share/{name}/{file}") }
        }
        _ => file.to_owned(),
    }
}

/// Gives each entry the owner, mode, time and role that it has in a package, whatever the archive said.
pub fn settle(tree: &mut Tree, time: u64) {
    tree.par_iter_mut().for_each(|(path, entry)| {
        let analysis = &entry.analysis;
        let is_linked = analysis.binary.as_ref().is_some_and(|binary| binary.kind != BinaryKind::Object);
        let is_script = analysis.interpreter.is_some() && (entry.mode & 0o100 != 0 || path.starts_with("bin/"));
        let is_document = path.starts_with("share/doc/") && !entry.is_directory();
        let is_executable = is_linked || is_script && !is_document;
        let mode = match entry.kind {
            Kind::Symlink(_) => 0o777,
            _ if entry.is_directory() || is_executable => 0o755,
            _ => 0o644,
        };
        let flags = match is_document && is_licence_file(path) {
            true => FileFlags::LICENSE,
            _ if is_document || path.starts_with("share/man/") && !entry.is_directory() => FileFlags::DOC,
            _ => FileFlags::empty(),
        };
        let mtime = if entry.mtime == 0 { time } else { entry.mtime.min(time) };
        entry.give_to_root();
        (entry.mode, entry.mtime, entry.flags) = (mode, mtime, flags);
        (entry.analysis.is_executable, entry.analysis.is_prebuilt) = (is_executable, true);
    });
}
