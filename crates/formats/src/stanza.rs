//! `Name: value` lines, as a deb's control file and a wheel's metadata have them.

/// The fields before the first empty line, in order.
#[derive(Clone, Debug, Default)]
pub struct Stanza(pub Vec<(String, String)>);

impl Stanza {
    /// A line that starts with a blank goes on with the field before it, less that blank.
    pub fn parse(text: &str) -> Self {
        let mut fields = Vec::<(String, String)>::new();
        for line in text.trim_start().lines().take_while(|line| !line.is_empty()) {
            match (line.strip_prefix([' ', '\t']), fields.last_mut(), line.split_once(':')) {
                (Some(more), Some((_, value)), _) => value.extend(["\n", more]),
                (_, _, Some((name, value))) => fields.push((name.trim().into(), value.trim().into())),
                _ => {}
            }
        }
        Self(fields)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1.as_str())
    }

    pub fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).find(|value| !value.is_empty())
    }

    /// An empty value is left out.
    pub fn push(&mut self, name: &str, value: impl ToString) {
        self.0.extend(Some((name.to_owned(), value.to_string())).filter(|field| !field.1.trim().is_empty()));
    }
}

/// No line of a value can become a field, or end the stanza.
impl std::fmt::Display for Stanza {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (name, value) in &self.0 {
            let mut lines = value.trim_end().split(['\n', '\r']).map(str::trim_end);
            writeln!(f, "{}", format!("{name}: {}", lines.next().unwrap_or_default()).trim_end())?;
            lines.try_for_each(|line| writeln!(f, " {}", if line.is_empty() { "." } else { line }))?;
        }
        Ok(())
    }
}
