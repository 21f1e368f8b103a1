//! The random edits. Every state that they lead to compiles, and each file that is read adds to a sum in the output.

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fastrand::Rng;

use super::Compiler;
use super::project::Project;
use crate::programs::output;

/// `last` always has each header and the library. `linked` is a link to `left` or `right`.
const FOLDERS: [&str; 7] = ["src", "first", "second", "second/sub", "left", "right", "last"];
/// A header includes only those after it, so there are no cycles.
const LEVELS: [&str; 3] = ["a", "b", "c"];
const LIBRARIES: u8 = 4;
/// Text that opens no comment, though a careless reader would think so.
const DECOYS: [&str; 3] =
    ["#if 0\ndon't look in tune/*.h\n#endif\n", "// in tune/*.h\n", "#if 0\n\"/*\"\n#endif\n"];

pub(super) fn begin(project: &mut Project, random: &mut Rng) -> Result<()> {
    FOLDERS.iter().try_for_each(|folder| fs::create_dir_all(project.path(folder)))?;
    symlink("left", project.path("linked"))?;
    for kernel in 0..project.kernels {
        write_source(project, kernel, random)?;
        for (level, name) in LEVELS.iter().enumerate() {
            write(&project.path(&format!("last/{name}{kernel}.h")), header(project, kernel, level, random))?;
        }
    }
    for value in 0..LIBRARIES {
        let library = project.path(&format!("{value}.a"));
        write(&project.path("helper"), format!("int helper(void) {{ return {value}; }}"))?;
        match project.backend.library {
            Some(compile) => {
                let script = format!("{compile} -c helper -o helper.o && llvm-ar-19 rcs {value}.a helper.o");
                output(Command::new("sh").args(["-c", &script]).current_dir(project.path("")))?;
            }
            None => fs::rename(project.path("helper"), library)?,
        }
    }
    fs::copy(project.path("0.a"), project.path("last/libh.a"))?;
    write(&project.path("outer.rsp"), "-DM=0")?;
    write(&project.path("inner.rsp"), "-DM=1")?;
    write_flags(project, random)
}

/// Makes one edit, and says which. One that would change nothing, such as removing a missing file, is not counted.
pub(super) fn make(project: &mut Project, random: &mut Rng) -> Result<String> {
    loop {
        // What all kernels share is edited more rarely where there are many, since it compiles them all.
        let is_shared = random.usize(..5 * project.kernels * project.kernels.min(3)) == 0;
        let made = if is_shared { edit_shared(project, random) } else { edit_kernel(project, random) };
        match made {
            Ok(Some(edit)) => return Ok(edit),
            Ok(None) => {}
            Err(error)
                if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == NotFound) => {}
            Err(error) => return Err(error),
        }
    }
}

fn edit_shared(project: &mut Project, random: &mut Rng) -> Result<Option<String>> {
    let folder = random.choice(["first", "second", "last"]).unwrap();
    let library = project.path(&format!("{folder}/libh.a"));
    Ok(Some(match random.u8(..10) {
        0 => write_flags(project, random).map(|()| "change the flags".into())?,
        1 | 2 if project.backend.compiler != Compiler::Ocloc => {
            let (name, nested) =
                random.choice([("outer", true), ("outer", false), ("inner", false)]).unwrap();
            let own = format!("-DM={} {}", random.u8(..3), random.choice(["", "-Iright"]).unwrap());
            let text = if nested { response_file(project, "inner.rsp").join(" ") } else { own };
            write(&project.path(&format!("{name}.rsp")), text)?;
            format!("write {name}.rsp")
        }
        3 => fs::remove_dir_all(project.path("target")).map(|()| "remove the out-dir".into())?,
        4 => fs::remove_dir_all(project.path("first")).map(|()| "remove first".into())?,
        5 => {
            let other =
                if project.path("linked").read_link()? == Path::new("left") { "right" } else { "left" };
            fs::remove_file(project.path("linked"))?;
            symlink(other, project.path("linked")).map(|()| format!("point linked at {other}"))?
        }
        6..=8 if has_library(project) => {
            write(&library, fs::read(project.path(&format!("{}.a", random.u8(..LIBRARIES))))?)?;
            format!("write {folder}/libh.a")
        }
        9 if folder != "last" => fs::remove_file(library).map(|()| format!("remove {folder}/libh.a"))?,
        _ => return Ok(None),
    }))
}

fn edit_kernel(project: &Project, random: &mut Rng) -> Result<Option<String>> {
    let (kernel, level) = (random.usize(..project.kernels), random.usize(..LEVELS.len()));
    let [name, other] =
        [(); 2].map(|()| format!("{}/{}{kernel}.h", random.choice(FOLDERS).unwrap(), LEVELS[level]));
    let (path, other_path) = (project.path(&name), project.path(&other));
    let may_go = !name.starts_with("last") && name != other;
    let make_room = || {
        fs::create_dir_all(path.parent().unwrap())?;
        fs::remove_file(&path).or_else(|error| if error.kind() == NotFound { Ok(()) } else { Err(error) })
    };
    Ok(Some(match random.u8(..32) {
        0 => write_source(project, kernel, random).map(|()| format!("write the source k{kernel}"))?,
        1..=6 => write(&path, header(project, kernel, level, random)).map(|()| format!("write {name}"))?,
        7..=21 if may_go => fs::remove_file(&path).map(|()| format!("remove {name}"))?,
        22 | 23 => {
            // Only the ctime reveals this edit.
            let (text, time) = (fs::read_to_string(&path)?, path.metadata()?.modified()?);
            let Some(at) = text.find("+ ") else { return Ok(None) };
            fs::write(&path, format!("{}+ {}{}", &text[..at], random.u8(..10), &text[at + 3..]))?;
            File::open(&path)?.set_modified(time)?;
            format!("edit {name}, and keep its size and mtime")
        }
        24 => {
            // Under `#pragma once`, GCC treats two equal files as the same file if their times are equal.
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + random.u64(..2));
            File::open(&path)?.set_modified(time).map(|()| format!("touch {name}"))?
        }
        25 | 26 if may_go => {
            let source = if random.bool() { &name } else { &other };
            let text = fs::read(project.path(source))?;
            make_room()?;
            fs::write(&path, text).map(|()| format!("replace {name} by a copy of {source}"))?
        }
        27 | 28 if may_go => {
            // Links lead only to `last`, so none dangles.
            let target =
                format!("{}last/{}{kernel}.h", "../".repeat(name.matches('/').count()), LEVELS[level]);
            make_room()?;
            symlink(&target, &path).map(|()| format!("link {name} to {target}"))?
        }
        29 if may_go && other_path.symlink_metadata()?.is_file() => {
            make_room()?;
            fs::hard_link(other_path, &path).map(|()| format!("hard-link {name} to {other}"))?
        }
        30 if may_go && !other.starts_with("last") && path.symlink_metadata()?.is_file() => {
            fs::rename(&path, other_path).map(|()| format!("move {name} to {other}"))?
        }
        31 => {
            let folder = fs::read_dir(project.path("target/kernels").join(project.backend.target))?;
            let outputs = folder.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            let Some(output) =
                outputs.iter().find(|path| path.file_stem() == Some(format!("k{kernel}").as_ref()))
            else {
                return Ok(None);
            };
            fs::remove_file(output).map(|()| format!("remove the output k{kernel}"))?
        }
        _ => return Ok(None),
    }))
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap())?;
    Ok(fs::write(path, bytes)?)
}

fn has_library(project: &Project) -> bool {
    project.backend.library.is_some() || project.backend.compiler == Compiler::StandIn
}

fn response_file(project: &Project, name: &str) -> Vec<String> {
    match project.backend.compiler {
        Compiler::Nvcc => vec!["-optf".into(), name.into()],
        Compiler::Ocloc => vec!["-DM=0".into()],
        _ => vec![format!("@{name}")],
    }
}

fn write_flags(project: &mut Project, random: &mut Rng) -> Result<()> {
    let mut folders = ["first", "second", "linked"];
    random.shuffle(&mut folders);
    let mut flags = response_file(project, "outer.rsp");
    flags.push(format!("-DN={}", random.u8(..2)));
    flags.extend(folders.iter().chain(&["last"]).map(|folder| format!("-I{folder}")));
    if has_library(project) {
        flags.extend(["-Lfirst", "-Lsecond", "-Llast", "-lh"].map(Into::into));
    }
    project.write_manifest(flags)
}

fn header(project: &Project, kernel: usize, level: usize, random: &mut Rng) -> String {
    let (once, own) =
        (if random.bool() { "#pragma once\n" } else { "" }, format!("{}{kernel}.h", LEVELS[level]));
    let next = format!("#if __has_include_next(<{own}>)\nsum += 7;\n#endif\n");
    let next = if random.u8(..6) == 0 { &next } else { "" };
    format!(
        "{once}sum = sum * 3 + {};\n{next}{}",
        random.u8(..10),
        includes(project, kernel, level + 1, random)
    )
}

/// Looks for the headers from `level` on, in each way that there is.
fn includes(project: &Project, kernel: usize, level: usize, random: &mut Rng) -> String {
    let mut text = String::new();
    for name in LEVELS[level..].iter().flat_map(|name| [name; 2]).map(|name| format!("{name}{kernel}.h")) {
        text += &match random.u8(..12) {
            0 | 1 => format!("#include \"{name}\"\n"),
            2 | 3 => format!("#include <{name}>\n"),
            4 => format!("#include \"../last/{name}\"\n"),
            5 => format!("#if __has_include(<sub/{name}>)\nsum += 100;\n#endif\n"),
            6 => format!("#if HAS(\"sub/{name}\")\nsum += 200;\n#endif\n"),
            // With ocloc, that would be compiled every time.
            7 if project.backend.compiler != Compiler::Ocloc => format!("#include STRING({name})\n"),
            8 => random.choice(DECOYS).unwrap().into(),
            _ => String::new(),
        };
    }
    text
}

fn write_source(project: &Project, kernel: usize, random: &mut Rng) -> Result<()> {
    let Project { backend, .. } = project;
    let call = if backend.library.is_some() { " + 1000 * helper()" } else { "" };
    let (start, end) = match backend.extension {
        "cl" => ("kernel void k(global unsigned *out)", format!("*out = sum{call};")),
        "c" => ("int main(void)", format!("#pragma omp target map(sum)\nsum++;\nreturn sum{call};")),
        _ => ("extern \"C\" __attribute__((global)) void k(unsigned *out)", "*out = sum;".into()),
    };
    let macros = "#define STRING(x) #x\n#define HAS(x) __has_include(x)";
    let body = format!("#include \"a{kernel}.h\"\n{}", includes(project, kernel, 0, random));
    let text =
        format!("{macros}\nint helper(void);\n{start} {{\nunsigned sum = N + 2 * M;\n{body}{end}\n}}\n");
    write(&project.path(&format!("src/k{kernel}.{}", backend.extension)), text)
}
