//! How much memory jobs may take. Linux only; elsewhere there is no limit.

use std::fs;
use std::path::Path;

/// The least of what the machine and each enclosing cgroup have free.
pub(crate) fn available() -> u64 {
    available_under(Path::new("/"))
}

/// The memory that `process` and all below it have to themselves.
pub(crate) fn resident(process: u32) -> u64 {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let folder = Path::new("/proc").join(process.to_string());
    let own = figure(&read(&folder.join("status")), "RssAnon:").unwrap_or(0) * 1024;
    let threads = fs::read_dir(folder.join("task")).into_iter().flatten().flatten();
    let children: String = threads.map(|thread| read(&thread.path().join("children"))).collect();
    own + children.split_whitespace().filter_map(|child| child.parse().ok()).map(resident).sum::<u64>()
}

fn available_under(root: &Path) -> u64 {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let mut least = figure(&read(&root.join("proc/meminfo")), "MemAvailable:")
        .map_or(u64::MAX, |kibibytes| kibibytes * 1024);
    for line in read(&root.join("proc/self/cgroup")).lines() {
        let (mount, limit, usage, reclaimable, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file", group),
            [_, "memory", group] => (
                "sys/fs/cgroup/memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_inactive_file",
                group,
            ),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = root.join(mount).join(group);
            let number = |name: &str| read(&folder.join(name)).trim().parse::<u64>().ok();
            if let (Some(limit), Some(usage)) = (number(limit), number(usage)) {
                let reclaimable = figure(&read(&folder.join("memory.stat")), reclaimable).unwrap_or(0);
                least = least.min(limit.saturating_sub(usage.saturating_sub(reclaimable)));
            }
        }
    }
    least
}

fn figure(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outer_cgroup_limits_too_and_its_page_cache_counts_as_free() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   50 kB\n");
        assert_eq!(available_under(root.path()), 50 * 1024);

        write("proc/self/cgroup", "0::/pod/job\n");
        write("sys/fs/cgroup/pod/job/memory.max", "max\n");
        write("sys/fs/cgroup/pod/memory.max", "9000\n");
        write("sys/fs/cgroup/pod/memory.current", "5000\n");
        write("sys/fs/cgroup/pod/memory.stat", "anon 3000\ninactive_file 2000\n");
        assert_eq!(available_under(root.path()), 6000);
    }
}
