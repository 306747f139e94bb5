//! What an index says has changed between two wheels.

use std::collections::BTreeSet;

use hoist_engine::Engine;

use super::listing::Offer;
use super::names::file_name;
use super::plan::Addition;

/// One line of advice for each change.
pub fn changes(engine: &Engine, additions: &[Addition], offers: &[Offer]) -> Vec<String> {
    let (mut lines, mut seen) = (Vec::new(), BTreeSet::new());
    for Addition { model, version, offer, .. } in additions.iter().filter(|addition| seen.insert(&addition.version)) {
        let name = file_name(&model.url);
        let old = offers.iter().find(|other| file_name(&other.url) == name);
        match (old.and_then(|old| old.requires_python.as_ref()), &offer.requires_python) {
            (Some(old), Some(new)) if old != new => {
                lines.push(format!("{version} needs Python {new}, where {} needs {old}", model.version))
            }
            (None, Some(new)) => lines.push(format!("{version} needs Python {new}")),
            _ => {}
        }
        let Some(old) = old.filter(|old| old.has_metadata && offer.has_metadata && !engine.fetch.offline) else {
            continue;
        };
        match requirements(engine, old).zip(requirements(engine, offer)) {
            Some((old, new)) => {
                lines.extend(new.difference(&old).map(|need| format!("{version} now requires {need}")));
                lines.extend(old.difference(&new).map(|need| format!("{version} no longer requires {need}")));
            }
            None => lines
                .push(format!("the requirements of {version} were not compared, since the index did not give them")),
        }
    }
    lines
}

fn requirements(engine: &Engine, wheel: &Offer) -> Option<BTreeSet<String>> {
    let mut url = url::Url::parse(wheel.download.as_ref()?).ok()?;
    url.set_path(&format!("{}.metadata", url.path()));
    let text = engine.read_page(&url, None).ok()?.text;
    let fields = text.lines().take_while(|line| !line.is_empty());
    Some(fields.filter_map(|line| Some(line.strip_prefix("Requires-Dist:")?.trim().to_owned())).collect())
}
