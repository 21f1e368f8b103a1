//! The compiler launcher, with the cache and the servers that a build would use.

use std::ffi::OsString;

use kernelfan_launcher::{Launched, Settings};

use crate::{Build, CODE_DIGEST};

/// Does what the compiler's `command` would do in the current folder, if that is a compile which kernelfan can cache.
/// It obeys the variables that the manual lists for the launcher.
pub fn launch(command: &[OsString]) -> Launched {
    let settings = Settings {
        cache: Build::default().cache_location(),
        remote: || Build::default().remote(),
        code_digest: CODE_DIGEST,
    };
    kernelfan_launcher::launch(command, &settings)
}
