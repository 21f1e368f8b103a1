//! Evaluates the condition of an `#if`, where no compiler could come to another result.

use rustc_hash::FxHashMap;

use super::conditions::{Macro, tokens};

const LONGEST: usize = 1000;
/// From the loosest to the tightest. Division and shifts are left to the compiler.
const OPERATORS: [&[&str]; 9] =
    [&["||"], &["&&"], &["|"], &["^"], &["&"], &["==", "!="], &["<", ">", "<=", ">="], &["+", "-"], &["*"]];

pub(super) fn evaluate(condition: &str, macros: &FxHashMap<String, Macro>) -> Option<bool> {
    let known = |name: &str| match macros.get(name) {
        None if name.starts_with("GL_") || name.starts_with("__") || name == "VULKAN" => None,
        Some(Macro::Unknown) => None,
        _ if !name.starts_with(|char: char| char.is_ascii_alphabetic() || char == '_') => None,
        found => Some(found),
    };
    // Both are stacks, with the next token on top.
    let (mut waiting, mut expanded) = (Vec::from_iter(tokens(condition)), Vec::new());
    waiting.reverse();
    for _ in 0..LONGEST {
        match waiting.pop() {
            None => {
                expanded.reverse();
                return binary(&mut expanded, 0).filter(|_| expanded.is_empty()).map(|value| value != 0);
            }
            Some("defined") => {
                let has_brackets = waiting.pop_if(|token| *token == "(").is_some();
                expanded.push(if known(waiting.pop()?)?.is_some() { "1" } else { "0" });
                (!has_brackets || waiting.pop()? == ")").then_some(())?;
            }
            Some(name) if name.starts_with(|char: char| char.is_ascii_alphabetic() || char == '_') => {
                match known(name)? {
                    Some(Macro::Defined(Some(text))) if !text.contains("defined") => {
                        waiting.extend(Vec::from_iter(tokens(text)).iter().rev())
                    }
                    Some(_) => return None,
                    None => expanded.push("0"),
                }
            }
            Some(token) => expanded.push(token),
        }
    }
    None
}

fn binary(rest: &mut Vec<&str>, level: usize) -> Option<i32> {
    let Some(operators) = OPERATORS.get(level) else { return unary(rest) };
    let mut value = binary(rest, level + 1)?;
    while let Some(operator) = rest.pop_if(|token| operators.contains(token)) {
        let other = binary(rest, level + 1)?;
        value = match operator {
            "||" => (value != 0 || other != 0).into(),
            "&&" => (value != 0 && other != 0).into(),
            "|" => value | other,
            "^" => value ^ other,
            "&" => value & other,
            "==" => (value == other).into(),
            "!=" => (value != other).into(),
            "<" => (value < other).into(),
            ">" => (value > other).into(),
            "<=" => (value <= other).into(),
            ">=" => (value >= other).into(),
            "+" => value.checked_add(other)?,
            "-" => value.checked_sub(other)?,
            _ => value.checked_mul(other)?,
        };
    }
    Some(value)
}

fn unary(rest: &mut Vec<&str>) -> Option<i32> {
    match rest.pop()? {
        "!" => Some((unary(rest)? == 0).into()),
        "-" => unary(rest)?.checked_neg(),
        "(" if rest.iter().filter(|token| **token == ")").count() <= 50 => {
            binary(rest, 0).filter(|_| rest.pop() == Some(")"))
        }
        number if number == "0" || !number.starts_with(['0', '+']) => number.parse().ok(),
        _ => None,
    }
}
