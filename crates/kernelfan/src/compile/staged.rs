//! Compiles in stages that give the plain command's bytes for less work: the back end is keyed by the front end's
//! bitcode, so an edit that changes no code stops there, and it links only the library functions that it needs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use kernelfan_engine::{Blob, Digest, Ending, Files, Inputs, Job, Outcome, Task};
use memchr::memmem;
use rustc_hash::FxHashMap;

use super::{Compile, incremental};
use crate::inspect::bitcode::{self, SymbolKind};
use crate::toolchain::{BITCODE, BitcodeSplit, LIBRARY, Route, Stage, Tracking, classify, in_scratch};

/// llvm-extract does not follow aliases, so each level of them takes another cut.
const MOST_CUTS: usize = 6;

/// What a library defines, with true for what others can link to.
type Definitions = FxHashMap<String, (SymbolKind, bool)>;

/// By the library's digest. There is one entry for each library that the process has met.
static LIBRARIES: Mutex<Vec<(Digest, Arc<Definitions>)>> = Mutex::new(Vec::new());

/// `None` if the plain command has to run: to be sure of the result, or to get messages that point at the source.
pub(crate) async fn run(compile: &Compile, split: &BitcodeSplit, task: &Task) -> Option<Outcome> {
    let front = Stage::compile(Tracking::Depfile, vec![split.front_end(task.files().epoch())]);
    let front = task
        .run(&compile.job(&Stage { name: "front end", ..front }, &compile.sources[0], &[], BITCODE))
        .await;
    if front.ending == Ending::Rejected || front.ending.is_final() {
        return Some(front);
    }
    // A doubt may be about a file that only the back end reads, as with `.incbin`.
    let bitcode = front.outputs.first().filter(|_| front.is_reusable())?;
    let without_headers = without_forced_headers(compile, split, task.files());
    let compile = without_headers.as_ref().unwrap_or(compile);
    let cut: &incremental::CutLibrary = &|| Box::pin(cut(split, bitcode, &compile.route.environment, task));
    if compile.route.is_incremental()
        && let Some(linked) = incremental::run(compile, &split.part_commands(), bitcode, cut, task).await
    {
        return Some(Outcome { origin: linked.origin, ..linked.after(&front) });
    }
    if task.rechecks() {
        return None;
    }
    let cut = cut().await;
    let back = match split.needs_source {
        true => back_end_from_source(compile, split, &front, cut, task).await?,
        false => back_end(compile, split, bitcode, cut, task).await,
    };
    // The back end alone cannot point at the source.
    let is_silent = back.succeeded() && back.log.is_empty();
    let falls_back = compile
        .route
        .fallback
        .as_ref()
        .is_some_and(|fallback| back.ending == Ending::Rejected && fallback.is_called_for(&back.log));
    (is_silent || falls_back || back.ending.is_final())
        .then(|| Outcome { origin: back.origin, ..back.after(&front) })
}

/// A file that a flag names counts among a route's tools. The bitcode has all that matters of a forced header, so
/// later stages leave it out of their keys. `None` if there is no such header.
fn without_forced_headers(compile: &Compile, split: &BitcodeSplit, files: &Files) -> Option<Compile> {
    let headers: Vec<_> = split.forced_headers().map(|header| files.content(header).path).collect();
    (!headers.is_empty()).then(|| {
        let tools = compile.route.tools.iter().filter(|tool| !headers.contains(&tool.path));
        compile.on_route(
            Route { tools: Inputs::new(tools.cloned().collect()), ..(*compile.route).clone() }.finish(),
        )
    })
}

async fn back_end(
    compile: &Compile,
    split: &BitcodeSplit,
    bitcode: &Blob,
    cut: Option<Blob>,
    task: &Task,
) -> Outcome {
    let stage = Stage { name: "back end", ..Stage::link(split.back_end(cut.is_some()).into()) };
    let given =
        [(BITCODE.into(), bitcode.clone())].into_iter().chain(cut.map(|cut| (LIBRARY.into(), cut))).collect();
    task.run_remembered(&Job { given, ..compile.job(&stage, "", &[], &compile.output_name()) }).await
}

/// Reads the source a second time, and stores the result under the bitcode that `front` made of it.
/// Its log is empty if it only repeats the front end's. `None` if the two may have read different texts.
async fn back_end_from_source(
    compile: &Compile,
    split: &BitcodeSplit,
    front: &Outcome,
    cut: Option<Blob>,
    task: &Task,
) -> Option<Outcome> {
    let commands = split.back_end_from_source(cut.is_some(), task.files().epoch());
    let stage = Stage { name: "back end", ..Stage::compile(Tracking::Depfile, commands.into()) };
    let job = Job {
        given: cut.map(|cut| (LIBRARY.into(), cut)).into_iter().collect(),
        ..compile.job(&stage, &compile.sources[0], &[], &compile.output_name())
    };
    let run = async {
        let mut back = task.run(&job).await;
        let inputs = std::mem::take(&mut back.inputs);
        if back.is_reusable()
            && !inputs.iter().map(Inputs::digest).eq(front.inputs.iter().map(Inputs::digest))
        {
            back.doubt = Some("a file changed between the stages".into());
        }
        if back.log == front.log {
            back.log.clear();
        }
        back
    };
    let (inputs, words) = (front.inputs.clone(), job.commands.concat().concat());
    let back = match task.compute(move |files| may_steer_warnings(&inputs, &words, files)).await {
        true => run.await,
        false => task.remembered(job.key().part(front.outputs[0].digest()).finish(), run).await,
    };
    back.doubt.is_none().then_some(back)
}

/// Whether a file that was read, or a define among `words`, may hold a pragma that turns warnings on or off.
/// Such a pragma leaves no trace in bitcode, so equal bitcode would not mean equal messages.
fn may_steer_warnings(inputs: &[Inputs], words: &str, files: &Files) -> bool {
    let has_pragma = |text: &[u8]| {
        let has = |word: &str| memmem::find(text, word.as_bytes()).is_some();
        (has("diagnostic") || has("system_header")) && (has("pragma") || has("Pragma"))
    };
    let mut read =
        inputs.iter().flat_map(|set| set.iter()).filter_map(|file| Some((file, file.file_digest()?)));
    has_pragma(words.as_bytes())
        || read.any(|(file, digest)| {
            let text = std::fs::read(files.root().join(&*file.path));
            text.map_or(true, |text| Digest::of(&text) != digest || has_pragma(&text))
        })
}

/// Cuts the library down to the functions and variables that `bitcode` reaches.
async fn cut(
    split: &BitcodeSplit,
    bitcode: &Blob,
    environment: &[(String, String)],
    task: &Task,
) -> Option<Blob> {
    let (program, tools) = split.extractor.as_ref()?;
    let (path, known) = (split.library().to_owned(), tools.clone());
    let library = task.compute(move |files| definitions(&path, &known, files)).await?;
    let symbols = bitcode::symbols(bitcode.bytes())?;
    // A cut makes the library's private names public, and they must not meet the source's.
    if symbols
        .iter()
        .any(|symbol| !symbol.name.is_empty() && matches!(library.get(symbol.name), Some((_, false))))
    {
        return None;
    }
    let lacking = |symbols: Vec<bitcode::BitcodeSymbol>| -> BTreeSet<String> {
        let undefined = symbols.iter().filter(|symbol| !symbol.is_defined);
        let option = |name: &str| match library.get(name)?.0 {
            _ if name.is_empty() => Some("--rfunc=^$".into()),
            SymbolKind::Function => Some(format!("--func={name}")),
            SymbolKind::Alias => Some(format!("--alias={name}")),
            SymbolKind::Variable => Some(format!("--glob={name}")),
        };
        undefined.filter_map(|symbol| option(symbol.name)).collect()
    };
    let mut wanted = lacking(symbols);
    for _ in 0..MOST_CUTS {
        let start =
            [program, "--recursive", "--keep-const-init", split.library(), "-o", &in_scratch(LIBRARY)]
                .map(String::from);
        let command = start.into_iter().chain(wanted.iter().cloned()).collect();
        let job = Job {
            environment: environment.to_vec(),
            outputs: vec![LIBRARY.into()],
            ..Job::new("cut library", vec![command], tools.clone(), classify::compile)
        };
        let outcome = task.run_remembered(&job).await;
        let cut = outcome.outputs.first().filter(|_| outcome.is_reusable())?;
        let more = lacking(bitcode::symbols(cut.bytes())?);
        if more.is_empty() {
            return Some(cut.clone());
        }
        wanted.extend(more);
    }
    None
}

fn definitions(path: &str, tools: &Inputs, files: &Files) -> Option<Arc<Definitions>> {
    let digest = tools.iter().find(|tool| *tool.path == *path)?.file_digest()?;
    let mut known = LIBRARIES.lock().unwrap();
    if let Some((_, definitions)) = known.iter().find(|(known, _)| *known == digest) {
        return Some(definitions.clone());
    }
    let bytes = std::fs::read(files.root().join(path)).ok().filter(|bytes| Digest::of(bytes) == digest)?;
    let defined = bitcode::symbols(&bytes)?.into_iter().filter(|symbol| symbol.is_defined);
    let definitions =
        Arc::new(defined.map(|symbol| (symbol.name.into(), (symbol.kind, symbol.is_global))).collect());
    known.push((digest, Arc::clone(&definitions)));
    Some(definitions)
}
