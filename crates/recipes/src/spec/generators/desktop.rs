//! What a desktop entry provides.

use hoist_model::{Entry, Relation, Result, text};

pub fn provisions(path: &str, entry: &Entry, _: Relation) -> Result<Vec<String>> {
    let text = entry.content().map_or(Ok(String::new()), |content| text::read(&content.path))?;
    let value = |key: &str| {
        text.lines().rev().find_map(|line| Some(line.strip_prefix(key)?.trim_start().strip_prefix('=')?.trim()))
    };
    if value("Type") != Some("Application") && value("Exec").is_none() {
        return Ok(Vec::new());
    }
    let types = value("MimeType").unwrap_or_default().split(';').map(str::trim).filter(|kind| !kind.is_empty());
    let own = [
        "application()".to_owned(),
        format!("application({})", path.rsplit('/').next().unwrap_or_default().replace(' ', "_")),
    ];
    Ok(own.into_iter().chain(types.map(|kind| format!("mimehandler({kind})"))).collect())
}
