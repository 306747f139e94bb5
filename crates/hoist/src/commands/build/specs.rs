//! Builds specs.

use hoist_model::{Compression, Result, bad_input};
use hoist_recipes::prefix::Prefix;
use hoist_recipes::spec::{Build, Purpose, Recipe, Request, StepOutput};
use hoist_spec::Stage;

use super::gathered::Component;
use super::{Format, Lineage, Run, Target};
use crate::commands::input::{self, Input};

impl Run<'_> {
    pub(super) fn build_spec(&mut self, index: usize, input: &Input, target: &Target) -> Result<()> {
        let output = if self.arguments.verbose { StepOutput::Streamed } else { StepOutput::Logged };
        let arches: Vec<_> =
            self.arches.iter().cloned().map(Some).chain(self.arches.is_empty().then_some(None)).collect();
        for arch in arches {
            let mut request =
                input::request(&self.arguments.reading, &self.distributions, &target.distribution, arch.as_deref())?;
            let supplied = self.supplied(&target.distribution, arch.as_deref().unwrap_or(std::env::consts::ARCH))?;
            request.settings.splice(..0, supplied.settings.iter().cloned());
            let purpose = if self.arguments.dry_run { Purpose::Query } else { Purpose::Build };
            let recipe = Recipe::read(&supplied.engine, &input.path, &Request { output, ..request }, purpose)?;
            self.open_supplies.push(supplied);
            recipe.check_buildable()?;
            self.build_recipe(recipe, Lineage { input: index, ..Lineage::default() }, target)?;
        }
        Ok(())
    }

    fn build_recipe(&mut self, recipe: Recipe, mut lineage: Lineage, target: &Target) -> Result<()> {
        let (wants_binaries, wants_source) = (target.formats != [Format::Srpm], target.wants(Format::Srpm));
        let location = recipe.spec.main().location.clone();
        let (mut packages, mut build) = (Vec::new(), Build::new(recipe)?);
        if self.arguments.dry_run {
            let declared =
                build.recipe.spec.packages()?.into_iter().filter(|declared| wants_binaries && declared.files.is_some());
            packages.extend(declared.map(|declared| declared.package));
        } else if wants_binaries {
            self.run_steps(&mut build, self.compression(&target.distribution))?;
            packages = build.packages()?;
            if packages.is_empty() {
                let error = bad_input!("the spec has no %files section, so there is no package to write");
                return Err(error.at(&location).help("add one; it may be empty"));
            }
            self.apply_defaults(&mut packages, &target.distribution).map_err(|error| error.at(&location))?;
            self.nodes.add(&packages, &target.distribution, &self.knowledge)?;
        }
        let source = match self.arguments.dry_run {
            true => wants_source.then(|| build.recipe.spec.source_package()),
            false => wants_source.then(|| build.source_package(true)),
        };
        let source = Vec::from_iter(source.transpose()?);
        if !self.arguments.dry_run {
            lineage.sources = if self.arguments.writing.sbom { build.origins()? } else { Vec::new() };
            build.make_room(&packages)?;
        }
        self.write_packages(&packages, target, &target.formats, &lineage, &[]).map_err(|error| error.at(&location))?;
        self.write_rpms(&source, target, &lineage)?;
        if target.wants(Format::Module) && !packages.is_empty() {
            packages.iter().for_each(|package| self.engine.name_lost_scripts(package, "a module", false));
            self.gathered.add_module(Component::Ready(Box::new(Prefix::of_packages(&packages)?)), lineage)?;
        }
        match (self.arguments.dry_run || !wants_binaries, self.gathered.is_empty()) {
            (true, _) => build.discard_log(),
            (_, true) => close(build)?,
            (_, false) => self.open_builds.push(build),
        }
        Ok(())
    }

    fn run_steps(&self, build: &mut Build, compression: Compression) -> Result<()> {
        let check_needs = |build: &Build, only_generated| match self.arguments.nodeps {
            true => Ok(()),
            false => build.recipe.unmet_build_dependencies(only_generated, &self.supplies.met)?.map_or(Ok(()), Err),
        };
        check_needs(build, false)?;
        build.make_directories()?;
        build.gather_sources(true, self.compresses_in_pieces().then_some(compression))?;
        build.run(Stage::Prep)?;
        build.run(Stage::GenerateBuildRequires)?;
        check_needs(build, true)?;
        [Stage::Conf, Stage::Build, Stage::Install].into_iter().try_for_each(|stage| build.run(stage))?;
        build.read_generated_parts()?;
        if self.arguments.nocheck { Ok(()) } else { build.run(Stage::Check) }
    }
}

pub fn close(mut build: Build) -> Result<()> {
    build.run(Stage::Clean)?;
    build.discard_log();
    Ok(())
}
