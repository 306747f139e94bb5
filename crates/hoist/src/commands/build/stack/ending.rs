//! What follows the builds: repositories, the check on the site's nodes, and the report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hoist_engine::cache::Bucket;
use hoist_engine::lock::Lock;
use hoist_model::{Error, ErrorKind, Package, Result, failed};
use hoist_recipes::Distributions;
use serde_json::json;

use super::super::nodes::{NodeCheck, Verdict};
use super::super::outputs::{self, Output, Report};
use super::super::{Format, Run};
use super::Stack;
use super::job::Answer;
use super::plan::{Plan, State};
use super::record::{self, Record, hash_of};
use crate::{diagnostics, setup};

impl Plan {
    fn standing(&self) -> impl Iterator<Item = (usize, &Record)> {
        let stands = |&&at: &&usize| matches!(self.states[at], State::Current | State::Built(_));
        self.order.iter().filter(stands).filter_map(|&at| Some((at, self.records[at].as_ref()?)))
    }

    fn visible(&self, at: usize, outputs: &[Output]) -> Vec<Output> {
        let private = self.units[at].arguments.private_rpms.as_ref();
        outputs
            .iter()
            .filter(|output| private.is_none_or(|directory| !output.path.starts_with(directory)))
            .map(Output::description)
            .collect()
    }
}

impl Stack<'_> {
    /// Each directory of packages is indexed again when what it holds has changed.
    fn write_repositories(&self, outputs: &[Output]) -> Result<()> {
        let packages = outputs.iter().filter(|output| [Format::Rpm, Format::Deb].contains(&output.format));
        for directory in BTreeSet::from_iter(packages.filter_map(|output| output.path.parent())) {
            let (cache, directory) = (&self.engine.cache, fs_err::canonicalize(directory)?);
            let state = || {
                let all = walkdir::WalkDir::new(&directory).max_depth(2).sort_by_file_name().into_iter().flatten();
                let files = all.filter(|entry| {
                    entry.file_type().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b".")
                });
                hash_of(&(
                    Vec::from_iter(files.map(|file| (record::Watched::identity(file.path()), file.into_path()))),
                    &self.signer,
                ))
            };
            let name = blake3::hash(directory.as_os_str().as_encoded_bytes());
            if record::load(cache, Bucket::Builds, &name) != Some(state()) {
                let _lock = Lock::beside(&directory.join("repodata"), &self.engine.reporter)?;
                let engine = setup::engine(
                    self.shared,
                    &Default::default(),
                    self.site,
                    Some(&self.arguments.signing),
                    Default::default(),
                    self.engine.reporter.clone(),
                )?;
                engine.write_repository(&directory)?;
                self.engine.reporter.note(&format!("{} is a repository", directory.display()));
                record::save(cache, Bucket::Builds, &name, &state())?;
            }
        }
        Ok(())
    }

    /// Judges all that stands together, whichever run built it.
    fn check(&self, plan: &Plan) -> Result<Vec<Verdict>> {
        let (mut nodes, knowledge) = (NodeCheck::new(&self.arguments.node, self.site)?, self.site.knowledge());
        let keys = Vec::from_iter(plan.standing().map(|(_, record)| record.key()));
        let name = blake3::hash(hash_of(&(keys, &self.arguments.node, &self.site.judging)).as_bytes());
        if let Some(known) =
            if nodes.is_empty() { Some(Vec::new()) } else { record::load(&self.engine.cache, Bucket::Recipes, &name) }
        {
            return Ok(known);
        }
        for (at, record) in plan.standing() {
            let (arguments, mut groups) = (&plan.units[at].arguments, BTreeMap::<_, Vec<&Output>>::new());
            let (tree, listed) = (arguments.module_tree(self.site)?, arguments.listed(&self.distributions)?);
            // A prefix is there to be read, and a package must be unpacked. One format tells of all.
            let best = [Format::Module, Format::Rpm, Format::Deb, Format::Tar]
                .into_iter()
                .find(|&format| record.outputs.iter().any(|output| output.format == format));
            for output in record.outputs.iter().filter(|output| {
                (Some(output.format) == best
                    || listed.len() > 1 && best == Some(Format::Rpm) && output.format == Format::Deb)
                    && output.arch != "src"
                    && !output.is_debug()
            }) {
                let cpu = if arguments.arch.len() > 1 { hoist_gpu::cpu::family(&output.arch) } else { "" };
                groups.entry((&output.distribution, cpu)).or_default().push(output);
            }
            for ((name, _), group) in groups {
                let open = |output: &&Output| {
                    let path = output.prefix(&tree).unwrap_or(output.path.clone());
                    self.engine.import(&path, &path, None)
                };
                let mut imports = group.iter().map(open).collect::<Result<Vec<_>>>()?;
                let packages = imports.iter_mut().zip(&group).map(|(imported, output)| {
                    let (name, version, arch) = (output.name.clone(), output.version.clone(), output.arch.clone());
                    Package {
                        name,
                        version,
                        arch,
                        tree: std::mem::take(&mut imported.package.tree),
                        ..Package::default()
                    }
                });
                let distribution = listed
                    .iter()
                    .find(|own| own.name == *name)
                    .or(listed.first())
                    .cloned()
                    .unwrap_or_else(Distributions::upstream);
                nodes.add(&Vec::from_iter(packages), &distribution, &knowledge)?;
            }
        }
        let verdicts = nodes.finish(&knowledge, self.site);
        record::save(&self.engine.cache, Bucket::Recipes, &name, &verdicts).map(|()| verdicts)
    }

    /// The outputs that a due unit would have.
    fn foresee(&self, plan: &Plan, at: usize) -> Result<Vec<Output>> {
        plan.announce(at, self);
        let arguments = &plan.units[at].arguments;
        let mut run = Run::new(arguments, self.site, self.engine)?;
        run.supplies.graph = plan.outlines[at].graph.clone();
        run.build_all()?;
        Ok(plan.visible(at, &outputs::publish(std::mem::take(&mut run.outputs), arguments)?))
    }

    pub(super) fn end(&self, plan: &mut Plan) -> Result<()> {
        let (is_dry, mut outputs, mut fresh) = (self.arguments.dry_run, Vec::new(), Vec::new());
        for (at, record) in plan.standing() {
            outputs.extend(plan.visible(at, &record.outputs));
            fresh.extend(
                plan.visible(at, &record.outputs).into_iter().filter(|_| matches!(plan.states[at], State::Built(_))),
            );
        }
        for at in plan.order.clone() {
            match (is_dry && plan.is_due(at)).then(|| self.foresee(plan, at)) {
                Some(Err(error)) if error.kind == ErrorKind::Interrupted => return Err(error),
                Some(Err(error)) => plan.finish(at, Answer::of_error(error), self),
                foreseen => outputs.extend(foreseen.into_iter().flatten().flatten()),
            }
        }
        let (mut errors, mut verdicts, mut sbom) = (Vec::new(), Vec::new(), None::<PathBuf>);
        if !is_dry {
            errors.extend(self.write_repositories(if self.site.repository { &outputs } else { &[] }).err());
            (verdicts, sbom) = (self.check(plan)?, outputs::write_bill(&outputs, self.arguments)?);
        }
        let jobs = Vec::from_iter(plan.order.iter().map(|&at| self.describe(plan, at, &mut errors)));
        let suggestions = plan.standing().flat_map(|(_, record)| record.suggestions.clone()).collect();
        let seconds = plan.seconds.clone().into_iter().collect();
        Report { outputs: &outputs, built: &fresh, sbom, suggestions, verdicts: &verdicts, seconds, jobs: Some(&jobs) }
            .print(self.started, self.shared)?;
        let count = |status: &str| jobs.iter().filter(|job| job["status"] == status).count();
        if count("current") > 0 {
            self.engine.reporter.note(&if count("current") == jobs.len() {
                "all is up to date".into()
            } else {
                format!("{} of {} were up to date", count("current"), jobs.len())
            });
        }
        if errors.is_empty() {
            return Verdict::outcome(&verdicts);
        }
        errors.iter().for_each(|error| anstream::eprintln!("{}", diagnostics::render_error(error)));
        let lines = jobs.iter().filter(|job| job["status"] == "blocked").map(|job| {
            format!(
                "{} is not built, since {}",
                job["name"].as_str().unwrap_or_default(),
                job["reason"].as_str().unwrap_or_default()
            )
        });
        let error = lines.fold(failed!("{} of {} failed", count("failed").max(1), jobs.len()), Error::note);
        Err(if errors.iter().all(|error| error.kind == ErrorKind::BadInput) { error.in_input() } else { error })
    }

    fn describe(&self, plan: &Plan, at: usize, errors: &mut Vec<Error>) -> serde_json::Value {
        let (unit, log) = (&plan.units[at], Some(self.log(plan, at)).filter(|log| Path::exists(log)));
        let (status, reason) = match &plan.states[at] {
            State::Current | State::LeftOut => ("current", None),
            State::Due(reason) => ("due", Some(reason.clone())),
            State::Built(reason) => ("built", Some(reason.clone())),
            State::Blocked(cause) => ("blocked", Some(format!("{} failed", plan.units[*cause].title))),
            State::Failed(own) => {
                let place = String::from_iter(log.iter().map(|log| format!("; its job's log is {}", log.display())));
                errors.extend(own.iter().map(|error| {
                    unit.location
                        .iter()
                        .fold(error.clone(), |error, entry| error.at(entry))
                        .note(format!("this is in {}{place}", unit.title))
                }));
                ("failed", own.first().map(|error| diagnostics::without_secrets(&error.to_string())))
            }
        };
        json!({"name": unit.title, "status": status, "reason": reason, "log": log, "needs": Vec::from_iter(plan.edges[at].needs.keys().map(|&other| &plan.units[other].title))})
    }
}
