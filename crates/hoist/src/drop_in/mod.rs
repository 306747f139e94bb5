//! Stand-ins for rpm's tools and Pmodules' modbuild, with their flags, configuration and exit statuses.

mod flags;
mod modbuild;
mod outputs;
mod rpmbuild;
mod rpmrebuild;
mod rpmspec;
mod spec_source;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use hoist_engine::{Engine, sandbox};
use hoist_model::{ErrorKind, Result};
use hoist_recipes::spec::{Mode, Purpose, Request, StepOutput};

use self::flags::{Common, MacroAction};
use crate::cli::Shared;
use crate::console::{Console, Style};
use crate::site::Site;
use crate::{diagnostics, setup};

#[derive(Clone, Copy)]
pub enum Tool {
    Rpmbuild,
    Rpmspec,
    Rpmrebuild,
    Modbuild,
}

impl Tool {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "rpmbuild" => Some(Self::Rpmbuild),
            "rpmspec" => Some(Self::Rpmspec),
            "rpmrebuild" => Some(Self::Rpmrebuild),
            "modbuild" => Some(Self::Modbuild),
            _ => None,
        }
    }

    pub fn run(self, words: &[String]) -> ExitCode {
        let outcome = match self {
            Self::Rpmbuild => rpmbuild::run(words),
            Self::Rpmspec => rpmspec::run(words),
            Self::Rpmrebuild => rpmrebuild::run(words),
            Self::Modbuild => return modbuild::run(words),
        };
        ExitCode::from(outcome.unwrap_or_else(|error| {
            report(&error);
            if error.kind == ErrorKind::Interrupted { setup::INTERRUPTED_STATUS } else { 1 }
        }))
    }
}

fn report(error: &hoist_model::Error) {
    anstream::eprintln!("{}", diagnostics::render_error(error));
}

impl Common {
    fn engine(&self) -> Result<Arc<Engine>> {
        Ok(Arc::new(Engine {
            cache: setup::cache(&Site::default())?,
            reporter: Console::new(if self.is_quiet { Style::Quiet } else { Style::DropIn }).reporter(),
            threads: std::env::var("RPM_BUILD_NCPUS")
                .ok()
                .and_then(|count| count.parse().ok())
                .filter(|&count| count > 0)
                .unwrap_or_else(|| setup::threads(&Shared::default())),
            fetch: Default::default(),
            signing_key: None,
            sandbox: sandbox::Policy { disabled: setup::sandbox_variable()? != Some(true), ..Default::default() },
        }))
    }

    /// One for each `--target`.
    fn requests(&self, build_root: Option<String>) -> Vec<Request> {
        let settings = self.macro_actions.iter().filter_map(|action| match action {
            MacroAction::Set(setting) => Some(setting.clone()),
            MacroAction::Evaluate(_) => None,
        });
        let request = Request {
            mode: Mode::DropIn { build_root },
            arch: None,
            settings: settings.collect(),
            output: if self.is_quiet { StepOutput::Quiet } else { StepOutput::Inherited },
            distributions: None,
        };
        let arches = self.targets.iter().cloned().map(Some).chain(self.targets.is_empty().then_some(None));
        arches.map(|arch| Request { arch, ..request.clone() }).collect()
    }

    /// Prints each `--eval`, with the definitions that come before it. Says whether there was one.
    fn evaluate(&self, engine: &Arc<Engine>) -> Result<bool> {
        if !self.macro_actions.iter().any(|action| matches!(action, MacroAction::Evaluate(_))) {
            return Ok(false);
        }
        let request = Request { settings: Vec::new(), ..self.requests(None).remove(0) };
        let macros = request.configure(engine, Path::new(""), Purpose::Query)?.macros;
        for action in &self.macro_actions {
            match action {
                MacroAction::Set(setting) => setting.apply(&macros)?,
                MacroAction::Evaluate(text) => setup::print(&(macros.expand(text)? + "\n"))?,
            }
        }
        Ok(true)
    }
}
