//! What the other packages of a stack give a build.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hoist_engine::sandbox::{SEARCH_PATH, Sandbox};
use hoist_engine::scratch::Scratch;
use hoist_engine::{Engine, place};
use hoist_model::{Distribution, Kind, Result, Tree, paths};
use hoist_recipes::modules::{Environment, Modules};
use hoist_recipes::spack::Graph;
use hoist_recipes::spec::Setting;

use super::outputs::Output;
use super::{Format, Run};

#[derive(Default)]
pub struct Supplies {
    /// The outputs of each unit whose packages a spec sees.
    pub packages: Vec<Vec<Output>>,
    /// The modules that it loads.
    pub modules: Vec<Output>,
    /// The BuildRequires that those meet.
    pub met: Vec<String>,
    /// A Spack spec, as it was resolved for the plan.
    pub graph: Option<Graph>,
    pub externals: BTreeMap<PathBuf, (String, String)>,
}

/// The engine of one build, and what must outlive that build.
pub struct Supplied {
    pub engine: Arc<Engine>,
    /// The macro files that the packages install.
    pub settings: Vec<Setting>,
    _layer: Scratch,
}

/// One unit's packages, for this distribution if it has any.
fn choose<'a>(outputs: &'a [Output], distribution: &Distribution, cpu: &str) -> Vec<&'a Output> {
    let usable = || {
        outputs.iter().filter(|own| {
            [Format::Rpm, Format::Deb].contains(&own.format)
                && ["noarch", "all", cpu].contains(&hoist_gpu::cpu::family(&own.arch))
                && !own.is_debug()
        })
    };
    let best = usable().max_by_key(|own| {
        (own.distribution == distribution.name, (own.format == Format::Deb) == distribution.is_debian())
    });
    usable()
        .filter(|own| best.is_some_and(|best| (&best.distribution, best.format) == (&own.distribution, own.format)))
        .collect()
}

impl Run<'_> {
    pub(super) fn supplied(&self, distribution: &Distribution, cpu: &str) -> Result<Supplied> {
        let (supplies, own, layer) = (&self.supplies, &self.engine, self.engine.cache.scratch("layer"));
        if supplies.packages.is_empty() && supplies.modules.is_empty() {
            return Ok(Supplied { engine: own.clone(), settings: Vec::new(), _layer: layer });
        }
        let (mut sandbox, probe, tree) =
            (own.sandbox.clone(), Sandbox::lazy(own), self.arguments.module_tree(self.site)?);
        let (modules, before) = (Modules::of_site(Some(&tree), None), probe.environment());
        let mut environment = modules.purged(before.clone());
        for output in supplies.modules.iter().filter(|output| ["noarch", cpu].contains(&output.arch.as_str())) {
            modules.load(&format!("{}/{}", output.name, output.version), &mut environment)?;
        }
        sandbox.readable.extend(
            environment
                .directories()
                .into_iter()
                .chain(modules.roots())
                .filter(|path| !supplies.modules.is_empty() && path.exists()),
        );

        let (mut files, mut held, root) = (Tree::new(), Vec::new(), sandbox.root.clone().unwrap_or("/".into()));
        for output in supplies.packages.iter().flat_map(|outputs| choose(outputs, distribution, cpu)) {
            let mut imported = own.import(&output.path, &output.path, None)?;
            for (path, mut entry) in std::mem::take(&mut imported.package.tree) {
                if let Kind::File(content) = &mut entry.kind {
                    content.link_group = None;
                }
                // Where /lib is a link into /usr, rpm would follow it.
                let top = path.split('/').nth(1).unwrap_or_default();
                let is_merged = root.join(top).is_symlink() && root.join("usr").join(top).exists();
                files.insert(if is_merged { format!("/usr{path}") } else { path }, entry);
            }
            held.push(imported);
        }
        fs_err::create_dir_all(layer.path())?;
        place::lay_out(&files, layer.path(), &Default::default())?;
        let is_in_place = files.is_empty() || probe.has_namespaces()?;
        if is_in_place {
            sandbox.layer = Some(layer.path().into());
        } else {
            own.reporter.note("without a sandbox in user namespaces, the stack's packages are on the search paths, and not at their own");
            sandbox.readable.push(layer.path().into());
        }
        add_search_paths(
            &files,
            &if is_in_place { String::new() } else { layer.path().display().to_string() },
            &mut environment,
        );
        sandbox
            .environment
            .extend(environment.variables.into_iter().filter(|(name, value)| before.get(name) != Some(value)));
        let macros = files.keys().filter(|path| {
            ["/usr/lib/rpm/macros.d/macros.", "/etc/rpm/macros."].iter().any(|start| path.starts_with(start))
        });
        let settings = macros
            .map(|path| layer.path().join(&path[1..]))
            .filter(|path| path.canonicalize().is_ok_and(|real| real.starts_with(layer.path())))
            .map(Setting::Load)
            .collect();
        let engine = Engine {
            cache: own.cache.clone(),
            reporter: own.reporter.clone(),
            threads: own.threads,
            fetch: own.fetch.clone(),
            sandbox,
            signing_key: None,
        };
        Ok(Supplied { engine: Arc::new(engine), settings, _layer: layer })
    }
}

/// The loader's cache does not know these files, and the host may not use `lib64` or a vendor's prefix at all.
fn add_search_paths(files: &Tree, under: &str, environment: &mut Environment) {
    let directories = BTreeSet::from_iter(files.keys().flat_map(|path| paths::ancestors(path)));
    for directory in directories
        .into_iter()
        .filter(|directory| !directory.contains(':') && !hoist_gpu::driver::is_stub_directory(directory))
    {
        let is_usual =
            under.is_empty() && (directory == "/usr/include" || SEARCH_PATH.split(':').any(|own| own == directory));
        let is_prefix = |above: &str| {
            !paths::ancestors(above)
                .chain([above])
                .any(|own| ["include", "share", "site-packages", "dist-packages"].contains(&paths::file_name(own)))
        };
        let lists: &[&str] = match paths::file_name(directory) {
            "pkgconfig" => &["PKG_CONFIG_PATH"],
            _ if is_usual || !is_prefix(paths::parent(directory)) => &[],
            "bin" => &["PATH"],
            "include" => &["CPATH"],
            "cmake" => &["CMAKE_PREFIX_PATH"],
            name if name == "lib" || name == "lib64" || name.ends_with("-linux-gnu") => {
                let inside = files
                    .range(format!("{directory}/lib")..)
                    .take_while(|pair| pair.0.starts_with(&format!("{directory}/lib")));
                if inside.map(|pair| Path::new(pair.0)).any(|path| path.parent() == Some(directory.as_ref())) {
                    &["LIBRARY_PATH", "LD_LIBRARY_PATH"]
                } else {
                    &[]
                }
            }
            _ => &[],
        };
        lists.iter().for_each(|list| environment.prepend(list, &format!("{under}{directory}")));
    }
}
