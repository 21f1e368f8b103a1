//! A compiler that takes a millisecond. It answers kernelfan's probes as clang would, preprocesses what the soak
//! writes, and puts a hash of all that it read into a SPIR-V module. It shares no code with kernelfan's scanner.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

/// Under this name, xtask is the stand-in.
pub(super) const NAME: &str = "stand-in-clang";

pub(crate) fn run_if_called() -> Option<Result<()>> {
    let arguments: Vec<_> = std::env::args().collect();
    arguments[0].ends_with(NAME).then(|| run(&arguments))
}

fn run(arguments: &[String]) -> Result<()> {
    let has = |option: &str| arguments.iter().any(|argument| argument == option);
    let value = |option: &str| {
        arguments
            .iter()
            .skip_while(|argument| *argument != option)
            .nth(1)
            .context(format!("{option} is missing"))
    };
    if has("--version") {
        println!("clang version 22.0.0");
    } else if has("-###") {
        println!(" {:?} \"-cc1\"", arguments[0]);
    } else if has("-E") {
        println!("#include <...> search starts here:");
        values(&expanded(Path::new(""), arguments)?, "-I").iter().for_each(|folder| println!(" {folder}"));
        println!("End of search list.");
    } else {
        let source = arguments.iter().find(|argument| argument.ends_with(".cl")).context("no source")?;
        let compiled = compile(Path::new(""), arguments, source)?;
        fs::write(value("-MF")?, format!("out: {}\n", compiled.read.join(" ")))?;
        fs::write(value("-o")?, compiled.module)?;
    }
    Ok(())
}

pub(super) struct Compiled {
    pub(super) module: Vec<u8>,
    read: Vec<String>,
}

pub(super) fn compile(root: &Path, flags: &[String], source: &str) -> Result<Compiled> {
    let flags = expanded(root, flags)?;
    let mut reader = Reader {
        root,
        folders: values(&flags, "-I"),
        hasher: DefaultHasher::new(),
        once: HashSet::new(),
        read: Vec::new(),
    };
    let library =
        values(&flags, "-L").iter().find_map(|folder| fs::read(root.join(folder).join("libh.a")).ok());
    (values(&flags, "-D"), library.context("libh.a is missing")?).hash(&mut reader.hasher);
    reader.include(source.into(), 0)?;
    let hash = reader.hasher.finish();
    // A header, an OpMemoryModel, and the hash as the operands of an OpSource.
    let words =
        [0x0723_0203, 0x1_0000, 0, 1, 0, 3 << 16 | 14, 2, 2, 3 << 16 | 3, hash as u32, (hash >> 32) as u32];
    Ok(Compiled { module: words.map(u32::to_le_bytes).concat(), read: reader.read })
}

fn expanded(root: &Path, flags: &[String]) -> Result<Vec<String>> {
    let expand = |flag: &String| match flag.strip_prefix('@') {
        Some(name) => {
            let words: Vec<_> =
                fs::read_to_string(root.join(name))?.split_whitespace().map(Into::into).collect();
            expanded(root, &words)
        }
        None => Ok(vec![flag.clone()]),
    };
    Ok(flags.iter().map(expand).collect::<Result<Vec<_>>>()?.concat())
}

fn values<'a>(flags: &'a [String], option: &str) -> Vec<&'a str> {
    flags.iter().filter_map(|flag| flag.strip_prefix(option)).collect()
}

struct Reader<'a> {
    root: &'a Path,
    folders: Vec<&'a str>,
    hasher: DefaultHasher,
    /// The inodes of the files that had `#pragma once`.
    once: HashSet<u64>,
    read: Vec<String>,
}

impl Reader<'_> {
    /// `next` is the folder at which a `__has_include_next` in this file starts.
    fn include(&mut self, path: String, next: usize) -> Result<()> {
        let inode = self.root.join(&path).metadata()?.ino();
        self.read.push(path.clone());
        if self.once.contains(&inode) {
            return Ok(());
        }
        let mut is_skipping = false;
        for line in fs::read_to_string(self.root.join(&path))?.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("#endif", _) => is_skipping = false,
                _ if is_skipping => {}
                ("#pragma", "once") => drop(self.once.insert(inode)),
                ("#if", "0") => is_skipping = true,
                ("#if", test) => {
                    let start = if test.starts_with("__has_include_next") { next } else { 0 };
                    is_skipping = self.find(&path, test, start).is_none();
                }
                ("#include", operand) => {
                    let (found, next) =
                        self.find(&path, operand, 0).context(format!("{operand} is missing"))?;
                    self.include(found, next)?;
                }
                _ => line.hash(&mut self.hasher),
            }
        }
        Ok(())
    }

    fn find(&self, includer: &str, operand: &str, start: usize) -> Option<(String, usize)> {
        let name = operand.rsplit('(').next()?.trim_matches(['"', '<', '>', ')']);
        let beside =
            includer.rsplit_once('/').filter(|_| !operand.contains('<')).map(|(folder, _)| (folder, 0));
        let places = beside.into_iter().chain(self.folders.iter().copied().zip(1..).skip(start));
        places
            .map(|(folder, next)| (format!("{folder}/{name}"), next))
            .find(|(path, _)| self.root.join(path).is_file())
    }
}
