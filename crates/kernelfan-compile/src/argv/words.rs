//! Commands with placeholders, which are filled in for each kernel.

use kernelfan_engine::{Digest, Key};

use crate::graph::{DEPFILE, Tracking, in_scratch};

/// One piece of a command: fixed text, or a placeholder that [`Bindings`] fill in for each kernel.
#[derive(Clone, Debug)]
pub enum Word {
    /// May hold [`kernelfan_engine::SCRATCH`].
    Text(String),
    /// Serves only to learn what was read, so the reported command goes without it.
    Tracking(String),
    /// The words that choose the archs, which a strategy may replace.
    Archs(Vec<String>),
    Source,
    /// The kernel's defines, each spelled by this function.
    Defines(fn(&str) -> String),
    /// Computed by this function from the bindings.
    Derived(fn(&Bindings) -> String),
    Output,
    /// The outputs of the stage before. These words stand before each but the first.
    Parts(&'static [&'static str]),
    /// One argument of these words, with spaces between them.
    Joined(Vec<Word>),
}

impl Word {
    /// For [`words!`], in which a plain `push` would draw a lint at each use.
    pub fn push_to(self, list: &mut Vec<Self>) {
        list.push(self);
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        matches!(self, Self::Text(own) if own == text)
    }
}

impl<T: Into<String>> From<T> for Word {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// A list of [`Word`]s. `..` puts in all of a list.
#[macro_export]
macro_rules! words {
    (@$list:ident) => {};
    (@$list:ident ..$many:expr $(, $($rest:tt)*)?) => {
        // A loop costs the compiler far less than an adapter with a closure of its own at each use.
        for word in $many.into_iter() {
            $list.push($crate::Word::from(word.to_owned()));
        }
        $crate::words!(@$list $($($rest)*)?);
    };
    (@$list:ident $one:expr $(, $($rest:tt)*)?) => {
        $crate::Word::from($one).push_to(&mut $list);
        $crate::words!(@$list $($($rest)*)?);
    };
    ($($all:tt)*) => {{
        let mut list: Vec<$crate::Word> = Vec::new();
        $crate::words!(@list $($all)*);
        list
    }};
}

/// The values of a command's placeholders, for one kernel.
#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    pub source: &'a str,
    pub defines: &'a [String],
    pub(crate) parts: &'a [String],
    pub output: &'a str,
    pub(crate) is_tracked: bool,
    /// What [`crate::CompilePlan::symbol_seed`] gave.
    pub seed: Option<Digest>,
}

impl Bindings<'_> {
    /// Stands in where a compiler would hash an absolute path. It is equal in every checkout, and differs between
    /// sources and between variants.
    pub fn identity(&self) -> String {
        let key = Key::new("identity").part(self.source).list(self.defines);
        self.seed.into_iter().fold(key, Key::part).finish().to_string()[..16].into()
    }

    pub(crate) fn fill(&self, command: &[Word]) -> Vec<String> {
        let mut filled = Vec::with_capacity(command.len());
        for word in command {
            match word {
                Word::Text(text) => filled.push(text.clone()),
                Word::Tracking(text) => filled.extend(self.is_tracked.then(|| text.clone())),
                Word::Archs(words) => filled.extend_from_slice(words),
                Word::Source => filled.push(self.source.into()),
                Word::Defines(spell) => filled.extend(self.defines.iter().map(|define| spell(define))),
                Word::Derived(derive) => filled.push(derive(self)),
                Word::Output => filled.push(self.output.into()),
                Word::Parts(between) => {
                    for (position, part) in self.parts.iter().enumerate() {
                        filled.extend(between.iter().filter(|_| position > 0).map(|word| (*word).to_owned()));
                        filled.push(part.clone());
                    }
                }
                Word::Joined(words) => filled.push(self.fill(words).join(" ")),
            }
        }
        filled
    }
}

impl Tracking {
    pub fn words(self) -> Vec<Word> {
        let file = if self == Self::Stdout { "-".into() } else { in_scratch(DEPFILE) };
        ["-MD", "-MT", "out", "-MF", &file].map(|word| Word::Tracking(word.into())).into()
    }
}
