/// How well code for `arch` suits the GPU that a driver calls `device`: the greatest is the best.
/// `covered` has the other processors that the code runs on.
fn fit(arch: &str, covered: &[&str], device: &str) -> Option<(u32, u32, u32)> {
    let device = device.trim().trim_start_matches("amdgcn-amd-amdhsa--").to_ascii_lowercase();
    if let Some((kind @ ("sm" | "compute"), version)) = arch.split_once('_') {
        let number = |text: &str| text.trim_end_matches(['a', 'f']).replace('.', "").parse::<u32>().ok();
        let (built, gpu) = (number(version)?, number(device.trim_start_matches("sm_"))?);
        // A Tegra shares no machine code with any other GPU, and no family either. NVIDIA documents no GPU
        // for sm_88, so nothing is assumed of it.
        let is_apart = |number: u32| [32, 53, 62, 72, 87, 88, 101, 110].contains(&number);
        let is_same_family = built == gpu || built / 10 == gpu / 10 && !is_apart(built) && !is_apart(gpu);
        let (runs, specificity) = match version.chars().last() {
            Some('a') => (built == gpu, 2),
            Some('f') => (is_same_family, 1),
            _ => (is_same_family || kind == "compute", 0),
        };
        return (runs && built <= gpu).then_some((u32::from(kind == "sm"), built, specificity));
    }
    let (mut needs, mut has) = (arch.split(':'), device.split(':'));
    let (processor, gpu) = (needs.next()?, has.next()?);
    let runs = (processor == gpu || covered.contains(&gpu))
        && needs.clone().all(|need| has.clone().any(|feature| feature == need));
    runs.then_some((u32::from(processor == gpu), needs.count() as u32, 0))
}
