//! The files that the release wrote still open.

use serde_json::json;

use super::{project_with, recorded};
use crate::support::project::{Project, files_in};

fn outputs(project: &Project) -> Vec<String> {
    files_in(&project.path("out")).into_keys().collect()
}

/// Hits are not asserted, since a later release may correct a key.
#[test]
fn the_cache_is_counted_verified_built_with_and_pruned() {
    let mut project = project_with(&["cache"]);
    project.set_variable("KERNELFAN_CACHE_DIR", project.path("cache"));
    let cache =
        |arguments: &[&str]| project.run(&[&["cache", "--format=json"], arguments].concat()).exits(0).json();
    let stats = cache(&["stats"]);
    assert_eq!(stats["files"], 71);
    let verified = cache(&["verify"]);
    assert_eq!([&verified["whole"], &verified["damaged"]], [71, 0]);
    assert_eq!(project.built().report["warnings"], json!([]));
    assert!(files_in(&project.path("out")) == project.clean_outputs());
    cache(&["prune", "--max-size=0"]);
    for kind in ["objects", "records"] {
        assert!(files_in(&project.path("cache/kernelfan-v1").join(kind)).is_empty());
    }
}

#[test]
fn clean_removes_the_outputs_in_the_ledger_and_nothing_else() {
    let project = project_with(&["out"]);
    project.write("out/gfx900/mine.hsaco", "not in the ledger");
    assert_eq!(outputs(&project).len(), 7);
    project.run(&["clean"]).exits(0);
    assert_eq!(outputs(&project), ["gfx900/mine.hsaco"]);
}

#[test]
fn a_build_sweeps_the_outputs_in_the_ledger_and_nothing_else() {
    let project = project_with(&["out"]);
    project.write("out/gfx1030/mine.hsaco", "not in the ledger");
    project.edit("targets.toml", ", \"gfx1030\"", "");
    project.shell("rm twice.cl");
    project.built();
    assert_eq!(outputs(&project), ["fill.hipfb", "gfx1030/mine.hsaco", "gfx900/fill.hsaco"]);
}

#[test]
fn a_report_and_the_reports_of_shards_are_packaged() {
    let released = files_in(&recorded("project/package"));
    for reports in [&["report.json"][..], &["shard-1.json", "shard-2.json"]] {
        let project = project_with(&[reports, &["out"]].concat());
        project.run(&[&["package", "--output=new", "--from"], reports].concat()).exits(0);
        project.run(&["verify", "new"]).exits(0);
        let packaged = files_in(&project.path("new"));
        let code = released.iter().filter(|(path, _)| path.ends_with(".hsaco"));
        assert_eq!(code.filter(|&(path, bytes)| packaged.get(path) == Some(bytes)).count(), 4);
        assert!(packaged.contains_key("fill.hipfb"));
    }
}

#[test]
fn the_baseline_is_compared() {
    let project = project_with(&["baseline.tsv"]);
    let compare = || project.run(&["analyze", "--baseline=baseline.tsv", "--format=json"]);
    let comparison = compare().exits(0).json();
    assert_eq!([&comparison["compared"], &comparison["new"]], [4, 0]);
    project.write("twice.cl", "__kernel void twice(__global float16 *v) { v[0] = v[1] * v[2]; }");
    compare().exits(1).says("registers");
}

#[test]
fn the_package_verifies_as_a_folder_and_as_an_archive() {
    let project = project_with(&["package", "package.tar.zst"]);
    project.run(&["verify", "package"]).exits(0);
    project.run(&["verify", "package.tar.zst"]).exits(0);
    project.write("package/gfx900/fill.hsaco", "changed");
    project.run(&["verify", "package"]).exits(1).says("gfx900/fill.hsaco");
}
