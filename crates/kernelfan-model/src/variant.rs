//! The values that tell one variant of a kernel from another.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The value of one key in a variant. In JSON it is a number or a string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum VariantValue {
    /// A whole number, written in the usual way.
    Integer(i64),
    /// Anything else, such as a type.
    Text(String),
}

impl VariantValue {
    #[doc(hidden)]
    pub fn new(text: &str) -> Self {
        let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        number.map_or_else(|| Self::Text(text.into()), Self::Integer)
    }

    /// Its value, if it is a number.
    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }
}

impl fmt::Display for VariantValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
