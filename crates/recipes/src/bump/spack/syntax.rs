//! A Python file as statements, items and elements that can be cloned, dropped and put in place.

use std::ops::Range;

use hoist_model::{Result, failed};
use tree_sitter::{Node, Parser, Tree};

use crate::bump::text::{Edit, line_end, line_start};

pub struct Syntax<'a> {
    pub text: &'a str,
    tree: Tree,
}

/// A plain string, or several in a row.
pub struct Literal<'a> {
    pub node: Node<'a>,
    pub value: String,
    /// The text between each pair of quotes.
    pieces: Vec<Range<usize>>,
}

impl Literal<'_> {
    /// Keeps the quotes, and the breaks between pieces as far as the new value has the old one's start.
    pub fn change_to(&self, value: &str, text: &str) -> Edit {
        let (mut rest, last) = (value, &self.pieces[self.pieces.len() - 1]);
        let mut kept = self.pieces.iter().take(self.pieces.len() - 1);
        let changed = kept.find(|&piece| rest.strip_prefix(&text[piece.clone()]).map(|after| rest = after).is_none());
        (changed.unwrap_or(last).start..last.end, rest.into())
    }
}

pub fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

/// The node and all that hold it, as far as each is a statement, an item or an element. The innermost comes first.
pub fn members(node: Node) -> impl Iterator<Item = Node> {
    let is_member = |node: &Node| {
        node.parent()
            .is_some_and(|parent| ["block", "module", "dictionary", "list", "tuple", "set"].contains(&parent.kind()))
    };
    std::iter::successors(Some(node), Node::parent).filter(is_member)
}

pub fn holds(outer: Node, inner: Node) -> bool {
    outer.start_byte() <= inner.start_byte() && inner.end_byte() <= outer.end_byte()
}

pub fn is_statement(node: Node) -> bool {
    node.kind().ends_with("_statement") || node.kind().ends_with("_definition")
}

pub fn descendants<'a>(node: Node<'a>, kinds: &[&str]) -> Vec<Node<'a>> {
    let (mut pending, mut found) = (vec![node], Vec::new());
    while let Some(next) = pending.pop() {
        match next.kind() {
            kind if kinds.contains(&kind) => found.push(next),
            // A method's strings declare nothing.
            "function_definition" => {}
            _ => pending.extend(children(next).into_iter().rev()),
        }
    }
    found
}

impl<'a> Syntax<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut parser = Parser::new();
        let tree =
            parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok().and_then(|()| parser.parse(text, None));
        Ok(Self { text, tree: tree.ok_or_else(|| failed!("cannot parse the recipe"))? })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn of(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    pub fn literals<'t>(&self, inside: Node<'t>) -> Vec<Literal<'t>> {
        let literal = |node: Node<'t>| {
            let strings = if node.kind() == "string" { vec![node] } else { children(node) };
            let piece = |string: Node| {
                Some(string.child(0)?.end_byte()..string.child(string.child_count().checked_sub(1)?)?.start_byte())
            };
            let pieces =
                strings.into_iter().map(piece).collect::<Option<Vec<_>>>().filter(|pieces| !pieces.is_empty())?;
            Some(Literal {
                node,
                value: pieces.iter().map(|piece| self.text.get(piece.clone())).collect::<Option<_>>()?,
                pieces,
            })
        };
        descendants(inside, &["string", "concatenated_string"]).into_iter().filter_map(literal).collect()
    }

    /// The function that a statement calls.
    pub fn callee(&self, statement: Node) -> Option<&'a str> {
        Some(self.of(statement.named_child(0).filter(|call| call.kind() == "call")?.child_by_field_name("function")?))
    }

    pub fn keyword<'t>(&self, inside: Node<'t>, name: &str) -> Option<Node<'t>> {
        let is_it = |argument: &Node| argument.child_by_field_name("name").is_some_and(|own| self.of(own) == name);
        descendants(inside, &["keyword_argument"]).into_iter().find(is_it)
    }

    /// The blanks before it, if it starts its line.
    pub fn indent(&self, node: Node) -> Option<&'a str> {
        Some(&self.text[line_start(self.text, node.start_byte())..node.start_byte()])
            .filter(|before| before.trim().is_empty())
    }

    fn comma(&self, node: Node) -> Option<usize> {
        node.next_sibling().filter(|next| next.kind() == ",").map(|comma| comma.end_byte())
    }

    /// The lines that hold it and nothing else but a comma and a comment.
    fn own_lines(&self, node: Node) -> Option<Range<usize>> {
        let end = self.comma(node).unwrap_or(node.end_byte());
        let rest = self.text[end..line_end(self.text, end)].trim();
        (rest.is_empty() || rest.starts_with('#'))
            .then_some(node.start_byte() - self.indent(node)?.len()..line_end(self.text, end))
    }

    /// The comment lines straight above it.
    pub fn comments_above(&self, node: Node) -> Range<usize> {
        let end = line_start(self.text, node.start_byte());
        let lines = self.text[..end]
            .split_inclusive('\n')
            .rev()
            .take_while(|line| self.indent(node).is_some() && line.trim_start().starts_with('#'));
        end - lines.map(str::len).sum::<usize>()..end
    }

    /// Whether these are statements with a blank line after each.
    pub fn stand_apart(&self, all: &[Node]) -> bool {
        let is_apart = |[one, next]: &[Node; 2]| self.text[one.end_byte()..next.start_byte()].contains("\n\n");
        all.len() > 2 && is_statement(all[0]) && all.array_windows().all(is_apart)
    }

    /// Takes out an item, an element or an argument, with its comma.
    pub fn remove(&self, node: Node) -> Edit {
        let before = || {
            node.prev_named_sibling()
                .filter(|other| other.kind() != "comment")
                .map(|other| other.end_byte()..node.end_byte())
        };
        let after = || {
            node.start_byte()
                ..node
                    .next_named_sibling()
                    .map_or(self.comma(node).unwrap_or(node.end_byte()), |next| next.start_byte())
        };
        (self.own_lines(node).or_else(before).unwrap_or_else(after), String::new())
    }

    /// Takes out items of dictionaries, each of which keeps another.
    pub fn remove_items(&self, items: &[Node]) -> Vec<Edit> {
        let range = |item: &Node| {
            let all = children(item.parent()?);
            let at = all.iter().position(|own| own == item)?;
            Some(if all[..at].iter().all(|own| items.contains(own)) {
                item.start_byte()..all.get(at + 1)?.start_byte()
            } else {
                all[at - 1].end_byte()..item.end_byte()
            })
        };
        items.iter().filter_map(range).map(|range| (range, String::new())).collect()
    }

    /// `comment` is whole lines. `is_above_comments` leaves those of `sibling` with it.
    pub fn insert_before(&self, sibling: Node, new: &str, comment: &str, is_above_comments: bool) -> Vec<Edit> {
        let (comments, mark) = (self.comments_above(sibling), if is_statement(sibling) { "" } else { "," });
        let at = if is_above_comments { comments.start } else { comments.end };
        vec![match self.indent(sibling).filter(|_| is_statement(sibling) || self.own_lines(sibling).is_some()) {
            Some(indent) => (at..at, format!("{comment}{indent}{new}{mark}\n")),
            None => (sibling.start_byte()..sibling.start_byte(), format!("{new}, ")),
        }]
    }

    pub fn insert_after(&self, sibling: Node, new: &str, comment: &str) -> Vec<Edit> {
        let end = sibling.end_byte();
        let (Some(lines), Some(indent)) = (self.own_lines(sibling), self.indent(sibling)) else {
            return vec![(end..end, format!(", {new}"))];
        };
        let (has_comma, lacks_comma) =
            (self.comma(sibling).is_some(), self.comma(sibling).is_none() && !is_statement(sibling));
        let line = format!("{comment}{indent}{new}{}\n", if has_comma { "," } else { "" });
        vec![(end..end, if lacks_comma { "," } else { "" }.into()), (lines.end..lines.end, line)]
    }
}
