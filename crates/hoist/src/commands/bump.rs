//! `hoist bump`

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use hoist_engine::{Engine, fetch};
use hoist_model::{ErrorKind, Result, bad_input, failed};
use hoist_recipes::Distributions;
use hoist_recipes::bump::{self, Added, Bump, Options};
use hoist_recipes::spec::canonical_arch;
use serde_json::json;

use super::{diff, input};
use crate::cli::{Reading, Shared};
use crate::console::{Console, Style};
use crate::site::Site;
use crate::{diagnostics, setup};

#[derive(Args)]
#[command(override_usage = "hoist bump [OPTIONS] RECIPE [VERSION]\n       hoist bump --check [OPTIONS] RECIPE...")]
pub struct Arguments {
    /// A spec, a package.py or a block, then the version [default: all newer ones]. With --check, recipes or directories of them
    #[arg(required = true, value_name = "RECIPE")]
    words: Vec<String>,
    /// A pip index, an NVIDIA manifest, a GitHub repository, a directory or a list of URLs [default: where the recipe's URLs point]
    #[arg(long, value_name = "LISTING")]
    from: Vec<String>,
    /// Clone this version [default: the nearest older one]
    #[arg(long, value_name = "VERSION")]
    like: Option<String>,
    /// Add only these CPUs to a package.py
    #[arg(long, value_delimiter = ',')]
    arch: Vec<String>,
    /// Take pre-releases too
    #[arg(long)]
    pre: bool,
    /// Take yanked files too
    #[arg(long)]
    yanked: bool,
    /// Who signs a changelog entry [default: the site file's, else $RPM_PACKAGER, else git's user]
    #[arg(long, value_name = "'NAME <EMAIL>'")]
    maintainer: Option<String>,
    /// Read a spec with this distribution's macros
    #[arg(long = "for", value_name = "DISTRIBUTION")]
    distribution: Option<String>,
    /// Only list the recipes that are out of date
    #[arg(long, conflicts_with = "like")]
    check: bool,
    /// Print the diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Download nothing
    #[arg(long)]
    offline: bool,
    /// Accept a file that has changed since its first download
    #[arg(long)]
    accept_changed: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let site = Site::read(shared.site.as_deref())?;
    let (recipe, version) = match &arguments.words[..] {
        [recipe, version] if !arguments.check => (recipe, Some(version.clone())),
        [recipe, rest @ ..] if arguments.check || rest.is_empty() => (recipe, None),
        _ => return Err(bad_input!("bump takes one recipe and one version").help("to look at several, pass --check")),
    };
    let known = Distributions::with(site.distributions.clone())?;
    let distribution = arguments.distribution.as_ref().map_or(Ok(Distributions::upstream()), |name| known.get(name))?;
    let options = Options {
        version,
        from: arguments.from.clone(),
        like: arguments.like.clone(),
        cpus: arguments.arch.iter().map(|arch| canonical_arch(arch).map(String::from)).collect::<Result<_>>()?,
        takes_prereleases: arguments.pre,
        takes_yanked: arguments.yanked,
        sources: arguments.reading.sources.clone(),
        packager: arguments.maintainer.clone().or(site.maintainer.clone()),
        request: input::request(&arguments.reading, &known, &distribution, None)?,
    };
    let console = Console::new(if shared.quiet { Style::Quiet } else { Style::Progress });
    let policy = fetch::Policy {
        offline: arguments.offline,
        record: Some(setup::checksum_record()?),
        accept_changed: arguments.accept_changed,
        ..Default::default()
    };
    let engine = setup::engine(shared, &arguments.reading.confining, &site, None, policy, console.reporter())?;
    if arguments.check {
        return setup::while_reading(&engine, || check(&engine, &arguments.words, &options, shared));
    }
    let outcome = setup::while_building(&engine, || {
        let mut outcome = Bump::open(&engine, recipe.as_ref(), &options)?.prepare()?;
        outcome.advice.extend(compare_files(&engine, &outcome.added, &site));
        hoist_model::check_interrupt()?;
        bump::write_all(if arguments.dry_run { &[] } else { &outcome.changes }).map(|()| outcome)
    })?;
    let diff = diagnostics::without_secrets(&String::from_iter(outcome.changes.iter().map(bump::Change::diff)));
    if shared.json {
        let files = Vec::from_iter(outcome.changes.iter().map(bump::Change::path));
        return setup::print_json(
            &json!({"added": outcome.added, "files": files, "diff": diff, "advice": outcome.advice, "written": !arguments.dry_run}),
        );
    }
    setup::print(&diff)?;
    let mut versions = Vec::from_iter(outcome.added.iter().map(|added| added.version.as_str()));
    versions.dedup();
    engine.reporter.note(&match (&versions[..], arguments.dry_run) {
        ([], _) => format!("{recipe} is up to date"),
        (_, true) => format!("would add {}", versions.join(", ")),
        (_, false) => format!("added {}", versions.join(", ")),
    });
    outcome
        .advice
        .iter()
        .for_each(|line| eprintln!("look at: {}", setup::printable(&diagnostics::without_secrets(line))));
    Ok(())
}

/// What `hoist diff` finds that a recipe may have to follow, for one CPU of each version.
fn compare_files(engine: &Engine, added: &[Added], site: &Site) -> Vec<String> {
    let mut at_hand = Vec::from_iter(added.iter().filter_map(|added| Some((added, added.files.as_ref()?))));
    at_hand.dedup_by_key(|pair| &pair.0.version);
    let compare = |(Added { version, like, .. }, [old, new]): (&Added, &[PathBuf; 2])| match diff::what_matters(
        engine,
        old,
        new,
        &site.knowledge(),
    ) {
        Ok(lines) => lines.into_iter().map(|line| format!("from {like} to {version}, {line}")).collect(),
        Err(error) => vec![format!("the files of {like} and {version} were not compared: {}", error.message)],
    };
    at_hand.into_iter().flat_map(compare).collect()
}

fn recipes_under(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() || bump::recipe_file(path).is_some() {
        return vec![path.into()];
    }
    let is_recipe = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ending == "spec") || path.is_dir() && bump::recipe_file(path).is_some()
    };
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    walkdir::WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
        .flatten()
        .map(|entry| entry.into_path())
        .filter(is_recipe)
        .collect()
}

fn check(engine: &Arc<Engine>, given: &[String], options: &Options, shared: &Shared) -> Result<()> {
    let recipes = Vec::from_iter(given.iter().flat_map(|path| recipes_under(path.as_ref())));
    if recipes.is_empty() {
        return Err(bad_input!("there is no recipe in {}", given.join(" or "))
            .help("give specs, blocks, package.py files or directories of them"));
    }
    let results = fetch::in_parallel(&recipes, |path| Bump::open(engine, path, options)?.check());
    hoist_model::check_interrupt()?;
    let describe = |(path, result): (&PathBuf, &Result<(String, Vec<String>)>)| match result {
        Ok((current, newer)) => {
            let status = if newer.is_empty() { "current" } else { "outdated" };
            json!({"recipe": path, "status": status, "current": current, "latest": newer.last().unwrap_or(current), "newer": newer})
        }
        Err(error) => {
            json!({"recipe": path, "status": "error", "error": diagnostics::without_secrets(&error.to_string())})
        }
    };
    let rows = Vec::from_iter(recipes.iter().zip(&results).map(describe));
    if shared.json {
        setup::print_json(&json!({"recipes": rows}))?;
    } else {
        let keys = ["recipe", "current", "latest", "status"];
        let cells = rows.iter().map(|row| keys.map(|key| row[key].as_str().unwrap_or("?").to_owned()));
        let cells = Vec::from_iter([keys.map(str::to_uppercase)].into_iter().chain(cells));
        let ([one, two, three], mut text) =
            ([0, 1, 2].map(|column| cells.iter().map(|row| row[column].len()).max().unwrap_or(0)), String::new());
        for [recipe, current, latest, status] in &cells {
            let _ = writeln!(text, "{recipe:one$}  {current:two$}  {latest:three$}  {status}");
        }
        setup::print_report(&text)?;
    }
    let errors = Vec::from_iter(results.iter().filter_map(|result| result.as_ref().err()));
    errors.iter().for_each(|error| anstream::eprintln!("{}", diagnostics::render_error(error)));
    let outdated = results.iter().flatten().filter(|result| !result.1.is_empty()).count();
    let error =
        failed!("of {} recipes, {outdated} are out of date and {} could not be checked", recipes.len(), errors.len());
    match errors.iter().any(|error| error.kind == ErrorKind::BadInput) {
        true => Err(error.in_input()),
        false if outdated + errors.len() > 0 => Err(error),
        false => Ok(()),
    }
}
