//! How a package's contents are compressed.

use std::{ops::RangeInclusive, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Bzip2,
    Lzma,
    Xz,
    Zstd,
}

impl Codec {
    const ALL: [Self; 6] = [Self::Zstd, Self::Gzip, Self::Xz, Self::Bzip2, Self::Lzma, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Lzma => "lzma",
            Self::Xz => "xz",
            Self::Zstd => "zstd",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name))
    }

    fn levels(self) -> RangeInclusive<u32> {
        match self {
            Self::None => 0..=0,
            Self::Gzip | Self::Lzma | Self::Xz => 0..=9,
            Self::Bzip2 => 1..=9,
            Self::Zstd => 1..=22,
        }
    }

    pub fn usual_level(self) -> u32 {
        match self {
            Self::None => 0,
            Self::Gzip | Self::Lzma | Self::Xz => 6,
            Self::Bzip2 => 9,
            Self::Zstd => 3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Compression {
    pub codec: Codec,
    pub level: u32,
}

impl Compression {
    pub const FAST: Self = Self { codec: Codec::Zstd, level: 1 };
    pub const DEFAULT: Self = Self { codec: Codec::Zstd, level: 3 };
    pub const SMALL: Self = Self { codec: Codec::Zstd, level: 9 };

    pub fn new(codec: Codec, level: u32) -> Result<Self, String> {
        let levels = codec.levels();
        if !levels.contains(&level) {
            return Err(format!("{} has levels {} to {}", codec.name(), levels.start(), levels.end()));
        }
        Ok(Self { codec, level })
    }
}

impl FromStr for Compression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "fast" => return Ok(Self::FAST),
            "default" => return Ok(Self::DEFAULT),
            "small" => return Ok(Self::SMALL),
            _ => {}
        }
        let (name, level) = text.split_once(':').map_or((text, None), |(name, level)| (name, Some(level)));
        let codec = Codec::from_name(name).ok_or_else(|| {
            format!("use fast, default, small, or CODEC:LEVEL with one of {}", Codec::ALL.map(Codec::name).join(", "))
        })?;
        let level = level.map_or(Ok(codec.usual_level()), str::parse).map_err(|_| "the level is not a number")?;
        Self::new(codec, level)
    }
}

impl From<Compression> for String {
    fn from(compression: Compression) -> Self {
        format!("{}:{}", compression.codec.name(), compression.level)
    }
}

impl TryFrom<String> for Compression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
