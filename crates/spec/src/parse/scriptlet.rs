//! Scriptlets and triggers.

use hoist_model::{Hook, Relation, Result, Script, Sense, Trigger, TriggerScope, bad_input};

use super::{Cleaning, Parser, header_options, joined};
use crate::words::{Options, split_words};
use crate::{Line, parse_dependencies};

impl Parser<'_> {
    pub(super) fn scriptlet(&mut self, hook: Hook, header: &Line) -> Result<()> {
        let options = header_options(&header.text, "p:n:f:eq")?;
        let index = self.package_named(&options)?;
        let script = self.script(index, &options, hook.sense())?;
        let declared = &mut self.spec.declared[index];
        if declared.package.scripts.insert(hook, script).is_some() {
            return Err(
                bad_input!("package {} already has this scriptlet", declared.package.name).help("merge the two")
            );
        }
        declared.script_files.extend(body_file(&options, header).map(|file| (hook, file)));
        Ok(())
    }

    pub(super) fn trigger(&mut self, scope: TriggerScope, event: Sense, header: &Line) -> Result<()> {
        let words: Vec<_> = header.text.split_ascii_whitespace().collect();
        let dashes = words.iter().position(|&word| word == "--").filter(|&dashes| dashes + 1 < words.len());
        let dashes =
            dashes.ok_or_else(|| bad_input!("this trigger has no condition").help("add ` -- ` and what fires it"))?;
        let options = header_options(&words[..dashes].join(" "), "p:n:f:eqP:")?;
        let index = self.package_named(&options)?;
        let conditions = parse_dependencies(&words[dashes + 1..].join(" "), Relation::OrderWithRequires, event)?;
        if scope != TriggerScope::Package && conditions.iter().any(|condition| !condition.name.starts_with('/')) {
            return Err(bad_input!("a file trigger's conditions must start with /"));
        }
        let priority = options.value('P').map_or(Ok(Trigger::USUAL_PRIORITY), str::parse);
        let priority = priority.map_err(|_| bad_input!("a trigger's priority must be a number"))?;
        let script = self.script(index, &options, Sense::empty())?;
        if script.interpreter.len() > 1 {
            return Err(bad_input!("a trigger's interpreter cannot have arguments"));
        }
        let declared = &mut self.spec.declared[index];
        declared.trigger_files.extend(body_file(&options, header).map(|file| (declared.package.triggers.len(), file)));
        declared.package.triggers.push(Trigger { scope, conditions, priority, script });
        Ok(())
    }

    /// Reads the body, and makes the package depend on what runs it.
    fn script(&mut self, index: usize, options: &Options, sense: Sense) -> Result<Script> {
        let interpreter = split_words(options.value('p').unwrap_or("/bin/sh"))?;
        let lines = self.lines(Cleaning::None)?;
        let script = Script {
            interpreter,
            body: joined(&lines),
            expand_macros: options.has('e'),
            expand_tags: options.has('q'),
        };
        match script.interpreter.first().map_or("", String::as_str) {
            "<lua>" => self.macros.lua()?.check_syntax(&script.body, "the scriptlet")?,
            program if program.starts_with('/') => {}
            other => return Err(bad_input!("`{other}` cannot run a scriptlet").help("give an absolute path, or <lua>")),
        }
        let declared = &mut self.spec.declared[index];
        declared.package.dependencies.extend(script.needs(sense));
        if !script.expand_macros && !script.expand_tags {
            declared.script_lines.extend(lines);
        }
        Ok(script)
    }
}

fn body_file(options: &Options, header: &Line) -> Option<Line> {
    options.value('f').map(|path| Line { text: path.to_owned(), location: header.location.clone() })
}
