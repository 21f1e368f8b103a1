//! Has this machine's GPU drivers load a package's code.

use std::collections::BTreeMap;
use std::path::Path;

use kernelfan_gpu::Driver;

use super::container::each_entry;
use super::{Flaw, FlawKind, Loaded, Untried, Verification, verify};
use crate::{Error, Language, Result, Target};

/// As [`verify`], and then has this machine's drivers load the code that is meant for their GPUs.
/// A driver parses code inside this process, so it is given none from a package that does not match its index.
pub fn verify_and_load(package: impl AsRef<Path>) -> Result<Verification> {
    let package = package.as_ref();
    let mut verification = verify(package)?;
    let Verification { index, flaws, loaded, untried } = &mut verification;
    let Some(index) = index.as_ref().filter(|_| flaws.is_empty()) else { return Ok(verification) };
    let devices = kernelfan_gpu::survey().devices;
    let units = index.units.iter().map(|unit| {
        (&*unit.file.path, (std::slice::from_ref(&unit.arch), unit.language.parse::<Language>().ok()))
    });
    let bundles = index.bundles.iter().map(|bundle| (&*bundle.file.path, (&bundle.archs[..], None)));
    let files: BTreeMap<_, _> = units.chain(bundles).collect();
    let visited = each_entry(package, |name, content| {
        let Some(((archs, language), content)) = files.get(name).zip(content) else { return Ok(()) };
        let runs_on = |device: &&str| {
            archs
                .iter()
                .flat_map(|arch| Target::parse(arch).unwrap_or_default())
                .any(|target| target.runs_on(device))
        };
        let gpu =
            devices.iter().find_map(|device| device.target.as_deref().filter(runs_on).and(device.arch()));
        // Any device takes SPIR-V.
        let is_shader = language.is_some_and(Language::is_shader);
        let device = gpu.or(archs.iter().map(String::as_str).find(|arch| is_shader || *arch == "spirv64"));
        let path = name.to_owned();
        match (driver(name), device) {
            (None, _) => untried.push(Untried { path, reason: "it is for the host".into() }),
            (_, None) => untried.push(Untried { path, reason: "no GPU here runs it".into() }),
            (Some(driver), Some(device)) => {
                let mut code = Vec::new();
                content.read_to_end(&mut code)?;
                // The extension does not identify the runtime, and CUDA's driver rejects an OpenCL kernel
                // with a `local` pointer.
                let driver = match language {
                    _ if is_shader => Driver::Vulkan,
                    Some(Language::OpenCl) => Driver::OpenCl,
                    _ => driver,
                };
                match kernelfan_gpu::load(driver, device, &code) {
                    Ok(device) => loaded.push(Loaded { path, device }),
                    Err(error @ kernelfan_gpu::Error::Unavailable { .. }) => {
                        untried.push(Untried { path, reason: error.to_string() })
                    }
                    Err(error) => flaws.push(Flaw { path, kind: FlawKind::DoesNotLoad(error.to_string()) }),
                }
            }
        }
        Ok(())
    });
    visited.map_err(|error| Error::of_file("read the package", package, error))?;
    loaded.sort_by(|a, b| a.path.cmp(&b.path));
    untried.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(verification)
}

/// The driver that loads the file at `path`. There is none if the file is for the host.
pub(super) fn driver(path: &str) -> Option<Driver> {
    match Path::new(path).extension()?.to_str()? {
        "cubin" | "ptx" | "fatbin" => Some(Driver::Cuda),
        "hsaco" | "hipfb" => Some(Driver::Hip),
        "spv" | "bin" => Some(Driver::OpenCl),
        _ => None,
    }
}
