//! A build system's call together with its folder and its environment, checked and ready to run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kernelfan_compile::discover::programs::{is_launcher_link, variable};
use kernelfan_engine::os::{self, WORKING_FOLDER_ALIAS};
use kernelfan_engine::path::{RealPath, file_name, is_absolute, is_bare_name, parent};
use kernelfan_engine::{Key, Stamp};
use kernelfan_model::{Emit, PassThrough};

use super::base_dirs::BaseDirs;
use super::environment::compiler_variables;
use super::hipcc::through_hipcc;
use super::{CompilerCall, Declined, Dialect, Driver, is_relocatable};

/// Lists the programs that links have started on the way to this process, one on each line.
pub const STARTED: &str = "KERNELFAN_STARTED";
/// They choose the language and the quotes of messages.
const LOCALE: [&str; 5] = ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"];

pub(crate) struct Invocation {
    call: CompilerCall,
    /// The working folder, without links.
    pub root: PathBuf,
    /// Another name for that folder, which compilers take from `PWD` for their debug information.
    pub folder_alias: Option<String>,
    /// The variables that reach the compiler.
    pub variables: Vec<(String, String)>,
    /// nvcc gives relocatable code without an external definition a random module id, so that two objects of one source
    /// link. Such a result may serve only the object with this name.
    pub object_name: Option<String>,
}

impl std::ops::Deref for Invocation {
    type Target = CompilerCall;

    fn deref(&self) -> &CompilerCall {
        &self.call
    }
}

impl Invocation {
    /// `on_parsed` learns which compile it is, also if that is then declined.
    pub(crate) fn read(
        command: &[OsString],
        root: PathBuf,
        on_parsed: impl FnOnce(&CompilerCall),
    ) -> Result<Self, Declined> {
        let words: Option<Vec<_>> = command.iter().map(|word| word.to_str().map(String::from)).collect();
        let words = words.filter(|_| root.to_str().is_some());
        let words = words
            .ok_or_else(|| Declined::new(PassThrough::OwnFault, "a path or an argument is not UTF-8"))?;
        let mut call = CompilerCall::parse(&words, &root, true).inspect(on_parsed)?.without_side_effect()?;
        if call.driver == Driver::Hipcc {
            call = through_hipcc(&words, &root)?.without_side_effect()?;
        }
        check_files(&call)?;
        // CMake names the host compiler that it found on PATH, which may be a link to kernelfan.
        for option in
            call.written.iter_mut().chain(&mut call.options).filter(|option| option.name == "-ccbin")
        {
            let link = option.value.as_deref().filter(|program| is_own_link(program));
            if let Some(program) = link.and_then(next_program) {
                *option = option.with_value(&program);
            }
        }
        let is_alias = |path: &String| {
            root != Path::new(path) && Path::new(path).real_path().is_ok_and(|real| real == root)
        };
        let mut folder_alias = variable("PWD").filter(is_alias);
        let mut object_name = root.join(&call.output).to_string_lossy().into_owned();
        if let Some(base_dirs) = BaseDirs::read(&root, folder_alias.as_deref())? {
            call = CompilerCall::parse(&base_dirs.relative_command(&call), &root, true)?;
            object_name = base_dirs.name_of(&call.output).unwrap_or(object_name);
            folder_alias = base_dirs.name_of(".").map(|_| WORKING_FOLDER_ALIAS.into()).or(folder_alias);
        }
        let object_name =
            (call.driver == Driver::Nvcc && is_relocatable(&call.options)).then_some(object_name);
        let variables = compiler_variables(call.driver == Driver::Nvcc || call.dialect == Dialect::Cuda)?;
        Ok(Self { call, root, folder_alias, variables, object_name })
    }

    /// Whether no output has the working folder, even with debug information.
    pub(crate) fn hides_folder(&self) -> bool {
        self.folder_alias.as_deref() == Some(WORKING_FOLDER_ALIAS)
    }

    /// Every job gets `LC_ALL=C`, so an empty value has to take that back.
    pub(crate) fn locale() -> [(String, String); 5] {
        LOCALE.map(|name| (name.into(), std::env::var(name).unwrap_or_default()))
    }

    /// Adds what a result depends on besides its command, its variables and its files.
    pub(crate) fn with_circumstances(&self, key: Key) -> Key {
        let path = self.hashes_path().then(|| self.root.join(&self.source));
        let paths = path.into_iter().flat_map(|path| path.real_path().into_iter().chain([path]));
        // Clang hashes every option, also those that only name the output.
        let hashed = (self.hashes_path() && self.driver != Driver::Nvcc).then(|| self.command());
        key.list(&self.object_name)
            .list(Self::locale().into_iter().flat_map(<[_; 2]>::from))
            .list(paths.map(|path| path.into_os_string().into_encoded_bytes()))
            .list(hashed.into_iter().flatten())
    }

    /// Whether the compiler that it names depends on the working folder.
    pub(crate) fn has_relative_compiler(&self) -> bool {
        let hosts = self
            .options
            .iter()
            .filter(|option| option.name == "-ccbin")
            .filter_map(|option| option.value.as_ref());
        hosts
            .chain([&self.program])
            .any(|program| !is_absolute(program) && (!is_bare_name(program) || Path::new(program).exists()))
    }
}

/// The compiler rejects these paths, whereas kernelfan would create the folder or overwrite the source.
fn check_files(call: &CompilerCall) -> Result<(), PassThrough> {
    let source = Stamp::with_metadata(call.source.as_ref())
        .ok()
        .filter(|(_, meta)| meta.is_file() && !os::is_open_stream(call.source.as_ref()))
        .ok_or(PassThrough::NoSource)?
        .0;
    let is_writable = |path: &String| {
        Path::new(parent(path)).is_dir()
            && Stamp::with_metadata(path.as_ref())
                .ok()
                .is_none_or(|(file, meta)| !meta.is_dir() && !file.is_same_file(source))
    };
    let mut written = [&call.output].into_iter().chain(call.depfile.as_ref().map(|request| &request.path));
    // Of the programs that write device code, some replace a link and some write through it.
    let is_link = Path::new(&call.output).is_symlink() && !os::is_open_stream(call.output.as_ref());
    (written.all(is_writable) && (call.emit == Emit::Object || !is_link))
        .then_some(())
        .ok_or(PassThrough::Output)
}

fn places_of(name: &str) -> impl Iterator<Item = String> {
    let places =
        os::program_folders().into_iter().map(move |folder| format!("{folder}/{}", os::program_file(name)));
    places.filter(|path| os::is_executable(path))
}

/// Whether `program` has a compiler's name, and a shell would start kernelfan for it.
pub fn is_own_link(program: &str) -> bool {
    let path = if is_bare_name(program) { places_of(program).next() } else { Some(program.into()) };
    let own = || Stamp::of(&std::env::current_exe().ok()?);
    let is_own =
        |path: String| Stamp::of(path.as_ref()).zip(own()).is_some_and(|(file, own)| file.is_same_file(own));
    Driver::of(program).is_some() && path.is_some_and(is_own)
}

/// The first program on PATH that has the name of `link`, is no launcher, and has not led back to this link.
pub fn next_program(link: &str) -> Option<String> {
    let started = variable(STARTED).unwrap_or_default();
    places_of(file_name(link))
        .find(|path| !is_launcher_link(path.as_ref()) && !started.lines().any(|line| line == path))
}
