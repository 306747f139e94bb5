//! Python's environment markers (PEP 508), judged for CPython on Linux with no extra chosen.

use hoist_model::compare_versions;

const NESTING_LIMIT: usize = 32;

/// `None` if the marker is malformed. An empty one holds.
pub fn holds(marker: &str, python: &str) -> Option<bool> {
    let mut parser = Parser { rest: marker.trim(), python };
    if parser.rest.is_empty() {
        return Some(true);
    }
    parser.any(0).filter(|_| parser.rest.trim().is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    python: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn any(&mut self, depth: usize) -> Option<bool> {
        let (mut any, mut all) = (false, self.comparison(depth)?);
        loop {
            if self.eat("and") {
                all &= self.comparison(depth)?;
            } else if self.eat("or") {
                (any, all) = (any || all, self.comparison(depth)?);
            } else {
                return Some(any || all);
            }
        }
    }

    fn comparison(&mut self, depth: usize) -> Option<bool> {
        if depth < NESTING_LIMIT && self.eat("(") {
            return self.any(depth + 1).filter(|_| self.eat(")"));
        }
        let left = self.value()?;
        let operator = ["===", "==", "!=", "~=", "<=", ">=", "<", ">", "not in", "in"]
            .into_iter()
            .find(|operator| self.eat(operator))?;
        let right = self.value()?;
        let plain = |version: &str| version.trim_end_matches(".*").trim_end_matches(".0").to_owned();
        let order = compare_versions(&plain(left), &plain(right));
        Some(match operator {
            "in" => right.contains(left),
            "not in" => !right.contains(left),
            "==" | "===" => plain(left) == plain(right),
            "!=" => plain(left) != plain(right),
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            _ => order.is_ge(),
        })
    }

    fn value(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let value;
        if let Some(quote) = text.chars().next().filter(|first| "'\"".contains(*first)) {
            (value, self.rest) = text[1..].split_once(quote)?;
            return Some(value);
        }
        (value, self.rest) = text.split_at(
            text.find(|next: char| !next.is_ascii_alphabetic() && !"_.".contains(next)).unwrap_or(text.len()),
        );
        Some(match value.replace('.', "_").as_str() {
            "python_version" | "python_full_version" | "implementation_version" => self.python,
            "os_name" => "posix",
            "sys_platform" => "linux",
            "platform_system" => "Linux",
            "platform_machine" => std::env::consts::ARCH,
            "implementation_name" => "cpython",
            "platform_python_implementation" | "python_implementation" => "CPython",
            "extra" | "platform_release" | "platform_version" => "",
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn markers_are_judged_for_linux() {
        for (marker, expected) in [
            ("python_version < '3.9'", Some(false)),
            ("python_version >= \"3.10\" and (os_name == 'nt' or 'linux' in sys_platform)", Some(true)),
            ("extra == 'test' and os_name == 'posix' or platform_system != 'Linux'", Some(false)),
            ("python_version >", None),
        ] {
            assert_eq!(super::holds(marker, "3.12"), expected, "{marker}");
        }
    }
}
