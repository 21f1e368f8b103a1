//! Adds up the layers of settings for each unit. Units with the same layers share the result.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kernelfan_compile::CompileOptions;
use kernelfan_inspect::Budget;
use kernelfan_model::{
    Gpu, ListedBy, Located, NameSelector, TargetSelector, ToolKind, check_macro_name, from_root, selects,
};
use rustc_hash::FxHashMap;

use super::generated::Generated;
use super::kernels::PlannedKernel;
use crate::manifest::{Override, Settings};
use crate::{Cudart, Emit, Error, Kernel, Language, Manifest, Result, Target, Vendor};

/// All settings of a unit.
#[derive(Debug)]
pub(crate) struct UnitSettings {
    pub(crate) options: Arc<CompileOptions>,
    /// Each as `NAME` or `NAME=value`.
    pub(crate) defines: Arc<[String]>,
    /// `emit` asks for PTX. That changes the unit's arch, and its compile plan makes device code as for any other.
    pub(crate) wants_ptx: bool,
    pub(crate) cudart: Option<Cudart>,
    pub(crate) timeout: Duration,
    pub(crate) memory: Option<u64>,
    pub(crate) is_optional: bool,
    /// It is a variant that is left out if it does not compile or breaks its budget.
    pub(crate) may_be_dropped: bool,
    pub(crate) is_skipped: bool,
    pub(crate) budgets: Vec<Arc<Budget>>,
}

struct Rule<'a> {
    entry: &'a Override,
    kernels: NameSelector,
    /// The flag is true for a selector with `!`.
    targets: Vec<(bool, TargetSelector)>,
    lowest_arch: Vec<(bool, TargetSelector)>,
}

/// The entry, the address of the variant, the language, whether it links and has C++, the overrides that apply, and
/// the folders that stand for those of its sources.
type Layers = (usize, usize, Language, (bool, bool), Vec<usize>, Vec<String>);

pub(super) struct SettingsResolver<'a> {
    root: &'a Path,
    manifest: &'a Manifest,
    command_line: &'a Settings,
    generated: &'a Generated,
    rules: Vec<Rule<'a>>,
    known: FxHashMap<Layers, Arc<UnitSettings>>,
    options: FxHashMap<CompileOptions, Arc<CompileOptions>>,
}

impl<'a> SettingsResolver<'a> {
    /// Checks every override against the manifest's kernels, and against the targets that are `named` anywhere.
    pub(super) fn new(
        root: &'a Path,
        manifest: &'a Manifest,
        command_line: &'a Settings,
        generated: &'a Generated,
        kernels: &[Arc<PlannedKernel>],
        mut named: Vec<Target>,
        listed_by: ListedBy,
    ) -> Result<Self> {
        let layers = manifest
            .kernels
            .iter()
            .map(|kernel| &kernel.settings)
            .chain(manifest.overrides.iter().map(|entry| &entry.settings));
        for name in layers.chain([&manifest.settings]).filter_map(|settings| settings.toolchain.as_ref()) {
            let known = || {
                manifest
                    .toolchains
                    .iter()
                    .map(|entry| entry.name.as_str())
                    .chain(ToolKind::NAMES.map(|(name, _)| name))
            };
            if !known().any(|known| known == name.value) {
                return Err(name
                    .error(format!("there is no [toolchains.{}]", name.value))
                    .suggesting(&name.value, known()));
            }
        }
        let rules = manifest
            .overrides
            .iter()
            .map(|entry| Rule::new(entry, kernels, &mut named, listed_by))
            .collect::<Result<_>>()?;
        Ok(Self {
            root,
            manifest,
            command_line,
            generated,
            rules,
            known: FxHashMap::default(),
            options: FxHashMap::default(),
        })
    }

    /// The overrides whose selectors, other than `targets` and `languages`, match.
    pub(super) fn rules_for(&self, kernel: &PlannedKernel) -> Vec<usize> {
        self.rules_for_names(kernel, &kernel.names())
    }

    /// The same, for a kernel that goes by these `names`.
    pub(super) fn rules_for_names(&self, kernel: &PlannedKernel, names: &[&str]) -> Vec<usize> {
        let matches = |Rule { entry, kernels, .. }: &Rule| {
            kernels.selects(names)
                && entry.variants.as_ref().is_none_or(|selector| kernel.has_variant(&selector.value))
        };
        (0..self.rules.len()).filter(|&rule| matches(&self.rules[rule])).collect()
    }

    /// For each override, whether its `targets` match.
    pub(super) fn verdicts_on(&self, target: &Target) -> Vec<bool> {
        self.rules.iter().map(|rule| matches(&rule.targets, target)).collect()
    }

    /// Whether this override selects by `lowest-arch`, and so has to wait until it is known which targets are built.
    pub(super) fn needs_lowest_arch(&self, rule: usize) -> bool {
        !self.rules[rule].lowest_arch.is_empty()
    }

    /// Whether this override's `lowest-arch` matches the oldest of those `built` that are of `target`'s vendor.
    pub(super) fn suits_lowest_arch(&self, rule: usize, target: &Target, built: &[&Target]) -> bool {
        let lowest = built
            .iter()
            .filter(|other| other.vendor() == target.vendor())
            .min_by_key(|other| other.arch.rank());
        matches(&self.rules[rule].lowest_arch, lowest.unwrap_or(&target))
    }

    pub(super) fn get(
        &mut self,
        entry: &Kernel,
        kernel: &PlannedKernel,
        vendor: Vendor,
        mut rules: Vec<usize>,
    ) -> Result<Arc<UnitSettings>> {
        let language = kernel.language_for(vendor);
        rules.retain(|&rule| {
            let selector = &self.rules[rule].entry.languages;
            selector.is_empty() || selector.contains(&language)
        });
        let layers = (
            kernel.entry,
            kernel.variant.as_ptr().addr(),
            language,
            (kernel.sources.len() > 1, kernel.has_cxx(language)),
            rules,
            self.generated.folders_beside(&kernel.sources),
        );
        if let Some(settings) = self.known.get(&layers) {
            return Ok(settings.clone());
        }
        let mut settings = self.manifest.settings.clone();
        settings.apply(&entry.settings);
        kernel.variant.iter().for_each(|(key, value)| settings.define(key, Some(format!("={value}"))));
        layers.4.iter().for_each(|&rule| settings.apply(&self.rules[rule].entry.settings));
        settings.apply(self.command_line);
        let include = settings.include.iter().map(|folder| from_root(self.root, Path::new(folder)));
        settings.include = self.generated.search_path(&layers.5, include.collect());
        let settings = Arc::new(self.resolve(settings, kernel, language)?);
        self.known.insert(layers, settings.clone());
        Ok(settings)
    }

    fn resolve(
        &mut self,
        settings: Settings,
        kernel: &PlannedKernel,
        language: Language,
    ) -> Result<UnitSettings> {
        let mut defines = Vec::new();
        for (name, text) in &settings.defines {
            check_macro_name(name).map_err(Error::new)?;
            if text.as_ref().is_some_and(|text| text.contains(['\n', '\r', '\0'])) {
                return Err(Error::new(format!("the value of the define `{name}` must be one line")));
            }
            defines.extend(text.as_ref().map(|text| format!("{name}{text}")));
        }
        let asked = emit(&settings, kernel, language)?;
        let emit = if asked == Emit::Ptx { language.row().emits[0] } else { asked };
        let timeout = settings.timeout();
        let options = CompileOptions {
            language,
            emit,
            shares_ptx: settings.share_ptx.unwrap_or(false),
            has_own_arch_list: emit == Emit::Object && settings.own_arch_list.unwrap_or(false),
            host_target: settings.host_target.filter(|_| emit != Emit::Device),
            specialize: if language.is_shader() { settings.specialize } else { Vec::new() },
            is_linked: kernel.sources.len() > 1,
            has_cxx: kernel.has_cxx(language),
            include: settings.include,
            flags: settings.flags,
            std: settings.std,
            opt_level: settings.opt_level.unwrap_or('3'),
            debug: settings.debug.unwrap_or(false),
            strip_unused: settings.strip_unused.unwrap_or(true),
            incremental: settings.incremental.unwrap_or(false),
            code_object_version: settings.code_object_version,
            toolchain: settings.toolchain.map(|name| name.value),
        };
        Ok(UnitSettings {
            timeout,
            options: self
                .options
                .entry(options)
                .or_insert_with_key(|options| Arc::new(options.clone()))
                .clone(),
            defines: defines.into(),
            wants_ptx: asked == Emit::Ptx,
            cudart: settings.cudart,
            memory: settings.job_memory,
            is_optional: settings.optional.unwrap_or(false),
            may_be_dropped: settings.drop_failed.unwrap_or(false) && !kernel.variant.is_empty(),
            is_skipped: settings.skip.unwrap_or(false),
            budgets: settings.budgets,
        })
    }
}

fn matches(selectors: &[(bool, TargetSelector)], target: &Target) -> bool {
    selects(selectors.iter().map(|(is_negated, selector)| (*is_negated, selector.matches(target))))
}

fn emit(settings: &Settings, kernel: &PlannedKernel, language: Language) -> Result<Emit> {
    let emits = language.row().emits;
    let Some(emit) = &settings.emit else { return Ok(emits[0]) };
    let flaw = match emit.value {
        Emit::Ptx if kernel.reaches(Vendor::Nvidia) => return Ok(Emit::Ptx),
        wanted if !emits.contains(&wanted) => {
            let able = Language::all().filter(|language| language.row().emits.contains(&wanted));
            format!(
                "only {} can have it",
                Language::listed(able.map(|language| language.row().display_name), "and")
            )
        }
        Emit::Object if kernel.sources.len() > 1 => "a host object takes no `link`".into(),
        wanted => return Ok(wanted),
    };
    Err(emit.error(format!("this `emit` does not suit the kernel `{}`: {flaw}", kernel.name)))
}

impl<'a> Rule<'a> {
    fn new(
        entry: &'a Override,
        kernels: &[Arc<PlannedKernel>],
        named: &mut Vec<Target>,
        listed_by: ListedBy,
    ) -> Result<Self> {
        let names = kernel_selector(&entry.kernels, kernels)?;
        if let Some(selector) = entry
            .variants
            .as_ref()
            .filter(|selector| !kernels.iter().any(|kernel| kernel.has_variant(&selector.value)))
        {
            return Err(selector.error("no kernel has these variant values"));
        }
        let mut targets = Vec::new();
        for text in entry.targets.iter().chain(&entry.lowest_arch) {
            let negated = text.value.strip_prefix('!');
            let selector = TargetSelector::parse(negated.unwrap_or(&text.value), listed_by)
                .map_err(|error| error.at(text.place.as_ref()))?;
            match &selector {
                TargetSelector::Targets(list) => named.extend_from_slice(list),
                TargetSelector::Glob(glob) => {
                    let is_used = named.iter().any(|target| selector.matches(target));
                    if !is_used
                        && !Gpu::all().iter().any(|gpu| {
                            let name = gpu.name().to_ascii_lowercase();
                            glob.is_match(&name) || glob.is_match(&name.replace("sm_", "compute_"))
                        })
                    {
                        return Err(text.error(format!("`{}` matches no target", text.value)));
                    }
                }
                TargetSelector::Vendor(_) | TargetSelector::Range(..) => {}
            }
            targets.push((negated.is_some(), selector));
        }
        let lowest_arch = targets.split_off(entry.targets.len());
        Ok(Self { entry, kernels: names, targets, lowest_arch })
    }
}

/// Globs on kernel names and stems, each of which matches some kernel.
pub(super) fn kernel_selector(
    texts: &[Located<String>],
    kernels: &[Arc<PlannedKernel>],
) -> Result<NameSelector> {
    let (names, known) = (NameSelector::new(texts)?, kernels.iter().map(|kernel| kernel.names()));
    match names.unmatched(known.clone()) {
        Some(text) => Err(text
            .error(format!("`{}` matches no kernel", text.value))
            .suggesting(&text.value, known.flatten())),
        None => Ok(names),
    }
}
