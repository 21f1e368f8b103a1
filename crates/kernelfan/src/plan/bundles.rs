//! Works out which units go into each bundle, and refuses those that cannot share one.

use std::sync::Arc;

use kernelfan_model::BundleFormat;
use rustc_hash::FxHashSet;

use super::settings::kernel_selector;
use super::{PlannedKernel, PlannedUnit};
use crate::manifest::BundleEntry;
use crate::{Cudart, Emit, Error, Result, Vendor};

#[derive(Debug)]
pub(crate) struct PlannedBundle {
    /// Its kernel's, or the archive's own.
    pub(crate) name: String,
    pub(crate) format: BundleFormat,
    pub(crate) is_compressed: bool,
    pub(crate) cudart: Cudart,
    /// From the out-dir.
    pub(crate) file: Arc<str>,
    /// As the whole manifest has them, whatever the call asks for. Those of one kernel and arch are neighbours.
    pub(crate) members: Vec<PlannedUnit>,
}

/// `units` are those of the whole manifest. If the call chose its targets, a bundle may have no members.
pub(super) fn plan(
    entries: &[BundleEntry],
    kernels: &[Arc<PlannedKernel>],
    units: &[PlannedUnit],
    may_be_empty: bool,
) -> Result<Vec<Arc<PlannedBundle>>> {
    let (mut bundles, mut files) = (Vec::new(), FxHashSet::default());
    for entry in entries {
        let wrong = |error: Error| error.at(Some(&entry.place));
        let selector = kernel_selector(&entry.kernels, kernels)?;
        let is_member = |unit: &&PlannedUnit| {
            unit.skipped.is_none() && takes(entry.format, unit) && selector.selects(&unit.kernel.names())
        };
        let mut members: Vec<_> = units.iter().filter(is_member).cloned().collect();
        if members.is_empty() && !may_be_empty {
            return Err(wrong(Error::new(format!("this bundle is empty: {}", needs(entry.format)))));
        }
        // The objects of one source define the same symbols, and a linker would silently take the first. So each
        // language gets its own library. The kernels decide that, and not the targets, so that the names stay the same.
        let is_split =
            entry.format.is_library() && members.iter().any(|unit| unit.kernel.languages.len() > 1);
        let part = |unit: &PlannedUnit| is_split.then(|| unit.settings.options.language.name());
        members.sort_by(|a, b| {
            (part(a), &a.kernel.name, &a.target.arch.id).cmp(&(part(b), &b.kernel.name, &b.target.arch.id))
        });
        let is_together = |a: &PlannedUnit, b: &PlannedUnit| {
            if entry.format.is_library() { part(a) == part(b) } else { a.kernel.name == b.kernel.name }
        };
        for members in members.chunk_by(is_together) {
            let mut name = entry.name.as_ref().unwrap_or(&members[0].kernel.name).clone();
            name.extend(part(&members[0]).map(|language| format!("_{language}")));
            if let Some(flaw) = kernelfan_engine::os::file_name_error(&name) {
                return Err(wrong(Error::new(format!("the bundle name `{name}` {flaw}"))));
            }
            let host = members[0].settings.options.host_format();
            let file: Arc<str> = match entry.format {
                BundleFormat::Hip => format!("{name}.hipfb"),
                BundleFormat::Fatbin => format!("{name}.fatbin"),
                BundleFormat::Archive => host.archive(&name),
                BundleFormat::Shared => host.shared_library(&name),
            }
            .into();
            if !files.insert(file.to_lowercase()) {
                return Err(wrong(Error::new(format!("two bundles would be written to {file}"))));
            }
            if !entry.format.is_library() {
                check_together(members).map_err(wrong)?;
            }
            let mut wishes = members.iter().filter_map(|member| member.settings.cudart);
            let cudart = entry.cudart.or(wishes.clone().next()).unwrap_or(Cudart::Static);
            if entry.format.is_library() && entry.cudart.is_none() && wishes.any(|wish| wish != cudart) {
                return Err(wrong(
                    Error::new(format!("the kernels of `{name}` differ in `cudart`"))
                        .with_hint("set `cudart` in this [[bundle]]"),
                ));
            }
            let (format, is_compressed, members) = (entry.format, entry.is_compressed, members.into());
            bundles.push(Arc::new(PlannedBundle { name, format, is_compressed, cudart, file, members }));
        }
    }
    Ok(bundles)
}

fn takes(format: BundleFormat, unit: &PlannedUnit) -> bool {
    !unit.settings.options.language.is_shader()
        && matches!(
            (format, unit.settings.options.emit, unit.target.vendor()),
            (BundleFormat::Hip, Emit::Device, Vendor::Amd)
                | (BundleFormat::Fatbin, Emit::Device, Vendor::Nvidia)
                | (BundleFormat::Archive | BundleFormat::Shared, Emit::Object, _)
        )
}

fn needs(format: BundleFormat) -> &'static str {
    match format {
        BundleFormat::Hip => "none of its kernels has a code object for an AMD target",
        BundleFormat::Fatbin => "none of its kernels has a cubin or PTX",
        BundleFormat::Archive | BundleFormat::Shared => "none of its kernels has `emit = \"object\"`",
    }
}

/// A driver must find one entry at most for its GPU.
fn check_together(members: &[PlannedUnit]) -> Result<()> {
    let features = |unit: &PlannedUnit| -> Vec<String> {
        unit.target.arch.features().map(|feature| feature.trim_end_matches(['+', '-']).into()).collect()
    };
    for (position, one) in members.iter().enumerate() {
        for other in members[..position]
            .iter()
            .filter(|other| other.target.arch.processor() == one.target.arch.processor())
        {
            let differ = (&one.settings.options, &one.settings.defines)
                != (&other.settings.options, &other.settings.defines);
            let (why, hint) = if features(one) != features(other) {
                (
                    "the target IDs of one processor must all name the same features",
                    "give each feature on both, or on neither",
                )
            } else if one.target.arch == other.target.arch && differ {
                (
                    "they are one arch, but their settings differ",
                    "select the arch in the override, and not a code name",
                )
            } else if is_family_twin(one, other) || is_family_twin(other, one) {
                (
                    "a driver takes their cubins for one arch's",
                    "keep the one with the suffix `f`, which runs wherever the other does",
                )
            } else {
                continue;
            };
            let (kernel, one, other) = (&one.kernel.name, one.target.name(), other.target.name());
            return Err(Error::new(format!("{other} and {one} cannot share a bundle of `{kernel}`: {why}"))
                .with_hint(hint));
        }
    }
    Ok(())
}

/// Whether these are like `sm_100f` and `sm_100`. nvcc refuses such a pair, and fatbinary does not.
fn is_family_twin(family: &PlannedUnit, plain: &PlannedUnit) -> bool {
    !plain.target.arch.is_ptx() && family.target.arch.id.strip_suffix('f') == Some(&plain.target.arch.id)
}
