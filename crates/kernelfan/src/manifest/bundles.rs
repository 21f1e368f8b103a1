//! The manifest's `[[bundle]]` tables.

use kernelfan_model::{BundleFormat, Cudart, Located, Place};

use super::entries::non_empty;
use super::value::Value;
use crate::Result;

#[derive(Clone, Debug)]
pub(crate) struct BundleEntry {
    pub(crate) kernels: Vec<Located<String>>,
    pub(crate) format: BundleFormat,
    /// Set for a library, and only there.
    pub(crate) name: Option<String>,
    pub(crate) is_compressed: bool,
    pub(crate) cudart: Option<Cudart>,
    pub(crate) place: Place,
}

impl BundleEntry {
    pub(super) fn read(table: &Value) -> Result<Self> {
        let (mut kernels, mut format, mut name, mut is_compressed) = (Vec::new(), None, None, false);
        let mut cudart = None;
        for value in table.entries()? {
            match value.key {
                "kernels" => kernels = non_empty(&value, value.all_located()?)?,
                "format" => format = Some(value.one_of(&BundleFormat::NAMES)?),
                "name" => name = Some(library_name(&value)?),
                "cudart" => cudart = Some(value.one_of(&Cudart::NAMES)?),
                "compress" => is_compressed = value.boolean()?,
                _ => {
                    return Err(value.unknown_key(
                        "in [[bundle]]",
                        &[&["kernels", "format", "name", "compress", "cudart"]],
                    ));
                }
            }
        }
        let flaw = match (format, &name) {
            (None, _) => "this [[bundle]] must say its `format`: hip, fatbin, archive or shared",
            (Some(BundleFormat::Archive), None) => "an archive needs a `name`",
            (Some(BundleFormat::Archive), _) if is_compressed => {
                "a linker cannot read an archive with `compress`"
            }
            (Some(BundleFormat::Shared), None) => "a shared library needs a `name`",
            (Some(BundleFormat::Shared), _) if is_compressed => {
                "a loader cannot read a shared library with `compress`"
            }
            (Some(format), _) if cudart.is_some() && !format.is_library() => {
                "only an archive or a shared library links `cudart`"
            }
            (Some(BundleFormat::Hip | BundleFormat::Fatbin), Some(_)) => {
                "only an archive or a shared library takes a `name`; other bundles are named after their kernels"
            }
            (Some(format), _) => {
                return Ok(Self { kernels, format, name, is_compressed, cudart, place: table.place.clone() });
            }
        };
        Err(table.error(flaw))
    }
}

fn library_name(value: &Value) -> Result<String> {
    let name = value.string()?;
    let is_plain = name.chars().all(|char| char.is_alphanumeric() || "_-.+".contains(char));
    if is_plain && (1..=200).contains(&name.len()) {
        Ok(name)
    } else {
        Err(value.expected("a library's name: letters, digits and _ - . +"))
    }
}
