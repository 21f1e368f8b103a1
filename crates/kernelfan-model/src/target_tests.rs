//! Which targets each spelling gives, and which code runs on which GPU.

use super::*;

fn parsed(name: &str) -> String {
    match Target::parse(name) {
        Ok(targets) => targets
            .iter()
            .map(|target| format!("{}={}", target.folder(), target.arch()))
            .collect::<Vec<_>>()
            .join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn names_lead_to_folders_and_archs() {
    for (name, expected) in [
        ("cape verde", "capeverde=gfx601"),
        ("BRISTOL_RIDGE", "bristol-ridge=gfx801"),
        ("gfx804", "gfx804=gfx803"),
        ("mi250x", "gfx90a=gfx90a"),
        ("AMD Radeon™ RX 6800", "gfx1030=gfx1030"),
        ("rx6800", "gfx1030=gfx1030"),
        ("H100", "sm_90=sm_90"),
        ("gfx90a:xnack+:sramecc-", "gfx90a_sramecc-_xnack+=gfx90a:sramecc-:xnack+"),
        ("gfx11-generic", "gfx11-generic=gfx11-generic"),
        ("8.6+PTX", "sm_86=sm_86 compute_86=compute_86"),
        ("10.0a", "sm_100a=sm_100a"),
        ("rdna4", "gfx1200=gfx1200 gfx1201=gfx1201"),
    ] {
        assert_eq!(parsed(name), expected);
    }
}

#[test]
fn other_tools_spellings_lead_to_their_archs() {
    let archs = |name| Target::parse(name).unwrap().iter().map(Target::arch).collect::<Vec<_>>().join(" ");
    for (name, expected) in [
        ("86", "sm_86"),
        ("90a", "sm_90a"),
        ("100f-real;120a-virtual", "sm_100f compute_120a"),
        ("75 8.6+PTX 90+ptx", "sm_75 sm_86 compute_86 sm_90 compute_90"),
        ("all-major", "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120"),
        ("Ampere+Tegra Turing+PTX", "sm_87 sm_75 compute_75"),
        ("Ampere", "sm_80 sm_86 sm_87"),
        ("gfx110X", "gfx1100 gfx1101 gfx1102 gfx1103"),
        ("gfx110x-dgpu;gfx94X-dcgpu", "gfx1100 gfx1101 gfx1102 gfx942"),
    ] {
        assert_eq!(archs(name), expected);
    }
}

#[test]
fn a_suggestion_is_of_the_vendor_in_whose_style_the_name_is() {
    for (name, expected) in [
        ("86-rael", Some("86-real")),
        ("91", Some("90")),
        ("9.1", Some("9.0")),
        ("sm_91", Some("sm_90")),
        ("gfx111X", Some("gfx110X")),
        ("8.0 Hoper", Some("hopper")),
        ("H10O", Some("H100")),
        ("RX 4090", Some("RX 460")),
        ("OFF", None),
    ] {
        let error = Target::parse_any(name, &()).unwrap_err();
        let suggested = error.hint().and_then(|hint| hint.strip_prefix("did you mean `")?.strip_suffix("`?"));
        assert!(error.message().starts_with("unknown target"), "{error}");
        assert_eq!(suggested, expected, "{name}");
    }
}

#[test]
fn disputed_and_recent_names_lead_to_their_vendor_s_arch() {
    for (name, expected) in [
        ("AMD Radeon (TM) R9 390 Series", "gfx702=gfx702"),
        ("FirePro S7150", "gfx805=gfx805"),
        ("AMD FirePro W7100", "gfx805=gfx805"),
        ("Radeon 610M", "gfx1036=gfx1036"),
        ("Radeon 820M", "gfx1153=gfx1153"),
        ("RX 7700", "gfx1101=gfx1101"),
        ("RX 7700S", "gfx1102=gfx1102"),
        ("MI455X", "gfx1250=gfx1250"),
        ("gfx1250:sramecc+", "gfx1250_sramecc+=gfx1250:sramecc+"),
        ("NVIDIA Tesla A100", "sm_80=sm_80"),
        ("Intel(R) Arc(TM) Pro B70 Graphics", "bmg-g31=bmg-g31"),
        ("Data Center GPU Max 1550VG", "pvc-vg=pvc-vg"),
        ("mtl", "mtl=mtl-u"),
        ("mtl-p", "mtl-p=mtl-h"),
        ("ptl", "ptl=ptl-h"),
        ("rdna3.5", "gfx1150=gfx1150 gfx1151=gfx1151 gfx1152=gfx1152 gfx1153=gfx1153"),
        ("xe-hpc", "pvc=pvc"),
    ] {
        assert_eq!(parsed(name), expected);
    }
    assert!(parsed("Radeon 840M").contains("several archs: gfx1152, gfx1153"));
    assert_eq!(Target::parse("10.7f").unwrap()[0].gpu().unwrap().generation(), "Rubin");
}

#[test]
fn another_vendor_s_brand_neither_names_nor_suggests_a_gpu() {
    for name in [
        "GeForce 840M",
        "geforce820m",
        "NVIDIA RX 6800",
        "Intel Radeon 780M",
        "AMD RTX 4090",
        "AMD GeForce RTX 4090",
        "Instinct GB200",
        "H100 AMD",
        "Arc RX 7600 XT",
        "ATI Kaby Lake",
        "AMD blackwell",
    ] {
        let error = parsed(name);
        assert!(error.contains("unknown target") && !error.contains("did you mean"), "{error}");
    }
    assert!(parsed("AMD RX 7900 XTY").contains("did you mean `RX 7900 XT"));
}

#[test]
fn intel_code_runs_where_the_driver_accepts_it_and_not_the_other_way() {
    let runs = |target, device| Target::parse(target).unwrap()[0].runs_on(device);
    for (target, device) in [
        ("dg2", "acm-g10"),
        ("dg2", "acm-g12"),
        ("Arc A770", "acm-g11"),
        ("mtl", "mtl-h"),
        ("bmg-g21", "lnl-m"),
        ("ptl-h", "nvl-u"),
    ] {
        assert!(runs(target, device), "{target} {device}");
    }
    for (target, device) in [
        ("acm-g11", "acm-g10"),
        ("mtl-h", "mtl-u"),
        ("mtl-u", "arl-h"),
        ("pvc", "pvc-vg"),
        ("ptl-h", "nvl-p"),
    ] {
        assert!(!runs(target, device), "{target} {device}");
    }
}

#[test]
fn wrong_names_say_what_is_wrong() {
    for (name, expected) in [
        ("Fijji", "did you mean `Fiji`?"),
        ("gfx1030:xnack+", "`xnack` is not a feature of gfx1030"),
        ("gfx90a:xnack", "must end in + or -"),
        ("gfx90a:xnack+:xnack-", "names `xnack` twice"),
        ("sm_86a", "sm_86 has no `a` form"),
        ("Radeon R9 200", "Pitcairn (gfx601), Hawaii (gfx701), Tonga (gfx802)"),
    ] {
        assert!(parsed(name).contains(expected), "{name}: {}", parsed(name));
    }
}

#[test]
fn the_best_code_follows_the_vendors_rules() {
    let built = [
        "gfx90a",
        "gfx90a:xnack+",
        "gfx906:sramecc+",
        "gfx10-3-generic",
        "gfx1030",
        "sm_80",
        "sm_86",
        "sm_87",
        "sm_60",
        "sm_72",
        "compute_80",
        "sm_90a",
        "compute_90a",
        "sm_100f",
        "dg2",
        "acm-g12",
    ];
    let targets = built.map(|name| Target::parse(name).unwrap().remove(0));
    for (device, expected) in [
        ("gfx90a:sramecc+:xnack+", Some("gfx90a:xnack+")),
        ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", Some("gfx90a")),
        ("gfx906:sramecc-:xnack-", None),
        ("gfx1030", Some("gfx1030")),
        ("gfx1036", Some("gfx10-3-generic")),
        ("gfx1100", None),
        ("sm_75", None),
        ("sm_80", Some("sm_80")),
        ("8.9", Some("sm_86")),
        ("8.7", Some("sm_87")),
        ("sm_88", Some("compute_80")),
        ("sm_101", Some("compute_80")),
        ("sm_72", Some("sm_72")),
        ("sm_62", None),
        ("sm_61", Some("sm_60")),
        ("sm_90", Some("sm_90a")),
        ("10.3", Some("sm_100f")),
        ("sm_120", Some("compute_80")),
        ("DG2", Some("dg2")),
        ("acm-g11", Some("dg2")),
        ("acm-g12", Some("acm-g12")),
    ] {
        let ranked = targets
            .iter()
            .filter_map(|target| Some((fit(target.arch(), &target.arch.covers(), device)?, target.arch())));
        assert_eq!(ranked.max().map(|(_, arch)| arch), expected, "{device}");
    }
}
