//! Divides a list of targets that is written as one string, as CMake, PyTorch and ROCm write theirs.

use crate::Target;
use crate::catalog::{Gpu, ProductName};

/// No name in the catalog has more words, even with all its brands.
const MOST_WORDS: usize = 10;

impl Target {
    /// The names in a list that is separated by `,`, `;` or spaces. A name with spaces, such as `RX 6800`, stays whole.
    #[doc(hidden)]
    pub fn split(list: &str) -> Vec<&str> {
        list.split([',', ';']).map(str::trim).filter(|part| !part.is_empty()).flat_map(at_spaces).collect()
    }
}

/// Takes the longest name from the start, again and again.
fn at_spaces(text: &str) -> Vec<&str> {
    let words: Vec<_> = text.split_whitespace().collect();
    if words.len() == 1 {
        return words;
    }
    let offset = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let (mut names, mut unknown, mut rest) = (Vec::new(), 0, &words[..]);
    while let Some(first) = rest.first() {
        let leading = |count: usize| &text[offset(first)..offset(rest[count - 1]) + rest[count - 1].len()];
        let count = (1..=rest.len().min(MOST_WORDS)).rev().find(|&count| Target::is_name(leading(count)));
        unknown += usize::from(count.is_none());
        names.push(leading(count.unwrap_or(1)));
        rest = &rest[count.unwrap_or(1)..];
    }
    // A misspelt product is one name, so that the error quotes all of it.
    let is_product = unknown == names.len()
        || names.len() < words.len()
        || ProductName::new(text).has_brand()
        || !Gpu::sold_as(names[0]).is_empty();
    if unknown > 0 && is_product { vec![text] } else { names }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_divide_between_names_and_not_inside_them() {
        for (list, expected) in [
            ("8.0 8.6+PTX", "8.0|8.6+PTX"),
            (" 86-real;;89-virtual,\t90a\r\n", "86-real|89-virtual|90a"),
            (
                "RX 6800 RX 6800 XT cape verde RTX 6000 Ada Hopper",
                "RX 6800|RX 6800 XT|cape verde|RTX 6000 Ada|Hopper",
            ),
            ("gfx90a:xnack+ gfx942:xnack- gfx1100", "gfx90a:xnack+|gfx942:xnack-|gfx1100"),
            ("gfx90a: xnack+", "gfx90a: xnack+"),
            ("8.0 Hoper", "8.0|Hoper"),
            ("RX 6800 XTZ", "RX 6800 XTZ"),
            ("RX 9999", "RX 9999"),
        ] {
            assert_eq!(Target::split(list).join("|"), expected);
        }
    }

    #[test]
    fn no_name_of_the_catalog_is_divided_and_no_two_numbers_are_joined() {
        for name in Gpu::all().iter().flat_map(|gpu| gpu.products().into_iter().chain([gpu.name()])) {
            assert_eq!(Target::split(name), [name]);
        }
        let numbers = || Gpu::all().iter().filter_map(|gpu| gpu.name().strip_prefix("sm_"));
        for (one, other) in numbers().flat_map(|one| numbers().map(move |other| (one, other))) {
            assert_eq!(Target::split(&format!("{one} {other}")), [one, other]);
        }
    }
}
