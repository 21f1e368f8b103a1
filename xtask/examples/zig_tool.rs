//! Zig's one program holds clang and lld. Copied beside it as `clang` or `ld.lld`, this runs that part of it.

use std::env::{args_os, current_exe};
use std::io;
use std::process::{Command, exit};

fn main() -> io::Result<()> {
    let own = current_exe()?;
    let name = own.file_name().unwrap_or_default().to_string_lossy();
    let status = Command::new(own.with_file_name("zig"))
        .arg(name.trim_end_matches(".exe"))
        .args(args_os().skip(1))
        .status()?;
    exit(status.code().unwrap_or(1))
}
