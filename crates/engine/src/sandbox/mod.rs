//! Runs a recipe's code so that it can write only in the build's own directories.
//!
//! A confined job starts as `hoist __sandbox PLAN`, a fresh process with one thread, which can enter namespaces.

mod job;
mod landlock;
mod layer;
mod namespaces;
mod plan;
mod redirect;
mod view;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use hoist_model::{Error, Result, failed};

pub use self::job::{Finished, Job, Messages, last_lines};
use self::plan::{Confinement, Mount, Plan};
pub use self::plan::{ENTRY_POINT, enter};
pub use self::redirect::{REDIRECT, run_redirected};
pub use self::view::Wanted;
use crate::budget::{self, Budget};
use crate::scratch::Scratch;
use crate::{Engine, fetch};

/// Where a build sees its directory, so that the real place leaves no trace in what it compiles.
pub const BUILD_DIRECTORY: &str = "/builddir";
const HOME: &str = "/home/builder";
const OWN_PROGRAM: &str = "/run/hoist/hoist";
pub const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Default)]
pub struct Policy {
    pub disabled: bool,
    pub network: bool,
    /// Takes the system's directories from here instead of from `/`.
    pub root: Option<PathBuf>,
    /// More of the host that jobs may read.
    pub readable: Vec<PathBuf>,
    pub environment: Vec<(String, String)>,
    /// The real paths of files that jobs must not read, wherever they lie.
    pub secrets: Vec<PathBuf>,
    /// A directory of other packages' files, which jobs see as if they were installed.
    pub layer: Option<PathBuf>,
    /// The jobserver, where several builds share the cores.
    pub budget: Option<Arc<Budget>>,
    /// A job's log goes to the standard error too.
    pub echoes: bool,
}

impl Policy {
    /// Where the system's directories are taken from.
    pub fn system_root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new("/"))
    }

    /// Adds the remedy for a failure that the end of its log blames on the disk or the sandbox.
    pub fn explain(&self, error: Error, end: &str, where_to_write: &str) -> Error {
        if end.contains("No space left on device") || end.contains("Disk quota exceeded") {
            return error.disk_full();
        }
        let is_confined = !self.disabled;
        if is_confined
            && ["Could not resolve", "Network is unreachable", "name resolution"].iter().any(|sign| end.contains(sign))
        {
            return error.help("the sandbox has no network; make the download a source, or pass --network");
        }
        if is_confined && end.contains("Read-only file system") {
            return error.help(format!("a step may write only in its own directories; {where_to_write}"));
        }
        error
    }

    pub fn refuse_secret(&self, path: &Path) -> Result<()> {
        if self.is_secret(path) {
            return Err(hoist_model::bad_input!(
                "{} is a signing key or its passphrase, so no recipe gets it",
                path.display()
            ));
        }
        Ok(())
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        !self.secrets.is_empty() && path.canonicalize().is_ok_and(|real| self.secrets.contains(&real))
    }
}

pub struct Sandbox {
    engine: Arc<Engine>,
    scratch: Scratch,
    /// Where jobs see the build's directory.
    build_view: PathBuf,
    shared: RefCell<Vec<Mount>>,
    /// Changes to the environment that the recipe made.
    variables: RefCell<BTreeMap<String, Option<String>>>,
    confinement: OnceCell<Option<Confinement>>,
}

impl Sandbox {
    /// Touches nothing until a job runs. Jobs see the build's directory at its real path.
    pub fn lazy(engine: &Arc<Engine>) -> Self {
        let scratch = engine.cache.scratch("build");
        let build_view = scratch.path().join("build");
        Self {
            engine: engine.clone(),
            scratch,
            build_view,
            shared: RefCell::default(),
            variables: RefCell::default(),
            confinement: OnceCell::new(),
        }
    }

    /// Starts at once, and shows the build's directory at [`BUILD_DIRECTORY`] if the kernel allows.
    pub fn started(engine: &Arc<Engine>) -> Result<Self> {
        let mut sandbox = Self::lazy(engine);
        if sandbox.has_namespaces()? {
            sandbox.build_view = BUILD_DIRECTORY.into();
        }
        Ok(sandbox)
    }

    pub fn build_directory(&self) -> &Path {
        &self.build_view
    }

    /// Makes a directory and its parents where jobs see `view`.
    pub fn create_directory(&self, view: &Path) -> Result<()> {
        let host = self.resolve(view, Wanted::Write)?;
        if host.starts_with(self.scratch.path()) {
            self.engine.cache.create()?;
        }
        Ok(fs_err::create_dir_all(host)?)
    }

    /// Shows a directory of the host at its own path.
    pub fn share(&self, path: &Path, is_writable: bool) {
        self.shared.borrow_mut().push(Mount { is_writable, ..Mount::read_only(path, path) });
    }

    /// Shows `host`, writable, at `view`, where nothing need exist. False if there are no namespaces to do that with.
    pub fn redirect(&self, host: &Path, view: &Path) -> Result<bool> {
        if !self.has_namespaces()? {
            return Ok(false);
        }
        // The mount point must not be made on the host. So the directory that would hold it is put together anew.
        let above = view.ancestors().skip(1).find(|above| above.exists()).unwrap_or(view);
        if self.resolve(above, Wanted::Read).is_ok() && self.resolve(above, Wanted::Write).is_err() {
            let frame = self.scratch.path().join("frame");
            fs_err::create_dir_all(&frame)?;
            let children = fs_err::read_dir(above)?
                .flatten()
                .filter(|child| !child.file_name().as_encoded_bytes().starts_with(b"."));
            let children =
                Vec::from_iter(children.map(|child| child.path()).filter(|child| {
                    child != view && self.resolve(child, Wanted::Read).is_ok_and(|host| host.exists())
                }));
            self.shared.borrow_mut().push(Mount::read_only(frame, above));
            children.iter().for_each(|child| self.share(child, false));
        }
        self.shared.borrow_mut().push(Mount::writable(host, view));
        Ok(true)
    }

    pub fn set_variable(&self, name: &str, value: Option<&str>) {
        self.variables.borrow_mut().insert(name.to_owned(), value.map(String::from));
    }

    /// What a job's environment holds.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let policy = &self.engine.sandbox;
        let mut environment = BTreeMap::new();
        if policy.disabled {
            let variables = std::env::vars_os();
            environment.extend(
                variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
            );
        } else {
            let is_in_place = self.confinement.get() == Some(&Some(Confinement::Landlock));
            let own = |name, view: &str| {
                if is_in_place { self.scratch.path().join(name).display().to_string() } else { view.into() }
            };
            environment.extend([("HOME".to_owned(), own("home", HOME)), ("TMPDIR".to_owned(), own("tmp", "/tmp"))]);
            let fixed = [
                ("PATH", SEARCH_PATH),
                ("USER", "builder"),
                ("LOGNAME", "builder"),
                ("LANG", "C.UTF-8"),
                ("TZ", "UTC"),
            ];
            environment.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
            environment.extend(fetch::variables_without_credentials().filter(|_| policy.network));
        }
        environment.extend(policy.environment.iter().cloned());
        environment.remove(crate::openpgp::PASSPHRASE_VARIABLE);
        if let Some(&confinement) = self.confinement.get().filter(|_| policy.budget.is_some()) {
            let wrappers = self.budget_view(confinement)[0].display().to_string();
            environment.entry("PATH".into()).and_modify(|list| *list = format!("{wrappers}:{list}"));
            environment.insert("HOIST_SHARING".into(), wrappers);
        }
        for (name, value) in self.variables.borrow().clone() {
            match value {
                Some(value) => environment.insert(name, value),
                None => environment.remove(&name),
            };
        }
        environment
    }

    /// Where jobs see the wrappers of make and ninja, and the jobserver's pipe.
    fn budget_view(&self, confinement: Option<Confinement>) -> [PathBuf; 2] {
        match &self.engine.sandbox.budget {
            Some(budget) if confinement != Some(Confinement::Namespaces) => {
                [self.scratch.path().join("sharing"), budget.path.clone()]
            }
            _ => ["/run/hoist/sharing".into(), "/run/hoist/cores".into()],
        }
    }

    fn write_wrappers(&self, confinement: Option<Confinement>) -> Result<()> {
        let quote = |path: &Path| hoist_model::paths::shell_quote(&path.to_string_lossy());
        let ([wrappers, pipe], root) = (self.budget_view(confinement), self.engine.sandbox.system_root());
        // A build that looks for a program must not find a wrapper of one that is not there.
        for name in budget::SHARING.iter().filter(|name| root.join("usr/bin").join(name).symlink_metadata().is_ok()) {
            let (path, own) = (self.scratch.path().join("sharing").join(name), quote(&self.own_program()?));
            fs_err::write(
                &path,
                format!(
                    "#!/bin/sh\nexec {own} __helper share {} {} {} {name} \"$@\"\n",
                    quote(&pipe),
                    self.engine.threads,
                    quote(&wrappers)
                ),
            )?;
            fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }

    /// Whether jobs see a file system of their own.
    pub fn has_namespaces(&self) -> Result<bool> {
        Ok(self.confinement()? == Some(Confinement::Namespaces))
    }

    pub fn policy(&self) -> &Policy {
        &self.engine.sandbox
    }

    /// The path by which a job can call hoist.
    pub fn own_program(&self) -> Result<PathBuf> {
        match self.confinement.get() {
            Some(Some(Confinement::Namespaces)) => Ok(OWN_PROGRAM.into()),
            _ => Ok(std::env::current_exe()?),
        }
    }

    pub fn run(&self, job: &Job) -> Result<Finished> {
        if !self.engine.sandbox.disabled {
            return self.run_as(self.confinement()?, job);
        }
        self.run_as(None, job)
    }

    fn run_as(&self, confinement: Option<Confinement>, job: &Job) -> Result<Finished> {
        let mut environment = self.environment();
        environment.extend(job.environment.iter().cloned());
        let Some(confinement) = confinement else {
            let mut command = plan::command(&job.command, &environment)?;
            if let Some(directory) = &job.directory {
                command.current_dir(directory);
            }
            return job.supervise(command, self.engine.sandbox.echoes);
        };
        // The environment travels in the plan: LD_PRELOAD and its like must not act on the process that confines.
        let plan = Plan {
            confinement,
            parent: std::process::id(),
            new_root: self.scratch.path().join("root"),
            mounts: self.mounts(confinement)?,
            hidden: self.hidden(),
            network: self.engine.sandbox.network,
            directory: job.directory.clone().unwrap_or_else(|| self.build_view.clone()),
            command: job.command.clone(),
            environment,
        };
        let plan = serde_json::to_string(&plan).map_err(|error| failed!("cannot describe the sandbox: {error}"))?;
        let mut command = Command::new("/proc/self/exe");
        command.env_clear().args([ENTRY_POINT, &plan]);
        job.supervise(command, self.engine.sandbox.echoes)
    }

    /// Makes the directories, and finds the strongest confinement that works here.
    fn confinement(&self) -> Result<Option<Confinement>> {
        if let Some(&known) = self.confinement.get() {
            return Ok(known);
        }
        self.engine.cache.create()?;
        for name in ["build", "home", "root", "sharing", "tmp"] {
            fs_err::create_dir_all(self.scratch.path().join(name))?;
        }
        let found = if self.engine.sandbox.disabled { None } else { Some(self.probe()?) };
        self.confinement.get_or_init(|| found);
        self.engine.sandbox.budget.iter().try_for_each(|_| self.write_wrappers(found)).map(|()| found)
    }

    fn probe(&self) -> Result<Confinement> {
        self.write_stand_ins()?;
        let nothing = Job::new(Vec::new());
        let problem = |confinement| {
            let finished = self.run_as(Some(confinement), &nothing)?;
            Ok::<_, hoist_model::Error>((finished.status != 0).then(|| finished.tail.trim().to_owned()))
        };
        let Some(first) = problem(Confinement::Namespaces)? else { return Ok(Confinement::Namespaces) };
        if self.engine.sandbox.root.is_some() {
            return Err(failed!("--root needs user namespaces, which do not work here")
                .note(first)
                .help("build on a host that allows them"));
        }
        let Some(second) = problem(Confinement::Landlock)? else {
            self.engine
                .reporter
                .note(&format!("confining with Landlock, since user namespaces do not work here ({first})"));
            return Ok(Confinement::Landlock);
        };
        Err(failed!("cannot confine the recipe: neither user namespaces nor Landlock work here")
            .note(format!("{first}\n{second}"))
            .help("allow user namespaces or, if you trust the recipe, pass --no-sandbox or set HOIST_SANDBOX=off"))
    }
}
