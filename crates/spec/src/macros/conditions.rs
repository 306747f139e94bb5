//! Build conditionals: `%bcond` and the macros that test them. A host's own macro files may replace these.

use hoist_model::{Result, bad_input};

use super::Macros;
use super::builtins::{Builtin, Form, bit, builtin, silently};

pub static ALL: &[Builtin] = &[
    builtin("defined", Form::Unary(|macros, name| Ok(bit(macros.is_defined(name))))),
    builtin("undefined", Form::Unary(|macros, name| Ok(bit(!macros.is_defined(name))))),
    builtin("with", Form::Unary(|macros, feature| Ok(bit(is_on(macros, feature))))),
    builtin("without", Form::Unary(|macros, feature| Ok(bit(!is_on(macros, feature))))),
    builtin("bcond_with", Form::Unary(|macros, feature| declare(macros, feature, "0"))),
    builtin("bcond_without", Form::Unary(|macros, feature| declare(macros, feature, "1"))),
    builtin("bcond", Form::Variadic(bcond)),
    builtin("bcond_override_default", Form::Variadic(override_default)),
];

fn is_on(macros: &Macros, feature: &str) -> bool {
    macros.is_defined(&format!("with_{feature}"))
}

fn bcond(macros: &Macros, arguments: &[String]) -> Result<String> {
    match arguments {
        [feature, default, ..] => declare(macros, feature, default),
        _ => Err(bad_input!("%bcond needs a name and a default").help("write %bcond NAME 1, or %bcond NAME 0")),
    }
}

fn override_default(macros: &Macros, arguments: &[String]) -> Result<String> {
    match arguments {
        [feature, default, ..] => silently(|| macros.set(&format!("bcond_override_default_{feature}"), default)),
        _ => Err(bad_input!("%bcond_override_default needs a name and a default")),
    }
}

/// `--with` and `--without` define the two switches.
fn declare(macros: &Macros, feature: &str, default: &str) -> Result<String> {
    let overridden = macros.value(&format!("bcond_override_default_{feature}"))?;
    let is_on = if macros.holds(if overridden.is_empty() { default } else { &overridden })? {
        !macros.is_defined(&format!("_without_{feature}"))
    } else {
        macros.is_defined(&format!("_with_{feature}"))
    };
    if is_on {
        macros.set(&format!("with_{feature}"), "1");
    }
    Ok(String::new())
}
