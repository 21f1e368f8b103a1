//! Shortens demangled names of functions until they only just differ. One of Thrust's has 600 characters.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kernelfan_inspect::Function;

const LEFT_OUT: &str = "…";
/// Deeper brackets are taken as text.
const DEEPEST: usize = 40;

/// A function, or one argument of a template or a function.
struct Term<'a> {
    whole: &'a str,
    /// Its text outside of brackets.
    qualified: String,
    /// Each pair of brackets, by the opening one, with its arguments.
    lists: Vec<(char, Vec<Term<'a>>)>,
}

/// For each of `names`, the shortest form that tells it from the others. That is usually the function's own name, with
/// those of its template arguments that differ.
pub fn short_names<'a>(names: impl IntoIterator<Item = &'a str>) -> HashMap<&'a str, String> {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    let terms: Vec<_> = names.iter().map(|name| Term::read(&mut &**name, None, 0)).collect();
    let labels = labels(&Vec::from_iter(&terms));
    let mut uses = HashMap::<&str, usize>::new();
    labels.iter().for_each(|label| *uses.entry(label).or_default() += 1);
    let is_clear =
        |label: &str| uses[label] == 1 && !label.is_empty() && names.binary_search(&label).is_err();
    let shown = |name: &str, label: &str| if is_clear(label) { label } else { name }.to_owned();
    names.iter().zip(&labels).map(|(name, label)| (*name, shown(name, label))).collect()
}

/// Whether `name` is the function's symbol, its name, or a short form of that, with `…` or `...` for arguments. A name
/// with no brackets matches all overloads and template instances.
pub fn is_named(function: &Function, name: &str) -> bool {
    function.symbol == name || is_form_of(name, &function.name)
}

fn is_form_of(short: &str, whole: &str) -> bool {
    let [short, whole] = [short, whole].map(|mut name| Term::read(&mut name, None, 0));
    short.stands_for(&whole)
}

/// Whether the `short` arguments are the `whole` ones, where each gap stands for at least one.
fn arguments_stand_for(short: &[Term], whole: &[Term]) -> bool {
    let mut ends = BTreeSet::from([0]);
    for argument in short {
        ends = match ends.first() {
            Some(first) if [LEFT_OUT, "..."].contains(&argument.whole) => (first + 1..=whole.len()).collect(),
            _ => {
                let fits = |at: &&usize| whole.get(**at).is_some_and(|whole| argument.stands_for(whole));
                ends.iter().filter(fits).map(|at| at + 1).collect()
            }
        };
    }
    ends.contains(&whole.len())
}

impl<'a> Term<'a> {
    /// Reads up to a comma or the bracket `close`, and leaves that in `rest`.
    fn read(rest: &mut &'a str, close: Option<char>, depth: usize) -> Self {
        let (start, mut qualified, mut lists) = (*rest, String::new(), Vec::new());
        while let Some(char) =
            rest.chars().next().filter(|char| close.is_none_or(|close| ![close, ','].contains(char)))
        {
            *rest = &rest[char.len_utf8()..];
            let Some(close) = closing(char).filter(|_| depth < DEEPEST) else {
                qualified.push(char);
                continue;
            };
            let mut arguments = vec![Self::read(rest, Some(close), depth + 1)];
            while let Some(after) = rest.strip_prefix(',') {
                *rest = after;
                arguments.push(Self::read(rest, Some(close), depth + 1));
            }
            *rest = rest.strip_prefix(close).unwrap_or(rest);
            lists.push((char, arguments));
        }
        let qualified = qualified.trim().trim_start_matches("::").into();
        Self { whole: start[..start.len() - rest.len()].trim(), qualified, lists }
    }

    fn stands_for(&self, whole: &Term) -> bool {
        let scope = whole.qualified.strip_suffix(&self.qualified);
        let mut lists = whole.lists.iter();
        scope.is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
            && self.lists.iter().all(|(open, short)| {
                lists.any(|(other, whole)| other == open && arguments_stand_for(short, whole))
            })
    }

    fn name(&self) -> &str {
        self.qualified.rsplit("::").next().unwrap_or_default()
    }

    fn list(&self, position: usize) -> impl Iterator<Item = &str> {
        self.lists.get(position).into_iter().flat_map(|(_, arguments)| arguments).map(|term| term.whole)
    }
}

fn closing(open: char) -> Option<char> {
    [('<', '>'), ('(', ')')].into_iter().find(|pair| pair.0 == open).map(|pair| pair.1)
}

fn labels(terms: &[&Term]) -> Vec<String> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    terms
        .iter()
        .enumerate()
        .for_each(|(position, term)| by_name.entry(term.name()).or_default().push(position));
    let mut all = vec![String::new(); terms.len()];
    for positions in by_name.into_values() {
        let namesakes: Vec<_> = positions.iter().map(|position| terms[*position]).collect();
        positions.into_iter().zip(labels_of_namesakes(&namesakes)).for_each(|(at, label)| all[at] = label);
    }
    all
}

/// Adds the namespaces, and then one list after another, as far as they differ and are needed.
fn labels_of_namesakes(terms: &[&Term]) -> Vec<String> {
    let has_one_scope = terms.iter().all(|term| term.qualified == terms[0].qualified);
    let mut labels: Vec<String> =
        terms.iter().map(|term| if has_one_scope { term.name() } else { &term.qualified }.into()).collect();
    let distinct = HashSet::<_>::from_iter(terms.iter().map(|term| term.whole)).len();
    for position in 0..terms.iter().map(|term| term.lists.len()).max().unwrap_or(0) {
        if HashSet::<_>::from_iter(&labels).len() == distinct {
            break;
        }
        if terms.iter().any(|term| term.list(position).ne(terms[0].list(position))) {
            let lists: Vec<_> = terms.iter().map(|term| term.lists.get(position)).collect();
            labels.iter_mut().zip(list_labels(&lists)).for_each(|(label, list)| *label += &list);
        }
    }
    labels
}

/// Shows only the arguments that tell some lists apart, and of several that would, the shortest.
fn list_labels(lists: &[Option<&(char, Vec<Term>)>]) -> Vec<String> {
    let mut shown: Vec<Vec<String>> = lists
        .iter()
        .map(|list| vec![LEFT_OUT.into(); list.map_or(0, |(_, arguments)| arguments.len())])
        .collect();
    let of_column = |column: usize| {
        let (rows, arguments): (Vec<_>, Vec<_>) =
            lists.iter().enumerate().filter_map(|(row, list)| Some((row, (*list)?.1.get(column)?))).unzip();
        (column, Vec::from_iter(rows.into_iter().zip(labels(&arguments))))
    };
    let mut columns: Vec<_> = (0..shown.iter().map(Vec::len).max().unwrap_or(0)).map(of_column).collect();
    columns.sort_by_key(|(_, labels)| labels.iter().map(|(_, label)| label.len()).max());
    for (column, labels) in &columns {
        labels.iter().for_each(|(row, label)| shown[*row][*column].clone_from(label));
    }
    let distinct = |shown: &[Vec<String>]| {
        let rows = shown.iter().map(|row| Vec::from_iter(row.iter().filter(|label| *label != LEFT_OUT)));
        HashSet::<_>::from_iter(rows).len()
    };
    let needed = distinct(&shown);
    for (column, labels) in columns.iter().rev() {
        let mut fewer = shown.clone();
        labels.iter().for_each(|(row, _)| fewer[*row][*column] = LEFT_OUT.into());
        if distinct(&fewer) == needed {
            shown = fewer;
        }
    }
    let joined = |(list, mut arguments): (&Option<&(char, _)>, Vec<String>)| {
        let (open, _) = (*list)?;
        arguments.dedup_by(|one, other| one == LEFT_OUT && other == LEFT_OUT);
        Some(format!("{open}{}{}", arguments.join(", "), closing(*open)?))
    };
    lists.iter().zip(shown).map(|row| joined(row).unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(names: &[&str], expected: &[&str]) {
        let short = short_names(names.iter().copied());
        assert_eq!(Vec::from_iter(names.iter().map(|name| &*short[name])), expected);
        for (short, name) in expected.iter().zip(names) {
            assert_eq!(Vec::from_iter(names.iter().filter(|whole| is_form_of(short, whole))), [name]);
        }
    }

    #[test]
    fn a_short_form_names_a_function_and_a_part_of_a_word_does_not() {
        let whole = "ns::rope<float, 32, true>(float*, int)";
        for short in
            ["rope", "ns::rope", "rope<...,true>", "rope(float*, …)", "ns::rope<float, 32, true>", whole]
        {
            assert!(is_form_of(short, whole), "{short}");
        }
        for other in ["", "ope", "s::rope", "ns", "rope<float>", "rope<…, 3, …>", "rope<float, 32, true, …>"]
        {
            assert!(!is_form_of(other, whole), "{other}");
        }
    }

    #[test]
    fn a_name_keeps_only_what_tells_it_from_the_others() {
        check(
            &["ns::rope<float, 32>(float*, int)", "blur", "(anonymous namespace)::k(int)"],
            &["rope", "blur", "k"],
        );
        check(
            &[
                "k<float, 1, 2, true>(float*)",
                "k<__half, 1, 2, true>(__half*)",
                "k<float, 1, 2, false>(float*)",
            ],
            &["k<float, …, true>", "k<__half, …, true>", "k<float, …, false>"],
        );
        check(&["k(float*, int)", "k(double*, int)"], &["k(float*, …)", "k(double*, …)"]);
        check(&["a::k(int)", "b::k(int)"], &["a::k", "b::k"]);
        check(&["q<(ggml_type)8, 4>()", "q<(ggml_type)12, 4>()"], &["q<8, …>", "q<12, …>"]);
        check(
            &[
                "r<cub::hub<int, cuda::plus<void> >::Policy, int*>()",
                "r<cub::hub<int, cuda::maximum<int> >::Policy, int*>()",
            ],
            &["r<Policy<…, plus>, …>", "r<Policy<…, maximum>, …>"],
        );
    }

    #[test]
    fn different_names_stay_different_whatever_their_brackets() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut name = || {
                String::from_iter(
                    (0..random.usize(1..9))
                        .flat_map(|_| random.choice(["a", "b", "<", ">", "(", ")", ",", "::", " "])),
                )
            };
            let names: HashSet<_> = (0..6).map(|_| name()).chain(["<".repeat(100)]).collect();
            let short = short_names(names.iter().map(String::as_str));
            assert_eq!(HashSet::<_>::from_iter(short.values()).len(), names.len(), "{short:?}");
        }
    }
}
