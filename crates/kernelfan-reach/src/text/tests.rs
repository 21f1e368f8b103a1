use super::*;

const SYSTEM: &str = "namespace std { template <class T> void order(T &t) { swap(t, t); } } template <class T> void allocate(T);
    template <> void allocate<int>(int); template <class T, int = sizeof(T)> struct pool { };
    template <class T> decltype(T()) make();";
const HEADER: &str =
    "struct known; typedef int count; int counted(count a, int b); static int helper() { return 1; }
    template <class T> DEVICE T used(T t) { return t; }
    struct context { int id; };";
const SOURCE: &str = "template <int N> GLOBAL void k(int *p) { *p = used(N); }
    void run(context &c) { k<1><<<c.id, 1>>>(0); }";

fn preprocessed(header: &str, source: &str) -> String {
    let text = format!(
        "# 1 \"k.cu\"\n# 1 \"/usr/s.h\" 1 3\n{SYSTEM}\n# 2 \"k.cu\" 2\n# 1 \"a.h\" 1\n{header}\n# 3 \"k.cu\" 2\n{source}\n"
    );
    text.replace("DEVICE", "__attribute__((device))").replace("GLOBAL", "__attribute__((global))")
}

fn parse(header: &str, source: &str) -> Text {
    Text::parse(preprocessed(header, source).as_bytes(), "/toolkit")
}

fn with(added: &str) -> Text {
    parse(&format!("{HEADER}\n{added}"), SOURCE)
}

#[test]
fn a_declaration_that_nothing_names_is_left_to_a_check() {
    let before = with("");
    assert!(before.unchecked_prefix(&before.unreached()).is_none());
    for added in [
        "struct known *api(struct known *a, int n);",
        "enum kind { ONE, TWO };",
        "struct plain { int n; virtual int f() { return n; } };",
        "typedef void (*callback)(int);",
        "static DEVICE inline float twice(float x) { return 2 * x; }",
        "template <class T> DEVICE T never(T t) { return used(t) + used(1.0f); }",
        "template <int N> GLOBAL void never(int *p) { *p = N; }",
        "static_assert(sizeof(count) == 4);",
    ] {
        let after = with(added);
        assert_eq!(after.reached(), before.reached(), "{added}");
        let prefix = after.unchecked_prefix(&before.unreached()).unwrap();
        let text = preprocessed(&format!("{HEADER}\n{added}"), SOURCE);
        assert!(
            prefix.cut_from(text.as_bytes()).trim_ascii_end().ends_with(&added.as_bytes()[added.len() - 3..]),
            "{added}"
        );
        let in_another = parse(&format!("{HEADER}\n{added}"), "int other;").unchecked_prefix(&[]).unwrap();
        assert_eq!(prefix.digest, in_another.digest, "{added}");
    }
}

#[test]
fn whatever_can_act_without_being_named_is_reached() {
    for added in [
        "DEVICE inline int used(int) { return 2; }",
        "template <> DEVICE inline long used(long) { return 2; }",
        "inline void swap(known &, known &) { }",
        "inline int *begin(known &) { return 0; }",
        "inline bool operator<(known &, known &) { return 0; }",
        "struct stranger { friend int hidden(int) { return 1; } };",
        "struct holder { static inline int member = start(); };",
        "tracker started(six * seven);",
        "int external() { return 1; }",
        "static DEVICE int emitted() { return 1; }",
        "__attribute__((constructor)) inline void start() { }",
        "inline GLOBAL void kernel() { }",
        "inline DEVICE float instantiates() { return used(1.0f); }",
        "inline void instantiates(int i) { std::order(i); }",
        "inline int silences_a_warning() { return helper(); }",
        "inline void declares() { extern float run; }",
        "inline int numbered() { return [] { return 1; }(); }",
        "typedef struct { int n; } numbered;",
        "void declares(struct p *a);",
        "struct derived : context { int f() override { return 1; } };",
        "struct holder { static inline void (*member)() = start(); };",
        "using instantiates = std::type;",
        "inline void instantiates(float *p) { allocate(p); }",
        "inline void instantiates() { pool<char> p; }",
        "inline void instantiates() { make<char>(); }",
        "inline int defined_later();",
        "using namespace std;",
        "#pragma pack(1)",
        "struct unbalanced {",
    ] {
        assert_ne!(with(added).reached(), with("").reached(), "{added}");
    }
    let after = |start: &str| {
        ["1", "2"].map(|value| with(&format!("{start}\ninline int f() {{ return {value}; }}")).reached())
    };
    for start in ["#pragma omp declare simd", "int g() __attribute__((alias(\"_Z1fv\")));"] {
        assert_ne!(after(start)[0], after(start)[1], "{start}");
    }
}

#[test]
fn an_unreached_declaration_is_checked_again_when_one_that_it_names_changes_or_goes() {
    for new in ["typedef void count;", ""] {
        let after = parse(&HEADER.replace("typedef int count;", new), SOURCE);
        assert_eq!(after.reached(), with("").reached());
        assert!(after.unchecked_prefix(&with("").unreached()).is_some(), "{new}");
    }
    let without = parse(&HEADER.replace("int counted(count a, int b);", ""), SOURCE);
    assert!(without.unchecked_prefix(&with("").unreached()).is_none());
}

#[test]
fn a_check_goes_on_to_the_specialisations_of_what_it_uses() {
    let (header, source) = ("template <class T> struct traits;", "template <> struct traits<int> { };");
    let before = parse(header, source);
    let text = preprocessed(&format!("{header} template <class T> traits<int>::type early();"), source);
    let prefix = Text::parse(text.as_bytes(), "/toolkit").unchecked_prefix(&before.unreached()).unwrap();
    assert!(prefix.cut_from(text.as_bytes()).trim_ascii_end().ends_with(source.as_bytes()));
}

#[test]
fn host_code_sees_a_library_s_system_headers_and_not_the_toolkit_s() {
    let part = |path: &str, width: u8| {
        let text = format!("# 1 \"k.cu\"\n# 1 \"{path}\" 1 3\nint w = {width};\n# 2 \"k.cu\" 2\nint a = w;");
        Text::parse(text.as_bytes(), "/toolkit").host_part()
    };
    let differs =
        ["/lib/w.h", "/toolkit/w.h", "/link/cuda_runtime.h"].map(|path| part(path, 4) != part(path, 8));
    assert_eq!(differs, [true, false, false]);
}

#[test]
fn a_prefix_closes_the_scopes_that_it_ends_in() {
    let text = "# 1 \"k.cu\"\nextern \"C\" {\n# 1 \"a.h\" 1\nvoid f();\n# 3 \"k.cu\" 2\n}";
    let prefix = Text::parse(text.as_bytes(), "/toolkit").unchecked_prefix(&[]).unwrap();
    assert!(prefix.cut_from(text.as_bytes()).ends_with(b"void f();\n}\n"));
}

#[test]
fn host_code_and_device_code_each_have_their_part() {
    let parts = |old: &str, new: &str| {
        let text = parse(&HEADER.replace(old, new), &SOURCE.replace(old, new));
        [text.device_part(&[]), text.host_part(), text.compiled_part(&[name_of(b"k")])]
    };
    let changed = |old, new| [0, 1, 2].map(|part| parts(old, new)[part] != parts(old, old)[part]);
    assert_eq!(changed("int id;", "int id, more;"), [false, true, false]);
    assert_eq!(changed("return t;", "return t + 1;"), [true, false, false]);
    assert_eq!(changed("*p = used", "*p += used"), [true, false, true]);
    assert_eq!(changed("k(int *p)", "k(long *p)"), [true, true, true]);
}

#[test]
fn no_damage_to_a_text_is_overlooked_and_no_blank_line_or_marker_counts() {
    let (text, mut random) = (preprocessed(HEADER, SOURCE), fastrand::Rng::with_seed(1));
    let read = |text: &str| {
        let text = Text::parse(text.as_bytes(), "/toolkit");
        (text.reached(), text.unreached())
    };
    let pieces =
        ["{", "}", "(", ")", "<", ">", ";", "::", "\"", "R\"", "[[", "template", "struct", "x", "/*", "="];
    let gaps: Vec<_> = text
        .match_indices(' ')
        .map(|(at, _)| at)
        .filter(|at| *at > text.find("struct known").unwrap())
        .collect();
    for _ in 0..3000 {
        let (mut damaged, at) = (text.clone(), *random.choice(&gaps).unwrap());
        if !text[..at].rsplit('\n').next().unwrap().starts_with('#') {
            let piece = random.choice(pieces).unwrap();
            damaged.insert_str(at, &format!(" {piece}"));
            assert!(read(&damaged) != read(&text), "{damaged}");
        }
    }
    assert!(
        read(&text.replace("\n    struct", "\n\n# 70 \"b.h\"\n struct").replace("k.cu", "j.cu"))
            == read(&text)
    );
}
