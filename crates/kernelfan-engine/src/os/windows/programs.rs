//! Where the system keeps programs and their DLLs, and its shell.

use std::borrow::Cow;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use object::read::pe::PeFile64;

use crate::os::program_folders;
use crate::path::{folded, parent, spell};

/// Prefixes that hold the system itself, and so are no toolchain's own folder.
pub(crate) const SYSTEM_PREFIXES: &[&str] = &["/", "C:/"];
/// These only say where programs, headers and libraries are. They are passed on to jobs, and the key has the files that
/// are found through them instead of their values.
pub(crate) const LOCATING_VARIABLES: [&str; 3] = ["PATH", "INCLUDE", "LIB"];
/// Where pip puts packages, below an environment's folder.
pub const PYTHON_PACKAGES: &str = "Lib/site-packages";
/// No file changes when a DLL is installed.
pub const LIBRARY_INDEX: Option<&str> = None;

/// Where the system's own programs are when `PATH` leaves them out. Git for Windows has `sed`.
pub fn fallback_program_folders() -> Vec<String> {
    let folders = [("SystemRoot", "System32"), ("ProgramFiles", "Git/usr/bin")];
    folders
        .iter()
        .filter_map(|(name, below)| Some(format!("{}/{below}", spell(env::var_os(name)?))))
        .collect()
}

/// The folders in which the loader looks for a DLL that does not lie beside its program.
pub fn library_folders() -> Vec<String> {
    program_folders()
}

pub(super) fn has_program_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| ["exe", "com", "bat", "cmd"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// The file that a command means by `program`.
pub fn program_file(program: &str) -> String {
    spell(program) + if has_program_extension(program.as_ref()) { "" } else { ".exe" }
}

/// Undoes [`program_file`].
pub fn program_name(file: &str) -> &str {
    file.rsplit_once('.')
        .filter(|(_, extension)| extension.eq_ignore_ascii_case("exe"))
        .map_or(file, |(name, _)| name)
}

/// The DLLs that `program` and those import, other than Windows's own: each name, and its path if it was found.
pub fn imported_libraries(program: &str) -> Vec<(String, Option<String>)> {
    let windows = folded(&spell(env::var_os("SystemRoot").unwrap_or("C:/Windows".into()))).into_owned();
    let folders = [vec![parent(program).into(), format!("{windows}/system32")], program_folders()].concat();
    let (mut found, mut unread) = (Vec::<(String, Option<String>)>::new(), vec![program.to_owned()]);
    while let Some(file) = unread.pop() {
        for name in imports(&fs::read(file).unwrap_or_default()).unwrap_or_default() {
            let path = folders
                .iter()
                .map(|folder| format!("{folder}/{name}"))
                .find(|path| Path::new(path).is_file());
            let is_systems = name.starts_with("api-ms-")
                || path.as_ref().is_some_and(|path| folded(path).starts_with(&windows));
            if !is_systems && found.iter().all(|(known, _)| *known != name) {
                unread.extend(path.clone());
                found.push((name, path));
            }
        }
    }
    found
}

fn imports(bytes: &[u8]) -> Option<Vec<String>> {
    let table = PeFile64::parse(bytes).ok()?.import_table().ok()??;
    let name = |import: object::Result<&object::pe::ImageImportDescriptor>| {
        Some(
            String::from_utf8_lossy(table.name(import.ok()?.name.get(object::LittleEndian)).ok()?)
                .to_lowercase(),
        )
    };
    table.descriptors().ok()?.map(name).collect()
}

/// The path of a program of Visual Studio's, and the folders of the headers that go with it.
pub fn microsoft_tool(name: &str) -> Option<(String, Vec<String>)> {
    let tool = find_msvc_tools::find_tool(env::consts::ARCH, &program_file(name))?;
    // In a developer's prompt, the variable is set already.
    let own = tool.env().into_iter().find(|(name, _)| name == "INCLUDE").map(|(_, folders)| folders.clone());
    let headers = own.or_else(|| env::var_os("INCLUDE")).unwrap_or_default();
    Some((
        spell(tool.path()),
        env::split_paths(&headers).filter(|folder| folder.is_absolute()).map(spell).collect(),
    ))
}

/// The program and arguments that have the system's shell run `line`.
pub fn shell_words(line: &str) -> [&str; 3] {
    ["cmd", "/c", line]
}

/// A command that has the system's shell run `line`.
pub fn shell_command(line: &str) -> Command {
    cmd(&env::var("ComSpec").unwrap_or("cmd.exe".into()), line)
}

/// cmd does not support escaped quotes. With `/s` it drops the outer two, and takes the rest as it stands.
pub(super) fn cmd(program: &str, line: &str) -> Command {
    // It would take a slash in its own path for an option.
    let mut shell = Command::new(program.replace('/', r"\"));
    shell.raw_arg(format!("/d /s /c \"{line}\""));
    shell
}

/// `word` as one argument for that shell.
pub fn quoted(word: &str) -> Cow<'_, str> {
    super::response_file::quoted(word).into()
}
