//! The top of the page: each distinct problem once, with its cause first, and then the worst functions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::{Result, Write};

use kernelfan::{Cause, Report, Severity, Unit};

use super::{FunctionRow, Names};
use crate::render::figures::{drivers_note, has_low_occupancy, in_words, severity};
use crate::render::markup::Text;
use crate::render::terminal::{abridged_to, counted};

const MOST_PROBLEMS: usize = 6;
const MOST_FUNCTIONS: usize = 6;
const MOST_NAMED: usize = 3;
/// This is about the severity of the smallest spill.
const WORTH_ATTENTION: u32 = 15;
/// Each stands in a cause for what differs between the occurrences of one problem.
const ARCH: &str = "\u{1}";
const VALUE: &str = "\u{2}";

/// One problem of one unit.
struct Occurrence<'a> {
    cause: String,
    value: Option<u64>,
    /// The function or the source line.
    place: Option<String>,
    position: usize,
    unit: &'a Unit,
}

/// The positions of the rows that the list names: the worst target of each function that is worth a look.
pub(super) fn worst_rows(rows: &[FunctionRow]) -> Vec<usize> {
    let mut seen = HashSet::new();
    let is_first =
        |position: &usize| seen.insert((rows[*position].unit.kernel(), &rows[*position].function.symbol));
    let is_bad = |position: &usize| {
        let function = rows[*position].function;
        severity(function) >= WORTH_ATTENTION || has_low_occupancy(function)
    };
    (0..rows.len()).filter(is_bad).filter(is_first).take(MOST_FUNCTIONS).collect()
}

pub(super) fn write(page: &mut String, report: &Report, rows: &[FunctionRow], names: &Names) -> Result {
    let item = |class: &str, link: &str, cause: &str, rest: &str| {
        format!("<li class={class}><a{link}><b>{}</b> <span>{}</span></a>", Text(cause), Text(rest))
    };
    let mut targets = HashMap::<_, Vec<_>>::new();
    report
        .units()
        .iter()
        .for_each(|unit| targets.entry(unit.kernel()).or_default().push(unit.target().name()));

    let mut items = Vec::from_iter(report.error().map(|error| item("bad", "", error, "")));
    items.extend(report.is_interrupted().then(|| item("bad", "", "The build was interrupted.", "")));
    for (bundle, problem) in report.bundles().iter().filter_map(|bundle| Some((bundle, bundle.problem()?))) {
        let cause = problem.message.lines().next().unwrap_or_default();
        items.push(item(
            "bad",
            "",
            cause,
            &format!("so the {} bundle {} was not written", bundle.format(), bundle.name()),
        ));
    }
    let mut problems = Vec::from_iter(problems(report, names).into_iter().map(|problem| {
        let class = if problem[0].unit.status().is_failure() { "bad" } else { "warn" };
        item(
            class,
            &format!(" href=# data-unit={}", problem[0].position),
            &cause(&problem),
            &scope(&problem, &targets),
        )
    }));
    let more = problems.split_off(problems.len().min(MOST_PROBLEMS));
    items.extend(problems);
    if !more.is_empty() {
        let summary = counted(more.len(), "more problem");
        items.push(format!(
            "<li class=bad><details><summary>{summary}</summary><ul>{}</ul></details>",
            more.concat()
        ));
    }
    items.extend(report.warnings().iter().map(|warning| item("warn", "", warning, "")));
    for position in worst_rows(rows) {
        let FunctionRow { unit, function, targets: own } = &rows[position];
        let rest = format!(
            "{} in {}, on {}",
            names[&*function.name],
            unit.kernel(),
            summed_up(own, &targets[unit.kernel()])
        );
        let words = in_words(function, unit.target().vendor());
        items.push(item("warn", &format!(" href=# data-row={position}"), &words, &rest));
    }
    items.extend(items.is_empty().then(|| item("good", "", &all_clear(rows), "")));
    items.extend(drivers_note(rows.iter().map(|row| row.function)).map(|note| item("none", "", "", &note)));
    let mut unknown = BTreeMap::<_, BTreeSet<_>>::new();
    for (why, unit) in report.units().iter().filter_map(|unit| Some((unit.missing_figures()?, unit))) {
        unknown.entry(why).or_default().insert(unit.target().name());
    }
    for (why, targets) in unknown {
        let targets = abridged_to(MOST_NAMED, &Vec::from_iter(targets));
        items.push(item("none", "", &format!("There are no figures for {targets}:"), why));
    }
    write!(page, "<h2 id=attention>Needs attention</h2><ul class=attention>{}</ul>", items.concat())
}

/// Claims only what some figure shows.
fn all_clear(rows: &[FunctionRow]) -> String {
    let claims = [
        (rows.iter().any(|row| row.function.spills.is_some()), " No function is known to spill."),
        (
            rows.iter().any(|row| row.function.occupancy.is_some()),
            " None is known to be under half occupancy.",
        ),
    ];
    claims
        .iter()
        .filter(|(is_known, _)| *is_known)
        .fold("Nothing failed.".into(), |text, (_, claim)| text + claim)
}

/// The occurrences of each distinct problem. kernelfan's own come first, so that a flood of errors cannot hide them.
fn problems<'a>(report: &'a Report, names: &Names) -> Vec<Vec<Occurrence<'a>>> {
    let (mut own, mut in_source) = (Vec::new(), Vec::new());
    for (position, unit) in report.units().iter().enumerate().filter(|(_, unit)| !unit.is_dropped()) {
        let new = |cause: &str, place| Occurrence { cause: cause.into(), value: None, place, position, unit };
        let of_function = |line: &str| {
            let (function, rest) = line.strip_prefix('`').and_then(|rest| rest.rsplit_once("` ")).unzip();
            let rest = rest.unwrap_or(line).replacen(&format!("on {}", unit.target().arch()), "", 1);
            let rest = rest.trim_start_matches(": ").replacen(" :", ":", 1);
            let digits = rest
                .split_once(" is ")
                .and_then(|(_, value)| value.split_once(','))
                .map(|(digits, _)| digits);
            let value = digits.and_then(|digits| digits.parse().ok());
            let cause = value.map_or(rest.clone(), |value| rest.replacen(&format!("{value}"), VALUE, 1));
            Occurrence {
                value,
                ..new(&cause, function.map(|name| names.get(name).map_or(name, |short| short).into()))
            }
        };
        let (problem, known) = (unit.problem().filter(|_| unit.status().is_failure()), in_source.len());
        let is_in_source = problem.is_some_and(|problem| problem.cause == Cause::Source);
        for message in unit.messages() {
            if message.message.contains("` cannot launch on ") {
                own.push(of_function(&message.message));
            } else if is_in_source && message.severity == Severity::Error {
                let place =
                    message.file.zip(message.line).map(|(file, line)| format!("{}:{line}", file.display()));
                // What clang suggests for one typo differs from place to place.
                in_source
                    .push(new(message.message.split("; did you mean").next().unwrap_or_default(), place));
            }
        }
        match problem.filter(|_| in_source.len() == known) {
            Some(problem) if problem.cause == Cause::Budget => {
                own.extend(problem.message.lines().map(of_function))
            }
            Some(problem) => own.push(new(
                &problem.message.lines().next().unwrap_or_default().replace(unit.target().arch(), ARCH),
                None,
            )),
            None => {}
        }
    }
    let (mut all, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for occurrence in own.into_iter().chain(in_source) {
        let position = *positions.entry(occurrence.cause.clone()).or_insert(all.len());
        all.resize_with(all.len().max(position + 1), Vec::new);
        all[position].push(occurrence);
    }
    all.sort_by_key(|problem| !problem[0].unit.status().is_failure());
    all
}

fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(*text)).collect()
}

fn cause(problem: &[Occurrence]) -> String {
    let values = BTreeSet::from_iter(problem.iter().filter_map(|one| one.value));
    let range = BTreeSet::from_iter(values.first().into_iter().chain(values.last()));
    let range = Vec::from_iter(range.iter().map(ToString::to_string)).join(" to ");
    let archs = abridged_to(MOST_NAMED, &distinct(problem.iter().map(|one| one.unit.target().arch())));
    problem[0].cause.replace(VALUE, &range).replace(ARCH, &archs)
}

/// Where it occurs. Kernels that have it on the same targets are named together.
fn scope(problem: &[Occurrence], targets: &HashMap<&str, Vec<&str>>) -> String {
    let mut groups = Vec::<(Vec<&str>, String)>::new();
    for of_kernel in problem.chunk_by(|one, other| one.unit.kernel() == other.unit.kernel()) {
        let kernel = of_kernel[0].unit.kernel();
        let own =
            summed_up(&distinct(of_kernel.iter().map(|one| one.unit.target().name())), &targets[kernel]);
        match groups.iter_mut().find(|(_, other)| *other == own) {
            Some((kernels, _)) => kernels.push(kernel),
            None => groups.push((vec![kernel], own)),
        }
    }
    let others: usize = groups.iter().skip(2).map(|(kernels, _)| kernels.len()).sum();
    let shown =
        groups.iter().take(2).map(|(kernels, own)| format!("{}, on {own}", abridged_to(MOST_NAMED, kernels)));
    let shown = Vec::from_iter(shown.chain((others > 0).then(|| counted(others, "more kernel")))).join("; ");
    let places = distinct(problem.iter().filter_map(|one| one.place.as_deref()));
    format!("{} in {shown}", abridged_to(MOST_NAMED, &places)).trim_start().into()
}

/// `some` of a kernel's targets, as in `all 22`.
fn summed_up(some: &[&str], all: &[&str]) -> String {
    let others: Vec<_> = all.iter().copied().filter(|target| !some.contains(target)).collect();
    match others.len() {
        _ if some.len() <= MOST_NAMED => some.join(", "),
        0 => format!("all {}", all.len()),
        1..=MOST_NAMED => format!("all {} but {}", all.len(), others.join(", ")),
        _ => format!("{} of {} ({}, …)", some.len(), all.len(), some[..MOST_NAMED].join(", ")),
    }
}
