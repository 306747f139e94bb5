//! The table as one page, with no script and nothing to fetch.

use std::fmt::Write;

use hoist_formats::repodata::Text;
use hoist_gpu::check::Status;

use super::{Column, Table, rule_name, sentence, verdict};

const START: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hoist check</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { margin: 2rem; max-width: 90rem }
table { border-collapse: collapse }
th, td { border: 1px solid #8886; padding: .4rem .7rem; text-align: left; vertical-align: top; overflow-wrap: anywhere }
thead th { position: sticky; top: 0; background: Canvas }
td { min-width: 9rem; max-width: 30rem }
small { display: block; font-weight: normal; opacity: .75 }
summary { cursor: pointer; font-weight: 600 }
ul { margin: .3rem 0 0; padding-left: 1.1rem; font-size: .9em }
.native { background: #2a52 } .jit { background: #ea03 } .unknown, .waived { background: #8883 } .fails { background: #e334 }
</style>
"#;

impl Table {
    pub fn html(&self) -> String {
        let outcome = self.outcome().map_or_else(|error| error.message.clone(), |()| "Nothing fails".into());
        let mut page =
            format!("{START}<h1>hoist check</h1>\n<p>{}.</p>\n<table>\n<thead><tr><th>Package</th>", Text(&outcome));
        for column in &self.columns {
            let _ = write!(page, "<th>{}<small>{}</small></th>", Text(&column.heading), Text(&describe(column)));
        }
        page += "</tr></thead>\n";
        for row in &self.rows {
            let _ =
                write!(page, "<tr><th scope=\"row\">{}<small>{}</small></th>", Text(&row.package), Text(&row.source));
            for cell in &row.cells {
                let class =
                    if cell.status == Status::Fails && !cell.is_failure() { "waived" } else { cell.status.name() };
                let open = if cell.is_failure() { " open" } else { "" };
                let _ = write!(
                    page,
                    "\n<td class=\"{}\"><details{open}><summary>{}</summary><ul>",
                    class.to_lowercase(),
                    verdict(cell)
                );
                for finding in &cell.findings {
                    let _ = write!(
                        page,
                        "<li><b>{}</b> [{}] {}</li>",
                        finding.status.name(),
                        rule_name(finding),
                        Text(&sentence(finding))
                    );
                }
                page += "</ul></details></td>";
            }
            page += "</tr>\n";
        }
        page + "</table>\n</html>\n"
    }
}

fn describe(Column { node, .. }: &Column) -> String {
    let versions = [("driver", &node.driver), ("glibc", &node.glibc)];
    let versions = versions.into_iter().filter_map(|(name, version)| Some(format!("{name} {}", version.as_ref()?)));
    Vec::from_iter(node.cpu.iter().cloned().chain(node.sm.iter().map(|sm| format!("sm_{sm}"))).chain(versions))
        .join(", ")
}
