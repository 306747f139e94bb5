//! The file system as a confined job sees it, and how hoist finds a path that the job named.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use hoist_model::paths::MOST_SYMLINKS;
use hoist_model::{Result, bad_input};

use super::plan::{Confinement, Mount};
use super::{HOME, OWN_PROGRAM, Sandbox};

/// Where programs and their data are. Homes, mounts, sockets and spools are elsewhere.
const SYSTEM_DIRECTORIES: [&str; 14] = [
    "bin",
    "etc",
    "gnu",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "nix",
    "opt",
    "sbin",
    "usr",
    "var/lib/alternatives",
    "var/lib/dpkg",
    "var/lib/rpm",
];
/// What root could otherwise read in the system's directories.
const SECRETS: [&str; 8] =
    ["shadow", "shadow-", "gshadow", "gshadow-", "ssh", "ssl/private", "pki/tls/private", "munge"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Read,
    /// The last component itself, even if it is a symlink.
    ReadLink,
    Write,
}

impl Sandbox {
    /// The host's path for one that a job named. Symlinks lead where they would for the job, so never out.
    pub fn resolve(&self, view: &Path, wanted: Wanted) -> Result<PathBuf> {
        if self.engine.sandbox.disabled {
            return Ok(view.to_owned());
        }
        // Until a job has run, both confinements show the same paths but for /tmp, which is empty.
        let mounts = self.data_mounts(self.confinement.get().copied().flatten().unwrap_or(Confinement::Landlock));
        let locate = |path: &Path| {
            let mount = mounts.iter().filter(|mount| path.starts_with(&mount.view)).max_by_key(|mount| &mount.view)?;
            let is_hidden = |hidden: &PathBuf| path.starts_with(hidden) && !mount.view.starts_with(hidden);
            let rest = path.strip_prefix(&mount.view).ok()?;
            let top =
                mount.layer.iter().find(|layer| layer.join(rest).symlink_metadata().is_ok()).unwrap_or(&mount.host);
            let host = top.components().chain(rest.components()).collect();
            (!self.hidden().iter().any(is_hidden)).then_some((host, mount.is_writable))
        };
        let outside = || {
            bad_input!("{} is outside the sandbox", view.display())
                .help("make it a source, or show its directory with --bind")
        };
        let parts = |path: &Path| path.components().rev().map(|part| part.as_os_str().to_owned()).collect::<Vec<_>>();
        let (mut pending, mut path, mut symlinks) = (parts(&self.build_view.join(view)), PathBuf::new(), 0);
        while let Some(part) = pending.pop() {
            match Path::new(&part).components().next() {
                Some(Component::ParentDir) => drop(path.pop()),
                Some(Component::CurDir) | None => {}
                _ => path.push(&part),
            }
            let follows = !pending.is_empty() || wanted != Wanted::ReadLink;
            let host: Option<PathBuf> = locate(&path).map(|found| found.0);
            if let Some(target) = host.filter(|_| follows).and_then(|host| fs_err::read_link(host).ok()) {
                symlinks += 1;
                if symlinks > MOST_SYMLINKS {
                    return Err(outside());
                }
                path.pop();
                pending.extend(parts(&target));
            }
        }
        locate(&path).filter(|found| found.1 || wanted != Wanted::Write).map(|found| found.0).ok_or_else(outside)
    }

    /// The mounts that hold files, as against devices and stand-ins.
    fn data_mounts(&self, confinement: Confinement) -> Vec<Mount> {
        let policy = &self.engine.sandbox;
        let root = policy.system_root();
        let system = SYSTEM_DIRECTORIES.iter().map(|name| Mount::read_only(root.join(name), Path::new("/").join(name)));
        let mut mounts: Vec<_> = system.filter(|mount| mount.host.symlink_metadata().is_ok()).collect();
        policy.layer.iter().for_each(|layer| super::layer::add(layer, &mut mounts));
        for path in &policy.readable {
            mounts.push(Mount::read_only(fs_err::canonicalize(path).unwrap_or_else(|_| path.clone()), path));
        }
        for (name, view) in [
            ("build", self.build_view.as_path()),
            ("home", HOME.as_ref()),
            ("tmp", "/tmp".as_ref()),
            ("tmp", "/var/tmp".as_ref()),
        ] {
            let host = self.scratch.path().join(name);
            let view = if confinement == Confinement::Namespaces { view } else { &host }.to_owned();
            mounts.push(Mount::writable(host, view));
        }
        let real = |mount: &Mount| Mount {
            host: fs_err::canonicalize(&mount.host).unwrap_or_else(|_| mount.host.clone()),
            ..mount.clone()
        };
        mounts.extend(self.shared.borrow().iter().map(real));
        mounts
    }

    /// All that a job sees, parents before what lies in them.
    pub(super) fn mounts(&self, confinement: Confinement) -> Result<Vec<Mount>> {
        let policy = &self.engine.sandbox;
        let mut mounts = self.data_mounts(confinement);
        let program = std::env::current_exe()?;
        mounts.push(Mount::read_only("/sys", "/sys"));
        for name in ["full", "null", "random", "urandom", "zero"] {
            let device = Path::new("/dev").join(name);
            mounts.push(Mount::writable(&device, &device));
        }
        if let Some(budget) = &policy.budget {
            let [wrappers, pipe] = self.budget_view(Some(confinement));
            mounts.extend([
                Mount::read_only(self.scratch.path().join("sharing"), wrappers),
                Mount::writable(&budget.path, pipe),
            ]);
        }
        if policy.network {
            mounts.extend(fs_err::canonicalize("/etc/resolv.conf").map(|real| Mount::read_only(&real, &real)));
        }
        if confinement == Confinement::Landlock {
            // Landlock cannot take one file out of a directory that it allows.
            if let Some(secret) =
                policy.secrets.iter().find(|secret| mounts.iter().any(|mount| secret.starts_with(&mount.host)))
            {
                return Err(bad_input!("without user namespaces, the recipe could read {}", secret.display())
                    .help("move it to your home, or build first and then run `hoist sign`"));
            }
            mounts.extend([Mount::read_only(&program, &program), Mount::read_only("/proc", "/proc")]);
            return Ok(mounts);
        }
        let root = policy.system_root();
        for name in ["passwd", "group"]
            .into_iter()
            .filter(|name| root.join("etc").join(name).symlink_metadata().is_ok_and(|file| file.is_file()))
        {
            mounts.push(Mount::read_only(self.scratch.path().join(name), Path::new("/etc").join(name)));
        }
        if policy.root.is_none() {
            mounts.push(Mount::read_only(program, OWN_PROGRAM));
        } else {
            mounts.push(Mount::read_only(self.scratch.path().join("launcher"), OWN_PROGRAM));
            mounts.extend(own_files()?.iter().map(|file| Mount::read_only(file, carried(file))));
        }
        mounts.sort_by(|left, right| left.view.cmp(&right.view));
        Ok(mounts)
    }

    /// What stays out of sight even if it lies in a system directory.
    pub(super) fn hidden(&self) -> Vec<PathBuf> {
        let private = std::env::home_dir().into_iter().chain([self.engine.cache.root().to_owned()]);
        // Some service accounts have / or /usr/sbin for a home.
        let is_system = |path: &PathBuf| {
            SYSTEM_DIRECTORIES
                .iter()
                .chain(&["usr/bin", "usr/sbin"])
                .any(|name| Path::new("/").join(name).starts_with(path))
        };
        let policy = &self.engine.sandbox;
        // A directory of --bind is seen under the name that it was given, which may be a symlink.
        let aliases = |secret: &PathBuf| {
            let alias = |bound: &PathBuf| {
                Some(
                    bound
                        .components()
                        .chain(secret.strip_prefix(bound.canonicalize().ok()?).ok()?.components())
                        .collect(),
                )
            };
            Vec::from_iter(policy.readable.iter().filter_map(alias).chain([secret.clone()]))
        };
        let secrets =
            SECRETS.iter().map(|name| Path::new("/etc").join(name)).chain(policy.secrets.iter().flat_map(aliases));
        private.filter(|path| !is_system(path)).chain(secrets).collect()
    }

    /// Writes the files that stand in for the host's.
    pub(super) fn write_stand_ins(&self) -> Result<()> {
        let write = |name, text: String| fs_err::write(self.scratch.path().join(name), text);
        let id = super::namespaces::BUILDER_ID;
        write(
            "passwd",
            format!(
                "root:x:0:0::/root:/bin/sh\nbuilder:x:{id}:{id}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
            ),
        )?;
        write("group", format!("root:x:0:\nbuilder:x:{id}:\nnobody:x:65534:\n"))?;
        if self.engine.sandbox.root.is_some() {
            write("launcher", launcher()?)?;
            fs_err::set_permissions(self.scratch.path().join("launcher"), PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }
}

/// hoist's program and the directories of its libraries. Another root's glibc may be too old for it.
fn own_files() -> io::Result<BTreeSet<PathBuf>> {
    let program = std::env::current_exe()?;
    let places = mapped_libraries()?.into_iter().filter_map(|library| library.parent().map(Path::to_owned));
    Ok(places.chain([program]).collect())
}

fn mapped_libraries() -> io::Result<Vec<PathBuf>> {
    let maps = fs_err::read_to_string("/proc/self/maps")?;
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    Ok(paths
        .filter(|path| path.rsplit('/').next().is_some_and(|name| name.contains(".so")))
        .map(PathBuf::from)
        .collect())
}

/// Where a file of the host appears inside another root.
fn carried(path: &Path) -> String {
    format!("/run/hoist/host{}", path.display())
}

/// A script that starts hoist with the host's loader and libraries.
fn launcher() -> io::Result<String> {
    let (program, libraries) = (std::env::current_exe()?, mapped_libraries()?);
    let mut words = Vec::new();
    if let Some(loader) =
        libraries.iter().find(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld")))
    {
        let directories: Vec<_> =
            own_files()?.iter().filter(|path| **path != program).map(|path| carried(path)).collect();
        words.extend([carried(loader), "--library-path".to_owned(), directories.join(":")]);
    }
    words.push(carried(&program));
    let command = shlex::try_join(words.iter().map(String::as_str)).map_err(io::Error::other)?;
    Ok(format!("#!/bin/sh\nexec {command} \"$@\"\n"))
}
