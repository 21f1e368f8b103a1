//! A build's report as one self-contained HTML page, which shows the problems first.

mod functions;
pub(crate) mod listings;
mod targets;
mod timeline;

use std::collections::HashSet;
use std::fmt::{Result, Write};

use kernelfan::Report;

pub(crate) use self::functions::{FunctionRow, Listings, function_rows};
use crate::profile::Profile;
use crate::render::figures::{in_words, severity};
use crate::render::findings;
use crate::render::markup::Text;
use crate::render::terminal::abridged;

const MOST_ERRORS: usize = 5;
const MOST_FUNCTIONS: usize = 6;
/// This is about the severity of the smallest spill, or of an occupancy just below half.
const WORTH_ATTENTION: u32 = 15;

/// Every page starts with this, which identifies a page that kernelfan wrote.
pub(crate) const START: &str = "<!doctype html>\n<html lang=en><meta charset=utf-8>\
    <meta name=viewport content='width=device-width'>\
    <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'";

pub(crate) fn page(report: &Report, rows: &[FunctionRow], listings: &Listings) -> String {
    let mut page = String::new();
    write_page(&mut page, report, rows, listings).expect("a string takes all text");
    page
}

pub(crate) fn profile_page(profile: &Profile) -> String {
    let (summary, style) = (Text(&profile.summary()).to_string(), include_str!("page.css"));
    let mut page =
        format!("{START}\"><title>{summary}</title><style>{style}</style><main><h1>{summary}</h1>");
    timeline::write(&mut page, profile, &|_| String::new()).expect("a string takes all text");
    page.extend(
        profile
            .tables(usize::MAX)
            .iter()
            .rev()
            .map(|(title, table)| format!("<h2>{}</h2>{}", Text(title), table.html())),
    );
    page + "</main>"
}

fn write_page(page: &mut String, report: &Report, rows: &[FunctionRow], listings: &Listings) -> Result {
    let (summary, style) = (Text(&report.summary()).to_string(), include_str!("page.css"));
    write!(
        page,
        "{START}; script-src 'unsafe-inline'\"><title>{summary}</title><style>{style}</style><main><h1>{summary}</h1>\
         <nav><a href=#attention>Attention</a><a href=#functions>Functions</a><a href=#targets>Targets</a><a href=#timeline>Timeline</a></nav>"
    )?;
    attention(page, report, rows)?;
    page.push_str(include_str!("functions.html"));
    targets::write(page, report)?;
    page.push_str("</main>");
    page.push_str(include_str!("function.html"));
    // Without a `<`, user text cannot close the element.
    let data = functions::data(report, rows, listings).to_string().replace('<', "\\u003c");
    write!(
        page,
        "<script type=application/json id=data>{data}</script><script type=module>{}</script>",
        include_str!("page.js")
    )
}

fn attention(page: &mut String, report: &Report, rows: &[FunctionRow]) -> Result {
    let mut items = Vec::new();
    items.extend(report.error().map(|error| format!("<li class=bad>{}", Text(error))));
    let errors: Vec<_> =
        findings::collect(report.units()).into_iter().filter(|finding| finding.is_error).collect();
    for error in errors.iter().take(MOST_ERRORS) {
        let position = report.units().iter().position(|unit| std::ptr::eq(unit, error.units[0])).unwrap_or(0);
        let text = error.text();
        let line =
            text.lines().find(|line| line.contains("error")).or(text.lines().next()).unwrap_or_default();
        items.push(format!(
            "<li class=bad><a href=#u{position}><b>{}</b> {}</a>",
            Text(&error.affects(true)),
            Text(line)
        ));
    }
    items.extend((errors.len() > MOST_ERRORS).then(|| {
        format!("<li class=bad><a href=#targets>and {} more errors</a>", errors.len() - MOST_ERRORS)
    }));
    items
        .extend(report.warnings().iter().map(|warning| format!("<li class=warn>warning: {}", Text(warning))));
    let mut seen = HashSet::new();
    let worst = rows.iter().enumerate().take_while(|(_, row)| severity(row.function) >= WORTH_ATTENTION);
    for (position, row) in
        worst.filter(|(_, row)| seen.insert((row.unit.kernel(), &row.function.symbol))).take(MOST_FUNCTIONS)
    {
        let (name, kernel, targets) =
            (Text(&row.function.name), Text(row.unit.kernel()), abridged(&row.targets));
        let words = in_words(row.function, row.unit.target().vendor());
        items.push(format!(
            "<li class=warn><a href=#f{position}><b>{name}</b> in {kernel}, on {}: {words}</a>",
            Text(&targets)
        ));
    }
    items.extend(
        items
            .is_empty()
            .then(|| "<li class=good>Nothing failed, no function spills, and none has few waves.".into()),
    );
    write!(page, "<h2 id=attention>Needs attention</h2><ul class=attention>{}</ul>", items.concat())
}
