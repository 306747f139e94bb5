//! Compression: of independent pieces where readers accept them, else of one stream.

use std::io::{self, Write};

use hoist_model::{Codec, Compression};
use liblzma::stream::{Check, LzmaOptions, MtStreamBuilder, Stream};
use zstd::zstd_safe::{CParameter, ResetDirective};

const JUDGED_LENGTH: usize = 64 << 10;

/// Compresses pieces, which readers decode as one when they are put end to end.
pub enum PieceEncoder {
    Zstd(zstd::bulk::Compressor<'static>, u32),
    /// With one that only stores.
    Gzip(Box<[libdeflater::Compressor; 2]>, u32),
}

impl PieceEncoder {
    /// rpm stops after the first stream of the other codecs.
    pub fn supports(codec: Codec) -> bool {
        matches!(codec, Codec::Zstd | Codec::Gzip)
    }

    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression.codec {
            Codec::Zstd => Self::Zstd(zstd::bulk::Compressor::new(0)?, compression.level),
            _ => {
                let at = |level: u32| {
                    libdeflater::Compressor::new(libdeflater::CompressionLvl::new(level as i32).unwrap_or_default())
                };
                Self::Gzip(Box::new([at(compression.level), at(0)]), compression.level)
            }
        })
    }

    /// `is_large_file` says that the piece is all from one large file.
    pub fn encode(&mut self, piece: &[u8], is_large_file: bool, output: &mut Vec<u8>) -> io::Result<()> {
        output.clear();
        match self {
            Self::Zstd(compressor, level) => {
                compressor
                    .context_mut()
                    .reset(ResetDirective::SessionAndParameters)
                    .map_err(|_| io::ErrorKind::Other)?;
                let is_large_binary = is_large_file && piece.iter().take(1 << 16).any(|&byte| byte == 0);
                search(*level, is_large_binary)
                    .into_iter()
                    .try_for_each(|setting| compressor.set_parameter(setting))?;
                // Libraries repeat themselves over tens of megabytes. Decoders refuse a window over 2^27.
                compressor.set_parameter(CParameter::WindowLog(27))?;
                let looks_far = piece.len() > 1 << 20 && (is_large_file || *level > 3);
                compressor.set_parameter(CParameter::EnableLongDistanceMatching(looks_far))?;
                output.reserve(zstd::zstd_safe::compress_bound(piece.len()));
                compressor.compress_to_buffer(piece, output).map(drop)
            }
            Self::Gzip(compressors, level) => {
                // Most GPU code is compressed already, and deflate is slowest where it finds nothing.
                let is_stored = |chunk| is_large_file && *level <= 2 && looks_compressed(chunk);
                let (choices, mut rest) = (Vec::from_iter(piece.chunks(JUDGED_LENGTH).map(is_stored)), piece);
                for run in choices.chunk_by(PartialEq::eq) {
                    let (bytes, compressor, start);
                    (bytes, rest) = rest.split_at(rest.len().min(run.len() * JUDGED_LENGTH));
                    (compressor, start) = (&mut compressors[usize::from(run[0])], output.len());
                    output.resize(start + compressor.gzip_compress_bound(bytes.len()), 0);
                    let length = compressor.gzip_compress(bytes, &mut output[start..]).map_err(io::Error::other)?;
                    output.truncate(start + length);
                }
                Ok(())
            }
        }
    }
}

/// Whether its bytes are spread so evenly that a Huffman code would save under about 3%.
fn looks_compressed(chunk: &[u8]) -> bool {
    let mut counts = [0_u64; 256];
    chunk.iter().step_by(7).for_each(|&byte| counts[usize::from(byte)] += 1);
    let (total, squares) =
        counts.iter().fold((0, 0), |(total, squares), count| (total + count, squares + count * count));
    squares * 180 < total * total
}

/// In a large binary, a long window finds most of what level 3's second table would.
fn search(level: u32, is_large_binary: bool) -> Vec<CParameter> {
    match (level, is_large_binary) {
        (3, true) => vec![CParameter::CompressionLevel(2), CParameter::MinMatch(5), CParameter::LdmMinMatch(32)],
        _ => vec![CParameter::CompressionLevel(level as i32)],
    }
}

/// Compresses a payload as one stream.
pub enum StreamEncoder<W: Write> {
    Plain(W),
    Bzip2(bzip2::write::BzEncoder<W>),
    Xz(liblzma::write::XzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> StreamEncoder<W> {
    /// `is_large_binary` says that most of the payload is large binaries.
    pub fn new(
        output: W,
        Compression { codec, level }: Compression,
        threads: usize,
        is_large_binary: bool,
    ) -> io::Result<Self> {
        let stream = match codec {
            // Every reader takes gzip in pieces.
            Codec::None | Codec::Gzip => return Ok(Self::Plain(output)),
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(output, 0)?;
                // With at least one worker, the bytes do not depend on how many there are.
                let framing = [CParameter::NbWorkers(threads as u32), CParameter::ChecksumFlag(true)];
                let long = [
                    CParameter::EnableLongDistanceMatching(true),
                    CParameter::WindowLog(25),
                    CParameter::JobSize(8 << 20),
                    CParameter::OverlapSizeLog(1),
                ];
                let settings = search(level, is_large_binary)
                    .into_iter()
                    .chain(long.into_iter().filter(|_| is_large_binary && level <= 3));
                settings.chain(framing).try_for_each(|setting| encoder.set_parameter(setting))?;
                return Ok(Self::Zstd(encoder));
            }
            Codec::Bzip2 => {
                return Ok(Self::Bzip2(bzip2::write::BzEncoder::new(output, bzip2::Compression::new(level))));
            }
            Codec::Lzma => Stream::new_lzma_encoder(&LzmaOptions::new_preset(level)?)?,
            // The threaded encoder's bytes do not depend on the number of threads.
            Codec::Xz => MtStreamBuilder::new().threads(threads as u32).preset(level).check(Check::Crc64).encoder()?,
        };
        Ok(Self::Xz(liblzma::write::XzEncoder::new_stream(output, stream)))
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(output) => output.write_all(bytes),
            Self::Bzip2(encoder) => encoder.write_all(bytes),
            Self::Xz(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(output) => Ok(output),
            Self::Bzip2(encoder) => encoder.finish(),
            Self::Xz(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
