//! `kernelfan targets`.

use anyhow::Result;
use kernelfan::internal::{Gpu, Trial};
use kernelfan::{Language, Target, Vendor};
use serde_json::json;

use super::samples;
use crate::args::GlobalOptions;
use crate::exit::ExitStatus;
use crate::render::table::{Format, Table};
use crate::render::terminal;

/// How many products a row names when the whole catalog is listed. A row that is asked for by name shows all.
const PRODUCTS_SHOWN: usize = 2;

pub(crate) fn run(options: &GlobalOptions, names: &[String]) -> Result<ExitStatus> {
    let names: Vec<_> = names.iter().chain(&options.targets).flat_map(|list| Target::split(list)).collect();
    let targets = select(&names)?;
    let mut archs: Vec<_> = targets.iter().map(|target| (target.arch(), target.vendor())).collect();
    archs.sort_by_key(|(arch, _)| *arch);
    archs.dedup();
    let folder = kernelfan_engine::os::TemporaryFolder::new_in(&std::env::temp_dir())?;
    let trials = archs
        .iter()
        .flat_map(|(arch, vendor)| languages(*vendor).into_iter().map(|language| (language, *arch)));
    let report = samples::build_of(options, folder.path(), trials)?.explain()?;

    let mut table =
        Table::new(&["name", "arch", "generation", "wavefront", "features", "builds here", "products"]);
    let mut entries = Vec::new();
    for target in &targets {
        let units = || report.units().iter().filter(|unit| unit.target().arch() == target.arch());
        let builds: Vec<_> =
            units().filter(|unit| unit.toolchain().is_some()).map(|unit| unit.language().name()).collect();
        let gpu = target.gpu();
        let (generation, sizes) =
            (gpu.map(Gpu::generation), gpu.map(Gpu::wavefront_sizes).unwrap_or_default());
        let [features, mut products, covers] =
            [Gpu::features, Gpu::products, Gpu::covers].map(|list| gpu.map(list).unwrap_or_default());
        entries.push(json!({
            "name": target.name(), "arch": target.arch(), "vendor": target.vendor().name(), "generation": generation,
            "wavefront-sizes": sizes, "features": features, "covers": covers, "products": products,
            "supported": !builds.is_empty(), "languages": builds, "problem": units().find_map(|unit| unit.problem()),
        }));
        if options.format == Format::Human && names.is_empty() && products.len() > PRODUCTS_SHOWN {
            products.truncate(PRODUCTS_SHOWN);
            products.push("…");
        }
        let sizes: Vec<_> = sizes.iter().map(u32::to_string).collect();
        let builds = if builds.is_empty() { "no".into() } else { builds.join(" ") };
        let (name, arch, generation) =
            (target.name().into(), target.arch().into(), generation.unwrap_or_default().into());
        table.push([
            name,
            arch,
            generation,
            sizes.join(" "),
            features.join(" "),
            builds,
            products.join("; "),
        ]);
    }
    if options.format == Format::Json {
        terminal::print_json(&entries)?
    } else {
        if options.format == Format::Human {
            table.remove_empty();
            table.remove_to_fit(&["features", "wavefront", "generation"]);
        }
        table.print(options.format)
    }
    if options.format == Format::Human && table.has("features") {
        terminal::print_wrapped(
            "\nxnack is retrying after a page fault, and sramecc is error correction. Choose them as in gfx90a:xnack+.",
        );
    }
    if options.format == Format::Human && names.is_empty() {
        terminal::print_wrapped(&format!(
            "\nGroups: {}\nAs other tools write them: 86, 86-real, 89-virtual, all, all-major, 8.6+PTX, gfx110X",
            Gpu::groups().join(", ")
        ));
    }
    Ok(ExitStatus::Success)
}

fn select(names: &[&str]) -> Result<Vec<Target>> {
    let of_catalog = |vendor: Option<&str>| -> Vec<_> {
        Gpu::all()
            .iter()
            .filter(|gpu| vendor.is_none_or(|vendor| vendor.eq_ignore_ascii_case(gpu.vendor().name())))
            .map(Gpu::name)
            .collect()
    };
    let expanded = names
        .iter()
        .flat_map(|name| Some(of_catalog(Some(name))).filter(|all| !all.is_empty()).unwrap_or(vec![name]));
    let names: Vec<_> = if names.is_empty() { of_catalog(None) } else { expanded.collect() };
    Ok(names.into_iter().map(Target::parse).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The languages that can be built for `vendor`, in the order in which `doctor` lists them.
fn languages(vendor: Vendor) -> Vec<Language> {
    let is_for_vendor =
        |trial: &Trial| Target::parse(trial.target).is_ok_and(|targets| targets[0].vendor() == vendor);
    let mut languages: Vec<_> =
        Trial::all().into_iter().filter(is_for_vendor).map(|trial| trial.language).collect();
    languages.dedup();
    languages
}
