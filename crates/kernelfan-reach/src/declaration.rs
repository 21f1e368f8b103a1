//! One top-level declaration: what it declares and mentions, and whether it may act without being named.

use std::ops::Range;

use kernelfan_cache::Digest;
use rustc_hash::FxHashSet;

use crate::lexer::{Kind, Lexer, Name, Token};
use crate::origins::Tokens;
use crate::syntax::{self, Form, Shape, attribute_end, is_class_key};

/// A declaration with no other attributes than these has no effect until something names it.
const INERT_ATTRIBUTES: &str = "host always_inline noinline launch_bounds visibility format noreturn deprecated unused \
    maybe_unused nodiscard warn_unused_result nonnull nothrow pure const aligned packed fallthrough likely unlikely gnu";
const DEVICE_ATTRIBUTES: &str = "device global shared constant managed";
/// These name another declaration in a string, where no name is looked for.
const ALIAS_ATTRIBUTES: &str = "alias weakref ifunc";

pub(crate) struct Declaration {
    pub(crate) form: Form,
    pub(crate) digest: Digest,
    pub(crate) declares: Vec<Name>,
    /// Without repeats, and with its own names.
    pub(crate) mentions: Vec<Name>,
    /// Sums up which of those the system headers have, since they declare some names only for some archs.
    pub(crate) system_mentions: u64,
    /// It is reached even if nothing names it.
    pub(crate) is_root: bool,
    /// Whether it draws a warning depends on whether anything uses it.
    pub(crate) warns_if_unused: bool,
    /// It is a template, has one, or names one of the system's.
    pub(crate) has_template: bool,
    /// It is no template, so the compiler instantiates those that it uses.
    pub(crate) instantiates: bool,
    pub(crate) is_specialization: bool,
    pub(crate) has_device_code: bool,
    pub(crate) is_constexpr: bool,
    /// What host code can see of a kernel or another function that is only for the device.
    pub(crate) signature: Option<Signature>,
    pub(crate) inclusion: u32,
    /// The offset at which it ends, and the number of scopes that are open there.
    pub(crate) end: usize,
    pub(crate) open_scopes: usize,
}

pub(crate) struct Signature {
    pub(crate) digest: Digest,
    pub(crate) mentions: Vec<Name>,
}

/// All declarations of a text, in order.
pub(crate) fn all(tokens: &Tokens) -> Vec<Declaration> {
    let (mut splitter, mut start) = (Splitter::default(), 0);
    while start < tokens.list.len() {
        let shape = match tokens.is_irregular {
            true => Shape { end: tokens.list.len(), ..Shape::default() },
            false => syntax::read(tokens, start),
        };
        let range = start..shape.end;
        start = shape.end;
        splitter.add(tokens, range, shape);
    }
    if splitter.has_alias {
        splitter.declarations.iter_mut().for_each(|declaration| declaration.form = Form::Opaque);
        splitter.declarations.iter_mut().for_each(|declaration| declaration.is_root = true);
    }
    splitter.declarations
}

#[derive(Default)]
struct Splitter {
    declarations: Vec<Declaration>,
    /// Whether each open scope is an unnamed namespace.
    scopes: Vec<bool>,
    /// The types that were declared outside of any namespace, which `struct T *` therefore does not declare anew.
    global_types: FxHashSet<Name>,
    /// The number of open scopes when the outermost namespace began.
    namespace_start: Option<usize>,
    /// The last declaration was a pragma that may be about the next.
    follows_pragma: bool,
    has_alias: bool,
}

/// What a walk over a declaration's tokens finds.
#[derive(Default)]
struct Contents {
    mentions: Vec<Name>,
    /// The names in `struct T`, which declares `T` if nothing else has.
    elaborated: Vec<Name>,
    /// It has something whose effects are not known, or do not depend on its name.
    is_unpredictable: bool,
    has_alias: bool,
    has_device_code: bool,
    has_template: bool,
    has_angle: bool,
    has_base: bool,
}

impl Splitter {
    fn add(&mut self, tokens: &Tokens, range: Range<usize>, shape: Shape) {
        let contents = if tokens.is_irregular { Contents::default() } else { Contents::of(tokens, &range) };
        let (form, inclusion) = (shape.form, tokens.origins[range.start].inclusion);
        let head = range.start..shape.name_end;
        let says = |words: &str| head.clone().any(|at| is_among(tokens.text(at), words));
        let is_constexpr = says("constexpr consteval");
        let is_inline = is_constexpr || shape.is_template || says("inline __inline __inline__");
        let is_function = matches!(form, Form::Function | Form::Prototype);
        let is_marked = |words: &str| {
            head.clone().flat_map(|at| attributes(tokens, at)).any(|word| is_among(word, words))
        };
        let is_device_only = is_function && is_marked("device global") && !is_marked("host");
        let is_static = is_function && says("static");
        // The host's compiler warns of an unused static function anywhere, and nvcc's front end only in the source.
        let host_warns = is_static && !is_device_only && !is_inline;
        // Both warn if such a function is used and never defined.
        let needs_definition = form == Form::Prototype && (is_static || is_inline) && !shape.is_template;
        let warns_if_unused = inclusion == 0 || self.scopes.contains(&true) || host_warns || needs_definition;
        let is_emitted = match form {
            // Without optimization, the host's compiler emits even a static function that nothing uses.
            Form::Function => !is_inline || shape.is_specialization && !shape.is_template,
            Form::Prototype | Form::Type | Form::Assertion => false,
            _ => true,
        };
        let is_root = is_emitted
            || warns_if_unused
            || shape.is_instantiation
            || is_marked("global") && !shape.is_template
            // GCC inlines the overrides that it has seen into calls through their base class.
            || contents.has_base && !shape.is_template
            || contents.is_unpredictable
            || self.follows_pragma;

        let mut declares = shape.names;
        declares.extend(contents.elaborated.iter().filter(|name| !self.global_types.contains(name)));
        if form == Form::Type && self.namespace_start.is_none() {
            self.global_types.extend(&declares);
        }
        self.enter(tokens, &range, form);
        self.has_alias |= contents.has_alias;
        let signature_end = if shape.body > 0 { shape.body } else { range.end };
        self.declarations.push(Declaration {
            form,
            digest: tokens.digest(&mut range.clone()),
            declares,
            is_root,
            warns_if_unused: warns_if_unused && form != Form::Type,
            has_template: contents.has_template
                || contents.mentions.iter().any(|name| tokens.system_templates.contains(name)),
            instantiates: !shape.is_template && (form != Form::Prototype || contents.has_angle),
            is_specialization: shape.is_specialization,
            has_device_code: contents.has_device_code,
            is_constexpr,
            signature: is_device_only.then(|| Signature::of(tokens, range.start..signature_end)),
            system_mentions: (contents.mentions.iter().filter(|name| tokens.system_names.contains(name)))
                .fold(0, |sum, name| sum ^ name),
            mentions: contents.mentions,
            inclusion,
            end: tokens.list[range.end - 1].end,
            open_scopes: self.scopes.len(),
        });
    }

    /// Keeps track of what surrounds the next declaration.
    fn enter(&mut self, tokens: &Tokens, range: &Range<usize>, form: Form) {
        self.follows_pragma = form == Form::Pragma && !is_diagnostic_pragma(&tokens.list[range.start]);
        if form == Form::ScopeStart {
            if tokens.text(range.start) != b"extern" {
                self.namespace_start.get_or_insert(self.scopes.len());
            }
            self.scopes.push(tokens.text(range.end - 2) == b"namespace");
        } else if form == Form::ScopeEnd {
            self.scopes.pop();
            self.namespace_start.take_if(|start| *start == self.scopes.len());
        }
    }
}

impl Contents {
    fn of(tokens: &Tokens, range: &Range<usize>) -> Self {
        let (mut found, mut seen) = (Self::default(), FxHashSet::default());
        // These are the positions at which the outermost braces and the last attribute end.
        let (mut braces_end, mut attribute_until) = (0, 0);
        for at in range.clone() {
            let (token, is_in_braces) = (&tokens.list[at], at < braces_end);
            found.mentions.extend(token.name().filter(|name| seen.insert(*name)));
            if at < attribute_until {
                continue;
            }
            if let Some(end) = attribute_end(tokens, at) {
                attribute_until = end;
                attributes(tokens, at).into_iter().for_each(|word| found.add_attribute(word));
                continue;
            }
            match (token.kind, token.text) {
                (Kind::SystemText, _) => found.is_unpredictable = true,
                (Kind::Directive, text) => {
                    found.mentions.extend(Lexer::new(&text[1..]).filter_map(|word| word.name()));
                    found.is_unpredictable |= !text.starts_with(b"#pragma unroll");
                }
                (_, b"{") if !is_in_braces => braces_end = tokens.partners[at],
                (_, b"<") => found.has_angle = true,
                (_, b"template") => found.has_template = true,
                // Both declare a name in the namespace from within braces.
                (_, b"friend" | b"extern") => found.is_unpredictable |= is_in_braces,
                // A static inline member may have an initialiser that runs.
                (_, b"inline") => found.is_unpredictable |= is_in_braces && is_static_variable(tokens, at),
                // Compilers number lambdas and unnamed types, and the numbers of later ones can reach the output.
                (_, b"[") => found.is_unpredictable |= starts_lambda(tokens, at),
                (_, key) if is_class_key(key) => found.add_class_key(tokens, at),
                _ => {}
            }
        }
        found
    }

    fn add_attribute(&mut self, word: &[u8]) {
        let is_device = is_among(word, DEVICE_ATTRIBUTES);
        self.has_device_code |= is_device;
        self.has_alias |= is_among(word, ALIAS_ATTRIBUTES);
        self.is_unpredictable |= !is_device && !is_among(word, INERT_ATTRIBUTES);
    }

    fn add_class_key(&mut self, tokens: &Tokens, key: usize) {
        let mut at = key + 1;
        while let Some(end) = attribute_end(tokens, at) {
            at = end;
        }
        let is_template_parameter = tokens.text(key) == b"class"
            && matches!(tokens.text(key.wrapping_sub(1)), b"<" | b"," | b">")
            && matches!(tokens.text(at + 1), b"," | b">" | b"=");
        match tokens.name(at) {
            None => self.is_unpredictable |= matches!(tokens.text(at), b"{" | b":"),
            Some(_) if is_template_parameter || is_class_key(tokens.text(at)) => {}
            Some(_) if tokens.text(at + 1) == b"{" => {}
            Some(_) if matches!(tokens.text(at + 1), b":" | b"final") => {
                self.has_base |= tokens.text(key) != b"enum" && tokens.text(key.wrapping_sub(1)) != b"enum";
            }
            Some(name) => self.elaborated.push(name),
        }
    }
}

impl Signature {
    /// It leaves out attributes, since launch bounds often differ between archs and mean nothing to host code.
    fn of(tokens: &Tokens, range: Range<usize>) -> Self {
        let (mut positions, mut at) = (Vec::new(), range.start);
        while at < range.end {
            at = attribute_end(tokens, at).unwrap_or_else(|| {
                positions.push(at);
                at + 1
            });
        }
        let mentions = positions.iter().filter_map(|at| tokens.name(*at)).collect();
        Self { digest: tokens.digest(&mut positions.into_iter()), mentions }
    }
}

/// The names in the list of attributes that starts at `start`, if one does.
fn attributes<'a>(tokens: &Tokens<'a>, start: usize) -> Vec<&'a [u8]> {
    let list = match (tokens.text(start), attribute_end(tokens, start)) {
        (b"alignas", _) | (_, None) => return Vec::new(),
        (b"[", _) => start + 1,
        _ => start + 2,
    };
    let (mut words, mut at) = (Vec::new(), list + 1);
    while at < tokens.partners[list] {
        let word = tokens.text(at);
        let bare = word.strip_prefix(b"__").and_then(|word| word.strip_suffix(b"__")).unwrap_or(word);
        words.extend(tokens.name(at).map(|_| bare));
        at = at.max(tokens.partners[at]) + 1;
    }
    words
}

fn is_among(word: &[u8], words: &str) -> bool {
    words.as_bytes().split(|byte| *byte == b' ').any(|known| known == word)
}

fn is_diagnostic_pragma(token: &Token) -> bool {
    [&b"#pragma GCC diagnostic"[..], b"#pragma nv_diag"].iter().any(|start| token.text.starts_with(start))
}

/// Whether the member with `inline` at `position` is a variable. A function has parentheses right after its name,
/// and no inline variable can be initialised with those.
fn is_static_variable(tokens: &Tokens, mut position: usize) -> bool {
    loop {
        position = attribute_end(tokens, position).unwrap_or(position + 1);
        match tokens.text(position) {
            b"" | b"<" | b"=" | b"{" | b";" => return true,
            b"(" if matches!(tokens.text(position + 1), b"*" | b"&") => return true,
            b"(" => return tokens.name(position - 1).is_none() || tokens.text(position - 1) == b"decltype",
            _ => {}
        }
    }
}

fn starts_lambda(tokens: &Tokens, bracket: usize) -> bool {
    let after = tokens.text(tokens.partners[bracket] + 1);
    let is_subscript = bracket.checked_sub(1).is_some_and(|before| match tokens.text(before) {
        b"return" | b"else" | b"do" | b"throw" => false,
        b")" => after != b"(" && after != b"{",
        text => text == b"]" || tokens.name(before).is_some(),
    });
    !is_subscript
        && (matches!(after, b"(" | b"{" | b"<") || tokens.name(tokens.partners[bracket] + 1).is_some())
}
