//! `hoist show`

use std::collections::BTreeMap;
use std::fmt::Write;

use clap::Args;
use hoist_engine::fetch;
use hoist_engine::sandbox::BUILD_DIRECTORY;
use hoist_model::{Dependency, Field, Package, Relation, Result};
use hoist_recipes::Distributions;
use hoist_recipes::download::{Download, manifest::Item};
use hoist_recipes::spec::{Need, Purpose, Recipe};
use hoist_spec::Subpackage;
use serde::Serialize;

use super::build::{Blocks, Naming};
use super::input::{self, Input, Kind};
use crate::cli::{Reading, Shared};
use crate::console::{Console, Style};
use crate::diagnostics::without_secrets;
use crate::setup;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// A spec, a block (DIR or DIR@VERSION), spack:SPEC, a spack.lock, a vendor download or a finished package
    input: String,
    /// The distribution [default: none in particular]
    #[arg(long = "for", value_name = "DISTRIBUTION")]
    distribution: Option<String>,
    /// The CPU architecture [default: this machine's]
    #[arg(long)]
    arch: Option<String>,
    /// Prefer the Spack packages that this module tree holds [default: the site file's]
    #[arg(long, value_name = "DIR")]
    tree: Option<std::path::PathBuf>,
    /// Do not download an INPUT that is a URL
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    blocks: Blocks,
}

#[derive(Default, Serialize)]
struct Plan {
    packages: Vec<PackagePlan>,
    /// Declared, but with no `%files` section.
    not_built: Vec<String>,
    sources: Vec<SourcePlan>,
    build_requires: Vec<String>,
    build_conflicts: Vec<String>,
    steps: Vec<StepPlan>,
}

#[derive(Serialize)]
struct PackagePlan {
    name: String,
    epoch: Option<u32>,
    version: String,
    release: String,
    arch: String,
    summary: String,
    description: String,
    license: String,
    #[serde(flatten)]
    dependencies: BTreeMap<&'static str, Vec<String>>,
    scriptlets: Vec<StepPlan>,
    files: Vec<String>,
}

#[derive(Serialize)]
struct SourcePlan {
    tag: String,
    name: String,
    origin: String,
    used: bool,
}

#[derive(Serialize)]
struct StepPlan {
    name: String,
    script: String,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let mut site = Site::read(shared.site.as_deref())?;
    let known = Distributions::with(std::mem::take(&mut site.distributions))?;
    let distribution =
        arguments.distribution.as_ref().map_or_else(|| Ok(Distributions::upstream()), |name| known.get(name))?;
    let request = input::request(&arguments.reading, &known, &distribution, arguments.arch.as_deref())?;
    let reporter = Console::new(if shared.quiet { Style::Quiet } else { Style::Lines }).reporter();
    let fetch =
        fetch::Policy { offline: arguments.offline, record: setup::checksum_record().ok(), ..Default::default() };
    let engine = setup::engine(shared, &arguments.reading.confining, &site, None, fetch, reporter)?;
    let input = Input::open(&engine, &arguments.input, &arguments.reading.sources)?;
    let (arches, naming) = (Vec::from_iter(request.arch.clone()), &arguments.naming);
    let plan = match input.kind {
        Kind::Spec => {
            let recipe = Recipe::read(&engine, &input.path, &request, Purpose::Query)?;
            recipe.check_buildable().unwrap_or_else(|problem| engine.reporter.warn(&problem));
            plan(&recipe)?
        }
        Kind::Block => {
            return super::show_block::run(
                &input,
                &arguments.blocks.selection(&arches, &arguments.reading)?,
                &engine.reporter,
                shared.json,
            );
        }
        Kind::Spack => {
            let cpu = arguments.blocks.selection(&arches, &arguments.reading)?.cpu;
            let tree = site.tree(arguments.tree.as_deref()).ok();
            let resolve = || super::show_spack::resolve(&engine, &input, &arguments.blocks, &cpu, tree.as_ref());
            return super::show_spack::print(&setup::while_reading(&engine, || Ok(resolve()?.1))?, shared.json);
        }
        Kind::Download => setup::while_reading(&engine, || {
            let imported = engine.import(&input.path, &input.name, None)?;
            let download =
                Download::new(&engine, imported, &input.name, &naming.overrides(&arches)?, &site.knowledge())?;
            engine.reporter.note(&download.identity.to_string());
            Ok(of_packages(download.packages(&naming.placement(&distribution, false))?.0))
        })?,
        Kind::Finished => setup::while_reading(&engine, || {
            Ok(of_packages(vec![engine.import(&input.path, &input.name, None)?.package]))
        })?,
        Kind::Manifest => of_manifest(&naming.choose(&engine, &input, &arches)?.1),
    };
    if shared.json { setup::print_json(&plan) } else { setup::print(&as_text(&plan)) }
}

fn of_packages(packages: Vec<Package>) -> Plan {
    let describe = |package: Package| {
        let files =
            package.tree.iter().filter(|(_, entry)| !entry.is_directory()).map(|(path, _)| path.clone()).collect();
        package_plan(package, files, &without_secrets)
    };
    Plan { packages: packages.into_iter().map(describe).collect(), ..Plan::default() }
}

/// Its archives stay unopened, so each stands for the packages that it will give.
fn of_manifest(items: &[Item]) -> Plan {
    let source = |item: &Item| SourcePlan {
        tag: "archive".into(),
        name: item.relative_path.clone(),
        origin: item.relative_path.clone(),
        used: true,
    };
    Plan { sources: items.iter().map(source).collect(), ..of_packages(items.iter().map(Item::outline).collect()) }
}

fn texts<'a>(dependencies: impl Iterator<Item = &'a Dependency>) -> Vec<String> {
    let mut texts: Vec<_> = dependencies.map(ToString::to_string).collect();
    texts.dedup();
    texts
}

fn plan(recipe: &Recipe) -> Result<Plan> {
    let spec = &recipe.spec;
    // A query's directory has a name of its own, which would mean nothing to the reader.
    let tidy = |text: &str| {
        without_secrets(&text.trim().replace(&*recipe.sandbox_directory().to_string_lossy(), BUILD_DIRECTORY))
    };
    let (built, not_built): (Vec<_>, Vec<_>) =
        spec.packages()?.into_iter().partition(|declared| declared.files.is_some());
    let source = spec.source_package()?;
    let describe_source = |(source, need): (hoist_spec::Source, Need)| SourcePlan {
        tag: format!("{}{}", source.kind.tag(), source.number),
        origin: fetch::redact(&source.origin),
        name: source.file_name,
        used: need != Need::No,
    };
    Ok(Plan {
        packages: built
            .into_iter()
            .map(|declared| package_plan(declared.package.clone(), file_lines(&declared, &tidy), &tidy))
            .collect(),
        not_built: not_built.into_iter().map(|declared| declared.package.name).collect(),
        sources: recipe.source_needs()?.declared.into_iter().map(describe_source).collect(),
        build_requires: texts(source.related(Relation::Requires)),
        build_conflicts: texts(source.related(Relation::Conflicts)),
        steps: spec
            .steps
            .iter()
            .map(|(stage, step)| StepPlan { name: stage.name().into(), script: tidy(&step.script()) })
            .collect(),
    })
}

fn file_lines(Subpackage { files, .. }: &Subpackage, tidy: &dyn Fn(&str) -> String) -> Vec<String> {
    let manifests =
        files.iter().flat_map(|files| &files.manifests).map(|name| tidy(&format!("(those listed in {name})")));
    let lines = files.iter().flat_map(|files| &files.lines).map(|line| tidy(&line.text));
    lines.filter(|line| !line.is_empty()).chain(manifests).collect()
}

fn package_plan(package: Package, files: Vec<String>, tidy: &dyn Fn(&str) -> String) -> PackagePlan {
    let scripts = package.scripts.iter().map(|(hook, script)| (hook.name().to_owned(), script));
    let triggers = package
        .triggers
        .iter()
        .map(|trigger| (format!("trigger on {}", texts(trigger.conditions.iter()).join(", ")), &trigger.script));
    let scriptlet = |(name, script): (String, &hoist_model::Script)| StepPlan {
        name,
        script: tidy(&format!("#!{}\n{}", script.interpreter.join(" "), script.body)),
    };
    PackagePlan {
        summary: package.field(Field::Summary).to_owned(),
        description: package.field(Field::Description).to_owned(),
        license: package.field(Field::License).to_owned(),
        dependencies: Relation::ALL
            .into_iter()
            .map(|relation| (relation.name(), texts(package.related(relation))))
            .collect(),
        scriptlets: scripts.chain(triggers).map(scriptlet).collect(),
        files,
        name: package.name,
        epoch: package.epoch,
        version: package.version,
        release: package.release,
        arch: package.arch,
    }
}

fn as_text(plan: &Plan) -> String {
    let mut text = String::new();
    let mut section = |heading: &str, rows: Vec<(&str, Vec<String>)>| {
        let _ = writeln!(text, "{}{heading}", if text.is_empty() { "" } else { "\n" });
        for (label, values) in rows {
            for (index, value) in values.iter().enumerate() {
                let _ =
                    writeln!(text, "{}", format!("  {:<12} {value}", if index == 0 { label } else { "" }).trim_end());
            }
        }
    };
    fn script(step: &StepPlan) -> (&str, Vec<String>) {
        (&step.name, step.script.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect())
    }
    for package in &plan.packages {
        let epoch = package.epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
        let mut rows = vec![("summary", vec![package.summary.clone()]), ("license", vec![package.license.clone()])];
        rows.extend(Relation::ALL.map(|relation| (relation.name(), package.dependencies[relation.name()].clone())));
        rows.extend(package.scriptlets.iter().map(script).chain([("files", package.files.clone())]));
        section(
            &format!("Package {} {epoch}{}-{} for {}", package.name, package.version, package.release, package.arch),
            rows,
        );
    }
    for name in &plan.not_built {
        section(&format!("Package {name} is not built, since it has no %files section"), Vec::new());
    }
    let unused = |source: &SourcePlan| if source.used { "" } else { "  (not used for this target)" };
    let mut rows: Vec<_> = plan
        .sources
        .iter()
        .map(|source| (source.tag.as_str(), vec![format!("{}{}", source.origin, unused(source))]))
        .collect();
    rows.extend([("requires", plan.build_requires.clone()), ("conflicts", plan.build_conflicts.clone())]);
    rows.extend(plan.steps.iter().map(script));
    if rows.iter().any(|row| !row.1.is_empty()) {
        section("Build", rows);
    }
    text
}
