//! NVIDIA's `redistrib_*.json`: components, each with an archive for each platform and perhaps each CUDA major.

use std::path::{Path, PathBuf};

use hoist_engine::Engine;
use hoist_engine::fetch::{Algorithm, Checksum, in_parallel, redact};
use hoist_model::{Error, Field, Location, Package, Result, bad_input, paths, text};
use serde_json::{Map, Value};

use super::Overrides;

/// These go with one driver release, which belongs to the host. They are built only when they are asked for.
const OF_THE_DRIVER: [&str; 8] =
    ["nvidia_driver", "nvidia_fs", "cuda_compat", "fabricmanager", "libnvidia_nscq", "imex", "libnvsdm", "nvlsm"];

pub struct Manifest {
    pub product: String,
    pub label: String,
    components: Map<String, Value>,
    path: PathBuf,
}

pub struct Choice<'a> {
    /// All if empty.
    pub components: &'a [String],
    pub cpus: &'a [String],
    /// All if empty.
    pub cuda_majors: &'a [u32],
}

/// One archive.
pub struct Item {
    pub relative_path: String,
    pub sha256: String,
    size: Option<u64>,
    pub known: Overrides,
}

impl Manifest {
    /// `name` is the file's, where `path` is a copy of it.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        let at = |line: usize| Location { file: path.into(), line: line.max(1) };
        let mut components: Map<String, Value> = serde_json::from_str(&text::read(path)?).map_err(|error| {
            bad_input!("this is not a manifest: {error}").at(&at(error.line())).help("download it again")
        })?;
        let stated = |key: &str| components.get(key).and_then(Value::as_str).map(String::from);
        let by_name = name.strip_prefix("redistrib_").and_then(|rest| rest.strip_suffix(".json")).map(String::from);
        let (product, label) = (stated("release_product"), stated("release_label").or(by_name).unwrap_or_default());
        components.retain(|_, component| component["version"].is_string());
        let first = components.keys().next().ok_or_else(|| {
            bad_input!("it lists no component").at(&at(1)).help("give one of NVIDIA's redistrib_*.json")
        })?;
        // Older manifests do not name their product.
        let product = product.unwrap_or(if components.contains_key("cuda_cudart") { "cuda" } else { first }.into());
        Ok(Self { product, label, components, path: path.into() })
    }

    /// Also gives notes on what is left out.
    pub fn choose(&self, choice: &Choice) -> Result<(Vec<Item>, Vec<String>)> {
        let is_same = |one: &str, other: &str| one.replace('-', "_").eq_ignore_ascii_case(&other.replace('-', "_"));
        if let Some(unknown) =
            choice.components.iter().find(|name| !self.components.keys().any(|key| is_same(key, name)))
        {
            let known = Vec::from_iter(self.components.keys().map(String::as_str)).join(", ");
            return Err(
                bad_input!("{} has no component `{unknown}`", self.path.display()).help(format!("choose from {known}"))
            );
        }
        let (mut items, mut notes) = (Vec::new(), Vec::new());
        for (key, component) in &self.components {
            let is_named = choice.components.iter().any(|name| is_same(key, name));
            if !is_named
                && (!choice.components.is_empty() || OF_THE_DRIVER.contains(&key.as_str()) && self.product == "cuda")
            {
                notes.extend(
                    choice
                        .components
                        .is_empty()
                        .then(|| format!("{key} belongs to the driver, and is built only with --component")),
                );
                continue;
            }
            for cpu in choice.cpus {
                match self.archives(key, component, cpu, choice.cuda_majors)? {
                    Ok(found) => items.extend(found),
                    Err(gap) if is_named || self.components.len() == 1 => {
                        return Err(bad_input!("{gap}")
                            .help("choose with --arch, --cuda and --component from what the manifest has"));
                    }
                    Err(gap) => notes.push(gap),
                }
            }
        }
        if items.is_empty() {
            return Err(bad_input!("{} has nothing for this choice", self.path.display())
                .note(notes.join("\n"))
                .help("choose with --arch and --cuda"));
        }
        Ok((items, notes))
    }

    /// The inner error says what the component lacks.
    fn archives(&self, key: &str, component: &Value, cpu: &str, majors: &[u32]) -> Result<Result<Vec<Item>, String>> {
        // linux-aarch64 is for Jetson boards.
        let platform = format!("linux-{}", if cpu == "aarch64" { "sbsa" } else { cpu });
        let Some(listed) = component.get(&platform).or(component.get("linux-all")).and_then(Value::as_object) else {
            return Ok(Err(format!("{key} has no archive for {platform}")));
        };
        let of_toolkit =
            self.label.split('.').next().and_then(|major| major.parse().ok()).filter(|_| self.product == "cuda");
        let leaves: Vec<(Option<u32>, _)> = match listed.contains_key("relative_path") {
            true => vec![(of_toolkit, listed)],
            false => listed
                .iter()
                .filter_map(|(variant, leaf)| {
                    Some((Some(variant.strip_prefix("cuda")?.parse().ok()?), leaf.as_object()?))
                })
                .collect(),
        };
        if let Some(major) =
            majors.iter().find(|&&major| leaves.iter().all(|leaf| leaf.0.is_some_and(|its| its != major)))
        {
            return Ok(Err(format!("{key} has no archive for {platform} and CUDA {major}")));
        }
        let item = |(cuda, leaf): (Option<u32>, &Map<String, Value>)| {
            let malformed = |what: &str| -> Error {
                bad_input!("in {}, {key} for {platform} has no proper {what}", self.path.display())
                    .help("download the manifest again")
            };
            let text = |name: &str| leaf.get(name).and_then(Value::as_str);
            let is_inside =
                |path: &&str| !path.contains("://") && path.split('/').all(|part| !part.trim_matches('.').is_empty());
            let size = leaf
                .get("size")
                .map(|size| size.as_u64().or_else(|| size.as_str()?.parse().ok()).ok_or_else(|| malformed("size")));
            let about = |name: &str| component[name].as_str().map(String::from);
            let (name, cpu) = (Some(key.into()), cpu.to_owned());
            let known = Overrides {
                name,
                version: about("version"),
                cpu: Some(cpu),
                cuda: cuda.map(Some),
                license: about("license"),
                summary: about("name"),
            };
            let relative_path =
                text("relative_path").filter(is_inside).ok_or_else(|| malformed("relative_path"))?.into();
            let sha256 = text("sha256").and_then(Checksum::sha256).ok_or_else(|| malformed("sha256"))?.hex;
            Ok(Item { relative_path, sha256, size: size.transpose()?, known })
        };
        let wanted =
            leaves.into_iter().filter(|leaf| majors.is_empty() || leaf.0.is_none_or(|its| majors.contains(&its)));
        wanted.map(item).collect::<Result<_>>().map(Ok)
    }

    /// Where NVIDIA keeps this product's archives.
    pub fn usual_address(&self) -> String {
        format!("https://developer.download.nvidia.com/compute/{}/redist/", self.product)
    }
}

impl Item {
    /// What can be said of its main package before it is downloaded.
    pub fn outline(&self) -> Package {
        let Overrides { name, version, cuda, license, summary, .. } = self.known.clone();
        let flavour = cuda.flatten().map(|major| format!("-cuda{major}")).unwrap_or_default();
        let fields = [(Field::License, license), (Field::Summary, summary)];
        Package {
            name: name.unwrap_or_default().replace('_', "-") + &flavour,
            version: version.unwrap_or_default(),
            release: "1".into(),
            arch: self.known.cpu.clone().unwrap_or_default(),
            fields: fields.into_iter().filter_map(|(field, text)| Some((field, text?))).collect(),
            ..Package::default()
        }
    }

    pub fn url(&self, base: &str) -> String {
        let (base, query) =
            base.split_once('?').map_or((base, String::new()), |(base, query)| (base, format!("?{query}")));
        format!("{}/{}{query}", base.trim_end_matches('/'), self.relative_path)
    }

    fn obtain(&self, engine: &Engine, base: &str, directories: &[PathBuf]) -> Result<PathBuf> {
        let checksum = Checksum { algorithm: Algorithm::Sha256, hex: self.sha256.clone() };
        let mut places = directories.iter().flat_map(|directory| {
            [&*self.relative_path, paths::file_name(&self.relative_path)].map(|name| directory.join(name))
        });
        let path = match places.find(|path| path.is_file()) {
            Some(path) => engine.verify(&path, &checksum).map(|()| path)?,
            None => engine
                .fetch(&self.url(base), Some(&checksum))
                .map_err(|error| error.help("name a mirror with --base-url, or a directory with --sources"))?,
        };
        match (fs_err::metadata(&path)?.len(), self.size) {
            (found, Some(stated)) if found != stated => {
                Err(bad_input!("{} has {found} bytes, and the manifest says {stated}", redact(&self.url(base)))
                    .help("download the manifest again"))
            }
            _ => Ok(path),
        }
    }
}

/// Gives a verified file for each item, in order. `directories` are looked in before any download.
pub fn obtain_all(engine: &Engine, items: &[Item], base: &str, directories: &[PathBuf]) -> Result<Vec<PathBuf>> {
    in_parallel(items, |item| item.obtain(engine, base, directories)).into_iter().collect()
}
