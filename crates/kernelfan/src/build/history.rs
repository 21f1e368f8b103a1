//! The time and memory of past compiles, so that the longest start first and the largest do not run together.

use kernelfan_compile::Compile;
use kernelfan_engine::{Digest, Engine, Key, Usage};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Cost {
    pub(super) milliseconds: u64,
    pub(super) memory: u64,
}

impl Cost {
    /// The cost that the cache's index recorded for an earlier run, in any project.
    pub(super) fn recorded(compile: &Compile, engine: &Engine) -> Option<Self> {
        let both = u128::from_le_bytes(engine.cache()?.index().get(key(compile))?);
        Some(Self { milliseconds: (both >> 64) as u64, memory: both as u64 })
    }

    pub(super) fn record(self, compile: &Compile, engine: &Engine) {
        let both = u128::from(self.milliseconds) << 64 | u128::from(self.memory);
        engine.cache().inspect(|cache| cache.index().set(key(compile), &both.to_le_bytes()));
    }

    /// For a first run: what a small kernel takes, and more for a longer source.
    pub(super) fn guessed(compile: &Compile, engine: &Engine) -> Self {
        let request = &compile.plan.request;
        let (start_up, mebibytes) = request.options.language.row().first_run;
        let size: u64 = compile.sources.iter().map(|source| engine.files().size(source)).sum();
        Self { milliseconds: (start_up + size / 40) * request.archs.len() as u64, memory: mebibytes << 20 }
    }

    /// A run that found some of its steps in the cache is a poor predictor of the next, so the
    /// estimates decrease slowly.
    pub(super) fn after(earlier: Option<Self>, usage: &Usage) -> Option<Self> {
        if usage.is_empty() {
            return earlier;
        }
        let milliseconds = usage.time().as_millis() as u64;
        let floor = |figure: fn(Self) -> u64| earlier.map_or(0, |earlier| figure(earlier) / 4 * 3);
        Some(Self {
            milliseconds: milliseconds.max(floor(|cost| cost.milliseconds)),
            memory: usage.peak_memory().max(floor(|cost| cost.memory)),
        })
    }
}

/// Leaves out contents, flags and the toolchain, so that a cost is still found after an edit.
fn key(compile: &Compile) -> Digest {
    let archs = compile.plan.request.archs.iter().map(|arch| &*arch.id);
    Key::new("cost").list(&*compile.sources).list(&*compile.defines).list(archs).finish()
}
