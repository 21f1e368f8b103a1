//! Tells Cargo when to run a build script again. Three of Cargo's rules shape all that is here:
//!
//! - A path has changed if its mtime is later than the start of the script's last run.
//! - A path that does not exist has always changed, so it cannot simply be listed.
//! - A folder is searched to its full depth, except for the entries that Cargo cannot stat.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use kernelfan_engine::os;
use kernelfan_model::ToolKind;

const LINKS: &str = "kernelfan-absent";

/// Cargo's instructions, without `cargo:`. A new file in one of the `searched` folders could match a glob, and one in
/// a `listed` folder could be a compiler. `written` are the folders that builds write to, `OUT_DIR` first.
pub(super) fn instructions(
    project: &Path,
    paths: BTreeSet<PathBuf>,
    searched: &BTreeSet<PathBuf>,
    mut listed: BTreeSet<PathBuf>,
    written: [&Path; 2],
    is_uncacheable: bool,
) -> io::Result<Vec<String>> {
    let (mut watched, mut absent) = (Vec::new(), Vec::new());
    // Sources that the script generates are newer than its start, so watching them would rerun it every time.
    for path in paths.into_iter().filter(|path| !path.starts_with(written[0])) {
        match path.metadata() {
            // The time of a folder or a device says nothing about an input.
            Ok(meta) if !meta.is_file() => {}
            Ok(_) if is_printable(&path) => {
                // A package manager installs a file with its old mtime, and a link may be pointed at an old file. Both
                // show in the time of the folder. In the project, any new file would change that too.
                let is_replaceable =
                    |step: &&Path| step.is_symlink() || *step == path && !step.starts_with(project);
                listed.extend(
                    path.ancestors().filter(is_replaceable).filter_map(|step| Some(step.parent()?.into())),
                );
                watched.push(path)
            }
            _ => absent.push(path),
        }
    }
    for folder in searched.iter().filter(|folder| !folder.starts_with(written[0])) {
        match folder {
            _ if !is_printable(folder) => absent.push(folder.clone()),
            _ if written.iter().any(|inner| inner.starts_with(folder)) => {
                watched.push(without_entries(folder))
            }
            _ => watched.push(folder.clone()),
        }
    }
    // Without a limit on a path's length, Cargo would search these to their full depth.
    let is_watchable = |folder: &&PathBuf| {
        os::LONGEST_PATH.is_some()
            && folder.file_name().is_some()
            && is_printable(folder)
            && !folder.starts_with(written[0])
    };
    watched.extend(listed.iter().filter(is_watchable).map(|folder| without_entries(folder)));
    match link_to(&absent, written[0]) {
        Ok(links) => watched.push(links),
        // Windows lets few users make links. Cargo then searches the folder in which such a file would appear, which
        // outside the project would take too long.
        Err(_) if os::SYSTEM == os::System::Windows => {
            let inside = absent.iter().filter(|path| path.starts_with(project));
            let folders = inside.filter_map(|path| path.ancestors().find(|folder| folder.is_dir()));
            watched.extend(folders.map(PathBuf::from).collect::<BTreeSet<_>>());
        }
        Err(error) => return Err(error),
    }
    // This path never exists, so a build whose inputs are not all known runs every time.
    watched.extend(is_uncacheable.then(|| written[0].join("kernelfan-cannot-track-a-kernel")));
    let paths = watched.iter().map(|path| format!("rerun-if-changed={}", path.display()));
    Ok(paths.chain(variables().iter().map(|name| format!("rerun-if-env-changed={name}"))).collect())
}

/// The variables that can change an output.
fn variables() -> BTreeSet<String> {
    let kinds = ToolKind::NAMES.map(|(_, kind)| kind);
    let vendors = kinds.iter().flat_map(|kind| kind.vendor_variables());
    let fixed = vendors
        .chain(&["KERNELFAN_TARGETS", "SOURCE_DATE_EPOCH", "PATH", "LD_LIBRARY_PATH"])
        .map(|name| (*name).into());
    fixed.chain(kinds.map(ToolKind::own_variable)).collect()
}

/// Whether the path survives being printed as one line of Cargo's instructions.
fn is_printable(path: &Path) -> bool {
    path.to_str().is_some_and(|text| !text.contains(['\n', '\r']) && text.trim_end() == text)
}

/// Makes a folder with a link to each of `paths`, which do not exist, for Cargo to watch in their place. Cargo skips a
/// dangling link. Once its file appears, Cargo sees a file that is newer than the last run.
fn link_to(paths: &[PathBuf], out_dir: &Path) -> io::Result<PathBuf> {
    let folder = out_dir.join(LINKS);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    for (number, path) in paths.iter().enumerate() {
        os::symlink(path, &folder.join(number.to_string()))?;
    }
    os::set_folder_time(&folder, SystemTime::UNIX_EPOCH)?;
    Ok(folder)
}

/// Pads the path of `folder` with slashes until no name fits after it, so that Cargo cannot stat its entries.
/// Cargo then sees only the folder's own mtime, which changes when a file is added, and not the `target` folder
/// inside it, which every build changes. If this ever stops working, the script merely runs every time.
fn without_entries(folder: &Path) -> PathBuf {
    let Some((name, longest)) = folder.file_name().zip(os::LONGEST_PATH) else { return folder.into() };
    let room = (longest - 1).saturating_sub(folder.as_os_str().len() + "/..".len() + name.len());
    format!("{}/..{}{}", folder.display(), "/".repeat(room.max(1)), name.display()).into()
}
