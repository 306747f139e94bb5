//! The few functions in Rust on which the Lua API is built.

use std::os::unix::fs::MetadataExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hoist_model::{Result, compare_versions};
use mlua::{BString, FromLuaMulti, IntoLuaMulti, Lua, Table};

use crate::macros::{join_arguments, split_arguments};
use crate::{Access, Macros, glob};

struct Builder<'a> {
    lua: &'a Lua,
    macros: &'a Macros,
    table: Table,
}

impl Builder<'_> {
    fn add<A: FromLuaMulti + 'static, R: IntoLuaMulti + 'static>(
        &self,
        name: &str,
        run: fn(&Macros, A) -> Result<R>,
    ) -> mlua::Result<()> {
        // The macro table owns the interpreter, so a strong handle here would keep both for ever.
        let context = self.macros.downgrade();
        let function = move |_: &Lua, arguments| {
            let macros = context.upgrade().map(Macros).ok_or(mlua::Error::CallbackDestructed)?;
            run(&macros, arguments).map_err(mlua::Error::external)
        };
        self.table.set(name, self.lua.create_function(function)?)
    }
}

pub fn table(lua: &Lua, macros: &Macros) -> mlua::Result<Table> {
    let host = Builder { lua, macros, table: lua.create_table()? };
    host.add("expand", |macros, text: String| macros.expand(&text))?;
    host.add("define", |macros, text: String| macros.define(&text))?;
    host.add("undefine", |macros, name: String| {
        macros.undefine(&name);
        Ok(())
    })?;
    host.add("isdefined", |macros, name: String| {
        Ok((macros.is_defined(&name) || macros.automatic(&name).is_some(), macros.takes_arguments(&name)))
    })?;
    host.add("call", |macros, (name, arguments): (String, Vec<String>)| macros.call(&name, &arguments))?;
    host.add("splitargs", |_, text: String| Ok(split_arguments(&text)))?;
    host.add("unsplitargs", |_, arguments: Vec<String>| Ok(join_arguments(&arguments)))?;
    host.add("vercmp", |_, (left, right): (String, String)| Ok(compare_versions(&left, &right) as i32))?;
    host.add("b64encode", |_, bytes: BString| Ok(BASE64.encode(bytes)))?;
    host.add("b64decode", |_, text: String| {
        Ok(BASE64.decode(text.split_ascii_whitespace().collect::<String>()).ok().map(BString::from))
    })?;
    host.add("environment", |macros, ()| Ok(macros.0.host.environment()))?;
    host.add("setenv", |macros, (name, value): (String, Option<String>)| {
        macros.0.host.set_variable(&name, value.as_deref());
        Ok(0)
    })?;
    host.add("shell", |macros, (command, stdin): (String, BString)| {
        macros.0.host.shell(&command, &stdin).map(|output| (BString::from(output.stdout), output.status))
    })?;
    host.add("resolve", |macros, (path, writes): (String, bool)| {
        Ok(macros.resolve(&path, if writes { Access::Write } else { Access::Read }).ok())
    })?;
    host.add("stat", |macros, (path, follows): (String, bool)| Ok(stat(macros, &path, follows)))?;
    host.add("readlink", |macros, path: String| {
        Ok(macros.resolve(&path, Access::ReadLink).ok().and_then(|path| fs_err::read_link(path).ok()))
    })?;
    host.add("list", |macros, path: String| Ok(list(macros, &path)))?;
    host.add("glob", |macros, pattern: String| {
        let mut names = |directory: &str, _: &str, matches: &dyn Fn(&str) -> bool| {
            Ok(list(macros, directory).into_iter().flatten().filter(|name| matches(name)).collect())
        };
        let found =
            glob::candidates(&pattern, &mut names)?.into_iter().filter(|path| stat(macros, path, false).is_some());
        Ok(found.map(|path| path.trim_start_matches("./").to_owned()).collect::<Vec<_>>())
    })?;
    Ok(host.table)
}

fn list(macros: &Macros, path: &str) -> Option<Vec<String>> {
    let entries = fs_err::read_dir(macros.resolve(path, Access::Read).ok()?).ok()?;
    let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    Some(names)
}

fn stat(macros: &Macros, path: &str, follows: bool) -> Option<std::collections::HashMap<&'static str, i64>> {
    let file = if follows {
        fs_err::metadata(macros.resolve(path, Access::Read).ok()?)
    } else {
        fs_err::symlink_metadata(macros.resolve(path, Access::ReadLink).ok()?)
    }
    .ok()?;
    let fields = [
        ("_mode", file.mode().into()),
        ("ino", file.ino() as i64),
        ("dev", file.dev() as i64),
        ("nlink", file.nlink() as i64),
        ("uid", file.uid().into()),
        ("gid", file.gid().into()),
        ("size", file.size() as i64),
        ("atime", file.atime()),
        ("mtime", file.mtime()),
        ("ctime", file.ctime()),
    ];
    Some(fields.into())
}
