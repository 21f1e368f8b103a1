//! Builds of the languages' samples, which show what this machine's toolchains can do.

use std::path::Path;

use anyhow::Result;
use kernelfan::{Build, Kernel, Language};

use crate::args::GlobalOptions;

/// A build in `folder`, with the project's toolchains, of one sample for each language and target in `wanted`.
/// Its units come in the same order.
pub(crate) fn build_of<'a>(
    options: &GlobalOptions,
    folder: &Path,
    wanted: impl Iterator<Item = (Language, &'a str)>,
) -> Result<Build> {
    let source = |language: Language| folder.join("trial").with_extension(language.sample().extension);
    Language::all().try_for_each(|language| std::fs::write(source(language), language.sample().text))?;
    let (mut manifest, mut targets) = (options.manifest_or_empty()?.toolchains_only(), Vec::new());
    for (position, (language, target)) in wanted.enumerate() {
        let kernel = Kernel::new(source(language)).name(&position.to_string()).language(language);
        manifest = manifest.kernel(kernel.targets([target]));
        targets.push(target);
    }
    // The targets are named in the call too, because otherwise KERNELFAN_TARGETS would filter them.
    Ok(targets.into_iter().fold(options.base_build(manifest).out_dir(folder.join("out")), Build::target))
}
