//! `hoist rpmspec`

use std::path::Path;

use hoist_formats::rpm::{self, QueryFormat, tag};
use hoist_model::{Package, Result, bad_input};
use hoist_recipes::spec::{Purpose, Recipe};

use super::flags;
use crate::setup;

const HELP: &str = "Usage: rpmspec -P|-q [OPTION...] SPEC...

  -P, --parse   -q, --query   --rpms   --builtrpms   --srpm   --qf, --queryformat FORMAT
  --provides   --requires   --recommends   --suggests   --supplements   --enhances   --conflicts   --obsoletes
  --buildrequires   --buildconflicts
";

/// rpm adds a trigger's script to the header only when it writes the package.
const ADDED_BY_BUILD: [tag::Tag; 11] = [
    tag::TRIGGERSCRIPTS,
    tag::TRIGGERSCRIPTPROG,
    tag::TRIGGERSCRIPTFLAGS,
    tag::FILETRIGGERSCRIPTS,
    tag::FILETRIGGERSCRIPTPROG,
    tag::FILETRIGGERSCRIPTFLAGS,
    tag::FILETRIGGERPRIORITIES,
    tag::TRANSFILETRIGGERSCRIPTS,
    tag::TRANSFILETRIGGERSCRIPTPROG,
    tag::TRANSFILETRIGGERSCRIPTFLAGS,
    tag::TRANSFILETRIGGERPRIORITIES,
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Declared,
    Built,
    Source,
}

pub fn run(words: &[String]) -> Result<u8> {
    let (mut prints_text, mut subject, mut format) = (None, Subject::Declared, None);
    let own = |flag: &str, value: flags::Value| {
        let listing = |name: &str| Some(format!("[%{{{}NEVRS}}\n]", name.trim_end_matches('s')));
        match flag {
            "-P" | "--parse" => prints_text = Some(true),
            "-q" | "--query" => prints_text = Some(false),
            "--rpms" => subject = Subject::Declared,
            "--builtrpms" => subject = Subject::Built,
            "--srpm" => subject = Subject::Source,
            "--qf" | "--queryformat" => format = Some(value()?),
            "--buildrequires" | "--buildconflicts" => {
                (subject, format) = (Subject::Source, listing(&flag["--build".len()..]))
            }
            "--provides" | "--requires" | "--recommends" | "--suggests" | "--supplements" | "--enhances"
            | "--conflicts" | "--obsoletes" => {
                format = listing(&flag[2..]);
            }
            _ => return Ok(false),
        }
        Ok(true)
    };
    let Some(common) = flags::parse(words, HELP, own)? else { return Ok(0) };
    let engine = common.engine()?;
    if common.evaluate(&engine)? && prints_text.is_none() {
        return Ok(0);
    }
    let prints_text = prints_text.filter(|_| !common.operands.is_empty());
    let prints_text =
        prints_text.ok_or_else(|| bad_input!("give -q or -P, and a spec").help("--help lists the options"))?;
    let format = QueryFormat::parse(format.as_deref().unwrap_or("%{NVR}%{ARCHSUFFIX}\n"))?;
    let request = common.requests(None).remove(0);
    let answer = |path: &String| {
        let recipe = Recipe::read(
            &engine,
            Path::new(path),
            &request,
            if prints_text { Purpose::Query } else { Purpose::Headers },
        )?;
        if prints_text {
            return Ok(recipe.spec.text);
        }
        let declared = recipe
            .spec
            .packages()?
            .into_iter()
            .filter(|declared| subject == Subject::Declared || declared.files.is_some());
        let packages = match subject {
            Subject::Source => vec![recipe.spec.source_package()?],
            _ => declared.map(|declared| declared.package).collect(),
        };
        packages.iter().map(|package| format.render(&header(package))).collect()
    };
    // As rpmspec does, go on after a bad spec, and count them in the status.
    let mut failures = 0u8;
    for path in &common.operands {
        match answer(path) {
            Ok(text) => setup::print(&text)?,
            Err(error) => {
                super::report(&error);
                failures = failures.saturating_add(1).min(254);
            }
        }
    }
    Ok(failures)
}

fn header(package: &Package) -> rpm::Header {
    let mut header = rpm::describe(package);
    ADDED_BY_BUILD.into_iter().for_each(|tag| header.remove(tag));
    header
}
