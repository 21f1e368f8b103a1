//! The release archive: the binary, its manual page, completions and licences.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::programs::{built_program, output, release_binary, repository, run};
use crate::windows::cargo_for_windows;

pub(crate) fn archive(is_for_windows: bool) -> Result<()> {
    let binary = release_binary()?;
    let (arch, system) = if is_for_windows { ("x86_64", "windows") } else { (ARCH, OS) };
    let name = format!("kernelfan-{}-{arch}-{system}", env!("CARGO_PKG_VERSION"));
    let stage = tempfile::tempdir()?;
    let put = |path: &str, bytes: &[u8]| {
        let path = stage.path().join(&name).join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, bytes))
            .map(|()| path)
    };
    let texts = if is_for_windows {
        crate::setup::for_windows()?;
        let program = built_program(cargo_for_windows("build")?.arg("--package=kernelfan-cli"))?;
        put("bin/kernelfan.exe", &fs::read(program)?)?;
        vec![(&["completions", "powershell"][..], "share/powershell/kernelfan.ps1")]
    } else {
        fs::set_permissions(put("bin/kernelfan", &fs::read(&binary)?)?, binary.metadata()?.permissions())?;
        vec![
            (&["man"][..], "share/man/man1/kernelfan.1"),
            (&["completions", "bash"], "share/bash-completion/completions/kernelfan"),
            (&["completions", "zsh"], "share/zsh/site-functions/_kernelfan"),
            (&["completions", "fish"], "share/fish/vendor_completions.d/kernelfan.fish"),
        ]
    };
    for (arguments, path) in texts {
        put(path, output(Command::new(&binary).args(arguments))?.as_bytes())?;
    }
    let docs = fs::read_dir(repository().join("docs"))?
        .map(|entry| Ok(format!("docs/{}", entry?.file_name().display())));
    for file in docs.chain(
        ["README.md", "ARCHITECTURE.md", "LICENSE-MIT", "LICENSE-APACHE"].map(|name| anyhow::Ok(name.into())),
    ) {
        let file = file?;
        put(&format!("share/doc/kernelfan/{file}"), &fs::read(repository().join(&file))?)?;
    }
    let folder = repository().join("target/dist");
    fs::create_dir_all(&folder)?;
    let path = folder.join(format!("{name}.{}", if is_for_windows { "zip" } else { "tar.gz" }));
    let (program, options): (_, &[_]) = match is_for_windows {
        true => ("zip", &["-qrX", "--filesync"]),
        false => ("tar", &["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]),
    };
    run(Command::new(program).args(options).arg(&path).arg(&name).current_dir(&stage))?;
    println!("{}", path.display());
    Ok(())
}
