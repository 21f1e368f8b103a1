//! The process in which RADV compiles one module. A driver that crashes then ends only this process.
//!
//! A build script has no `kernelfan` command to start, so any program that links this crate can be that process: with
//! [`RADV_JOB`] set, it does this work before its own `main`, and exits.

use std::error::Error;
use std::fmt::Write;

use ash::vk;
use libloading::Library;
use spirq::prelude::{Type, Variable};
use spirq::ty::ScalarType;

use super::device::{Device, PhysicalDevice};
use super::pipeline::{Constant, Module, Pipeline};
use crate::RADV_JOB;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    if let Ok(job) = std::env::var(RADV_JOB) {
        // A panic of the reflection library becomes an error.
        std::panic::set_hook(Box::new(|_| {}));
        let result = run(job == "instructions", &Vec::from_iter(std::env::args().skip(1)));
        std::process::exit(result.inspect_err(|error| eprintln!("error: {error}")).is_err().into());
    }
}

fn run(with_instructions: bool, arguments: &[String]) -> Result<()> {
    let [driver, output, rest @ ..] = arguments else { return Err("too few arguments".into()) };
    // SAFETY: it is a Vulkan driver, whose initialisers ask nothing of the process.
    let library = Box::leak(Box::new(unsafe { Library::new(driver) }?));
    let physical = PhysicalDevice::find(library, c"vk_icdGetInstanceProcAddr", 2)?;
    // A Mesa that ignores RADV_FORCE_FAMILY gives this machine's own GPU, whose figures were not asked for.
    if !physical.name.to_lowercase().contains("null") {
        return Err(format!("it opened {}, and no stand-in for an absent GPU", physical.name).into());
    }
    let mut report = format!("; driver = {}\n", physical.driver);
    if let [module, named, settings @ ..] = rest {
        let device = physical.open()?;
        let (module, named) = (Module::new(&std::fs::read(module)?)?, Module::new(&std::fs::read(named)?)?);
        let mut flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
        if with_instructions {
            flags |= vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        }
        for entry_point in &module.entry_points {
            let constants =
                settings.iter().map(|setting| constant(&named, setting)).collect::<Result<Vec<_>>>()?;
            // With the constants by their ids, the heading says all that is needed to compile it again.
            let values = settings.iter().filter_map(|setting| setting.split_once('='));
            let by_id = constants.iter().zip(values).map(|((id, _), (_, value))| format!("@{id}={value}"));
            write!(report, "\n<{}{}>:\n", entry_point.name, String::from_iter(by_id))?;
            describe(
                &mut report,
                &device,
                &module.pipeline(&device, entry_point, &constants, flags)?,
                with_instructions,
            )?;
        }
    }
    Ok(std::fs::write(output, report)?)
}

/// Reads `NAME=VALUE` or `ID=VALUE`, as the type that the module declares.
fn constant(module: &Module, setting: &str) -> Result<Constant> {
    let (key, value) = setting.split_once('=').unwrap_or_default();
    let declared =
        module.entry_points.iter().flat_map(|entry_point| &entry_point.vars).filter_map(|variable| {
            match variable {
                Variable::SpecConstant { name, spec_id, ty: Type::Scalar(kind) } => {
                    Some((*spec_id, name.as_deref(), kind))
                }
                _ => None,
            }
        });
    let mut declared = Vec::from_iter(declared);
    declared.sort_by_key(|(id, name, _)| (*id, name.is_none()));
    let Some((id, _, kind)) =
        declared.iter().find(|(id, name, _)| *name == Some(key) || key.parse() == Ok(*id))
    else {
        declared.dedup_by_key(|(id, ..)| *id);
        let known = declared
            .iter()
            .map(|(id, name, _)| name.map_or(format!("id {id}"), |name| format!("{name} (id {id})")));
        let known =
            Some(Vec::from_iter(known).join(", ")).filter(|known| !known.is_empty()).unwrap_or("none".into());
        return Err(format!("there is no specialisation constant `{key}`; the module has {known}").into());
    };
    let integer = |range: std::ops::Range<i128>, bits: u32| {
        Some(
            value.parse().ok().filter(|number| range.contains(number))?.to_le_bytes()[..bits as usize / 8]
                .to_vec(),
        )
    };
    let bytes = match **kind {
        ScalarType::Boolean => ["false", "0", "true", "1"]
            .iter()
            .position(|word| *word == value)
            .map(|at| vec![at as u8 / 2, 0, 0, 0]),
        ScalarType::Integer { bits: bits @ 8..=64, is_signed: true } => {
            integer(-(1 << (bits - 1))..1 << (bits - 1), bits)
        }
        ScalarType::Integer { bits: bits @ 8..=64, .. } => integer(0..1 << bits, bits),
        ScalarType::Float { bits: 32 } => value.parse::<f32>().ok().map(|number| number.to_le_bytes().into()),
        ScalarType::Float { bits: 64 } => value.parse::<f64>().ok().map(|number| number.to_le_bytes().into()),
        _ => None,
    };
    Ok((
        *id,
        bytes.ok_or_else(|| {
            format!("the specialisation constant `{key}` has the type {kind}, and cannot be {value}")
        })?,
    ))
}

fn describe(
    report: &mut String,
    device: &Device,
    pipeline: &Pipeline,
    with_instructions: bool,
) -> Result<()> {
    let functions =
        ash::khr::pipeline_executable_properties::Device::new(&device.physical.instance, &device.device);
    let executable = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.handle);
    // SAFETY: the pipeline is this device's, has one executable, and was made with the flags that these calls need. Each
    // of RADV's statistics is a `u64`, and each buffer has the size that the driver has asked for.
    unsafe {
        let own = functions
            .get_pipeline_executable_properties(&vk::PipelineInfoKHR::default().pipeline(pipeline.handle))?;
        writeln!(
            report,
            "; Subgroup size = {}",
            own.first().ok_or("the driver made no code")?.subgroup_size
        )?;
        for statistic in functions.get_pipeline_executable_statistics(&executable)? {
            writeln!(report, "; {} = {}", statistic.name_as_c_str()?.to_string_lossy(), statistic.value.u64)?;
        }
        if with_instructions {
            let mut forms = functions.get_pipeline_executable_internal_representations(&executable)?;
            let mut texts: Vec<_> = forms.iter().map(|form| vec![0u8; form.data_size]).collect();
            forms.iter_mut().zip(&mut texts).for_each(|(form, text)| form.p_data = text.as_mut_ptr().cast());
            let fill = functions.fp().get_pipeline_executable_internal_representations_khr;
            fill(device.device.handle(), &executable, &mut (forms.len() as u32), forms.as_mut_ptr())
                .result()?;
            let assembly = forms.iter().position(|form| form.name_as_c_str() == Ok(c"Assembly"));
            *report += &(assembly.map(|at| crate::library::text(&texts[at])).unwrap_or_default() + "\n");
        }
    }
    Ok(())
}
