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
    Scriptlet(Hook, Sense),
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
        Some(match name.as_str() {
            "package" => Self::Package,
            "description" => Self::Description,
            "files" => Self::Files,
            "changelog" => Self::Changelog,
            "sepolicy" => Self::Policy,
            "end" => Self::End,
            "sourcelist" => Self::List(SourceKind::Source),
            "patchlist" => Self::List(SourceKind::Patch),
            "pretrans" => Self::Scriptlet(Hook::PreTransaction, Sense::PRETRANS),
            "pre" => Self::Scriptlet(Hook::PreInstall, Sense::PRE),
            "post" => Self::Scriptlet(Hook::PostInstall, Sense::POST),
            "posttrans" => Self::Scriptlet(Hook::PostTransaction, Sense::POSTTRANS),
            "preuntrans" => Self::Scriptlet(Hook::PreRemoveTransaction, Sense::PREUNTRANS),
            "preun" => Self::Scriptlet(Hook::PreRemove, Sense::PREUN),
            "postun" => Self::Scriptlet(Hook::PostRemove, Sense::POSTUN),
            "postuntrans" => Self::Scriptlet(Hook::PostRemoveTransaction, Sense::POSTUNTRANS),
            "verifyscript" => Self::Scriptlet(Hook::Verify, Sense::VERIFY),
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
