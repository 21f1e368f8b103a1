//! Tells from a failed tool's exit and output whether the source, the tool or the machine is to blame.

use kernelfan_engine::os::{SIGNALS, Signal};
use kernelfan_engine::{Ending, Exit};
use kernelfan_inspect::{Diagnostic, Severity, is_source_excerpt, without_colour};
use kernelfan_model::{Cause, Problem};

const MACHINE_FAULTS: [&str; 9] = [
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "Cannot allocate memory",
    "out of memory",
    "Input/output error",
    "Too many open files",
    "Permission denied",
    "Stale file handle",
];
const CRASHES: [&str; 5] = [
    "PLEASE submit a bug report",
    "Stack dump:",
    "LLVM ERROR:",
    "fatal error: error in backend",
    "internal compiler error",
];
/// Errors about the source that name no place in it.
const UNPLACED_ERRORS: [&str; 9] = [
    "#version: ",
    "version not supported",
    "Missing entry point",
    "error: undefined ",
    "error: duplicate symbol",
    "error: <unknown>:",
    "Unresolved extern",
    "ptxas error",
    "undefined reference",
];

/// Whether a process brings this signal on itself.
pub(crate) fn is_fault(signal: &str) -> bool {
    SIGNALS.iter().any(|known| known.name == signal && known.is_fault)
}

/// How a compile that failed has ended. A compile error is cached, so only a failure that is plainly the
/// source's fault gets that ending.
pub fn compile(exit: Exit, log: &str) -> Ending {
    let log = &without_colour(log);
    let says = |words: &[&str]| {
        log.lines()
            .filter(|line| !is_source_excerpt(line))
            .any(|line| words.iter().any(|word| line.contains(word)))
    };
    let errors =
        Diagnostic::parse(log).into_iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let errors: Vec<_> = errors.collect();
    let signal = signal(exit, log);
    match signal {
        _ if says(&MACHINE_FAULTS) => Ending::Failed,
        Some(signal) if !is_fault(&signal) => Ending::Killed(signal),
        _ if says(&CRASHES) => Ending::Crashed,
        Some(signal) => Ending::Killed(signal),
        None if errors.iter().any(|error| error.file.is_some()) || says(&UNPLACED_ERRORS) => {
            Ending::CompileError
        }
        // Only spirv-val gives a line without a file.
        None if errors.iter().any(|error| error.line.is_some()) => {
            Ending::BadOutput("does not pass spirv-val".into())
        }
        None => Ending::Failed,
    }
}

/// How a question to a tool has ended. A tool that answers "no" by failing has still answered, so that is cached too.
pub fn answer(exit: Exit, log: &str) -> Ending {
    match compile(exit, log) {
        Ending::Failed if !MACHINE_FAULTS.iter().any(|fault| log.contains(fault)) => Ending::CompileError,
        ending => ending,
    }
}

/// What to tell the user of a job that ended this way.
pub fn problem_of(ending: &Ending) -> Option<Problem> {
    const COMPILERS_BUG: &str =
        "this is a bug in the compiler: try another version or `opt-level`, or `skip` the unit";
    Some(match ending {
        Ending::Succeeded => return None,
        Ending::CompileError => Problem::new(Cause::Source, "the source does not compile"),
        Ending::Failed => Problem::new(Cause::Other, "the compiler failed"),
        Ending::Crashed => Problem::new(Cause::Crash, "the compiler crashed").with_hint(COMPILERS_BUG),
        Ending::Killed(signal) if is_fault(signal) => Problem::new(
            Cause::Crash,
            format!("the compiler crashed with signal {signal}, also when run alone"),
        )
        .with_hint(COMPILERS_BUG),
        Ending::Killed(signal) => Problem::new(
            Cause::Signal,
            format!("the compiler was killed by signal {signal}, also when run alone"),
        )
        .with_hint("this machine may have too little memory for it"),
        Ending::TimedOut => Problem::new(Cause::Timeout, "the compiler timed out")
            .with_hint("raise `timeout` if it needs longer"),
        Ending::BadOutput(flaw) => {
            Problem::new(Cause::BadOutput, format!("the compiler reported success, but the output {flaw}"))
        }
        Ending::NotRun(fault) => Problem::new(Cause::Other, fault),
        Ending::Cancelled => Problem::new(Cause::Other, "the build was stopped"),
    })
}

fn signal(exit: Exit, log: &str) -> Option<String> {
    let is_reported = |&&Signal { number, description: words, .. }: &&Signal| {
        // The tool died itself, or else a shell, clang, gcc or nvcc reports that a child did.
        exit == Exit::Signal(number)
            || exit == Exit::Code(128 + number)
            || log.contains(&format!("unable to execute command: {words}"))
            || log.contains(&format!("{words} signal terminated program"))
            || log.contains(&format!("died due to signal {number} "))
    };
    match (SIGNALS.iter().find(is_reported), exit) {
        (Some(signal), _) => Some(signal.name.into()),
        (None, Exit::Signal(number)) => Some(number.to_string()),
        (None, _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_in_the_source_are_rejections() {
        for (code, log, expected) in [
            (1, "k.cl:2:1: error: expected ';'\n    2 | // LLVM ERROR: out of memory", Ending::CompileError),
            (2, "k.cu(4): error: identifier \"x\" is undefined", Ending::CompileError),
            (1, "ld.lld: error: undefined hidden symbol: f", Ending::CompileError),
            (1, "k.cl:1:2: warning: see a.h:3: error: old", Ending::Failed),
            (1, "clang-19: error: unknown argument: '-bad'", Ending::Failed),
            (1, "k.cl:1:10: fatal error: cannot open file 'a.h': Input/output error", Ending::Failed),
            (
                70,
                "fatal error: error in backend: IO failure on output stream: No space left on device",
                Ending::Failed,
            ),
            (1, "fatal error: error in backend: Cannot select: t5", Ending::Crashed),
            #[cfg(unix)]
            (
                254,
                "clang: error: unable to execute command: Killed\nPLEASE submit a bug report",
                Ending::Killed("SIGKILL".into()),
            ),
            #[cfg(unix)]
            (137, "k.cl:2:1: error: expected ';'", Ending::Killed("SIGKILL".into())),
        ] {
            assert_eq!(compile(Exit::Code(code), log), expected, "{log}");
        }
    }
}
