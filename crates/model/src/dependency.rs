//! Relations between packages.

use std::{cmp::Ordering, fmt};

use rpm_version::Evr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    Provides,
    Requires,
    Recommends,
    Suggests,
    Supplements,
    Enhances,
    Conflicts,
    Obsoletes,
    OrderWithRequires,
}

impl Relation {
    pub const ALL: [Self; 9] = [
        Self::Provides,
        Self::Requires,
        Self::Recommends,
        Self::Suggests,
        Self::Supplements,
        Self::Enhances,
        Self::Conflicts,
        Self::Obsoletes,
        Self::OrderWithRequires,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Provides => "provides",
            Self::Requires => "requires",
            Self::Recommends => "recommends",
            Self::Suggests => "suggests",
            Self::Supplements => "supplements",
            Self::Enhances => "enhances",
            Self::Conflicts => "conflicts",
            Self::Obsoletes => "obsoletes",
            Self::OrderWithRequires => "orderwithrequires",
        }
    }
}

bitflags::bitflags! {
    /// A dependency's comparison, and when and why it applies. The values are RPM's, the richest format's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Sense: u32 {
        const LESS = 1 << 1;
        const GREATER = 1 << 2;
        const EQUAL = 1 << 3;
        const POSTTRANS = 1 << 5;
        const PREREQ = 1 << 6;
        const PRETRANS = 1 << 7;
        const INTERPRETER = 1 << 8;
        const PRE = 1 << 9;
        const POST = 1 << 10;
        const PREUN = 1 << 11;
        const POSTUN = 1 << 12;
        const VERIFY = 1 << 13;
        const FOUND_REQUIREMENT = 1 << 14;
        const FOUND_PROVISION = 1 << 15;
        const TRIGGER_IN = 1 << 16;
        const TRIGGER_UN = 1 << 17;
        const TRIGGER_POSTUN = 1 << 18;
        const MISSING_OK = 1 << 19;
        const PREUNTRANS = 1 << 20;
        const POSTUNTRANS = 1 << 21;
        const RPMLIB = 1 << 24;
        const TRIGGER_PREIN = 1 << 25;
        const CONFIG = 1 << 28;
        const META = 1 << 29;
    }
}

impl Sense {
    pub const COMPARISON: Self = Self::LESS.union(Self::GREATER).union(Self::EQUAL);

    pub fn from_operator(operator: &str) -> Option<Self> {
        match operator {
            "<" => Some(Self::LESS),
            "<=" | "=<" => Some(Self::LESS | Self::EQUAL),
            "=" | "==" => Some(Self::EQUAL),
            ">=" | "=>" => Some(Self::GREATER | Self::EQUAL),
            ">" => Some(Self::GREATER),
            _ => None,
        }
    }

    pub fn operator(self) -> &'static str {
        ["", "<", ">", "<>", "=", "<=", ">=", "<>="][(self & Self::COMPARISON).bits() as usize >> 1]
    }
}

/// The fields are in the order by which packages list dependencies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dependency {
    pub relation: Relation,
    /// A capability, a path, or a whole boolean expression in parentheses.
    pub name: String,
    /// `[epoch:]version[-release]`, or empty.
    pub version: String,
    pub sense: Sense,
}

impl Dependency {
    pub fn new(relation: Relation, name: impl Into<String>, sense: Sense) -> Self {
        Self { relation, name: name.into(), version: String::new(), sense }
    }

    pub fn exactly(relation: Relation, name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { relation, name: name.into(), version: version.into(), sense: Sense::EQUAL }
    }

    /// Says that the package manager must have one of its optional features.
    pub fn rpm_feature(feature: &str, since: &str) -> Self {
        Self {
            sense: Sense::RPMLIB | Sense::LESS | Sense::EQUAL,
            ..Self::exactly(Relation::Requires, format!("rpmlib({feature})"), since)
        }
    }

    pub fn is_rich(&self) -> bool {
        self.name.starts_with('(')
    }

    /// Whether some version of one capability fits both.
    pub fn overlaps(&self, other: &Self) -> bool {
        if self.name != other.name {
            return false;
        }
        if self.version.is_empty() || other.version.is_empty() {
            return true;
        }
        let (mut ours, mut theirs) = (Evr::parse(&self.version), Evr::parse(&other.version));
        // A version without a release stands for all its releases.
        let only_one_release = ours.release().is_empty() != theirs.release().is_empty();
        let without_release = if ours.release().is_empty() { self.sense } else { other.sense };
        if only_one_release {
            ours.set_release("");
            theirs.set_release("");
        }
        match ours.cmp(&theirs) {
            Ordering::Less => self.sense.contains(Sense::GREATER) || other.sense.contains(Sense::LESS),
            Ordering::Greater => self.sense.contains(Sense::LESS) || other.sense.contains(Sense::GREATER),
            Ordering::Equal => {
                (self.sense & other.sense).intersects(Sense::COMPARISON)
                    || (only_one_release && without_release.contains(Sense::EQUAL))
            }
        }
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.version.is_empty() {
            write!(f, " {} {}", self.sense.operator(), self.version)?;
        }
        Ok(())
    }
}

/// Orders two `[epoch:]version[-release]` strings as rpm does.
pub fn compare_versions(left: &str, right: &str) -> Ordering {
    rpm_version::rpm_evr_compare(left, right)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(operator: &str, version: &str) -> Dependency {
        let sense = Sense::from_operator(operator).unwrap_or_default();
        Dependency { sense, ..Dependency::exactly(Relation::Requires, "cuda", version) }
    }

    #[test]
    fn ranges_overlap_as_in_rpm() {
        let installed = range("=", "1:12.4-2");
        for (operator, version, expected) in [
            ("", "", true),
            ("=", "1:12.4", true),
            (">", "1:12.4", false),
            (">", "1:12.4-1", true),
            (">=", "13", true),
            ("<", "1:12.10", true),
            ("<", "1:12.4~rc1", false),
            ("=", "12.4-2", false),
        ] {
            assert_eq!(installed.overlaps(&range(operator, version)), expected, "{operator} {version}");
            assert_eq!(range(operator, version).overlaps(&installed), expected, "{operator} {version}");
        }
    }
}
