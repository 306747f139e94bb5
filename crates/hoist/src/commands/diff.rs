//! `hoist diff`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use hoist_engine::Engine;
use hoist_engine::import::{Imported, Shape};
use hoist_gpu::facts::{Depth, Facts};
use hoist_gpu::knowledge::Knowledge;
use hoist_gpu::summary::Summary;
use hoist_model::{Entry, Field, Kind, Package, Result, paths};
use rayon::prelude::*;
use serde::Serialize;

use crate::cli::Shared;
use crate::console::size;
use crate::setup;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// A package, an archive, a directory or a binary
    old: PathBuf,
    /// Another, of any of those kinds
    new: PathBuf,
}

#[derive(Default, Serialize)]
struct Changes {
    removed: Vec<String>,
    added: Vec<String>,
    /// Each name with what changed in it.
    changed: BTreeMap<String, String>,
}

impl Changes {
    fn between<'a>(old: impl Iterator<Item = &'a String>, new: impl Iterator<Item = &'a String>) -> Self {
        let (old, new) = (BTreeSet::from_iter(old), BTreeSet::from_iter(new));
        let only = |one: &BTreeSet<&String>, other| one.difference(other).map(|&name| name.clone()).collect();
        Self { removed: only(&old, &new), added: only(&new, &old), changed: BTreeMap::new() }
    }

    fn lines(&self) -> Vec<String> {
        let removed = self.removed.iter().map(|name| format!("- {name}"));
        let changed = self.changed.iter().map(|(name, how)| format!("~ {name}: {how}"));
        removed.chain(self.added.iter().map(|name| format!("+ {name}"))).chain(changed).collect()
    }
}

#[derive(Serialize)]
struct Report {
    old: Summary,
    new: Summary,
    /// What changed in where it runs.
    gpu: Vec<String>,
    /// The same for each library whose change the whole does not show.
    libraries: BTreeMap<String, Vec<String>>,
    metadata: Changes,
    sonames: Changes,
    dependencies: Changes,
    files: Changes,
}

impl Report {
    fn gpu_lines(&self) -> Vec<String> {
        let overall = Some(self.gpu.join(", ")).filter(|line| !line.is_empty());
        overall
            .into_iter()
            .chain(self.libraries.iter().map(|(name, changes)| format!("{name}: {}", changes.join(", "))))
            .collect()
    }
}

/// The changes in GPU support and in dependencies, a line each.
pub fn what_matters(engine: &Engine, old: &Path, new: &Path, knowledge: &Knowledge) -> Result<Vec<String>> {
    let report = compare(&Side::open(engine, old, knowledge)?, &Side::open(engine, new, knowledge)?, knowledge)?;
    let gpu = report.gpu_lines().into_iter().map(|line| format!("GPU support: {line}"));
    Ok(gpu.chain(report.dependencies.lines().into_iter().map(|line| format!("dependencies: {line}"))).collect())
}

struct Side {
    imported: Imported,
    files: BTreeMap<String, Facts>,
}

impl Side {
    fn open(engine: &Engine, path: &Path, knowledge: &Knowledge) -> Result<Self> {
        let mut imported = engine.import(path, path, None)?;
        imported.unreadable.first().cloned().map_or(Ok(()), Err)?;
        imported.strip_top_directory();
        // Paths that differ only by a leading slash or by the release are the same file's.
        let release = if let Shape::Wheel(wheel) = &imported.shape { wheel.dist_info.as_str() } else { "" };
        let comparable =
            |(path, entry): (String, Entry)| match path.strip_prefix(release).filter(|_| !release.is_empty()) {
                Some(rest) => (format!("*.dist-info{rest}"), entry),
                None => (path.trim_start_matches('/').to_owned(), entry),
            };
        imported.package.tree = std::mem::take(&mut imported.package.tree).into_iter().map(comparable).collect();
        let files = Facts::of_tree(&imported.package.tree, Depth::Headers, knowledge)?;
        if files.is_empty() && matches!(imported.shape, Shape::File) {
            return Err(super::inspect::not_a_binary(path));
        }
        Ok(Self { files: files.into_iter().map(|(path, facts)| (path.to_owned(), facts)).collect(), imported })
    }

    fn sonames(&self) -> impl Iterator<Item = &String> {
        self.files.values().filter_map(|facts| facts.binary.soname.as_ref())
    }

    /// Those that it declares, and the libraries outside it that its binaries ask for.
    fn dependencies(&self, knowledge: &Knowledge) -> Vec<String> {
        let declared = self.imported.package.dependencies.iter().filter(|item| !item.name.starts_with("rpmlib("));
        let (own, cuda) =
            (BTreeSet::from_iter(self.sonames()), self.files.values().filter_map(|facts| facts.cuda).max());
        let linked = self.files.values().flat_map(|facts| &facts.binary.needed).map(|name| ("links to", name.clone()));
        let opened =
            self.files.iter().flat_map(|(path, facts)| knowledge.opened_by(path, facts, cuda.map(|cuda| cuda.major)));
        let found = linked
            .chain(opened.filter_map(|opened| Some(("loads", opened.soname?))))
            .filter(|pair| !own.contains(&pair.1));
        let declared = declared.map(|item| format!("{} {item}", item.relation.name()));
        declared.chain(found.map(|(how, name)| format!("{how} {name}"))).collect()
    }

    /// By name without the version, which a new release changes.
    fn libraries(&self) -> BTreeMap<&str, &Facts> {
        self.files
            .iter()
            .filter_map(|(path, facts)| Some((paths::library_stem(paths::file_name(path))?, facts)))
            .collect()
    }
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let site = Site::read(shared.site.as_deref())?;
    let (engine, knowledge) = (setup::plain_engine(shared, &site, None)?, site.knowledge());
    let report = setup::while_reading(&engine, || {
        compare(
            &Side::open(&engine, &arguments.old, &knowledge)?,
            &Side::open(&engine, &arguments.new, &knowledge)?,
            &knowledge,
        )
    })?;
    if shared.json {
        return setup::print_json(&report);
    }
    let sections = [
        ("GPU support", report.gpu_lines()),
        ("Package", report.metadata.lines()),
        ("Sonames", report.sonames.lines()),
        ("Dependencies", report.dependencies.lines()),
        ("Files", report.files.lines()),
    ];
    let mut text = String::new();
    for (heading, lines) in sections.into_iter().filter(|section| !section.1.is_empty()) {
        let _ = writeln!(text, "{}{heading}\n  {}", if text.is_empty() { "" } else { "\n" }, lines.join("\n  "));
    }
    setup::print_report(if text.is_empty() { "No differences\n" } else { &text })
}

fn compare(old: &Side, new: &Side, knowledge: &Knowledge) -> Result<Report> {
    let [before, after] = [old, new].map(|side| Summary::of(side.files.values(), knowledge));
    let mut gpu = before.changes_to(&after);
    let unknown = before.unknown + after.unknown;
    gpu.extend((unknown > 0).then(|| format!("unknown for {unknown} damaged or unreadable files")));
    let (earlier, of_one) = (old.libraries(), |facts| Summary::of([facts].into_iter(), knowledge));
    let own_changes = |(name, facts): (&str, _)| {
        let mut changes = of_one(*earlier.get(name)?).changes_to(&of_one(facts));
        changes.retain(|change| change.ends_with("dropped") && !gpu.contains(change));
        (!changes.is_empty()).then(|| (name.to_owned(), changes))
    };
    let libraries = new.libraries().into_iter().filter_map(own_changes).collect();

    let [old_package, new_package] = [old, new].map(|side| &side.imported.package);
    let [old_tree, new_tree] = [old_package, new_package].map(|package| &package.tree);
    let [old_files, new_files] =
        [old_tree, new_tree].map(|tree| tree.iter().filter(|pair| !pair.1.is_directory()).map(|pair| pair.0));
    let mut files = Changes::between(old_files, new_files);
    let pairs: Vec<_> = old_tree.iter().filter_map(|(path, entry)| Some((path, entry, new_tree.get(path)?))).collect();
    // hoist gives all of a directory to root, whoever has it on disk.
    let has_owners = [old, new].iter().all(|side| !matches!(side.imported.shape, Shape::Directory | Shape::File));
    let changed = pairs
        .into_par_iter()
        .map(|(path, one, other)| Ok(file_change(one, other, has_owners)?.map(|how| (path.clone(), how))));
    files.changed = changed.filter_map(Result::transpose).collect::<Result<_>>()?;

    let [old_fields, new_fields] = [old_package, new_package].map(fields);
    let mut metadata = Changes::between(old_fields.keys(), new_fields.keys());
    for (name, from, to) in old_fields.iter().filter_map(|(name, from)| Some((name, from, new_fields.get(name)?))) {
        let how = if from.contains('\n') || to.contains('\n') { "changed".into() } else { format!("{from} to {to}") };
        metadata.changed.extend((from != to).then(|| (name.clone(), how)));
    }
    let sonames = Changes::between(old.sonames(), new.sonames());
    let dependencies = Changes::between(old.dependencies(knowledge).iter(), new.dependencies(knowledge).iter());
    Ok(Report { old: before, new: after, gpu, libraries, metadata, sonames, dependencies, files })
}

fn fields(package: &Package) -> BTreeMap<String, String> {
    let version = package.full_version();
    let plain =
        [("name", package.name.as_str()), ("version", version.trim_end_matches('-')), ("architecture", &package.arch)];
    let described = [("licence", Field::License), ("summary", Field::Summary), ("description", Field::Description)];
    let all = plain.into_iter().chain(described.map(|(name, field)| (name, package.field(field))));
    let script = |script: &hoist_model::Script| format!("{}\n{}", script.interpreter.join(" "), script.body);
    let scripts = package.scripts.iter().map(|(hook, own)| (format!("script {}", hook.name()), script(own)));
    let triggers: String =
        package.triggers.iter().map(|trigger| format!("{:?}{}", trigger.conditions, script(&trigger.script))).collect();
    let all = all
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .chain(scripts)
        .chain([("triggers".into(), triggers)]);
    all.filter(|field| !field.1.is_empty()).collect()
}

/// Times do not count.
fn file_change(old: &Entry, new: &Entry, has_owners: bool) -> Result<Option<String>> {
    let mut changes = Vec::new();
    match (&old.kind, &new.kind, old.content().zip(new.content())) {
        (_, _, Some((one, other))) if one.size != other.size => {
            changes.push(format!("{} to {}", size(one.size), size(other.size)))
        }
        (_, _, Some((one, other))) => changes.extend((!one.has_same_bytes(other)?).then(|| "content".into())),
        (Kind::Symlink(one), Kind::Symlink(other), _) => {
            changes.extend((one != other).then(|| format!("link {one} to {other}")))
        }
        _ => changes.extend((old.full_mode() >> 12 != new.full_mode() >> 12).then(|| "type".into())),
    }
    let has_mode = matches!(old.kind, Kind::File(_));
    changes.extend((has_mode && old.mode != new.mode).then(|| format!("mode {:o} to {:o}", old.mode, new.mode)));
    let [from, to] = [old, new].map(|entry| format!("{}:{}", entry.owner, entry.group));
    changes.extend((has_owners && from != to).then(|| format!("owner {from} to {to}")));
    Ok((!changes.is_empty()).then(|| changes.join(", ")))
}
