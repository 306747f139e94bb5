//! Runs a modulefile for the changes that it asks for: Tcl in the host's tclsh, and Lua in the process.

use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;

use hoist_model::{Result, failed};
use mlua::{HookTriggers, Lua, LuaOptions, StdLib};

use super::environment::{Change, Environment};

const MOST_LUA_INSTRUCTIONS: u32 = 100_000_000;

/// Unless `is_trusted`, the file can look at others but can change nothing and run nothing.
pub fn tcl(text: &str, path: &Path, name: &str, environment: &Environment, is_trusted: bool) -> Result<Vec<Change>> {
    let script = hoist_engine::scratch::Scratch::new(&std::env::temp_dir(), "tcl");
    fs_err::File::create_new(script.path())?.write_all(include_bytes!("../../data/block/evaluate.tcl"))?;
    let beside_pmodules = std::env::var_os("PMODULES_HOME").map(|home| Path::new(&home).join("libexec/tclsh"));
    let search = std::env::var_os("PATH").unwrap_or_default();
    let mut programs = std::env::split_paths(&search)
        .flat_map(|directory| ["tclsh", "tclsh8.6", "tclsh9.0"].map(|name| directory.join(name)))
        .chain(beside_pmodules);
    let program = programs
        .find(|path| path.is_file())
        .ok_or_else(|| failed!("{} is Tcl, and there is no tclsh here", path.display()).help("install Tcl"))?;
    let mut command = Command::new(program);
    // What other modules set must not act on tclsh itself.
    let variables = environment
        .variables
        .iter()
        .filter(|pair| !pair.0.is_empty())
        .map(|(name, value)| (format!("HOIST_{name}"), value));
    command
        .arg(script.path())
        .arg(path)
        .args([name, if is_trusted { "1" } else { "0" }])
        .env_clear()
        .env("LANG", "C.UTF-8")
        .envs(variables);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().map_or(Ok(()), |mut pipe| pipe.write_all(text.as_bytes()))?;
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let problem = failed!("cannot load {}: {}", path.display(), String::from_utf8_lossy(&output.stderr).trim());
        return Err(if is_trusted {
            problem
        } else {
            problem.help("a modulefile may run programs only with --no-sandbox")
        });
    }
    let words: Vec<_> = String::from_utf8_lossy(&output.stdout).split('\0').map(String::from).collect();
    Ok(words
        .as_chunks()
        .0
        .iter()
        .cloned()
        .map(|[action, name, value, delimiter]| Change { action, name, value, delimiter })
        .collect())
}

pub fn lua(text: &str, path: &Path, name: &str, environment: &Environment) -> Result<Vec<Change>> {
    let changes = Rc::new(RefCell::new(Vec::<Change>::new()));
    let run = || {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::default())?;
        lua.set_memory_limit(256 << 20)?;
        lua.set_hook(HookTriggers::new().every_nth_instruction(MOST_LUA_INSTRUCTIONS), |_, _| {
            Err(mlua::Error::runtime("it does not end"))
        })?;
        let (host, sink) = (lua.create_table()?, changes.clone());
        host.set("environment", environment.variables.clone())?;
        host.set("path", path.to_string_lossy())?;
        host.set("name", name)?;
        host.set("is_directory", lua.create_function(|_, path: String| Ok(Path::new(&path).is_dir()))?)?;
        host.set("is_file", lua.create_function(|_, path: String| Ok(Path::new(&path).is_file()))?)?;
        let emit = move |_: &Lua, (action, name, value, delimiter)| {
            sink.borrow_mut().push(Change { action, name, value, delimiter });
            Ok(())
        };
        host.set("emit", lua.create_function(emit)?)?;
        lua.load(include_str!("../../data/block/evaluate.lua")).call::<()>(host)?;
        lua.load(text).set_name(format!("@{}", path.display())).set_mode(mlua::chunk::ChunkMode::Text).exec()
    };
    let (outcome, changes) = (run(), changes.take());
    match outcome {
        Err(error) if changes.last().is_none_or(|last| last.action != "load") => {
            Err(failed!("cannot load {}: {}", path.display(), error.to_string().lines().next().unwrap_or_default()))
        }
        _ => Ok(changes),
    }
}
