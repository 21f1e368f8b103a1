//! A build's jobs as bars over time, with the slowest of them by name.

use std::fmt::{Result, Write};

use kernelfan::internal::Verdict;

use crate::profile::{Job, Profile};
use crate::render::markup::Text;
use crate::render::terminal::{counted, duration};

const SLOWEST: usize = 8;
/// A bar that has less than this percentage of the width has no room for a word.
const NARROWEST_LABELLED: f64 = 2.5;

/// `link` gives the attribute that leads from a job to its compile, if the page has that.
pub(super) fn write(page: &mut String, profile: &Profile, link: &dyn Fn(&Job) -> String) -> Result {
    write!(page, "<h2 id=timeline>Timeline</h2><p>{} ran.", counted(profile.jobs.len(), "job"))?;
    if profile.jobs.is_empty() {
        return Ok(());
    }
    page.push_str(" Each row of bars is one slot. The slowest jobs have a number.</p>");
    let mut slowest: Vec<_> = profile.jobs.iter().collect();
    slowest.sort_by(|one, other| other.job.seconds.total_cmp(&one.job.seconds));
    slowest.truncate(SLOWEST);
    let (percent, mut lanes) = (|seconds: f64| 100.0 * seconds / profile.seconds, Vec::<String>::new());
    for job in &profile.jobs {
        let (left, width, label) = (percent(job.job.start), percent(job.job.seconds), job.label());
        let rank = slowest.iter().position(|slow| std::ptr::eq(*slow, job));
        let class = if *job.verdict == Verdict::Failed {
            "bad"
        } else if rank.is_some() {
            "slow"
        } else {
            "good"
        };
        let number = rank.map(|rank| format!("<b>{}</b> ", rank + 1)).unwrap_or_default();
        lanes.resize(lanes.len().max(job.lane + 1), String::new());
        write!(
            lanes[job.lane],
            "<a{} tabindex=-1 class={class} style=left:{left:.3}%;width:{width:.3}% title=\"{}, {}\">{number}{}</a>",
            link(job),
            Text(&label),
            duration(job.job.seconds),
            Text(if width > NARROWEST_LABELLED { &label } else { "" })
        )?;
    }
    lanes.iter().try_for_each(|bars| writeln!(page, "<div class=lane>{bars}</div>"))?;
    write!(page, "<div class=axis><span>0 s</span><span>{}</span></div>", duration(profile.seconds))?;
    page.push_str("<table class=plain id=slowest><tr><th><th>source<th>step<th>arch<th>time");
    for (rank, job) in slowest.iter().enumerate() {
        let (archs, time) = (job.job.archs.join(" "), duration(job.job.seconds));
        write!(
            page,
            "<tr><td>{}<td><a{}>{}</a><td>{}<td>{}<td>{time}",
            rank + 1,
            link(job),
            Text(&job.source),
            job.step(),
            Text(&archs)
        )?;
    }
    page.write_str("</table>")
}
