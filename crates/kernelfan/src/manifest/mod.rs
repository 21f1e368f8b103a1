//! What `targets.toml` says, checked for form. It looks at no source file or compiler.

mod bundles;
mod entries;
mod generate;
mod remote;
mod setters;
mod settings;
mod value;
mod variables;

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use bundles::BundleEntry;
pub use entries::Kernel;
pub(crate) use entries::{Override, Variants};
pub use generate::Generate;
use kernelfan_model::{Located, ToolchainEntry};
pub use setters::{CodeObjectVersion, OptLevel};
pub(crate) use settings::Settings;
use value::Value;

use crate::{Error, Result, Target};

const FILE_NAME: &str = "targets.toml";
const MOST_BYTES: u64 = 16 << 20;

/// A project: its targets, kernels and settings. Load one, or start from nothing, and add to it in code.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Manifest {
    pub(crate) folder: PathBuf,
    pub(crate) path: Option<PathBuf>,
    /// The text of the file at `path`.
    pub(crate) text: Arc<str>,
    pub(crate) targets: Vec<Located<String>>,
    /// The variables that may replace `targets`.
    pub(crate) targets_env: Vec<String>,
    pub(crate) out_dir: Option<String>,
    pub(crate) cache_dir: Option<String>,
    pub(crate) cache_size: Option<u64>,
    /// The folders of the packages that `embed` may use.
    pub(crate) prebuilt: Vec<String>,
    pub(crate) settings: Settings,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) steps: Vec<Generate>,
    pub(crate) overrides: Vec<Override>,
    pub(crate) toolchains: Vec<ToolchainEntry>,
    pub(crate) bundles: Vec<BundleEntry>,
    pub(crate) remote: remote::RemoteEntry,
    pub(crate) variables: variables::Variables,
}

impl Manifest {
    const KEYS: &[&str] = &[
        "version",
        "targets",
        "targets-env",
        "out-dir",
        "cache-dir",
        "cache-size",
        "prebuilt",
        "kernel",
        "generate",
        "override",
        "toolchains",
        "bundle",
        "remote",
    ];

    /// An empty manifest, whose relative paths start at `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }

    /// Reads the manifest at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |error| Error::io("read", path, &error);
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_string(&mut text))
            .map_err(unreadable)?;
        if text.len() as u64 > MOST_BYTES {
            return Err(Error::new(format!("{} is past the limit of 16 MiB for a manifest", path.display())));
        }
        let absolute = std::path::absolute(path).map_err(unreadable)?;
        let folder = absolute.parent().unwrap_or(&absolute).into();
        Self { folder, path: Some(absolute), text: text.as_str().into(), ..Self::default() }
            .read(path.into(), &text)
    }

    /// The path of the `targets.toml` in `folder`, or else in the nearest folder above it.
    pub fn find(folder: impl AsRef<Path>) -> Option<PathBuf> {
        let folder = std::path::absolute(folder).ok()?;
        folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())
    }

    /// Adds more TOML, which may use every key. Lists append, except `targets`; other values replace.
    pub fn amend(self, toml: &str) -> Result<Self> {
        self.read("<amendment>".into(), toml)
    }

    /// Replaces the top-level list of targets.
    pub fn targets(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.targets = names.into_iter().map(Located::unplaced).collect();
        self
    }

    /// Adds a `[[kernel]]`.
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.kernels.push(kernel);
        self
    }

    /// Adds a `[[generate]]`.
    pub fn generate(mut self, step: Generate) -> Self {
        self.steps.push(step);
        self
    }

    /// Defines a macro for all kernels.
    pub fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.settings.define(name, Some(format!("={value}")));
        self
    }

    /// Adds a header folder for all kernels.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.settings.include.push(folder.as_ref().to_string_lossy().into_owned());
        self
    }

    /// A manifest with this one's toolchains and cache, and no targets, kernels or settings.
    #[doc(hidden)]
    pub fn toolchains_only(&self) -> Self {
        let Self { folder, cache_dir, cache_size, toolchains, .. } = self.clone();
        Self { folder, cache_dir, cache_size, toolchains, ..Self::default() }
    }

    /// Where its relative paths start, and compilers run.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The first variable of `targets-env` that names any target, and its value.
    pub(crate) fn installers_targets(&self) -> Option<(&str, String)> {
        self.targets_env.iter().find_map(|name| {
            let list = std::env::var_os(name)?.to_string_lossy().into_owned();
            (!Target::split(&list).is_empty()).then_some((name.as_str(), list))
        })
    }

    fn read(mut self, path: PathBuf, text: &str) -> Result<Self> {
        let (folder, variables) = (self.folder.clone(), RefCell::new(self.variables.clone()));
        value::document(path, text, &folder, &variables, |value| self.read_entry(&value))?;
        Ok(Self { variables: variables.into_inner(), ..self })
    }

    fn read_entry(&mut self, value: &Value) -> Result<()> {
        match value.key {
            "version" => {
                let hint = "this release reads version 1; a later manifest needs a later kernelfan";
                value.one_of(&[("1", ())]).map_err(|error| error.with_hint(hint))?;
            }
            "targets" => self.targets = value.target_names()?,
            "targets-env" => self.targets_env.extend(read_all(value, variable_name)?),
            "out-dir" => self.out_dir = Some(value.path()?.value),
            "cache-dir" => self.cache_dir = Some(value.path()?.value),
            "cache-size" => self.cache_size = Some(value.size()?),
            "prebuilt" => self.prebuilt.extend(value.paths()?.into_iter().map(|path| path.value)),
            "kernel" => self.kernels.extend(read_all(value, Kernel::read)?),
            "generate" => self.steps.extend(read_all(value, Generate::read)?),
            "override" => self.overrides.extend(read_all(value, Override::read)?),
            "bundle" => self.bundles.extend(read_all(value, BundleEntry::read)?),
            "remote" => self.remote.read(value)?,
            "toolchains" => {
                for table in value.entries()? {
                    self.toolchains.retain(|known| known.name != table.key);
                    self.toolchains.push(entries::read_toolchain(&table)?);
                }
            }
            _ if self.settings.read(value)? => {}
            _ => return Err(value.unknown_key("at the top level", &[Self::KEYS, Settings::KEYS])),
        }
        Ok(())
    }
}

fn variable_name(value: &Value) -> Result<String> {
    let name = value.string()?;
    let is_name = !name.is_empty() && name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
    if is_name { Ok(name) } else { Err(value.expected("names of variables, such as \"CUDA_COMPUTE_CAP\"")) }
}

fn read_all<T>(value: &Value, read: fn(&Value) -> Result<T>) -> Result<Vec<T>> {
    value.items().iter().map(read).collect()
}
