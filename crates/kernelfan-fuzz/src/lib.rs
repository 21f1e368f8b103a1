//! Feeds a parser seeded mutations of real inputs. It fails on a panic, which an overflow is in a test build, and on
//! runaway time or memory. It has no measure of coverage, which the stable compiler does not give.
//!
//! A test that uses it is short and always the same, unless `cargo xtask fuzz` sets the two variables below.

mod memory;
mod mutation;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
pub use memory::Allocator;

const SECONDS: &str = "KERNELFAN_FUZZ_SECONDS";
const SEED: &str = "KERNELFAN_FUZZ_SEED";
/// In processor time, so that a busy machine causes no failure. A sound parser takes a hundredth of it.
const MOST_TIME: Duration = Duration::from_secs(10);
/// A short run ends after this many inputs, or this many bytes of them.
const SHORT_RUN: (u64, usize) = (3000, 8 << 20);

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} is not a whole number")))
}

/// Calls `round` until it returns false, or in a long run until the time is up. It returns how often.
pub fn repeat(mut round: impl FnMut(&mut Rng) -> bool) -> u64 {
    let end = setting(SECONDS).map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (mut random, mut rounds) = (Rng::with_seed(setting(SEED).unwrap_or(1)), 0);
    loop {
        let wants_more = round(&mut random);
        rounds += 1;
        if !end.map_or(wants_more, |end| Instant::now() < end) {
            return rounds;
        }
    }
}

/// Runs `parse` on mutations of `samples`, with the position of the sample that each came from. `parse` says whether it
/// accepted the input. It must accept each sample, or the mutations would only ever meet its first check.
///
/// `words` are the format's keywords. The test binary must use [`Allocator`].
pub fn mutations(
    samples: Vec<Vec<u8>>,
    words: &'static [&'static str],
    parse: impl Fn(usize, &[u8]) -> bool + Send + 'static,
) {
    let current = Arc::new(Mutex::new((0_u64, Arc::new(Vec::new()))));
    let is_exhausted: &AtomicBool = Box::leak(Box::default());
    let published = current.clone();
    let worker = std::thread::spawn(move || {
        for (position, sample) in samples.iter().enumerate() {
            assert!(parse(position, sample), "sample {position} is refused as it is");
        }
        let (mut pool, mut runs, mut bytes, mut accepted) = (samples.clone(), 0, 0, 0);
        repeat(|random| {
            let position = random.usize(..samples.len());
            let base = if random.bool() { &samples[position] } else { &pool[position] };
            let input = Arc::new(mutation::of(base, &samples, words, random));
            (runs, bytes) = (runs + 1, bytes + input.len());
            *published.lock().unwrap() = (runs, input.clone());
            let run = || memory::limited(is_exhausted, || parse(position, &input));
            // An input that is still accepted is mutated further, so that mutations accumulate and reach the code
            // behind the first checks.
            if catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| fail("a panic", &input)) {
                accepted += 1;
                let is_spent = random.u8(..64) == 0;
                pool[position].clone_from(if is_spent { &samples[position] } else { &input });
            }
            runs < SHORT_RUN.0 && bytes < SHORT_RUN.1
        });
        (runs, accepted)
    });
    let mut progress = (0, Duration::ZERO);
    while !worker.is_finished() {
        std::thread::sleep(Duration::from_millis(50));
        let ((runs, input), time) = (current.lock().unwrap().clone(), processor_time(&worker));
        if runs != progress.0 {
            progress = (runs, time);
        } else if is_exhausted.load(Ordering::Relaxed) {
            fail("runaway memory", &input);
        } else if time.saturating_sub(progress.1) > MOST_TIME {
            fail("runaway time", &input);
        }
    }
    let (runs, accepted) = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    println!("fuzzed: {runs} inputs, {accepted} accepted");
}

fn fail(what: &str, input: &[u8]) -> ! {
    let path = std::env::temp_dir().join(format!("kernelfan-fuzz-{:08x}", fastrand::u32(..)));
    std::fs::write(&path, input).unwrap();
    panic!("{what} on the {} bytes in {}", input.len(), path.display())
}

/// Only on Linux is a parser's time limited.
#[cfg(not(target_os = "linux"))]
fn processor_time<T>(_: &std::thread::JoinHandle<T>) -> Duration {
    Duration::ZERO
}

/// Zero once the thread has ended.
#[cfg(target_os = "linux")]
fn processor_time<T>(thread: &std::thread::JoinHandle<T>) -> Duration {
    use std::os::unix::thread::JoinHandleExt;
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the thread has not been joined, and both pointers are to locals.
    unsafe {
        if libc::pthread_getcpuclockid(thread.as_pthread_t(), &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
