//! All of llama.cpp's Vulkan shaders, built by its own generator with plain glslc and through a link to kernelfan.

use std::fs;

use anyhow::{Result, ensure};

use super::Bench;
use super::project::Project;
use super::timing::{medians, seconds};
use crate::programs::output;

const SHADERS: &str = "llama-cpp-sys-2/llama.cpp/ggml/src/ggml-vulkan/vulkan-shaders";
const ANCHOR: &str = "#define QUANT_K_Q4_0";

pub(super) fn run(bench: &Bench) -> Result<()> {
    bench.rows.table("Launcher: llama.cpp's Vulkan shaders");
    let [ours, plain, second, ours_edited, plain_edited] = medians(bench.runs, |_| {
        let (project, programs) = (Project::new(bench)?, bench.tools.join("shaderc/bin"));
        project.copy_in(SHADERS, "source")?;
        output(project.program("g++").args([
            "-std=c++17",
            "-O1",
            "-pthread",
            "source/vulkan-shaders-gen.cpp",
            "-o",
            "generator",
        ]))?;
        std::os::unix::fs::symlink(&bench.binary, project.path("glslc"))?;
        // As under CMake, the generator runs once for each source.
        let build = |folder: &str, glslc: &std::path::Path| {
            let line = r#"mkdir -p "$1" && cd "$1" && ls ../source | grep '[.]comp$' | xargs -P "$3" -I NAME ../generator --glslc "$2" \
                --source "$HOME/../source/NAME" --output-dir "$PWD/spv" --target-hpp "$PWD/all.hpp" --target-cpp "$PWD/NAME.cpp""#;
            fs::create_dir_all(project.path("home"))?;
            fs::create_dir_all(project.path(folder).join("spv"))?;
            let mut shell = project.program("sh");
            shell.env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
            seconds(shell.args(["-c", line, "sh", folder]).arg(glslc).arg(&bench.jobs[2..]))
        };
        let race = || {
            let times = [build("first", &project.path("glslc"))?, build("plain", &programs.join("glslc"))?];
            output(project.program("diff").args(["-r", "first/spv", "plain/spv"])).map(|_| times)
        };
        let cold = race()?;
        // This build is too short for one time to be trusted.
        let [second] = medians(5, |round| {
            let time = build(&format!("second{round}"), &project.path("glslc"))?;
            output(project.program("diff").args(["-r", &format!("second{round}/spv"), "plain/spv"]))?;
            Ok([time])
        })?;
        let (path, added) = (project.path("source/types.glsl"), "float added(float x) { return 3.0 * x; }\n");
        let text = fs::read_to_string(&path)?;
        ensure!(text.contains(ANCHOR), "types.glsl lacks `{ANCHOR}`");
        fs::write(path, text.replacen(ANCHOR, &format!("{added}{ANCHOR}"), 1))?;
        let edited = race()?;
        bench.rows.fact(
            "modules, each with glslc's own bytes",
            &fs::read_dir(project.path("first/spv"))?.count().to_string(),
        );
        Ok([cold[0], cold[1], second, edited[0], edited[1]])
    })?;
    bench.rows.race("cold", ours, "glslc", plain);
    bench.rows.race("a second build folder", second, "glslc", plain);
    bench.rows.race("an unused function in types.glsl", ours_edited, "glslc", plain_edited);
    Ok(())
}
