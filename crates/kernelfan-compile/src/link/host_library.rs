//! Makes static and shared libraries of host objects, with their device code linked if it is relocatable.

use std::env::consts::ARCH;
use std::sync::Arc;

use kernelfan_engine::os::{SYSTEM, System};
use kernelfan_engine::{Inputs, Job, Role};
use kernelfan_model::{BundleFormat, Cudart, HostFormat, Problem};

use crate::argv::flags::{ExpandedFlags, library_files, values};
use crate::argv::words::Bindings;
use crate::graph::{classify, in_scratch};
use crate::plan::{CompilePlan, HostLink};
use crate::{BundleMember, CompileOptions, DeviceLinking, PlanRequest, Toolchains};

/// The machines that host objects can be built for: Rust's name, GNU's, and the number in an ELF header.
const MACHINES: [(&str, &str, u16); 5] = [
    ("x86_64", "x86_64", 62),
    ("aarch64", "aarch64", 183),
    ("powerpc64le", "powerpc64le", 21),
    ("riscv64gc", "riscv64", 243),
    ("loongarch64", "loongarch64", 258),
];

/// The system libraries that the runtimes need on Linux. An object for Windows names such libraries itself.
const SYSTEM_LIBRARIES: [&str; 4] = ["stdc++", "dl", "rt", "pthread"];

/// The machine that a cross build is for.
#[derive(Clone)]
pub struct HostTarget {
    /// As GNU's tools spell it: `aarch64-linux-gnu`.
    pub triple: String,
    pub processor: &'static str,
    pub(crate) elf_machine: u16,
}

impl HostTarget {
    /// `None` if the objects are for this machine.
    pub fn of(options: &CompileOptions) -> Result<Option<Self>, Problem> {
        let Some(asked) = &options.host_target else { return Ok(None) };
        let parts: Vec<_> = asked.split('-').collect();
        let machine = MACHINES.iter().find(|(rust, gnu, _)| [rust, gnu].contains(&&parts[0]));
        match (machine, &parts[1..]) {
            (Some((_, processor, _)), [.., "windows", _])
                if SYSTEM == System::Windows && *processor == ARCH =>
            {
                Ok(None)
            }
            (Some(&(_, processor, elf_machine)), [.., "linux"] | [.., "linux", "gnu" | "musl"]) => {
                let target = Self { triple: format!("{processor}-linux-gnu"), processor, elf_machine };
                Ok((processor != ARCH || SYSTEM != System::Linux).then_some(target))
            }
            _ => Err(Problem::unsupported(
                format!("host code cannot be built for `{asked}`"),
                format!(
                    "name Linux on {}, as in aarch64-unknown-linux-gnu",
                    MACHINES.map(|(_, name, _)| name).join(", ")
                ),
            )),
        }
    }

    pub(crate) fn install_hint(&self) -> String {
        format!("sudo apt-get install g++-{}", self.triple.replace('_', "-"))
    }
}

/// What a program must link along with a library.
#[derive(Clone, Debug, Default)]
pub struct Linking {
    pub folders: Vec<String>,
    pub libraries: Vec<String>,
    /// Why the runtime's own libraries are not in `folders`.
    pub lack: Option<Problem>,
}

impl Linking {
    pub fn is_static(library: &str) -> bool {
        matches!(library, "cudart_static" | "cudadevrt")
    }

    /// For a library that another machine built: the `-L` among its members' `flags`, and the folder in which this
    /// machine keeps each shared runtime. No compiler is asked.
    pub fn without_toolchain<'a>(libraries: &[String], flags: impl Iterator<Item = &'a String>) -> Self {
        let mut folders: Vec<_> = values(&ExpandedFlags::pieces_of(flags), &["-L", "--library-path"])
            .into_iter()
            .map(String::from)
            .collect();
        for (library, variables, usual) in [
            ("cudart", ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"], "/usr/local/cuda"),
            ("amdhip64", ["HIP_PATH", "ROCM_PATH", "CONDA_PREFIX"], "/opt/rocm"),
        ] {
            let homes =
                variables.into_iter().filter_map(|name| std::env::var(name).ok()).chain([usual.into()]);
            // On Windows, a DLL is linked through a `.lib`.
            let files = [HostFormat::Elf.shared_library(library), HostFormat::Coff.archive(library)];
            let found = homes
                .flat_map(|home| ["lib64", "lib", "lib/x64"].map(|folder| format!("{home}/{folder}")))
                .find(|folder| files.iter().any(|file| std::path::Path::new(folder).join(file).exists()));
            folders.extend(found.filter(|_| libraries.iter().any(|name| name == library)));
        }
        Self { folders, libraries: libraries.into(), lack: None }
    }
}

/// The objects of one language in a library.
struct Group {
    /// The plan for all of their archs, with the options of the member that needs the most from the device link.
    plan: CompilePlan,
    link: HostLink,
    relocatable: Vec<String>,
}

impl Toolchains {
    /// The job that writes the library to `output` in its scratch folder, where it must be given the members' files.
    pub(crate) fn library_job(
        &self,
        format: BundleFormat,
        file: &str,
        cudart: Cudart,
        members: &[BundleMember],
        output: &str,
    ) -> Result<(Job, Linking), Problem> {
        let groups = self.groups(members)?;
        let mut objects: Vec<_> = members.iter().map(|member| in_scratch(member.file)).collect();
        objects.dedup();
        let (mut commands, mut programs, mut linking) = (Vec::new(), Vec::new(), Linking::default());
        for Group { plan, link, relocatable } in &groups {
            let options = &plan.request.options;
            if !relocatable.is_empty() {
                let extension = options.host_format().object_extension();
                let linked =
                    in_scratch(&format!("{file}.{}-device-link{extension}", options.language.name()));
                commands.push(
                    Bindings { parts: relocatable, output: &linked, ..Bindings::default() }
                        .fill(&link.device_link),
                );
                objects.retain(|object| !(link.replaces_objects && relocatable.contains(object)));
                objects.push(linked);
                programs.extend(link.device_linkers.iter().cloned());
            }
            match &link.folders {
                Ok(folders) => linking.folders.extend(folders.iter().cloned()),
                Err(problem) if format == BundleFormat::Shared => return Err(problem.clone()),
                Err(problem) => linking.lack = Some(problem.clone()),
            }
            linking.libraries.extend(
                (link.runtime)(cudart, options.device_linking().0)
                    .into_iter()
                    .filter(|name| {
                        options.host_format() == HostFormat::Elf || !SYSTEM_LIBRARIES.contains(name)
                    })
                    .map(String::from),
            );
        }
        add_own_libraries(&mut linking, members);

        let first = &groups[0];
        let target = HostTarget::of(&first.plan.request.options)?;
        let binutil = |name: &str| {
            target
                .as_ref()
                .and_then(|target| self.which(&format!("{}-{name}", target.triple)))
                .map_or_else(|| self.system_program(name), Ok)
        };
        let mut libraries = Vec::new();
        if first.plan.request.options.host_format() == HostFormat::Coff {
            if format == BundleFormat::Shared {
                return Err(Problem::unsupported(
                    "kernelfan makes no DLLs",
                    "bundle an `archive`, and link that into one",
                ));
            }
            programs.push(self.microsoft_tool("lib")?);
            let options = ["/nologo".into(), "/Brepro".into(), format!("/OUT:{}", in_scratch(output))];
            commands.push([self.microsoft_tool("lib")?].into_iter().chain(options).chain(objects).collect());
        } else if format == BundleFormat::Shared {
            let mut command = Bindings::default().fill(&first.link.linker);
            command.extend(
                ["-shared".into(), format!("-Wl,-soname,{file}"), "-o".into(), in_scratch(output)]
                    .into_iter()
                    .chain(objects),
            );
            command.extend(
                linking
                    .folders
                    .iter()
                    .map(|folder| format!("-L{folder}"))
                    .chain(linking.libraries.iter().map(|name| format!("-l{name}"))),
            );
            commands.push(command);
            programs.push(binutil("ld")?);
            let names: Vec<_> = linking.libraries.iter().map(String::as_str).collect();
            libraries = linking.folders.iter().flat_map(|folder| library_files(folder, &names)).collect();
            linking.libraries.retain(|name| !Linking::is_static(name));
        } else {
            programs.push(binutil("ar")?);
            commands.push(
                [binutil("ar")?, "rcsD".into(), in_scratch(output)].into_iter().chain(objects).collect(),
            );
        }
        let own = self.tools(&programs, &libraries)?;
        let tools = groups.iter().flat_map(|group| group.plan.tools.iter()).chain(own.iter());
        let job = Job {
            outputs: vec![output.into()],
            environment: groups.iter().flat_map(|group| group.plan.environment.clone()).collect(),
            uncacheable: groups.iter().find_map(|group| group.plan.uncacheable.clone()),
            ..Job::new(Role::Link, commands, Inputs::new(tools.cloned().collect()), classify::compile)
        };
        Ok((job, linking))
    }

    fn groups(&self, members: &[BundleMember]) -> Result<Vec<Group>, Problem> {
        let mut groups = Vec::new();
        for language in kernelfan_model::Language::all() {
            let own = || members.iter().filter(move |member| member.options.language == language);
            let Some(leader) = own().max_by_key(|member| member.options.device_linking().0) else { continue };
            let linking = leader.options.device_linking().0;
            let is_relocatable =
                |member: &&BundleMember| member.options.device_linking().0 != DeviceLinking::None;
            let linked = own().filter(|member| {
                if linking == DeviceLinking::None {
                    member.file == leader.file
                } else {
                    is_relocatable(member)
                }
            });
            let mut archs: Vec<_> = linked.map(|member| member.arch.clone()).collect();
            archs.sort_by_key(|arch| arch.id.clone());
            archs.dedup();
            let plan = self.plan(&PlanRequest { options: Arc::clone(leader.options), archs })?;
            let mut relocatable: Vec<_> =
                own().filter(is_relocatable).map(|member| in_scratch(member.file)).collect();
            relocatable.dedup();
            groups.push(Group {
                link: plan.host_link.clone().expect("a library's members are host objects"),
                plan,
                relocatable,
            });
        }
        Ok(groups)
    }
}

/// Puts the `-L` and `-l` among the members' flags before the runtime's, and drops duplicates.
fn add_own_libraries(linking: &mut Linking, members: &[BundleMember]) {
    let pieces = ExpandedFlags::pieces_of(members.iter().flat_map(|member| &member.options.flags));
    // nvcc's `-lineinfo` and similar options also start with `-l`.
    let is_library = |name: &&str| !["ineinfo", "ib", "ink", "to", "toir", "dir"].contains(name);
    let libraries = values(&pieces, &["-l", "--library"]).into_iter().filter(is_library);
    linking.libraries.splice(0..0, libraries.map(String::from));
    linking.folders.splice(0..0, values(&pieces, &["-L", "--library-path"]).into_iter().map(String::from));
    for list in [&mut linking.folders, &mut linking.libraries] {
        let mut seen = rustc_hash::FxHashSet::default();
        list.retain(|item| seen.insert(item.clone()));
    }
}
