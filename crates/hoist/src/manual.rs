//! Shell completions, manual pages and the command reference, all made from the command line's definition.

use std::fmt::Write;
use std::path::PathBuf;

use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;
use hoist_model::Result;

use crate::cli::Cli;
use crate::setup;

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

#[derive(Args)]
pub struct Manual {
    /// Write manual pages here [default: print the reference as Markdown]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub fn completions(arguments: &Completions) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "hoist", &mut script);
    setup::print(&String::from_utf8_lossy(&script))
}

pub fn manual(arguments: &Manual) -> Result<()> {
    let mut top = Cli::command().disable_help_subcommand(true);
    if let Some(directory) = &arguments.directory {
        fs_err::create_dir_all(directory)?;
        return Ok(clap_mangen::generate_to(top, directory)?);
    }
    top.build();
    let mut text =
        String::from("# Command reference\n\n`hoist manual` writes this page. These options go with every command:\n");
    describe_arguments(top.get_arguments().filter(|argument| argument.is_global_set()), &mut text);
    top.get_subcommands().for_each(|command| describe(command, &mut text));
    setup::print(&text)
}

fn describe(command: &Command, text: &mut String) {
    let (name, about) =
        (command.get_bin_name().unwrap_or_default(), command.get_about().map(ToString::to_string).unwrap_or_default());
    let _ = write!(text, "\n## {name}\n\n{about}.\n");
    describe_arguments(command.get_arguments().filter(|argument| !argument.is_global_set()), text);
    command.get_subcommands().for_each(|inner| describe(inner, text));
}

fn describe_arguments<'a>(arguments: impl Iterator<Item = &'a Arg>, text: &mut String) {
    for (index, argument) in arguments.filter(|argument| argument.get_id() != "help").enumerate() {
        let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
        let choices = Vec::from_iter(
            argument
                .get_possible_values()
                .iter()
                .filter(|_| argument.get_action().takes_values())
                .map(|value| value.get_name().to_owned()),
        );
        let help = argument
            .get_help()
            .map(ToString::to_string)
            .into_iter()
            .chain((!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))));
        let heading = if index == 0 { "\n| Argument | Meaning |\n|---|---|\n" } else { "" };
        let _ = writeln!(
            text,
            "{heading}| `{short}{argument}` | {} |",
            Vec::from_iter(help).join(". ").replace('|', r"\|").replace('*', r"\*")
        );
    }
}
