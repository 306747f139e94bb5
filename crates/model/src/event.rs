//! How libraries report progress without drawing anything.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use crate::{Error, ErrorKind, Result};

/// Set by the binary's signal handler. Long loops notice it whenever they report progress.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn check_interrupt() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Interrupted, "interrupted; no partial package was left".into()));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Fetch,
    Unpack,
    Build,
    Scan,
    Write,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fetch => "fetch",
            Self::Unpack => "unpack",
            Self::Build => "build",
            Self::Scan => "scan",
            Self::Write => "write",
        }
    }
}

#[derive(Debug)]
pub enum Event<'a> {
    /// `total` is in bytes, where the task's size is known.
    Started {
        task: u64,
        phase: Phase,
        subject: &'a str,
        total: Option<u64>,
    },
    Advanced {
        task: u64,
        bytes: u64,
    },
    Finished {
        task: u64,
    },
    Note(&'a str),
    /// Text that a recipe prints while it is read.
    Echo(&'a str),
    Warning(&'a Error),
}

pub trait Observer: Send + Sync {
    fn observe(&self, event: Event);
}

/// A handle to the observer. The default one reports to nobody.
#[derive(Clone, Default)]
pub struct Reporter(Option<Arc<dyn Observer>>);

impl Reporter {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self(Some(observer))
    }

    pub fn start(&self, phase: Phase, subject: &str, total: Option<u64>) -> Task {
        static NEXT_TASK: AtomicU64 = AtomicU64::new(0);
        let task = NEXT_TASK.fetch_add(1, Ordering::Relaxed);
        self.emit(Event::Started { task, phase, subject, total });
        Task { id: task, reporter: self.clone() }
    }

    pub fn note(&self, text: &str) {
        self.emit(Event::Note(text));
    }

    pub fn echo(&self, text: &str) {
        self.emit(Event::Echo(text));
    }

    pub fn warn(&self, warning: &Error) {
        self.emit(Event::Warning(warning));
    }

    fn emit(&self, event: Event) {
        if let Some(observer) = &self.0 {
            observer.observe(event);
        }
    }
}

/// Work in progress, which ends when this is dropped.
#[derive(Default)]
pub struct Task {
    id: u64,
    reporter: Reporter,
}

impl Task {
    /// Fails once the user has interrupted the run.
    pub fn advance(&self, bytes: u64) -> Result<()> {
        self.reporter.emit(Event::Advanced { task: self.id, bytes });
        check_interrupt()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.reporter.emit(Event::Finished { task: self.id });
    }
}
