//! Makes sure that what a build installed will load once the build's directory and dependencies are gone.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hoist_engine::{Engine, host};
use hoist_gpu::driver::is_stub_directory;
use hoist_gpu::knowledge::Knowledge;
use hoist_model::{Binary, BinaryKind, Result, Tree, failed, paths};

pub struct Surroundings<'a> {
    pub prefix: &'a Path,
    /// Where the prefix's files are for now.
    pub stage: &'a Path,
    /// The build's own directories, as it saw them.
    pub work: Vec<PathBuf>,
    /// `LD_LIBRARY_PATH` with the module loaded, and as the build had it.
    pub library_path: Vec<String>,
    pub build_library_path: Vec<String>,
    /// How this kind of recipe says that it needs a library at run time.
    pub remedy: &'static str,
}

/// `tree` has been scanned. Gives the directories outside the prefix in which its run paths find libraries.
pub fn check(engine: &Engine, tree: &Tree, around: &Surroundings) -> Result<BTreeSet<PathBuf>> {
    let (knowledge, cached) = (LazyCell::new(Knowledge::default), LazyCell::new(host::cached_libraries));
    let own = BTreeSet::from_iter(tree.keys().map(|path| paths::file_name(path)));
    let holds = |directory: &str, name: &str| {
        let path = PathBuf::from(paths::resolve(&format!("{directory}/{name}"), |_| None).unwrap_or_default());
        path.strip_prefix(around.prefix).map_or(path.clone(), |inside| around.stage.join(inside)).exists()
    };
    let is_the_hosts = |name: &str| match &engine.sandbox.root {
        Some(root) => ["lib64", "usr/lib64", "usr/lib", &format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH)]
            .iter()
            .any(|directory| root.join(directory).join(name).is_symlink() || root.join(directory).join(name).exists()),
        None => {
            cached.iter().any(|path| path.ends_with(name))
                || ["/lib64", "/usr/lib64", "/usr/lib"].iter().any(|directory| holds(directory, name))
        }
    };
    let is_loaded_here =
        |binary: &&Binary| binary.kind != BinaryKind::Object && binary.cpu == Some(std::env::consts::ARCH);
    let mut reached = BTreeSet::new();
    for (path, binary) in
        tree.iter().filter_map(|(path, entry)| Some((path, entry.analysis.binary.as_deref().filter(is_loaded_here)?)))
    {
        let origin = around.prefix.join(paths::parent(path));
        let expand =
            |entry: &String| entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin.to_string_lossy());
        let run_path: Vec<_> = binary.run_path.iter().map(expand).filter(|entry| entry.starts_with('/')).collect();
        let is_work = |directory: &Path| {
            around.work.iter().any(|work| directory.starts_with(work)) && !directory.starts_with(around.prefix)
        };
        if let Some(directory) = run_path.iter().chain(&binary.needed).find(|directory| is_work(directory.as_ref())) {
            return Err(failed!("{path} looks for libraries in {directory}, which is gone after the build")
                .help("link it with a run path under its prefix, or install it with the build system's own rule"));
        }
        if let Some(directory) = run_path.iter().find(|directory| is_stub_directory(directory)) {
            return Err(failed!(
                "{path} has {directory} on its run path, so it would load a stub instead of the driver"
            )
            .help("link with -L or -Wl,-rpath-link for that directory, and keep it out of -rpath"));
        }
        for name in binary.needed.iter().filter(|name| !knowledge.driver.includes(name)) {
            let by_run_path = run_path.iter().find(|directory| holds(directory, name));
            reached.extend(by_run_path.map(PathBuf::from).filter(|directory| !directory.starts_with(around.prefix)));
            // A library may get another of the prefix through the program that loads them both.
            let is_passed_on = !binary.has_interpreter && own.contains(name.as_str());
            if by_run_path.is_some()
                || is_passed_on
                || name.starts_with('/') && holds("", name)
                || around.library_path.iter().any(|directory| holds(directory, name))
                || is_the_hosts(name)
            {
                continue;
            }
            let (problem, lender) = (
                failed!("{path} needs {name}, which it will not find"),
                around.build_library_path.iter().find(|directory| holds(directory, name)),
            );
            let is_main =
                ["bin", "sbin", "lib", "lib64"].contains(&paths::parent(path)) && !knowledge.is_system_library(name);
            match lender {
                Some(directory) => {
                    return Err(problem
                        .help(format!("the build had it in {directory}: {}, or link with a run path", around.remedy)));
                }
                None if is_main => return Err(problem.help(format!("install that library too, or {}", around.remedy))),
                None => engine.reporter.warn(&problem.help("it loads only on nodes that have that library")),
            }
        }
    }
    Ok(reached)
}
