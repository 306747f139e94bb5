//! Modules and images, which may hold several inputs, and so are written last.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use hoist_engine::image::{Base, Contents, SearchPaths};

use hoist_model::{Codec, Compression, Distribution, Field, ModuleName, Package, Result, bad_input};
use hoist_recipes::download::{Download, module_name};
use hoist_recipes::outline::ModuleOutline;
use hoist_recipes::prefix::Prefix;

use super::outputs::{Output, Staged};
use super::{Format, Lineage, Run};

/// Every runtime reads gzip, and higher levels gain little on GPU code.
const LAYER_COMPRESSION: Compression = Compression { codec: Codec::Gzip, level: 1 };

pub enum Component {
    /// Its files may depend on where the module will be.
    Download(Rc<Download>),
    Ready(Box<Prefix>),
}

struct Part<T> {
    content: T,
    cpu: String,
    lineage: Lineage,
}

type ImagePart = Part<(Vec<Package>, SearchPaths)>;
type ModulePart = Part<(Prefix, Option<Rc<Download>>)>;
/// A CPU, a CUDA major, and the parts for them.
type Group<'a, T> = (String, Option<u32>, Vec<&'a Part<T>>);

#[derive(Default)]
pub struct Gathered {
    modules: Vec<ModulePart>,
    images: BTreeMap<(Format, String), (Distribution, Vec<ImagePart>)>,
    downloads: Vec<Rc<Download>>,
}

impl Gathered {
    pub fn is_empty(&self) -> bool {
        self.modules.is_empty() && self.images.is_empty()
    }

    pub fn add_module(&mut self, component: Component, lineage: Lineage) -> Result<()> {
        let content = match component {
            Component::Download(download) => (download.prefix()?, Some(download)),
            Component::Ready(prefix) => (*prefix, None),
        };
        self.modules.push(Part { cpu: content.0.module.cpu.clone(), content, lineage });
        Ok(())
    }

    pub fn add_to_image(
        &mut self,
        format: Format,
        distribution: &Distribution,
        packages: &[Package],
        lineage: &Lineage,
        search_paths: &[(String, String)],
    ) {
        let wanted = packages
            .iter()
            .filter(|package| !package.name.ends_with("-debuginfo") && !package.name.ends_with("-debugsource"));
        let cpu = packages
            .iter()
            .map(|package| package.arch.as_str())
            .find(|&cpu| cpu != "noarch")
            .unwrap_or("noarch")
            .into();
        let part = Part { content: (wanted.cloned().collect(), search_paths.to_vec()), cpu, lineage: lineage.clone() };
        self.images
            .entry((format, distribution.name.clone()))
            .or_insert((distribution.clone(), Vec::new()))
            .1
            .push(part);
    }

    /// Holds on to a download's files, if anything here may need them.
    pub fn keep(&mut self, download: Rc<Download>) {
        self.downloads.extend((!self.is_empty()).then_some(download));
    }
}

/// One group for each CPU and CUDA major. A part for any CPU or for no CUDA joins all that it can.
fn by_platform<'a, T>(parts: &[&'a Part<T>]) -> Vec<Group<'a, T>> {
    let cpus = BTreeSet::from_iter(parts.iter().map(|part| part.cpu.as_str()).filter(|&cpu| cpu != "noarch"));
    let mut groups = Vec::new();
    for cpu in cpus.iter().copied().chain(cpus.is_empty().then_some("noarch")) {
        let for_cpu = || parts.iter().copied().filter(|part| part.cpu == cpu || part.cpu == "noarch");
        let majors = BTreeSet::from_iter(for_cpu().filter_map(|part| part.lineage.cuda));
        for cuda in majors.iter().copied().map(Some).chain(majors.is_empty().then_some(None)) {
            groups.push((
                cpu.to_owned(),
                cuda,
                for_cpu().filter(|part| part.lineage.cuda.is_none() || part.lineage.cuda == cuda).collect(),
            ));
        }
    }
    groups
}

fn joined<T>(parts: &[&Part<T>]) -> Lineage {
    Lineage {
        sources: parts.iter().flat_map(|part| part.lineage.sources.clone()).collect(),
        ..parts[0].lineage.clone()
    }
}

impl Run<'_> {
    pub(super) fn write_gathered(&mut self) -> Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        for ((format, _), (distribution, parts)) in &gathered.images {
            for (cpu, cuda, parts) in by_platform(&Vec::from_iter(parts)) {
                self.write_image(*format, distribution, &cpu, cuda, &parts)?;
            }
        }
        if gathered.modules.is_empty() {
            return Ok(());
        }
        let tree = self.arguments.module_tree(self.site)?;
        let mut products = BTreeMap::<_, Vec<_>>::new();
        for (index, part) in gathered.modules.iter().enumerate() {
            let alone = if part.lineage.product.is_some() { (part.lineage.input, 0) } else { (usize::MAX, index) };
            products.entry(self.arguments.writing.merge.is_none().then_some(alone)).or_default().push(part);
        }
        let mut prefixes = Vec::new();
        for (cpu, cuda, parts) in products.values().flat_map(|parts| by_platform(parts)) {
            let modules = Vec::from_iter(parts.iter().map(|part| &part.content.0.module.id));
            let named =
                self.product_name(&parts[0].lineage, modules.iter().map(|id| (id.name.as_str(), id.version.as_str())))?;
            let id = named.map_or(Ok(modules[0].clone()), |(name, version)| module_name(&name, &version, cuda))?;
            prefixes.push((merge(&parts, &id, &tree.prefix(&id, &cpu).to_string_lossy())?, joined(&parts)));
        }
        let mut known = tree.installed()?;
        // What a recipe built does not list its libraries.
        for module in known.iter_mut().filter(|module| module.provides.is_empty()) {
            let inside = ["lib", "lib64"]
                .into_iter()
                .flat_map(|name| fs_err::read_dir(tree.prefix(&module.id, &module.cpu).join(name)))
                .flatten()
                .flatten();
            let is_supplied = self
                .supplies
                .modules
                .iter()
                .any(|own| (&own.name, &own.version) == (&module.id.name, &module.id.version));
            module.provides =
                inside.filter_map(|entry| entry.file_name().into_string().ok()).filter(|_| is_supplied).collect();
        }
        known.retain(|old| prefixes.iter().all(|(new, _)| (&new.module.id, &new.module.cpu) != (&old.id, &old.cpu)));
        known.extend(prefixes.iter().map(|(prefix, _)| prefix.module.clone()));
        for (prefix, lineage) in prefixes {
            let module = self.with_needs(&prefix, &known)?;
            if let Some(outline) = &mut self.outline {
                outline.modules.push(ModuleOutline {
                    needs: prefix.needs.iter().cloned().collect(),
                    ..ModuleOutline::of(prefix.module.clone())
                });
            }
            let staged = (!self.arguments.dry_run)
                .then(|| tree.stage_files(&module, &prefix.tree, &self.engine.reporter))
                .transpose()?;
            known
                .iter_mut()
                .filter(|other| (&other.id, &other.cpu) == (&module.id, &module.cpu))
                .for_each(|other| other.clone_from(&module));
            let size = staged.as_ref().map(|_| prefix.tree.values().map(hoist_model::Entry::size).sum());
            self.outputs.push(Output { size, ..Output::of_module(&tree, module, staged, lineage) });
        }
        Ok(())
    }

    /// Adds the modules that the user named, and those of the tree that hold its libraries.
    fn with_needs(&self, prefix: &Prefix, known: &[hoist_model::Module]) -> Result<hoist_model::Module> {
        let mut module = prefix.module.clone();
        for name in
            self.arguments.writing.requires.iter().filter(|name| name.split('/').next() != Some(&prefix.module.id.name))
        {
            name.split('/').try_for_each(|part| ModuleName::new(part, part).map(drop))?;
            module.requires.push(name.clone());
        }
        for provider in prefix.providers(known) {
            if module.requires.iter().all(|name| name.split('/').next() != Some(&provider.id.name)) {
                self.engine
                    .reporter
                    .note(&format!("{} loads {}, which holds libraries that it needs", module.id, provider.id));
                module.requires.push(provider.id.to_string());
            }
        }
        Ok(module)
    }

    /// That of `--merge` or of a manifest. Without a version, it is what the parts' versions start with.
    fn product_name<'a>(
        &self,
        lineage: &Lineage,
        parts: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> Result<Option<(String, String)>> {
        let Some(merge) = &self.arguments.writing.merge else { return Ok(lineage.product.clone()) };
        if let Some((name, version)) = merge.split_once('/') {
            return Ok(Some((name.into(), version.into())));
        }
        // The toolkit's libraries, and CCCL, count for themselves.
        let namesakes = parts.clone().filter(|(name, _)| name.starts_with(merge.as_str()) && !name.contains("cccl"));
        let deciding: Vec<_> = if namesakes.clone().next().is_some() { namesakes.collect() } else { parts.collect() };
        let numbers = Vec::from_iter(
            deciding
                .iter()
                .map(|(_, version)| Vec::from_iter(version.split("-cuda").next().unwrap_or(version).split('.'))),
        );
        let shared = (0..numbers[0].len())
            .take_while(|&index| numbers.iter().all(|other| other.get(index) == numbers[0].get(index)))
            .count();
        if shared < numbers[0].len().min(2) {
            return Err(bad_input!("the inputs do not agree on a version for {merge}")
                .help(format!("give one, as in --merge {merge}/1.0")));
        }
        Ok(Some((merge.clone(), numbers[0][..shared].join("."))))
    }

    fn write_image(
        &mut self,
        format: Format,
        distribution: &Distribution,
        cpu: &str,
        cuda: Option<u32>,
        parts: &[&ImagePart],
    ) -> Result<()> {
        let packages: Vec<_> = parts.iter().flat_map(|part| part.content.0.clone()).collect();
        let Some(first) = packages.first() else { return Ok(()) };
        let (lineage, license) = (joined(parts), first.field(Field::License).to_owned());
        let firsts = parts.iter().filter_map(|part| part.content.0.first());
        let id = match self
            .product_name(&lineage, firsts.map(|package| (package.name.as_str(), package.version.as_str())))?
        {
            Some((name, version)) => module_name(&name, &version, cuda)?,
            None => ModuleName { name: first.name.clone(), version: first.version.clone() },
        };
        let base = self.arguments.writing.base.as_deref().map(|text| {
            let text = text.strip_prefix("oci:").unwrap_or(text);
            let tagged = text.rsplit_once(':').filter(|_| !PathBuf::from(text).exists());
            Base { layout: tagged.map_or(text, |parts| parts.0).into(), tag: tagged.map(|parts| parts.1.into()) }
        });
        let search_paths = parts.iter().flat_map(|part| part.content.1.clone()).collect();
        let (contents, directory) =
            (Contents { packages, cpu, base: base.as_ref(), search_paths }, &self.arguments.output);
        let dist = distribution.macro_text("dist").unwrap_or_default();
        let path = directory.join(format!(
            "{}-{}{dist}.{cpu}.{}",
            id.name,
            id.version,
            if format == Format::Oci { "oci" } else { "sqsh" }
        ));
        if format == Format::Oci && path.exists() && !path.join("oci-layout").exists() {
            return Err(bad_input!("{} is there already, and is not an image", path.display()).help("move it away"));
        }
        let staged = match format {
            _ if self.arguments.dry_run => None,
            Format::Oci => {
                let (tag, compression) =
                    (id.version.replace(['+', '~', '^'], "-"), self.arguments.compress.unwrap_or(LAYER_COMPRESSION));
                Some(Staged::Directory(self.engine.stage_oci(contents, &tag, directory, self.packing(compression))?))
            }
            _ => Some(Staged::File(self.engine.stage_squashfs(
                contents,
                directory,
                self.compression(distribution),
                &self.made,
            )?)),
        };
        let (ModuleName { name, version }, distribution) = (id, distribution.name.clone());
        self.outputs.push(Output {
            name,
            version,
            arch: cpu.into(),
            license,
            format,
            distribution,
            lineage,
            path,
            size: None,
            staged,
        });
        Ok(())
    }
}

fn merge(parts: &[&ModulePart], id: &ModuleName, place: &str) -> Result<Prefix> {
    let placed = |part: &&ModulePart| {
        let (prefix, download) = part.content.clone();
        Ok(Prefix { tree: download.map_or(Ok(prefix.tree), |download| download.module_files_at(place))?, ..prefix })
    };
    let mut all = parts.iter().map(placed).collect::<Result<Vec<_>>>()?.into_iter();
    let mut merged = all.next().ok_or_else(|| bad_input!("{id} would be empty"))?;
    all.try_for_each(|other| merged.absorb(other))?;
    if parts.len() > 1 {
        merged.module.summary =
            Vec::from_iter(parts.iter().map(|part| part.content.0.module.id.name.as_str())).join(", ");
    }
    merged.module.id = id.clone();
    merged.describe();
    Ok(merged)
}
