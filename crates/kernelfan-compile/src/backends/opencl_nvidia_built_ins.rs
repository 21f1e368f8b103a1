//! OpenCL's built-ins that libclc lacks or gets wrong on NVIDIA: macros for the simple ones, and names for the rest.
//! They are macros so that a command needs no file of ours.

use kernelfan_model::Problem;

use crate::argv::words::Word;
use crate::discover::programs::leading_number;
use crate::{CompileOptions, words};

/// The GPU has only base 2, and LLVM crashes on libclc's other bases.
const NATIVE_MATH: [&str; 3] = [
    "native_exp(x)=native_exp2((x)*M_LOG2E_F)",
    "native_log(x)=(native_log2(x)*M_LN2_F)",
    "native_log10(x)=(native_log2(x)*(M_LN2_F/M_LN10_F))",
];

/// NVIDIA's OpenCL driver adds an offset to a range, and runs one that is too large for the GPU in pieces. libclc
/// supports neither. The driver describes a piece in these `%envreg` registers:
///
/// | registers | hold |
/// |---|---|
/// | 0 to 2 | the ID of its first group |
/// | 3 to 5 | the global ID of its first work-item |
/// | 6 to 8 | the number of groups in the whole range |
/// | 9 | the number of dimensions |
///
/// CUDA's driver leaves 0 in the last and data of its own in the others, which `__range` then reads as 0.
const WORK_ITEMS: [&str; 9] = [
    r#"__envreg(n)=({uint __value;__asm__("mov.b32 %0, %%envreg" #n ";":"=r"(__value));__value;})"#,
    "__range(x,y,z)=(size_t)(__envreg(9)-1>2||__dim>2?0:__dim==0?__envreg(x):__dim==1?__envreg(y):__envreg(z))",
    "__for_dim(d,value)=__extension__({uint __dim=(d);value;})",
    "get_work_dim()=__extension__(__envreg(9)-1>2?3:__envreg(9))",
    "get_global_id(d)=__for_dim(d,get_global_id(__dim)+__range(3,4,5))",
    "get_group_id(d)=__for_dim(d,get_group_id(__dim)+__range(0,1,2))",
    "get_num_groups(d)=__for_dim(d,__dim>2?1:__range(6,7,8)?:get_num_groups(__dim))",
    "get_global_size(d)=__for_dim(d,__dim>2?1:__range(6,7,8)*get_local_size(__dim)?:get_global_size(__dim))",
    "get_global_offset(d)=__for_dim(d,__range(3,4,5)-__range(0,1,2)*get_local_size(__dim))",
];

/// A source in OpenCL 1.2 is free to define these itself.
const SINCE_OPENCL_2: [&str; 4] = [
    "__from_offset(d)=(get_global_id(d)-get_global_offset(d))",
    "get_global_linear_id()=((__from_offset(2)*get_global_size(1)+__from_offset(1))*get_global_size(0)+__from_offset(0))",
    "get_enqueued_local_size=get_local_size",
    // A scope may follow the flags. A system-wide fence is enough for any scope.
    r#"work_group_barrier(flags,...)=__extension__({__VA_OPT__(__asm__ volatile("membar.sys;":::"memory");)barrier(flags);})"#,
];

/// Lets LLVM use the GPU's own logarithm for `native_log2`.
pub(super) const BACK_END_OPTIONS: [&str; 2] = ["-mllvm", "-nvptx-approx-log2f32"];

pub(super) fn macros(options: &CompileOptions) -> Vec<Word> {
    let newer = SINCE_OPENCL_2.iter().filter(|_| options.is_opencl_2());
    let all = ["__OPENCL_VERSION__=300"].iter().chain(&NATIVE_MATH).chain(&WORK_ITEMS).chain(newer);
    words![..all.map(|definition| format!("-D{definition}"))]
}

/// Built-ins that clang does not even declare for this target start with one of these.
const UNDECLARED: [&str; 8] = [
    "sub_group_",
    "work_group_",
    "atomic_fetch_",
    "atomic_flag_",
    "atomic_load",
    "atomic_store",
    "atomic_exchange",
    "atomic_compare_exchange",
];

/// The problem, if a compile printed `log` because it needs a built-in that this plan lacks.
pub(super) fn diagnose(log: &str) -> Option<Problem> {
    let error = log.lines().find(|line| line.contains("error: ") || line.starts_with("ptxas fatal"))?;
    let after = |start: &str| error.split_once(start)?.1.split('\'').next();
    let undeclared = || {
        after("undeclared identifier '").filter(|name| UNDECLARED.iter().any(|start| name.starts_with(start)))
    };
    let what = match after("Unresolved extern function '") {
        Some("__translate_sampler_initializer") => "images and samplers".into(),
        Some(symbol) => match built_in_name(symbol)? {
            name if name.contains("_image") => format!("images (`{name}`)"),
            name => format!("`{name}`"),
        },
        None => match after("no libcall available for f") {
            Some(operation) => format!("`__builtin_{operation}`"),
            None => format!("`{}`", undeclared()?),
        },
    };
    Some(Problem::unsupported(
        format!("the source needs {what}, which OpenCL for NVIDIA lacks here"),
        "libclc has only part of OpenCL. Let NVIDIA's driver compile this source at run time; `optional = true` skips it",
    ))
}

/// `None` for the symbol of a user's function, which OpenCL C does not mangle.
fn built_in_name(symbol: &str) -> Option<&str> {
    match symbol.strip_prefix("_Z") {
        Some(rest) => {
            rest.trim_start_matches(|char: char| char.is_ascii_digit()).get(..leading_number(rest)? as usize)
        }
        None if symbol == "printf" => Some(symbol),
        None => symbol.strip_prefix("__"),
    }
}
