//! Recognises the few forms of top-level declaration whose end and names are certain. All else is [`Form::Opaque`].

use crate::lexer::{Kind, Name};
use crate::origins::Tokens;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// It may declare anything.
    #[default]
    Opaque,
    /// The start of a namespace or of an `extern "C"` block.
    ScopeStart,
    ScopeEnd,
    Pragma,
    SystemText,
    /// A class, an enum, a typedef or an alias.
    Type,
    Prototype,
    Function,
    Variable,
    /// A `static_assert` or a lone semicolon.
    Assertion,
}

#[derive(Default)]
pub(crate) struct Shape {
    pub(crate) form: Form,
    /// What it declares. For `A::f` that is both names, since a class needs its members unasked.
    pub(crate) names: Vec<Name>,
    /// It has template parameters, so it makes no code unless it is instantiated.
    pub(crate) is_template: bool,
    pub(crate) is_specialization: bool,
    pub(crate) is_instantiation: bool,
    /// The position after its specifiers and its name.
    pub(crate) name_end: usize,
    /// The position of a function's body.
    pub(crate) body: usize,
    /// The position after its last token.
    pub(crate) end: usize,
}

/// The declaration that starts at this position.
pub(crate) fn read(tokens: &Tokens, start: usize) -> Shape {
    let mut reader = Reader { tokens, at: start, shape: Shape::default() };
    if let Some(form) = reader.declaration() {
        return Shape { form, end: reader.at, ..reader.shape };
    }
    // A semicolon is the only sure end. If function definitions come before it, they become opaque too.
    reader.at = start;
    reader.skip_to(&[b";"]);
    Shape { end: reader.at + usize::from(reader.text(0) == b";"), ..Shape::default() }
}

/// The position after the attribute that starts at `position`, if one does.
pub(crate) fn attribute_end(tokens: &Tokens, position: usize) -> Option<usize> {
    match (tokens.text(position), tokens.text(position + 1)) {
        (b"[", b"[") => Some(tokens.partners[position] + 1),
        (b"__attribute__" | b"__attribute" | b"alignas", b"(") => Some(tokens.partners[position + 1] + 1),
        _ => None,
    }
}

pub(crate) fn is_class_key(word: &[u8]) -> bool {
    matches!(word, b"struct" | b"class" | b"union" | b"enum")
}

fn is_built_in_type(word: &[u8]) -> bool {
    matches!(word, b"void" | b"bool" | b"char" | b"short" | b"int" | b"long" | b"float" | b"double")
        || matches!(word, b"signed" | b"unsigned" | b"auto" | b"wchar_t" | b"__int128")
        || matches!(word, b"char8_t" | b"char16_t" | b"char32_t")
}

fn is_specifier(word: &[u8]) -> bool {
    matches!(
        word,
        b"static" | b"extern" | b"inline" | b"__inline" | b"__inline__" | b"thread_local" | b"__thread"
    ) || matches!(word, b"constexpr" | b"consteval" | b"constinit" | b"const" | b"volatile" | b"typename")
        || matches!(word, b"__restrict" | b"__restrict__" | b"__extension__")
}

/// Each of these can stand beside another word in an expression.
fn is_operator_word(word: &[u8]) -> bool {
    matches!(word, b"new" | b"delete" | b"sizeof" | b"throw" | b"template" | b"typename" | b"operator")
        || matches!(word, b"and" | b"or" | b"not" | b"xor" | b"bitand" | b"bitor" | b"compl")
        || word.ends_with(b"_eq")
        || word.starts_with(b"__")
}

/// What stands before a declaration's parameters, initialiser or body.
#[derive(Default)]
struct Head {
    /// The parts of the last qualified name.
    names: Vec<Name>,
    /// A type came before that name.
    has_type: bool,
    class_key: Option<usize>,
    is_operator: bool,
}

/// Each method that gives `None` has met something that it does not understand.
struct Reader<'t, 'a> {
    tokens: &'t Tokens<'a>,
    at: usize,
    shape: Shape,
}

impl<'a> Reader<'_, 'a> {
    fn text(&self, ahead: usize) -> &'a [u8] {
        self.tokens.text(self.at + ahead)
    }

    fn eat(&mut self, text: &[u8]) -> bool {
        let is_next = self.text(0) == text;
        self.at += usize::from(is_next);
        is_next
    }

    fn is_at_scope_operator(&self) -> bool {
        self.text(0) == b":" && self.text(1) == b":" && self.tokens.list[self.at + 1].gap == 0
    }

    /// Passes one token, or a whole pair of brackets.
    fn skip(&mut self) {
        self.at = self.at.max(self.tokens.partners[self.at]) + 1;
    }

    /// Stops at one of `ends`, or else at the end of the scope.
    fn skip_to(&mut self, ends: &[&[u8]]) {
        while self.at < self.tokens.list.len() && self.text(0) != b"}" && !ends.contains(&self.text(0)) {
            self.skip();
        }
    }

    fn skip_attributes(&mut self) {
        while let Some(end) = attribute_end(self.tokens, self.at) {
            self.at = end;
        }
    }

    /// A less-than sign among the arguments is never closed, and so fails at the next brace or semicolon.
    fn skip_angles(&mut self) -> Option<()> {
        let mut depth = 0;
        loop {
            match (self.text(0), self.text(1)) {
                (b"" | b"{" | b"}" | b";" | b"operator", _) | (b">", b"=") | (b"-", b">") => return None,
                (b"<", _) => depth += 1,
                (b">", _) => depth -= 1,
                _ => {}
            }
            self.skip();
            if depth == 0 {
                return Some(());
            }
        }
    }

    fn semicolon(&mut self, form: Form) -> Option<Form> {
        self.eat(b";").then_some(form)
    }

    fn declaration(&mut self) -> Option<Form> {
        let single = match self.tokens.list[self.at].kind {
            Kind::Directive => Some(Form::Pragma),
            Kind::SystemText => Some(Form::SystemText),
            _ => (self.text(0) == b"}").then_some(Form::ScopeEnd),
        };
        if single.is_some() {
            self.at += 1;
            return single;
        }
        if self.text(0) == b"namespace" || (self.text(0), self.text(1)) == (b"inline", b"namespace") {
            self.skip_to(&[b"{", b";"]);
            return self.eat(b"{").then_some(Form::ScopeStart);
        }
        if self.text(0) == b"extern" && self.text(1).starts_with(b"\"") {
            self.at += 2;
            if self.eat(b"{") {
                return Some(Form::ScopeStart);
            }
        }
        self.template_headers()?;
        match self.text(0) {
            b";" | b"static_assert" => {
                self.skip_to(&[b";"]);
                self.semicolon(Form::Assertion)
            }
            b"using" => self.alias(),
            b"typedef" => self.typedef(),
            _ => self.entity(),
        }
    }

    fn template_headers(&mut self) -> Option<()> {
        self.at += usize::from((self.text(0), self.text(1)) == (b"extern", b"template"));
        while self.eat(b"template") {
            match (self.text(0), self.text(1)) {
                (b"<", b">") => self.shape.is_specialization = true,
                (b"<", _) => self.shape.is_template = true,
                _ => {
                    self.shape.is_instantiation = true;
                    break;
                }
            }
            self.skip_angles()?;
        }
        Some(())
    }

    fn alias(&mut self) -> Option<Form> {
        self.shape.names.push(self.tokens.name(self.at + 1)?);
        self.at += 2;
        self.eat(b"=").then_some(())?;
        self.skip_to(&[b";", b"{"]);
        self.semicolon(Form::Type)
    }

    fn typedef(&mut self) -> Option<Form> {
        self.at += 1;
        let mut head = self.head()?;
        if let Some(key) = head.class_key.filter(|_| !head.has_type && matches!(self.text(0), b"{" | b":")) {
            self.shape.names.extend(&head.names);
            self.type_body(key)?;
            head = Head { has_type: true, ..self.head()? };
        }
        if (self.text(0), self.text(1), self.text(3)) == (b"(", b"*", b")") {
            head = Head { names: vec![self.tokens.name(self.at + 2)?], has_type: true, ..head };
            self.skip();
            (self.text(0) == b"(").then(|| self.skip())?;
        }
        while self.text(0) == b"[" {
            self.skip();
        }
        self.shape.names.push(head.names.pop().filter(|_| head.has_type)?);
        self.skip_attributes();
        self.semicolon(Form::Type)
    }

    fn entity(&mut self) -> Option<Form> {
        let head = self.head()?;
        if head.is_operator {
            return self.function(&head).map(|_| Form::Opaque);
        }
        head.names.last()?;
        self.shape.names.extend(&head.names);
        self.shape.name_end = self.at;
        match (self.text(0), head.class_key.filter(|_| !head.has_type)) {
            (b";", Some(_)) => self.semicolon(Form::Type),
            (b"{" | b":", Some(key)) => {
                self.type_body(key)?;
                self.skip_attributes();
                self.semicolon(Form::Type)
            }
            (b"(", None) if head.has_type || head.names.len() > 1 => self.function(&head),
            (b"=" | b";" | b"[" | b"{", None) if head.has_type => {
                self.skip_to(&[b";", b","]);
                self.semicolon(Form::Variable)
            }
            _ => None,
        }
    }

    fn head(&mut self) -> Option<Head> {
        let (mut head, mut is_qualified) = (Head::default(), false);
        loop {
            self.skip_attributes();
            let word = self.text(0);
            match word {
                _ if self.is_at_scope_operator() => {
                    self.at += 1 + usize::from(self.text(2) == b"~");
                    is_qualified = true;
                }
                _ if is_specifier(word) => {}
                _ if is_class_key(word) => head.class_key = head.class_key.or(Some(self.at)),
                b"final" if matches!(self.text(1), b"{" | b":") => {}
                _ if matches!(word, b"*" | b"&") || is_built_in_type(word) => {
                    head = Head { has_type: true, ..Head::default() };
                    is_qualified = false;
                }
                b"operator" => {
                    self.at += if self.text(1) == b"(" { 3 } else { 1 };
                    self.skip_to(&[b"(", b"{", b";"]);
                    return (self.text(0) == b"(").then_some(Head { is_operator: true, ..head });
                }
                b"typedef" | b"using" | b"friend" | b"requires" | b"asm" | b"decltype" | b"typeof" => {
                    return None;
                }
                // Compilers have keywords of their own, such as `__typeof__` and `__asm__`.
                _ if word.starts_with(b"__") && self.text(1) == b"(" => return None,
                _ => {
                    let Some(name) = self.tokens.name(self.at) else { return Some(head) };
                    if !std::mem::take(&mut is_qualified) && !head.names.is_empty() {
                        head = Head { has_type: true, ..Head::default() };
                    }
                    head.names.push(name);
                    if self.text(1) == b"<" {
                        self.at += 1;
                        self.skip_angles()?;
                        continue;
                    }
                }
            }
            self.at += 1;
        }
    }

    /// The bases and members of the class or enum whose keyword is at `key`.
    fn type_body(&mut self, key: usize) -> Option<()> {
        while self.text(0) != b"{" {
            match self.text(0) {
                b"" | b"}" | b";" => return None,
                b"<" => self.skip_angles()?,
                _ => self.skip(),
            }
        }
        let (tokens, body) = (self.tokens, self.at..self.tokens.partners[self.at]);
        if tokens.text(key) == b"enum" && !is_class_key(tokens.text(key + 1)) {
            let starts = body.filter(|at| matches!(tokens.text(*at), b"{" | b","));
            self.shape.names.extend(starts.filter_map(|at| tokens.name(at + 1)));
        }
        self.skip();
        Some(())
    }

    fn function(&mut self, head: &Head) -> Option<Form> {
        // In `T (*p)(int)` the name is inside the parentheses.
        (!matches!(self.text(1), b"*" | b"&")).then_some(())?;
        let is_prototype = self.has_parameters() || self.tokens.text(self.at - 2) == b"void";
        let mut has_initializers = false;
        loop {
            match (self.text(0), self.text(1)) {
                (b";", _) if head.has_type || head.is_operator => {
                    return self.semicolon(if is_prototype { Form::Prototype } else { Form::Variable });
                }
                (b"=", b"delete" | b"default") => {
                    self.at += 2;
                    return self.semicolon(Form::Function);
                }
                (b"{", _) if !has_initializers || matches!(self.tokens.text(self.at - 1), b")" | b"}") => {
                    self.shape.body = self.at;
                    self.skip();
                    return Some(Form::Function);
                }
                (b",", _) if has_initializers => self.at += 1,
                (b"" | b"}" | b";" | b"=" | b"," | b"." | b"try" | b"requires", _) => return None,
                (b"asm" | b"__asm" | b"__asm__", _) => return None,
                _ if self.is_at_scope_operator() => self.at += 2,
                (b":", _) => (has_initializers, self.at) = (true, self.at + 1),
                (b"<", _) => self.skip_angles()?,
                _ => self.skip(),
            }
        }
    }

    /// Whether the parentheses here surely hold parameters. `T x(a * b);` may be a variable with a constructor to run.
    fn has_parameters(&self) -> bool {
        let (tokens, end) = (self.tokens, self.tokens.partners[self.at]);
        let is_plain = |at: usize| tokens.name(at).is_some() && !is_operator_word(tokens.text(at));
        let mut at = self.at + 1;
        while at < end {
            let (word, next) = (tokens.text(at), tokens.text(at + 1));
            match word {
                // Parameters may follow, but so may the arguments of a template or a lambda's specifiers.
                b"<" | b"[" | b"=" => return false,
                b"*" | b"&" if matches!(next, b"," | b")") => return true,
                _ if is_built_in_type(word)
                    && !matches!(next, b"(" | b"{")
                    && tokens.text(at - 1) != b"new" =>
                {
                    return true;
                }
                _ if is_plain(at) && is_plain(at + 1) => return true,
                b"new" => return false,
                _ => at = at.max(tokens.partners[at]) + 1,
            }
        }
        end == self.at + 1
    }
}

#[cfg(test)]
mod tests {
    use super::Form::*;
    use super::*;
    use crate::lexer::name_of;

    #[test]
    fn each_form_ends_where_it_should_and_has_its_names() {
        for (text, form, names) in [
            (
                "__attribute__((visibility(\"default\"))) extern struct a * f(struct a * p, int n);",
                Prototype,
                "f",
            ),
            ("size_t f();", Prototype, "f"),
            ("void f(T);", Prototype, "f"),
            ("std::pair<int, A<(1 > 2)>> f(T *, U &u);", Prototype, "f"),
            (
                "template <class T, int N = 3> [[nodiscard]] static auto f(T t) noexcept -> A<T, N> { }",
                Function,
                "f",
            ),
            ("A::A() : a{1}, b(2), B<int, int>{} { }", Function, "A A"),
            ("A::~A() = default;", Function, "A A"),
            ("extern \"C\" int f(void) { return 1; }", Function, "f"),
            ("template void f<1>(context &c);", Variable, "f"),
            ("T x(a * b);", Variable, "x"),
            ("T x(int(3), sizeof y, not z, new int);", Variable, "x"),
            ("T x(typename A::B(1), static_cast<int *>(p));", Variable, "x"),
            ("static const struct a x[2] = {{1}, {2}};", Variable, "x"),
            ("struct a x{1};", Variable, "x"),
            (
                "struct alignas(8) a final : b<1>, decltype(f()) { int x; } __attribute__((packed));",
                Type,
                "a",
            ),
            ("template <> struct a<int>;", Type, "a"),
            ("enum e : int { p, q = f(1) };", Type, "e p q"),
            ("enum class e { p };", Type, "e"),
            ("typedef enum { p } e;", Type, "p e"),
            ("typedef struct tag { int x; } *a;", Type, "tag a"),
            ("typedef struct tag *(*f)(int);", Type, "f"),
            ("typedef unsigned long a[2];", Type, "a"),
            ("template <class T> using a = void (*)(T);", Type, "a"),
            ("static_assert(a < b);", Assertion, ""),
            ("inline namespace a::b {", ScopeStart, ""),
            ("bool operator==(A, A) { }", Opaque, ""),
            ("int A::operator()(int) const { }", Opaque, ""),
            ("struct a { } x;", Opaque, ""),
            ("enum { p };", Opaque, ""),
            ("int a = 1, b;", Opaque, ""),
            ("int f(), g();", Opaque, ""),
            ("static T (*p)(int);", Opaque, ""),
            ("ns::T (x);", Opaque, ""),
            ("typedef int a, b;", Opaque, ""),
            ("using namespace a;", Opaque, ""),
            ("void f() try { } catch (...) { } int g();", Opaque, ""),
            ("template <bool B = 1 < 2> void f() { } A<B<1>> g();", Opaque, ""),
            ("int f() asm(\"g\");", Opaque, ""),
        ] {
            let whole = format!("{text} int next; {}", if form == ScopeStart { "}" } else { "" });
            let tokens = Tokens::of(whole.as_bytes(), b"/toolkit");
            let shape = read(&tokens, 0);
            assert_eq!((shape.form, tokens.list[shape.end - 1].end), (form, text.len()), "{text}");
            let names: Vec<_> = names.split_whitespace().map(|name| name_of(name.as_bytes())).collect();
            assert_eq!(shape.names, names, "{text}");
        }
    }
}
