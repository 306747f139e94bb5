//! Runs a plan's jobs on this machine, as their sources, their dependencies and the cores allow.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use hoist_engine::budget::{Budget, Cores};
use hoist_engine::fetch::in_parallel;
use hoist_engine::openpgp::PASSPHRASE_VARIABLE;
use hoist_model::{Phase, Result, Task, check_interrupt, failed};
use rustix::process::{Pid, Signal, kill_process};

use super::job::{Answer, ENTRY_POINT, Order};
use super::plan::Plan;
use super::{Stack, sources};

/// How soon a core that a make gives back is noticed.
const POLL: Duration = Duration::from_millis(20);

enum Event {
    Fetched(usize, Result<String>),
    Ended(usize, std::io::Result<std::process::ExitStatus>),
}

impl Stack<'_> {
    pub(super) fn run_here(&self, plan: &mut Plan) -> Result<()> {
        let (cache, threads) = (&self.engine.cache, self.engine.threads);
        let (work, passphrase) = (cache.scratch("jobs"), self.passphrase()?);
        cache.create()?;
        fs_err::create_dir(work.path())?;
        let (budget, downloads) = (Budget::create(&work.path().join("cores"))?, plan.downloads(self));
        // For each unit, how many downloads and other units it waits for.
        let mut waiting = BTreeMap::from_iter(
            plan.due().map(|at| (at, plan.edges[at].needs.keys().filter(|&&other| plan.is_due(other)).count())),
        );
        downloads.iter().flat_map(|download| &download.users).for_each(|user| *waiting.entry(user.0).or_default() += 1);
        let mut ready =
            BTreeSet::from_iter(waiting.iter().filter(|pair| *pair.1 == 0).map(|pair| plan.urgency(*pair.0)));
        let (mut running, mut held) = (BTreeMap::<usize, (Pid, Task)>::new(), Vec::<Cores>::new());
        let ((sender, events), engine, mut fetching) = (mpsc::channel(), self.engine, downloads.len());
        std::thread::scope(|scope| {
            let (numbered, fetched) = (Vec::from_iter(downloads.iter().enumerate()), sender.clone());
            scope.spawn(move || {
                in_parallel(&numbered, |(index, own)| {
                    fetched.send(Event::Fetched(
                        *index,
                        sources::fetch(engine, &own.source, &own.arguments).map(|found| found.1),
                    ))
                })
            });
            while !running.is_empty() || check_interrupt().is_ok() && (fetching > 0 || !ready.is_empty()) {
                if running.is_empty() {
                    held.clear();
                    budget.refill(threads - 1);
                }
                while let Some(&(_, at)) = ready.first().filter(|_| check_interrupt().is_ok()) {
                    held.extend((!running.is_empty()).then(|| budget.take(1)).filter(|cores| cores.count > 0));
                    if held.len() < running.len() {
                        break;
                    }
                    ready.pop_first();
                    match self.start(plan, at, work.path(), &budget, passphrase.as_deref()) {
                        Ok(mut child) => {
                            running.insert(
                                at,
                                (
                                    Pid::from_child(&child),
                                    engine.reporter.start(Phase::Build, &plan.units[at].title, None),
                                ),
                            );
                            let ended = sender.clone();
                            scope.spawn(move || ended.send(Event::Ended(at, child.wait())));
                        }
                        Err(error) => plan.finish(at, Answer::of_error(error), self),
                    }
                }
                let freed = match events.recv_timeout(POLL) {
                    Ok(Event::Fetched(index, outcome)) => {
                        fetching -= 1;
                        plan.fetched(&downloads[index], outcome, self);
                        Vec::from_iter(downloads[index].users.iter().map(|user| user.0))
                    }
                    Ok(Event::Ended(at, status)) => {
                        running.remove(&at);
                        let how = status.map_or_else(|error| error.to_string(), |status| status.to_string());
                        let answer = Answer::read(&work.path().join(format!("{at}.answer")));
                        plan.finish(
                            at,
                            answer.unwrap_or_else(|| {
                                Answer::of_error(self.with_log(
                                    failed!("the job ended with no result, by {how}"),
                                    plan,
                                    at,
                                ))
                            }),
                            self,
                        );
                        plan.users[at].clone()
                    }
                    Err(_) => Vec::new(),
                };
                held.truncate(running.len().saturating_sub(1));
                for at in freed.into_iter().filter(|&at| plan.is_due(at)) {
                    let left = waiting.entry(at).and_modify(|count| *count -= 1).or_default();
                    ready.extend((*left == 0).then(|| plan.urgency(at)));
                }
                if check_interrupt().is_err() {
                    for (process, _) in running.values() {
                        let _ = kill_process(*process, Signal::TERM);
                    }
                }
            }
        });
        check_interrupt()
    }

    fn start(&self, plan: &Plan, at: usize, work: &Path, budget: &Budget, passphrase: Option<&str>) -> Result<Child> {
        let (path, answer) = (work.join(format!("{at}.job")), work.join(format!("{at}.answer")));
        let order = Order {
            job: plan.job(at, self),
            answer,
            local: Some((budget.path.clone(), self.engine.threads, std::process::id())),
        };
        fs_err::write(&path, serde_json::json!(order).to_string())?;
        plan.announce(at, self);
        let log = self.open_log(plan, at)?;
        // With -v, the log is the terminal.
        let stream = || {
            if self.arguments.verbose {
                Ok(Stdio::from(std::io::stderr()))
            } else {
                log.file().try_clone().map(Stdio::from)
            }
        };
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(ENTRY_POINT).arg(path).stdin(Stdio::null()).stdout(stream()?).stderr(stream()?);
        Ok(command.envs(passphrase.map(|text| (PASSPHRASE_VARIABLE, text))).process_group(0).spawn()?)
    }
}
