//! `hoist repack` and `hoist sign`

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use hoist_engine::Engine;
use hoist_engine::openpgp::TrustedKeys;
use hoist_engine::reissue::Original;
use hoist_formats::rpm;
use hoist_gpu::driver::DriverLibraries;
use hoist_model::{Compression, Package, Result, bad_input, check_interrupt};
use hoist_recipes::reissue::{self, Action, SpecText};

use crate::cli::Shared;
use crate::editing::Draft;
use crate::setup;
use crate::signing::Signing;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// RPM files, or the names of installed packages
    #[arg(required = true, value_name = "RPM")]
    inputs: Vec<String>,
    /// Where packages go
    #[arg(short, long, value_name = "DIR", default_value = "dist")]
    output: PathBuf,
    /// Remove a tag, a dependency, a scriptlet or one of its lines
    #[arg(long, value_name = "TAG[=VALUE]")]
    drop: Vec<String>,
    /// Change a tag, a scriptlet, or the dependency of this name
    #[arg(long, value_name = "TAG=VALUE")]
    set: Vec<String>,
    /// Add a dependency, or lines to a scriptlet or the description
    #[arg(long, value_name = "TAG=VALUE")]
    add: Vec<String>,
    /// Remove the files that a path or a pattern names
    #[arg(long, value_name = "PATTERN")]
    drop_file: Vec<String>,
    /// Give a file new contents
    #[arg(long, value_name = "PATH=LOCAL", value_parser = pair)]
    replace_file: Vec<(String, String)>,
    /// Move files to another prefix
    #[arg(long = "move", value_name = "FROM=TO", value_parser = pair)]
    moves: Vec<(String, String)>,
    /// Add a file, or a directory with all in it
    #[arg(long, value_name = "PATH=LOCAL", value_parser = pair)]
    add_file: Vec<(String, String)>,
    /// Then open the package as a spec in $EDITOR
    #[arg(short, long)]
    edit: bool,
    /// Compress the payload afresh: fast, default, small or CODEC:LEVEL
    #[arg(long, value_name = "HOW")]
    compress: Option<Compression>,
    /// Refuse an input that this public key did not sign
    #[arg(long, value_name = "KEY")]
    verify: Vec<PathBuf>,
    /// Find installed packages in this root file system
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print the packages' paths, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Args)]
pub struct SignArguments {
    /// RPM files, each of which is replaced by its signed form
    #[arg(required = true, value_name = "RPM")]
    inputs: Vec<PathBuf>,
    /// Refuse an input that this public key did not sign
    #[arg(long, value_name = "KEY")]
    verify: Vec<PathBuf>,
    #[command(flatten)]
    signing: Signing,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(left, right)| (left.into(), right.into()))
        .ok_or("it needs two paths with = between them")
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let site = Site::read(shared.site.as_deref())?;
    let (engine, trusted) =
        (setup::plain_engine(shared, &site, Some(&arguments.signing))?, trusted_keys(&arguments.verify)?);
    let driver = DriverLibraries::with(&site.driver_libraries);
    let inputs: Vec<_> = arguments.inputs.iter().map(PathBuf::from).collect();
    setup::while_building(&engine, || {
        let mut staged: Vec<(_, PathBuf, Package)> = Vec::new();
        for input in &arguments.inputs {
            let is_file = input.contains('/') || input.ends_with(".rpm") || Path::new(input).is_file();
            let original = match is_file {
                true => engine.open_rpm(input.as_ref())?,
                false => engine.open_installed(input, &setup::existing(&arguments.root)?)?,
            };
            verify(&engine, &original, trusted.as_ref())?;
            let (mut package, draft) = arguments.edited(&engine, &original, &driver)?;
            let path = arguments.output.join(rpm::file_name(&package));
            refuse_to_replace(&path, &inputs)?;
            if staged.iter().any(|other| other.1 == path) {
                return Err(
                    bad_input!("two inputs would both write {}", path.display()).help("repack them one at a time")
                );
            }
            let stage = || engine.stage_reissue(&original, &package, &arguments.output, arguments.compress);
            let file = (!arguments.dry_run).then(stage).transpose()?;
            draft.into_iter().for_each(Draft::discard);
            package.tree.clear();
            staged.push((file, path, package));
        }
        check_interrupt()?;
        let mut published = Vec::new();
        for (file, path, package) in staged {
            file.map_or(Ok(()), |file| file.publish(&path))?;
            published.push((path, package));
        }
        report(&published, shared)
    })
}

impl Arguments {
    fn edited(
        &self,
        engine: &Arc<Engine>,
        original: &Original,
        driver: &DriverLibraries,
    ) -> Result<(Package, Option<Draft>)> {
        let mut package = original.package.clone();
        for (flag, action, edits) in
            [("drop", Action::Drop, &self.drop), ("set", Action::Set, &self.set), ("add", Action::Add, &self.add)]
        {
            for edit in edits {
                reissue::edit_tag(&mut package, action, edit)
                    .map_err(|error| error.note(format!("it is in --{flag} '{edit}'")))?;
            }
        }
        self.drop_file.iter().try_for_each(|pattern| reissue::drop_files(&mut package, pattern))?;
        let put = |package: &mut Package, pairs: &[(String, String)], replaces| {
            pairs.iter().try_for_each(|(path, local)| {
                reissue::put_files(package, engine, driver, (path, local.as_ref()), replaces)
            })
        };
        put(&mut package, &self.replace_file, true)?;
        self.moves.iter().try_for_each(|(from, to)| reissue::move_prefix(&mut package, from, to, &engine.reporter))?;
        put(&mut package, &self.add_file, false)?;
        reissue::settle(&original.package, &mut package)?;
        if !self.edit {
            return Ok((package, None));
        }
        let (before, draft) = (package.clone(), Draft::new(engine, &package)?);
        let text = SpecText::of(&package)?.0.concat();
        draft.apply(&mut package, [&text, &draft.edit(&text)?], &[], None)?;
        reissue::settle(&before, &mut package).map(|()| (package, Some(draft)))
    }
}

pub fn refuse_to_replace(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let identity = |path: &Path| fs_err::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity(output).is_some_and(|output| inputs.iter().any(|input| identity(input) == Some(output))) {
        return Err(bad_input!("the result would replace the input {}", output.display())
            .help("give it a new release, or write it to another directory"));
    }
    Ok(())
}

fn trusted_keys(paths: &[PathBuf]) -> Result<Option<TrustedKeys>> {
    (!paths.is_empty()).then(|| TrustedKeys::read(paths)).transpose()
}

fn verify(engine: &Engine, original: &Original, trusted: Option<&TrustedKeys>) -> Result<()> {
    match (trusted, &original.reader) {
        (None, _) => Ok(()),
        (Some(trusted), Some(reader)) => trusted.verify(reader, engine.threads),
        (Some(_), None) => Err(bad_input!("--verify needs the package's file, since installed files may have changed")),
    }
}

pub fn sign(arguments: &SignArguments, shared: &Shared) -> Result<()> {
    let site = Site::read(shared.site.as_deref())?;
    let (engine, trusted) =
        (setup::plain_engine(shared, &site, Some(&arguments.signing))?, trusted_keys(&arguments.verify)?);
    if engine.signing_key.is_none() {
        return Err(bad_input!("there is no key to sign with").help("pass --sign-key FILE or --gpg-key KEY"));
    }
    setup::while_building(&engine, || {
        let sign = |input: &PathBuf| {
            let mut original = engine.open_rpm(input)?;
            verify(&engine, &original, trusted.as_ref())?;
            // A symlink keeps leading to its package.
            let path = fs_err::canonicalize(input)?;
            let file = engine.stage_reissue(&original, &original.package, path.parent().unwrap_or(&path), None)?;
            fs_err::set_permissions(file.path(), fs_err::metadata(&path)?.permissions())?;
            original.package.tree.clear();
            file.publish(&path).map(|()| (input.clone(), original.package))
        };
        report(&arguments.inputs.iter().map(sign).collect::<Result<Vec<_>>>()?, shared)
    })
}

fn report(published: &[(PathBuf, Package)], shared: &Shared) -> Result<()> {
    if !shared.json {
        return setup::print(&published.iter().map(|(path, _)| format!("{}\n", path.display())).collect::<String>());
    }
    let describe = |(path, Package { name, version, release, arch, .. }): &(PathBuf, Package)| serde_json::json!({"name": name, "version": version, "release": release, "arch": arch, "path": path.to_string_lossy()});
    setup::print(&format!("{:#}\n", serde_json::json!({"packages": Vec::from_iter(published.iter().map(describe))})))
}
