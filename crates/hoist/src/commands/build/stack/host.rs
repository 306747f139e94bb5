//! What a build takes from the machine that it runs on, as parts of its key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hoist_engine::cache::Bucket;
use hoist_engine::{Engine, digests};
use hoist_model::paths;
use hoist_recipes::spec::host_packages;
use serde::{Deserialize, Serialize};

use super::record::{self, Parts, hash_of};

const TOOLS: &str = "ar as autoconf automake bash c++ cc clang cmake g++ gcc gfortran ld make meson ninja nvcc objcopy perl pkg-config python3 strip";
const SYSTEM_FILES: [&str; 4] =
    ["etc/os-release", "lib64/libc.so.6", "lib/x86_64-linux-gnu/libc.so.6", "lib/aarch64-linux-gnu/libc.so.6"];
/// What changes a result from outside a sandbox.
const VARIABLES: &str =
    "CC CFLAGS CPATH CPPFLAGS CXX CXXFLAGS FC FFLAGS LDFLAGS LD_LIBRARY_PATH LIBRARY_PATH PKG_CONFIG_PATH";

/// What a unit needs and the stack does not give.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FromHost {
    /// The names in its BuildRequires.
    pub packages: BTreeSet<String>,
    /// Those of Spack's externals.
    pub prefixes: BTreeSet<PathBuf>,
}

/// Each is found once in a run, however many units ask.
fn once(key: String, find: impl FnOnce() -> Parts) -> Arc<Parts> {
    static KNOWN: Mutex<BTreeMap<String, Arc<Parts>>> = Mutex::new(BTreeMap::new());
    KNOWN.lock().expect("a panic ends the run").entry(key).or_insert_with(|| find().into()).clone()
}

fn digest(engine: &Engine, path: &str) -> Option<String> {
    engine.cache.digest(&engine.sandbox.system_root().join(path.trim_start_matches('/')))
}

impl FromHost {
    /// `left_out` is what the run itself writes.
    pub fn parts(&self, engine: &Engine, left_out: &[PathBuf]) -> Parts {
        let mut parts = Parts::clone(&toolchain(engine));
        for name in &self.packages {
            parts.extend(provider(engine, name).map(|value| (format!("the host's {name} package"), value)));
        }
        // The system's own directories change with every update. Its toolchain and packages stand for them.
        let own = self.prefixes.iter().filter(|prefix| ["/", "/usr"].iter().all(|system| *prefix != Path::new(system)));
        for path in own.chain(&engine.sandbox.readable) {
            let name = path.display().to_string();
            let find = || Parts::from([(name.clone(), digests::stamp_all(path, left_out))]);
            parts.extend(Parts::clone(&once(format!("directory {name}"), find)));
        }
        parts
    }
}

/// Stands for what gives `name` on this host: a file, an installed RPM or an installed deb.
fn provider(engine: &Engine, name: &str) -> Option<String> {
    if name.starts_with('/') {
        return digest(engine, name);
    }
    let rpms =
        once(format!("rpms {}", engine.sandbox.system_root().display()), || installed_rpms(engine).unwrap_or_default());
    let cpu = std::env::consts::ARCH;
    let places = match name.strip_prefix("pkgconfig(").and_then(|rest| rest.strip_suffix(')')) {
        Some(module) => Vec::from_iter(
            ["lib64", &format!("lib/{cpu}-linux-gnu"), "share"]
                .map(|under| format!("usr/{under}/pkgconfig/{module}.pc")),
        ),
        None => Vec::from_iter(
            [format!("lib{name}"), name.into()].iter().flat_map(|name| hoist_formats::deb::file_lists(name, cpu)),
        ),
    };
    rpms.get(name).cloned().or_else(|| places.iter().find_map(|path| digest(engine, path)))
}

/// rpm takes a second to list them, so the list is kept until its database changes.
fn installed_rpms(engine: &Engine) -> Option<Parts> {
    let database = host_packages::database(engine.sandbox.system_root(), "")?;
    let key = blake3::hash(hash_of(&(&database, host_packages::stamp(&database))).as_bytes());
    record::load(&engine.cache, Bucket::Recipes, &key).or_else(|| {
        let found = host_packages::all_providers(&database)?;
        let _ = record::save(&engine.cache, Bucket::Recipes, &key, &found);
        Some(found)
    })
}

/// The programs that a recipe finds on this machine, and its C library.
pub fn toolchain(engine: &Engine) -> Arc<Parts> {
    let own = |name: &str| std::env::var(name).ok().filter(|_| engine.sandbox.disabled);
    let stated = engine.sandbox.environment.iter().rfind(|pair| pair.0 == "PATH").map(|pair| pair.1.clone());
    let search = stated.or(own("PATH")).unwrap_or(hoist_engine::sandbox::SEARCH_PATH.into());
    once(format!("tools {} {search}", engine.sandbox.system_root().display()), || {
        let tools = TOOLS.split(' ').filter_map(|name| {
            Some((name, search.split(':').find_map(|directory| digest(engine, &format!("{directory}/{name}")))?))
        });
        let files = SYSTEM_FILES.into_iter().filter_map(|path| Some((paths::file_name(path), digest(engine, path)?)));
        let variables = VARIABLES.split(' ').filter_map(|name| Some((name, hash_of(&own(name)?))));
        tools.chain(files).chain(variables).map(|(name, value)| (format!("the host's {name}"), value)).collect()
    })
}
