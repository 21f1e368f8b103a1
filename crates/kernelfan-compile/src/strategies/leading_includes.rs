//! Finds the system headers that a source includes before it says anything else. Only those can be precompiled.

use std::path::Path;

use kernelfan_engine::path::{join, parent};

const DEEPEST: usize = 8;

#[derive(Default, Debug, PartialEq)]
pub(super) struct LeadingIncludes {
    /// In order, and up to the last that is HIP's own.
    pub(super) names: Vec<String>,
    /// The include guards that were defined on the way. A precompiled header does not see them.
    pub(super) guards: Vec<String>,
}

impl LeadingIncludes {
    pub(super) fn of(root: &Path, source: &str) -> Self {
        let mut found = Self::default();
        found.read(root, source, 0);
        found.names.truncate(
            found.names.iter().rposition(|name| name.starts_with("hip/")).map_or(0, |last| last + 1),
        );
        found
    }

    /// `Some` if the whole file has only what is understood here, so that reading may go on after it.
    fn read(&mut self, root: &Path, path: &str, depth: usize) -> Option<()> {
        let file = root.join(path);
        let text =
            std::fs::read_to_string(file.is_file().then_some(file).filter(|_| depth < DEEPEST)?).ok()?;
        let mut rest = text.trim_start_matches('\u{feff}');
        // How many conditions are open. Only those that are sure to hold are ever entered.
        let mut open = 0;
        while let Some(words) = next_directive(&mut rest)? {
            match words[..] {
                ["pragma", "once"] => {}
                ["ifdef", "__HIP__" | "__HIPCC__"] => open += 1,
                ["ifndef", guard] if !self.guards.iter().any(|known| known == guard) => {
                    next_directive(&mut rest)?.filter(|next| next[..] == ["define", guard])?;
                    self.guards.push(guard.into());
                    open += 1;
                }
                ["endif"] if open > 0 => open -= 1,
                ["include", name] => match (
                    name.strip_prefix('<').and_then(|name| name.strip_suffix('>')),
                    name.strip_prefix('"'),
                ) {
                    // assert.h is made to be read anew each time.
                    (Some(name), _) if !name.contains("assert") => self.names.push(name.into()),
                    (_, Some(name)) => {
                        self.read(root, &join(parent(path), name.strip_suffix('"')?), depth + 1)?
                    }
                    _ => return None,
                },
                _ => return None,
            }
        }
        Some(())
    }
}

/// The words of the next directive, or `Some(None)` at the end. `None` if anything else comes next.
fn next_directive<'a>(rest: &mut &'a str) -> Option<Option<Vec<&'a str>>> {
    loop {
        let text = rest.trim_start();
        let (piece, after) = match text.strip_prefix("/*") {
            Some(comment) => {
                comment.split_once("*/").map(|(inside, after)| (&text[..inside.len() + 4], after))?
            }
            None => text.split_at(text.find(['\n', '\r']).unwrap_or(text.len())),
        };
        *rest = after;
        // A backslash or a trigraph could join lines.
        let is_plain = !piece.contains("??") && !piece.lines().any(|line| line.trim_end().ends_with('\\'));
        match piece.strip_prefix('#') {
            _ if text.is_empty() => return Some(None),
            Some(directive) if is_plain => {
                return Some(Some(directive.split(" //").next()?.split_whitespace().collect()));
            }
            None if is_plain && (piece.starts_with("//") || piece.starts_with("/*")) => {}
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_stops_at_the_first_thing_that_could_change_a_header() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("own.h"),
            "#ifndef OWN\n#define OWN\n#include <cmath>\n#endif // OWN\n",
        )
        .unwrap();
        for (source, expected) in [
            (
                "/* a\n b */ // c\r\n#include \"own.h\"\n#ifdef __HIP__\n# include <hip/a.h> // d\n#endif\n#include <map>",
                "cmath hip/a.h",
            ),
            ("#include <hip/a.h>\n#define X\n#include <hip/b.h>", "hip/a.h"),
            ("#ifndef A\n#include <hip/a.h>\n#endif", ""),
            ("// joined \\\n#include <hip/a.h>", ""),
            ("#include \"absent.h\"\n#include <hip/a.h>", ""),
            ("int a;\n#include <hip/a.h>", ""),
        ] {
            std::fs::write(folder.path().join("k.hip"), source).unwrap();
            assert_eq!(LeadingIncludes::of(folder.path(), "k.hip").names.join(" "), expected, "{source}");
        }
    }
}
