//! Rewrites a Java pattern in the syntax of Rust's engines.
//!
//! The two look alike and differ in detail: Java's `\d`, `\w` and `\s` are ASCII, its `.` stops at
//! five kinds of line end, and it has `\Q…\E`, octal escapes and POSIX class names. Every literal
//! is written as a code point, so that nothing takes on a meaning that only Rust gives it.

use std::fmt::Write;

/// What ends a line in Java.
pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_END_CLASS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const VERTICAL_SPACE: &str = r"\n\x0B\f\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL_SPACE: &str = r"\t\x{180E}\p{Zs}";
const MAX_NESTING: usize = 50;

#[derive(Default)]
pub(super) struct Translation {
    pub pattern: String,
    /// True if no finite automaton can run it.
    pub backtracks: bool,
    pub has_dollar: bool,
}

/// Without `exact_dollar`, `$` matches only at the very end.
pub(super) fn translate(source: &str, exact_dollar: bool) -> Result<Translation, String> {
    let source = expand_quotations(source);
    let mut translator = Translator { rest: &source, exact_dollar, out: Translation::default() };
    translator.sequence(Flags::default(), 0)?;
    Ok(translator.out)
}

/// Replaces each `\Q…\E` by escapes for its characters.
fn expand_quotations(source: &str) -> String {
    let (mut expanded, mut rest) = (String::new(), source);
    while let Some((before, after)) = rest.split_once('\\') {
        expanded.push_str(before);
        let mut after = after.chars();
        match after.next() {
            Some('Q') => {
                let quoted;
                (quoted, rest) = after.as_str().split_once("\\E").unwrap_or((after.as_str(), ""));
                quoted.chars().for_each(|c| write_literal(c, &mut expanded));
            }
            escaped => {
                expanded.extend(['\\'].into_iter().chain(escaped));
                rest = after.as_str();
            }
        }
    }
    expanded + rest
}

fn write_literal(literal: char, out: &mut String) {
    _ = write!(out, "\\x{{{:X}}}", u32::from(literal));
}

/// The inline flags that we apply ourselves. Only `i` is passed on.
#[derive(Clone, Copy, Default)]
struct Flags {
    dot_all: bool,
    multiline: bool,
    comments: bool,
    unix_lines: bool,
    unicode_classes: bool,
}

/// What an escape stands for, if it is one that may also be in a class.
enum Escape {
    Literal(char),
    Class(String),
}

struct Translator<'a> {
    rest: &'a str,
    exact_dollar: bool,
    out: Translation,
}

impl<'a> Translator<'a> {
    /// Translates up to the `)` that closes a group, or to the end at depth 0.
    fn sequence(&mut self, mut flags: Flags, depth: usize) -> Result<(), String> {
        let mut can_repeat = false;
        while let Some(next) = self.next_significant(flags) {
            let is_quantifier = matches!(next, '*' | '+' | '?' | '{');
            match next {
                ')' if depth == 0 => return Err("a `)` has no `(`".into()),
                ')' => return Ok(()),
                '(' => self.group(&mut flags, depth + 1)?,
                '[' => self.class(flags, depth + 1)?,
                '\\' => self.escape_outside_class(flags)?,
                '|' => self.push("|"),
                '.' if flags.dot_all => self.push("(?s:.)"),
                '.' if flags.unix_lines => self.push("."),
                '.' => self.push(&format!("[^{LINE_END_CLASS}]")),
                '^' => self.push(if flags.multiline { "(?mR:^)" } else { r"\A" }),
                '$' if flags.multiline => self.push("(?mR:$)"),
                '$' => self.end_of_text(),
                _ if is_quantifier && !can_repeat => {
                    return Err(format!("`{next}` repeats nothing"));
                }
                _ if is_quantifier => self.quantifier(next)?,
                literal => write_literal(literal, &mut self.out.pattern),
            }
            can_repeat = !is_quantifier && next != '|';
        }
        if depth == 0 { Ok(()) } else { Err("a `(` is not closed".into()) }
    }

    fn quantifier(&mut self, first: char) -> Result<(), String> {
        self.out.pattern.push(first);
        if first == '{' {
            let bounds = self.take_while(|c| c.is_ascii_digit() || c == ',');
            if !bounds.starts_with(|c: char| c.is_ascii_digit()) || !self.eat("}") {
                return Err("a `{` starts no count; write `\\{` for a brace".into());
            }
            self.out.pattern.extend([bounds, "}"]);
        }
        if self.eat("?") {
            self.push("?");
        } else if self.eat("+") {
            self.push_backtracking("+");
        }
        Ok(())
    }

    fn end_of_text(&mut self) {
        self.out.has_dollar = true;
        if self.exact_dollar {
            self.push_backtracking(&format!(r"(?=(?:\r\n|(?!(?<=\r)\n)[{LINE_END_CLASS}])?\z)"));
        } else {
            self.push(r"\z");
        }
    }

    fn group(&mut self, outer: &mut Flags, depth: usize) -> Result<(), String> {
        check_depth(depth)?;
        let mut flags = *outer;
        if let Some(kind) = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|k| self.eat(k)) {
            self.push_backtracking(&format!("({kind}"));
        } else if self.eat("?<") {
            let name = self.until('>')?;
            self.push(&format!("(?P<{name}>"));
        } else if self.eat("?") {
            let case = self.inline_flags(&mut flags)?;
            if self.eat(")") {
                *outer = flags;
                if !case.is_empty() {
                    self.push(&format!("(?{case})"));
                }
                return Ok(());
            }
            if !self.eat(":") {
                return Err("a `(?` starts no known kind of group".into());
            }
            self.push(&format!("(?{case}:"));
        } else {
            self.push("(");
        }
        self.sequence(flags, depth)?;
        self.push(")");
        Ok(())
    }

    /// Applies the letters of `(?sm-i)` to `flags`, and gives what they say of case.
    fn inline_flags(&mut self, flags: &mut Flags) -> Result<&'static str, String> {
        let (mut on, mut case) = (true, "");
        for letter in self.take_while(|c| c.is_ascii_alphabetic() || c == '-').chars() {
            match letter {
                '-' => on = false,
                'i' => case = if on { "i" } else { "-i" },
                's' => flags.dot_all = on,
                'm' => flags.multiline = on,
                'x' => flags.comments = on,
                'd' => flags.unix_lines = on,
                'U' => flags.unicode_classes = on,
                // Case is always folded by Unicode's rules.
                'u' => {}
                _ => return Err(format!("`{letter}` is not a flag")),
            }
        }
        Ok(case)
    }

    fn class(&mut self, flags: Flags, depth: usize) -> Result<(), String> {
        check_depth(depth)?;
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.push(opening);
        let mut is_first = true;
        loop {
            match self.next_significant(flags).ok_or("a `[` is not closed")? {
                ']' if !is_first => break,
                '[' => self.class(flags, depth + 1)?,
                '&' if self.eat("&") => self.push("&&"),
                member => self.class_member(member, flags)?,
            }
            is_first = false;
        }
        self.push("]");
        Ok(())
    }

    /// A character, a range or a predefined class.
    fn class_member(&mut self, first: char, flags: Flags) -> Result<(), String> {
        let member = self.literal_or_escape(first, flags)?;
        self.push_escape(&member);
        if let (Escape::Literal(_), Some(after)) = (member, self.rest.strip_prefix('-'))
            && !after.starts_with([']', '['])
        {
            self.rest = after;
            let last = self.next().ok_or("a `[` is not closed")?;
            let last @ Escape::Literal(_) = self.literal_or_escape(last, flags)? else {
                return Err("a range must end in a character".into());
            };
            self.push("-");
            self.push_escape(&last);
        }
        Ok(())
    }

    fn escape_outside_class(&mut self, flags: Flags) -> Result<(), String> {
        if let Some(anchor) = ["A", "z", "b", "B"].into_iter().find(|letter| self.eat(letter)) {
            self.push(&format!(r"(?:\{anchor})"));
        } else if self.eat("Z") {
            self.end_of_text();
        } else if self.eat("G") {
            self.push_backtracking(r"\G");
        } else if self.eat("R") {
            self.push(&format!(r"(?:\r\n|[{VERTICAL_SPACE}])"));
        } else if self.eat("k<") {
            let name = self.until('>')?;
            self.push_backtracking(&format!(r"\k<{name}>"));
        } else if self.rest.starts_with(|c| matches!(c, '1'..='9')) {
            let group = self.take_while(|c| c.is_ascii_digit());
            self.push_backtracking(&format!(r"\{group}"));
        } else {
            let escape = self.literal_or_escape('\\', flags)?;
            self.push_escape(&escape);
        }
        Ok(())
    }

    fn literal_or_escape(&mut self, first: char, flags: Flags) -> Result<Escape, String> {
        if first != '\\' {
            return Ok(Escape::Literal(first));
        }
        let letter = self.next().ok_or("a `\\` escapes nothing")?;
        let code = match letter {
            't' => Some(0x09),
            'n' => Some(0x0A),
            'r' => Some(0x0D),
            'f' => Some(0x0C),
            'a' => Some(0x07),
            'e' => Some(0x1B),
            'c' => self.next().map(|control| u32::from(control) ^ 0x40),
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                let digits = self.rest.chars().take(most).take_while(|c| c.is_digit(8)).count();
                self.code(digits, 8)
            }
            'x' if self.eat("{") => u32::from_str_radix(self.until('}')?, 16).ok(),
            'x' => self.code(2, 16),
            'u' => match self.code(4, 16) {
                Some(high @ 0xD800..0xDC00) if self.eat("\\u") => {
                    self.code(4, 16).map(|low| 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF))
                }
                unit => unit,
            },
            _ if letter.is_ascii_alphanumeric() => return self.named_class(letter, flags),
            _ => Some(letter.into()),
        };
        let literal = code.and_then(char::from_u32);
        literal.map(Escape::Literal).ok_or_else(|| format!("a `\\{letter}` names no character"))
    }

    /// `\d`, `\p{Alpha}` and their kin. A capital letter negates.
    fn named_class(&mut self, letter: char, flags: Flags) -> Result<Escape, String> {
        let members = match letter.to_ascii_lowercase() {
            class @ ('d' | 's' | 'w') if flags.unicode_classes => format!(r"\{class}"),
            'd' => "0-9".into(),
            's' => r"\t-\r\x20".into(),
            'w' => "0-9A-Za-z_".into(),
            'h' => HORIZONTAL_SPACE.into(),
            'v' => VERTICAL_SPACE.into(),
            'p' if self.eat("{") => property(self.until('}')?, flags),
            'p' => property(&self.next().map(String::from).unwrap_or_default(), flags),
            _ => return Err(format!("the escape `\\{letter}` is not supported")),
        };
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        Ok(Escape::Class(format!("[{negation}{members}]")))
    }

    fn code(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let code;
        (code, self.rest) = self.rest.split_at_checked(digits)?;
        u32::from_str_radix(code, radix).ok()
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// The next character that is neither white space nor a comment under `(?x)`.
    fn next_significant(&mut self, flags: Flags) -> Option<char> {
        loop {
            match self.next()? {
                '#' if flags.comments => _ = self.take_while(|c| c != '\n'),
                space if flags.comments && space.is_ascii_whitespace() => {}
                significant => return Some(significant),
            }
        }
    }

    fn eat(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn until(&mut self, end: char) -> Result<&'a str, String> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).ok_or(format!("a `{end}` is missing"))?;
        Ok(taken)
    }

    fn push(&mut self, text: &str) {
        self.out.pattern.push_str(text);
    }

    fn push_backtracking(&mut self, text: &str) {
        self.out.backtracks = true;
        self.push(text);
    }

    fn push_escape(&mut self, escape: &Escape) {
        match escape {
            Escape::Literal(literal) => write_literal(*literal, &mut self.out.pattern),
            Escape::Class(class) => self.push(class),
        }
    }
}

fn check_depth(depth: usize) -> Result<(), String> {
    if depth > MAX_NESTING { Err("it nests too deeply".into()) } else { Ok(()) }
}

/// The members of `\p{name}`.
fn property(name: &str, flags: Flags) -> String {
    let unicode = match name {
        "Lower" | "javaLowerCase" => r"\p{Lowercase}",
        "Upper" | "javaUpperCase" => r"\p{Uppercase}",
        "Alpha" | "javaAlphabetic" => r"\p{Alphabetic}",
        "Digit" | "javaDigit" => r"\p{Nd}",
        "Alnum" | "javaLetterOrDigit" => r"\p{Alphabetic}\p{Nd}",
        "Space" | "javaWhitespace" => r"\s",
        "Punct" => r"\p{P}",
        "javaLetter" => r"\p{L}",
        "ASCII" | "Blank" | "Cntrl" | "Graph" | "Print" | "XDigit" => "",
        _ => return format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(name)),
    };
    if name.starts_with("java") || (flags.unicode_classes && !unicode.is_empty()) {
        return unicode.into();
    }
    format!("[:{}:]", name.to_ascii_lowercase())
}
