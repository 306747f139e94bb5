//! Finds out what each unit gives, needs and is made from. What is slow to find is kept until its files change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::cache::Bucket;
use hoist_engine::fetch::{in_parallel, is_url};
use hoist_model::{Module, Reporter, Result, paths};
use hoist_recipes::block::Block;
use hoist_recipes::download::module_name;
use hoist_recipes::outline::{ModuleOutline, Outline, SourceFile};
use hoist_recipes::spack::{self, Installer, Preferences, Repository};
use hoist_recipes::spec::{Purpose, Recipe};
use rayon::prelude::*;

use super::super::{Arguments, Format, Run, targets};
use super::entries::Unit;
use super::record::{self, hash_of};
use super::{Stack, host, sources};
use crate::commands::input::{self, Input, Kind};
use crate::setup;

const UNPACKED: [Kind; 3] = [Kind::Download, Kind::Manifest, Kind::Finished];

/// A module of the stack as Spack sees it: a spec, a version, a prefix and a CPU.
type External = (String, String, PathBuf, String);

impl Stack<'_> {
    pub(super) fn outlines(&self, units: &[Unit]) -> Vec<Result<Outline>> {
        let mut all = units.par_iter().map(|unit| self.outline(unit)).collect::<Vec<_>>();
        // A download must be opened to see what it gives, which is worth it only if another unit may care.
        let has_needs = all.iter().flatten().any(|own| !own.build_requires.is_empty() || !own.loads.is_empty())
            || units.iter().any(|unit| unit.is_any_of(&[Kind::Spack]));
        let downloads =
            Vec::from_iter((0..units.len()).filter(|&index| units[index].is_any_of(&UNPACKED) && all[index].is_ok()));
        if has_needs || downloads.len() > 1 {
            let described = in_parallel(&downloads, |&index| self.with_contents(&units[index], all[index].clone()?));
            downloads.into_iter().zip(described).for_each(|(index, outline)| all[index] = outline);
        }
        let offered = units.iter().zip(&all).filter_map(|(unit, outline)| Some((unit, outline.as_ref().ok()?)));
        let externals = Vec::from_iter(
            offered
                .flat_map(|(unit, outline)| outline.modules.iter().filter_map(move |own| self.as_external(unit, own))),
        );
        let offer = hash_of(&externals);
        units.par_iter().zip(all).map(|(unit, outline)| self.with_graph(unit, outline?, &externals, &offer)).collect()
    }

    /// A unit's own engine says nothing, since its job will.
    pub(super) fn engine_of(&self, unit: &Unit) -> Result<Arc<Engine>> {
        setup::engine(
            self.shared,
            &unit.arguments.reading.confining,
            self.site,
            None,
            self.engine.fetch.clone(),
            Reporter::default(),
        )
    }

    fn outline(&self, unit: &Unit) -> Result<Outline> {
        let (arguments, engine, mut outline) = (&unit.arguments, self.engine_of(unit)?, Outline::default());
        let sources = &arguments.reading.sources;
        for given in &arguments.inputs {
            if is_url(given) {
                outline.sources.push(input::as_source(given)?);
            }
            let kind = Input::kind(self.engine, given, sources)?;
            if is_url(given) && [Kind::Download, Kind::Finished].contains(&kind) {
                continue;
            }
            let input = Input::open(self.engine, given, sources)?;
            match kind {
                Kind::Spec => self.outline_spec(&engine, &input, arguments, &mut outline)?,
                Kind::Block => {
                    let (block, selection) = (
                        Block::read(&input.path, None, None, &engine.reporter)?,
                        arguments.blocks.selection(&arguments.arch, &arguments.reading)?,
                    );
                    let plan = block.plan(&input.versions, &selection, &engine.reporter)?;
                    plan.errors.into_iter().next().map_or(Ok(()), |(version, error)| {
                        Err(error.note(format!("this blocks only {}/{version}", block.name)))
                    })?;
                    block.outline(
                        &engine,
                        &plan.builds,
                        &selection,
                        &arguments.module_tree(self.site)?,
                        sources,
                        &mut outline,
                    )?;
                }
                Kind::Manifest => outline_manifest(&engine, &input, arguments, &mut outline)?,
                _ => {}
            }
            match kind {
                _ if is_url(given) || kind == Kind::Block || given.starts_with("spack:") => {}
                Kind::Download | Kind::Finished => {
                    let name = paths::file_name(given.trim_end_matches('/')).to_owned();
                    outline.sources.push(SourceFile {
                        places: vec![name.clone()],
                        name,
                        local: Some(input.name),
                        ..SourceFile::default()
                    });
                }
                _ => drop(outline.reads.insert(input.name)),
            }
        }
        outline.reads.extend(arguments.reading.load.iter().cloned());
        outline.meaning = hash_of(&outline.meaning);
        Ok(outline)
    }

    fn outline_spec(
        &self,
        engine: &Arc<Engine>,
        input: &Input,
        arguments: &Arguments,
        outline: &mut Outline,
    ) -> Result<()> {
        let mut own = Outline::default();
        for target in targets(&arguments.listed(&self.distributions)?, &arguments.formats(Kind::Spec)) {
            for arch in
                arguments.arch.iter().map(|arch| Some(arch.as_str())).chain(arguments.arch.is_empty().then_some(None))
            {
                let request = input::request(&arguments.reading, &self.distributions, &target.distribution, arch)?;
                let label = format!("{} {}", target.distribution.name, target.distribution.is_debian());
                Recipe::read(engine, &input.path, &request, Purpose::Query)?.outline(
                    &label,
                    target.wants(Format::Srpm),
                    &mut own,
                )?;
            }
        }
        // A source RPM's own files are gone when this returns, and the RPM stands for them.
        let is_outside = |path: &PathBuf| !path.starts_with(engine.cache.root());
        outline.sources.extend(own.sources.into_iter().filter(|source| source.local.iter().all(is_outside)));
        outline.reads.extend(own.reads.into_iter().filter(is_outside));
        outline.packages.extend(own.packages);
        outline.build_requires.extend(own.build_requires);
        outline.versions.extend(own.versions);
        outline.meaning += &own.meaning;
        Ok(())
    }

    /// Gives what `find` gave before, while `key` and the files that it read are the same.
    fn remembered(&self, unit: &Unit, key: &str, find: impl FnOnce() -> Result<Outline>) -> Result<Outline> {
        let cache = &self.engine.cache;
        let name = blake3::hash(
            hash_of(&(key, record::options(&unit.arguments), &self.site.settings, env!("CARGO_PKG_VERSION")))
                .as_bytes(),
        );
        let digests = |outline: &Outline| {
            hash_of(&Vec::from_iter(outline.reads.iter().map(|path| cache.digest_all(path, &self.own_places))))
        };
        let known = record::load::<(Outline, String)>(cache, Bucket::Recipes, &name);
        if let Some((outline, _)) = known.filter(|(outline, then)| digests(outline) == *then) {
            return Ok(outline);
        }
        let outline = find()?;
        // A git branch moves without any file here changing.
        if outline.sources.iter().all(|source| source.branch.is_none()) {
            record::save(cache, Bucket::Recipes, &name, &(&outline, digests(&outline)))?;
        }
        Ok(outline)
    }

    /// Adds the packages and modules that a dry run finds.
    fn with_contents(&self, unit: &Unit, mut outline: Outline) -> Result<Outline> {
        let mut values = Vec::new();
        for source in outline.sources.iter().filter(|_| !unit.kinds.contains(&Kind::Manifest)) {
            values.push(
                self.source_value(source, &unit.arguments)?
                    .map_or_else(|| sources::fetch(self.engine, source, &unit.arguments).map(|found| found.1), Ok)?,
            );
        }
        let reads = Vec::from_iter(outline.reads.iter().map(|path| self.engine.cache.digest(path)));
        let found = self.remembered(unit, &hash_of(&(values, reads)), || {
            let mut arguments = Arguments { dry_run: true, node: vec!["none".into()], ..unit.arguments.clone() };
            arguments.inputs.retain(|given| {
                Input::kind(self.engine, given, &unit.arguments.reading.sources)
                    .is_ok_and(|kind| UNPACKED.contains(&kind))
            });
            arguments.to.retain(|&format| format == Format::Deb);
            arguments.to.extend([Format::Rpm, Format::Module]);
            let mut run = Run::new(&arguments, self.site, &self.engine_of(unit)?)?;
            run.outline = Some(Outline::default());
            // What cannot be described gives nothing, and its job says why if that matters.
            let _ = run.build_all();
            hoist_model::check_interrupt().map(|()| run.outline.unwrap_or_default())
        })?;
        outline.packages.extend(found.packages);
        outline.modules.extend(found.modules);
        Ok(outline)
    }

    fn as_external(&self, unit: &Unit, own: &ModuleOutline) -> Option<External> {
        let Module { id, cpu, cuda, .. } = &own.module;
        let version = paths::file_name(&own.called).split("-cuda").next()?;
        // Spack writes cuDNN's CUDA major after its version.
        let version = cuda.filter(|_| id.name == "cudnn").map_or(version.into(), |major| format!("{version}-{major}"));
        let name = unit.spack_name.clone().unwrap_or(id.name.to_ascii_lowercase().replace('_', "-"));
        Some((name, version, unit.arguments.module_tree(self.site).ok()?.prefix(id, cpu), cpu.clone()))
    }

    fn with_graph(&self, unit: &Unit, mut outline: Outline, externals: &[External], offer: &str) -> Result<Outline> {
        let arguments = &unit.arguments;
        if !unit.is_any_of(&[Kind::Spack]) {
            return Ok(outline);
        }
        let (locked, recipes) = (self.lock.versions(&unit.title), Repository::stamp(&arguments.blocks.recipes));
        let stated = arguments.blocks.externals.as_ref().map(|path| self.engine.cache.digest(path));
        let key = hash_of(&(
            offer,
            &locked,
            recipes,
            stated,
            &*host::toolchain(self.engine),
            std::env::current_dir()?,
            &outline.reads,
        ));
        for given in &arguments.inputs {
            let input = Input::open(self.engine, given, &arguments.reading.sources)?;
            if input.kind != Kind::Spack {
                continue;
            }
            let found = self.remembered(unit, &format!("{key}{given}"), || {
                let repository = Repository::open(&self.engine_of(unit)?, &arguments.blocks.recipes, unit.cpu())?;
                let (mut preferences, tree) =
                    (Preferences::read(arguments.blocks.externals.as_deref())?, arguments.module_tree(self.site)?);
                let spec = given.strip_prefix("spack:");
                let name_of = |spec: &str| {
                    String::from_iter(
                        spec.chars().take_while(|&next| next.is_ascii_alphanumeric() || "-_".contains(next)),
                    )
                };
                let suits = |own: &&External| {
                    [unit.cpu(), "noarch"].contains(&own.3.as_str()) && Some(name_of(&own.0)) != spec.map(name_of)
                };
                for (name, version, prefix, _) in externals.iter().filter(suits) {
                    // A module whose version Spack could not spell is none of its packages.
                    let _ = preferences.add_external(name, version, prefix);
                }
                locked
                    .iter()
                    .filter_map(|text| text.split_once(' '))
                    .for_each(|(name, version)| preferences.prefer(name, version));
                // What a site's tree happens to hold must not decide what its lock file says.
                let reused = Some(&tree).filter(|_| !arguments.blocks.fresh && self.lock.path.is_none());
                let graph = spec.map_or_else(
                    || spack::read_lock(&repository, &input.path),
                    |spec| spack::resolve(&repository, &preferences, reused, spec),
                )?;
                let (mut options, mut own) = (arguments.spack_options(true, BTreeMap::new())?, Outline::default());
                (options.commits, options.is_locked) = (self.lock.commits(&unit.title), self.arguments.stacking.locked);
                own.reads.extend(spec.is_none().then(|| input.path.clone()));
                Installer::new(&repository, &tree, &options, graph)?.outline(&mut own).map(|()| own)
            })?;
            outline.sources.extend(found.sources);
            outline.modules.extend(found.modules);
            outline.reads.extend(found.reads);
            outline.versions.extend(found.versions);
            outline.meaning = hash_of(&(outline.meaning, found.meaning));
            outline.graph = found.graph.filter(|_| arguments.inputs.len() == 1);
        }
        Ok(outline)
    }
}

fn outline_manifest(engine: &Engine, input: &Input, arguments: &Arguments, outline: &mut Outline) -> Result<()> {
    let (manifest, items) = arguments.naming.choose(engine, input, &arguments.arch)?;
    let base = arguments.naming.base_of(input, &manifest);
    for item in &items {
        let (name, beside) = (paths::file_name(&item.relative_path), input.path.with_file_name(""));
        outline.sources.push(SourceFile {
            name: name.into(),
            urls: vec![item.url(&base)],
            checksum: Some(item.sha256.clone()),
            local: [&item.relative_path, name]
                .into_iter()
                .map(|place| beside.join(place))
                .find(|path| input.url.is_none() && path.is_file()),
            places: vec![item.relative_path.clone()],
            ..SourceFile::default()
        });
    }
    let merged =
        arguments.writing.merge.as_deref().map(|merge| merge.split_once('/').unwrap_or((merge, &manifest.label)));
    let own = (
        arguments.naming.name.as_deref().unwrap_or(&manifest.product),
        arguments.naming.version.as_deref().unwrap_or(&manifest.label),
    );
    let (name, version) = merged.unwrap_or(own);
    for (cpu, cuda) in BTreeSet::from_iter(
        items.iter().map(|item| (item.known.cpu.clone().unwrap_or_default(), item.known.cuda.flatten())),
    ) {
        outline.modules.extend(
            module_name(name, version, cuda).map(|id| ModuleOutline::of(Module { id, cpu, cuda, ..Module::default() })),
        );
    }
    Ok(())
}
