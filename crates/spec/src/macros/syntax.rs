//! Where a macro reference starts and ends.

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn name_length(text: &str) -> usize {
    text.bytes().take_while(|&byte| is_name_byte(byte)).count()
}

/// The length of the bracketed text at the start of `text`. `None` if it is never closed.
pub fn bracketed_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let open = *bytes.first()?;
    let close = if open == b'(' { b')' } else { open + 2 };
    let (mut depth, mut offset) = (0usize, 0);
    loop {
        offset += memchr::memchr3(open, close, b'\\', bytes.get(offset..)?)? + 1;
        match bytes[offset - 1] {
            b'\\' => offset += 1,
            byte if byte == open => depth += 1,
            _ if depth == 1 => return Some(offset),
            _ => depth -= 1,
        }
    }
}

/// The length of the reference in `text`, which follows a `%`.
pub fn reference_length(text: &str) -> Option<usize> {
    if text.starts_with(['{', '(', '[']) {
        return bracketed_length(text);
    }
    let mut rest = text.trim_start_matches(['?', '!']);
    rest = rest.strip_prefix('-').unwrap_or(rest);
    rest = &rest[name_length(rest)..];
    rest = rest.strip_prefix("**").or_else(|| rest.strip_prefix(['*', '#'])).unwrap_or(rest);
    Some(text.len() - rest.len())
}

/// The names of references that are left in expanded text, as an undefined macro's are.
pub fn undefined_names(text: &str) -> impl Iterator<Item = &str> {
    text.split('%').skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix('{').unwrap_or(rest);
        let name = &rest[..name_length(rest)];
        (name.len() > 2 && !name.starts_with(|first: char| first.is_ascii_digit())).then_some(name)
    })
}

/// Counts the `%{`, `%(` and `%[` that are open, which keep a line going past its end.
#[derive(Default)]
pub struct Nesting([usize; 3]);

impl Nesting {
    pub fn is_open(&self) -> bool {
        self.0 != [0; 3]
    }

    /// Takes in the character at the start of `bytes`, or the pair if it is an escape or opens a macro.
    /// Gives how many bytes that was.
    pub fn step(&mut self, bytes: &[u8]) -> usize {
        let kind = |byte: u8| match byte {
            b'{' | b'}' => 0,
            b'(' | b')' => 1,
            _ => 2,
        };
        match *bytes {
            [b'\\', _, ..] | [b'%', b'%', ..] => return 2,
            [b'%', open @ (b'{' | b'(' | b'['), ..] => {
                self.0[kind(open)] += 1;
                return 2;
            }
            [open @ (b'{' | b'(' | b'['), ..] if self.0[kind(open)] > 0 => self.0[kind(open)] += 1,
            [close @ (b'}' | b')' | b']'), ..] => self.0[kind(close)] = self.0[kind(close)].saturating_sub(1),
            _ => {}
        }
        1
    }

    /// The length of the first logical line, with its newline. `None` if the text ends inside a macro.
    pub fn line_length(text: &str) -> Option<usize> {
        let (bytes, mut nesting, mut offset) = (text.as_bytes(), Self::default(), 0);
        loop {
            if !nesting.is_open() {
                let Some(plain) = memchr::memchr3(b'\n', b'%', b'\\', &bytes[offset..]) else {
                    return Some(text.len());
                };
                offset += plain;
                if bytes[offset] == b'\n' {
                    return Some(offset + 1);
                }
            } else {
                // `step` acts on no other byte.
                let is_mark = |byte: &u8| matches!(byte, b'%' | b'\\' | b'{' | b'}' | b'(' | b')' | b'[' | b']');
                offset += bytes[offset..].iter().position(is_mark)?;
            }
            offset += nesting.step(&bytes[offset..]);
        }
    }
}
