//! The commands of glslc, glslangValidator and DXC.

use kernelfan_engine::path::{file_name, parent};
use kernelfan_engine::{Key, SearchPath};
use kernelfan_model::{Cause, Language, Problem, ToolKind};

use super::messages::diagnose;
use crate::argv::words::Word;
use crate::graph::Tracking;
use crate::{CompileOptions, CompilePlan, PlanRequest, Split, Stage, Toolchain, Toolchains, words};

const INSTALL: &str = "sudo apt-get install glslc spirv-tools, or install conda-forge's shaderc";
/// Each stage as an extension names it, with DXC's profile for it.
const STAGES: [(&str, &str); 6] = [
    ("comp", "cs_6_0"),
    ("vert", "vs_6_0"),
    ("frag", "ps_6_0"),
    ("geom", "gs_6_0"),
    ("tesc", "hs_6_0"),
    ("tese", "ds_6_0"),
];

/// `version` is like `vulkan1.2`.
pub(super) fn plan(
    toolchains: &Toolchains,
    request: &PlanRequest,
    version: &str,
) -> Result<CompilePlan, Problem> {
    let options = &*request.options;
    if options.is_linked {
        return Err(
            Problem::new(Cause::Other, "a shader takes no `link`").with_hint("#include the other source")
        );
    }
    let version = options
        .flags
        .iter()
        .rev()
        .find_map(|flag| flag.split_once("target-env="))
        .map_or(version, |(_, own)| own);
    let (kind, toolchain) = choose(toolchains, request)?;
    let path = toolchain.path.to_string_lossy().into_owned();
    let knows = |program: &str, option: &[&str]| {
        let question: Vec<_> =
            [&[program], option, &["--version"]].concat().into_iter().map(String::from).collect();
        *toolchains.probe(Key::new("takes").list(&question), |probe| {
            toolchains.ask(probe, question.clone()).is_ok_and(|answer| answer.succeeded())
        })
    };
    let (own, is_known) = match kind {
        ToolKind::Glslc => (glslc(options, version), knows(&path, &[&format!("--target-env={version}")])),
        ToolKind::Glslang => (glslang(options, version), knows(&path, &["--target-env", version])),
        _ => (dxc(options, version), true),
    };
    if !is_known {
        let message = format!("{} {} does not know {version}", toolchain.name, toolchain.version);
        return Err(Problem::unsupported(message, "install a newer one, such as conda-forge's shaderc"));
    }
    let include = options.include.iter().map(|folder| format!("-I{folder}"));
    let output = if kind == ToolKind::Dxc { "-Fo" } else { "-o" };
    // Only a warning tells that an entry point is missing, so `-w` is applied to the log instead.
    let is_quiet =
        kind == ToolKind::Glslc && options.language == Language::Hlsl && options.flags.contains(&"-w".into());
    let flags = options.flags.iter().filter(|flag| !(is_quiet && matches!(flag.as_str(), "-w" | "-Werror")));
    let command = words![
        &path,
        ..own,
        ..include,
        Word::Defines(|define| format!("-D{define}")),
        ..flags,
        Word::Source,
        output,
        Word::Output
    ];
    let mut plan = plan_of(toolchains, request, toolchain, command)?;
    if is_quiet {
        plan.noise = &[": warning: ", " generated."];
    }
    // One that is older than the compiler would refuse its newer instructions.
    let validator = toolchains
        .which(&format!("{}/spirv-val", parent(&path)))
        .or_else(|| toolchains.pinned_or_on_path("spirv-val"));
    if let Some(validator) = validator.filter(|validator| knows(validator, &["--target-env", version])) {
        // Whether a device allows the tightest layout is not known here.
        plan.append([words![&validator, "--target-env", version, "--scalar-block-layout", Word::Output]]);
        plan.tools = toolchains.with_programs(&plan.tools, &[validator])?;
    }
    Ok(plan)
}

/// The plan for a `command` of glslc's that a build system made.
pub fn glslc_plan(
    toolchains: &Toolchains,
    request: &PlanRequest,
    path: &str,
    command: Vec<Word>,
) -> Result<CompilePlan, Problem> {
    plan_of(toolchains, request, Toolchain::new("glslc", "", path), command)
}

fn plan_of(
    toolchains: &Toolchains,
    request: &PlanRequest,
    toolchain: Toolchain,
    command: Vec<Word>,
) -> Result<CompilePlan, Problem> {
    let folders = values(&crate::Bindings::default().fill(&command), "-I");
    // No depfile says which file an `#include` led to, and the three search in different orders. So every place counts.
    let search = SearchPath {
        angled: [folders, vec![".".into()]].concat(),
        is_unordered: true,
        searches_all_includers: toolchain.name != "glslc",
        ..SearchPath::default()
    };
    let tools = toolchains.tools([&toolchain.path.to_string_lossy().into_owned()], &[])?;
    let plan = CompilePlan::new(
        request,
        toolchain,
        vec![Stage::compile(Tracking::Scan, vec![command])],
        tools,
        search.into(),
    );
    Ok(CompilePlan { split: Some(Split::Shader(None)), ignores_depfile: true, diagnose, ..plan })
}

/// Those of each `option` in `command`, whether joined to it or not.
pub(super) fn values(command: &[String], option: &str) -> Vec<String> {
    let value = |(at, word): (usize, &String)| match word.strip_prefix(option)? {
        "" => command.get(at + 1).cloned(),
        joined => Some(joined.into()),
    };
    command.iter().enumerate().filter_map(value).collect()
}

pub(super) fn choose(
    toolchains: &Toolchains,
    request: &PlanRequest,
) -> Result<(ToolKind, Toolchain), Problem> {
    let (name, chosen) = (request.options.toolchain.as_deref(), toolchains.chosen_kind(request));
    let kinds = request
        .options
        .language
        .tools(request.arch().vendor)
        .iter()
        .filter(|kind| chosen.is_none_or(|chosen| chosen == **kind));
    let mut found = Vec::new();
    for kind in kinds.clone() {
        found.extend(toolchains.configured(*kind, name)?.map(|program| (*kind, program)));
    }
    let on_path = |kind: &ToolKind| {
        let program = if *kind == ToolKind::Glslang { "glslangValidator" } else { kind.name() };
        Some((*kind, (toolchains.pinned_or_on_path(program)?, format!("it is the `{program}` on PATH"))))
    };
    let names = Language::listed(kinds.clone().map(|kind| kind.name()), "or");
    let (kind, (path, why)) = (found.into_iter().next().or_else(|| kinds.clone().find_map(on_path)))
        .ok_or_else(|| Problem::missing(format!("there is no {names}"), INSTALL))?;
    let version = toolchains.probe(Key::new("shader compiler").part(&path), |probe| {
        let answer = toolchains.ask(probe, vec![path.clone(), "--version".into()])?.log;
        let is_version = |word: &&str| {
            word.contains('.') && word.trim_start_matches('v').starts_with(|char: char| char.is_ascii_digit())
        };
        Ok::<_, Problem>(
            answer
                .split([' ', '\n', ':'])
                .find(is_version)
                .unwrap_or_default()
                .trim_start_matches('v')
                .to_owned(),
        )
    });
    Ok((kind, Toolchain { name: kind.name().into(), version: (*version).clone()?, path: path.into(), why }))
}

/// The stage that a name such as `k.frag` or `k.frag.hlsl` has, or else compute.
fn stage(source: &str) -> (&'static str, &'static str) {
    let has = |stage: &&(&str, &str)| {
        file_name(source).split('.').skip(1).any(|part| part.eq_ignore_ascii_case(stage.0))
    };
    let others =
        ["mesh", "task", "rgen", "rint", "rahit", "rchit", "rmiss", "rcall"].map(|name| (name, "lib_6_3"));
    *[&STAGES[..], &others].concat().iter().find(has).unwrap_or(&STAGES[0])
}

fn glslc(options: &CompileOptions, version: &str) -> Vec<Word> {
    let level = match options.opt_level {
        '0' => "-O0",
        's' | 'z' => "-Os",
        _ => "-O",
    };
    words![
        format!("--target-env={version}"),
        // For HLSL, older releases write a decoration that is gone from later versions of SPIR-V.
        ..(options.language == Language::Hlsl).then_some("--target-spv=spv1.3"),
        "-x",
        options.language.name(),
        Word::Derived(|names| format!("-fshader-stage={}", stage(names.source).0)),
        level,
        ..options.debug.then_some("-g"),
        ..options.std.iter().map(|std| format!("-std={std}"))
    ]
}

fn glslang(options: &CompileOptions, version: &str) -> Vec<Word> {
    words![
        "--quiet",
        "--target-env",
        version,
        "-S",
        Word::Derived(|names| stage(names.source).0.into()),
        ..matches!(options.opt_level, 's' | 'z').then_some("-Os"),
        ..options.debug.then_some("-g"),
        ..options.std.iter().flat_map(|std| ["--glsl-version", std])
    ]
}

fn dxc(options: &CompileOptions, version: &str) -> Vec<Word> {
    words![
        "-spirv",
        format!("-fspv-target-env={version}"),
        "-T",
        Word::Derived(|names| stage(names.source).1.into()),
        ..(options.opt_level == '0').then_some("-O0"),
        ..options.debug.then_some("-Zi"),
        ..options.std.iter().flat_map(|std| ["-HV", std])
    ]
}
