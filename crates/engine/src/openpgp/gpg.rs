//! Signs through gpg, whose agent or token keeps the key.

use std::io::Write;
use std::process::{Command, Stdio};

use hoist_model::{Result, bad_input, failed};
use pgp::composed::{Deserializable, DetachedSignature};

use super::{Method, PASSPHRASE_VARIABLE, cannot_sign};

pub struct Gpg {
    pub name: String,
    pub passphrase: Option<String>,
}

impl Gpg {
    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = Command::new("gpg");
        command.arg("--batch").args(arguments).env_remove(PASSPHRASE_VARIABLE);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.map_err(|error| failed!("cannot run gpg: {error}").help("install it, or use --sign-key"))?;
        let output = std::thread::scope(|scope| {
            // If gpg stops reading, its own message says why.
            child.stdin.take().map(|mut pipe| scope.spawn(move || pipe.write_all(input)));
            child.wait_with_output()
        })?;
        if !output.status.success() || output.stdout.is_empty() {
            return Err(bad_input!("gpg cannot use the key `{}`", self.name)
                .note(String::from_utf8_lossy(&output.stderr).trim())
                .help("`gpg --list-secret-keys` lists its keys; to be asked for a passphrase, export GPG_TTY=$(tty)"));
        }
        Ok(output.stdout)
    }
}

impl Method for Gpg {
    fn sign(&self, data: &[u8], is_text: bool) -> Result<DetachedSignature> {
        let mode = if is_text { "--textmode" } else { "--no-textmode" };
        let mut arguments = vec!["--no-armor", mode, "--local-user", &self.name, "--output", "-"];
        let mut input = Vec::new();
        // gpg takes the first line of its input for the passphrase, and signs the rest.
        if let Some(passphrase) = &self.passphrase {
            arguments.extend(["--pinentry-mode", "loopback", "--passphrase-fd", "0"]);
            writeln!(input, "{passphrase}")?;
        }
        arguments.push("--detach-sign");
        input.extend(data);
        DetachedSignature::from_bytes(self.run(&arguments, &input)?.as_slice()).map_err(cannot_sign)
    }

    fn public_key(&self) -> Result<Vec<u8>> {
        self.run(&["--armor", "--export-options", "export-minimal", "--export", "--", &self.name], b"")
    }
}
