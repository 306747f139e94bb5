//! The parser: reads a spec section by section.

mod changelog;
mod preamble;
mod reader;
mod scriptlet;
mod section;

use std::collections::BTreeMap;
use std::path::Path;

use hoist_model::{Field, Location, Result, SourceListing, Translation, bad_input, text};

pub use self::preamble::{TEXT_TAGS, check_name, qualifier_sense};
use self::reader::Reader;
pub use self::reader::is_structure;
pub use self::reader::{EXPANDED_NOTE, blame};
use self::section::Section;
use crate::words::{Options, parse_options, split_words};
use crate::{FileList, Line, Macros, SourceKind, Spec, Stage, Step, Subpackage};

#[derive(Clone, Default)]
pub struct ParseOptions {
    /// Replaces the usual build root.
    pub build_root: Option<String>,
    /// Builds right in `%_builddir` and takes `%buildroot` from the macro files, as rpm did before 4.20.
    pub shares_build_directory: bool,
    /// Only warns of what stops a build but not rpmspec: a missing source, or text that is not UTF-8.
    pub is_lenient: bool,
    /// Leaves the text of steps and file lists incomplete, where that saves running a command.
    pub wants_headers_only: bool,
}

/// How a section's lines are cleaned. These follow rpm exactly, since blank lines show in descriptions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cleaning {
    None,
    Comments,
    /// Every line, even a hidden one, then ends in just one newline.
    CommentsAndSpace,
}

/// Why the parser stopped.
enum Outcome {
    Finished,
    /// `BuildArch` changed the target, so all must be read again.
    Retarget(String),
}

impl Spec {
    pub fn parse(path: &Path, macros: &Macros, options: &ParseOptions) -> Result<Self> {
        let text = text::read(path)?;
        macros.0.is_lenient.set(options.is_lenient);
        if !macros.is_defined("_top_builddir") {
            macros.set_literal("_top_builddir", &macros.value("_builddir")?);
            // Left undefined, an early use stays as text and expands once the package's own directory is known.
            while macros.is_defined("_builddir") && !options.shares_build_directory {
                macros.undefine("_builddir");
            }
        }
        if let Some(build_root) = &options.build_root {
            macros.set_literal("buildroot", build_root);
        }
        let (spec, outcome) = Self::read(path, text.clone(), macros, options, false)?;
        let Outcome::Retarget(arch) = outcome else { return Ok(spec) };
        macros.set_literal("_target_cpu", &arch);
        let (spec, _) = Self::read(path, text, macros, options, true)?;
        macros.undefine("_target_cpu");
        Ok(spec)
    }

    fn read(
        path: &Path,
        text: String,
        macros: &Macros,
        options: &ParseOptions,
        is_retargeted: bool,
    ) -> Result<(Self, Outcome)> {
        macros.set("_docdir", "%{_defaultdocdir}");
        macros.set("_licensedir", "%{_defaultlicensedir}");
        macros.0.sources.take();
        macros.0.lua.get().map_or(Ok(()), |lua| lua.forget_sources())?;
        let mut spec = Self {
            path: path.to_owned(),
            macros: macros.clone(),
            declared: vec![Subpackage::new(String::new(), Location { file: path.into(), line: 1 })],
            steps: BTreeMap::new(),
            build_dependencies: Vec::new(),
            listing: SourceListing::default(),
            source_license: None,
            icons: Vec::new(),
            arch: macros.value("_target_cpu")?,
            build_directory: String::new(),
            text: String::new(),
        };
        let mut parser = Parser::new(&mut spec, path, text);
        parser.wants_headers_only = options.wants_headers_only;
        parser.may_retarget = !is_retargeted;
        if let Some(arch) = parser.preamble(0)? {
            return Ok((spec, Outcome::Retarget(arch)));
        }
        parser.finish_main_preamble(options)?;
        parser.sections()?;
        parser.add_build_system()?;
        parser.add_step_additions();
        macros.0.location.take();
        Ok((spec, Outcome::Finished))
    }

    /// Adds a part that the build generated, such as a subpackage.
    pub fn add_part(&mut self, origin: &Path, text: String) -> Result<()> {
        let mut parser = Parser::new(self, origin, text);
        parser.is_after_build = true;
        parser.preamble(0)?;
        parser.sections()?;
        self.macros.0.location.take();
        Ok(())
    }
}

struct Parser<'a> {
    spec: &'a mut Spec,
    macros: Macros,
    reader: Reader,
    /// The header that ended the last section.
    next_section: Option<(Section, Line)>,
    may_retarget: bool,
    is_after_build: bool,
    wants_headers_only: bool,
    /// `%build -a` and `%build -p`; true for the latter.
    step_additions: Vec<(Stage, bool, Step)>,
    build_options: Vec<(Stage, String)>,
}

impl<'a> Parser<'a> {
    fn new(spec: &'a mut Spec, path: &Path, text: String) -> Self {
        Self {
            macros: spec.macros.clone(),
            reader: Reader::new(&spec.macros, path, text),
            spec,
            next_section: None,
            may_retarget: false,
            is_after_build: false,
            wants_headers_only: false,
            step_additions: Vec::new(),
            build_options: Vec::new(),
        }
    }

    /// The next line of this section.
    fn line(&mut self, cleaning: Cleaning) -> Result<Option<Line>> {
        let Some(mut line) = self.reader.next_line()? else { return Ok(None) };
        if cleaning != Cleaning::None {
            let start = line.text.trim_ascii_start();
            if start.starts_with('#') {
                line.text.truncate(line.text.len() - start.len());
            } else if cleaning == Cleaning::CommentsAndSpace {
                line.text.truncate(line.text.trim_ascii_end().len());
            }
            if cleaning == Cleaning::CommentsAndSpace {
                line.text.push('\n');
            }
        }
        self.spec.text.push_str(&line.text);
        if let Some(section) = Section::starting(&line.text) {
            self.next_section = Some((section, line));
            return Ok(None);
        }
        Ok(Some(line))
    }

    fn lines(&mut self, cleaning: Cleaning) -> Result<Vec<Line>> {
        std::iter::from_fn(|| self.line(cleaning).transpose())
            .filter(|line| !matches!(line, Ok(line) if line.text.is_empty()))
            .collect()
    }

    fn sections(&mut self) -> Result<()> {
        while let Some((section, header)) = self.next_section.take() {
            // The section's own name would look like an undefined macro.
            let arguments = Line {
                text: header.text.trim_start_matches(|next: char| !next.is_ascii_whitespace()).into(),
                ..header.clone()
            };
            self.section(section, &header).map_err(|error| blame(error, &arguments))?;
        }
        Ok(())
    }

    fn section(&mut self, section: Section, header: &Line) -> Result<()> {
        if self.is_after_build && matches!(section, Section::Step(_) | Section::List(_)) {
            return Err(bad_input!("a part that the build generates cannot have this section"));
        }
        self.reader.is_unread = self.wants_headers_only && matches!(section, Section::Files | Section::Step(_));
        match section {
            Section::Package => {
                let index = self.declare_package(header)?;
                self.preamble(index).map(drop)
            }
            Section::Description => self.description(header),
            Section::Files => self.files(header),
            Section::Step(stage) => self.step(stage, header),
            Section::Scriptlet(hook) => self.scriptlet(hook, header),
            Section::Trigger(scope, event) => self.trigger(scope, event, header),
            Section::Changelog => {
                if !self.spec.main().package.changelog.is_empty() {
                    return Err(bad_input!("this is a second %changelog").help("merge the two"));
                }
                let lines = self.lines(Cleaning::Comments)?;
                self.spec.declared[0].package.changelog = changelog::parse(&self.macros, &lines)?;
                Ok(())
            }
            Section::List(kind) => self.source_list(kind),
            Section::Policy => {
                let index = self.package_named(&header_options(&header.text, "n:")?)?;
                let lines = self.lines(Cleaning::CommentsAndSpace)?;
                self.spec.declared[index]
                    .policy_lines
                    .extend(lines.into_iter().filter(|line| !line.text.trim().is_empty()));
                Ok(())
            }
            Section::End => {
                match self.lines(Cleaning::CommentsAndSpace)?.iter().find(|line| !line.text.trim().is_empty()) {
                    Some(line) => Err(blame(bad_input!("this line is in no section").help("move it above %end"), line)),
                    None => Ok(()),
                }
            }
        }
    }

    /// The full name that `-n NAME` or a suffix stands for.
    fn full_name(&self, options: &Options) -> Result<String> {
        let main = &self.spec.main().package.name;
        match (options.value('n'), options.operands.as_slice()) {
            (Some(name), []) => Ok(name.to_owned()),
            (None, [suffix]) => Ok(format!("{main}-{suffix}")),
            (None, []) => Ok(main.clone()),
            _ => Err(bad_input!("this names more than one package").help("give one suffix, or -n and one whole name")),
        }
    }

    fn package_named(&self, options: &Options) -> Result<usize> {
        let name = self.full_name(options)?;
        (self.spec.declared.iter().position(|declared| declared.package.name == name))
            .ok_or_else(|| bad_input!("there is no package {name}").help("declare it with %package above this line"))
    }

    fn declare_package(&mut self, header: &Line) -> Result<usize> {
        let options = header_options(&header.text, "n:")?;
        let name = self.full_name(&options)?;
        preamble::check_name(&name)?;
        if self.package_named(&options).is_ok() {
            return Err(bad_input!("package {name} already exists").help("give this one another name"));
        }
        self.spec.declared.push(Subpackage::new(name, header.location.clone()));
        Ok(self.spec.declared.len() - 1)
    }

    fn description(&mut self, header: &Line) -> Result<()> {
        let options = header_options(&header.text, "n:l:")?;
        let index = self.package_named(&options)?;
        let text = joined(&self.lines(Cleaning::CommentsAndSpace)?);
        self.set_translatable(index, Field::Description, options.value('l').unwrap_or("C"), text, &header.location);
        Ok(())
    }

    fn set_translatable(&mut self, index: usize, field: Field, language: &str, text: String, location: &Location) {
        let package = &mut self.spec.declared[index].package;
        if language != "C" {
            package.translations.push(Translation { field, language: language.to_owned(), text });
        } else if package.fields.insert(field, text).is_some() {
            self.macros.warn(bad_input!("this replaces an earlier {field:?} of {}", package.name).at(location));
        }
    }

    fn files(&mut self, header: &Line) -> Result<()> {
        let options = header_options(&header.text, "n:f:")?;
        let index = self.package_named(&options)?;
        // Here %license is a directive, not the value of the License tag.
        self.macros.set_literal("license", "%license");
        let lines = self.lines(Cleaning::Comments)?;
        self.macros.undefine("license");
        let declared = &mut self.spec.declared[index];
        let earlier = declared.files.take().inspect(|earlier| {
            let warning = bad_input!("this replaces the %files on line {}", earlier.location.line);
            self.macros.warn(warning.at(&header.location).help("merge the two"));
        });
        let mut manifests = earlier.map(|earlier| earlier.manifests).unwrap_or_default();
        manifests.extend(options.values('f').map(String::from));
        declared.files = Some(FileList { location: header.location.clone(), lines, manifests });
        Ok(())
    }

    fn step(&mut self, stage: Stage, header: &Line) -> Result<()> {
        // Before 4.20, rpm ignored all that followed the section's name.
        let words = header.text.split('#').next().unwrap_or_default().split_ascii_whitespace().skip(1);
        let (flags, ignored): (Vec<_>, Vec<_>) = words.partition(|word| ["-a", "-p"].contains(word));
        if !ignored.is_empty() {
            self.macros
                .warn(bad_input!("`{}` is ignored", ignored.join(" ")).help("remove it, or give it a line of its own"));
        }
        let lines = if stage == Stage::Prep {
            self.macros.clone().in_prep(|| self.prep_lines())
        } else {
            self.lines(Cleaning::None)
        }?;
        let step = Step { location: header.location.clone(), lines };
        if !flags.is_empty() {
            self.step_additions.push((stage, flags.contains(&"-p"), step));
        } else if self.spec.steps.insert(stage, step).is_some() {
            let name = stage.name();
            return Err(bad_input!("this is a second %{name}").help(format!("write `%{name} -a` to add to the first")));
        }
        Ok(())
    }

    fn prep_lines(&mut self) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        while let Some(mut line) = self.line(Cleaning::None)? {
            if let Some(commands) = self.macros.numbered_patch(&line.text) {
                line.text = commands.map_err(|error| error.at(&line.location))?;
            }
            lines.push(line);
        }
        Ok(lines)
    }

    fn source_list(&mut self, kind: SourceKind) -> Result<()> {
        for line in self.lines(Cleaning::CommentsAndSpace)?.iter().filter(|line| !line.text.trim().is_empty()) {
            self.add_source(kind, None, line.text.trim(), &line.location).map_err(|error| blame(error, line))?;
        }
        Ok(())
    }

    /// Fills the steps that the spec leaves out from its `BuildSystem`.
    fn add_build_system(&mut self) -> Result<()> {
        let system = self.macros.value("buildsystem")?;
        for stage in Stage::ALL.into_iter().filter(|_| !system.is_empty()) {
            let name = stage.name();
            let candidates = [format!("buildsystem_{system}_{name}"), format!("buildsystem_default_{name}")];
            let provider = candidates.iter().find(|candidate| self.macros.takes_arguments(candidate));
            if let Some(provider) = provider.filter(|_| !self.spec.steps.contains_key(&stage)) {
                let options = self.build_options.iter().filter(|option| option.0 == stage);
                let options: String = options.map(|option| format!(" {}", option.1)).collect();
                let text = format!("%{name}\n%{provider} --{options}\n");
                self.reader = Reader::new(&self.macros, Path::new(&format!("%{provider}")), text);
                self.line(Cleaning::None)?;
                self.sections()?;
            }
        }
        Ok(())
    }

    fn add_step_additions(&mut self) {
        for (stage, goes_first, addition) in self.step_additions.drain(..) {
            let step = self.spec.steps.entry(stage).or_insert(Step { location: addition.location, lines: Vec::new() });
            let place = if goes_first { 0 } else { step.lines.len() };
            step.lines.splice(place..place, addition.lines);
        }
    }
}

fn header_options(header: &str, accepted: &str) -> Result<Options> {
    let words = split_words(header)?;
    parse_options(words[0].trim_start_matches('%'), accepted, &words[1..])
}

/// The lines as one text, without white space at its end.
fn joined(lines: &[Line]) -> String {
    let mut text: String = lines.iter().map(|line| line.text.as_str()).collect();
    text.truncate(text.trim_ascii_end().len());
    text
}
