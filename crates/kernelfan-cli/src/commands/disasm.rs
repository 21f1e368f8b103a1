//! `kernelfan disasm`: the code of one unit, where its registers go, or how two differ.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use kernelfan::internal::is_named;
use kernelfan::{Build, Disassembler, Report, Unit};
use kernelfan_engine::Cache;
use kernelfan_engine::os::TemporaryFolder;
use serde_json::json;
use similar::TextDiff;

use crate::args::{BuildArgs, DisasmArgs, GlobalOptions};
use crate::exit::ExitStatus;
use crate::files::destination::{Content, Destination};
use crate::files::saved_code;
use crate::render::table::Format;
use crate::render::terminal::{BAD, GOOD};
use crate::render::{graph, live, terminal};
use crate::runner;

/// What one of the names on the command line resolves to.
struct Subject {
    /// This build uses the project's own out-dir.
    project: Build,
    report: Report,
    /// The build goes to a folder of its own, because the real outputs should not get line tables.
    _out_dir: TemporaryFolder,
}

pub(crate) fn run(options: &GlobalOptions, args: &DisasmArgs) -> Result<ExitStatus> {
    let wants_json = options.format == Format::Json;
    ensure!(!wants_json || args.live, "only --live has JSON");
    let saved = args.save_code.as_deref().map(|path| Destination {
        flag: "--save-code",
        path,
        content: Content::DeviceCode,
    });
    let drawn = args.cfg.as_deref().map(|path| Destination { flag: "--cfg", path, content: Content::Graph });
    let mut subjects = Vec::new();
    for name in [&args.name].into_iter().chain(&args.other) {
        let subject = Subject::new(options, args, name, saved.or(drawn))?;
        let is_lacking = |unit: &Unit| unit.status().is_failure() && unit.output().is_none();
        if subject.report.is_interrupted() || subject.report.units().iter().any(is_lacking) {
            return Ok(ExitStatus::of_build(&subject.report));
        }
        subjects.push(subject);
    }
    let units =
        subjects.iter().map(|subject| subject.units(options, args)).collect::<Result<Vec<_>>>()?.concat();
    let Subject { project, report, .. } = &subjects[0];
    ensure!(units.len() >= subjects.len(), "`{}` is skipped for this target", args.name);
    ensure!(units.len() <= 2, "name one target with -t, to compare two kernels");
    let disassembler = Disassembler::new(project)?.with_source(args.source);
    let disassembler = args.function.iter().fold(disassembler, Disassembler::function);
    let text = |unit: &Unit| if args.ir { disassembler.intermediate(unit) } else { disassembler.list(unit) };
    match (&units[..], saved.or(drawn)) {
        ([_, _], Some(file)) => bail!("{} takes one target", file.flag),
        ([_, _], None) if args.last_edit => bail!("--last-edit takes one target"),
        (_, Some(file)) if saved.is_some() => {
            let cache = project.cache_location().ok().filter(|_| !options.no_cache);
            saved_code::write(
                file,
                report,
                &units[0].device_code()?,
                cache.map(|(folder, _)| Cache::new(&folder)),
            )?
        }
        _ if args.live || drawn.is_some() => {
            print_live(args, &units, &disassembler, drawn.map(|file| (file, report)), wants_json)?
        }
        ([unit], _) if args.last_edit => {
            print_diff([("before", text(&project.before_last_edit(unit)?)?), ("after", text(unit)?)])
        }
        ([one, other], _) => {
            let name = |unit: &Unit, name: &String| {
                if args.other.is_some() { name.clone() } else { unit.target().name().into() }
            };
            print_diff([
                (&name(one, &args.name), text(one)?),
                (&name(other, args.other.as_ref().unwrap_or(&args.name)), text(other)?),
            ])
        }
        _ => terminal::print_data(&text(units[0])?),
    }
    Ok(ExitStatus::Success)
}

impl Subject {
    fn new(options: &GlobalOptions, args: &DisasmArgs, name: &str, own: Option<Destination>) -> Result<Self> {
        let is_ready_made = Build::is_ready_made(name.as_ref());
        let is_file = is_ready_made || Path::new(name).is_file() && name.contains('.');
        let mut call = BuildArgs::default();
        call.files.extend(is_file.then(|| name.into()));
        options.check_call(&call)?;
        let overrides = [
            (true, "drop-failed = false"),
            (args.source || args.live || args.cfg.is_some(), "debug = true"),
            (args.ir, "languages = 'hip'\nemit = 'device'"),
            (args.ir, "targets = 'nvidia'\nlanguages = ['cuda', 'opencl']\nemit = 'ptx'"),
        ];
        let overrides: String = overrides
            .iter()
            .filter(|(is_on, _)| *is_on)
            .map(|(_, keys)| format!("[[override]]\n{keys}\n"))
            .collect();
        let mut project = options.selection(options.manifest_or_empty()?.amend(&overrides)?, &call);
        project = if is_file { project } else { project.kernel(name) };
        project = if args.ir { project.incremental(false) } else { project };
        let out_dir = TemporaryFolder::new_in(&std::env::temp_dir())?;
        let apart = project.clone().out_dir(out_dir.path());
        if !is_ready_made {
            let planned = apart.explain()?;
            check_few(
                &Vec::from_iter(planned.units().iter().filter(|unit| unit.toolchain().is_some())),
                name,
                2,
            )?;
        }
        Ok(Self { report: runner::build_as_step(options, &call, &apart, own)?, project, _out_dir: out_dir })
    }

    /// A file with built code may have many kernels and archs, which the other arguments narrow down.
    fn units(&self, options: &GlobalOptions, args: &DisasmArgs) -> Result<Vec<&Unit>> {
        let mut units: Vec<_> = self.report.units().iter().filter(|unit| unit.output().is_some()).collect();
        if !units.first().is_some_and(|unit| unit.is_ready_made()) {
            return Ok(units);
        }
        let has_function = |unit: &Unit| {
            unit.functions()
                .iter()
                .any(|function| args.function.as_ref().is_none_or(|name| is_named(function, name)))
        };
        let is_wanted_form = |unit: &Unit| {
            !options.targets.is_empty() || unit.target().arch().starts_with("compute_") == args.ir
        };
        for is_preferred in [&has_function as &dyn Fn(&Unit) -> bool, &is_wanted_form] {
            if units.iter().any(|unit| is_preferred(unit)) {
                units.retain(|unit| is_preferred(unit));
            }
        }
        check_few(&units, &args.name, if options.targets.is_empty() { 1 } else { 2 }).map(|()| units)
    }
}

fn check_few(units: &[&Unit], name: &str, most: usize) -> Result<()> {
    let names = |name: fn(&Unit) -> &str| {
        Vec::from_iter(units.iter().map(|unit| name(unit)).collect::<BTreeSet<_>>())
    };
    let (kernels, targets) = (names(Unit::kernel), names(|unit| unit.target().name()));
    ensure!(kernels.len() <= 1, "`{name}` is several kernels: {}", terminal::abridged(&kernels));
    ensure!(
        units.len() <= most,
        "name one target with -t, or two for a diff: {}",
        terminal::abridged(&targets)
    );
    Ok(())
}

fn print_live(
    args: &DisasmArgs,
    units: &[&Unit],
    disassembler: &Disassembler,
    drawn: Option<(Destination, &Report)>,
    wants_json: bool,
) -> Result<()> {
    let listed =
        units.iter().map(|unit| Ok((*unit, disassembler.functions(unit)?))).collect::<Result<Vec<_>>>()?;
    if let Some((file, report)) = drawn {
        let [listing] = &listed[0].1[..] else {
            let names: Vec<_> = listed[0].1.iter().map(|listing| listing.name.as_str()).collect();
            bail!("--cfg draws one function, so name it with --function: {}", terminal::abridged(&names));
        };
        let is_dot = file
            .path
            .extension()
            .is_some_and(|extension| ["dot", "gv"].iter().any(|own| extension.eq_ignore_ascii_case(own)));
        file.write_text(report, &if is_dot { graph::dot(listing) } else { graph::svg(listing) })?;
        terminal::print_stderr(&format!(
            "Wrote {} to {}",
            terminal::counted(listing.blocks.len(), "block"),
            file.path.display()
        ));
    }
    if wants_json {
        let with_unit = |unit: &Unit, listing| {
            let mut entry = json!(listing);
            (entry["kernel"], entry["target"], entry["arch"]) =
                (unit.kernel().into(), unit.target().name().into(), unit.target().arch().into());
            entry
        };
        let functions: Vec<_> = listed
            .iter()
            .flat_map(|(unit, all)| all.iter().map(|listing| with_unit(unit, listing)))
            .collect();
        return terminal::print_json(&json!({ "version": 1, "functions": functions }));
    }
    listed
        .iter()
        .filter(|_| args.live)
        .for_each(|(unit, listings)| terminal::print(&live::text(unit, listings)));
    Ok(())
}

fn print_diff([(old_name, before), (new_name, after)]: [(&str, String); 2]) {
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(&before, &after);
    let diff = diff.unified_diff().header(old_name, new_name).to_string();
    let styled = |line: &str| match line.as_bytes().first() {
        Some(b'-') => format!("{BAD}{line}{BAD:#}\n"),
        Some(b'+') => format!("{GOOD}{line}{GOOD:#}\n"),
        _ => format!("{line}\n"),
    };
    terminal::print(&diff.lines().map(styled).collect::<String>());
    if diff.is_empty() {
        terminal::print_stderr("The two have the same instructions.");
    }
}
