//! Writes the manifest that builds the objects of a compilation database.

use std::path::{Path, PathBuf};

use kernelfan_engine::path::RealPath;

use super::database::{self, ListedCall, distinct_names};
use crate::manifest::check_macro_name;
use crate::model::{from_root, resolved};
use crate::toolchain::call::{CallOption, Driver};
use crate::{Emit, Manifest, Result};

/// The options whose value is a path, other than `-I`.
const WITH_PATH: [&str; 6] = ["-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-L"];
/// kernelfan passes these itself, or has no need of them.
const LEFT_OUT: [&str; 5] = ["-c", "-dw", "-cubin", "-ptx", "-t"];

/// The keys of one `[[kernel]]`, other than its sources and its name.
#[derive(Default, PartialEq)]
struct Keys {
    targets: Vec<String>,
    include: Vec<String>,
    defines: Vec<(String, Option<String>)>,
    flags: Vec<String>,
    /// Each further key with its value, as TOML.
    lines: Vec<String>,
}

/// A compiler, and for nvcc the host compiler that a call names.
type Compiler = (Driver, String, Option<String>);

impl Manifest {
    /// The text of a manifest, for `folder`, that compiles the CUDA and HIP sources of a `compile_commands.json` with
    /// their compilers and options. Sources with equal options share a `[[kernel]]`.
    pub fn text_from_compile_commands(
        database: impl AsRef<Path>,
        folder: impl AsRef<Path>,
    ) -> Result<String> {
        let calls = database::read(database.as_ref())?;
        let root = resolved(folder.as_ref())?;
        let root = root.real_path().unwrap_or(root);
        let (mut compilers, mut kernels) = (Vec::<Compiler>::new(), Vec::<(Keys, Vec<String>)>::new());
        let names = distinct_names(&Vec::from_iter(calls.iter().map(ListedCall::output)), "-");
        for (listed, name) in calls.iter().zip(names) {
            let (mut keys, source) = (Keys::of(listed, &root, &mut compilers), listed.source());
            if source.file_stem().is_none_or(|stem| *stem != *name) {
                keys.lines.insert(0, format!("name = {}", quoted(&name)));
            }
            match kernels.iter_mut().find(|(known, _)| *known == keys) {
                Some((_, sources)) => sources.push(shown(&root, &source)),
                None => kernels.push((keys, vec![shown(&root, &source)])),
            }
        }
        let mut targets: Vec<String> = Vec::new();
        for target in kernels.iter().flat_map(|(keys, _)| &keys.targets) {
            targets.extend((!targets.contains(target)).then(|| target.clone()));
        }
        let mut text =
            format!("# `kernelfan targets` lists the names and groups.\n{}", list("targets", &targets));
        for (keys, sources) in &kernels {
            let own_targets =
                if keys.targets == targets { String::new() } else { list("targets", &keys.targets) };
            text += &format!("\n[[kernel]]\n{}{own_targets}{}", list("source", sources), keys.text());
        }
        for (position, (driver, path, host)) in
            compilers.iter().enumerate().filter(|(_, (driver, ..))| *driver != Driver::Hipcc)
        {
            let name = toolchain_name(&compilers, position);
            let kind =
                if name == kind(*driver) { String::new() } else { format!("kind = \"{}\"\n", kind(*driver)) };
            text += &format!("\n[toolchains.{name}]\n{kind}path = {}\n", quoted(path));
            text.extend(host.iter().map(|host| format!("host-compiler = {}\n", quoted(host))));
        }
        Ok(text)
    }
}

impl Keys {
    fn of(listed: &ListedCall, root: &Path, compilers: &mut Vec<Compiler>) -> Self {
        let (call, mut keys, mut host) = (&listed.call, Self::default(), None);
        let is_nvcc = call.driver == Driver::Nvcc;
        let paths = |list: &str| -> Vec<String> {
            let items = if is_nvcc { list.split(',').collect() } else { vec![list] };
            items.iter().map(|item| shown(root, &listed.folder.join(item))).collect()
        };
        let (mut level, mut std) = (if call.driver == Driver::Hipcc { "3" } else { "0" }, None);
        for option in call.settings() {
            let (name, value) = (option.name.as_str(), option.value.as_deref().unwrap_or_default());
            let (define, text) =
                value.split_once('=').map_or((value, None), |(name, text)| (name, Some(text.into())));
            match name {
                _ if option.is_arch() || LEFT_OUT.contains(&name) || name.ends_with("-device-only") => {}
                "-I" => keys.include.extend(paths(value)),
                "-D" if check_macro_name(define).is_ok() && !(is_nvcc && value.contains([',', '\\'])) => {
                    keys.defines.retain(|(known, _)| known != define);
                    keys.defines.push((define.into(), text));
                }
                "-ccbin" => host = Some(value.into()),
                "-dc" => keys.flags.push("-rdc=true".into()),
                "-O" if ["0", "1", "2", "3"].contains(&value) => level = value,
                "-O0" | "-O1" | "-O2" | "-O3" | "-Os" | "-Oz" => level = &name[2..],
                "-std" => std = Some(value),
                _ if name.starts_with("-std=") => std = name.strip_prefix("-std="),
                _ if WITH_PATH.contains(&name)
                    && (name != "-include" || listed.folder.join(value).exists()) =>
                {
                    keys.flags.extend(paths(value).into_iter().flat_map(|path| [name.into(), path]))
                }
                _ => keys.flags.extend(option.words.clone()),
            }
        }
        keys.targets = targets(call.settings().filter(|option| option.is_arch()), call.driver);
        let language = call.driver.language();
        if !language.extensions().iter().any(|own| call.source.ends_with(&format!(".{own}"))) {
            keys.lines.push(format!("language = \"{}\"", language.name()));
        }
        keys.lines.extend(match call.emit {
            Emit::Object => Some("emit = \"object\"".into()),
            Emit::Ptx => Some("emit = \"ptx\"".into()),
            _ => None,
        });
        keys.lines.extend(std.map(|std| format!("std = {}", quoted(std))));
        // nvcc's level is the host code's, and a cubin has none.
        let is_default = level == "3" || is_nvcc && call.emit != Emit::Object;
        keys.lines.extend(
            (!is_default)
                .then(|| format!("opt-level = {}", if level < "a" { level.into() } else { quoted(level) })),
        );
        let compiler = (call.driver, call.program.clone(), host);
        let position = compilers.iter().position(|known| *known == compiler).unwrap_or_else(|| {
            compilers.push(compiler);
            compilers.len() - 1
        });
        let name = toolchain_name(compilers, position);
        keys.lines.extend(
            (name != kind(call.driver) && call.driver != Driver::Hipcc)
                .then(|| format!("toolchain = \"{name}\"")),
        );
        keys
    }

    fn text(&self) -> String {
        let define = |(name, value): &(String, Option<String>)| {
            let is_bare = name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
            format!(
                "defines.{} = {}\n",
                if is_bare { name.clone() } else { quoted(name) },
                value.as_deref().map_or("true".into(), quoted)
            )
        };
        let lines = self.lines.iter().map(|line| format!("{line}\n"));
        lines
            .chain([list("include", &self.include), list("flags", &self.flags)])
            .chain(self.defines.iter().map(define))
            .collect()
    }
}

/// Without an option, these are the defaults of CUDA 13 and of clang.
fn targets<'a>(options: impl Iterator<Item = &'a CallOption>, driver: Driver) -> Vec<String> {
    let (mut codes, mut arch) = (Vec::<String>::new(), None);
    for option in options {
        let value = option.value.as_deref().unwrap_or_default();
        let items = value.split([',', '[', ']', '"', '\\']).filter(|item| !item.starts_with("arch="));
        let items = items
            .map(|item| item.trim_start_matches("code=").replace("lto_", "sm_"))
            .filter(|item| !item.is_empty());
        if option.name == "-arch" { arch = Some(value) } else { codes.extend(items) }
    }
    // Without -code, a real arch also stands for its PTX.
    if let Some(arch) =
        arch.filter(|_| codes.is_empty()).or((codes.is_empty() && driver == Driver::Nvcc).then_some("sm_75"))
    {
        codes.extend(
            [arch.to_owned()]
                .into_iter()
                .chain(arch.strip_prefix("sm_").map(|version| format!("compute_{version}"))),
        );
    }
    codes.extend(codes.is_empty().then(|| "gfx906".into()));
    let mut seen = rustc_hash::FxHashSet::default();
    codes.retain(|code| seen.insert(code.clone()));
    codes
}

fn kind(driver: Driver) -> &'static str {
    if driver == Driver::Nvcc { "nvcc" } else { "clang" }
}

/// The first compiler of a kind has the kind's name, and so is the default.
fn toolchain_name(compilers: &[Compiler], position: usize) -> String {
    let driver = compilers[position].0;
    match compilers[..position].iter().filter(|other| other.0 == driver).count() {
        0 => kind(driver).into(),
        earlier => format!("{}-{}", kind(driver), earlier + 1),
    }
}

/// From `root` if it lies inside. CMake's paths often go up and down again.
fn shown(root: &Path, path: &Path) -> String {
    let inside = resolved(path)
        .ok()
        .and_then(|path| if path.ends_with("..") { path.real_path().ok() } else { Some(path) });
    from_root(root, &inside.unwrap_or_else(|| PathBuf::from(path)))
}

/// JSON's strings are TOML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn list(key: &str, items: &[String]) -> String {
    const WIDEST_LINE: usize = 100;
    let items: Vec<_> = items.iter().map(|item| quoted(item)).collect();
    match format!("{key} = [{}]\n", items.join(", ")) {
        _ if items.is_empty() => String::new(),
        line if line.len() <= WIDEST_LINE => line,
        _ => format!("{key} = [\n  {},\n]\n", items.join(",\n  ")),
    }
}
