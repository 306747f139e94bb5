//! Reads a finished package, checking its digests.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use hoist_model::{Error, Result, bad_input};

use super::cpio::{self, Member};
use super::header::Header;
use super::query_values::file_paths;
use super::{LEAD_LENGTH, LEAD_MAGIC, tag};
use crate::decode;
use crate::digest::{Algorithm, Hasher};

pub fn is_rpm(path: &Path) -> bool {
    let mut magic = [0; 4];
    fs_err::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == LEAD_MAGIC
}

pub struct Reader {
    pub header: Header,
    path: PathBuf,
    payload: BufReader<fs_err::File>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = fs_err::File::open(path).map_err(|error| Error::from(error).in_input())?;
        let mut payload = BufReader::with_capacity(256 << 10, file);
        let header = read_headers(&mut payload).map_err(|error| damaged(path, error))?;
        Ok(Self { header, path: path.to_owned(), payload })
    }

    pub fn is_source(&self) -> bool {
        self.header.get(tag::SOURCERPM).is_none()
    }

    /// Visits each file that has bytes in the payload, with its index in the header and its path.
    /// A file's digest is checked after its visit.
    pub fn read_files(
        self,
        threads: usize,
        mut visit: impl FnMut(&Header, usize, &str, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        let Self { header, path, payload } = self;
        let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
        let paths = file_paths(&header);
        let indexes: HashMap<&str, usize> = paths.iter().map(|path| path.trim_start_matches('/')).zip(0..).collect();
        let algorithm = header.number(tag::FILEDIGESTALGO, 0).map_or(1, |number| number as u32);
        let read_all = || {
            let algorithm = Algorithm::from_number(algorithm).ok_or_else(|| invalid("unknown file digest".into()))?;
            let mut archive = BufReader::new(decode::reader(payload, threads)?);
            while let Some(member) = cpio::read_member(&mut archive)? {
                let (index, size) = match &member {
                    Member::Named { name, size } => {
                        (indexes.get(name.strip_prefix("./").unwrap_or(name)).copied(), *size)
                    }
                    Member::Indexed(index) => (
                        (*index < paths.len()).then_some(*index),
                        header.number(tag::LONGFILESIZES, *index).unwrap_or(0),
                    ),
                };
                let index = index.ok_or_else(|| invalid("the payload holds a file that the header lacks".into()))?;
                let mut data =
                    Hashed { input: archive.by_ref().take(size), hasher: algorithm.hasher(), package: &path };
                visit(&header, index, &paths[index], &mut data)?;
                io::copy(&mut data, &mut io::sink())?;
                if data.input.limit() > 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                let expected = header.texts(tag::FILEDIGESTS).get(index).filter(|digest| !digest.is_empty());
                if size > 0 && expected.is_some_and(|expected| *expected != data.hasher.finish()) {
                    return Err(invalid(format!("{} does not match its digest", paths[index])));
                }
                cpio::skip_padding(&mut archive, size)?;
            }
            Ok(())
        };
        read_all().map_err(|error| damaged(&path, error))
    }
}

fn read_headers(input: &mut impl Read) -> io::Result<Header> {
    let mut lead = [0; LEAD_LENGTH];
    input.read_exact(&mut lead)?;
    if lead[..4] != LEAD_MAGIC {
        return Err(io::Error::other("it is not an RPM"));
    }
    let (signature, bytes) = Header::read(input)?;
    input.read_exact(&mut [0; 7][..bytes.len().next_multiple_of(8) - bytes.len()])?;
    let (header, bytes) = Header::read(input)?;
    for (tag, algorithm) in [(tag::SHA256HEADER, Algorithm::Sha256), (tag::SHA1HEADER, Algorithm::Sha1)] {
        if signature.text(tag).is_some_and(|expected| expected != algorithm.of_bytes(&bytes)) {
            return Err(io::Error::other("its header does not match its digest"));
        }
    }
    Ok(header)
}

fn damaged(package: &Path, error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        let is_cut_off = error.kind() == io::ErrorKind::UnexpectedEof;
        let problem = if is_cut_off { "it is cut off".to_owned() } else { error.to_string() };
        bad_input!("cannot read {}: {problem}", package.display()).help("download or copy the package again")
    })
}

struct Hashed<'a, R> {
    input: R,
    hasher: Hasher,
    package: &'a Path,
}

impl<R: Read> Read for Hashed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer).map_err(|error| damaged(self.package, error))?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}
