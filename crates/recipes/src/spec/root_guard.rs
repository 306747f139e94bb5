//! Keeps a drop-in's scripts away from a build root that holds the user's files. Most specs start by removing it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hoist_engine::scratch;
use hoist_model::{Result, bad_input};

use super::{Mode, Purpose, Recipe, Request};

/// Gives the recipe itself if its scripts may have its build root, else the recipe for a private copy of that.
pub fn protect(recipe: Recipe) -> Result<Recipe> {
    let root = PathBuf::from(recipe.spec.macros.value("buildroot")?);
    let package = &recipe.spec.main().package;
    if recipe.spec.steps.is_empty() || recipe.owns_root(&root)? {
        return recipe.check_blanks(&root).map(|()| recipe);
    }
    let private = format!("{}/{}-{}-root", recipe.spec.macros.value("_top_builddir")?, package.name, package.version);
    let request = Request {
        mode: Mode::DropIn { build_root: Some(private.clone()) },
        arch: Some(recipe.spec.arch.clone()),
        ..recipe.request.clone()
    };
    let safe = Recipe::evaluate(&recipe.engine, &recipe.spec.path, request, Purpose::Build)?;
    if safe.spec.macros.value("buildroot")? != private {
        let error =
            bad_input!("the spec makes {} its build root, whose files its scripts could delete", root.display());
        return Err(error.at(&recipe.spec.main().location).help("remove its definition of %buildroot"));
    }
    safe.check_blanks(private.as_ref())?;
    scratch::remove_all(private.as_ref())?;
    let is_copied = root.is_dir() && !safe.is_system_root(&root)?;
    if is_copied {
        fs_err::create_dir_all(&private)?;
        let mut copy = std::process::Command::new("cp");
        if !copy.args(["-a", "--reflink=auto", "--"]).arg(root.join(".")).arg(&private).status()?.success() {
            return Err(hoist_model::failed!("cannot copy the build root {}", root.display()));
        }
    }
    let stand_in = if is_copied { "a copy of it" } else { "an empty one" };
    safe.engine.reporter.warn(
        &bad_input!("the build root {} may hold your files, so the spec gets {stand_in}: {private}", root.display())
            .help("to build in a root of your choice, name one that is empty or does not exist"),
    );
    Ok(safe)
}

impl Recipe {
    /// Whether scripts, and hoist, may delete what is in `root`.
    pub(super) fn owns_root(&self, root: &Path) -> Result<bool> {
        if !root.is_absolute() || root.is_symlink() || self.is_system_root(root)? {
            return Ok(false);
        }
        let real = fs_err::canonicalize(root).unwrap_or_else(|_| root.to_owned());
        // Under rpm 4.20, %_buildrootdir is merely the root's parent.
        let managed = if self.is_old_layout {
            self.spec.macros.value("_buildrootdir")?
        } else {
            self.spec.build_directory.clone()
        };
        let managed = fs_err::canonicalize(&managed).unwrap_or_else(|_| managed.into());
        let is_private =
            root.ends_with(format!("{}-{}-root", self.spec.main().package.name, self.spec.main().package.version))
                && root.parent() == Some(self.spec.macros.value("_top_builddir")?.as_ref());
        if is_private || real.parent() == Some(&managed) {
            return Ok(true);
        }
        let is_unused = !root.exists() || fs_err::read_dir(root).is_ok_and(|mut entries| entries.next().is_none());
        let is_plain = !root.to_string_lossy().contains(|next: char| next.is_whitespace() || "*?[".contains(next));
        Ok(self.engine.sandbox.disabled
            && is_plain
            && (is_unused || self.root_mark(root)?.is_some_and(|mark| mark.exists())))
    }

    /// Whether `root` is, or leads to, a directory such as `/` or a home.
    pub(super) fn is_system_root(&self, root: &Path) -> Result<bool> {
        let Ok(real) = fs_err::canonicalize(root) else { return Ok(root.as_os_str().is_empty()) };
        let top = PathBuf::from(self.spec.macros.value("_top_builddir")?);
        let precious = [
            std::env::home_dir(),
            top.ancestors().find(|path| path.exists()).map(Path::to_owned),
            Some("/usr/lib".into()),
        ];
        Ok(precious.into_iter().flatten().any(|path| path.canonicalize().is_ok_and(|path| path.starts_with(&real))))
    }

    /// Notes that `%install` filled this root, so that a later run may use it again.
    pub(super) fn mark_root(&self, root: &Path) -> Result<()> {
        match self.root_mark(root)? {
            Some(mark) if !self.owns_root(root)? => Ok(fs_err::write(mark, "")?),
            _ => Ok(()),
        }
    }

    /// The mark is for this very directory: one that replaces it has another inode or time of birth.
    fn root_mark(&self, root: &Path) -> Result<Option<PathBuf>> {
        let Ok(directory) = fs_err::symlink_metadata(root) else { return Ok(None) };
        let identity = blake3::hash(format!("{root:?} {} {:?}", directory.ino(), directory.created().ok()).as_bytes());
        Ok(Some(format!("{}/.root-{}", self.spec.macros.value("_top_builddir")?, &identity.to_hex()[..16]).into()))
    }

    /// Unquoted, `rm -rf /my files/root` removes `/my`.
    fn check_blanks(&self, root: &Path) -> Result<()> {
        let root = root.to_string_lossy();
        let names = [&*root, "$RPM_BUILD_ROOT", "${RPM_BUILD_ROOT}"];
        let removes = |text: &str| text.contains("rm ") && names.iter().any(|name| text.contains(&format!(" {name}")));
        let mut commands = self.spec.steps.values().flat_map(|step| step.commands());
        match commands.find(|line| root.contains(char::is_whitespace) && removes(&line.text)) {
            Some(line) => Err(bad_input!("the build root {root} has a blank, so this line would remove other files")
                .at(&line.location)
                .help("quote the path, or use a %_topdir without blanks")),
            None => Ok(()),
        }
    }
}
