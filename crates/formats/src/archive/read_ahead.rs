//! Runs a one-thread decoder beside its consumer.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::Scope;

const CHUNK: u64 = 1 << 20;

pub struct ReadAhead {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl ReadAhead {
    pub fn new<'scope>(scope: &'scope Scope<'scope, '_>, mut input: impl Read + Send + 'scope) -> Self {
        let (sender, chunks) = sync_channel(32);
        scope.spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK as usize);
                let outcome = input.by_ref().take(CHUNK).read_to_end(&mut chunk);
                let is_last = !matches!(outcome, Ok(length) if length > 0);
                if sender.send(outcome.map(|_| chunk)).is_err() || is_last {
                    break;
                }
            }
        });
        Self { chunks, current: Cursor::default() }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(chunk) = self.chunks.recv()
        {
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}
