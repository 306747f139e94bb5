//! The GPU code of one file, and which GPUs it runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::release::Release;

/// The suffix of a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Plain,
    /// `a`: this SM alone.
    Exact,
    /// `f`: this SM, and later ones of its major number.
    Family,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub sm: u32,
    pub scope: Scope,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.sm, ["", "a", "f"][self.scope as usize])
    }
}

impl serde::Serialize for Target {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Sass,
    Ptx {
        isa: Release,
    },
    /// Input for link-time optimisation, which the driver does not run.
    Lto,
    Unknown {
        kind: u16,
    },
}

/// One entry of a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    pub form: Form,
    pub target: Target,
}

impl Image {
    fn suits(&self, sm: u32) -> bool {
        let Target { sm: own, scope } = self.target;
        match (scope, self.form) {
            (Scope::Exact, _) => own == sm,
            (Scope::Plain, Form::Ptx { .. }) => own <= sm,
            _ => own <= sm && own / 10 == sm / 10,
        }
    }

    fn isa(&self) -> Option<Release> {
        if let Form::Ptx { isa } = self.form { Some(isa) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// In `.nv_fatbin`, from where the runtime registers it.
    Linked,
    /// In `__nv_relfatbin`. A linked file only carries it along.
    Relocatable,
    /// Anywhere else. The file's own code loads it, and cuobjdump does not list it.
    Embedded,
}

/// The same kernels, built for several targets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Container {
    pub place: Place,
    /// nvcc makes one for a source with no device code too.
    pub has_no_kernel: bool,
    pub images: Vec<Image>,
}

impl Container {
    fn generations(&self) -> usize {
        BTreeSet::from_iter(self.images.iter().map(|image| image.target.sm / 10)).len()
    }
}

/// How many containers serve one GPU in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub native: u64,
    pub jit: u64,
    pub undecided: u64,
    pub total: u64,
    /// The newest PTX that the driver would have to compile.
    pub isa: Option<Release>,
}

impl Coverage {
    fn of<'a>(containers: impl Iterator<Item = (&'a Container, &'a u64)>, sm: u32) -> Self {
        let mut coverage = Self::default();
        for (container, count) in containers {
            let suited = || container.images.iter().filter(|image| image.suits(sm));
            coverage.total += count;
            if suited().any(|image| image.form == Form::Sass) {
                coverage.native += count;
            } else if let Some(isa) = suited().filter_map(Image::isa).min() {
                coverage.jit += count;
                coverage.isa = coverage.isa.max(Some(isa));
            } else if container.images.iter().any(|image| matches!(image.form, Form::Lto | Form::Unknown { .. })) {
                coverage.undecided += count;
            }
        }
        coverage
    }
}

/// How a file's code meets one GPU.
pub struct Fit {
    /// The containers that are built for the most generations. The others hold kernels that the library picks only on
    /// the GPUs that they are for, so a gap among them is no fault.
    pub general: Coverage,
    pub all: Coverage,
    /// No container is registered at the start, so the file loads only those that it chooses.
    pub is_chosen: bool,
}

/// Each kind of container, with its count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuCode(pub BTreeMap<Container, u64>);

impl GpuCode {
    pub fn add(&mut self, container: Container) {
        *self.0.entry(container).or_default() += 1;
    }

    pub fn images(&self) -> impl Iterator<Item = (&Container, &Image, u64)> {
        self.0
            .iter()
            .flat_map(|(container, &count)| container.images.iter().map(move |image| (container, image, count)))
    }

    pub fn has_kernels(&self) -> bool {
        self.0.keys().any(|container| !container.has_no_kernel)
    }

    /// `is_linked` tells a program or a shared library from an object. `None` if there is no kernel.
    pub fn fit(&self, sm: u32, is_linked: bool) -> Option<Fit> {
        let with_kernels = || self.0.iter().filter(|(container, _)| !container.has_no_kernel);
        let rank = |container: &Container| match container.place {
            Place::Relocatable if !is_linked => Place::Linked,
            place => place,
        };
        let main = with_kernels().map(|(container, _)| rank(container)).min()?;
        let in_main = || with_kernels().filter(|(container, _)| rank(container) == main);
        let widest = in_main().map(|(container, _)| container.generations()).max()?;
        let loadable = with_kernels().filter(|(container, _)| [main, Place::Embedded].contains(&rank(container)));
        Some(Fit {
            general: Coverage::of(in_main().filter(|(container, _)| container.generations() == widest), sm),
            all: Coverage::of(loadable, sm),
            is_chosen: main == Place::Embedded,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_suit_the_gpus_that_nvidia_documents() {
        let ptx = Form::Ptx { isa: Release::new(8, 8) };
        let gpus = [75, 80, 86, 90, 100, 103, 110, 120];
        for (form, sm, scope, expected) in [
            (Form::Sass, 80, Scope::Plain, &[80, 86][..]),
            (Form::Sass, 86, Scope::Plain, &[86]),
            (Form::Sass, 100, Scope::Exact, &[100]),
            (Form::Sass, 100, Scope::Family, &[100, 103]),
            (ptx, 90, Scope::Plain, &[90, 100, 103, 110, 120]),
            (ptx, 90, Scope::Exact, &[90]),
            (ptx, 100, Scope::Family, &[100, 103]),
        ] {
            let image = Image { form, target: Target { sm, scope } };
            assert_eq!(Vec::from_iter(gpus.into_iter().filter(|&gpu| image.suits(gpu))), expected, "{image:?}");
        }
    }
}
