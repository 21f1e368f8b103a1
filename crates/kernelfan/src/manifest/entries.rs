//! The manifest's tables: `[[kernel]]`, `[[override]]` and `[toolchains.NAME]`.

use std::path::Path;
use std::sync::Arc;

use kernelfan_model::{Language, Located, NameSelector, Place, ToolKind, ToolchainEntry, check_macro_name};

use super::settings::Settings;
use super::value::Value;
use crate::Result;

/// Each key with its values, in the order of the keys.
pub(crate) type Variants = Vec<(String, Vec<String>)>;

/// A `[[kernel]]` entry made in code, for [`Manifest::kernel`](crate::Manifest::kernel).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Kernel {
    pub(crate) sources: Vec<Located<String>>,
    pub(crate) exclude: Vec<Located<String>>,
    pub(crate) name: Option<Located<String>>,
    /// Without any, each file's extension tells.
    pub(crate) languages: Vec<Language>,
    pub(crate) targets: Option<Vec<Located<String>>>,
    pub(crate) link: Vec<Located<String>>,
    /// The kernels are the union of these tables.
    pub(crate) variants: Vec<Variants>,
    /// What a variant has to meet, from `where`.
    pub(crate) conditions: Vec<Located<String>>,
    pub(crate) settings: Settings,
    pub(crate) place: Option<Place>,
}

impl Kernel {
    const KEYS: &[&str] = &["source", "exclude", "name", "language", "targets", "link", "variants", "where"];

    /// A kernel for each file that `source` names: a path or a glob, from the manifest's folder.
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self { sources: vec![Located::unplaced(source.as_ref().to_string_lossy())], ..Self::default() }
    }

    pub(super) fn read(table: &Value) -> Result<Self> {
        let mut kernel = Self { place: Some(table.place.clone()), ..Self::default() };
        for value in table.entries()? {
            match value.key {
                "source" => kernel.sources = value.paths()?,
                "exclude" => kernel.exclude = value.paths()?,
                "name" => kernel.name = Some(value.located()?),
                "language" => kernel.languages = read_languages(&value)?,
                "targets" => kernel.targets = Some(non_empty(&value, value.target_names()?)?),
                "link" => kernel.link = value.paths()?,
                "variants" => {
                    kernel.variants =
                        non_empty(&value, value.items())?.iter().map(read_variants).collect::<Result<_>>()?
                }
                "where" => kernel.conditions = value.all_located()?,
                _ if kernel.settings.read(&value)? => {}
                _ => return Err(unknown_in_table(&value, "[[kernel]]", &[Self::KEYS, Settings::KEYS])),
            }
        }
        if kernel.sources.is_empty() {
            Err(table.error("this [[kernel]] has no `source`"))
        } else {
            Ok(kernel)
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Override {
    pub(crate) targets: Vec<Located<String>>,
    /// Matched against the oldest arch that the kernel is built for.
    pub(crate) lowest_arch: Vec<Located<String>>,
    pub(crate) kernels: Vec<Located<String>>,
    pub(crate) languages: Vec<Language>,
    pub(crate) variants: Option<Located<Vec<Variants>>>,
    pub(crate) settings: Settings,
}

impl Override {
    const KEYS: &[&str] = &["targets", "lowest-arch", "kernels", "languages", "variants", "functions"];

    pub(super) fn read(table: &Value) -> Result<Self> {
        let (mut entry, mut functions, mut sets_only_budget) = (Self::default(), None, true);
        for value in table.entries()? {
            let items = || non_empty(&value, value.items());
            match value.key {
                "targets" => entry.targets = non_empty(&value, value.target_names()?)?,
                "lowest-arch" => entry.lowest_arch = non_empty(&value, value.all_located()?)?,
                "kernels" => entry.kernels = non_empty(&value, value.all_located()?)?,
                "languages" => entry.languages = read_languages(&value)?,
                "variants" => {
                    entry.variants =
                        Some(value.locate(items()?.iter().map(read_variants).collect::<Result<_>>()?))
                }
                "functions" => functions = Some(value),
                key if entry.settings.read(&value)? => sets_only_budget &= key == "budget",
                _ => return Err(unknown_in_table(&value, "[[override]]", &[Self::KEYS, Settings::KEYS])),
            }
        }
        if let Some(functions) = functions {
            let Some(budget) = entry.settings.budgets.first_mut().filter(|_| sets_only_budget) else {
                return Err(
                    functions.key_error("`functions` needs an override that sets `budget` and nothing else")
                );
            };
            if budget.file_size.is_some() {
                return Err(functions
                    .key_error("`file-size` is a limit on a whole output, so it takes no `functions`"));
            }
            Arc::make_mut(budget).functions =
                Some(NameSelector::new(&non_empty(&functions, functions.all_located()?)?)?);
        }
        Ok(entry)
    }
}

pub(super) fn read_toolchain(table: &Value) -> Result<ToolchainEntry> {
    let implied = ToolKind::named(table.key);
    let (mut kind, mut path, mut device_libs) = (implied, None, None);
    let (mut host_compiler, mut env) = (None, Vec::new());
    for value in table.entries()? {
        match value.key {
            "kind" => {
                kind = Some(value.one_of(&ToolKind::NAMES)?);
                if implied.is_some() && kind != implied {
                    return Err(
                        value.error(format!("the toolchain named `{0}` is always of kind {0}", table.key))
                    );
                }
            }
            "path" => path = Some(value.path()?.value),
            "device-libs" => device_libs = Some(value.path()?.value),
            "host-compiler" => host_compiler = Some(value.path()?),
            "env" => env = value.items().iter().map(variable_name).collect::<Result<_>>()?,
            _ => {
                return Err(value.unknown_key(
                    "in a toolchain",
                    &[&["kind", "path", "device-libs", "host-compiler", "env"]],
                ));
            }
        }
    }
    let kind = kind.ok_or_else(|| {
        let error = table.key_error(format!(
            "the toolchain `{}` must say its `kind`: clang, nvcc, ocloc or gcc",
            table.key
        ));
        error.suggesting(table.key, ToolKind::NAMES.map(|(name, _)| name))
    })?;
    if let Some(host_compiler) = host_compiler.as_ref().filter(|_| kind != ToolKind::Nvcc) {
        return Err(host_compiler.error("only a toolchain of kind nvcc has a `host-compiler`"));
    }
    Ok(ToolchainEntry { name: table.key.into(), kind, path, device_libs, host_compiler, env })
}

fn read_languages(value: &Value) -> Result<Vec<Language>> {
    non_empty(value, value.items())?.iter().map(|item| item.one_of(&Language::names())).collect()
}

pub(super) fn variable_name(value: &Value) -> Result<String> {
    let name = value.string()?;
    if name.is_empty() || name.contains(['=', ' ', '$', '*']) {
        return Err(value.expected("a list of variables' names, such as [\"NIX_CFLAGS_COMPILE\"]"));
    }
    Ok(name)
}

fn read_variants(table: &Value) -> Result<Variants> {
    let mut variants = Variants::new();
    for key in table.entries()? {
        check_macro_name(key.key).map_err(|message| key.key_error(message))?;
        let word = |item: &Value| {
            item.raw.as_bool().map_or_else(|| item.word(), |is_set| Ok(u8::from(is_set).to_string()))
        };
        variants
            .push((key.key.into(), non_empty(&key, key.items())?.iter().map(word).collect::<Result<_>>()?));
    }
    variants.sort();
    Ok(variants)
}

pub(super) fn non_empty<T>(value: &Value, items: Vec<T>) -> Result<Vec<T>> {
    if items.is_empty() { Err(value.error(format!("`{}` is an empty list", value.key))) } else { Ok(items) }
}

pub(super) fn unknown_in_table(value: &Value, table: &str, keys: &[&[&str]]) -> crate::Error {
    let error = value.unknown_key(&format!("in {table}"), keys);
    if super::Manifest::KEYS.contains(&value.key) {
        return error.with_hint("this key belongs at the top of the file, before the first table");
    }
    error
}
