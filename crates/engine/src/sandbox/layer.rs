//! Shows other packages' files as if they were installed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::mount::{self, MountFlags};

use super::plan::Mount;

/// Gives each system directory its share of the layer, and mounts the layer's other directories by themselves.
pub fn add(layer: &Path, mounts: &mut Vec<Mount>) {
    let mut pending = vec![PathBuf::from("/")];
    while let Some(directory) = pending.pop() {
        let own = |view: &Path| layer.join(view.strip_prefix("/").unwrap_or(view));
        for view in fs_err::read_dir(own(&directory))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| directory.join(entry.file_name()))
        {
            let is_directory = own(&view).symlink_metadata().is_ok_and(|found| found.is_dir());
            let is_above = view == Path::new("/var") || mounts.iter().any(|mount| mount.view.starts_with(&view));
            match mounts.iter_mut().find(|mount| mount.view == view) {
                _ if !is_directory
                    || ["/dev", "/proc", "/run", "/sys", "/tmp", "/var/tmp", "/home"]
                        .iter()
                        .any(|taken| view == Path::new(taken)) => {}
                Some(mount) => mount.layer = Some(own(&view)),
                None if is_above => pending.push(view),
                None => mounts.push(Mount::read_only(own(&view), view)),
            }
        }
    }
}

/// Mounts both at `target`. The layer's files win.
pub fn show(layer: &Path, host: &Path, target: &Path) -> io::Result<()> {
    let escaped = |path: &Path| path.to_string_lossy().replace('\\', r"\\").replace(':', r"\:").replace(',', r"\,");
    let options = std::ffi::CString::new(format!("lowerdir={}:{}", escaped(layer), escaped(host)))?;
    mount::mount("overlay", target, "overlay", MountFlags::RDONLY, options.as_c_str()).or_else(|_| {
        // Older kernels allow no overlay in a user namespace, and none allows one over a directory that holds mounts.
        mount::mount("tmpfs", target, "tmpfs", MountFlags::NOSUID, c"mode=755")?;
        merge(layer, host, target)
    })
}

/// Binds each entry of either directory by itself.
fn merge(layer: &Path, host: &Path, target: &Path) -> io::Result<()> {
    let names = [layer, host].into_iter().flat_map(fs_err::read_dir).flatten().flatten().map(|entry| entry.file_name());
    for name in BTreeSet::from_iter(names) {
        let [own, its, place] = [layer, host, target].map(|directory| directory.join(&name));
        let source = if own.symlink_metadata().is_ok() { &own } else { &its };
        if source.is_symlink() {
            fs_err::os::unix::fs::symlink(fs_err::read_link(source)?, place)?;
            continue;
        }
        if source.is_dir() {
            fs_err::create_dir(&place)?
        } else {
            fs_err::write(&place, "")?
        }
        if own.is_dir() && its.is_dir() && !its.is_symlink() {
            merge(&own, &its, &place)?;
        } else {
            mount::mount_bind_recursive(source, &place)?;
        }
    }
    Ok(())
}
