//! A package's `index.json`. It holds no time and no path of a checkout, so equal builds give equal indexes.

use std::collections::BTreeMap;
use std::path::Path;

use kernelfan_model::AnyError;
use kernelfan_model::file_start::read_json;
use serde::{Deserialize, Serialize};

use crate::report::provenance::{BundleRecipe, Provenance};
use crate::report::read_versioned;
use crate::{Argument, CodeVersions, Error, Function, Result, VariantValue};

pub(crate) const INDEX: &str = "index.json";
pub(super) const VERSION: u32 = 1;

/// What a package says that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Index {
    /// The version of the format.
    pub version: u32,
    /// The outputs, by kernel and path.
    pub units: Vec<IndexedUnit>,
    /// The bundles, by path.
    pub bundles: Vec<IndexedBundle>,
    /// The C header, if the package has one.
    pub header: Option<File>,
    /// The static runtime libraries that its archives need, if the manifest has `prebuilt`.
    #[serde(default)]
    pub runtime: Vec<File>,
    #[serde(default)]
    pub(crate) provenance: Vec<Provenance>,
}

/// One kernel's code for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct IndexedUnit {
    /// The kernel's name.
    pub kernel: String,
    /// The [name](crate::Language::name) of its language.
    pub language: String,
    /// The target, as the user named it.
    pub target: String,
    /// The compiler's name for the target.
    pub arch: String,
    /// The code.
    #[serde(flatten)]
    pub file: File,
    /// What compiled it.
    pub toolchain: Compiler,
    /// The words of its commands, without the folders that differ between machines.
    pub flags: Vec<String>,
    /// See [`Unit::inputs`](crate::Unit::inputs).
    pub inputs: BTreeMap<String, String>,
    /// See [`Unit::system_inputs`](crate::Unit::system_inputs).
    pub system_inputs: String,
    /// See [`Unit::variant`](crate::Unit::variant).
    #[serde(default)]
    pub variant: BTreeMap<String, VariantValue>,
    /// The other processors that the code runs on.
    #[serde(default)]
    pub covers: Vec<String>,
    /// Its target's place in the kernel's list. If several outputs suit a GPU equally, the last is taken.
    #[serde(default)]
    pub position: u32,
    /// See [`Unit::versions`](crate::Unit::versions).
    #[serde(flatten)]
    pub versions: CodeVersions,
    /// Its entry points.
    #[serde(default)]
    pub functions: Vec<IndexedFunction>,
}

/// What a host has to know to launch a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct IndexedFunction {
    /// The demangled name.
    pub name: String,
    /// The name to ask a driver for.
    pub symbol: String,
    /// See [`Function::arguments`](crate::Function::arguments).
    pub arguments: Option<Vec<Argument>>,
    /// The work-group size that it requires, if it requires one.
    pub workgroup: Option<[u32; 3]>,
    /// The most threads that a work-group may have.
    pub max_threads: Option<u32>,
}

impl From<&Function> for IndexedFunction {
    fn from(function: &Function) -> Self {
        let Function { name, symbol, arguments, workgroup, max_threads, .. } = function.clone();
        Self { name, symbol, arguments, workgroup, max_threads }
    }
}

/// One file with code for several targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct IndexedBundle {
    /// Its kernel's name, or the archive's.
    pub kernel: String,
    /// `hip`, `fatbin` or `archive`.
    pub format: String,
    /// The archs that it holds code for.
    pub archs: Vec<String>,
    /// The bundle.
    #[serde(flatten)]
    pub file: File,
    /// See [`Bundle::link_libraries`](crate::Bundle::link_libraries).
    #[serde(default)]
    pub link_libraries: Vec<String>,
    #[serde(default)]
    pub(crate) recipe: Option<BundleRecipe>,
}

/// A compiler, without its place on any one machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Compiler {
    /// Such as `clang` or `nvcc`.
    pub name: String,
    /// The version that it reports.
    pub version: String,
}

/// A file in a package.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct File {
    /// Its path from the package's top, with `/` between folders.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its BLAKE3 digest, in hexadecimal.
    pub blake3: String,
    /// Its SHA-256 digest, in hexadecimal.
    pub sha256: String,
}

impl Index {
    /// Reads the index of a package that is a folder. It does not check the files.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join(INDEX);
        let read = || Self::parse(&read_json(&path)?);
        read().map_err(|error| Error::of_file("read", &path, error))
    }

    pub(crate) fn parse(json: &[u8]) -> Result<Self, AnyError> {
        read_versioned(json, VERSION)
    }

    /// Every file that it lists. Targets that share a file list it once each.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        let units = self.units.iter().map(|unit| &unit.file);
        units.chain(self.bundles.iter().map(|bundle| &bundle.file)).chain(&self.header).chain(&self.runtime)
    }
}
