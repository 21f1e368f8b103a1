//! Why a unit has no output, worded for the user who has to fix it.

/// The kind of thing that went wrong with a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The compiler found an error in the source.
    Source,
    /// The toolchain cannot build for this target.
    Unsupported,
    /// A compiler, linker or library is not installed.
    MissingToolchain,
    /// The compiler crashed.
    Crash,
    /// The compiler was killed, also when it was tried again alone.
    Signal,
    /// The compiler ran past `timeout`.
    Timeout,
    /// The compiler claimed success, but its output is missing or is not what was asked for.
    BadOutput,
    /// A function is over its `budget`.
    Budget,
    /// The output differs from the cached one, under `recheck`.
    Irreproducible,
    /// Something else, such as a refused flag or a full disk.
    Other,
}

impl Cause {
    /// As the report spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Unsupported => "unsupported",
            Self::MissingToolchain => "missing-toolchain",
            Self::Crash => "crash",
            Self::Signal => "signal",
            Self::Timeout => "timeout",
            Self::BadOutput => "bad-output",
            Self::Budget => "budget",
            Self::Irreproducible => "irreproducible",
            Self::Other => "other",
        }
    }
}

/// What went wrong with a unit or a bundle. The compiler's own words are in its diagnostics.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The kind.
    pub cause: Cause,
    /// What happened.
    pub message: String,
    /// A suggested fix.
    pub hint: Option<String>,
}

impl Problem {
    #[doc(hidden)]
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), hint: None }
    }

    #[doc(hidden)]
    pub fn missing(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Cause::MissingToolchain, message).with_hint(hint)
    }

    #[doc(hidden)]
    pub fn unsupported(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Cause::Unsupported, message).with_hint(hint)
    }

    #[doc(hidden)]
    pub fn irreproducible() -> Self {
        Self::new(Cause::Irreproducible, "the output differs from the cached one")
            .with_hint("the cache now has the new one; if this repeats, the toolchain is not reproducible")
    }

    #[doc(hidden)]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Whether no toolchain here can build the unit.
    #[doc(hidden)]
    pub fn is_unsupported(&self) -> bool {
        matches!(self.cause, Cause::Unsupported | Cause::MissingToolchain)
    }
}
