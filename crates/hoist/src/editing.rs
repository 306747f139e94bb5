//! Lets an editor or a filter change a package through its spec.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::cache::Bucket;
use hoist_engine::openpgp::PASSPHRASE_VARIABLE;
use hoist_model::{Package, Result, failed, text};
use hoist_recipes::spec::{Mode, Purpose, Recipe, Request, Setting, StepOutput};
use hoist_recipes::{Distributions, reissue};

pub struct Draft {
    engine: Arc<Engine>,
    /// It outlasts a failure, so that no edit is lost.
    path: PathBuf,
}

/// The user's own command, which gets `$1`.
pub fn shell(command: &str, argument: &Path) -> Command {
    let mut shell = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
    shell.args(["-c", command, "sh"]).arg(argument).env_remove(PASSPHRASE_VARIABLE);
    shell
}

impl Draft {
    pub fn new(engine: &Arc<Engine>, package: &Package) -> Result<Self> {
        engine.cache.create()?;
        let directory = engine.cache.directory(Bucket::Logs);
        fs_err::create_dir_all(&directory)?;
        Ok(Self {
            engine: engine.clone(),
            path: directory.join(format!("{}-{}.spec", package.name, std::process::id())),
        })
    }

    pub fn edit(&self, text: &str) -> Result<String> {
        let editor = ["VISUAL", "EDITOR"].into_iter().flat_map(std::env::var).find(|name| !name.is_empty());
        let editor = editor.unwrap_or_else(|| "vi".into());
        fs_err::write(&self.path, text)?;
        let status = shell(&format!("{editor} \"$1\""), &self.path).status()?;
        if !status.success() {
            return Err(self.kept(failed!("the editor `{editor}` failed: {status}").help("name another in $EDITOR")));
        }
        text::read(&self.path)
    }

    pub fn filter(&self, command: &str, text: &str) -> Result<String> {
        fs_err::write(&self.path, text)?;
        let mut filter = shell(command, &self.path);
        let output = filter.stdin(fs_err::File::open(&self.path)?.into_file()).stderr(std::io::stderr()).output()?;
        if !output.status.success() {
            return Err(failed!("the filter `{command}` failed: {}", output.status));
        }
        let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
        text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
        Ok(text)
    }

    /// `root` holds the files, if the edit may list new ones.
    pub fn apply(
        &self,
        package: &mut Package,
        [base, edited]: [&str; 2],
        settings: &[Setting],
        root: Option<&Path>,
    ) -> Result<()> {
        if base == edited {
            return Ok(());
        }
        let request = Request {
            mode: Mode::Native { distribution: Distributions::upstream(), source_directories: Vec::new() },
            arch: hoist_recipes::spec::canonical_arch(&package.arch)
                .ok()
                .filter(|&arch| arch != "noarch")
                .map(String::from),
            settings: settings.to_vec(),
            output: StepOutput::Logged,
            distributions: None,
        };
        let read = |text: &str| {
            fs_err::write(&self.path, text)?;
            Recipe::read(&self.engine, &self.path, &request, Purpose::Query)
        };
        let outcome =
            read(base).and_then(|base| reissue::merge(package, [&base.spec, &read(edited)?.spec], root, &self.engine));
        fs_err::write(&self.path, edited)?;
        outcome.map_err(|error| self.kept(error))
    }

    fn kept(&self, error: hoist_model::Error) -> hoist_model::Error {
        error.note(format!("the edited spec is kept in {}", self.path.display()))
    }

    pub fn discard(self) {
        let _ = fs_err::remove_file(self.path);
    }
}
