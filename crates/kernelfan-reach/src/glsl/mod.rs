//! What a GLSL shader's SPIR-V depends on, found without its compiler, whose start alone costs half of a compile.
//!
//! `conditions.rs` does a part of the preprocessor's work: it follows includes, and drops comments and each branch that is
//! surely not taken. It expands no macro. This file then finds the functions and structs that nothing names.

mod conditions;
mod expression;

use rustc_hash::{FxHashMap, FxHashSet};

use self::conditions::{Line, Reader, tokens};

/// Gives the path and the text of the header with a name, as the file at a path sees it. The flag is true for quotes.
type Include<'a> = &'a mut dyn FnMut(&str, &str, bool) -> Option<(String, String)>;

/// A shader as one text that compiles to the same SPIR-V.
pub struct Shader {
    defines: Vec<String>,
    lines: Vec<Line>,
    /// What the compiler's lexer might object to in the branches that were dropped.
    oddities: Vec<String>,
    /// The lines of each declaration that nothing reaches.
    unreached: Vec<std::ops::Range<usize>>,
}

impl Shader {
    /// Each of `defines` is `NAME` or `NAME=value`. `None` if the text has something that only the compiler can judge.
    /// All of it counts as reached unless it is a compute shader in GLSL. In other stages, a function that nothing calls
    /// may change how later variables are declared.
    pub fn read(
        path: &str,
        text: &str,
        defines: &[String],
        is_compute: bool,
        include: Include,
    ) -> Option<Self> {
        let Reader { lines, oddities, .. } = Reader::read(path, text, defines, include)?;
        let mut shader = Self { defines: defines.into(), lines, oddities, unreached: Vec::new() };
        let all = FxHashSet::from_iter(shader.all_tokens());
        if ["__LINE__", "__FILE__"]
            .iter()
            .any(|name| all.contains(name) || all.contains("##") && may_be_pasted(name, &all))
        {
            return None;
        }
        shader.unreached = if is_compute { shader.find_unreached() } else { Vec::new() };
        Some(shader)
    }

    /// All that it has, but for what nothing reaches.
    pub fn reached(&self) -> impl Iterator<Item = &str> {
        let is_reached = |(at, _): &(usize, &Line)| !self.unreached.iter().any(|lines| lines.contains(at));
        let lines = self.lines.iter().enumerate().filter(is_reached).map(|(_, line)| &*line.text);
        lines.chain(self.oddities.iter().map(String::as_str))
    }

    /// The text of each declaration that nothing reaches, after the number of reached lines before it.
    pub fn unreached(&self) -> Vec<String> {
        let mut left_out = 0;
        let text = |lines: &std::ops::Range<usize>| {
            let place = lines.start - left_out;
            left_out += lines.len();
            self.lines[lines.clone()].iter().fold(place.to_string(), |text, line| text + "\n" + &line.text)
        };
        self.unreached.iter().map(text).collect()
    }

    /// Two shaders with their defines, which show whether the unreached declarations at the positions `added` are right and
    /// leave no trace. The first ends after the last that they may affect, and the second also lacks them.
    pub fn trial(&self, added: &[usize]) -> ([String; 2], Vec<&str>) {
        let lines = |at: usize| &self.lines[self.unreached[at].clone()];
        let names = FxHashSet::from_iter(added.iter().filter_map(|at| declared_name(lines(*at))));
        let macros = self.macros();
        let is_affected = |at: &usize| !mentioned(lines(*at), &macros).is_disjoint(&names);
        let end = (0..self.unreached.len()).rfind(is_affected).map_or(0, |at| self.unreached[at].end);
        let start = &self.lines[..end];
        let words = mentioned(start, &macros);
        let texts = [false, true].map(|lacks_added| {
            let is_added = |line: usize| added.iter().any(|at| self.unreached[*at].contains(&line));
            let kept = start.iter().enumerate().filter(|(at, _)| !(lacks_added && is_added(*at)));
            let text: String = kept.flat_map(|(_, line)| [&line.text, "\n"]).collect();
            text + if words.contains("main") { "" } else { "void main() {}\n" }
        });
        let is_used = |define: &&str| {
            words.contains("##") || tokens(define).next().is_some_and(|name| words.contains(name))
        };
        (texts, self.defines.iter().map(String::as_str).filter(is_used).collect())
    }

    fn all_tokens(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|line| &line.text).chain(&self.defines).flat_map(|text| tokens(text))
    }

    /// The tokens of all definitions of each macro.
    fn macros(&self) -> Macros<'_> {
        let definitions = self.lines.iter().filter_map(|line| line.text.strip_prefix("#define "));
        let mut macros = Macros::default();
        for mut tokens in definitions.chain(self.defines.iter().map(String::as_str)).map(tokens) {
            macros.entry(tokens.next().unwrap_or_default()).or_default().extend(tokens);
        }
        macros
    }

    fn find_unreached(&self) -> Vec<std::ops::Range<usize>> {
        // `precise` spreads from a function to all that compute the globals which it reads. And no code may come
        // before the pragma that names the stage.
        if self.all_tokens().any(|token| ["precise", "shader_stage"].contains(&token)) {
            return Vec::new();
        }
        let (macros, mut candidates) = (self.macros(), FxHashMap::<_, Vec<_>>::default());
        let (mut depth, mut start, mut roots) = (0, 0, vec!["main"]);
        for (at, line) in self.lines.iter().enumerate() {
            let is_directive = line.text.starts_with('#');
            let code = || tokens(&line.text).filter(|_| !is_directive);
            depth += code().map(|token| isize::from(token == "{") - isize::from(token == "}")).sum::<isize>();
            if depth == 0 && (line.text.ends_with([';', '}']) && !is_directive || is_directive && start == at)
            {
                let (range, lines) = (start..at + 1, &self.lines[start..=at]);
                let own = || lines.iter().flat_map(|line| tokens(&line.text));
                let expanded = || own().filter_map(|token| macros.get(token)).flatten().copied();
                // A macro could hide where the declaration ends.
                let is_plain = |name: &&str| {
                    !macros.contains_key(name)
                        && closure(expanded(), &macros).is_disjoint(&["{", "}", ";"].into_iter().collect())
                };
                // A built-in variable may not be declared again after its use.
                let has_built_in =
                    || own().chain(closure(expanded(), &macros)).any(|token| token.starts_with("gl_"));
                match declared_name(lines).filter(is_plain).filter(|_| !has_built_in()) {
                    Some(name) => candidates.entry(name).or_default().push(range),
                    None => roots.extend(own()),
                }
                start = at + 1;
            }
        }
        roots.extend(
            self.lines[start..]
                .iter()
                .map(|line| &line.text)
                .chain(&self.defines)
                .flat_map(|text| tokens(text)),
        );
        let all = FxHashSet::from_iter(self.all_tokens());
        roots.extend(candidates.keys().filter(|name| all.contains("##") && may_be_pasted(name, &all)));
        while let Some(name) = roots.pop() {
            let lines = candidates.remove(name).into_iter().flatten().flat_map(|lines| &self.lines[lines]);
            roots.extend(lines.flat_map(|line| tokens(&line.text)));
        }
        let mut unreached = Vec::from_iter(candidates.into_values().flatten());
        unreached.sort_by_key(|lines| lines.start);
        unreached
    }
}

type Macros<'a> = FxHashMap<&'a str, Vec<&'a str>>;

/// `start`, and all tokens that macros could make of those.
fn closure<'a>(start: impl Iterator<Item = &'a str>, macros: &Macros<'a>) -> FxHashSet<&'a str> {
    let (mut all, mut waiting) = (FxHashSet::default(), Vec::from_iter(start));
    while let Some(token) = waiting.pop() {
        waiting.extend(all.insert(token).then(|| macros.get(token)).flatten().into_iter().flatten());
    }
    all
}

fn mentioned<'a>(lines: &'a [Line], macros: &Macros<'a>) -> FxHashSet<&'a str> {
    closure(lines.iter().flat_map(|line| tokens(&line.text)), macros)
}

/// The name, if `lines` are exactly `TYPE NAME(…) {…}` or `struct NAME {…};`, and are sure to be compiled.
fn declared_name(lines: &[Line]) -> Option<&str> {
    let all = Vec::from_iter(lines.iter().flat_map(|line| tokens(&line.text)));
    let open = all.iter().position(|token| *token == "{")?;
    let mut depth = 0;
    let length = all[open..].iter().position(|token| {
        depth += isize::from(*token == "{") - isize::from(*token == "}");
        depth == 0
    })?;
    let name = match (&all[..open], &all[open + length + 1..]) {
        (["struct", name], [";"]) => *name,
        ([_, name, "(", parameters @ .., ")"], []) if !parameters.contains(&";") => *name,
        _ => return None,
    };
    lines.iter().all(|line| line.is_certain && !line.text.starts_with('#')).then_some(name)
}

/// Whether `name` is two or more of `tokens` in a row.
fn may_be_pasted(name: &str, tokens: &FxHashSet<&str>) -> bool {
    let mut starts = vec![0];
    for end in 1..=name.len() {
        let is_piece = |start: &usize| {
            (*start, end) != (0, name.len())
                && name.get(*start..end).is_some_and(|piece| tokens.contains(piece))
        };
        starts.extend(starts.iter().any(is_piece).then_some(end));
    }
    starts.ends_with(&[name.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<Shader> {
        let mut include =
            |_: &str, name: &str, _| Some((name.into(), "float header() { return A; }\n".into()));
        Shader::read("k", text, &["A=2".into(), "B".into()], true, &mut include)
    }

    fn reached(text: &str) -> String {
        Vec::from_iter(read(text).unwrap().reached()).join("|")
    }

    #[test]
    fn only_branches_that_are_surely_not_taken_are_dropped() {
        assert_eq!(
            reached(
                "#if A * 2 == 4 && defined(B) // yes\none /* \n */ ;\n#elif 1\ntwo\n#else\nthree\n#endif"
            ),
            "one ;"
        );
        assert_eq!(
            reached("#define C (A + 1)\n#undef A\n#define A 0\n#if C - 1 || D\none\n#endif"),
            "#define C (A + 1)|#undef A|#define A 0"
        );
        let unknown = "#ifdef GL_EXT_x\n#define C\n#endif\n#if defined C\none\n#else\ntwo\n#endif";
        assert_eq!(reached(unknown), unknown.replace('\n', "|"));
        assert_eq!(reached("#if 0\nint a = 99999999999 + 1.5f;\n#endif"), "99999999999");
        for text in [
            "#if 1\n",
            "#endif",
            "#if 1\n#else\n#else\n#endif",
            "/*",
            "__LINE__",
            "#ifdef GL_x\n#include \"h\"\n#endif",
            "#if 0\n#endif x",
        ] {
            assert!(read(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_declaration_is_reached_through_any_mention_of_its_name() {
        let unreached = |text: &str| {
            Vec::from_iter(read(text).unwrap().unreached().iter().map(|text| text.replace('\n', " ")))
        };
        let text = "#include \"h\"\nstruct S { int a; };\nint f() { return 1; }\nint g() {\nreturn f(); }\nvoid main() { f(); }";
        assert_eq!(
            unreached(text),
            ["0 float header() { return A; }", "0 struct S { int a; };", "1 int g() { return f(); }"]
        );
        for root in ["#define M f()", "#define M(a, b) a ## b\nM(f, n)", "precise float p;"] {
            let name = if root.contains("##") { "fn" } else { "f" };
            assert_eq!(unreached(&format!("int {name}() {{ return 1; }}\n{root}\n")), [""; 0], "{root}");
        }
        assert_eq!(
            unreached(
                "struct S { int a; } s;\nint f() { return 1; } int g;\n#define END }\nint h() { END }\n"
            ),
            [""; 0]
        );
    }

    #[test]
    fn a_trial_ends_after_the_last_declaration_that_an_added_one_may_affect() {
        let shader = read(
            "int f(int) { return A; }\nint g() { return f(1.0); }\nint h() { return B; }\nvoid main() {}\n",
        )
        .unwrap();
        let (texts, defines) = shader.trial(&[0]);
        assert_eq!(texts.map(|text| text.lines().count()), [3, 2]);
        assert_eq!(defines, ["A=2"]);
    }
}
