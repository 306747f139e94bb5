//! The checksums that packages and recipes use.

use std::{io::Read, path::Path};

use hoist_model::{Result, Task};
use sha2::digest::DynDigest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
    Sha3_256,
}

/// Each algorithm's name, and its number in OpenPGP and RPM.
const ALGORITHMS: [(Algorithm, &str, u32); 7] = [
    (Algorithm::Md5, "MD5", 1),
    (Algorithm::Sha1, "SHA1", 2),
    (Algorithm::Sha224, "SHA224", 11),
    (Algorithm::Sha256, "SHA256", 8),
    (Algorithm::Sha384, "SHA384", 9),
    (Algorithm::Sha512, "SHA512", 10),
    (Algorithm::Sha3_256, "SHA3-256", 12),
];

impl Algorithm {
    pub fn from_name(name: &str) -> Option<Self> {
        ALGORITHMS.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0)
    }

    pub fn from_number(number: u32) -> Option<Self> {
        ALGORITHMS.iter().find(|row| row.2 == number).map(|row| row.0)
    }

    pub fn from_hex_length(length: usize) -> Option<Self> {
        ALGORITHMS.iter().map(|row| row.0).find(|algorithm| algorithm.hasher().0.output_size() * 2 == length)
    }

    pub fn name(self) -> &'static str {
        ALGORITHMS[self as usize].1
    }

    pub fn number(self) -> u32 {
        ALGORITHMS[self as usize].2
    }

    pub fn hasher(self) -> Hasher {
        Hasher(match self {
            Self::Md5 => Box::new(md5::Md5::default()),
            Self::Sha1 => Box::new(sha1::Sha1::default()),
            Self::Sha224 => Box::new(sha2::Sha224::default()),
            Self::Sha256 => Box::new(sha2::Sha256::default()),
            Self::Sha384 => Box::new(sha2::Sha384::default()),
            Self::Sha512 => Box::new(sha2::Sha512::default()),
            Self::Sha3_256 => Box::new(sha3::Sha3_256::default()),
        })
    }

    /// In hexadecimal.
    pub fn of_bytes(self, bytes: &[u8]) -> String {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finish()
    }

    /// In hexadecimal.
    pub fn of_file(self, path: &Path, task: &Task) -> Result<String> {
        let mut hasher = self.hasher();
        for_each_chunk(fs_err::File::open(path)?, |chunk| {
            hasher.update(chunk);
            task.advance(chunk.len() as u64)
        })?;
        Ok(hasher.finish())
    }
}

pub struct Hasher(Box<dyn DynDigest + Send>);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Gives the digest and starts afresh.
    pub fn finish_raw(&mut self) -> Vec<u8> {
        self.0.finalize_reset().into()
    }

    /// Gives the digest in hexadecimal and starts afresh.
    pub fn finish(&mut self) -> String {
        hex::encode(self.finish_raw())
    }
}

/// Reads to the end in chunks that stay in the CPU's cache, and gives the length.
pub fn for_each_chunk(mut reader: impl Read, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
    const CHUNK: u64 = 256 << 10;
    let mut buffer = Vec::with_capacity(CHUNK as usize);
    let mut total = 0;
    loop {
        buffer.clear();
        let length = reader.by_ref().take(CHUNK).read_to_end(&mut buffer)? as u64;
        if length > 0 {
            visit(&buffer)?;
        }
        total += length;
        if length < CHUNK {
            return Ok(total);
        }
    }
}
