//! `hoist build`

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::{Args, ValueEnum};
use hoist_engine::publish::RpmSettings;
use hoist_engine::scratch::FinishedFile;
use hoist_engine::{Engine, fetch};
use hoist_formats::rpm;
use hoist_gpu::knowledge::Knowledge;
use hoist_model::{Compression, Distribution, Package, Result, bad_input, check_interrupt};
use hoist_recipes::Distributions;
use hoist_recipes::spec::{Build, Purpose, Recipe, Request, StepOutput};
use hoist_spec::Stage;

use super::input::{self, Input};
use crate::cli::{Reading, Shared};
use crate::console::{self, Console, Style};
use crate::setup;
use crate::signing::Signing;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// Specs or source RPMs
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where packages go
    #[arg(short, long, value_name = "DIR", default_value = "dist")]
    output: PathBuf,
    /// What to write
    #[arg(long, value_name = "FORMAT", value_delimiter = ',', default_value = "rpm", ignore_case = true)]
    to: Vec<Format>,
    /// Distributions: el8, el9, el10, fedora, sles15, mageia, debian12, ubuntu22.04, ubuntu24.04 [default: none in particular]
    #[arg(long = "for", value_name = "DISTRIBUTION", value_delimiter = ',')]
    distributions: Vec<String>,
    /// CPU architectures [default: this machine's]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<String>,
    /// fast, default, small, or CODEC:LEVEL with zstd, gzip, xz, bzip2, lzma or none
    #[arg(long, value_name = "HOW")]
    compress: Option<Compression>,
    /// Download nothing
    #[arg(long)]
    offline: bool,
    /// Download again, and accept a source that has changed since its first download
    #[arg(long)]
    accept_changed: bool,
    /// Allow a package whose binaries are all for another CPU, such as a sysroot
    #[arg(long)]
    allow_foreign_binaries: bool,
    /// Do not check BuildRequires
    #[arg(long)]
    nodeps: bool,
    /// Do not run %check
    #[arg(long)]
    nocheck: bool,
    /// List the packages that the recipes declare, and build nothing
    #[arg(long)]
    dry_run: bool,
    /// Show the steps' output as they run
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Rpm,
    /// The source RPM
    Srpm,
}

/// A package that is whole, but not yet under its name.
struct Output {
    name: String,
    version: String,
    arch: String,
    distribution: String,
    /// Which input it came from.
    input: usize,
    path: PathBuf,
    /// None in a dry run.
    file: Option<FinishedFile>,
}

struct Run<'a> {
    arguments: &'a Arguments,
    engine: Arc<Engine>,
    knowledge: Knowledge,
    outputs: Vec<Output>,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let (started, mut site) = (Instant::now(), Site::read(shared.site.as_deref())?);
    let known = Distributions::with(std::mem::take(&mut site.distributions))?;
    let mut distributions = arguments.distributions.iter().map(|name| known.get(name)).collect::<Result<Vec<_>>>()?;
    if distributions.is_empty() {
        distributions.push(Distributions::upstream());
    }
    let arches: Vec<_> = arguments
        .arch
        .iter()
        .map(|arch| Some(arch.as_str()))
        .chain(arguments.arch.is_empty().then_some(None))
        .collect();
    let mut targets = Vec::new();
    for (distribution, &arch) in
        distributions.iter().flat_map(|distribution| arches.iter().map(move |arch| (distribution, arch)))
    {
        let output = if arguments.verbose { StepOutput::Streamed } else { StepOutput::Logged };
        targets.push((
            distribution,
            Request { output, ..input::request(&arguments.reading, &known, distribution, arch)? },
        ));
    }

    let console = Console::new(match (shared.quiet, arguments.verbose) {
        (true, _) => Style::Quiet,
        (_, true) => Style::Lines,
        _ => Style::Progress,
    });
    let fetch = fetch::Policy {
        offline: arguments.offline,
        record: Some(setup::checksum_record()?),
        accept_changed: arguments.accept_changed,
    };
    let engine = setup::engine(
        shared,
        &arguments.reading.confining,
        &site,
        Some(&arguments.signing).filter(|_| !arguments.dry_run),
        fetch,
        console.reporter(),
    )?;
    let mut run = Run { arguments, engine: engine.clone(), knowledge: site.knowledge(), outputs: Vec::new() };
    setup::while_building(&engine, || {
        for (index, path) in arguments.inputs.iter().enumerate() {
            let input = Input::open(&engine, path)?;
            targets.iter().try_for_each(|(distribution, request)| run.build(index, &input, distribution, request))?;
        }
        Ok(())
    })?;
    let published = publish(run.outputs)?;
    report(&published, &console, started, shared)
}

impl Run<'_> {
    fn build(&mut self, index: usize, input: &Input, distribution: &Distribution, request: &Request) -> Result<()> {
        let arguments = self.arguments;
        let recipe = Recipe::read(
            &self.engine,
            &input.spec,
            request,
            if arguments.dry_run { Purpose::Query } else { Purpose::Build },
        )?;
        recipe.check_buildable()?;
        let compression = arguments.compress.or(distribution.compress).unwrap_or(Compression::DEFAULT);
        let (wants_binaries, wants_source) =
            (arguments.to.contains(&Format::Rpm), arguments.to.contains(&Format::Srpm));
        let mut packages = Vec::new();
        if arguments.dry_run {
            packages.extend(
                recipe
                    .spec
                    .packages()?
                    .into_iter()
                    .filter(|declared| wants_binaries && declared.files.is_some())
                    .map(|declared| declared.package),
            );
            packages.extend(wants_source.then(|| recipe.spec.source_package()).transpose()?);
            self.add(index, distribution, &packages, Vec::new());
            return Ok(());
        }

        let mut build = Build::new(recipe)?;
        if wants_binaries {
            self.run_steps(&mut build, compression)?;
            packages = build.packages()?;
            self.apply_defaults(&mut packages, distribution)
                .map_err(|error| error.at(&build.recipe.spec.main().location))?;
            if packages.is_empty() {
                let error = bad_input!("the spec has no %files section, so there is no package to write");
                return Err(error.at(&build.recipe.spec.main().location).help("add one; it may be empty"));
            }
        }
        packages.extend(wants_source.then(|| build.source_package(true)).transpose()?);
        build.make_room(&packages)?;
        let files = self.engine.stage_rpms(&packages, &arguments.output, RpmSettings::new(compression))?;
        if wants_binaries {
            build.run(Stage::Clean)?;
        }
        build.discard_log();
        self.add(index, distribution, &packages, files);
        Ok(())
    }

    fn run_steps(&self, build: &mut Build, compression: Compression) -> Result<()> {
        let check_needs = |build: &Build, only_generated| match self.arguments.nodeps {
            true => Ok(()),
            false => build.recipe.unmet_build_dependencies(only_generated)?.map_or(Ok(()), Err),
        };
        check_needs(build, false)?;
        build.make_directories()?;
        build.gather_sources(true, Some(compression))?;
        build.run(Stage::Prep)?;
        build.run(Stage::GenerateBuildRequires)?;
        check_needs(build, true)?;
        [Stage::Conf, Stage::Build, Stage::Install].into_iter().try_for_each(|stage| build.run(stage))?;
        build.read_generated_parts()?;
        if self.arguments.nocheck { Ok(()) } else { build.run(Stage::Check) }
    }

    /// What holds for every package, whatever its recipe.
    fn apply_defaults(&self, packages: &mut [Package], distribution: &Distribution) -> Result<()> {
        if !self.arguments.allow_foreign_binaries {
            packages.iter().try_for_each(hoist_gpu::cpu::check)?;
        }
        hoist_gpu::glibc::check(packages, distribution)?;
        self.knowledge.driver.apply(packages, &self.engine.reporter)
    }

    fn add(&mut self, input: usize, distribution: &Distribution, packages: &[Package], files: Vec<FinishedFile>) {
        let mut files = files.into_iter();
        self.outputs.extend(packages.iter().map(|package| Output {
            name: package.name.clone(),
            version: package.version.clone(),
            arch: if package.source.is_some() { "src".into() } else { package.arch.clone() },
            distribution: distribution.name.clone(),
            input,
            path: self.arguments.output.join(rpm::file_name(package)),
            file: files.next(),
        }));
    }
}

/// Gives each file its name, now that all are whole. Each comes back with its size.
fn publish(mut outputs: Vec<Output>) -> Result<Vec<(Output, Option<u64>)>> {
    // Each CPU's build makes the same noarch and source packages.
    let mut seen = BTreeSet::new();
    outputs.retain(|output| seen.insert((output.input, output.distribution.clone(), output.path.clone())));
    let clash = |outputs: &[Output]| {
        let mut paths = BTreeSet::new();
        outputs.iter().find(|output| !paths.insert(&output.path)).map(|output| output.path.clone())
    };
    // Without %{?dist} in the release, distributions need a directory each.
    if clash(&outputs).is_some() {
        for output in &mut outputs {
            output.path =
                output.path.with_file_name(&output.distribution).join(output.path.file_name().unwrap_or_default());
        }
    }
    if let Some(path) = clash(&outputs) {
        return Err(
            bad_input!("two inputs would both write {}", path.display()).help("build them into different directories")
        );
    }
    check_interrupt()?;
    let publish = |mut output: Output| {
        let size = output.file.as_ref().map(|file| file.size);
        output.file.take().map_or(Ok(()), |file| file.publish(&output.path)).map(|()| (output, size))
    };
    outputs.into_iter().map(publish).collect()
}

fn report(published: &[(Output, Option<u64>)], console: &Console, started: Instant, shared: &Shared) -> Result<()> {
    let phases = console.phase_times();
    if !shared.quiet && published.iter().all(|(_, size)| size.is_some()) {
        let mut summary = String::new();
        for (output, size) in published {
            let _ = writeln!(summary, "{:>10}  {}", console::size(size.unwrap_or(0)), output.path.display());
        }
        let times: Vec<_> =
            phases.iter().map(|(phase, time)| format!("{} {:.1} s", phase.name(), time.as_secs_f64())).collect();
        let plural = if published.len() == 1 { "" } else { "s" };
        eprintln!(
            "Built {} package{plural} in {:.1} s ({})\n{}",
            published.len(),
            started.elapsed().as_secs_f64(),
            times.join(", "),
            summary.trim_end()
        );
    }
    if shared.json {
        let describe = |(output, size): &(Output, Option<u64>)| {
            let Output { name, version, arch, distribution, path, .. } = output;
            serde_json::json!({"name": name, "version": version, "arch": arch, "for": distribution, "path": path.to_string_lossy(), "size": size})
        };
        let seconds: serde_json::Map<_, _> =
            phases.iter().map(|(phase, time)| (phase.name().to_owned(), time.as_secs_f64().into())).collect();
        return setup::print(&format!(
            "{:#}\n",
            serde_json::json!({"packages": Vec::from_iter(published.iter().map(describe)), "seconds": seconds})
        ));
    }
    // On a terminal, the summary has just listed them.
    let is_repeat = !shared.quiet
        && std::io::IsTerminal::is_terminal(&std::io::stdout())
        && published.iter().all(|(_, size)| size.is_some());
    setup::print(
        &published
            .iter()
            .filter(|_| !is_repeat)
            .map(|(output, _)| format!("{}\n", output.path.display()))
            .collect::<String>(),
    )
}
