//! The one pass over a package's bytes, which reads, hashes, compresses and writes them in parallel.
//!
//! A payload is cut into pieces by its layout alone, so its bytes do not depend on the thread count.
//! A large file gets pieces of its own, which a later build finds in the store whatever else changed.

use std::io::{self, Read, Seek, Write};
use std::sync::{Mutex, PoisonError};

use hoist_model::{Codec, Compression, Content, Result, Task, failed};

use crate::digest::{Algorithm, Hasher};
use crate::encode::{PieceEncoder, StreamEncoder};
use crate::pipeline;

/// Keeps compressed pieces between builds.
pub trait PieceStore: Sync {
    /// Fills `piece` and says so, if it holds an undamaged one under `key`.
    fn load(&self, key: &blake3::Hash, piece: &mut Vec<u8>) -> bool;
    /// A store that cannot take the piece only makes a later build slower.
    fn save(&self, key: &blake3::Hash, piece: &[u8]);
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub compression: Compression,
    pub threads: usize,
    pub store: Option<&'a dyn PieceStore>,
}

/// Smaller pieces are quicker to compress than to look up.
const SMALLEST_STORED_PIECE: usize = 64 << 10;

/// Opening a file takes about as long as compressing this much, so a piece of many small files is shorter.
const COST_OF_A_PART: u64 = 2048;

/// How long a large file's pieces are. At the middle levels, longer pieces save the most for their cost.
pub fn piece_length(compression: Compression) -> u64 {
    match compression.codec {
        Codec::Zstd if (6..=12).contains(&compression.level) => 128 << 20,
        Codec::Zstd => 32 << 20,
        _ => 8 << 20,
    }
}

/// Whether a file of this size is cut into pieces of its own.
pub fn has_own_pieces(size: u64, compression: Compression) -> bool {
    size >= piece_length(compression) / 4
}

enum Part<'a> {
    Bytes(Vec<u8>),
    /// Of this length, and made only when its piece is.
    Later(u64, Box<dyn Fn() -> Vec<u8> + Sync + 'a>),
    File {
        content: &'a Content,
        offset: u64,
        length: u64,
    },
}

impl Part<'_> {
    fn length(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Later(length, _) | Self::File { length, .. } => *length,
        }
    }
}

/// An archive as a plan: literal bytes and files' contents, in order.
pub struct Layout<'a> {
    compression: Compression,
    pieces: Vec<Vec<Part<'a>>>,
    open_piece: Vec<Part<'a>>,
    open_length: u64,
    length: u64,
}

impl<'a> Layout<'a> {
    pub fn new(compression: Compression) -> Self {
        Self { compression, pieces: Vec::new(), open_piece: Vec::new(), open_length: 0, length: 0 }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn push_bytes(&mut self, bytes: Vec<u8>) {
        self.push(Part::Bytes(bytes));
    }

    pub fn push_later(&mut self, length: u64, make: impl Fn() -> Vec<u8> + Sync + 'a) {
        self.push(Part::Later(length, Box::new(make)));
    }

    pub fn push_file(&mut self, content: &'a Content) {
        if !has_own_pieces(content.size, self.compression) {
            return self.push(Part::File { content, offset: 0, length: content.size });
        }
        let step = piece_length(self.compression);
        for offset in (0..content.size).step_by(step as usize) {
            self.close_piece();
            self.push(Part::File { content, offset, length: step.min(content.size - offset) });
        }
        self.close_piece();
    }

    fn push(&mut self, part: Part<'a>) {
        self.length += part.length();
        self.open_length += part.length() + COST_OF_A_PART;
        self.open_piece.push(part);
        if self.open_length >= piece_length(self.compression) / 2 {
            self.close_piece();
        }
    }

    fn close_piece(&mut self) {
        if !self.open_piece.is_empty() {
            self.pieces.push(std::mem::take(&mut self.open_piece));
            self.open_length = 0;
        }
    }
}

/// What a format asks of the pass.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub file_digest: Option<Algorithm>,
    /// The SHA-256 of the whole payload, before and after compression.
    pub whole_digests: bool,
    /// Its reader stops after the first zstd frame.
    pub one_frame: bool,
}

/// What the pass learned. Digests are in hexadecimal, and mean something only if they were asked for.
pub struct Written {
    /// One for each `push_file`, in order.
    pub file_digests: Vec<String>,
    pub plain_sha256: String,
    pub compressed_sha256: String,
    pub compressed_length: u64,
}

pub fn write(
    mut layout: Layout,
    output: impl Write + Send,
    needs: Needs,
    options: &Options,
    task: &Task,
) -> Result<Written> {
    layout.close_piece();
    let (buffers, encoders) = (Pool::default(), Pool::default());
    let codec = options.compression.codec;
    let in_pieces = PieceEncoder::supports(codec) && !(needs.one_frame && codec == Codec::Zstd);
    let is_large_file = |parts: &[Part]| matches!(parts, [Part::File { content, .. }] if has_own_pieces(content.size, options.compression));
    let make = |index: usize| {
        let mut piece =
            Piece { parts: &layout.pieces[index], buffers: buffers.take().unwrap_or_default(), home: &buffers };
        piece.read()?;
        if in_pieces {
            let mut encoder = encoders.take().map_or_else(|| PieceEncoder::new(options.compression), Ok)?;
            compress(
                &mut encoder,
                &piece.buffers.plain,
                is_large_file(piece.parts),
                &mut piece.buffers.compressed,
                options,
            )?;
            encoders.give(encoder);
        }
        Ok(piece)
    };

    let (mut file_hasher, mut file_digests) = (needs.file_digest.map(Algorithm::hasher), Vec::new());
    let mut plain_hasher = Algorithm::Sha256.hasher();
    let output = Measured { output, hasher: needs.whole_digests.then(|| Algorithm::Sha256.hasher()), length: 0 };
    let in_large_files: u64 =
        layout.pieces.iter().filter(|parts| is_large_file(parts)).map(|parts| parts[0].length()).sum();
    let mut stream = match in_pieces {
        true => StreamEncoder::Plain(output),
        false => StreamEncoder::new(output, options.compression, options.threads, in_large_files > layout.length / 2)?,
    };
    pipeline::run(
        layout.pieces.len(),
        options.threads,
        make,
        vec![
            &mut |piece| {
                stream.write_all(if in_pieces { &piece.buffers.compressed } else { &piece.buffers.plain })?;
                task.advance(piece.buffers.plain.len() as u64)
            },
            &mut |piece| {
                file_hasher.iter_mut().for_each(|hasher| piece.hash_files(hasher, &mut file_digests));
                Ok(())
            },
            &mut |piece| {
                plain_hasher.update(if needs.whole_digests { &piece.buffers.plain } else { &[] });
                Ok(())
            },
        ],
    )?;
    let output = stream.finish()?;
    Ok(Written {
        file_digests,
        plain_sha256: plain_hasher.finish(),
        compressed_sha256: output.hasher.map(|mut hasher| hasher.finish()).unwrap_or_default(),
        compressed_length: output.length,
    })
}

/// Puts one piece of a large file in the store, ahead of the package that will hold it.
pub fn compress_ahead(plain: &[u8], spare: &mut Vec<u8>, options: &Options) -> Result<()> {
    if !PieceEncoder::supports(options.compression.codec) {
        return Ok(());
    }
    compress(&mut PieceEncoder::new(options.compression)?, plain, true, spare, options)
}

fn compress(
    encoder: &mut PieceEncoder,
    plain: &[u8],
    is_large_file: bool,
    compressed: &mut Vec<u8>,
    options: &Options,
) -> Result<()> {
    let Some(store) = options.store.filter(|_| plain.len() >= SMALLEST_STORED_PIECE) else {
        return Ok(encoder.encode(plain, is_large_file, compressed)?);
    };
    // The key covers all that decides the bytes, or a warm cache would give other bytes than a cold one.
    let settings = format!(
        "pieces 4  {} {} {} {} {is_large_file}\n",
        env!("CARGO_PKG_VERSION"),
        zstd::zstd_safe::version_number(),
        options.compression.codec.name(),
        options.compression.level
    );
    let key = blake3::Hasher::new_keyed(blake3::hash(settings.as_bytes()).as_bytes()).update(plain).finalize();
    if !store.load(&key, compressed) {
        encoder.encode(plain, is_large_file, compressed)?;
        store.save(&key, compressed);
    }
    Ok(())
}

/// Spare values. Fresh buffers of this size would spend more time in page faults than in use.
struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    fn take(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }

    fn give(&self, value: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(value);
    }
}

#[derive(Default)]
struct Buffers {
    plain: Vec<u8>,
    compressed: Vec<u8>,
}

struct Piece<'a> {
    parts: &'a [Part<'a>],
    buffers: Buffers,
    home: &'a Pool<Buffers>,
}

impl Piece<'_> {
    fn read(&mut self) -> Result<()> {
        let plain = &mut self.buffers.plain;
        plain.clear();
        plain.reserve_exact(self.parts.iter().map(Part::length).sum::<u64>() as usize);
        for part in self.parts {
            match *part {
                Part::Bytes(ref bytes) => plain.extend_from_slice(bytes),
                Part::Later(_, ref make) => plain.extend(make()),
                Part::File { length: 0, .. } => {}
                Part::File { content, offset, length } => {
                    let mut file = fs_err::File::open(&content.path)?;
                    if content.offset + offset > 0 {
                        file.seek(io::SeekFrom::Start(content.offset + offset))?;
                    }
                    // The bare file reads into spare capacity without clearing it first.
                    let problem = match file.file().take(length).read_to_end(plain) {
                        Ok(read) if read as u64 == length => continue,
                        Ok(_) => "it shrank while it was being packaged".to_owned(),
                        Err(error) => error.to_string(),
                    };
                    return Err(failed!("cannot read {}: {problem}", content.path.display()));
                }
            }
        }
        Ok(())
    }

    fn hash_files(&self, hasher: &mut Hasher, digests: &mut Vec<String>) {
        let mut rest = self.buffers.plain.as_slice();
        for part in self.parts {
            let bytes;
            (bytes, rest) = rest.split_at(part.length() as usize);
            if let Part::File { content, offset, length } = part {
                hasher.update(bytes);
                if offset + length == content.size {
                    digests.push(hasher.finish());
                }
            }
        }
    }
}

impl Drop for Piece<'_> {
    fn drop(&mut self) {
        self.home.give(std::mem::take(&mut self.buffers));
    }
}

struct Measured<W> {
    output: W,
    hasher: Option<Hasher>,
    length: u64,
}

impl<W: Write> Write for Measured<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.output.write(bytes)?;
        self.hasher.iter_mut().for_each(|hasher| hasher.update(&bytes[..written]));
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
