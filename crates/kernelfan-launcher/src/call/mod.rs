//! Reads a compiler's command line, as a build system writes it. It finds the source, the output and the depfile, and
//! leaves the meaning of the other options to the compiler. A call in which anything is unclear is declined.

mod base_dirs;
mod environment;
mod hipcc;
mod invocation;
mod options;

use std::path::Path;

use kernelfan_compile::discover::programs::variable;
use kernelfan_engine::path::{file_name, join};
use kernelfan_model::{Emit, Language, PassThrough};

pub use self::environment::{DISABLE, is_on};
pub(crate) use self::environment::{NVCC_FLAGS, setting};
pub(crate) use self::invocation::Invocation;
pub use self::invocation::{STARTED, is_own_link, next_program};
pub use self::options::{CallOption, is_relocatable};
use self::options::{Role, split_options};

const DEEPEST_RESPONSE_FILE: usize = 8;
const LONGEST_RESPONSE_FILE: u64 = 16 << 20;
/// nvcc's options for an output other than an object, each with that output's extension.
const DEVICE_PHASES: [(&str, &str); 4] =
    [("-ptx", "ptx"), ("-cubin", "cubin"), ("-fatbin", "fatbin"), ("-optix-ir", "optixir")];

/// Why a call is left to the plain compiler.
#[derive(Clone, Debug, PartialEq)]
pub struct Declined {
    pub reason: PassThrough,
    /// For the log and for `explain`.
    pub detail: String,
}

impl Declined {
    pub fn new(reason: PassThrough, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string() }
    }
}

impl From<PassThrough> for Declined {
    fn from(reason: PassThrough) -> Self {
        Self::new(reason, "")
    }
}

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.reason, if self.detail.is_empty() { "" } else { ": " }, self.detail)
    }
}

/// The compiler driver that parses a command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Nvcc,
    Clang,
    /// It adds options, and calls one of the others.
    Hipcc,
    /// Also `cc` and `c++`, which may turn out to be clang.
    Gcc,
    Glslc,
}

impl Driver {
    pub fn of(program: &str) -> Option<Self> {
        let name = file_name(program);
        // Microsoft's options mean other things.
        name.split(['-', '.', '_']).filter(|_| !name.contains("clang-cl")).find_map(|word| match word {
            "nvcc" => Some(Self::Nvcc),
            "clang" | "clang++" | "amdclang" | "amdclang++" => Some(Self::Clang),
            "glslc" => Some(Self::Glslc),
            "hipcc" => Some(Self::Hipcc),
            "gcc" | "g++" | "cc" | "c++" => Some(Self::Gcc),
            _ => None,
        })
    }
}

/// The language of a call's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Cuda,
    Hip,
    C,
    Cxx,
    Glsl,
    Hlsl,
}

impl Dialect {
    /// Of the manifest's languages, OpenMP is the one whose sources are C and C++.
    pub fn language(self) -> Language {
        match self {
            Self::Cuda => Language::Cuda,
            Self::Hip => Language::Hip,
            Self::C | Self::Cxx => Language::OpenMp,
            Self::Glsl => Language::Glsl,
            Self::Hlsl => Language::Hlsl,
        }
    }

    pub fn is_for_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip)
    }

    /// As `-x` names it for clang and GCC.
    pub(crate) fn name(self) -> &'static str {
        ["cuda", "hip", "c", "c++", "glsl", "hlsl"][self as usize]
    }
}

/// The depfile that a call asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DepfileRequest {
    pub path: String,
    /// Each `-MT` and `-MQ`.
    pub targets: Vec<CallOption>,
    pub(crate) has_system_headers: bool,
    /// `-MP`: each header also gets a rule of its own.
    pub(crate) has_phony_rules: bool,
}

/// One compile of one source.
#[derive(Clone, Debug)]
pub struct CompilerCall {
    pub driver: Driver,
    pub program: String,
    pub source: String,
    pub dialect: Dialect,
    /// The value of `-x`, if that is what gives the dialect.
    pub(crate) named_dialect: Option<String>,
    pub output: String,
    pub emit: Emit,
    pub(crate) depfile: Option<DepfileRequest>,
    /// Every option in order, also those in response files and in nvcc's variables.
    pub options: Vec<CallOption>,
    /// The command line, with the options of most response files in their place.
    written: Vec<CallOption>,
}

/// What has been read of a command line so far.
struct Reader<'a> {
    driver: Driver,
    folder: &'a Path,
    options: Vec<CallOption>,
    written: Vec<CallOption>,
}

impl CompilerCall {
    /// Relative paths in `words` start at `folder`. With `obeys_variables`, nvcc's variables add their options.
    pub fn parse(words: &[String], folder: &Path, obeys_variables: bool) -> Result<Self, Declined> {
        let program = words.first().cloned().unwrap_or_default();
        let driver =
            Driver::of(&program).ok_or_else(|| PassThrough::OtherCompiler(file_name(&program).into()))?;
        let mut reader = Reader { driver, folder, options: Vec::new(), written: Vec::new() };
        let [before, after] = NVCC_FLAGS.map(|name| {
            variable(name).filter(|_| obeys_variables && driver == Driver::Nvcc).unwrap_or_default()
        });
        reader.skim(&before, 0)?;
        reader.read(&words[1..], 0)?;
        reader.skim(&after, 0)?;
        let Reader { options, written, .. } = reader;

        let with_role = |role| options.iter().filter(move |option: &&CallOption| option.role == role);
        let only = |role| match with_role(role).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [option] => Ok(Some(option.value.clone().unwrap_or_default())),
            [_, _, ..] if role == Role::Input => Err(PassThrough::SeveralSources),
            [_, second, ..] => Err(PassThrough::Option(format!("a second {}", second.name))),
        };
        let (emit, extension) = output_kind(driver, &options).ok_or(PassThrough::NoCompile)?;
        let source = only(Role::Input)?.ok_or(PassThrough::NoCompile)?;
        let (dialect, named_dialect) = dialect(driver, &program, &options, &source)?;
        let with_extension =
            |path: &str, extension| Path::new(path).with_extension(extension).to_string_lossy().into_owned();
        let output = match (only(Role::Output)?, only(Role::OutputFolder)?, extension) {
            (Some(output), None, _) if output != "-" => output,
            (None, folder, Some(extension)) => {
                join(&folder.unwrap_or_default(), &with_extension(file_name(&source), extension))
            }
            (Some(_), Some(_), _) => return Err(PassThrough::Option("-odir together with -o".into()).into()),
            _ => return Err(PassThrough::Output.into()),
        };
        let targets: Vec<_> = with_role(Role::DepfileTarget).cloned().collect();
        let has_phony_rules = with_role(Role::PhonyRules).next().is_some();
        let depfile = match (only(Role::Depfile)?, only(Role::DepfilePath)?) {
            (None, None) if targets.is_empty() && !has_phony_rules => None,
            _ if driver == Driver::Nvcc
                && (targets.len() > 1 || with_role(Role::OutputFolder).next().is_some()) =>
            {
                return Err(PassThrough::Option("a depfile with -odir or a second -MT".into()).into());
            }
            (Some(_), path) if path.as_deref() != Some("-") => Some(DepfileRequest {
                path: path.unwrap_or_else(|| {
                    if driver == Driver::Glslc { format!("{output}.d") } else { with_extension(&output, "d") }
                }),
                targets,
                has_system_headers: with_role(Role::Depfile).any(|option| option.name == "-MD"),
                has_phony_rules,
            }),
            _ => {
                return Err(
                    PassThrough::Option("options for a depfile that name no file to write".into()).into()
                );
            }
        };
        Ok(Self { driver, program, source, dialect, named_dialect, output, emit, depfile, options, written })
    }

    /// Fails if an option makes the compiler do more than write the output and its messages.
    fn without_side_effect(self) -> Result<Self, Declined> {
        match self.options.iter().find_map(|option| option.side_effect(self.driver)) {
            Some(name) => Err(PassThrough::Option(name).into()),
            None => Ok(self),
        }
    }

    /// The options that say how to compile.
    pub fn settings(&self) -> impl Iterator<Item = &CallOption> {
        self.options.iter().filter(|option| option.role.is_setting())
    }

    /// The words that say how to compile: without the source, its language, the output and the depfile.
    pub fn arguments(&self) -> Vec<String> {
        let kept = self
            .written
            .iter()
            .filter(|option| option.role.is_setting() || option.role == Role::ResponseFile);
        kept.flat_map(|option| option.words.clone()).collect()
    }

    /// The options that name a response file which the compiler is left to read.
    pub(crate) fn response_files(&self) -> impl Iterator<Item = &CallOption> {
        self.written.iter().filter(|option| option.role == Role::ResponseFile)
    }

    /// A command that means the same as the one that was parsed.
    pub(crate) fn command(&self) -> Vec<String> {
        [self.program.clone()]
            .into_iter()
            .chain(self.written.iter().flat_map(|option| option.words.clone()))
            .collect()
    }

    /// Whether the output holds a hash of where the source is: clang's cuid, or the id of nvcc's module.
    pub(crate) fn hashes_path(&self) -> bool {
        let replaces_path = |word: &String| {
            ["-cuid=", "-fuse-cuid=none", "--orig_src_path_name="].iter().any(|start| word.starts_with(start))
        };
        self.dialect.is_for_gpu() && !self.options.iter().flat_map(|option| &option.words).any(replaces_path)
    }
}

/// The options of any command line, also of one that is no [`CompilerCall`]. `words` lack the program.
pub fn options_of(driver: Driver, words: &[String], folder: &Path) -> Result<Vec<CallOption>, Declined> {
    let mut reader = Reader { driver, folder, options: Vec::new(), written: Vec::new() };
    reader.read(words, 0).map(|()| reader.options)
}

impl Reader<'_> {
    fn read(&mut self, words: &[String], depth: usize) -> Result<(), Declined> {
        for option in split_options(self.driver, words)? {
            if option.role != Role::ResponseFile {
                self.written.push(option.clone());
                self.options.push(option);
                continue;
            }
            let names = option.value.as_deref().unwrap_or_default();
            let names: Vec<_> =
                if self.driver == Driver::Nvcc { names.split(',').collect() } else { vec![names] };
            let texts =
                names.iter().map(|name| self.response_file(name, depth)).collect::<Result<Vec<_>, _>>()?;
            let text = texts.join("\n");
            match self.sure_words(&text) {
                Some(words) => self.read(&words, depth + 1)?,
                None => {
                    self.skim(&text, depth + 1)?;
                    self.written.push(option);
                }
            }
        }
        Ok(())
    }

    /// Each compiler has its own rules for quotes. They agree on double quotes around a folder, which CMake writes.
    fn sure_words(&self, text: &str) -> Option<Vec<String>> {
        if !text.contains(['"', '\'', '\\']) {
            return Some(text.split_ascii_whitespace().map(String::from).collect());
        }
        let words = shlex::split(&text.replace('\r', " "))
            .filter(|_| !text.contains(['\'', '\\', ',', '#', '$', '`']))?;
        split_options(self.driver, &words).ok()?.iter().all(CallOption::names_headers).then_some(words)
    }

    /// Records the options in a text that the compiler will read by itself. They must all be settings.
    fn skim(&mut self, text: &str, depth: usize) -> Result<(), Declined> {
        let unclear = || Declined::new(PassThrough::ResponseFile, text);
        let words =
            shlex::split(&text.replace('\r', " ")).filter(|_| !text.contains('#')).ok_or_else(unclear)?;
        let (options, written) = (self.options.len(), self.written.len());
        self.read(&words, depth)?;
        self.written.truncate(written);
        self.options[options..]
            .iter()
            .all(|option| option.role.is_setting())
            .then_some(())
            .ok_or_else(unclear)
    }

    fn response_file(&self, name: &str, depth: usize) -> Result<String, Declined> {
        let path = self.folder.join(name);
        let is_readable =
            path.metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= LONGEST_RESPONSE_FILE);
        let text = (is_readable && depth < DEEPEST_RESPONSE_FILE).then(|| std::fs::read_to_string(path).ok());
        text.flatten()
            .filter(|text| !text.contains(['\0', '\u{feff}']))
            .ok_or_else(|| Declined::new(PassThrough::ResponseFile, name))
    }
}

/// What the call writes, and the extension that it gives an output without a name. `None` if it compiles nothing.
fn output_kind(driver: Driver, options: &[CallOption]) -> Option<(Emit, Option<&'static str>)> {
    let has = |name: &str| options.iter().any(|option| option.name == name);
    let is_for_device = options.iter().any(|option| option.name.ends_with("-device-only")) || has("--genco");
    Some(match DEVICE_PHASES.iter().find(|(name, _)| has(name)) {
        _ if ["-E", "-M", "-MM"].into_iter().any(has) => return None,
        Some(&(name, extension)) => (if name == "-ptx" { Emit::Ptx } else { Emit::Device }, Some(extension)),
        None if is_for_device || driver == Driver::Glslc => (Emit::Device, None),
        None => {
            options.iter().find(|option| option.role == Role::Phase).map(|_| (Emit::Object, Some("o")))?
        }
    })
}

/// Also gives the value of `-x`, if that decides. For clang and GCC, `-x` is about the files after it.
fn dialect(
    driver: Driver,
    program: &str,
    options: &[CallOption],
    source: &str,
) -> Result<(Dialect, Option<String>), PassThrough> {
    let applying = options.iter().take_while(|option| driver == Driver::Nvcc || option.role != Role::Input);
    let named = applying.filter(|option| option.role == Role::Language).last();
    let named = named.and_then(|option| option.value.clone()).filter(|name| name != "none");
    let name = named.as_deref().unwrap_or_else(|| file_name(source).rsplit_once('.').unwrap_or_default().1);
    // For glslc too, these are about the files after them.
    let mut after_source = options.iter().skip_while(|option| option.role != Role::Input);
    let is_late = after_source.any(|option| {
        ["-fshader-stage", "-fentry-point"].iter().any(|start| option.name.starts_with(start))
            || option.role == Role::Language
    });
    let dialect = match (driver, name) {
        (Driver::Glslc, _) if is_late => {
            return Err(PassThrough::Option("a stage, an entry point or -x after the source".into()));
        }
        (Driver::Glslc, "hlsl") => Dialect::Hlsl,
        (Driver::Glslc, "spvasm") => return Err(PassThrough::OtherLanguage(name.into())),
        (Driver::Glslc, _) => Dialect::Glsl,
        (Driver::Nvcc, "cu") | (Driver::Clang, "cu" | "cuda") => Dialect::Cuda,
        (Driver::Clang, "hip") | (Driver::Hipcc, "hip" | "cu" | "cpp" | "cxx" | "cc") => Dialect::Hip,
        // It would hand the source to a host compiler whose C mode has not been examined.
        (Driver::Nvcc, _) => return Err(PassThrough::OtherLanguage(name.into())),
        (_, "c") if named.is_some() || !file_name(program).contains("++") => Dialect::C,
        (_, "c" | "c++" | "cc" | "cp" | "cpp" | "cxx" | "C" | "CPP") => Dialect::Cxx,
        _ => return Err(PassThrough::OtherLanguage(name.into())),
    };
    Ok((dialect, named))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, files: &[(&str, &str)]) -> Result<CompilerCall, Declined> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        CompilerCall::parse(&shlex::split(line).unwrap(), folder.path(), false)?.without_side_effect()
    }

    #[test]
    fn the_source_the_output_and_the_depfile_are_told_from_the_settings() {
        let files = [("a.rsp", "-I inc\r\n-o k.obj"), ("q.rsp", "-D\"a b\""), ("i.rsp", "-I\"a b\"")];
        for (line, arguments, output, depfile) in [
            (
                "nvcc -gencode arch=x,code=y -Xcompiler -O2 -c src/k.cu",
                "-gencode arch=x,code=y -Xcompiler -O2 -c",
                "k.o",
                None,
            ),
            ("nvcc -optf a.rsp -MD -x cu -dc k.cpp", "-I inc -dc", "k.obj", Some("k.d")),
            (
                "nvcc --options-file=q.rsp -MMD -MF=d -c k.cu --output-file=o",
                "--options-file=q.rsp -c",
                "o",
                Some("d"),
            ),
            ("clang++-19 -xhip -Xclang -o -MD -MFd -oout -c k.cpp", "-Xclang -o -c", "out", Some("d")),
            ("nvcc -optf i.rsp --ptx --output-directory out src/k.cu", "-Ia b --ptx", "out/k.ptx", None),
            ("aarch64-linux-gnu-g++-12 -O2 -MMD -c src/k.c", "-O2 -c", "k.o", Some("k.d")),
            ("amdclang @a.rsp -isystem k.hip -c j.hip", "-I inc -isystem k.hip -c", "k.obj", None),
        ] {
            let call = parse(line, &files).unwrap();
            let found =
                (call.arguments().join(" "), &*call.output, call.depfile.as_ref().map(|file| &*file.path));
            assert_eq!(found, (arguments.into(), output, depfile), "{line}");
        }
    }

    #[test]
    fn what_is_unclear_or_writes_more_is_declined() {
        let files = [("loop", "-optf loop"), ("quoted", "-o \"a b\"")];
        let option = |name: &str| PassThrough::Option(name.into());
        for (line, reason) in [
            ("/bin/mpicxx -c k.cpp", PassThrough::OtherCompiler("mpicxx".into())),
            ("clang-cl -c k.cpp", PassThrough::OtherCompiler("clang-cl".into())),
            ("g++ -c k.cu", PassThrough::OtherLanguage("cu".into())),
            ("clang -x c++-header -c k.cpp", PassThrough::OtherLanguage("c++-header".into())),
            ("nvcc k.cu -o program", PassThrough::NoCompile),
            ("gcc -c -E k.c", PassThrough::NoCompile),
            ("nvcc -c a.cu b.cu", PassThrough::SeveralSources),
            ("nvcc -c k.cu -o", PassThrough::NoCompile),
            ("clang -c k.hip -o -", PassThrough::Output),
            ("nvcc -c k.cu -keep", option("-keep")),
            ("nvcc -c k.cu -Xcompiler=-O2,--coverage", option("--coverage")),
            ("clang -c k.hip --offload-arch=native", option("--offload-arch=native")),
            ("nvcc -c k.cu -MF d", option("options for a depfile that name no file to write")),
            ("clang -c k.hip -Wp,-MD,d", option("-MD")),
            ("clang -c k.hip -ftime-trace=k.json", option("-ftime-trace")),
            ("nvcc -c k.cu -optf loop", PassThrough::ResponseFile),
            ("nvcc -c k.cu -optf quoted", PassThrough::ResponseFile),
            ("clang -c k.hip @absent", PassThrough::ResponseFile),
        ] {
            assert_eq!(
                parse(line, &files).map(drop).map_err(|declined| declined.reason),
                Err(reason),
                "{line}"
            );
        }
    }
}
