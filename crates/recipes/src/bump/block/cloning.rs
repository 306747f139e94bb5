//! Copies a version's entry, and the sources that it names by anchor.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lines::Lines;
use super::{Entry, is_live};
use crate::bump::plan::Addition;
use crate::bump::text::{Edit, apply, replace_series, replace_whole, spellings};

impl Lines<'_> {
    /// The model's lines under the new key, without its dead variants and its anchors, and with the new addresses.
    /// Also gives the insertions of the items that its aliases then stand for.
    pub fn clone_entry(&self, model: &Entry, additions: &[Addition]) -> Option<(String, Vec<Edit>)> {
        let (first, new) = (model.key.location.line, &additions[0].version);
        let key = model.key.text().ok()?;
        let start = self.line(first).start + self.indent(first).len();
        let start = start + usize::from(self.text[start..].starts_with(['"', '\'']));
        self.text[start..].starts_with(key).then_some(())?;
        let mut edits = vec![(start..start + key.len(), new.clone())];
        for build in model.variants.iter().flatten().filter(|build| !is_live(build)) {
            let dash = (first..=build.location.line).rev().find(|&number| self.content(number).starts_with('-'))?;
            edits.push((self.extent(dash), String::new()));
        }
        let mut items = BTreeMap::new();
        for (range, mark) in self.marks(first) {
            let name = &self.text[range.clone()];
            if mark == "&" {
                edits.push((range.start - " &".len()..range.end, String::new()));
            } else if let Some((number, own, item)) = self.clone_anchored(name, model, additions) {
                edits.push((range, own));
                items.insert(number, item);
            }
        }
        let at = items.keys().next().map(|&number| self.start_with_comments(number));
        let insertion = at.map(|at| (at..at, items.into_values().collect()));
        Some((self.copy(first, edits, additions), Vec::from_iter(insertion)))
    }

    /// Where the name of each anchor and alias stands in a block, with its `&` or `*`.
    fn marks(&self, first: usize) -> Vec<(Range<usize>, &str)> {
        let whole = self.extent(first);
        let all = regex!(r"[-:,] ([&*])([\w.-]+)|\[(\*)([\w.-]+)").captures_iter(&self.text[whole.clone()]);
        let place = |found: regex::Captures<'_>| {
            let name = found.get(2).or(found.get(4))?;
            let start = whole.start + name.start();
            Some((start..whole.start + name.end(), &self.text[start - 1..start]))
        };
        all.filter_map(place).collect()
    }

    /// For a list's item that holds an address of the model: its line, the name of its copy, and the copy.
    fn clone_anchored(&self, name: &str, model: &Entry, additions: &[Addition]) -> Option<(usize, String, String)> {
        let is_it = |&number: &usize| self.content(number).split_whitespace().take(2).eq(["-", &format!("&{name}")]);
        let (number, new) = ((1..=self.starts.len()).find(is_it)?, &additions[0].version);
        let plain = self.copy(number, Vec::new(), additions);
        if plain == self.text[self.extent(number)] {
            return None;
        }
        let renamed = spellings(&model.version, new).map(|(old, new)| replace_whole(name, &old, &new));
        let own = renamed.into_iter().find(|own| own != name).unwrap_or(format!("{name}-{}", new.replace('.', "_")));
        let item = plain.replacen(&format!("&{name}"), &format!("&{own}"), 1);
        Some((number, own, item))
    }

    /// A block with these edits and the new addresses.
    fn copy(&self, first: usize, mut edits: Vec<Edit>, additions: &[Addition]) -> String {
        let (whole, Addition { model, version, .. }) = (self.extent(first), &additions[0]);
        for number in (first..=self.starts.len()).take_while(|&number| self.line(number).start < whole.end) {
            let (range, line) = (self.line(number), &self.text[self.line(number)]);
            if regex!(r"^[\s-]*(url|name):").is_match(line) && line.contains(|next: char| next.is_ascii_digit()) {
                let stated = additions.iter().find(|own| !own.is_guess && line.contains(&own.model.url));
                let derived = || replace_series(line, &model.version, version);
                edits.push((range, stated.map_or_else(derived, |own| line.replace(&own.model.url, &own.url))));
            }
        }
        let inside = |range: Range<usize>| range.start - whole.start..range.end.min(whole.end) - whole.start;
        apply(&self.text[whole.clone()], edits.into_iter().map(|(range, new)| (inside(range), new)).collect())
    }
}
