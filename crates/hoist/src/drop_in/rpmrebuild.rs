//! `hoist rpmrebuild`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::place::lay_out;
use hoist_engine::reissue::Original;
use hoist_formats::rpm;
use hoist_model::{Result, bad_input, failed};
use hoist_recipes::reissue::{self, SECTIONS, SpecText};
use hoist_recipes::spec::{Purpose, Setting};

use super::flags::{Common, MacroAction};
use super::outputs;
use crate::commands::repack::refuse_to_replace;
use crate::editing::{Draft, shell};
use crate::setup;

const HELP: &str = "Usage: rpmrebuild [OPTION...] INSTALLED-PACKAGE
       rpmrebuild [OPTION...] -p FILE

  -p, --package   -d, --directory DIR   -r, --release N   -s, --spec-only FILE   -D, --define 'MACRO TEXT'
  -e, --edit-spec   --edit-SECTION   -f, --filter COMMAND   --change-spec-SECTION COMMAND
  -m, --modify, --change-files COMMAND   -b, --batch   -n, --notest-install   -v   -w   -V   -h

  SECTION: whole, ";

/// `None` stands for the whole spec.
type Section = Option<usize>;

enum Change {
    Filter(Section, String),
    Edit(Section),
}

#[derive(Default)]
struct Flags {
    is_file: bool,
    directory: Option<PathBuf>,
    release: Option<String>,
    spec_only: Option<PathBuf>,
    definitions: Vec<Setting>,
    changes: Vec<Change>,
    file_commands: Vec<String>,
    operands: Vec<String>,
}

impl Flags {
    /// `None` if they only asked for help.
    fn parse(words: &[String]) -> Result<Option<Self>> {
        let (mut flags, mut words) = (Self::default(), Vec::from_iter(words.iter().rev().cloned()));
        while let Some(word) = words.pop() {
            let (flag, attached) = match (word.split_once('='), word.split_at_checked(2)) {
                (Some((flag, value)), _) if word.starts_with("--") => (flag, Some(value)),
                (_, Some((flag, rest))) if flag.starts_with('-') && flag != "--" && !rest.is_empty() => {
                    (flag, Some(rest))
                }
                _ => (word.as_str(), None),
            };
            let mut attached = attached.map(String::from);
            let mut value =
                || attached.take().or_else(|| words.pop()).ok_or_else(|| bad_input!("{flag} needs a value"));
            let section = |start: &str| match flag.strip_prefix(start)? {
                "whole" | "spec" => Some(None),
                name => SECTIONS.iter().position(|&section| section == name).map(Some),
            };
            match flag {
                "-p" | "--package" => flags.is_file = true,
                "-d" | "--directory" => flags.directory = Some(value()?.into()),
                "-r" | "--release" => flags.release = Some(value()?),
                "-s" | "--spec-only" => flags.spec_only = Some(value()?.into()),
                "-D" | "--define" => flags.definitions.push(Setting::Define(value()?)),
                "-m" | "--modify" | "--change-files" => flags.file_commands.push(value()?),
                "-f" | "--filter" => flags.changes.push(Change::Filter(None, value()?)),
                "-e" => flags.changes.push(Change::Edit(None)),
                // hoist never asks, never tries an installation, and always warns.
                "-b" | "--batch" | "-n" | "--notest-install" | "-v" | "--verbose" | "-w" | "--warning" => {}
                "-V" | "--version" => {
                    return setup::print(concat!("2.18 (hoist ", env!("CARGO_PKG_VERSION"), ")\n")).map(|()| None);
                }
                "-h" | "--help" | "--help-plugins" => {
                    return setup::print(&format!("{HELP}{}\n", SECTIONS.join(", "))).map(|()| None);
                }
                "--" => flags.operands.extend(words.drain(..).rev()),
                _ if let Some(section) = section("--change-spec-") => {
                    flags.changes.push(Change::Filter(section, value()?))
                }
                _ if let Some(section) = section("--edit-") => flags.changes.push(Change::Edit(section)),
                _ if !flag.starts_with('-') => flags.operands.push(word.clone()),
                _ => {
                    return Err(bad_input!("{flag}: unknown or unsupported option")
                        .help("--help lists those that hoist supports"));
                }
            }
            match attached {
                Some(_) if flag.starts_with("--") => return Err(bad_input!("{flag} takes no value")),
                more => words.extend(more.map(|letters| format!("-{letters}"))),
            }
        }
        Ok(Some(flags))
    }

    /// As in rpmrebuild, changes to single sections come before those to the whole.
    fn change(&self, draft: &Draft, mut text: SpecText) -> Result<String> {
        if let Some(release) = &self.release {
            if release.contains(char::is_whitespace) {
                return Err(bad_input!("a release is one word, not `{release}`"));
            }
            let line = |line: &str| {
                if line.starts_with("Release:") { format!("Release:        {release}\n") } else { line.into() }
            };
            text.0[0] = text.0[0].split_inclusive('\n').map(line).collect();
        }
        let apply = |text: &mut String, wanted: Section| {
            for change in &self.changes {
                // Its filters expect a section to start with its header.
                let (gap, body) = text.split_at(usize::from(text.starts_with('\n')));
                *text = match change {
                    Change::Filter(section, command) if *section == wanted => {
                        format!("{gap}{}", draft.filter(command, body)?)
                    }
                    Change::Edit(section) if *section == wanted => format!("{gap}{}", draft.edit(body)?),
                    _ => continue,
                };
            }
            Ok::<_, hoist_model::Error>(())
        };
        text.0.iter_mut().enumerate().try_for_each(|(index, section)| apply(section, Some(index)))?;
        let mut whole = text.0.concat();
        apply(&mut whole, None).map(|()| whole)
    }
}

pub fn run(words: &[String]) -> Result<u8> {
    let Some(flags) = Flags::parse(words)? else { return Ok(0) };
    let [operand] = flags.operands.as_slice() else {
        return Err(bad_input!("give one package").help("--help lists the options"));
    };
    let common = Common {
        macro_actions: flags.definitions.iter().cloned().map(MacroAction::Set).collect(),
        ..Common::default()
    };
    let engine = common.engine()?;
    setup::while_building(&engine, || {
        let original = match flags.is_file {
            true => engine.open_rpm(operand.as_ref())?,
            false => engine.open_installed(operand, "/".as_ref()).map_err(|error| error.note("for a file, pass -p"))?,
        };
        let draft = Draft::new(&engine, &original.package)?;
        let base = SpecText::of(&original.package)?;
        let edited = flags.change(&draft, base.clone())?;
        let file = flags.is_file.then(|| setup::existing(operand.as_ref())).transpose()?;
        match &flags.spec_only {
            Some(path) => write_spec(
                path,
                &SpecText::standalone(&edited, file.as_deref(), original.compression()),
                file.as_slice(),
            )?,
            None => rebuild(&engine, &common, &flags, &original, &draft, [&base.0.concat(), &edited])?,
        }
        draft.discard();
        Ok(0)
    })
}

fn write_spec(path: &Path, text: &str, inputs: &[PathBuf]) -> Result<()> {
    if path == Path::new("-") || path == Path::new("/dev/stdout") {
        return setup::print(text);
    }
    refuse_to_replace(path, inputs)?;
    fs_err::write(path, text)?;
    setup::print(&format!("specfile: {}\n", path.display()))
}

fn rebuild(
    engine: &Arc<Engine>,
    common: &Common,
    flags: &Flags,
    original: &Original,
    draft: &Draft,
    texts: [&str; 2],
) -> Result<()> {
    let macros = common.requests(None).remove(0).configure(engine, Path::new(""), Purpose::Query)?.macros;
    let scratch = engine.cache.scratch("root");
    let root = Some(scratch.path()).filter(|_| !flags.file_commands.is_empty());
    if let Some(root) = root {
        engine.unpack_rpm(original)?;
        fs_err::create_dir_all(root)?;
        lay_out(&original.package.tree, root, &Default::default())?;
        for command in &flags.file_commands {
            let status = shell(command, root).env("RPM_BUILD_ROOT", root).status()?;
            status.success().then_some(()).ok_or_else(|| failed!("the command `{command}` failed: {status}"))?;
        }
    }
    let mut settings = Vec::from_iter(
        macros.is_defined("dist").then(|| macros.value("dist")).transpose()?.map(|dist| Setting::Literal("dist", dist)),
    );
    settings.extend(flags.definitions.iter().cloned());
    let mut package = original.package.clone();
    draft.apply(&mut package, texts, &settings, root)?;
    root.map_or(Ok(()), |root| reissue::take_contents(&mut package, root))?;
    reissue::settle(&original.package, &mut package)?;

    // The host's usual payload is no reason to compress again, but another codec on the command line is.
    let is_asked = flags
        .definitions
        .iter()
        .any(|setting| matches!(setting, Setting::Define(text) if text.contains("_binary_payload")));
    let asked = is_asked.then(|| outputs::payload_setting(&macros, "binary")).transpose()?.flatten();
    let compression =
        asked.filter(|asked| asked.codec != original.compression().codec || package.tree != original.package.tree);
    let top = flags.directory.clone().map_or_else(|| macros.value("_rpmdir").map(PathBuf::from), Ok)?;
    let directory = std::path::absolute(top)?.join(&package.arch);
    let path = directory.join(rpm::file_name(&package));
    refuse_to_replace(&path, &Vec::from_iter(original.reader.as_ref().map(|reader| reader.path.clone())))?;
    engine.stage_reissue(original, &package, &directory, compression)?.publish(&path)?;
    setup::print(&format!("result: {}\n", path.display()))
}
