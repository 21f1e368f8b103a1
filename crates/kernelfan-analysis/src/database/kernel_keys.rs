//! Turns the options of one compile into the keys of a `[[kernel]]`.

use std::path::{Path, PathBuf};

use kernelfan_engine::path::is_bare_name;
use kernelfan_launcher::call::{CallOption, CompilerCall, Driver};
use kernelfan_model::{Emit, check_macro_name, split_flags};
use rustc_hash::FxHashSet;

use super::archs::Code;
use super::entries::ListedCompile;
use super::portable_paths::PortablePaths;

/// The options whose value is a path. It may be joined to them, with or without `=`.
const WITH_PATH: [&str; 23] = [
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include-pch",
    "-include",
    "-imacros",
    "-isysroot",
    "-ivfsoverlay",
    "--sysroot",
    "--gcc-toolchain",
    "--gcc-install-dir",
    "--cuda-path",
    "--rocm-path",
    "--hip-path",
    "--rocm-device-lib-path",
    "--hip-device-lib-path",
    "-resource-dir",
    "-mlink-builtin-bitcode",
    "-ldir",
    "-I",
    "-L",
    "-B",
    "@",
];
/// The options that kernelfan also reads from an environment variable.
const WITH_VARIABLE: [(&str, &str); 4] = [
    ("--rocm-path=", "ROCM_PATH"),
    ("--hip-path=", "HIP_PATH"),
    ("--rocm-device-lib-path=", "HIP_DEVICE_LIB_PATH"),
    ("--hip-device-lib-path=", "HIP_DEVICE_LIB_PATH"),
];
/// kernelfan passes these itself, or has no need of them.
const LEFT_OUT: [&str; 9] = [
    "-c",
    "-dw",
    "-cubin",
    "-ptx",
    "-t",
    "-ccbin",
    "--genco",
    "--gpu-bundle-output",
    "--no-gpu-bundle-output",
];
/// With these, the output is of a kind that no `emit` has.
const OTHER_OUTPUTS: [&str; 8] = [
    "-S",
    "-emit-llvm",
    "-fsyntax-only",
    "-ltoir",
    "-cuda",
    "--offload-host-only",
    "--cuda-host-only",
    "-dlink",
];

/// The keys of one `[[kernel]]`, other than its sources.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct KernelKeys {
    pub targets: Vec<String>,
    /// The keys whose value is one string.
    pub(crate) strings: Vec<(&'static str, String)>,
    pub include: Vec<String>,
    pub defines: Vec<(String, Option<String>)>,
    pub flags: Vec<String>,
}

impl KernelKeys {
    /// The error says what a manifest cannot express.
    pub(crate) fn of(
        compile: &ListedCompile,
        call: &CompilerCall,
        codes: &[Code],
        paths: &mut PortablePaths,
    ) -> Result<Self, String> {
        let (mut keys, is_nvcc) = (Self::default(), call.driver == Driver::Nvcc);
        let mut rebaser = Rebaser { folder: &compile.folder, paths, pending: None };
        let in_flags = macros_for_flags(call);
        let folders = |option: &CallOption| -> Vec<PathBuf> {
            let list = option.value.as_deref().unwrap_or_default();
            let items = if is_nvcc { split_list(list) } else { vec![list] };
            items.iter().map(|item| compile.folder.join(item.trim_matches('"'))).collect()
        };
        // `flags` takes no variables, so system folders that need one go last in `include`, which keeps their order.
        let mut system: Vec<_> =
            call.settings().filter(|option| option.name == "-isystem").flat_map(folders).collect();
        system.retain(|folder| !(is_nvcc && is_toolkits_own(folder, &compile.folder.join(&call.program))));
        let has_own_system = system.iter().any(|folder| rebaser.paths.literal(folder).is_none());
        let (mut level, mut std) = (if call.driver == Driver::Hipcc { "3" } else { "0" }, None);
        for option in call.settings() {
            let (name, value) = (option.name.as_str(), option.value.as_deref().unwrap_or_default());
            match name {
                _ if OTHER_OUTPUTS.contains(&name) => {
                    return Err(format!("no `emit` gives the output of {name}"));
                }
                _ if option.is_arch() || LEFT_OUT.contains(&name) || name.ends_with("-device-only") => {}
                _ if name.starts_with("--no-offload-arch=") || name.starts_with("--no-cuda-gpu-arch=") => {}
                "-I" => keys
                    .include
                    .extend(folders(option).iter().map(|path| rebaser.paths.with_variable(path, false))),
                "-isystem" => {
                    let kept = folders(option)
                        .into_iter()
                        .filter(|folder| !has_own_system && system.contains(folder));
                    let kept = kept.filter_map(|folder| rebaser.paths.literal(&folder));
                    keys.flags.extend(kept.flat_map(|folder| [name.into(), folder]));
                }
                "-D" if !in_flags.contains(macro_name(value)) => {
                    let (define, text) =
                        value.split_once('=').map_or((value, None), |(name, text)| (name, Some(text.into())));
                    keys.defines.retain(|(known, _)| macro_name(known) != macro_name(define));
                    keys.defines.push((define.into(), text));
                }
                "-D" | "-U" => keys.flags.extend(option.words.clone()),
                "-dc" => keys.flags.push("-rdc=true".into()),
                "-O" if is_nvcc => level = value,
                _ if !is_nvcc && name.starts_with("-O") => level = &name[2..],
                "-std" => std = Some(value),
                _ if name.starts_with("-std=") => std = name.strip_prefix("-std="),
                _ => keys.flags.extend(rebaser.option(option, is_nvcc)?),
            }
        }
        keys.include
            .extend(system.iter().filter(|_| has_own_system).map(|path| paths.with_variable(path, false)));
        keys.set_targets(compile, call, codes)?;
        let language = call.dialect.language();
        if !language.extensions().iter().any(|own| call.source.ends_with(&format!(".{own}"))) {
            keys.strings.push(("language", language.name().into()));
        }
        keys.strings.extend(match call.emit {
            Emit::Object => Some(("emit", "object".into())),
            Emit::Ptx => Some(("emit", "ptx".into())),
            _ => None,
        });
        keys.strings.extend(std.map(|std| ("std", std.into())));
        match level {
            // nvcc's level is the host code's, and a cubin has none.
            _ if level == "3" || is_nvcc && call.emit != Emit::Object => {}
            "0" | "1" | "2" | "s" | "z" => keys.strings.push(("opt-level", level.into())),
            _ => keys.flags.push(format!("-O{level}")),
        }
        let split = split_flags(keys.flags.clone());
        match keys.flags.iter().zip(&split).find(|(flag, read)| flag != read) {
            Some((flag, _)) => Err(format!("`flags` would take `{flag}` for several options")),
            None => Ok(keys),
        }
    }

    fn set_targets(
        &mut self,
        compile: &ListedCompile,
        call: &CompilerCall,
        codes: &[Code],
    ) -> Result<(), String> {
        codes.iter().find_map(Code::flaw).map_or(Ok(()), Err)?;
        let is_ptx = |target: &String| target.starts_with("compute_");
        if codes.iter().any(Code::is_lto) && !compile.has("-dlto") {
            let has_lto =
                |code: &Code| codes.iter().any(|other| other.is_lto() && other.target() == code.target());
            if let Some(code) = codes.iter().find(|code| !is_ptx(&code.target()) && !has_lto(code)) {
                return Err(format!("it asks for link-time optimization, but not for {}", code.target()));
            }
            self.flags.push("-dlto".into());
        }
        if call.emit == Emit::Device && compile.is_relocatable() {
            return Err("it leaves its device code unlinked, which only `emit = \"object\"` does".into());
        }
        let mut seen = FxHashSet::default();
        self.targets = codes.iter().map(Code::target).filter(|target| seen.insert(target.clone())).collect();
        // One cubin or one PTX file is for the first arch alone, whatever else the shorthand `-arch` stands for.
        if compile.has("-cubin") || compile.has("-ptx") {
            self.targets.truncate(1);
        }
        Ok(())
    }
}

/// nvcc searches these by itself, and CMake names them for every source that links a library of the toolkit.
fn is_toolkits_own(folder: &Path, nvcc: &Path) -> bool {
    let is_headers = |folder: &Path| folder.join("cuda_runtime.h").is_file();
    nvcc.ancestors().nth(2).is_some_and(|toolkit| folder.starts_with(toolkit))
        && (is_headers(folder) || folder.ends_with("cccl") && folder.parent().is_some_and(is_headers))
}

/// nvcc splits a value at the commas that are not in quotes.
fn split_list(list: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let is_end = |char| {
        is_quoted ^= char == '"';
        char == ',' && !is_quoted
    };
    list.split(is_end).filter(|item| !item.is_empty()).collect()
}

fn macro_name(definition: &str) -> &str {
    definition.split(['=', '(']).next().unwrap_or_default()
}

/// The macros with an option that `defines` cannot express. All their options stay in `flags`, to keep their order.
fn macros_for_flags(call: &CompilerCall) -> FxHashSet<&str> {
    let mut names = FxHashSet::default();
    for option in call.settings().filter(|option| ["-D", "-U"].contains(&&*option.name)) {
        let value = option.value.as_deref().unwrap_or_default();
        let is_interpreted = call.driver == Driver::Nvcc && value.contains([',', '\\', '$', '`']);
        let is_invalid = check_macro_name(value.split('=').next().unwrap_or_default()).is_err();
        if option.name == "-U" || is_interpreted || is_invalid {
            names.extend(value.split(',').map(macro_name));
        }
    }
    names
}

/// Makes the paths in options relative to the manifest's folder instead of the compiler's working folder.
struct Rebaser<'a> {
    folder: &'a Path,
    paths: &'a mut PortablePaths,
    /// The option whose path is the next word, which may come behind the next `-Xcompiler`.
    pending: Option<&'static str>,
}

impl Rebaser<'_> {
    fn option(&mut self, option: &CallOption, is_nvcc: bool) -> Result<Vec<String>, String> {
        let (name, value) = (option.name.as_str(), option.value.as_deref());
        for (start, variable) in WITH_VARIABLE {
            let path = name.strip_prefix(start).map(|path| self.folder.join(path));
            if path
                .is_some_and(|path| self.paths.literal(&path).is_none() && self.paths.claim(variable, &path))
            {
                return Ok(Vec::new());
            }
        }
        let words = match value {
            Some(list) if is_nvcc && name.starts_with("-X") => {
                vec![name.into(), self.list(list, &[',', ' '])?]
            }
            Some(word) if name.starts_with("-X") => vec![name.into(), self.list(word, &[])?],
            Some(list) if WITH_PATH.contains(&name) => {
                let (mut words, items) = (Vec::new(), if is_nvcc { split_list(list) } else { vec![list] });
                for item in items {
                    words.extend([name.into(), self.path(name, item)?]);
                }
                words
            }
            _ if ["-Wp,", "-Wl,", "-Wa,"].iter().any(|start| name.starts_with(start)) => {
                vec![self.list(name, &[','])?]
            }
            _ => option.words.iter().map(|word| self.word(word)).collect::<Result<_, _>>()?,
        };
        // An option without a path is left as it was written.
        Ok(if words.len() == 2 && Some(&*words[1]) == value { option.words.clone() } else { words })
    }

    fn list(&mut self, list: &str, separators: &[char]) -> Result<String, String> {
        let mut rebased = String::new();
        for item in list.split_inclusive(separators) {
            let word = item.trim_end_matches(separators).trim_matches('"');
            rebased += &if word.is_empty() { item.into() } else { item.replacen(word, &self.word(word)?, 1) };
        }
        Ok(rebased)
    }

    fn word(&mut self, word: &str) -> Result<String, String> {
        if let Some(option) = self.pending.take() {
            return self.path(option, word);
        }
        if let Some((option, rest)) =
            WITH_PATH.iter().find_map(|option| Some((*option, word.strip_prefix(option)?)))
        {
            self.pending = rest.is_empty().then_some(option);
            let path = rest.strip_prefix('=').unwrap_or(rest);
            if path.is_empty() || path.starts_with('-') {
                return Ok(word.into());
            }
            return Ok(format!("{}{}", &word[..word.len() - path.len()], self.path(option, path)?));
        }
        // Any other value is a path if it looks like one and exists.
        let (option, value) = word.split_once('=').unwrap_or(("", word));
        let is_path = !word.starts_with("-D")
            && (!is_bare_name(value) && self.folder.join(value).exists()
                || value.contains('.') && self.folder.join(value).is_file());
        if !is_path {
            return Ok(word.into());
        }
        Ok(format!("{}{}", &word[..word.len() - value.len()], self.path(option, value)?))
    }

    fn path(&self, option: &str, path: &str) -> Result<String, String> {
        let place = self.folder.join(path);
        // Such a header is looked for in the include folders.
        if ["-include", "-imacros"].contains(&option) && !place.exists() && Path::new(path).is_relative() {
            return Ok(path.into());
        }
        self.paths.literal(&place).ok_or_else(|| {
            format!(
                "`{}` lies outside the project, and `flags` takes no variables",
                format!("{option} {path}").trim()
            )
        })
    }
}
