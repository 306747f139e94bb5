//! `%{lua:...}`. The interpreter starts on first use, and reaches files and programs only through the [`Host`].
//!
//! [`Host`]: crate::Host

mod primitives;

use std::cell::Cell;
use std::rc::Rc;

use hoist_model::{Error, Result, bad_input, check_interrupt};
use mlua::{Function, HookTriggers, IntoLua, IntoLuaMulti, Lua, Table, Variadic, VmState};

use crate::{Macros, Source, SourceKind};

const MEMORY_LIMIT: usize = 512 << 20;
const INSTRUCTIONS_PER_CHECK: u32 = 1_000_000;
/// A few seconds of computing, in all.
const MOST_CHECKS: u32 = 1000;

pub struct Interpreter {
    /// The entry points that the prelude returns.
    entries: Table,
    lua: Lua,
}

impl Macros {
    pub(crate) fn lua(&self) -> Result<&Interpreter> {
        if let Some(interpreter) = self.0.lua.get() {
            return Ok(interpreter);
        }
        let interpreter = Interpreter::new(self).map_err(from_lua)?;
        self.0.sources.borrow().iter().try_for_each(|source| interpreter.add_source(source))?;
        Ok(self.0.lua.get_or_init(|| interpreter))
    }
}

impl Interpreter {
    fn new(macros: &Macros) -> mlua::Result<Self> {
        let lua = Lua::new();
        lua.set_memory_limit(MEMORY_LIMIT)?;
        let checks = Rc::new(Cell::new(0));
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK), move |_, _| {
            checks.set(checks.get() + 1);
            if checks.get() > MOST_CHECKS {
                return Err(mlua::Error::runtime("it ran for over a billion instructions; look for an endless loop"));
            }
            check_interrupt().map(|()| VmState::Continue).map_err(mlua::Error::external)
        })?;
        let host = primitives::table(&lua, macros)?;
        let entries =
            lua.load(include_str!("prelude.lua")).set_name("=hoist").call((host, include_str!("system.lua")))?;
        Ok(Self { entries, lua })
    }

    /// Runs a macro's code, and gives what it prints and returns.
    pub fn run(&self, macros: &Macros, code: &str) -> Result<String> {
        let (mut name, mut flags, mut operands) = ("<lua>".to_owned(), Vec::new(), Vec::new());
        if let Some(frame) = macros.0.frames.borrow().last() {
            name.clone_from(&frame.name);
            operands.clone_from(&frame.options.operands);
            flags
                .extend(frame.options.flags.iter().map(|(letter, value)| (*letter, value.clone().unwrap_or_default())));
        }
        self.enter("run", (code, name, self.lua.create_table_from(flags).map_err(from_lua)?, operands))
    }

    pub fn string_function(&self, function: &str, arguments: &[String]) -> Result<String> {
        self.enter("string_function", (function, arguments.iter().map(String::as_str).collect::<Variadic<_>>()))
    }

    /// Each argument is a number or, as `Err`, a text.
    pub fn call_function(
        &self,
        function: &str,
        arguments: impl Iterator<Item = Result<i32, String>>,
    ) -> Result<String> {
        let convert = |argument: Result<i32, String>| match argument {
            Ok(number) => number.into_lua(&self.lua),
            Err(text) => text.into_lua(&self.lua),
        };
        self.enter(
            "call_function",
            (function, arguments.map(convert).collect::<mlua::Result<Variadic<_>>>().map_err(from_lua)?),
        )
    }

    pub fn check_syntax(&self, code: &str, name: &str) -> Result<()> {
        self.enter("check_syntax", (code, name)).map(drop)
    }

    pub fn add_source(&self, source: &Source) -> Result<()> {
        self.enter("add_source", (source.kind == SourceKind::Patch, source.path.as_str(), source.number)).map(drop)
    }

    pub fn forget_sources(&self) -> Result<()> {
        self.enter("forget_sources", ()).map(drop)
    }

    fn enter(&self, entry: &str, arguments: impl IntoLuaMulti) -> Result<String> {
        let text =
            self.entries.get::<Function>(entry).and_then(|entry| entry.call::<Option<mlua::LuaString>>(arguments));
        Ok(text.map_err(from_lua)?.map(|text| text.to_string_lossy()).unwrap_or_default())
    }
}

/// An error of hoist's own passes through Lua unchanged.
fn from_lua(error: mlua::Error) -> Error {
    if let Some(own) = error.chain().find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    let text = error.to_string();
    let message = text.split("\nstack traceback:").next().unwrap_or_default();
    bad_input!("Lua failed: {}", message.trim_start_matches("runtime error: "))
}
