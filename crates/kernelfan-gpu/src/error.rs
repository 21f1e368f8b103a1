//! Why code was not loaded or run: it could not be tried, or it was tried and failed.

use std::fmt;

use crate::Driver;

/// Why code was not loaded or run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// There is no such driver or usable device, so the code was not tried.
    #[non_exhaustive]
    Unavailable {
        /// The driver that was asked for.
        driver: Driver,
        /// What is missing, worded to follow the driver's name: "has no sm_90 device".
        reason: String,
    },
    /// The driver was given the code and failed.
    #[non_exhaustive]
    Refused {
        /// The driver that refused.
        driver: Driver,
        /// The driver's function that failed.
        call: &'static str,
        /// The driver's name for the error, such as `CUDA_ERROR_INVALID_PTX`.
        name: String,
        /// What the driver's compiler or linker wrote, which may be nothing.
        log: String,
    },
    /// The code or the arguments are wrong in a way that no driver is needed to see.
    #[non_exhaustive]
    Invalid {
        /// What is wrong.
        reason: &'static str,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unavailable { driver, reason } => write!(out, "{driver} {reason}"),
            Self::Refused { driver, call, name, log } => {
                let separator = if log.is_empty() { "" } else { "\n" };
                write!(out, "{driver} refused the code: {call} returned {name}{separator}{log}")
            }
            Self::Invalid { reason } => out.write_str(reason),
        }
    }
}

impl std::error::Error for Error {}

impl Error {
    pub(crate) fn unavailable(driver: Driver, reason: impl Into<String>) -> Self {
        Self::Unavailable { driver, reason: reason.into() }
    }

    pub(crate) fn no_device(driver: Driver, target: &str) -> Self {
        Self::unavailable(driver, format!("has no {target} device"))
    }
}

/// A driver call that failed. Only its caller knows whether the machine or the code caused it.
#[derive(Debug)]
pub(crate) struct Failure {
    pub driver: Driver,
    pub call: &'static str,
    pub name: String,
}

impl Failure {
    pub(crate) fn unavailable(self) -> Error {
        Error::unavailable(self.driver, format!("cannot be used: {} returned {}", self.call, self.name))
    }

    pub(crate) fn refused(self) -> Error {
        self.refused_with(String::new())
    }

    pub(crate) fn refused_with(self, log: String) -> Error {
        Error::Refused { driver: self.driver, call: self.call, name: self.name, log }
    }
}
