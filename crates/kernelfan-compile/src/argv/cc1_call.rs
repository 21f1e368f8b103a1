//! The two calls that clang's driver makes for one arch's code object: the compiler proper, `clang -cc1`, and a linker.

use super::words::Word;
use crate::discover::clang::DriverCalls;

pub(crate) const LINK_LIBRARY: &str = "-mlink-builtin-bitcode";
pub(crate) const EPOCH: &str = "-source-date-epoch";
/// The next word is the value of these, whatever it looks like.
pub(crate) const OPTIONS_WITH_VALUE: [&str; 5] = ["-D", "-I", "-U", "-include", "-isystem"];

pub(crate) struct Cc1Call {
    pub(crate) clang: String,
    /// Without the action, the input, the output, the libraries, and what the driver derives from those.
    pub options: Vec<String>,
    /// The device libraries, in the order in which they are linked.
    pub libraries: Vec<String>,
    /// As `-x` names it.
    pub language: String,
    /// The words that differ with each source, and mean nothing to a precompiled header or a back end.
    pub(crate) of_source: Vec<Word>,
    /// The linker and its arguments, with none in the place of the object.
    link: Vec<Option<Word>>,
}

impl Cc1Call {
    /// `None` unless the driver compiles one source to an object, and then links that.
    pub(crate) fn parse(driver: &DriverCalls) -> Option<Self> {
        let ([compile, link], [clang, linker]) = (&driver.calls[..], &driver.programs[..]) else {
            return None;
        };
        let (call, object) = Self::of_compile(clang, compile)?;
        link.contains(object).then_some(())?;
        let argument = |pair: &[String]| match &pair[1] {
            _ if pair[0] == "-o" => Some(Word::Output),
            word => (word != object).then(|| word.into()),
        };
        let link = [Some(linker.into())].into_iter().chain(link.windows(2).map(argument)).collect();
        // The driver was asked about another source.
        let cuid = |_| Word::Derived(|names| format!("-cuid={}", names.identity()));
        Some(Self { link, of_source: call.of_source.iter().map(cuid).collect(), ..call })
    }

    /// A call without a link, and its object. `None` unless `compile` writes one from one source.
    pub(crate) fn of_compile<'a>(clang: &str, compile: &'a [String]) -> Option<(Self, &'a String)> {
        let (mut options, mut libraries, mut of_source) = (Vec::new(), Vec::new(), Vec::new());
        let (mut object, mut language, mut writes_object) = (None, None, false);
        let mut words = compile.iter().skip(1);
        words.next().filter(|word| *word == "-cc1")?;
        while let Some(word) = words.next() {
            match word.as_str() {
                "-emit-obj" => writes_object = true,
                "-o" => object = words.next(),
                // The source follows its language.
                "-x" => language = words.next().filter(|_| words.next().is_some()),
                LINK_LIBRARY => libraries.push(words.next()?.clone()),
                // The epoch comes from the environment, which may have changed since the driver was asked.
                "-dumpdir" | "-main-file-name" | EPOCH | "-dependency-file" | "-MT" => drop(words.next()),
                "-sys-header-deps" => {}
                "-fcuda-include-gpubinary" => of_source.extend([word.into(), words.next()?.into()]),
                word if word.starts_with("-cuid=") => of_source.push(word.into()),
                word if OPTIONS_WITH_VALUE.contains(&word) => {
                    options.extend([word.into(), words.next()?.clone()])
                }
                word => options.push(word.to_owned()),
            }
        }
        let (clang, language) = (clang.into(), language?.clone());
        let call = Self { clang, options, libraries, language, of_source, link: Vec::new() };
        Some((call, object.filter(|_| writes_object)?))
    }

    pub(crate) fn has(&self, option: &str) -> bool {
        self.options.iter().any(|word| word == option)
    }

    /// The link, with `objects` in place of the driver's own.
    pub(crate) fn link(&self, objects: &Word) -> Vec<Word> {
        self.link.iter().map(|word| word.as_ref().unwrap_or(objects).clone()).collect()
    }

    /// The options, each with its value, for which `is_wanted` holds.
    pub(crate) fn options_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&str> {
        let (mut words, mut kept) = (self.options.iter().map(String::as_str), Vec::new());
        while let Some(word) = words.next() {
            let value = OPTIONS_WITH_VALUE.contains(&word).then(|| words.next()).flatten();
            kept.extend([word].into_iter().chain(value).filter(|_| is_wanted(word)));
        }
        kept
    }
}
