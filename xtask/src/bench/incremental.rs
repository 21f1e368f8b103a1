//! One source with many functions under `--incremental`: cold, and after an edit of one function.

use std::fs;

use anyhow::{Result, ensure};

use super::Bench;
use super::project::{Project, built};
use super::timing::{medians, seconds};

const TARGETS: &str = "targets = ['gfx803', 'gfx900', 'gfx906', 'gfx1030']";
const HIP_FUNCTIONS: usize = 60;

pub(super) fn run(bench: &Bench) -> Result<()> {
    bench.rows.table("Incremental: one source, 4 archs");
    let project = Project::darktable(bench)?;
    fs::write(project.path("targets.toml"), format!("{TARGETS}\n[[kernel]]\nsource = 'kernels/basic.cl'"))?;
    race(bench, &project, "OpenCL", "kernels/basic.cl", "((pixel - black ) * scale")?;

    let project = Project::new(bench)?;
    project.append("targets.toml", format!("{TARGETS}\n[[kernel]]\nsource = 'filters.hip'"))?;
    project.append("filters.hip", "#include <hip/hip_runtime.h>\n")?;
    (0..HIP_FUNCTIONS).try_for_each(|number| project.append("filters.hip", hip_filter(number)))?;
    race(bench, &project, "HIP", "filters.hip", "out[at] = sum / (weights + 7")
}

/// A bilateral filter of 3 by 3 or 5 by 5 points.
fn hip_filter(number: usize) -> String {
    let (radius, curve) = (1 + number % 2, ["sqrtf", "tanhf", "log1pf"][number % 3]);
    format!(
        "__global__ void filter{number}(const float *in, float *out, int width) {{
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0, weights = 0;
    for (int y = -{radius}; y <= {radius}; y++)
        for (int x = -{radius}; x <= {radius}; x++) {{
            float value = in[at + y * width + x], weight = expf(-(value - in[at]) * (value - in[at]));
            sum += weight * {curve}(value);
            weights += weight;
        }}
    out[at] = sum / (weights + {number});
}}\n"
    )
}

/// `expression` stands in one function of `source`, and each edit multiplies its end by a new number.
fn race(bench: &Bench, project: &Project, language: &str, source: &str, expression: &str) -> Result<()> {
    project.write_tuned_ninja()?;
    let build = || {
        let mut build = project.kernelfan("build");
        build.arg("--incremental");
        build
    };
    let both = || Ok([seconds(&mut build())?, seconds(&mut project.ninja("tuned"))?]);
    let [ours, tuned] = medians(bench.runs, |_| {
        project.remove(&["target", "cache", "tuned"])?;
        both()
    })?;
    bench.rows.race(&format!("{language}, cold"), ours, "tuned Ninja", tuned);

    let text = fs::read_to_string(project.path(source))?;
    ensure!(text.contains(expression), "{source} has no `{expression}`");
    let [ours, tuned] = medians(bench.runs, |round| {
        fs::write(
            project.path(source),
            text.replacen(expression, &format!("{expression} * {}", round + 3), 1),
        )?;
        both()
    })?;
    bench.rows.race(&format!("{language}, one function edited"), ours, "tuned Ninja", tuned);

    let (parts, whole) = (project.report(&mut build())?, project.report(&mut project.kernelfan("build"))?);
    ensure!(built(&parts).all(|unit| unit["incremental"] == true), "{source} was compiled whole");
    let functions = |report| built(report).flat_map(|unit| unit["functions"].as_array()).flatten();
    let differing = functions(&whole).filter(|function| !functions(&parts).any(|other| other == *function));
    let share = format!("{} of {}", differing.count(), functions(&whole).count());
    bench.rows.fact(&format!("{language}, functions with other figures than whole"), &share);
    Ok(())
}
