//! Writes packages under temporary names. The caller publishes them once all are whole.

use std::path::Path;

use hoist_formats::digest::Algorithm;
use hoist_formats::{payload, rpm};
use hoist_model::{Compression, Package, Phase, Result};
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
        scratch::sweep(directory);
        let stage = |package: &Package, threads| {
            let task = self.reporter.start(Phase::Write, &rpm::file_name(package), Some(package.installed_size()));

            let mut file = StagedFile::create(directory)?;
            rpm::write(package, &mut file, &self.rpm_options(settings, threads), &task)?;
            file.close()
        };
        // A package of one piece cannot use several threads, so those are written side by side.
        let is_small = |package: &Package| !payload::has_own_pieces(package.installed_size(), settings.compression);
        let small = packages.par_iter().map(|package| is_small(package).then(|| stage(package, 1)).transpose());
        let small = small.collect::<Result<Vec<_>>>()?;
        packages
            .iter()
            .zip(small)
            .map(|(package, done)| done.map_or_else(|| stage(package, self.threads), Ok))
            .collect()
    }
}
