//! Gives a spec's macros their commands and files, through the sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::sandbox::{Job, Messages, Sandbox, Wanted};
use hoist_model::{Reporter, Result};
use hoist_spec::{Access, Host, Output};

use super::sources::Sources;

pub struct SpecHost {
    engine: Arc<Engine>,
    pub sandbox: Sandbox,
    pub sources: Sources,
    pub shell_program: &'static str,
}

impl SpecHost {
    pub fn new(engine: &Arc<Engine>, sandbox: Sandbox, sources: Sources) -> Self {
        // Specs are written for systems whose sh is bash. Only a drop-in must use the very sh that rpm would.
        let root = engine.sandbox.system_root();
        let prefers_bash = sources.view().is_some() && root.join("bin/bash").exists();
        Self {
            engine: engine.clone(),
            sandbox,
            sources,
            shell_program: if prefers_bash { "/bin/bash" } else { "/bin/sh" },
        }
    }

    /// A drop-in's `%_topdir` derives from `$HOME`, so its macros see the user's even in the sandbox.
    fn users_home(&self) -> Option<(String, String)> {
        Some(("HOME".into(), std::env::var("HOME").ok().filter(|_| self.sources.view().is_none())?))
    }
}

impl Host for SpecHost {
    fn reporter(&self) -> &Reporter {
        &self.engine.reporter
    }

    fn shell(&self, command: &str, stdin: &[u8]) -> Result<Output> {
        let mut job = Job::new([self.shell_program, "-c", command].map(String::from).into());
        job.stdin = stdin.to_vec();
        match self.sources.view() {
            Some(directory) => {
                self.sources.offer_mentioned(&self.sandbox, command)?;
                job.directory = Some(directory.into());
            }
            None => (job.messages, job.environment) = (Messages::Inherit, self.users_home().into_iter().collect()),
        }
        let finished = self.sandbox.run(&job)?;
        if !finished.tail.trim().is_empty() {
            self.engine.reporter.note(finished.tail.trim_end());
        }
        Ok(Output { stdout: finished.stdout, status: finished.status })
    }

    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf> {
        let wanted = match access {
            Access::Read => Wanted::Read,
            Access::ReadLink => Wanted::ReadLink,
            Access::Write => Wanted::Write,
        };
        let Some(directory) = self.sources.view() else { return self.sandbox.resolve(path, wanted) };
        // A relative path starts among the sources, where commands run too.
        let path = Path::new(directory).join(path);
        if let Some(name) = path.strip_prefix(directory).ok().and_then(|inside| inside.iter().next()?.to_str()) {
            self.sources.offer(&self.sandbox, name)?;
        }
        self.sandbox.resolve(&path, wanted)
    }

    fn original(&self, path: &Path) -> Option<PathBuf> {
        let directory = self.sources.view()?;
        let path = Path::new(directory).join(path);
        self.sources
            .find(path.file_name().filter(|_| path.parent() == Some(directory.as_ref()))?.to_str()?)
            .filter(|found| !self.engine.sandbox.is_secret(found))
    }

    fn environment(&self) -> BTreeMap<String, String> {
        self.sandbox.environment().into_iter().chain(self.users_home()).collect()
    }

    fn set_variable(&self, name: &str, value: Option<&str>) {
        self.sandbox.set_variable(name, value);
    }

    fn cpus(&self) -> usize {
        self.engine.threads
    }
}
