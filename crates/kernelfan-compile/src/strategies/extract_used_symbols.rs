//! Makes an extract of a device library with only the functions and variables that a source reaches. Linking that is
//! much quicker, and gives the same bytes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use kernelfan_engine::{Blob, Digest, Files, Inputs, Role};
use kernelfan_inspect::bitcode;
use kernelfan_inspect::bitcode::SymbolKind;
use rustc_hash::FxHashMap;

use crate::graph::{Runner, Step, StepFile, in_scratch};
use crate::{BitcodeSplit, LIBRARY};

/// llvm-extract does not follow aliases, so each level of them takes another run.
const MOST_RUNS: usize = 6;

/// What a library defines, with true for what others can link to.
type Definitions = FxHashMap<String, (SymbolKind, bool)>;

/// By the library's digest. There is one entry for each library that the process has met.
static LIBRARIES: Mutex<Vec<(Digest, Arc<Definitions>)>> = Mutex::new(Vec::new());

/// `None` if the whole library has to be linked.
pub(super) async fn run(split: &BitcodeSplit, bitcode: &Blob, runner: &Runner<'_>) -> Option<Blob> {
    let (program, tools) = split.extractor.as_ref()?;
    let (path, known) = (split.library().to_owned(), tools.clone());
    let library = runner.task.compute(move |files| definitions(&path, &known, files)).await?;
    let symbols = bitcode::symbols(bitcode.bytes())?;
    // An extract makes the library's private names public, and they must not meet the source's.
    if symbols
        .iter()
        .any(|symbol| !symbol.name.is_empty() && matches!(library.get(symbol.name), Some((_, false))))
    {
        return None;
    }
    let undefined_in = |symbols: Vec<bitcode::BitcodeSymbol>| -> BTreeSet<String> {
        let undefined = symbols.iter().filter(|symbol| !symbol.is_defined);
        let option = |name: &str| match library.get(name)?.0 {
            _ if name.is_empty() => Some("--rfunc=^$".into()),
            SymbolKind::Function => Some(format!("--func={name}")),
            SymbolKind::Alias => Some(format!("--alias={name}")),
            SymbolKind::Variable => Some(format!("--glob={name}")),
        };
        undefined.filter_map(|symbol| option(symbol.name)).collect()
    };
    let mut wanted = undefined_in(symbols);
    for _ in 0..MOST_RUNS {
        let start =
            [program, "--recursive", "--keep-const-init", split.library(), "-o", &in_scratch(LIBRARY)]
                .map(String::from);
        let command = start.into_iter().chain(wanted.iter().cloned()).collect();
        let step = Step {
            tools: Some(tools.clone()),
            outputs: vec![StepFile::named(LIBRARY)],
            is_local: true,
            ..Step::new(Role::ExtractSymbols, vec![command])
        };
        let outcome = runner.run(&step).await;
        let extract = outcome.outputs.first().filter(|_| outcome.is_reusable())?;
        let more = undefined_in(bitcode::symbols(extract.bytes())?);
        if more.is_empty() {
            return Some(extract.clone());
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
