//! Spack's versions, and ranges of them.

use std::cmp::Ordering;
use std::fmt;

use hoist_model::{Result, bad_input};
use serde::{Deserialize, Serialize};

/// Newer than any number, the last the newest.
const BRANCHES: [&str; 7] = ["stable", "nightly", "trunk", "head", "master", "main", "develop"];
const STAGES: [&str; 4] = ["alpha", "beta", "rc", "final"];
const FINAL: u64 = 3;

/// A word (0), a number (1) or a branch (2), then what orders it among those.
type Part = (u8, u64, String);

/// Separators have no bearing on its order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    text: String,
    release: Vec<Part>,
    stage: Vec<u64>,
}

impl Version {
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() || !text.chars().all(|next| next.is_ascii_alphanumeric() || "_.-".contains(next)) {
            return Err(bad_input!("`{text}` is not a version").help("use letters, digits and . _ -"));
        }
        let runs = text.as_bytes().chunk_by(|one, next| {
            one.is_ascii_digit() && next.is_ascii_digit() || one.is_ascii_alphabetic() && next.is_ascii_alphabetic()
        });
        let part = |run: &[u8]| {
            let word = String::from_utf8_lossy(run).into_owned();
            match BRANCHES.iter().position(|branch| *branch == word) {
                _ if run[0].is_ascii_digit() => (1, word.parse().unwrap_or(u64::MAX), String::new()),
                Some(rank) => (2, rank as u64, word),
                None => (0, 0, word),
            }
        };
        let mut release = Vec::from_iter(runs.filter(|run| run[0].is_ascii_alphanumeric()).map(part));
        let stage_of = |part: &Part| STAGES.iter().position(|stage| *stage == part.2).map(|rank| rank as u64);
        let stage = match &release[..] {
            [_, .., word, (1, number, _)] => stage_of(word).map(|stage| vec![stage, *number]),
            [_, .., word] => stage_of(word).map(|stage| vec![stage]),
            _ => None,
        };
        release.truncate(release.len() - stage.as_ref().map_or(0, Vec::len));
        Ok(Self { text: text.into(), release, stage: stage.unwrap_or(vec![FINAL]) })
    }

    pub fn order(&self) -> (&[Part], &[u64]) {
        (&self.release, &self.stage)
    }

    pub fn is_branch(&self) -> bool {
        self.release.iter().any(|part| part.0 == 2)
    }

    pub fn is_prerelease(&self) -> bool {
        self.stage[0] != FINAL
    }

    /// As the end of a range, 1.2 covers 1.2.9, and the pre-releases of no later version.
    fn covers(&self, other: &Self) -> bool {
        if self.is_prerelease() {
            return other <= self;
        }
        let mut next = self.release.clone();
        match next.last_mut() {
            Some((0, _, word)) => word.push('\0'),
            Some(part) => part.1 = part.1.saturating_add(1),
            None => {}
        }
        other.order() < (&next[..], &self.stage[..])
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.order() == other.order()
    }
}

impl Eq for Version {}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for Version {
    type Error = hoist_model::Error;

    fn try_from(text: String) -> Result<Self> {
        Self::new(&text)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.text
    }
}

#[derive(Clone, Debug)]
struct Range {
    low: Option<Version>,
    high: Option<Version>,
    is_exact: bool,
}

/// Any of several ranges. With none, any version.
#[derive(Clone, Debug, Default)]
pub struct Versions(Vec<Range>);

impl Versions {
    pub fn new(text: &str) -> Result<Self> {
        let range = |item: &str| {
            let (is_exact, item) = item.trim().strip_prefix('=').map_or((false, item.trim()), |rest| (true, rest));
            if item.contains('=') || item.starts_with("git.") {
                return Err(bad_input!("hoist lacks Spack's git references, such as `{item}`")
                    .help("add a version with that commit to the recipe"));
            }
            let end = |text: &str| Some(text).filter(|text| !text.is_empty()).map(Version::new).transpose();
            let (low, high) = match item.split_once(':') {
                Some((low, high)) => (end(low)?, end(high)?),
                None => Version::new(item).map(|one| (Some(one.clone()), Some(one)))?,
            };
            Ok(Range { low, high, is_exact })
        };
        text.split(',').map(range).collect::<Result<_>>().map(Self)
    }

    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn contains(&self, version: &Version) -> bool {
        let holds = |range: &Range| match range.is_exact {
            true => range.low.as_ref() == Some(version),
            false => range.low.iter().all(|low| low <= version) && range.high.iter().all(|high| high.covers(version)),
        };
        self.is_any() || self.0.iter().any(holds)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let reaches = |one: &Range, next: &Range| one.high.iter().zip(&next.low).all(|(high, low)| high.covers(low));
        self.is_any()
            || other.is_any()
            || self.0.iter().any(|one| other.0.iter().any(|next| reaches(one, next) && reaches(next, one)))
    }

    /// The version that `@1.2` or `@=1.2` names.
    pub fn single(&self) -> Option<&Version> {
        if let [range] = &self.0[..] { range.low.as_ref().filter(|_| range.low == range.high) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_without_regard_to_separators() {
        let rising =
            ["foo", "1.2alpha1", "1.2rc1", "1.2", "1.2a", "1.2.0", "1.10", "2024", "master", "main", "develop"];
        assert!(rising.map(|text| Version::new(text).unwrap()).is_sorted_by(|one, next| one < next));
        assert_eq!(Version::new("1.41.0.cuda110").unwrap(), Version::new("1.41.0-cuda110").unwrap());
    }

    #[test]
    fn the_end_of_a_range_is_a_prefix() {
        for (range, inside, outside) in [
            ("1.2", "1.2.9", "1.20"),
            ("=1.2", "1.2", "1.2.0"),
            (":3", "3.99", "4"),
            ("1.2:1.4,2", "2.1", "1.5"),
            ("3:", "develop", "3rc1"),
            ("1.0-cuda12", "1.0.cuda.12.1", "1.0-cuda11"),
        ] {
            let holds = |text| Versions::new(range).unwrap().contains(&Version::new(text).unwrap());
            assert!(holds(inside) && !holds(outside), "{range}");
        }
    }
}
