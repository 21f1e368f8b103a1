//! `init --from`.

use std::path::Path;

use kernelfan_analysis::database::manifest_text::manifest_text;

use crate::{Manifest, Result};

impl Manifest {
    /// The text of a manifest, for `folder`, that compiles the CUDA and HIP sources of a `compile_commands.json` with
    /// their options. It fails if a manifest cannot express a compile. Compilers and folders outside the project are
    /// written as environment variables, which are returned with the values that they need on this machine.
    #[doc(hidden)]
    pub fn text_from_compile_commands(
        database: impl AsRef<Path>,
        folder: impl AsRef<Path>,
    ) -> Result<(String, Vec<(String, String)>)> {
        manifest_text(database.as_ref(), folder.as_ref())
    }
}
