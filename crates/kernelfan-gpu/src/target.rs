//! Turns what a driver says about a GPU into kernelfan's name for it. It calls no driver.

/// A target without its features.
pub(crate) fn arch(target: &str) -> &str {
    target.split_once(':').map_or(target, |(arch, _)| arch)
}

/// From a compute capability.
pub(crate) fn nvidia(major: u32, minor: u32) -> String {
    format!("sm_{major}{minor}")
}

/// From a device name in AMD's runtimes, which is a target ID. Other drivers give a product name.
pub(crate) fn amd_from_name(name: &str) -> Option<String> {
    let rest = name.strip_prefix("gfx").filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len());
    let (number, features) = rest.split_at(end);
    // Before target IDs, features were written `gfx906+sram-ecc`, which no compiler takes now.
    Some(if features.starts_with(':') { name.to_owned() } else { format!("gfx{number}") })
}

/// From amdkfd's `gfx_target_version`, which has two decimal digits for each hexadecimal one of the name.
pub(crate) fn amd_from_version(version: u64) -> Option<String> {
    let (major, minor, stepping) = (version / 10_000, version / 100 % 100, version % 100);
    (major > 0).then(|| format!("gfx{major}{minor:x}{stepping:x}"))
}

/// From `CL_DEVICE_IP_VERSION_INTEL`: 10 bits of architecture, 8 of release, 8 unused and 6 of stepping.
pub(crate) fn intel(ip_version: u32, driver_version: &str) -> Option<&'static str> {
    let ip = (ip_version >> 22, ip_version >> 14 & 0xff);
    // Until some time in 2023 the driver packed only a family, in another layout. Most such values touch the unused
    // bits; the rest look like real GPUs, and only the year at the start of the driver's version can tell.
    let year = driver_version.split('.').next().and_then(|year| year.parse::<u32>().ok());
    let may_be_family = year.is_none_or(|year| year < 24) && matches!(ip, (9 | 11 | 12, 0) | (12, 2));
    if ip_version >> 6 & 0xff != 0 || may_be_family {
        return None;
    }
    Some(match ip {
        (8, 0) => "bdw",
        (9, 0) => "skl",
        (9, 1) => "kbl",
        (9, 2) => "cfl",
        (9, 3) => "apl",
        (9, 4) => "glk",
        (9, 5) => "whl",
        (9, 6) => "aml",
        (9, 7) => "cml",
        (11, 0) => "icllp",
        (11, 1) => "lkf",
        (11, 2) => "ehl",
        (12, 0) => "tgllp",
        (12, 1) => "rkl",
        (12, 2) => "adl-s",
        (12, 3) => "adl-p",
        (12, 4) => "adl-n",
        (12, 10) => "dg1",
        (12, 55) => "acm-g10",
        (12, 56) => "acm-g11",
        (12, 57) => "acm-g12",
        (12, 60) => "pvc",
        (12, 61) => "pvc-vg",
        (12, 70) => "mtl-u",
        (12, 71) => "mtl-h",
        (12, 74) => "arl-h",
        (20, 1) => "bmg-g21",
        (20, 2) => "bmg-g31",
        (20, 4) => "lnl-m",
        (30, 0) => "ptl-h",
        (30, 1) => "ptl-u",
        (30, 3) => "wcl",
        (30, 4) => "nvl-s",
        (30, 5) => "nvl-u",
        (35, 10) => "nvl-p",
        (35, 11) => "cri",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amd_names_keep_only_target_id_features() {
        assert_eq!(amd_from_name("gfx90a:sramecc+:xnack-").unwrap(), "gfx90a:sramecc+:xnack-");
        assert_eq!(amd_from_name("gfx906+sram-ecc").unwrap(), "gfx906");
        assert_eq!(amd_from_name("AMD Radeon RX 6800"), None);
        assert_eq!(arch("gfx90a:sramecc+:xnack-"), "gfx90a");
    }

    #[test]
    fn amd_versions_end_in_hexadecimal() {
        for (version, name) in [(80003, "gfx803"), (90010, "gfx90a"), (90402, "gfx942"), (110501, "gfx1151")]
        {
            assert_eq!(amd_from_version(version).unwrap(), name);
        }
        assert_eq!(amd_from_version(0), None);
    }

    #[test]
    fn intel_versions_name_the_newest_gpus() {
        for (version, name) in [
            (0x030f_4007, "pvc-vg"),
            (0x0781_0004, "nvl-s"),
            (0x0781_4004, "nvl-u"),
            (0x08c2_8004, "nvl-p"),
            (0x08c2_c000, "cri"),
        ] {
            assert_eq!(intel(version, "26.27.39122"), Some(name));
        }
    }

    #[test]
    fn an_intel_family_is_not_mistaken_for_a_gpu() {
        assert_eq!(intel(0x030d_c008, "23.35.27191"), Some("acm-g10"));
        assert_eq!(intel(0x0300_8000, "24.39.31294"), Some("adl-s"));
        for family in [0, 5, 7, 8] {
            assert_eq!(intel(12 << 22 | family << 12, "22.43.24595"), None);
        }
    }
}
