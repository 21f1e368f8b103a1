//! The manifest's `[remote]` table. Secrets have no key here; they come from the environment.

use super::value::Value;
use crate::Result;

#[derive(Clone, Default)]
pub(crate) struct RemoteEntry {
    /// In the order of [`RemoteEntry::TEXTS`].
    texts: [Option<String>; 6],
    pub(crate) upload: bool,
    pub(crate) send_toolchain: bool,
    pub(crate) platform: Vec<(String, String)>,
}

impl RemoteEntry {
    const TEXTS: [&str; 6] =
        ["cache", "executor", "instance", "ca-certificate", "client-certificate", "client-key"];

    pub(super) fn read(&mut self, table: &Value) -> Result<()> {
        for value in table.entries()? {
            match (value.key, Self::TEXTS.iter().position(|key| *key == value.key)) {
                ("ca-certificate" | "client-certificate" | "client-key", Some(position)) => {
                    self.texts[position] = Some(value.path()?.value)
                }
                (_, Some(position)) => self.texts[position] = Some(value.string()?),
                ("upload", _) => self.upload = value.boolean()?,
                ("send-toolchain", _) => self.send_toolchain = value.boolean()?,
                ("platform", _) => {
                    let property = |entry: &Value| Ok((entry.key.into(), entry.word()?));
                    self.platform = value.entries()?.iter().map(property).collect::<Result<_>>()?;
                }
                _ => {
                    return Err(value.unknown_key(
                        "in [remote]",
                        &[&Self::TEXTS, &["upload", "send-toolchain", "platform"]],
                    ));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.texts[Self::TEXTS.iter().position(|known| *known == key)?].as_deref()
    }
}

/// A URL or a platform property may hold a password.
impl std::fmt::Debug for RemoteEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RemoteEntry").field("upload", &self.upload).finish_non_exhaustive()
    }
}
