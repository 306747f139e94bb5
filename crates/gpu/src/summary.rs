//! What several files need and offer as one package.

use std::collections::BTreeSet;

use hoist_model::compare_versions;

use crate::code::{Form, Target};
use crate::facts::Facts;
use crate::glibc;
use crate::knowledge::{Knowledge, OldestDriver};
use crate::release::Release;

#[derive(Default, serde::Serialize)]
pub struct Summary {
    pub cpus: BTreeSet<&'static str>,
    pub cuda: Option<Release>,
    /// The oldest that runs its machine code, if the release is a known one.
    pub driver: Option<String>,
    pub glibc: Option<String>,
    pub glibcxx: Option<String>,
    /// The targets that some kernel is built for.
    pub sass: BTreeSet<Target>,
    pub ptx: BTreeSet<Target>,
    /// How many files could not be read in full.
    pub unknown: usize,
}

impl Summary {
    pub fn of<'a>(files: impl Iterator<Item = &'a Facts> + Clone, knowledge: &Knowledge) -> Self {
        let newest = |needed: fn(&hoist_model::Binary) -> Option<&str>| {
            let versions = files.clone().filter_map(|facts| needed(&facts.binary));
            versions.max_by(|left, right| compare_versions(left, right)).map(String::from)
        };
        let targets = |is_wanted: fn(Form) -> bool| {
            let images = files.clone().flat_map(|facts| facts.code.images());
            images.filter(|row| !row.0.has_no_kernel && is_wanted(row.1.form)).map(|row| row.1.target).collect()
        };
        let cuda = files.clone().filter_map(|facts| facts.cuda).max();
        Self {
            cpus: files.clone().filter_map(|facts| facts.binary.cpu).collect(),
            cuda,
            driver: match cuda.and_then(|cuda| knowledge.driver_to_run(cuda)) {
                Some(OldestDriver::Known(driver)) => Some(driver.to_owned()),
                _ => None,
            },
            glibc: newest(glibc::needed),
            glibcxx: newest(glibc::needed_glibcxx),
            sass: targets(|form| form == Form::Sass),
            ptx: targets(|form| matches!(form, Form::Ptx { .. })),
            unknown: files.filter(|facts| facts.problem.is_some()).count(),
        }
    }

    /// Short phrases such as `sm_70 dropped` and `driver 525 to 580`.
    pub fn changes_to(&self, new: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for (prefix, old, now) in [("sm_", &self.sass, &new.sass), ("PTX for compute_", &self.ptx, &new.ptx)] {
            let sms = |targets: &BTreeSet<Target>| BTreeSet::from_iter(targets.iter().map(|target| target.sm));
            let written = |targets: &BTreeSet<Target>, sm| list(targets.iter().filter(|target| target.sm == sm));
            // What a damaged file held is not known, so neither is what came or went.
            let [dropped, added] = [(new, "dropped"), (self, "added")]
                .map(|(side, word)| if side.unknown > 0 { format!("perhaps {word}") } else { word.to_owned() });
            changes.extend(sms(old).difference(&sms(now)).map(|sm| format!("{prefix}{sm} {dropped}")));
            changes.extend(sms(now).difference(&sms(old)).map(|sm| format!("{prefix}{sm} {added}")));
            for &sm in sms(old).intersection(&sms(now)).filter(|&&sm| written(old, sm) != written(now, sm)) {
                changes.push(format!("{prefix}{} to {prefix}{}", written(old, sm), written(now, sm)));
            }
        }
        let majors = self.cuda.zip(new.cuda).filter(|(old, now)| old.major != now.major);
        let [old_cuda, new_cuda] = [self, new]
            .map(|side| side.cuda.map(|cuda| if majors.is_some() { cuda.any_minor() } else { cuda }.to_string()));
        let cpus = |side: &Self| Some(list(side.cpus.iter())).filter(|text| !text.is_empty());
        for (name, old, now) in [
            ("CUDA", &old_cuda, &new_cuda),
            ("driver", &self.driver, &new.driver),
            ("glibc", &self.glibc, &new.glibc),
            ("GLIBCXX", &self.glibcxx, &new.glibcxx),
            ("CPU", &cpus(self), &cpus(new)),
        ] {
            let [from, to] = [old, now].map(|value| value.as_deref().unwrap_or("none"));
            changes.extend((old != now).then(|| format!("{name} {from} to {to}")));
        }
        changes
    }
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join("/")
}
