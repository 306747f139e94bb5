//! What holds for every package, whatever it was built from, and the formats that have a file for each.

use std::path::Path;

use hoist_engine::convert::Libraries;
use hoist_engine::publish::RpmSettings;
use hoist_engine::scratch::FinishedFile;
use hoist_formats::{deb, rpm, tarball};
use hoist_gpu::{cpu, glibc, suggest};
use hoist_model::{Codec, Compression, Distribution, Field, Package, Result, bad_input};

use super::outputs::{Output, Staged};
use super::{Format, Lineage, Run, Target};

/// Below this size, zstd saves too little to be worth the complaint that Debian's lintian makes of it.
const SMALL_DEBS: u64 = 16 << 20;
const GZIP: Compression = Compression { codec: Codec::Gzip, level: 6 };

impl<'a> Run<'a> {
    pub(super) fn apply_defaults(&mut self, packages: &mut [Package], distribution: &Distribution) -> Result<()> {
        self.check_platform(packages, distribution)?;
        self.settle_dependencies(packages)
    }

    pub(super) fn check_platform(&self, packages: &[Package], distribution: &Distribution) -> Result<()> {
        if !self.arguments.allow_foreign_binaries {
            packages.iter().try_for_each(cpu::check)?;
        }
        glibc::check(packages, distribution)
    }

    /// Leaves the driver to the host, and declares what is loaded with dlopen.
    pub(super) fn settle_dependencies(&mut self, packages: &mut [Package]) -> Result<()> {
        self.knowledge.driver.apply(packages, &self.engine.reporter)?;
        for package in packages {
            for found in suggest::add(package, &self.knowledge)? {
                if !self
                    .suggestions
                    .iter()
                    .any(|told| (&told.library, &told.loaded_by) == (&found.library, &found.loaded_by))
                {
                    let (library, loaded_by, reason) = (&found.library, &found.loaded_by, &found.reason);
                    self.engine
                        .reporter
                        .note(&format!("{} suggests {library}, which {loaded_by} loads for {reason}", found.package));
                    self.suggestions.push(found);
                }
            }
        }
        Ok(())
    }

    /// Whether some output would use pieces that are compressed ahead.
    pub(super) fn compresses_in_pieces(&self) -> bool {
        let to = &self.arguments.to;
        !self.arguments.dry_run
            && self.keeps_pieces
            && (to.is_empty() && self.arguments.writing.tree.is_none()
                || to.contains(&Format::Rpm)
                || to.contains(&Format::Tar))
    }

    /// `search_paths` lead to the files in an image.
    pub(super) fn write_packages(
        &mut self,
        packages: &[Package],
        target: &Target,
        formats: &[Format],
        lineage: &Lineage,
        search_paths: &[(String, String)],
    ) -> Result<()> {
        if let Some(outline) = &mut self.outline {
            let label = format!("{} {}", target.distribution.name, target.distribution.is_debian());
            outline
                .packages
                .extend(packages.iter().map(|package| hoist_recipes::outline::PackageOutline::of(package, &label)));
            return Ok(());
        }
        let named;
        let packages = match self.arguments.writing.maintainer.as_ref().or(self.site.maintainer.as_ref()) {
            None => packages,
            Some(maintainer) if maintainer.contains(char::is_control) || !maintainer.contains('<') => {
                return Err(bad_input!("{maintainer:?} is not a maintainer").help("write it as 'NAME <EMAIL>'"));
            }
            Some(maintainer) => {
                let name = |mut package: Package| {
                    if ["", hoist_model::NO_MAINTAINER].contains(&package.field(Field::Packager)) {
                        package.fields.insert(Field::Packager, maintainer.clone());
                    }
                    package
                };
                named = Vec::from_iter(packages.iter().cloned().map(name));
                &named
            }
        };
        let (engine, compression, directory) =
            (self.engine.clone(), self.compression(&target.distribution), &self.arguments.output);
        for &format in std::collections::BTreeSet::from_iter(formats) {
            match format {
                Format::Rpm => self.write_rpms(packages, target, lineage)?,
                Format::Deb => {
                    let debs = engine.as_debs(packages, &self.libraries(&target.distribution), &self.made)?;
                    let is_small = debs.iter().map(Package::installed_size).sum::<u64>() < SMALL_DEBS;
                    let packing =
                        self.packing(self.arguments.compress.or(is_small.then_some(GZIP)).unwrap_or(compression));
                    self.add(&debs, format, target, lineage, deb::file_name, || {
                        engine.stage_debs(&debs, directory, packing)
                    })?;
                }
                Format::Tar => {
                    packages.iter().for_each(|package| engine.name_lost_scripts(package, "a tar", true));
                    let name = |package: &Package| tarball::file_name(package, compression.codec);
                    let packing = self.packing(compression);
                    self.add(packages, format, target, lineage, name, || {
                        engine.stage_tars(packages, directory, packing)
                    })?;
                }
                Format::Oci | Format::Squashfs => {
                    packages.iter().for_each(|package| engine.name_lost_scripts(package, "a part of an image", false));
                    self.gathered.add_to_image(format, &target.distribution, packages, lineage, search_paths);
                }
                Format::Srpm | Format::Module => {}
            }
        }
        Ok(())
    }

    pub(super) fn write_rpms(&mut self, packages: &[Package], target: &Target, lineage: &Lineage) -> Result<()> {
        let (engine, settings) = (self.engine.clone(), RpmSettings::new(self.compression(&target.distribution)));
        let directory = self.directory_of(packages, Format::Rpm);
        self.add(packages, Format::Rpm, target, lineage, rpm::file_name, || {
            engine.stage_rpms(packages, directory, settings)
        })
    }

    fn directory_of(&self, packages: &[Package], format: Format) -> &'a Path {
        let is_binary_rpm = format == Format::Rpm && packages.iter().all(|package| package.source.is_none());
        self.arguments.private_rpms.as_ref().filter(|_| is_binary_rpm).unwrap_or(&self.arguments.output)
    }

    /// dpkg's own records count only where the build ran on a system like the target.
    fn libraries(&self, distribution: &Distribution) -> Libraries {
        let root = self.engine.sandbox.system_root();

        let is_alike = distribution.name.is_empty() || distribution.name == hoist_engine::host::release(root).concat();
        Libraries::new(&self.site.debian_names, is_alike.then(|| root.join("var/lib/dpkg")).as_deref())
    }

    fn add(
        &mut self,
        packages: &[Package],
        format: Format,
        target: &Target,
        lineage: &Lineage,
        file_name: impl Fn(&Package) -> String,
        stage: impl FnOnce() -> Result<Vec<FinishedFile>>,
    ) -> Result<()> {
        let mut files = if self.arguments.dry_run || packages.is_empty() { Vec::new() } else { stage()? }.into_iter();
        let directory = self.directory_of(packages, format);
        self.outputs.extend(packages.iter().map(|package| Output {
            name: package.name.clone(),
            version: package.version.clone(),
            arch: if package.source.is_some() { "src".into() } else { package.arch.clone() },
            license: package.field(Field::License).into(),
            format,
            distribution: target.distribution.name.clone(),
            lineage: lineage.clone(),
            path: directory.join(file_name(package)),
            size: None,
            staged: files.next().map(Staged::File),
        }));
        Ok(())
    }
}
