//! Reads a finished package, checking its digests.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::FileExt;
use hoist_model::{Error, Package, Result, Task, bad_input};

use super::cpio::{self, Member};
use super::header::{Header, Value};
use super::query_values::file_paths;
use super::{LEAD_LENGTH, LEAD_MAGIC, import, signature, tag};
use crate::digest::{Algorithm, Hasher};
use crate::{decode, pipeline};

pub fn is_rpm(path: &Path) -> bool {
    let mut magic = [0; 4];
    fs_err::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == LEAD_MAGIC
}

pub struct Reader {
    pub header: Header,
    pub header_bytes: Vec<u8>,
    pub signature: Header,
    pub payload_start: u64,
    pub payload_length: u64,
    pub path: PathBuf,
    pub(super) lead: [u8; LEAD_LENGTH],
    file: fs_err::File,
}

impl Reader {
    /// Checks the header and the file's length.
    pub fn open(path: &Path) -> Result<Self> {
        let file = fs_err::File::open(path).map_err(|error| Error::from(error).in_input())?;
        Self::read_headers(file, path).map_err(|error| damaged(path, error))
    }

    fn read_headers(file: fs_err::File, path: &Path) -> io::Result<Self> {
        let (mut input, mut lead) = (BufReader::new(&file), [0; LEAD_LENGTH]);
        if input.read_exact(&mut lead[..4]).is_err() || lead[..4] != LEAD_MAGIC {
            return Err(io::Error::other("it is not an RPM"));
        }
        input.read_exact(&mut lead[4..])?;
        let (signature, bytes) = Header::read(&mut input)?;
        input.read_exact(&mut [0; 7][..bytes.len().next_multiple_of(8) - bytes.len()])?;
        let (header, header_bytes) = Header::read(&mut input)?;
        let digests = [
            (tag::SHA3_256HEADER, Algorithm::Sha3_256),
            (tag::SHA256HEADER, Algorithm::Sha256),
            (tag::SHA1HEADER, Algorithm::Sha1),
        ];
        let stated = digests.into_iter().find_map(|(tag, algorithm)| Some((signature.text(tag)?, algorithm)));
        if stated.is_some_and(|(expected, algorithm)| expected != algorithm.of_bytes(&header_bytes)) {
            return Err(io::Error::other("its header does not match its digest"));
        }
        if header.get(tag::OLDFILENAMES).is_some() {
            return Err(io::Error::other("it lists its files as rpm 3 did"));
        }
        let payload_start = input.stream_position()?;
        let payload_length = file.metadata()?.len().saturating_sub(payload_start);
        let both = signature.number(tag::LONGSIGSIZE, 0).or(signature.number(tag::signature::SIZE, 0));
        let expected =
            both.map(|both| both.saturating_sub(header_bytes.len() as u64)).or(header.number(tag::PAYLOADSIZE, 0));
        if expected.is_some_and(|expected| payload_length < expected) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { header, header_bytes, signature, payload_start, payload_length, path: path.to_owned(), lead, file })
    }

    /// `place` says where the bytes of the file of some index are, or will be.
    pub fn package(&self, place: impl Fn(usize) -> PathBuf) -> Result<Package> {
        import::import(&self.header, place)
            .map_err(|error| bad_input!("cannot read {}: {}", self.path.display(), error.message))
    }

    pub fn is_signed(&self) -> bool {
        signature::OPENPGP_TAGS.iter().any(|&tag| self.signature.get(tag).is_some())
    }

    /// The OpenPGP signatures of `header_bytes`.
    pub fn signature_packets(&self) -> Vec<Vec<u8>> {
        signature::packets(&self.signature)
    }

    /// Passes the payload, as it is stored, to `sink`, and holds it to the package's digest. Gives its SHA-256.
    pub fn check_payload(
        &self,
        threads: usize,
        task: &Task,
        mut sink: impl FnMut(&[u8]) -> Result<()> + Send,
    ) -> Result<String> {
        const CHUNK: u64 = 1 << 20;
        let read = |index: usize| {
            let start = index as u64 * CHUNK;
            let mut chunk = vec![0; CHUNK.min(self.payload_length - start) as usize];
            self.file
                .read_exact_at(&mut chunk, self.payload_start + start)
                .map_err(|error| damaged(&self.path, error))?;
            Ok(chunk)
        };
        let stated = self.header.text(tag::PAYLOADDIGEST);
        let old = self.signature.get(tag::signature::MD5).filter(|_| stated.is_none());
        let (mut sha256, mut md5) = (Algorithm::Sha256.hasher(), old.map(|_| Algorithm::Md5.hasher()));
        md5.iter_mut().for_each(|md5| md5.update(&self.header_bytes));
        let mut hash = |chunk: &Vec<u8>| {
            [Some(&mut sha256), md5.as_mut()].into_iter().flatten().for_each(|hasher| hasher.update(chunk));
            task.advance(chunk.len() as u64)
        };
        pipeline::run(
            self.payload_length.div_ceil(CHUNK) as usize,
            threads,
            read,
            vec![&mut hash, &mut |chunk| sink(chunk)],
        )?;
        let found = sha256.finish();
        let is_sound = match (stated, md5) {
            (Some(stated), _) => stated == found,
            (_, Some(mut md5)) => old == Some(&Value::Binary(md5.finish_raw())),
            _ => self.read_files(threads, |_, _, _, _| Ok(())).map(|()| true)?,
        };
        if !is_sound {
            return Err(damaged(&self.path, io::Error::other("its payload does not match its digest")));
        }
        Ok(found)
    }

    /// All that comes before the payload.
    pub fn head(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.payload_start as usize];
        self.file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    pub fn is_source(&self) -> bool {
        self.header.get(tag::SOURCERPM).is_none()
    }

    /// Visits each file that has bytes in the payload, with its index in the header and its path.
    /// A file's digest is checked after its visit.
    pub fn read_files(
        &self,
        threads: usize,
        mut visit: impl FnMut(&Header, usize, &str, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        let Self { header, path, .. } = self;
        let mut payload = BufReader::with_capacity(256 << 10, &self.file);
        payload.seek(io::SeekFrom::Start(self.payload_start))?;
        let (links, mut links_seen) = (import::link_sets(header), HashMap::new());
        let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
        let paths = file_paths(header);
        let indexes: HashMap<&str, usize> = paths.iter().map(|path| path.trim_start_matches('/')).zip(0..).collect();
        let algorithm = header.number(tag::FILEDIGESTALGO, 0).map_or(1, |number| number as u32);
        let allowance = crate::archive::Allowance::of(path, self.payload_length);
        let read_all = || {
            let algorithm = Algorithm::from_number(algorithm).ok_or_else(|| invalid("unknown file digest".into()))?;
            let mut archive = BufReader::new(decode::reader(payload, threads)?);
            while let Some(member) = cpio::read_member(&mut archive)? {
                let (index, size) = match &member {
                    Member::Named { name, size } => {
                        (indexes.get(name.strip_prefix("./").unwrap_or(name)).copied(), Some(*size))
                    }
                    Member::Indexed(index) => ((*index < paths.len()).then_some(*index), None),
                };
                let index = index.ok_or_else(|| invalid("the payload holds a file that the header lacks".into()))?;
                // Of several hard links, the last has the bytes.
                let has_bytes = match links[index] {
                    Some((first, count)) => {
                        *links_seen.entry(first).and_modify(|seen| *seen += 1).or_insert(1) == count
                    }
                    None => header.number(tag::FILEMODES, index).is_some_and(|mode| mode >> 12 == 0o12),
                };
                let size = size.unwrap_or_else(|| if has_bytes { import::file_size(header, index) } else { 0 });
                allowance.admit(size, 0)?;
                let mut data = Hashed { input: archive.by_ref().take(size), hasher: algorithm.hasher(), package: path };
                visit(header, index, &paths[index], &mut data)?;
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
        read_all().map_err(|error| damaged(path, error))
    }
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
