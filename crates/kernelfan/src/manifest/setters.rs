//! Sets in code each key that a `[[kernel]]` can have in the manifest.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kernelfan_inspect::{Budget, Figure};
use kernelfan_model::{Cudart, Emit, Language, Located};

use super::Kernel;

/// The values of `opt-level`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum OptLevel {
    /// `-O0`.
    O0 = b'0',
    /// `-O1`.
    O1 = b'1',
    /// `-O2`.
    O2 = b'2',
    /// `-O3`.
    O3 = b'3',
    /// `-Os`.
    Os = b's',
    /// `-Oz`.
    Oz = b'z',
}

/// The values of `code-object-version`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodeObjectVersion {
    /// Version 4.
    V4 = 4,
    /// Version 5.
    V5 = 5,
    /// Version 6.
    V6 = 6,
}

impl Kernel {
    /// Names it, in place of the file's stem.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(Located::unplaced(name));
        self
    }

    /// Sets the language, in place of what the extension says.
    pub fn language(self, language: Language) -> Self {
        self.languages([language])
    }

    /// Builds it for each target in whichever of these languages supports that target, as with CUDA and HIP.
    pub fn languages(mut self, languages: impl IntoIterator<Item = Language>) -> Self {
        self.languages = languages.into_iter().collect();
        self
    }

    /// Builds it for these targets, in place of the manifest's.
    pub fn targets(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.targets = Some(names.into_iter().map(Located::unplaced).collect());
        self
    }

    /// Defines a macro for it.
    pub fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.settings.define(name, Some(format!("={value}")));
        self
    }

    /// Keeps only the variants for which this [`Condition`](kernelfan_inspect::Condition) holds, as `where` does.
    pub fn variants_where(mut self, condition: &str) -> Self {
        self.conditions.push(Located::unplaced(condition));
        self
    }

    /// Gives a shader figures for each of these values of a specialisation constant, which is a name or an id.
    pub fn specialize(mut self, constant: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.settings.specialize(constant, values.into_iter().map(|value| value.to_string()).collect());
        self
    }

    /// Leaves out the variants that do not compile or that break their budget, in place of failing.
    pub fn drop_failed(mut self, is_on: bool) -> Self {
        self.settings.drop_failed = Some(is_on);
        self
    }

    /// Limits the bytes of each of its outputs.
    pub fn file_size_budget(mut self, bytes: u64) -> Self {
        self.budget_table().file_size = Some(bytes);
        self
    }

    /// Picks the form of CUDA's runtime that a library of its host objects links.
    pub fn cudart(mut self, cudart: Cudart) -> Self {
        self.settings.cudart = Some(cudart);
        self
    }

    /// Lets archs whose preprocessed text is equal be assembled from the oldest one's PTX.
    pub fn share_ptx(mut self, is_on: bool) -> Self {
        self.settings.share_ptx = Some(is_on);
        self
    }

    /// Lets each arch's device code see only itself in `__CUDA_ARCH_LIST__`.
    pub fn own_arch_list(mut self, is_on: bool) -> Self {
        self.settings.own_arch_list = Some(is_on);
        self
    }

    /// Passes one more argument to its compiler.
    pub fn flag(mut self, flag: &str) -> Self {
        self.settings.flags.push(flag.into());
        self
    }

    /// Adds another path or glob to its sources.
    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.push(Located::unplaced(text_of(source)));
        self
    }

    /// Leaves out the sources that this path or glob names.
    pub fn exclude(mut self, pattern: impl AsRef<Path>) -> Self {
        self.exclude.push(Located::unplaced(text_of(pattern)));
        self
    }

    /// Compiles the sources that this path or glob names too, and links them into it.
    pub fn link(mut self, source: impl AsRef<Path>) -> Self {
        self.link.push(Located::unplaced(text_of(source)));
        self
    }

    /// Defines a macro for it without a value, as `NAME = true` does.
    pub fn define_flag(mut self, name: &str) -> Self {
        self.settings.define(name, Some(String::new()));
        self
    }

    /// Removes a macro that the manifest's top level defines, as `NAME = false` does.
    pub fn undefine(mut self, name: &str) -> Self {
        self.settings.define(name, None);
        self
    }

    /// Adds a header folder.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.settings.include.push(text_of(folder));
        self
    }

    /// Sets the version of the language, such as `CL2.0` or `c++20`.
    pub fn std(mut self, version: &str) -> Self {
        self.settings.std = Some(version.into());
        self
    }

    /// Sets how much the compiler optimizes.
    pub fn opt_level(mut self, level: OptLevel) -> Self {
        self.settings.opt_level = Some(char::from(level as u8));
        self
    }

    /// Sets whether the output has debug information.
    pub fn debug(mut self, is_on: bool) -> Self {
        self.settings.debug = Some(is_on);
        self
    }

    /// Sets whether functions that no entry point calls are left out.
    pub fn strip_unused(mut self, is_on: bool) -> Self {
        self.settings.strip_unused = Some(is_on);
        self
    }

    /// Sets whether sources are compiled in parts, as with [`Build::incremental`](crate::Build::incremental).
    pub fn incremental(mut self, is_on: bool) -> Self {
        self.settings.incremental = Some(is_on);
        self
    }

    /// Sets the version of AMD's code object format.
    pub fn code_object_version(mut self, version: CodeObjectVersion) -> Self {
        self.settings.code_object_version = Some(version as u8);
        self
    }

    /// Builds it with the toolchain of this name or kind.
    pub fn toolchain(mut self, name: &str) -> Self {
        self.settings.toolchain = Some(Located::unplaced(name));
        self
    }

    /// Sets what its output is.
    pub fn emit(mut self, emit: Emit) -> Self {
        self.settings.emit = Some(Located { value: emit, place: None });
        self
    }

    /// Ends a compiler that runs longer than this.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = Some(limit);
        self
    }

    /// Reserves this many bytes for each of its jobs, in place of what the job took last time.
    pub fn job_memory(mut self, bytes: u64) -> Self {
        self.settings.job_memory = Some(bytes);
        self
    }

    /// Sets whether it is skipped, and does not fail, where no toolchain can build it.
    pub fn optional(mut self, is_on: bool) -> Self {
        self.settings.optional = Some(is_on);
        self
    }

    /// Sets whether it is left out of the build.
    pub fn skip(mut self, is_on: bool) -> Self {
        self.settings.skip = Some(is_on);
        self
    }

    /// Fails it if a function's figure is above `limit`, or for [`Figure::Occupancy`] below it.
    pub fn budget(mut self, figure: Figure, limit: u32) -> Self {
        self.budget_table().limits.push((figure, limit));
        self
    }

    /// All limits go into one table, as in a manifest, since a table that limits no figure of any unit fails.
    fn budget_table(&mut self) -> &mut Budget {
        let budgets = &mut self.settings.budgets;
        budgets.resize_with(1, Arc::default);
        Arc::make_mut(&mut budgets[0])
    }

    /// Adds a table of `variants`: a kernel for each combination of these macros' values.
    pub fn variants<'a>(
        mut self,
        table: impl IntoIterator<Item = (&'a str, impl IntoIterator<Item = impl Display>)>,
    ) -> Self {
        let table = table
            .into_iter()
            .map(|(name, values)| (name.into(), values.into_iter().map(|value| value.to_string()).collect()));
        // The macros are kept in the order of their names, as those from a manifest are.
        self.variants.push(table.collect::<BTreeMap<_, _>>().into_iter().collect());
        self
    }
}

fn text_of(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Manifest;

    #[test]
    fn setters_give_what_the_manifest_gives() {
        let toml = r#"[[kernel]]
            source = "k.cl"
            variants = { B = [1, 2], A = [3] }
            defines = { ON = true, OFF = false }
            include = "inc"
            std = "CL2.0"
            opt-level = "s"
            debug = true
            strip-unused = false
            code-object-version = 5
            timeout = "90s"
            job-memory = "1kB"
            optional = true
            skip = false
            budget = { min-occupancy = 4 }"#;
        let mut read = Manifest::new(".").amend(toml).unwrap().kernels.remove(0);
        read.budget_table().place = None;
        let set = Kernel::new("k.cl")
            .variants([("B", vec![1, 2]), ("A", vec![3])])
            .define_flag("ON")
            .undefine("OFF")
            .include("inc")
            .std("CL2.0")
            .opt_level(OptLevel::Os)
            .debug(true)
            .strip_unused(false)
            .code_object_version(CodeObjectVersion::V5)
            .timeout(Duration::from_secs(90))
            .job_memory(1000)
            .optional(true)
            .skip(false)
            .budget(Figure::Occupancy, 4);
        assert_eq!(format!("{:?}", set.settings), format!("{:?}", read.settings));
        assert_eq!(set.variants, read.variants);
    }
}
