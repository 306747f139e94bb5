//! `hoist probe`

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Args;
use hoist_engine::host::{cached_libraries, output};
use hoist_gpu::knowledge::Knowledge;
use hoist_gpu::node::Node;
use hoist_gpu::release::{Dotted, Release, Written};
use hoist_gpu::{cpu, elf, glibc};
use hoist_model::{Binary, Reporter, Result, failed};

use crate::cli::Shared;
use crate::console::{Console, Style};
use crate::setup;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// The class's name [default: this machine's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let reporter = Console::new(if shared.quiet { Style::Quiet } else { Style::Lines }).reporter();
    let (system, libraries) = (rustix::system::uname(), libraries());
    let cpu = cpu::family(&system.machine().to_string_lossy()).to_owned();
    let load = |name: &str| {
        let read =
            |path: &PathBuf| Some((path.to_string_lossy().into_owned(), elf::read(fs_err::File::open(path).ok()?)?));
        libraries.get(name)?.iter().filter_map(read).find(|(_, binary): &(_, Binary)| binary.cpu == Some(&cpu))
    };
    let knowledge: Knowledge = Site::read(shared.site.as_deref())?.knowledge();
    let is_the_drivers = |name: &&String| {
        knowledge.driver.includes(name)
            && load(name).is_some_and(|(path, binary)| !knowledge.driver.is_stub(&path, &binary))
    };
    let mut node = Node {
        page_size: Some(rustix::param::page_size() as u64),
        glibc: output("getconf", &["GNU_LIBC_VERSION"]).ok().and_then(|line| dotted(line.split(' ').nth(1)?)),
        glibcxx: load("libstdc++.so.6")
            .and_then(|(_, binary)| dotted(glibc::newest_glibcxx(binary.defined_versions.iter().map(|pair| &pair.1))?)),
        driver: fs_err::read_to_string("/sys/module/nvidia/version").ok().and_then(|text| dotted(&text)),
        ..Node::default()
    };
    add_gpus(&mut node, &reporter);
    // Files whose names end in the driver's version are never asked for by those names.
    let is_asked_for = |name: &&String| name.matches('.').count() <= 2;
    let names: Vec<_> = libraries.keys().filter(is_asked_for).filter(is_the_drivers).cloned().collect();
    node.driver_libraries = (!names.is_empty()).then_some(names);
    node.cpu = Some(cpu.clone());

    let host = system.nodename().to_string_lossy();
    let name = arguments.name.as_deref().or(host.split('.').next()).unwrap_or("node");
    let site = BTreeMap::from([("nodes", BTreeMap::from([(name, node)]))]);
    if shared.json {
        return setup::print_json(&site);
    }
    // The empty line keeps it apart from the last line of a file that it is added to.
    setup::print(&format!("\n{}", toml::to_string(&site).map_err(|error| failed!("{error}"))?))
}

fn dotted(text: &str) -> Option<Dotted> {
    Written::Text(text.into()).try_into().ok()
}

/// Each name that the loader knows here, with its files.
fn libraries() -> BTreeMap<String, Vec<PathBuf>> {
    let own = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = std::env::split_paths(&own).flat_map(fs_err::read_dir).flatten().flatten().map(|entry| entry.path());
    let mut all = BTreeMap::<String, Vec<PathBuf>>::new();
    for path in searched.chain(cached_libraries()) {
        all.entry(path.file_name().unwrap_or_default().to_string_lossy().into()).or_default().push(path);
    }
    all
}

fn add_gpus(node: &mut Node, reporter: &Reporter) {
    let query = |fields| output("nvidia-smi", &[&format!("--query-gpu={fields}"), "--format=csv,noheader"]);
    // An old driver refuses the whole query if it does not know one field.
    let listing = match query("name,driver_version,compute_cap").or_else(|_| query("name,driver_version")) {
        Ok(listing) => listing,
        Err(None) => return reporter.note("there is no nvidia-smi here, so the class names no GPU"),
        Err(Some(complaint)) => {
            return reporter.warn(&failed!("nvidia-smi failed, so the class names no GPU").note(complaint));
        }
    };
    let rows: Vec<Vec<_>> = listing.lines().map(|line| line.split(',').map(str::trim).collect()).collect();
    let column = |index: usize| rows.iter().filter_map(move |row| row.get(index).copied());
    node.gpus = BTreeSet::from_iter(column(0)).into_iter().map(String::from).collect();
    node.driver = column(1).find_map(dotted).or(node.driver.take());
    let sm = |text: &str| text.parse().ok().and_then(|Release { major, minor }| Some(major * 10 + minor?));
    node.sm = BTreeSet::from_iter(column(2).filter_map(sm)).into_iter().collect();
    if node.sm.is_empty() {
        reporter.warn(
            &failed!("nvidia-smi does not give the GPUs' compute capability").help("add `sm` to the class by hand"),
        );
    }
    let banner = output("nvidia-smi", &[]).unwrap_or_default();
    let stated = ["CUDA Version:", "CUDA UMD Version:"].iter().find_map(|label| banner.split_once(label));
    node.cuda = stated.and_then(|(_, rest)| Release::leading(rest.trim_start().as_bytes()));
}
