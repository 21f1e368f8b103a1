//! The `kernelfan` command: arguments, progress, tables and pages. It decides nothing about a build.

mod args;
mod commands;
mod exit;
mod files;
mod html;
mod profile;
mod render;
mod runner;
mod signals;
mod watch;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use commands::{
    analyze, build, cache, devices, disasm, doctor, explain, init, launcher, package, targets, verify,
};
use exit::ExitStatus;
use render::terminal::{self, say};

fn main() -> ExitCode {
    if let Some(exit) = launcher::run(&Vec::from_iter(std::env::args_os())) {
        return exit;
    }
    let result = signals::listen().map_err(Into::into).and_then(|()| match Cli::try_parse() {
        Ok(cli) => {
            cli.options.apply_color();
            run(&cli)
        }
        Err(message) if message.use_stderr() => {
            terminal::print_stderr(message.render().ansi().to_string().trim_end());
            Ok(ExitStatus::WrongCall)
        }
        Err(help) => {
            terminal::print(&help.render().ansi().to_string());
            Ok(ExitStatus::Success)
        }
    });
    let exit = result.and_then(|exit| terminal::check_stdout().map(|()| exit)).unwrap_or_else(|error| {
        terminal::print_stderr(&terminal::describe(&error));
        ExitStatus::WrongCall
    });
    ExitCode::from(if signals::has_arrived() { ExitStatus::Interrupted } else { exit } as u8)
}

fn run(Cli { options, command }: &Cli) -> anyhow::Result<ExitStatus> {
    match command {
        Command::Build(args) => build::run(options, args),
        Command::Watch(args) => watch::run(options, args),
        Command::Analyze(args) => analyze::run(options, args),
        Command::Disasm(args) => disasm::run(options, args),
        Command::Package(args) => package::run(options, args),
        Command::Verify { path, load } => verify::run(options, path, *load),
        Command::Targets { names } => targets::run(options, names),
        Command::Devices => devices::run(options),
        Command::Doctor => doctor::run(options),
        Command::Explain { name } => explain::run(options, name.as_deref()),
        Command::Profile(args) => commands::profile::run(options, args),
        Command::Init { folder, from, pixi } => init::run(options, folder, from.as_deref(), *pixi),
        Command::Cache(action) => cache::run(options, action),
        Command::Clean => {
            let removed = options.base_build(options.manifest_or_empty()?).clean()?;
            say!("Removed {}.", terminal::counted(removed.len(), "output"));
            Ok(ExitStatus::Success)
        }
        Command::Man => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            terminal::print_data(&String::from_utf8_lossy(&page));
            Ok(ExitStatus::Success)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "kernelfan", &mut script);
            terminal::print(&String::from_utf8_lossy(&script));
            Ok(ExitStatus::Success)
        }
    }
}
