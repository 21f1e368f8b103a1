//! Reads the compiles of CUDA and HIP from a compilation database, such as CMake's `compile_commands.json`.

use std::path::{Path, PathBuf};

use kernelfan_engine::os::{SYSTEM, System};
use kernelfan_engine::path::file_name;
use kernelfan_launcher::call;
use kernelfan_launcher::call::{CallOption, CompilerCall, Dialect, Driver, options_of};
use kernelfan_model::{AnyError, Error, Result};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::windows_command;

#[derive(Deserialize)]
struct Entry {
    directory: String,
    file: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
    output: Option<String>,
}

/// A compile for a GPU, by any compiler.
pub struct ListedCompile {
    /// Where the compiler runs.
    pub folder: PathBuf,
    pub source: PathBuf,
    pub output: PathBuf,
    pub program: String,
    pub driver: Option<Driver>,
    pub options: Vec<CallOption>,
    /// Each `NAME=value` before the compiler.
    pub variables: Vec<String>,
    /// The parsed call, or why kernelfan could not run this compile itself.
    pub call: Result<CompilerCall, String>,
}

impl ListedCompile {
    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.name == name)
    }

    /// The value of the last option with this name.
    pub(crate) fn value_of(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|option| option.name == name)?.value.as_deref()
    }

    /// Whether its device code still needs a device link.
    pub fn is_relocatable(&self) -> bool {
        call::is_relocatable(&self.options)
    }
}

/// The GPU compiles of a compilation database. There is at least one.
#[derive(Default)]
pub struct Database {
    pub compiles: Vec<ListedCompile>,
    /// The stem of each GPU source whose command is not understood, and a message that says why.
    pub unreadable: Vec<(String, String)>,
    /// The names of the libraries and programs that also have sources of other languages.
    pub(crate) targets_with_host_sources: FxHashSet<String>,
}

pub fn read(path: &Path) -> Result<Database> {
    let read = || -> Result<_, AnyError> {
        let text = String::from_utf8(kernelfan_model::file_start::read_json(path)?)?;
        let (mut database, beside) = (Database::default(), std::path::absolute(path)?.with_file_name(""));
        for entry in serde_json::from_str::<Vec<Entry>>(text.trim_start_matches('\u{feff}'))? {
            database.add(entry, &beside);
        }
        // A tool that appends to a database may list a compile again, and the last one made the object.
        let mut seen = FxHashSet::default();
        database.compiles.reverse();
        database.compiles.retain(|compile| seen.insert((compile.source.clone(), compile.output.clone())));
        database.compiles.reverse();
        let messages: Vec<_> = database.unreadable.iter().map(|(_, message)| &**message).collect();
        match (database.compiles.is_empty(), messages.is_empty()) {
            (false, _) => Ok(database),
            (true, true) => Err("it has no compile of CUDA or HIP".into()),
            (true, false) => Err(messages.join("\n").into()),
        }
    };
    read().map_err(|error| Error::of_file("read the compilation database", path, error))
}

impl Database {
    fn add(&mut self, entry: Entry, beside: &Path) {
        let Entry { directory, file, command, arguments, output } = entry;
        let line = arguments.as_ref().map(|words| words.join(" ")).or(command).unwrap_or_default();
        let is_windows = SYSTEM == System::Windows || windows_command::is_from_windows(&directory, &line);
        let spelled = |path: String| if is_windows { path.replace('\\', "/") } else { path };
        let (folder, file, output) = (beside.join(spelled(directory)), spelled(file), output.map(spelled));
        let words = match is_windows {
            true => windows_command::normalize(
                arguments.unwrap_or_else(|| windows_command::split(&line)),
                &folder,
            ),
            false => arguments.or_else(|| shlex::split(&line)).unwrap_or_default(),
        };
        // Launchers and `env` may come before the compiler.
        let is_compiler = |word: &String| {
            !word.contains('=')
                && file_name(word) != file_name(&file)
                && Driver::of(word).is_some_and(|driver| driver != Driver::Gcc)
        };
        let start = words
            .iter()
            .take_while(|word| !word.starts_with('-') || ["-E", "--"].contains(&&***word))
            .position(is_compiler);
        let (before, call) = words.split_at(start.unwrap_or(0));
        let driver = start.and_then(|_| Driver::of(&call[0]));
        let options = options_of(driver.unwrap_or(Driver::Clang), call.get(1..).unwrap_or_default(), &folder);
        let known = options.as_deref().unwrap_or_default();
        let value_of = |name: &str| known.iter().rfind(|option| option.name == name)?.value.clone();
        let has = |name: &str| known.iter().any(|option| option.name == name);
        let parsed = CompilerCall::parse(call, &folder, false);

        let mut pairs = call.windows(2).filter(|pair| pair[0] == "-x");
        let language = value_of("-x").or(pairs.next_back().map(|pair| pair[1].clone()));
        let language = language.as_deref().or(file.rsplit('.').next()).unwrap_or_default();
        let is_for_gpu = parsed.as_ref().is_ok_and(|call| call.dialect.is_for_gpu())
            || ["cu", "cuda", "hip"].contains(&language)
            || has("--offload-arch") && value_of("-x").is_none()
            || driver == Some(Driver::Hipcc) && language != "c" && value_of("-x").is_none()
            || driver == Some(Driver::Nvcc) && language == "ptx";
        let by_default =
            || has("-c").then(|| Path::new(file_name(&file)).with_extension("o").to_string_lossy().into());
        let output = parsed
            .as_ref()
            .ok()
            .map(|call| call.output.clone())
            .or(value_of("-o"))
            .or(output)
            .or_else(by_default);
        let in_folder = |path: &str| folder.join(path).components().collect::<PathBuf>();
        if !is_for_gpu || ["-E", "-M", "-MM"].into_iter().any(has) {
            self.targets_with_host_sources
                .extend(output.and_then(|output| Some(build_target(&in_folder(&output))?.0)));
            return;
        }
        let source = in_folder(parsed.as_ref().map_or(&file, |call| &call.source));
        let parsed = match parsed {
            _ if has("-optix-ir") => Err("no `emit` gives OptiX IR".into()),
            Ok(call) if call.driver == Driver::Clang && call.dialect == Dialect::Cuda => {
                Err("clang's options for CUDA are not translated; set `toolchain = \"clang\"` by hand".into())
            }
            parsed => parsed.map_err(|declined| declined.to_string()),
        };
        match (options.clone(), output) {
            (Ok(options), Some(output)) if !call.is_empty() => self.compiles.push(ListedCompile {
                source,
                output: in_folder(&output),
                program: call[0].clone(),
                driver,
                options,
                variables: before.iter().filter(|word| word.contains('=')).cloned().collect(),
                call: parsed,
                folder,
            }),
            (options, _) => {
                let why = match options {
                    Err(declined) => declined.to_string(),
                    Ok(_) if call.is_empty() => "it is missing, or has a quote that is never closed".into(),
                    Ok(_) => "it names no output file".into(),
                };
                let stem = source.file_stem().unwrap_or_default().to_string_lossy().into();
                self.unreadable.push((stem, format!("the command for {file} cannot be read, as {why}")));
            }
        }
    }
}

/// The library or program that an object is for, by the folder in which CMake or Meson put it. The flag is true if that
/// names a shared library.
pub(crate) fn build_target(object: &Path) -> Option<(String, bool)> {
    object.parent()?.iter().rev().find_map(|step| {
        let step = step.to_str()?;
        let file = step.strip_suffix(".p");
        let library = |kind| file?.strip_prefix("lib")?.split_once(kind).map(|(name, _)| name);
        let name = step.strip_suffix(".dir").or(library(".so")).or(library(".a")).or(file)?;
        let name = name.replace(|char: char| !char.is_alphanumeric() && !"_-.+".contains(char), "_");
        (!name.is_empty()).then(|| (name, library(".so").is_some()))
    })
}

/// A name for each of `paths`: its stem, and where that is not enough, the folders above it too.
pub fn distinct_names(paths: &[PathBuf], separator: &str) -> Vec<String> {
    let name = |path: &Path, steps: usize| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        // CMake calls the object of k.cu `k.cu.o`.
        let mut stem = Path::new(&*file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if let Some(length) =
            [".cu", ".hip", ".cpp"].iter().find_map(|ending| Some(stem.strip_suffix(ending)?.len()))
        {
            stem.truncate(length);
        }
        let above = path.iter().rev().skip(1).take(steps).filter(|step| !Path::new(step).has_root());
        above.fold(stem, |name, step| format!("{}{separator}{name}", step.to_string_lossy()))
    };
    let mut names: Vec<_> = paths.iter().map(|path| name(path, 0)).collect();
    for steps in 1..=paths.iter().map(|path| path.iter().count()).max().unwrap_or(0) + 1 {
        let mut counts = rustc_hash::FxHashMap::<_, usize>::default();
        names.iter().for_each(|name| *counts.entry(name.to_lowercase()).or_default() += 1);
        for (position, (own, path)) in names.iter_mut().zip(paths).enumerate() {
            if counts[&own.to_lowercase()] > 1 {
                *own = if steps < path.iter().count() {
                    name(path, steps)
                } else {
                    format!("{}{separator}{position}", name(path, 0))
                };
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_have_only_as_many_folders_as_tell_them_apart() {
        let paths =
            ["/b/one.dir/src/k.cu.o", "/b/two.dir/src/K.cu.o", "/b/j.v2.hsaco", "/x/m.cubin", "/x/m.ptx"];
        let names = super::distinct_names(&paths.map(Into::into), "/");
        assert_eq!(names, ["one.dir/src/k", "two.dir/src/K", "j.v2", "m/3", "m/4"]);
    }
}
