//! Decompression, with the codec told by the data rather than by a name.

use std::io::{self, BufRead, Read};

use hoist_model::Codec;
use liblzma::stream::{Action, MtStreamBuilder, Status, Stream};

pub fn detect(head: &[u8]) -> Codec {
    match head {
        [0x1f, 0x8b, ..] => Codec::Gzip,
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Codec::Bzip2,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Codec::Xz,
        // The second form is a skippable frame, which pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Codec::Zstd,
        [0x5d, 0, 0, ..] => Codec::Lzma,
        _ => Codec::None,
    }
}

/// Whether decoding can use several threads: only for xz blocks that state both their sizes.
pub fn is_parallel(head: &[u8]) -> bool {
    detect(head) == Codec::Xz && head.get(13).is_some_and(|flags| flags & 0xc0 == 0xc0)
}

/// Decodes all of `input`, concatenated streams included. Data in no known codec passes through.
pub fn reader<'a>(mut input: impl BufRead + Send + 'a, threads: usize) -> io::Result<Box<dyn Read + Send + 'a>> {
    Ok(match detect(input.fill_buf()?) {
        Codec::None => Box::new(input),
        Codec::Gzip => Box::new(Gzip(Some(flate2::bufread::GzDecoder::new(input)))),
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Codec::Lzma => Box::new(liblzma::bufread::XzDecoder::new_stream(input, Stream::new_lzma_decoder(XZ_MEMORY)?)),
        Codec::Xz => Box::new(Xz { input, threads, stream: None }),
        Codec::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(30)?;
            Box::new(decoder)
        }
    })
}

/// Skips the zeros that may follow a stream, and says whether another stream comes after them.
fn skip_padding(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let available = input.fill_buf()?;
        let zeros = available.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(!available.is_empty());
        }
        input.consume(zeros);
    }
}

/// flate2's multi-member decoder refuses the padding that bsdtar adds when it writes to a pipe.
struct Gzip<R>(Option<flate2::bufread::GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_more = skip_padding(member.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|done| flate2::bufread::GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}

/// The largest dictionary that xz can write is 1.5 GiB.
const XZ_MEMORY: u64 = 1600 << 20;

/// liblzma's threaded decoder, which stops after one stream, started again for each.
struct Xz<R> {
    input: R,
    threads: usize,
    stream: Option<Stream>,
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None if skip_padding(&mut self.input)? => self.stream.insert(
                    MtStreamBuilder::new()
                        .threads(self.threads as u32)
                        .memlimit_threading((128 << 20) + (self.threads as u64) * (224 << 20))
                        .memlimit_stop(XZ_MEMORY.max((self.threads as u64 + 1) * (224 << 20)))
                        .decoder()?,
                ),
                None => return Ok(0),
            };
            let available = self.input.fill_buf()?;
            let at_end = available.is_empty();
            let (read_before, written_before) = (stream.total_in(), stream.total_out());
            let status = stream.process(available, buffer, if at_end { Action::Finish } else { Action::Run })?;
            let written = (stream.total_out() - written_before) as usize;
            self.input.consume((stream.total_in() - read_before) as usize);
            match status {
                Status::StreamEnd => self.stream = None,
                // liblzma's word for two calls in a row without progress.
                Status::MemNeeded => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ => {}
            }
            if written > 0 || buffer.is_empty() {
                return Ok(written);
            }
        }
    }
}
