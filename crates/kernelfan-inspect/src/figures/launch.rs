//! Detects from a function's figures that it can never be launched. Compilers accept such a function.

use crate::Function;

/// No GPU has larger work-groups.
const MOST_THREADS: u32 = 1024;
/// NVIDIA's limit for a work-group's third dimension.
const MOST_NVIDIA_DEPTH: u32 = 64;

/// A warning for each function that asks more than `arch` has, in the form of a compiler's.
pub fn launch_warnings(functions: &[Function], arch: &str, is_nvidia: bool) -> String {
    let warnings = |function: &Function| {
        let warning = |excess| format!("warning: `{}` cannot launch on {arch}: {excess}\n", function.name);
        [threads(function, is_nvidia), shared(function)]
            .into_iter()
            .flatten()
            .map(warning)
            .collect::<String>()
    };
    functions.iter().map(warnings).collect()
}

fn threads(function: &Function, is_nvidia: bool) -> Option<String> {
    let [x, y, z] = function.workgroup?;
    let threads: u128 = [x, y, z].map(u128::from).iter().product();
    let most = function.max_threads.map_or(MOST_THREADS, |most| most.min(MOST_THREADS));
    if threads > most.into() {
        Some(format!(
            "it requires work-groups of {threads} threads ({x} x {y} x {z}), and at most {most} fit"
        ))
    } else if is_nvidia && z > MOST_NVIDIA_DEPTH {
        Some(format!("it requires work-groups of {x} x {y} x {z}, and z is at most {MOST_NVIDIA_DEPTH}"))
    } else {
        None
    }
}

fn shared(function: &Function) -> Option<String> {
    let (bytes, most) = (function.shared?, function.available_shared?);
    (bytes > most).then(|| format!("it has {bytes} bytes of static shared memory, and at most {most} fit"))
}
