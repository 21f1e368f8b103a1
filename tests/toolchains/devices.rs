//! `kernelfan devices` and `-t native`, on PoCL and with no driver.

use serde_json::Value;

use crate::support::project::{PLAIN, Project};

#[test]
fn the_figures_are_those_of_clinfo() {
    let mut project = Project::new(&[]);
    project.set_variable("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
    // Left to itself, PoCL reports a share of what is free at that moment.
    project.set_variable("POCL_MEMORY_LIMIT", "1");
    let device = project.run(&["devices", "--format", "json"]).exits(0).json()["devices"][0].clone();
    let clinfo = project.shell("clinfo --raw");
    for (key, property) in [
        ("name", "CL_DEVICE_NAME"),
        ("vendor", "CL_DEVICE_VENDOR"),
        ("version", "CL_DEVICE_VERSION"),
        ("compute-units", "CL_DEVICE_MAX_COMPUTE_UNITS"),
        ("memory", "CL_DEVICE_GLOBAL_MEM_SIZE"),
        ("spir-versions", "CL_DEVICE_SPIR_VERSIONS"),
        ("max-sub-groups", "CL_DEVICE_MAX_NUM_SUB_GROUPS"),
    ] {
        let theirs =
            clinfo.lines().find_map(|line| Some(line.split_once(&format!(" {property} "))?.1.trim()));
        let ours = match &device[key] {
            Value::Null => String::new(),
            value => value.as_str().map_or(value.to_string(), Into::into),
        };
        assert_eq!(Some(ours.as_str()), theirs, "{key}");
    }
    assert_eq!([&device["warp-size"], &device["wavefront-width"], &device["target"]], [&Value::Null; 3]);
}

#[test]
fn without_a_driver_devices_says_so_and_native_is_an_error() {
    let mut project = Project::with_kernel(PLAIN, "");
    project.set_variable("OCL_ICD_VENDORS", project.beside("tmp"));
    project.set_variable("CUDA_VISIBLE_DEVICES", "");
    project.run(&["devices"]).exits(0).says("No driver reports a device");
    project.build(&["-t", "native"]).exits(2).says("`native` needs a GPU");
}
