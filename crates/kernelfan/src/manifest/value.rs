//! Typed access to TOML values, with errors that point at the text.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kernelfan_model::{Located, Place};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::variables::Variables;
use crate::{Error, Figure, Result};

/// One value of the document, under its key.
#[derive(Clone)]
pub(super) struct Value<'a> {
    pub(super) key: &'a str,
    key_place: Place,
    pub(super) place: Place,
    pub(super) raw: &'a DeValue<'a>,
    /// Where the document's paths start.
    folder: &'a Path,
    variables: &'a RefCell<Variables>,
}

/// Parses `text` and hands each top-level entry to `read`.
pub(super) fn document(
    path: PathBuf,
    text: &str,
    folder: &Path,
    variables: &RefCell<Variables>,
    mut read: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let file = Arc::new((path, text.to_owned()));
    let place = |span| Place { file: file.clone(), span };
    let table = DeTable::parse(text)
        .map_err(|error| Error::new(error.message()).at(Some(&place(error.span().unwrap_or(0..0)))))?;
    let root = DeValue::Table(table.into_inner());
    Value { key: "", key_place: place(0..0), place: place(0..0), raw: &root, folder, variables }
        .entries()?
        .into_iter()
        .try_for_each(&mut read)
}

impl<'a> Value<'a> {
    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(Some(&self.place))
    }

    pub(super) fn key_error(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(Some(&self.key_place))
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        self.error(format!("`{}` must be {what}", self.key))
    }

    pub(super) fn unknown_key(&self, within: &str, known: &[&[&str]]) -> Error {
        let known = known.concat();
        let error = self.key_error(format!("unknown key `{}` {within}", self.key));
        if known.contains(&"budget") && Figure::with_parts().any(|figure| figure.budget_key() == self.key) {
            return error
                .with_hint(format!("a limit goes in a budget, as in `budget = {{ {} = 0 }}`", self.key));
        }
        error.with_hint(format!("the keys here are {}", known.join(", "))).suggesting(self.key, known)
    }

    pub(super) fn entries(&self) -> Result<Vec<Self>> {
        let DeValue::Table(table) = self.raw else { return Err(self.expected("a table")) };
        let entry = |(key, value): (&'a Spanned<_>, _)| {
            let key_place = Place { file: self.place.file.clone(), span: key.span() };
            Self { key: AsRef::as_ref(key.get_ref()), key_place, ..self.inner(value) }
        };
        let mut entries: Vec<_> = table.iter().map(entry).collect();
        // The parser sorts by name, and the order of defines and variants matters.
        entries.sort_by_key(|entry| entry.key_place.span.start);
        Ok(entries)
    }

    /// The items of a list. A lone value is a list of one.
    pub(super) fn items(&self) -> Vec<Self> {
        match self.raw {
            DeValue::Array(items) => items.iter().map(|item| self.inner(item)).collect(),
            _ => vec![self.clone()],
        }
    }

    pub(super) fn string(&self) -> Result<String> {
        match self.raw {
            DeValue::String(text) if text.contains('\0') => Err(self.expected("free of NUL characters")),
            DeValue::String(text) => Ok(text.to_string()),
            _ => Err(self.expected("text in quotes")),
        }
    }

    pub(super) fn located(&self) -> Result<Located<String>> {
        Ok(self.locate(self.string()?))
    }

    pub(super) fn locate<T>(&self, value: T) -> Located<T> {
        Located { value, place: Some(self.place.clone()) }
    }

    pub(super) fn strings(&self) -> Result<Vec<String>> {
        self.items().iter().map(Self::string).collect()
    }

    pub(super) fn all_located(&self) -> Result<Vec<Located<String>>> {
        self.items().iter().map(Self::located).collect()
    }

    /// Text, with each `${NAME}` filled in.
    pub(super) fn path(&self) -> Result<Located<String>> {
        let value_of = |name: &str| std::env::var(name).ok();
        Ok(self.locate(self.variables.borrow_mut().expand(&self.located()?, self.folder, value_of)))
    }

    pub(super) fn paths(&self) -> Result<Vec<Located<String>>> {
        self.items().iter().map(Self::path).collect()
    }

    /// Like `all_located`, but a number such as 86 needs no quotes.
    pub(super) fn target_names(&self) -> Result<Vec<Located<String>>> {
        self.items().iter().map(|item| Ok(item.locate(item.word()?))).collect()
    }

    pub(super) fn boolean(&self) -> Result<bool> {
        self.raw.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn integer<T: TryFrom<i128>>(&self) -> Result<T> {
        let number = self
            .raw
            .as_integer()
            .and_then(|number| i128::from_str_radix(number.as_str(), number.radix()).ok());
        number
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| self.expected("a whole number, not negative"))
    }

    /// Text, or a whole number as text.
    pub(super) fn word(&self) -> Result<String> {
        match self.raw {
            DeValue::Integer(_) => Ok(self.integer::<i128>()?.to_string()),
            DeValue::Float(number) => {
                let hint = format!("write \"{}\", so that it reaches the compiler as typed", number.as_str());
                Err(self.error(format!("the float in `{}` must be quoted", self.key)).with_hint(hint))
            }
            _ => self.string(),
        }
    }

    pub(super) fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let typed = self.word()?;
        let names = || choices.iter().map(|(name, _)| *name);
        let chosen =
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed)).map(|(_, value)| *value);
        chosen.ok_or_else(|| {
            self.expected(&format!("one of {}", names().collect::<Vec<_>>().join(", ")))
                .suggesting(&typed, names())
        })
    }

    pub(super) fn size(&self) -> Result<u64> {
        let size = self.word()?.parse::<bytesize::ByteSize>();
        size.map(|size| size.as_u64()).map_err(|_| self.expected("a size such as \"5GB\" or \"512MiB\""))
    }

    pub(super) fn duration(&self) -> Result<Duration> {
        let text = self.word()?;
        let duration =
            text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text)).ok();
        duration
            .filter(|duration| !duration.is_zero())
            .ok_or_else(|| self.expected("a time such as \"30m\" or \"90s\""))
    }

    fn inner(&self, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self {
            place: Place { file: self.place.file.clone(), span: value.span() },
            raw: value.get_ref(),
            ..self.clone()
        }
    }
}
