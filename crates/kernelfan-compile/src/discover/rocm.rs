//! Finds ROCm's device libraries, and a clang and a code object version that work with them.

use std::sync::Arc;

use kernelfan_engine::os::{NULL_DEVICE, program_file, program_folders};
use kernelfan_engine::path::{RealPath, parent};
use kernelfan_engine::{Key, Probe};
use kernelfan_model::{Arch, Problem, ToolKind};
use serde::{Deserialize, Serialize};

use super::clang::{Clang, INSTALL, OLDEST_TESTED, producer};
use super::environments::{
    BITCODE_FOLDERS, CLANG_FOLDERS, Installed, below, folder_in, installation_of, own_amd_tools, rocm_prefix,
};
use super::programs::folders;
use crate::argv::words::Word;
use crate::{PlanRequest, Toolchains, words};

pub(crate) const TRIPLE: &str = "amdgcn-amd-amdhsa";
const NEWER_LIBRARIES: &str = "`kernelfan init --pixi` sets up newer ones for this project, without root. Or install ROCm \
     and set ROCM_PATH, or name a folder with `device-libs` under [toolchains.clang]. `optional = true` skips such units";
/// Clang 19 can write version 6, but warns that it is not ready. So do some builds of clang 20.
const VERSION_6_FROM: u32 = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Libraries {
    pub folder: String,
    /// The major version of the clang that built them.
    pub(crate) producer: u32,
    /// The clang of the same installation, unless that is the system.
    clang: Option<String>,
    /// That installation, if it has HIP's headers.
    pub hip: Option<String>,
    names: Vec<String>,
    /// Whether its functions read the denormal mode from a control library.
    reads_flush_control: bool,
}

impl Libraries {
    fn read(probe: &mut Probe, folder: String) -> Option<Self> {
        let bitcode = probe.read(&format!("{folder}/ocml.bc"))?;
        let installation = installation_of(&folder).map(String::from);
        let mut clangs = below(installation.clone(), &CLANG_FOLDERS)
            .into_iter()
            .map(|bin| program_file(&(bin + "/clang")));
        Some(Self {
            producer: producer(&bitcode),
            clang: clangs.find(|path| probe.is_file(path)),
            hip: installation.filter(|prefix| probe.is_file(&format!("{prefix}/include/hip/hip_runtime.h"))),
            reads_flush_control: memchr::memmem::find(&bitcode, b"__oclc_daz_opt").is_some(),
            names: probe.list(&folder),
            folder,
        })
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    fn covers(&self, arch: &Arch) -> bool {
        self.has(&format!("oclc_isa_version_{}.bc", arch.processor().trim_start_matches("gfx")))
    }

    fn has_version(&self, version: u8) -> bool {
        // Before there was a choice of versions, there was no library for it.
        self.has(&format!("oclc_abi_version_{version}00.bc"))
            || version == 4 && !self.has("oclc_abi_version_500.bc")
    }
}

/// A compiler, a library set and a code object version that work together.
pub(crate) struct Rocm {
    pub(crate) clang: (Clang, String),
    pub libraries: Libraries,
    version: u8,
}

impl Rocm {
    /// By default, Debian's clang 19 writes version 5 and links the library for version 4.
    pub(crate) fn version(&self) -> String {
        format!("-mcode-object-version={}", self.version)
    }

    pub(crate) fn library_path(&self) -> String {
        format!("--rocm-device-lib-path={}", self.libraries.folder)
    }

    /// Links bitcode from several sources as one program, so that calls between them are inlined.
    pub(crate) fn link_bitcode(&self, request: &PlanRequest) -> Vec<Word> {
        let PlanRequest { options, .. } = request;
        let strip = options.strip_unused.then_some("-Wl,-plugin-opt=-amdgpu-internalize-symbols");
        let target = [format!("--target={TRIPLE}"), format!("-mcpu={}", request.arch().id), self.version()];
        let common = super::clang::common(options);
        // An older driver does not tell the linker, which then writes code for gfx700.
        let processor = (self.clang.0.major < OLDEST_TESTED)
            .then(|| format!("-Wl,-plugin-opt=mcpu={}", request.arch().processor()));
        words![
            &self.clang.0.path,
            ..target,
            ..common,
            "-flto",
            "-nogpulib",
            ..strip,
            ..processor,
            "-Qunused-arguments",
            ..&options.flags,
            Word::Parts(&[]),
            "-o",
            Word::Output
        ]
    }
}

impl Toolchains {
    /// `check` may reject a clang for reasons specific to the language.
    pub(crate) fn rocm(
        &self,
        request: &PlanRequest,
        check: impl Fn(&Clang, &Libraries) -> Result<(), Problem>,
    ) -> Result<Rocm, Problem> {
        let name = request.options.toolchain.as_deref();
        self.clangs(name, 0, None)?;
        let all = self.device_libraries(name)?;
        let is_generic = request.archs.iter().any(|arch| arch.processor().ends_with("-generic"));
        let mut refusal = None;
        for libraries in
            all.iter().filter(|libraries| request.archs.iter().all(|arch| libraries.covers(arch)))
        {
            let version = |clang: &Clang| {
                code_object_version(request, is_generic, (clang, self.newest_version(clang)), libraries)
            };
            let oldest = libraries.producer.max(if is_generic { VERSION_6_FROM } else { 0 });
            let suits = |clang: &Clang| {
                let Clang { version: name, major, .. } = clang;
                if *major < libraries.producer {
                    let message =
                        format!("clang {name} cannot read the device libraries in {}", libraries.folder);
                    return Err(Problem::missing(
                        message,
                        format!("they need clang {} or later: {INSTALL}", libraries.producer),
                    ));
                }
                if let Some(arch) =
                    request.archs.iter().find(|arch| !self.clang_knows(clang, TRIPLE, &arch.processor()))
                {
                    let hint = "another version may: sudo apt-get install clang-22 lld-22 llvm-22";
                    return Err(Problem::unsupported(
                        format!("clang {name} does not know {}", arch.id),
                        hint,
                    ));
                }
                self.has_linker(clang).and_then(|()| version(clang)).and_then(|_| check(clang, libraries))
            };
            match self.choose_clang(name, oldest, libraries.clang.as_deref(), suits) {
                Ok(clang) => {
                    return Ok(Rocm { version: version(&clang.0)?, clang, libraries: libraries.clone() });
                }
                Err(problem) => refusal = refusal.or(Some(problem)),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let lacking = request
                .archs
                .iter()
                .filter(|arch| !all[0].covers(arch))
                .map(|arch| &*arch.id)
                .collect::<Vec<_>>();
            let folders = all.iter().map(|libraries| libraries.folder.as_str()).collect::<Vec<_>>();
            Problem::unsupported(
                format!("no device library for {} in {}", lacking.join(", "), folders.join(" or ")),
                NEWER_LIBRARIES,
            )
        }))
    }

    /// `command`, with the control library for denormals if these libraries need it and this driver has dropped it.
    pub(crate) fn with_flush_control(
        &self,
        rocm: &Rocm,
        mut command: Vec<Word>,
    ) -> Result<Vec<Word>, Problem> {
        let driver = self.ask_driver(&rocm.clang.0, &command)?;
        let links = |name: &str| driver.libraries.iter().any(|library| library.contains(name));
        if rocm.libraries.reads_flush_control && links("/ocml.bc") && !links("/oclc_daz_opt_") {
            let flushes =
                driver.calls[0].iter().any(|word| word.starts_with("-fdenormal-fp-math-f32=preserve-sign"));
            let library =
                format!("{}/oclc_daz_opt_{}.bc", rocm.libraries.folder, if flushes { "on" } else { "off" });
            command.splice(
                1..1,
                ["-mlink-builtin-bitcode", &library].into_iter().flat_map(|word| words!["-Xclang", word]),
            );
        }
        Ok(command)
    }

    /// The newest code object version that `clang` writes without a warning.
    fn newest_version(&self, clang: &Clang) -> u8 {
        let warns = |probe: &mut Probe| {
            let target = format!("--target={TRIPLE}");
            let command =
                [&clang.path, &target, "-mcpu=gfx900", "-mcode-object-version=6", "-nogpulib", "-###"];
            let command =
                command.into_iter().chain(["-c", "-x", "cl", NULL_DEVICE]).map(Into::into).collect();
            self.ask(probe, command).is_ok_and(|answer| answer.log.contains("warning: code object"))
        };
        match clang.major {
            ..15 => 4,
            VERSION_6_FROM.. if !*self.probe(Key::new("warns of version 6").part(&clang.path), warns) => 6,
            _ => 5,
        }
    }

    fn has_linker(&self, clang: &Clang) -> Result<(), Problem> {
        let places = [format!("{}/ld.lld", clang.bin), format!("ld.lld-{}", clang.major), "ld.lld".into()];
        let missing = || {
            Problem::missing(
                format!("clang {} has no ld.lld to link with", clang.version),
                format!("sudo apt-get install lld-{}", clang.major),
            )
        };
        places.iter().find_map(|place| self.which(place)).map(drop).ok_or_else(missing)
    }

    /// The configured set, or else all that are found. There is at least one.
    pub(crate) fn device_libraries(&self, name: Option<&str>) -> Result<Arc<Vec<Libraries>>, Problem> {
        let configured = self.entry(ToolKind::Clang, name).and_then(|entry| entry.device_libs.as_deref());
        let configured =
            configured.map(|folder| kernelfan_model::from_root(self.engine.files().root(), folder.as_ref()));
        let named = configured.or_else(|| folder_in("HIP_DEVICE_LIB_PATH"));
        let (rocm, environments) = (rocm_prefix().map(|(prefix, _)| prefix), self.environments.amd());
        let key =
            Key::new("device libraries").list(&named).list(&rocm).list(&environments).list(own_amd_tools());
        let found = self.probe(key, |probe| {
            if let Some(folder) = &named {
                return Vec::from_iter(Libraries::read(probe, folder.clone()));
            }
            let mut find = |patterns: Vec<String>| {
                let mut places: Vec<_> =
                    patterns.iter().flat_map(|pattern| folders(probe, pattern)).collect();
                let mut real_paths = rustc_hash::FxHashSet::default();
                places.retain(|folder| real_paths.insert(std::path::Path::new(folder).real_path().ok()));
                places.into_iter().filter_map(|folder| Libraries::read(probe, folder)).collect::<Vec<_>>()
            };
            let of_rocm = find(below(rocm.clone(), &BITCODE_FOLDERS));
            if !of_rocm.is_empty() {
                return of_rocm;
            }
            let beside_programs = program_folders().into_iter().map(|folder| parent(&folder).to_owned());
            let installed = Installed::here();
            let prefixes = environments.iter().cloned().chain(beside_programs).chain(installed.rocm);
            find(
                [
                    below(prefixes, &BITCODE_FOLDERS),
                    installed.bitcode,
                    below(own_amd_tools(), &BITCODE_FOLDERS),
                ]
                .concat(),
            )
        });
        match named {
            _ if !found.is_empty() => Ok(found),
            Some(folder) => Err(Problem::missing(
                format!("there are no ROCm device libraries in {folder}"),
                "name the folder that holds ocml.bc",
            )),
            None => Err(Problem::missing(
                "the ROCm device libraries are not installed",
                "sudo apt-get install rocm-device-libs, or without root `kernelfan init --pixi`",
            )),
        }
    }
}

fn code_object_version(
    request: &PlanRequest,
    is_generic: bool,
    (clang, newest): (&Clang, u8),
    libraries: &Libraries,
) -> Result<u8, Problem> {
    let shared = (4..=newest).rev().find(|&version| libraries.has_version(version)).unwrap_or(4);
    let version = request.options.code_object_version.unwrap_or(if is_generic { 6 } else { shared });
    let flaw = match version {
        ..6 if is_generic => format!("the generic target {} needs code object version 6", request.arch().id),
        _ if !libraries.has_version(version) => {
            format!("the device libraries in {} lack code object version {version}", libraries.folder)
        }
        6 if clang.major >= 19 => return Ok(version),
        _ if version > newest => {
            format!("clang {} cannot write code object version {version}", clang.version)
        }
        _ => return Ok(version),
    };
    Err(Problem::unsupported(
        flaw,
        "leave `code-object-version` out, or use a newer clang and device libraries",
    ))
}
