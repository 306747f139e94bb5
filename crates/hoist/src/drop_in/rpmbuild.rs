//! `hoist rpmbuild`

use std::collections::BTreeSet;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_model::{Dependency, Field, Result, bad_input};
use hoist_recipes::spec::{Build, Purpose, Recipe, Request};
use hoist_spec::Stage;

use super::spec_source::{Origin, SpecSource};
use super::{flags, outputs};
use crate::setup;

const HELP: &str = "Usage: rpmbuild -bSTAGE [OPTION...] SPEC...
       rpmbuild -tSTAGE [OPTION...] TARBALL...
       rpmbuild -rSTAGE|--rebuild|--recompile [OPTION...] SRPM...

  STAGE: p %prep, f %conf, c %build, i %install, l check %files, b binary packages, s source package, a both,
         d check generated dependencies, r source package with generated dependencies

  --buildroot DIR   --build-in-place   --short-circuit   --nodeps   --nocheck   --noprep   --nobuild
  --noclean   --clean   --rmsource   --rmspec
";

/// What rpmbuild exits with when BuildRequires are not met, which tells mock to install them.
const UNMET_DEPENDENCIES: u8 = 11;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    CheckDependencies,
    MakeDirectories,
    Step(Stage),
    ListFiles,
    Binaries,
    Source,
    RemoveDirectories,
    RemoveSources,
    RemoveSpec,
}

#[derive(Default)]
struct Flags {
    goal: Option<(Origin, char)>,
    build_root: Option<String>,
    short_circuits: bool,
    builds_in_place: bool,
    only_parses: bool,
    added: Vec<Work>,
    dropped: Vec<Work>,
}

impl Flags {
    fn take(&mut self, flag: &str, value: flags::Value) -> Result<bool> {
        match flag {
            "--rebuild" => self.goal = Some((Origin::SourceRpm, 'b')),
            "--recompile" => self.goal = Some((Origin::SourceRpm, 'i')),
            "--buildroot" => {
                self.build_root = Some(std::path::absolute(value()?)?.components().as_path().display().to_string())
            }
            "--short-circuit" => self.short_circuits = true,
            "--build-in-place" => self.builds_in_place = true,
            "--nobuild" => self.only_parses = true,
            "--nodeps" => self.dropped.push(Work::CheckDependencies),
            "--nocheck" => self.dropped.push(Work::Step(Stage::Check)),
            "--noprep" => self.dropped.extend([Work::MakeDirectories, Work::Step(Stage::Prep)]),
            "--noclean" => self.dropped.extend([Work::Step(Stage::Clean), Work::RemoveDirectories]),
            "--clean" => self.added.push(Work::RemoveDirectories),
            "--rmsource" => self.added.push(Work::RemoveSources),
            "--rmspec" => self.added.push(Work::RemoveSpec),
            _ => {
                let [b'-', origin, stage] = *flag.as_bytes() else { return Ok(false) };
                let Some(origin) = Origin::of_letter(origin).filter(|_| b"abcdfilprs".contains(&stage)) else {
                    return Ok(false);
                };
                self.goal = Some((origin, stage.into()));
            }
        }
        Ok(true)
    }

    fn work(&self, goal: char) -> BTreeSet<Work> {
        use Work::{Binaries, CheckDependencies, ListFiles, MakeDirectories, RemoveDirectories, Source, Step};
        // Each goal includes those before it, unless it is short-circuited.
        let ladder: [(char, &[Work]); 6] = [
            ('p', &[CheckDependencies, MakeDirectories, Step(Stage::Prep)]),
            ('f', &[CheckDependencies, Step(Stage::GenerateBuildRequires), Step(Stage::Conf)]),
            ('c', &[Step(Stage::Build)]),
            ('i', &[Step(Stage::Install), Step(Stage::Check), ListFiles]),
            ('b', &[ListFiles, Binaries, Step(Stage::Clean)]),
            ('a', &[Source]),
        ];
        let mut work = BTreeSet::from_iter(self.added.iter().copied());
        let is_short = self.short_circuits && goal != 'a';
        match ladder.iter().position(|rung| rung.0 == goal) {
            Some(top) => work.extend(ladder[if is_short { top } else { 0 }..=top].iter().flat_map(|rung| rung.1)),
            None if goal == 'l' => work.extend([ListFiles]),
            None if goal == 's' => work.extend([Source]),
            None => {
                work.extend(if is_short { &[] } else { ladder[0].1 });
                work.extend([CheckDependencies, Step(Stage::GenerateBuildRequires)]);
                work.extend((goal == 'r').then_some(Source));
            }
        }
        if is_short {
            work.remove(&MakeDirectories);
        } else if work.contains(&Binaries) {
            work.insert(RemoveDirectories);
        }
        if self.builds_in_place {
            work.retain(|work| !matches!(work, Step(Stage::Prep) | RemoveDirectories));
        }
        work.retain(|work| !self.dropped.contains(work));
        work
    }
}

pub fn run(words: &[String]) -> Result<u8> {
    let mut own = Flags::default();
    let Some(common) = flags::parse(words, HELP, |flag, value| own.take(flag, value))? else { return Ok(0) };
    let engine = common.engine()?;
    if common.evaluate(&engine)? && own.goal.is_none() {
        return Ok(0);
    }
    let goal =
        own.goal.or((!own.added.is_empty()).then_some((Origin::Spec, ' '))).filter(|_| !common.operands.is_empty());
    let (origin, goal) =
        goal.ok_or_else(|| bad_input!("give a stage, such as -ba, and a file").help("--help lists the options"))?;
    let work = if goal == ' ' { own.added.iter().copied().collect() } else { own.work(goal) };
    setup::while_building(&engine, || {
        for operand in &common.operands {
            let source = SpecSource::open(&engine, origin, operand)?;
            let requests = common.requests(own.build_root.clone());
            for (index, mut request) in requests.iter().cloned().enumerate() {
                request.settings.extend(source.settings.iter().cloned());
                let mut work = work.clone();
                work.retain(|work| {
                    index + 1 == requests.len() || !matches!(work, Work::RemoveSources | Work::RemoveSpec)
                });
                if !build(&engine, &source, &request, &own, work)? {
                    return Ok(UNMET_DEPENDENCIES);
                }
            }
        }
        Ok(0)
    })
}

/// False if BuildRequires are not met.
fn build(
    engine: &Arc<Engine>,
    source: &SpecSource,
    request: &Request,
    flags: &Flags,
    mut work: BTreeSet<Work>,
) -> Result<bool> {
    let recipe = Recipe::read(engine, &source.spec, request, Purpose::Build)?;
    if flags.only_parses {
        return Ok(true);
    }
    // -br needs the sources only to ask them for dependencies.
    let stops_early =
        work.contains(&Work::Step(Stage::GenerateBuildRequires)) && !work.contains(&Work::Step(Stage::Conf));
    let generates = recipe.spec.steps.contains_key(&Stage::GenerateBuildRequires);
    if stops_early && !generates && work.contains(&Work::Source) {
        work.retain(|work| !matches!(work, Work::MakeDirectories | Work::Step(_)));
    }
    let runs_steps = work.iter().any(|work| matches!(work, Work::Step(stage) if *stage < Stage::Check));
    if runs_steps || work.contains(&Work::Binaries) {
        recipe.spec.check_target()?;
    }
    let are_met = |recipe: &Recipe, only_generated| {
        let unmet = if work.contains(&Work::CheckDependencies) {
            recipe.unmet_build_dependencies(only_generated, &[])?
        } else {
            None
        };
        Ok::<_, hoist_model::Error>(unmet.inspect(super::report).is_none())
    };
    if !are_met(&recipe, false)? {
        return Ok(false);
    }

    let mut build = Build::new(recipe)?;
    if work.contains(&Work::MakeDirectories) {
        build.make_directories()?;
    }
    if flags.builds_in_place {
        build.link_sources(&std::env::current_dir()?)?;
    }
    if runs_steps {
        let ahead = work.contains(&Work::Binaries).then(|| outputs::compression(&build, "binary")).transpose()?;
        build.gather_sources(work.contains(&Work::Step(Stage::Prep)), ahead)?;
    }
    for stage in [Stage::Prep, Stage::GenerateBuildRequires, Stage::Conf, Stage::Build, Stage::Install] {
        if work.contains(&Work::Step(stage)) {
            build.run(stage)?;
        }
        let has_generated = stage == Stage::GenerateBuildRequires && generates && work.contains(&Work::Step(stage));
        // With --nodeps, -br cannot know that the list is complete, so it too asks for another round.
        if has_generated && (!are_met(&build.recipe, true)? || stops_early && !work.contains(&Work::CheckDependencies))
        {
            return outputs::write_build_requirements(engine, &build).map(|()| false);
        }
    }
    if work.contains(&Work::ListFiles) {
        build.read_generated_parts()?;
    }
    if work.contains(&Work::Step(Stage::Check)) {
        build.run(Stage::Check)?;
    }
    package(engine, &build, source, &work, runs_steps)?;
    if work.contains(&Work::Step(Stage::Clean)) {
        build.run(Stage::Clean)?;
    }
    clear_up(&build, &work).map(|()| true)
}

fn package(engine: &Engine, build: &Build, source: &SpecSource, work: &BTreeSet<Work>, ran_steps: bool) -> Result<()> {
    let mut binaries = if work.contains(&Work::ListFiles) { build.packages()? } else { Vec::new() };
    let mut cookie = source.cookie.clone();
    let mut staged = Vec::new();
    if work.contains(&Work::Source) {
        let mut package = build.source_package(true)?;
        let own = format!("{} {}", package.field(Field::BuildHost), package.build_time.unwrap_or(0));
        package.fields.insert(Field::Cookie, cookie.insert(own).clone());
        staged.extend(outputs::stage(engine, build, &[package])?);
    }
    if work.contains(&Work::Binaries) {
        for package in &mut binaries {
            package.fields.extend(cookie.clone().map(|cookie| (Field::Cookie, cookie)));
            // No rpm provides this, so a package that was not built from its sources is not installed by mistake.
            package.dependencies.extend((!ran_steps).then(|| Dependency::rpm_feature("ShortCircuited", "4.9.0-1")));
        }
        staged.extend(outputs::stage(engine, build, &binaries)?);
    }
    outputs::publish(engine, staged)
}

fn clear_up(build: &Build, work: &BTreeSet<Work>) -> Result<()> {
    build.discard_log();
    if work.contains(&Work::RemoveDirectories) {
        build.remove_directories()?;
    }
    let spec = &build.recipe.spec;
    let sources = spec.sources().into_iter().filter(|source| !source.is_omitted && work.contains(&Work::RemoveSources));
    let paths =
        sources.map(|source| source.path.into()).chain(work.contains(&Work::RemoveSpec).then(|| spec.path.clone()));
    Ok(paths.filter(|path: &std::path::PathBuf| path.is_file()).try_for_each(fs_err::remove_file)?)
}
