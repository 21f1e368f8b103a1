//! Works out which code a compiler's options ask for, as targets.

use std::process::{Command, Stdio};

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::path::is_bare_name;
use kernelfan_launcher::call::Driver;
use rustc_hash::FxHashSet;

use super::entries::ListedCompile;

/// One piece of code that a compile asks for.
pub struct Code {
    /// For nvcc, the virtual arch for which the source is compiled.
    from: Option<String>,
    /// As the compiler spells it: `sm_86`, `compute_86`, `lto_86`, `gfx90a`, `native`.
    id: String,
}

impl Code {
    pub fn target(&self) -> String {
        self.id.replace("lto_", "sm_")
    }

    /// Whether it is for the optimizer in the device link.
    pub(crate) fn is_lto(&self) -> bool {
        self.id.starts_with("lto_")
    }

    /// Why no target can express this code. A target's source is always compiled for that target's own arch.
    pub(crate) fn flaw(&self) -> Option<String> {
        let from = self.from.as_deref().filter(|from| version(from) != version(&self.id));
        let other_arch =
            from.map(|from| format!("it makes {} from {from}, with that arch's __CUDA_ARCH__", self.id));
        other_arch.or((self.id == "amdgcnspirv").then(|| "amdgcnspirv is no target".into()))
    }
}

fn version(id: &str) -> &str {
    id.split_once('_').map_or("", |(_, version)| version)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '[', ']', '"', '\\', ' ']).filter(|item| !item.is_empty())
}

/// Empty if the options name none, and so leave it to the compiler.
pub fn codes(compile: &ListedCompile) -> Vec<Code> {
    let mut codes = Vec::new();
    for option in &compile.options {
        let value = option.value.as_deref().unwrap_or_default();
        match &*option.name {
            "-gencode" => {
                let from = items(value).find_map(|item| item.strip_prefix("arch="));
                let ids = items(value).filter(|item| !item.starts_with("arch=") && *item != "code=");
                let ids = ids.map(|id| id.trim_start_matches("code=").into());
                codes.extend(ids.map(|id| Code { from: from.map(Into::into), id }));
            }
            "-code" => {
                let from = compile.value_of("-arch");
                codes.extend(items(value).map(|id| Code { from: from.map(Into::into), id: id.into() }));
            }
            "--offload-arch" => codes.extend(items(value).map(|id| Code { from: None, id: id.into() })),
            name => {
                let removed =
                    name.strip_prefix("--no-offload-arch=").or(name.strip_prefix("--no-cuda-gpu-arch="));
                codes.retain(|code| {
                    !items(removed.unwrap_or_default()).any(|id| id == "all" || id == code.id)
                });
            }
        }
    }
    let is_shorthand = compile.driver == Some(Driver::Nvcc) && !compile.has("-code");
    codes.extend(compile.value_of("-arch").filter(|_| is_shorthand).into_iter().flat_map(shorthand));
    let mut seen = FxHashSet::default();
    codes.retain(|code| seen.insert((code.from.clone(), code.id.clone())));
    codes
}

/// How nvcc expands `-arch` without `-code`: `sm_90a` also stands for the PTX of `compute_90a` and `compute_90`.
pub(crate) fn shorthand(arch: &str) -> Vec<Code> {
    let mut ids = vec![arch.to_owned()];
    if arch.starts_with("sm_") || arch.starts_with("compute_") {
        let own = version(arch);
        ids.extend([own, own.trim_end_matches(['a', 'f'])].map(|version| format!("compute_{version}")));
        ids.dedup();
    }
    ids.into_iter().map(|id| Code { from: None, id }).collect()
}

/// The arch that this compile's nvcc takes when none is named, which changes with the release.
pub(crate) fn default_of_nvcc(compile: &ListedCompile) -> Option<String> {
    let program = &compile.program;
    let mut nvcc =
        Command::new(if is_bare_name(program) { program.into() } else { compile.folder.join(program) });
    nvcc.args(compile.value_of("-ccbin").into_iter().flat_map(|host| ["-ccbin", host]));
    let steps =
        nvcc.args(["--dryrun", "-ptx", "-x", "cu", NULL_DEVICE]).stdin(Stdio::null()).output().ok()?;
    let steps = String::from_utf8_lossy(&[steps.stderr, steps.stdout].concat()).into_owned();
    let (_, rest) = steps.split_once("__CUDA_ARCH__=")?;
    let number: u32 = rest.split(|char: char| !char.is_ascii_digit()).next()?.parse().ok()?;
    Some(format!("sm_{}", number / 10))
}
