//! Gives a run's outputs their names once all are whole, and reports them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use hoist_engine::fetch::Algorithm;
use hoist_engine::modules::ModuleTree;
use hoist_engine::scratch::{self, FinishedFile, StagedDirectory};
use hoist_formats::sbom;

use hoist_model::{Module, Result, bad_input, check_interrupt};
use serde_json::json;

use super::nodes::Verdict;
use super::{Arguments, Format, Lineage};
use crate::cli::Shared;
use crate::console;
use crate::setup;

pub enum Staged {
    File(FinishedFile),
    Directory(StagedDirectory),
    Module(ModuleTree, Box<Module>, StagedDirectory),
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Output {
    pub name: String,
    pub version: String,
    pub arch: String,
    pub license: String,
    pub format: Format,
    pub distribution: String,
    pub lineage: Lineage,
    /// For a module, its modulefile.
    pub path: PathBuf,
    pub size: Option<u64>,
    /// Whole, but not yet under its name. `None` in a dry run.
    #[serde(skip)]
    pub staged: Option<Staged>,
}

impl Output {
    pub fn of_module(tree: &ModuleTree, module: Module, staged: Option<StagedDirectory>, lineage: Lineage) -> Self {
        let Module { id, cpu: arch, license, .. } = module.clone();
        let (path, staged) =
            (tree.modulefile(&id), staged.map(|staged| Staged::Module(tree.clone(), Box::new(module), staged)));
        Self {
            name: id.name,
            version: id.version,
            arch,
            license,
            format: Format::Module,
            distribution: String::new(),
            lineage,
            path,
            size: None,
            staged,
        }
    }

    /// A copy of one that is published.
    pub fn description(&self) -> Self {
        let Self { name, version, arch, license, format, distribution, lineage, path, size, .. } = self;
        let [name, version, arch, license, distribution] =
            [name, version, arch, license, distribution].map(String::clone);
        Self {
            name,
            version,
            arch,
            license,
            format: *format,
            distribution,
            lineage: lineage.clone(),
            path: path.clone(),
            size: *size,
            staged: None,
        }
    }

    pub fn prefix(&self, tree: &ModuleTree) -> Option<PathBuf> {
        let id = hoist_model::ModuleName { name: self.name.clone(), version: self.version.clone() };
        (self.format == Format::Module).then(|| tree.prefix(&id, &self.arch))
    }

    pub fn is_debug(&self) -> bool {
        ["-debuginfo", "-debugsource", "-dbgsym"].iter().any(|ending| self.name.ends_with(ending))
    }

    /// One modulefile serves all CPUs.
    fn place(&self) -> (PathBuf, String) {
        (self.path.clone(), if self.format == Format::Module { self.arch.clone() } else { String::new() })
    }
}

pub fn publish(mut outputs: Vec<Output>, arguments: &Arguments) -> Result<Vec<Output>> {
    // Each CPU's build makes the same noarch and source packages.
    let mut seen = BTreeSet::new();
    outputs.retain(|output| seen.insert((output.lineage.input, output.distribution.clone(), output.place())));
    let clash = |outputs: &[Output]| {
        let mut places = BTreeSet::new();
        outputs.iter().find(|output| !places.insert(output.place())).map(|output| output.path.clone())
    };
    // Without %{?dist} in the release, distributions need a directory each.
    if arguments.by_distribution || clash(&outputs).is_some() {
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
    for output in &mut outputs {
        match output.staged.take() {
            Some(Staged::File(file)) => {
                output.size = Some(file.size);
                file.publish(&output.path)?;
            }
            Some(Staged::Directory(directory)) => {
                let blobs = fs_err::read_dir(directory.path().join("blobs/sha256"))?.flatten();
                output.size = Some(blobs.filter_map(|blob| Some(blob.metadata().ok()?.len())).sum());
                directory.publish(&output.path)?;
            }
            Some(Staged::Module(tree, module, prefix)) => tree.install(&module, prefix)?,
            None => {}
        }
    }
    Ok(outputs)
}

/// Gives its path, if one is asked for.
pub fn write_bill(outputs: &[Output], arguments: &Arguments) -> Result<Option<PathBuf>> {
    let Some(first) = outputs.first().filter(|_| arguments.writing.sbom && !arguments.dry_run) else { return Ok(None) };
    let component = |output: &Output| {
        let file = Some(&output.path).filter(|path| output.format != Format::Module && path.is_file());
        let kept = if output.format == Format::Module { 2 } else { 1 };
        Ok(sbom::Component {
            name: output.name.clone(),
            version: output.version.clone(),
            arch: output.arch.clone(),
            license: output.license.clone(),
            format: output.format.name(),
            file: PathBuf::from_iter(output.path.iter().skip(output.path.iter().count().saturating_sub(kept)))
                .display()
                .to_string(),
            sha256: file.map(|path| Algorithm::Sha256.of_file(path, &Default::default())).transpose()?,
            sources: output.lineage.sources.clone(),
        })
    };
    let text = format!("{:#}\n", sbom::document(&outputs.iter().map(component).collect::<Result<Vec<_>>>()?));
    let path = arguments.output.join(format!("{}-{}.cdx.json", first.name, first.version));
    scratch::write_whole(&path, text.as_bytes()).map(|()| Some(path))
}

pub struct Report<'a> {
    pub outputs: &'a [Output],
    /// Those that this run wrote.
    pub built: &'a [Output],
    pub sbom: Option<PathBuf>,
    pub suggestions: Vec<serde_json::Value>,
    pub verdicts: &'a [Verdict],
    /// For each phase.
    pub seconds: Vec<(String, f64)>,
    pub jobs: Option<&'a [serde_json::Value]>,
}

impl Report<'_> {
    pub fn print(&self, started: Instant, shared: &Shared) -> Result<()> {
        let Self { outputs, built, sbom, suggestions, verdicts, seconds, jobs } = self;
        let has_summary = !shared.quiet && !built.is_empty() && built.iter().any(|output| output.size.is_some());
        if has_summary {
            let times: Vec<_> = seconds.iter().map(|(phase, time)| format!("{phase} {time:.1} s")).collect();
            let plural = if built.len() == 1 { "" } else { "s" };
            let mut summary = format!(
                "Built {} package{plural} in {:.1} s ({})",
                built.len(),
                started.elapsed().as_secs_f64(),
                times.join(", ")
            );
            for output in *built {
                let cpu = if output.format == Format::Module { format!(" ({})", output.arch) } else { String::new() };
                let _ = write!(
                    summary,
                    "\n{:>10}  {}{cpu}",
                    console::size(output.size.unwrap_or(0)),
                    output.path.display()
                );
            }
            eprintln!("{summary}");
        }
        for verdict in verdicts.iter().filter(|verdict| !shared.quiet || verdict.failure.is_some()) {
            eprint!("\n{}", setup::printable(&verdict.text));
        }
        if shared.json {
            let describe = |Output { name, version, arch, distribution, path, size, format, .. }: &Output| json!({"name": name, "version": version, "arch": arch, "for": distribution, "format": format.name(), "path": path, "size": size});
            let seconds: serde_json::Map<_, _> =
                seconds.iter().map(|(phase, time)| (phase.clone(), (*time).into())).collect();
            let (packages, checks) = (
                Vec::from_iter(outputs.iter().map(describe)),
                Vec::from_iter(verdicts.iter().map(|verdict| &verdict.json)),
            );
            return setup::print_json(
                &json!({"packages": packages, "sbom": sbom, "suggests": suggestions, "checks": checks, "seconds": seconds, "jobs": jobs}),
            );
        }
        // On a terminal, the summary has just listed them.
        let is_repeat = (has_summary || built.is_empty() && outputs.iter().any(|output| output.size.is_some()))
            && std::io::stdout().is_terminal();
        let mut paths: Vec<_> = outputs.iter().filter(|_| !is_repeat).map(|output| &output.path).chain(sbom).collect();
        paths.dedup();
        setup::print(&String::from_iter(paths.iter().map(|path| format!("{}\n", path.display()))))
    }
}
