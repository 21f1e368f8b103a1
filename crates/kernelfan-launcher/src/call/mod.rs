//! Reads a compiler's command line, as a build system writes it. It finds the source, the output and the depfile, and
//! leaves the meaning of the other options to the compiler. A call in which anything is unclear is declined.

mod cuid;
mod environment;
mod hipcc;
mod options;

use std::path::Path;

use kernelfan_compile::discover::programs::variable;
use kernelfan_engine::path::file_name;
use kernelfan_model::{Emit, Language, PassThrough};

pub(crate) use self::environment::compiler_variables;
pub(crate) use self::hipcc::through_hipcc;
pub use self::options::{CallOption, is_relocatable};
use self::options::{Role, split_options};

const DEEPEST_RESPONSE_FILE: usize = 8;
const LONGEST_RESPONSE_FILE: u64 = 16 << 20;

/// Why a call is left to the plain compiler.
#[derive(Clone, Debug, PartialEq)]
pub struct Declined {
    pub reason: PassThrough,
    /// For the log.
    pub detail: String,
}

impl Declined {
    pub fn new(reason: PassThrough, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string() }
    }
}

/// The compiler driver that parses a command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Nvcc,
    Clang,
    /// It adds options, and calls one of the others.
    Hipcc,
}

impl Driver {
    pub fn of(program: &str) -> Option<Self> {
        let words = file_name(program).split(['-', '+', '.', '_']);
        words.into_iter().find_map(|word| match word {
            "nvcc" => Some(Self::Nvcc),
            "clang" | "amdclang" => Some(Self::Clang),
            "hipcc" => Some(Self::Hipcc),
            _ => None,
        })
    }

    pub fn language(self) -> Language {
        if self == Self::Nvcc { Language::Cuda } else { Language::Hip }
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
    pub output: String,
    pub emit: Emit,
    pub(crate) depfile: Option<DepfileRequest>,
    /// Every option in order, also those in response files and in nvcc's variables.
    pub options: Vec<CallOption>,
    /// The words that say how to compile: without the source, its language, the output and the depfile.
    pub arguments: Vec<String>,
}

/// What has been read of a command line so far.
struct Reader<'a> {
    driver: Driver,
    folder: &'a Path,
    options: Vec<CallOption>,
    arguments: Vec<String>,
}

impl CompilerCall {
    /// Relative paths in `words` start at `folder`. With `obeys_variables`, nvcc's variables add their options.
    pub fn parse(words: &[String], folder: &Path, obeys_variables: bool) -> Result<Self, Declined> {
        let program = words.first().cloned().unwrap_or_default();
        let driver =
            Driver::of(&program).ok_or_else(|| Declined::new(PassThrough::OtherCompiler, &program))?;
        let mut reader = Reader { driver, folder, options: Vec::new(), arguments: Vec::new() };
        let added =
            |name| variable(name).filter(|_| obeys_variables && driver == Driver::Nvcc).unwrap_or_default();
        reader.skim(&added("NVCC_PREPEND_FLAGS"), 0)?;
        reader.read(&words[1..], 0)?;
        reader.skim(&added("NVCC_APPEND_FLAGS"), 0)?;
        let Reader { options, arguments, .. } = reader;

        let with_role = |role| options.iter().filter(move |option: &&CallOption| option.role == role);
        let only = |role| match with_role(role).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [option] => Ok(Some(option.value.clone().unwrap_or_default())),
            [first, second, ..] => {
                Err(Declined::new(PassThrough::NoCompile, format!("{first} and {second}")))
            }
        };
        let source =
            only(Role::Input)?.ok_or_else(|| Declined::new(PassThrough::NoCompile, "it has no source"))?;
        let emit = emit(&options).ok_or_else(|| Declined::new(PassThrough::NoCompile, "it has no -c"))?;
        check_language(driver, &options, &source)?;
        let with_extension =
            |path: &str, extension| Path::new(path).with_extension(extension).to_string_lossy().into_owned();
        let output = match only(Role::Output)? {
            Some(output) if output != "-" => output,
            None if emit == Emit::Object => with_extension(file_name(&source), "o"),
            _ => return Err(Declined::new(PassThrough::NoCompile, "it names no output file")),
        };
        let depfile = match (only(Role::Depfile)?, only(Role::DepfilePath)?) {
            (None, None)
                if with_role(Role::DepfileTarget).chain(with_role(Role::PhonyRules)).next().is_none() =>
            {
                None
            }
            (Some(_), path) if path.as_deref() != Some("-") => Some(DepfileRequest {
                path: path.unwrap_or_else(|| with_extension(&output, "d")),
                targets: with_role(Role::DepfileTarget).cloned().collect(),
                has_system_headers: with_role(Role::Depfile).any(|option| option.name == "-MD"),
                has_phony_rules: with_role(Role::PhonyRules).next().is_some(),
            }),
            _ => {
                return Err(Declined::new(
                    PassThrough::Option,
                    "its options for a depfile name no file to write",
                ));
            }
        };
        Ok(Self { driver, program, source, output, emit, depfile, options, arguments })
    }

    /// The first option that makes the compiler do more than write the output and its messages.
    pub(crate) fn side_effect(&self) -> Option<String> {
        self.options.iter().find(|option| option.has_side_effect(self.driver)).map(ToString::to_string)
    }

    /// The options that say how to compile.
    pub fn settings(&self) -> impl Iterator<Item = &CallOption> {
        self.options.iter().filter(|option| option.role.is_setting())
    }
}

/// The options of any command line, also of one that is no [`CompilerCall`]. `words` lack the program.
pub fn options_of(driver: Driver, words: &[String], folder: &Path) -> Result<Vec<CallOption>, Declined> {
    let mut reader = Reader { driver, folder, options: Vec::new(), arguments: Vec::new() };
    reader.read(words, 0).map(|()| reader.options)
}

impl Reader<'_> {
    fn read(&mut self, words: &[String], depth: usize) -> Result<(), Declined> {
        for option in split_options(self.driver, words)? {
            if option.role != Role::ResponseFile {
                self.arguments.extend(option.words.iter().filter(|_| option.role.is_setting()).cloned());
                self.options.push(option);
                continue;
            }
            let names = option.value.as_deref().unwrap_or_default();
            let names: Vec<_> =
                if self.driver == Driver::Nvcc { names.split(',').collect() } else { vec![names] };
            let texts =
                names.iter().map(|name| self.response_file(name, depth)).collect::<Result<Vec<_>, _>>()?;
            let text = texts.join("\n");
            // Each compiler has its own rules for quotes, so it is left to read such a file itself.
            if text.contains(['"', '\'', '\\']) {
                self.skim(&text, depth + 1)?;
                self.arguments.extend(option.words);
            } else {
                self.read(&Vec::from_iter(text.split_ascii_whitespace().map(String::from)), depth + 1)?;
            }
        }
        Ok(())
    }

    /// Records the options in a text that the compiler will read by itself. They must all be settings.
    fn skim(&mut self, text: &str, depth: usize) -> Result<(), Declined> {
        let unclear = || Declined::new(PassThrough::ResponseFile, text);
        let words =
            shlex::split(&text.replace('\r', " ")).filter(|_| !text.contains('#')).ok_or_else(unclear)?;
        let (options, arguments) = (self.options.len(), self.arguments.len());
        self.read(&words, depth)?;
        self.arguments.truncate(arguments);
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

fn emit(options: &[CallOption]) -> Option<Emit> {
    let mut phases = options.iter().filter(|option| option.role == Role::Phase);
    let is_for_device =
        options.iter().any(|option| option.name.ends_with("-device-only") || option.name == "--genco");
    Some(match phases.find(|phase| ["-cubin", "-ptx"].contains(&&*phase.name)) {
        Some(phase) if phase.name == "-ptx" => Emit::Ptx,
        Some(_) => Emit::Device,
        None if is_for_device => Emit::Device,
        None => options.iter().find(|option| option.role == Role::Phase).map(|_| Emit::Object)?,
    })
}

/// For clang, `-x` is about the files after it.
fn check_language(driver: Driver, options: &[CallOption], source: &str) -> Result<(), Declined> {
    let applying = options.iter().take_while(|option| driver == Driver::Nvcc || option.role != Role::Input);
    let named = applying.filter(|option| option.role == Role::Language).last();
    let language = named.and_then(|option| option.value.as_deref()).or(source.rsplit('.').next());
    match (driver, language) {
        (Driver::Nvcc, Some("cu")) | (Driver::Clang, Some("hip")) => Ok(()),
        (Driver::Hipcc, Some("hip" | "cu" | "cpp" | "cxx" | "cc")) => Ok(()),
        _ => Err(Declined::new(PassThrough::OtherCompiler, source)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, files: &[(&str, &str)]) -> Result<CompilerCall, Declined> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let call = CompilerCall::parse(&shlex::split(line).unwrap(), folder.path(), false)?;
        call.side_effect().map_or(Ok(call), |option| Err(Declined::new(PassThrough::Option, option)))
    }

    #[test]
    fn the_source_the_output_and_the_depfile_are_told_from_the_settings() {
        let files = [("a.rsp", "-I inc\r\n-o k.obj"), ("q.rsp", "-I\"a b\"")];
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
            ("amdclang @a.rsp -isystem k.hip -c j.hip", "-I inc -isystem k.hip -c", "k.obj", None),
        ] {
            let call = parse(line, &files).unwrap();
            let found =
                (call.arguments.join(" "), &*call.output, call.depfile.as_ref().map(|file| &*file.path));
            assert_eq!(found, (arguments.into(), output, depfile), "{line}");
        }
    }

    #[test]
    fn what_is_unclear_or_writes_more_is_declined() {
        let files = [("loop", "-optf loop"), ("quoted", "-o \"a b\"")];
        for (line, reason) in [
            ("g++ -c k.cu", PassThrough::OtherCompiler),
            ("nvcc -c k.cpp", PassThrough::OtherCompiler),
            ("clang -c k.cpp -x hip", PassThrough::OtherCompiler),
            ("nvcc k.cu -o program", PassThrough::NoCompile),
            ("nvcc -c a.cu b.cu", PassThrough::NoCompile),
            ("nvcc -c k.cu -o", PassThrough::NoCompile),
            ("clang -c k.hip -o -", PassThrough::NoCompile),
            ("nvcc -c k.cu -keep", PassThrough::Option),
            ("nvcc -c k.cu -Xcompiler=-O2,--coverage", PassThrough::Option),
            ("clang -c k.hip --offload-arch=native", PassThrough::Option),
            ("nvcc -c k.cu -MF d", PassThrough::Option),
            ("clang -c k.hip -Wp,-MD,d", PassThrough::Option),
            ("clang -c k.hip -ftime-trace", PassThrough::Option),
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
