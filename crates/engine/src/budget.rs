//! One `-j` budget for several builds: a jobserver, in make's protocol.
//!
//! It is a named pipe with one byte for each core that is free. A running build owns one core without a byte.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use hoist_model::{Result, failed};
use rustix::fs::{CWD, FileType, Mode};

/// The programs that get a wrapper in a build's `PATH`.
pub const SHARING: [&str; 4] = ["make", "gmake", "ninja", "ninja-build"];

/// The only way in which ninja takes a jobserver.
const BY_NAME: &str = "--jobserver-auth=fifo:";

pub struct Budget {
    pub path: PathBuf,
    pipe: fs_err::File,
}

/// Cores that are given back when this is dropped.
pub struct Cores<'a> {
    budget: &'a Budget,
    pub count: usize,
}

impl Drop for Cores<'_> {
    fn drop(&mut self) {
        self.budget.give(self.count);
    }
}

impl Budget {
    /// It starts with no core.
    pub fn create(path: &Path) -> Result<Self> {
        rustix::fs::mknodat(CWD, path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
            .map_err(|error| failed!("cannot make {}: {error}", path.display()))?;
        Self::join(path)
    }

    pub fn join(path: &Path) -> Result<Self> {
        let mut options = std::fs::OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
        Ok(Self { path: path.into(), pipe: fs_err::OpenOptions::from_options(options).open(path)? })
    }

    /// As many as are free now.
    pub fn take(&self, most: usize) -> Cores<'_> {
        Cores { budget: self, count: self.pipe.file().read(&mut vec![0; most]).unwrap_or(0) }
    }

    fn give(&self, count: usize) {
        let _ = self.pipe.file().write_all(&vec![b'+'; count]);
    }

    /// For when nothing runs. A make that was killed has taken its cores with it.
    pub fn refill(&self, count: usize) {
        let _ = self.pipe.file().read_to_end(&mut Vec::new());
        self.give(count);
    }
}

/// Takes `-j N` out, in any of its spellings. Without one, there is no count.
fn without_jobs(arguments: &[String]) -> (Vec<&String>, Option<usize>) {
    let (mut rest, mut count, mut words) = (Vec::new(), None, arguments.iter().peekable());
    while let Some(word) = words.next() {
        let value = word.strip_prefix("--jobs").map(|value| value.trim_start_matches('=')).or(word.strip_prefix("-j"));
        match value.map(|value| (value, value.parse().ok())) {
            Some(("", _)) => {
                count = words
                    .next_if(|next| next.parse::<usize>().is_ok())
                    .map_or(Some(usize::MAX), |next| next.parse().ok())
            }
            Some((_, Some(stated))) => count = Some(stated),
            _ => rest.push(word),
        }
    }
    (rest, count)
}

/// Runs make or ninja within the budget, and gives its status. `wrappers` is the directory to leave out of `PATH`.
///
/// A make without `-j` stays serial, and one that asks for fewer jobs than the budget has may have a reason.
pub fn run_sharing(pipe: &Path, total: usize, wrappers: &Path, name: &str, arguments: &[String]) -> Result<i32> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let program = std::env::split_paths(&search)
        .filter(|directory| directory != wrappers)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file());
    let program = program.ok_or_else(|| failed!("{name}: command not found"))?;
    let mut command = Command::new(&program);
    let (budget, (rest, asked), is_make) = (Budget::join(pipe)?, without_jobs(arguments), name.ends_with("make"));
    let inherited = std::env::var("MAKEFLAGS").unwrap_or_default();
    let is_ninjas = inherited.ends_with(&format!("{BY_NAME}{}", pipe.display()));
    let inherited = if is_ninjas { "" } else { &inherited };
    if is_ninjas {
        command.env_remove("MAKEFLAGS");
    }
    let wanted = asked.filter(|&count| count > 0 || is_make).unwrap_or(if is_make { 1 } else { total }).min(total);
    if wanted <= 1 {
        return Err(command.args(arguments).exec().into());
    }
    if is_make && wanted == total {
        // make 4.3 knows only descriptors, and changes their flags, so it gets its own.
        let ends = [fs_err::File::open(pipe)?, fs_err::OpenOptions::new().write(true).open(pipe)?];
        ends.iter()
            .try_for_each(|end| rustix::io::fcntl_setfd(end, rustix::io::FdFlags::empty()))
            .map_err(std::io::Error::from)?;
        let (flags, variables) = inherited.split_at(inherited.find(" -- ").unwrap_or(inherited.len()));
        let flags =
            format!("{flags} -j{total} --jobserver-auth={},{}{variables}", ends[0].as_raw_fd(), ends[1].as_raw_fd());
        return Err(command.args(rest).env("MAKEFLAGS", flags).exec().into());
    }
    let joins = |version: String| hoist_model::compare_versions(&version, "1.13").is_ge();
    if wanted == total && crate::host::output(&program.to_string_lossy(), &["--version"]).is_ok_and(joins) {
        // A make that ninja starts may be too old for this spelling, so its wrapper drops it.
        let flags = format!(" -j{total} {BY_NAME}{}", pipe.display());
        return Err(command.args(rest).env("MAKEFLAGS", flags).exec().into());
    }
    // Cores are held for an older ninja while it runs.
    let cores = budget.take(wanted - 1);
    let status = command.arg(format!("-j{}", 1 + cores.count)).args(rest).status()?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}

#[test]
fn the_count_of_jobs_is_found_in_each_spelling() {
    for (line, rest, count) in [
        ("-j4 all", "all", Some(4)),
        ("-j 2 -k", "-k", Some(2)),
        ("--jobs=3", "", Some(3)),
        ("-j all", "all", Some(usize::MAX)),
        ("all", "all", None),
    ] {
        let words = Vec::from_iter(line.split(' ').map(String::from));
        let found = without_jobs(&words);
        assert_eq!((String::from_iter(found.0.into_iter().cloned()).as_str(), found.1), (rest, count));
    }
}
