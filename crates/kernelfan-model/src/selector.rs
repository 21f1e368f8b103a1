//! What overrides, bundles and `-k` select by: globs on names, and targets. A leading `!` leaves out.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use rustc_hash::FxHashSet;

use crate::catalog::fold;
use crate::{Arch, Error, Glob, ListedBy, Located, Result, Target, Vendor};

#[derive(Clone, Debug)]
pub struct NameSelector {
    patterns: Vec<Pattern>,
    /// The patterns without `!` or a glob, since a bundle may list thousands of names.
    names: FxHashSet<String>,
    /// The rest.
    others: Vec<Pattern>,
}

#[derive(Clone, Debug)]
struct Pattern {
    text: Located<String>,
    is_negated: bool,
    /// `None` for plain text.
    glob: Option<Glob>,
}

impl Pattern {
    fn is_name(&self) -> bool {
        !self.is_negated && self.glob.is_none()
    }

    fn matches(&self, names: &[&str]) -> bool {
        let literal = &self.text.value[usize::from(self.is_negated)..];
        names
            .iter()
            .any(|name| *name == literal || self.glob.as_ref().is_some_and(|glob| glob.is_match(name)))
    }
}

impl NameSelector {
    pub fn new(texts: &[Located<String>]) -> Result<Self> {
        let pattern = |text: &Located<String>| {
            let negated = text.value.strip_prefix('!');
            let rest = negated.unwrap_or(&text.value);
            let glob =
                is_glob(rest).then(|| Glob::of_names(rest)).transpose().map_err(|error| text.error(error))?;
            Ok(Pattern { text: text.clone(), is_negated: negated.is_some(), glob })
        };
        let patterns = texts.iter().map(pattern).collect::<Result<Vec<_>>>()?;
        let (names, others): (Vec<_>, _) = patterns.iter().cloned().partition(Pattern::is_name);
        Ok(Self { names: names.into_iter().map(|name| name.text.value).collect(), others, patterns })
    }

    /// Whether a thing known by these `names` is selected. An empty list selects all.
    pub fn selects(&self, names: &[&str]) -> bool {
        let listed =
            (!self.names.is_empty()).then(|| (false, names.iter().any(|name| self.names.contains(*name))));
        selects(self.others.iter().map(|pattern| (pattern.is_negated, pattern.matches(names))).chain(listed))
    }

    /// The first pattern that matches none of the things.
    pub fn unmatched<'a>(
        &self,
        things: impl Iterator<Item = [&'a str; 2]> + Clone,
    ) -> Option<&Located<String>> {
        let found: FxHashSet<_> =
            things.clone().flatten().filter(|name| self.names.contains(*name)).collect();
        let matches = |pattern: &Pattern| match pattern.is_name() {
            true => found.contains(&*pattern.text.value),
            false => things.clone().any(|names| pattern.matches(&names)),
        };
        self.patterns.iter().find(|pattern| !matches(pattern)).map(|pattern| &pattern.text)
    }

    /// The same, among the patterns without `!`.
    pub fn unmatched_plain<'a>(
        &self,
        things: impl Iterator<Item = [&'a str; 3]> + Clone,
    ) -> Option<&Located<String>> {
        let is_unmatched = |pattern: &&Pattern| !things.clone().any(|names| pattern.matches(&names));
        self.patterns
            .iter()
            .filter(|pattern| !pattern.is_negated)
            .find(is_unmatched)
            .map(|pattern| &pattern.text)
    }
}

/// From each selector's `(is_negated, matches)`: one of the plain ones matches, if there are any, and no negated one.
pub fn selects(verdicts: impl Iterator<Item = (bool, bool)>) -> bool {
    let (mut has_plain, mut is_wanted) = (false, false);
    for (is_negated, matches) in verdicts {
        if is_negated && matches {
            return false;
        }
        has_plain |= !is_negated;
        is_wanted |= matches;
    }
    is_wanted || !has_plain
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// One entry of an override's `targets`, without its `!`.
pub enum TargetSelector {
    Vendor(Vendor),
    /// In lower case, as the names that it is given must be.
    Glob(Glob),
    Targets(Vec<Target>),
    /// The archs of the bounds' vendor that compare with each bound in one of its ways.
    Range(Vec<(Arch, &'static [Ordering])>),
}

const SIGNS: [char; 2] = ['<', '>'];

/// One comparison, such as `>=sm_80`.
fn bound(text: &str) -> Result<(Arch, &'static [Ordering])> {
    let (sign, rest) = text.split_at(1);
    let (orderings, name): (&[_], _) = match (sign, rest.strip_prefix('=')) {
        ("<", Some(name)) => (&[Less, Equal], name),
        ("<", None) => (&[Less], rest),
        (_, Some(name)) => (&[Greater, Equal], name),
        (_, None) => (&[Greater], rest),
    };
    // A bound need not be a real arch, as in `<gfx1000`.
    let unlisted = Arch { vendor: Vendor::Amd, id: name.trim().to_lowercase().into() };
    let arch = if unlisted.rank().is_some() {
        Some(unlisted)
    } else {
        <[_; 1]>::try_from(Target::parse(name)?).ok().map(|[target]| target.arch)
    };
    let unordered = || {
        Error::new(format!("`{text}` needs one AMD or NVIDIA arch for its bound, such as sm_80 or gfx1000"))
    };
    Ok((arch.filter(|arch| arch.rank().is_some()).ok_or_else(unordered)?, orderings))
}

fn vendor_named(text: &str) -> Option<Vendor> {
    [Vendor::Amd, Vendor::Nvidia, Vendor::Intel].into_iter().find(|vendor| vendor.name() == fold(text))
}

impl TargetSelector {
    /// Whether `text` is a pattern that selects targets, as opposed to a target's name.
    pub fn is_pattern(text: &str) -> bool {
        text.trim().starts_with(SIGNS) || is_glob(text) || vendor_named(text).is_some()
    }

    pub fn parse(text: &str, listed_by: ListedBy) -> Result<Self> {
        if text.trim().starts_with(SIGNS) {
            let starts: Vec<_> =
                text.match_indices(SIGNS).map(|(start, _)| start).chain([text.len()]).collect();
            let bounds =
                starts.windows(2).map(|ends| bound(text[ends[0]..ends[1]].trim_end_matches([',', ' '])));
            let bounds = bounds.collect::<Result<Vec<_>>>()?;
            if bounds.iter().any(|(arch, _)| arch.vendor != bounds[0].0.vendor) {
                let error = Error::new(format!(
                    "the bounds of `{text}` are of two vendors, so nothing is within both"
                ));
                return Err(error.with_hint("give each vendor's range a string of its own"));
            }
            return Ok(Self::Range(bounds));
        }
        if let Some(vendor) = vendor_named(text) {
            return Ok(Self::Vendor(vendor));
        }
        if !is_glob(text) {
            return Target::parse_any(text, listed_by).map(Self::Targets);
        }
        Glob::of_names(&text.to_ascii_lowercase()).map(Self::Glob).map_err(Error::new)
    }

    pub fn matches(&self, target: &Target) -> bool {
        match self {
            Self::Vendor(vendor) => target.vendor() == *vendor,
            Self::Range(bounds) => bounds.iter().all(|(bound, orderings)| {
                target.vendor() == bound.vendor && orderings.contains(&target.arch.rank().cmp(&bound.rank()))
            }),
            Self::Glob(glob) => [target.name(), target.arch(), &target.arch.processor()]
                .iter()
                .any(|name| glob.is_match(&name.to_ascii_lowercase())),
            Self::Targets(selected) => selected.iter().any(|selected| {
                let (wanted, arch) = (&selected.arch, &target.arch);
                if selected.folder() != wanted.id.replace(':', "_") {
                    return target.folder() == selected.folder()
                        || target.folder().starts_with(&format!("{}_", selected.folder()));
                }
                let has_form =
                    (arch.is_ptx() || !wanted.is_ptx()) && arch.version().starts_with(wanted.version());
                let has_features =
                    wanted.features().all(|wanted| arch.features().any(|feature| feature == wanted));
                wanted.processor() == arch.processor() && has_form && has_features
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arch_selects_its_forms_and_a_code_name_only_itself() {
        let selects = |selector, target| {
            TargetSelector::parse(selector, &()).unwrap().matches(&Target::parse(target).unwrap()[0])
        };
        for (selector, target) in [
            ("gfx803", "Fiji"),
            ("gfx90a", "gfx90a:xnack+"),
            ("sm_90", "compute_90a"),
            ("rdna2", "RX 6800"),
            ("gfx8*", "Tonga"),
            ("AMD", "Fiji"),
            (">=sm_80", "compute_80"),
            (">8.9", "sm_100a"),
            ("<gfx1000", "gfx90a:xnack+"),
            ("<= gfx1030", "gfx10-3-generic"),
            (">gfx908", "gfx90a"),
            (">=80, <100", "sm_90a"),
            ("80 86", "sm_86"),
        ] {
            assert!(selects(selector, target), "{selector} {target}");
        }
        for (selector, target) in [
            ("Fiji", "Baffin"),
            ("Fiji", "gfx803"),
            ("gfx90a:xnack+", "gfx90a"),
            ("compute_90", "sm_90"),
            ("sm_90a", "sm_90"),
            ("intel", "sm_90"),
            ("<sm_80", "sm_80"),
            (">=80 <100", "sm_100"),
            ("<sm_80", "gfx900"),
            ("<gfx1000", "gfx1010"),
        ] {
            assert!(!selects(selector, target), "{selector} {target}");
        }
    }
}
