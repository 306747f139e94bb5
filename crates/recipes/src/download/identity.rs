//! Finds a download's name, version, CPU, CUDA major and licence. What it cannot know, it asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use hoist_engine::import::{Imported, Shape};
use hoist_gpu::cpu;
use hoist_gpu::facts::{Depth, Facts};
use hoist_gpu::knowledge::Knowledge;
use hoist_model::{Field, Result, Tree, bad_input};
use regex::{Captures, Regex};

use super::licence;

/// What the user, or a manifest, says of it.
#[derive(Clone, Default)]
pub struct Overrides {
    pub name: Option<String>,
    pub version: Option<String>,
    pub cpu: Option<String>,
    /// The inner `None` says that it is for no CUDA in particular.
    pub cuda: Option<Option<u32>>,
    pub license: Option<String>,
    pub summary: Option<String>,
}

#[derive(Clone, serde::Serialize)]
pub struct Identity {
    pub name: String,
    pub version: String,
    pub cpu: String,
    pub cuda: Option<u32>,
    pub license: String,
    pub summary: String,
    pub url: String,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cuda = self.cuda.map_or("no CUDA".into(), |major| format!("CUDA {major}"));
        write!(f, "{} {}, for {} and {cuda}, under {}", self.name, self.version, self.cpu, self.license)
    }
}

/// What the binaries say.
#[derive(Default)]
pub struct Survey {
    cpus: BTreeMap<&'static str, u64>,
    tied_majors: BTreeSet<u32>,
    newest_major: Option<u32>,
    has_kernels: bool,
    pub cudnn_version: Option<String>,
    pub needs: Vec<String>,
    pub damaged: Option<(String, String)>,
}

impl Survey {
    pub fn of(tree: &Tree, knowledge: &Knowledge) -> Result<Self> {
        let is_cudnn = tree.keys().any(|path| path.contains("libcudnn_graph.so"));
        let files = Facts::of_tree(tree, if is_cudnn { Depth::Symbols } else { Depth::Headers }, knowledge)?;
        let newest_major = files.iter().filter_map(|(_, facts)| Some(facts.cuda?.major)).max();
        let mut survey = Self { newest_major, ..Self::default() };
        for (path, facts) in &files {
            facts.binary.cpu.into_iter().for_each(|cpu| *survey.cpus.entry(cpu).or_default() += facts.size);
            survey.tied_majors.extend(facts.tied_major);
            survey.has_kernels |= facts.code.has_kernels();
            survey.cudnn_version = survey.cudnn_version.or(facts.cudnn_version().map(String::from));
            let required =
                knowledge.opened_by(path, facts, survey.newest_major).into_iter().filter(|opened| opened.is_required);
            survey.needs.extend(facts.binary.needed.iter().cloned().chain(required.filter_map(|opened| opened.soname)));
            let is_library = hoist_model::paths::file_name(path).starts_with("lib") && !path.contains("test");
            let problem = facts.problem.clone().filter(|problem| is_library && problem.contains("cut"));
            survey.damaged = survey.damaged.or(problem.map(|problem| (path.to_string(), problem)));
        }
        survey.needs.retain(|name| !knowledge.driver.includes(name) && !knowledge.is_system_library(name));
        Ok(survey)
    }
}

/// What the name of a file or of its top directory says.
#[derive(Default)]
struct Named {
    name: String,
    version: String,
    cpu: Option<String>,
    cuda: Option<u32>,
}

fn captures<'a>(pattern: &str, text: &'a str) -> Option<Captures<'a>> {
    Regex::new(&pattern.replace(r"\w", "[[:word:]]")).expect("a test tries each pattern").captures(text)
}

fn read_name(text: &str) -> Option<Named> {
    const FORMS: [&str; 5] = [
        r"^(?<name>\w+)-linux-(?<cpu>\w+)-(?<version>[0-9][0-9.]*)(_cuda(?<cuda>[0-9]+)[0-9.]*)?-archive",
        r"^(?<name>nccl)_(?<version>[0-9.]+)-[0-9]+\+cuda(?<cuda>[0-9]+)[0-9.]*_(?<cpu>\w+)",
        r"^(?<name>NVIDIA)-Linux-(?<cpu>\w+)-(?<version>[0-9]+(\.[0-9]+)+)",
        r"^(?<name>cuda)(toolkit)?_(?<version>[0-9]+(\.[0-9]+)+)_([0-9.]+_)?linux",
        r"^(?<name>[A-Za-z][\w+-]*?)[-_]v?(?<version>[0-9]+(\.[0-9]+)*((rc|a|b|alpha|beta)[0-9]+)?)([-_+]|\.[a-z]|$)",
    ];
    let (form, found) = FORMS.iter().enumerate().find_map(|(form, pattern)| Some((form, captures(pattern, text)?)))?;
    let part = |name| found.name(name).map(|part| part.as_str());
    let name = match (form, part("name")?, part("cpu")) {
        (2, ..) => "nvidia-driver".into(),
        (3, ..) => "cuda-toolkit".into(),
        // NVIDIA's name for Arm servers is sbsa.
        (0, name, Some("aarch64")) => format!("{name}-jetson"),
        (_, name, _) => name.into(),
    };
    // In `tool-linux-x86_64`, the number is no version.
    let version = part("version").filter(|_| !name.ends_with("x86"))?.into();
    Some(Named {
        name,
        version,
        cpu: part("cpu").map(cpu::usual_name),
        cuda: part("cuda").and_then(|major| major.parse().ok()),
    })
}

/// Takes `nvidia-` and the CUDA major off a wheel's name, as in `nvidia-cudnn-cu12` or `nvidia-dali-cuda120`.
fn read_project(name: &str, version: &str) -> Named {
    let name = name.to_ascii_lowercase().replace('_', "-");
    let flavoured = captures(r"^(?<name>.+)-(cu|cuda)(?<cuda>1[0-9])[0-9x]?$", &name);
    let local = captures(r"\+cu(?<cuda>1[0-9])[0-9]$", version);
    let cuda = flavoured.as_ref().or(local.as_ref()).and_then(|found| found["cuda"].parse().ok());
    let name = flavoured.as_ref().map_or(name.as_str(), |found| &found["name"]);
    let name = name.strip_prefix("nvidia-").unwrap_or(name);
    Named { name: name.split("-linux-").next().unwrap_or(name).into(), version: version.into(), cpu: None, cuda }
}

/// A pre-release gets the tilde that sorts it before its release.
fn package_version(version: &str) -> String {
    let version = version.replace(['-', '!'], ".");
    match captures(r"[0-9]\.?(?<stage>(rc|a|b|alpha|beta|dev)[0-9])", &version).and_then(|found| found.name("stage")) {
        Some(stage) => format!("{}~{}", version[..stage.start()].trim_end_matches('.'), &version[stage.start()..]),
        None => version,
    }
}

impl Identity {
    pub(super) fn find(
        imported: &Imported,
        names: [Option<&str>; 2],
        tree: &Tree,
        survey: &Survey,
        given: &Overrides,
    ) -> Result<Self> {
        let (stated, ask) = (&imported.package, |what: &str, flag: &str| {
            bad_input!("the {what} is not in the file or in its name").help(format!("give it with {flag}"))
        });
        let named = match (&imported.shape, stated.name.as_str()) {
            (Shape::Wheel(wheel), _) if stated.arch.is_empty() => {
                return Err(bad_input!("this wheel is for {}, not for Linux", wheel.tags.join(", "))
                    .help("download a manylinux wheel"));
            }
            (_, "") => names.into_iter().flatten().find_map(read_name).unwrap_or_default(),
            (_, name) => read_project(name, &stated.version),
        };
        let or_named =
            |given: &Option<String>, named: String| given.clone().or(Some(named).filter(|text| !text.is_empty()));
        let name = or_named(&given.name, named.name)
            .ok_or_else(|| ask("name", "--name (and --version)"))?
            .to_ascii_lowercase()
            .replace('_', "-");
        let version =
            or_named(&given.version, package_version(&named.version)).ok_or_else(|| ask("version", "--version"))?;
        let is_plain = |text: &str, marks: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.chars().all(|next| next.is_ascii_alphanumeric() || marks.contains(next))
        };
        if !is_plain(&name, ".+-") || !is_plain(&version, "._+~") {
            return Err(bad_input!("`{name}` and `{version}` cannot be a package's name and version")
                .help("use --name with letters, digits and . + -, and --version with letters, digits and . _ + ~"));
        }
        let by_binaries = survey.cpus.iter().max_by_key(|pair| pair.1).map(|pair| pair.0.to_string());
        let by_statement =
            named.cpu.or(Some(stated.arch.clone()).filter(|arch| !arch.is_empty())).filter(|cpu| cpu != "all");
        // A toolkit may hold more for the CPUs that it compiles for than for its own.
        let confirmed = by_statement.clone().filter(|cpu| survey.cpus.contains_key(cpu.as_str()));
        let cpu = given.cpu.clone().or(confirmed).or(by_binaries).or(by_statement).unwrap_or("noarch".into());
        if !is_plain(&cpu, "_") {
            return Err(ask("CPU", "--arch"));
        }

        let by_directory =
            || tree.keys().find_map(|path| path.strip_prefix("nvidia/cu")?.split('/').next()?.parse().ok());
        let by_tie = || survey.tied_majors.first().copied().filter(|_| survey.tied_majors.len() == 1);
        let by_version = || {
            version
                .split('.')
                .next()?
                .parse()
                .ok()
                .filter(|_| name.starts_with("cuda-") && !name.ends_with("-bindings"))
        };
        let by_code = || survey.newest_major.filter(|_| survey.tied_majors.is_empty());
        let found = named.cuda.or_else(by_directory).or_else(by_tie).or_else(by_version).or_else(by_code);
        if given.cuda.is_none() && found.is_none() && (survey.has_kernels || survey.tied_majors.len() > 1) {
            return Err(ask("CUDA major", "--cuda 12, or --cuda none"));
        }
        let license = or_named(&given.license, licence::tidy(stated.field(Field::License)));
        let license = license.or_else(|| licence::of_files(tree, &name)).ok_or_else(|| ask("licence", "--license"))?;
        let label = if let Shape::Installer { label } = &imported.shape { label } else { stated.field(Field::Summary) };
        let summary = or_named(&given.summary, label.into()).unwrap_or_else(|| format!("Prebuilt files of {name}"));
        let one_line = |text: String| {
            Vec::from_iter(
                text.split(|next: char| next.is_whitespace() || next.is_control()).filter(|word| !word.is_empty()),
            )
            .join(" ")
        };
        Ok(Self {
            cuda: given.cuda.unwrap_or(found),
            license: one_line(license),
            summary: one_line(summary),
            url: String::new(),
            name,
            version,
            cpu,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_vendors_write_them() {
        let written = |named: Named| {
            format!("{} {} {:?} {:?}", named.name, package_version(&named.version), named.cpu, named.cuda)
        };
        for (file, expected) in [
            ("cudnn-linux-sbsa-9.6.0.74_cuda12-archive.tar.xz", "cudnn 9.6.0.74 Some(\"aarch64\") Some(12)"),
            ("cuda_nvcc-linux-aarch64-12.8.93-archive", "cuda_nvcc-jetson 12.8.93 Some(\"aarch64\") None"),
            ("nccl_2.8.3-1+cuda11.1_x86_64.txz", "nccl 2.8.3 Some(\"x86_64\") Some(11)"),
            ("cuda_12.2.0_535.54.03_linux.run", "cuda-toolkit 12.2.0 None None"),
            ("NVIDIA-Linux-aarch64-470.256.02.run", "nvidia-driver 470.256.02 Some(\"aarch64\") None"),
            ("my-tool-v1.2rc1-linux-x86_64.tar.gz", "my-tool 1.2~rc1 None None"),
            ("hdf5-1.14.6.tar.bz2", "hdf5 1.14.6 None None"),
        ] {
            assert_eq!(read_name(file).map(written).unwrap(), expected);
        }
        assert!(read_name("tool-linux-x86_64.tar.gz").is_none() && read_name("download.zip").is_none());
        assert_eq!(written(read_project("nvidia-dali-cuda120", "2.4.0.dev1")), "dali 2.4.0~dev1 None Some(12)");
        assert_eq!(written(read_project("torch", "2.5.1+cu124")), "torch 2.5.1+cu124 None Some(12)");
    }
}
