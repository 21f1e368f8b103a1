//! Fills in `${NAME}` in the manifest's paths.

use std::collections::BTreeSet;
use std::path::Path;

use kernelfan_model::Located;

use crate::Result;

/// The environment variables that a manifest's paths name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    pub(crate) names: BTreeSet<String>,
    /// The names without a value. Loading goes on, since not every use of a manifest needs its paths.
    unset: Vec<Located<String>>,
}

impl Variables {
    /// Fails if a path names a variable that is not set.
    pub(crate) fn check(&self) -> Result<()> {
        self.unset.iter().try_for_each(refuse)
    }

    /// The same for one of the manifest's paths.
    pub(crate) fn check_in(&self, path: Option<&str>) -> Result<()> {
        let is_named =
            |name: &&Located<String>| path.is_some_and(|path| path.contains(&format!("${{{}}}", name.value)));
        self.unset.iter().filter(is_named).try_for_each(refuse)
    }

    /// `path` with the values in it. Any other `$` stays, and so does a `${NAME}` that a file in `folder` has in its name.
    pub(super) fn expand(
        &mut self,
        path: &Located<String>,
        folder: &Path,
        value_of: impl Fn(&str) -> Option<String>,
    ) -> String {
        let (mut expanded, mut rest) = (String::new(), path.value.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            let step_end = after.find(std::path::is_separator).unwrap_or(after.len());
            let is_literal = || folder.join(format!("{expanded}${{{}", &after[..step_end])).exists();
            match after.split_once('}').filter(|(name, _)| is_name(name) && !is_literal()) {
                Some((name, after)) => {
                    self.names.insert(name.into());
                    // An empty value would turn "${DIR}/include" into the system's /include.
                    let value = value_of(name).filter(|value| !value.is_empty()).unwrap_or_else(|| {
                        self.unset.push(Located { value: name.into(), place: path.place.clone() });
                        format!("${{{name}}}")
                    });
                    expanded += &value;
                    rest = after;
                }
                None => {
                    expanded += "${";
                    rest = after;
                }
            }
        }
        expanded + rest
    }
}

fn refuse(name: &Located<String>) -> Result<()> {
    let error = name.error(format!("this path needs the variable {}, which is not set", name.value));
    Err(error.with_hint(format!("set it, as in `export {}=/some/folder`", name.value)))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|char: char| !char.is_ascii_digit())
        && text.chars().all(|char| char.is_ascii_alphanumeric() || char == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_braces_that_no_file_has_is_a_variable() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("${OWN}")).unwrap();
        let mut variables = Variables::default();
        let mut expand = |path: &str| {
            let value_of = |name: &str| Some(if name == "EMPTY" { String::new() } else { "/${v}".into() });
            (variables.expand(&Located::unplaced(path), folder.path(), value_of), variables.check().is_ok())
        };
        assert_eq!(expand("${A}/x${B_2}y"), ("/${v}/x/${v}y".into(), true));
        for literal in ["$A/b", "a$", "${a,b}.cl", "${}", "${A", "${1}", "${OWN}/*.cl"] {
            assert_eq!(expand(literal), (literal.into(), true));
        }
        assert_eq!(expand("${EMPTY}/include"), ("${EMPTY}/include".into(), false));
        assert_eq!(Vec::from_iter(variables.names), ["A", "B_2", "EMPTY"]);
    }
}
