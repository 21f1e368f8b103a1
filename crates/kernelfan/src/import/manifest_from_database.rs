//! `init --from`.

use std::path::Path;

use kernelfan_analysis::database::manifest_text::manifest_text;

use crate::{Manifest, Result};

impl Manifest {
    /// The text of a manifest, for `folder`, that compiles the CUDA and HIP sources of a `compile_commands.json` with
    /// their options. Sources with equal options share a `[[kernel]]`. It fails if a manifest cannot express a compile.
    pub fn text_from_compile_commands(
        database: impl AsRef<Path>,
        folder: impl AsRef<Path>,
    ) -> Result<String> {
        Ok(Self::text_and_variables_from_compile_commands(database, folder)?.0)
    }

    /// The same, with the environment variables that stand for compilers and folders outside the project, and the
    /// values that they need on this machine.
    pub fn text_and_variables_from_compile_commands(
        database: impl AsRef<Path>,
        folder: impl AsRef<Path>,
    ) -> Result<(String, Vec<(String, String)>)> {
        manifest_text(database.as_ref(), folder.as_ref())
    }
}
