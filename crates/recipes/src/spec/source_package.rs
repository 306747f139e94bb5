//! The source package: the spec and all its sources.

use std::path::Path;

use hoist_engine::fetch::Algorithm;
use hoist_model::{Content, Dependency, Entry, Error, FileFlags, Kind, Origin, Package, Result, Sense};
use hoist_spec::{Access, Stage};

use super::Build;
use super::sources::plain_mode;

impl Build {
    /// The sources that the build got, each with its checksum unless it is a directory.
    pub fn origins(&self) -> Result<Vec<Origin>> {
        let hash =
            |path: &Path| path.is_file().then(|| Algorithm::Sha256.of_file(path, &Default::default())).transpose();
        self.origins.iter().map(|(origin, path)| Ok(Origin { sha256: hash(path)?, ..origin.clone() })).collect()
    }

    /// Without `with_sources`, it holds the spec alone and serves to list the build's dependencies.
    pub fn source_package(&self, with_sources: bool) -> Result<Package> {
        let (recipe, time) = (&self.recipe, self.clock()?.time);
        let spec = &recipe.spec;
        let mut package = spec.source_package()?;
        // The real directory would make each build's bytes differ.
        let text =
            spec.text.replace(&*recipe.sandbox_directory().to_string_lossy(), hoist_engine::sandbox::BUILD_DIRECTORY);
        package.source.get_or_insert_default().recipe = Some(text);
        if spec.steps.contains_key(&Stage::GenerateBuildRequires) {
            let mut feature = Dependency::rpm_feature("DynamicBuildRequires", "4.15.0-1");
            feature.sense |= Sense::MISSING_OK;
            package.dependencies.insert(feature);
        }
        let mut add = |name: &str, path: &Path, flags| {
            let metadata = fs_err::metadata(path)?;
            let content = Content::new(path, metadata.len());
            package
                .tree
                .insert(name.to_owned(), Entry::new(Kind::File(content), plain_mode(&metadata), time).flagged(flags));
            Ok::<_, Error>(())
        };
        let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        add(&name_of(&spec.path), &spec.path, FileFlags::SPEC)?;
        let may_download = recipe.request.is_native() || !spec.macros.is_true("_disable_source_fetch")?;
        for source in spec.sources().iter().filter(|_| with_sources) {
            let flags = if source.is_omitted { FileFlags::GHOST } else { FileFlags::empty() };
            add(&source.file_name, &recipe.host.sources.obtain(source, may_download)?, flags)?;
        }
        for icon in spec.icons.iter().filter(|_| with_sources) {
            add(&name_of(icon.as_ref()), &spec.macros.resolve(icon, Access::Read)?, FileFlags::empty())?;
        }
        self.stamp(&mut package)?;
        Ok(package)
    }
}
