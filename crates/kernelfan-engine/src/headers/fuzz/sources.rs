//! Generates sources that are hard to lex: directives among text that opens comments and literals, or only seems to.

use fastrand::Rng;

#[rustfmt::skip]
pub(super) const MARKS: &[&str] = &[
    "/*", "/*", "*/", "*/", "//", "/", "*", "/**/", "/*/", "\"", "\"", "'", "'", "\\", "\\\"", "\\'", "\"/*\"", "'\"'",
    "1'0", "1'", "0x1'f", "1.'0", "1e+'0", ".1'a", "a1'0", "u8'", "L\"", "R\"(", ")\"", "R\"x(", ")x\"", "u8R\"(", "xR\"(",
    "1R\"(", "\"\"R\"(", "R\"", "R\"\"(", ")\"\"", "??/", "??'", "??=", "??)", "??", "%:", "<:", "#", "<", ">", "(", ")",
    " ", " ", "\t", "\x0c", "\0", "a", "$", "é", "\u{a0}", "\\u00e9", "\x1a", "\n", "\r", "\\\n",
];
const LINE_ENDS: &[&str] = &["\n", "\n", "\n", "\n", "\n", "\r\n", "\r\n", "\r", "\n\r"];
const SPLICES: &[&str] = &["\\\n", "\\\n", "\\\r\n", "\\\r", "\\ \n", "\\\t\r\n"];
/// Where one of these splits an `#include`, one reading leaves it without a name, which is uncacheable.
const DISPUTED_SPLICES: &[&str] = &["??/\n", "\\\n\r", "\\\0\n"];
const BLANKS: &[&str] = &["", "", "", "", " ", " ", " ", "\t", "/**/", "/*\n*/", "\x0c", "\x0b", "\0"];
const HASHES: &[&str] = &["#", "#", "#", "#", "%:", "??="];
const IN_NAMES: &[&str] = &[
    "/*", "//", "'", "\\", " ", "  ", "??-", "??/", "??>", "é", "/", "\"", ">", "/**/", "linux/", "$", ")",
    ",",
];
/// The text that follows these is a message, or is not looked at closely.
const OPENINGS: &[&str] = &[
    "warning ",
    "error ",
    "pragma mark ",
    "pragma ",
    "define D ",
    "undef D ",
    "ident ",
    "line 9 ",
    "unknown ",
    "",
];

struct Writer<'a> {
    random: &'a mut Rng,
    /// Each name is used once, so that finding it in one place cannot hide a miss in another.
    names: usize,
}

pub(super) fn source(random: &mut Rng) -> Vec<u8> {
    let mut writer = Writer { random, names: 0 };
    let mut text = writer.lines(0).into_bytes();
    for _ in 0..random.usize(..4) {
        let at = random.usize(..=text.len());
        if text.get(at).is_none_or(u8::is_ascii) {
            let choices = if random.u8(..8) == 0 { DISPUTED_SPLICES } else { SPLICES };
            text.splice(at..at, random.choice(choices).unwrap().bytes());
        }
    }
    text
}

impl Writer<'_> {
    fn any(&mut self, choices: &[&'static str]) -> &'static str {
        self.random.choice(choices).unwrap()
    }

    fn marks(&mut self, most: usize) -> String {
        (0..self.random.usize(..=most)).map(|_| self.any(MARKS)).collect()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        let odd = if self.random.u8(..16) == 0 { self.any(IN_NAMES) } else { "" };
        let name = match self.random.u8(..8) {
            0 if !crate::path::is_absolute(odd) => format!("{odd}n{}.h", self.names),
            1 => format!("n{}.h{odd}", self.names),
            _ => format!("n{}{odd}x.h", self.names),
        };
        if self.random.bool() { format!("<{name}>") } else { format!("\"{name}\"") }
    }

    /// A `~` in `text` stands for a place where blanks may be.
    fn directive(&mut self, text: &str) -> String {
        let line = format!("~{}~{text}~", self.any(HASHES));
        let line: String = line.split('~').flat_map(|piece| [piece, self.any(BLANKS)]).collect();
        let rest =
            if self.random.u8(..6) == 0 { self.any(&[" /*", " // /*", " /* \" */", " //'"]) } else { "" };
        line + rest + self.any(LINE_ENDS)
    }

    fn lines(&mut self, depth: usize) -> String {
        (0..self.random.usize(1..8 >> depth)).map(|_| self.item(depth)).collect()
    }

    fn item(&mut self, depth: usize) -> String {
        let (name, own) = (self.name(), self.names);
        let test = self.any(&["__has_include", "__has_include", "__has_include_next"]);
        let lines = match self.random.u8(..24) {
            0..=5 => return self.marks(6) + self.any(LINE_ENDS),
            6..=8 => vec![self.any(OPENINGS).to_owned() + &self.marks(5)],
            9..=12 => vec![format!("{}~{name}", self.any(&["include", "include", "include_next", "import"]))],
            13 => vec![format!("include~{name}~{}", self.marks(3))],
            14 | 15 => {
                let before =
                    self.any(&["", "!", "1'0 + ", "'\"' + ", "defined(A) || ", "1 < 2 && ", "'/*' + "]);
                vec![format!("if {before}{test}~(~{name}~)"), "endif".into()]
            }
            16 => vec![format!("define N{own} {name}"), format!("include N{own}")],
            17 => vec![
                format!("define N{own} {name}"),
                "if 0".into(),
                format!("elif {test}(~N{own}~)"),
                "endif".into(),
            ],
            18 => {
                let (definition, call) = match self.random.u8(..5) {
                    0 => (format!("(~x~)~{test}~(x)"), format!("~({name})")),
                    1 => (format!(" {test}"), format!("({name})")),
                    2 => (format!("(...) ({test}(__VA_ARGS__))"), format!("({name})")),
                    3 => (format!("(x) (x && {test}({name}))"), "(1)".into()),
                    _ => (format!(" {test}({name})"), String::new()),
                };
                vec![format!("define H{own}{definition}"), format!("if H{own}{call}"), "endif".into()]
            }
            19 if self.random.u8(..4) == 0 => return format!("int a = {test}({name});\n"),
            19 if self.random.u8(..8) == 0 => vec!["if __has_include(__FILE__)".into(), "endif".into()],
            20 | 21 if depth < 2 => {
                let opening = self.any(&["if 0", "if 0", "if 1", "ifdef __cplusplus"]);
                let parts = [self.directive(opening), self.lines(depth + 1), self.directive("else")];
                return parts.concat() + &self.lines(depth + 1) + &self.directive("endif");
            }
            _ => return self.any(&["*/", "/* */", ")\"", ")x\""]).to_owned() + self.any(LINE_ENDS),
        };
        lines.iter().map(|line| self.directive(line)).collect()
    }
}
