//! Runs a plan's jobs through Slurm, and follows them with `squeue` alone.
//!
//! A job's name holds hashes of its unit and of all that it is told. So a later run finds it again with no record.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hoist_engine::cache::Bucket;
use hoist_engine::fetch::in_parallel;
use hoist_engine::lock::Lock;
use hoist_engine::openpgp::PASSPHRASE_VARIABLE;
use hoist_engine::scratch::StagedFile;
use hoist_model::paths::shell_quote;
use hoist_model::{Phase, Result, Task, bad_input, check_interrupt, failed};

use super::job::{Answer, ENTRY_POINT, Order};
use super::plan::Plan;
use super::{Stack, sources};
use crate::commands::input::Kind;
use crate::setup;

/// The controller is asked more and more seldom, down to once in this time.
const SLOWEST_POLL: Duration = Duration::from_secs(10);
const OUTAGE: Duration = Duration::from_secs(300);
/// NFS may hide a new file from other machines for this long.
const FILE_LAG: Duration = Duration::from_secs(60);
const ENDED: [&str; 9] =
    ["BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"];

/// A `[slurm.CPU]` of the site file.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Partition {
    partition: Option<String>,
    account: Option<String>,
    qos: Option<String>,
    constraint: Option<String>,
    time: Option<String>,
    memory: Option<String>,
    cpus: Option<usize>,
    /// More of sbatch's.
    options: Vec<String>,
    /// hoist, as those nodes run it.
    program: Option<String>,
}

struct Queued {
    id: String,
    name: String,
    state: String,
}

impl Queued {
    fn has_ended(&self) -> bool {
        ENDED.contains(&self.state.as_str())
    }
}

struct Followed {
    id: String,
    answer: PathBuf,
    task: Option<Task>,
    ended: Option<Instant>,
}

fn call(program: &str, arguments: &[String], input: &str) -> Result<String> {
    let mut command = Command::new(program);
    // Slurm keeps a job's environment in its spool, and SQUEUE_ variables would hide jobs.
    let is_kept_back =
        |name: &str| name.starts_with("SQUEUE_") || [PASSPHRASE_VARIABLE, "GITHUB_TOKEN", "GH_TOKEN"].contains(&name);
    command.env_clear().envs(std::env::vars_os().filter(|pair| !is_kept_back(&pair.0.to_string_lossy())));
    // Ctrl-C must not end an sbatch before it has named its job.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| {
        bad_input!("cannot run {program}: {error}").help("use --slurm on a machine that has Slurm's commands")
    })?;
    let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    let [said, complained] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if output.status.success() { Ok(said) } else { Err(failed!("{program} failed: {complained}")) }
}

fn queue() -> Result<Vec<Queued>> {
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    let listed =
        call("squeue", &["--noheader", "--all", "--states=all", "--format=%i %T %j", &user].map(String::from), "")?;
    let read = |line: &str| {
        let [id, state, name] = Vec::from_iter(line.splitn(3, ' ').map(String::from)).try_into().ok()?;
        Some(Queued { id, name, state })
    };
    Ok(listed.lines().filter_map(read).collect())
}

fn cancel(ids: Vec<String>) -> Result<()> {
    if ids.is_empty() { Ok(()) } else { call("scancel", &ids, "").map(drop) }
}

impl Stack<'_> {
    pub(super) fn run_on_slurm(&self, plan: &mut Plan) -> Result<()> {
        queue()?;
        if self.passphrase()?.is_some() && !self.arguments.signing.has_passphrase_file() {
            return Err(bad_input!("a Slurm job cannot be handed a passphrase")
                .help("pass --passphrase-file, with a file that only you can read"));
        }
        // Compute nodes often have no network.
        let (downloads, engine) = (plan.downloads(self), self.engine);
        for (download, outcome) in downloads.iter().zip(in_parallel(&downloads, |own| {
            sources::fetch(engine, &own.source, &own.arguments).map(|found| found.1)
        })) {
            plan.fetched(download, outcome, self);
        }
        plan.write_lock(self)?;
        let mut followed = BTreeMap::new();
        let outcome = self.submit_all(plan, &mut followed).and_then(|()| self.follow(plan, &mut followed));
        if check_interrupt().is_err() && setup::has_hung_up() {
            self.engine.reporter.note("the Slurm jobs go on; run this again to follow them");
        } else if check_interrupt().is_err() {
            cancel(followed.into_values().map(|job| job.id).collect())?;
        }
        outcome
    }

    fn partition(&self, plan: &Plan, at: usize) -> Result<Partition> {
        let (unit, own) = (&plan.units[at], std::env::consts::ARCH);
        match self.site.slurm.get(unit.cpu()) {
            Some(stated) if unit.cpu() != own => {
                Ok(Partition { program: stated.program.clone().or(Some("hoist".into())), ..stated.clone() })
            }
            None if unit.cpu() != own && unit.is_any_of(&[Kind::Block, Kind::Spack]) => {
                Err(bad_input!("the site file does not say where to build for {}", unit.cpu())
                    .help(format!("add [slurm.{}], with its partition", unit.cpu())))
            }
            _ => Ok(self.site.slurm.get(own).cloned().unwrap_or_default()),
        }
    }

    fn submit_all(&self, plan: &mut Plan, followed: &mut BTreeMap<usize, Followed>) -> Result<()> {
        let directory = self.engine.cache.directory(Bucket::Builds).join("slurm");
        self.engine.cache.create()?;
        let _lock = Lock::beside(&directory, &self.engine.reporter)?;
        let (mut names, mut by_unit) = (HashMap::new(), HashMap::<String, Vec<Queued>>::new());
        for queued in queue()?.into_iter().filter(|queued| !queued.has_ended() && queued.state != "COMPLETING") {
            by_unit.entry(queued.name.rsplit('.').nth(1).unwrap_or_default().into()).or_default().push(queued);
        }
        for at in Vec::from_iter(plan.due()) {
            check_interrupt()?;
            if !plan.is_due(at) {
                continue;
            }
            let (job, title) = (
                plan.job(at, self),
                plan.units[at]
                    .title
                    .rsplit('/')
                    .next()
                    .unwrap_or_default()
                    .replace(|next: char| !next.is_ascii_alphanumeric(), "-"),
            );
            // A dependency that has been built since is no reason for another job.
            let content = plan.content(at, self, &mut names);
            let name = format!("hoist-{title}.{}.{}", &job.id[..10], &content[..10]);
            let (same, outdated): (Vec<_>, Vec<_>) =
                by_unit.remove(&job.id[..10]).unwrap_or_default().into_iter().partition(|queued| queued.name == name);
            cancel(outdated.into_iter().map(|queued| queued.id).collect())?;
            let answer = directory.join(&job.id).join(format!("{content}.answer"));
            let after =
                Vec::from_iter(plan.edges[at].needs.keys().filter_map(|other| Some(followed.get(other)?.id.clone())));
            let id = match same.into_iter().next() {
                Some(queued) => Ok((queued.id, "is already")),
                None => self
                    .submit(plan, at, Order { job, answer: answer.clone(), local: None }, &name, &after)
                    .map(|id| (id, "is")),
            };
            match id {
                Ok((id, how)) => {
                    plan.announce(at, self);
                    self.engine.reporter.note(&format!("{} {how} Slurm job {id}", plan.units[at].title));
                    followed.insert(at, Followed { id, answer, task: None, ended: None });
                }
                Err(error) => plan.finish(at, Answer::of_error(error), self),
            }
        }
        Ok(())
    }

    fn submit(&self, plan: &Plan, at: usize, order: Order, name: &str, after: &[String]) -> Result<String> {
        let (partition, path) = (self.partition(plan, at)?, order.answer.with_extension("job"));
        let directory = path.with_file_name("");
        hoist_engine::scratch::remove_all(&directory)?;
        // An option may hold a secret.
        let mut file = StagedFile::create(&directory)?;
        file.file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        file.write_all(serde_json::json!(order).to_string().as_bytes())?;
        file.close()?.publish(&path)?;
        // sbatch reads % and \ in this name as marks of its own, and a backslash turns % off.
        let log = self.open_log(plan, at)?.path().display().to_string();
        let log = if log.contains('\\') { log.replace('\\', r"\\") } else { log.replace('%', "%%") };
        let options = [
            ("job-name", Some(name.into())),
            ("output", Some(log)),
            ("chdir", Some(std::env::current_dir()?.display().to_string())),
            ("dependency", (!after.is_empty()).then(|| format!("afterok:{}", after.join(":")))),
            ("kill-on-invalid-dep", Some("yes".into())),
            ("export", Some("ALL".into())),
            ("nodes", Some("1".into())),
            ("ntasks", Some("1".into())),
            ("cpus-per-task", partition.cpus.or(self.shared.jobs.map(usize::from)).map(|count| count.to_string())),
            ("partition", partition.partition),
            ("account", partition.account),
            ("qos", partition.qos),
            ("constraint", partition.constraint),
            ("time", partition.time),
            ("mem", partition.memory),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let program =
            partition.program.map_or_else(|| std::env::current_exe().map(|own| own.display().to_string()), Ok)?;
        let [program, path, cache] =
            [program, path.display().to_string(), self.engine.cache.root().display().to_string()]
                .map(|text| shell_quote(&text));
        let script = format!("#!/bin/sh\nHOIST_CACHE={cache} exec {program} {ENTRY_POINT} {path}\n");
        let said =
            call("sbatch", &Vec::from_iter(options.chain(partition.options).chain(["--parsable".into()])), &script);
        Ok(said
            .map_err(|error| error.help(format!("check [slurm.{}] in the site file", plan.units[at].cpu())))?
            .lines()
            .last()
            .and_then(|line| line.split(';').next())
            .unwrap_or_default()
            .into())
    }

    fn follow(&self, plan: &mut Plan, followed: &mut BTreeMap<usize, Followed>) -> Result<()> {
        let (started, mut last_asked, mut last_answered) = (Instant::now(), Instant::now(), Instant::now());
        while !followed.is_empty() {
            std::thread::sleep(Duration::from_millis(100));
            check_interrupt()?;
            if last_asked.elapsed() < (started.elapsed() / 20).clamp(Duration::from_millis(300), SLOWEST_POLL) {
                continue;
            }
            last_asked = Instant::now();
            let states = match queue() {
                Ok(all) => HashMap::<_, _>::from_iter(all.into_iter().map(|queued| (queued.id.clone(), queued))),
                Err(error) if last_answered.elapsed() > OUTAGE => {
                    return Err(error.help("the jobs go on; run this again to follow them"));
                }
                Err(_) => continue,
            };
            last_answered = Instant::now();
            for at in Vec::from_iter(plan.due()) {
                let Some(job) = followed.get_mut(&at).filter(|_| plan.is_due(at)) else { continue };
                let (queued, title) = (states.get(&job.id), format!("{} (job {})", plan.units[at].title, job.id));
                if queued.is_some_and(|queued| !queued.has_ended()) {
                    job.task = job.task.take().or_else(|| {
                        queued
                            .filter(|queued| queued.state != "PENDING")
                            .map(|_| self.engine.reporter.start(Phase::Build, &title, None))
                    });
                    continue;
                }
                let (state, since) =
                    (queued.map_or("gone", |queued| &queued.state), *job.ended.get_or_insert_with(Instant::now));
                let answer = Answer::read(&job.answer).filter(|_| ["COMPLETED", "FAILED", "gone"].contains(&state));
                // Slurm cancels a job whose dependency has failed, which is reported first.
                if answer.is_none()
                    && (state == "COMPLETED" && since.elapsed() < FILE_LAG
                        || plan.edges[at].needs.keys().any(|&other| plan.is_due(other))
                            && state == "CANCELLED"
                            && since.elapsed() < SLOWEST_POLL)
                {
                    continue;
                }
                let error = match state {
                    "TIMEOUT" => failed!("Slurm job {} timed out", job.id)
                        .help(format!("raise time in [slurm.{}]", plan.units[at].cpu())),
                    "OUT_OF_MEMORY" => failed!("Slurm job {} ran out of memory", job.id)
                        .help(format!("raise memory in [slurm.{}]", plan.units[at].cpu())),
                    "CANCELLED" => failed!("Slurm job {} was cancelled", job.id),
                    _ => failed!("Slurm job {} failed with no result, and is {state}", job.id)
                        .help("the nodes must see hoist, the cache and this directory at the same paths"),
                };
                job.task = None;
                plan.finish(at, answer.unwrap_or_else(|| Answer::of_error(self.with_log(error, plan, at))), self);
            }
            let blocked = followed.extract_if(.., |&at, _| !plan.is_due(at)).map(|pair| pair.1.id);
            let _ = cancel(blocked.filter(|id| states.get(id).is_some_and(|queued| !queued.has_ended())).collect());
        }
        Ok(())
    }
}
