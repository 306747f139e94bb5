//! Spares a query the commands whose output only completes a path in a step or in `%files`.
//!
//! No header holds those lines, and `%{python3_sitelib}` may start Python each time that it is used.

use hoist_model::Result;

use super::Macros;
use super::syntax::reference_length;
use crate::parse::is_structure;

impl Macros {
    /// Expands a line that nothing will read, unless it turns out to start a section or to be a conditional.
    pub(crate) fn expand_unread(&self, line: &str) -> Result<String> {
        let text = line.trim();
        let is_one_reference = text.strip_prefix('%').is_some_and(|rest| reference_length(rest) == Some(rest.len()));
        if is_one_reference || !text.contains("}/") {
            return self.expand(line);
        }
        self.collect(|out| {
            self.0.unread.set(out);
            let outcome = self.expand_into(line, out);
            self.0.unread.set(std::ptr::null());
            outcome
        })
    }

    /// What feeds a definition, an argument or an expression goes to another text than the line's own.
    pub(super) fn goes_unread(&self, out: &String) -> bool {
        std::ptr::eq(out, self.0.unread.get())
            && self.0.frames.borrow().is_empty()
            && !out.contains('\n')
            && !is_structure(out)
    }
}
