//! Visual Studio's compiler, which nvcc needs on Windows, and its librarian.

use kernelfan_engine::os::{self, NULL_DEVICE};
use kernelfan_engine::path::{parent, spell};
use kernelfan_engine::{Key, SearchPath};
use kernelfan_model::Problem;

use super::host_compiler::HostFacts;
use crate::argv::flags;
use crate::argv::flags::{ExpandedFlags, values};
use crate::argv::words::{Bindings, Word};
use crate::{Toolchains, words};

const INSTALL: &str = "install Visual Studio's C++ build tools";

impl Toolchains {
    /// The program on PATH, as in a developer's prompt, or else that of the newest Visual Studio.
    pub(crate) fn microsoft_tool(&self, name: &str) -> Result<String, Problem> {
        let found = self.which(name).or_else(|| Some(os::microsoft_tool(name)?.0));
        found.ok_or_else(|| Problem::missing(format!("Microsoft's {name}.exe was not found"), INSTALL))
    }

    /// `cl` does not print where it looks for headers, so that is put together from what nvcc would give it.
    pub(crate) fn ask_msvc(
        &self,
        nvcc: &[Word],
        cl: &str,
        arguments: &[Word],
        flags: &[String],
    ) -> Result<HostFacts, Problem> {
        let command = Bindings::default().fill(&words![
            ..nvcc,
            "-ccbin",
            cl,
            "--dryrun",
            "-x",
            "cu",
            "-E",
            NULL_DEVICE
        ]);
        let arguments = Bindings::default().fill(arguments);
        let facts = self.probe(Key::new("nvcc cl").list(&command).list(&arguments), |probe| {
            let (given, log) = (ExpandedFlags::new(probe, &arguments), self.ask(probe, command.clone())?.log);
            let pieces = given.pieces();
            let flagged = values(&pieces, &["-I", "/I", "--include-path", "-isystem", "--system-include"]);
            let systems = os::microsoft_tool("cl").map(|(_, folders)| folders).unwrap_or_default();
            let flagged = flagged.into_iter().map(|folder| spell(folder.trim_matches('"')));
            // `cl` also looks beside every file that is still open, so the search order is not fixed.
            let search = SearchPath {
                angled: flagged.chain(header_folders(&log)).chain(systems).collect(),
                is_unordered: true,
                preamble: flags::include("cuda_runtime.h") + &given.preamble(),
                ..SearchPath::default()
            };
            // It loads its front end and its back end by name.
            let passes = ["c1xx.dll", "c2.dll"].map(|name| format!("{}/{name}", parent(cl)));
            let files = [given.files, passes.into()].concat();
            Ok(HostFacts {
                programs: vec![cl.into()],
                files,
                search,
                flags: ExpandedFlags::new(probe, flags).words,
                refusal: None,
            })
        });
        (*facts).clone()
    }
}

/// The folders in the variables that `nvcc --dryrun` prints: the toolkit's as options, and Visual Studio's as a list.
fn header_folders(log: &str) -> Vec<String> {
    let settings = log.lines().filter_map(|line| line.strip_prefix("#$ ")?.split_once('='));
    let folders = settings.flat_map(|(name, value)| match name {
        "INCLUDES" | "SYSTEM_INCLUDES" => {
            value.split('"').skip(1).step_by(2).map(|word| word.trim_start_matches("-I")).collect()
        }
        "INCLUDE" => value.split(';').collect(),
        _ => Vec::new(),
    });
    folders.filter(|folder| !folder.is_empty() && !folder.starts_with('-')).map(spell).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_toolkits_and_visual_studios_folders_are_read() {
        let log = "#$ INCLUDE=C:/VS/include;C:/Kits/ucrt;\n#$ INCLUDES=\"-IC:/a b/include\"  \n\
                   #$ SYSTEM_INCLUDES=\"-isystem\" \"C:/a b/cccl\"\n#$ PATH=C:/bin\n";
        assert_eq!(
            super::header_folders(log),
            ["C:/VS/include", "C:/Kits/ucrt", "C:/a b/include", "C:/a b/cccl"]
        );
    }
}
