//! Compresses an archive's large files ahead of their package, on a core that would else be idle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::thread::JoinHandle;

use fs_err::os::unix::fs::FileExt;
use hoist_formats::payload;
use hoist_model::Compression;

use crate::cache::Cache;

/// A piece's offset in the pack, and its length.
pub type Piece = (u64, u64);

/// Runs until it is out of pieces, stopped or dropped.
pub struct HeadStart {
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl HeadStart {
    /// The sender of `pieces` must be dropped before this is.
    pub(super) fn new(cache: Cache, pack: fs_err::File, compression: Compression, pieces: Receiver<Piece>) -> Self {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let should_stop = is_stopped.clone();
        let thread = std::thread::spawn(move || {
            let options = payload::Options { compression, threads: 1, store: Some(&cache) };
            let (mut plain, mut compressed) = (Vec::new(), Vec::new());
            for (offset, length) in pieces.into_iter().take_while(|_| !should_stop.load(Ordering::Relaxed)) {
                plain.resize(length as usize, 0);
                // The package's own pass meets the same error, and reports it.
                if pack.read_exact_at(&mut plain, offset).is_err()
                    || payload::compress_ahead(&plain, &mut compressed, &options).is_err()
                {
                    return;
                }
            }
        });
        Self { is_stopped, thread: Some(thread) }
    }

    /// Lets it finish the piece in hand, without waiting for that.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

impl Drop for HeadStart {
    fn drop(&mut self) {
        self.stop();
        self.thread.take().map(JoinHandle::join);
    }
}
