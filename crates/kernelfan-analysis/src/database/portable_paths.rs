//! Rewrites the paths of a compilation database so that a manifest means the same on another machine.

use std::path::{Component, Path, PathBuf};

use kernelfan_engine::os::{program_file, program_folders};
use kernelfan_engine::path::{RealPath, file_name, is_bare_name, spell};
use kernelfan_model::{from_root, resolved};
use rustc_hash::{FxHashMap, FxHashSet};

/// What is installed here has the same path on other machines.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr", "/opt"];

pub(crate) struct PortablePaths {
    /// The manifest's folder.
    root: PathBuf,
    /// The folder whose contents move together with the manifest.
    project: PathBuf,
    /// The variables that stand for paths outside the project, with their values on this machine.
    pub variables: Vec<(String, String)>,
    names: FxHashSet<String>,
    /// The variable for each folder that has one.
    folders: FxHashMap<PathBuf, String>,
}

impl PortablePaths {
    /// The project is the checkout that `root` lies in, or else the nearest folder that also has the sources.
    pub(crate) fn new(root: PathBuf, sources: impl Iterator<Item = PathBuf>) -> Self {
        let home = std::env::home_dir().and_then(|home| home.real_path().ok()).unwrap_or_default();
        let is_shared = |folder: &Path| home.starts_with(folder) || folder.iter().count() <= 2;
        let candidates = || root.ancestors().take_while(|folder| !is_shared(folder));
        let mut project = candidates().find(|folder| folder.join(".git").exists()).unwrap_or(&root);
        for source in sources.map(|source| real(&source)) {
            if !source.starts_with(project) {
                project = candidates().find(|folder| source.starts_with(folder)).unwrap_or(project);
            }
        }
        let project = project.into();
        Self {
            root,
            project,
            variables: Vec::new(),
            names: FxHashSet::default(),
            folders: FxHashMap::default(),
        }
    }

    /// `path` relative to the manifest's folder, or unchanged if it is a system path. `None` if it is
    /// specific to this machine.
    pub(crate) fn literal(&self, path: &Path) -> Option<String> {
        let real = real(path);
        if !real.starts_with(&self.project) {
            return SYSTEM_FOLDERS
                .iter()
                .any(|folder| path.starts_with(folder))
                .then(|| from_root(&self.root, path));
        }
        let (steps, above) = self.root.ancestors().enumerate().find(|(_, above)| real.starts_with(above))?;
        let way: PathBuf = std::iter::repeat_n(Component::ParentDir, steps).collect();
        Some(from_root(&self.root, &way.join(real.strip_prefix(above).ok()?)))
    }

    /// For a key that takes variables. A new variable stands for `path`, or with `is_file` for its folder.
    pub(crate) fn with_variable(&mut self, path: &Path, is_file: bool) -> String {
        if let Some(literal) = self.literal(path) {
            return literal;
        }
        let path = real(path);
        let known = path.ancestors().find(|folder| self.folders.contains_key(*folder));
        let folder = known.or(path.parent().filter(|_| is_file)).unwrap_or(&path);
        if known.is_none() {
            let steps = folder.iter().rev().map(|step| step.to_string_lossy());
            let name =
                steps.into_iter().find(|step| !["include", "src"].contains(&&**step)).unwrap_or_default();
            let name = name.replace(|char: char| !char.is_ascii_alphanumeric(), "_").to_uppercase();
            let name = name.trim_start_matches(|char: char| !char.is_ascii_alphabetic());
            let name = self.variable(format!("{name}_DIR").trim_start_matches('_'), folder);
            self.folders.insert(folder.into(), name);
        }
        let below = spell(path.strip_prefix(folder).unwrap_or(&path));
        format!("${{{}}}{}{below}", self.folders[folder], if below.is_empty() { "" } else { "/" })
    }

    /// Records a variable that has to be set, and returns its name, which is `name` unless that is taken.
    pub(crate) fn variable(&mut self, name: &str, value: &Path) -> String {
        let mut name = name.to_owned();
        if !self.names.insert(name.clone()) {
            name = format!("{name}_{}", self.variables.len() + 1);
        }
        self.variables.push((name.clone(), spell(value)));
        name
    }

    /// Lets a variable that kernelfan itself reads stand for `value`, unless it already stands for another.
    pub(crate) fn claim(&mut self, name: &str, value: &Path) -> bool {
        if !self.names.contains(name) {
            self.variable(name, value);
        }
        self.variables.contains(&(name.into(), spell(value)))
    }

    /// The name under which PATH finds `program`, or else its path unless that is specific to this machine.
    pub(crate) fn program(&self, program: &str) -> Option<String> {
        if is_bare_name(program) {
            return Some(program.into());
        }
        let name = file_name(program);
        let mut on_path =
            program_folders().into_iter().map(|folder| program_file(&format!("{folder}/{name}")));
        let found = on_path.find_map(|path| Path::new(&path).real_path().ok());
        match found.is_some() && found == Path::new(program).real_path().ok() {
            true => Some(name.into()),
            false => self.literal(program.as_ref()),
        }
    }
}

/// CMake's paths often contain `..`.
fn real(path: &Path) -> PathBuf {
    let real = resolved(path)
        .ok()
        .and_then(|path| if path.ends_with("..") { path.real_path().ok() } else { Some(path) });
    real.unwrap_or_else(|| path.into())
}
