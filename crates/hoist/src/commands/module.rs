//! `hoist module`

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hoist_gpu::cpu;
use hoist_model::{Module, ModuleName, Result};

use crate::cli::Shared;
use crate::console::{Console, Style};
use crate::setup;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// The module tree [default: the site file's]
    #[arg(long, global = true, value_name = "DIR")]
    tree: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// List the modules that hoist installed (the default)
    List,
    /// Remove modules, unless another one needs them
    Remove {
        #[arg(required = true, value_name = "NAME/VERSION")]
        modules: Vec<String>,
        /// Only the build for this CPU
        #[arg(long)]
        arch: Option<String>,
    },
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let tree = Site::read(shared.site.as_deref())?.tree(arguments.tree.as_deref())?;
    let (modules, verb) = match &arguments.action {
        None | Some(Action::List) => (tree.installed()?, ""),
        Some(Action::Remove { modules, arch }) => {
            setup::use_threads(setup::threads(shared));
            let ids = modules.iter().map(|text| text.parse()).collect::<Result<Vec<ModuleName>>>()?;
            (
                tree.remove(
                    &ids,
                    arch.as_deref().map(cpu::usual_name).as_deref(),
                    &Console::new(Style::Lines).reporter(),
                )?,
                "Removed ",
            )
        }
    };
    if shared.json {
        let describe = |Module { id, cpu, cuda, summary, requires, .. }: &Module| {
            let prefix = tree.prefix(id, cpu);
            serde_json::json!({"name": id.name, "version": id.version, "arch": cpu, "cuda": cuda, "summary": summary, "requires": requires, "prefix": prefix})
        };
        return setup::print_json(&serde_json::json!({"modules": Vec::from_iter(modules.iter().map(describe))}));
    }
    let width = modules.iter().map(|module| module.id.to_string().len()).max().unwrap_or(0);
    let line = |module: &Module| {
        let needs =
            if module.requires.is_empty() { String::new() } else { format!("needs {}", module.requires.join(", ")) };
        format!("{verb}{:width$}  {:8} {needs}", module.id.to_string(), module.cpu).trim_end().to_owned() + "\n"
    };
    setup::print_report(&String::from_iter(modules.iter().map(line)))
}
