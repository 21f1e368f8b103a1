//! Writes the manifest that builds the objects of a compilation database.

use std::collections::BTreeMap;
use std::path::Path;

use kernelfan_engine::path::{RealPath, is_bare_name, spell};
use kernelfan_launcher::call::{CompilerCall, Driver};
use kernelfan_model::{Emit, Error, Result, resolved};
use rustc_hash::{FxHashMap, FxHashSet};

use super::archs::{self, Code};
use super::entries as database;
use super::entries::{ListedCompile, build_target, distinct_names};
use super::kernel_keys::KernelKeys;
use super::portable_paths::PortablePaths;

/// A compiler, and for nvcc the host compiler that a call names.
type Compiler = (Driver, String, Option<String>);
/// A bundle's format, and for a library its name.
type BundleId = (&'static str, Option<String>);

/// The manifest so far.
struct Draft {
    paths: PortablePaths,
    compilers: Vec<Compiler>,
    /// The arch that each nvcc takes when none is named.
    default_archs: FxHashMap<String, Option<String>>,
    kernels: Vec<(KernelKeys, Vec<String>)>,
    positions: FxHashMap<KernelKeys, usize>,
    /// The name and stem of each member.
    bundles: BTreeMap<BundleId, Vec<(String, String)>>,
}

/// The manifest for `folder`, and the values of the variables in it.
pub fn manifest_text(path: &Path, folder: &Path) -> Result<(String, Vec<(String, String)>)> {
    let root = resolved(folder)?;
    let (database, root) = (database::read(path)?, root.real_path().unwrap_or(root));
    let mut draft = Draft {
        paths: PortablePaths::new(root, database.compiles.iter().map(|compile| compile.source.clone())),
        compilers: Vec::new(),
        default_archs: FxHashMap::default(),
        kernels: Vec::new(),
        positions: FxHashMap::default(),
        bundles: BTreeMap::new(),
    };
    let mut refused: Vec<_> = database.unreadable.into_iter().map(|(_, message)| message).collect();
    let outputs: Vec<_> = database.compiles.iter().map(|compile| compile.output.clone()).collect();
    for (compile, name) in database.compiles.iter().zip(distinct_names(&outputs, "-")) {
        if let Err(why) = draft.add(compile, name, &database.targets_with_host_sources) {
            refused.push(format!("{}: {why}", compile.source.display()));
        }
    }
    if !refused.is_empty() {
        let message =
            format!("a manifest cannot express all of {}:\n  {}", path.display(), refused.join("\n  "));
        return Err(
            Error::new(message).with_hint("change these commands, or take them out of a copy of the file")
        );
    }
    Ok((draft.text(), draft.paths.variables))
}

impl Draft {
    fn add(
        &mut self,
        compile: &ListedCompile,
        name: String,
        mixed: &FxHashSet<String>,
    ) -> Result<(), String> {
        let call = compile.call.as_ref()?;
        let is_for_launcher = |text: &&String| text.contains("CCACHE_") || text.starts_with("KERNELFAN_");
        if let Some(assignment) = compile.variables.iter().find(|text| !is_for_launcher(text)) {
            return Err(format!("its command sets {assignment}"));
        }
        let mut keys = KernelKeys::of(compile, call, &self.codes(compile, call)?, &mut self.paths)?;
        let stem = compile.source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if stem != name {
            keys.strings.insert(0, ("name", name.clone()));
        }
        keys.strings.extend(self.toolchain(compile, call).map(|toolchain| ("toolchain", toolchain)));
        if let Some(bundle) = bundle_of(compile, call, mixed) {
            self.bundles.entry(bundle).or_default().push((name, stem));
        }
        let position = *self.positions.entry(keys).or_insert_with_key(|keys| {
            self.kernels.push((keys.clone(), Vec::new()));
            self.kernels.len() - 1
        });
        self.kernels[position].1.push(self.paths.with_variable(&compile.source, true));
        Ok(())
    }

    fn codes(&mut self, compile: &ListedCompile, call: &CompilerCall) -> Result<Vec<Code>, String> {
        Ok(match (archs::codes(compile), call.driver) {
            (codes, _) if !codes.is_empty() => codes,
            (_, Driver::Clang | Driver::Gcc | Driver::Glslc) => archs::shorthand("gfx906"),
            (_, Driver::Hipcc) => archs::shorthand("native"),
            (_, Driver::Nvcc) => {
                let known = self.default_archs.entry(call.program.clone());
                let arch = known.or_insert_with(|| archs::default_of_nvcc(compile)).as_deref();
                archs::shorthand(
                    arch.ok_or("it names no arch, and its nvcc cannot be run to learn the default")?,
                )
            }
        })
    }

    /// The name of the compile's toolchain, unless that is the default.
    fn toolchain(&mut self, compile: &ListedCompile, call: &CompilerCall) -> Option<String> {
        let located = |program: &str| match is_bare_name(program) {
            true => program.into(),
            false => spell(compile.folder.join(program)),
        };
        if call.driver == Driver::Hipcc {
            return None;
        }
        let compiler = (call.driver, located(&call.program), compile.value_of("-ccbin").map(located));
        let position = self.compilers.iter().position(|known| *known == compiler).unwrap_or_else(|| {
            self.compilers.push(compiler);
            self.compilers.len() - 1
        });
        Some(toolchain_name(&self.compilers, position)).filter(|name| name != kind(call.driver))
    }

    fn text(&mut self) -> String {
        let mut seen = FxHashSet::default();
        let targets = self.kernels.iter().flat_map(|(keys, _)| &keys.targets);
        let targets: Vec<_> = targets.filter(|target| seen.insert(*target)).cloned().collect();
        let mut text =
            format!("# `kernelfan targets` lists the names and groups.\n{}", list("targets", &targets));
        for (keys, sources) in &self.kernels {
            let own_targets =
                if keys.targets == targets { String::new() } else { list("targets", &keys.targets) };
            text += &format!("\n[[kernel]]\n{}{own_targets}{}", list("source", sources), settings_text(keys));
        }
        text + &self.bundles_text() + &self.toolchains_text()
    }

    fn bundles_text(&self) -> String {
        let (mut text, count) = (String::new(), self.kernels.iter().map(|(_, sources)| sources.len()).sum());
        let mut by_stem = FxHashMap::<_, Vec<_>>::default();
        for (bundle, members) in &self.bundles {
            members.iter().for_each(|(name, stem)| by_stem.entry(stem).or_default().push((bundle, name)));
        }
        for (bundle @ (format, name), members) in &self.bundles {
            text += &format!("\n[[bundle]]\nformat = \"{format}\"\n");
            text.extend(name.iter().map(|name| format!("name = {}\n", quoted(name))));
            // A name also selects the kernels that have it as their stem.
            let namesakes = members.iter().filter_map(|(name, _)| by_stem.get(name)).flatten();
            let excluded =
                namesakes.filter(|(other, _)| *other != bundle).map(|(_, name)| format!("!{name}"));
            let kernels: Vec<_> = members.iter().map(|(name, _)| name.clone()).chain(excluded).collect();
            text.extend((members.len() < count).then(|| list("kernels", &kernels)));
        }
        text
    }

    fn toolchains_text(&mut self) -> String {
        let mut text = String::new();
        for (position, (driver, program, host)) in self.compilers.iter().enumerate() {
            let (name, kind) = (toolchain_name(&self.compilers, position), kind(*driver));
            let mut keys = if name == kind { String::new() } else { format!("kind = \"{kind}\"\n") };
            let [own, hosts] =
                [&format!("KERNELFAN_{}", kind.to_uppercase()), "CUDAHOSTCXX"].map(String::from);
            for (key, variable, program) in
                [("path", own, Some(program)), ("host-compiler", hosts, host.as_ref())]
            {
                let Some(program) = program else { continue };
                keys += &match self.paths.program(program) {
                    Some(portable) => format!("{key} = {}\n", quoted(&portable)),
                    // The default toolchain already reads these variables, and other machines may not need them.
                    None if name == kind && self.paths.claim(&variable, program.as_ref()) => {
                        format!("# {variable} chooses its `{key}`.\n")
                    }
                    None => {
                        let variable = format!("{name}-{key}").replace('-', "_").to_uppercase();
                        format!("{key} = \"${{{}}}\"\n", self.paths.variable(&variable, program.as_ref()))
                    }
                };
            }
            text += &format!("\n[toolchains.{name}]\n{keys}");
        }
        text
    }
}

/// A shared library that also has other sources can only be linked by their build, so it gets an archive.
fn bundle_of(compile: &ListedCompile, call: &CompilerCall, mixed: &FxHashSet<String>) -> Option<BundleId> {
    match call.emit {
        Emit::Object => {
            let (name, is_named_shared) = build_target(&compile.output).unwrap_or(("kernels".into(), false));
            let mark = format!("{}_EXPORTS", name.replace(['-', '.', '+'], "_"));
            let is_shared =
                is_named_shared || call.settings().any(|option| option.value.as_ref() == Some(&mark));
            Some((if is_shared && !mixed.contains(&name) { "shared" } else { "archive" }, Some(name)))
        }
        _ if compile.has("-fatbin") => Some(("fatbin", None)),
        _ if call.driver != Driver::Nvcc && !compile.has("--no-gpu-bundle-output") => Some(("hip", None)),
        _ => None,
    }
}

fn settings_text(keys: &KernelKeys) -> String {
    let define = |(name, value): &(String, Option<String>)| {
        let is_bare = name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
        let name = if is_bare { name.clone() } else { quoted(name) };
        format!("defines.{name} = {}\n", value.as_deref().map_or("true".into(), quoted))
    };
    let line = |(key, value): &(&str, String)| match (*key, value.parse::<u8>()) {
        ("opt-level", Ok(level)) => format!("{key} = {level}\n"),
        _ => format!("{key} = {}\n", quoted(value)),
    };
    let lists = [list("include", &keys.include), list("flags", &keys.flags)];
    keys.strings.iter().map(line).chain(lists).chain(keys.defines.iter().map(define)).collect()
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
