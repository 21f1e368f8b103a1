//! A compiled function's resource usage, and the figures that budgets and baselines check.

use serde::{Deserialize, Serialize};

/// An entry point and its resource usage. A figure that the vendor does not give is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Function {
    /// The demangled name, with parameter types and without the return type.
    pub name: String,
    /// The name as the binary spells it.
    pub symbol: String,
    /// VGPRs on AMD, registers per thread on NVIDIA.
    ///
    /// For a function that uses AGPRs, clang before 20 records only an upper bound.
    pub registers: Option<u32>,
    /// Accumulation registers, on the AMD GPUs that have them.
    pub agprs: Option<u32>,
    /// Scalar registers, on AMD.
    pub sgprs: Option<u32>,
    /// VGPR plus SGPR spills on AMD, bytes of spill stores on NVIDIA, bytes of spill space on Intel.
    /// On AMD and NVIDIA, each function that it calls counts once too.
    pub spills: Option<u32>,
    /// Spilled VGPRs, on AMD.
    pub vgpr_spills: Option<u32>,
    /// Spilled SGPRs, on AMD.
    pub sgpr_spills: Option<u32>,
    /// Bytes of private memory per thread.
    pub scratch: Option<u32>,
    /// Bytes of static shared memory (LDS) per workgroup.
    ///
    /// From `sm_90` on, a figure above 0 includes the 1 KiB that CUDA reserves, as `cuobjdump`'s does.
    pub shared: Option<u32>,
    /// Bytes of machine code, with that of the functions that it calls on AMD and NVIDIA.
    pub code_size: Option<u32>,
    /// Waves per SIMD on AMD, as the compiler counts them. Warps per SM on NVIDIA, at the best block size
    /// that the function allows. Dynamic shared memory is not counted.
    pub occupancy: Option<u32>,
    /// The highest `occupancy` that the GPU has room for.
    pub max_occupancy: Option<u32>,
    /// Threads that run in step: a wavefront, a warp or Intel's SIMD width.
    pub wavefront_size: Option<u32>,
    /// The most threads that a workgroup may have.
    pub max_threads: Option<u32>,
    /// The most `registers` that a function can address.
    pub available_registers: Option<u32>,
    /// The most `sgprs` that a function can have, counting special ones such as VCC as `sgprs` does.
    pub available_sgprs: Option<u32>,
    /// The most bytes of shared memory that a workgroup can have.
    pub available_shared: Option<u32>,
    /// The workgroup size that the function requires.
    pub workgroup: Option<[u32; 3]>,
    /// What keeps `occupancy` below `max_occupancy`: `registers`, `sgprs`, `shared`, `barriers` or `workgroup size`.
    pub limited_by: Option<String>,
    /// How many `registers` fewer would raise `occupancy`, if that alone would.
    #[serde(default)]
    pub fewer_registers: Option<u32>,
    /// The same for `sgprs`.
    #[serde(default)]
    pub fewer_sgprs: Option<u32>,
    /// The same for the bytes of `shared`.
    #[serde(default)]
    pub fewer_shared: Option<u32>,
    /// What a launch has to pass, in order.
    #[serde(default)]
    pub arguments: Option<Vec<Argument>>,
    /// Why machine code has no `occupancy`.
    #[serde(default)]
    pub missing_occupancy: Option<String>,
    /// On AMD: its stack can grow beyond `scratch`, as with recursion or a call through a pointer.
    #[serde(default)]
    pub dynamic_stack: bool,
    /// For a Vulkan shader, the driver that gave the figures, such as `RADV of Mesa 22.3.6`.
    #[serde(default)]
    pub figures_from: Option<String>,
}

impl Function {
    pub(crate) const UNKNOWN_LIMITS: &str = "this kernelfan does not know the GPU's limits";

    /// The specialisation constants that a shader's figures are for, each by its name or id and with its value.
    pub fn constants(&self) -> impl Iterator<Item = (&str, &str)> {
        let list = self.name.split_once('<').filter(|_| self.figures_from.is_some());
        list.into_iter()
            .flat_map(|(_, list)| list.trim_end_matches('>').split(", "))
            .filter_map(|pair| pair.split_once('='))
    }
}

/// One argument of an entry point. What the format does not record is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Argument {
    /// As the source has it.
    pub name: Option<String>,
    /// Its type, as the source or PTX has it.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// `value`, `pointer`, `shared` for a pointer whose size the launch gives, `image`, `sampler` or `pipe`.
    pub kind: Option<String>,
    /// Its bytes.
    pub size: Option<u32>,
    /// Its offset in the block of all arguments.
    pub offset: Option<u32>,
}

/// The version of the format that some code is in, which decides how old a driver can load it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct CodeVersions {
    /// Of PTX, such as `8.8`.
    pub ptx_version: Option<String>,
    /// Of a SPIR-V module, such as `1.4`.
    pub spirv_version: Option<String>,
    /// Of an AMD code object.
    pub code_object_version: Option<u8>,
}

/// One of the numbers that budgets, baselines and tables compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Figure {
    /// [`Function::registers`].
    Registers,
    /// [`Function::sgprs`].
    Sgprs,
    /// [`Function::spills`].
    Spills,
    /// [`Function::scratch`].
    Scratch,
    /// [`Function::shared`].
    Shared,
    /// [`Function::code_size`].
    CodeSize,
    /// [`Function::occupancy`], the one figure of which more is better.
    Occupancy,
    /// [`Function::vgpr_spills`].
    VgprSpills,
    /// [`Function::sgpr_spills`].
    SgprSpills,
}

impl Figure {
    /// [`Figure::all`], and the two parts of AMD's `spills`, for which there can be a budget too.
    #[doc(hidden)]
    pub fn with_parts() -> impl Iterator<Item = Self> + Clone {
        Self::all().iter().copied().chain([Self::VgprSpills, Self::SgprSpills])
    }

    /// Those that tables and baselines have, in the order of their columns.
    pub fn all() -> &'static [Self] {
        use Figure::*;
        &[Registers, Sgprs, Spills, Scratch, Shared, CodeSize, Occupancy]
    }

    /// As baselines and tables spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::Sgprs => "sgprs",
            Self::Spills => "spills",
            Self::Scratch => "scratch",
            Self::Shared => "shared",
            Self::CodeSize => "code-size",
            Self::Occupancy => "occupancy",
            Self::VgprSpills => "vgpr-spills",
            Self::SgprSpills => "sgpr-spills",
        }
    }

    /// Its value for `function`, if the vendor gives one.
    pub fn of(self, function: &Function) -> Option<u32> {
        match self {
            Self::Registers => function.registers,
            Self::Sgprs => function.sgprs,
            Self::Spills => function.spills,
            Self::Scratch => function.scratch,
            Self::Shared => function.shared,
            Self::CodeSize => function.code_size,
            Self::Occupancy => function.occupancy,
            Self::VgprSpills => function.vgpr_spills,
            Self::SgprSpills => function.sgpr_spills,
        }
    }

    /// Its key in a `budget` table.
    #[doc(hidden)]
    pub fn budget_key(self) -> &'static str {
        if self == Self::Occupancy { "min-occupancy" } else { self.name() }
    }
}
