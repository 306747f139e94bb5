//! Builds a graph's packages into a module tree, each after its dependencies.

use std::collections::BTreeMap;

use hoist_engine::cache::Bucket;
use hoist_engine::lock::Lock;
use hoist_engine::modules::{self, modulefile::quote, usual_variables};
use hoist_engine::prefix::{self, Building};
use hoist_engine::sandbox::{Messages, Sandbox};
use hoist_engine::{import, place};
use hoist_model::{Phase, Result, bad_input, failed};
use rayon::prelude::*;
use serde_json::json;

use super::{ALL, AT_RUN_TIME, CHANGED_MEANWHILE, Installer, RECORD, read_node};
use crate::linking::{self, Surroundings};
use crate::prefix::Built;
use crate::spack::Node;
use crate::spack::python::Call;
use crate::spack::sources::{Fetched, Wanted};

impl Installer<'_> {
    /// Fetches every source before the first build, so that a bad one leaves the tree as it was.
    pub fn install(&self) -> Result<BTreeMap<usize, Built>> {
        self.graph.nodes.iter().filter(|node| node.external).try_for_each(check_external)?;
        let mut indexes = Vec::new();
        for &index in self.modules.keys() {
            indexes.extend(self.current(index)?.is_none().then_some(index));
        }
        let (engine, options, wanted) = (&*self.repository.engine, self.options, self.all_wanted(&indexes)?);
        let fetch = |all: Vec<Option<Wanted>>| {
            all.into_iter().map(|one| one.map(|one| one.fetch(engine, options)).transpose()).collect::<Result<Vec<_>>>()
        };
        let mut fetched = BTreeMap::from_iter(
            indexes.into_iter().zip(wanted.into_par_iter().map(fetch).collect::<Result<Vec<_>>>()?),
        );
        let mut done = BTreeMap::new();
        for &index in self.modules.keys() {
            let built = self.install_one(index, fetched.remove(&index), &done);
            done.insert(
                index,
                built.map_err(|error| error.note(format!("{} is not installed", self.modules[&index].id)))?,
            );
        }
        Ok(done)
    }

    fn install_one(
        &self,
        index: usize,
        fetched: Option<Vec<Option<Fetched>>>,
        done: &BTreeMap<usize, Built>,
    ) -> Result<Built> {
        let (engine, node, installs) = (&self.repository.engine, &self.graph.nodes[index], self.options.installs);
        let (mut module, prefix) = (self.modules[&index].clone(), &node.prefix);
        let _lock = installs
            .then(|| Lock::beside(prefix, &engine.reporter).and_then(|lock| prefix::restore(prefix).map(|()| lock)))
            .transpose()?;
        if let Some(old) = self.current(index)? {
            if installs {
                self.tree.write_modulefile(&old.id)?;
            }
            return Ok(Built::new(old, prefix, [self.tree.modulefile(&module.id)], None, Vec::new(), false));
        }
        let is_another = read_node(prefix).is_some_and(|old| old.hash != node.hash);
        let fetched = fetched
            .filter(|_| !is_another)
            .ok_or_else(|| failed!("{CHANGED_MEANWHILE} {}", module.id).help("run this again"))?;
        self.tree.check_free(&module.id, &module.cpu)?;
        let sandbox = Sandbox::started(engine)?;
        let request = self.stage(index, &sandbox, &fetched)?;
        for own in self.graph.closure(index, ALL).into_iter().filter(|&own| own != index) {
            let Node { prefix, compilers, .. } = &self.graph.nodes[own];
            match done.get(&own).filter(|built| built.files != built.prefix) {
                Some(built) if !sandbox.redirect(&built.files, prefix)? => {
                    return Err(
                        failed!("without mount namespaces, dependencies must be installed").help("add module to --to")
                    );
                }
                Some(_) => {}
                None => {
                    let elsewhere =
                        compilers.values().filter(|path| !path.starts_with(prefix)).filter_map(|path| path.parent());
                    elsewhere.chain([prefix.as_path()]).for_each(|path| sandbox.share(path, false));
                }
            }
        }
        // A module of the stack may lead into others.
        if !self.options.stack.is_empty() {
            self.tree
                .installed()?
                .iter()
                .map(|other| self.tree.prefix(&other.id, &other.cpu))
                .filter(|other| read_node(other).is_none() && other != prefix)
                .for_each(|other| sandbox.share(&other, false));
        }
        let log = engine.cache.directory(Bucket::Logs).join(format!(
            "{}-{}-{}.log",
            node.name,
            node.version,
            std::process::id()
        ));
        fs_err::create_dir_all(engine.cache.directory(Bucket::Logs))?;
        let messages =
            if self.options.shows_output { Messages::KeepAndShow } else { Messages::Keep }(Some(log.clone()));
        let (building, task) = (
            Building::start(&sandbox, prefix, installs)?,
            engine.reporter.start(Phase::Build, &module.id.to_string(), None),
        );
        let changes: Vec<[String; 4]> =
            Call { sandbox: &sandbox, graph: &self.graph, building: Some(&building), messages }
                .run(&self.repository.roots, request)
                .map_err(|error| error.note(format!("the whole log is in {}", log.display())))?;
        let stage = building.finish()?;
        drop((task, fs_err::remove_file(log)));

        let mut files = import::list(stage.path())?.0;
        engine.scan_tree(&mut files)?;
        (module.variables, module.script) =
            (usual_variables(&module.id, &files), changes.iter().map(as_tcl).collect::<Result<_>>()?);
        let directories = |types| {
            let prefixes = self
                .graph
                .closure(index, types)
                .into_iter()
                .map(|own| done.get(&own).map_or(&self.graph.nodes[own].prefix, |built| &built.files));
            Vec::from_iter(
                prefixes.flat_map(|prefix| ["lib", "lib64"].map(|name| prefix.join(name).display().to_string())),
            )
        };
        let around = Surroundings {
            prefix,
            stage: stage.path(),
            work: vec![sandbox.build_directory().into()],
            library_path: directories(AT_RUN_TIME),
            build_library_path: directories(ALL),
            remedy: "make that package a link dependency",
        };
        linking::check(engine, &files, &around)?;
        modules::seal(&module, stage.path())?;
        place::write_open_file(
            &stage.path().join(RECORD),
            &json!(Node { edges: Vec::new(), ..node.clone() }).to_string(),
        )?;
        let origins = fetched.into_iter().flatten().filter_map(|file| Some((file.origin, file.path?))).collect();
        let held = if installs {
            stage.publish(prefix).and_then(|()| self.tree.write_modulefile(&module.id)).map(|()| None)?
        } else {
            Some((stage, sandbox))
        };
        let modulefile = self.tree.modulefile(&module.id);
        Ok(Built::new(module, prefix, [modulefile], held, origins, true))
    }
}

fn check_external(node: &Node) -> Result<()> {
    // Sites often give /usr for a CUDA of which that holds only the driver's tools.
    let signs: &[&str] = if node.name == "cuda" { &["include/cuda.h", "bin/nvcc"] } else { &[""] };
    let absent = node.compilers.values().find(|path| !path.exists()).cloned();
    let Some(absent) =
        absent.or((!signs.iter().any(|sign| node.prefix.join(sign).exists())).then(|| node.prefix.join(signs[0])))
    else {
        return Ok(());
    };
    let error = bad_input!("the external {} is not there: {} does not exist", node.name, absent.display())
        .help("give the directory that holds its bin and include");
    Err(node.location.iter().fold(error, |error, location| error.at(location)))
}

fn as_tcl([action, name, value, separator]: &[String; 4]) -> Result<String> {
    if name.is_empty() || !name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_') {
        return Err(bad_input!("the recipe sets {name:?}, which is no name of a variable"));
    }
    let delimiter = if separator == ":" { String::new() } else { format!(" -d {}", quote(separator)) };
    Ok(match action.as_str() {
        _ if name == "LD_LIBRARY_PATH" && hoist_gpu::driver::is_stub_directory(value) => String::new(),
        "set" => format!("        setenv {name} {}\n", quote(value)),
        "unset" => format!("        unsetenv {name}\n"),
        "prepend" | "append" | "remove" => format!("        {action}-path{delimiter} {name} {}\n", quote(value)),
        _ => return Err(bad_input!("`{action}` is no change to the environment")),
    })
}
