//! What the command does, through the library alone, as a `cargo xtask` would.

use std::error::Error as _;
use std::panic::{RefUnwindSafe, UnwindSafe};

use kernelfan::package::{self, FlawKind, Index, Package};
use kernelfan::{
    Baseline, Build, Disassembler, Error, ErrorKind, Figure, Kernel, Manifest, OptLevel, Origin,
    ReportRecord, Severity, Tolerance,
};

use crate::support::project::{KERNEL, Project};
use crate::support::tools::clang;

fn build(project: &Project, kernel: Kernel) -> Build {
    let manifest =
        Manifest::new(&project.root).amend(&format!("toolchains.clang.path = {:?}", clang())).unwrap();
    Build::new(manifest.kernel(kernel)).target("gfx900").cache_dir(project.beside("cache"))
}

#[test]
fn a_build_is_read_back_packaged_verified_gated_and_disassembled() {
    let project = Project::new(&[("k.cl", KERNEL)]);
    let kernel = Kernel::new("k.cl").define("VALUE", 0x1234);
    let optimized = build(&project, kernel.clone());
    let report = optimized.run().unwrap();
    let unit = &report.units()[0];
    assert_eq!(unit.origin(), Some(Origin::LocalRun));
    assert_eq!(unit.inputs().into_keys().collect::<Vec<_>>(), ["k.cl"]);
    assert_eq!(optimized.run().unwrap().units()[0].origin(), Some(Origin::LocalCache));

    project.write("report.json", serde_json::to_vec(&report).unwrap());
    let record = ReportRecord::load(project.path("report.json")).unwrap();
    assert_eq!((record.succeeded, &record.units[0].blake3), (1, &unit.blake3()));
    assert_eq!(record.units[0].functions, unit.functions());

    let (reports, folder, archive) = ([record], project.path("dist"), project.path("dist.tar.zst"));
    let index = Package::new(&folder).header("k.h").write(&optimized, &reports).unwrap().index;
    assert_eq!(Some(&index.units[0].file.blake3), unit.blake3().as_ref());
    assert_eq!(Index::load(&folder).unwrap(), index);
    Package::new(&archive).header("k.h").write(&optimized, &reports).unwrap();
    let verified = package::verify(&archive).unwrap();
    assert_eq!((verified.index, verified.flaws), (Some(index), vec![]));
    project.write("dist/gfx900/k.hsaco", "other");
    let flaws = package::verify(&folder).unwrap().flaws;
    assert_eq!((flaws.len(), &*flaws[0].path, &flaws[0].kind), (1, "gfx900/k.hsaco", &FlawKind::Changed));

    let listing = Disassembler::new(&optimized).unwrap().function("k").list(unit).unwrap();
    assert!(listing.contains("0x1234") && listing.contains("s_endpgm"), "{listing}");

    Baseline::save(project.path("figures.tsv"), &report).unwrap();
    let baseline = Baseline::load(project.path("figures.tsv")).unwrap();
    let same = baseline.compare(&report, &[]);
    assert_eq!((same.compared, same.new, same.regressions), (1, 0, vec![]));
    let unoptimized = build(&project, kernel.opt_level(OptLevel::O0)).run().unwrap();
    let has_grown = |tolerances: &[Tolerance]| {
        baseline
            .compare(&unoptimized, tolerances)
            .regressions
            .iter()
            .any(|one| one.figure == Figure::CodeSize)
    };
    assert!(has_grown(&[]) && !has_grown(&[Tolerance::new(Some(Figure::CodeSize), 1e6).unwrap()]));

    assert_eq!(optimized.cache_stats().unwrap().misses, 2);
    assert_eq!(optimized.verify_cache().unwrap().damaged, 0);
    assert!(optimized.prune_cache(Some(0)).unwrap().removed_files > 0);
}

#[test]
fn failures_are_typed() {
    fn kind(
        error: &(impl Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + std::borrow::Borrow<Error>),
    ) -> ErrorKind {
        error.borrow().kind()
    }
    let project = Project::new(&[("k.cl", KERNEL)]);
    let missing = Manifest::load(project.path("targets.toml")).unwrap_err();
    let source = missing.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert_eq!((kind(&missing), source.kind()), (ErrorKind::Io, std::io::ErrorKind::NotFound));
    assert_eq!(kind(&Manifest::new(".").amend("nonsense = 1").unwrap_err()), ErrorKind::Invalid);
    assert_eq!(kind(&ReportRecord::load(project.path("k.cl")).unwrap_err()), ErrorKind::Format);

    let no_variants = build(&project, Kernel::new("k.cl").variants([("VALUE", [0; 0])])).run().unwrap_err();
    assert_eq!(no_variants.message(), "`VALUE` in `variants` is an empty list");

    let broken = build(&project, Kernel::new("k.cl"));
    let report = broken.run().unwrap();
    let message = report.units()[0].messages().remove(0);
    assert_eq!(
        (message.severity, message.file, message.line),
        (Severity::Error, Some("k.cl".into()), Some(1))
    );
    let refused = Package::new(project.path("dist")).write(&broken, &[(&report).into()]).unwrap_err();
    assert_eq!(kind(&refused), ErrorKind::BuildFailed);
    assert!(!project.path("dist").exists());
}
