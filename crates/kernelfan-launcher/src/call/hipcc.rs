//! hipcc adds options by rules that change with each release, and with many variables. So it is asked, in every call
//! and in the caller's own environment, which command it would run.

use std::path::Path;
use std::process::{Command, Stdio};

use kernelfan_compile::discover::programs::variable;
use kernelfan_model::PassThrough;

use super::{CompilerCall, Declined, Driver};

const VERBOSE: &str = "HIPCC_VERBOSE";
const PLATFORM: &str = "HIP_PLATFORM";

/// The clang call that this hipcc command expands to.
pub(super) fn through_hipcc(words: &[String], folder: &Path) -> Result<CompilerCall, Declined> {
    let other_platform = variable(PLATFORM).filter(|platform| platform != "amd").map(|_| PLATFORM);
    if let Some(name) = variable(VERBOSE).map(|_| VERBOSE).or(other_platform) {
        return Err(PassThrough::Variable(name.into()).into());
    }
    let asked =
        Command::new(&words[0]).args(&words[1..]).arg("-###").env(VERBOSE, "1").stdin(Stdio::null()).output();
    let asked = asked.map_err(|error| Declined::new(PassThrough::Toolchain, error))?;
    let said = String::from_utf8_lossy(&[asked.stdout, asked.stderr].concat()).into_owned();
    // A warning of hipcc's own would be lost, and a shell would fill in a variable.
    let is_clear =
        asked.status.success() && !said.lines().any(|line| line.to_lowercase().starts_with("warning"));
    let line = said.lines().find_map(|line| line.strip_prefix("hipcc-cmd: "));
    let words = line.filter(|line| is_clear && !line.contains(['$', '`'])).and_then(shlex::split);
    let mut words = words.ok_or_else(|| Declined::new(PassThrough::Wrapper("hipcc".into()), &said))?;
    words.retain(|word| word != "-###");
    let call = CompilerCall::parse(&words, folder, false)?;
    (call.driver == Driver::Clang)
        .then_some(call)
        .ok_or_else(|| PassThrough::OtherCompiler(words[0].clone()).into())
}
