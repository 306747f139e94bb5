//! Whether a node's CPU, kernel and C libraries load a file.

use hoist_model::compare_versions;

use super::{Finding, Judge, Rule, Status};
use crate::glibc;
use crate::node::Node;

const SMALLEST_PAGE: u64 = 4096;
/// From this release on, the loader asks only that segments be aligned to a page.
const LENIENT_GLIBC: &str = "2.35";

impl Judge<'_> {
    pub(super) fn wrong_cpu(&self, own: &[usize], node: &Node) -> Option<(usize, Finding)> {
        let files = &self.loader.stack.files;
        let cpus = || own.iter().filter_map(|&file| Some((file, files[file].facts.binary.cpu?)));
        if let Some(wanted) = node.cpu.as_deref().filter(|&wanted| cpus().all(|(_, cpu)| cpu != wanted)) {
            let (file, cpu) = cpus().next()?;
            let reason = format!("it is built for {cpu}; {} has {wanted}", node.called());
            return Some((
                file,
                Finding::new(Rule::Cpu, Status::Fails, reason).remedy(format!("use the {wanted} build")),
            ));
        }
        let sm = node.sm.iter().find(|&&sm| !self.knowledge.is_jetson_sm(sm))?;
        let is_judged = |&(_, cpu): &(usize, &str)| node.cpu.as_deref().is_none_or(|wanted| wanted == cpu);
        let with_gpu = || cpus().filter(is_judged).filter(|&(file, _)| files[file].facts.concerns_gpu());
        let (file, _) =
            with_gpu().next().filter(|_| with_gpu().all(|(file, cpu)| cpu == "aarch64" && self.is_for_jetson(file)))?;
        let reason = format!("it is a build for Jetson boards; {} is a server with sm_{sm}", node.called());
        Some((file, Finding::new(Rule::Cpu, Status::Fails, reason).remedy("use the linux-sbsa build")))
    }

    /// NVIDIA calls the boards' platform aarch64, and the servers' sbsa.
    fn is_for_jetson(&self, index: usize) -> bool {
        let (file, member) = (&self.loader.stack.files[index], self.loader.stack.member_of(index));
        let is_archive = |part: &str| part.contains("-linux-aarch64-") && part.contains("-archive");
        file.path.split('/').chain(member.map(|member| member.source.as_str())).any(is_archive)
            || file.path.contains("/targets/aarch64-linux/")
            || file.facts.binary.needed.iter().any(|name| self.knowledge.is_jetson_library(name))
    }

    pub(super) fn system_findings(&self, file: usize, node: &Node) -> Vec<Finding> {
        [self.glibc(file, node), self.glibcxx(file, node), self.segments(file, node)].into_iter().flatten().collect()
    }

    fn glibc(&self, file: usize, node: &Node) -> Option<Finding> {
        let (needed, has) = (glibc::needed(&self.loader.stack.files[file].facts.binary)?, node.glibc.as_ref()?);
        let brings_its_own =
            self.loader.loads_of(file).iter().any(|load| load.name == "libc.so.6" && load.found.is_some());
        (compare_versions(&has.0, needed).is_lt() && !brings_its_own).then(|| {
            Finding::new(Rule::Glibc, Status::Fails, format!("it needs glibc {needed}; {} has {has}", node.called()))
                .remedy("use a build for an older glibc, or run it in a container")
        })
    }

    fn glibcxx(&self, file: usize, node: &Node) -> Option<Finding> {
        const NAME: &str = "libstdc++.so.6";
        let files = &self.loader.stack.files;
        let (needed, has) = (glibc::needed_glibcxx(&files[file].facts.binary)?, node.glibcxx.as_ref()?);
        let is_enough = |copy: usize| {
            let versions = files[copy].facts.binary.defined_versions.iter().map(|pair| &pair.1);
            glibc::newest_glibcxx(versions).is_some_and(|newest| compare_versions(newest, needed).is_ge())
        };
        // A copy that is sure to load is judged by its symbols.
        let found = self.loader.loads_of(file).iter().find(|load| load.name == NAME).and_then(|load| load.found);
        let is_met = found.is_some_and(|found| {
            !found.is_guess || is_enough(found.file) || self.loader.rivals(NAME, found.file).into_iter().any(is_enough)
        });
        (compare_versions(&has.0, needed).is_lt() && !is_met).then(|| {
            let reason = format!("it needs GLIBCXX_{needed}; the libstdc++ of {} has {has}", node.called());
            Finding::new(Rule::Glibcxx, Status::Fails, reason).remedy("add a newer GCC's libraries to the stack")
        })
    }

    fn segments(&self, file: usize, node: &Node) -> Option<Finding> {
        let facts = &self.loader.stack.files[file].facts;
        let segments = || facts.segments.iter().filter(|_| facts.role.is_linked() && facts.binary.cpu.is_some());
        let broken = |status, when: &str| {
            let reason = format!("a segment's address and offset are not aligned alike, so {when}");
            Finding::new(Rule::Alignment, status, reason)
                .remedy("patchelf or strip damaged it; restore the original file")
        };
        if segments().any(|segment| segment.shift % SMALLEST_PAGE != 0) {
            return Some(broken(Status::Fails, "it cannot be loaded"));
        }
        if let Some(page) = node.page_size.filter(|&page| page > SMALLEST_PAGE)
            && segments().any(|segment| segment.alignment < page || segment.shift % page != 0)
        {
            let reason =
                format!("its segments are aligned for smaller pages than the {} KiB of {}", page >> 10, node.called());
            let remedy = format!("use a build that is linked with -z max-page-size={page}");
            return Some(Finding::new(Rule::PageSize, Status::Fails, reason).remedy(remedy));
        }
        segments().find(|segment| segment.alignment > 1 && segment.shift % segment.alignment != 0)?;
        let status = match &node.glibc {
            Some(has) if has.is_older_than(LENIENT_GLIBC) => Status::Fails,
            Some(_) => Status::Note,
            None => Status::Unknown,
        };
        Some(broken(status, &format!("glibc before {LENIENT_GLIBC} refuses it")))
    }
}
