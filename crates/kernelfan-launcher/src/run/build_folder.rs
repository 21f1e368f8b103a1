//! Lets a result serve another build folder, although the call names header folders below its own by their absolute paths.
//! CMake does that for each target with a generated header, and most of the target's sources never read one.

use kernelfan_compile::{Compile, Word};
use kernelfan_engine::path::join;
use kernelfan_engine::{Files, Input, Inputs, Outcome, ROOT};

use crate::call::{Driver, Invocation};

/// Stands for the working folder in a key. No argument can have it.
const HERE: &str = "\0";

pub(super) struct BuildFolder<'a> {
    /// The working folder, with a slash at its end.
    prefix: String,
    /// The call's words that name a header folder below it.
    words: Vec<&'a String>,
}

impl<'a> BuildFolder<'a> {
    pub(super) fn of(call: &'a Invocation) -> Self {
        let prefix = join(&call.root.to_string_lossy(), "");
        // A shader may be served from what is reached of its text, and that result has not passed through here.
        let options =
            call.settings().filter(|option| option.names_header_folder() && call.driver != Driver::Glslc);
        let below =
            options.filter(|option| option.value.iter().any(|path| format!("{path}/").starts_with(&prefix)));
        Self { words: below.filter_map(|option| option.words.last()).collect(), prefix }
    }

    /// The same compile for any build folder. It is good only for its keys.
    pub(super) fn masked(&self, compile: &Compile) -> Compile {
        if self.words.is_empty() {
            return compile.clone();
        }
        let mask = |text: &mut String| *text = format!("{text}/").replacen(&self.prefix, HERE, 1);
        let (mut plan, mut search) = ((*compile.plan).clone(), (*compile.plan.search).clone());
        for word in &mut plan.stages[0].commands[0] {
            if let Word::Text(text) = word
                && self.words.contains(&&*text)
            {
                mask(text);
            }
        }
        search.quoted.iter_mut().chain(&mut search.angled).for_each(mask);
        plan.search = search.into();
        compile.with_plan(plan.finish())
    }

    /// Gives `outcome` the inputs that it needs under such a key.
    pub(super) fn with_inputs(&self, mut outcome: Outcome, files: &Files) -> Outcome {
        if self.words.is_empty() {
            return outcome;
        }
        let relative = |path: &str| match format!("{path}/").strip_prefix(&self.prefix) {
            Some(rest) => Some(join(".", rest)).filter(|path| !path.is_empty()).unwrap_or(".".into()),
            None => path.into(),
        };
        let mut added = Vec::new();
        for set in &mut outcome.inputs {
            let mut kept = Vec::new();
            for input in set.iter() {
                // An input that is no file may list paths, with a NUL between them.
                let path = Vec::from_iter(input.path.split('\0').map(relative)).join("\0");
                let is_below = path != *input.path;
                // The output may have the path of a header that was read, in a form that no search would find.
                added.extend((is_below && input.file_digest().is_some()).then(|| files.content(ROOT)));
                added.extend(is_below.then(|| Input { path: path.as_str().into(), state: input.state }));
                // A source may also have named the absolute path itself.
                kept.extend((!is_below || input.is_file()).then(|| input.clone()));
            }
            *set = Inputs::new(kept);
        }
        outcome.inputs.push(Inputs::new(added));
        outcome
    }
}
