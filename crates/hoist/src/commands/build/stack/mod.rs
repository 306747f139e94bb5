//! Brings many packages up to date: a site's, or several inputs.
//!
//! Entries become units, each unit is outlined, and the outlines give the graph. A unit whose record no longer holds
//! becomes a job, which is an ordinary build in a process of its own.

mod ending;
mod entries;
mod graph;
mod host;
mod job;
mod local;
mod lock;
mod outlines;
mod plan;
mod record;
mod slurm;
mod sources;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use hoist_engine::Engine;
use hoist_engine::cache::Bucket;
use hoist_model::{Error, Reporter, Result, bad_input};
use hoist_recipes::Distributions;

pub use self::entries::Entry;
pub use self::job::{ENTRY_POINT, run as run_job};
use self::plan::{Plan, State};
pub use self::record::hash_of;
pub use self::slurm::Partition;
use super::Arguments;
use crate::cli::Shared;
use crate::setup;
use crate::site::Site;

struct Stack<'a> {
    arguments: &'a Arguments,
    shared: &'a Shared,
    site: &'a Site,
    engine: &'a Arc<Engine>,
    distributions: Distributions,
    lock: lock::Lock,
    /// What this run writes, which is no part of any source that holds it.
    own_places: Vec<PathBuf>,
    /// Stands for the signing key.
    signer: Option<String>,
    passphrase: OnceLock<Result<Option<String>>>,
    started: Instant,
}

/// A local file is read afresh, and URLs that differ only in their hidden values cannot be told apart.
fn is_pinnable(url: &str) -> bool {
    !url.starts_with("file:") && !url.contains("=***")
}

pub fn run(arguments: &Arguments, shared: &Shared, site: &Site, reporter: Reporter) -> Result<()> {
    let (started, stacking) = (Instant::now(), &arguments.stacking);
    if arguments.inputs.is_empty() && site.packages().next().is_none() {
        return Err(bad_input!("there is nothing to build").help("name an input, or list [packages.NAME] in site.toml"));
    }
    let usual = || site.path.as_deref().unwrap_or(Path::new("site.toml")).with_extension("lock");
    let lock = lock::Lock::read(
        stacking.lock.clone().or((arguments.inputs.is_empty() || stacking.locked).then(usual)),
        stacking.locked,
    )?;
    let mut fetch = arguments.fetch_policy()?;
    fetch.pins.extend(lock.pins().into_iter().filter(|_| !arguments.accept_changed));
    let mut engine = setup::engine(shared, &arguments.reading.confining, site, None, fetch, reporter)?;
    Arc::get_mut(&mut engine).expect("it was just made").sandbox.secrets = arguments.signing.secrets(site);
    let tree = arguments.module_tree(site)?;
    let own_places = [&arguments.output, tree.root(), engine.cache.root()].into_iter().chain(lock.path.as_deref());
    let own_places =
        own_places.flat_map(|path| fs_err::canonicalize(path).or_else(|_| std::path::absolute(path))).collect();
    let (distributions, signer) =
        (Distributions::with(site.distributions.clone())?, arguments.signing.identity(site, &engine.cache));
    let stack = Stack {
        arguments,
        shared,
        site,
        engine: &engine,
        distributions,
        lock,
        own_places,
        signer,
        passphrase: OnceLock::new(),
        started,
    };
    setup::while_building(&engine, || stack.run())
}

impl Stack<'_> {
    fn run(&self) -> Result<()> {
        let mut plan = Plan::new(self)?;
        if let Some(directory) = &self.arguments.stacking.fetch {
            return self.fetch_into(directory, &mut plan);
        }
        if !self.arguments.dry_run {
            let has_work = plan.due().next().is_some();
            match (has_work, self.arguments.stacking.slurm) {
                (false, _) => {}
                (true, false) => self.run_here(&mut plan)?,
                (true, true) => self.run_on_slurm(&mut plan)?,
            }
            plan.write_lock(self)?;
        }
        self.end(&mut plan)
    }

    fn fetch_into(&self, directory: &Path, plan: &mut Plan) -> Result<()> {
        plan.states
            .iter()
            .try_for_each(|state| if let State::Failed(errors) = state { Err(errors[0].clone()) } else { Ok(()) })?;
        let places =
            Vec::from_iter(plan.order.iter().flat_map(|&at| (0..plan.values[at].len()).map(move |index| (at, index))));
        let sources = Vec::from_iter(
            places.iter().map(|&(at, index)| (&plan.outlines[at].sources[index], &plan.units[at].arguments)),
        );
        fs_err::create_dir_all(directory)?;
        let mut files = std::collections::BTreeSet::new();
        for ((at, index), (value, file)) in places.iter().copied().zip(self.gather(&sources, directory)?) {
            plan.values[at][index] = Some(value);
            files.extend(file);
        }
        plan.write_lock(self)?;
        self.engine.reporter.note(&format!("build elsewhere with --offline --sources {}", directory.display()));
        if self.shared.json {
            return setup::print_json(&serde_json::json!({"files": files}));
        }
        setup::print(&String::from_iter(files.iter().map(|file| format!("{}\n", file.display()))))
    }

    /// Opens the key once before any job does, so that a wrong one shows at once and nobody is asked twice.
    fn passphrase(&self) -> Result<Option<String>> {
        self.passphrase.get_or_init(|| self.arguments.signing.unlock(self.site)).clone()
    }

    fn log(&self, plan: &Plan, at: usize) -> PathBuf {
        let unit = &plan.units[at];
        let name = hoist_model::paths::file_name(unit.title.trim_end_matches('/'))
            .replace(|next: char| !next.is_ascii_alphanumeric() && next != '.', "-");
        self.engine.cache.directory(Bucket::Logs).join(format!("{name:.100}-{:.8}.log", unit.id().to_hex()))
    }

    fn open_log(&self, plan: &Plan, at: usize) -> Result<fs_err::File> {
        fs_err::create_dir_all(self.engine.cache.directory(Bucket::Logs))?;
        fs_err::write(self.log(plan, at), "")?;
        Ok(fs_err::OpenOptions::new().append(true).open(self.log(plan, at))?)
    }

    /// For a job that could not say what went wrong.
    fn with_log(&self, error: Error, plan: &Plan, at: usize) -> Error {
        let text = fs_err::read(self.log(plan, at)).unwrap_or_default();
        let end =
            hoist_engine::sandbox::last_lines(&String::from_utf8_lossy(&text[text.len().saturating_sub(16 << 10)..]));
        if end.is_empty() { error } else { error.note(format!("its log ends:\n{end}")) }
    }
}
