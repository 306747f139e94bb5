//! The units in order, what each must be built for, and how far each has come.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hoist_engine::cache::Bucket;
use hoist_engine::fetch::redact;
use hoist_model::{Error, ErrorKind, Result, bad_input, paths};
use hoist_recipes::outline::{Outline, PackageOutline, SourceFile};
use rayon::prelude::*;

use super::super::{Arguments, Format};
use super::entries::Unit;
use super::graph::{self, Edges};
use super::job::{Answer, Job};
use super::record::{self, Parts, Record, hash_of};
use super::sources::MISSING;
use super::{Stack, lock};
use crate::commands::input::Kind;

pub enum State {
    Current,
    /// With the reason.
    Due(String),
    Built(String),
    Failed(Vec<Error>),
    /// By this unit's failure.
    Blocked(usize),
    /// It is not among those that were asked for.
    LeftOut,
}

/// A source that is fetched once for all the units that have it.
pub struct Download {
    pub source: SourceFile,
    pub arguments: Arguments,
    /// Each unit, with the source's place among its own.
    pub users: Vec<(usize, usize)>,
}

pub struct Plan {
    pub units: Vec<Unit>,
    pub outlines: Vec<Outline>,
    pub edges: Vec<Edges>,
    pub users: Vec<Vec<usize>>,
    pub order: Vec<usize>,
    pub states: Vec<State>,
    /// For each source of each unit.
    pub values: Vec<Vec<Option<String>>>,
    pub records: Vec<Option<Record>>,
    /// The time that the jobs spent in each phase.
    pub seconds: BTreeMap<String, f64>,
    ids: Vec<String>,
    /// The length of the longest chain that waits for each.
    heights: Vec<usize>,
    is_resolved: Vec<bool>,
}

impl Unit {
    fn formats(&self) -> impl Iterator<Item = Format> {
        self.kinds.iter().flat_map(|&kind| self.arguments.formats(kind))
    }

    pub fn makes_modules(&self) -> bool {
        self.formats().any(|format| format == Format::Module)
    }

    pub fn makes_packages(&self) -> bool {
        self.formats().any(|format| format != Format::Module)
    }

    fn is_module(&self) -> bool {
        let has_packages = self.formats().any(|format| [Format::Rpm, Format::Deb].contains(&format));
        self.is_any_of(&[Kind::Block, Kind::Spack]) || !has_packages && !self.is_any_of(&[Kind::Spec, Kind::Finished])
    }

    /// Makes it write what another unit needs of it.
    fn serve(&mut self, wants_module: bool, stack: &Stack) {
        let (formats, id) = (BTreeSet::from_iter(self.formats()), self.id());
        let needed = if wants_module || self.is_module() { Format::Module } else { Format::Rpm };
        if formats.contains(&needed) || needed == Format::Rpm && formats.contains(&Format::Deb) {
            return;
        } else if needed == Format::Rpm {
            self.arguments.private_rpms = Some(stack.engine.cache.directory(Bucket::Builds).join(format!("{id}.rpms")));
        }
        self.arguments.to = formats.into_iter().chain([needed]).collect();
    }
}

impl Plan {
    pub fn new(stack: &Stack) -> Result<Self> {
        let mut units = stack.units()?;
        let (mut outlines, mut states) = (Vec::new(), Vec::new());
        for (unit, outline) in units.iter().zip(stack.outlines(&units)) {
            states.push(outline.as_ref().err().map_or(State::LeftOut, |error| State::Failed(vec![error.clone()])));
            // What needs a recipe that cannot be read most likely calls it by its file's name.
            let file =
                paths::file_name(&unit.arguments.inputs[0]).trim_start_matches("spack:").trim_end_matches(".spec");
            let name = file.split(['@', '+', '~', ' ']).next().unwrap_or(file);
            let (provides, identity) =
                (vec![name.into(), format!("{name}-devel"), unit.package.clone()], unit.title.clone());
            let guess = PackageOutline {
                name: name.into(),
                identity,
                cpu: "noarch".into(),
                provides,
                requires: Vec::new(),
                paths: Vec::new(),
            };
            outlines.push(outline.unwrap_or(Outline { packages: vec![guess], ..Outline::default() }));
        }
        hoist_model::check_interrupt()?;
        let (mut edges, only) = (stack.edges(&units, &outlines)?, &stack.arguments.stacking.only);
        if let Some(unknown) = only.iter().find(|&name| units.iter().all(|unit| unit.package != *name)) {
            return Err(
                bad_input!("--only {unknown} names no package").help("name one of the site file's [packages.NAME]")
            );
        }
        let all = graph::order(&units, &mut edges, 0..units.len())?;
        let order = if only.is_empty() {
            all.clone()
        } else {
            graph::order(&units, &mut edges, (0..units.len()).filter(|&at| only.contains(&units[at].package)))?
        };
        let (mut users, mut heights) = (vec![Vec::new(); units.len()], vec![0; units.len()]);
        for &at in all.iter().rev() {
            let wants_module = !units[at].is_any_of(&[Kind::Spec]);
            for &other in edges[at].needs.keys() {
                units[other].serve(wants_module, stack);
                users[other].push(at);
                heights[other] = heights[other].max(heights[at] + 1);
            }
        }
        let value = |(unit, outline): (&Unit, &Outline)| {
            outline.sources.iter().map(|source| stack.source_value(source, &unit.arguments)).collect()
        };
        let values = units.par_iter().zip(&outlines).map(value).collect::<Result<_>>()?;
        let (ids, is_resolved) = (
            Vec::from_iter(units.iter().map(|unit| unit.id().to_string())),
            states.iter().map(|state| matches!(state, State::LeftOut)).collect(),
        );
        let records = ids.par_iter().map(|id| Record::read(&stack.engine.cache, id)).collect();
        let mut plan = Self {
            units,
            outlines,
            edges,
            users,
            order,
            states,
            values,
            records,
            seconds: BTreeMap::new(),
            ids,
            heights,
            is_resolved,
        };
        plan.order
            .iter()
            .filter(|&&at| plan.is_resolved[at])
            .try_for_each(|&at| stack.lock.check(&plan.units[at].title, &plan.locked(at)))?;
        plan.judge(stack);
        Ok(plan)
    }

    /// Decides which units are due.
    fn judge(&mut self, stack: &Stack) {
        let keys = HashMap::<_, _>::from_iter(
            self.ids.iter().zip(&self.records).filter_map(|(id, record)| Some((id.as_str(), record.as_ref()?.key()))),
        );
        let objection = |&at: &usize| {
            let engine = stack.engine_of(&self.units[at]).ok();
            let Some((record, engine)) = self.records[at].as_ref().zip(engine) else {
                return Some("it has not been built".into());
            };
            let objection =
                record.objection(&self.job(at, stack).parts_now(&engine, |id| keys.get(id).cloned()), &engine.cache);
            objection.or(stack.arguments.blocks.force.then(|| "--force is given".into()))
        };
        let objections = self.order.par_iter().map(objection).collect::<Vec<_>>();
        let chosen = BTreeSet::from_iter(self.order.iter().copied());
        (0..self.units.len()).filter(|at| !chosen.contains(at)).for_each(|at| self.states[at] = State::LeftOut);
        for (&at, objection) in self.order.iter().zip(objections).filter(|pair| self.is_resolved[*pair.0]) {
            let needs = || self.edges[at].needs.keys().copied();
            let blocker = needs().find_map(|other| match self.states[other] {
                State::Failed(_) => Some(other),
                State::Blocked(cause) => Some(cause),
                _ => None,
            });
            let due = needs()
                .find(|&other| self.is_due(other))
                .map(|other| format!("its dependency {} changes", self.units[other].title));
            self.states[at] =
                blocker.map(State::Blocked).or(objection.or(due).map(State::Due)).unwrap_or(State::Current);
        }
    }

    pub fn is_due(&self, at: usize) -> bool {
        matches!(self.states[at], State::Due(_))
    }

    pub fn due(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(|&at| self.is_due(at))
    }

    /// The least is the unit that most depends on.
    pub fn urgency(&self, at: usize) -> (std::cmp::Reverse<usize>, usize) {
        (std::cmp::Reverse(self.heights[at]), at)
    }

    fn sources(&self, at: usize) -> impl Iterator<Item = (&SourceFile, &str)> {
        self.outlines[at].sources.iter().zip(self.values[at].iter().map(|value| value.as_deref().unwrap_or_default()))
    }

    pub fn job(&self, at: usize, stack: &Stack) -> Job {
        let (unit, outline, edges, cache) = (&self.units[at], &self.outlines[at], &self.edges[at], &stack.engine.cache);
        let mut files = BTreeMap::from_iter(
            outline.reads.iter().map(|path| (path.clone(), cache.digest_all(path, &stack.own_places))),
        );
        let mut parts = Parts::from_iter(
            files.iter().map(|(path, digest)| (path.display().to_string(), digest.clone().unwrap_or_default())),
        );
        for (source, value) in self.sources(at) {
            let part = parts.entry(format!("the source {}", source.name)).or_default();
            *part += if part.contains(value) { "" } else { value };
            files.extend(
                source
                    .local
                    .clone()
                    .filter(|_| source.checksum.is_none() && value != MISSING)
                    .map(|path| (path, Some(value.into()))),
            );
        }
        let variables = ["SOURCE_DATE_EPOCH", "HOIST_SANDBOX"]
            .into_iter()
            .chain(unit.arguments.reading.confining.env.iter().map(String::as_str));
        let variables =
            variables.chain(["MODULEPATH", "PMODULES_ROOT"].into_iter().filter(|_| !edges.outside.is_empty()));
        parts.extend(variables.filter_map(|name| Some((format!("${name}"), hash_of(&std::env::var(name).ok()?)))));
        parts.extend(record::options(&unit.arguments));
        let key = stack.signer.clone().filter(|_| unit.makes_packages()).map(|key| ("the signing key", key));
        let fixed = [
            (record::MEANING, outline.meaning.clone()),
            ("the site file", stack.site.settings.clone()),
            ("hoist", env!("CARGO_PKG_VERSION").into()),
        ];
        parts.extend(fixed.into_iter().chain(key).map(|(name, value)| (name.into(), value)));
        let pins = self
            .sources(at)
            .filter(|pair| pair.0.local.is_none())
            .filter_map(|(source, value)| Some((redact(source.urls.first()?), value.to_owned())));
        Job {
            title: unit.title.clone(),
            id: self.ids[at].clone(),
            arguments: unit.arguments.clone(),
            site: stack.site.path.clone(),
            parts,
            files,
            own_places: stack.own_places.clone(),
            needs: edges
                .needs
                .keys()
                .map(|&other| (self.units[other].title.clone(), self.ids[other].clone()))
                .collect(),
            met: edges.met.clone(),
            outside: edges.outside.clone(),
            externals: edges
                .externals
                .iter()
                .map(|(prefix, (name, other))| (prefix.clone(), (name.clone(), self.ids[*other].clone())))
                .collect(),
            graph: outline.graph.clone(),
            pins: pins.filter(|pin| super::is_pinnable(&pin.0)).collect(),
            from_host: unit.runs_code().then(|| edges.from_host.clone()),
            is_module: unit.is_module(),
        }
    }

    /// A hash of what a unit and all below it are built from. `known` keeps those that are worked out.
    pub fn content(&self, at: usize, stack: &Stack, known: &mut HashMap<usize, String>) -> String {
        for &next in &self.order[known.len()..] {
            if known.contains_key(&at) {
                break;
            }
            let below = Vec::from_iter(self.edges[next].needs.keys().map(|other| &known[other]));
            known.insert(next, hash_of(&(self.job(next, stack).parts, below)));
        }
        known[&at].clone()
    }

    pub fn downloads(&self, stack: &Stack) -> Vec<Download> {
        let (mut all, mut places) = (Vec::<Download>::new(), HashMap::new());
        for at in self.due() {
            let arguments = &self.units[at].arguments;
            let wanted =
                self.outlines[at].sources.iter().enumerate().filter(|(index, source)| {
                    stack.wants_fetching(source, self.values[at][*index].as_deref(), arguments)
                });
            for (index, source) in wanted {
                let place = *places.entry((&source.urls, &source.checksum)).or_insert(all.len());
                all.extend((place == all.len()).then(|| Download {
                    source: source.clone(),
                    arguments: arguments.clone(),
                    users: Vec::new(),
                }));
                all[place].users.push((at, index));
            }
        }
        all
    }

    pub fn fetched(&mut self, download: &Download, outcome: Result<String>, stack: &Stack) {
        for &(at, index) in &download.users {
            match &outcome {
                Ok(value) => self.values[at][index] = Some(value.clone()),
                Err(_) if download.source.is_optional || download.source.is_lazy => {}
                Err(error) => self.finish(at, Answer::of_error(error.clone()), stack),
            }
        }
    }

    pub fn announce(&self, at: usize, stack: &Stack) {
        if let State::Due(reason) = &self.states[at] {
            stack.engine.reporter.note(&format!(
                "{} {} built, since {reason}",
                self.units[at].title,
                if stack.arguments.dry_run { "would be" } else { "is" }
            ));
        }
    }

    /// Takes a job's answer. A failure blocks all that waits for it.
    pub fn finish(&mut self, at: usize, answer: Answer, stack: &Stack) {
        let (State::Due(reason), reporter, title) = (&self.states[at], &stack.engine.reporter, &self.units[at].title)
        else {
            return;
        };
        answer.notes.iter().filter(|_| !stack.arguments.verbose).for_each(|note| reporter.note(note));
        answer.warnings.iter().filter(|_| !stack.arguments.verbose).for_each(|warning| reporter.warn(warning));
        answer.seconds.into_iter().for_each(|(phase, seconds)| *self.seconds.entry(phase).or_default() += seconds);
        if answer.errors.is_empty() {
            self.states[at] = if answer.is_built { State::Built(reason.clone()) } else { State::Current };
            self.records[at] = Record::read(&stack.engine.cache, &self.ids[at]);
            return;
        }
        if answer.errors.iter().all(|error| error.kind != ErrorKind::Interrupted) {
            reporter.note(&format!("{title} has failed"));
        }
        self.states[at] = State::Failed(answer.errors);
        let mut pending = self.users[at].clone();
        while let Some(user) = pending.pop() {
            if self.is_due(user) {
                self.states[user] = State::Blocked(at);
                pending.extend(&self.users[user]);
            }
        }
    }

    fn locked(&self, at: usize) -> lock::Package {
        let describe = |(source, value): (&SourceFile, &str)| lock::Source {
            file: source.name.clone(),
            url: source.urls.first().map(|url| redact(url)),
            checksum: value.into(),
        };
        lock::Package {
            versions: self.outlines[at].versions.clone(),
            sources: self.sources(at).filter(|pair| pair.1 != MISSING).map(describe).collect(),
        }
    }

    pub fn write_lock(&self, stack: &Stack) -> Result<()> {
        let resolved =
            self.order.iter().filter(|&&at| self.is_resolved[at] && self.values[at].iter().all(Option::is_some));
        let titles = BTreeSet::from_iter(self.units.iter().map(|unit| unit.title.as_str()));
        let stays = |title: &str| {
            !stack.arguments.arch.is_empty() || !stack.arguments.inputs.is_empty() || titles.contains(title)
        };
        stack.lock.update(
            resolved.map(|&at| (self.units[at].title.clone(), self.locked(at))).collect(),
            stays,
            &stack.engine.reporter,
        )
    }
}
