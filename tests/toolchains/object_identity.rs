//! Objects that clang or nvcc would give symbols of their own link together.

use crate::support::project::Project;

/// It needs no header, and has device code, without which clang defines no `__hip_cuid_`.
const SOURCE: &str = "__attribute__((device, used)) static int counter;\nint NAME() { return 1; }\n";

#[test]
fn hip_objects_of_two_projects_or_with_two_sets_of_flags_link_into_one_program() {
    let kernel = |name: &str| {
        format!(
            "[[kernel]]\nsource = 'kernels.hip'\nname = '{name}'\nemit = 'object'\nflags = '-nogpuinc -DNAME={name}'\n"
        )
    };
    let manifest = |kernels: &[&str], library: &str| {
        let kernels: String = kernels.iter().map(|name| kernel(name)).collect();
        format!("targets = ['gfx900']\n{kernels}[[bundle]]\nformat = 'archive'\nname = '{library}'")
    };
    let project = Project::new(&[
        ("one/kernels.hip", SOURCE),
        ("one/targets.toml", &manifest(&["a", "b"], "k")),
        ("two/kernels.hip", &SOURCE.replace("NAME", "other")),
        ("two/targets.toml", &manifest(&["a"], "k")),
        ("three/kernels.hip", &SOURCE.replace("int NAME", "inline int NAME")),
        ("three/targets.toml", &manifest(&["a"], "k")),
        ("four/kernels.hip", &SOURCE.replace("int NAME", "inline int NAME")),
        ("four/targets.toml", &manifest(&["a"], "j")),
    ]);
    project.shell("for name in one two three four; do (cd $name; $KERNELFAN build); done; ld -r */target/kernels/*.o -o all.o");
    assert_eq!(project.shell("nm all.o").matches(" __hip_cuid_").count(), 5);
}
