//! The fallback where user namespaces are off. It limits paths, TCP and signals, as far as the kernel can.

use std::io;
use std::os::unix::process::CommandExt;

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};

use super::plan::Plan;

const NEWEST: ABI = ABI::V6;

pub fn run(plan: &Plan) -> io::Result<i32> {
    if restrict(plan).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
        return Err(io::Error::other("the kernel does not offer Landlock"));
    }
    if plan.command.is_empty() {
        return Ok(0);
    }
    let error = plan.job()?.exec();
    Err(io::Error::other(format!("cannot run {}: {error}", plan.command[0])))
}

fn restrict(plan: &Plan) -> Result<RulesetStatus, RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
    if !plan.network {
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST))?;
    }
    let paths =
        |is_writable| plan.mounts.iter().filter(move |mount| mount.is_writable == is_writable).map(|mount| &mount.host);
    let restricted = (ruleset.create()?)
        .add_rules(path_beneath_rules(paths(false), AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(paths(true), AccessFs::from_all(NEWEST)))?
        .restrict_self()?;
    Ok(restricted.ruleset)
}
