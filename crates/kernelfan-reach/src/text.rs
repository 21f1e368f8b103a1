//! A preprocessed text as a graph of declarations, and the digests of the parts that each kind of output depends on.

use kernelfan_cache::{Digest, Key};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::declaration::{self, Declaration};
use crate::lexer::{Name, name_of};
use crate::origins::Tokens;
use crate::syntax::Form;

/// The language calls these without naming them, as in a range-for or a structured binding.
const CALLED_UNNAMED: [&str; 3] = ["begin", "end", "get"];
/// These put a line, a column or a path into the code after preprocessing.
pub(crate) const POSITION_BUILT_INS: [&str; 5] = [
    "__builtin_LINE",
    "__builtin_COLUMN",
    "__builtin_FILE",
    "__builtin_FILE_NAME",
    "__builtin_source_location",
];

/// A preprocessed text. No digest of it covers blank lines, line numbers or paths.
pub struct Text {
    declarations: Vec<Declaration>,
    /// The positions of the declarations of each name.
    declaring: FxHashMap<Name, Vec<usize>>,
    /// The declared names that a system header or the language may use.
    implicit: Vec<Name>,
    is_reached: Vec<bool>,
    asks_for_positions: bool,
    /// Covers the system headers that are not the toolkit's.
    libraries: Digest,
}

/// The start of a text, as a source of its own.
pub struct Prefix {
    length: usize,
    open_scopes: usize,
    /// Equal for all sources that begin with the same declarations.
    pub digest: Digest,
}

impl Prefix {
    /// Cuts it from the text that it was found in.
    pub fn cut_from(&self, text: &[u8]) -> Vec<u8> {
        [&text[..self.length], b"\n", &b"}\n".repeat(self.open_scopes)].concat()
    }
}

impl Text {
    /// Reads what GCC or clang writes for `-E`. The files below the folder `toolkit` count as system headers.
    pub fn parse(text: &[u8], toolkit: &str) -> Self {
        let tokens = Tokens::of(text, toolkit.as_bytes());
        let declarations = declaration::all(&tokens);
        let mut declaring = FxHashMap::<Name, Vec<usize>>::default();
        for (position, declaration) in declarations.iter().enumerate() {
            declaration.declares.iter().for_each(|name| declaring.entry(*name).or_default().push(position));
        }
        let unnamed = CALLED_UNNAMED.map(|name| name_of(name.as_bytes()));
        let is_implicit = |name: &Name| tokens.system_names.contains(name) || unnamed.contains(name);
        let is_used = |name: &str| {
            tokens.system_names.contains(&name_of(name.as_bytes()))
                || tokens.list.iter().any(|token| token.text == name.as_bytes())
        };
        let mut text = Self {
            implicit: declaring.keys().copied().filter(is_implicit).collect(),
            asks_for_positions: POSITION_BUILT_INS.into_iter().any(is_used),
            is_reached: Vec::new(),
            libraries: Digest::of(&tokens.libraries),
            declarations,
            declaring,
        };
        text.add_roots();
        text.is_reached = text.reach(&|position| text.declarations[position].is_root, &[], &all_mentions);
        text
    }

    /// Makes a root of each declaration that affects what it names, even if nothing names it in turn.
    fn add_roots(&mut self) {
        let mut mentioning = FxHashMap::<Name, Vec<usize>>::default();
        for (position, declaration) in self.declarations.iter().enumerate() {
            let declared = declaration.mentions.iter().filter(|name| self.declaring.contains_key(name));
            declared.for_each(|name| mentioning.entry(*name).or_default().push(position));
        }
        // Compilers emit templates in the order in which they are first used, and unused code counts for that.
        let mut uses_template: Vec<_> = self.declarations.iter().map(|one| one.has_template).collect();
        let mut waiting: Vec<_> = (0..uses_template.len()).filter(|at| uses_template[*at]).collect();
        let has_unnamed_template = waiting.iter().any(|at| self.declarations[*at].form == Form::Opaque);
        while let Some(position) = waiting.pop() {
            for name in &self.declarations[position].declares {
                let users = mentioning.remove(name).unwrap_or_default();
                waiting
                    .extend(users.into_iter().filter(|at| !std::mem::replace(&mut uses_template[*at], true)));
            }
        }
        let warning = self.declarations.iter().filter(|declaration| declaration.warns_if_unused);
        let warning: FxHashSet<Name> =
            warning.flat_map(|declaration| &declaration.declares).copied().collect();
        for (declaration, uses_template) in self.declarations.iter_mut().zip(uses_template) {
            declaration.is_root |= declaration.instantiates && (uses_template || has_unnamed_template)
                || declaration.mentions.iter().any(|name| warning.contains(name));
        }
    }

    /// Which declarations are reached from the roots, from `names` and from the implicit names. `followed` gives the
    /// names that lead on from a declaration.
    fn reach(
        &self,
        is_root: &dyn Fn(usize) -> bool,
        names: &[Name],
        followed: &dyn Fn(&Declaration) -> &[Name],
    ) -> Vec<bool> {
        let mut is_reached: Vec<_> = (0..self.declarations.len()).map(is_root).collect();
        let mut waiting = [names, &self.implicit].concat();
        for position in (0..is_reached.len()).filter(|position| is_reached[*position]) {
            waiting.extend(followed(&self.declarations[position]));
        }
        let mut seen = FxHashSet::default();
        while let Some(name) = waiting.pop() {
            for &position in self.declaring.get(&name).filter(|_| seen.insert(name)).into_iter().flatten() {
                if !std::mem::replace(&mut is_reached[position], true) {
                    waiting.extend(followed(&self.declarations[position]));
                }
            }
        }
        is_reached
    }

    fn digest(&self, is_reached: &[bool], digest_of: &dyn Fn(&Declaration) -> Option<Digest>) -> Digest {
        let reached = self.declarations.iter().zip(is_reached).filter(|(_, is_reached)| **is_reached);
        Key::new("declarations").list(reached.filter_map(|(declaration, _)| digest_of(declaration))).finish()
    }

    /// Whether its code can hold line numbers or paths that are not among its tokens.
    pub fn asks_for_positions(&self) -> bool {
        self.asks_for_positions
    }

    /// Covers all that a compiler's output depends on. The other declarations can only draw messages.
    pub fn reached(&self) -> Digest {
        self.digest(&self.is_reached, &|declaration| Some(declaration.digest))
    }

    /// Covers all that device code can name, if host code gives its templates no other names than these.
    pub fn device_part(&self, names: &[Name]) -> Digest {
        let is_root = |position: usize| {
            let declaration = &self.declarations[position];
            is_unnamed(declaration) || declaration.has_device_code && self.is_reached[position]
        };
        self.digest(&self.reach(&is_root, names, &all_mentions), &|declaration| Some(declaration.digest))
    }

    /// Covers all that host code can see, but for the toolkit's headers. Where it is equal for two archs, their host code
    /// launches the same kernels and draws the same messages.
    pub fn host_part(&self) -> Digest {
        fn followed(declaration: &Declaration) -> &[Name] {
            let signature = declaration.signature.as_ref().filter(|_| !declaration.is_constexpr);
            signature.map_or(&declaration.mentions, |signature| &signature.mentions)
        }
        let is_root = |at: usize| self.declarations[at].is_root && self.declarations[at].signature.is_none();
        self.digest(&self.reach(&is_root, &[], &followed), &|declaration| match &declaration.signature {
            _ if declaration.form == Form::SystemText => Some(self.libraries),
            Some(signature) if !declaration.is_constexpr => Some(signature.digest),
            _ => Some(
                Key::new("host")
                    .part(declaration.digest)
                    .part(declaration.system_mentions.to_le_bytes())
                    .finish(),
            ),
        })
    }

    /// Covers the source of device code that is known to have no other functions than those with these `names`.
    pub fn compiled_part(&self, names: &[Name]) -> Digest {
        let compiled: FxHashSet<_> = names.iter().collect();
        let counts = |declaration: &Declaration| {
            !matches!(declaration.form, Form::Function | Form::Prototype)
                || declaration.is_constexpr
                || declaration.declares.iter().any(|name| compiled.contains(name))
        };
        let is_reached =
            self.reach(&|position| is_unnamed(&self.declarations[position]), names, &|declaration| {
                if counts(declaration) { &declaration.mentions } else { &[] }
            });
        self.digest(&is_reached, &|declaration| counts(declaration).then_some(declaration.digest))
    }

    /// Those of `names` that it declares.
    pub fn declared_among(&self, names: &[Name]) -> Vec<Name> {
        names.iter().copied().filter(|name| self.declaring.contains_key(name)).collect()
    }

    /// A fingerprint of each declaration that is not reached, with all that its messages depend on.
    pub fn unreached(&self) -> Vec<u64> {
        self.fingerprints().into_iter().map(|(_, fingerprint)| fingerprint).collect()
    }

    /// Those of another arch's `fingerprints` that are of its own declarations without device code.
    pub fn without_device_code(&self, fingerprints: &[u64]) -> Vec<u64> {
        let theirs: FxHashSet<_> = fingerprints.iter().collect();
        let own = self.fingerprints().into_iter().filter(|(at, _)| !self.declarations[*at].has_device_code);
        own.map(|(_, print)| print).filter(|print| theirs.contains(print)).collect()
    }

    fn fingerprints(&self) -> Vec<(usize, u64)> {
        // These cover the declarations so far: those of each name, and those that may declare anything.
        let (mut named, mut unnamed) = (FxHashMap::<Name, Digest>::default(), Digest::of(b""));
        let mut found = Vec::new();
        for (position, declaration) in self.declarations.iter().enumerate() {
            // System headers are in every key, and differ between archs.
            let own = (declaration.form != Form::SystemText).then_some(declaration.digest);
            let earlier = declaration.mentions.iter().filter_map(|name| named.get(name));
            let key = Key::new("context").part(unnamed).list(own).list(earlier);
            let digest = key.part(declaration.system_mentions.to_le_bytes()).finish();
            // A declaration mentions its own names, so its digest covers their earlier declarations.
            named.extend(declaration.declares.iter().map(|name| (*name, digest)));
            if is_unnamed(declaration) {
                unnamed = digest;
            }
            if !self.is_reached[position] {
                found.push((position, name_of(digest.as_bytes())));
            }
        }
        found
    }

    /// The start of the text that has each unreached declaration whose fingerprint is not among the `checked`. It ends
    /// with a whole header, so that sources which reach different parts of that header still share it.
    pub fn unchecked_prefix(&self, checked: &[u64]) -> Option<Prefix> {
        let checked: FxHashSet<_> = checked.iter().collect();
        let unchecked = self.fingerprints().into_iter().filter(|(_, print)| !checked.contains(print));
        // To use a template before its specialisation is an error, which shows only at that.
        let specializations = |position: usize| {
            let named =
                self.declarations[position].mentions.iter().filter_map(|name| self.declaring.get(name));
            named.flatten().copied().filter(|at| self.declarations[*at].is_specialization)
        };
        let last = unchecked.flat_map(|(position, _)| specializations(position).chain([position])).max()?;
        let inclusion = self.declarations[last].inclusion;
        let last = self.declarations.iter().rposition(|declaration| declaration.inclusion == inclusion)?;
        let digests = self.declarations[..=last].iter().map(|declaration| declaration.digest);
        let Declaration { end: length, open_scopes, .. } = self.declarations[last];
        Some(Prefix { length, open_scopes, digest: Key::new("prefix").list(digests).finish() })
    }
}

fn all_mentions(declaration: &Declaration) -> &[Name] {
    &declaration.mentions
}

/// Whether it may affect any later declaration, whatever that one names.
fn is_unnamed(declaration: &Declaration) -> bool {
    matches!(
        declaration.form,
        Form::Opaque | Form::ScopeStart | Form::ScopeEnd | Form::Pragma | Form::SystemText
    )
}

#[cfg(test)]
mod tests;
