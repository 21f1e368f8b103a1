//! Every command, flag, manifest key and JSON key of the release.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::{project_with, recorded};
use crate::support::project::Project;
use crate::support::tools::output_of;

#[test]
fn every_command_and_flag_is_accepted() {
    let project = Project::new(&[]);
    // Arguments are read from the left, so a wrong one is refused before `--help` is reached.
    project.run(&["build", "--no-such-flag", "--help"]).exits(2);
    for call in include_str!("calls.txt").lines() {
        let run = project.run(&call.split(' ').chain(["--help"]).collect::<Vec<_>>());
        assert_eq!(run.code, 0, "`kernelfan {call}` is refused:\n{}", run.text);
    }
}

#[test]
fn a_manifest_with_every_key_builds() {
    let mut project = project_with(&[]);
    project.write("targets.toml", include_str!("every-key.toml"));
    ["host.hip", "program.c", "device.cu"].iter().for_each(|source| project.write(source, ""));
    project.set_variable("KERNELFAN_REMOTE_CACHE", "");
    project.set_variable("KERNELFAN_REMOTE_EXECUTOR", "");
    let run = project.build(&["-k", "fill"]).exits(0);
    let wave_sizes: Vec<_> = run.units().iter().map(|unit| &unit["functions"][0]["wavefront-size"]).collect();
    // Only the second variant gets the override for gfx1030.
    assert_eq!(wave_sizes, [64, 32, 64, 64]);
    assert!(project.path("out/fill-32.hipfb").is_file());
}

/// Adds a line of path and type for `value` and for all within it.
fn add_keys(keys: &mut BTreeSet<String>, path: &str, value: &Value) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add_keys(keys, &format!("{path}[]"), item));
            "list"
        }
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| add_keys(keys, &format!("{path}.{key}"), member));
            "object"
        }
    };
    // A key that was null in the release may have any type now.
    keys.extend([format!("{path} {kind}"), format!("{path} null")]);
}

#[test]
fn every_json_key_is_written_with_its_type() {
    let mut project = project_with(&[]);
    project.set_variable("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
    output_of(project.program("sh").arg("-e").arg(recorded("write-json.sh")));
    let mut keys = BTreeSet::new();
    for file in fs::read_dir(project.beside("json")).unwrap().map(Result::unwrap) {
        let (name, text) = (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap());
        for value in serde_json::Deserializer::from_slice(&text).into_iter::<Value>().map(Result::unwrap) {
            let event = value["event"].as_str().map(|event| format!("{name}:{event}"));
            add_keys(&mut keys, event.as_ref().unwrap_or(&name), &value);
        }
    }
    let lost: Vec<_> = include_str!("json-keys.txt").lines().filter(|key| !keys.contains(*key)).collect();
    assert!(lost.is_empty(), "these are gone, or have another type: {lost:#?}");
}
