//! Turns the names that people type into targets.

use std::sync::Arc;

use crate::catalog::{Gpu, Vendor, fold};
use crate::{Error, Result, catalog};

// The module that `embed` generates has the same text.
include!("lookup.rs");

/// What `all` is where there is no nvcc to ask: the archs of CUDA 13.0.
const CUDA_13_ARCHS: [u32; 12] = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121];
/// The names whose meaning depends on this machine.
const MACHINE_NAMES: [&str; 3] = ["native", "all", "all-major"];

/// What this machine's compilers list. They are asked only about the names that the catalog cannot resolve.
pub trait Compilers {
    /// The vendor whose compiler lists `processor`.
    fn vendor_listing(&self, processor: &str) -> Option<Vendor>;
    /// The processors of the CUDA toolkit that comes first, if there is one.
    fn nvidia_processors(&self) -> Option<Vec<String>>;
}

/// No compilers.
impl Compilers for () {
    fn vendor_listing(&self, _: &str) -> Option<Vendor> {
        None
    }

    fn nvidia_processors(&self) -> Option<Vec<String>> {
        None
    }
}

pub type ListedBy<'a> = &'a dyn Compilers;

/// The compiler's name for a GPU: `gfx90a:xnack+`, `sm_90a`, `compute_90`, `dg2`, `spirv64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Arch {
    pub vendor: Vendor,
    pub id: Arc<str>,
}

impl Arch {
    /// Without features or suffix, and for PTX the real arch: `gfx90a`, `sm_90`.
    pub fn processor(&self) -> String {
        match self.vendor {
            Vendor::Nvidia => format!("sm_{}", self.version().trim_end_matches(['a', 'f'])),
            _ => self.id.split(':').next().unwrap_or_default().into(),
        }
    }

    /// For NVIDIA, what follows `sm_` or `compute_`.
    pub fn version(&self) -> &str {
        self.id.split_once('_').map_or("", |(_, version)| version)
    }

    /// Orders a vendor's archs from old to new. Intel's names have no order.
    pub fn rank(&self) -> Option<(u32, u32, u32)> {
        let processor = self.processor();
        if self.vendor == Vendor::Nvidia {
            return Some((processor.strip_prefix("sm_")?.parse().ok()?, 0, 0));
        }
        let version = processor.strip_prefix("gfx")?;
        if let Some(family) = version.strip_suffix("-generic") {
            let (major, minor) = family.split_once('-').unwrap_or((family, "0"));
            return Some((major.parse().ok()?, minor.parse().ok()?, 0));
        }
        let (major, rest) = version.split_at_checked(version.len().checked_sub(2)?)?;
        let rest = u32::from_str_radix(rest, 16).ok()?;
        Some((major.parse().ok()?, rest / 16, rest % 16))
    }

    /// Why a unit for this arch has no figures, if none ever has.
    pub fn missing_figures(&self) -> Option<&'static str> {
        match self.vendor {
            Vendor::Nvidia if self.is_ptx() => Some("PTX gets its registers only when a driver compiles it"),
            Vendor::Khronos => Some("SPIR-V gets its registers only when a driver compiles it"),
            Vendor::Vulkan => Some("only a driver gives those, so name an AMD target such as gfx1030"),
            _ => None,
        }
    }

    pub fn is_ptx(&self) -> bool {
        self.id.starts_with("compute_")
    }

    /// Each with its sign: `xnack+`.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.id.split(':').skip(1)
    }

    /// The other processors that the catalog says it runs on.
    pub fn covers(&self) -> Vec<&'static str> {
        self.gpu().map(Gpu::covers).unwrap_or_default()
    }

    pub fn gpu(&self) -> Option<&'static Gpu> {
        Gpu::named(&self.processor())
    }
}

/// A GPU as the user names it.
#[derive(Clone, Debug)]
pub struct Target {
    name: String,
    folder: String,
    #[doc(hidden)]
    pub arch: Arch,
    /// It was named as a product or as `native`, and so stands for a GPU and not for one kind of code.
    #[doc(hidden)]
    pub is_gpu: bool,
}

impl Target {
    /// The targets that `name` stands for: several for a group, `8.6+PTX`, `native` or a [list](Self::split).
    /// It asks no compiler, so `all` is what CUDA 13.0 builds.
    pub fn parse(name: &str) -> Result<Vec<Self>> {
        Self::each_in(name, |name| Self::listed(name, &())?.ok_or_else(|| Self::unknown(name)))
    }

    /// As the user typed it; for a member of a group, its arch.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compiler's name for it, with features in canonical order.
    pub fn arch(&self) -> &str {
        &self.arch.id
    }

    /// Its folder in the out-dir. Two targets are the same if this is.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Its vendor.
    pub fn vendor(&self) -> Vendor {
        self.arch.vendor
    }

    /// Its row in the catalog, unless only a compiler knows it.
    #[doc(hidden)]
    pub fn gpu(&self) -> Option<&'static Gpu> {
        Gpu::named(&self.folder).or_else(|| self.arch.gpu())
    }

    /// Whether code for this target runs on the GPU that a driver calls `device`, such as `sm_86` or
    /// `gfx90a:sramecc+:xnack-`.
    pub fn runs_on(&self, device: &str) -> bool {
        fit(self.arch(), &self.arch.covers(), device).is_some()
    }

    /// This NVIDIA target under the same name and in the same folder, with its virtual (PTX) arch.
    #[doc(hidden)]
    pub fn as_ptx(&self) -> Self {
        let id = format!("compute_{}", self.arch.version()).into();
        Self { arch: Arch { vendor: Vendor::Nvidia, id }, ..self.clone() }
    }

    /// Whether code for this target runs on `gpu`, in some mode if `gpu` leaves its features open.
    #[doc(hidden)]
    pub fn serves(&self, gpu: &Self) -> bool {
        let is_open = |feature: &&str| !gpu.arch().contains(feature.trim_end_matches(['+', '-']));
        let features = gpu.arch.features().chain(self.arch.features().filter(is_open));
        let device = features.fold(gpu.arch.processor(), |device, feature| device + ":" + feature);
        self.vendor() == gpu.vendor() && self.runs_on(&device)
    }

    /// Like `parse`, but takes an arch that the catalog lacks if, and only if, a compiler lists it.
    #[doc(hidden)]
    pub fn parse_any(list: &str, listed_by: ListedBy) -> Result<Vec<Self>> {
        Self::each_in(list, |name| {
            let Some(targets) = Self::listed(name, listed_by)? else {
                let id = name.to_lowercase();
                let vendor = is_arch_like(&id).then(|| listed_by.vendor_listing(&id)).flatten();
                return Ok(vec![Self::of_arch(name, vendor.ok_or_else(|| Self::unknown(name))?, &id)]);
            };
            let is_known = |target: &&Self| {
                target.gpu().is_some()
                    || listed_by.vendor_listing(&target.arch.processor()) == Some(target.vendor())
            };
            match targets.iter().find(|target| !is_known(target)) {
                Some(target) => Err(Self::unknown(target.name())),
                None => Ok(targets),
            }
        })
    }

    /// What PyTorch means by a name such as `Ampere`.
    #[doc(hidden)]
    pub fn of_pytorch(name: &str) -> Option<Vec<Self>> {
        Self::of_others_name(name).filter(|targets| targets[0].vendor() == Vendor::Nvidia)
    }

    /// Whether `text` is one name, even an ambiguous one. No driver or compiler is asked.
    pub(crate) fn is_name(text: &str) -> bool {
        MACHINE_NAMES.iter().any(|name| fold(name) == fold(text))
            || Self::listed(text, &()).map_or(!text.contains(':'), |targets| targets.is_some())
    }

    fn each_in(list: &str, parse: impl Fn(&str) -> Result<Vec<Self>>) -> Result<Vec<Self>> {
        let targets = Self::split(list).into_iter().map(parse).collect::<Result<Vec<_>>>()?.concat();
        if targets.is_empty() { Err(Self::unknown(list)) } else { Ok(targets) }
    }

    pub(crate) fn unknown(name: &str) -> Error {
        let error = Error::new(format!("unknown target `{name}`"));
        if name.starts_with(['<', '>', '!']) || name.contains('*') {
            return error
                .with_hint("ranges, globs and `!` are for the `targets` of a [[kernel]] or an [[override]]");
        }
        let (typed, spelling) = (catalog::ProductName::new(name), vendor_by_spelling(name));
        let fits = |vendor: Vendor| typed.fits(vendor) && spelling.is_none_or(|spelt| spelt == vendor);
        let gpus = || Gpu::all().iter().filter(|gpu| fits(gpu.vendor()));
        let groups = catalog::groups().filter_map(|(group, members)| {
            members.filter_map(Gpu::named).any(|gpu| fits(gpu.vendor())).then_some(group)
        });
        let others = catalog::others_names().filter(|(_, vendor, _)| fits(*vendor)).map(|(name, ..)| name);
        let models = gpus().flat_map(Gpu::products).map(|product| {
            let brands = ["Radeon Instinct ", "Radeon ", "Instinct ", "GeForce ", "Tesla "];
            brands.iter().find_map(|brand| product.strip_prefix(brand)).unwrap_or(product)
        });
        let numbers: Vec<_> =
            gpus().filter_map(|gpu| gpu.name().strip_prefix("sm_")).flat_map(nvidia_spellings).collect();
        let names = gpus().map(Gpu::name).chain(groups).chain(others).chain(models).chain(MACHINE_NAMES);
        let mut names: Vec<&str> = names.collect();
        names.extend(numbers.iter().map(String::as_str));
        // Of equally near names, the one that starts as the typed one does is the likeliest.
        let shared = |other: &str| {
            name.bytes().zip(other.bytes()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
        };
        names.sort_by_key(|other| std::cmp::Reverse(shared(other)));
        error.with_hint("`kernelfan targets` lists the names").suggesting(name, names)
    }

    fn listed(name: &str, compilers: ListedBy) -> Result<Option<Vec<Self>>> {
        let folded = fold(name);
        if let Some((processor, features)) = name.split_once(':') {
            return Ok(Some(vec![Self::with_features(name, processor, features)?]));
        }
        if let Some(gpu) = Gpu::named(name) {
            let folder = gpu.name().to_lowercase().replace(' ', "-");
            return Ok(Some(vec![Self { folder, ..Self::of_arch(name, gpu.vendor(), gpu.arch()) }]));
        }
        if let Some((_, members)) = catalog::groups().find(|(group, _)| fold(group) == folded) {
            return Ok(Some(
                members
                    .filter_map(Gpu::named)
                    .map(|gpu| Self::of_arch(gpu.arch(), gpu.vendor(), gpu.arch()))
                    .collect(),
            ));
        }
        match folded.as_str() {
            "native" => return Self::native().map(Some),
            "all" | "allmajor" => return Ok(Some(Self::all_nvidia(folded == "allmajor", compilers))),
            _ => {}
        }
        if let Some(targets) = Self::of_others_name(name) {
            return Ok(Some(targets));
        }
        if let Some(targets) = Self::nvidia(name, &folded)? {
            return Ok(Some(targets));
        }
        Ok(Self::product(name)?.map(|target| vec![target]))
    }

    #[doc(hidden)]
    pub fn of_arch(name: &str, vendor: Vendor, id: &str) -> Self {
        let arch = Arch { vendor, id: id.into() };
        Self { name: name.into(), folder: id.replace(':', "_"), arch, is_gpu: false }
    }

    fn of_others_name(name: &str) -> Option<Vec<Self>> {
        let folded = fold(name);
        let (_, vendor, archs) = catalog::others_names().find(|(known, ..)| fold(known) == folded)?;
        Some(archs.split(' ').map(|arch| Self::of_arch(arch, vendor, arch)).collect())
    }

    /// As nvcc's `-arch=all` and `-arch=all-major`. Both add the PTX of the last major version, and the oldest arch
    /// counts as a major one.
    fn all_nvidia(only_major: bool, compilers: ListedBy) -> Vec<Self> {
        let listed = compilers.nvidia_processors().unwrap_or_default();
        let mut numbers: Vec<u32> =
            listed.iter().filter_map(|processor| processor.strip_prefix("sm_")?.parse().ok()).collect();
        if numbers.is_empty() {
            numbers = CUDA_13_ARCHS.into();
        }
        numbers.sort_unstable();
        let is_major = |number: &&u32| number.is_multiple_of(10) || **number == numbers[0];
        let cubins = numbers.iter().filter(|number| !only_major || is_major(number));
        let ptx = numbers.iter().rfind(is_major).map(|number| format!("compute_{number}"));
        let ids = cubins.map(|number| format!("sm_{number}")).chain(ptx);
        ids.map(|id| Self::of_arch(&id, Vendor::Nvidia, &id)).collect()
    }

    fn with_features(name: &str, processor: &str, features: &str) -> Result<Self> {
        // Only AMD's processors have features, and their names all start alike.
        let id = processor.trim().to_lowercase();
        let unlisted = (id.starts_with("gfx") && is_arch_like(&id))
            .then(|| vec![Self::of_arch(processor, Vendor::Amd, &id)]);
        let base =
            match &Self::listed(processor, &())?.or(unlisted).ok_or_else(|| Self::unknown(processor))?[..] {
                [base] if base.vendor() == Vendor::Amd => base.clone(),
                _ => {
                    return Err(Error::new(format!(
                        "`{name}`: only a single AMD processor takes features after `:`"
                    )));
                }
            };
        let allowed = base.gpu().map_or(vec!["sramecc", "xnack"], Gpu::features);
        let mut features: Vec<_> = features.split(':').map(|feature| feature.trim().to_lowercase()).collect();
        features.sort();
        for (position, feature) in features.iter().enumerate() {
            let wrong = |why: String| Err(Error::new(format!("`{name}` is no valid target ID: {why}")));
            let Some(bare) = feature.strip_suffix(['+', '-']) else {
                return wrong(format!("`{feature}` must end in + or -"));
            };
            if !allowed.contains(&bare) {
                let has = if allowed.is_empty() {
                    "no features".into()
                } else {
                    format!("only {}", allowed.join(" and "))
                };
                return wrong(format!("`{bare}` is not a feature of {}, which has {has}", base.arch()));
            }
            if features[..position].iter().any(|earlier| earlier.starts_with(bare)) {
                return wrong(format!("it names `{bare}` twice"));
            }
        }
        let folder = format!("{}_{}", base.folder, features.join("_"));
        Ok(Self {
            folder,
            ..Self::of_arch(name, Vendor::Amd, &format!("{}:{}", base.arch(), features.join(":")))
        })
    }

    fn nvidia(name: &str, folded: &str) -> Result<Option<Vec<Self>>> {
        let (rest, with_ptx) = folded.strip_suffix("+ptx").map_or((folded, false), |rest| (rest, true));
        let (kind, rest) = match (rest.strip_suffix("real"), rest.strip_suffix("virtual")) {
            (Some(rest), _) => ("sm", rest),
            (_, Some(rest)) => ("compute", rest),
            _ => (if rest.starts_with("compute") { "compute" } else { "sm" }, rest),
        };
        let version = match (rest.strip_prefix(kind), rest.split_once('.')) {
            _ if kind == "compute" && with_ptx => return Ok(None),
            (Some(version), _) => version.to_owned(),
            (_, Some((major, minor))) if minor.trim_end_matches(['a', 'f']).len() == 1 => {
                format!("{major}{minor}")
            }
            _ if starts_with_capability(rest) => rest.to_owned(),
            _ => return Ok(None),
        };
        let number = version.strip_suffix(['a', 'f']).unwrap_or(&version);
        if !(2..=3).contains(&number.len()) || !number.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(None);
        }
        let suffix = &version[number.len()..];
        if Gpu::named(&format!("sm{number}"))
            .is_some_and(|gpu| !suffix.is_empty() && !gpu.features().contains(&suffix))
        {
            return Err(Error::new(format!(
                "`{name}` is no valid target: sm_{number} has no `{suffix}` form"
            )));
        }
        let target = |kind: &str| {
            let id = format!("{kind}_{version}");
            Self::of_arch(if with_ptx { &id } else { name }, Vendor::Nvidia, &id)
        };
        Ok(Some([kind].into_iter().chain(with_ptx.then_some("compute")).map(target).collect()))
    }

    fn product(name: &str) -> Result<Option<Self>> {
        let gpus = Gpu::sold_as(name);
        let Some(first) = gpus.first() else { return Ok(None) };
        if gpus.iter().all(|gpu| gpu.arch() == first.arch()) {
            return Ok(Some(Self { is_gpu: true, ..Self::of_arch(name, first.vendor(), first.arch()) }));
        }
        let shown = |gpu: &&Gpu| {
            if gpu.is_code_name() { format!("{} ({})", gpu.name(), gpu.arch()) } else { gpu.name().into() }
        };
        let choices = gpus.iter().map(shown).collect::<Vec<_>>().join(", ");
        Err(Error::new(format!("`{name}` was sold with several archs: {choices}"))
            .with_hint("name the ones that you mean"))
    }

    fn native() -> Result<Vec<Self>> {
        let survey = kernelfan_gpu::survey();
        let ids: Vec<_> = survey.devices.iter().filter_map(|device| device.target.as_deref()).collect();
        // Of two drivers' names for one GPU, take the one that has its features.
        let is_vaguer = |id: &str| ids.iter().any(|other| other.starts_with(&format!("{id}:")));
        let targets = ids
            .iter()
            .filter(|id| !is_vaguer(id))
            .map(|id| {
                // A driver may name a GPU that is newer than the catalog. AMD's are recognized by their prefix.
                let amd = || id.starts_with("gfx").then(|| vec![Self::of_arch(id, Vendor::Amd, id)]);
                Self::listed(id, &())?.or_else(amd).ok_or_else(|| Self::unknown(id))
            })
            .collect::<Result<Vec<_>>>()?;
        if targets.is_empty() {
            let error = Error::new(
                "the target `native` needs a GPU, and this machine has none that a driver reports",
            );
            return Err(error.with_hint(
                "`kernelfan devices` shows what the drivers say; any other target builds without a GPU",
            ));
        }
        Ok(targets.into_iter().flatten().map(|target| Self { is_gpu: true, ..target }).collect())
    }
}

/// Whether it starts with a number such as 86 or 120. Other numbers are products, as Radeon 550 is.
fn starts_with_capability(text: &str) -> bool {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    digits == 2 || digits == 3 && text.starts_with('1')
}

/// The vendor in whose style an unknown name is written.
fn vendor_by_spelling(name: &str) -> Option<Vendor> {
    let folded = fold(name);
    let letters = folded.split(|char: char| !char.is_ascii_alphabetic()).next().unwrap_or_default();
    match letters {
        "sm" | "compute" | "rtx" | "gtx" => Some(Vendor::Nvidia),
        "gfx" | "rx" | "mi" => Some(Vendor::Amd),
        "" if starts_with_capability(&folded.replace('.', "")) => Some(Vendor::Nvidia),
        _ => None,
    }
}

/// The ways to write the NVIDIA arch with this number, other than `sm_`.
fn nvidia_spellings(number: &str) -> [String; 6] {
    let (major, minor) = number.split_at(number.len() - 1);
    [
        number.into(),
        format!("{number}-real"),
        format!("{number}-virtual"),
        format!("compute_{number}"),
        format!("{major}.{minor}"),
        format!("{major}.{minor}+PTX"),
    ]
}

fn is_arch_like(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|char| char.is_ascii_alphanumeric() || matches!(char, '-' | '_'))
}

#[cfg(test)]
#[path = "target_tests.rs"]
mod tests;
