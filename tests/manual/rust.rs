//! The manual's Rust, word for word, so that it is compiled. `examples.rs` checks that the pages match this file.
#![allow(dead_code, unexpected_cfgs)]

#[rustfmt::skip]
mod build_script {
    fn main() -> kernelfan::Result<()> {
        kernelfan::embed("targets.toml")
    }
}

#[rustfmt::skip]
fn amending(generated_source: &str) -> kernelfan::Result<()> {
    use kernelfan::{Build, Kernel, Manifest};

    let mut manifest = Manifest::load("targets.toml")?.define("TILE", 16).kernel(Kernel::new(generated_source));
    if cfg!(feature = "fast") {
        manifest = manifest.amend(r#"flags = ["-cl-fast-relaxed-math"]"#)?;
    }
    let report = Build::new(manifest).run()?;    // in build.rs: .embed()?
    println!("{}", report.summary());
    Ok(())
}

#[rustfmt::skip]
fn releasing() -> Result<(), Box<dyn std::error::Error>> {
    use kernelfan::package::{self, Package};
    use kernelfan::{Baseline, Build, Manifest, ReportRecord};

    let build = Build::new(Manifest::load("targets.toml")?);
    let report = build.run()?;
    let comparison = Baseline::load("figures.tsv")?.compare(&report, &["code-size=20".parse()?]);
    assert!(comparison.is_success(), "{:?}", comparison.regressions);
    Package::new("kernels.tar.zst").write(&build, &[ReportRecord::from(&report)])?;
    assert!(package::verify("kernels.tar.zst")?.flaws.is_empty());
    Ok(())
}
