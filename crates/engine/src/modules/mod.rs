//! A module tree: `software/CPU/NAME/VERSION` for each prefix, and `modulefiles/NAME/VERSION` for all its CPUs.

pub mod modulefile;
mod usual;

use std::path::{Path, PathBuf};

use hoist_model::{
    Entry, Error, Module, ModuleName, Phase, Reporter, Result, Tree, bad_input, compare_versions, failed, text,
};
use serde::{Deserialize, Serialize};

pub use self::usual::usual_variables;
use crate::scratch::StagedDirectory;
use crate::{place, prefix};

/// In each prefix. It marks the prefix as hoist's, and the modulefile is made from it.
const RECORD: &str = ".hoist/module.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    #[serde(flatten)]
    module: Module,
}

#[derive(Clone)]
pub struct ModuleTree {
    root: PathBuf,
}

impl ModuleTree {
    pub fn at(root: &Path) -> Result<Self> {
        let root: PathBuf = std::path::absolute(root)?.components().collect();
        if root.to_str().is_none_or(|text| text.contains(|next: char| next == ':' || next.is_control())) {
            return Err(bad_input!("a search path cannot hold {}", root.display())
                .help("use a tree without a colon in its path"));
        }
        Ok(Self { root })
    }

    pub fn modulefiles(&self) -> PathBuf {
        self.root.join("modulefiles")
    }

    pub fn modulefile(&self, id: &ModuleName) -> PathBuf {
        self.modulefiles().join(id.to_string())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Holds the modulefiles that loading a compiler or an MPI puts on the search path.
    pub fn hierarchy(&self) -> PathBuf {
        self.root.join("hierarchy")
    }

    pub fn in_hierarchy(&self, module: &Module) -> Option<PathBuf> {
        module
            .in_hierarchy
            .as_ref()
            .filter(|path| !path.contains("/."))
            .map(|path| self.hierarchy().join(path.trim_start_matches(['/', '.'])))
    }

    pub fn prefix(&self, id: &ModuleName, cpu: &str) -> PathBuf {
        self.root.join("software").join(cpu).join(id.to_string())
    }

    /// In the order of their names and versions.
    pub fn installed(&self) -> Result<Vec<Module>> {
        let level =
            |directories: Vec<PathBuf>| directories.iter().flat_map(|directory| visible(directory)).collect::<Vec<_>>();
        let prefixes = level(level(visible(&self.root.join("software"))));
        let mut modules =
            prefixes.iter().filter_map(|prefix| read_record(prefix).transpose()).collect::<Result<Vec<_>>>()?;
        modules.sort_by(|left, right| {
            left.id
                .name
                .cmp(&right.id.name)
                .then(compare_versions(&left.id.version, &right.id.version))
                .then(left.cpu.cmp(&right.cpu))
        });
        Ok(modules)
    }

    /// One for each CPU that it is installed for.
    pub fn builds(&self, id: &ModuleName) -> Result<Vec<Module>> {
        visible(&self.root.join("software"))
            .iter()
            .filter_map(|cpu| read_record(&cpu.join(id.to_string())).transpose())
            .collect()
    }

    /// Fails if something that is not hoist's is in the module's way.
    pub fn check_free(&self, id: &ModuleName, cpu: &str) -> Result<()> {
        let (prefix, modulefile) = (self.prefix(id, cpu), self.modulefile(id));
        let is_foreign_prefix =
            !prefix.join(RECORD).exists() && fs_err::read_dir(&prefix).is_ok_and(|mut inside| inside.next().is_some());
        let is_foreign_file =
            modulefile.exists() && !text::read(&modulefile).is_ok_and(|text| text.contains(modulefile::MARK));
        if let Some(path) = [(is_foreign_prefix, &prefix), (is_foreign_file, &modulefile)].into_iter().find(|row| row.0)
        {
            return Err(bad_input!("{} is there already, and hoist did not make it", path.1.display())
                .help("move it away, or use another name or tree"));
        }
        Ok(())
    }

    /// `tree` has paths relative to the prefix.
    pub fn stage_files(&self, module: &Module, tree: &Tree, reporter: &Reporter) -> Result<StagedDirectory> {
        let task = reporter.start(Phase::Write, &module.id.to_string(), Some(tree.values().map(Entry::size).sum()));
        self.check_free(&module.id, &module.cpu)?;
        let staged = prefix::stage_beside(&self.prefix(&module.id, &module.cpu))?;
        place::lay_out(tree, staged.path(), &task)?;
        Ok(staged)
    }

    /// The prefix appears whole, and the modulefile after it.
    pub fn install(&self, module: &Module, staged: StagedDirectory) -> Result<()> {
        seal(module, staged.path())?;
        staged.publish(&self.prefix(&module.id, &module.cpu))?;
        self.write_modulefile(&module.id)
    }

    pub fn write_modulefile(&self, id: &ModuleName) -> Result<()> {
        // Another CPU's build may install at the same moment, and its modulefile may land before this one.
        let mut written = None;
        loop {
            let builds = self.builds(id)?;
            if written.as_ref() == Some(&builds) {
                return Ok(());
            }
            let placed: Vec<_> =
                builds.iter().map(|module| (self.prefix(id, &module.cpu).display().to_string(), module)).collect();
            let files = builds.iter().filter_map(|module| self.in_hierarchy(module)).chain([self.modulefile(id)]);
            files.into_iter().try_for_each(|file| place::write_open_file(&file, &modulefile::text(&placed)))?;
            written = Some(builds);
        }
    }

    /// Removes each of these, for `cpu` or for all, unless a module that stays needs it.
    pub fn remove(&self, ids: &[ModuleName], cpu: Option<&str>, reporter: &Reporter) -> Result<Vec<Module>> {
        let is_named = |module: &Module| ids.contains(&module.id) && cpu.is_none_or(|cpu| cpu == module.cpu);
        let (going, staying): (Vec<_>, Vec<_>) = self.installed()?.into_iter().partition(is_named);
        if let Some(id) = ids.iter().find(|id| going.iter().all(|module| module.id != **id)) {
            return Err(
                bad_input!("{} holds no module {id}", self.root.display()).help("`hoist module list` lists them")
            );
        }
        for module in &going {
            let has_another = staying.iter().any(|other| other.id.name == module.id.name && other.cpu == module.cpu);
            let is_it = |name: &String| *name == module.id.to_string() || *name == module.id.name && !has_another;
            let shares_cpu =
                |other: &Module| other.cpu == module.cpu || [&*other.cpu, &*module.cpu].contains(&"noarch");
            let users = staying
                .iter()
                .filter(|other| shares_cpu(other) && other.requires.iter().chain(&other.links_to).any(is_it));
            let users: Vec<_> = users.map(|other| other.id.to_string()).collect();
            if !users.is_empty() {
                return Err(
                    failed!("{} is needed by {}", module.id, users.join(", ")).help("remove those first, or with it")
                );
            }
        }
        for module in &going {
            let (file, prefix) = (self.modulefile(&module.id), self.prefix(&module.id, &module.cpu));
            let is_last = staying.iter().all(|other| other.id != module.id);
            let files = self.in_hierarchy(module).into_iter().chain([file.clone()]);
            files.filter(|file| is_last && file.exists()).try_for_each(fs_err::remove_file)?;
            prefix::remove(&prefix, reporter)?;
            if !is_last {
                self.write_modulefile(&module.id)?;
            }
            [file, prefix]
                .iter()
                .filter_map(|path| path.parent())
                .for_each(|emptied| drop(fs_err::remove_dir(emptied)));
        }
        Ok(going)
    }
}

fn visible(directory: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Finishes a prefix: everyone can read it, and it says what it is and what it holds.
pub fn seal(module: &Module, staged: &Path) -> Result<()> {
    // A download may hold a symlink of this name.
    crate::scratch::remove_all(&staged.join(".hoist"))?;
    place::open_to_all(staged)?;
    prefix::list_files(staged)?;
    write_record(module, staged)
}

pub fn write_record(module: &Module, prefix: &Path) -> Result<()> {
    let text = serde_json::to_string_pretty(&Record { format: FORMAT, module: module.clone() })
        .map_err(|error| failed!("{error}"))?;
    place::write_open_file(&prefix.join(RECORD), &(text + "\n"))
}

pub fn read_record(prefix: &Path) -> Result<Option<Module>> {
    let path = prefix.join(RECORD);
    let Some(text) = path.exists().then(|| text::read(&path)).transpose()? else { return Ok(None) };
    let damaged = |error: serde_json::Error| -> Error {
        bad_input!("{error}")
            .at(&hoist_model::Location { file: path.as_path().into(), line: error.line().max(1) })
            .help("build that module again")
    };
    let record: Record = serde_json::from_str(&text).map_err(damaged)?;
    if record.format > FORMAT {
        return Err(
            bad_input!("{} is in format {}, of a later hoist", path.display(), record.format).help("upgrade hoist")
        );
    }
    ModuleName::new(&record.module.id.name, &record.module.id.version)?;
    Ok(Some(record.module))
}
