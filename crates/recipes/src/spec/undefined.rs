//! Names the undefined macro behind an error, and the targets that define it. rpm leaves such a macro as text.

use hoist_model::{Error, ErrorKind, Result, bad_input, text};
use hoist_spec::{Line, Macros, undefined_names};

use super::{Recipe, Request};
use crate::Distributions;

/// Directives and sections that look like macros.
const KEYWORDS: &str = "artifact attr build caps changelog check clean conf config defattr define defverify description \
    dev dir doc docdir elif else endif exclude files ghost global ifarch ifnarch include install lang license missingok \
    package patch post postun pre prep preun pubkey readme setup verify";

fn candidates<'a>(text: &'a str, macros: &'a Macros) -> impl Iterator<Item = &'a str> {
    undefined_names(text)
        .filter(|name| !macros.is_defined(name) && !KEYWORDS.split(' ').any(|keyword| keyword == *name))
}

fn known(request: &Request) -> Distributions {
    request.distributions.clone().or_else(|| Distributions::with(Default::default()).ok()).unwrap_or_default()
}

fn remedy(name: &str, known: &Distributions) -> String {
    match known.defining(name).as_slice() {
        [] => format!(
            "%{name} is not defined, here or by any --for target; define it in the spec or with -D '{name} VALUE'"
        ),
        targets => format!(
            "%{name} is not defined here; `hoist build --for {}` defines it{}",
            targets[0],
            match &targets[1..] {
                [] => String::new(),
                others => format!(", as do {}", others.join(", ")),
            }
        ),
    }
}

pub fn explain(error: Error, macros: &Macros, request: &Request) -> Error {
    let line = error.notes.iter().find_map(|note| note.strip_prefix(hoist_spec::EXPANDED_NOTE));
    match line.and_then(|line| candidates(line, macros).next()).map(|name| remedy(name, &known(request))) {
        Some(remedy) if error.kind != ErrorKind::Interrupted => error.better_help(remedy),
        _ => error,
    }
}

impl Recipe {
    /// Refuses the undefined macros that would not stop the build, but would make a broken package.
    pub(super) fn check_undefined_macros(&self) -> Result<()> {
        let (macros, known, written) = (&self.spec.macros, known(&self.request), text::read(&self.spec.path)?);
        let is_meant = |name: &str| written.contains(&format!("%%{name}")) || written.contains(&format!("%%{{{name}"));
        let refuse = |line: &Line, name: &str| {
            // A tag's own line is not kept, so look for it.
            let mut location = line.location.clone();
            if !line.text.ends_with('\n') {
                let uses = |text: &str| !text.starts_with('#') && undefined_names(text).any(|used| used == name);
                location.line = written.lines().position(uses).map_or(location.line, |index| index + 1);
            }
            Err(bad_input!("%{name} would be left as text in `{}`", line.text.trim())
                .at(&location)
                .help(remedy(name, &known)))
        };
        let packages = self.spec.packages_as_declared();
        for declared in packages.iter().filter(|declared| declared.files.is_some()) {
            let package = &declared.package;
            let main = &self.spec.main().package;
            let texts =
                [&package.name, &package.version, &package.release, &main.version, &main.release].map(String::clone);
            for text in texts.into_iter().chain(package.dependencies.iter().map(ToString::to_string)) {
                if let Some(name) = undefined_names(&text).next() {
                    return refuse(&Line { text: text.clone(), location: declared.location.clone() }, name);
                }
            }
        }
        // Elsewhere a percent sign may be printf's or date's, so only a name that means something counts.
        let scriptlets = packages.iter().flat_map(|declared| &declared.script_lines).map(|line| (line, true));
        let steps = self.spec.steps.values().flat_map(|step| step.commands()).map(|line| (line, false));
        for (line, is_scriptlet) in scriptlets.chain(steps).filter(|(line, _)| !line.text.trim_start().starts_with('#'))
        {
            let is_command = |name: &str| {
                line.text
                    .trim_start()
                    .strip_prefix('%')
                    .is_some_and(|rest| rest.trim_start_matches('{').starts_with(name))
            };
            let is_broken =
                |name: &&str| !is_meant(name) && (is_scriptlet && is_command(name) || !known.defining(name).is_empty());
            if let Some(name) = candidates(&line.text, macros).find(is_broken) {
                return refuse(line, name);
            }
        }
        Ok(())
    }

    /// The remedy for a step that failed on a line with an undefined macro, judged by the end of its log.
    pub(super) fn undefined_in_failure(&self, lines: &[Line], log: &str) -> Option<(Line, String)> {
        let last_command = log.lines().rfind(|line| line.starts_with('+'))?;
        let name = candidates(last_command, &self.spec.macros).next()?;
        let line = lines.iter().find(|line| undefined_names(&line.text).any(|used| used == name))?;
        Some((line.clone(), remedy(name, &known(&self.request))))
    }
}
