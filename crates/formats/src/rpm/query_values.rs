//! The values that a query can ask for, stored or computed, and the ways to print them.

use std::borrow::Cow;

use base64::Engine;
use hoist_model::{Dependency, Relation, Sense, TriggerScope};

use super::header::{Header, Value};
use super::import;
use super::tag::{self, Tag};

pub fn look_up(header: &Header, wanted: Tag) -> Option<Cow<'_, Value>> {
    let text = |tag| header.text(tag).unwrap_or_default();
    let epoch = header.number(tag::EPOCH, 0);
    let version_release = || format!("{}-{}", text(tag::VERSION), text(tag::RELEASE));
    let full_version = || epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default() + &version_release();
    let listed = |relation| Value::Texts(import::related(header, relation).iter().map(ToString::to_string).collect());
    let (name, arch) = (text(tag::NAME), text(tag::ARCH));
    let computed = match wanted {
        tag::EVR => Value::Text(full_version()),
        tag::NVR => Value::Text(format!("{name}-{}", version_release())),
        tag::NEVR => Value::Text(format!("{name}-{}", full_version())),
        tag::NVRA => Value::Text(format!("{name}-{}.{arch}", version_release())),
        tag::NEVRA => Value::Text(format!("{name}-{}.{arch}", full_version())),
        tag::EPOCHNUM => Value::Int64(vec![epoch.unwrap_or(0)]),
        tag::ARCHSUFFIX => Value::Text(match header.get(tag::SOURCEPACKAGE) {
            None => format!(".{arch}"),
            Some(_) if header.get(tag::NOSOURCE).or(header.get(tag::NOPATCH)).is_some() => ".nosrc".into(),
            Some(_) => ".src".into(),
        }),
        tag::FILENAMES => Value::Texts(file_paths(header)),
        tag::PROVIDENEVRS => listed(Relation::Provides),
        tag::REQUIRENEVRS => listed(Relation::Requires),
        tag::RECOMMENDNEVRS => listed(Relation::Recommends),
        tag::SUGGESTNEVRS => listed(Relation::Suggests),
        tag::SUPPLEMENTNEVRS => listed(Relation::Supplements),
        tag::ENHANCENEVRS => listed(Relation::Enhances),
        tag::CONFLICTNEVRS => listed(Relation::Conflicts),
        tag::OBSOLETENEVRS => listed(Relation::Obsoletes),
        tag::TRIGGERCONDS => per_trigger(header, TriggerScope::Package, conditions),
        tag::TRIGGERTYPE => per_trigger(header, TriggerScope::Package, event),
        tag::FILETRIGGERCONDS => per_trigger(header, TriggerScope::File, conditions),
        tag::FILETRIGGERTYPE => per_trigger(header, TriggerScope::File, event),
        tag::TRANSFILETRIGGERCONDS => per_trigger(header, TriggerScope::Transaction, conditions),
        tag::TRANSFILETRIGGERTYPE => per_trigger(header, TriggerScope::Transaction, event),
        stored => return header.get(stored).map(Cow::Borrowed),
    };
    (computed.count() > 0).then_some(Cow::Owned(computed))
}

pub fn file_paths(header: &Header) -> Vec<String> {
    let directory = |index| header.texts(tag::DIRNAMES).get(header.number(tag::DIRINDEXES, index)? as usize);
    let path = |(index, name)| format!("{}{name}", directory(index).map_or("", String::as_str));
    header.texts(tag::BASENAMES).iter().enumerate().map(path).collect()
}

fn per_trigger(header: &Header, scope: TriggerScope, describe: fn(&[Dependency]) -> String) -> Value {
    Value::Texts(import::triggers(header, scope).iter().map(|trigger| describe(&trigger.conditions)).collect())
}

fn conditions(trigger: &[Dependency]) -> String {
    trigger.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn event(trigger: &[Dependency]) -> String {
    trigger.first().map(|condition| words(condition.sense, &TRIGGER_EVENTS)).unwrap_or_default()
}

const TRIGGER_EVENTS: [(Sense, &str); 4] = [
    (Sense::TRIGGER_PREIN, "prein"),
    (Sense::TRIGGER_IN, "in"),
    (Sense::TRIGGER_UN, "un"),
    (Sense::TRIGGER_POSTUN, "postun"),
];

const DEPENDENCY_TYPES: [(Sense, &str); 17] = [
    (Sense::PRE, "pre"),
    (Sense::POST, "post"),
    (Sense::PREUN, "preun"),
    (Sense::POSTUN, "postun"),
    (Sense::VERIFY, "verify"),
    (Sense::INTERPRETER, "interp"),
    (Sense::RPMLIB, "rpmlib"),
    (Sense::FOUND_REQUIREMENT, "auto"),
    (Sense::FOUND_PROVISION, "auto"),
    (Sense::PREREQ, "prereq"),
    (Sense::PRETRANS, "pretrans"),
    (Sense::POSTTRANS, "posttrans"),
    (Sense::PREUNTRANS, "preuntrans"),
    (Sense::POSTUNTRANS, "postuntrans"),
    (Sense::CONFIG, "config"),
    (Sense::MISSING_OK, "missingok"),
    (Sense::META, "meta"),
];

fn words(sense: Sense, table: &[(Sense, &str)]) -> String {
    table.iter().filter(|row| sense.contains(row.0)).map(|row| row.1).collect::<Vec<_>>().join(",")
}

/// What follows the colon in `%{TAG:format}`.
#[derive(Clone, Copy)]
pub enum Formatter {
    Plain,
    ShellQuoted,
    Json,
    Base64,
    Number(fn(u64) -> String),
}

impl Formatter {
    pub fn named(name: &str) -> Option<Self> {
        fn sense(bits: u64) -> Sense {
            Sense::from_bits_retain(bits as u32)
        }
        Some(match name {
            "string" => Self::Plain,
            "shescape" => Self::ShellQuoted,
            "json" => Self::Json,
            "base64" => Self::Base64,
            "hex" => Self::Number(|number| format!("{number:x}")),
            "octal" => Self::Number(|number| format!("{number:o}")),
            "date" => Self::Number(|seconds| local_time(seconds, "%a %b %e %H:%M:%S %Y")),
            "day" => Self::Number(|seconds| local_time(seconds, "%a %b %d %Y")),
            "depflags" => Self::Number(|bits| sense(bits).operator().into()),
            "triggertype" => Self::Number(|bits| words(sense(bits), &TRIGGER_EVENTS)),
            "deptype" => Self::Number(|bits| {
                Some(words(sense(bits), &DEPENDENCY_TYPES)).filter(|types| !types.is_empty()).unwrap_or("manual".into())
            }),
            _ => return None,
        })
    }

    /// `None` where the value has no such element.
    pub fn format(self, value: &Value, index: usize) -> Option<String> {
        if let Some(number) = value.number(index) {
            return Some(if let Self::Number(format) = self { format(number) } else { number.to_string() });
        }
        let text = match (value, self) {
            (Value::Binary(bytes), Self::Base64) => {
                return Some(base64::engine::general_purpose::STANDARD.encode(bytes));
            }
            (Value::Binary(bytes), _) => &hex::encode(bytes),
            _ => value.texts().get(index)?,
        };
        Some(match self {
            Self::Plain => text.clone(),
            Self::ShellQuoted => format!("'{}'", text.replace('\'', r"'\''")),
            Self::Json => serde_json::Value::from(text.as_str()).to_string(),
            Self::Base64 => "(not a blob)".into(),
            Self::Number(_) => "(not a number)".into(),
        })
    }
}

fn local_time(seconds: u64, format: &str) -> String {
    let time = jiff::Timestamp::from_second(seconds as i64).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}
