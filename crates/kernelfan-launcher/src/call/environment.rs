//! The variables of a build system's call that reach the compiler's steps, and so are in their keys.
//!
//! The list is valid only for the compilers themselves. A test records each `getenv` of theirs and compares.

use kernelfan_compile::backends::cuda_steps::without_threads;
use kernelfan_compile::discover::programs::variable;
use kernelfan_model::PassThrough;

use super::Declined;

/// With this, the launcher only runs the plain compiler.
pub const DISABLE: &str = "KERNELFAN_DISABLE";
/// They hold options that nvcc puts before and after its own.
pub(crate) const NVCC_FLAGS: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// Only nvcc's programs read the variables that start like this.
const OF_NVCC: &str =
    "NVCC_ NV_ NVVM LIBNVVM_ NVASM_ NVDISASM_ NVLINK_ CICC PTXAS_ CUDAFE_ OCG_ EDG_ INCLUDES SYSTEM_INCLUDES";
/// The prefixes of the variables that affect nvcc, clang, GCC or their programs.
const COMPILER_VARIABLES: &str = "NVCC_ NV_ NVVM LIBNVVM_ NVASM_ NVDISASM_FLAGS NVLINK_FLAGS CICC PTXAS_ CUDAFE_ OCG_ EDG_ \
    SYSTEM_INCLUDES USR_INCLUDE CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH COMPILER_PATH GCC_ G++_ROOT \
    BINUTILS_ROOT CLANG_ LLVM_ LLVMC_ LLVMDIS_ LLD_ OFFLOAD_BUNDLER_ COMPRESSED_BUNDLE_ ROCM_PATH HIP_PATH \
    HIP_DEVICE_LIB_PATH DEVICE_LIB_PATH AMD_COMGR CONDA_BUILD_SYSROOT TZ TERM_URLS compiler-bindir \
    MACOSX_DEPLOYMENT IPHONEOS_DEPLOYMENT TVOS_DEPLOYMENT WATCHOS_DEPLOYMENT XROS_DEPLOYMENT DRIVERKIT_DEPLOYMENT \
    SDKROOT INCLUDE EXTERNAL_INCLUDE VCToolsInstallDir VCINSTALLDIR";
/// With these, a compiler writes files or messages that only the plain one would, or may do anything.
const WITH_SIDE_EFFECTS: &str = "DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES CC_PRINT CC_LOG CCC_ LLD_REPRODUCE LD_PRELOAD \
    LD_AUDIT AS_SECURE_LOG_FILE DUMP_KNOBS_TO_FILE FORCE_CLANG_ FORCE_LLD_ GCC_COMPARE_DEBUG";

/// Whether the variable `name` turns its switch on.
pub fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| !["0", "false", "no", "off"].contains(&&*value.to_lowercase()))
}

pub(crate) fn setting<T: std::str::FromStr>(name: &str) -> Result<Option<T>, Declined> {
    variable(name).map(|text| text.parse().map_err(|_| PassThrough::Setting(name.into()).into())).transpose()
}

/// The variables from that list that are set, sorted by name.
pub(super) fn compiler_variables(runs_nvidia_tools: bool) -> Result<Vec<(String, String)>, Declined> {
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        let Some(name) = name.to_str() else { continue };
        let is_in = |starts: &str| starts.split(' ').any(|start| name.starts_with(start));
        let unusable = || Declined::from(PassThrough::Variable(name.into()));
        if is_in(WITH_SIDE_EFFECTS) && !value.is_empty() {
            return Err(unusable());
        }
        if is_in(COMPILER_VARIABLES) && !is_package_version(name) && (runs_nvidia_tools || !is_in(OF_NVCC)) {
            let mut value = value.into_string().map_err(|_| unusable())?;
            if NVCC_FLAGS.contains(&name) {
                value = without_threads(value.split(' ').map(Into::into).collect()).join(" ");
            }
            variables.push((name.into(), value));
        }
    }
    // A driver may find a link to kernelfan in place of one of its programs.
    variables.push((DISABLE.into(), "1".into()));
    variables.sort();
    Ok(variables)
}

/// NVIDIA's container images name the version of each package in a variable, which no compiler reads.
fn is_package_version(name: &str) -> bool {
    ["NV_CUDA_", "NV_LIB", "NV_CUDNN", "NV_NVML", "NV_NVTX", "NV_NVPROF"]
        .iter()
        .any(|start| name.starts_with(start))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::collections::BTreeSet;
    use std::process::Command;

    use super::*;

    /// Appends each name that is asked for to the file `asked`. It allocates nothing, since allocators call it.
    const RECORDER: &str = r#"#include <fcntl.h>
        #include <string.h>
        #include <sys/uio.h>
        #include <unistd.h>
        extern char **environ;
        char *getenv(const char *name) {
            size_t length = strlen(name);
            int file = open("asked", O_WRONLY | O_APPEND | O_CREAT, 0600);
            writev(file, (struct iovec[]){{(char *)name, length}, {"\n", 1}}, 2);
            close(file);
            for (char **entry = environ; entry && *entry; entry++)
                if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
            return 0;
        }"#;
    /// kernelfan handles the first row by itself. The second is about links, terminals, crashes and other languages, and
    /// nvcc's profile sets the third before nvcc reads it.
    const WITHOUT_EFFECT: &str = "PATH LD_LIBRARY_PATH PWD SOURCE_DATE_EPOCH TMPDIR TMP TEMP TEMPDIR MAKEFLAGS \
        LIBRARIES LIBRARY_PATH LPATH TERM NOCOLOR NO_COLOR MALLOC_CONF OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH bar \
        TOP _HERE_ _NVVM_BRANCH_ _SPACE_ _TARGET_DIR_";

    #[test]
    fn every_variable_that_the_compilers_ask_for_is_known() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("recorder.c"), RECORDER).unwrap();
        let script =
            "gcc -shared -fPIC recorder.c -o recorder.so; echo '__attribute__((device)) void f() {}' > k.cu
            export LD_PRELOAD=$PWD/recorder.so; ~/.cache/kernelfan-tools/cuda/bin/nvcc -g -c k.cu
            gcc -g -c recorder.c; clang-22 -g -nogpuinc -nogpulib --offload-arch=gfx900 -x hip -c k.cu";
        assert!(Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap().success());
        let asked = std::fs::read_to_string(folder.path().join("asked")).unwrap();
        assert!(asked.contains("NV_NVVM_VERSION") && asked.contains("CCC_OVERRIDE_OPTIONS"));
        let is_known = |name: &&str| {
            COMPILER_VARIABLES
                .split(' ')
                .chain(WITH_SIDE_EFFECTS.split(' '))
                .any(|start| name.starts_with(start))
                || WITHOUT_EFFECT.split(' ').any(|other| other == *name)
        };
        assert_eq!(asked.lines().filter(|name| !is_known(name)).collect::<BTreeSet<_>>(), BTreeSet::new());
    }
}
