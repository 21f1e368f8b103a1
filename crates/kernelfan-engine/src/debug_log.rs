//! The debug log, which `KERNELFAN_LOG` turns on. It is for people, and its form may change in any release.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};

use crate::{Inputs, PathState, Roots};

struct Sink {
    writer: Mutex<Box<dyn Write + Send>>,
    opened: Instant,
}

/// A value that looks like a path names a file to append to. Any other word, such as `1` or `debug`, means stderr.
static SINK: LazyLock<Option<Sink>> = LazyLock::new(|| {
    let value = std::env::var("KERNELFAN_LOG")
        .ok()
        .filter(|value| !matches!(value.as_str(), "" | "0" | "off" | "false"))?;
    let is_file = value.contains('.') || !crate::path::is_bare_name(&value);
    let writer: Box<dyn Write + Send> = match is_file
        .then(|| File::options().create(true).append(true).open(&value))
    {
        Some(Ok(file)) => Box::new(file),
        Some(Err(error)) => {
            let _ = writeln!(io::stderr(), "KERNELFAN_LOG names {value}, which cannot be written: {error}");
            Box::new(io::stderr())
        }
        None => Box::new(io::stderr()),
    };
    Some(Sink { writer: writer.into(), opened: Instant::now() })
});

impl Log for Sink {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("kernelfan")
    }

    /// Writes an entry in one piece, so that those of several threads or processes do not mix.
    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let (process, seconds) = (std::process::id(), self.opened.elapsed().as_secs_f64());
            let text = format!("[kernelfan {process} {seconds:.3}] {}\n", record.args());
            let _ = self.writer.lock().unwrap().write_all(text.replace(crate::SCRATCH, "$TMP").as_bytes());
        }
    }

    fn flush(&self) {}
}

/// Starts the log if `KERNELFAN_LOG` asks for it, unless the program has a logger of its own.
pub fn start() {
    if SINK.as_ref().is_some_and(|sink| log::set_logger(sink).is_ok()) {
        log::set_max_level(LevelFilter::Debug);
    }
}

/// An indented line for each input.
pub fn facts<'a>(sets: impl IntoIterator<Item = &'a Inputs>, roots: &Roots) -> String {
    let inputs = sets.into_iter().flat_map(|set| set.iter());
    let line = |input: &crate::Input| match (roots.split(&input.path), input.state) {
        (path, PathState::Content(digest)) => format!("\n    {path}: {digest}"),
        (path, state) => format!("\n    {path}: {state:?}"),
    };
    inputs.map(line).collect()
}
