//! `KERNELFAN_BASE_DIR`: makes the paths below some folders relative, so that a compile is the same in every checkout.

use std::path::{Component, Path, PathBuf};

use kernelfan_engine::os::WORKING_FOLDER_ALIAS;
use kernelfan_engine::path::{RealPath, file_name, spell};
use kernelfan_engine::{Key, Stamp};
use kernelfan_model::{Emit, PassThrough};

use super::options::{CallOption, Role};
use super::{CompilerCall, Declined, Driver};

const VARIABLE: &str = "KERNELFAN_BASE_DIR";
const PREFIX_MAPS: [&str; 3] = ["-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="];

pub(super) struct BaseDirs {
    /// Each as it was named, and by its real path.
    folders: Vec<PathBuf>,
    /// The working folder by the same two names.
    here: Vec<PathBuf>,
}

impl BaseDirs {
    /// `None` if the variable is not set. `alias` is the shell's name for the working folder `root`.
    pub(super) fn read(root: &Path, alias: Option<&str>) -> Result<Option<Self>, Declined> {
        let Some(list) = std::env::var_os(VARIABLE).filter(|list| !list.is_empty()) else { return Ok(None) };
        let named: Vec<_> = std::env::split_paths(&list).collect();
        if !named.iter().all(|folder| folder.is_absolute()) {
            return Err(Declined::new(PassThrough::Setting(VARIABLE.into()), "each folder must be absolute"));
        }
        let folders =
            named.into_iter().flat_map(|folder| folder.real_path().into_iter().chain([folder])).collect();
        Ok(Some(Self { folders, here: alias.map(PathBuf::from).into_iter().chain([root.into()]).collect() }))
    }

    /// A name for `path` that is the same in every checkout, and differs between the files of one.
    pub(super) fn name_of(&self, path: &str) -> Option<String> {
        let below = |here: &PathBuf| {
            let path = normalized(&here.join(path));
            self.folders.iter().find_map(|folder| path.strip_prefix(folder).ok().map(spell))
        };
        self.here.iter().find_map(below)
    }

    /// The call's command with relative paths. The compiler is also given a name to hash in place of the source's path.
    pub(super) fn relative_command(&self, call: &CompilerCall) -> Vec<String> {
        let options = call.written.iter().filter_map(|option| self.relative_option(option, call.driver));
        let options: Vec<_> = options.collect();
        let mut command: Vec<_> = [call.program.clone()]
            .into_iter()
            .chain(options.iter().flat_map(|option| option.words.clone()))
            .collect();
        let Some(name) = self.name_of(&call.source).filter(|_| call.hashes_path()) else { return command };
        let identity = |key: Key| key.finish().to_string()[..16].to_owned();
        let key = Key::new("source below a base").part(name);
        if call.driver == Driver::Nvcc {
            let tool = if call.emit == Emit::Object { "-Xcudafe" } else { "-Xcicc" };
            command.extend([tool.into(), format!("--orig_src_path_name={}", identity(key))]);
        } else {
            // Two objects of one source may be linked together, and must then differ in this.
            let defines = call
                .settings()
                .filter(|option| option.name == "-D")
                .filter_map(|option| option.value.as_ref());
            let output = self.name_of(&call.output).filter(|_| super::is_relocatable(&call.options));
            command.push(format!(
                "-cuid={}",
                identity(key.list(defines).list(output).part(file_name(&call.output)))
            ));
        }
        command
    }

    fn relative_option(&self, option: &CallOption, driver: Driver) -> Option<CallOption> {
        let map = PREFIX_MAPS
            .iter()
            .find_map(|name| Some((*name, option.name.strip_prefix(name)?.split_once('=')?)));
        if let Some((name, (old, new))) = map.filter(|(_, (old, _))| self.holds(old.as_ref())) {
            // The only absolute path that is left for it to map is that of the working folder, in debug information.
            let rest = self
                .here
                .iter()
                .find_map(|here| here.to_str()?.strip_prefix(old))
                .filter(|_| name != PREFIX_MAPS[2])?;
            let word = format!("{}{WORKING_FOLDER_ALIAS}={new}{rest}", PREFIX_MAPS[1]);
            return Some(CallOption { name: word.clone(), words: vec![word], ..option.clone() });
        }
        let Some(value) =
            option.value.as_ref().filter(|_| option.names_headers() || option.role == Role::Input)
        else {
            return Some(option.clone());
        };
        let paths = value.split(|char| char == ',' && driver == Driver::Nvcc);
        let paths: Vec<_> =
            paths.map(|path| self.relative(path.as_ref()).map_or(path.into(), spell)).collect();
        Some(option.with_value(&paths.join(",")))
    }

    fn holds(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(folder))
    }

    /// `None` unless `path` is below a base, and the result leads to the same file. With links, `..` may not.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let identity = Some(path).filter(|path| self.holds(path)).map(Stamp::of)?;
        let from = |here: &PathBuf| {
            let common =
                here.components().zip(path.components()).take_while(|(one, other)| one == other).count();
            let up = here.components().skip(common).map(|_| Component::ParentDir);
            let relative: PathBuf = up.chain(path.components().skip(common)).collect();
            if relative.as_os_str().is_empty() { ".".into() } else { relative }
        };
        let is_same = |relative: &PathBuf| match (identity, Stamp::of(relative)) {
            (Some(one), Some(other)) => one.is_same_file(other),
            (one, other) => one == other,
        };
        self.here.iter().map(from).filter(is_same).min_by_key(|relative| relative.components().count())
    }
}

fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, step| {
        match step {
            Component::ParentDir => _ = path.pop(),
            step => path.push(step),
        }
        path
    })
}
