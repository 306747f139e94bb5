//! Packages vendor downloads, and converts finished packages.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use hoist_engine::fetch::{self, Algorithm};
use hoist_model::{Dialect, Field, Origin, Package, Relation, Result, bad_input, paths};
use hoist_recipes::download::{Download, Overrides, licence_of_files, manifest};
use hoist_recipes::found::{self, Flavour};
use hoist_recipes::prefix::Prefix;

use super::gathered::Component;
use super::{Format, Lineage, Run, Target};
use crate::commands::input::{Input, Kind};

impl Run<'_> {
    pub(super) fn build_download(&mut self, index: usize, input: &Input, targets: &[Target]) -> Result<()> {
        let lineage = Lineage { input: index, sources: vec![self.origin(input)?], ..Lineage::default() };
        self.package_download(
            &input.path,
            &input.name,
            &self.arguments.naming.overrides(&self.arches)?,
            lineage,
            targets,
        )
    }

    pub(super) fn build_manifest(&mut self, index: usize, input: &Input, targets: &[Target]) -> Result<()> {
        let naming = &self.arguments.naming;
        let (manifest, items) = naming.choose(&self.engine, input, &self.arches)?;
        if self.arguments.dry_run {
            items.iter().for_each(|item| self.engine.reporter.note(&format!("would fetch {}", item.relative_path)));
            let (outlines, lineage) = (Vec::from_iter(items.iter().map(manifest::Item::outline)), Lineage::default());
            return targets
                .iter()
                .try_for_each(|target| self.write_packages(&outlines, target, &target.formats, &lineage, &[]));
        }
        let given = naming.overrides(&[])?;
        let base = naming.base_of(input, &manifest);
        let mut directories = self.arguments.reading.sources.clone();
        directories.extend(input.url.is_none().then(|| input.path.with_file_name("")));
        let files = manifest::obtain_all(&self.engine, &items, &base, &directories)?;
        let product = (given.name.unwrap_or(manifest.product), given.version.unwrap_or(manifest.label));
        for (item, path) in items.iter().zip(files) {
            let name = paths::file_name(&item.relative_path);
            let origin = Origin {
                file: name.into(),
                url: Some(fetch::redact(&item.url(&base))),
                sha256: Some(item.sha256.clone()),
            };
            let lineage = Lineage { input: index, sources: vec![origin], cuda: None, product: Some(product.clone()) };
            let known =
                Overrides { license: given.license.clone().or(item.known.license.clone()), ..item.known.clone() };
            self.package_download(&path, name.as_ref(), &known, lineage, targets)?;
        }
        Ok(())
    }

    fn origin(&self, input: &Input) -> Result<Origin> {
        let is_hashed = self.arguments.writing.sbom && input.path.is_file();
        let sha256 = is_hashed.then(|| Algorithm::Sha256.of_file(&input.path, &Default::default())).transpose()?;
        let file = input.name.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Origin { file, url: input.url.as_deref().map(fetch::redact), sha256 })
    }

    fn package_download(
        &mut self,
        path: &Path,
        name: &Path,
        overrides: &Overrides,
        lineage: Lineage,
        targets: &[Target],
    ) -> Result<()> {
        let ahead = self.compresses_in_pieces().then(|| self.compression(&targets[0].distribution));
        let mut imported = self.engine.import(path, name, ahead)?;
        self.keep_out_of(&mut imported)?;
        let mut download = Download::new(&self.engine, imported, name, overrides, &self.knowledge)?;
        let identity = &download.identity;
        self.engine.reporter.note(&format!("{} is {identity}", name.display()));
        if self.arches.len() > 1 && identity.cpu != "noarch" && !self.arches.contains(&identity.cpu) {
            return Err(bad_input!("{} is for {}, which --arch does not name", name.display(), identity.cpu));
        }
        let whole = Package {
            name: identity.name.clone(),
            version: identity.version.clone(),
            arch: identity.cpu.clone(),
            tree: std::mem::take(&mut download.tree),
            ..Package::default()
        };
        let (whole, lineage) = ([whole], Lineage { cuda: identity.cuda, ..lineage });
        self.nodes.add(&whole, &targets[0].distribution, &self.knowledge)?;
        targets.iter().try_for_each(|target| self.check_platform(&whole, &target.distribution))?;
        [Package { tree: download.tree, .. }] = whole;
        download.stop_compressing_ahead();
        let download = Rc::new(download);
        for target in targets {
            let (debs, others): (Vec<_>, Vec<_>) = target
                .formats
                .iter()
                .filter(|&&format| format != Format::Module)
                .partition(|&&format| format == Format::Deb);
            for (formats, is_deb) in [(others, false), (debs, true)].into_iter().filter(|pair| !pair.0.is_empty()) {
                let (mut packages, search_paths) =
                    download.packages(&self.arguments.naming.placement(&target.distribution, is_deb))?;
                self.settle_dependencies(&mut packages)?;
                self.write_packages(&packages, target, &formats, &lineage, &search_paths)?;
                rayon::spawn(move || drop(packages));
            }
            if target.wants(Format::Module) {
                self.gathered.add_module(Component::Download(download.clone()), lineage.clone())?;
            }
        }
        self.gathered.keep(download);
        Ok(())
    }

    /// A directory may hold this run's own outputs, its cache, or the signing key.
    fn keep_out_of(&self, imported: &mut hoist_engine::import::Imported) -> Result<()> {
        let own = [self.arguments.output.as_path(), self.engine.cache.root()]
            .into_iter()
            .chain(self.arguments.writing.tree.as_deref());
        let own = own.flat_map(fs_err::canonicalize).chain(self.engine.sandbox.secrets.iter().cloned());
        let inside: Vec<_> =
            own.filter_map(|path| Some(path.strip_prefix(&imported.path).ok()?.to_str()?.to_owned())).collect();
        if inside.iter().any(String::is_empty) && imported.path.is_dir() {
            return Err(bad_input!("{} is both the input and where the result goes", imported.path.display())
                .help("name another directory with -o"));
        }
        imported
            .package
            .tree
            .retain(|path, _| inside.iter().all(|own| path != own && paths::below(path, own).is_none()));
        Ok(())
    }

    /// Packages of one build are converted together, so that their needs for each other stay.
    pub(super) fn convert_finished(&mut self, inputs: &[Input], targets: &[Target]) -> Result<()> {
        let mut builds = BTreeMap::<_, (Vec<Package>, Lineage)>::new();
        for (index, input) in inputs.iter().enumerate().filter(|(_, input)| input.kind == Kind::Finished) {
            let mut imported = self.engine.import(&input.path, &input.name, None)?;
            let mut package = std::mem::take(&mut imported.package);
            self.open_imports.push(imported);
            self.engine.scan_tree(&mut package.tree)?;
            self.restate(&mut package)?;
            let (name, version, cpu, license) =
                (&package.name, package.full_version(), &package.arch, package.field(Field::License));
            self.engine
                .reporter
                .note(&format!("{} is {name} {version}, for {cpu}, under {license}", input.name.display()));
            let source = package.deb.fields.iter().find(|field| field.0 == "Source").map(|field| field.1.clone());
            let source = source.or(package.fields.get(&Field::SourcePackage).cloned()).unwrap_or(name.clone());
            let (packages, lineage) = builds.entry((source, version, cpu.clone())).or_default();
            (lineage.input, lineage.sources) = (index, [lineage.sources.clone(), vec![self.origin(input)?]].concat());
            packages.push(package);
        }
        for ((mut packages, lineage), target) in
            builds.into_values().flat_map(|build| targets.iter().map(move |target| (build.clone(), target)))
        {
            packages.sort_by_key(|package| package.name.len());
            self.check_platform(&packages, &target.distribution)?;
            self.nodes.add(&packages, &target.distribution, &self.knowledge)?;
            let (rpm, others): (Vec<_>, Vec<_>) = target.formats.iter().partition(|&&format| format == Format::Rpm);
            if !rpm.is_empty() {
                let rpms = self.as_rpms(&packages)?;
                self.write_packages(&rpms, target, &rpm, &lineage, &[])?;
            }
            if packages[0].dialect == Dialect::Rpm {
                self.settle_dependencies(&mut packages)?;
            }
            self.write_packages(&packages, target, &others, &lineage, &[])?;
            if target.wants(Format::Module) {
                packages.iter().for_each(|package| self.engine.name_lost_scripts(package, "a module", false));
                self.gathered.add_module(Component::Ready(Box::new(Prefix::of_packages(&packages)?)), lineage)?;
            }
        }
        Ok(())
    }

    fn as_rpms(&mut self, packages: &[Package]) -> Result<Vec<Package>> {
        let mut rpms = packages.to_vec();
        if packages[0].dialect == Dialect::Deb {
            rpms = packages.iter().map(|package| self.engine.as_rpm(package)).collect::<Result<_>>()?;
            rpms.iter_mut().for_each(|package| found::complete(package, &packages[0].name));
            found::add_dependencies(&mut rpms, &Flavour { is_public: true, ..Flavour::default() })?;
        }
        if let Some(package) = rpms.iter().find(|package| package.field(Field::License).is_empty()) {
            return Err(bad_input!("the licence of {} is not in the file", package.name).help("give it with --license"));
        }
        self.settle_dependencies(&mut rpms).map(|()| rpms)
    }

    /// Applies the user's overrides, and drops what held only for the old file's payload.
    fn restate(&self, package: &mut Package) -> Result<()> {
        let (naming, before) = (&self.arguments.naming, (package.name.clone(), package.full_version()));
        let given = naming.overrides(&self.arches)?;
        let payload = ["rpmlib(Payload", "rpmlib(FileDigests", "rpmlib(LargeFiles"];
        package.dependencies.retain(|item| !payload.iter().any(|start| item.name.starts_with(start)));
        for (own, given) in [
            (&mut package.name, given.name),
            (&mut package.version, given.version),
            (&mut package.release, naming.release.clone()),
        ] {
            if given.as_ref().is_some_and(|text| {
                text.is_empty() || text.contains(|next: char| !next.is_ascii_alphanumeric() && !"._+~-".contains(next))
            }) {
                return Err(bad_input!("`{}` cannot be a name or a version", given.unwrap_or_default())
                    .help("use letters, digits and . _ + ~"));
            }
            *own = given.unwrap_or(std::mem::take(own));
        }
        let stated = package.fields.remove(&Field::License);
        let license = given.license.or(stated).or_else(|| licence_of_files(&package.tree, &package.name));
        package.fields.extend(license.map(|license| (Field::License, license)));
        let (name, version) = (package.name.clone(), package.full_version());
        for field in &mut package.deb.fields {
            field.1 = match field.0.as_str() {
                "Package" => name.clone(),
                "Version" => version.trim_end_matches('-').into(),
                _ => continue,
            };
        }
        if package.dialect == Dialect::Rpm && (&name, &version) != (&before.0, &before.1) {
            package
                .dependencies
                .retain(|item| item.relation != Relation::Provides || item.name.split('(').next() != Some(&before.0));
            found::complete(package, "");
        }
        Ok(())
    }
}
