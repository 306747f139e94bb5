//! Makes items in parallel and shows them, in order, to several consumers, within one thread budget.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use hoist_model::{Error, Result, failed};

/// Sees every item in order. Different lanes run at the same time.
pub type Lane<'a, T> = &'a mut (dyn FnMut(&T) -> Result<()> + Send);

struct State<'a, T> {
    next_to_make: usize,
    made: BTreeMap<usize, Arc<T>>,
    /// Each lane's next item, and the lane itself while no thread is running it.
    lanes: Vec<(usize, Option<Lane<'a, T>>)>,
    error: Option<Error>,
}

impl<T> State<'_, T> {
    fn oldest_wanted(&self) -> usize {
        self.lanes.iter().map(|lane| lane.0).min().unwrap_or(usize::MAX)
    }
}

struct Pipeline<'a, T, F> {
    count: usize,
    /// How many items may exist at once, which bounds memory.
    window: usize,
    make: F,
    state: Mutex<State<'a, T>>,
    changed: Condvar,
}

pub fn run<T: Send + Sync>(
    count: usize,
    threads: usize,
    make: impl Fn(usize) -> Result<T> + Sync,
    lanes: Vec<Lane<T>>,
) -> Result<()> {
    let threads = threads.clamp(1, count + lanes.len());
    let lanes = lanes.into_iter().map(|lane| (0, Some(lane))).collect();
    let state = Mutex::new(State { next_to_make: 0, made: BTreeMap::new(), lanes, error: None });
    let pipeline = Pipeline { count, window: threads + 2, make, state, changed: Condvar::new() };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|| pipeline.work());
        }
        pipeline.work();
    });
    pipeline.lock().error.take().map_or(Ok(()), Err)
}

impl<'a, T, F: Fn(usize) -> Result<T>> Pipeline<'a, T, F> {
    fn lock(&self) -> MutexGuard<'_, State<'a, T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        // Without this, the other threads would wait for ever on one that panicked.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.take_turns()));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(failed!("a worker thread panicked"))) {
            self.lock().error.get_or_insert(error);
        }
        self.changed.notify_all();
    }

    /// Lanes come first, since they free memory.
    fn take_turns(&self) -> Result<()> {
        let mut state = self.lock();
        while state.error.is_none() && state.oldest_wanted() < self.count {
            let State { lanes, made, .. } = &mut *state;
            let ready = lanes.iter_mut().enumerate().find_map(|(number, (next, lane))| {
                let item = made.get(next)?;
                Some((number, lane.take()?, Arc::clone(item)))
            });
            if let Some((number, lane, item)) = ready {
                drop(state);
                lane(&item)?;
                state = self.lock();
                state.lanes[number] = (state.lanes[number].0 + 1, Some(lane));
                let oldest = state.oldest_wanted();
                state.made = state.made.split_off(&oldest);
            } else if state.next_to_make < self.count.min(state.oldest_wanted() + self.window) {
                let index = state.next_to_make;
                state.next_to_make += 1;
                drop(state);
                let item = (self.make)(index)?;
                state = self.lock();
                state.made.insert(index, Arc::new(item));
            } else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            self.changed.notify_all();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_sees_every_item_in_order() {
        for (count, threads) in [(0, 2), (1, 1), (500, 1), (500, 2), (500, 9)] {
            let (mut first, mut second) = (Vec::new(), Vec::new());
            let record = |seen: &mut Vec<usize>, item: &usize| {
                seen.push(*item);
                Ok(())
            };
            run(count, threads, Ok, vec![&mut |item| record(&mut first, item), &mut |item| record(&mut second, item)])
                .unwrap();
            assert_eq!(first, Vec::from_iter(0..count));
            assert_eq!(second, first);
        }
    }

    #[test]
    fn an_error_stops_all_threads() {
        let make = |index| if index == 70 { Err(failed!("item 70")) } else { Ok(index) };
        assert_eq!(run(500, 4, make, vec![&mut |_| Ok(())]).unwrap_err().message, "item 70");
    }
}
