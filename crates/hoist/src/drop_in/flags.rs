//! The flags that rpm's tools share. They are not getopt's: `-ba` is one flag.

use hoist_model::{Result, bad_input};
use hoist_recipes::spec::Setting;

use crate::setup;

pub enum MacroAction {
    Set(Setting),
    Evaluate(String),
}

#[derive(Default)]
pub struct Common {
    pub operands: Vec<String>,
    pub macro_actions: Vec<MacroAction>,
    /// Architectures.
    pub targets: Vec<String>,
    pub is_quiet: bool,
}

const COMMON_HELP: &str = "  -D, --define 'MACRO TEXT'   --undefine MACRO   --load FILE   -E, --eval TEXT
  --with FEATURE   --without FEATURE   --nodebuginfo   --scm METHOD
  --target CPU[-VENDOR-OS],...   --dbpath DIR   --quiet   -v, --verbose   --version   --help
";

/// Gives a flag its value, from after its `=` or from the next word.
pub type Value<'a> = &'a mut dyn FnMut() -> Result<String>;

/// `own` takes the tool's own flags, and says whether it knew one. `None` if the flags only asked for help.
pub fn parse(words: &[String], help: &str, mut own: impl FnMut(&str, Value) -> Result<bool>) -> Result<Option<Common>> {
    let mut common = Common::default();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let (flag, mut attached) = match word.split_once('=') {
            _ if word.len() > 2 && (word.starts_with("-D") || word.starts_with("-E")) => (&word[..2], Some(&word[2..])),
            Some((flag, value)) if word.starts_with("--") => (flag, Some(value)),
            _ => (word.as_str(), None),
        };
        let mut value = || {
            attached
                .take()
                .or_else(|| words.next().map(String::as_str))
                .map(String::from)
                .ok_or_else(|| bad_input!("{flag} needs a value"))
        };
        let mut set = |setting| common.macro_actions.push(MacroAction::Set(setting));
        match flag {
            "--" => common.operands.extend(words.by_ref().cloned()),
            "-D" | "--define" => set(Setting::Define(value()?)),
            "--undefine" => set(Setting::Undefine(value()?)),
            "--load" => set(Setting::Load(value()?.into())),
            "--with" => set(Setting::Feature(value()?, true)),
            "--without" => set(Setting::Feature(value()?, false)),
            "--nodebuginfo" => set(Setting::Define("debug_package %{nil}".into())),
            "--scm" => set(Setting::Literal("__scm", value()?)),
            "--dbpath" => set(Setting::Literal("_dbpath", value()?)),
            "-E" | "--eval" => common.macro_actions.push(MacroAction::Evaluate(value()?)),
            "--target" => common
                .targets
                .extend(value()?.split(',').filter_map(|target| target.split('-').next()).map(String::from)),
            "--quiet" => common.is_quiet = true,
            "-v" | "-vv" | "--verbose" => common.is_quiet = false,
            "--version" => {
                return setup::print(concat!("RPM version 4.20.1 (hoist ", env!("CARGO_PKG_VERSION"), ")\n"))
                    .map(|()| None);
            }
            "-?" | "--help" | "--usage" => return setup::print(&format!("{help}{COMMON_HELP}")).map(|()| None),
            _ if !flag.starts_with('-') => common.operands.push(word.clone()),
            _ if own(flag, &mut value)? => {}
            _ => {
                return Err(
                    bad_input!("{flag}: unknown or unsupported option").help("--help lists those that hoist supports")
                );
            }
        }
        if attached.is_some() {
            return Err(bad_input!("{flag} takes no value"));
        }
    }
    Ok(Some(common))
}
