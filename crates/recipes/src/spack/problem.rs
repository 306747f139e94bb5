//! Puts the resolver's variables and rules to resolvo, and says which rules clash if it finds no solution.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use hoist_model::{Error, Location, Result, bad_input, check_interrupt};
use resolvo::{
    Candidates, ConditionId, ConditionalRequirement, DenseIndex, Dependencies, DependencyProvider, Interner,
    KnownDependencies, LogicalOperator, NameId, Requirement, SolvableId, Solver, SolverCache, StringId, VersionSetId,
    VersionSetUnionId,
};

use super::condition::{Condition, Test, Value, Variable};
use super::resolve::Resolver;

const MOST_SHOWN_RULES: usize = 16;
const MOST_SEARCHES: usize = 500;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reason {
    pub text: String,
    pub location: Option<Location>,
}

#[derive(Clone)]
pub struct Rule {
    pub when: Condition,
    pub then: Condition,
    /// Of the values that `then` allows, those to try first.
    pub liked: Option<Test>,
    /// `None` for one that only ties hoist's own variables together.
    pub reason: Option<Reason>,
}

impl Rule {
    pub fn new(when: Condition, then: Condition, reason: Option<&Reason>) -> Self {
        Self { when, then, liked: None, reason: reason.cloned() }
    }
}

#[derive(Default)]
struct Tables {
    variables: Vec<Variable>,
    names: HashMap<Variable, usize>,
    values: Vec<(usize, Value)>,
    tests: Vec<(usize, Test)>,
    reasons: Vec<Reason>,
    kept: Option<HashSet<Reason>>,
    unions: Vec<[VersionSetId; 2]>,
    conditions: Vec<resolvo::Condition>,
    choices: Vec<Vec<Condition>>,
    error: Option<Error>,
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl Tables {
    fn test(&mut self, variable: Variable, test: Test) -> VersionSetId {
        let name = *self.names.entry(variable.clone()).or_insert_with(|| push(&mut self.variables, variable));
        VersionSetId::from_index(push(&mut self.tests, (name, test)))
    }

    /// `when` is not a constant.
    fn condition(&mut self, when: &Condition) -> ConditionId {
        let (parts, operator) = match when {
            Condition::All(parts) => (parts, LogicalOperator::And),
            Condition::Any(parts) => (parts, LogicalOperator::Or),
            Condition::Is(variable, test) => {
                let test = resolvo::Condition::Requirement(self.test(variable.clone(), test.clone()));
                return ConditionId::from_index(push(&mut self.conditions, test));
            }
        };
        let parts = Vec::from_iter(parts.iter().map(|part| self.condition(part)));
        let join = |one, other| {
            ConditionId::from_index(push(&mut self.conditions, resolvo::Condition::Binary(operator, one, other)))
        };
        parts.into_iter().reduce(join).expect("a constant is folded away")
    }

    fn encode(&mut self, rules: Vec<Rule>) -> Vec<ConditionalRequirement> {
        let mut encoded = Vec::new();
        for Rule { when, then, liked, reason } in
            rules.into_iter().filter(|rule| !rule.when.is(false) && !rule.then.is(true))
        {
            if self.kept.iter().zip(&reason).any(|(kept, reason)| !kept.contains(reason)) {
                continue;
            }
            self.reasons.extend(reason);
            let (condition, mut waiting) = ((!when.is(true)).then(|| self.condition(&when)), vec![then]);
            while let Some(part) = waiting.pop() {
                let (variable, test) = match part {
                    Condition::All(parts) => {
                        waiting.extend(parts.into_iter().rev());
                        continue;
                    }
                    Condition::Is(variable, test) => (variable, test),
                    Condition::Any(parts) if parts.is_empty() => (Variable::Never, Test::any()),
                    Condition::Any(parts) => (Variable::Choice(push(&mut self.choices, parts)), Test::any()),
                };
                let requirement = match (&liked, &test) {
                    (Some(Test::Words(first)), Test::Words(all))
                        if !first.is_disjoint(all) && !all.is_subset(first) =>
                    {
                        let parts =
                            [all & first, all - first].map(|words| self.test(variable.clone(), Test::Words(words)));
                        Requirement::Union(VersionSetUnionId::from_index(push(&mut self.unions, parts)))
                    }
                    _ => Requirement::Single(self.test(variable, test)),
                };
                encoded.push(ConditionalRequirement { condition, requirement });
            }
        }
        encoded
    }
}

struct Problem<'a> {
    resolver: &'a Resolver<'a>,
    tables: RefCell<Tables>,
}

/// Gives a solution, or else each reason that the search met. Only the rules for `kept` count, if that is given.
pub fn solve(
    resolver: &Resolver,
    rules: &[Rule],
    kept: Option<&[Reason]>,
) -> Result<Result<HashMap<Variable, Value>, Vec<Reason>>> {
    let mut tables = Tables { kept: kept.map(|kept| kept.iter().cloned().collect()), ..Tables::default() };
    let requirements = tables.encode(rules.to_vec());
    let mut solver = Solver::new(Problem { resolver, tables: tables.into() });
    let outcome = solver.solve(resolvo::Problem::new().requirements(requirements));
    let mut tables = solver.provider().tables.take();
    tables.error.take().map_or_else(check_interrupt, Err)?;
    let Ok(chosen) = outcome else { return Ok(Err(tables.reasons)) };
    let chosen = chosen.into_iter().map(|id| &tables.values[id.to_index()]);
    Ok(Ok(chosen.map(|(name, value)| (tables.variables[*name].clone(), value.clone())).collect()))
}

/// resolvo's own report loses conditions, so this searches again with fewer and fewer rules, for a least set that clashes.
pub fn explain(resolver: &Resolver, rules: &[Rule], mut reasons: Vec<Reason>) -> Result<Error> {
    let (mut seen, mut searches) = (HashSet::new(), 0);
    reasons.retain(|reason| seen.insert(reason.clone()));
    let mut width = reasons.len().div_ceil(2);
    while width > 0 {
        // From the end, so that the rules nearest to the user's spec stay.
        let mut end = reasons.len();
        while end > 0 && searches < MOST_SEARCHES {
            let start = end.saturating_sub(width);
            let fewer = [&reasons[..start], &reasons[end..]].concat();
            if solve(resolver, rules, Some(&fewer))?.is_err() {
                reasons = fewer;
            }
            (end, searches) = (start, searches + 1);
        }
        width = if width == 1 { 0 } else { width.div_ceil(2) };
    }
    let describe = |Reason { text, location }: &Reason| {
        location
            .as_ref()
            .map_or(text.clone(), |location| format!("{}:{}: {text}", location.file.display(), location.line))
    };
    let mut lines = Vec::from_iter(reasons.iter().map(describe));
    if lines.len() > MOST_SHOWN_RULES {
        let (half, count) = (MOST_SHOWN_RULES / 2, lines.len());
        lines.splice(half..count - half, [format!("and {} more", count - 2 * half)]);
    }
    Ok(bad_input!("no choice of versions and variants fits")
        .note(format!("these clash:\n{}", lines.join("\n")))
        .help("loosen the spec or packages.yaml, or choose another version"))
}

impl Problem<'_> {
    fn or_stop<T: Default>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            self.tables.borrow_mut().error.get_or_insert(error);
            T::default()
        })
    }
}

impl Interner for Problem<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, solvable: SolvableId) -> impl Display + '_ {
        format!("{:?}", self.tables.borrow().values[solvable.to_index()].1)
    }

    fn display_name(&self, name: NameId) -> impl Display + '_ {
        format!("{:?}", self.tables.borrow().variables[name.to_index()])
    }

    fn display_version_set(&self, test: VersionSetId) -> impl Display + '_ {
        format!("{:?}", self.tables.borrow().tests[test.to_index()].1)
    }

    fn display_string(&self, string: StringId) -> impl Display + '_ {
        string.0
    }

    fn version_set_name(&self, test: VersionSetId) -> NameId {
        NameId::from_index(self.tables.borrow().tests[test.to_index()].0)
    }

    fn solvable_name(&self, solvable: SolvableId) -> NameId {
        NameId::from_index(self.tables.borrow().values[solvable.to_index()].0)
    }

    fn version_sets_in_union(&self, union: VersionSetUnionId) -> impl Iterator<Item = VersionSetId> {
        self.tables.borrow().unions[union.to_index()].into_iter()
    }

    fn resolve_condition(&self, condition: ConditionId) -> resolvo::Condition {
        self.tables.borrow().conditions[condition.to_index()].clone()
    }
}

impl DependencyProvider for Problem<'_> {
    async fn filter_candidates(&self, candidates: &[SolvableId], test: VersionSetId, inverse: bool) -> Vec<SolvableId> {
        let tables = self.tables.borrow();
        let passes =
            |id: &SolvableId| tables.tests[test.to_index()].1.passes(&tables.values[id.to_index()].1) != inverse;
        candidates.iter().copied().filter(passes).collect()
    }

    async fn get_candidates(&self, name: NameId) -> Option<Candidates> {
        let variable = self.tables.borrow().variables[name.to_index()].clone();
        let values = match variable {
            Variable::Choice(choice) => {
                (0..self.tables.borrow().choices[choice].len()).map(|index| Value::Word(index.to_string())).collect()
            }
            _ => self.or_stop(self.resolver.values(&variable)),
        };
        let all = &mut self.tables.borrow_mut().values;
        let candidates =
            values.into_iter().map(|value| SolvableId::from_index(push(all, (name.to_index(), value)))).collect();
        Some(Candidates { candidates, ..Candidates::default() })
    }

    /// They were numbered from the most liked on.
    async fn sort_candidates(&self, _: &SolverCache<Self>, solvables: &mut [SolvableId]) {
        solvables.sort_by_key(|id| id.to_index());
    }

    async fn get_dependencies(&self, solvable: SolvableId) -> Dependencies {
        let (name, value) = self.tables.borrow().values[solvable.to_index()].clone();
        let variable = self.tables.borrow().variables[name].clone();
        let rules = match (&variable, &value) {
            (Variable::Choice(choice), Value::Word(index)) => {
                let alternatives = &self.tables.borrow().choices[*choice];
                vec![Rule::new(Condition::constant(true), alternatives[index.parse().unwrap_or(0)].clone(), None)]
            }
            _ => self.or_stop(self.resolver.rules(&variable, &value)),
        };
        Dependencies::Known(KnownDependencies {
            requirements: self.tables.borrow_mut().encode(rules),
            constrains: Vec::new(),
        })
    }

    fn should_cancel_with_value(&self) -> Option<Box<dyn Any>> {
        (self.tables.borrow().error.is_some() || check_interrupt().is_err()).then(|| Box::new(()) as _)
    }
}
