//! Compiles a front end's bitcode in parts, each cached under its own text, and links them. After an edit, only the
//! parts that reach it are compiled.
//!
//! The bytes are not those of the plain command. They depend on the bitcode and the tools alone: the parts, and
//! whether there are any, never depend on what the cache holds.

use futures_util::future::join_all;
use kernelfan_engine::{Blob, Ending, Key, Outcome, Role, Task};
use kernelfan_inspect as inspect;
use kernelfan_inspect::bitcode;
use tokio::sync::OnceCell;

use super::{extract_used_symbols, parts};
use crate::compile::{Compile, Compiled, Notes};
use crate::graph::{Step, classify};
use crate::{BITCODE, BitcodeSplit, LIBRARY, PART, Word};

/// Why there is no output from parts.
enum NoParts {
    /// The source has to be compiled whole.
    Unsplittable,
    /// A failure that may not happen again stays a failure, or the bytes would depend on luck.
    Failed(Box<Outcome>),
}

/// `None` if the source has to be compiled whole.
pub(super) async fn run(
    compile: &Compile,
    split: &BitcodeSplit,
    bitcode: &Blob,
    task: &Task,
) -> Option<Compiled> {
    // Every kernel is among the public symbols, so most small sources are known without a process.
    let symbols = bitcode::symbols(bitcode.bytes());
    let public = symbols.map(|all| all.iter().filter(|symbol| symbol.is_defined && symbol.is_global).count());
    if public.is_some_and(|count| count < parts::FEWEST_KERNELS) {
        return None;
    }
    let key = Key::new("parts").part(compile.plan.digest).part(bitcode.digest()).finish();
    let produce = async {
        match compile_and_link(compile, split, bitcode, task).await {
            Ok(linked) => linked.into(),
            // This is stored too, with notes that say that there are no parts.
            Err(NoParts::Unsplittable) => Outcome::bare(Ending::Succeeded),
            Err(NoParts::Failed(outcome)) => *outcome,
        }
    };
    let compiled = Compiled::from(task.cached(key, Box::pin(produce)).await);
    let has_failed = !matches!(compiled.outcome.ending, Ending::Succeeded | Ending::Crashed);
    (compiled.notes.is_in_parts || has_failed).then_some(compiled)
}

async fn compile_and_link(
    compile: &Compile,
    split: &BitcodeSplit,
    bitcode: &Blob,
    task: &Task,
) -> Result<Compiled, NoParts> {
    let runner = &compile.runner(task);
    // Any failure but the machine's is a reason to compile the source whole.
    let step = |role, commands: Vec<Vec<Word>>, given, output: &str| Step {
        classify: classify::answer,
        ..compile.step_on(role, &commands, given, output).unstored()
    };
    let print =
        step(Role::PrintBitcode, split.print_bitcode(), vec![(BITCODE.into(), bitcode.clone())], "source.ll");
    let printed = runner.run(&print).await;
    let text = output_of(&printed)?;
    let parts = task.compute(move |_| parts::split(str::from_utf8(text.bytes()).ok()?)).await;
    let parts::Parts { kernels: mut texts, variables } = parts.ok_or(NoParts::Unsplittable)?;
    // The longest start first.
    texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
    let kernel_parts = texts.len();
    texts.extend(variables);

    let extract = OnceCell::new();
    let compile_part = async |text: String| {
        let part = (PART.to_owned(), Blob::new(text.into()));
        let with = |extract: Option<Blob>| {
            let commands = split.compile_part(extract.is_some());
            let given = [part.clone()].into_iter().chain(extract.map(|blob| (LIBRARY.into(), blob)));
            step(Role::CompilePart, commands, given.collect(), "part.o")
        };
        // The library's extract differs with what other parts call, so the key is that of the step without one.
        let run = async {
            let extract = extract.get_or_init(|| extract_used_symbols::run(split, bitcode, runner)).await;
            runner.run(&with(extract.clone())).await
        };
        task.cached(runner.key(&with(None)).finish(), run).await
    };
    let compiled = join_all(texts.into_iter().map(compile_part)).await;
    let objects = compiled.iter().map(output_of).collect::<Result<Vec<_>, _>>()?;
    // That would be the state of a library function, of which each part has a copy.
    if objects[..kernel_parts].iter().any(|object| inspect::has_writable_data(object.bytes())) {
        return Err(NoParts::Unsplittable);
    }

    let given = objects.into_iter().enumerate().map(|(number, object)| (format!("part{number}.o"), object));
    let linked =
        runner.run(&step(Role::Link, split.link_parts(), given.collect(), &compile.output_name())).await;
    output_of(&linked)?;
    let spills = compiled.iter().flat_map(|part| inspect::callee_spills(&part.log)).collect();
    let spills = [(compile.plan.request.arch().id.to_string(), spills)];
    let outcome = compiled.iter().chain([&printed]).fold(linked, Outcome::after);
    Ok(Compiled {
        outcome: Outcome { log: String::new(), ..outcome },
        notes: Notes { is_in_parts: true, callee_spills: Some(spills.into()), ..Notes::default() },
    })
}

/// A part cannot point at the source, so the whole compile is left to give any warning or error.
fn output_of(outcome: &Outcome) -> Result<Blob, NoParts> {
    match outcome.outputs.first() {
        Some(output) if !outcome.log.contains("warning: ") => Ok(output.clone()),
        None if outcome.ending != Ending::CompileError => Err(NoParts::Failed(outcome.clone().into())),
        _ => Err(NoParts::Unsplittable),
    }
}
