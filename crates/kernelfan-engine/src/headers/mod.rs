//! Works out which files a compile of a C-family source depends on: those it read, and every path where a file was
//! looked for and not found. It implements the rules of `#include`, and parses no command line.

mod dependencies;
pub(crate) mod depfile;
mod directives;
// Its seeds come from Linux's compilers and headers.
#[cfg(all(test, target_os = "linux"))]
mod fuzz;
mod lexer;
mod macros;
mod pasting;
mod scans;
mod walk;

use std::sync::Arc;

pub(crate) use dependencies::Dependencies;
pub(crate) use scans::Scans;
use serde::{Deserialize, Serialize};
pub(crate) use walk::{Listed, Walk};

/// What a compiler adds to every source that it is given with certain options.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SearchPath {
    /// Folders that only `#include "…"` searches, in order.
    pub quoted: Vec<String>,
    /// Folders that every `#include` searches, in order, also those that do not exist.
    pub angled: Vec<String>,
    /// Where those absolute folders lead that have a link in their path. GCC names a system header by its real path.
    pub real_folders: Vec<String>,
    /// The order is not known for sure, so every folder counts.
    pub is_unordered: bool,
    /// A header in quotes is also looked for beside each file further up the chain of includes.
    pub searches_all_includers: bool,
    /// The preprocessor is GCC's. It looks for precompiled headers, and under `#pragma once` treats files with equal
    /// content and mtime as the same file.
    pub is_gcc: bool,
    /// The `-D` and `-include` options, written as directives.
    pub preamble: String,
}

/// How to find out which headers one job reads.
#[derive(Clone, Debug)]
pub struct Headers {
    /// The file that is compiled, unless there is only the preamble.
    pub source: Option<String>,
    /// Sources that earlier jobs wrote, whose includes count as well.
    pub generated: Vec<crate::Blob>,
    /// Where its includes are looked for.
    pub search: Arc<SearchPath>,
    /// Further `-D` options, written as directives.
    pub defines: String,
    /// Files in the scratch folder that list what was read. Without them, every `#include` counts.
    pub depfiles: Vec<String>,
    /// Whether the compiler takes the date from `SOURCE_DATE_EPOCH`.
    pub obeys_epoch: bool,
}
