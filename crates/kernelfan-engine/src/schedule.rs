//! Decides which waiting job starts next. It uses no process, thread or clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The priority and memory that a job needs.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    /// The highest goes first.
    pub priority: u64,
    /// Bytes to reserve. A job that needs the whole budget or more runs alone.
    pub memory: u64,
}

impl Need {
    pub(crate) const ALONE: Self = Self { priority: u64::MAX, memory: u64::MAX };
}

/// Whether a job that has `resident` bytes must end, beside `older` jobs with that many. The oldest job never must, so
/// each ends in time. A tenth of the budget is left for what grows before the next look.
pub(crate) fn must_make_room(resident: u64, older: u64, budget: u64) -> bool {
    resident > 0 && older > 0 && resident + older > budget / 10 * 9
}

pub(crate) struct Schedule<T> {
    budget: u64,
    reserved: u64,
    running: usize,
    arrivals: u64,
    waiting: BTreeMap<(Reverse<u64>, u64), (u64, T)>,
}

impl<T> Schedule<T> {
    pub(crate) fn new(budget: u64) -> Self {
        Self { budget: budget.max(1), reserved: 0, running: 0, arrivals: 0, waiting: BTreeMap::new() }
    }

    pub(crate) fn push(&mut self, need: Need, job: T) {
        self.arrivals += 1;
        self.waiting
            .insert((Reverse(need.priority), self.arrivals), (need.memory.clamp(1, self.budget), job));
    }

    /// Forgets the jobs at the head of the queue that are no longer wanted.
    pub(crate) fn drop_head_while(&mut self, is_unwanted: impl Fn(&T) -> bool) {
        while let Some(head) = self.waiting.first_entry().filter(|head| is_unwanted(&head.get().1)) {
            head.remove();
        }
    }

    /// Whether the next job would start if there were `slots`.
    /// Smaller jobs never overtake it, since a stream of them could keep a large job waiting until the end of the build.
    pub(crate) fn is_ready(&self, slots: usize) -> bool {
        let fits = |(memory, _): &(u64, T)| *memory <= self.budget.saturating_sub(self.reserved);
        self.running < slots && self.waiting.values().next().is_some_and(fits)
    }

    /// The next job that may start, and the reservation to hand back to `finish`.
    pub(crate) fn take_ready(&mut self, slots: usize) -> Option<(u64, T)> {
        let (_, (memory, job)) = self.is_ready(slots).then(|| self.waiting.pop_first())??;
        self.running += 1;
        self.reserved += memory;
        Some((memory, job))
    }

    /// Adds to the reservation of a job that runs, even beyond the budget.
    pub(crate) fn reserve_more(&mut self, bytes: u64) {
        self.reserved = self.reserved.saturating_add(bytes);
    }

    pub(crate) fn budget(&self) -> u64 {
        self.budget
    }

    pub(crate) fn finish(&mut self, reservation: u64) {
        self.running -= 1;
        self.reserved = self.reserved.saturating_sub(reservation);
    }

    pub(crate) fn running(&self) -> usize {
        self.running
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started(schedule: &mut Schedule<&'static str>, slots: usize) -> Vec<&'static str> {
        std::iter::from_fn(|| schedule.take_ready(slots)).map(|(_, job)| job).collect()
    }

    #[test]
    fn the_longest_start_first_and_ties_keep_their_order() {
        let mut schedule = Schedule::new(100);
        for (priority, job) in [(1, "short"), (5, "first"), (9, "long"), (5, "second")] {
            schedule.push(Need { priority, memory: 1 }, job);
        }
        assert_eq!(started(&mut schedule, 3), ["long", "first", "second"]);
        schedule.finish(1);
        assert_eq!(started(&mut schedule, 3), ["short"]);
    }

    #[test]
    fn a_job_past_the_budget_waits_for_all_others_and_runs_alone() {
        let mut schedule = Schedule::new(10);
        for (priority, memory, job) in [(4, 6, "a"), (3, 4, "b"), (2, 99, "huge"), (1, 0, "tiny")] {
            schedule.push(Need { priority, memory }, job);
        }
        assert_eq!(started(&mut schedule, 8), ["a", "b"]);
        schedule.finish(6);
        assert!(started(&mut schedule, 8).is_empty());
        schedule.finish(4);
        assert_eq!(started(&mut schedule, 8), ["huge"]);
        schedule.finish(10);
        assert_eq!(started(&mut schedule, 8), ["tiny"]);
    }
}
