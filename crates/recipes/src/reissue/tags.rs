//! `--set`, `--add` and `--drop`.

use hoist_model::{Dependency, Field, Hook, Package, Relation, Result, Script, Sense, bad_input, text};
use hoist_spec::{TEXT_TAGS, check_characters, check_name, glob, parse_dependencies, qualifier_sense, split_words};

use super::is_implied;
use crate::spec::canonical_arch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Drop,
    Set,
    Add,
}

struct Edit<'a> {
    action: Action,
    /// In lower case.
    tag: &'a str,
    qualifier: Option<&'a str>,
    /// Only `Drop` may lack it.
    value: Option<&'a str>,
}

/// `text` is `Tag=value` or `Tag(qualifier)=value`.
pub fn edit_tag(package: &mut Package, action: Action, text: &str) -> Result<()> {
    let (label, value) = text.split_once('=').map_or((text, None), |(label, value)| (label, Some(value)));
    let (tag, qualifier) = match label.trim().strip_suffix(')').and_then(|label| label.split_once('(')) {
        Some((tag, qualifier)) => (tag, Some(qualifier)),
        None => (label.trim(), None),
    };
    if value.is_some_and(|value| value.trim().is_empty()) || value.is_none() && action != Action::Drop {
        return Err(bad_input!("{tag} has no value").help("write Tag=value; to remove a tag, write --drop Tag"));
    }
    let edit = Edit { action, tag: &tag.trim_start_matches('%').to_ascii_lowercase(), qualifier, value };
    if let Some(relation) = Relation::ALL.into_iter().find(|relation| relation.name() == edit.tag) {
        return edit.dependencies(package, relation);
    }
    // rpm's queries call two of them PreIn and PostIn.
    if let Some(hook) =
        Hook::ALL.into_iter().find(|hook| hook.name() == edit.tag.strip_suffix("in").unwrap_or(edit.tag))
    {
        return edit.script(package, hook);
    }
    if qualifier.is_some() {
        return Err(bad_input!("{tag} takes nothing in parentheses"));
    }
    let others =
        [("Description", Field::Description), ("BuildHost", Field::BuildHost), ("SourceRPM", Field::SourcePackage)];
    match TEXT_TAGS.iter().chain(&others).find(|row| row.0.eq_ignore_ascii_case(tag)) {
        Some(&(_, field)) => edit.field(package, field),
        None => edit.other(package),
    }
}

impl Edit<'_> {
    fn removed(&self, was_there: bool) -> Result<()> {
        was_there.then_some(()).ok_or_else(|| {
            bad_input!("the package has no such {}", self.tag).help("`hoist rpmrebuild -p -s - FILE` shows what it has")
        })
    }

    fn remove_from<T>(&self, list: &mut Vec<T>, is_meant: impl Fn(&T) -> bool) -> Result<()> {
        self.removed(list.extract_if(.., |item| is_meant(item)).count() > 0)
    }

    fn dependencies(&self, package: &mut Package, relation: Relation) -> Result<()> {
        let when = self.qualifier.map(qualifier_sense).transpose()?;
        let stated: Vec<_> = (package.related(relation))
            .filter(|old| !is_implied(old, package) && when.is_none_or(|when| old.sense.contains(when)))
            .cloned()
            .collect();
        if self.action == Action::Drop {
            let words = self.value.map(|value| Vec::from_iter(value.split_ascii_whitespace()).join(" "));
            let is_meant = |old: &&Dependency| {
                words.as_ref().is_none_or(|words| {
                    // A library's name stands for its symbol versions too.
                    let is_library =
                        words.contains(".so") && old.name.strip_prefix(words).is_some_and(|rest| rest.starts_with('('));
                    is_library || *words == old.to_string() || glob::matches(words, &old.name)
                })
            };
            return self
                .removed(stated.iter().filter(is_meant).filter(|old| package.dependencies.remove(old)).count() > 0);
        }
        for new in parse_dependencies(self.value.unwrap_or_default(), relation, when.unwrap_or_default())? {
            let replaced: Vec<_> =
                stated.iter().filter(|old| self.action == Action::Set && old.name == new.name).collect();
            for old in &replaced {
                package.dependencies.remove(old);
            }
            // A new version of a need is needed when the old one was.
            let kept =
                |old: &&Dependency| old.sense - Sense::COMPARISON - Sense::FOUND_REQUIREMENT - Sense::FOUND_PROVISION;
            package
                .dependencies
                .extend(replaced.iter().map(|old| Dependency { sense: new.sense | kept(old), ..new.clone() }));
            package.dependencies.extend(replaced.is_empty().then_some(new));
        }
        Ok(())
    }

    /// The value, or the text of the file that `@FILE` names.
    fn long_value(&self) -> Result<String> {
        let value = self.value.unwrap_or_default();
        Ok(value
            .strip_prefix('@')
            .map_or(Ok(value.to_owned()), |path| text::read(path.as_ref()))?
            .trim_end()
            .to_owned())
    }

    fn script(&self, package: &mut Package, hook: Hook) -> Result<()> {
        let old = package.scripts.remove(&hook);
        if self.action == Action::Drop {
            let whole = |script: &Script| {
                if script.body.is_empty() { script.interpreter.join(" ") } else { script.body.clone() }
            };
            let (Some(mut script), Some(value)) = (old.clone(), self.value) else { return self.removed(old.is_some()) };
            let text = whole(&script);
            let mut lines: Vec<_> = text.lines().collect();
            self.remove_from(&mut lines, |line| line.trim() == value.trim())?;
            script.body = lines.join("\n");
            package.scripts.extend((!lines.is_empty()).then_some((hook, script)));
            return Ok(());
        }
        let shell = || vec!["/bin/sh".to_owned()];
        let mut script = old.clone().unwrap_or_default();
        // A program without a body, such as ldconfig, becomes the first line of a shell script.
        if script.body.is_empty() && script.interpreter != shell() && script.interpreter != ["<lua>"] {
            script.body = std::mem::replace(&mut script.interpreter, shell()).join(" ");
        }
        if self.action == Action::Set {
            script = Script { interpreter: shell(), ..Script::default() };
        }
        let named = self.qualifier.map(split_words).transpose()?;
        let is_shell = script.interpreter.first().is_some_and(|program| program.ends_with("sh"));
        if !script.body.is_empty() && named.as_ref().map_or(!is_shell, |named| *named != script.interpreter) {
            let interpreter = script.interpreter.join(" ");
            return Err(bad_input!("this script is run by {interpreter}")
                .help(format!("to add to it, write {}({interpreter})=...", self.tag)));
        }
        script.interpreter = named.unwrap_or(script.interpreter);
        if !script.interpreter.first().is_some_and(|program| program.starts_with('/') || program == "<lua>") {
            return Err(bad_input!("a scriptlet's interpreter is an absolute path, or <lua>"));
        }
        script.body.truncate(script.body.trim_end().len());
        script.body += &format!("{}{}", if script.body.is_empty() { "" } else { "\n" }, self.long_value()?);
        package.scripts.insert(hook, script);
        Ok(())
    }

    fn field(&self, package: &mut Package, field: Field) -> Result<()> {
        let old = package.fields.get(&field);
        let text = match (self.action, self.value.unwrap_or_default().trim(), old) {
            (Action::Drop, ..)
                if matches!(field, Field::Summary | Field::Description | Field::License | Field::SourcePackage) =>
            {
                return Err(bad_input!("a package must have its {}", self.tag).help("change it with --set"));
            }
            (Action::Drop, value, _) => {
                self.removed(old.is_some_and(|old| value.is_empty() || old == value))?;
                package.fields.remove(&field);
                return Ok(());
            }
            (_, _, None) if field == Field::SourcePackage => {
                return Err(bad_input!("a source package has no SourceRPM"));
            }
            (Action::Add, _, Some(old)) if field == Field::Description => format!("{old}\n{}", self.long_value()?),
            (Action::Add, _, Some(_)) => {
                return Err(bad_input!("the package has its {} already", self.tag).help("use --set"));
            }
            _ if field == Field::Description => self.long_value()?,
            (_, value, _) if value.contains('\n') => return Err(bad_input!("{} takes one line", self.tag)),
            (_, value, _) => value.to_owned(),
        };
        package.fields.insert(field, text);
        Ok(())
    }

    fn other(&self, package: &mut Package) -> Result<()> {
        let value = self.value.unwrap_or_default().trim();
        let version = || check_characters(value, "._+~^").map(|()| value.to_owned());
        let is_meant = |name: &str| value.is_empty() || glob::matches(value, name);
        match (self.tag, self.action) {
            ("name", Action::Set) => {
                package.name = check_characters(value, ".-_+").and(check_name(value)).map(|()| value.into())?
            }
            ("version", Action::Set) => package.version = version()?,
            ("release", Action::Set) => package.release = version()?,
            ("arch" | "buildarch", Action::Set) => package.arch = canonical_arch(value)?.into(),
            ("name" | "version" | "release" | "arch" | "buildarch", _) => {
                return Err(bad_input!("a package has exactly one {}", self.tag).help("use --set"));
            }
            ("epoch", Action::Drop) => self.removed(package.epoch.take().is_some())?,
            ("epoch", _) => package.epoch = Some(value.parse().map_err(|_| bad_input!("an epoch is a whole number"))?),
            ("prefix" | "prefixes", Action::Drop) => {
                self.remove_from(&mut package.prefixes, |prefix| is_meant(prefix))?
            }
            ("prefix" | "prefixes", _) if !value.starts_with('/') => return Err(bad_input!("a prefix starts with /")),
            ("prefix" | "prefixes", action) => {
                package.prefixes.retain(|_| action == Action::Add);
                package.prefixes.push(super::files::clean(value)?);
            }
            ("trigger" | "triggers", Action::Drop) => self.remove_from(&mut package.triggers, |trigger| {
                trigger.conditions.iter().any(|condition| is_meant(&condition.name))
            })?,
            ("changelog", Action::Drop) => self.remove_from(&mut package.changelog, |entry| is_meant(&entry.author))?,
            ("trigger" | "triggers" | "changelog", _) => {
                return Err(bad_input!("only --edit can write a {}", self.tag));
            }
            (other, _) => {
                return Err(bad_input!("there is no tag `{other}` to edit")
                    .help("name it as in a spec: Release, Vendor, Requires(pre), Post; for files, see --help"));
            }
        }
        Ok(())
    }
}
