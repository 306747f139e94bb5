//! One unit's build, in a process of its own, on this machine or on one of Slurm's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hoist_engine::budget::Budget;
use hoist_engine::cache::Bucket;
use hoist_engine::lock::Lock;
use hoist_engine::{Engine, scratch};
use hoist_model::{Error, Event, Observer, Reporter, Result, failed};
use hoist_recipes::modules::{Modules, Overlays};
use hoist_recipes::spack::Graph;
use serde::{Deserialize, Serialize};

use super::super::supplies::Supplies;
use super::super::{Arguments, Format, Run, outputs};
use super::host::FromHost;
use super::record::{self, Parts, Record, Watched};
use crate::cli::Shared;
use crate::console::{Console, Style};
use crate::site::Site;
use crate::{diagnostics, setup};

/// The parts that bear only on how a prefix is packaged.
const WRITING: &str =
    "by-distribution, compress, for, gpg-key, license, maintainer, release, sign-key, signing key, to";

/// The first argument that makes hoist call [`run`].
pub const ENTRY_POINT: &str = "__job";

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub title: String,
    pub id: String,
    pub arguments: Arguments,
    pub site: Option<PathBuf>,
    /// All but the dependencies' keys and the host's parts, which are known only where and when it runs.
    pub parts: Parts,
    /// The files behind some of those parts, each with its digest.
    pub files: BTreeMap<PathBuf, Option<String>>,
    /// The directories that are left out of those digests.
    pub own_places: Vec<PathBuf>,
    /// By title.
    pub needs: BTreeMap<String, String>,
    pub met: Vec<String>,
    pub outside: Vec<String>,
    /// By prefix, each with its module's name and its unit's id.
    pub externals: BTreeMap<PathBuf, (String, String)>,
    pub graph: Option<Graph>,
    pub pins: BTreeMap<String, String>,
    /// `None` if it runs no code.
    pub from_host: Option<FromHost>,
    pub is_module: bool,
}

/// A job with what it is told of the machine.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: Job,
    pub answer: PathBuf,
    /// The jobserver, the number of cores, and the process to end with.
    pub local: Option<(PathBuf, usize, u32)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    pub is_built: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<Error>,
    pub errors: Vec<Error>,
    pub seconds: BTreeMap<String, f64>,
}

impl Answer {
    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(path).ok()?).ok()
    }

    pub fn of_error(error: Error) -> Self {
        Self { errors: vec![error], ..Self::default() }
    }
}

/// Writes to the log, and keeps what the user must hear of.
struct Listener {
    console: Arc<Console>,
    answer: Mutex<Answer>,
}

impl Observer for Listener {
    fn observe(&self, event: Event) {
        match (&event, self.answer.lock()) {
            (Event::Note(text) | Event::Echo(text), Ok(mut answer)) if answer.notes.len() < 1000 => {
                answer.notes.push(diagnostics::without_secrets(text))
            }
            (Event::Warning(warning), Ok(mut answer)) if answer.warnings.len() < 1000 => {
                answer.warnings.push((*warning).clone())
            }
            _ => {}
        }
        self.console.observe(event);
    }
}

impl Job {
    /// `key_of` gives a dependency's key by its id.
    pub fn parts_now(&self, engine: &Engine, key_of: impl Fn(&str) -> Option<String>) -> Parts {
        let needs =
            self.needs.iter().map(|(title, id)| (format!("its dependency {title}"), key_of(id).unwrap_or_default()));
        self.parts
            .clone()
            .into_iter()
            .chain(needs)
            .chain(self.from_host.iter().flat_map(|needs| needs.parts(engine, &self.own_places)))
            .collect()
    }

    pub fn supplies(&self, engine: &Engine) -> Result<Supplies> {
        let read = |id: &str| {
            Record::read(&engine.cache, id)
                .ok_or_else(|| failed!("the record of a dependency has left the cache").help("run this again"))
        };
        let mut supplies = Supplies { met: self.met.clone(), graph: self.graph.clone(), ..Supplies::default() };
        for (prefix, (module, id)) in &self.externals {
            supplies.externals.insert(prefix.clone(), (module.clone(), read(id)?.key()));
        }
        let (mut pending, mut seen) = (Vec::from_iter(self.needs.values().cloned()), std::collections::BTreeSet::new());
        while let Some(id) = pending.pop() {
            if seen.insert(id.clone()) {
                let record = read(&id)?;
                // A module brings along what it loads.
                if record.is_module {
                    supplies
                        .modules
                        .extend(record.outputs.into_iter().filter(|output| output.format == Format::Module));
                } else {
                    pending.extend(record.needs);
                    supplies.packages.push(record.outputs);
                }
            }
        }
        Ok(supplies)
    }

    /// False if another run has done it meanwhile.
    fn build(&self, site: &Site, engine: &Arc<Engine>) -> Result<bool> {
        let cache = &engine.cache;
        cache.create()?;
        let _lock = Lock::beside(&cache.directory(Bucket::Builds).join(&self.id), &engine.reporter)?;
        let (parts, old) =
            (self.parts_now(engine, |id| Some(Record::read(cache, id)?.key())), Record::read(cache, &self.id));
        if !self.arguments.blocks.force && old.as_ref().is_some_and(|old| old.objection(&parts, cache).is_none()) {
            return Ok(false);
        }
        // A block or a Spack package sees for itself whether its recipe has changed, and is packaged without a build.
        let is_own = |name: &String| {
            let is_recipe = self.files.contains_key(Path::new(name))
                && (self.graph.is_some() || hoist_model::paths::file_name(name).starts_with("modulefile"));
            is_recipe
                || name == record::MEANING
                || WRITING
                    .split(", ")
                    .any(|own| name.strip_prefix("the option ").or(name.strip_prefix("the ")) == Some(own))
        };
        let beyond = |parts: &Parts| Vec::from_iter(parts.clone().into_iter().filter(|part| !is_own(&part.0)));
        let is_outdated = |old: &Record| {
            beyond(&old.parts) != beyond(&parts)
                || old.watched.iter().any(|(path, watched)| {
                    !matches!(watched, Watched::Presence)
                        && !path.starts_with(&self.arguments.output)
                        && !watched.holds(path, cache)
                })
        };
        let mut arguments = Arguments { node: vec!["none".into()], verbose: false, ..self.arguments.clone() };
        arguments.blocks.force |= old.as_ref().map_or(!self.needs.is_empty(), is_outdated);
        let mut run = Run::new(&arguments, site, engine)?;
        run.supplies = self.supplies(engine)?;
        run.build_all()?;
        let outputs = outputs::publish(std::mem::take(&mut run.outputs), &arguments)?;
        run.problems.drain(..).reduce(|earlier, last| last.note(earlier.to_string())).map_or(Ok(()), Err)?;
        if let Some((path, _)) =
            self.files.iter().find(|(path, digest)| cache.digest_all(path, &self.own_places) != **digest)
        {
            return Err(failed!("{} changed while it was being built", path.display()).help("run this again"));
        }
        let (tree, mut watched) = (arguments.module_tree(site)?, BTreeMap::new());
        for output in &outputs {
            let is_shared = output.format == Format::Module
                || ["noarch", "src"].contains(&output.arch.as_str()) && !arguments.arch.is_empty();
            watched.insert(
                output.path.clone(),
                if is_shared { Watched::Presence } else { Watched::Content(cache.digest_all(&output.path, &[])) },
            );
            let list = output.prefix(&tree).map(|prefix| prefix.join(hoist_engine::prefix::FILE_LIST));
            watched.extend(list.map(|list| (list.clone(), Watched::Identity(Watched::identity(&list)))));
        }
        let overlays = Overlays::named_root().map(|root| Overlays::read(Some(root))).transpose()?;
        let modules = Modules::of_site(Some(&tree), overlays.as_ref());
        for (file, name) in self.outside.iter().filter_map(|name| modules.find(name, &modules.purged(BTreeMap::new())))
        {
            let list = name
                .parse()
                .ok()
                .map(|id| tree.prefix(&id, std::env::consts::ARCH).join(hoist_engine::prefix::FILE_LIST))
                .filter(|list| list.exists());
            watched.extend([list.map_or_else(
                || (file.clone(), Watched::Content(cache.digest(&file))),
                |list| (list.clone(), Watched::Identity(Watched::identity(&list))),
            )]);
        }
        let (needs, suggestions) = (
            self.needs.values().cloned().collect(),
            run.suggestions.iter().map(|own| serde_json::json!(own)).collect(),
        );
        let record = Record { parts, needs, is_module: self.is_module, outputs, suggestions, watched };
        record::save(cache, Bucket::Builds, &self.id.parse().map_err(|_| failed!("the job is damaged"))?, &record)
            .map(|()| true)
    }
}

pub fn run(path: &Path) -> Result<()> {
    let Order { job, answer, local } = serde_json::from_slice(&fs_err::read(path)?).map_err(|error| {
        failed!("this hoist cannot read the job: {error}").help("use one release of hoist on all machines")
    })?;
    let console = Console::new(Style::Lines);
    let listener = Arc::new(Listener { console: console.clone(), answer: Mutex::default() });
    let build = || {
        if let Some((_, _, parent)) = local {
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))
                .map_err(std::io::Error::from)?;
            if std::os::unix::process::parent_id() != parent {
                return Err(failed!("hoist has ended"));
            }
        }
        let granted = std::env::var("SLURM_CPUS_ON_NODE").ok().and_then(|count| count.parse().ok());
        let shared = Shared {
            site: job.site.clone(),
            jobs: local.as_ref().map(|own| own.1).or(granted).and_then(std::num::NonZero::new),
            ..Shared::default()
        };
        let (site, mut fetch) = (Site::read(job.site.as_deref())?, job.arguments.fetch_policy()?);
        (fetch.pins, fetch.accept_changed) = (job.pins.clone(), false);
        let mut engine = setup::engine(
            &shared,
            &job.arguments.reading.confining,
            &site,
            Some(&job.arguments.signing),
            fetch,
            Reporter::new(listener.clone()),
        )?;
        let policy = &mut Arc::get_mut(&mut engine).expect("it was just made").sandbox;
        (policy.echoes, policy.budget) =
            (true, local.as_ref().filter(|own| own.1 > 1).map(|own| Budget::join(&own.0).map(Arc::new)).transpose()?);
        // The run that started this trims the cache, when no job needs its downloads any more.
        setup::while_interruptible(&engine, || job.build(&site, &engine))
    };
    let outcome = build();
    let mut said = std::mem::take(&mut *listener.answer.lock().expect("a panic ends the job"));
    said.seconds = console.phase_times().into_iter().collect();
    (said.is_built, said.errors) = (matches!(outcome, Ok(true)), outcome.clone().err().into_iter().collect());
    let _ = fs_err::remove_file(path);
    scratch::write_whole(&answer, serde_json::json!(said).to_string().as_bytes()).and(outcome.map(drop))
}
