//! The `hoist` program: reads the command line, draws progress and prints errors.

mod cli;
mod commands;
mod console;
mod diagnostics;
mod drop_in;
mod editing;
mod manual;
mod setup;
mod signing;
mod site;
mod uncompress;
mod verdicts;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use hoist_engine::{prefix, sandbox};
use hoist_model::{Error, ErrorKind, Result, bad_input};

use crate::cli::{Cli, Command};
use crate::drop_in::Tool;

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let called_as = words.next().unwrap_or_default();
    let words: Result<Vec<String>, _> = words.map(|word| word.into_string()).collect();
    let words = match words {
        Ok(words) => words,
        Err(word) => return fail(&bad_input!("the argument {word:?} is not UTF-8").help("rename the file")),
    };
    let linked_tool = Path::new(&called_as).file_name().and_then(|name| Tool::named(name.to_str()?));
    let outcome = match (words.split_first().map(|(first, rest)| (first.as_str(), rest)), linked_tool) {
        (Some((sandbox::ENTRY_POINT, [plan])), _) => sandbox::enter(plan),
        (Some((sandbox::REDIRECT, [host, view, command @ ..])), _) => {
            sandbox::run_redirected(host, view, command).map_err(Error::from)
        }
        (Some((prefix::WATCH, [place, group_file])), _) => prefix::watch(place.as_ref(), group_file.as_ref()),
        (Some((commands::build::ENTRY_POINT, [order])), _) => commands::build::run_job(order.as_ref()),
        (Some(("__helper", [name, arguments @ ..])), _) => helper(name, arguments),
        (_, Some(tool)) => return tool.run(&words),
        (Some((first, rest)), _) if let Some(tool) = Tool::named(first) => return tool.run(rest),
        _ => run(Cli::parse()),
    };
    outcome.map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result<()> {
    match cli.command {
        Command::Build(arguments) => commands::build::run(*arguments, &cli.shared),
        Command::Show(arguments) => commands::show::run(&arguments, &cli.shared),
        Command::Bump(arguments) => commands::bump::run(&arguments, &cli.shared),
        Command::Inspect(arguments) => commands::inspect::run(&arguments, &cli.shared),
        Command::Check(arguments) => commands::check::run(&arguments, &cli.shared),
        Command::Diff(arguments) => commands::diff::run(&arguments, &cli.shared),
        Command::Probe(arguments) => commands::probe::run(&arguments, &cli.shared),
        Command::Module(arguments) => commands::module::run(&arguments, &cli.shared),
        Command::Cache(arguments) => commands::cache::run(&arguments, &cli.shared),
        Command::Repack(arguments) => commands::repack::run(&arguments, &cli.shared),
        Command::Sign(arguments) => commands::repack::sign(&arguments, &cli.shared),
        Command::Repo(arguments) => commands::repo::run(&arguments, &cli.shared),
        Command::Completions(arguments) => manual::completions(&arguments),
        Command::Manual(arguments) => manual::manual(&arguments),
        Command::Rpmbuild | Command::Rpmspec | Command::Rpmrebuild | Command::Modbuild => {
            Err(bad_input!("a drop-in takes no option before its name"))
        }
    }
}

/// What hoist's macros and its library for blocks call from inside a step.
fn helper(name: &str, arguments: &[String]) -> Result<()> {
    if let ("share", [pipe, total, wrappers, program, rest @ ..]) = (name, arguments) {
        std::process::exit(hoist_engine::budget::run_sharing(
            pipe.as_ref(),
            total.parse().unwrap_or(1),
            wrappers.as_ref(),
            program,
            rest,
        )?);
    }
    setup::use_threads(std::env::var("RPM_BUILD_NCPUS").ok().and_then(|count| count.parse().ok()).unwrap_or(1));
    match name {
        "uncompress" => uncompress::run(arguments),
        "extract" => arguments.iter().try_for_each(|package| uncompress::extract_rpm(package.as_ref())),
        "module" => setup::print(&hoist_recipes::modules::command(arguments)?),
        "merge" if let [from, depth, into] = arguments => {
            hoist_recipes::block::merge_stripped(from.as_ref(), depth.parse().unwrap_or(1), into.as_ref())
        }
        _ => hoist_recipes::helpers::run(name, arguments),
    }
}

fn fail(error: &Error) -> ExitCode {
    anstream::eprintln!("{}", diagnostics::render_error(error));
    ExitCode::from(match error.kind {
        ErrorKind::Failed => 1,
        ErrorKind::BadInput => 2,
        ErrorKind::Interrupted => setup::INTERRUPTED_STATUS,
    })
}
