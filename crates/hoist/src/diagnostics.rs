//! Prints an error with the line that it points at.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use hoist_engine::fetch;
use hoist_model::{Error, text};

pub fn render_error(error: &Error) -> String {
    render(Level::ERROR, error)
}

pub fn render_warning(warning: &Error) -> String {
    render(Level::WARNING, warning)
}

fn render(level: Level, error: &Error) -> String {
    let mut group = Group::with_title(level.primary_title(without_secrets(&error.message)));
    let line = error.location.as_ref().and_then(|location| {
        let text = text::read(&location.file).ok()?;
        Some(without_secrets(text.lines().nth(location.line - 1)?))
            .filter(|line| !line.contains('\0') && line.len() < 4096)
    });
    if let Some(location) = &error.location {
        let path = location.file.display().to_string();
        group = match &line {
            Some(line) => {
                let span = line.len() - line.trim_start().len()..line.len();
                group.element(
                    Snippet::source(line)
                        .path(path)
                        .line_start(location.line)
                        .annotation(AnnotationKind::Primary.span(span)),
                )
            }
            None => group.element(Origin::path(path).line(location.line)),
        };
    }
    group = group.elements(error.notes.iter().map(|note| Level::NOTE.message(without_secrets(note))));
    group = group.elements(error.help.iter().map(|help| Level::HELP.message(help)));
    Renderer::styled().render(&[group])
}

/// A recipe's line may hold a URL with a password or a token.
pub fn without_secrets(text: &str) -> String {
    let clean = |word: &str| {
        let start = word.find("://").map(|end| word[..end].trim_end_matches(char::is_alphabetic).len());
        match start.filter(|_| word.contains('@') || word.replace("{?", "").contains('?')) {
            Some(start) => format!(
                "{}{}{}",
                &word[..start],
                fetch::redact(word[start..].trim_end()),
                &word[word.trim_end().len()..]
            ),
            None => word.to_owned(),
        }
    };
    text.split_inclusive(char::is_whitespace).map(clean).collect()
}
