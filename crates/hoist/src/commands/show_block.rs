//! `hoist show` for a block.

use std::fmt::Write;

use hoist_engine::fetch::redact;
use hoist_model::{Reporter, Result};
use hoist_recipes::block::{Block, Build, Selection, Stage};
use serde_json::{Value, json};

use super::input::Input;
use crate::{diagnostics, setup};

pub fn run(input: &Input, selection: &Selection, reporter: &Reporter, is_json: bool) -> Result<()> {
    let block = Block::read(&input.path, None, None, reporter)?;
    let mut plan = block.plan(&input.versions, selection, reporter)?;
    let errors: Vec<_> =
        plan.errors.iter().map(|(version, error)| json!({"version": version, "error": error.to_string()})).collect();
    // A version in error leaves the others' plan good.
    let fatal = (plan.builds.is_empty() && plan.skipped.is_empty()).then(|| plan.errors.pop()).flatten();
    for (version, error) in plan.errors {
        anstream::eprintln!(
            "{}",
            diagnostics::render_error(&error.note(format!("this blocks only {}/{version}", block.name)))
        );
    }
    fatal.map_or(Ok(()), |(_, error)| Err(error))?;
    let described: Vec<_> = plan.builds.iter().map(|build| describe(build, &selection.cpu)).collect();
    if is_json {
        let (built, others): (Vec<_>, Vec<_>) = described.into_iter().partition(|build| build["action"] == "build");
        return setup::print_json(
            &json!({"packages": built, "not_built": others, "skipped": plan.skipped, "errors": errors}),
        );
    }
    let mut text = String::new();
    for (build, described) in plan.builds.iter().zip(&described) {
        let _ = writeln!(text, "{}: {}", build.title(), described["action"].as_str().unwrap_or_default());
        for key in [
            "relstage",
            "prefix",
            "use_overlays",
            "loads",
            "runtime_deps",
            "sources",
            "patches",
            "configure_args",
            "sub_packages",
        ] {
            let values = described[key].as_array().map_or(std::slice::from_ref(&described[key]), Vec::as_slice);
            for (index, value) in values.iter().filter_map(Value::as_str).enumerate() {
                let _ = writeln!(text, "  {:<15} {value}", if index == 0 { key } else { "" });
            }
        }
        text.push('\n');
    }
    for skipped in &plan.skipped {
        let _ = writeln!(
            text,
            "{}/{} (line {}): skipped, since {}",
            block.name, skipped.version, skipped.line, skipped.reason
        );
    }
    setup::print_report(&format!("{}\n", text.trim_end()))
}

fn describe(build: &Build, cpu: &str) -> Value {
    let config = &build.config;
    let files = config.urls.iter().filter_map(|source| build.file_of(source, &|_| None));
    let patches =
        config.urls.iter().map(|source| &source.patch_file).filter(|name| !name.is_empty()).chain(&config.patch_files);
    json!({
        "name": build.name,
        "version": build.version,
        "suffix": config.suffix,
        "module": build.module(),
        "arch": cpu,
        "action": match config.relstage {
            Stage::Removed => "remove",
            Stage::Deprecated => "keep, but do not build",
            _ => "build",
        },
        "relstage": config.relstage,
        "group": config.group,
        "overlay": config.overlay,
        "use_overlays": config.use_overlays,
        "prefix": format!("{}/{}", config.overlay, build.prefix_path()),
        "hierarchy": build.hierarchy,
        "loads": Vec::from_iter(build.dependencies().into_iter().map(|pair| pair.0)),
        "runtime_deps": build.runtime_dependencies(),
        "sources": Vec::from_iter(files.map(|file| if file.url.is_empty() { file.name } else { redact(&file.url) })),
        "patches": Vec::from_iter(patches),
        "configure_args": config.configure_args,
        "sub_packages": Vec::from_iter(config.sub_packages.iter().map(|sub| format!("{}/{}", sub.name, sub.version))),
    })
}
