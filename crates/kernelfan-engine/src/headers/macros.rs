//! Works out the names that macros give to `#include` and `__has_include`. Every definition of a macro counts, wherever
//! it is. Each pair of a macro and a site is handled once, so long chains of aliases take linear time.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::directives::{Definition, Directives, Mention, Name, Operand, is_identifier, is_predefined};

/// Each macro that stands for `__has_include` costs a pass over all macro lines.
const MOST_TEST_WORDS: usize = 64;
/// Each test costs a pass over its line. Past this many bytes of those, the rest count as unknown.
const MOST_TESTED_BYTES: usize = 16 << 20;

/// Where and how a name is looked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Site {
    /// The folder of the file that has the directive.
    pub(super) folder: Arc<str>,
    /// The search may start anywhere on the path.
    pub(super) is_exhaustive: bool,
    /// It is a `__has_include`. No depfile lists one that finds nothing.
    pub(super) is_test: bool,
    /// It is in a macro's body, so the search starts beside whichever file expands that.
    is_in_macro: bool,
}

#[derive(Default)]
pub(super) struct Macros {
    /// How many files have been searched for includes, and how many for definitions.
    included: usize,
    defined: usize,
    /// The body of each definition of each macro, as an operand.
    bodies: FxHashMap<String, Vec<Operand>>,
    /// The macros that take no arguments.
    plain: FxHashSet<String>,
    /// The sites at which each macro gives the name.
    sites: FxHashMap<String, FxHashSet<Site>>,
    /// `__has_include` and the macros that stand for it, each with how many files have been searched for it.
    test_words: Vec<(String, usize)>,
    tested_bytes: usize,
    /// Operands that have come out of a macro, and have yet to be looked at.
    expanded: Vec<(Operand, Site)>,
    /// Names in `<…>` that came out of a macro. Unlike a directive's own, they have the macros in them expanded.
    angled: Vec<(Name, Site)>,
    anywhere: Vec<Name>,
    unknown: FxHashSet<Site>,
    names: Vec<(Name, Site)>,
}

impl Macros {
    /// The names that follow from the files which have been added to `scanned` since the last call.
    pub(super) fn new_names(&mut self, scanned: &[(Arc<str>, Arc<Directives>)]) -> Vec<(Name, Site)> {
        for (folder, scan) in &scanned[std::mem::replace(&mut self.included, scanned.len())..] {
            for (operand, is_next) in
                scan.includes.iter().filter(|(name, _)| !matches!(name, Operand::Name(_)))
            {
                let site = Site {
                    folder: folder.clone(),
                    is_exhaustive: *is_next,
                    is_test: false,
                    is_in_macro: false,
                };
                self.expanded.push((operand.clone(), site));
            }
        }
        self.find_tests(scanned);
        // Most sources compute no name, and then their thousands of definitions are never looked at.
        if !(self.expanded.is_empty() && self.sites.is_empty() && self.angled.is_empty()) {
            let new = &scanned[std::mem::replace(&mut self.defined, scanned.len())..];
            new.iter()
                .flat_map(|(_, scan)| scan.macro_lines.lines().filter_map(Definition::parse))
                .for_each(|definition| self.define(&definition));
        }
        while let Some((operand, site)) = self.expanded.pop() {
            match operand {
                Operand::Name(name) if !is_kept_by_macros(&name) => drop(self.unknown.insert(site)),
                Operand::Name(name) => {
                    self.angled.extend((!name.is_quoted).then(|| (name.clone(), site.clone())));
                    self.anywhere.extend((name.is_quoted && site.is_in_macro).then(|| name.clone()));
                    self.names.push((name, site));
                }
                Operand::Macro(word) => {
                    if self.sites.entry(word.clone()).or_default().insert(site.clone()) {
                        let bodies = self.bodies.get(&word).into_iter().flatten();
                        self.expanded.extend(bodies.map(|body| (body.clone(), site.clone())));
                    }
                }
                Operand::Computed => drop(self.unknown.insert(site)),
            }
        }
        std::mem::take(&mut self.names)
    }

    /// The names that have to be looked for beside every file.
    pub(super) fn tested_anywhere(&self) -> &[Name] {
        &self.anywhere
    }

    /// The sites whose name only a preprocessor could work out.
    pub(super) fn unknown_sites(&self) -> FxHashSet<Site> {
        let has_macro =
            |name: &Name| words(&name.text).any(|word| self.plain.contains(word) || is_predefined(word));
        let angled = self.angled.iter().filter(|(name, _)| has_macro(name)).map(|(_, site)| site);
        self.unknown.iter().chain(angled).cloned().collect()
    }

    fn define(&mut self, definition: &Definition) {
        let body =
            if definition.parameters.is_some() { Operand::Computed } else { Operand::parse(definition.body) };
        let sites = self.sites.get(definition.name).into_iter().flatten();
        self.expanded.extend(sites.map(|site| (body.clone(), site.clone())));
        self.plain.extend(definition.parameters.is_none().then(|| definition.name.into()));
        self.bodies.entry(definition.name.into()).or_default().push(body);
    }

    fn find_tests(&mut self, scanned: &[(Arc<str>, Arc<Directives>)]) {
        if self.test_words.is_empty() {
            self.test_words = vec![("__has_include".into(), 0), ("__has_include_next".into(), 0)];
        }
        let mut position = 0;
        while let Some((word, searched)) = self.test_words.get_mut(position) {
            let (word, new) = (word.clone(), &scanned[std::mem::replace(searched, scanned.len())..]);
            for (folder, scan) in new {
                for mention in scan.mentions(&word) {
                    let is_in_macro = mention.line.starts_with("define");
                    let site = Site {
                        folder: folder.clone(),
                        is_exhaustive: position > 0,
                        is_test: true,
                        is_in_macro,
                    };
                    self.tested_bytes += mention.line.len();
                    if self.tested_bytes > MOST_TESTED_BYTES {
                        self.unknown.insert(site);
                        break;
                    }
                    self.add_test(&mention, site, position > 1);
                }
            }
            position += 1;
        }
    }

    /// Handles one mention of `__has_include`, or with `is_alias` of a macro that stands for it.
    fn add_test(&mut self, mention: &Mention, site: Site, is_alias: bool) {
        let before = mention.before.trim_end().trim_end_matches('(').trim_end();
        let is_called = mention.after.trim_start().starts_with('(');
        if before == "define"
            || !is_called && (before.ends_with("defined") || mention.line.starts_with("code"))
        {
            return;
        }
        let definition = Definition::parse(mention.line);
        let parameters: Vec<_> = definition
            .iter()
            .flat_map(|own| own.parameters)
            .flat_map(|list| list.split(','))
            .map(|name| name.trim().trim_end_matches("..."))
            .map(|name| if name.is_empty() { "__VA_ARGS__" } else { name })
            .collect();
        let operand = mention.after.trim_start().strip_prefix('(').map(Operand::parse);
        let passes_its_argument = match &operand {
            None => true,
            Some(Operand::Macro(word)) => parameters.contains(&word.as_str()),
            Some(_) => false,
        };
        match (operand, definition) {
            (_, Some(definition))
                if passes_its_argument
                    && parameters.len() <= 1
                    && self.test_words.len() < MOST_TEST_WORDS =>
            {
                if !self.test_words.iter().any(|(word, _)| word == definition.name) {
                    self.test_words.push((definition.name.into(), 0));
                }
            }
            (Some(Operand::Name(name)), None) if !is_alias => self.names.push((name, site)),
            (Some(Operand::Name(name)), _)
                if !name.is_quoted && words(&name.text).any(|word| parameters.contains(&word)) =>
            {
                self.unknown.insert(site);
            }
            (Some(operand), _) if !passes_its_argument => self.expanded.push((operand, site)),
            _ => drop(self.unknown.insert(site)),
        }
    }
}

/// A macro holds a name as tokens, and compilers differ in how they put blanks, quotes and escapes together again.
fn is_kept_by_macros(name: &Name) -> bool {
    match name.is_quoted {
        true => !name.text.ends_with('\\'),
        false => name.text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte)),
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|char| !is_identifier(char))
}
