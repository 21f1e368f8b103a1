//! Expands `[[kernel]]` entries into kernels, one for each file and variant, and names them.

use std::path::Path;
use std::sync::Arc;

use kernelfan_compile::CompileOptions;
use kernelfan_model::Located;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sources::Sources;
use super::variants::{self, Variant};
use crate::manifest::{Settings, Variants};
use crate::{Error, Kernel, Language, Result, Vendor};

const LONGEST_NAME: usize = 200;

/// One source file with one set of defines.
#[derive(Debug)]
pub(crate) struct PlannedKernel {
    pub(crate) name: String,
    pub(crate) stem: String,
    /// Its own source, then those linked to it.
    pub(crate) sources: Arc<[String]>,
    /// There is at least one. No two support the same vendor.
    pub(crate) languages: Arc<[Language]>,
    pub(crate) variant: Variant,
    /// Its entry's position in the manifest.
    pub(crate) entry: usize,
}

impl PlannedKernel {
    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.name, &self.stem]
    }

    pub(crate) fn reaches(&self, vendor: Vendor) -> bool {
        self.language_for(vendor).reaches(vendor)
    }

    /// The language that supports `vendor`, or else the first.
    pub(super) fn language_for(&self, vendor: Vendor) -> Language {
        *self.languages.iter().find(|language| language.reaches(vendor)).unwrap_or(&self.languages[0])
    }

    /// Its host object, from the out-dir. With several languages there is one for each.
    pub(super) fn object_file(&self, options: &CompileOptions) -> String {
        let extension = options.host_format().object_extension();
        match self.languages.len() {
            1 => format!("{}{extension}", self.name),
            _ => format!("{}.{}{extension}", self.name, options.language.name()),
        }
    }

    pub(super) fn has_cxx(&self, language: Language) -> bool {
        language == Language::OpenMp && !self.sources.iter().all(|source| source.ends_with(".c"))
    }

    pub(super) fn has_variant(&self, selector: &[Variants]) -> bool {
        let has = |(key, values): &(String, Vec<String>)| {
            self.variant.iter().any(|(own, value)| own == key && values.contains(value))
        };
        selector.iter().any(|table| table.iter().all(has))
    }
}

/// An entry whose files are known, and whose variants are not yet expanded.
pub(super) struct EntryFiles<'a> {
    pub(super) entry: &'a Kernel,
    pub(super) files: Vec<String>,
    linked: Vec<String>,
    /// The variants that `where` selects, if it is set. Only then must they be expanded in order to be counted.
    picked: Option<Vec<Variant>>,
}

impl<'a> EntryFiles<'a> {
    pub(super) fn new(entry: &'a Kernel, top: &Settings, sources: &mut Sources) -> Result<Self> {
        let mut find = |patterns: &[Located<String>]| -> Result<Vec<String>> {
            let mut files =
                patterns.iter().map(|pattern| sources.find(pattern)).collect::<Result<Vec<_>>>()?.concat();
            let mut seen = FxHashSet::default();
            files.retain(|file| seen.insert(file.clone()));
            Ok(files)
        };
        let (mut files, linked) = (find(&entry.sources)?, find(&entry.link)?);
        let excluded: FxHashSet<_> = find(&entry.exclude)?.into_iter().collect();
        files.retain(|file| !excluded.contains(file));
        if files.is_empty() {
            return Err(entry.sources[0].error("`exclude` leaves none of these files"));
        }
        let picked = (!entry.conditions.is_empty()).then(|| variants::of(entry, top)).transpose()?;
        Ok(Self { entry, files, linked, picked })
    }

    /// How many kernels it makes at most, worked out without making them.
    pub(super) fn count(&self) -> u64 {
        let size = |table: &Variants| {
            table.iter().fold(1u64, |size, (_, values)| size.saturating_mul(values.len() as u64))
        };
        let all = || self.entry.variants.iter().map(size).fold(0, u64::saturating_add).max(1);
        self.picked
            .as_ref()
            .map_or_else(all, |picked| picked.len() as u64)
            .saturating_mul(self.files.len() as u64)
    }

    pub(super) fn expand(&self, position: usize, kernels: &mut Vec<Arc<PlannedKernel>>) -> Result<()> {
        // A manifest cannot have such a table, but code can.
        if let Some((name, _)) = self.entry.variants.iter().flatten().find(|(_, values)| values.is_empty()) {
            return Err(self.entry.sources[0].error(format!("`{name}` in `variants` is an empty list")));
        }
        self.check_languages()?;
        let variants =
            self.picked.clone().map_or_else(|| variants::of(self.entry, &Settings::default()), Ok)?;
        for file in &self.files {
            let stem = Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
            let languages: Arc<[_]> = match &self.entry.languages[..] {
                [] => [self.language_of(file)?].into(),
                listed => listed.into(),
            };
            let sources: Arc<[_]> = [file]
                .into_iter()
                .chain(self.linked.iter().filter(|other| *other != file))
                .cloned()
                .collect();
            for variant in &variants {
                let (name, stem, sources) = (self.name(&stem, variant)?, stem.to_string(), sources.clone());
                kernels.push(Arc::new(PlannedKernel {
                    name,
                    stem,
                    sources,
                    languages: languages.clone(),
                    variant: variant.clone(),
                    entry: position,
                }));
            }
        }
        Ok(())
    }

    fn check_languages(&self) -> Result<()> {
        let languages = &self.entry.languages;
        for (position, one) in languages.iter().enumerate() {
            let overlaps =
                |other: &&Language| one.row().vendors.iter().any(|(vendor, _)| other.reaches(*vendor));
            if let Some(other) = languages[..position].iter().find(overlaps) {
                let error = self.entry.sources[0].error(format!(
                    "`language` lists {} and {}, which build for the same GPUs",
                    other.name(),
                    one.name()
                ));
                return Err(error.with_hint("list one language for each vendor, as in [\"cuda\", \"hip\"]"));
            }
        }
        Ok(())
    }

    fn language_of(&self, file: &str) -> Result<Language> {
        let extension = Path::new(file).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Language::all().find(|language| language.extensions().contains(&&*extension)).ok_or_else(|| {
            let hint = format!(
                "set `language`, or --language, to {}",
                Language::listed(Language::all().map(Language::name), "or")
            );
            self.entry.sources[0]
                .error(format!("cannot tell the language of {file} from its extension"))
                .with_hint(hint)
        })
    }

    fn name(&self, stem: &str, variant: &[(String, String)]) -> Result<String> {
        let name = match &self.entry.name {
            Some(template) => fill(template, stem, variant)?,
            None => {
                variant.iter().fold(stem.to_owned(), |name, (key, value)| format!("{name}-{key}_{value}"))
            }
        };
        let flaw = if name.contains(['/', '\\']) || matches!(name.as_str(), "." | "..") {
            "would leave its folder in the out-dir"
        } else if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            "must be 1 to 200 bytes of printable text"
        } else if let Some(flaw) = kernelfan_engine::os::file_name_error(&name) {
            flaw
        } else {
            return Ok(name);
        };
        Err(self
            .naming()
            .error(format!("the kernel name `{}` {flaw}", name.escape_debug()))
            .with_hint("set `name` to a plain file name"))
    }

    fn naming(&self) -> &Located<String> {
        self.entry.name.as_ref().unwrap_or(&self.entry.sources[0])
    }
}

/// Two names that differ only in case are one file on Windows and macOS.
pub(super) fn check_distinct(kernels: &[Arc<PlannedKernel>], entries: &[EntryFiles]) -> Result<()> {
    let mut seen = FxHashMap::with_capacity_and_hasher(kernels.len(), Default::default());
    for kernel in kernels {
        let Some(first) = seen.insert(kernel.name.to_lowercase(), kernel) else { continue };
        let clash = if first.name == kernel.name {
            format!("two kernels are named `{}`", kernel.name)
        } else {
            format!("the kernel names `{}` and `{}` differ only in case", first.name, kernel.name)
        };
        let error = entries[kernel.entry]
            .naming()
            .error(format!("{clash}, from {} and {}", first.sources[0], kernel.sources[0]));
        return Err(
            error.with_hint("give one another `name`; in a template, use {stem} and every variant key")
        );
    }
    Ok(())
}

fn fill(template: &Located<String>, stem: &str, variant: &[(String, String)]) -> Result<String, Error> {
    let (mut name, mut rest) = (String::new(), template.value.as_str());
    while let Some((before, after)) = rest.split_once('{') {
        let (key, after) = after.split_once('}').ok_or_else(|| template.error("this `{` is never closed"))?;
        let known =
            || variant.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([("stem", stem)]);
        let (_, value) = known().find(|(known, _)| *known == key).ok_or_else(|| {
            template
                .error(format!("`{{{key}}}` is neither {{stem}} nor a key of the variant"))
                .suggesting(key, known().map(|(key, _)| key))
        })?;
        name.extend([before, value]);
        rest = after;
    }
    Ok(name + rest)
}
