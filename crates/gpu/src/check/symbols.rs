//! Symbols that the copy of a library that loads does not define.

use super::{Finding, Judge, Rule, Status};
use crate::facts::Role;
use crate::loader::{Found, Load};
use crate::symbols::Import;

/// These version all their symbols, so they are not where a symbol without a version comes from.
const VERSIONED_RUNTIME: [&str; 9] =
    ["libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "libutil.so", "libstdc++.so", "libgcc_s.so", "ld-"];

impl Judge<'_> {
    pub(super) fn symbols(&self, file: usize) -> Option<Finding> {
        let files = &self.loader.stack.files;
        let is_known = |load: &Load, found: &Found| {
            let is_the_nodes = found.is_guess && self.knowledge.is_system_library(&load.name);
            load.opened.is_none() && !is_the_nodes && files[found.file].facts.problem.is_none()
        };
        let linked = self.loader.loads_of(file).iter().filter_map(|load| Some((load, load.found?)));
        let linked: Vec<_> =
            linked.filter(|(load, found)| is_known(load, found)).map(|(load, found)| (&load.name, found)).collect();
        if linked.is_empty() {
            return None;
        }
        let (what, (name, found)) =
            self.missing_version(file, &linked).or_else(|| self.missing_symbol(file, &linked))?;
        let reason = format!("it needs {what}, which {} lacks", self.loader.stack.describe(found.file, file));
        let remedy = format!("put the {name} that it was built with first on the search path");
        Some(Finding::new(Rule::Symbol, Status::Fails, reason).remedy(remedy).unless(found.is_guess))
    }

    fn missing_version<'a>(
        &self,
        file: usize,
        linked: &[(&'a String, Found)],
    ) -> Option<(String, (&'a String, Found))> {
        let files = &self.loader.stack.files;
        files[file].facts.binary.needed_versions.iter().filter(|need| !need.weak).find_map(|need| {
            let library = *linked.iter().find(|(name, _)| **name == need.library)?;
            let defined = &files[library.1.file].facts.binary.defined_versions;
            let has_it = |(soname, version): &(String, String)| [soname, version].contains(&&need.version);
            // Of a library with no versions at all, the loader only warns.
            (!defined.is_empty() && !defined.iter().any(has_it))
                .then(|| (format!("the version {}", need.version), library))
        })
    }

    fn missing_symbol<'a>(&self, file: usize, linked: &[(&'a String, Found)]) -> Option<(String, (&'a String, Found))> {
        let files = &self.loader.stack.files;
        let (closure, symbols) = (self.loader.closure([file]), |file: usize| &files[file].facts.symbols);
        let is_seen = |load: &Load| {
            let is_read = load.found.is_some_and(|found| files[found.file].facts.problem.is_none());
            is_read || load.opened.is_some() || VERSIONED_RUNTIME.iter().any(|start| load.name.starts_with(start))
        };
        let sees_all = closure.iter().all(|&part| self.loader.loads_of(part).iter().all(is_seen));
        let rivals: Vec<_> = linked.iter().map(|(name, found)| self.loader.rivals(name, found.file)).collect();
        // A program, or another library, may supply a symbol. So one counts only if there is a sign of where it belongs.
        let owner = |import: &Import| {
            if let Some(library) = &import.library {
                return linked.iter().find(|(name, _)| *name == library);
            }
            let by_rival =
                rivals.iter().position(|copies| copies.iter().any(|&copy| symbols(copy).defines(&import.name)));
            by_rival.map(|index| &linked[index]).or_else(|| {
                let by_prefix = linked.iter().find(|(_, found)| symbols(found.file).would_own(&import.name));
                let owner =
                    by_prefix.or(linked.first().filter(|_| files[file].facts.role == Role::Program && sees_all))?;
                // An absent library may be the one that has it, if its name starts alike.
                let is_namesake = |load: &Load| !is_seen(load) && load.name.get(..6) == owner.0.get(..6);
                let is_elsewhere = self.loader.loads_of(file).iter().any(is_namesake)
                    || files.iter().any(|other| other.facts.symbols.defines(&import.name));
                (!is_elsewhere).then_some(owner)
            })
        };
        let is_wanted = |import: &&Import| {
            import.library.as_ref().is_none_or(|library| linked.iter().any(|pair| pair.0 == library))
        };
        let is_undefined = |import: &&Import| !closure.iter().any(|&part| symbols(part).defines(&import.name));
        let mut undefined = symbols(file).imports.iter().filter(is_wanted).filter(is_undefined);
        undefined.find_map(|import| Some((format!("the symbol {}", import.name), *owner(import)?)))
    }
}
