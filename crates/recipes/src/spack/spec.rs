//! Spack's spec syntax.

use hoist_model::{Error, Result, bad_input};

use super::version::Versions;

pub const FLAGS: [&str; 6] = ["cflags", "cxxflags", "fflags", "cppflags", "ldflags", "ldlibs"];
const LONGEST: usize = 64 << 10;

/// `+name` has the one value `true`.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub values: Vec<String>,
    /// `name:=a,b` allows no further value.
    pub is_whole: bool,
    /// `++name` and `name==a` hold for the dependencies too.
    pub is_passed_down: bool,
}

/// What is asked of one package.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// Empty for the package that the spec is about.
    pub name: String,
    pub versions: Versions,
    pub settings: Vec<Setting>,
    /// What it must stand for, as in `^[virtuals=blas] openblas` or `%c=gcc`.
    pub virtuals: Vec<String>,
    /// What follows it after a `%`.
    pub direct: Vec<Wish>,
}

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub root: Wish,
    /// What follows a `^`.
    pub below: Vec<Wish>,
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Spec {
    pub fn new(text: &str) -> Result<Self> {
        if text.len() > LONGEST {
            return Err(bad_input!("a spec is longer than 64 KiB, which is the limit"));
        }
        let mut parser = Parser { text, rest: text };
        let mut spec = Self { root: parser.wish()?, below: Vec::new() };
        loop {
            if parser.take("^") {
                spec.below.push(parser.dependency()?);
            } else if parser.take("%%") || parser.take("%") {
                let wish = parser.dependency()?;
                spec.below.last_mut().unwrap_or(&mut spec.root).direct.push(wish);
            } else {
                return if parser.rest.is_empty() { Ok(spec) } else { Err(parser.error()) };
            }
        }
    }
}

impl<'a> Parser<'a> {
    fn error(&self) -> Error {
        let place = if self.rest.is_empty() { "its end".into() } else { format!("`{}`", self.rest) };
        bad_input!("the spec `{}` cannot be read at {place}", self.text)
            .help("write it as in `name@1.2: +variant key=value %gcc ^dependency@3`")
    }

    fn take(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self, marks: &str) -> &'a str {
        let end = self.rest.find(|next: char| !next.is_ascii_alphanumeric() && next != '_' && !marks.contains(next));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        word
    }

    fn value(&mut self, marks: &str) -> Result<&'a str> {
        let Some(quote) = self.rest.chars().next().filter(|first| "'\"".contains(*first)) else {
            return Some(self.word(marks)).filter(|word| !word.is_empty()).ok_or_else(|| self.error());
        };
        let value;
        (value, self.rest) = self.rest[1..].split_once(quote).ok_or_else(|| self.error())?;
        Ok(value)
    }

    fn dependency(&mut self) -> Result<Wish> {
        let mut virtuals = "";
        if self.take("[") {
            while !self.take("]") {
                match (self.word(""), self.take("=")) {
                    ("virtuals", true) => virtuals = self.value("-,")?,
                    ("deptypes", true) => drop(self.value(",")?),
                    (key, true) => return Err(bad_input!("hoist lacks Spack's `[{key}=...]`, in `{}`", self.text)),
                    _ => return Err(self.error()),
                }
            }
        }
        self.rest = self.rest.trim_start();
        let before = self.rest;
        match self.word("-,") {
            listed if self.rest.starts_with('=') => (virtuals, self.rest) = (listed, &self.rest[1..]),
            _ => self.rest = before,
        }
        let virtuals = virtuals.split(',').filter(|name| !name.is_empty()).map(String::from).collect();
        Some(Wish { virtuals, ..self.wish()? }).filter(|wish| !wish.name.is_empty()).ok_or_else(|| self.error())
    }

    fn wish(&mut self) -> Result<Wish> {
        let mut wish = Wish::default();
        loop {
            if self.take("@") {
                self.rest = self.rest.trim_start();
                let (before, mut listed) = (self.rest, self.word(".-:,=").to_owned());
                // In `@1.2:key=value`, the range is open.
                let key_end = listed.find('=').filter(|&at| !listed[..at].ends_with(','));
                if let Some(colon) = key_end.and_then(|at| listed[..at].rfind(':')) {
                    listed.truncate(colon + 1);
                    self.rest = &before[colon + 1..];
                }
                while listed.ends_with(',') && self.take("") && !self.rest.is_empty() && !listed.ends_with(",,") {
                    listed += Some(self.word(".-:,=")).filter(|more| !more.is_empty()).unwrap_or(",");
                }
                wish.versions = Versions::new(&listed)?;
            } else if let Some(sign) = ["++", "~~", "--", "+", "~", "-"].into_iter().find(|sign| self.take(sign)) {
                self.rest = self.rest.trim_start();
                let (name, values) = (self.value(".-")?.into(), vec![sign.starts_with('+').to_string()]);
                wish.settings.push(Setting { name, values, is_whole: false, is_passed_down: sign.len() == 2 });
            } else {
                let (before, word) = (self.rest, self.word(".-"));
                match [":==", ":=", "==", "="].into_iter().find(|sign| !word.is_empty() && self.rest.starts_with(sign))
                {
                    Some(sign) => {
                        self.rest = &self.rest[sign.len()..];
                        let value = self.value("-+*.,:=%^~/\\")?;
                        let values = if FLAGS.contains(&word) {
                            vec![value.into()]
                        } else {
                            value.split(',').map(plain).collect()
                        };
                        let (is_whole, is_passed_down) = (sign.starts_with(':'), sign.ends_with("=="));
                        wish.settings.push(Setting { name: word.into(), values, is_whole, is_passed_down });
                    }
                    // What comes before a dot is a repository's name.
                    None if !word.is_empty() && wish.name.is_empty() => {
                        wish.name = word.rsplit('.').next().unwrap_or(word).into()
                    }
                    None => {
                        self.rest = before;
                        return Ok(wish);
                    }
                }
            }
        }
    }
}

fn plain(value: &str) -> String {
    let is_boolean = ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word));
    if is_boolean { value.to_ascii_lowercase() } else { value.trim().into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_part_goes_to_the_package_before_it() {
        let spec =
            Spec::new("builtin.a-b@1:2, 4+x~y -z @5:k=p,q cflags='-O3 -g' %c,cxx=gcc@12 ^[virtuals=mpi] m on=True %d")
                .unwrap();
        let settings = |wish: &Wish| {
            Vec::from_iter(wish.settings.iter().map(|one| format!("{}={}", one.name, one.values.join("|"))))
        };
        assert_eq!(settings(&spec.root), ["x=true", "y=false", "z=false", "k=p|q", "cflags=-O3 -g"]);
        assert_eq!(
            [&spec.root.name, &spec.root.direct[0].name, &spec.root.direct[0].virtuals[1]],
            ["a-b", "gcc", "cxx"]
        );
        assert_eq!(
            [&spec.below[0].virtuals[0], &settings(&spec.below[0])[0], &spec.below[0].direct[0].name],
            ["mpi", "on=true", "d"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]
        #[test]
        fn any_text_is_read_or_refused_with_a_message(text in "[ab1@:,=+~%^\\[\\]'é .-]{0,14}") {
            prop_assert!(Spec::new(&text).err().is_none_or(|error| error.message.contains('`')));
        }
    }
}
