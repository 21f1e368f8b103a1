//! A saved table of each function's figures, and the comparison of a later build with it.

mod file;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use kernelfan_analysis::baseline::matching;
use kernelfan_analysis::baseline::matching::RowKey;
use serde::Serialize;

use crate::{Error, Figure, Function, Report, Result};

/// The figures of each function on each target, as `kernelfan analyze --save-baseline` writes them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    /// Each row has its values in the order of [`Figure::all`].
    rows: BTreeMap<RowKey, Vec<Option<u32>>>,
}

/// How much worse a figure may get. It parses from `PERCENT` or `FIGURE=PERCENT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    figure: Option<Figure>,
    percent: f64,
}

/// A figure that got worse by more than its tolerance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Regression {
    /// The kernel's name.
    pub kernel: String,
    /// The function's demangled name.
    pub function: String,
    /// The target's [folder](crate::Target::folder).
    pub target: String,
    /// The figure that got worse.
    pub figure: Figure,
    /// Its value in the baseline.
    pub baseline: u32,
    /// Its value in the build.
    pub now: u32,
}

/// How a build compares with a baseline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// How many of the build's functions the baseline has, counting each once for each target.
    pub compared: usize,
    /// How many it lacks. These are only required not to spill.
    pub new: usize,
    /// How many figures both have. PTX and SPIR-V have functions, but no figures.
    pub compared_figures: usize,
    /// What got worse.
    pub regressions: Vec<Regression>,
}

impl Comparison {
    /// Whether the gate passes: something was compared, and nothing got worse.
    pub fn is_success(&self) -> bool {
        self.compared_figures > 0 && self.regressions.is_empty()
    }
}

impl Baseline {
    /// The figures of this build.
    pub fn of(report: &Report) -> Self {
        let mut rows = BTreeMap::new();
        for unit in report.units() {
            let row = |function: &Function| {
                (
                    function.name.clone(),
                    Vec::from_iter(Figure::all().iter().map(|figure| figure.of(function))),
                )
            };
            let mut functions: Vec<_> = unit.functions().iter().map(row).collect();
            // Linked sources may each have a private function of one name. Their symbols differ between checkouts, so
            // the figures give them their order.
            functions.sort();
            for namesakes in functions.chunk_by(|one, other| one.0 == other.0) {
                for (number, (name, values)) in (1..).zip(namesakes) {
                    let (kernel, target) = (unit.kernel().into(), unit.target().folder().into());
                    let function = if number == 1 { name.clone() } else { format!("{name} #{number}") };
                    rows.insert(RowKey { kernel, function, target }, values.clone());
                }
            }
        }
        Self { rows }
    }

    /// Reads a baseline that this release or an earlier one wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref()).map_err(|error| Error::of_file("read the baseline", path.as_ref(), error))
    }

    /// What [`Baseline::save`] starts from: the baseline at `path`, or an empty one if nothing is stored there. Call it
    /// first to find out before a long build that `path` is some other file.
    #[doc(hidden)]
    pub fn load_to_extend(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let has_content = path.metadata().is_ok_and(|meta| meta.len() > 0);
        if has_content && !kernelfan_engine::os::is_open_stream(path) {
            Self::load(path)
        } else {
            Ok(Self::default())
        }
    }

    /// Writes this build's figures to `path`, and returns what the file now holds.
    /// The rows that it had for units that did not compile, or that the build left out, are kept.
    pub fn save(path: impl AsRef<Path>, report: &Report) -> Result<Self> {
        let path = path.as_ref();
        if report.units().iter().any(|unit| unit.is_incremental() && unit.output().is_some()) {
            return Err(Error::new("the figures of an incremental build are not saved as a baseline")
                .with_hint("build with `Build::incremental(false)`"));
        }
        let mut baseline = Self::load_to_extend(path)?;
        let has_compiled: HashMap<_, _> = (report.units().iter())
            .map(|unit| ((unit.kernel(), unit.target().folder()), unit.output().is_some()))
            .collect();
        baseline.rows.retain(|key, _| match has_compiled.get(&(&*key.kernel, &*key.target)) {
            Some(has_compiled) => !has_compiled,
            None => report.is_partial(),
        });
        baseline.rows.extend(Self::of(report).rows);
        file::write(path, &baseline).map_err(|error| Error::of_file("write", path, error))?;
        Ok(baseline)
    }

    /// How many rows it has: one for each function on each target.
    #[doc(hidden)]
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Finds what got worse in `report`. A tolerance for one figure overrides one for all, and a later one overrides an
    /// earlier one. Without any, spills, scratch and occupancy may not get worse at all, and the rest by 5%.
    ///
    /// A function is still matched after a change to its parameters, or to the parts of its name that depend on the
    /// checkout or on the list of archs.
    pub fn compare(&self, report: &Report, tolerances: &[Tolerance]) -> Comparison {
        let (current, mut regressions) = (Self::of(report).rows, Vec::new());
        let no_spills: Vec<_> =
            Figure::all().iter().map(|&figure| (figure == Figure::Spills).then_some(0)).collect();
        let (earlier, mut compared_figures) = (matching::earlier_rows(&self.rows, &current), 0);
        for (key, values) in &current {
            let saved = earlier.get(key).map_or(&no_spills, |earlier| &self.rows[earlier]);
            for ((&figure, saved), &value) in Figure::all().iter().zip(saved).zip(values) {
                let Some((baseline, now)) = saved.zip(value) else { continue };
                compared_figures += usize::from(earlier.contains_key(key));
                let loss = match figure {
                    Figure::Occupancy => baseline.saturating_sub(now),
                    _ => now.saturating_sub(baseline),
                };
                if f64::from(loss) * 100.0 > f64::from(baseline) * allowed_percent(tolerances, figure) {
                    let RowKey { kernel, function, target } = key.clone();
                    regressions.push(Regression { kernel, function, target, figure, baseline, now });
                }
            }
        }
        Comparison {
            compared: earlier.len(),
            new: current.len() - earlier.len(),
            compared_figures,
            regressions,
        }
    }
}

fn allowed_percent(tolerances: &[Tolerance], figure: Figure) -> f64 {
    let last_for = |wanted| tolerances.iter().rfind(|tolerance| tolerance.figure == wanted);
    match (last_for(Some(figure)).or(last_for(None)), figure) {
        (Some(tolerance), _) => tolerance.percent,
        (None, Figure::Spills | Figure::Scratch | Figure::Occupancy) => 0.0,
        (None, _) => 5.0,
    }
}

impl Tolerance {
    /// Lets `figure`, or with `None` every figure, get worse by this many percent.
    pub fn new(figure: Option<Figure>, percent: f64) -> Result<Self> {
        (percent >= 0.0)
            .then_some(Self { figure, percent })
            .ok_or_else(|| Error::new("a tolerance is a percentage, such as 10"))
    }
}

impl std::str::FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, number) = text.split_once('=').map_or((None, text), |(name, number)| (Some(name), number));
        let named = |name| {
            Figure::all().iter().copied().find(|figure| figure.name() == name).ok_or_else(|| {
                let names: Vec<_> = Figure::all().iter().map(|figure| figure.name()).collect();
                Error::new(format!("the figures are {}", names.join(", ")))
            })
        };
        Self::new(name.map(named).transpose()?, number.trim_end_matches('%').parse().unwrap_or(f64::NAN))
    }
}
