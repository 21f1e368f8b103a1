//! Under strace, no compiler reads or looks for a file that is not among the inputs, or an exception in docs/cache.md.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project::{BINARY, Project, Run};
use crate::support::tools::{device_libraries, installed, llvm};
use crate::support::{cases, is_extended};
use crate::toolchains::vendors::{BACKENDS, on_backend, storing};

/// What programs load that has no part in what they write, and the system's programs that start or connect them.
#[rustfmt::skip]
const SYSTEM_FILES: [&str; 25] = [
    "libc.so", "libdl.so", "libpthread.so", "librt.so", "libgcc_s.so", "libffi.so", "libedit.so", "libtinfo.so", "libbsd.so",
    "libmd.so", "libxml2.so", "libicu", "liblzma.so", "libz3.so", "libacl.so", "libselinux.so", "libpcre2", "ld.so.",
    "dash", "env", "sed", "os-release", "debian_version", "UTC", "localtime",
];

/// Whether docs/cache.md says that this access is not covered.
fn is_exception(Access { path, is_read, program, is_offload_stub }: &Access, project: &Project) -> bool {
    let (text, name) = (path.to_str().unwrap(), path.file_name().unwrap().to_str().unwrap());
    if let Ok(inside) = path.strip_prefix(&project.root) {
        let is_argument = name.starts_with('-') || inside.to_str().unwrap().starts_with("-fresolution=");
        let is_own_name = is_argument || ["elf_x86_64", "dummy", "_%%%%%%%%"].contains(&name);
        let is_for_loader = name.contains(".so.") && program != "ld" && !program.contains("lld");
        let is_for_stub = *is_offload_stub && inside.starts_with("x86_64-linux-gnu");
        return !is_read && (is_own_name || is_for_loader || is_for_stub);
    }
    let is_header = text.contains("/include/") && name != "c++";
    let is_host_library = program == "ld" && name.ends_with(".a");
    ["/proc/", "/sys/", "/dev/", "/etc/ld.so.conf.d/"].iter().any(|folder| text.starts_with(folder))
        || SYSTEM_FILES.iter().any(|start| name.starts_with(start)) && !is_header
        || *is_offload_stub && is_header
        || !is_read && !is_header && !is_host_library
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    path: PathBuf,
    /// Its content was read or run. Otherwise only its presence was asked for.
    is_read: bool,
    program: String,
    /// GCC's mkoffload started the program, to compile the code that registers the device's image.
    is_offload_stub: bool,
}

/// `path` without links and dots, as far as it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.components().next_back() {
        Some(last) if path.parent().is_some() => real(path.parent().unwrap()).join(last),
        _ => path.into(),
    })
}

/// What the processes of jobs did, from the files in which strace wrote the calls of each thread.
fn accesses(project: &Project) -> BTreeSet<Access> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        (path.extension().unwrap().to_str().unwrap().to_owned(), fs::read_to_string(path).unwrap())
    };
    let threads: HashMap<_, _> = fs::read_dir(project.beside("trace")).unwrap().map(read).collect();
    let first = threads.keys().find(|id| threads[*id].starts_with(&format!("execve(\"{BINARY}\""))).unwrap();
    let (mut pending, mut found) =
        (vec![(first.as_str(), BINARY, project.root.clone(), false)], BTreeSet::new());
    while let Some((id, mut program, mut folder, mut is_offload_stub)) = pending.pop() {
        for line in threads[id].lines().take_while(|line| !line.contains("kernelfan-cleanup_process")) {
            let Some(((call, arguments), (_, result))) = line.split_once('(').zip(line.rsplit_once(" = "))
            else {
                continue;
            };
            if threads.contains_key(result) && (call.starts_with("clone") || call.ends_with("fork")) {
                pending.push((result, program, folder.clone(), is_offload_stub));
            }
            let Some(name) = arguments.split('"').nth(1).filter(|name| !name.is_empty()) else { continue };
            // A call such as `openat` starts from a folder that strace shows in angle brackets.
            let start = arguments.split('"').next().unwrap().split(['<', '>']).nth(1);
            let (path, succeeded) = (start.map_or(&*folder, Path::new).join(name), !result.starts_with('-'));
            match call {
                "execve" if succeeded => program = name,
                "chdir" if succeeded => folder.clone_from(&path),
                _ => {}
            }
            is_offload_stub |= program.ends_with("/mkoffload");
            let path = if path.starts_with("/proc") { path } else { real(&path) };
            if program != BINARY && !path.starts_with(project.beside("tmp")) && !path.is_dir() {
                let is_read = succeeded && (call == "execve" || call.starts_with("open"));
                found.insert(Access {
                    path,
                    is_read,
                    program: program.rsplit('/').next().unwrap().into(),
                    is_offload_stub,
                });
            }
        }
    }
    found
}

/// The facts in a debug log.
#[derive(Default)]
struct Facts {
    /// The files whose content is part of a result's key.
    contents: HashSet<PathBuf>,
    /// Every path that a result or the choice of its commands depends on.
    presences: HashSet<PathBuf>,
    /// The folders that are missing or whose names count. Nothing can appear below them unnoticed.
    closed: HashSet<PathBuf>,
}

impl Facts {
    fn of(project: &Project) -> Self {
        let (mut facts, mut is_probe, mut clang) = (Self::default(), false, llvm(19));
        let log = fs::read_to_string(project.beside("debug.log")).unwrap();
        if log.lines().any(|line| line.contains("commands: ") && line.contains("/clang-22 ")) {
            clang = llvm(22);
        }
        let libraries = if log.contains("nvidiacl.bc") { "/usr/lib/clc".into() } else { device_libraries() };
        let log = log.replace("<libraries>", &libraries);
        let log = log.replace("<clang>", &clang).replace("<cuda>", installed("cuda").to_str().unwrap());
        for line in log.lines() {
            let Some((path, state)) = line.strip_prefix("    ").and_then(|fact| fact.rsplit_once(": "))
            else {
                is_probe = line.contains("] probe ");
                continue;
            };
            let (path, is_content) =
                (real(&project.path(path)), state.bytes().all(|byte| byte.is_ascii_hexdigit()));
            facts.contents.extend((is_content && !is_probe).then(|| path.clone()));
            facts.closed.extend((is_content || state == "Absent").then(|| path.clone()));
            facts.presences.insert(path);
        }
        facts
    }

    fn cover(&self, Access { path, is_read, .. }: &Access) -> bool {
        if *is_read {
            return self.contents.contains(path);
        }
        // The folder that is missing may lie above a fact's path, or be all that the compiler asked for.
        let first_missing = path.ancestors().take_while(|step| !step.exists()).last().unwrap_or(path);
        self.presences.iter().any(|known| known.starts_with(path))
            || path
                .ancestors()
                .take_while(|step| step.starts_with(first_missing))
                .any(|step| self.closed.contains(step))
            || first_missing.parent().is_some_and(|folder| self.closed.contains(folder))
    }
}

/// The accesses of a build's jobs that no fact covers.
fn uncovered(project: &Project) -> Vec<Access> {
    let found = unlisted_accesses(project);
    project.built().compiles(0);
    assert_eq!(project.notes("debug.log").iter().find(|line| line.contains("not to be stored")), None);
    found
}

fn unlisted_accesses(project: &Project) -> Vec<Access> {
    // This asks the compilers all questions, so that the traced build runs only jobs.
    project.run(&["explain"]).exits(0);
    fs::create_dir(project.beside("trace")).unwrap();
    let mut strace = project.program("strace");
    strace.args("-ff --seccomp-bpf -qq -y -s64 -e trace=%file,%process -o ../trace/thread".split(' '));
    strace.args([BINARY, "build"]).env("KERNELFAN_LOG", project.beside("debug.log"));
    Run::from(strace.output().unwrap()).exits(0);
    let (facts, accesses) = (Facts::of(project), accesses(project));
    assert!(accesses.iter().any(|access| access.is_read && access.path.starts_with(project.path("src"))));
    accesses.into_iter().filter(|access| !facts.cover(access) && !is_exception(access, project)).collect()
}

const SOURCE: &str = "\
#include \"beside.h\"\n#include <listed.h>\n#define NAME <computed.h>\n#include NAME\n\
#if __has_include(\"nowhere.h\") || __has_include(<deep/nowhere.h>)\n#error\n#endif\n";
const FILES: [(&str, &str); 14] = [
    ("src/beside.h", "#pragma once\n#include \"deep/inner.h\"\n"),
    ("inc/deep/inner.h", "#include \"../listed.h\"\n"),
    ("inc/listed.h", "#ifndef LISTED\n#define LISTED\n#include <next.h>\n#endif\n"),
    ("inc/next.h", "#if __has_include_next(<next.h>)\n#include_next <next.h>\n#endif\n"),
    ("inc/computed.h", ""),
    ("system/next.h", ""),
    ("quoted/other.h", ""),
    ("after/forced.h", "#define FORCED 1\n"),
    ("macros", "#define FROM_MACROS 1\n"),
    ("outer.rsp", "-DOUTER @inner"),
    ("inner", "-DINNER\r\n"),
    ("own.cfg", "# A comment\n-DCONFIGURED -I<CFGDIR>/configured\n"),
    ("names", "fun:nothing\n"),
    ("exports", "{ global: *; };\n"),
];
/// For clang's and GCC's preprocessors.
const SEARCH: &str = "-iquote quoted -isystem system -idirafter after -Imissing -iprefix pre/ -iwithprefixbefore fix \
                      -include forced.h -imacros macros @outer.rsp -MMD -MF own.d -Wall -ffile-prefix-map=src=other";
const CLANG: &str = "--config=./own.cfg -fsanitize-ignorelist=names -ffp-contract=fast -fno-unroll-loops \
                     -mllvm -inline-threshold=100 -Xclang -fno-validate-pch";
const NVCC: &str = "-isystem system -Imissing -include after/forced.h -optf inner --use_fast_math --expt-relaxed-constexpr \
                    --extended-lambda -maxrregcount=64 -Xptxas -warn-spills -Xcompiler -Wall,-iquote,quoted -MMD";
const LINKER: &str = "-Lmissing -Lquoted -Llib -lh -Wl,--version-script=exports -Wl,--gc-sections";

fn project(backend: (&str, &str, &str), settings: &str, flags: &[&str]) -> Project {
    let flags: Vec<_> = flags.iter().flat_map(|flags| flags.split_whitespace()).collect();
    let is_c = backend.0.ends_with(".c");
    let source = [if is_c { "#include <math.h>\n" } else { "" }, SOURCE, &storing(backend.0, "1")].concat();
    let project = on_backend(backend, &source, &format!("include = ['inc']\nflags = {flags:?}\n{settings}"))
        .with_real_headers();
    FILES.iter().for_each(|(path, text)| project.write(path, text));
    project.write("lib/libh.a", "!<arch>\n");
    project.write(&format!("src/part{}", &backend.0[1..]), "#include <listed.h>\n");
    project
}

/// Builds with `flags`, a linked source and line tables. Under `--extended` it also builds with the flags alone.
fn check(backend: (&str, &str, &str), flags: &[&str]) {
    let linked = format!("link = ['src/part{}']\ndebug = true\nopt-level = 2", &backend.0[1..]);
    let settings = if is_extended() { &["", &linked][..] } else { &[&*linked] };
    assert_all_covered(settings.iter().map(|settings| project(backend, settings, flags)));
}

#[track_caller]
fn assert_all_covered(projects: impl IntoIterator<Item = Project>) {
    let found: BTreeSet<_> = projects.into_iter().flat_map(|project| uncovered(&project)).collect();
    let lines: Vec<_> = found.iter().map(|access| format!("{access:?}")).collect();
    assert!(found.is_empty(), "not among the inputs:\n{}", lines.join("\n"));
}

#[test]
fn opencl_for_amd() {
    check(BACKENDS[0], &[SEARCH, CLANG, LINKER, "-cl-std=CL2.0 -cl-fast-relaxed-math"]);
    // With flags as plain as these, the compile is split into stages.
    assert_all_covered([
        project(BACKENDS[0], "", &[]),
        project(BACKENDS[0], "", &["-cl-mad-enable -Isystem"]),
    ]);
}

#[test]
fn opencl_for_nvidia() {
    check(BACKENDS[1], &[SEARCH, CLANG, "-cl-mad-enable"]);
}

#[test]
fn opencl_for_spirv() {
    check(BACKENDS[2], &[SEARCH, CLANG, "-cl-std=CL3.0"]);
}

#[test]
fn opencl_for_intel() {
    check(
        BACKENDS[3],
        &["-I system -Imissing -cl-std=CL2.0 -cl-mad-enable -cl-intel-greater-than-4GB-buffer-required"],
    );
}

#[test]
fn hip() {
    check(BACKENDS[4], &[SEARCH, CLANG, "-std=c++17 -ffast-math -munsafe-fp-atomics"]);
}

#[test]
fn cuda() {
    check(BACKENDS[5], &[NVCC]);
    if is_extended() {
        assert_all_covered([project(BACKENDS[6], "", &["-std=c++20 -lineinfo -ccbin g++"])]);
    }
}

#[test]
fn host_objects() {
    let object = "emit = 'object'";
    assert_all_covered(cases(
        &[1],
        [
            project(BACKENDS[4], object, &[SEARCH, CLANG, "-include hip/hip_runtime.h"]),
            project(BACKENDS[5], object, &[NVCC]),
        ],
    ));
}

#[test]
fn openmp_with_gcc() {
    check(BACKENDS[7], &[SEARCH, LINKER, "-std=gnu11 -ffast-math -fstack-protector-strong"]);
}

#[test]
fn openmp_with_clang() {
    check(BACKENDS[8], &[SEARCH, CLANG, LINKER, "-std=gnu11"]);
}

#[test]
fn a_file_that_a_compiler_reads_or_looks_for_in_secret_is_reported() {
    let mut project = project(BACKENDS[0], "", &[]);
    project.write("secret", "\n");
    project.script_compiler("read -r line < secret; test -e wanted || true");
    // Under strace, kernelfan cannot trace this wrapper itself.
    let found = unlisted_accesses(&project);
    let has = |name, is_read| {
        found.iter().any(|access| access.path == project.path(name) && access.is_read == is_read)
    };
    assert!(has("secret", true) && has("wanted", false), "{found:?}");
}
