//! Keeps a value with its place in the manifest, so that a later error can point at it.

use crate::{Error, Place};

/// A value, and its place in the manifest unless it was set in code.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub place: Option<Place>,
}

impl<T> Located<T> {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(self.place.as_ref())
    }
}

impl Located<String> {
    pub fn unplaced(value: impl Into<String>) -> Self {
        Self { value: value.into(), place: None }
    }
}
