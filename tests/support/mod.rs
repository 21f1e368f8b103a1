//! What all tests share.

#[cfg(target_os = "linux")]
pub(crate) mod browser;
pub(crate) mod cpp_edits;
pub(crate) mod project;
#[cfg(target_os = "linux")]
pub(crate) mod servers;
pub(crate) mod tools;
mod warm_cache;

/// Whether `cargo xtask test --extended` is running, which has the time for every case.
pub(crate) fn is_extended() -> bool {
    std::env::var_os("KERNELFAN_TEST_EXTENDED").is_some()
}

/// The cases at these positions, or under `--extended` all.
pub(crate) fn cases<T>(short: &[usize], all: impl IntoIterator<Item = T>) -> Vec<T> {
    let all = all.into_iter().enumerate();
    all.filter(|(position, _)| is_extended() || short.contains(position)).map(|(_, case)| case).collect()
}

/// How often a loop runs: `short` times, or under `--extended` `full`.
pub(crate) fn rounds(short: usize, full: usize) -> usize {
    if is_extended() { full } else { short }
}
