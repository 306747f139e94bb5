//! One line of a `%files` section.

use hoist_model::{FileFlags, Kind, Result, bad_input};

use crate::glob;

/// The arguments of `%attr` or `%defattr`. `None` stands for `-`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub mode: Option<u16>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub directory_mode: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileRule {
    pub patterns: Vec<String>,
    pub flags: FileFlags,
    pub exclude: bool,
    /// `%dir`: the directory without what it holds.
    pub directory_only: bool,
    /// `%docdir`: marks what other lines list under this path as documentation.
    pub marks_doc_directory: bool,
    pub attributes: Option<Attributes>,
    pub default_attributes: Option<Attributes>,
    pub verify: Option<u32>,
    pub default_verify: Option<u32>,
    pub device: Option<Kind>,
    pub languages: Vec<String>,
    pub capabilities: Option<String>,
}

impl FileRule {
    pub fn parse(line: &str) -> Result<Self> {
        let mut rule = Self::default();
        let mut rest = line.trim_ascii_start();
        while !rest.is_empty() {
            rest = match rest.strip_prefix('%') {
                Some(directive) => rule.directive(directive)?,
                None => rule.pattern(rest)?,
            }
            .trim_ascii_start();
        }
        let may_be_relative = FileFlags::DOC | FileFlags::LICENSE | FileFlags::PUBLIC_KEY;
        match rule.patterns.iter().find(|pattern| !pattern.starts_with('/')) {
            Some(path) if !rule.flags.intersects(may_be_relative) => Err(bad_input!("`{path}` does not start with /")
                .help("list installed paths, or mark a file of the build directory with %doc or %license")),
            _ => Ok(rule),
        }
    }

    fn pattern<'a>(&mut self, text: &'a str) -> Result<&'a str> {
        let is_quoted = text.starts_with('"');
        let mut chars = text[usize::from(is_quoted)..].chars();
        let mut pattern = String::new();
        loop {
            match chars.next() {
                None if is_quoted => return Err(bad_input!("a quoted path lacks its closing quote")),
                Some('"') if is_quoted => break,
                None => break,
                Some(next) if next.is_ascii_whitespace() && !is_quoted => break,
                Some('\\') => match chars.next() {
                    None | Some('\n') => return Err(bad_input!("a line of %files cannot end in a backslash")),
                    Some(escaped) => pattern.extend(['\\', escaped]),
                },
                Some(next) if is_quoted => pattern.push_str(&glob::escape(next.encode_utf8(&mut [0; 4]))),
                Some(next) => pattern.push(next),
            }
        }
        self.patterns.push(pattern);
        Ok(chars.as_str())
    }

    fn directive<'a>(&mut self, text: &'a str) -> Result<&'a str> {
        let (name, rest) = text.split_at(text.find(|next: char| !next.is_ascii_lowercase()).unwrap_or(text.len()));
        let in_parentheses = rest.trim_ascii_start().strip_prefix('(');
        match name {
            "dir" => self.directory_only = true,
            "docdir" => self.marks_doc_directory = true,
            "exclude" => self.exclude = true,
            "doc" => self.flags |= FileFlags::DOC,
            "ghost" => self.flags |= FileFlags::GHOST,
            "readme" => self.flags |= FileFlags::README,
            "license" => self.flags |= FileFlags::LICENSE,
            "pubkey" => self.flags |= FileFlags::PUBLIC_KEY,
            "missingok" => self.flags |= FileFlags::MISSING_OK,
            "artifact" => self.flags |= FileFlags::ARTIFACT,
            "config" if in_parentheses.is_none() => self.flags |= FileFlags::CONFIG,
            "config" | "attr" | "defattr" | "verify" | "defverify" | "dev" | "lang" | "caps" => {
                let (arguments, rest) = (in_parentheses.and_then(|inside| inside.split_once(')')))
                    .ok_or_else(|| bad_input!("%{name} needs its arguments in parentheses"))?;
                self.apply(name, arguments)
                    .map_err(|usage| bad_input!("cannot read %{name}({arguments})").help(format!("write {usage}")))?;
                return Ok(rest);
            }
            _ => {
                let word = text.split_ascii_whitespace().next().unwrap_or_default();
                return Err(bad_input!("`%{word}` is neither a path nor a directive of %files"));
            }
        }
        Ok(rest)
    }

    /// The error is the directive's right form.
    fn apply(&mut self, name: &str, arguments: &str) -> Result<(), &'static str> {
        let words: Vec<_> = arguments.split([',', ' ', '\t']).filter(|word| !word.is_empty()).collect();
        match name {
            "attr" => {
                let attributes = attributes(&words).filter(|_| words.len() == 3);
                self.attributes = Some(attributes.ok_or("%attr(MODE, USER, GROUP), with an octal mode or -")?);
            }
            "defattr" => {
                self.default_attributes = Some(attributes(&words).ok_or("%defattr(MODE, USER, GROUP[, DIRMODE])")?);
            }
            "verify" => self.verify = Some(verify_bits(&words)?),
            "defverify" => self.default_verify = Some(verify_bits(&words)?),
            "dev" => self.device = Some(device(&words).ok_or("%dev(b or c, MAJOR, MINOR), with numbers below 256")?),
            "caps" => self.capabilities = Some(capabilities(arguments).ok_or("%caps(cap_net_raw,cap_sys_nice=ep)")?),
            "lang" => {
                if words.is_empty() || words.iter().any(|word| word.len() >= 32 || word.len() < 2 && *word != "C") {
                    return Err("%lang(de), or several locales with commas");
                }
                self.languages.extend(words.into_iter().map(String::from));
                self.languages.sort();
                self.languages.dedup();
            }
            _ => {
                self.flags |= FileFlags::CONFIG;
                for word in words {
                    self.flags |= match word {
                        "noreplace" => FileFlags::NO_REPLACE,
                        "missingok" => FileFlags::MISSING_OK,
                        _ => return Err("%config, %config(noreplace) or %config(missingok)"),
                    };
                }
            }
        }
        Ok(())
    }
}

fn attributes(words: &[&str]) -> Option<Attributes> {
    let given = |index: usize| words.get(index).copied().filter(|&word| word != "-");
    let mode = |index| match given(index) {
        Some(digits) => u16::from_str_radix(digits, 8).ok().filter(|&mode| mode <= 0o7777).map(Some),
        None => Some(None),
    };
    (3..=4).contains(&words.len()).then_some(Attributes {
        mode: mode(0)?,
        owner: given(1).map(String::from),
        group: given(2).map(String::from),
        directory_mode: mode(3)?,
    })
}

fn verify_bits(words: &[&str]) -> Result<u32, &'static str> {
    let (mut bits, mut negated) = (0u32, false);
    for &word in words {
        bits |= 1
            << match word {
                "not" => {
                    negated = !negated;
                    continue;
                }
                "md5" | "filedigest" => 0,
                "size" => 1,
                "link" => 2,
                "user" | "owner" => 3,
                "group" => 4,
                "mtime" => 5,
                "mode" => 6,
                "rdev" => 7,
                "caps" => 8,
                _ => {
                    return Err("%verify([not] filedigest size link user group mtime mode rdev caps), or some of them");
                }
            };
    }
    Ok(if negated { !bits } else { bits })
}

fn device(words: &[&str]) -> Option<Kind> {
    let [kind @ ("b" | "c"), major, minor] = words else { return None };
    Some(Kind::Device { block: *kind == "b", major: major.parse().ok()?, minor: minor.parse().ok()? })
}

/// In the kernel's order, without `cap_`.
const CAPABILITIES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap \
    linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio \
    sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease \
    audit_write audit_control setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf \
    checkpoint_restore";

/// Checks the clauses, and spells a single one as libcap prints it.
fn capabilities(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let mut spelled = Vec::new();
    for clause in text.split_ascii_whitespace() {
        let (names, actions) = clause.split_at(clause.find(['=', '+', '-'])?);
        let rank = |name: &str| CAPABILITIES.split(' ').position(|known| name.strip_prefix("cap_") == Some(known));
        let mut names: Vec<_> = names.split(',').filter(|name| !name.is_empty()).collect();
        names.sort_by_key(|name| rank(name));
        let is_known = |name: &&str| *name == "all" || rank(name).is_some();
        if !names.iter().all(is_known) || !actions.chars().all(|next| "=+-eip".contains(next)) {
            return None;
        }
        let sets: String = "eip".chars().filter(|&set| actions.contains(set)).collect();
        spelled.push(format!("{}={sets}", names.join(",")));
    }
    match spelled.len() {
        0 => None,
        1 if !text.contains('-') => spelled.pop(),
        _ => Some(text),
    }
}
