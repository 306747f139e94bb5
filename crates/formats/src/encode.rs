//! Compression: of independent pieces where readers accept them, else of one stream.

use std::io::{self, Write};

use hoist_model::{Codec, Compression};
use liblzma::stream::{Check, LzmaOptions, MtStreamBuilder, Stream};
use zstd::zstd_safe::{CParameter, ResetDirective};

/// Compresses pieces, which readers decode as one when they are put end to end.
pub enum PieceEncoder {
    Zstd(zstd::bulk::Compressor<'static>, u32),
    Gzip(u32),
}

impl PieceEncoder {
    /// rpm stops after the first stream of the other codecs.
    pub fn supports(codec: Codec) -> bool {
        matches!(codec, Codec::Zstd | Codec::Gzip)
    }

    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression.codec {
            Codec::Zstd => Self::Zstd(zstd::bulk::Compressor::new(0)?, compression.level),
            _ => Self::Gzip(compression.level),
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
                compressor.set_parameter(CParameter::CompressionLevel(*level as i32))?;
                // In a large binary, the long window finds most of what level 3's second table would.
                if *level == 3 && is_large_file && piece.iter().take(1 << 16).any(|&byte| byte == 0) {
                    compressor.set_parameter(CParameter::CompressionLevel(2))?;
                    compressor.set_parameter(CParameter::MinMatch(5))?;
                    compressor.set_parameter(CParameter::LdmMinMatch(32))?;
                }
                // Libraries repeat themselves over tens of megabytes. Decoders refuse a window over 2^27.
                compressor.set_parameter(CParameter::WindowLog(27))?;
                compressor.set_parameter(CParameter::EnableLongDistanceMatching(piece.len() > 1 << 20))?;
                output.reserve(zstd::zstd_safe::compress_bound(piece.len()));
                compressor.compress_to_buffer(piece, output).map(drop)
            }
            Self::Gzip(level) => {
                let mut encoder = flate2::write::GzEncoder::new(output, flate2::Compression::new(*level));
                encoder.write_all(piece)?;
                encoder.finish().map(drop)
            }
        }
    }
}

/// Compresses for the codecs that allow one stream only, and passes the others' finished pieces through.
pub enum StreamEncoder<W: Write> {
    Plain(W),
    Bzip2(bzip2::write::BzEncoder<W>),
    Xz(liblzma::write::XzEncoder<W>),
}

impl<W: Write> StreamEncoder<W> {
    pub fn new(output: W, Compression { codec, level }: Compression, threads: usize) -> io::Result<Self> {
        let stream = match codec {
            Codec::None | Codec::Gzip | Codec::Zstd => return Ok(Self::Plain(output)),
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
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(output) => Ok(output),
            Self::Bzip2(encoder) => encoder.finish(),
            Self::Xz(encoder) => encoder.finish(),
        }
    }
}
