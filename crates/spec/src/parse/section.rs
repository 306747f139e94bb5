//! The names of a spec's sections.

use hoist_model::{Hook, Sense, TriggerScope};

use crate::{SourceKind, Stage};

#[derive(Clone, Copy)]
pub enum Section {
    Package,
    Description,
    Files,
    Changelog,
    Policy,
    End,
    List(SourceKind),
    Step(Stage),
    /// With the sense of the dependency on its interpreter.
    Scriptlet(Hook),
    /// With the event that fires it.
    Trigger(TriggerScope, Sense),
}

impl Section {
    /// The section that this line starts, if any.
    pub fn starting(line: &str) -> Option<Self> {
        let name = line.strip_prefix('%')?.split(|next: char| next.is_ascii_whitespace()).next()?.to_ascii_lowercase();
        if let Some(stage) = Stage::ALL.into_iter().find(|stage| stage.name() == name) {
            return Some(Self::Step(stage));
        }
        if let Some(hook) = Hook::ALL.into_iter().find(|hook| hook.name() == name) {
            return Some(Self::Scriptlet(hook));
        }
        Some(match name.as_str() {
            "package" => Self::Package,
            "description" => Self::Description,
            "files" => Self::Files,
            "changelog" => Self::Changelog,
            "sepolicy" => Self::Policy,
            "end" => Self::End,
            "sourcelist" => Self::List(SourceKind::Source),
            "patchlist" => Self::List(SourceKind::Patch),
            other => return Self::trigger(other),
        })
    }

    fn trigger(name: &str) -> Option<Self> {
        let (scope, event) = name.split_once("trigger")?;
        let scope = match scope {
            "" => TriggerScope::Package,
            "file" => TriggerScope::File,
            "transfile" => TriggerScope::Transaction,
            _ => return None,
        };
        let event = match event {
            "" | "in" => Sense::TRIGGER_IN,
            "un" => Sense::TRIGGER_UN,
            "postun" => Sense::TRIGGER_POSTUN,
            "prein" if scope == TriggerScope::Package => Sense::TRIGGER_PREIN,
            _ => return None,
        };
        Some(Self::Trigger(scope, event))
    }
}
