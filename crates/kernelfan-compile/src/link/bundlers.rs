//! The tools that join code for many GPUs into one file.

use std::sync::Arc;

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::{Job, Role};
use kernelfan_model::{Arch, BundleFormat, Cudart, Problem};

use crate::discover::clang::Clang;
use crate::discover::rocm::TRIPLE;
use crate::graph::{classify, in_scratch};
use crate::{CompileOptions, Linking, PlanRequest, Toolchains};

const OUTPUT: &str = "bundle";
/// In an offload bundle, the name of an entry is this and a target ID.
const ENTRY: &str = "hipv4-amdgcn-amd-amdhsa--";

/// Describes the bundle to make from the members.
#[derive(Clone, Copy)]
pub struct BundleKind<'a> {
    pub format: BundleFormat,
    pub is_compressed: bool,
    pub cudart: Cudart,
    pub file: &'a str,
}

/// One unit's output, as a bundler needs to know it.
pub struct BundleMember<'a> {
    pub file: &'a str,
    pub arch: &'a Arch,
    pub options: &'a Arc<CompileOptions>,
}

impl Toolchains {
    /// The job that makes a bundle, and the name under which it must be given each of `members`.
    /// For a library, it also says what a program must link along with it.
    pub fn bundler(
        &self,
        kind: BundleKind,
        members: &[BundleMember],
    ) -> Result<(Job, Vec<String>, Linking), Problem> {
        let BundleKind { format, is_compressed, cudart, file } = kind;
        if format.is_library() {
            let (job, linking) = self.library_job(format, file, cudart, members, OUTPUT)?;
            return Ok((job, members.iter().map(|member| member.file.into()).collect(), linking));
        }
        // A kernel's name may hold a comma, at which these tools split their arguments.
        let names: Vec<_> = members.iter().map(|member| member.arch.id.replace(':', "_")).collect();
        let (options, output) = (members[0].options, in_scratch(OUTPUT));
        let archs = || members.iter().map(|member| member.arch);
        let files = || names.iter().map(|name| in_scratch(name));
        let (mut command, mut list) = (Vec::new(), None);
        match format {
            BundleFormat::Hip => {
                let ids: String = archs().map(|arch| format!(",{ENTRY}{}", arch.id)).collect();
                command.push(self.offload_bundler(members)?);
                command.extend([
                    "--type=o".into(),
                    "--bundle-align=4096".into(),
                    format!("--input={NULL_DEVICE}"),
                ]);
                list = Some(vec![
                    command[0].clone(),
                    "--type=o".into(),
                    "--list".into(),
                    format!("--input={output}"),
                ]);
                command.extend(is_compressed.then(|| "--compress".into()));
                command.push(format!("--targets=host-{}-unknown-linux-gnu{ids}", std::env::consts::ARCH));
                command.extend(
                    files().map(|file| format!("--input={file}")).chain([format!("--output={output}")]),
                );
            }
            BundleFormat::Fatbin => {
                let request = PlanRequest { options: options.clone(), archs: archs().cloned().collect() };
                let compression = if is_compressed { "--compress-all" } else { "--compress=false" };
                command.push(self.choose_toolkit(&request)?.0.program("fatbinary")?);
                command.extend(["-64".into(), compression.into(), format!("--create={output}")]);
                command.extend(archs().zip(files()).map(|(arch, file)| {
                    let kind = if arch.is_ptx() { "ptx" } else { "elf" };
                    format!("--image3=kind={kind},sm={},file={file}", arch.version())
                }));
            }
            BundleFormat::Archive | BundleFormat::Shared => unreachable!("libraries are made above"),
        }
        let tools = self.tools(&command[..1], &[])?;
        Ok((
            Job {
                outputs: vec![OUTPUT.into()],
                environment: self.environment.clone(),
                ..Job::new(
                    Role::Bundle,
                    [command].into_iter().chain(list).collect(),
                    tools,
                    classify::compile,
                )
            },
            names,
            Linking::default(),
        ))
    }

    /// A bundler garbles the name of a processor that it does not know, so one that knows all is preferred.
    fn offload_bundler(&self, members: &[BundleMember]) -> Result<String, Problem> {
        let mut names: Vec<_> = members.iter().map(|member| member.options.toolchain.as_deref()).collect();
        names.dedup();
        let bundlers = || {
            let clangs = names.iter().flat_map(|name| self.all_clangs(*name));
            clangs.filter_map(|clang| {
                Some((self.which(&format!("{}/clang-offload-bundler", clang.bin))?, clang))
            })
        };
        let knows_all = |(_, clang): &(String, Clang)| {
            members.iter().all(|member| self.clang_knows(clang, TRIPLE, &member.arch.processor()))
        };
        let found = bundlers().find(knows_all).or_else(|| bundlers().next()).map(|(bundler, _)| bundler);
        found.ok_or_else(|| {
            Problem::missing("clang-offload-bundler is not installed", "sudo apt-get install clang-tools-19")
        })
    }
}

/// Checks that a runtime will find the code for each of `archs`. The `log` of a bundler's job lists the entries.
pub fn check_bundle(format: BundleFormat, archs: &[Arc<str>], log: &str) -> Result<(), Problem> {
    let entries: Vec<_> = log.lines().filter_map(|line| line.strip_prefix(ENTRY)).collect();
    match archs.iter().find(|arch| format == BundleFormat::Hip && !entries.contains(&&***arch)) {
        None => Ok(()),
        Some(arch) => Err(Problem::missing(
            format!(
                "clang-offload-bundler does not know {arch}, and named the entries {}",
                entries.join(", ")
            ),
            "install the one that belongs to a newer clang: sudo apt-get install clang-tools-22",
        )),
    }
}
