//! Patterns with `*`, `**`, `?`, `[a-z]` and `{a,b}`.

use kernelfan_engine::path::folded;

#[derive(Clone, Debug)]
pub struct Glob {
    pattern: String,
    is_for_paths: bool,
}

impl Glob {
    /// For paths, where only `**` passes a `/`, and letter case counts as the system counts it.
    pub fn of_paths(text: &str) -> Result<Self, String> {
        Self::new(&folded(text), true)
    }

    /// For names, in which `/` is a character like any other.
    pub(crate) fn of_names(text: &str) -> Result<Self, String> {
        Self::new(text, false)
    }

    fn new(text: &str, is_for_paths: bool) -> Result<Self, String> {
        fast_glob::validate(text).map_err(|error| format!("error parsing glob '{text}': {error}"))?;
        // To the matcher, a leading `!` would negate.
        let pattern = if text.starts_with('!') { format!("\\{text}") } else { text.into() };
        Ok(Self { pattern, is_for_paths })
    }

    pub fn is_match(&self, text: &str) -> bool {
        if self.is_for_paths {
            return fast_glob::glob_match(&self.pattern, &*folded(text));
        }
        // `**/` may also stand for no folder at all, which the first match finds.
        fast_glob::glob_match(&self.pattern, text)
            || fast_glob::glob_match(self.pattern.replace('/', "\0"), text.replace('/', "\0"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_passes_a_slash_only_in_names() {
        for (pattern, text, as_path, as_name) in [
            ("*.cl", "a/b.cl", false, true),
            ("**/*.cl", "b.cl", true, true),
            ("a/**/*.{cl,cu}", "a/b/c/d.cu", true, true),
            ("../k/[!a]?.cl", "../k/b1.cl", true, true),
            ("!*.cl", "!a.cl", true, true),
            ("!*.cl", "a.cu", false, false),
            ("a\\*", "ab", false, false),
        ] {
            assert_eq!(Glob::of_paths(pattern).unwrap().is_match(text), as_path, "{pattern}");
            assert_eq!(Glob::of_names(pattern).unwrap().is_match(text), as_name, "{pattern}");
        }
        assert!(Glob::of_paths("[a").unwrap_err().contains("unclosed character class"));
    }
}
