//! Finds and runs the programs that list code.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use kernelfan_analysis::short_names::is_named;
use kernelfan_compile::Split;
use kernelfan_engine::os::{ProcessGroup, TemporaryFolder};
use kernelfan_engine::path::RealPath;

use super::Disassembler;
use crate::{Error, ErrorKind, Function, Result, Unit};

/// Debian installs LLVM's tools with one of these versions after their name.
const LLVM_VERSIONS: std::ops::Range<u32> = 19..40;

/// A unit's device code, in a file for a tool to read.
pub(super) struct CodeFile {
    pub(super) path: PathBuf,
    pub(super) bytes: Vec<u8>,
    _folder: TemporaryFolder,
}

impl CodeFile {
    pub(super) fn of(unit: &Unit) -> Result<Self> {
        Self::new(unit.device_code()?)
    }

    pub(super) fn new(bytes: Vec<u8>) -> Result<Self> {
        let folder = TemporaryFolder::new_in(&std::env::temp_dir())
            .map_err(|error| Error::io("write to", &std::env::temp_dir(), &error))?;
        let path = folder.path().join("code");
        fs::write(&path, &bytes).map_err(|error| Error::io("write", &path, &error))?;
        Ok(Self { path, bytes, _folder: folder })
    }
}

impl Disassembler {
    /// Prefers the program that lies beside the unit's own compiler, because their versions match. For code that another
    /// build made, the newest knows the most archs.
    pub(super) fn tool(&self, unit: &Unit, name: &str) -> Result<Command> {
        let words = unit.whole_commands().concat();
        let programs = words.iter().map(PathBuf::from).filter(|word| word.is_absolute());
        let toolkits = (name == "nvdisasm").then(|| self.toolchains.nvccs(None).ok()).flatten();
        let programs = programs.chain(toolkits.into_iter().flatten().map(|(nvcc, _)| nvcc.into()));
        let programs: Vec<PathBuf> = programs.filter_map(|program| program.real_path().ok()).collect();
        let beside = |program: &PathBuf| self.toolchains.which(program.with_file_name(name).to_str()?);
        let mut names =
            LLVM_VERSIONS.rev().map(|version| format!("{name}-{version}")).chain([name.to_owned()]);
        let found =
            programs.iter().find_map(beside).or_else(|| names.find_map(|name| self.toolchains.which(&name)));
        let hint = match name {
            "nvdisasm" => "it is in conda-forge's cuda-nvdisasm",
            "spirv-dis" => "sudo apt-get install spirv-tools",
            "ocloc" => "sudo apt-get install intel-opencl-icd",
            _ => "sudo apt-get install llvm-19",
        };
        found.map(Command::new).ok_or_else(|| tool_error(format!("{name} is not installed")).with_hint(hint))
    }

    pub(super) fn spirv_listing(&self, unit: &Unit, code: &CodeFile) -> Result<String> {
        output(self.tool(unit, "spirv-dis")?.arg("--no-indent").arg(&code.path))
    }

    /// What RADV makes of each of a shader's functions, with headings and labels like llvm-objdump's.
    pub(super) fn radv_listing(&self, unit: &Unit) -> Result<String> {
        let planned = unit.compile.as_ref().and_then(|compile| match &compile.plan.split {
            Some(Split::Shader(Some(figures))) => Some(&figures.radv),
            _ => None,
        });
        let radv = planned
            .or_else(|| unit.compiled.as_ref()?.radv.as_ref())
            .filter(|_| unit.missing_figures().is_none());
        let lack = || {
            tool_error(format!(
                "there are no instructions: {}",
                unit.missing_figures().unwrap_or("RADV cannot run")
            ))
        };
        let (radv, code) = (radv.ok_or_else(lack)?, CodeFile::of(unit)?);
        let selected = unit
            .functions()
            .iter()
            .filter(|function| self.function.as_ref().is_none_or(|name| is_named(function, name)));
        let all = BTreeSet::from_iter(
            selected.map(|function| Vec::from_iter(function.symbol.split('@').skip(1).map(String::from))),
        );
        let (mut text, report) = (String::new(), code.path.with_file_name("report"));
        for constants in all {
            output(&mut radv.disassembler(&code.path, &constants, &report))?;
            let own = fs::read_to_string(&report).map_err(|error| Error::io("read", &report, &error))?;
            let lines = own.lines().filter(|line| !line.is_empty() && !line.starts_with(';'));
            for line in
                lines.map(|line| line.split(';').next().unwrap_or_default().trim_end().replace(" BB", " L"))
            {
                let line = line.strip_prefix("BB").map_or(line.clone(), |number| format!("L{number}"));
                text.extend([if line.starts_with('<') { "\n" } else { "" }, &line, "\n"]);
            }
        }
        Ok(text)
    }

    /// With each instruction's address in a comment, and with labels for branches.
    pub(super) fn objdump(&self, unit: &Unit) -> Result<Command> {
        let mut objdump = self.tool(unit, "llvm-objdump")?;
        objdump.args(["-d", "--no-leading-addr", "--symbolize-operands"]);
        Ok(objdump)
    }
}

/// LLVM cannot disassemble gfx6 and gfx7.
pub(super) fn needs_assembly(unit: &Unit) -> bool {
    ["gfx6", "gfx7"].iter().any(|start| unit.target().arch().starts_with(start))
}

/// Repeats a unit's compile by clang, which stops once it has made assembly.
pub(super) fn assembly(unit: &Unit) -> Result<String> {
    let text = compile_again(unit, &["-S"])?;
    Ok(text.split("\t.amdgpu_metadata").next().unwrap_or_default().into())
}

/// Repeats the unit's compile with `options`, and gives what that prints in place of an output.
pub(super) fn compile_again(unit: &Unit, options: &[&str]) -> Result<String> {
    let arch = unit.target().arch();
    if unit.is_incremental() {
        return Err(tool_error(format!("LLVM cannot list an incremental build for {arch}"))
            .with_hint("turn `incremental` off"));
    }
    let commands = unit.commands();
    match commands.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
        [[program, arguments @ .., _output]] if !unit.is_ready_made() => output(
            Command::new(program).args(arguments).arg("-").args(options).current_dir(&unit.folders.root),
        ),
        _ => Err(tool_error(format!(
            "LLVM can list this for {arch} only while it compiles one source with one command"
        ))),
    }
}

/// ocloc writes a file for each function. They are joined under headings like llvm-objdump's.
pub(super) fn intel(unit: &Unit, mut ocloc: Command, file: &Path) -> Result<String> {
    let folder = file.with_file_name("dump");
    // ocloc loads this library by its name without a version, which only a development package installs.
    let library = format!("/usr/lib/{}-linux-gnu/libiga64.so.1", std::env::consts::ARCH);
    fs::create_dir(&folder)
        .and_then(|()| kernelfan_engine::os::symlink(library.as_ref(), &folder.join("libiga64.so")))
        .map_err(|error| Error::io("write to", &folder, &error))?;
    let known = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let library_path =
        std::env::join_paths(std::env::split_paths(&known).chain([folder.clone()])).map_err(|error| {
            tool_error(format!("cannot add {} to LD_LIBRARY_PATH: {error}", folder.display()))
        })?;
    ocloc.env("LD_LIBRARY_PATH", library_path).current_dir(&folder);
    ocloc.args(["disasm", "-device", unit.target().arch(), "-file"]).arg(file).arg("-dump").arg(&folder);
    let printed = output(&mut ocloc)?;
    let listed = |function: &Function| {
        let text = fs::read_to_string(folder.join(format!(".text.{}.asm", function.symbol)));
        let text = text.map_err(|error| tool_error(format!("ocloc wrote no listing: {printed}: {error}")))?;
        Ok(format!("\n\n<{}>:\n{text}", function.symbol))
    };
    unit.functions().iter().map(listed).collect()
}

pub(super) fn output(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let command = std::mem::replace(command, Command::new(&program));
    let (status, [stdout, stderr]) =
        run_in_group(command).map_err(|error| Error::io("run", &program, &error))?;
    if status != 0 {
        return Err(tool_error(format!("{} failed: {}", program.display(), stderr.trim())));
    }
    Ok(stdout)
}

/// Returns the status and both streams. Unlike a plain child, a group cannot outlive this process.
fn run_in_group(mut command: Command) -> io::Result<(i32, [String; 2])> {
    let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
    command.stdin(Stdio::null()).stdout(to_stdout).stderr(to_stderr);
    let group = ProcessGroup::spawn(command)?;
    let read = |mut pipe: io::PipeReader| {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    let stderr = std::thread::spawn(move || read(stderr));
    let streams = [read(stdout)?, stderr.join().expect("reading does not panic")?];
    loop {
        match group.status() {
            Some(status) => return Ok((status, streams)),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

pub(super) fn tool_error(message: String) -> Error {
    Error::of_kind(ErrorKind::Tool, message)
}
