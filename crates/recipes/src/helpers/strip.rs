//! Strips what the build compiled.

use std::path::Path;
use std::process::Command;

use hoist_model::Result;

use super::{Compiled, compiled_files, execute_on, while_writable};

fn strip(files: &[&Compiled], program: &str, options: &[&str]) -> Result<()> {
    let paths: Vec<_> = files.iter().map(|file| file.paths[0].clone()).collect();
    let command = || {
        let mut command = Command::new(program);
        command.args(options);
        command
    };
    while_writable(&paths, || execute_on(&paths, command))
}

/// Removes debug sections and keeps the symbol table.
pub fn binaries(root: &Path, program: &str) -> Result<()> {
    let files = compiled_files(root)?;
    strip(
        &Vec::from_iter(files.iter().filter(|file| !file.is_archive && file.binary.has_symbol_table)),
        program,
        &["-g"],
    )
}

pub fn archives(root: &Path, program: &str) -> Result<()> {
    strip(&Vec::from_iter(compiled_files(root)?.iter().filter(|file| file.is_archive)), program, &["-g"])
}

/// Removes the compiler's notes from programs that have no symbols left.
pub fn comments(root: &Path, program: &str) -> Result<()> {
    let files = compiled_files(root)?;
    let stripped = files.iter().filter(|file| !file.is_archive && file.is_executable && !file.binary.has_symbol_table);
    let (with_loaded_note, others): (Vec<_>, Vec<_>) = stripped.partition(|file| file.binary.has_loaded_note);
    strip(&with_loaded_note, program, &["-R", ".comment"])?;
    strip(&others, program, &["-R", ".comment", "-R", ".note"])
}
