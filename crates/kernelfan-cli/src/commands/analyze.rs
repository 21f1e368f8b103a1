//! `kernelfan analyze`: each function's figures on each target, the worst first.

use std::collections::BTreeSet;

use anyhow::Result;
use kernelfan::internal::short_names;
use kernelfan::{Baseline, Comparison, Disassembler, Regression, Unit};
use serde_json::json;

use super::ranking::{MIX_NAMES, Row};
use super::{figure_table, ranking};
use crate::args::{AnalyzeArgs, GlobalOptions, Ranking};
use crate::exit::ExitStatus;
use crate::files::destination::{Content, Destination};
use crate::render::figures::{cell, drivers_note};
use crate::render::table::{Format, Table};
use crate::render::terminal;
use crate::render::terminal::{counted, say};
use crate::runner;

/// The columns of AMD's Radeon GPU Analyzer, so that scripts written for it work, and then our own.
const CSV_COLUMNS: &str = "DEVICE,SCRATCH_MEM,THREADS_PER_WORKGROUP,WAVEFRONT_SIZE,AVAILABLE_LDS_BYTES,USED_LDS_BYTES,\
    AVAILABLE_SGPRs,USED_SGPRs,SGPR_SPILLS,AVAILABLE_VGPRs,USED_VGPRs,VGPR_SPILLS,CL_WORKGROUP_X_DIMENSION,\
    CL_WORKGROUP_Y_DIMENSION,CL_WORKGROUP_Z_DIMENSION,ISA_SIZE,kernel,function,occupancy,fewer-registers,fewer-sgprs,fewer-shared";

pub(crate) fn run(options: &GlobalOptions, args: &AnalyzeArgs) -> Result<ExitStatus> {
    let baseline = args.baseline.as_deref().map(Baseline::load).transpose()?;
    let saved = args.save_baseline.as_deref();
    let saved = saved.map(|path| Destination { flag: "--save-baseline", path, content: Content::Baseline });
    let mut project = options.project(&args.build)?;
    // A baseline holds the figures of the code that is shipped, and only such figures can be compared with it.
    if saved.is_some() || baseline.is_some() {
        project = project.incremental(false);
    }
    let report = runner::build_as_step(options, &args.build, &project, saved)?;
    if report.is_interrupted() {
        return Ok(ExitStatus::Interrupted);
    }
    let mut is_sound = report.is_success();
    let is_database =
        |file: &std::path::PathBuf| file.extension().is_some_and(|extension| extension == "json");
    if options.manifest_file().is_none()
        && baseline.is_none()
        && saved.is_none()
        && args.build.files.iter().any(is_database)
    {
        terminal::print_stderr(
            "note: no budget is checked, as there is no targets.toml here or above; --manifest-path names one",
        );
    }
    if let Some(baseline) = baseline {
        let comparison = baseline.compare(&report, &args.tolerance);
        print_comparison(&comparison, options.format)?;
        if comparison.compared_figures == 0 {
            terminal::print_stderr(
                "error: the baseline has no figure of any function in this build, so nothing was compared\n  \
                 hint: select the kernels and targets that it was saved for, or add these with --save-baseline",
            );
        }
        is_sound &= comparison.is_success();
    } else if args.save_baseline.is_none() {
        print(report.units(), &args.ranking, &Disassembler::new(&project)?, options.format)?;
    }
    if let Some(note) = drivers_note(report.units().iter().flat_map(Unit::functions)) {
        terminal::print_stderr(&note);
    }
    let missing: BTreeSet<_> = report
        .units()
        .iter()
        .filter_map(|unit| Some((unit.target().arch(), unit.missing_figures()?)))
        .collect();
    missing.iter().for_each(|(arch, why)| {
        terminal::print_stderr(&format!("note: there are no figures for {arch}: {why}"))
    });
    let functions =
        report.units().iter().filter_map(|unit| Some((unit.target().arch(), unit.functions().first()?)));
    let missing =
        functions.filter_map(|(arch, function)| Some((arch, function.missing_occupancy.as_deref()?)));
    for (arch, why) in BTreeSet::from_iter(missing) {
        terminal::print_stderr(&format!("note: there is no occupancy for {arch}: {why}"));
    }
    if let Some(saved @ Destination { path, .. }) = saved {
        saved.check_after(&report)?;
        let rows = Baseline::save(path, &report)?.row_count();
        terminal::print_stderr(&format!("Wrote {} to {}", counted(rows, "row"), path.display()));
    }
    Ok(ExitStatus::of(is_sound))
}

fn print_comparison(
    Comparison { compared, new, regressions, .. }: &Comparison,
    format: Format,
) -> Result<()> {
    if format == Format::Json {
        return terminal::print_json(
            &json!({ "version": 1, "compared": compared, "new": new, "regressions": regressions }),
        );
    }
    let mut table = Table::new(&["kernel", "function", "target", "figure", "baseline", "now"]);
    let names = short_names(regressions.iter().map(|regression| &*regression.function));
    for Regression { kernel, function, target, figure, baseline, now, .. } in regressions.iter().cloned() {
        let function = if format == Format::Human { names[&*function].clone() } else { function };
        table.push([kernel, function, target, figure.name().into(), baseline.to_string(), now.to_string()]);
    }
    let summary = format!("{} against the baseline", counted(regressions.len(), "regression"));
    let scope = format!("({compared} compared, {new} new)");
    if format == Format::Markdown {
        say!("**{summary}** {scope}\n");
    }
    if format == Format::Csv || !regressions.is_empty() {
        table.print(format);
    }
    if format == Format::Human {
        say!("{summary} {scope}.");
    }
    Ok(())
}

fn print(units: &[Unit], ranking: &Ranking, disassembler: &Disassembler, format: Format) -> Result<()> {
    let mut rows = ranking::rows(units, ranking, disassembler)?;
    if matches!(format, Format::Human | Format::Markdown) {
        figure_table::print(rows, ranking, disassembler, format);
        return Ok(());
    }
    ranking::add_mixes(&mut rows, disassembler);
    match format {
        Format::Json => {
            let entry = |Row { unit, function, variant, mix }: &Row| {
                let mut entry = json!({ "kernel": unit.kernel(), "target": unit.target().name(), "arch": unit.target().arch() });
                let serde_json::Value::Object(figures) = json!(function) else {
                    unreachable!("a struct is an object")
                };
                figures.into_iter().for_each(|(key, value)| entry[key] = value);
                (entry["variant"], entry["mix"]) = (json!(variant), json!(mix));
                entry
            };
            terminal::print_json(
                &json!({ "version": 1, "functions": rows.iter().map(entry).collect::<Vec<_>>() }),
            )?;
        }
        _ => csv(&rows).print(format),
    }
    Ok(())
}

fn csv(rows: &[Row]) -> Table {
    let keys: BTreeSet<_> = rows.iter().flat_map(|row| row.variant.keys().map(String::as_str)).collect();
    let mut table =
        Table::new(&CSV_COLUMNS.split(',').chain(MIX_NAMES).chain(keys.iter().copied()).collect::<Vec<_>>());
    for Row { unit, function, variant, mix } in rows {
        let [x, y, z] = function.workgroup.map_or([None; 3], |size| size.map(Some));
        let numbers = [
            [function.scratch, function.max_threads, function.wavefront_size],
            [function.available_shared, function.shared, function.available_sgprs],
            [function.sgprs, function.sgpr_spills, function.available_registers],
            [function.registers, function.vgpr_spills.or(function.spills), x],
            [y, z, function.code_size],
        ];
        let counts = (0..MIX_NAMES.len()).map(|position| mix.map(|mix| mix.counts()[position].1));
        let ours =
            [function.occupancy, function.fewer_registers, function.fewer_sgprs, function.fewer_shared];
        let ours = [unit.kernel().into(), function.name.clone()]
            .into_iter()
            .chain(ours.into_iter().chain(counts).map(cell));
        let ours =
            ours.chain(keys.iter().map(|key| variant.get(*key).map(ToString::to_string).unwrap_or_default()));
        table.push(
            [unit.target().name().into()]
                .into_iter()
                .chain(numbers.concat().into_iter().map(cell))
                .chain(ours),
        );
    }
    table
}
