//! `link` joins sources that are compiled and cached each by itself.

use crate::toolchains::vendors::{backends, on_backend, storing};

#[test]
fn linked_sources_inline_across_each_other_on_every_backend() {
    for backend in backends(&[0, 1, 5]) {
        let extension = backend.0.rsplit_once('.').unwrap().1;
        let (before, after) = match extension {
            "cl" => ("", ""),
            "c" => ("\n#pragma omp declare target\n", "\n#pragma omp end declare target\n"),
            _ => ("__attribute__((device)) ", ""),
        };
        let helper = format!("helper.{extension}");
        let source = format!("{before}int twice(int);{after}\n{}", storing(backend.0, "twice(0x31313131)"));
        let project = on_backend(backend, &source, &format!("link = [\"{helper}\"]"));
        project.write(&helper, format!("{before}int twice(int x) {{ return 2 * x; }}{after}\n"));
        let run = project.built();
        if extension != "c" {
            // Only inlining can fold the call to its result.
            let output = project.outputs().into_values().next().unwrap();
            let has = |wanted: &[u8]| output.windows(wanted.len()).any(|bytes| bytes == wanted);
            assert!(
                has(&[0x62; 4]) || has(0x6262_6262.to_string().as_bytes()),
                "{backend:?} calls its helper"
            );
            run.assert_commands_reproduce(&project);
        }

        let before = project.outputs();
        project.edit(&helper, "2 * x", "3 * x");
        let run = project.built();
        assert!(project.outputs() != before, "{backend:?}");
        assert_eq!(
            run.units()[0]["jobs"].as_array().unwrap().len(),
            2,
            "{backend:?}: the helper and the link"
        );

        project.write(&helper, "\n");
        project.build(&[]).exits(1).says("twice");
    }
}
