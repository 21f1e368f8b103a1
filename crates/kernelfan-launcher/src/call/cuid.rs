//! Clang names a symbol in HIP's device code after a hash of the source's path and of every option, its "cuid". Listing
//! the steps adds an option, and so gives another hash. The call's own is therefore computed here, and is trusted only
//! if the same computation, with that option added, gives the hash that clang printed.

use std::path::Path;

use kernelfan_engine::path::RealPath;
use md5::{Digest, Md5};

use super::options::{CallOption, Role, split_options};
use super::{CompilerCall, Driver};

const QUESTION: &str = "-###";

impl CompilerCall {
    /// Whether the output holds a hash of where the source is. For nvcc, that is the module's id.
    pub(crate) fn hashes_path(&self) -> bool {
        !self
            .options
            .iter()
            .any(|option| option.name.starts_with("-cuid=") || option.name == "-fuse-cuid=none")
    }

    /// The call as it was written, with the option that lists its steps.
    pub(crate) fn cuid_listing_command(&self, program: &str) -> Vec<String> {
        let words = self.options.iter().flat_map(|option| option.words.iter().map(String::as_str));
        [program].into_iter().chain(words).chain([QUESTION]).map(String::from).collect()
    }

    /// The option that gives another command this call's cuid. It is empty if the call has none, and `None` if clang
    /// hashes in a way that is not known here.
    pub(crate) fn cuid_option(&self, answer: &str, folder: &Path) -> Option<Vec<String>> {
        let Some((_, rest)) = answer.split_once("\"-cuid=") else { return Some(Vec::new()) };
        let mut options = Vec::new();
        for file in answer.lines().filter_map(|line| line.strip_prefix("Configuration file: ")) {
            let text = std::fs::read_to_string(folder.join(file)).ok()?;
            let words = shlex::split(&text.replace("<CFGDIR>", kernelfan_engine::path::parent(file)))?;
            // Those that start with `$` are only for a link.
            let words: Vec<_> = words.into_iter().filter(|word| !word.starts_with('$')).collect();
            options.extend(split_options(Driver::Clang, &words).ok()?);
        }
        let [configured, given] =
            [&options, &self.options].map(|all| all.iter().map(as_hashed).collect::<String>());
        // The program's name may stand for options, as that of `clang++` does.
        let machine = kernelfan_engine::path::file_name(&self.program).split_once("-clang");
        let target = machine.map(|(triple, _)| format!("-target {triple}")).unwrap_or_default();
        let texts = ["", "--driver-mode=g++"].map(|mode| format!("{configured}{target}{mode}{given}"));
        // Up to version 20 clang takes the real path, and later ones take it as it was written.
        let real = folder.join(&self.source).real_path().ok()?;
        let paths = [real.to_str()?, &self.source];
        let sum =
            |text: &str| Md5::digest(text).first_chunk().map(|low| format!("{:x}", u64::from_le_bytes(*low)));
        let mut guesses = paths.iter().flat_map(|path| texts.iter().map(move |text| format!("{path}{text}")));
        let hashed =
            guesses.find(|text| sum(&format!("{text}{QUESTION}")).as_deref() == rest.split('"').next())?;
        Some(vec![format!("-cuid={}", sum(&hashed)?)])
    }
}

fn as_hashed(option: &CallOption) -> String {
    match &option.value {
        _ if option.role == Role::Input || option.name.starts_with("--config") => String::new(),
        Some(value) if option.name == "-l" => format!("-l{value}"),
        Some(value) if !option.is_arch() => format!("{} {value}", option.name),
        _ => option.to_string(),
    }
}
