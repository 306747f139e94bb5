//! `hoist check`

use std::path::{Path, PathBuf};

use clap::Args;
use hoist_engine::{import, scratch};
use hoist_gpu::check::{self, Settings};
use hoist_gpu::node::Node;
use hoist_gpu::stack::{Search, Stack};
use hoist_model::{Error, Result, bad_input};
use hoist_recipes::modules::{Modules, Overlays};

use crate::cli::Shared;
use crate::setup;
use crate::site::Site;
use crate::verdicts::{Column, Table};

const MOST_NOTES: usize = 24;

#[derive(Args)]
pub struct Arguments {
    /// Binaries, directories, wheels, archives, installers or packages. Libraries of an earlier one win
    #[arg(required_unless_present = "module", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Load this module, or modulefile, and judge what it brings with its search path
    #[arg(short, long, value_name = "MODULE", conflicts_with = "library_path")]
    module: Vec<String>,
    /// Look for modules in this tree before MODULEPATH [default: the site file's]
    #[arg(long, value_name = "DIR")]
    tree: Option<PathBuf>,
    /// A class of the site file, or a node such as sm=90,driver=535.104.05,glibc=2.28 [default: the site's classes]
    #[arg(long, value_name = "NODE")]
    node: Vec<String>,
    /// The stack is complete, so a required library that it lacks is a failure
    #[arg(long)]
    complete: bool,
    /// Search only these directories and the run paths, as with this LD_LIBRARY_PATH
    #[arg(long, value_name = "DIR:DIR")]
    library_path: Option<String>,
    /// Also write the table as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Show all notes
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let site = Site::read(shared.site.as_deref())?;
    let columns = columns(&arguments.node, &site)?;
    if columns.is_empty() {
        return Err(bad_input!("there is no node to check against")
            .help("pass --node sm=90,driver=535.104.05,glibc=2.28, or run `hoist probe >>site.toml` on a node"));
    }
    let (engine, knowledge) = (setup::plain_engine(shared, &site, None)?, site.knowledge());
    let rows = setup::while_reading(&engine, || {
        let (search, prefixes) = if arguments.module.is_empty() {
            (search(arguments)?, Vec::new())
        } else {
            load_modules(arguments, &site)?
        };
        let mut stack = Stack::searching(search);
        for (position, path) in arguments.paths.iter().chain(&prefixes).enumerate() {
            let known = stack.files.len();
            engine.survey(path, position, &knowledge, &mut stack)?;
            if stack.files.len() == known && path.is_file() && !import::is_container(path)? {
                return Err(super::inspect::not_a_binary(path));
            } else if stack.files.len() == known {
                engine.reporter.note(&format!("{} holds no binary", path.display()));
            }
        }
        let nodes: Vec<_> = columns.iter().map(|column| column.node.clone()).collect();
        Ok(check::run(
            stack,
            &nodes,
            &Settings { knowledge: &knowledge, waivers: &site.waivers, is_complete: arguments.complete },
        ))
    })?;
    let table = Table { columns, rows };
    if let Some(path) = &arguments.html {
        scratch::write_whole(&std::path::absolute(path)?, table.html().as_bytes())?;
    }
    if shared.json {
        setup::print_json(&table.json())
    } else {
        setup::print_report(&table.text((!arguments.verbose).then_some(MOST_NOTES)))
    }?;
    table.outcome()
}

/// Gives the modules' search path, and the directories that they put on it or on `PATH`.
fn load_modules(arguments: &Arguments, site: &Site) -> Result<(Search, Vec<PathBuf>)> {
    let tree = arguments.tree.as_ref().or(site.tree.as_ref()).map(|root| site.tree(Some(root))).transpose()?;
    let overlays = Overlays::named_root().map(|root| Overlays::read(Some(root))).transpose()?;
    let modules = Modules::of_site(tree.as_ref(), overlays.as_ref());
    let mut environment = modules.purged(std::env::var("HOME").map(|home| ("HOME".into(), home)).into_iter().collect());
    for name in &arguments.module {
        match std::path::absolute(name).ok().filter(|path| path.is_file()) {
            Some(file) => {
                let whole = PathBuf::from_iter(file.iter().skip(file.iter().count().saturating_sub(2)));
                modules.load_file(
                    &file,
                    whole.to_string_lossy().trim_end_matches(".lua"),
                    &mut environment,
                    &mut Vec::new(),
                )
            }
            None => modules.load(name, &mut environment),
        }
        .map_err(Error::in_input)?;
    }
    let searched: Vec<_> =
        ["LD_LIBRARY_PATH", "PATH", "PYTHONPATH"].iter().flat_map(|name| environment.list(name)).collect();
    let is_searched =
        |prefix: &PathBuf| prefix.is_dir() && searched.iter().any(|directory| Path::new(directory).starts_with(prefix));
    let prefixes = environment.directories().into_iter().filter(is_searched).collect();
    Ok((Search { library_path: environment.list("LD_LIBRARY_PATH"), is_exact: true }, prefixes))
}

/// Of the user's own `LD_LIBRARY_PATH`, only the directories inside the stack say anything about it.
fn search(arguments: &Arguments) -> Result<Search> {
    let real = |path: &Path| fs_err::canonicalize(path).ok();
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    if let Some(list) = &arguments.library_path {
        let directories = list.split(':').filter(|entry| !entry.is_empty()).map(std::path::absolute);
        return Ok(Search {
            library_path: directories.map(|path| path.map(text)).collect::<Result<_, _>>()?,
            is_exact: true,
        });
    }
    let tops: Vec<_> = arguments.paths.iter().filter_map(|path| real(path)).collect();
    let own = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inside = std::env::split_paths(&own)
        .filter_map(|path| real(&path))
        .filter(|path| tops.iter().any(|top| path.starts_with(top)));
    Ok(Search { library_path: inside.map(text).collect(), is_exact: false })
}

/// The nodes of `--node`, or else the site's classes.
pub fn columns(given: &[String], site: &Site) -> Result<Vec<Column>> {
    match given {
        [] => Ok(site.nodes().into_iter().map(Column::named).collect()),
        given => given.iter().map(|text| column(text, site)).collect(),
    }
}

fn column(text: &str, site: &Site) -> Result<Column> {
    let refuse = |problem: &str| {
        let classes: Vec<_> = site.nodes().into_iter().map(|node| node.name).collect();
        let known = if classes.is_empty() { String::new() } else { format!(", or name one of {}", classes.join(", ")) };
        bad_input!("--node {text}: {problem}")
            .help(format!("describe it as in sm=80+90,driver=535.104.05,glibc=2.28{known}"))
    };
    if !text.contains('=') {
        let class = site.nodes().into_iter().find(|node| node.name == text);
        return class.map(Column::named).ok_or_else(|| refuse("the site file has no such class"));
    }
    let mut table = toml::Table::new();
    for item in text.split(',').filter(|item| !item.trim().is_empty()) {
        let (key, value) = item.split_once('=').ok_or_else(|| refuse(&format!("`{item}` is not KEY=VALUE")))?;
        let (key, value) = (key.trim().to_ascii_lowercase().replace('_', "-"), value.trim());
        let is_list = ["sm", "gpus", "driver-libraries"].contains(&key.as_str());
        let value = if is_list { Vec::from_iter(value.split('+')).into() } else { value.into() };
        if table.insert(key.clone(), value).is_some() {
            return Err(refuse(&format!("{key} is given twice")));
        }
    }
    let name = table.remove("name").and_then(|name| Some(name.as_str()?.to_owned()));
    let node: Node = table.try_into().map_err(|error| refuse(error.message().trim()))?;
    Ok(Column { heading: name.clone().unwrap_or(text.into()), node: Node { name: name.unwrap_or_default(), ..node } })
}
