//! One process to run, as plain data, and its supervision.

use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use hoist_model::{Result, check_interrupt, failed};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const CAPTURE_LIMIT: u64 = 256 << 20;
const SHOWN_LINES: usize = 25;
const TAIL_LENGTH: usize = 16 << 10;
/// How long to wait for a pipe that a daemon, started by an unconfined job, may hold open.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// Where a job's messages go: its standard error, and its standard output unless that is captured.
#[derive(Clone, PartialEq, Eq)]
pub enum Messages {
    /// To hoist's own two streams.
    Inherit,
    /// To hoist's standard error.
    Stderr,
    /// The end is kept for the caller, and all is appended to the file if there is one.
    Keep(Option<PathBuf>),
    /// The same, and to hoist's standard error as well.
    KeepAndShow(Option<PathBuf>),
}

pub struct Job {
    pub command: Vec<String>,
    /// Without one, the build's directory, or hoist's own if nothing confines the job.
    pub directory: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    pub captures_stdout: bool,
    pub messages: Messages,
}

pub struct Finished {
    /// As a shell gives it: 128 and more for a signal.
    pub status: i32,
    pub stdout: Vec<u8>,
    /// The end of the kept messages.
    pub tail: String,
}

impl Finished {
    /// The last lines of the messages, to show with an error.
    pub fn end(&self) -> String {
        last_lines(&self.tail)
    }
}

pub fn last_lines(text: &str) -> String {
    let lines = Vec::from_iter(text.lines());
    lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
}

impl Job {
    pub fn new(command: Vec<String>) -> Self {
        let messages = Messages::Keep(None);
        Self { command, directory: None, environment: Vec::new(), stdin: Vec::new(), captures_stdout: true, messages }
    }

    /// Runs `command` with this job's streams, and kills it if the user interrupts.
    pub(super) fn supervise(&self, mut command: Command, echoes: bool) -> Result<Finished> {
        check_interrupt()?;
        let tail = self.connect(&mut command, echoes)?;
        let child =
            command.spawn().map_err(|error| failed!("cannot run {}: {error}", command.get_program().display()))?;
        // The command holds ends of the pipe, which would keep it open.
        drop(command);
        let outcome = self.wait(child);
        check_interrupt()?;
        let (status, stdout) = outcome?;
        let tail = tail.and_then(|tail| tail.recv_timeout(DRAIN_TIME).ok()).unwrap_or_default();
        Ok(Finished { status, stdout, tail })
    }

    /// A job on the user's terminal stays in its foreground, so that a prompt works and Ctrl-C reaches it.
    fn has_own_group(&self) -> bool {
        self.messages != Messages::Inherit
    }

    fn connect(&self, command: &mut Command, echoes: bool) -> io::Result<Option<Receiver<String>>> {
        let mut tail = None;
        match &self.messages {
            Messages::Inherit => {}
            Messages::Stderr => drop(command.stdout(io::stderr())),
            // With the file itself for a stream, `echo >/dev/stderr` would truncate it.
            Messages::Keep(log) | Messages::KeepAndShow(log) => {
                let shows = matches!(self.messages, Messages::KeepAndShow(_)) || echoes && log.is_some();
                let log = log
                    .as_ref()
                    .map(|path| fs_err::OpenOptions::new().append(true).create(true).open(path))
                    .transpose()?;
                let ((reader, writer), (sender, receiver)) = (io::pipe()?, mpsc::channel());
                command.stdout(writer.try_clone()?).stderr(writer);
                std::thread::spawn(move || sender.send(keep_tail(reader, log, shows)));
                tail = Some(receiver);
            }
        }
        if self.captures_stdout {
            command.stdout(Stdio::piped());
        }
        if self.has_own_group() {
            command.process_group(0);
        }
        command.stdin(if self.stdin.is_empty() { Stdio::null() } else { Stdio::piped() });
        Ok(tail)
    }

    fn wait(&self, mut child: Child) -> io::Result<(i32, Vec<u8>)> {
        let (process, has_own_group) = (Pid::from_child(&child), self.has_own_group());
        let stop = move || {
            if has_own_group { kill_process_group(process, Signal::KILL) } else { kill_process(process, Signal::TERM) }
        };
        let (ended, has_ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while has_ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                    let _ = check_interrupt().map_err(|_| stop());
                }
            });
            // A job may end without reading all its input.
            child.stdin.take().map(|mut pipe| scope.spawn(move || pipe.write_all(&self.stdin)));
            let mut stdout = Vec::new();
            let captured = child.stdout.take().map_or(Ok(0), |pipe| pipe.take(CAPTURE_LIMIT).read_to_end(&mut stdout));
            let status = child.wait();
            drop(ended);
            if has_own_group {
                let _ = stop();
            }
            if captured? as u64 == CAPTURE_LIMIT {
                return Err(io::Error::other("a command printed over 256 MiB"));
            }
            status.map(|status| (status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1), stdout))
        })
    }
}

/// The tail is in memory, so it survives a full disk that the log does not.
fn keep_tail(mut messages: impl Read, mut log: Option<fs_err::File>, shows: bool) -> String {
    let (mut tail, mut buffer) = (Vec::new(), [0; TAIL_LENGTH]);
    loop {
        match messages.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) | Ok(0) => return String::from_utf8_lossy(&tail).into_owned(),
            Ok(length) => {
                log.take_if(|log| log.write_all(&buffer[..length]).is_err());
                let _ = shows.then(|| io::stderr().write_all(&buffer[..length]));
                tail.extend(&buffer[..length]);
                tail.drain(..tail.len().saturating_sub(TAIL_LENGTH));
            }
        }
    }
}
