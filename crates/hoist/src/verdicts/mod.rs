//! Shows the table of packages by node classes.

mod html;

use std::collections::HashSet;
use std::fmt::Write;

use hoist_gpu::check::{Cell, Finding, Row, Status};
use hoist_gpu::node::Node;
use hoist_model::{Result, failed};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Column {
    pub heading: String,
    pub node: Node,
}

impl Column {
    pub fn named(node: Node) -> Self {
        Self { heading: node.name.clone(), node }
    }
}

pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

fn verdict(cell: &Cell) -> &'static str {
    if cell.status == Status::Fails && !cell.is_failure() { "fails (waived)" } else { cell.status.name() }
}

fn sentence(finding: &Finding) -> String {
    let Finding { file, more_files, reason, remedy, waived, .. } = finding;
    let others = if *more_files == 0 { String::new() } else { format!(" and {more_files} more") };
    let ending = waived
        .as_ref()
        .map(|reason| format!(". Waived: {reason}"))
        .or(remedy.as_ref().map(|remedy| format!(". Remedy: {remedy}")));
    format!("{file}{others}: {reason}{}", ending.unwrap_or_default())
}

fn rule_name(finding: &Finding) -> String {
    json!(finding.rule).as_str().unwrap_or_default().to_owned()
}

impl Table {
    pub fn outcome(&self) -> Result<()> {
        let cells = self
            .rows
            .iter()
            .flat_map(|row| row.cells.iter().zip(&self.columns).map(move |(cell, column)| (row, cell, column)));
        let mut failures = cells.filter(|(_, cell, _)| cell.is_failure());
        let Some((row, _, column)) = failures.next() else { return Ok(()) };
        let more = Some(failures.count())
            .filter(|&count| count > 0)
            .map(|count| format!("; the table has {count} more such cells"));
        Err(failed!("{} will not run on {}{}", row.package, column.heading, more.unwrap_or_default()))
    }

    /// Where one package is there twice, its place tells which is which.
    fn labels(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let repeated: HashSet<_> =
            self.rows.iter().map(|row| &row.package).filter(|&name| !seen.insert(name)).collect();
        let label = |row: &Row| match repeated.contains(&row.package) {
            true => format!("{} ({})", row.package, row.source),
            false => row.package.clone(),
        };
        self.rows.iter().map(label).collect()
    }

    pub fn text(&self, most_notes: Option<usize>) -> String {
        let labels = self.labels();
        let head = ["package"].into_iter().chain(self.columns.iter().map(|column| column.heading.as_str())).collect();
        let body = self.rows.iter().zip(&labels).map(|(row, label)| {
            [label.as_str()].into_iter().chain(row.cells.iter().map(|cell| verdict(cell) as _)).collect()
        });
        let lines: Vec<Vec<&str>> = [head].into_iter().chain(body).collect();
        let width = |index: usize| lines.iter().map(|line| line[index].chars().count()).max().unwrap_or(0);
        let (widths, mut text) = (Vec::from_iter((0..=self.columns.len()).map(width)), String::new());
        for line in &lines {
            let padded: String = line.iter().zip(&widths).map(|(word, width)| format!("{word:width$}  ")).collect();
            let _ = writeln!(text, "{}", padded.trim_end());
        }
        let (mut notes, mut told) = (Vec::new(), HashSet::new());
        for (row, label) in self.rows.iter().zip(&labels) {
            for (cell, column) in row.cells.iter().zip(&self.columns) {
                if cell.status > Status::Native {
                    let _ = writeln!(text, "\n{label} on {}", column.heading);
                }
                for finding in &cell.findings {
                    if finding.status > Status::Native {
                        let _ = writeln!(
                            text,
                            "  {} [{}] {}",
                            finding.status.name(),
                            rule_name(finding),
                            sentence(finding)
                        );
                    } else if told.insert((label, sentence(finding))) {
                        notes.push((finding.status, format!("  {label}: {}\n", sentence(finding))));
                    }
                }
            }
        }
        notes.sort_by_key(|note| note.0);
        let hidden = notes.split_off(notes.len().min(most_notes.unwrap_or(usize::MAX))).len();
        text.extend(notes.first().map(|_| "\nNotes\n"));
        text.extend(notes.into_iter().map(|note| note.1));
        text.extend(
            (hidden > 0 && most_notes != Some(0)).then(|| format!("  and {hidden} more, which --verbose shows\n")),
        );
        text
    }

    pub fn json(&self) -> Value {
        let node = |column: &Column| {
            let mut described = json!(column.node);
            described["name"] = json!(column.heading);
            described
        };
        let cell = |(cell, column): (&Cell, &Column)| {
            let deciding = cell.findings.first().filter(|finding| finding.status == cell.status);
            json!({
                "node": column.heading,
                "status": cell.status,
                "waived": cell.status == Status::Fails && !cell.is_failure(),
                "reason": deciding.map(|finding| &finding.reason),
                "remedy": deciding.and_then(|finding| finding.remedy.as_ref()),
                "findings": cell.findings,
            })
        };
        let row = |row: &Row| json!({"name": row.package, "source": row.source, "results": Vec::from_iter(row.cells.iter().zip(&self.columns).map(cell))});
        json!({
            "passed": self.outcome().is_ok(),
            "nodes": Vec::from_iter(self.columns.iter().map(node)),
            "packages": Vec::from_iter(self.rows.iter().map(row)),
        })
    }
}
