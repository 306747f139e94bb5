//! A private directory in which to run hoist and the tools that judge it.

pub mod compare;
pub mod cuobjdump;
mod judges;

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const HOIST: &str = env!("CARGO_BIN_EXE_hoist");
pub const PREAMBLE: &str = "Name: demo\nVersion: 1\nRelease: 1%{?dist}\nSummary: s\nLicense: MIT\n";

pub fn project(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Where `tests/install-tools` put the judges.
pub fn tools() -> String {
    std::env::var("HOIST_TOOLS").expect("run the tests with tests/run, which installs what they need")
}

/// One of the two releases of rpm that judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rpm {
    /// Debian's.
    Old,
    /// 4.20.1, from conda-forge.
    New,
}

impl Rpm {
    pub fn prefix(self) -> String {
        match self {
            Self::Old => "/usr".into(),
            Self::New => tools(),
        }
    }

    pub fn tool(self, name: &str) -> String {
        format!("{}/bin/{name}", self.prefix())
    }
}

pub struct Scene(tempfile::TempDir);

impl Scene {
    pub fn new() -> Self {
        let scene = Self(tempfile::Builder::new().prefix("hoist-test").tempdir().unwrap());
        fs_err::create_dir(scene.path("home")).unwrap();
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name).components().collect()
    }

    /// The same, as text to put in a command or a spec.
    pub fn at(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(&path, &bytes).unwrap();
        if bytes.as_ref().starts_with(b"#!") {
            fs_err::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs_err::read(self.0.path().join(name)).unwrap()
    }

    /// Writes `demo.spec`. `tags` go on line 6 and after, and `sections` follow the description.
    pub fn spec(&self, tags: &str, sections: &str) {
        self.write("demo.spec", format!("{PREAMBLE}{tags}\n%description\nd\n{sections}\n"));
    }

    /// Writes the block `blocks/Group/NAME`. `config` is what stands under its name, from line 3 on.
    pub fn block(&self, name: &str, config: &str, script: &str) -> String {
        let (directory, config) = (format!("blocks/Group/{name}"), config.replace('\n', "\n  "));
        self.write(&format!("{directory}/files/config.yaml"), format!("format: 1\n{name}:\n  {config}\n"));
        self.write(&format!("{directory}/build"), format!("#!/usr/bin/env modbuild\n{script}\n"));
        self.write(
            &format!("{directory}/modulefile"),
            "#%Module1.0\nmodule-whatis \"A test\"\nmodule-help \"Words\"\n",
        );
        directory
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.0.path()).env_clear().stdin(std::process::Stdio::null());
        command.env("PATH", "/usr/bin:/bin:/usr/sbin").env("LANG", "C.UTF-8").env("HOME", self.path("home"));
        command.env("HOIST_CACHE", self.path("cache")).env("HOIST", HOIST).env("TOOLS", tools());
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(program, arguments))
    }

    pub fn hoist(&self, arguments: &[&str]) -> Ran {
        self.run(HOIST, arguments)
    }

    /// Runs a command line that has no quotes.
    pub fn line(&self, words: &str) -> Ran {
        self.hoist(&Vec::from_iter(words.split_ascii_whitespace()))
    }

    pub fn build(&self, options: &[&str]) -> Ran {
        self.hoist(&[&["build", "demo.spec"], options].concat())
    }

    /// Runs a script that must succeed, and gives what it prints. In it, `$HOIST` is the program.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.run("bash", &["-euo", "pipefail", "-c", script]).ok().stdout
    }

    /// Runs one of rpm's tools, or hoist's drop-in with that rpm's configuration, in the `%_topdir` named `top`.
    pub fn rpm_tool(&self, rpm: Rpm, tool: &str, is_drop_in: bool, top: &str, arguments: &[&str]) -> Ran {
        let mut command = if is_drop_in { self.command(HOIST, &[tool]) } else { self.command(rpm.tool(tool), &[]) };
        // rpm takes the executable bit off libraries only where elfutils happens to be installed.
        command.args([
            "-D",
            &format!("_topdir {}", self.at(top)),
            "-D",
            "__brp_elfperms %{nil}",
            "-D",
            "_buildshell /bin/bash",
        ]);
        command.args([
            "-D",
            "_buildhost localhost",
            "-D",
            "use_source_date_epoch_as_buildtime 1",
            "-D",
            "source_date_epoch_from_changelog 1",
        ]);
        command.args([
            "-D",
            if rpm == Rpm::New {
                "build_mtime_policy clamp_to_buildtime"
            } else {
                "clamp_mtime_to_source_date_epoch 1"
            },
        ]);
        // find-debuginfo needs eu-strip.
        command.env("PATH", format!("/usr/bin:/bin:{}/bin", Rpm::New.prefix()));
        Ran::of(command.args(arguments).env("RPM_CONFIGDIR", format!("{}/lib/rpm", rpm.prefix())))
    }

    /// Has rpmbuild build `demo.spec` into `theirs/RPMS`, with hoist's compressor and one more macro.
    #[track_caller]
    pub fn build_theirs(&self, rpm: Rpm, definition: &str) {
        let sources = format!("_sourcedir {}", self.at(""));
        let arguments = ["-bb", "-D", &sources, "-D", "_binary_payload w3.zstdio", "-D", definition, "demo.spec"];
        self.rpm_tool(rpm, "rpmbuild", false, "theirs", &arguments).ok();
    }

    /// All files below a directory, hidden ones too, in order.
    pub fn files(&self, directory: &str) -> Vec<String> {
        self.shell(&format!("test ! -d '{directory}' || find '{directory}' ! -type d | LC_ALL=C sort"))
            .lines()
            .map(String::from)
            .collect()
    }

    /// The package of this name in `dist`.
    #[track_caller]
    pub fn package(&self, name: &str) -> String {
        let is_it = |path: &String| path.rsplit('/').next().and_then(|file| file.rsplitn(3, '-').nth(2)) == Some(name);
        self.files("dist").into_iter().find(is_it).unwrap_or_else(|| panic!("no {name} among {:?}", self.files("dist")))
    }

    #[track_caller]
    pub fn query(&self, name: &str, option: &str) -> String {
        self.run("rpm", &["-qp", option, &self.package(name)]).ok().stdout
    }

    /// Installs packages into the new root `root`, and has rpm verify the files.
    #[track_caller]
    pub fn install(&self, rpm: Rpm, root: &str, packages: &str) {
        let rpm = format!(
            "unshare -r {} --root {} --dbpath /db --nocaps --nodeps --noscripts",
            rpm.tool("rpm"),
            self.at(root)
        );
        self.shell(&format!(
            "mkdir {root}; {rpm} -i --notriggers --ignorearch --ignoresize {packages}; {rpm} -Va --nouser --nogroup"
        ));
    }
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")).into()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.ends(0, &[])
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}{}", self.stdout, self.stderr))
    }

    /// Checks that the result holds each of `words`.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.stdout.contains(word), "`{word}` is not in:\n{}", self.stdout);
        }
        self
    }

    /// Checks the exit status, and that the messages hold each of `words`.
    #[track_caller]
    pub fn ends(self, status: i32, words: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "`{word}` is not in:\n{}", self.stderr);
        }
        self
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
