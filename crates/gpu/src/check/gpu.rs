//! Whether a node's GPUs and driver run a file's code.

use std::collections::HashSet;

use super::{Finding, Judge, Rule, Status};
use crate::code::{Coverage, Fit};
use crate::facts::Facts;
use crate::knowledge::OldestDriver;
use crate::node::Node;
use crate::release::Release;
use crate::summary::Summary;

impl Judge<'_> {
    pub(super) fn gpu_findings(&self, judged: &[usize], node: &Node) -> Vec<(usize, Finding)> {
        let files = &self.loader.stack.files;
        // Beside the shared libraries, static ones are only for linking.
        let has_linked =
            judged.iter().any(|&file| files[file].facts.role.is_linked() && files[file].facts.code.has_kernels());
        let of_file = |&file: &usize| {
            let on_gpus = node.sm.iter().filter_map(|&sm| self.on_gpu(file, sm, node));
            (file, Vec::from_iter(self.driver_release(file, node).into_iter().chain(on_gpus)))
        };
        let counts =
            |file: &&usize| files[**file].facts.concerns_gpu() && (files[**file].facts.role.is_linked() || !has_linked);
        let mut all: Vec<_> = judged.iter().filter(counts).map(of_file).collect();

        // Some wheels hold a build for each CUDA release or GPU, and pick one at run time.
        let family = |file: usize| files[file].name().replace(|next: char| next.is_ascii_digit() || next == '.', "");
        let works = |findings: &[Finding]| findings.iter().all(|finding| finding.status != Status::Fails);
        let working: HashSet<_> =
            all.iter().filter(|(_, findings)| works(findings)).map(|(file, _)| family(*file)).collect();
        for (file, findings) in &mut all {
            let is_packaged = self.loader.stack.member_of(*file).is_some_and(|member| member.identity.is_some());
            if is_packaged && !self.linked_to.contains(file) && working.contains(&family(*file)) {
                for finding in findings.iter_mut().filter(|finding| finding.status == Status::Fails) {
                    let reason =
                        format!("{}, but the package has another build of this file that runs", finding.reason);
                    *finding = Finding::new(finding.rule, Status::Note, reason);
                }
            }
        }
        all.into_iter().flat_map(|(file, findings)| findings.into_iter().map(move |finding| (file, finding))).collect()
    }

    fn driver_release(&self, file: usize, node: &Node) -> Option<Finding> {
        let cuda = self.loader.stack.files[file].facts.cuda?;
        let cuda = if cuda.major >= 11 { cuda.any_minor() } else { cuda };
        let (status, reason) = compare(&format!("CUDA {cuda}"), cuda, self.knowledge.driver_to_run(cuda), node)?;
        let finding = Finding::new(Rule::Driver, status, reason);
        Some(self.allow_for_own_driver(file, finding.remedy("upgrade the driver, or use a build for an older CUDA")))
    }

    /// cuda-compat puts a newer libcuda in front of the node's, which only some drivers and GPUs accept.
    fn allow_for_own_driver(&self, file: usize, finding: Finding) -> Finding {
        let drivers = self.loader.loads_of(file).iter().filter(|load| load.name.starts_with("libcuda.so"));
        let mut own = drivers.filter_map(|load| load.found).map(|found| &self.loader.stack.files[found.file]);
        match own.find(|driver| !self.knowledge.driver.is_stub(&driver.path, &driver.facts.binary)) {
            Some(driver) => {
                let reason =
                    format!("{}, but the stack brings {}, which may make up for it", finding.reason, driver.name());
                Finding { reason, ..finding }.unless(true)
            }
            None => finding,
        }
    }

    fn on_gpu(&self, file: usize, sm: u32, node: &Node) -> Option<Finding> {
        let facts = &self.loader.stack.files[file].facts;
        let Fit { general, all, is_chosen } = facts.code.fit(sm, facts.role.is_linked())?;
        let rebuild = format!("use a build for sm_{sm}");
        let finding = |status, reason| Finding::new(Rule::GpuCode, status, reason);
        if general.native > general.jit || is_chosen && general.native > 0 {
            return Some(finding(Status::Native, counts(all, sm)));
        }
        if let Some(isa) = general.isa {
            let cuda = self.knowledge.release_of_ptx(isa);
            let subject = format!("{}; compiling PTX {isa}", counts(all, sm));
            return Some(match compare(&subject, cuda, self.knowledge.driver_to_compile(cuda), node) {
                None => {
                    finding(Status::Jit, counts(all, sm)).remedy(format!("the first start will be slow; {rebuild}"))
                }
                Some((status, reason)) => {
                    let too_new =
                        Finding::new(Rule::Ptx, status, reason).remedy(format!("upgrade the driver, or {rebuild}"));
                    self.allow_for_own_driver(file, too_new.unless(all.native > 0))
                }
            });
        }
        Some(if all.native + all.jit > 0 {
            finding(Status::Unknown, format!("{}, but not those that hold its general kernels", counts(all, sm)))
                .remedy(rebuild)
        } else if all.undecided > 0 {
            finding(
                Status::Unknown,
                format!("it has no SASS or PTX for sm_{sm}, but holds LTO IR or code of an unknown kind"),
            )
        } else {
            let reason = format!("no kernel image for sm_{sm} of {}; it has {}", node.called(), self.targets(facts));
            finding(Status::Fails, reason).remedy(rebuild).unless(facts.problem.is_some())
        })
    }

    fn targets(&self, facts: &Facts) -> String {
        let Summary { sass, ptx, .. } = Summary::of([facts].into_iter(), self.knowledge);
        let lists = [("SASS", sass), ("PTX", ptx)].into_iter().filter(|(_, targets)| !targets.is_empty());
        let lists = lists.map(|(form, targets)| {
            format!("{form} for {}", Vec::from_iter(targets.iter().map(ToString::to_string)).join(" "))
        });
        Vec::from_iter(lists).join(" and ")
    }
}

fn counts(Coverage { native, jit, total, .. }: Coverage, sm: u32) -> String {
    match (native, jit) {
        (_, 0) if native == total => format!("it has SASS for sm_{sm}"),
        (0, _) if jit == total => format!("it has only PTX for sm_{sm}"),
        (_, 0) => format!("{native} of {total} containers have SASS for sm_{sm}"),
        (0, _) => format!("it has no SASS for sm_{sm}, and PTX in {jit} of {total} containers"),
        _ => format!("{native} of {total} containers have SASS for sm_{sm}, and {jit} only PTX"),
    }
}

/// `None` if the node's driver supports the release, or the node does not say.
fn compare(subject: &str, cuda: Release, oldest: Option<OldestDriver>, node: &Node) -> Option<(Status, String)> {
    let name = node.called();
    if let Some(supported) = node.cuda {
        let supported_fully = Release { minor: supported.minor.or(Some(u32::MAX)), ..supported };
        let needs = match oldest {
            Some(OldestDriver::Known(oldest)) => format!("driver {oldest}"),
            _ => format!("a driver for CUDA {cuda}"),
        };
        let has = node.driver.as_ref().map_or("one".into(), |driver| format!("{driver},"));
        let reason = format!("{subject} needs {needs}; {name} has {has} for CUDA {supported}");
        return (cuda > supported_fully).then_some((Status::Fails, reason));
    }
    let driver = node.driver.as_ref()?;
    match oldest? {
        OldestDriver::Known(oldest) => driver
            .is_older_than(oldest)
            .then(|| (Status::Fails, format!("{subject} needs driver {oldest}; {name} has {driver}"))),
        OldestDriver::Beyond(last) if driver.is_older_than(last) => {
            Some((Status::Fails, format!("{subject} needs a driver newer than {last}; {name} has {driver}")))
        }
        OldestDriver::Beyond(_) => Some((
            Status::Unknown,
            format!(
                "{subject} needs a driver for CUDA {cuda}; give {name} a `cuda` key to say whether {driver} is one"
            ),
        )),
    }
}
