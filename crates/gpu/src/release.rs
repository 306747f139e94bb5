//! CUDA releases and dotted versions.

use std::{fmt, str::FromStr};

use hoist_model::compare_versions;

/// A release of CUDA or PTX, of which only the major number may be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "Dotted")]
pub struct Release {
    pub major: u32,
    pub minor: Option<u32>,
}

impl Release {
    pub fn new(major: u32, minor: u32) -> Self {
        Self { major, minor: Some(minor) }
    }

    pub fn any_minor(self) -> Self {
        Self { minor: None, ..self }
    }

    /// The release that some text starts with.
    pub fn leading(bytes: &[u8]) -> Option<Self> {
        let length = bytes.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
        let mut numbers = str::from_utf8(&bytes[..length]).ok()?.split('.').map(|part| part.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next().flatten() })
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Dotted::try_from(Written::Text(text.into()))?.try_into()
    }
}

impl TryFrom<Dotted> for Release {
    type Error = String;

    fn try_from(text: Dotted) -> Result<Self, String> {
        Self::leading(text.0.as_bytes()).ok_or_else(|| format!("{text} is not a release, such as 12 or 12.4"))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.major)?;
        self.minor.map_or(Ok(()), |minor| write!(f, ".{minor}"))
    }
}

impl serde::Serialize for Release {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A value as a user may write it in TOML.
#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "give a number, or text in quotes")]
pub enum Written {
    Whole(u64),
    Fraction(f64),
    Text(String),
}

/// Numbers with dots between them, such as a driver's version.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(try_from = "Written")]
pub struct Dotted(pub String);

impl Dotted {
    /// A short version stands for its whole branch: 580 is not older than 580.65.06.
    pub fn is_older_than(&self, wanted: &str) -> bool {
        let wanted: Vec<_> = wanted.split('.').take(self.0.split('.').count()).collect();
        compare_versions(&self.0, &wanted.join(".")).is_lt()
    }
}

impl TryFrom<Written> for Dotted {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        match written {
            Written::Whole(number) => Ok(Self(number.to_string())),
            Written::Fraction(_) => Err("put the version in quotes: as numbers, 2.30 and 2.3 are the same".into()),
            Written::Text(text) if text.trim().split('.').all(is_number) => Ok(Self(text.trim().into())),
            Written::Text(text) => Err(format!("`{text}` is not a version, such as 2.28 or 535.104.05")),
        }
    }
}

impl fmt::Display for Dotted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
