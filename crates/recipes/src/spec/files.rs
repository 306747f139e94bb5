//! Applies a package's `%files` rules to the build root.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hoist_engine::sandbox::Wanted;
use hoist_model::{Content, Entry, FileFlags, Kind, Location, Package, Result, failed, text};
use hoist_spec::{Attributes, FileRule, Line, Subpackage, blame, glob};

use super::Build;
use super::build_root::{BuildRoot, read_entry};

/// What `rpm -V` cannot check of a ghost: its digest, size, target and time.
const GHOST_UNCHECKED: u32 = 0b10_0111;

/// A rule with the defaults that were in force on its line.
#[derive(Clone)]
struct Context {
    rule: FileRule,
    defaults: Option<Attributes>,
    default_verify: Option<u32>,
    location: Location,
}

struct Claim {
    entry: Entry,
    /// Its path in the build root, before `RemovePathPostfixes`.
    origin: String,
    is_excluded: bool,
    /// Of two lines for one file, the one that says more wins: a directive over a default, and that over nothing.
    attribute_rank: u8,
    verify_rank: u8,
}

/// A package's share of the build root, besides its tree.
#[derive(Default)]
pub struct Share {
    /// The build-root paths of the files that were renamed.
    pub origins: BTreeMap<String, String>,
    pub excluded: Vec<String>,
}

pub struct Splitter<'a> {
    pub build: &'a Build,
    pub root: BuildRoot,
    /// The real paths of all that some rule has listed or excluded.
    pub listed: HashSet<String>,
}

struct Selection<'a, 'b> {
    splitter: &'a mut Splitter<'b>,
    postfixes: &'a [String],
    root_view: String,
    refuses_duplicates: bool,
    claims: BTreeMap<String, Claim>,
}

impl Splitter<'_> {
    /// Fills the package's tree.
    pub fn split(&mut self, declared: &mut Subpackage, lines: &[Line]) -> Result<Share> {
        let macros = self.build.recipe.spec.macros.clone();
        let mut doc_directories: Vec<String> = macros.value("__docdir_path")?.split(':').map(clean).collect();
        let mut selection = Selection {
            splitter: self,
            postfixes: &declared.removed_postfixes,
            root_view: macros.value("buildroot")?,
            refuses_duplicates: macros.is_true("_duplicate_files_terminate_build")?,
            claims: BTreeMap::new(),
        };
        let (mut defaults, mut default_verify, mut relative) = (None, None, Vec::new());
        for line in lines {
            let mut apply = || {
                let mut rule = FileRule::parse(&line.text)?;
                defaults = rule.default_attributes.take().or(defaults.take());
                default_verify = rule.default_verify.or(default_verify);
                let patterns = std::mem::take(&mut rule.patterns);
                let context =
                    Context { rule, defaults: defaults.clone(), default_verify, location: line.location.clone() };
                for pattern in patterns {
                    if context.rule.marks_doc_directory {
                        doc_directories.push(clean(&glob::unescape(&pattern)));
                    } else if context.rule.flags.contains(FileFlags::PUBLIC_KEY) {
                        declared.package.public_keys.push(selection.public_key(&pattern, &context)?);
                    } else if pattern.starts_with('/') {
                        selection.add_pattern(&pattern, &context)?;
                    } else {
                        relative.push((pattern, context.clone()));
                    }
                }
                Ok(())
            };
            apply().map_err(|error| blame(error, line))?;
        }
        for (pattern, context) in &relative {
            selection
                .add_from_build(&declared.package, pattern, context)
                .map_err(|error| error.at(&context.location))?;
        }

        let mut share = Share::default();
        doc_directories.retain(|directory| directory != "/");
        for (path, Claim { mut entry, origin, is_excluded, .. }) in selection.claims {
            if is_excluded {
                share.excluded.push(origin);
                continue;
            }
            if doc_directories
                .iter()
                .any(|directory| path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/')))
            {
                entry.flags |= FileFlags::DOC;
            }
            if entry.is_directory() {
                entry.flags -= FileFlags::CONFIG | FileFlags::DOC | FileFlags::LICENSE;
            }
            if entry.flags.contains(FileFlags::GHOST) {
                entry.verify &= !GHOST_UNCHECKED;
            }
            if origin != path {
                share.origins.insert(path.clone(), origin);
            }
            declared.package.tree.insert(path, entry);
        }
        Ok(share)
    }
}

impl Selection<'_, '_> {
    fn add_pattern(&mut self, pattern: &str, context: &Context) -> Result<()> {
        let (rule, root) = (&context.rule, &mut self.splitter.root);
        let wants_directory = rule.directory_only || pattern.ends_with('/');
        let mut paths =
            glob::candidates(pattern, &mut |directory, prefix, matches| root.names(directory, prefix, matches))?;
        let (literal, mut found) = (clean(&glob::unescape(pattern)), Vec::new());
        // A pattern that matches nothing may be a name with brackets in it.
        paths.push(literal.clone());
        let last = paths.len() - 1;
        for (index, path) in paths.iter().enumerate().filter(|_| rule.device.is_none()) {
            let is_match = index < last;
            if !is_match && !found.is_empty() {
                break;
            }
            let entry = root.find(path, false)?;
            if !is_match || !wants_directory || root.find(path, true)?.is_some_and(|target| target.1.is_directory()) {
                found.extend(entry.map(|entry| (clean(path), entry)));
            }
        }
        if found.is_empty() {
            return self.add_missing(&literal, wants_directory, context);
        }
        for (path, (real, entry)) in found {
            if wants_directory && !entry.is_directory() {
                return Err(failed!("{path} is not a directory").help("list it without %dir and without a final slash"));
            }
            self.add_tree(&path, &real, entry, context)?;
        }
        Ok(())
    }

    fn add_missing(&mut self, path: &str, wants_directory: bool, context: &Context) -> Result<()> {
        let kind = match &context.rule.device {
            Some(device) => device.clone(),
            None if !context.rule.flags.contains(FileFlags::GHOST) => {
                return self.report_missing(path, "installed", context);
            }
            None if wants_directory => Kind::Directory,
            None => Kind::File(Content::default()),
        };
        self.claim(path.to_owned(), Entry::new(kind, 0, self.splitter.root.clock.time), context)
    }

    fn report_missing(&self, path: &str, made: &str, context: &Context) -> Result<()> {
        let recipe = &self.splitter.build.recipe;
        let error =
            failed!("%files lists {path}, but no such file was {made}").help("correct the path, or remove the line");
        let is_doc = context.rule.flags.contains(FileFlags::DOC);
        if context.rule.exclude || is_doc && !recipe.spec.macros.is_true("_missing_doc_files_terminate_build")? {
            recipe.engine.reporter.warn(&error.at(&context.location));
            return Ok(());
        }
        Err(error)
    }

    fn add_tree(&mut self, path: &str, real: &str, entry: Entry, context: &Context) -> Result<()> {
        let recurses = entry.is_directory() && !context.rule.directory_only;
        let below = if recurses { self.splitter.root.descendants(real)? } else { Vec::new() };
        for (inside, entry) in [(String::new(), entry)].into_iter().chain(below) {
            self.splitter.listed.insert(format!("{real}{inside}"));
            self.claim(
                if path == "/" && !inside.is_empty() { inside } else { format!("{path}{inside}") },
                entry,
                context,
            )?;
        }
        Ok(())
    }

    /// `%doc` and `%license` with a relative path: files of the build directory, in a directory of the package's own.
    fn add_from_build(&mut self, package: &Package, pattern: &str, context: &Context) -> Result<()> {
        let build = self.splitter.build;
        let macros = &build.recipe.spec.macros;
        let base = if context.rule.flags.contains(FileFlags::LICENSE) { "_licensedir" } else { "_docdir" };
        let mut name = Some(macros.value("_docdir_fmt")?)
            .filter(|format| !format.is_empty())
            .unwrap_or("%{NAME}-%{VERSION}".into());
        for (tag, value) in [
            ("NAME", &package.name),
            ("VERSION", &package.version),
            ("RELEASE", &package.release),
            ("ARCH", &package.arch),
        ] {
            name = name
                .replace(&format!("%{{{tag}}}"), value)
                .replace(&format!("%{{{}}}", tag.to_ascii_lowercase()), value);
        }
        let directory = clean(&format!("{}/{name}", macros.value(base)?));

        let host_path = |path: &str, wanted| build.host_path(build.build_path(path)?, wanted);
        let mut list = |directory: &str, _: &str, matches: &dyn Fn(&str) -> bool| {
            let entries = fs_err::read_dir(host_path(directory, Wanted::Read)?).into_iter().flatten().flatten();
            let mut names: Vec<_> = entries
                .map(|entry| entry.file_name().to_string_lossy().into_owned())
                .filter(|name| matches(name))
                .collect();
            names.sort();
            Ok(names)
        };
        let mut is_found = false;
        let clock = self.splitter.root.clock;
        for path in glob::candidates(pattern, &mut list)? {
            let host = host_path(&path, Wanted::ReadLink)?;
            let Some(top) =
                fs_err::symlink_metadata(&host).map_or(Ok(None), |metadata| read_entry(&host, &metadata, clock))?
            else {
                continue;
            };
            let below = if top.is_directory() { BuildRoot::new(host, clock).descendants("")? } else { Vec::new() };
            let installed = clean(&format!(
                "{directory}/{}",
                path.rsplit('/').next().filter(|name| *name != "..").unwrap_or_default()
            ));
            for (inside, mut entry) in [(String::new(), top)].into_iter().chain(below) {
                if let Kind::File(content) = &mut entry.kind {
                    content.link_group = None;
                }
                self.splitter.root.insert(&format!("{installed}{inside}"), entry)?;
            }
            self.add_pattern(&glob::escape(&installed), context)?;
            is_found = true;
        }
        if !is_found {
            return self.report_missing(&glob::unescape(pattern), "unpacked or built", context);
        }
        if self.claims.contains_key(&directory) {
            return Ok(());
        }
        let attributes = context.rule.attributes.clone().map(|attributes| Attributes { mode: None, ..attributes });
        let rule = FileRule { directory_only: true, attributes, ..FileRule::default() };
        self.add_pattern(&glob::escape(&directory), &Context { rule, ..context.clone() })
    }

    fn public_key(&mut self, pattern: &str, context: &Context) -> Result<String> {
        let (build, mut path) = (self.splitter.build, glob::unescape(pattern));
        if path.starts_with('/') {
            self.add_pattern(pattern, context)?;
            path.insert_str(0, &self.root_view);
        }
        let key = text::read(&build.host_path(build.build_path(&path)?, Wanted::Read)?)?;
        if !key.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----") {
            return Err(
                failed!("{pattern} is not an armoured public key").help("export it with `gpg --armor --export`")
            );
        }
        Ok(key)
    }

    fn claim(&mut self, origin: String, mut entry: Entry, context: &Context) -> Result<()> {
        let Context { rule, defaults, default_verify, .. } = context;
        if !rule.exclude {
            self.check(&origin, &entry)?;
        }
        let (own, usual) = (rule.attributes.as_ref(), defaults.as_ref());
        let usual_mode = usual.and_then(|usual| if entry.is_directory() { usual.directory_mode } else { usual.mode });
        if !matches!(entry.kind, Kind::Symlink(_)) {
            entry.mode = own.and_then(|own| own.mode).or(usual_mode).unwrap_or(entry.mode);
        }
        let name =
            |field: fn(&Attributes) -> Option<&str>| own.and_then(field).or(usual.and_then(field)).map(Arc::from);
        entry.owner = name(|attributes| attributes.owner.as_deref()).unwrap_or_else(|| entry.owner.clone());
        entry.group = name(|attributes| attributes.group.as_deref()).unwrap_or_else(|| entry.group.clone());
        entry.verify = rule.verify.or(*default_verify).unwrap_or(entry.verify);
        (entry.flags, entry.languages, entry.capabilities) =
            (rule.flags, rule.languages.clone(), rule.capabilities.clone());

        let path = self.postfixes.iter().fold(origin.as_str(), |path, postfix| {
            path.strip_suffix(postfix).map_or(path, |shorter| shorter.trim_end_matches('/'))
        });
        let path = path.to_owned();
        let rank = |is_own: bool, is_usual: bool| 2 * u8::from(is_own) + u8::from(is_usual);
        let mut claim = Claim {
            entry,
            origin,
            is_excluded: rule.exclude,
            attribute_rank: rank(own.is_some(), usual.is_some()),
            verify_rank: rank(rule.verify.is_some(), default_verify.is_some()),
        };
        if let Some(earlier) = self.claims.remove(&path) {
            claim.absorb(earlier);
            if !claim.is_excluded {
                let twice = failed!("{path} is listed twice").at(&context.location);
                if self.refuses_duplicates {
                    return Err(twice);
                }
                self.splitter.build.recipe.engine.reporter.warn(&twice);
            }
        }
        self.claims.insert(path, claim);
        Ok(())
    }

    fn check(&self, path: &str, entry: &Entry) -> Result<()> {
        let target = if let Kind::Symlink(target) = &entry.kind { target.as_str() } else { "" };
        if path.contains(char::is_control)
            || [path, target].iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER))
        {
            return Err(failed!("a package cannot hold {path:?}, since its name is not printable UTF-8")
                .help("rename it in %install"));
        }
        if self.root_view.len() > 1 && std::path::Path::new(target).starts_with(&self.root_view) {
            return Err(failed!("the symlink {path} points into the build root: {target}")
                .help("make it relative, or leave %{buildroot} out of its target"));
        }
        Ok(())
    }
}

impl Claim {
    fn absorb(&mut self, earlier: Self) {
        self.is_excluded |= earlier.is_excluded;
        self.entry.flags |= earlier.entry.flags;
        if earlier.verify_rank > self.verify_rank {
            (self.entry.verify, self.verify_rank) = (earlier.entry.verify, earlier.verify_rank);
        }
        if earlier.attribute_rank > self.attribute_rank {
            let theirs = &earlier.entry;
            (self.entry.mode, self.entry.owner, self.entry.group) =
                (theirs.mode, theirs.owner.clone(), theirs.group.clone());
            self.attribute_rank = earlier.attribute_rank;
        }
    }
}

/// An absolute path without `.`, `..` or repeated slashes.
pub fn clean(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}
