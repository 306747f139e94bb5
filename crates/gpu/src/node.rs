//! A class of nodes. What it leaves out is not judged.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::cpu;
use crate::release::{Dotted, Release, Written};

const CPUS: [&str; 9] = ["x86_64", "aarch64", "ppc64le", "ppc64", "s390x", "riscv64", "loongarch64", "i386", "arm"];

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Node {
    /// The table's name in the site file. Empty for a node that the user only described.
    #[serde(skip)]
    pub name: String,
    #[serde(alias = "arch", deserialize_with = "cpu_name")]
    pub cpu: Option<String>,
    #[serde(alias = "page_size", deserialize_with = "page_size")]
    pub page_size: Option<u64>,
    pub glibc: Option<Dotted>,
    pub glibcxx: Option<Dotted>,
    /// The GPUs' models, for the reader.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
    #[serde(deserialize_with = "sms", skip_serializing_if = "Vec::is_empty")]
    pub sm: Vec<u32>,
    pub driver: Option<Dotted>,
    /// The newest release that the driver supports, which decides more exactly than its version.
    pub cuda: Option<Release>,
    /// All that it has, by the names under which they load.
    #[serde(alias = "driver_libraries")]
    pub driver_libraries: Option<Vec<String>>,
}

impl Node {
    /// As a sentence names it.
    pub fn called(&self) -> &str {
        if self.name.is_empty() { "the node" } else { &self.name }
    }
}

fn cpu_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = cpu::usual_name(String::deserialize(deserializer)?.trim());
    match CPUS.into_iter().find(|&known| known == cpu::family(&name)) {
        Some(known) => Ok(Some(known.into())),
        None => Err(de::Error::custom(format!("`{name}` is not a known CPU; choose from {}", CPUS.join(", ")))),
    }
}

fn page_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let bytes = match Written::deserialize(deserializer)? {
        Written::Whole(bytes) => Some(bytes),
        Written::Fraction(_) => None,
        Written::Text(text) => match text.to_ascii_lowercase().split_once('k') {
            Some((number, "" | "b" | "ib")) => number.trim().parse::<u32>().ok().map(|number| u64::from(number) << 10),
            _ => text.parse().ok(),
        },
    };
    let bytes = bytes.filter(|bytes| bytes.is_power_of_two() && *bytes >= 4096);
    bytes.map(Some).ok_or_else(|| de::Error::custom("give the page size as 4096, 65536 or \"64K\""))
}

fn sms<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u32>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "give an SM, such as 90, or a list of them")]
    enum OneOrMore {
        One(Written),
        More(Vec<Written>),
    }
    let parse = |written| {
        let text = match written {
            Written::Whole(number) => number.to_string(),
            Written::Fraction(number) => format!("{number:?}"),
            Written::Text(text) => text.trim().to_ascii_lowercase(),
        };
        // A GPU has no suffix; only code has.
        let bare = text.trim_start_matches("sm").trim_start_matches('_').trim_end_matches(['a', 'f']);
        let is_proper = bare.split_once('.').is_none_or(|(_, minor)| minor.len() == 1);
        let sm = bare.replace('.', "").parse().ok().filter(|sm| is_proper && (20..1000).contains(sm));
        sm.ok_or_else(|| de::Error::custom(format!("`{text}` is not an SM; write compute capability 9.0 as 90")))
    };
    match OneOrMore::deserialize(deserializer)? {
        OneOrMore::One(one) => Ok(vec![parse(one)?]),
        OneOrMore::More(more) => more.into_iter().map(parse).collect(),
    }
}
