//! What a define may be called.

/// An identifier, perhaps with a list of parameters.
pub fn check_macro_name(key: &str) -> Result<(), String> {
    let (name, parameters) = key.split_at(key.find('(').unwrap_or(key.len()));
    let is_identifier = name.starts_with(|char: char| !char.is_ascii_digit())
        && name.chars().all(|char| char.is_alphanumeric() || char == '_');
    let is_valid =
        is_identifier && (parameters.is_empty() || parameters.ends_with(')')) && !key.contains(['\0', '=']);
    if is_valid { Ok(()) } else { Err(format!("`{key}` cannot be the name of a macro")) }
}
