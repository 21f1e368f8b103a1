//! Finds the programs that a `[[generate]]` step runs.

use std::io::Read;

use kernelfan_engine::Inputs;
use kernelfan_engine::os::is_executable;
use kernelfan_engine::path::{is_absolute, is_bare_name};

use super::Toolchains;
use crate::Problem;

/// The kernel reads no more than this of a script's first line.
const LONGEST_SHEBANG: u64 = 256;

impl Toolchains {
    /// The path to run for `program`. One among the project's files stays relative.
    pub(crate) fn generator(&self, program: &str) -> Result<String, Problem> {
        if !is_bare_name(program) && !is_absolute(program) {
            return Ok(program.into());
        }
        self.which(program).ok_or_else(|| {
            let hint = format!("install it, or write \"./{program}\" for a file of the project");
            let problem =
                Problem::new(crate::Cause::Other, format!("`{program}` was not found, or is not a program"));
            if is_bare_name(program) { problem.with_hint(hint) } else { problem }
        })
    }

    /// The installed programs that `words` name, the interpreters of those and of the `scripts`, and all that they load.
    pub(crate) fn generator_tools<'a>(
        &self,
        words: impl Iterator<Item = &'a str>,
        scripts: impl Iterator<Item = String>,
    ) -> Result<Inputs, Problem> {
        let installed = |word: &str| match is_bare_name(word) {
            true => self.which(word),
            false => (is_absolute(word) && is_executable(word)).then(|| word.into()),
        };
        let mut programs: Vec<_> = words.filter_map(installed).collect();
        let lines: Vec<_> =
            programs.iter().cloned().chain(scripts).filter_map(|path| self.shebang(&path)).collect();
        programs.extend(lines.iter().flat_map(|line| line.split_whitespace()).filter_map(installed));
        self.tools(&programs, &[])
    }

    /// What follows `#!` in the first line of the file at `path`.
    fn shebang(&self, path: &str) -> Option<String> {
        let (path, mut start) = (self.engine.files().root().join(path), Vec::new());
        let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        file.take(LONGEST_SHEBANG).read_to_end(&mut start).ok()?;
        Some(String::from_utf8_lossy(start.strip_prefix(b"#!")?).lines().next()?.into())
    }
}
