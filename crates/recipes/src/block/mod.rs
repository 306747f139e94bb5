//! The front end for Pmodules' build blocks: a directory with `files/config.yaml`, a `build` script and a modulefile.

mod builder;
mod config;
mod dependencies;
mod destination;
mod job;
mod outline;
mod plan;
mod sources;
pub mod versions;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_model::{Error, Location, Reporter, Result, bad_input};

pub use self::builder::{Builder, Options, Refresh};
pub(crate) use self::config::Config;
pub use self::config::{STEPS, Stage};
pub use self::destination::Destination;
pub use self::job::merge_stripped;
pub use self::plan::{Build, Plan, Selection, Skipped};
pub(crate) use self::sources::substitute;
use crate::yaml::{Node, suggest};

pub const CONFIG: &str = "files/config.yaml";

pub fn is_block(directory: &Path) -> bool {
    let has = |name: &str| directory.join(name).is_file();
    has(CONFIG) || has("build") && has("modulefile")
}

#[derive(Clone)]
pub struct Block {
    pub directory: PathBuf,
    pub name: String,
    pub script: PathBuf,
    document: Node,
    pub(crate) module: Node,
    /// By file name, with where each is written.
    pub(crate) checksums: BTreeMap<String, Node>,
}

impl Block {
    /// Without a `name`, the module is the directory's namesake, or else the file's only one.
    pub fn read(directory: &Path, name: Option<&str>, config: Option<&Path>, reporter: &Reporter) -> Result<Self> {
        let path = config.map_or(directory.join(CONFIG), PathBuf::from);
        if !path.is_file() {
            return Err(bad_input!("{} does not exist", path.display())
                .help("a block needs one; the older files/variants tables are not read")
                .tool_status(2));
        }
        let directory = fs_err::canonicalize(directory)?;
        let read = || {
            let document = Node::read(&path)?;
            document.map()?;
            document
                .get("format")
                .ok_or_else(|| document.error("the file has no `format`").help("start it with `format: 1`"))?
                .word("a known format", &["1"])?;
            let own = directory.file_name().unwrap_or_default().to_string_lossy();
            let is_module = |value: &Node| {
                value.get("versions").is_some()
                    && value.get("type").is_none_or(|kind| kind.text().ok() != Some("sub_package"))
            };
            let modules = Vec::from_iter(
                document.map()?.iter().filter(|pair| is_module(&pair.1)).filter_map(|pair| pair.0.text().ok()),
            );
            let name = name
                .unwrap_or(if modules.len() == 1 && document.get(&own).is_none() { modules[0] } else { &own })
                .to_owned();
            Self::of(document, directory.clone(), name, directory.join("build"), reporter)
        };
        read().map_err(|error| error.tool_status(3))
    }

    fn of(document: Node, directory: PathBuf, name: String, script: PathBuf, reporter: &Reporter) -> Result<Self> {
        let keys = || document.map().into_iter().flatten();
        let found = keys()
            .find(|pair| pair.0.text().is_ok_and(|key| key == name))
            .or(keys().find(|pair| pair.0.text().is_ok_and(|key| key.eq_ignore_ascii_case(&name))));
        let (key, module) = found.cloned().ok_or_else(|| {
            let names = keys().filter_map(|pair| pair.0.text().ok()).filter(|&key| key != "format");
            document.error(format!("the file has no module `{name}`")).help(suggest(&name, names))
        })?;
        let name = config::path_part(&key, name)?;
        warn_of_unknown(&module, &["defaults", "shasums", "type", "versions"], reporter)?;
        module.get("type").map(|kind| kind.word("a type", &["module", "sub_package"])).transpose()?;
        module
            .get("versions")
            .ok_or_else(|| key.error(format!("{name} has no `versions`")).help("list them under that key"))?
            .map()?;
        let listed = module.get("shasums").map_or(Ok(&[][..]), Node::map)?;
        let checksums =
            listed.iter().map(|(file, sum)| Ok((file.text()?.to_owned(), sum.clone()))).collect::<Result<_>>()?;
        Ok(Self { directory, name, script, document, module, checksums })
    }

    fn sub_package(&self, name: &str, reporter: &Reporter) -> Result<Self> {
        Self::of(
            self.document.clone(),
            self.directory.clone(),
            name.into(),
            self.directory.join(format!("build-{name}")),
            reporter,
        )
    }

    /// The block of another module: under `--recipes`, or in the tree of blocks that this one lies two levels down in.
    fn find_other(&self, name: &str, trees: &[PathBuf]) -> Option<PathBuf> {
        let own = self.directory.ancestors().skip(1).take(2);
        trees.iter().map(PathBuf::as_path).chain(own).find_map(|top| {
            let mut groups =
                Vec::from_iter(fs_err::read_dir(top).into_iter().flatten().flatten().map(|group| group.path()));
            groups.sort();
            // Above a block in /tmp or a home lie other people's directories, whose scripts the user never chose.
            let owner =
                |path: &Path| fs_err::metadata(path).ok().map(|found| std::os::unix::fs::MetadataExt::uid(&found));
            let is_shared =
                fs_err::metadata(top).is_ok_and(|found| std::os::unix::fs::MetadataExt::mode(&found) & 0o002 != 0);
            let mut places = [top.to_owned()].into_iter().chain(groups).map(|group| group.join(name));
            places.find(|place| {
                place.join(CONFIG).is_file()
                    && (owner(place) == owner(&self.directory) || !is_shared && top.parent().is_some())
            })
        })
    }

    pub fn location(&self) -> Location {
        self.module.location.clone()
    }
}

/// Pmodules passes over these, so they are no error. One that holds an anchor is there for that.
fn warn_of_unknown(node: &Node, valid: &[&str], reporter: &Reporter) -> Result<()> {
    for (key, _) in node.map()?.iter().filter(|pair| !pair.1.holds_anchor) {
        let warn = |problem: Error| reporter.warn(&problem);
        key.word("a key that has any effect here", valid).map_or_else(warn, drop);
    }
    Ok(())
}
