//! Gives Vulkan's modules among the pieces their figures for the AMD targets that the call names.

use futures_util::future::join_all;
use kernelfan_compile::graph::classify::problem_of;
use kernelfan_compile::vulkan::combinations;
use kernelfan_engine::{Blob, Need, Task};

use super::Piece;
use crate::plan::Selection;
use crate::{Build, Error, Problem, Result, Target, Vendor};

const NEED: Need = Need { priority: 0, memory: 256 << 20 };

impl Build {
    /// Each such module becomes one piece for each of those targets, and stays itself only if its own target is named too.
    pub(super) fn for_amd_targets(&self, pieces: Vec<Piece>, selection: &Selection) -> Result<Vec<Piece>> {
        let asked = selection
            .targets
            .iter()
            .map(|name| Target::parse(&name.value))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let gpus: Vec<_> = asked
            .iter()
            .filter(|target| target.vendor() == Vendor::Amd && kernelfan_gpu::HAS_RADV_JOB)
            .collect();
        let (modules, mut pieces): (Vec<_>, Vec<_>) = pieces
            .into_iter()
            .partition(|piece| piece.identity.target.vendor() == Vendor::Vulkan && !gpus.is_empty());
        if modules.is_empty() {
            return Ok(pieces);
        }
        let invalid =
            |problem: Problem| problem.hint.into_iter().fold(Error::new(problem.message), Error::with_hint);
        let (toolchains, constants) =
            (self.open_toolchains()?, combinations(&selection.settings.specialize).map_err(invalid)?);
        let drivers = gpus.into_iter().map(|gpu| Ok((gpu.clone(), toolchains.radv(&gpu.arch)?)));
        let drivers = drivers.collect::<Result<Vec<_>, Problem>>().map_err(invalid)?;
        pieces.extend(
            modules
                .iter()
                .filter(|module| asked.iter().any(|target| target.arch == module.identity.target.arch))
                .cloned(),
        );
        let task = Task::new(toolchains.engine.clone(), NEED, self.manifest.settings.timeout(), || ());
        pieces.extend(toolchains.engine.machine().wait(async move {
            let (task, constants) = (&task, &constants);
            let pairs = modules.iter().flat_map(|module| drivers.iter().map(move |driver| (module, driver)));
            join_all(pairs.map(|(module, (gpu, radv))| async move {
                let (code, mut piece) = (Blob::new(module.code.clone()), module.clone());
                let reports =
                    join_all(constants.iter().map(|constants| radv.compile([&code; 2], constants, task)))
                        .await;
                (piece.identity.target, piece.radv) = (gpu.clone(), Some(radv.clone()));
                piece.problem =
                    reports.iter().find_map(|report| Some((problem_of(&report.ending)?, report.log.clone())));
                piece.functions = reports
                    .iter()
                    .zip(constants)
                    .flat_map(|(report, constants)| radv.functions(report, constants))
                    .collect();
                piece
            }))
            .await
        }));
        Ok(pieces)
    }
}
