//! Gives a new version the dependencies, and the places in lists, that its model has.

use tree_sitter::Node;

use super::Cloner;
use crate::bump::cannot_edit;
use crate::bump::names::{self, split_flavour};
use crate::bump::plan::Addition;
use crate::bump::spack::syntax::{Literal, children, descendants, holds, is_statement, members};
use crate::bump::text::Edit;

impl<'a> Cloner<'a> {
    /// The calls that apply to the model alone.
    pub(super) fn conditions(&self) -> impl Iterator<Item = Node<'a>> {
        let calls = descendants(self.syntax.root(), &["expression_statement"]).into_iter();
        calls.filter(|&statement| self.condition(statement) == Some(&self.addition.model.version))
    }

    /// As a dependency on the flavour's CUDA does, or on the same version of a sister package.
    pub(super) fn goes_with_each_version(&self, statement: Node<'a>) -> bool {
        let is_tied = |spec: &Literal| {
            self.respelt(&spec.value) != spec.value
                || spec.value.starts_with("cuda@") && self.plain().0 != self.addition.model.version
        };
        matches!(self.syntax.callee(statement), Some("depends_on" | "provides"))
            && self.inside(statement).next().is_some_and(is_tied)
    }

    /// For a flavour that is new to the recipe, a dependency on its CUDA, modelled on the last that is written out.
    pub(super) fn tie_to_cuda(&self) -> Option<Vec<Edit>> {
        let (syntax, Addition { model, version, url, .. }) = (self.syntax, self.addition);
        let major = names::major_of(split_flavour(version, url).1)
            .filter(|&major| Some(major) != names::major_of(split_flavour(&model.version, &model.url).1))?;
        let stated = self.literals.iter().filter(|literal| regex!(r"^cuda@\d").is_match(&literal.value));
        let calls = stated
            .filter_map(|literal| Some((literal, members(literal.node).next()?)))
            .filter(|pair| syntax.callee(pair.1) == Some("depends_on"));
        let (spec, call, when) = calls
            .filter_map(|(spec, call)| Some((spec, call, syntax.keyword(call, "when")?.child_by_field_name("value")?)))
            .next_back()?;
        let edits =
            vec![spec.change_to(&format!("cuda@{major}"), syntax.text), (when.byte_range(), format!("\"@{version}\""))];
        let in_class = members(call).find(|member| {
            member.parent().and_then(|block| block.parent()).is_some_and(|owner| owner.kind() == "class_definition")
        })?;
        Some(syntax.insert_after(
            in_class,
            &self.clone_of(call, edits, &|problem| cannot_edit(problem, &model.location)).ok()?,
            "",
        ))
    }

    /// Adds the new version wherever else the model is one of a list of versions.
    pub(super) fn mention(&self, unit: Node<'a>) -> Vec<Edit> {
        let is_listed = |element: &Node<'a>| {
            let is_version = |other: &Node<'a>| {
                other.kind() == "string"
                    && self.inside(*other).all(|literal| regex!(r"^@?=?[\w.-]+$").is_match(&literal.value))
            };
            let all = element
                .parent()
                .filter(|list| ["list", "tuple", "set"].contains(&list.kind()))
                .map(children)
                .unwrap_or_default();
            let statement = members(*element).find(|&member| is_statement(member));
            let has_use = |statement: Node| match statement.kind() {
                "for_statement" => {
                    regex!(r"(depends_on|provides)\(").is_match(self.syntax.of(statement))
                        && !self.syntax.of(statement).contains("patch(")
                }
                _ => self.syntax.callee(statement).is_none(),
            };
            let has_new = all.iter().any(|&other| {
                self.inside(other)
                    .any(|literal| literal.value == self.respelt(self.syntax.of(*element).trim_matches(['"', '\''])))
            });
            !all.is_empty() && all.iter().all(is_version) && !has_new && statement.is_some_and(has_use)
        };
        let elements = self.literals.iter().filter(|literal| self.names_model(literal) && !holds(unit, literal.node));
        let members = elements
            .map(|literal| literal.node)
            .filter(is_listed)
            .chain(self.conditions().filter(|&statement| self.goes_with_each_version(statement)));
        let clone = |member: Node<'a>| {
            let edits =
                self.inside(member).map(|literal| literal.change_to(&self.respelt(&literal.value), self.syntax.text));
            self.place(member, edits.collect(), &|problem| cannot_edit(problem, &self.addition.model.location))
                .unwrap_or_default()
        };
        members.flat_map(clone).collect()
    }
}
