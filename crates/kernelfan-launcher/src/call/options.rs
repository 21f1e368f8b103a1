//! Groups the words of a command line into options, by what nvcc, clang and GCC each take a value after.

use std::fmt;

use kernelfan_compile::argv::flags::ExpandedFlags;
use kernelfan_model::PassThrough;

use super::{Declined, Driver};

/// nvcc's options that take a value, each as its short name and its long one. The value follows `=` or as the next word.
const NVCC_VALUES: &str = "o:output-file include:pre-include l:library D:define-macro U:undefine-macro I:include-path \
    isystem:system-include L:library-path odir:output-directory ccbin:compiler-bindir arbin:archiver-binary \
    ldir:libdevice-directory target-dir:target-directory opt-info:optimization-info O:optimize Ofc:Ofast-compile \
    m:machine Xcompiler:compiler-options Xlinker:linker-options Xarchive:archive-options Xptxas:ptxas-options \
    Xnvlink:nvlink-options t:threads idp:input-drive-prefix ddp:dependency-drive-prefix dp:drive-prefix \
    MT:dependency-target-name MF:dependency-output arch:gpu-architecture code:gpu-code gencode:generate-code \
    rdc:relocatable-device-code e:entries hls:host-linker-script brief-diag:brief-diagnostics jtd:jump-table-density \
    optf:options-file cudart cudadevrt dopt ftemplate-backtrace-limit ftemplate-depth x std static-global-template-stub \
    device-entity-has-hidden-visibility split-compile split-compile-extended fdevice-time-trace keep-dir time run-args \
    maxrregcount ftz prec-div prec-sqrt fmad default-stream Werror diag-error diag-suppress diag-warn \
    device-stack-protector compress-mode frandom-seed sanitize Xcicc Xcudafe Xfatbin";
/// Those of its switches that matter here, in the same form.
const NVCC_SWITCHES: &str = "c:compile dc:device-c dw:device-w cubin ptx MD:generate-dependencies-with-compile \
    MMD:generate-nonsystem-dependencies-with-compile MP:generate-dependency-targets M:generate-dependencies \
    MM:generate-nonsystem-dependencies E:preprocess dlink:device-link v:verbose V:version h:help clean:clean-targets \
    objtemp:objdir-as-tempdir noprof:dont-use-profile g:debug G:device-debug lineinfo:generate-line-info \
    dlto:dlink-time-opt lto cuda fatbin optix-ir ltoir link lib run dryrun keep save-temps jobserver";
/// These of nvcc's options may also have their value joined to them.
const NVCC_JOINED: [&str; 7] = ["-D", "-U", "-I", "-L", "-l", "-O", "-t"];
/// Clang's options whose value is joined to them or is the next word. A name comes before any that is a prefix of it.
const CLANG_JOINED: [&str; 20] = [
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-imacros",
    "-isysroot",
    "-iprefix",
    "-iwithprefix",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-D",
    "-U",
    "-I",
    "-L",
    "-B",
    "-l",
    "-x",
    "-o",
];
/// Those whose value is always the next word, besides all that start with `-X`.
const CLANG_SEPARATE: [&str; 11] = [
    "-wrapper",
    "-mllvm",
    "-target",
    "--sysroot",
    "--config",
    "-resource-dir",
    "-include-pch",
    "--param",
    "-ivfsoverlay",
    "-serialize-diagnostics",
    "--serialize-diagnostics",
];
/// nvcc's options that choose another phase, keep files, or print more than messages.
const NVCC_SIDE_EFFECTS: &str = "M MM E dlink v V h clean objtemp noprof cuda ltoir link lib run dryrun \
    keep keep-dir save-temps time fdevice-time-trace idp ddp dp jobserver";
/// The same for clang and the host compiler, by their whole names and by how they start.
const SIDE_EFFECTS: [&str; 7] = ["-E", "-S", "-H", "-v", "-###", "--version", "--verbose"];
const SIDE_EFFECT_STARTS: &str = "-M -dependency- --dependenc --write- --user-dep --help -print- --print- -dump -emit- \
    -fsyntax-only -save- --save- -fsave- -fdump -ftime- -fmem-report -fproc-stat -fopt-info -foptimization-record \
    -fstack-usage -fcallgraph-info -fprofile -fcoverage -ftest-coverage --coverage -coverage -gsplit-dwarf \
    -serialize- --serialize- -frecord- -grecord-command -fdiagnostics-add-output -fdiagnostics-set-output \
    -fdiagnostics-format -fthin-link -gen-cdb -fcrash- --analyze -working-directory -Wa,-a \
    --MD -time -fcompare-debug -fmodule-output --driver-mode=cl -fdeps- -fanalyzer-dump --language \
    --output --preprocess --assemble --precompile -aux-info";
/// With these, clang puts its whole command into the object. GCC leaves out the output and the depfile.
const RECORDING_COMMAND: [&str; 2] = ["-grecord-gcc-switches", "-gcodeview"];

/// What an option means to the launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Input,
    Output,
    OutputFolder,
    Language,
    ResponseFile,
    /// `-MD` or `-MMD`.
    Depfile,
    DepfilePath,
    DepfileTarget,
    PhonyRules,
    /// It says where the compiler stops, as `-c` does.
    Phase,
    /// It names GPUs.
    Arch,
    Other,
}

impl Role {
    /// Whether it says how to compile, and not what or where to.
    pub(super) fn is_setting(self) -> bool {
        matches!(self, Self::Phase | Self::Arch | Self::Other)
    }
}

/// One option with its value, or one input.
#[derive(Clone, Debug, PartialEq)]
pub struct CallOption {
    /// For nvcc the short name, however it was spelled. For an option that is not known here, the whole word.
    pub name: String,
    pub value: Option<String>,
    /// As it was written.
    pub words: Vec<String>,
    pub(super) role: Role,
}

/// Whether the device code of a call with these options still needs a device link.
pub fn is_relocatable(options: &[CallOption]) -> bool {
    let verdict = |option: &CallOption| match &*option.name {
        "-rdc" => Some(option.value.as_deref() == Some("true")),
        "-dc" | "-fgpu-rdc" | "-fcuda-rdc" => Some(true),
        "-dw" | "-fno-gpu-rdc" => Some(false),
        _ => None,
    };
    options.iter().any(|option| option.name == "-dlto")
        || options.iter().rev().find_map(verdict).unwrap_or(false)
}

impl CallOption {
    pub fn is_arch(&self) -> bool {
        self.role == Role::Arch
    }

    /// Whether it asks for this machine's GPUs.
    pub(crate) fn is_native(&self) -> bool {
        self.is_arch() && self.value.as_deref() == Some("native")
    }

    pub(crate) fn has_clang_record_command(&self) -> bool {
        RECORDING_COMMAND.contains(&&*self.name)
    }

    pub(crate) fn is_phase(&self) -> bool {
        self.role == Role::Phase
    }

    pub(crate) fn names_header_folder(&self) -> bool {
        ["-I", "-isystem", "-iquote", "-idirafter"].contains(&&*self.name)
    }

    /// Whether its value is a header or a folder of headers.
    pub(super) fn names_headers(&self) -> bool {
        self.names_header_folder()
            || ["-include", "-imacros", "-isysroot", "--sysroot"].contains(&&*self.name)
    }

    pub(super) fn with_value(&self, value: &str) -> Self {
        let mut words = self.words.clone();
        let last = words.last_mut().expect("an option has a word");
        last.replace_range(last.len() - self.value.as_ref().map_or(0, String::len).., value);
        Self { value: Some(value.into()), words, ..self.clone() }
    }

    /// The name of the option in it that makes the compiler do more than write the output and its messages.
    pub(super) fn side_effect(&self, driver: Driver) -> Option<String> {
        if driver == Driver::Nvcc && NVCC_SIDE_EFFECTS.split(' ').any(|name| self.name.get(1..) == Some(name))
        {
            return Some(self.name.clone());
        }
        if driver != Driver::Nvcc && self.is_native() {
            return Some(self.to_string());
        }
        // What ptxas prints under `-v` is a message like any other.
        let is_for_compiler = self.role.is_setting()
            && !self.names_headers()
            && !["-Xptxas", "-Xcuda-ptxas", "-D", "-U"].contains(&&*self.name);
        let has_effect = |word: &&String| {
            SIDE_EFFECTS.contains(&&***word)
                || SIDE_EFFECT_STARTS.split(' ').any(|start| word.starts_with(start))
        };
        let pieces = is_for_compiler.then(|| ExpandedFlags::pieces_of(&self.words))?;
        pieces.iter().chain(&self.words).find(has_effect)?.split('=').next().map(Into::into)
    }
}

impl fmt::Display for CallOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words.join(" "))
    }
}

/// How an option's first word gives its value.
enum Value<'a> {
    None,
    Joined(&'a str),
    Next,
}

pub(super) fn split_options(driver: Driver, words: &[String]) -> Result<Vec<CallOption>, Declined> {
    let (mut options, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let (name, value) = match word.strip_prefix('@') {
            Some(file) if driver != Driver::Nvcc => ("@".into(), Value::Joined(file)),
            _ if !word.starts_with('-') => (String::new(), Value::Joined(word)),
            _ if driver == Driver::Nvcc => nvcc_option(word),
            _ => clang_option(word),
        };
        let mut own = vec![word.clone()];
        let value = match value {
            Value::None => None,
            Value::Joined(value) => Some(value.to_owned()),
            Value::Next => {
                let missing = || Declined::new(PassThrough::NoCompile, format!("{word} has no value"));
                own.push(words.next().ok_or_else(missing)?.clone());
                own.last().cloned()
            }
        };
        options.push(CallOption { role: role(&name), name, value, words: own });
    }
    Ok(options)
}

fn role(name: &str) -> Role {
    match name {
        "" | "-" => Role::Input,
        "-o" => Role::Output,
        "-odir" => Role::OutputFolder,
        "-x" => Role::Language,
        "@" | "-optf" => Role::ResponseFile,
        "-MD" | "-MMD" => Role::Depfile,
        "-MF" => Role::DepfilePath,
        "-MT" | "-MQ" => Role::DepfileTarget,
        "-MP" => Role::PhonyRules,
        "-c" | "-dc" | "-dw" | "-cubin" | "-ptx" | "-fatbin" | "-optix-ir" => Role::Phase,
        "-arch" | "-code" | "-gencode" | "--offload-arch" => Role::Arch,
        _ => Role::Other,
    }
}

fn nvcc_option(word: &str) -> (String, Value<'_>) {
    let (start, joined) = word.split_once('=').map_or((word, None), |(start, value)| (start, Some(value)));
    let short_name = |table: &str| {
        let mut names = table.split(' ').map(|names| names.split_once(':').unwrap_or((names, names)));
        let is_meant = |(short, long): &(&str, &str)| {
            start.strip_prefix("--").map_or(start[1..] == **short, |name| name == *long)
        };
        names.find(is_meant).map(|(short, _)| format!("-{short}"))
    };
    if let Some(name) = short_name(NVCC_VALUES) {
        return (name, joined.map_or(Value::Next, Value::Joined));
    }
    let with_joined = || {
        let name = NVCC_JOINED.iter().find(|name| word.starts_with(**name))?;
        Some((name.to_string(), Value::Joined(&word[name.len()..])))
    };
    (short_name(NVCC_SWITCHES).map(|name| (name, Value::None)))
        .or_else(with_joined)
        .unwrap_or((word.into(), Value::None))
}

fn clang_option(word: &str) -> (String, Value<'_>) {
    if CLANG_SEPARATE.contains(&word) || word.starts_with("-X") {
        return (word.into(), Value::Next);
    }
    let archs = ["--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target="];
    if let Some(list) = archs.iter().find_map(|option| word.strip_prefix(option)) {
        return ("--offload-arch".into(), Value::Joined(list));
    }
    if let Some(folder) = word.strip_prefix("--sysroot=") {
        return ("--sysroot".into(), Value::Joined(folder));
    }
    match CLANG_JOINED.iter().find_map(|name| Some((*name, word.strip_prefix(name)?))) {
        Some((name, "")) => (name.into(), Value::Next),
        Some((name, value)) => (name.into(), Value::Joined(value)),
        None => (word.into(), Value::None),
    }
}
