//! Finds the code that a unit had before its last edit.

use kernelfan_engine::Address;

use super::out_dir::OutDir;
use super::snapshot::LastBuild;
use crate::report::CompileResult;
use crate::{Build, Error, Result, Unit};

impl Build {
    /// `unit` as it was before the last edit that changed its code. That is the output in this build's out-dir or, if
    /// that is up to date, the one before it. The result is only useful to a [`Disassembler`](crate::Disassembler).
    #[doc(hidden)]
    pub fn before_last_edit(&self, unit: &Unit) -> Result<Unit> {
        let folders = self.folders()?;
        let (last_build, _) = LastBuild::read(&OutDir::snapshot_path(&folders.root.join(&folders.out_dir)));
        let lacking = |why: &str| {
            Error::new(format!(
                "there is no earlier code of `{}` for {}: {why}",
                unit.kernel(),
                unit.target().name()
            ))
        };
        let unbuilt = || lacking("the out-dir has seen no other").with_hint("build, edit, and then compare");
        let (compile, now) = unit.compile.as_ref().zip(unit.compiled.as_ref()).ok_or_else(unbuilt)?;
        let built =
            &last_build.entries[last_build.of(&unit.planned.file).ok_or_else(unbuilt)?.0].value.compiled;
        let digest = [built.digest, built.earlier_digest]
            .into_iter()
            .flatten()
            .find(|digest| Some(*digest) != now.digest);
        let digest = digest.ok_or_else(unbuilt)?;
        let bytes = self.cache()?.and_then(|cache| cache.get(Address::Object(digest)));
        let bytes = bytes.ok_or_else(|| lacking("the cache no longer has it"))?;
        let mut compiled = CompileResult::default();
        let unreadable = |damage| lacking(&format!("it {damage}"));
        compiled.set_output(digest, compile.functions(&bytes, "", &Default::default()).map_err(unreadable)?);
        compiled.ready_made = Some(compile.device_code(bytes, &unit.target().arch).map_err(unreadable)?);
        Ok(Unit { compiled: Some(compiled.into()), ..unit.clone() })
    }
}
