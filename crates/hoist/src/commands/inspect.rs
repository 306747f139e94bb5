//! `hoist inspect`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use hoist_engine::Engine;
use hoist_engine::import::Shape;
use hoist_gpu::code::{Form, GpuCode, Place, Target};
use hoist_gpu::facts::{Depth, Facts};
use hoist_gpu::knowledge::Knowledge;
use hoist_gpu::release::Release;
use hoist_gpu::summary::Summary;
use hoist_model::{Result, bad_input};
use serde::Serialize;

use crate::cli::Shared;
use crate::setup;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// Binaries, directories, wheels, archives, installers or packages
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// List the binaries that have nothing to do with CUDA too
    #[arg(short, long)]
    all: bool,
}

/// How many entries there are for each target.
#[derive(Default, Serialize)]
struct Counts {
    containers: u64,
    sass: BTreeMap<Target, u64>,
    ptx: BTreeMap<Target, u64>,
    lto: BTreeMap<Target, u64>,
}

impl Counts {
    fn of(code: &GpuCode, is_wanted: impl Fn(Place) -> bool) -> Self {
        let containers = code.0.iter().filter(|(container, _)| is_wanted(container.place)).map(|pair| pair.1).sum();
        let mut counts = Self { containers, ..Self::default() };
        for (_, image, count) in code.images().filter(|row| is_wanted(row.0.place)) {
            let table = match image.form {
                Form::Sass => &mut counts.sass,
                Form::Ptx { .. } => &mut counts.ptx,
                Form::Lto => &mut counts.lto,
                Form::Unknown { .. } => continue,
            };
            *table.entry(image.target).or_default() += count;
        }
        counts
    }
}

#[derive(Serialize)]
struct GpuListing {
    #[serde(flatten)]
    all: Counts,
    ptx_isa: BTreeSet<Release>,
    /// The part of `all` that lies outside the fatbin sections.
    embedded: Counts,
    /// Why there may be more.
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown: Option<String>,
}

#[derive(Serialize)]
struct FileListing<'a> {
    path: &'a str,
    kind: &'static str,
    cpu: Option<&'a str>,
    soname: Option<&'a str>,
    cuda: Option<Release>,
    driver: Option<String>,
    glibc: Option<String>,
    glibcxx: Option<String>,
    needed: &'a [String],
    dlopen: &'a BTreeSet<String>,
    run_path: &'a [String],
    gpu: GpuListing,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let site = Site::read(shared.site.as_deref())?;
    let (engine, knowledge, mut files) = (setup::plain_engine(shared, &site, None)?, site.knowledge(), Vec::new());
    setup::while_reading(&engine, || {
        let is_alone = arguments.paths.len() == 1;
        arguments.paths.iter().try_for_each(|path| read(&engine, path, is_alone, &knowledge, &mut files))
    })?;
    let summary = Summary::of(files.iter().map(|file| &file.1), &knowledge);
    let listing = |(path, facts): &'_ (String, Facts)| describe(path, facts, &knowledge).text();
    if shared.json {
        #[derive(Serialize)]
        struct Report<'a> {
            files: Vec<FileListing<'a>>,
            summary: Summary,
        }
        let files = files.iter().map(|(path, facts)| describe(path, facts, &knowledge)).collect();
        return setup::print_json(&Report { files, summary });
    }
    let is_of_interest = |file: &&(String, Facts)| file.1.concerns_gpu() || file.1.problem.is_some();
    let shows_all = arguments.all || files.len() <= 20 || !files.iter().any(|file| is_of_interest(&file));
    let mut blocks: Vec<_> = files.iter().filter(|file| shows_all || is_of_interest(file)).map(listing).collect();
    if files.len() != 1 {
        let hidden = files.len() - blocks.len();
        let hint = if hidden > 0 {
            format!(", of which {hidden} without CUDA are listed only with --all")
        } else {
            String::new()
        };
        let Summary { cpus, cuda, driver, glibc, glibcxx, sass, ptx, unknown } = summary;
        let unknown = (unknown > 0).then(|| format!("{unknown} of them could not be read in full"));
        let rows =
            [("CPU", words(cpus)), ("CUDA", cuda_line(cuda, &driver)), ("SASS", words(sass)), ("PTX", words(ptx))];
        let rest = [("glibc", words(glibc)), ("GLIBCXX", words(glibcxx)), ("unknown", words(unknown))];
        blocks.push(block(&format!("In all, {} binaries{hint}", files.len()), rows.into_iter().chain(rest)));
    }
    setup::print_report(&blocks.join("\n"))
}

/// `is_alone` says that a path inside the input is enough to tell a file by.
fn read(
    engine: &Engine,
    path: &Path,
    is_alone: bool,
    knowledge: &Knowledge,
    files: &mut Vec<(String, Facts)>,
) -> Result<()> {
    let mut imported = engine.import(path, path, None)?;
    imported.unreadable.iter().for_each(|problem| engine.reporter.warn(problem));
    imported.packages_inside().iter().try_for_each(|inner| read(engine, &path.join(inner), false, knowledge, files))?;
    let mut outside = imported.linked_from_outside();
    imported.package.tree.append(&mut outside);
    let found = Facts::of_tree(&imported.package.tree, Depth::Headers, knowledge)?;
    if found.is_empty() && matches!(imported.shape, Shape::File) {
        return Err(not_a_binary(path));
    }
    let shown = |inner: &str| match imported.shape {
        Shape::File => path.display().to_string(),
        _ if is_alone => inner.to_owned(),
        Shape::Directory => path.join(inner).display().to_string(),
        _ => format!("{}:{inner}", path.display()),
    };
    files.extend(found.into_iter().map(|(inner, facts)| (shown(inner), facts)));
    Ok(())
}

pub fn not_a_binary(path: &Path) -> hoist_model::Error {
    bad_input!("{} is no binary, archive or package that hoist knows", path.display())
        .help("give an ELF file, a static library, a directory, a wheel, an archive, an installer, an RPM or a deb")
}

fn describe<'a>(path: &'a str, facts: &'a Facts, knowledge: &Knowledge) -> FileListing<'a> {
    let Summary { cuda, driver, glibc, glibcxx, .. } = Summary::of([facts].into_iter(), knowledge);
    let forms = || facts.code.images().map(|row| row.1.form);
    let strange = forms().find_map(|form| match form {
        Form::Unknown { kind } => Some(format!("it holds GPU code of the unknown kind {kind:#x}")),
        _ => None,
    });
    let gpu = GpuListing {
        all: Counts::of(&facts.code, |_| true),
        ptx_isa: forms().filter_map(|form| if let Form::Ptx { isa } = form { Some(isa) } else { None }).collect(),
        embedded: Counts::of(&facts.code, |place| place == Place::Embedded),
        unknown: facts.problem.clone().or(strange),
    };
    let (binary, kind, dlopen) = (&facts.binary, facts.role.name(), &facts.opens);
    let (cpu, soname, needed, run_path) = (binary.cpu, binary.soname.as_deref(), &binary.needed, &binary.run_path);
    FileListing { path, kind, cpu, soname, cuda, driver, glibc, glibcxx, needed, dlopen, run_path, gpu }
}

impl FileListing<'_> {
    fn text(&self) -> String {
        let GpuListing { all, ptx_isa, embedded, unknown } = &self.gpu;
        let counted =
            |table: &BTreeMap<Target, u64>| words(table.iter().map(|(target, count)| format!("{target} ({count})")));
        let code = match (all.containers, embedded.containers) {
            (0, _) => if unknown.is_some() { "" } else { "none" }.to_owned(),
            (1, 0) => "1 container".to_owned(),
            (count, 0) => format!("{count} containers"),
            (count, outside) => format!("{count} containers, of which {outside} lie outside the fatbin sections"),
        };
        let rows = [
            ("kind", words([self.kind].into_iter().chain(self.cpu.iter().flat_map(|&cpu| ["for", cpu])))),
            ("soname", words(self.soname)),
            ("CUDA", cuda_line(self.cuda, &self.driver)),
            ("GPU code", code),
            ("unknown", words(unknown)),
            ("SASS", counted(&all.sass)),
            ("PTX", counted(&all.ptx)),
            ("PTX ISA", words(ptx_isa)),
            ("LTO IR", counted(&all.lto)),
            ("glibc", words(&self.glibc)),
            ("GLIBCXX", words(&self.glibcxx)),
            ("needs", words(self.needed)),
            ("dlopen", words(self.dlopen)),
            ("run path", self.run_path.join(":")),
        ];
        block(self.path, rows.into_iter())
    }
}

fn cuda_line(cuda: Option<Release>, driver: &Option<String>) -> String {
    words(cuda) + &words(driver.as_ref().map(|driver| format!(", which needs driver {driver} or newer")))
}

fn words(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(" ")
}

fn block<'a>(heading: &str, rows: impl Iterator<Item = (&'a str, String)>) -> String {
    rows.filter(|row| !row.1.is_empty()).fold(format!("{heading}\n"), |mut text, (label, value)| {
        let _ = writeln!(text, "  {label:<9} {value}");
        text
    })
}
