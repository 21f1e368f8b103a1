//! HIP and CUDA to device code: cold, and after a comment in a header that all sources share.

use anyhow::Result;

use super::Bench;
use super::project::Project;
use super::timing::{medians, seconds};

const NVIDIA: [&str; 8] = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120"];

const SMALL_SOURCES: usize = 20;

pub(super) fn hip(bench: &Bench) -> Result<()> {
    let (project, targets) = (Project::new(bench)?, ["gfx906", "gfx1030", "gfx90a", "gfx900"]);
    project.append("targets.toml", format!("targets = {targets:?}\n[[kernel]]\nsource = '*.hip'"))?;
    write_small_hip_sources(&project, "")?;
    bench.rows.table(&format!("HIP: {SMALL_SOURCES} small kernels, {} archs", targets.len()));
    cold_and_comment(bench, &project, "shared.h", None)
}

/// `folder` is empty, or ends in a slash.
pub(super) fn write_small_hip_sources(project: &Project, folder: &str) -> Result<()> {
    let shared = "// Shared.\n#include <hip/hip_runtime.h>\n#define AT (blockIdx.x * blockDim.x + threadIdx.x)\n\
                  extern int launches;\ninline void count() { launches++; }\n";
    project.append(&format!("{folder}shared.h"), shared)?;
    (0..SMALL_SOURCES).try_for_each(|number| {
        let function = ["sinf", "expf", "tanhf", "rsqrtf"][number % 4];
        let source = format!(
            "#include \"shared.h\"\n\
             __global__ void k{number}(float *x, unsigned n) {{ if (AT < n) x[AT] = {function}(x[AT] + {number}); }}\n\
             void run{number}(float *x, unsigned n) {{ count(); k{number}<<<n / 64, 64>>>(x, n); }}\n"
        );
        project.append(&format!("{folder}k{number}.hip"), source)
    })
}

pub(super) fn cuda(bench: &Bench) -> Result<()> {
    let project = Project::new(bench)?;
    project.copy_in("candle-kernels/src", "src")?;
    let sources = ["src/indexing.cu", "src/sort.cu", "src/reduce.cu"];
    let manifest = format!("targets = {NVIDIA:?}\n[[kernel]]\nsource = {sources:?}");
    project.append("targets.toml", &manifest)?;
    project.append("shared.toml", format!("share-ptx = true\nout-dir = 'shared'\n{manifest}"))?;
    bench.rows.table(&format!("CUDA: {} of candle's sources, {} archs", sources.len(), NVIDIA.len()));
    cold_and_comment(bench, &project, "src/cuda_utils.cuh", Some("shared.toml"))
}

/// `sharing` is a second manifest, with `share-ptx`.
fn cold_and_comment(bench: &Bench, project: &Project, header: &str, sharing: Option<&str>) -> Result<()> {
    let report = project.write_tuned_ninja()?;
    let [shared, ours, tuned] = medians(bench.runs, |_| {
        project.remove(&["shared", "cache"])?;
        let shared = sharing
            .map(|manifest| seconds(project.kernelfan("build").args(["--manifest-path", manifest])))
            .transpose()?;
        project.remove(&["target", "cache", "tuned"])?;
        let [ours, tuned] = project.race()?;
        Ok([shared.unwrap_or_default(), ours, tuned])
    })?;
    project.check_bytes(&report)?;
    bench.rows.race("cold", ours, "tuned Ninja", tuned);
    sharing.inspect(|_| bench.rows.race("cold, with `share-ptx`", shared, "tuned Ninja", tuned));
    let [ours, tuned] = medians(bench.runs, |round| {
        project.prepend(header, &format!("// comment {round}\n"))?;
        project.race()
    })?;
    project.check_bytes(&report)?;
    bench.rows.race("a comment in a shared header", ours, "tuned Ninja", tuned);
    Ok(())
}
