//! Shows progress: bars on a terminal, plain lines in a log. It also adds up the time of each phase.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use hoist_model::{Event, Observer, Phase, Reporter};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::{diagnostics, setup};

/// A log gets a line for a task that takes this long, and another at this interval while it runs.
const WORTH_A_LINE: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const MOST_WARNINGS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Progress,
    /// Progress as lines even on a terminal, since a step's output goes there too.
    Lines,
    Quiet,
    /// As rpm's tools print: no progress, and a recipe's own messages on the standard output.
    DropIn,
}

struct Running {
    phase: Phase,
    subject: String,
    total: Option<u64>,
    done: u64,
    started: Instant,
    last_line: Instant,
    bar: Option<ProgressBar>,
}

#[derive(Default)]
struct State {
    running: HashMap<u64, Running>,
    /// The time in which some task of the phase ran, and since when one has been running.
    phases: BTreeMap<Phase, (Duration, Option<Instant>)>,
    /// A spec may be read more than once.
    warned: HashSet<String>,
}

pub struct Console {
    style: Style,
    bars: Option<MultiProgress>,
    state: Mutex<State>,
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

impl Console {
    pub fn new(style: Style) -> Arc<Self> {
        let can_draw = || std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb");
        Arc::new(Self {
            style,
            bars: (style == Style::Progress && can_draw()).then(MultiProgress::new),
            state: Mutex::default(),
        })
    }

    pub fn reporter(self: &Arc<Self>) -> Reporter {
        Reporter::new(self.clone())
    }

    pub fn phase_times(&self) -> Vec<(String, f64)> {
        self.state().phases.iter().map(|(&phase, time)| (phase.name().into(), time.0.as_secs_f64())).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn say(&self, text: &str) {
        let write = || drop(writeln!(anstream::stderr(), "{text}"));
        self.bars.as_ref().map_or_else(write, |bars| bars.suspend(write));
    }

    fn shows_progress(&self) -> bool {
        matches!(self.style, Style::Progress | Style::Lines)
    }

    fn start(&self, task: u64, phase: Phase, subject: &str, total: Option<u64>) {
        let bar = self.bars.as_ref().map(|bars| {
            let template = match total {
                Some(_) => "{prefix:>7.bold} {wide_msg} [{bar:20}] {percent:>3}% {decimal_bytes_per_sec:>12}",
                None => "{prefix:>7.bold} {wide_msg} {spinner} {elapsed:>4}",
            };
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar())
                .progress_chars("=> ");
            let bar = ProgressBar::new(total.unwrap_or(0))
                .with_style(style)
                .with_prefix(phase.name())
                .with_message(subject.to_owned());
            let bar = bars.add(bar);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        // A step reports nothing while it runs, so a log should show which one that is.
        if bar.is_none() && phase == Phase::Build && self.shows_progress() {
            self.say(&format!("{:>7} {subject}", phase.name()));
        }
        let (mut state, now) = (self.state(), Instant::now());
        state.phases.entry(phase).or_default().1.get_or_insert(now);
        state.running.insert(
            task,
            Running { phase, subject: subject.to_owned(), total, done: 0, started: now, last_line: now, bar },
        );
    }

    fn advance(&self, task: u64, bytes: u64) {
        let mut state = self.state();
        let Some(running) = state.running.get_mut(&task) else { return };
        running.done += bytes;
        match &running.bar {
            Some(bar) => bar.inc(bytes),
            None if self.shows_progress() && running.last_line.elapsed() >= LINE_INTERVAL => {
                running.last_line = Instant::now();
                self.say(&running.line());
            }
            None => {}
        }
    }

    fn finish(&self, task: u64) {
        let mut state = self.state();
        let Some(running) = state.running.remove(&task) else { return };
        if state.running.values().all(|other| other.phase != running.phase) {
            let (total, since) = state.phases.entry(running.phase).or_default();
            *total += since.take().map_or(Duration::ZERO, |since| since.elapsed());
        }
        running.bar.iter().for_each(ProgressBar::finish_and_clear);
        if self.shows_progress() && running.started.elapsed() >= WORTH_A_LINE {
            self.say(&running.line());
        }
    }
}

impl Running {
    fn line(&self) -> String {
        let seconds = self.started.elapsed().as_secs_f64();
        let amount = match self.total {
            _ if self.done == 0 => String::new(),
            Some(total) if self.done < total => format!("{} of {} in ", size(self.done), size(total)),
            _ => format!("{} in ", size(self.done)),
        };
        let rate =
            if self.done == 0 { String::new() } else { format!(", {}/s", size((self.done as f64 / seconds) as u64)) };
        format!("{:>7} {}: {amount}{seconds:.1} s{rate}", self.phase.name(), self.subject)
    }
}

impl Observer for Console {
    fn observe(&self, event: Event) {
        match event {
            Event::Started { task, phase, subject, total } => self.start(task, phase, subject, total),
            Event::Advanced { bytes: 0, .. } => {}
            Event::Advanced { task, bytes } => self.advance(task, bytes),
            Event::Finished { task } => self.finish(task),
            Event::Note(_) | Event::Echo(_) if self.style == Style::Quiet => {}
            Event::Echo(text) if self.style == Style::DropIn => drop(setup::print(&format!("{text}\n"))),
            Event::Echo(text) => self.say(text),
            Event::Note(text) => self.say(&format!("note: {}", diagnostics::without_secrets(text))),
            Event::Warning(warning) => {
                let warned = &mut self.state().warned;
                match warned.insert(warning.to_string()).then_some(warned.len()) {
                    Some(..=MOST_WARNINGS) => self.say(&diagnostics::render_warning(warning)),
                    Some(count) if count == MOST_WARNINGS + 1 => {
                        self.say("warning: there are more, which are not shown")
                    }
                    _ => {}
                }
            }
        }
    }
}
