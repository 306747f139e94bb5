//! All that a file says about where it runs. Nothing in it is executed.

use std::collections::BTreeSet;
use std::io;

use hoist_model::{Binary, BinaryKind, Content, Entry, Result, Tree, Window, check_interrupt, paths};
use object::read::{ReadCache, archive::ArchiveFile};
use rayon::prelude::*;

use crate::code::{Container, Form, GpuCode, Image, Place};
use crate::knowledge::Knowledge;
use crate::outline::{self, Region, Segment};
use crate::release::Release;
use crate::sweep::Sweep;
use crate::symbols::Symbols;
use crate::{cubin, elf, fatbin};

/// Opening these would be most of the work in a Python environment.
pub const NEVER_BINARY: [&str; 8] = [".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".txt", ".html"];
const LARGEST_CUBIN: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Program,
    Library,
    StaticLibrary,
    Object,
    /// A fatbin or a cubin on its own.
    GpuCode,
    #[default]
    Unknown,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["program", "library", "static library", "object", "GPU code", "unknown"][self as usize]
    }

    pub fn is_linked(self) -> bool {
        matches!(self, Self::Program | Self::Library)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Headers,
    /// With the symbols, which only a check needs.
    Symbols,
}

#[derive(Default)]
pub struct Facts {
    pub role: Role,
    pub size: u64,
    /// For a static library, only its CPU.
    pub binary: Binary,
    pub code: GpuCode,
    /// The newest release that shows in the file. It may have been built with a later one.
    pub cuda: Option<Release>,
    /// The one major release whose libraries it goes with, where its names or its version say so.
    pub tied_major: Option<u32>,
    /// Names of libraries in its data, which it may load with dlopen.
    pub opens: BTreeSet<String>,
    /// Why some of this is not known.
    pub problem: Option<String>,
    pub(crate) plugin_versions: BTreeSet<u32>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) symbols: Symbols,
}

impl Facts {
    /// The binaries among a tree's files, in order.
    pub fn of_tree<'a>(tree: &'a Tree, depth: Depth, knowledge: &Knowledge) -> Result<Vec<(&'a str, Self)>> {
        let is_candidate = |(path, entry): &(&String, &Entry)| {
            // A thin archive, or a library that is cut very short, looks like text.
            let is_text = entry.analysis.media_type.starts_with("text/")
                && !paths::file_name(path).starts_with("lib")
                && !path.ends_with(".a");
            !is_text && !NEVER_BINARY.iter().any(|ending| path.ends_with(ending))
        };
        let files: Vec<_> = tree
            .iter()
            .filter(is_candidate)
            .filter_map(|(path, entry)| Some((path.as_str(), entry.content()?)))
            .collect();
        let read = |(path, content)| {
            check_interrupt()?;
            Ok(Self::read(path, content, depth, knowledge).map(|facts| (path, facts)))
        };
        files.into_par_iter().with_max_len(1).map(read).filter_map(Result::transpose).collect()
    }

    /// `None` for a file that is no binary.
    pub fn read(path: &str, content: &Content, depth: Depth, knowledge: &Knowledge) -> Option<Self> {
        let (mut facts, mut sweep) = (Self { size: content.size, ..Self::default() }, Sweep::default());
        match content.open().and_then(|window| facts.read_any(paths::file_name(path), window, depth, &mut sweep)) {
            Ok(false) => return None,
            Ok(true) if sweep.is_damaged => facts.problem = Some("its GPU code is cut off or malformed".into()),
            Ok(true) => {}
            Err(error) if error.kind() == io::ErrorKind::InvalidData => facts.problem = Some(error.to_string()),
            Err(error) => facts.problem = Some(format!("it cannot be read ({})", error.kind())),
        }
        facts.conclude(sweep, knowledge);
        Some(facts)
    }

    fn read_any(&mut self, name: &str, mut window: Window, depth: Depth, sweep: &mut Sweep) -> io::Result<bool> {
        let head = window.at(0, 64)?.to_vec();
        let is_named_library = name.starts_with("lib") && paths::library_stem(name).is_some();
        if head.starts_with(elf::ARCHIVE_MAGIC) {
            self.role = Role::StaticLibrary;
            // A deb is such an archive too.
            return self.read_members(&window, sweep).map(|()| !head[8..].starts_with(b"debian-binary"));
        }
        if head.starts_with(b"!<thin>\n") {
            return Err(invalid("it is a thin archive, whose members are other files"));
        }
        if is_named_library && elf::MAGIC.starts_with(&head) {
            return Err(invalid("it is cut off"));
        }
        self.read_one(window, depth, sweep)
    }

    fn read_members(&mut self, window: &Window, sweep: &mut Sweep) -> io::Result<()> {
        let (data, cut_off) =
            (ReadCache::new(window.part(0, u64::MAX)), || invalid("it is a cut-off or malformed archive"));
        for member in ArchiveFile::parse(&data).map_err(|_| cut_off())?.members() {
            let (offset, size) = member.map_err(|_| cut_off())?.file_range();
            if offset.saturating_add(size) > window.size() {
                return Err(cut_off());
            }
            let mut object = Self::default();
            object.read_one(window.part(offset, size), Depth::Headers, sweep)?;
            self.binary.cpu = self.binary.cpu.or(object.binary.cpu);
        }
        Ok(())
    }

    fn read_one(&mut self, mut window: Window, depth: Depth, sweep: &mut Sweep) -> io::Result<bool> {
        let (size, head) = (window.size(), window.at(0, 64)?.to_vec());
        if head.starts_with(&fatbin::MAGIC[..4]) {
            self.role = Role::GpuCode;
            return sweep.run(&mut window, &[Region { range: 0..size, place: Place::Linked }]).map(|()| true);
        }
        if cubin::is_cubin(&head) {
            self.role = Role::GpuCode;
            let bytes = window.at(0, size.min(LARGEST_CUBIN) as usize)?;
            let target = cubin::target(bytes).ok_or_else(|| invalid("it is a cut-off or malformed cubin"))?;
            let images = vec![Image { form: Form::Sass, target }];
            sweep.code.add(Container { place: Place::Linked, has_no_kernel: cubin::has_no_kernel(bytes), images });
            sweep.toolkit = cubin::toolkit(bytes);
            return Ok(true);
        }
        if !head.starts_with(elf::MAGIC) {
            return Ok(false);
        }
        let outline = outline::read(&window, depth == Depth::Symbols)
            .ok_or_else(|| invalid("it is a cut-off or malformed ELF file"))?;
        self.role = match outline.binary.kind {
            _ if outline.is_debug_file => return Ok(false),
            BinaryKind::Object => Role::Object,
            BinaryKind::Shared if !outline.binary.has_debug_entry => Role::Library,
            _ => Role::Program,
        };
        (self.binary, self.segments, self.symbols) = (outline.binary, outline.segments, outline.symbols);
        sweep.run(&mut window, &outline.regions)?;
        if outline.lacks_sections {
            return Err(invalid("it has no section table, from which hoist reads what it needs"));
        }
        Ok(true)
    }

    fn conclude(&mut self, sweep: Sweep, knowledge: &Knowledge) {
        let linked = || self.binary.soname.iter().chain(&self.binary.needed);
        let by_link = linked().filter_map(|name| knowledge.release_of_library(name)).max();
        let by_ptx = sweep.code.images().filter_map(|(_, image, _)| match image.form {
            Form::Ptx { isa } => Some(knowledge.release_of_ptx(isa)),
            _ => None,
        });
        self.cuda = by_ptx.max().max(sweep.toolkit).max(sweep.stated_cuda).max(by_link);
        self.opens = sweep.library_names.into_iter().filter(|name| linked().all(|known| known != name)).collect();
        // NCCL puts this name together at run time.
        self.opens.extend(sweep.plugin_versions.first().map(|_| "libnccl-net.so".to_owned()));
        let opened = self.opens.iter().filter_map(|name| knowledge.release_of_library(name));
        let opened = BTreeSet::from_iter(opened.map(|release| release.major));
        let by_dlopen = opened.first().copied().filter(|_| opened.len() == 1 && sweep.code.has_kernels());
        self.tied_major = by_link.or(sweep.stated_cuda).map(|release| release.major).or(by_dlopen);
        (self.code, self.plugin_versions) = (sweep.code, sweep.plugin_versions);
    }

    /// Known only at [`Depth::Symbols`], and only for some of cuDNN's parts.
    pub fn cudnn_version(&self) -> Option<&str> {
        self.symbols.cudnn_version.as_deref()
    }

    pub fn concerns_gpu(&self) -> bool {
        self.cuda.is_some() || !self.code.0.is_empty()
    }
}

fn invalid(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn facts_of(bytes: &[u8]) -> Option<Facts> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), bytes).unwrap();
        static KNOWLEDGE: std::sync::LazyLock<Knowledge> = std::sync::LazyLock::new(Knowledge::default);
        Facts::read("libx.so", &Content::new(file.path(), bytes.len() as u64), Depth::Symbols, &KNOWLEDGE)
    }

    fn container(sms: &[u32]) -> Vec<u8> {
        let entry = |sm: &u32| {
            let mut bytes = [0; 72];
            bytes[..9].copy_from_slice(&[2, 0, 1, 1, 64, 0, 0, 0, 8]);
            bytes[28..32].copy_from_slice(&sm.to_le_bytes());
            bytes
        };
        let body: Vec<u8> = sms.iter().flat_map(entry).collect();
        [fatbin::MAGIC, &(body.len() as u64).to_le_bytes(), &body].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cut_container_is_never_taken_for_a_whole_one(sms in prop::collection::vec(50..130u32, 1..6), cut: usize) {
            let bytes = container(&sms);
            let whole = facts_of(&bytes).unwrap();
            prop_assert_eq!((whole.problem, Vec::from_iter(whole.code.images().map(|row| row.1.target.sm))), (None, sms));
            prop_assert!(facts_of(&bytes[..4 + cut % (bytes.len() - 4)]).unwrap().problem.is_some());
        }

        #[test]
        fn a_changed_container_shows_code_or_a_problem(changes: [(u8, u8); 3]) {
            let mut bytes = container(&[80, 90, 100]);
            let length = bytes.len() - 4;
            changes.into_iter().for_each(|(offset, byte)| bytes[4 + usize::from(offset) % length] = byte);
            let facts = facts_of(&bytes).unwrap();
            prop_assert!(facts.problem.is_some() || facts.code.has_kernels());
        }

        #[test]
        fn a_cut_library_has_a_problem_and_a_changed_one_never_panics(cut: usize, changes: [(u16, u8, bool); 8]) {
            let mut bytes = fs_err::read("/bin/sh").unwrap();
            let length = bytes.len();
            prop_assert!(facts_of(&bytes[..cut % length]).unwrap().problem.is_some());
            for (offset, byte, from_end) in changes {
                let offset = 4 + usize::from(offset) % 4096;
                bytes[if from_end { length - offset } else { offset }] = byte;
            }
            facts_of(&bytes);
        }

        #[test]
        fn strings_and_containers_are_found_at_any_offset(before in 0..6000usize) {
            let data = [&vec![0; before][..], b"libcufft.so.11\0", &container(&[90]), b"\x001.0+cuda12.4\0"].concat();
            let file = tempfile::NamedTempFile::new().unwrap();
            fs_err::write(file.path(), &data).unwrap();
            let (mut sweep, size) = (Sweep::default(), data.len() as u64);
            let region = Region { range: 0..size, place: Place::Embedded };
            sweep.run(&mut Content::new(file.path(), size).open().unwrap(), &[region]).unwrap();
            prop_assert_eq!(Vec::from_iter(sweep.library_names), ["libcufft.so.11"]);
            prop_assert_eq!((sweep.code.images().count(), sweep.stated_cuda), (1, Some(Release::new(12, 4))));
        }
    }
}
