//! Writes a changelog entry in the style of those that a spec has.

use hoist_engine::host;
use hoist_model::{Result, clock, failed};
use hoist_spec::Spec;

use crate::bump::text::Edit;

/// Where the text under `%changelog` starts.
pub fn start(text: &str) -> Option<usize> {
    regex!(r"(?m)^%changelog[ \t]*\n").find(text).map(|heading| heading.end())
}

fn usual_packager() -> String {
    let (variable, git) = (
        |name| std::env::var(name).ok().filter(|own| !own.is_empty()),
        |key| host::output("git", &["config", key]).ok(),
    );
    let user = || variable("USER").or(variable("LOGNAME")).unwrap_or("packager".into());
    variable("RPM_PACKAGER").unwrap_or_else(|| {
        let address = git("user.email")
            .unwrap_or_else(|| format!("{}@{}", user(), rustix::system::uname().nodename().to_string_lossy()));
        format!("{} <{address}>", git("user.name").unwrap_or_else(user))
    })
}

/// `spec` is the edited one. `None` if it keeps no changelog of its own, or has the entry already.
pub fn add_entry(text: &str, spec: &Spec, packager: Option<&str>) -> Result<Option<Edit>> {
    let Some(start) = start(text).filter(|&start| !text[start..].contains("autochangelog")) else { return Ok(None) };
    let (log, package) = (&text[start..], &spec.main().package);
    let heading = regex!(
        r"(?m)^\* +\w+ +\w+ +\d+ +([\d:]+ +\w+ +)?\d{4} +.*?(?:([> ] *(?:- *|\[)?)(\d+:)?(\d[^- \n<>]*)(-[^ \n<>\]]+)?(\]?))?[ \t]*$"
    );
    let (first, dist) = (heading.captures(log), spec.macros.expand("%{?dist}")?);
    let part = |index| first.as_ref().map_or(Some(""), |first| first.get(index).map(|own| own.as_str()));
    let epoch = String::from_iter(package.epoch.filter(|_| part(3).is_some()).map(|epoch| format!("{epoch}:")));
    let release = String::from_iter(part(5).map(|_| format!("-{}", package.release.replacen(&dist, "", 1))));
    if first.is_some() && part(4) == Some(&package.version) && part(5).unwrap_or_default() == release {
        return Ok(None);
    }
    let lead = part(2).map(|lead| if first.is_some() { lead.trim_start_matches('>') } else { " - " });
    let version = String::from_iter(
        lead.map(|lead| format!("{lead}{epoch}{}{release}{}", package.version, part(6).unwrap_or_default())),
    );

    let now = clock::build_time(std::time::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs()))?;
    // rpm drops the entries below one that is older than they are.
    let time = package.changelog.first().map_or(now, |newest| now.max(newest.time));
    let time = jiff::Timestamp::from_second(time as i64).map_err(|error| failed!("{error}"))?;
    let day = match regex!(r"(?m)^\* +\w+ +[A-Z][a-z]+( +0?)[1-9] ").captures(log).as_ref().map(|found| &found[1]) {
        Some(" ") => "%-d",
        Some("  ") => "%e",
        _ => "%d",
    };
    let hour = if first.is_some() && part(1).is_some() { " %H:%M:%S UTC" } else { "" };
    let date = time.strftime(&format!("%a %b {day}{hour} %Y")).to_string();

    let phrase = regex!(
        r"(?m)^( *[-+] +(?:[Uu]pdated?|[Uu]pgraded?|[Bb]ump(?:ed)?|[Nn]ew|[Vv]ersion)(?: (?:to|the|latest|upstream|version|release))*:? v?)\d[\w.~+-]*?(\.?)[ \t]*$"
    );
    let line = phrase.captures(log).map_or(format!("- Update to {}", package.version), |found| {
        format!("{}{}{}", &found[1], package.version, &found[2])
    });
    let packager = packager.map_or_else(usual_packager, String::from).replace(char::is_control, " ").replace('%', "%%");
    let is_dense = first.is_none() || log.contains("\n* ") && !log.trim_start().contains("\n\n* ");
    let at = start + first.as_ref().and_then(|first| first.get(0)).map_or(0, |first| first.start());
    Ok(Some((at..at, format!("* {date} {packager}{version}\n{line}\n{}", if is_dense { "" } else { "\n" }))))
}
