//! A build's report as one self-contained HTML page, which shows the problems first.

mod attention;
mod data;
pub(crate) mod listings;
mod rows;
mod targets;
mod timeline;

use std::collections::HashMap;
use std::fmt::{Result, Write};

use kernelfan::Report;
use kernelfan::internal::short_names;

use self::listings::Listings;
pub(crate) use self::rows::{FunctionRow, function_rows};
use crate::profile::Profile;
use crate::render::markup::Text;

/// Each uses only those before it.
const SCRIPTS: [&str; 7] = [
    include_str!("script/data.js"),
    include_str!("script/address.js"),
    include_str!("script/table.js"),
    include_str!("script/listing.js"),
    include_str!("script/comparison.js"),
    include_str!("script/panels.js"),
    include_str!("script/main.js"),
];

/// The short form of each function's name.
type Names<'a> = HashMap<&'a str, String>;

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
    let names = short_names(rows.iter().map(|row| &*row.function.name));
    attention::write(page, report, rows, &names)?;
    page.push_str(include_str!("functions.html"));
    targets::write(page, report)?;
    page.push_str("</main>");
    page.push_str(include_str!("panels.html"));
    for (id, data) in data::elements(report, rows, &names, listings) {
        // Without a `<`, user text cannot close the element.
        write!(
            page,
            "<script type=application/json id={id}>{}</script>",
            data.to_string().replace('<', "\\u003c")
        )?;
    }
    // One file cannot hold several modules, so they are joined into one.
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    let lines: Vec<_> = lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect();
    write!(page, "<script type=module>{}</script>", lines.join("\n"))
}
