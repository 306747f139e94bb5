//! Puts packages into one image for a container runtime, on a base image if there is one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_formats::archive::Archive;
use hoist_formats::oci::{self, Image};
use hoist_formats::payload::Needs;
use hoist_formats::{squashfs, tarball};
use hoist_model::{Compression, Entry, Kind, Package, Phase, Result, Tree, bad_input, paths};

use crate::Engine;
use crate::fetch::{Algorithm, Checksum};
use crate::publish::Packing;
use crate::scratch::{FinishedFile, MadeFiles, StagedDirectory, StagedFile};
use crate::unpack::Held;

/// Directories, each after the variable whose list it goes in front of.
pub type SearchPaths = Vec<(String, String)>;

/// An OCI layout on this machine.
#[derive(Clone)]
pub struct Base {
    pub layout: PathBuf,
    pub tag: Option<String>,
}

pub struct Contents<'a> {
    pub packages: Vec<Package>,
    pub cpu: &'a str,
    pub base: Option<&'a Base>,
    pub search_paths: SearchPaths,
}

impl Contents<'_> {
    fn time(&self) -> u64 {
        self.packages.iter().filter_map(|package| package.build_time).max().unwrap_or(0)
    }

    fn image(&self) -> Result<Image> {
        self.base.map_or(Ok(Image::empty(self.cpu)), |base| Image::read(&base.layout, base.tag.as_deref(), self.cpu))
    }

    fn environment(&self, image: &Image) -> Vec<(String, String)> {
        let mut all = BTreeMap::from_iter(
            [("PATH".to_owned(), crate::sandbox::SEARCH_PATH.to_owned())].into_iter().chain(image.environment()),
        );
        for (name, directory) in self.search_paths.iter().rev() {
            let list = all.entry(name.clone()).or_default();
            if !list.split(':').any(|listed| listed == directory) {
                *list = format!("{directory}:{list}").trim_end_matches(':').into();
            }
        }
        all.into_iter().collect()
    }

    /// A directory in a layer would hide the base's symlink of that name, such as `/lib`.
    fn settle_on(&mut self, base: &Tree) {
        let settle = |(path, mut entry): (String, Entry)| {
            let (directory, name) =
                if entry.is_directory() { (&*path, "") } else { (paths::parent(&path), paths::file_name(&path)) };
            let link = |path: &str| {
                if let Kind::Symlink(target) = &base.get(&path[1..])?.kind { Some(target.as_str()) } else { None }
            };
            let real = if base.is_empty() { None } else { paths::resolve(&format!("/{directory}"), link) };
            // Images know owners by number alone.
            entry.give_to_root();
            ([real.as_deref().unwrap_or(directory), "/", name].concat().trim_matches('/').to_owned(), entry)
        };
        for package in &mut self.packages {
            package.tree = std::mem::take(&mut package.tree).into_iter().map(settle).collect();
        }
    }
}

impl Engine {
    pub fn stage_oci(
        &self,
        mut contents: Contents,
        tag: &str,
        directory: &Path,
        packing: Packing,
    ) -> Result<StagedDirectory> {
        let (mut image, layer_type) = (contents.image()?, oci::layer_type(packing.compression.codec)?);
        let is_safe = |path: &String| {
            ["/usr/", "/opt/", "/etc/"].iter().any(|top| path.starts_with(top)) && !path.starts_with("/usr/sbin")
        };
        let needs_base = contents.packages.iter().any(|package| !package.tree.keys().all(is_safe));
        contents.settle_on(&if needs_base { self.flatten(&contents, &image)?.0 } else { Tree::new() });
        let staged = StagedDirectory::create(directory)?;
        fs_err::create_dir_all(staged.path().join("blobs/sha256"))?;
        for (layer, blob) in image.layers.iter().zip(self.base_layers(&contents, &image)?) {
            let copy = staged.path().join(oci::blob_path(layer)?);
            if !copy.exists() && fs_err::hard_link(&blob, &copy).is_err() {
                fs_err::copy(blob, copy)?;
            }
        }
        let layers = self.for_each_package(&contents.packages, packing, |package, options| {
            let task = self.reporter.start(
                Phase::Write,
                &format!("the layer of {}", package.name),
                Some(package.installed_size()),
            );
            let mut file = StagedFile::create(staged.path())?;
            let written = tarball::write(
                &package.tree,
                &mut file,
                Needs { whole_digests: true, ..Needs::default() },
                options,
                &task,
            )?;
            let described = oci::descriptor(layer_type, &written.compressed_sha256, written.compressed_length);
            file.close()?.publish(&staged.path().join(oci::blob_path(&described)?))?;
            Ok((described, written.plain_sha256))
        })?;
        for (package, (described, plain_sha256)) in contents.packages.iter().zip(layers) {
            image.add_layer(described, &plain_sha256, &format!("{} {}", package.name, package.full_version()));
        }
        let environment = contents.environment(&image);
        for (path, text) in image.documents(&environment, tag, contents.time())? {
            fs_err::write(staged.path().join(path), text)?;
        }
        Ok(staged)
    }

    pub fn stage_squashfs(
        &self,
        mut contents: Contents,
        directory: &Path,
        compression: Compression,
        made: &MadeFiles,
    ) -> Result<FinishedFile> {
        let (image, time) = (contents.image()?, contents.time());
        let (mut tree, _held) = self.flatten(&contents, &image)?;
        contents.settle_on(&tree);
        let environment = contents.environment(&image);
        contents.packages.iter_mut().for_each(|package| tree.append(&mut package.tree));
        if contents.base.is_some() {
            // enroot reads the first, and Apptainer the second.
            let plain = environment.iter().filter(|setting| !setting.1.contains('\n'));
            let lines = |line: fn(&str, &str) -> String| {
                plain.clone().map(|(name, value)| line(name, value)).collect::<String>()
            };
            let files = [
                ("etc/environment", lines(|name, value| format!("{name}={value}\n"))),
                (
                    ".singularity.d/env/90-hoist.sh",
                    lines(|name, value| format!("export {}\n", paths::shell_quote(&format!("{name}={value}")))),
                ),
            ];
            for (path, text) in files {
                tree.insert(path.into(), made.add(text.as_bytes())?.dated(time));
            }
        }
        let task = self.reporter.start(Phase::Write, "the SquashFS image", Some(tree.values().map(Entry::size).sum()));
        let mut file = StagedFile::create(directory)?;
        squashfs::write(&tree, time, &mut file, compression, self.threads, &task)?;
        file.close()
    }

    /// Their files, each held to its digest.
    fn base_layers(&self, contents: &Contents, image: &Image) -> Result<Vec<PathBuf>> {
        let verified = |layer| {
            let blob = contents.base.map_or(Path::new(""), |base| &base.layout).join(oci::blob_path(layer)?);
            let hex = blob.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            self.verify(&blob, &Checksum { algorithm: Algorithm::Sha256, hex })
                .map_err(|error| error.in_input().better_help("copy the base image again"))?;
            Ok(blob)
        };
        image.layers.iter().map(verified).collect()
    }

    /// The base image's files, with each layer's removals done.
    fn flatten(&self, contents: &Contents, image: &Image) -> Result<(Tree, Vec<Held>)> {
        let (mut all, mut held) = (Tree::new(), Vec::new());
        for blob in self.base_layers(contents, image)? {
            let archive = Archive::at(&blob)?.ok_or_else(|| bad_input!("the layer {} is not a tar", blob.display()))?;
            let (layer, files) = self.archive_tree(&archive.without_devices(), None)?;
            let mut empty_below = |directory: &str| {
                let below = all.range(format!("{directory}/")..format!("{directory}0")).map(|(path, _)| path.clone());
                Vec::from_iter(below).iter().for_each(|path| drop(all.remove(path)));
            };
            let mut removed = Vec::new();
            for (path, entry) in &layer {
                match paths::file_name(path).strip_prefix(".wh.") {
                    Some(".wh..opq") => empty_below(paths::parent(path)),
                    Some(name) => {
                        removed.push(format!("{}/{name}", paths::parent(path)).trim_start_matches('/').to_owned())
                    }
                    None if !entry.is_directory() => empty_below(path),
                    None => {}
                }
            }
            removed.iter().for_each(|path| empty_below(path));
            removed.iter().for_each(|path| drop(all.remove(path)));
            for (path, mut entry) in layer.into_iter().filter(|(path, _)| !paths::file_name(path).starts_with(".wh.")) {
                entry.give_to_root();
                if let Kind::File(content) = &mut entry.kind {
                    content.link_group = content.link_group.map(|(_, index)| (u64::MAX - held.len() as u64, index));
                }
                all.insert(path, entry);
            }
            held.push(files);
        }
        Ok((all, held))
    }
}
