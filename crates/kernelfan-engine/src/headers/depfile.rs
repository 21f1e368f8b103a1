//! Reads the make rules in which compilers and linkers list what they read.

/// The prerequisites of all rules, with make's escapes undone.
pub fn prerequisites(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let mut paths = Vec::new();
    for (_, list) in text.lines().filter_map(|rule| rule.split_once(": ")) {
        let mut path = String::new();
        let mut chars = list.chars().chain([' ']).peekable();
        while let Some(char) = chars.next() {
            match char {
                '\\' => path.push(chars.next_if(|next| matches!(next, ' ' | '#' | '\t')).unwrap_or('\\')),
                '$' => path.push(chars.next_if_eq(&'$').unwrap_or('$')),
                ' ' | '\t' if path.is_empty() => {}
                ' ' | '\t' => paths.push(std::mem::take(&mut path)),
                _ => path.push(char),
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_are_undone_and_phony_rules_ignored() {
        let text = "out : k.cl a\\ b/\\#1/$$x.h \\\n  c:d.h\n\nc:d.h:\nout: é.h\n";
        assert_eq!(super::prerequisites(text), ["k.cl", "a b/#1/$x.h", "c:d.h", "é.h"]);
    }

    #[test]
    fn drives_backslashes_and_crlf_are_read() {
        let text = "C:/t/out.obj: k.cl \\\r\n  C:\\Program\\ Files\\a.h .\\v.h\r\n";
        assert_eq!(super::prerequisites(text), ["k.cl", r"C:\Program Files\a.h", r".\v.h"]);
    }
}
