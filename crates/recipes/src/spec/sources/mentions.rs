//! Works out from a spec's scripts which sources this target uses.

use hoist_model::Result;
use hoist_spec::Source;

use crate::spec::Recipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    No,
    /// A script may reach it by a pattern or a variable.
    Perhaps,
    /// Only `%setup` names it, so scripts need its contents and not the file.
    Unpacked,
    Whole,
}

pub struct Needs {
    pub declared: Vec<(Source, Need)>,
    /// The other names and patterns that scripts look for among the sources.
    pub others: Vec<String>,
}

fn ends_word(next: char) -> bool {
    next.is_whitespace() || "'\"`/;|&()<>:".contains(next)
}

/// The text after each mention of the source directory, from where a file's name would start.
fn mentions<'a>(text: &'a str, directory: &'a str) -> impl Iterator<Item = &'a str> {
    let markers = [directory, "$RPM_SOURCE_DIR", "${RPM_SOURCE_DIR}"];
    let rests = markers.into_iter().flat_map(move |marker| text.split(marker).skip(1));
    rests.map(|rest| {
        rest.trim_start_matches('"').strip_prefix('/').map_or("", |name| name.trim_start_matches(['/', '"']))
    })
}

/// The names and patterns that `text` looks for in the source directory.
pub fn mentioned_words<'a>(text: &'a str, directory: &'a str) -> impl Iterator<Item = &'a str> {
    mentions(text, directory).filter_map(|rest| rest.split(ends_word).next())
}

impl Recipe {
    pub fn source_needs(&self) -> Result<Needs> {
        let (sources, archives) = (self.spec.sources(), self.spec.archives());
        let directory = self.spec.macros.value("_sourcedir")?;
        let directory = directory.trim_end_matches('/');
        let (mut counts, mut others) = (vec![0; sources.len()], Vec::new());
        for line in self.spec.steps.values().flat_map(|step| step.commands()) {
            for rest in mentions(&line.text, directory) {
                let is_named = |source: &Source| {
                    rest.strip_prefix(&source.file_name).is_some_and(|after| after.chars().next().is_none_or(ends_word))
                };
                let named: Vec<_> = (0..sources.len()).filter(|&index| is_named(&sources[index])).collect();
                named.iter().for_each(|&index| counts[index] += 1);
                others.extend(rest.split(ends_word).next().filter(|_| named.is_empty()).map(String::from));
            }
        }
        let is_vague = others.iter().any(|word| word.is_empty() || word.contains(['$', '*', '?', '[', '{']));
        let need = |(source, count): (Source, usize)| {
            let unpackings = archives.iter().filter(|&path| *path == source.path).count();
            let need = match unpackings {
                _ if count > unpackings || unpackings > 0 && is_vague => Need::Whole,
                1.. => Need::Unpacked,
                0 if is_vague => Need::Perhaps,
                0 => Need::No,
            };
            (source, need)
        };
        Ok(Needs { declared: sources.into_iter().zip(counts).map(need).collect(), others })
    }
}
