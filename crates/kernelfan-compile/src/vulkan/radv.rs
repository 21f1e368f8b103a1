//! Has Mesa's Vulkan driver for AMD compile a module for a GPU that is not there, as a cached job.

use std::path::{Path, PathBuf};
use std::process::Command;

use kernelfan_engine::os::{NULL_DEVICE, library_folders};
use kernelfan_engine::path::{RealPath, spell};
use kernelfan_engine::{Blob, Ending, Exit, Inputs, Job, Key, Outcome, Placement, Role, Task};
use kernelfan_inspect::Function;
use kernelfan_model::{Arch, Cause, Problem};

use crate::discover::programs::{folders, variable};
use crate::graph::{classify, in_scratch};
use crate::{Toolchain, Toolchains};

const LIBRARY: &str = "libvulkan_radeon.so";
const VARIABLE: &str = "KERNELFAN_RADV";
const REPORT: &str = "report";
const SLOW: &str =
    "note: RADV is slow if a constant's default unrolls a long loop; `specialize` sets another value\n";
const MOST_COMBINATIONS: usize = 4096;
/// Mesa's names for each processor, without `gfx`. It has renamed some, and knows others by the processor's own name.
const FAMILIES: &str = "600:tahiti 601:pitcairn 602:oland 700:kaveri 701:hawaii 703:kabini 704:bonaire 801:carrizo 802:tonga \
    803:polaris10 810:stoney 900:vega10 902:raven 904:vega12 906:vega20 909:raven2 90c:renoir 1010:navi10 1011:navi12 1012:navi14 \
    1030:navi21 1031:navi22 1032:navi23 1033:vangogh 1034:navi24 1035:rembrandt 1036:raphael_mendocino 1100:navi31 1101:navi32 \
    1102:navi33 1103:phoenix 1103:gfx1103_r1 1150:strix1 1151:strix_halo";

/// The values to try for each specialisation constant, by its name or id.
pub type Specialize = [(String, Vec<String>)];

/// The driver, set to one family of GPUs.
#[derive(Clone, Debug)]
pub struct Radv {
    pub(super) library: String,
    pub(super) family: String,
    arch: Arch,
    tools: Inputs,
    /// To open a device, RADV compiles shaders of its own, which from RDNA 2 on takes ten times as long as most modules.
    /// It keeps them in this folder. Without one it would replace those of the user's real GPU in `~/.cache`.
    built_in_shaders: PathBuf,
}

/// Each way to give every constant one of its values, as `KEY=VALUE`.
pub fn combinations(specialize: &Specialize) -> Result<Vec<Vec<String>>, Problem> {
    if specialize.iter().fold(1usize, |count, (_, values)| count.saturating_mul(values.len()))
        > MOST_COMBINATIONS
    {
        return Err(Problem::new(
            Cause::Other,
            format!("`specialize` has more than {MOST_COMBINATIONS} combinations"),
        ));
    }
    Ok(specialize.iter().fold(vec![Vec::new()], |all, (key, values)| {
        let longer = |start: &Vec<String>| {
            Vec::from_iter(values.iter().map(|value| [&start[..], &[format!("{key}={value}")]].concat()))
        };
        all.iter().flat_map(longer).collect()
    }))
}

impl Toolchains {
    fn radv_library(&self) -> Result<String, Problem> {
        let named = variable(VARIABLE).map(|path| std::path::absolute(&path).map_or(path, spell));
        let found = self.probe(Key::new("radv").list(&named), |probe| {
            let mut places = library_folders();
            places.extend(
                ["/usr/lib64", "/usr/lib/*-linux-gnu", "/usr/lib"]
                    .iter()
                    .flat_map(|pattern| folders(probe, pattern)),
            );
            places.retain(|folder| !folder.contains("i386"));
            let usual = || places.iter().map(|folder| format!("{folder}/{LIBRARY}")).collect();
            named.clone().map_or_else(usual, |path| vec![path]).into_iter().find(|path| probe.is_file(path))
        });
        (*found).clone().ok_or_else(|| match named {
            Some(path) => Problem::missing(format!("{path} was not found"), format!("{VARIABLE} names it")),
            None => Problem::missing(
                "RADV, which gives a shader's figures for AMD, is not installed",
                "sudo apt-get install mesa-vulkan-drivers. A target such as `vulkan1.2` needs no driver",
            ),
        })
    }

    pub fn radv(&self, arch: &Arch) -> Result<Radv, Problem> {
        let (library, processor) = (self.radv_library()?, arch.processor());
        let tools = self.tools([&library], &[])?;
        let names = FAMILIES
            .split(' ')
            .filter_map(|pair| pair.strip_prefix(processor.strip_prefix("gfx")?)?.strip_prefix(':'));
        let folder = self.engine.cache().and_then(|cache| std::path::absolute(cache.radv_folder()).ok());
        let named = |family: &str| Radv {
            library: library.clone(),
            family: family.into(),
            arch: arch.clone(),
            tools: tools.clone(),
            built_in_shaders: folder.as_ref().map_or(NULL_DEVICE.into(), |folder| folder.join(family)),
        };
        let known = names.chain([&*processor]).map(named).find(|radv| self.version_of(radv).is_some());
        known.ok_or_else(|| match self.version_of(&named("vega10")) {
            Some(version) => Problem::unsupported(
                format!("RADV of {version} does not know {processor}"),
                format!("install a newer Mesa, or name its {LIBRARY} in {VARIABLE}"),
            ),
            None => Problem::missing(
                format!("{library} cannot compile for a GPU that is not there"),
                format!("that needs RADV_FORCE_FAMILY, which Mesa 25.2 has and 26 lacks. Name such a {LIBRARY} in {VARIABLE}"),
            ),
        })
    }

    /// For `kernelfan doctor`.
    pub(crate) fn found_radv(&self) -> Option<Toolchain> {
        kernelfan_gpu::HAS_RADV_JOB.then_some(())?;
        let radv = self.radv(&Arch { vendor: kernelfan_model::Vendor::Amd, id: "gfx900".into() }).ok()?;
        Some(Toolchain::new("radv", &self.version_of(&radv)?, &radv.library))
    }

    /// `None` if it does not know the family.
    fn version_of(&self, radv: &Radv) -> Option<String> {
        let answer = self.probe(Key::new("radv family").part(&radv.library).part(&radv.family), |probe| {
            // It aborts on a name that it does not know.
            let outcome = probe.run(Job {
                role: Role::Probe,
                classify: |_, _| Ending::CompileError,
                ..radv.job(&[], false)
            });
            Some(
                kernelfan_inspect::radv_version(&String::from_utf8_lossy(outcome.outputs.first()?.bytes()))?
                    .to_owned(),
            )
        });
        (*answer).clone()
    }
}

impl Radv {
    pub(super) fn with_tools(&self, others: &Inputs) -> Inputs {
        Inputs::new(others.iter().chain(self.tools.iter()).cloned().collect())
    }

    /// An outcome whose output is the driver's report on the first of `modules`. The second has the names of its constants.
    pub async fn compile(&self, modules: [&Blob; 2], constants: &[String], task: &Task) -> Outcome {
        let names = ["module.spv", "named.spv"];
        let given =
            names.iter().zip(modules).map(|(name, module)| (name.to_string(), module.clone())).collect();
        let job = Job { given, ..self.job(&[&names.map(in_scratch)[..], constants].concat(), false) };
        // The job's own key has this program's path, which differs for each build script.
        let key =
            task.key_of_this_version("radv").part(self.tools.digest()).part(&self.family).list(constants);
        let key = key.list(modules.map(Blob::digest)).finish();
        let run = async {
            let outcome = task.run(&job).await;
            // RADV warns that its stand-in for a GPU is not conformant.
            let said = outcome
                .log
                .lines()
                .filter(|line| !line.contains("not a conformant") && !line.starts_with("error: "));
            let log = match &outcome.ending {
                Ending::Succeeded => String::new(),
                Ending::NotRun(_) => said.flat_map(|line| [line, "\n"]).collect(),
                Ending::TimedOut => SLOW.into(),
                _ => said
                    .chain([&*format!("note: RADV was compiling the module for {}", self.arch.id)])
                    .flat_map(|line| [line, "\n"])
                    .collect(),
            };
            Outcome { log, ..outcome }
        };
        task.cached(key, run).await
    }

    /// A process that writes a report with instructions to `report`. It is no job, so any thread may wait for it.
    pub fn disassembler(&self, module: &Path, constants: &[String], report: &Path) -> Command {
        let job = self.job(&[&[spell(module), spell(module)], constants].concat(), true);
        let mut command = Command::new(&job.commands[0][0]);
        command.arg(&self.library).arg(report).args(&job.commands[0][3..]).env_clear().envs(job.environment);
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|folders| ("LD_LIBRARY_PATH", folders)));
        command
    }

    /// The entry points in the outcome of [`Radv::compile`] with these `constants`.
    pub fn functions(&self, report: &Outcome, constants: &[String]) -> Vec<Function> {
        let text =
            report.outputs.first().map(|report| String::from_utf8_lossy(report.bytes())).unwrap_or_default();
        kernelfan_inspect::radv_functions(&text, &self.arch.processor(), constants)
    }

    fn job(&self, arguments: &[String], with_instructions: bool) -> Job {
        if !arguments.is_empty() {
            // Without the folder, RADV is only slower.
            let _ = std::fs::create_dir_all(&self.built_in_shaders);
        }
        let program =
            std::env::current_exe().and_then(|path| path.real_path()).map(spell).unwrap_or_default();
        let command = [&[program, self.library.clone(), in_scratch(REPORT)], arguments].concat();
        let environment = [
            (kernelfan_gpu::RADV_JOB, if with_instructions { "instructions" } else { "figures" }),
            ("RADV_FORCE_FAMILY", &self.family),
            ("MESA_SHADER_CACHE_DISABLE", "true"),
            ("XDG_CACHE_HOME", &spell(&self.built_in_shaders)),
        ];
        let classify = |exit: Exit, log: &str| match log.lines().find_map(|line| line.strip_prefix("error: "))
        {
            Some(message) if exit == Exit::Code(1) => {
                Ending::NotRun(format!("RADV gives no figures: {message}"))
            }
            // It crashes on each module with an extension that it lacks, and a second try would hold up all other jobs.
            _ => match classify::compile(exit, log) {
                Ending::Killed(signal) if classify::is_fault(&signal) => Ending::Crashed,
                ending => ending,
            },
        };
        Job {
            environment: environment.map(|(name, value)| (name.into(), value.into())).into(),
            outputs: vec![REPORT.into()],
            placement: Placement::Here,
            ..Job::new(Role::BackEnd, vec![command], self.tools.clone(), classify)
        }
    }
}
