//! Loads a site's modules, whether hoist, Pmodules, Lmod or Environment Modules keeps them.

pub mod dialect;
mod environment;
mod evaluate;
mod overlays;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_engine::modules::{ModuleTree, modulefile};
use hoist_model::{Module, Result, bad_input, compare_versions, failed, paths, text};

pub use self::environment::{Environment, Loaded};
pub use self::overlays::Overlays;
use self::overlays::{HIERARCHICAL_GROUPS, Overlay, Placed, groups};

const DEEPEST: usize = 64;
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
/// What a module that the user had loaded may have left.
const PURGED: [&str; 21] = [
    "CC",
    "CXX",
    "FC",
    "F77",
    "F90",
    "CFLAGS",
    "CPPFLAGS",
    "CXXFLAGS",
    "LDFLAGS",
    "LIBS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CPP_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "LOADEDMODULES",
    "_LMFILES_",
    "BASH_ENV",
];

pub struct Modules<'a> {
    tree: Option<&'a ModuleTree>,
    overlays: Option<&'a Overlays>,
    /// The one that wins first.
    used: Vec<&'a Overlay>,
    /// Whether a modulefile may run programs.
    is_trusted: bool,
}

impl<'a> Modules<'a> {
    pub(crate) fn new(
        tree: Option<&'a ModuleTree>,
        overlays: Option<&'a Overlays>,
        used: Vec<&'a Overlay>,
        is_trusted: bool,
    ) -> Self {
        Self { tree, overlays, used, is_trusted }
    }

    /// Those of a tree, of Pmodules' base overlay, and of `MODULEPATH`.
    pub fn of_site(tree: Option<&'a ModuleTree>, overlays: Option<&'a Overlays>) -> Self {
        Self::new(tree, overlays, Vec::from_iter(overlays.and_then(|overlays| overlays.get("base").ok())), false)
    }

    /// `variables` with no module loaded, and with the search path for all of them.
    pub fn purged(&self, mut variables: BTreeMap<String, String>) -> Environment {
        // In the sandbox, a variable is there because the user asked for it.
        if self.is_trusted {
            variables.retain(|name, _| !PURGED.contains(&name.as_str()));
            let own =
                std::env::var("PMODULES_HOME").map(|home| format!("{home}/bin:{home}/libexec:")).unwrap_or_default();
            variables.insert("PATH".into(), own + SYSTEM_PATH);
        }
        variables.remove("MODULEPATH");
        let mut environment = Environment::of(variables);
        // A hierarchy that the user has entered is not the build's.
        let is_entered = |directory: &str| {
            HIERARCHICAL_GROUPS.iter().any(|group| directory.contains(&format!("/{group}/modulefiles/")))
        };
        for directory in std::env::var("MODULEPATH")
            .unwrap_or_default()
            .split(':')
            .filter(|directory| !directory.is_empty() && !is_entered(directory))
        {
            environment.change(
                "append",
                "MODULEPATH",
                &std::path::absolute(directory).unwrap_or_default().to_string_lossy(),
            );
        }
        self.refresh(&mut environment);
        environment
    }

    /// Puts the overlays' groups and the tree on the search path, as they are now.
    pub fn refresh(&self, environment: &mut Environment) {
        let (mut replaced, mut directories) = (Vec::new(), Vec::from_iter(self.tree.map(ModuleTree::modulefiles)));
        for overlay in &self.used {
            let group = |directory: &Path| {
                directory.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
            };
            let own = groups(&overlay.modulefiles_root);
            directories.extend(
                own.iter()
                    .filter(|directory| {
                        !HIERARCHICAL_GROUPS.contains(&&*group(directory)) && !replaced.contains(&group(directory))
                    })
                    .cloned(),
            );
            replaced.extend(own.iter().filter(|_| overlay.hides == "r").map(|directory| group(directory)));
        }
        let listed = environment.list("MODULEPATH");
        for directory in directories
            .iter()
            .rev()
            .map(|directory| directory.to_string_lossy().into_owned())
            .filter(|directory| !listed.contains(directory))
        {
            environment.prepend("MODULEPATH", &directory);
        }
    }

    /// What a confined build must see, beside the modules that it loads.
    pub fn roots(&self) -> Vec<PathBuf> {
        self.used
            .iter()
            .map(|overlay| overlay.install_root.clone())
            .chain(self.tree.map(|tree| tree.root().join("software")))
            .collect()
    }

    /// The modulefile, and the whole name. Without a version, the default or else the highest is taken.
    pub fn find(&self, name: &str, environment: &Environment) -> Option<(PathBuf, String)> {
        let file = |path: PathBuf| {
            [PathBuf::from(format!("{}.lua", path.display())), path].into_iter().find(|path| path.is_file())
        };
        for directory in environment
            .list("MODULEPATH")
            .into_iter()
            .map(PathBuf::from)
            .filter(|_| !name.contains("..") && !name.starts_with('/'))
        {
            let place = directory.join(name);
            let entries = fs_err::read_dir(&place)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok());
            let versions = entries
                .filter(|version| !version.starts_with('.'))
                .map(|version| version.trim_end_matches(".lua").to_owned());
            let linked = || {
                Some(
                    fs_err::read_link(place.join("default"))
                        .ok()?
                        .file_name()?
                        .to_str()?
                        .trim_end_matches(".lua")
                        .to_owned(),
                )
            };
            let whole = linked()
                .or_else(|| versions.max_by(|left, right| compare_versions(left, right)))
                .map_or(name.into(), |version| format!("{name}/{version}"));
            if let Some(found) = file(directory.join(&whole)) {
                return Some((found, whole));
            }
            let hides = self
                .used
                .iter()
                .any(|overlay| overlay.hides == "h" && directory.starts_with(&overlay.modulefiles_root));
            if hides && directory.join(paths::parent(name)).is_dir() {
                break;
            }
        }
        None
    }

    /// `None` for a module that is not there, or whose tool has no stages.
    pub fn stage(&self, name: &str, environment: &Environment) -> Option<String> {
        let (file, name) = self.find(name, environment)?;
        self.identify(&file, &name).ok()?.loaded.stage
    }

    pub fn load(&self, name: &str, environment: &mut Environment) -> Result<()> {
        self.load_within(name, environment, &mut Vec::new())
    }

    fn load_within(&self, name: &str, environment: &mut Environment, above: &mut Vec<String>) -> Result<()> {
        if environment.list("LOADEDMODULES").iter().any(|loaded| loaded == name || paths::below(loaded, name).is_some())
        {
            return Ok(());
        }
        if above.len() >= DEEPEST || above.iter().any(|other| other == name) {
            return Err(bad_input!("these modules load each other: {} -> {name}", above.join(" -> ")));
        }
        let (file, whole) = self.find(name, environment).ok_or_else(|| {
            let by = above.last().map(|user| format!(", which {user} loads")).unwrap_or_default();
            failed!("there is no module {name}{by}")
                .note(format!("the search path is {}", environment.list("MODULEPATH").join(":")))
                .help("add its directory to MODULEPATH")
        })?;
        above.push(name.into());
        self.load_file(&file, &whole, environment, above)?;
        above.pop();
        Ok(())
    }

    /// `above` holds the modules that wait for this one.
    pub fn load_file(
        &self,
        file: &Path,
        name: &str,
        environment: &mut Environment,
        above: &mut Vec<String>,
    ) -> Result<()> {
        let Identified { loaded, module, text } = self.identify(file, name)?;
        if let (Some(module), Some(prefix)) = (&module, &loaded.prefix) {
            module.requires.iter().try_for_each(|name| self.load_within(name, environment, above))?;
            for variable in module.variables.iter().filter(|_| prefix.is_dir()) {
                let path = prefix.join(&variable.path).components().collect::<PathBuf>();
                environment.change(
                    if variable.is_list { "prepend" } else { "set" },
                    &variable.name,
                    &path.to_string_lossy(),
                );
            }
        }
        let text = module.zip(loaded.prefix.as_ref()).map_or(text, |(module, prefix)| script(&module, prefix));
        self.run(&text, file, name, environment, above)?;
        environment.change("append", "LOADEDMODULES", name);
        environment.loaded.push(loaded);
        Ok(())
    }

    /// Runs the script of a module that is not installed yet, whose files are at `prefix`.
    pub fn run_script(&self, module: &Module, prefix: &Path, environment: &mut Environment) -> Result<()> {
        self.run(
            &script(module, prefix),
            "the block's modulefile".as_ref(),
            &module.id.to_string(),
            environment,
            &mut Vec::new(),
        )
    }

    fn run(
        &self,
        text: &str,
        file: &Path,
        name: &str,
        environment: &mut Environment,
        above: &mut Vec<String>,
    ) -> Result<()> {
        let mut asked = Vec::new();
        while !text.is_empty() {
            let mut changes = match file.extension().is_some_and(|ending| ending == "lua") {
                true => evaluate::lua(text, file, name, environment)?,
                false => evaluate::tcl(text, file, name, environment, self.is_trusted)?,
            };
            let Some(other) = changes.pop_if(|last| last.action == "load") else {
                changes.into_iter().for_each(|change| environment.apply(change));
                break;
            };
            if asked.contains(&other.name) {
                return Err(failed!("{} goes on asking for {}", file.display(), other.name));
            }
            changes
                .into_iter()
                .filter(|change| change.name == "MODULEPATH")
                .for_each(|change| environment.apply(change));
            self.load_within(&other.name, environment, above)?;
            asked.push(other.name);
        }
        Ok(())
    }

    fn identify(&self, file: &Path, name: &str) -> Result<Identified> {
        let text = text::read(file)?;
        let mut loaded = Loaded { name: name.into(), id: name.into(), stage: None, prefix: None };
        let mut module = None;
        if text.contains(modulefile::MARK) {
            // Its record says the same, and needs no Tcl.
            for prefix in modulefile::prefixes(&text).into_iter().rev() {
                let is_for_here = |record: &Module| ["noarch", std::env::consts::ARCH].contains(&record.cpu.as_str());
                if let Some(record) = hoist_engine::modules::read_record(&prefix)?.filter(is_for_here) {
                    (loaded.id, loaded.stage, loaded.prefix) =
                        (record.id.to_string(), record.stage.clone(), Some(prefix));
                    module = Some(record);
                }
            }
        } else if let Some(placed) = Placed::of(file, self.overlays) {
            let is_in_overlay = self
                .overlays
                .is_some_and(|overlays| overlays.all.iter().any(|overlay| overlay.modulefiles_root == placed.root));
            let is_tcl = file.extension().is_none_or(|ending| ending != "lua");
            if is_tcl && (is_in_overlay || placed.stated_stage().is_some() || dialect::is_pmodules(&text)) {
                let roots = Vec::from_iter(
                    [&placed.root]
                        .into_iter()
                        .chain(self.used.iter().rev().map(|overlay| &overlay.modulefiles_root))
                        .cloned(),
                );
                let (own, version) = name.split_once('/').unwrap_or((name, ""));
                let context = dialect::Context {
                    name: own,
                    version,
                    group: &placed.group,
                    path: &placed.path,
                    roots: &roots,
                    files: &placed.prefix,
                };
                module = Some(Module { requires: placed.dependencies(), ..dialect::translate(&text, &context) });
                (loaded.stage, loaded.prefix) = (Some(placed.stage()), Some(placed.prefix));
            }
        }
        Ok(Identified { loaded, module, text })
    }
}

struct Identified {
    loaded: Loaded,
    /// For one of hoist's or Pmodules'. Any other is only its text.
    module: Option<Module>,
    text: String,
}

fn script(module: &Module, prefix: &Path) -> String {
    let set = || format!("set PREFIX {}\n{}", modulefile::quote(&prefix.to_string_lossy()), module.script);
    if module.script.is_empty() { String::new() } else { set() }
}

/// What a build script's `module` function calls. Gives shell code, or for `stage` a word.
pub fn command(arguments: &[String]) -> Result<String> {
    let overlays = Overlays::named_root().and_then(|root| Overlays::read(Some(root)).ok());
    let (modules, before) = (
        Modules::of_site(None, overlays.as_ref()),
        BTreeMap::from_iter(
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
        ),
    );
    let mut environment = Environment::of(before.clone());
    match arguments.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        Some(("load" | "add", names)) => names.iter().try_for_each(|name| modules.load(name, &mut environment))?,
        Some(("use", directories)) => directories
            .iter()
            .filter(|word| word.starts_with('/'))
            .for_each(|directory| environment.prepend("MODULEPATH", directory)),
        Some(("list", _)) => eprintln!("{}", environment.list("LOADEDMODULES").join("\n")),
        Some(("stage", [name])) if modules.find(name, &environment).is_some() => {
            return Ok(modules.stage(name, &environment).unwrap_or("stable".into()));
        }
        _ => {
            return Err(bad_input!("`module {}` cannot be done in a build", arguments.join(" "))
                .help("it takes load, use and list; put the modules in build_requires"));
        }
    }
    Ok(environment.as_shell(&before))
}
