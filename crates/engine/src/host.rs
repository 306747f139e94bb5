//! Asks this machine's own tools about it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

/// The error is what the program said, or `None` if it is not installed.
pub fn output(program: &str, arguments: &[&str]) -> Result<String, Option<String>> {
    let output =
        Command::new(program).args(arguments).env("LC_ALL", "C").stdin(Stdio::null()).output().map_err(|_| None)?;
    let [said, complained] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if output.status.success() { Ok(said) } else { Err(Some(format!("{said} {complained}").trim().into())) }
}

/// The libraries in the loader's cache.
pub fn cached_libraries() -> Vec<PathBuf> {
    let cache = output("ldconfig", &["-p"]).or_else(|_| output("/sbin/ldconfig", &["-p"])).unwrap_or_default();
    cache.lines().filter_map(|line| Some(line.split_once(" => ")?.1.into())).collect()
}

/// The values of `ID` and `VERSION_ID` in the `os-release` under a root.
pub fn release(root: &std::path::Path) -> [String; 2] {
    let text = fs_err::read_to_string(root.join("etc/os-release")).unwrap_or_default();
    ["ID=", "VERSION_ID="].map(|key| {
        text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim_matches('"').to_owned()
    })
}
