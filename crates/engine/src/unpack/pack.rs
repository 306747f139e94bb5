//! A decoded archive as one file: the members' bytes, a manifest, the manifest's length, and a seal over it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, mpsc::Sender};

use fs_err::os::unix::fs::FileExt;
use hoist_formats::archive::{Archive, Member, MemberKind};
use hoist_formats::digest::for_each_chunk;
use hoist_formats::payload;
use hoist_model::{Compression, Result, Task, failed};
use serde::{Deserialize, Serialize};

use super::head_start::Piece;

/// A part of each key, so that a pack of another layout is never found.
pub const LAYOUT: &str = "hoist pack 2";

const TRAILER_LENGTH: u64 = 8 + blake3::OUT_LEN as u64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Packed {
    pub member: Member,
    pub offset: u64,
    pub hash: [u8; 32],
}

impl Packed {
    pub fn size(&self) -> u64 {
        if let MemberKind::File { size } = self.member.kind { size } else { 0 }
    }
}

pub struct Pack {
    pub file: fs_err::File,
    /// In the archive's order.
    pub members: Vec<Packed>,
    /// Whether this run wrote it, so that nothing can have damaged it.
    pub is_fresh: bool,
}

impl Pack {
    /// `None` if the manifest is damaged or belongs to another archive. Members are checked as they are read.
    pub fn open(file: fs_err::File, key: &blake3::Hash) -> Option<Self> {
        let trailer_start = file.metadata().ok()?.len().checked_sub(TRAILER_LENGTH)?;
        let mut trailer = [0; TRAILER_LENGTH as usize];
        file.read_exact_at(&mut trailer, trailer_start).ok()?;
        let (length, seal) = trailer.split_first_chunk()?;
        let length = Some(u64::from_le_bytes(*length)).filter(|&length| length <= trailer_start.min(1 << 30))?;
        let mut manifest = vec![0; length as usize];
        file.read_exact_at(&mut manifest, trailer_start - length).ok()?;
        let is_sound = blake3::keyed_hash(key.as_bytes(), &manifest) == *seal;
        Some(Self { file, is_fresh: false, members: is_sound.then(|| postcard::from_bytes(&manifest))?.ok()? })
    }

    pub fn content_length(&self) -> u64 {
        self.members.iter().map(Packed::size).sum()
    }

    /// Large files are offered to `ahead` as they come, in the pieces of its compression.
    pub fn create(
        archive: &Archive,
        threads: usize,
        file: &fs_err::File,
        key: &blake3::Hash,
        ahead: Option<(Compression, Sender<Piece>)>,
        task: &Task,
    ) -> Result<Self> {
        let (end, members) = (AtomicU64::new(0), Mutex::new(Vec::new()));
        let add = |member: Member, data: &mut dyn std::io::Read| {
            let mut packed = Packed { member, offset: 0, hash: [0; 32] };
            let size = packed.size();
            packed.offset = end.fetch_add(size, Ordering::Relaxed);
            let ahead = ahead.as_ref().filter(|ahead| payload::has_own_pieces(size, ahead.0));
            let (mut hasher, mut written, mut offered) = (blake3::Hasher::new(), 0, 0);
            for_each_chunk(data, |chunk| {
                hasher.update(chunk);
                // Zeros become a hole. A file's end is written all the same, for a reader that comes early.
                if chunk.len() < 64 << 10
                    || chunk.chunks(64).any(|run| run != [0; 64])
                    || written + chunk.len() as u64 == size
                {
                    file.write_all_at(chunk, packed.offset + written)?;
                }
                written += chunk.len() as u64;
                if let Some((compression, pieces)) = ahead
                    && (written - offered == payload::piece_length(*compression) || written == size)
                {
                    let _ = pieces.send((packed.offset + offered, written - offered));
                    offered = written;
                }
                task.advance(0)
            })?;
            packed.hash = hasher.finalize().into();
            members.lock().unwrap_or_else(PoisonError::into_inner).push(packed);
            Ok(())
        };
        archive.read(threads, task, &add)?;

        let mut members = members.into_inner().unwrap_or_else(PoisonError::into_inner);
        members.sort_by_key(|packed| packed.member.index);
        let mut tail = postcard::to_stdvec(&members)
            .map_err(|error| failed!("cannot list {}: {error}", archive.name.display()))?;
        let seal = blake3::keyed_hash(key.as_bytes(), &tail);
        tail.extend((tail.len() as u64).to_le_bytes());
        tail.extend(seal.as_bytes());
        file.write_all_at(&tail, end.into_inner())?;
        Ok(Self { file: file.try_clone()?, members, is_fresh: true })
    }
}
