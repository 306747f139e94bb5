//! YAML's blocks, by their indentation. Lines count from 1.

use std::ops::Range;

pub struct Lines<'a> {
    pub text: &'a str,
    pub starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        let ends = text.match_indices('\n').map(|end| end.0 + 1).filter(|&start| start < text.len());
        Self { text, starts: [0].into_iter().chain(ends).collect() }
    }

    pub fn line(&self, number: usize) -> Range<usize> {
        let start = |index: usize| self.starts.get(index).copied().unwrap_or(self.text.len());
        start(number - 1)..start(number)
    }

    pub fn indent(&self, number: usize) -> &'a str {
        let line = &self.text[self.line(number)];
        &line[..line.len() - line.trim_start_matches(' ').len()]
    }

    pub fn content(&self, number: usize) -> &'a str {
        self.text[self.line(number)].trim()
    }

    /// A line, and those below it that are indented further.
    pub fn extent(&self, first: usize) -> Range<usize> {
        let is_deeper =
            |number: &usize| self.indent(*number).len() > self.indent(first).len() && !self.content(*number).is_empty();
        let is_filler = |number: &usize| self.content(*number).is_empty() || self.content(*number).starts_with('#');
        let inside = (first + 1..=self.starts.len()).take_while(|number| is_deeper(number) || is_filler(number));
        self.line(first).start..self.line(inside.filter(is_deeper).last().unwrap_or(first)).end
    }

    pub fn start_with_comments(&self, number: usize) -> usize {
        let is_its = |above: &usize| {
            self.content(*above).starts_with('#') && self.indent(*above).len() <= self.indent(number).len()
        };
        self.line((1..number).rev().take_while(is_its).last().unwrap_or(number)).start
    }
}
