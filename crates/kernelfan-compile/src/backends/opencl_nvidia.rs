//! OpenCL C to PTX with clang and libclc, and on to a cubin with ptxas.

use kernelfan_engine::Key;
use kernelfan_model::{Arch, Problem};

use super::opencl_nvidia_built_ins as built_ins;
use crate::argv::words::Word;
use crate::discover::clang::{Clang, LINKED_PARTS, RAW_BITCODE, common, front_end, producer};
use crate::discover::cuda_toolkit::ptx_file;
use crate::discover::programs::leading_number;
use crate::graph::Tracking;
use crate::plan::CompilePlan;
use crate::{PlanRequest, Toolchains, words};

const TRIPLE: &str = "nvptx64-unknown-nvidiacl";
const INSTALL: &str = "sudo apt-get install clang-22 libclc-22";

pub(crate) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let (options, arch) = (&*request.options, request.arch());
    let (libclc, oldest) = libclc(toolchains)?;
    let (toolkit, _) = toolchains.choose_toolkit(request)?;
    // Clang lists the `f` forms, but refuses them.
    let processor = format!("sm_{}", arch.version().trim_end_matches('f'));
    let suits = |clang: &Clang| match clang.major >= oldest {
        false => Err(Problem::missing(format!("clang {} cannot read {libclc}", clang.version), INSTALL)),
        true if toolchains.clang_knows(clang, TRIPLE, &processor) => Ok(()),
        true => {
            Err(Problem::unsupported(format!("clang {} does not know {}", clang.version, arch.id), INSTALL))
        }
    };
    let clang = toolchains.choose_clang(options.toolchain.as_deref(), oldest, None, suits)?;

    let start = words![&clang.0.path, format!("--target={TRIPLE}"), "-Wno-unknown-cuda-version"];
    let lines = options
        .debug
        .then_some(["-gline-directives-only", "-Xclang", "-fno-dwarf-directory-asm"])
        .into_iter()
        .flatten();
    // Clang moves a kernel's body into a function that it then forbids to inline.
    let inlining = (options.opt_level != '0')
        .then_some(["-mllvm", "-force-remove-attribute=noinline"])
        .into_iter()
        .flatten();
    let target = words![
        ..&start,
        format!("-march={processor}"),
        format!("--cuda-feature=+ptx{}", ptx_version(arch)),
        ..common(options),
        ..inlining,
        ..built_ins::BACK_END_OPTIONS,
        ..lines
    ];
    let libraries = [&libclc, &toolkit.libdevice]
        .map(|library| words!["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library])
        .concat();
    let source = words![
        "-x",
        "cl",
        ..built_ins::macros(options),
        ..front_end(options),
        ..Tracking::Depfile.words(),
        Word::Source
    ];
    let (compile, link) = if options.is_linked {
        let link = words![
            ..&target,
            "-S",
            "-Qunused-arguments",
            ..&options.flags,
            "-x",
            "ir",
            LINKED_PARTS,
            ..libraries,
            "-o",
            ptx_file(arch)
        ];
        (words![..&target, ..RAW_BITCODE, ..source, "-o", Word::Output], link)
    } else {
        (words![..&target, "-S", ..libraries, ..source, "-o", ptx_file(arch)], Vec::new())
    };
    let dialect = words![..&start, "-march=sm_75", "-x", "cl", ..front_end(options)];
    let mut plan = toolchains.clang_plan(request, &clang, &dialect, Tracking::Depfile, compile, link)?;
    let ptxas = toolkit.program("ptxas")?;
    plan.append(toolchains.finish_ptx(request, options.debug, words![&ptxas, "-v"])?);
    Ok(CompilePlan {
        tools: toolchains.with_programs(&plan.tools, &[ptxas])?,
        diagnose: built_ins::diagnose,
        roots: plan.roots.clone().with("cuda", toolkit.folder()),
        ..plan
    })
}

/// Its path, and the clang that built it.
pub(crate) fn libclc(toolchains: &Toolchains) -> Result<(String, u32), Problem> {
    let found = toolchains.probe(Key::new("libclc"), |probe| {
        let paths = ["/usr/local/share/clc", "/usr/lib/clc", "/usr/lib64/clc", "/usr/share/clc"]
            .map(|folder| format!("{folder}/nvptx64--nvidiacl.bc"));
        paths.into_iter().find_map(|path| Some((path.clone(), producer(&probe.read(&path)?))))
    });
    (*found)
        .clone()
        .ok_or_else(|| Problem::missing("libclc, the OpenCL library for NVIDIA, is not installed", INSTALL))
}

/// The oldest version of PTX that has the arch, which the most drivers can load.
fn ptx_version(arch: &Arch) -> u32 {
    let oldest = match leading_number(arch.version()).unwrap_or_default() {
        ..=75 => 63,
        80 => 70,
        86 => 71,
        87 => 74,
        89 | 90 => 78,
        100 | 101 => 86,
        120 => 87,
        103 | 121 => 88,
        107 => 94,
        _ => 90,
    };
    oldest.max(match arch.version().chars().last() {
        Some('a') => 80,
        Some('f') => 88,
        _ => 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_is_as_old_as_the_arch_and_its_suffix_allow() {
        for (name, version) in
            [("sm_90", 78), ("sm_90a", 80), ("sm_107", 94), ("sm_107f", 94), ("sm_110", 90)]
        {
            assert_eq!(
                ptx_version(&kernelfan_model::Target::parse(name).unwrap()[0].arch),
                version,
                "{name}"
            );
        }
    }
}
