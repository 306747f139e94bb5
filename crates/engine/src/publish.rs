//! Writes packages under temporary names. The caller publishes them once all are whole.

use std::path::Path;

use hoist_formats::digest::Algorithm;
use hoist_formats::{deb, payload, rpm, tarball};
use hoist_model::{Compression, Package, Phase, Result, Task};
use rayon::prelude::*;

use crate::Engine;
use crate::scratch::{self, FinishedFile, StagedFile};

#[derive(Clone, Copy)]
pub struct RpmSettings {
    pub compression: Compression,
    pub file_digest: Algorithm,
    pub with_md5: bool,
}

impl RpmSettings {
    pub fn new(compression: Compression) -> Self {
        Self { compression, file_digest: Algorithm::Sha256, with_md5: false }
    }
}

#[derive(Clone, Copy)]
pub struct Packing {
    pub compression: Compression,
    /// Whether the cache gets the compressed pieces, which costs a second write of each.
    pub keeps_pieces: bool,
}

impl Engine {
    pub(crate) fn signer(&self) -> Option<&dyn rpm::Signer> {
        self.signing_key.as_ref().map(|key| key as _)
    }

    pub(crate) fn rpm_options(&self, settings: RpmSettings, threads: usize) -> rpm::Options<'_> {
        let RpmSettings { compression, file_digest, with_md5 } = settings;
        let payload = payload::Options { compression, threads, store: Some(&self.cache) };
        rpm::Options { payload, file_digest, with_md5, signer: self.signer() }
    }

    /// Gives one file for each package, in order.
    pub fn stage_rpms(
        &self,
        packages: &[Package],
        directory: &Path,
        settings: RpmSettings,
    ) -> Result<Vec<FinishedFile>> {
        let packing = Packing { compression: settings.compression, keeps_pieces: true };
        self.stage_each(packages, directory, packing, rpm::file_name, |package, file, options, task| {
            rpm::write(package, file, &self.rpm_options(settings, options.threads), task)
        })
    }

    /// The packages are in Debian's dialect.
    pub fn stage_debs(&self, packages: &[Package], directory: &Path, packing: Packing) -> Result<Vec<FinishedFile>> {
        self.stage_each(packages, directory, packing, deb::file_name, deb::write)
    }

    pub fn stage_tars(&self, packages: &[Package], directory: &Path, packing: Packing) -> Result<Vec<FinishedFile>> {
        let name = |package: &Package| tarball::file_name(package, packing.compression.codec);
        self.stage_each(packages, directory, packing, name, |package, file, options, task| {
            tarball::write(&package.tree, file, payload::Needs::default(), options, task).map(drop)
        })
    }

    fn stage_each(
        &self,
        packages: &[Package],
        directory: &Path,
        packing: Packing,
        name: impl Fn(&Package) -> String + Sync,
        write: impl Fn(&Package, &mut StagedFile, &payload::Options, &Task) -> Result<()> + Sync,
    ) -> Result<Vec<FinishedFile>> {
        scratch::sweep(directory);
        self.for_each_package(packages, packing, |package, options| {
            let task = self.reporter.start(Phase::Write, &name(package), Some(package.installed_size()));
            let mut file = StagedFile::create(directory)?;
            write(package, &mut file, options, &task)?;
            file.close()
        })
    }

    /// A package of one piece cannot use several threads, so those are written side by side.
    pub(crate) fn for_each_package<T: Send>(
        &self,
        packages: &[Package],
        Packing { compression, keeps_pieces }: Packing,
        write: impl Fn(&Package, &payload::Options) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let store = keeps_pieces.then_some(&self.cache as _);
        let write = |package, threads| write(package, &payload::Options { compression, threads, store });
        let is_small = |package: &Package| !payload::has_own_pieces(package.installed_size(), compression);
        let small = packages.par_iter().map(|package| is_small(package).then(|| write(package, 1)).transpose());
        let small = small.collect::<Result<Vec<_>>>()?;
        let write_large = |package| {
            let cores = self.sandbox.budget.as_ref().map(|budget| budget.take(self.threads - 1));
            write(package, cores.as_ref().map_or(self.threads, |cores| 1 + cores.count))
        };
        packages.iter().zip(small).map(|(package, done)| done.map_or_else(|| write_large(package), Ok)).collect()
    }
}
