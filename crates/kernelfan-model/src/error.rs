//! Why a call could not do its work. A kernel that does not compile is not an error, but a result in the report.

use std::fmt;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Another library's error, or a plain message, on its way to becoming the source of an [`Error`].
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// What sort of thing an [`Error`] is about, for callers that react to some and not to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A mistake in the manifest, the call or the environment.
    Invalid,
    /// A file or folder cannot be read or written. The error's source is a [`std::io::Error`].
    Io,
    /// A file is damaged, or is in a format that this release does not read.
    Format,
    /// A program that the call needs, such as a disassembler, is missing or failed.
    Tool,
    /// The call needs a build that succeeded, and this one did not.
    BuildFailed,
}

/// Why a call could not do its work. Its message is complete: it includes the message of its source.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    place: Option<Place>,
    /// The source is only ever read, so a panic cannot leave it half changed.
    source: Option<AssertUnwindSafe<AnyError>>,
}

/// A span of a manifest's text.
#[derive(Clone, Debug)]
pub struct Place {
    #[doc(hidden)]
    pub file: Arc<(PathBuf, String)>,
    #[doc(hidden)]
    pub span: Range<usize>,
}

impl Place {
    /// The manifest's path.
    pub fn path(&self) -> &Path {
        &self.file.0
    }

    /// The manifest's whole text.
    pub fn text(&self) -> &str {
        &self.file.1
    }

    /// The bytes of [`Place::text`] that are meant.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The line on which the span starts, from 1.
    pub fn line(&self) -> usize {
        self.text().bytes().take(self.span.start).filter(|&byte| byte == b'\n').count() + 1
    }
}

impl Error {
    /// An error of the commonest kind, [`ErrorKind::Invalid`].
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Invalid, message)
    }

    #[doc(hidden)]
    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), hint: None, place: None, source: None }))
    }

    #[doc(hidden)]
    pub fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        // An `io::Error` cannot be cloned, so an equal one is made.
        let copy = match error.raw_os_error() {
            Some(code) => std::io::Error::from_raw_os_error(code),
            None => std::io::Error::new(error.kind(), error.to_string()),
        };
        Self::of_file(action, path, copy)
    }

    /// Says "cannot `action` `path`". Unless the source is an I/O error, the file's content is assumed to be wrong.
    #[doc(hidden)]
    pub fn of_file(action: &str, path: &Path, source: impl Into<AnyError>) -> Self {
        let source = source.into();
        let kind = if source.is::<std::io::Error>() { ErrorKind::Io } else { ErrorKind::Format };
        let mut error = Self::of_kind(kind, format!("cannot {action} {}: {source}", path.display()));
        error.0.source = Some(AssertUnwindSafe(source));
        error
    }

    #[doc(hidden)]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the candidate that `typed` is closest to, if any is close.
    #[doc(hidden)]
    pub fn suggesting<'a>(self, typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        const LONGEST_COMPARED: usize = 200;
        let typed: String = typed.to_lowercase().chars().take(LONGEST_COMPARED).collect();
        let distance = |name: &'a str| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name);
        match candidates.into_iter().map(distance).min_by_key(|(distance, _)| *distance) {
            Some((distance, name))
                if distance <= typed.len().div_ceil(3).max(2) && distance * 2 <= typed.len() =>
            {
                self.with_hint(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }

    #[doc(hidden)]
    pub fn at(mut self, place: Option<&Place>) -> Self {
        self.0.place = self.0.place.or_else(|| place.cloned());
        self
    }

    /// What sort of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// A suggested fix.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Where in a manifest it is.
    #[doc(hidden)]
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            write!(f, "{}:{}: ", place.path().display(), place.line())?;
        }
        f.write_str(self.message())?;
        self.hint().map_or(Ok(()), |hint| write!(f, "\n  hint: {hint}"))
    }
}

/// The same as `Display`, because this is what a `main` that returns an error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source.as_ref()?.0)
    }
}
