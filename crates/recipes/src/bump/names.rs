//! Reads the version, CPU and CUDA flavour out of a file's name, by the example of a file that the recipe has.

use std::collections::BTreeSet;

use hoist_model::paths;
use percent_encoding::{AsciiSet, CONTROLS};

use super::text::{find_whole, first_parts, replace_series, replace_whole};
use crate::spack::version::Version;

const CPUS: &str =
    "x86[-_]64|amd64|x64|aarch64[-_]?sbsa|aarch64|arm64|sbsa|p(?:ower)?pc64(?:le|el)|s390x|riscv64|i[36]86|armv7l";
const SYSTEMS: &str = "(?:many|musl)?linux(?:_?[0-9]+_[0-9]+|[0-9]+)?|windows|win(?:32|64)?|macosx?|darwin|osx|mac";
const CUDA: &str = r"(?:cuda|\bcu|_cu)[-_]?([0-9]+(?:\.[0-9]+)?)";
const ARCHIVES: [&str; 10] =
    [".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz", ".tar.zst", ".tar", ".zip"];

/// What orders versions, whichever kind of recipe they are of.
pub fn order(version: &str) -> Option<Version> {
    Version::new(&version.replace(['+', '~', '^'], ".")).ok()
}

pub fn is_prerelease(version: &str) -> bool {
    regex!(r"\d[-._~]?(rc|alpha|beta|dev|pre|preview|ea)|\d(a|b|c)\d").is_match(&version.to_ascii_lowercase())
}

fn path_of(url: &str) -> String {
    let url = url.split('#').next().unwrap_or_default();
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    // As in `downloads?f=a-1.0.tgz`.
    let named = query.split(['&', '=']).find(|value| is_download(value)).map(|name| format!("/{name}"));
    let path = path.trim_end_matches("/download").to_owned() + &named.unwrap_or_default();
    percent_encoding::percent_decode_str(&path).decode_utf8_lossy().into()
}

pub fn file_name(url: &str) -> String {
    paths::file_name(&path_of(url)).into()
}

/// Whatever a recipe's language makes of these marks, in a URL they mean the same when escaped.
pub fn escape(url: &str) -> String {
    const MARKS: &AsciiSet =
        &CONTROLS.add(b' ').add(b'"').add(b'\'').add(b'\\').add(b'{').add(b'}').add(b'$').add(b'`');
    percent_encoding::utf8_percent_encode(url, MARKS).to_string()
}

/// Whether `url` can be this version of the project that `model` is of, for the same platform, under another name.
pub fn may_be_renamed(model: &str, url: &str, version: &str) -> bool {
    let words = |text: &str| {
        Vec::from_iter(regex!(r"[a-z]+|\d+").find_iter(&text.to_ascii_lowercase()).map(|word| word.as_str().to_owned()))
    };
    let (wanted, [old, new]) = (words(version), [model, url].map(|url| file_name(url).to_ascii_lowercase()));
    let [platform, its_platform] = [&old, &new].map(|name| Shape::of("", name)).map(|own| (own.cpus, own.system));
    let is_kin = model.is_empty() || words(&old).first() == words(&new).first();
    is_kin && platform == its_platform && words(url).windows(wanted.len().max(1)).any(|run| run == wanted)
}

/// Whether a file of this name is a release, rather than a list of them.
pub fn is_download(name: &str) -> bool {
    let others = [".whl", ".run", ".rpm", ".deb", ".conda", ".jar", ".sh", ".gem", ".crate"];
    ARCHIVES.iter().chain(&others).any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

/// `120`, `12` and `12.0` are all of CUDA 12.
pub fn cuda_major(digits: &str) -> u32 {
    match digits.split('.').next().unwrap_or_default().parse().unwrap_or(0) {
        number @ 70.. => number / 10,
        number => number,
    }
}

/// That of a flavour such as `-cuda120`.
pub fn major_of(flavour: &str) -> Option<u32> {
    flavour.find(|next: char| next.is_ascii_digit()).map(|at| cuda_major(&flavour[at..]))
}

fn usual_cpu(word: &str) -> &str {
    match word {
        "amd64" | "x64" | "x86-64" => "x86_64",
        _ if word == "arm64" || word.ends_with("sbsa") => "aarch64",
        _ if word.contains("pc64") => "ppc64le",
        _ => word,
    }
}

/// A name without its version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub cpus: BTreeSet<String>,
    system: &'static str,
    pub cuda: Option<String>,
    /// What follows the version, without its numbers, its platform and its ending.
    words: BTreeSet<String>,
    ending: &'static str,
    /// All its words as they are spelt, to choose among files that all fit.
    spelling: BTreeSet<String>,
}

/// Takes the platform and CUDA words out of a part of a name.
fn strip(part: &str, found: &mut impl FnMut(&str, &str)) -> String {
    let all = regex!(format!("({CPUS})|(?:^|[^a-z])({SYSTEMS})(?:[-_.]|$)|{CUDA}"));
    let stripped = all.replace_all(part, |words: &regex::Captures| {
        let (kind, word) = ["cpu", "system", "cuda"]
            .into_iter()
            .zip(words.iter().skip(1))
            .find(|pair| pair.1.is_some())
            .unwrap_or_default();
        found(kind, word.map_or("", |word| word.as_str()));
        if kind == "cuda" { " cudax " } else { " " }
    });
    stripped.into()
}

fn stem_of(start: &str) -> String {
    let mut stem = strip(start, &mut |_, _| ());
    stem.retain(|next| next.is_ascii_alphanumeric());
    stem.trim_end_matches('v').into()
}

impl Shape {
    fn of(start: &str, tail: &str) -> Self {
        let ending = ARCHIVES.into_iter().find(|ending| tail.ends_with(ending)).unwrap_or_default();
        let spelling =
            format!("{start} {tail}").split(|next: char| !next.is_ascii_alphanumeric()).map(String::from).collect();
        let mut shape =
            Self { cpus: BTreeSet::new(), system: "", cuda: None, words: BTreeSet::new(), ending, spelling };
        let mut found = |kind: &str, word: &str| match kind {
            "cpu" => drop(shape.cpus.insert(usual_cpu(word).into())),
            "cuda" => shape.cuda = Some(word.into()),
            _ if word.starts_with("musl") => shape.system = "musl",
            _ if word.contains("linux") => {}
            _ => shape.system = if word.starts_with("win") { "windows" } else { "darwin" },
        };
        strip(start, &mut found);
        let rest = strip(&tail[..tail.len() - ending.len()], &mut found);
        // A wheel for another Python is another file. A commit's id is as much a number as a build's is.
        let is_id =
            |word: &&str| word.len() >= 7 && word.trim_start_matches('g').bytes().all(|byte| byte.is_ascii_hexdigit());
        let plain = |word: &str| {
            if word.starts_with("cp") { word.into() } else { word.replace(|next: char| next.is_ascii_digit(), "") }
        };
        let words = rest.split(|next: char| !next.is_ascii_alphanumeric()).filter(|word| !is_id(word)).map(plain);
        shape.words = words.filter(|word| !word.is_empty()).collect();
        shape
    }

    pub fn major(&self) -> Option<u32> {
        self.cuda.as_deref().map(cuda_major)
    }

    /// Of the same kind, though perhaps for another CPU or CUDA.
    pub fn is_like(&self, model: &Self) -> bool {
        // Among NVIDIA's archives, aarch64 is for Jetson boards and sbsa for servers.
        let [own, its] = [self, model].map(|shape| shape.spelling.contains("sbsa"));
        let is_other_arm = self.words.contains("archive") && self.cpus == model.cpus && own != its;
        (self.system, &self.words, self.ending.is_empty()) == (model.system, &model.words, model.ending.is_empty())
            && !is_other_arm
    }

    /// The greater, the nearer.
    pub fn nearness(&self, model: &Self) -> impl Ord + use<> {
        let shared = self.spelling.intersection(&model.spelling).filter(|word| word.contains(char::is_alphabetic));
        (self.cuda == model.cuda, self.ending == model.ending, shared.count(), self.spelling.contains("sbsa"))
    }
}

/// How a recipe's file names its release.
#[derive(Clone)]
pub struct Pattern {
    url: String,
    /// The version as the file spells it.
    spelt: String,
    /// What the file has between a version's parts where the recipe has dots.
    mark: &'static str,
    /// The file has two digits for each part.
    is_padded: bool,
    /// What the recipe adds to the file's version.
    addition: String,
    /// How many parts the recipe keeps, where the file has more.
    kept: Option<usize>,
    /// How many of a path's last parts are read, so that the version is among them.
    depth: usize,
    start: String,
    pub shape: Shape,
}

/// A listed file, as a pattern reads it.
pub struct Reading {
    /// As the recipe would spell it.
    pub version: String,
    pub in_file: String,
    /// It is named as the model is, rather than after their project.
    pub is_namesake: bool,
    pub shape: Shape,
}

/// Parts a recipe's version into the release's own, and a CUDA flavour such as `-cuda120` or `-12`.
pub fn split_flavour<'a>(version: &'a str, url: &str) -> (&'a str, &'a str) {
    let bare = || {
        let number = regex!(r"-(\d+(\.\d+)?)$").captures(version).filter(|_| !url.contains(version))?;
        let rest = path_of(url).to_ascii_lowercase().replace(&version[..number.get(0)?.start()], "");
        regex!(CUDA)
            .captures_iter(&rest)
            .any(|found| cuda_major(&found[1]) == cuda_major(&number[1]))
            .then_some(number.get(0)?)
    };
    let flavour = regex!(r"[-._+]cu(da)?\d+(\.\d+)?$").find(version).or_else(bare);
    version.split_at(flavour.map_or(version.len(), |flavour| flavour.start()))
}

fn spell(version: &str, mark: &str, is_padded: bool) -> String {
    Vec::from_iter(version.split('.').map(|part| format!("{part:0>width$}", width = 2 * usize::from(is_padded))))
        .join(mark)
}

fn last_parts(url: &str, depth: usize) -> String {
    let path = path_of(url);
    path[path.rmatch_indices('/').nth(depth - 1).map_or(0, |slash| slash.0 + 1)..].into()
}

impl Pattern {
    /// `None` if the address does not show the version.
    pub fn new(version: &str, url: &str) -> Option<Self> {
        let cuts = version
            .rmatch_indices(['.', '-', '_', '+', '~'])
            .map(|cut| cut.0)
            .filter(|&cut| version[..cut].contains('.'));
        let (cuts, levels) = (
            Vec::from_iter([version.len()].into_iter().chain(cuts)),
            url.matches('/').count().saturating_sub(2).max(1),
        );
        let spellings = [(".", false), ("_", false), ("-", false), ("-", true), (".", true)];
        let tries = cuts
            .iter()
            .flat_map(|&cut| (1..=levels).flat_map(move |depth| spellings.map(|spelling| (cut, depth, spelling))));
        tries.into_iter().find_map(|(cut, depth, (mark, is_padded))| {
            let (subject, own) = (last_parts(url, depth), spell(&version[..cut], mark, is_padded));
            let longer = || {
                let places = regex!(r"\d+(\.\d+)+").find_iter(&subject);
                places
                    .map(|found| (found.start(), found.as_str()))
                    .find(|found| cut == version.len() && found.1.starts_with(&format!("{own}.")))
            };
            let (at, spelt) = find_whole(&subject, &own).next().map(|at| (at, own.as_str())).or_else(longer)?;
            let (start, tail) = (subject[..at].to_ascii_lowercase(), subject[at + spelt.len()..].to_ascii_lowercase());
            let kept = (spelt != own).then(|| own.split('.').count());
            let (shape, addition) = (Shape::of(&start, &tail), version[cut..].into());
            Some(Self { url: url.into(), spelt: spelt.into(), mark, is_padded, addition, kept, depth, start, shape })
        })
    }

    /// The length of the version with which the text starts, if it is formed as the model's is.
    fn length_of_version(&self, text: &str) -> Option<usize> {
        let digits = |at: usize| text[at..].bytes().take_while(u8::is_ascii_digit).count();
        let step = |at: usize, mark: &str| {
            Some(at + mark.len())
                .filter(|&after| text[at..].starts_with(mark) && digits(after) > 0)
                .map(|after| after + digits(after))
        };
        let first = digits(0);
        let mut end = std::iter::successors(Some(first), |&at| step(at, self.mark)).last()?;
        if end == first && self.spelt.contains(self.mark) {
            return None;
        }
        // As in 2.28.9-1, 17.0.2_8 and 5.76-107.0.
        let marks = regex!(r"[-_+.]\d").find_iter(&self.spelt).map(|found| &found.as_str()[..1]);
        for mark in marks.skip_while(|mark| *mark == self.mark) {
            end = step(end, mark).unwrap_or(end);
        }
        let stage = regex!(
            r"^(?-u:(?i)([-._~]?(?:rc|alpha|beta|dev|preview|pre|post|patch|ea)(?:\.?[0-9]+)?|[a-z][0-9]*)(?:[-_./]|$))"
        );
        Some(end + stage.captures(&text[end..]).map_or(0, |found| found[1].len()))
    }

    pub fn read(&self, url: &str) -> Option<Reading> {
        let subject = last_parts(url, self.depth);
        let (lower, stem) = (subject.to_ascii_lowercase(), stem_of(&self.start));
        // As in OpenJDK17U, a name may hold the major version.
        let masked = |start: &str, version: &str| {
            stem_of(&replace_whole(start, version.split(self.mark).next().unwrap_or_default(), "x"))
        };
        let lead = self.spelt.bytes().take_while(|byte| !byte.is_ascii_digit()).count();
        regex!(r"\d+(\.\d+)*").find_iter(&lower).find_map(|number| {
            let at = number
                .start()
                .checked_sub(lead)
                .filter(|&at| subject.get(at..number.start()) == self.spelt.get(..lead))?;
            let end = number.start() + self.length_of_version(&subject[number.start()..])?;
            let (start, in_file) = (&lower[..at], &subject[at..end]);
            let has_digit = self.start.contains(|next: char| next.is_ascii_digit());
            let own = stem_of(start);
            let is_namesake = own == stem || has_digit && masked(start, in_file) == masked(&self.start, &self.spelt);
            // A project moves between its tags' archives, which have no name, and files that are named after it.
            let is_project = |name: &str, bare: &str, url: &str| {
                bare.is_empty() && url.split('/').skip(3).any(|part| stem_of(&part.to_ascii_lowercase()) == name)
            };
            if !is_namesake && !is_project(&own, &stem, &self.url) && !is_project(&stem, &own, url) {
                return None;
            }
            let unpadded = in_file
                .split(self.mark)
                .map(|part| part.strip_prefix('0').filter(|rest| self.is_padded && !rest.is_empty()).unwrap_or(part));
            let dotted = Vec::from_iter(unpadded).join(".");
            let version =
                format!("{}{}", self.kept.map_or(dotted.as_str(), |count| first_parts(&dotted, count)), self.addition);
            Some(Reading { version, in_file: in_file.into(), is_namesake, shape: Shape::of(start, &lower[end..]) })
        })
    }

    /// The model's address, with a version put in as the file spells it.
    pub fn address(&self, in_file: &str) -> String {
        let (host, path) = self.url.split_at(self.url.match_indices('/').nth(2).map_or(0, |slash| slash.0));
        format!("{host}{}", replace_series(path, &self.spelt, in_file))
    }

    /// The same for a version as the recipe spells it.
    pub fn guess(&self, version: &str) -> String {
        self.address(&spell(version.strip_suffix(&self.addition).unwrap_or(version), self.mark, self.is_padded))
    }

    /// The address of a tag's release, unless the tag is of something else in the repository.
    pub fn address_of_tag(&self, tag: &str) -> Option<String> {
        let (start, version) = tag.split_at(regex!(r"\d+([._-]\d+)+|\d+$").find(tag)?.start());
        let path = path_of(&self.url);
        let own = regex!(r"/(?:archive(?:/refs/tags)?|download|tarball)/(.*)").captures(&path);
        let own = own.and_then(|own| Some(own[1][..own[1].find(first_parts(&self.spelt, 2))?].to_owned()));
        (stem_of(start) == stem_of(own.as_deref().unwrap_or_default())).then(|| self.address(version))
    }

    /// The directory above the first that names the version, in which other releases are likely to be.
    pub fn directory(&self) -> &str {
        let slashes = Vec::from_iter(self.url.match_indices('/').map(|slash| slash.0 + 1).skip(2));
        let is_versioned =
            |&&[from, to]: &&[usize; 2]| replace_series(&self.url[from..to], &self.spelt, "") != self.url[from..to];
        &self.url
            [..slashes.array_windows().find(is_versioned).map(|pair| pair[0]).or(slashes.last().copied()).unwrap_or(0)]
    }
}

#[test]
fn names_are_read_by_the_models_example() {
    let read = |version, model: &str, name: &str| {
        let pattern = Pattern::new(split_flavour(version, model).0, &format!("https://h/{model}"))?;
        let found = pattern.read(&format!("https://h/{name}")).filter(|found| found.shape.is_like(&pattern.shape))?;
        Some(format!(
            "{} {} {}",
            found.version,
            String::from_iter(found.shape.cpus.clone()),
            found.shape.major().unwrap_or(0)
        ))
    };
    let wheel = "a_cuda120-1.3.0-77-py3-none-manylinux2014_x86_64.whl";
    for (version, model, name, expected) in [
        ("1.3.0-cuda120", wheel, "a_cuda130-2.0.0-py3-none-manylinux_2_28_aarch64.whl", Some("2.0.0 aarch64 13")),
        ("1.3.0-cuda120", wheel, "a_cuda120-2.0.0-py3-none-win_amd64.whl", None),
        ("1.3.0-cuda120", wheel, "a_tf_cuda120-2.0.0-py3-none-manylinux2014_x86_64.whl", None),
        ("12.1.0", "cuda_12.1.0_530.30_linux.run", "cuda_13.0.1_580.82.07_linux_sbsa.run", Some("13.0.1 aarch64 0")),
        (
            "9.1.0.7-12",
            "n-linux-x86_64-9.1.0.7_cuda12-archive.tar.xz",
            "n-linux-sbsa-9.2.0.1_cuda11-archive.tar.xz",
            Some("9.2.0.1 aarch64 11"),
        ),
        (
            "0.7.0",
            "n-linux-sbsa-0.7.0.20-archive.tar.xz",
            "n-linux-sbsa-0.8.1.4-archive.tar.xz",
            Some("0.8.1 aarch64 0"),
        ),
        ("0.7.0", "n-linux-sbsa-0.7.0.20-archive.tar.xz", "n-linux-aarch64-0.8.1.4-archive.tar.xz", None),
        ("2.28.9-1", "v2.28.9-1.tar.gz", "v2.29.2-1.tar.gz", Some("2.29.2-1  0")),
        ("5.63-95.0", "5.63-95.0.tar.gz", "5.76-107.0.tar.gz", Some("5.76-107.0  0")),
        ("4.1", "get/?f=R-4.1.tar.gz", "get/?f=R-4.2.tar.gz", Some("4.2  0")),
        ("1.88.0", "boost_1_88_0.tar.bz2", "boost_1_89_0_rc1.tar.gz", Some("1.89.0.rc1  0")),
        ("1.14.6", "hdf5-1.14.6.tar.gz", "hdf5-5.0.tar.gz", Some("5.0  0")),
        ("1.14.6", "hdf5-1.14.6.tar.gz", "hdf5-2.0-docs.tar.gz", None),
        ("1.14.6", "hdf5-1.14.6.tar.gz", "hdf5-2.0.tar.gz.asc", None),
        ("2.22.3", "v02-22-03.tar.gz", "v02-23-00.tar.gz", Some("2.23.0  0")),
        ("1.0", "o/gym/archive/v1.0.tar.gz", "gym-1.1.tar.gz", Some("1.1  0")),
        ("1.0", "o/gym/archive/v1.0.tar.gz", "other-1.1.tar.gz", None),
        ("25.1", "sdk/25.1/x_2025_251_Linux_x86_64.tgz", "sdk/26.3/x_2026_263_Linux_x86_64.tgz", Some("26.3 x86_64 0")),
    ] {
        assert_eq!(read(version, model, name).as_deref(), expected, "{name}");
    }
}
