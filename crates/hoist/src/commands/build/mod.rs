//! `hoist build`

mod arguments;
mod blocks;
mod downloads;
mod gathered;
mod nodes;
mod outputs;
mod packages;
mod prefixes;
mod spack;
mod specs;
mod stack;
mod supplies;

use std::sync::Arc;
use std::time::Instant;

use hoist_engine::Engine;
use hoist_engine::publish::Packing;
use hoist_engine::scratch::MadeFiles;
use hoist_gpu::knowledge::Knowledge;
use hoist_gpu::suggest::Suggestion;
use hoist_model::{Compression, Distribution, Error, Origin, Result, bad_input};
use hoist_recipes::Distributions;
use hoist_recipes::spec::Build;

use self::arguments::Format;
pub use self::arguments::{Arguments, Blocks, Naming};
use self::gathered::Gathered;
use self::nodes::{NodeCheck, Verdict};
use self::outputs::{Output, Report};
pub use self::stack::{ENTRY_POINT, Entry, Partition, hash_of, run_job};
use self::supplies::{Supplied, Supplies};
use super::input::{Input, Kind};
use crate::cli::Shared;
use crate::console::{Console, Style};
use crate::setup;
use crate::site::Site;

/// A distribution, and what is written for it.
struct Target {
    distribution: Distribution,
    formats: Vec<Format>,
}

impl Target {
    fn wants(&self, format: Format) -> bool {
        self.formats.contains(&format)
    }
}

/// What the outputs of one input have in common.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Lineage {
    /// Which input it is.
    input: usize,
    sources: Vec<Origin>,
    cuda: Option<u32>,
    /// The name and version of the product that it is a component of.
    product: Option<(String, String)>,
}

struct Run<'a> {
    arguments: &'a Arguments,
    site: &'a Site,
    engine: Arc<Engine>,
    knowledge: Knowledge,
    distributions: Distributions,
    arches: Vec<String>,
    made: MadeFiles,
    keeps_pieces: bool,
    outputs: Vec<Output>,
    suggestions: Vec<Suggestion>,
    nodes: NodeCheck,
    gathered: Gathered,
    /// Those whose files a module or an image still needs.
    open_builds: Vec<Build>,
    open_imports: Vec<hoist_engine::import::Imported>,
    open_blocks: Vec<hoist_recipes::prefix::Built>,
    /// Those that stop one version of a block, and no other.
    problems: Vec<Error>,
    supplies: Supplies,
    open_supplies: Vec<Supplied>,
    /// Where a dry run notes what it finds, for a stack's plan.
    outline: Option<hoist_recipes::outline::Outline>,
}

pub fn run(arguments: Arguments, shared: &Shared) -> Result<()> {
    let (started, site) = (Instant::now(), Site::read(shared.site.as_deref())?);
    let arguments = &arguments.settled(&site)?;
    arguments.listed(&Distributions::with(site.distributions.clone())?)?;
    let console = Console::new(match (shared.quiet, arguments.verbose) {
        (true, _) => Style::Quiet,
        (_, true) => Style::Lines,
        _ => Style::Progress,
    });
    if arguments.is_stack() {
        return stack::run(arguments, shared, &site, console.reporter());
    }
    let fetch = arguments.fetch_policy()?;
    let signing = Some(&arguments.signing).filter(|_| !arguments.dry_run);
    let engine = setup::engine(shared, &arguments.reading.confining, &site, signing, fetch, console.reporter())?;
    let (outputs, suggestions, verdicts, mut problems) = setup::while_building(&engine, || {
        let mut run = Run::new(arguments, &site, &engine)?;
        run.build_all()?;
        Ok((run.outputs, run.suggestions, run.nodes.finish(&run.knowledge, &site), run.problems))
    })?;
    let outputs = &outputs::publish(outputs, arguments)?;
    let (sbom, suggestions) =
        (outputs::write_bill(outputs, arguments)?, suggestions.iter().map(|own| serde_json::json!(own)).collect());
    let seconds = console.phase_times();
    Report { outputs, built: outputs, sbom, suggestions, verdicts: &verdicts, seconds, jobs: None }
        .print(started, shared)?;
    if let Some(last) = problems.pop() {
        problems.iter().for_each(|error| anstream::eprintln!("{}", crate::diagnostics::render_error(error)));
        return Err(last);
    }
    Verdict::outcome(&verdicts)
}

impl<'a> Run<'a> {
    fn new(arguments: &'a Arguments, site: &'a Site, engine: &Arc<Engine>) -> Result<Self> {
        Ok(Self {
            arguments,
            site,
            engine: engine.clone(),
            knowledge: site.knowledge(),
            distributions: Distributions::with(site.distributions.clone())?,
            arches: arguments.arch.clone(),
            made: engine.cache.made_files(),
            keeps_pieces: true,
            outputs: Vec::new(),
            suggestions: Vec::new(),
            nodes: NodeCheck::new(&arguments.node, site)?,
            gathered: Gathered::default(),
            open_builds: Vec::new(),
            open_imports: Vec::new(),
            open_blocks: Vec::new(),
            problems: Vec::new(),
            supplies: Supplies::default(),
            open_supplies: Vec::new(),
            outline: None,
        })
    }

    fn build_all(&mut self) -> Result<()> {
        let Arguments { inputs, reading, naming, to, .. } = self.arguments;
        let inputs = inputs
            .iter()
            .map(|given| Input::open(&self.engine, given, &reading.sources))
            .collect::<Result<Vec<_>>>()?;
        let listed = self.arguments.listed(&self.distributions)?;
        let [targets, for_blocks] =
            [Kind::Spec, Kind::Block].map(|kind| targets(&listed, &self.arguments.formats(kind)));
        if naming.name.is_some() && inputs.len() > 1 {
            return Err(bad_input!("--name would give several inputs one name")
                .help("to make one module or image of them, use --merge NAME"));
        }
        // A recipe is edited and built again. A download is mostly packaged once.
        let mut formats = targets
            .iter()
            .flat_map(|target| &target.formats)
            .filter(|format| matches!(format, Format::Rpm | Format::Tar));
        self.keeps_pieces = inputs.iter().any(|input| matches!(input.kind, Kind::Spec | Kind::Block | Kind::Spack))
            || formats.next() == Some(&Format::Rpm)
            || formats.next().is_some();
        for (index, input) in inputs.iter().enumerate() {
            let is_renamed =
                [&naming.name, &naming.version, &naming.license, &naming.release].iter().any(|given| given.is_some());
            match input.kind {
                Kind::Spec if is_renamed => {
                    return Err(bad_input!("{} says its own name, version, release and licence", input.name.display())
                        .help("edit it, or define its macros with -D"));
                }
                Kind::Spec => targets.iter().try_for_each(|target| self.build_spec(index, input, target))?,
                _ if to.contains(&Format::Srpm) => {
                    return Err(bad_input!("{} has no spec, so it has no source RPM", input.name.display())
                        .help("leave srpm out of --to"));
                }
                Kind::Block if naming.name.is_some() || naming.version.is_some() => {
                    return Err(
                        bad_input!("a block says its own name and versions").help("choose one with DIR@VERSION")
                    );
                }
                Kind::Spack if naming.name.is_some() || naming.version.is_some() => {
                    return Err(bad_input!("a Spack recipe says its own name and versions")
                        .help("choose one with spack:NAME@VERSION"));
                }
                Kind::Spack => self.build_spack(index, input, &for_blocks)?,
                Kind::Block => self.build_block(index, input, &for_blocks)?,
                Kind::Download => self.build_download(index, input, &targets)?,
                Kind::Manifest => self.build_manifest(index, input, &targets)?,
                Kind::Finished => {}
            }
        }
        self.convert_finished(&inputs, &targets)?;
        self.write_gathered()?;
        std::mem::take(&mut self.open_builds).into_iter().try_for_each(specs::close)
    }

    fn packing(&self, compression: Compression) -> Packing {
        Packing { compression, keeps_pieces: self.keeps_pieces }
    }

    fn compression(&self, distribution: &Distribution) -> Compression {
        self.arguments.compress.or(distribution.compress).unwrap_or(Compression::DEFAULT)
    }
}

/// Where both RPMs and debs are asked for, each goes to the distributions that use it. A module is made once.
fn targets(listed: &[Distribution], formats: &[Format]) -> Vec<Target> {
    let usual = [Distributions::upstream(), Distributions::any_debian()];
    let all = if listed.is_empty() { &usual } else { listed };
    let is_mixed = all.iter().any(Distribution::is_debian) && !all.iter().all(Distribution::is_debian);
    let is_divided = listed.is_empty() || is_mixed && formats.contains(&Format::Rpm) && formats.contains(&Format::Deb);
    let target = |distribution: &Distribution| {
        let suits = |format: &Format| match format {
            Format::Module => false,
            Format::Deb => !is_divided || distribution.is_debian(),
            Format::Rpm | Format::Srpm => !is_divided || !distribution.is_debian(),
            _ => !listed.is_empty() || !distribution.is_debian(),
        };
        Target { distribution: distribution.clone(), formats: formats.iter().copied().filter(suits).collect() }
    };
    let mut targets: Vec<_> = all.iter().map(target).collect();
    let first = targets.iter().position(|target| !target.formats.is_empty()).unwrap_or(0);
    targets[first].formats.extend(formats.iter().find(|&&format| format == Format::Module));
    targets.retain(|target| !target.formats.is_empty());
    targets
}
