//! The front end for RPM specs.
//!
//! [`Recipe::read`] evaluates a spec for one target. A [`Build`] then runs its steps and splits what they installed.

mod assemble;
mod build;
mod build_ids;
mod build_requires;
mod build_root;
mod config;
mod debug_packages;
mod files;
mod generators;
mod host;
mod host_config;
pub mod host_packages;
mod outline;
mod root_guard;
mod source_package;
mod sources;
mod undefined;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use hoist_engine::Engine;
use hoist_engine::sandbox::Sandbox;
use hoist_model::{Distribution, Error, Result, bad_input};
use hoist_spec::{FileRule, Macros, ParseOptions, Spec, blame, shell_quote};

pub use self::build::{Build, StepOutput};
pub(crate) use self::build_root::{Clock, read_entry};
pub use self::config::{Setting, canonical_arch, host_arch};
pub(crate) use self::files::clean as clean_path;
pub(crate) use self::generators::elf::dependencies as elf_dependencies;
use self::host::SpecHost;
pub use self::sources::Need;
use self::sources::Sources;
pub(crate) use self::sources::checksums;
use crate::Distributions;

#[derive(Clone)]
pub enum Mode {
    /// hoist's own macros and defaults, in a directory of its own.
    Native { distribution: Distribution, source_directories: Vec<PathBuf> },
    /// rpm's configuration and directories, as the user has them.
    DropIn { build_root: Option<String> },
}

#[derive(Clone)]
pub struct Request {
    pub mode: Mode,
    /// The host's, if none is given.
    pub arch: Option<String>,
    pub settings: Vec<Setting>,
    pub output: StepOutput,
    /// A site's own distributions, to name in errors along with the built-in ones.
    pub distributions: Option<Distributions>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Only the packages' headers are looked at.
    Headers,
    Query,
    Build,
}

pub struct Recipe {
    pub spec: Spec,
    engine: Arc<Engine>,
    request: Request,
    host: Rc<SpecHost>,
    /// Whether the macros are those of an installed rpm.
    has_host_macros: bool,
    /// Whether that rpm is older than 4.20, so that builds share one directory.
    is_old_layout: bool,
    read_at: SystemTime,
}

/// A macro table for a request, with no spec read yet.
pub struct Configured {
    pub macros: Macros,
    pub has_host_macros: bool,
    host: Rc<SpecHost>,
    is_old_layout: bool,
}

impl Request {
    fn is_native(&self) -> bool {
        matches!(self.mode, Mode::Native { .. })
    }

    /// `spec` is only to find the files beside it.
    pub fn configure(&self, engine: &Arc<Engine>, spec: &Path, purpose: Purpose) -> Result<Configured> {
        let needs_directory = purpose == Purpose::Build && (self.is_native() || !engine.sandbox.disabled);
        let sandbox = if needs_directory { Sandbox::started(engine)? } else { Sandbox::lazy(engine) };
        let top = sandbox.build_directory().join("rpmbuild").display().to_string();
        let sources = match &self.mode {
            Mode::Native { source_directories, .. } => {
                Sources::gathered(engine, spec, source_directories, format!("{top}/SOURCES"))
            }
            Mode::DropIn { .. } => Sources::in_place(engine, spec),
        };
        let host = Rc::new(SpecHost::new(engine, sandbox, sources));
        let macros = Macros::new(host.clone());
        let arch = self.arch.as_deref().unwrap_or(host_arch());
        let has_host_macros = match &self.mode {
            Mode::Native { distribution, .. } => config::load(&macros, distribution, arch).map(|()| false)?,
            Mode::DropIn { .. } => host_config::load(&macros, arch, purpose)?,
        };
        let is_old_layout = has_host_macros && macros.is_defined("buildroot");
        if purpose == Purpose::Build {
            macros.set_literal(
                "__hoist",
                &format!("{} __helper", shell_quote(&host.sandbox.own_program()?.to_string_lossy())),
            );
            macros.set_literal("__hoist_verbose", if self.output == StepOutput::Quiet { "0" } else { "1" });
        }
        if self.is_native() {
            macros.set_literal("_buildshell", host.shell_program);
            // The wrapper that shares the cores is found by its name.
            if purpose == Purpose::Build && engine.sandbox.budget.is_some() {
                macros.set_literal("__make", "make");
            }
        }
        self.settings.iter().try_for_each(|setting| setting.apply(&macros))?;
        if self.is_native() {
            // Specs leave these paths unquoted, in `rm -rf` too.
            if needs_directory && top.contains(|next: char| !next.is_alphanumeric() && !"/._-+@,:=".contains(next)) {
                return Err(bad_input!("without user namespaces, a spec cannot be built safely in {top}")
                    .help("point HOIST_CACHE at a path without blanks or shell characters"));
            }
            macros.set_literal("_topdir", &top);
            macros.set_literal("_builddir", &format!("{top}/BUILD"));
            macros.set_literal("_sourcedir", &format!("{top}/SOURCES"));
        } else if !engine.sandbox.disabled {
            host_config::share_directories(&macros, &host.sandbox, purpose)?;
        }
        Ok(Configured { macros, has_host_macros, host, is_old_layout })
    }
}

impl Recipe {
    pub fn read(engine: &Arc<Engine>, path: &Path, request: &Request, purpose: Purpose) -> Result<Self> {
        let mut recipe = Self::evaluate(engine, path, request.clone(), purpose)?;
        // A noarch build also has noarch's macros, unless rpmbuild was told a target. A query by rpmspec has not.
        let retargets = request.is_native() || purpose == Purpose::Build && request.arch.is_none();
        if retargets && recipe.spec.arch == "noarch" {
            recipe = Self::evaluate(engine, path, Request { arch: Some("noarch".into()), ..request.clone() }, purpose)?;
        }
        if purpose == Purpose::Build && !request.is_native() {
            return root_guard::protect(recipe);
        }
        Ok(recipe)
    }

    fn evaluate(engine: &Arc<Engine>, path: &Path, request: Request, purpose: Purpose) -> Result<Self> {
        let read_at = SystemTime::now();
        let Configured { macros, has_host_macros, host, is_old_layout } = request.configure(engine, path, purpose)?;
        let build_root = if let Mode::DropIn { build_root } = &request.mode { build_root.clone() } else { None };
        let is_lenient = purpose != Purpose::Build && !request.is_native();
        let options = ParseOptions {
            build_root,
            shares_build_directory: is_old_layout,
            is_lenient,
            wants_headers_only: purpose == Purpose::Headers,
        };
        let spec =
            Spec::parse(path, &macros, &options).map_err(|error| undefined::explain(error, &macros, &request))?;
        Ok(Self { spec, engine: engine.clone(), request, host, has_host_macros, is_old_layout, read_at })
    }

    /// Finds before a long build what would stop it at its end, or spoil its packages.
    pub fn check_buildable(&self) -> Result<()> {
        self.spec.check_target()?;
        self.check_undefined_macros()?;
        let generates_parts = self.spec.steps.values().any(|step| step.script().contains("SPECPARTS"));
        if !generates_parts {
            self.spec.packages()?;
        }
        let lines =
            self.spec.packages_as_declared().iter().flat_map(|declared| &declared.files).flat_map(|files| &files.lines);
        lines.into_iter().try_for_each(|line| {
            FileRule::parse(&line.text).map(drop).map_err(|error| self.explain(blame(error, line)))
        })
    }

    /// Adds to an error the undefined macro that caused it, if one did.
    pub fn explain(&self, error: Error) -> Error {
        undefined::explain(error, &self.spec.macros, &self.request)
    }

    /// The directory under which scripts see their files.
    pub fn sandbox_directory(&self) -> &Path {
        self.host.sandbox.build_directory()
    }

    pub fn has_host_macros(&self) -> bool {
        self.has_host_macros
    }
}
