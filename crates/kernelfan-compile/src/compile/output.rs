//! Checks a compile's output, and reads its device code and figures.

use kernelfan_engine::{Files, Inputs, Outcome, path};
use kernelfan_inspect as inspect;
use kernelfan_inspect::{CodeVersions, Damage, Expected, Function, HostObject, Spills};
use kernelfan_model::{Arch, Emit, Vendor};
use memchr::memmem;

use super::{Compile, Notes};
use crate::{DeviceLinking, HostTarget, PlanRequest};

impl Compile {
    /// Checks that `bytes` are what was asked for, and reads the figures for each of the request's archs.
    pub fn functions(&self, bytes: &[u8], log: &str, notes: &Notes) -> Result<Vec<Vec<Function>>, Damage> {
        let PlanRequest { options, archs } = &self.plan.request;
        let of_callees = |arch: &Arch| notes.callee_spills.as_ref()?.get(&*arch.id);
        if let Some(functions) = notes.driver_figures.as_ref().filter(|functions| !functions.is_empty()) {
            return Ok(vec![functions.clone()]);
        }
        if options.emit != Emit::Object {
            let spills = Spills { ptxas_log: log, of_callees: of_callees(&archs[0]) };
            return Ok(vec![inspect::functions(bytes, self.expected(&archs[0]), spills)?]);
        }
        let object = self.host_object(bytes)?;
        let functions = |arch: &Arch| match self
            .missing_figures(arch)
            .filter(|_| options.device_linking().0 != DeviceLinking::None)
        {
            Some(_) => Ok(Vec::new()),
            None => {
                let ptxas_log = &inspect::log_of_arch(log, &arch.id);
                object.functions(self.expected(arch), Spills { ptxas_log, of_callees: of_callees(arch) })
            }
        };
        archs.iter().map(functions).collect()
    }

    /// The code for `arch` that a GPU loads, from the output `bytes`.
    pub fn device_code(&self, bytes: Vec<u8>, arch: &Arch) -> Result<Vec<u8>, Damage> {
        match self.plan.request.options.emit {
            Emit::Executable => inspect::device_image(&bytes).map(Into::into),
            Emit::Object => self.host_object(&bytes)?.code(self.expected(arch)).map(Into::into),
            _ => Ok(bytes),
        }
    }

    /// Inputs that tie `outcome` to the toolchain's location, if its output or its messages may
    /// contain a toolchain path.
    pub(crate) fn toolchain_location_inputs(&self, outcome: &Outcome, files: &Files) -> Option<Inputs> {
        let (plan, output) = (&self.plan, outcome.outputs.first().map_or(&[][..], |output| output.bytes()));
        // The device code in a host object may be compressed.
        let archs = plan.request.archs.iter().filter(|_| plan.request.options.emit == Emit::Object);
        let images: Vec<_> = archs.filter_map(|arch| self.device_code(output.into(), arch).ok()).collect();
        let project = path::join(&files.root().to_string_lossy(), "");
        plan.roots.pins(files, |folder| {
            plan.hides_paths()
                || outcome.log.contains(folder.strip_prefix(&project).unwrap_or(folder))
                || images.iter().map(Vec::as_slice).chain([output]).any(|bytes| {
                    path::spellings(folder)
                        .iter()
                        .any(|folder| memmem::find(bytes, folder.as_bytes()).is_some())
                })
        })
    }

    /// The format versions for each of the request's archs.
    pub fn versions(&self, bytes: &[u8]) -> Vec<CodeVersions> {
        let of_arch = |arch: &Arch| match arch.vendor {
            Vendor::Nvidia if !arch.is_ptx() => CodeVersions::default(),
            _ => inspect::versions(&self.device_code(bytes.into(), arch).unwrap_or_default()),
        };
        self.plan.request.archs.iter().map(of_arch).collect()
    }

    /// Why the output has no figures for `arch`, if it has none.
    pub fn missing_figures(&self, arch: &Arch) -> Option<&'static str> {
        let options = &self.plan.request.options;
        let is_unlinked = match options.device_linking().0 {
            _ if options.emit != Emit::Object => false,
            DeviceLinking::None => false,
            DeviceLinking::Relocatable => arch.vendor == Vendor::Amd,
            DeviceLinking::Optimized => true,
        };
        let lacks_driver = options.language.is_shader() && !kernelfan_gpu::HAS_RADV_JOB;
        let lacks_driver =
            lacks_driver.then_some("RADV runs only on Linux, and with kernelfan's feature `vulkan`");
        arch.missing_figures()
            .or(lacks_driver)
            .or(is_unlinked.then_some("its machine code is made only in the device link"))
    }

    fn host_object<'a>(&self, bytes: &'a [u8]) -> Result<HostObject<'a>, Damage> {
        let target = HostTarget::of(&self.plan.request.options).ok().flatten();
        HostObject::parse(bytes, target.map(|target| target.elf_machine))
    }

    fn expected<'a>(&self, arch: &'a Arch) -> Expected<'a> {
        let (options, target_id) = (&self.plan.request.options, &*arch.id);
        let machine = arch.gpu().and_then(|gpu| gpu.machine());
        match arch.vendor {
            _ if options.language.is_shader() => Expected::Spirv,
            Vendor::Amd if options.emit == Emit::Executable => Expected::Executable { machine, target_id },
            Vendor::Amd => Expected::CodeObject { machine, target_id },
            Vendor::Nvidia if arch.is_ptx() => Expected::Ptx(target_id),
            Vendor::Nvidia
                if options.emit == Emit::Object && options.device_linking().0 != DeviceLinking::None =>
            {
                Expected::RelocatableCubin(target_id)
            }
            Vendor::Nvidia => Expected::Cubin(target_id),
            Vendor::Intel => Expected::Intel(target_id),
            _ => Expected::Spirv,
        }
    }
}
