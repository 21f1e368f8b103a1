//! Splits a string in `flags` that holds several options, and leaves alone one option whose value has spaces.

/// The arguments that `items` stand for.
pub fn split_flags(items: Vec<String>) -> Vec<String> {
    let mut flags = Vec::<String>::new();
    for item in items {
        // What follows `-Xcompiler` is one argument, which nvcc splits itself.
        let is_passed_on = flags.last().is_some_and(|last| is_carrier(last) && !last.contains('='));
        match shlex::split(&item).filter(|words| !is_passed_on && is_several(words)) {
            Some(words) => flags.extend(words),
            None => flags.push(item),
        }
    }
    flags
}

fn is_carrier(word: &str) -> bool {
    word.starts_with("-X")
        || word.starts_with("--") && word.split('=').next().is_some_and(|name| name.ends_with("-options"))
}

fn is_several(words: &[String]) -> bool {
    let [first, rest @ ..] = words else { return false };
    let is_option = |word: &String| {
        word.strip_prefix('-')
            .is_some_and(|name| name.starts_with(|char: char| char.is_alphabetic() || char == '-'))
    };
    let has_value = first.contains('=')
        || first.len() > 2 && ["-D", "-I", "-L", "-B"].iter().any(|option| first.starts_with(option));
    let is_open = first.matches('(').count() > first.matches(')').count();
    if !is_option(first) {
        return first.starts_with('@') && rest.iter().any(is_option);
    }
    !rest.is_empty() && (!has_value || rest.iter().any(is_option) && !is_open && !is_carrier(first))
}

#[cfg(test)]
mod tests {
    #[test]
    fn several_options_are_split_and_a_value_with_spaces_is_not() {
        for (items, expected) in [
            (&["-DCOLS=4 -DV=8"][..], &["-DCOLS=4", "-DV=8"][..]),
            (&["-O2\n  -include 'a b.h'"], &["-O2", "-include", "a b.h"]),
            (&["-I inc", "-Xptxas -v"], &["-I", "inc", "-Xptxas", "-v"]),
            (
                &["-DT=unsigned int", "-DX=(a -b)", "-DY=a - 1", "-Imy folder"],
                &["-DT=unsigned int", "-DX=(a -b)", "-DY=a - 1", "-Imy folder"],
            ),
            (&["-DS=\"a -b\"", "-I", "a b"], &["-DS=\"a -b\"", "-I", "a b"]),
            (&["-Xcompiler", "-O2 -g", "-Xcompiler=-O2 -g"], &["-Xcompiler", "-O2 -g", "-Xcompiler=-O2 -g"]),
        ] {
            assert_eq!(super::split_flags(items.iter().map(|item| (*item).into()).collect()), expected);
        }
    }
}
