//! Writes a finished package as a spec.

use std::fmt::Write;
use std::path::Path;

use hoist_model::{
    Codec, Compression, Dependency, Entry, Field, FileFlags, Hook, Kind, Package, Relation, Result, Script, Sense,
    Trigger, TriggerScope, bad_input,
};
use hoist_spec::{TEXT_TAGS, is_structure, shell_quote};

use super::is_implied;

/// In the spec's order, by the names that rpmrebuild's filters have.
pub const SECTIONS: [&str; 25] = [
    "preamble",
    "provides",
    "requires",
    "recommends",
    "suggests",
    "supplements",
    "enhances",
    "conflicts",
    "obsoletes",
    "orderwithrequires",
    "description",
    "files",
    "pretrans",
    "pre",
    "post",
    "posttrans",
    "preuntrans",
    "preun",
    "postun",
    "postuntrans",
    "verifyscript",
    "triggers",
    "filetriggers",
    "transfiletriggers",
    "changelog",
];

/// The text of each of [`SECTIONS`].
#[derive(Clone)]
pub struct SpecText(pub Vec<String>);

impl SpecText {
    pub fn of(package: &Package) -> Result<Self> {
        if package.source.is_some() {
            return Err(
                bad_input!("a source package has a spec of its own").help("edit that, and build with `--to srpm`")
            );
        }
        let mut sections = vec![preamble(package)];
        sections.extend(Relation::ALL.map(|relation| {
            package.related(relation).filter(|item| !is_implied(item, package)).map(dependency).collect()
        }));
        let translated = package.translations.iter().filter(|translation| translation.field == Field::Description);
        let translated =
            translated.map(|other| format!("\n%description -l {}\n{}\n", word(&other.language), prose(&other.text)));
        sections.push(format!(
            "\n%description\n{}\n{}",
            prose(package.field(Field::Description)),
            String::from_iter(translated)
        ));
        sections.push(package.tree.iter().map(file).fold("\n%files\n".into(), |text: String, line| text + &line));
        sections.extend(
            Hook::ALL
                .map(|hook| package.scripts.get(&hook).map(|own| script(hook.name(), own, "")).unwrap_or_default()),
        );
        sections.extend(
            TriggerScope::ALL
                .map(|scope| package.triggers.iter().filter(|one| one.scope == scope).map(trigger).collect()),
        );
        sections.push(changelog(package));
        Ok(Self(sections))
    }

    /// Adds to a spec's text what makes a build change nothing, and take its files from `original` or the build root.
    pub fn standalone(text: &str, original: Option<&Path>, Compression { codec, level }: Compression) -> String {
        let payload = match codec {
            Codec::None => "ufdio",
            Codec::Gzip => "gzdio",
            Codec::Bzip2 => "bzdio",
            Codec::Lzma => "lzdio",
            Codec::Xz => "xzdio",
            Codec::Zstd => "zstdio",
        };
        let mut head = format!("# The files are packaged as they are.\n%global _binary_payload w{level}.{payload}\n");
        for name in ["debug_package", "__spec_install_post", "__docdir_path", "__check_files"] {
            let _ = writeln!(head, "%global {name} %{{nil}}");
        }
        head += "%global _build_id_links none\n%global _binaries_in_noarch_packages_terminate_build 0\n";
        let Some(original) = original else {
            return format!(
                "# Build it with a --buildroot that holds the files, such as a symlink to /.\n{head}\n{text}"
            );
        };
        let (name, path) = (original.file_name().unwrap_or_default().to_string_lossy(), original.to_string_lossy());
        let install = format!(
            "\n%install\n# A --buildroot that holds the files already is used as it is.\n\
             mkdir -p \"$RPM_BUILD_ROOT\" && cd \"$RPM_BUILD_ROOT\"\nif [ -z \"$(ls -A)\" ]; then\n  \
             original=%{{shescape:%{{SOURCE0}}}}\n  [ -e \"$original\" ] || original={}\n  \
             %{{?__hoist:%{{__hoist}} extract \"$original\"}}%{{!?__hoist:rpm2cpio \"$original\" | cpio -idmu --quiet}}\nfi\n",
            escape(&shell_quote(&path.replace('\n', "")))
        );
        let at = text.find("\n%files").unwrap_or(text.len());
        format!(
            "{head}%global __spec_install_pre %{{___build_pre}}\n\nSource0:        {}\n{}{install}{}",
            line(&name),
            &text[..at],
            &text[at..]
        )
    }
}

fn escape(text: &str) -> String {
    text.replace('%', "%%")
}

/// A tag's value cannot go on to another line, where it would be read as more of the spec.
fn line(text: &str) -> String {
    escape(&text.replace(char::is_control, " ").replace(char::REPLACEMENT_CHARACTER, "?"))
}

fn word(text: &str) -> String {
    line(text).replace([' ', '(', ')', ','], "_")
}

fn tag(name: &str, value: &str) -> String {
    format!("{:<15} {}\n", format!("{name}:"), line(value))
}

/// rpm has no escape for a line that reads as a comment or a directive, so a space of no width goes before it.
fn prose(text: &str) -> String {
    let guarded = |text: &str| {
        let is_taken = is_structure(text) || text.trim_start().starts_with('#');
        format!("{}{}", if is_taken { "\u{200b}" } else { "" }, escape(&text.replace(char::REPLACEMENT_CHARACTER, "?")))
    };
    text.split('\n').map(guarded).collect::<Vec<_>>().join("\n")
}

fn preamble(package: &Package) -> String {
    let mut text = tag("Name", &package.name);
    text.extend(package.epoch.map(|epoch| tag("Epoch", &epoch.to_string())));
    text += &(tag("Version", &package.version) + &tag("Release", &package.release));
    for (name, field) in TEXT_TAGS {
        let value = Some(package.field(field)).filter(|value| !value.trim().is_empty());
        let is_word =
            matches!(field, Field::Url | Field::BugUrl | Field::Vcs | Field::DistTag | Field::ModularityLabel);
        let value = value.or(matches!(field, Field::Summary | Field::License).then_some("Unspecified"));
        text.extend(
            value.map(|value| tag(name, &if is_word { value.trim().replace(' ', "%20") } else { value.into() })),
        );
        let translated = package.translations.iter().filter(|translation| translation.field == field);
        text.extend(translated.map(|other| tag(&format!("{name}({})", word(&other.language)), &other.text)));
    }
    text.extend(package.prefixes.iter().map(|prefix| tag("Prefix", &shell_quote(prefix))));
    text += &tag(if package.arch == "noarch" { "BuildArch" } else { "ExclusiveArch" }, &package.arch);
    text + &tag("AutoReqProv", "no")
}

/// The part of a sense that a spec can state, besides the comparison.
pub(super) fn qualifiers(sense: Sense) -> Vec<&'static str> {
    let hooks = Hook::ALL.map(|hook| (hook.sense(), if hook == Hook::Verify { "verify" } else { hook.name() }));
    hooks.into_iter().chain([(Sense::META, "meta")]).filter(|row| sense.contains(row.0)).map(|row| row.1).collect()
}

fn dependency(item: &Dependency) -> String {
    let name = match item.relation {
        Relation::OrderWithRequires => "OrderWithRequires".into(),
        other => other.name()[..1].to_ascii_uppercase() + &other.name()[1..],
    };
    let when = Some(qualifiers(item.sense)).filter(|when| !when.is_empty()).map(|when| format!("({})", when.join(",")));
    tag(&(name + &when.unwrap_or_default()), &item.to_string())
}

fn file((path, entry): (&String, &Entry)) -> String {
    const CHECKS: [&str; 9] = ["md5", "size", "link", "user", "group", "mtime", "mode", "rdev", "caps"];
    let mut text = String::from(if entry.is_directory() { "%dir " } else { "" });
    let config = [(FileFlags::NO_REPLACE, "noreplace"), (FileFlags::MISSING_OK, "missingok")];
    let config: Vec<_> = config.into_iter().filter(|row| entry.flags.contains(row.0)).map(|row| row.1).collect();
    match entry.flags.contains(FileFlags::CONFIG) {
        true if config.is_empty() => text += "%config ",
        true => text += &format!("%config({}) ", config.join(",")),
        false if entry.flags.contains(FileFlags::MISSING_OK) => text += "%missingok ",
        false => {}
    }
    let roles = [
        (FileFlags::DOC, "%doc "),
        (FileFlags::LICENSE, "%license "),
        (FileFlags::README, "%readme "),
        (FileFlags::GHOST, "%ghost "),
        (FileFlags::ARTIFACT, "%artifact "),
        (FileFlags::PUBLIC_KEY, "%pubkey "),
    ];
    text.extend(roles.into_iter().filter(|row| entry.flags.contains(row.0)).map(|row| row.1));
    if let Kind::Device { block, major, minor } = entry.kind {
        let _ = write!(text, "%dev({}, {major}, {minor}) ", if block { 'b' } else { 'c' });
    }
    let mode = if matches!(entry.kind, Kind::Symlink(_)) { "-".into() } else { format!("{:04o}", entry.mode) };
    let _ = write!(text, "%attr({mode}, {}, {}) ", word(&entry.owner), word(&entry.group));
    if entry.verify != u32::MAX {
        // `not` sets the bits that have no name, too.
        let is_negated = entry.verify >> CHECKS.len() != 0;
        let named = CHECKS
            .iter()
            .enumerate()
            .filter(|(bit, _)| (entry.verify >> bit & 1 == 0) == is_negated)
            .map(|pair| *pair.1);
        let _ = write!(
            text,
            "%verify({}) ",
            Vec::from_iter(is_negated.then_some("not").into_iter().chain(named)).join(" ")
        );
    }
    if !entry.languages.is_empty() {
        let _ = write!(text, "%lang({}) ", Vec::from_iter(entry.languages.iter().map(|name| word(name))).join(","));
    }
    text.extend(entry.capabilities.as_ref().map(|granted| format!("%caps({}) ", line(granted).replace(')', ""))));
    format!("{text}\"{}\"\n", line(path).replace('\\', r"\\").replace('"', "\\\""))
}

fn script(section: &str, script: &Script, rest: &str) -> String {
    let mut body = script.body.replace(char::REPLACEMENT_CHARACTER, "?");
    // No escape hides a line such as `%if` from the parser, but an empty macro that expands at install time does.
    let needs_guard = body.lines().any(is_structure);
    if needs_guard {
        let guarded = |text: &str| {
            let guard = if is_structure(text) { "%{nil}" } else { "" };
            format!("{guard}{}", if script.expand_macros { text.into() } else { escape(text) })
        };
        body = body.split('\n').map(guarded).collect::<Vec<_>>().join("\n");
    }
    let interpreter = line(&script.interpreter.join(" "));
    format!(
        "\n%{section} -p {}{}{}{rest}\n{}",
        if interpreter == "<lua>" { interpreter } else { shell_quote(&interpreter) },
        if script.expand_macros || needs_guard { " -e" } else { "" },
        if script.expand_tags { " -q" } else { "" },
        if body.is_empty() { body } else { escape(&body) + "\n" },
    )
}

fn trigger(trigger: &Trigger) -> String {
    let events = [(Sense::TRIGGER_PREIN, "prein"), (Sense::TRIGGER_UN, "un"), (Sense::TRIGGER_POSTUN, "postun")];
    let event =
        events.into_iter().find(|row| trigger.conditions.iter().any(|condition| condition.sense.contains(row.0)));
    let scope = ["", "file", "transfile"][trigger.scope as usize];
    let priority =
        if trigger.priority == Trigger::USUAL_PRIORITY { String::new() } else { format!(" -P {}", trigger.priority) };
    let conditions = Vec::from_iter(trigger.conditions.iter().map(ToString::to_string)).join(", ");
    script(
        &format!("{scope}trigger{}", event.map_or("in", |row| row.1)),
        &trigger.script,
        &format!("{priority} -- {}", line(&conditions)),
    )
}

fn changelog(package: &Package) -> String {
    let mut text = String::from(if package.changelog.is_empty() { "" } else { "\n%changelog" });
    for entry in &package.changelog {
        let time = jiff::Timestamp::from_second(entry.time as i64).unwrap_or_default();
        let date =
            time.strftime(if entry.time % 86_400 == 43_200 { "%a %b %d %Y" } else { "%a %b %d %H:%M:%S UTC %Y" });
        let _ = write!(text, "\n* {date} {}\n{}\n", line(&entry.author), prose(&entry.text).replace("\n*", "\n *"));
    }
    text
}
