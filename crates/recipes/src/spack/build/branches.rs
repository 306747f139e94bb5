//! Ties each source that follows a git branch to a commit, so that a branch that moves is built again.

use hoist_engine::fetch::redact;
use hoist_engine::host;
use hoist_model::{Result, failed};

use super::{Installer, installed};
use crate::spack::sources::Wanted;

/// How a node and a lock file name a branch.
pub fn branch_key(url: &str, branch: &str) -> String {
    format!("{} {branch}", redact(url))
}

impl Installer<'_> {
    pub(super) fn follow_branches(&mut self) -> Result<()> {
        let mut indexes = Vec::new();
        // A node that has commits was planned by the run that started this one.
        for &index in self.patches.keys().filter(|&&index| self.graph.nodes[index].commits.is_empty()) {
            let node = &self.graph.nodes[index];
            let recipe = self.repository.get(&node.name)?;
            let own = recipe.release(&node.version).map(|release| &release.what.source);
            let mut all = own.into_iter().chain(recipe.resource.iter().map(|resource| &resource.what.source));
            let may_move =
                all.any(|source| source.branch().is_some() && (source.branch.is_some() || source.git.is_some()));
            indexes.extend((may_move || node.version.is_branch()).then_some(index));
        }
        for (&index, all) in indexes.iter().zip(self.all_wanted(&indexes)?) {
            for wanted in all.iter().flatten() {
                if let Some((url, branch)) = wanted.branch() {
                    let commit = self.commit_of(index, wanted, url, branch)?;
                    self.graph.nodes[index].commits.extend(commit.map(|commit| (branch_key(url, branch), commit)));
                }
            }
        }
        Ok(())
    }

    fn commit_of(&self, index: usize, wanted: &Wanted, url: &str, branch: &str) -> Result<Option<String>> {
        let (engine, options, key) = (&self.repository.engine, self.options, branch_key(url, branch));
        let locked = options.commits.get(&key).cloned();
        let has_archive = !options.mirrors.is_empty() || wanted.local(engine, options).is_some();
        if !(has_archive || engine.fetch.offline || options.is_locked && locked.is_some()) {
            let name = if branch == "HEAD" { branch.into() } else { format!("refs/heads/{branch}") };
            match host::output("git", &["ls-remote", "--", url, &name]) {
                Ok(listed) => return Ok(listed.split_whitespace().next().map(String::from)),
                Err(_) => engine.reporter.warn(
                    &failed!("cannot ask {} whether {branch} has moved", redact(url))
                        .at(&wanted.location)
                        .help("pass --offline if this host has no network"),
                ),
            }
        }
        if locked.is_some() {
            return Ok(locked);
        }
        let built =
            installed(self.tree, &self.graph.cpu)?.into_iter().find(|old| old.hash == self.graph.nodes[index].hash);
        Ok(built.and_then(|mut old| old.commits.remove(&key)))
    }
}
