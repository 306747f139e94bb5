//! Bumps a spec, and the checksums beside it.

mod changelog;
mod tags;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::fetch::{Algorithm, Checksum, is_url};
use hoist_model::{Package, Result};
use hoist_spec::{SourceKind, Spec};

use super::document::{Change, Document};
use super::plan::{Addition, Source};
use super::text::{apply, replace_whole};
use super::{Editor, Options, cannot_edit, names};
use crate::spec::{Mode, Purpose, Recipe, Request, checksums};

pub struct SpecFile<'a> {
    engine: &'a Arc<Engine>,
    options: &'a Options,
    document: Document,
    /// For each CPU.
    specs: Vec<Spec>,
    sources: Vec<Source>,
}

/// The sources of all CPUs, each once.
fn files(specs: &[Spec]) -> Vec<hoist_spec::Source> {
    let (mut all, mut seen) = (Vec::from_iter(specs.iter().flat_map(Spec::sources)), BTreeSet::new());
    all.retain(|source| seen.insert((source.kind.tag(), source.number, source.origin.clone())));
    all.sort_by_key(|source| (source.kind == SourceKind::Patch, !is_url(&source.origin)));
    all
}

fn evaluate(engine: &Arc<Engine>, options: &Options, path: &Path, beside: &Path) -> Result<Vec<Spec>> {
    let read = |cpu: &str| {
        let mut request = Request { arch: Some(cpu.into()), ..options.request.clone() };
        if let Mode::Native { source_directories, .. } = &mut request.mode {
            source_directories.push(std::path::absolute(beside)?.with_file_name(""));
        }
        Recipe::read(engine, path, &request, Purpose::Query).map(|recipe| recipe.spec)
    };
    let (first, others) = (read("x86_64"), ["aarch64", "ppc64le"].map(read));
    let (mut specs, problem) = (Vec::new(), first.as_ref().err().cloned());
    specs.extend([first].into_iter().chain(others).flatten());
    if specs.iter().any(|spec| spec.check_target().is_ok()) {
        specs.retain(|spec| spec.check_target().is_ok());
    }
    problem.filter(|_| specs.is_empty()).map_or(Ok(specs), Err)
}

impl<'a> SpecFile<'a> {
    pub fn open(engine: &'a Arc<Engine>, document: Document, options: &'a Options) -> Result<Self> {
        let specs = evaluate(engine, options, &document.path, &document.path)?;
        let (main, stated) = (specs[0].main(), checksums::beside(&document.path)?);
        let plain = Source {
            version: main.package.version.clone(),
            cpu: String::new(),
            role: 0,
            url: String::new(),
            checksum: None,
            is_commit: false,
            flaw: None,
            location: main.location.clone(),
        };
        let is_versioned = |file: &hoist_spec::Source| {
            file.kind == SourceKind::Source && names::Pattern::new(&plain.version, &file.origin).is_some()
        };
        let describe = |(role, file): (usize, hoist_spec::Source)| Source {
            role,
            checksum: stated.get(&file.file_name).map(|checksum| checksum.hex.clone()),
            url: file.origin,
            location: file.location,
            ..plain.clone()
        };
        let mut sources = Vec::from_iter(files(&specs).into_iter().filter(is_versioned).enumerate().map(describe));
        sources.extend(sources.is_empty().then_some(plain));
        Ok(Self { engine, options, document, specs, sources })
    }

    fn evaluate(&self, text: &str) -> Result<Vec<Spec>> {
        let made = self.engine.cache.made_files();
        let specs = evaluate(self.engine, self.options, &made.add_file(text.as_bytes())?, &self.document.path);
        specs.map_err(|error| cannot_edit(format!("after the edit: {}", error.message), &self.sources[0].location))
    }

    /// Gives each source that has another name now, with the name that it had.
    fn verify(&self, after: &[Spec], additions: &mut Vec<Addition>, advice: &mut Vec<String>) -> Result<Vec<String>> {
        let (old, new, location) =
            (&self.sources[0].version, additions[0].version.clone(), &self.specs[0].main().location);
        let outline = |specs: &[Spec], from: &str| {
            let packages = specs.iter().flat_map(|spec| spec.packages_as_declared()).map(|declared| &declared.package);
            Vec::from_iter(
                packages.map(|Package { version, .. }| if version == from { new.clone() } else { version.clone() }),
            )
        };
        let (before, now) = (files(&self.specs), files(after));
        if outline(&self.specs, old) != outline(after, &new) || before.len() != now.len() {
            return Err(cannot_edit(
                format!(
                    "after the edit, its version is {} and not {new}, or its packages or sources differ",
                    after[0].main().package.version
                ),
                location,
            ));
        }
        let (mut planned, mut old_names) = (std::mem::take(additions), Vec::new());
        for (before, now) in before.iter().zip(now) {
            let own = planned
                .iter()
                .position(|addition| addition.model.url == before.origin)
                .map(|index| planned.remove(index));
            let model = Source { role: usize::MAX, url: before.origin.clone(), ..self.sources[0].clone() };
            let Some(mut addition) = own
                .or_else(|| (before.origin != now.origin).then(|| Addition::guessed(&model, &new, now.origin.clone())))
            else {
                continue;
            };
            if !addition.accept(&now.origin) {
                return Err(cannot_edit(
                    format!("it would use {}, and the listing has {}", now.file_name, addition.file_name),
                    &before.location,
                ));
            }
            if now.origin == before.origin {
                let problem = format!("the spec would still use {}", now.file_name);
                if addition.model.role == 0 {
                    return Err(cannot_edit(problem, &before.location));
                }
                advice.push(problem);
                continue;
            }
            let is_at_hand = self
                .options
                .sources
                .iter()
                .chain([&self.document.path.with_file_name("")])
                .any(|directory| directory.join(&now.file_name).is_file());
            let is_obtainable =
                is_url(&now.origin) || !addition.is_guess || is_at_hand && now.kind == SourceKind::Source;
            advice.extend(
                (!is_obtainable && !is_at_hand)
                    .then(|| format!("the spec now names {}, which has no URL", now.file_name)),
            );
            (addition.algorithm, addition.file_name) = (addition.algorithm.filter(|_| is_obtainable), now.file_name);
            old_names.push(before.file_name.clone());
            additions.push(addition);
        }
        additions.extend(planned);
        let patches = after[0].sources().iter().filter(|source| source.kind == SourceKind::Patch).count();
        advice.extend((patches > 0).then(|| format!("check that the spec's patches ({patches}) still apply")));
        Ok(old_names)
    }

    /// Each checksum takes the place of the old file's, in the same form.
    fn record(&self, additions: &mut [Addition], old_names: &[String]) -> Result<Option<Change>> {
        let signatures = self.document.path.with_extension("signatures.json");
        let is_json = signatures.is_file();
        let listing =
            Document::read_or_start(&if is_json { signatures } else { self.document.path.with_file_name("sources") })?;
        let (stated, mut text) = (checksums::beside(&self.document.path)?, listing.text.clone());
        for (addition, old) in additions.iter_mut().zip(old_names).filter(|pair| pair.0.algorithm.is_some()) {
            let (name, usual) = (addition.file_name.clone(), stated.get(old).or(stated.values().next()));
            let algorithm = usual.map_or(Algorithm::Sha256, |checksum| checksum.algorithm);
            addition.algorithm = Some(algorithm);
            let is_its = |line: &&str, Checksum { hex, .. }: &Checksum| {
                line.contains(old.as_str()) && line.to_ascii_lowercase().contains(hex)
            };
            let own = stated
                .get(old)
                .and_then(|checksum| Some((text.split_inclusive('\n').find(|line| is_its(line, checksum))?, checksum)));
            text = match own {
                Some((line, checksum)) => {
                    let at = line.to_ascii_lowercase().find(&checksum.hex).unwrap_or(0);
                    text.replace(
                        line,
                        &apply(line, vec![(at..at + checksum.hex.len(), addition.placeholder())]).replace(old, &name),
                    )
                }
                None if stated.contains_key(&name) || is_json => {
                    addition.algorithm = None;
                    continue;
                }
                None if text.is_empty() || text.contains(" = ") => {
                    format!("{text}{} ({name}) = {}\n", algorithm.name(), addition.placeholder())
                }
                None => format!("{text}{}  {name}\n", addition.placeholder()),
            };
        }
        Ok((text != listing.text).then(|| listing.change_to(text)))
    }
}

impl Editor for SpecFile<'_> {
    fn sources(&self) -> &[Source] {
        &self.sources
    }

    fn holds_one_version(&self) -> bool {
        true
    }

    fn edit(&self, additions: &mut Vec<Addition>, advice: &mut Vec<String>) -> Result<Vec<Change>> {
        let (spec, text, new) = (&self.specs[0], &self.document.text, additions[0].version.clone());
        let old = &spec.main().package;
        if new.contains('-') {
            return Err(cannot_edit(
                format!("an RPM's version cannot hold a dash, as {new} does"),
                &spec.main().location,
            ));
        }
        let version = tags::set_version(text, spec, &new);
        let mut edits = version.ok_or_else(|| {
            cannot_edit(
                "its version is not written out in Version or in the macros that this names",
                &tags::location(&self.document, "version"),
            )
        })?;
        let release = tags::reset_release(text);
        advice.extend(release.is_none().then(|| format!("Release is left as {}", old.release)));
        edits.extend(release.into_iter().flatten());
        edits.extend(additions.iter().flat_map(|addition| tags::follow_file(text, addition)));
        let mut text = apply(text, edits);
        let after = self.evaluate(&text)?;
        let old_names = self.verify(&after, additions, advice)?;
        let (body, _) = text.split_at(changelog::start(&text).unwrap_or(text.len()));
        let stale = body.lines().zip(1..).filter(|line| {
            !line.0.starts_with('#') && old.version.contains('.') && replace_whole(line.0, &old.version, "") != line.0
        });
        advice.extend(stale.map(|(_, number)| format!("line {number} still names {}", old.version)).take(10));
        if let Some(entry) = changelog::add_entry(&text, &after[0], self.options.packager.as_deref())? {
            text = apply(&text, vec![entry]);
            if self.evaluate(&text)?[0].main().package.changelog.len() <= old.changelog.len().min(1)
                && !old.changelog.is_empty()
            {
                return Err(cannot_edit("a new changelog entry does not come out right", &spec.main().location));
            }
        }
        Ok([self.document.change_to(text)].into_iter().chain(self.record(additions, &old_names)?).collect())
    }
}
