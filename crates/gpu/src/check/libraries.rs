//! Libraries that are absent, hidden by another copy, or stubs.

use hoist_model::paths;

use super::{Finding, Judge, Rule, Status};
use crate::driver::is_stub_directory;
use crate::facts::Role;
use crate::loader::Load;
use crate::node::Node;

impl Judge<'_> {
    /// Only what a program or a proper library needs must be there. A plugin may be for software that the site lacks.
    fn is_plugin(&self, file: usize) -> bool {
        let file = &self.loader.stack.files[file];
        file.facts.role == Role::Library && !file.name().starts_with("lib")
    }

    pub(super) fn absent(&self, file: usize) -> Vec<Finding> {
        let is_absent = |load: &&Load| {
            let is_the_systems =
                load.opened.is_none() && self.knowledge.is_system_library(paths::file_name(&load.name));
            load.found.is_none() && !is_the_systems && !self.knowledge.driver.includes(&load.name)
        };
        let finding = |load: &Load| {
            let place = if self.loader.stack.search.is_exact { "on the search path" } else { "in the stack" };
            let finding =
                |status| Finding::new(Rule::MissingLibrary, status, format!("{}, which is not {place}", asks(load)));
            match self.is_complete && load.is_required() && !self.is_plugin(file) {
                true => finding(Status::Fails).remedy("add the package or the module that holds it"),
                false => finding(Status::Note),
            }
        };
        self.loader.loads_of(file).iter().filter(is_absent).map(finding).collect()
    }

    pub(super) fn absent_from_driver(&self, file: usize, node: &Node) -> Vec<Finding> {
        let Some(present) = &node.driver_libraries else { return Vec::new() };
        let is_absent = |load: &&Load| {
            let names = load.opened.as_ref().map_or(std::slice::from_ref(&load.name), |opened| &opened.names);
            load.found.is_none()
                && self.knowledge.driver.includes(&load.name)
                && !names.iter().any(|name| present.contains(name))
        };
        let finding = |load: &Load| {
            let is_failure = load.opened.is_none() || self.is_complete && load.is_required();
            let reason = format!("{}, which the driver of {} lacks", asks(load), node.called());
            Finding::new(Rule::DriverLibrary, if is_failure { Status::Fails } else { Status::Note }, reason)
                .remedy("install that part of the driver there, under that name")
        };
        self.loader.loads_of(file).iter().filter(is_absent).map(finding).collect()
    }

    pub(super) fn shadowed(&self, file: usize) -> Vec<Finding> {
        let stack = &self.loader.stack;
        let finding = |load: &Load| {
            let found = load.found.filter(|_| !self.knowledge.is_system_library(&load.name))?;
            // A library that its own package brings is the expected one.
            let is_own = stack.files[found.file].member == stack.files[file].member;
            let position = |file| stack.member_of(file).map(|member| member.position);
            let mut rivals = self.loader.rivals(&load.name, found.file).into_iter();
            let rival = rivals.find(|&rival| !is_own || found.is_guess || position(rival) != position(found.file))?;
            let [winner, loser] = [found.file, rival].map(|copy| stack.describe(copy, file));
            let reason = match found.is_guess {
                true => format!("for {}, the environment decides between {winner} and {loser}", load.name),
                false => format!("for {}, {winner} wins over {loser}", load.name),
            };
            Some(Finding::new(Rule::Shadowed, Status::Note, reason))
        };
        self.loader.loads_of(file).iter().filter_map(finding).collect()
    }

    pub(super) fn stub(&self, file: usize) -> Option<Finding> {
        let stack = &self.loader.stack;
        let is_stub =
            |index: usize| self.knowledge.driver.is_stub(&stack.files[index].path, &stack.files[index].facts.binary);
        let loaded = self.loader.loads_of(file).iter().filter_map(|load| load.found).find(|found| is_stub(found.file));
        let listed = stack.files[file].facts.binary.run_path.iter().find(|directory| is_stub_directory(directory));
        let reason = match (loaded, listed) {
            _ if is_stub(file) => return None,
            (Some(found), _) => format!("it would load the stub {}", stack.describe(found.file, file)),
            (None, listed) => format!("its run path holds {}, where it would find stubs before the driver", listed?),
        };
        let finding = Finding::new(Rule::Stub, Status::Fails, reason);
        Some(finding.remedy("keep stubs out of run paths and LD_LIBRARY_PATH; they are for linking only"))
    }
}

fn asks(load: &Load) -> String {
    match &load.opened {
        Some(opened) => format!("for {} it loads {}", opened.reason, load.name),
        None => format!("it needs {}", load.name),
    }
}
