//! Finds which declarations of a preprocessed CUDA text its output depends on, so that a cache key can leave the others
//! out. It reads text and gives digests, and knows nothing of jobs or files.
//!
//! It does not parse C++. It cuts the project's own text into top-level declarations, and follows *names*: a declaration
//! reaches every declaration of a name that it mentions. That covers overloads, specialisations and argument-dependent
//! look-up, at the price of reaching some that are only spelt alike. Whatever may act without being named is a *root*,
//! and is always reached. So are system headers, and everything that does not have one of a few simple forms.
//!
//! Internal to kernelfan: this API may change in any release.

mod declaration;
mod glsl;
mod host_code;
mod lexer;
mod lowered;
mod origins;
mod outline;
mod syntax;
mod text;

pub use glsl::Shader;
pub use host_code::host_code;
pub use lexer::Name;
pub use lowered::Lowered;
pub use outline::changed_declarations;
pub use text::{Prefix, Text};
