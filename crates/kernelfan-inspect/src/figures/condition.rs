//! Integer expressions as C has them, for `where` and for filters on figures.

use std::collections::BTreeSet;

use kernelfan_model::{Error, Result};

const LONGEST: usize = 2000;
const DEEPEST: usize = 50;
/// Binary operators, from the lowest precedence up. An operator comes before any that is a prefix of it.
const BINARY: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// An expression over names and whole numbers, with C's operators, `min` and `max`. It holds if it is not 0.
#[derive(Clone, Debug)]
pub struct Condition(Node);

#[derive(Clone, Debug)]
enum Node {
    Number(i64),
    Name(String),
    /// An operator or a function, and its operands.
    Applied(&'static str, Vec<Node>),
}

impl Condition {
    /// The names that it reads.
    pub fn names(&self) -> BTreeSet<&str> {
        let (mut names, mut waiting) = (BTreeSet::new(), vec![&self.0]);
        while let Some(node) = waiting.pop() {
            match node {
                Node::Number(_) => {}
                Node::Name(name) => drop(names.insert(name.as_str())),
                Node::Applied(_, operands) => waiting.extend(operands),
            }
        }
        names
    }

    /// Whether it holds with these values. A name without one, a division by 0 and an overflow are errors.
    pub fn holds(&self, value_of: &dyn Fn(&str) -> Option<i64>) -> Result<bool> {
        Ok(self.0.value(value_of)? != 0)
    }
}

impl Node {
    fn value(&self, value_of: &dyn Fn(&str) -> Option<i64>) -> Result<i64> {
        let (operator, operands) = match self {
            Self::Number(number) => return Ok(*number),
            Self::Name(name) => {
                return value_of(name).ok_or_else(|| Error::new(format!("`{name}` is no whole number")));
            }
            Self::Applied(operator, operands) => (*operator, operands),
        };
        let (left, at) = (operands[0].value(value_of)?, |position: usize| operands[position].value(value_of));
        let result = match (operator, operands.len()) {
            ("?", _) => Some(at(if left != 0 { 1 } else { 2 })?),
            ("||", _) => Some((left != 0 || at(1)? != 0).into()),
            ("&&", _) => Some((left != 0 && at(1)? != 0).into()),
            ("!", 1) => Some((left == 0).into()),
            ("~", 1) => Some(!left),
            (_, 1) => left.checked_neg(),
            _ => match (operator, at(1)?) {
                ("/" | "%", 0) => return Err(Error::new("it divides by 0")),
                ("+", right) => left.checked_add(right),
                ("-", right) => left.checked_sub(right),
                ("*", right) => left.checked_mul(right),
                ("/", right) => left.checked_div(right),
                ("%", right) => left.checked_rem(right),
                ("<<", right) => (0..63).contains(&right).then(|| left.checked_mul(1 << right)).flatten(),
                (">>", right) => (0..64).contains(&right).then(|| left >> right),
                ("&", right) => Some(left & right),
                ("|", right) => Some(left | right),
                ("^", right) => Some(left ^ right),
                ("min", right) => Some(left.min(right)),
                ("max", right) => Some(left.max(right)),
                ("==", right) => Some((left == right).into()),
                ("!=", right) => Some((left != right).into()),
                ("<=", right) => Some((left <= right).into()),
                (">=", right) => Some((left >= right).into()),
                ("<", right) => Some((left < right).into()),
                (_, right) => Some((left > right).into()),
            },
        };
        result.ok_or_else(|| Error::new(format!("its `{operator}` gives a number past 64 bits")))
    }
}

impl std::str::FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > LONGEST {
            return Err(Error::new(format!("a condition may have {LONGEST} bytes")));
        }
        let mut parser = Parser { rest: text.trim(), depth: 0 };
        let node = parser.choice()?;
        if parser.rest.is_empty() { Ok(Self(node)) } else { Err(parser.expected("an operator")) }
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn choice(&mut self) -> Result<Node> {
        let first = self.binary(0)?;
        if !self.take("?") {
            return Ok(first);
        }
        let (chosen, other) = (self.nested(":")?, self.nested("")?);
        Ok(Node::Applied("?", vec![first, chosen, other]))
    }

    /// An expression, and the `end` that must follow it.
    fn nested(&mut self, end: &str) -> Result<Node> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Error::new(format!("a condition may nest {DEEPEST} deep")));
        }
        let node = self.choice()?;
        self.depth -= 1;
        if self.take(end) { Ok(node) } else { Err(self.expected(&format!("`{end}`"))) }
    }

    /// Operands and the operators between them that bind at least as tightly as those at `level`.
    fn binary(&mut self, level: usize) -> Result<Node> {
        let mut node = self.operand()?;
        loop {
            let all = BINARY
                .iter()
                .enumerate()
                .flat_map(|(level, operators)| operators.iter().map(move |operator| (level, *operator)));
            let next = all
                .filter(|(_, operator)| self.rest.starts_with(operator))
                .max_by_key(|(_, operator)| operator.len());
            let Some((own, operator)) = next.filter(|(own, _)| *own >= level) else { return Ok(node) };
            self.take(operator);
            node = Node::Applied(operator, vec![node, self.binary(own + 1)?]);
        }
    }

    fn operand(&mut self) -> Result<Node> {
        let signs = Vec::from_iter(
            std::iter::from_fn(|| ["!", "-", "~"].into_iter().find(|sign| self.take(sign))).take(DEEPEST),
        );
        let length =
            self.rest.find(|char: char| !char.is_alphanumeric() && char != '_').unwrap_or(self.rest.len());
        let word = &self.rest[..length];
        let number =
            word.strip_prefix("0x").map_or(word.parse().ok(), |digits| i64::from_str_radix(digits, 16).ok());
        let is_name = word.starts_with(|char: char| !char.is_ascii_digit());
        if number.is_none() && !is_name && !self.rest.starts_with('(') {
            return Err(self.expected("a name or a whole number"));
        }
        self.take(word);
        let node = match (number, ["min", "max"].into_iter().find(|function| *function == word)) {
            (Some(number), _) => Node::Number(number),
            (_, Some(function)) if self.take("(") => {
                Node::Applied(function, vec![self.nested(",")?, self.nested(")")?])
            }
            _ if is_name => Node::Name(word.into()),
            _ => {
                self.take("(");
                self.nested(")")?
            }
        };
        Ok(signs.into_iter().rfold(node, |node, sign| Node::Applied(sign, vec![node])))
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        let place =
            if self.rest.is_empty() { "at its end".into() } else { format!("before `{}`", self.rest) };
        Error::new(format!("the condition lacks {what} {place}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<bool, String> {
        let value_of = |name: &str| (name == "A").then_some(6);
        text.parse()
            .and_then(|condition: Condition| condition.holds(&value_of))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn operators_bind_and_stop_as_in_c() {
        for text in [
            "1 + 2 * 3 == 7 && A - 2 - 1 == 3 && -A / 4 == -1 && A % 4 == 2",
            "1 << 2 + 1 == 8 && (A & 3 | 8) == 10 && !(A ^ 6) && ~0 < 0 && 0x10 >> 1 >= 8",
            "(A > 5 ? 1 : 0 ? 2 : 3) == 1 && min(A, 4) + max(A, 4) == 10 && 2 < 1 == 0",
            "A || 1 / 0",
            "!(0 && B)",
        ] {
            assert_eq!(check(text), Ok(true), "{text}");
        }
        assert_eq!(check("A != 6"), Ok(false));
    }

    #[test]
    fn each_mistake_is_named() {
        let (deep, long) = ("(".repeat(99), "1+".repeat(LONGEST));
        for (text, words) in [
            ("A = 6", "an operator before `= 6`"),
            ("(A", "`)` at its end"),
            ("A < 1.5", "before `.5`"),
            ("A +", "a name or a whole number at its end"),
            ("A / (A - 6)", "divides by 0"),
            ("1 << 70", "past 64 bits"),
            ("B", "`B` is no whole number"),
            (&deep, "nest"),
            (&long, "bytes"),
        ] {
            assert!(check(text).is_err_and(|message| message.contains(words)), "{text}: {:?}", check(text));
        }
        assert_eq!(check(&("1+".repeat(LONGEST / 2 - 1) + "1")), Ok(true));
    }
}
