//! The GPU driver belongs to the host, and its stubs stand for nothing.

use std::collections::BTreeSet;

use hoist_model::{Binary, Dependency, Entry, Package, Relation, Reporter, Result, Sense, failed, paths};

/// The libraries that come with the driver.
pub struct DriverLibraries(Vec<String>);

impl DriverLibraries {
    /// The built-in list with a site's additions. Each name is a soname up to and including `.so`.
    pub fn with(additions: &[String]) -> Self {
        let listed = include_str!("../data/driver-libraries.txt").lines();
        let names = listed.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from);
        Self(names.chain(additions.iter().cloned()).collect())
    }

    /// Takes a soname, or a capability such as `libcuda.so.1()(64bit)`.
    pub fn includes(&self, soname: &str) -> bool {
        let follows = |rest: &str| rest.is_empty() || rest.starts_with(['.', '(']);
        self.0.iter().any(|name| soname.strip_prefix(name.as_str()).is_some_and(follows))
    }

    /// A real driver library needs libc at least.
    pub fn is_stub(&self, path: &str, binary: &Binary) -> bool {
        is_stub_directory(paths::parent(path))
            || binary.needed.is_empty() && binary.soname.as_ref().is_some_and(|soname| self.includes(soname))
    }

    /// Drops what stubs provide, and turns a need for the driver into a suggestion unless this build meets it.
    pub fn apply(&self, packages: &mut [Package], reporter: &Reporter) -> Result<()> {
        for package in packages.iter_mut() {
            check_run_paths(package, reporter)?;
            rewrite_found(package, |path, entry| {
                if entry.analysis.binary.as_ref().is_some_and(|binary| self.is_stub(path, binary)) {
                    entry.analysis.dependencies.retain(|dependency| dependency.relation != Relation::Provides);
                }
            });
        }
        let provided = packages.iter().flat_map(|package| package.related(Relation::Provides));
        let provided: BTreeSet<String> = provided.map(|dependency| dependency.name.clone()).collect();
        for package in packages {
            rewrite_found(package, |_, entry| {
                for need in entry.analysis.dependencies.iter_mut().filter(|item| item.relation == Relation::Requires) {
                    if self.includes(&need.name) && !provided.contains(&need.name) {
                        need.relation = Relation::Suggests;
                    }
                }
            });
        }
        Ok(())
    }
}

pub fn is_stub_directory(directory: &str) -> bool {
    directory.trim_end_matches('/').rsplit('/').next() == Some("stubs")
}

/// Edits each file's dependencies, and makes the package's follow. What the recipe states itself is kept.
fn rewrite_found(package: &mut Package, mut edit: impl FnMut(&str, &mut Entry)) {
    let is_found = |item: &Dependency| item.sense.intersects(Sense::FOUND_PROVISION | Sense::FOUND_REQUIREMENT);
    for (path, entry) in package.tree.iter_mut().filter(|(_, entry)| !entry.analysis.dependencies.is_empty()) {
        for dependency in entry.analysis.dependencies.iter().filter(|item| is_found(item)) {
            package.dependencies.remove(dependency);
        }
        edit(path, entry);
    }
    package.dependencies.extend(package.tree.values().flat_map(|entry| &entry.analysis.dependencies).cloned());
}

fn check_run_paths(package: &Package, reporter: &Reporter) -> Result<()> {
    for (path, entry) in &package.tree {
        let mut run_path = entry.analysis.binary.iter().flat_map(|binary| &binary.run_path);
        let Some(stubs) = run_path.find(|directory| is_stub_directory(directory)) else { continue };
        let problem = failed!("{path} has {stubs} on its run path, so it would load a stub instead of the driver");
        if !entry.analysis.is_prebuilt {
            return Err(problem.help("link with -L or -Wl,-rpath-link for that directory, and keep it out of -rpath"));
        }
        reporter.warn(&problem.help("this is a vendor's file, which stays as it is: do not install stubs there"));
    }
    Ok(())
}
