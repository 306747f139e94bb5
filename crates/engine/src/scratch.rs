//! Temporary files and directories that name their process, so that a later run can clear up after a killed one.
//!
//! This needs no file locks, which Lustre may lack.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hoist_model::{Content, Entry, Kind, Result};
use rayon::prelude::*;
use rustix::process::{Pid, test_kill_process};

const PREFIX: &str = ".hoist-";
/// When to give up on another machine's process, which cannot be asked whether it lives.
const FOREIGN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// Equal for processes that can see each other's ids: one boot, one pid namespace.
static MACHINE: LazyLock<String> = LazyLock::new(|| {
    let boot = fs_err::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs_err::read_link("/proc/self/ns/pid").unwrap_or_default();
    let identity = format!("{:?} {boot} {}", rustix::system::uname().nodename(), namespace.display());
    blake3::hash(identity.as_bytes()).to_hex()[..10].to_owned()
});

/// A path in `directory` that no other process will use.
pub fn unique_path(directory: &Path, label: &str) -> PathBuf {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let serial = NEXT.fetch_add(1, Ordering::Relaxed);
    directory.join(format!("{PREFIX}{}-{:07}-{serial}.{label}", *MACHINE, std::process::id()))
}

/// Whether the process lives that made a scratch name. `None` if it is another machine's.
pub(crate) fn is_running(name: &str) -> Option<bool> {
    let process = name.strip_prefix(PREFIX)?.strip_prefix(&*MACHINE)?.split('-').nth(1)?;
    // A process that was killed stays a zombie until its new parent looks.
    let is_zombie = || {
        fs_err::read_to_string(format!("/proc/{}/stat", process.trim_start_matches('0')))
            .is_ok_and(|stat| stat.contains(") Z "))
    };
    Some(test_kill_process(Pid::from_raw(process.parse().ok()?)?) != Err(rustix::io::Errno::SRCH) && !is_zombie())
}

fn is_abandoned(name: &str, path: &Path) -> Option<bool> {
    name.strip_prefix(PREFIX)?.split('-').nth(1)?.parse::<u32>().ok()?;
    let is_old = || Some(path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok()? > FOREIGN_LIFETIME);
    is_running(name).map(|is_running| !is_running).or_else(is_old)
}

/// The scratch paths in `directory` whose processes are gone.
pub fn abandoned(directory: &Path) -> Vec<PathBuf> {
    let is_abandoned = |entry: &fs_err::DirEntry| is_abandoned(entry.file_name().to_str()?, &entry.path());
    let entries = fs_err::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(|entry| is_abandoned(entry) == Some(true)).map(|entry| entry.path()).collect()
}

pub fn sweep(directory: &Path) {
    for path in abandoned(directory) {
        let _ = remove_all(&path);
    }
}

/// Removes a file or a whole tree, read-only directories too, and never follows a symlink.
pub fn remove_all(path: &Path) -> io::Result<()> {
    /// Deeper than this, the standard library's loop takes over from recursion.
    const PARALLEL_DEPTH: usize = 64;
    fn remove(path: &Path, is_directory: bool, depth: usize) -> io::Result<()> {
        if !is_directory {
            return fs_err::remove_file(path);
        }
        let _ = fs_err::set_permissions(path, PermissionsExt::from_mode(0o700));
        if depth == PARALLEL_DEPTH {
            return fs_err::remove_dir_all(path);
        }
        let entries =
            fs_err::read_dir(path)?.map(|entry| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))));
        let entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.par_iter().try_for_each(|(path, kind)| remove(path, kind.is_dir(), depth + 1))?;
        fs_err::remove_dir(path)
    }
    match fs_err::symlink_metadata(path) {
        Ok(metadata) => remove(path, metadata.is_dir(), 0),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// A path that is removed, with all under it, when this is dropped. It need not exist.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(directory: &Path, label: &str) -> Self {
        Self(unique_path(directory, label))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_all(&self.0);
    }
}

/// Holds the small files that hoist adds to packages.
pub struct MadeFiles(Scratch);

impl MadeFiles {
    pub fn new(scratch: Scratch) -> Self {
        Self(scratch)
    }

    /// The entry's time is for the caller to set.
    pub fn add(&self, bytes: &[u8]) -> Result<Entry> {
        Ok(Entry::new(Kind::File(Content::new(self.add_file(bytes)?, bytes.len() as u64)), 0o644, 0))
    }

    pub fn add_file(&self, bytes: &[u8]) -> Result<PathBuf> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(self.0.path())?;
        let path = unique_path(self.0.path(), "made");
        fs_err::write(&path, bytes)?;
        Ok(path)
    }
}

/// A directory that gets its name only when it is whole.
pub struct StagedDirectory(Scratch);

impl StagedDirectory {
    /// `parent` must be on the file system of the final path.
    pub fn create(parent: &Path) -> Result<Self> {
        fs_err::create_dir_all(parent)?;
        sweep(parent);
        let scratch = Scratch::new(parent, "part");
        fs_err::create_dir(scratch.path())?;
        Ok(Self(scratch))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Takes the place of any directory there, in one step.
    pub fn publish(self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        if fs_err::symlink_metadata(path).is_err() && fs_err::rename(self.path(), path).is_ok() {
            return Ok(());
        }
        // A power cut must not take the old directory along with the new.
        rustix::fs::syncfs(fs_err::File::open(self.path())?).map_err(io::Error::from)?;
        crate::swap::replace(path, &self.0)
    }
}

/// A file that gets its name only when it is whole.
pub struct StagedFile {
    file: fs_err::File,
    scratch: Scratch,
}

impl StagedFile {
    /// `directory` must be on the file system of the final path.
    pub fn create(directory: &Path) -> Result<Self> {
        fs_err::create_dir_all(directory)?;
        let scratch = Scratch::new(directory, "part");
        let file =
            fs_err::OpenOptions::new().read(true).write(true).create(true).truncate(true).open(scratch.path())?;
        Ok(Self { file, scratch })
    }

    pub fn file(&self) -> &fs_err::File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// Ends the writing. On NFS, this is when a full disk shows.
    pub fn close(self) -> Result<FinishedFile> {
        let size = self.file.metadata()?.len();
        // SAFETY: the descriptor was just given up by its only owner. Dropping that would hide the error.
        #[expect(unsafe_code)]
        if unsafe { libc::close(self.file.into_raw_fd()) } != 0 {
            return Err(io::Error::last_os_error().into());
        }
        Ok(FinishedFile { size, scratch: self.scratch })
    }
}

pub struct FinishedFile {
    pub size: u64,
    scratch: Scratch,
}

impl FinishedFile {
    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    pub fn publish(self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        // A power cut must not take the old file along with the new.
        if path.exists() {
            fs_err::File::open(self.scratch.path())?.sync_data()?;
        }
        Ok(fs_err::rename(self.scratch.path(), path)?)
    }
}

/// Writes a small file so that no reader sees a part of it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = StagedFile::create(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(bytes)?;
    file.file.sync_data()?;
    file.close()?.publish(path)
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Read for StagedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for StagedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
