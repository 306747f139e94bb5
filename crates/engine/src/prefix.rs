//! Lets a build write to its final prefix, and yet leaves the old one whole until the new one is.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use hoist_model::{Reporter, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::sandbox::{Job, REDIRECT, Sandbox, Wanted};
use crate::scratch::{self, StagedDirectory};
use crate::{place, swap};

/// In a prefix, the paths that were installed, each ended by a zero byte.
pub const FILE_LIST: &str = ".hoist/files";
/// The first argument that makes hoist call [`watch`].
pub const WATCH: &str = "__watch";

pub fn stage_beside(prefix: &Path) -> Result<StagedDirectory> {
    let parent = prefix.parent().unwrap_or(prefix);
    place::create_open_directory(parent)?;
    StagedDirectory::create(parent)
}

fn sibling(prefix: &Path, label: &str) -> PathBuf {
    prefix.with_file_name(format!(".{}.{label}", prefix.file_name().unwrap_or_default().to_string_lossy()))
}

/// A prefix while it is being built. The caller holds its lock.
pub struct Building {
    prefix: PathBuf,
    stage: Option<StagedDirectory>,
    /// What goes before a job's command, so that it sees the stage.
    wrapper: Vec<String>,
    /// Present while the build writes to the prefix itself.
    watcher: Option<Child>,
    /// Where a job says which process group it is, for the watcher to end it.
    pub group_file: PathBuf,
}

impl Building {
    /// `is_kept` is false for a prefix that only goes into a package, and that hoist may have no right to make.
    pub fn start(sandbox: &Sandbox, prefix: &Path, is_kept: bool) -> Result<Self> {
        let in_build = |name: &str| sandbox.resolve(&sandbox.build_directory().join(name), Wanted::Write);
        let stage = if is_kept { stage_beside(prefix)? } else { StagedDirectory::create(&in_build(".stage")?)? };
        let (host, group_file) = (stage.path().to_owned(), sandbox.build_directory().join(".group"));
        let mut building =
            Self { prefix: prefix.into(), stage: Some(stage), wrapper: Vec::new(), watcher: None, group_file };
        if sandbox.redirect(&host, prefix)? {
            return Ok(building);
        }
        place::create_open_directory(prefix.parent().unwrap_or(prefix))?;
        let (program, text) = (std::env::current_exe()?, |path: &Path| path.to_string_lossy().into_owned());
        let wrapper = vec![text(&program), REDIRECT.into(), text(&host), text(prefix)];
        // With nothing there yet, there is nothing to keep working.
        if sandbox.policy().disabled && prefix.exists() && sandbox.run(&Job::new(wrapper.clone()))?.status == 0 {
            building.wrapper = wrapper;
            return Ok(building);
        }
        let mut watcher = Command::new(program);
        watcher
            .arg(WATCH)
            .args([prefix, &in_build(".group")?])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        building.watcher = Some(watcher.process_group(0).spawn()?);
        if fs_err::symlink_metadata(prefix).is_ok() {
            fs_err::rename(prefix, sibling(prefix, "old"))?;
        } else {
            fs_err::write(sibling(prefix, "new"), "")?;
        }
        fs_err::create_dir(prefix)?;
        sandbox.share(prefix, true);
        Ok(building)
    }

    pub fn command(&self, words: &[&str]) -> Vec<String> {
        self.wrapper.iter().cloned().chain(words.iter().map(|&word| word.into())).collect()
    }

    /// Gives what was built, with the old prefix in its place again.
    pub fn finish(mut self) -> Result<StagedDirectory> {
        let stage = self.stage.take().expect("only this takes it");
        if self.watcher.is_some() && fs_err::rename(&self.prefix, stage.path()).is_err() {
            place::lay_out(&crate::import::list(&self.prefix)?.0, stage.path(), &Default::default())?;
        }
        Ok(stage)
    }
}

impl Drop for Building {
    fn drop(&mut self) {
        if let Some(mut watcher) = self.watcher.take() {
            let _ = restore(&self.prefix);
            let _ = (watcher.stdin.take().map(|mut pipe| pipe.write_all(b"done")), watcher.wait());
        }
    }
}

/// Undoes a build in place, if one was begun.
pub fn restore(prefix: &Path) -> Result<()> {
    let [old, new] = ["old", "new"].map(|label| sibling(prefix, label));
    if fs_err::symlink_metadata(&old).is_ok() {
        scratch::remove_all(prefix)?;
        fs_err::rename(old, prefix)?;
    } else if new.exists() {
        scratch::remove_all(prefix)?;
        fs_err::remove_file(new)?;
    }
    Ok(())
}

/// Outlives a hoist that is killed, to end its job and put the old prefix back.
pub fn watch(prefix: &Path, group_file: &Path) -> Result<()> {
    if std::io::stdin().read(&mut [0])? > 0 {
        return Ok(());
    }
    let group = fs_err::read_to_string(group_file)
        .ok()
        .and_then(|text| Pid::from_raw(text.trim().parse().ok().filter(|&id| id > 1)?));
    // The file is the job's to write, so it must name a process that the job leads.
    let is_the_jobs = |group: &Pid| {
        fs_err::read(format!("/proc/{}/cmdline", group.as_raw_pid())).is_ok_and(|words| {
            group_file.parent().is_some_and(|directory| {
                words.split(|&byte| byte == 0).any(|word| Path::new(OsStr::from_bytes(word)).starts_with(directory))
            })
        })
    };
    let _ = group.filter(is_the_jobs).map(|group| kill_process_group(group, Signal::KILL));
    // A process that is being killed may yet write a file.
    restore(prefix).or_else(|_| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        restore(prefix)
    })
}

fn entries(prefix: &Path) -> Vec<(PathBuf, bool)> {
    let all = walkdir::WalkDir::new(prefix).min_depth(1).sort_by_file_name().into_iter().flatten();
    all.filter_map(|found| Some((found.path().strip_prefix(prefix).ok()?.to_owned(), found.file_type().is_dir())))
        .collect()
}

pub fn list_files(prefix: &Path) -> Result<()> {
    let listed = entries(prefix).into_iter().flat_map(|(path, _)| [path.as_os_str().as_bytes(), b"\0"].concat());
    place::write_open_file(&prefix.join(FILE_LIST), &Vec::from_iter(listed))
}

/// Removes what was installed. Files that someone added later stay, where the prefix has a list to tell them by.
pub fn remove(prefix: &Path, reporter: &Reporter) -> Result<()> {
    let Ok(list) = fs_err::read(prefix.join(FILE_LIST)) else { return swap::remove(prefix) };
    let installed = BTreeSet::from_iter(list.split(|&byte| byte == 0).map(|path| Path::new(OsStr::from_bytes(path))));
    let is_own = |path: &Path| {
        let is_bookkeeping =
            [".hoist", ".dependencies", ".install_dependencies"].iter().any(|name| path.starts_with(name));
        installed.contains(path) || is_bookkeeping || path.iter().any(|part| part == "__pycache__")
    };
    let (own, added): (Vec<_>, Vec<_>) = entries(prefix).into_iter().partition(|(path, _)| is_own(path));
    let Some((first, _)) = added.iter().find(|(_, is_directory)| !is_directory) else { return swap::remove(prefix) };
    for (path, is_directory) in own.into_iter().rev() {
        if is_directory { drop(fs_err::remove_dir(prefix.join(path))) } else { fs_err::remove_file(prefix.join(path))? }
    }
    reporter.note(&format!(
        "{} stays, with the files that the module did not install, such as {}",
        prefix.display(),
        first.display()
    ));
    Ok(())
}
