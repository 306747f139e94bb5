//! The tags of the main preamble and of each `%package`.

use hoist_model::{Field, Location, Relation, Result, Sense, bad_input};

use super::{Cleaning, ParseOptions, Parser, blame};
use crate::dependency::check_characters;
use crate::words::split_words;
use crate::{Access, Line, Source, SourceKind, Stage, parse_dependencies};

/// A line such as `Requires(post): sh` or `Source3: x.tar`.
struct Tag<'a> {
    /// In lower case.
    name: String,
    number: Option<u32>,
    qualifier: Option<&'a str>,
    value: &'a str,
}

impl<'a> Tag<'a> {
    fn parse(line: &'a str) -> Result<Self> {
        let unknown = || {
            bad_input!("`{line}` is not a tag")
                .help("write `Tag: value`, or start a section such as %description above it")
        };
        let (label, value) = line.split_once(':').ok_or_else(unknown)?;
        let (name, rest) = label.split_at(label.find(|next: char| !next.is_ascii_alphabetic()).unwrap_or(label.len()));
        let (name, rest, value) = (name.to_ascii_lowercase(), rest.trim(), value.trim_ascii());
        let qualifier = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).map(str::trim);
        let number = rest.parse().ok().filter(|_| name == "source" || name == "patch");
        if name.is_empty() || !rest.is_empty() && qualifier.is_none() && number.is_none() {
            return Err(unknown());
        }
        if value.is_empty() {
            return Err(bad_input!("{label} has no value").help("give it one, or remove the line"));
        }
        Ok(Self { name, number, qualifier, value })
    }

    fn word(&self) -> Result<&'a str> {
        if self.value.contains(|next: char| next.is_ascii_whitespace()) {
            return Err(bad_input!("this tag takes one word, not `{}`", self.value));
        }
        Ok(self.value)
    }

    fn is_yes(&self) -> bool {
        !self.value.starts_with(['n', 'N', '0'])
            && !["false", "off"].contains(&self.value.to_ascii_lowercase().as_str())
    }
}

/// The tags that hold one line of text.
pub const TEXT_TAGS: [(&str, Field); 14] = [
    ("Summary", Field::Summary),
    ("Group", Field::Group),
    ("License", Field::License),
    ("URL", Field::Url),
    ("BugURL", Field::BugUrl),
    ("TranslationURL", Field::TranslationUrl),
    ("UpstreamReleases", Field::UpstreamReleases),
    ("VCS", Field::Vcs),
    ("Vendor", Field::Vendor),
    ("Packager", Field::Packager),
    ("Distribution", Field::Distribution),
    ("DistTag", Field::DistTag),
    ("DistURL", Field::DistUrl),
    ("ModularityLabel", Field::ModularityLabel),
];

fn text_field(name: &str) -> Option<Field> {
    TEXT_TAGS.iter().find(|row| row.0.eq_ignore_ascii_case(name)).map(|row| row.1)
}

/// Reads the `pre,post` of `Requires(pre,post)`.
pub fn qualifier_sense(qualifier: &str) -> Result<Sense> {
    let sense = |word: &str| {
        Ok(match word.trim() {
            "" => Sense::empty(),
            "pre" => Sense::PRE,
            "post" => Sense::POST,
            "preun" => Sense::PREUN,
            "postun" => Sense::POSTUN,
            "pretrans" => Sense::PRETRANS,
            "posttrans" => Sense::POSTTRANS,
            "preuntrans" => Sense::PREUNTRANS,
            "postuntrans" => Sense::POSTUNTRANS,
            "verify" => Sense::VERIFY,
            "interp" => Sense::INTERPRETER,
            "meta" => Sense::META,
            "rpmlib" => Sense::RPMLIB,
            other => {
                return Err(
                    bad_input!("`{other}` cannot qualify a dependency").help("name a scriptlet, as in Requires(post)")
                );
            }
        })
    };
    qualifier.split(',').map(sense).collect()
}

pub fn check_name(name: &str) -> Result<()> {
    if name.starts_with(['.', '-', '+']) {
        return Err(
            bad_input!("a package's name cannot start as `{name}` does").help("start it with a letter or a digit")
        );
    }
    check_characters(name, ".-_+%{}")
}

impl Parser<'_> {
    /// Stops early, giving the architecture, if `BuildArch` means that the spec must be read again.
    pub(super) fn preamble(&mut self, index: usize) -> Result<Option<String>> {
        while let Some(line) = self.line(Cleaning::CommentsAndSpace)? {
            if line.text.trim_ascii().is_empty() {
                continue;
            }
            self.tag(index, &line).map_err(|error| blame(error, &line))?;
            if self.may_retarget && !self.spec.listing.build_arches.is_empty() {
                return self.chosen_arch().map(Some).map_err(|error| blame(error, &line));
            }
        }
        Ok(None)
    }

    fn chosen_arch(&self) -> Result<String> {
        let (listed, target) = (&self.spec.listing.build_arches, &self.spec.arch);
        let is_32_bit_x86 = |arch: &str| matches!(arch, "i386" | "i486" | "i586" | "i686");
        let fits =
            |arch: &&String| *arch == "noarch" || *arch == target || is_32_bit_x86(arch) && is_32_bit_x86(target);
        listed.iter().find(fits).cloned().ok_or_else(|| {
            bad_input!("this spec is for {}, not {target}", listed.join(" or "))
                .help(format!("build it for {}", listed[0]))
        })
    }

    fn tag(&mut self, index: usize, line: &Line) -> Result<()> {
        let tag = Tag::parse(line.text.trim_ascii())?;
        if self.dependency_tag(index, &tag)? || self.switch_tag(index, &tag)? {
            return Ok(());
        }
        if self.build_tag(&tag, &line.location)? {
            return match self.is_after_build {
                true => Err(bad_input!("a part that the build generates cannot have this tag")),
                false => Ok(()),
            };
        }
        self.describing_tag(index, &tag, &line.location)?;
        self.macros.set(&tag.name, tag.value);
        if index == 0 {
            self.macros.set(&tag.name.to_ascii_uppercase(), tag.value);
        }
        Ok(())
    }

    fn dependency_tag(&mut self, index: usize, tag: &Tag) -> Result<bool> {
        let (relation, sense) = match Relation::ALL.into_iter().find(|relation| relation.name() == tag.name) {
            Some(relation) => (relation, qualifier_sense(tag.qualifier.unwrap_or_default())?),
            None if tag.name == "prereq" => (Relation::Requires, Sense::PRE | Sense::PREUN),
            None => return Ok(false),
        };
        self.spec.declared[index].package.dependencies.extend(parse_dependencies(tag.value, relation, sense)?);
        Ok(true)
    }

    /// Tags that steer the packaging and define no macro.
    fn switch_tag(&mut self, index: usize, tag: &Tag) -> Result<bool> {
        let declared = &mut self.spec.declared[index];
        match tag.name.as_str() {
            "autoreqprov" => (declared.finds_requires, declared.finds_provides) = (tag.is_yes(), tag.is_yes()),
            "autoreq" => declared.finds_requires = tag.is_yes(),
            "autoprov" => declared.finds_provides = tag.is_yes(),
            "docdir" if tag.word()?.starts_with('/') => self.macros.set("_docdir", tag.value),
            "docdir" => return Err(bad_input!("DocDir must start with /")),
            "buildarch" | "buildarchitectures" if index == 0 && !self.is_after_build => {
                self.spec.listing.build_arches = split_words(tag.value)?;
            }
            "buildarch" | "buildarchitectures" if tag.value == "noarch" => declared.package.arch = "noarch".into(),
            "buildarch" | "buildarchitectures" => return Err(bad_input!("only noarch can be chosen here")),
            "icon" => {
                let path = format!("{}/{}", self.macros.value("_sourcedir")?, tag.word()?);
                let icon = fs_err::read(self.macros.resolve(&path, Access::Read)?)?;
                if !icon.starts_with(b"GIF") && !icon.starts_with(b"/* XPM") {
                    return Err(bad_input!("an icon must be a GIF or an XPM file"));
                }
                declared.package.icon = Some(icon);
                self.spec.icons.push(path);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Tags about the build as a whole.
    fn build_tag(&mut self, tag: &Tag, location: &Location) -> Result<bool> {
        let (listing, needs) = (&mut self.spec.listing, &mut self.spec.build_dependencies);
        match tag.name.as_str() {
            "source" => self.add_source(SourceKind::Source, tag.number, tag.value, location)?,
            "patch" => self.add_source(SourceKind::Patch, tag.number, tag.value, location)?,
            "nosource" => self.omit_sources(SourceKind::Source, tag.value)?,
            "nopatch" => self.omit_sources(SourceKind::Patch, tag.value)?,
            "buildrequires" | "buildprereq" => {
                needs.extend(parse_dependencies(tag.value, Relation::Requires, Sense::empty())?)
            }
            "buildconflicts" => needs.extend(parse_dependencies(tag.value, Relation::Conflicts, Sense::empty())?),
            "exclusivearch" => listing.only_arches.extend(split_words(tag.value)?),
            "excludearch" => listing.excluded_arches.extend(split_words(tag.value)?),
            "exclusiveos" => listing.only_systems.extend(split_words(tag.value)?),
            "excludeos" => listing.excluded_systems.extend(split_words(tag.value)?),
            "buildoption" => {
                let name = tag.qualifier.unwrap_or("conf");
                let stage = Stage::ALL.into_iter().find(|stage| stage.name() == name);
                self.build_options
                    .push((stage.ok_or_else(|| bad_input!("there is no step %{name}"))?, tag.value.into()));
            }
            "buildsystem" => {
                let system = tag.word()?;
                if !self.macros.takes_arguments(&format!("buildsystem_{system}_install")) {
                    return Err(bad_input!("`{system}` is not a known build system")
                        .help(format!("define %buildsystem_{system}_build() and %buildsystem_{system}_install()")));
                }
                self.macros.set("buildsystem", system);
            }
            // rpm has chosen the build root itself since 4.6.
            "buildroot" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Tags that describe a package. Each defines a macro of its name.
    fn describing_tag(&mut self, index: usize, tag: &Tag, location: &Location) -> Result<()> {
        let declared = &mut self.spec.declared[index];
        let package = &mut declared.package;
        let is_repeated = match (tag.name.as_str(), text_field(&tag.name)) {
            (_, Some(field @ (Field::Summary | Field::Group))) => {
                self.set_translatable(index, field, tag.qualifier.unwrap_or("C"), tag.value.to_owned(), location);
                false
            }
            (_, Some(field)) => {
                if matches!(field, Field::Url | Field::BugUrl | Field::Vcs | Field::DistTag | Field::ModularityLabel) {
                    tag.word()?;
                }
                package.fields.insert(field, tag.value.to_owned()).is_some()
            }
            ("name", _) => {
                check_name(tag.word()?)?;
                declared.location = location.clone();
                !std::mem::replace(&mut package.name, tag.value.to_owned()).is_empty()
            }
            ("version" | "release", _) => {
                check_characters(tag.word()?, "._+%{}~^")?;
                let slot = if tag.name == "version" { &mut package.version } else { &mut package.release };
                !std::mem::replace(slot, tag.value.to_owned()).is_empty()
            }
            ("epoch", _) => {
                let epoch =
                    tag.value.parse().map_err(|_| bad_input!("an epoch is a whole number, not `{}`", tag.value))?;
                package.epoch.replace(epoch).is_some()
            }
            ("prefix" | "prefixes", _) => {
                package.prefixes.extend(split_words(tag.value)?);
                if package.prefixes.iter().any(|prefix| prefix.len() > 1 && prefix.ends_with('/')) {
                    return Err(bad_input!("a prefix may not end with /"));
                }
                false
            }
            ("removepathpostfixes", _) => {
                declared
                    .removed_postfixes
                    .extend(tag.value.split(':').filter(|part| !part.is_empty()).map(String::from));
                false
            }
            ("sourcelicense", _) => self.spec.source_license.replace(tag.value.to_owned()).is_some(),
            ("copyright" | "serial", _) => return Err(bad_input!("rpm dropped this tag").help("use License or Epoch")),
            (other, _) => return Err(bad_input!("there is no tag `{other}`").help("check its spelling")),
        };
        if is_repeated {
            Err(bad_input!("this package already has this tag").help("keep one of the two"))
        } else {
            Ok(())
        }
    }

    pub(super) fn add_source(
        &self,
        kind: SourceKind,
        number: Option<u32>,
        origin: &str,
        location: &Location,
    ) -> Result<()> {
        let directory = self.macros.value("_sourcedir")?;
        let sources = self.macros.0.sources.borrow();
        let mut numbers = sources.iter().filter(|source| source.kind == kind).map(|source| source.number);
        let number = number.unwrap_or_else(|| numbers.clone().max().map_or(0, |highest| highest.saturating_add(1)));
        if numbers.any(|taken| taken == number) {
            return Err(bad_input!("{}{number} is defined twice", kind.tag()).help("give this one another number"));
        }
        drop(sources);
        // A URL's file name follows its last slash, or the last `=` after that.
        let file_name = origin.rsplit_once('/').map_or(origin, |(_, name)| name.rsplit('=').next().unwrap_or(name));
        let source = Source {
            kind,
            number,
            origin: origin.to_owned(),
            file_name: file_name.to_owned(),
            path: format!("{}/{file_name}", directory.trim_end_matches('/')),
            is_omitted: false,
            location: location.clone(),
        };
        let prefix = kind.tag().to_ascii_uppercase();
        self.macros.set(&format!("{prefix}{number}"), &source.path);
        self.macros.set(&format!("{prefix}URL{number}"), origin);
        self.macros.0.lua.get().map_or(Ok(()), |lua| lua.add_source(&source))?;
        self.macros.0.sources.borrow_mut().push(source);
        Ok(())
    }

    fn omit_sources(&self, kind: SourceKind, numbers: &str) -> Result<()> {
        let mut sources = self.macros.0.sources.borrow_mut();
        for number in numbers.split([',', ' ', '\t']).filter(|number| !number.is_empty()) {
            let source = sources.iter_mut().find(|source| source.kind == kind && number.parse() == Ok(source.number));
            source.ok_or_else(|| bad_input!("there is no {}{number} above this line", kind.tag()))?.is_omitted = true;
        }
        Ok(())
    }

    /// Checks the required tags, and defines the directories that are named after them.
    pub(super) fn finish_main_preamble(&mut self, options: &ParseOptions) -> Result<()> {
        let (main, macros) = (self.spec.main(), &self.macros);
        let package = &main.package;
        let license = package.field(Field::License);
        for (tag, value) in [
            ("Name", &*package.name),
            ("Version", &package.version),
            ("Release", &package.release),
            ("License", license),
        ] {
            if value.is_empty() {
                return Err(bad_input!("the spec has no {tag} tag")
                    .at(&main.location)
                    .help(format!("add a `{tag}:` line")));
            }
        }
        let mut directory = macros.value("_builddir")?;
        let mut parts = format!("{directory}/{}-SPECPARTS", package.name);
        if !options.shares_build_directory {
            let name = format!("{}-{}-build", package.name, package.version).replace(['^', '~'], "_");
            directory = format!("{}/{name}", macros.value("_top_builddir")?);
            parts = format!("{directory}/SPECPARTS");
            macros.set_literal("_builddir", &directory);
            macros.set_literal("buildroot", options.build_root.as_ref().unwrap_or(&format!("{directory}/BUILDROOT")));
            macros.set("_buildrootdir", "%{dirname:%{buildroot}}");
            macros.set_literal("builddir", &directory);
        }
        macros.set_literal("specpartsdir", &parts);
        self.spec.build_directory = directory;
        Ok(())
    }
}
