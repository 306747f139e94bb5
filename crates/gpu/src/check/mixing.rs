//! Parts that each work, but not together.

use hoist_model::paths;

use super::{Finding, Judge, Rule, Status};
use crate::loader::Loader;

const NEWEST_PLUGIN_VERSION: u32 = 64;

impl Judge<'_> {
    pub(super) fn mixed_cuda(&self, file: usize) -> Option<Finding> {
        let stack = &self.loader.stack;
        let facts = |file: usize| &stack.files[file].facts;
        if self.loader.loads_of(file).iter().all(|load| load.found.is_none() && !load.name.starts_with("libcu")) {
            return None;
        }
        let closure = self.loader.closure([file]);
        // What is not in the stack still tells its release by its name.
        let by_name = self.loader.loads_of(file).iter().filter(|load| load.opened.is_none());
        let by_name =
            by_name.filter_map(|load| Some((self.knowledge.release_of_library(&load.name)?.major, load.name.clone())));
        let tied = closure.iter().rev().filter_map(|&part| Some((facts(part).tied_major?, stack.describe(part, file))));
        let (older, first) = tied.chain(by_name).min_by_key(|pair| pair.0)?;
        let majors = closure.iter().filter_map(|&part| Some((facts(part).cuda?.major, part)));
        let (newer, second) = majors.max_by_key(|pair| pair.0).filter(|pair| pair.0 > older)?;
        let mut loads = closure.iter().flat_map(|&part| self.loader.loads_of(part)).filter_map(|load| load.found);
        let is_guess = loads.any(|found| found.is_guess && facts(found.file).concerns_gpu());
        let reason = format!(
            "it brings together {first} for CUDA {older} and {} for CUDA {newer}",
            stack.describe(second, file)
        );
        Some(
            Finding::new(Rule::MixedCuda, Status::Fails, reason)
                .remedy("use builds for one CUDA major")
                .unless(is_guess),
        )
    }

    /// Packages that would overwrite each other's GPU libraries, as cuDNN's wheels for two CUDA majors do.
    pub(super) fn clashes(&self) -> Vec<(usize, Finding)> {
        let stack = &self.loader.stack;
        let identity = |file: usize| stack.member_of(file).and_then(|member| member.identity.as_ref());
        let mut found = Vec::new();
        for copies in self.loader.shared_paths() {
            for &file in copies.iter().filter(|&&file| stack.files[file].facts.concerns_gpu()) {
                let is_rival = |&&other: &&usize| {
                    // In an installed tree, one has already replaced the other.
                    let differs =
                        stack.files[file].root == crate::stack::Root::Host || !self.loader.are_alike(file, other);
                    let [one, another] = [file, other].map(|index| stack.files[index].facts.binary.cpu);
                    differs
                        && one == another
                        && identity(file).zip(identity(other)).is_some_and(|(left, right)| left != right)
                };
                let Some(rival) = copies.iter().find(is_rival).and_then(|&other| stack.member_of(other)) else {
                    continue;
                };
                let reason = format!("{} has the same path, so one overwrites the other", rival.name);
                let finding = Finding::new(Rule::MixedCuda, Status::Fails, reason);
                found.push((file, finding.remedy("remove both, and install only one of them")));
            }
        }
        found
    }

    pub(super) fn mixed_cudnn(&self, file: usize) -> Option<Finding> {
        let stack = &self.loader.stack;
        let directory = |file: usize| (stack.files[file].root, paths::parent(&stack.files[file].path));
        let is_cudnn = stack.files[file].name().starts_with("libcudnn");
        let mut parts = self.loader.loads_of(file).iter().filter(|load| is_cudnn && load.name.starts_with("libcudnn"));
        parts.find_map(|load| {
            let found = load.found?;
            let other = stack.describe(found.file, file);
            let reason = match (self.loader.cudnn_version(file), self.loader.cudnn_version(found.file)) {
                (Some(own), Some(its)) if own == its => return None,
                (Some(own), Some(its)) => format!("this cuDNN {own} would load {other}, which is {its}"),
                _ => {
                    self.loader
                        .rivals(&load.name, found.file)
                        .into_iter()
                        .find(|&rival| directory(rival) == directory(file))?;
                    format!("this cuDNN would load {other} instead of its own part")
                }
            };
            let finding = Finding::new(Rule::MixedCudnn, Status::Fails, reason);
            Some(finding.remedy("keep one cuDNN on the search path").unless(found.is_guess))
        })
    }
}

/// NCCL passes over a network plugin that offers none of its interface's versions, and runs on slower sockets.
pub(super) fn nccl_plugins(loader: &mut Loader) -> Vec<(usize, Finding)> {
    let is_plugin = |&file: &usize| {
        let file = &loader.stack.files[file];
        file.name().starts_with("libnccl-net") && file.facts.role.is_linked()
    };
    let plugins: Vec<_> = (0..loader.loads.len()).filter(is_plugin).collect();
    let judge = |plugin: usize| {
        let nccl = loader.find(plugin, "libnccl.so.2")?;
        let files = &loader.stack.files;
        let accepted = &files[nccl.file].facts.plugin_versions;
        let is_offered = |version: &u32| files[plugin].facts.symbols.defines(&format!("ncclNetPlugin_v{version}"));
        let offered: Vec<_> =
            (1..=NEWEST_PLUGIN_VERSION).filter(is_offered).map(|version| format!("v{version}")).collect();
        let reason = format!(
            "it offers {} of NCCL's network interface; {} accepts v{} to v{}, and would run without it",
            if offered.is_empty() { "no version".into() } else { offered.join(", ") },
            loader.stack.describe(nccl.file, plugin),
            accepted.first()?,
            accepted.last()?
        );
        let finding =
            Finding::new(Rule::NcclPlugin, Status::Fails, reason).remedy("use a plugin that is built for this NCCL");
        (!accepted.iter().any(is_offered)).then(|| (plugin, finding.unless(nccl.is_guess)))
    };
    plugins.into_iter().filter_map(judge).collect()
}
