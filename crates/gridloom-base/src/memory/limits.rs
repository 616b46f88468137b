//! The limits that Linux sets on this process: its node's memory, that of its cgroups, its address
//! space and its number of mappings. A limit that cannot be read does not bind.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use super::pages::page_bytes;

/// The most entries in [`limits`]: the node's limit, and the tightest three of the cgroups, such as
/// a job's, a step's and a task's.
pub const MOST_LIMITS: usize = 4;

/// The memory, with swap, that some processes of a node may use together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    /// The inode of the cgroup, which is the same for all of its processes. Zero for the whole node.
    pub group: u64,
    /// The limit on memory and swap together.
    pub bytes: usize,
}

/// The node's limit, and then ever tighter ones of the cgroups that this process is in.
pub fn limits() -> &'static [Limit] {
    static LIMITS: LazyLock<Vec<Limit>> = LazyLock::new(|| {
        let [node, cgroups, mounts] =
            ["/proc/meminfo", "/proc/self/cgroup", "/proc/self/mountinfo"].map(text);
        nested_limits(&node, &cgroups, &mounts)
    });
    &LIMITS
}

/// Works out the limits from the contents of `meminfo`, `cgroup` and `mountinfo` in `/proc`.
fn nested_limits(node: &str, cgroups: &str, mounts: &str) -> Vec<Limit> {
    let mut memory = bytes_of(node, "MemTotal:").unwrap_or(usize::MAX);
    let (mut swap, mut both) = (bytes_of(node, "SwapTotal:").unwrap_or(0), usize::MAX);
    let mut limits = vec![Limit { group: 0, bytes: memory.saturating_add(swap) }];
    let Some((mount, path)) = memory_cgroup(cgroups, mounts) else {
        return limits;
    };
    for ancestor in Vec::from_iter(path.ancestors()).into_iter().rev() {
        let folder = mount.join(ancestor);
        let setting = |name: &str| number(folder.join(name)).unwrap_or(usize::MAX);
        memory = memory.min(setting("memory.max")).min(setting("memory.limit_in_bytes"));
        swap = swap.min(setting("memory.swap.max"));
        both = both.min(setting("memory.memsw.limit_in_bytes"));
        let bytes = memory.saturating_add(swap).min(both);
        if limits.iter().all(|outer| bytes < outer.bytes) {
            limits.extend(fs::metadata(&folder).map(|found| Limit { group: found.ino(), bytes }));
        }
    }
    limits.drain(1..1 + limits.len().saturating_sub(MOST_LIMITS));
    limits
}

/// Where the memory controller is mounted, and this process's cgroup below that. A system with both
/// versions of cgroups has the controller in version 1, if that lists it.
fn memory_cgroup<'a>(cgroups: &'a str, mounts: &'a str) -> Option<(&'a Path, &'a Path)> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let entries = || cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let version_1 = entries().find(|(controllers, _)| has_memory(controllers));
    let (_, path) =
        version_1.or_else(|| entries().find(|(controllers, _)| controllers.is_empty()))?;
    mounts.lines().find_map(|line| {
        let (mount, file_system) = line.split_once(" - ")?;
        let (kind, options) = (file_system.split(' ').next()?, file_system.rsplit(' ').next()?);
        let has_controller = match version_1 {
            Some(_) => kind == "cgroup" && has_memory(options),
            None => kind == "cgroup2",
        };
        // A container may see only its own part of the hierarchy.
        let mut fields = mount.split(' ').skip(3);
        let (root, point) = (fields.next()?, fields.next()?);
        has_controller.then_some((Path::new(point), Path::new(path).strip_prefix(root).ok()?))
    })
}

/// The bytes that this process can still map, under `ulimit -v`, `ulimit -d` and a kernel that does
/// not overcommit. Mapping them on trial would take them from other threads for a moment.
pub(super) fn address_space_left() -> usize {
    /// What the kernel keeps back for root by default.
    const ADMIN_RESERVE: usize = 8 << 20;
    static IS_STRICT: LazyLock<bool> =
        LazyLock::new(|| number("/proc/sys/vm/overcommit_memory") == Some(2));
    let [all, data] = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call writes only `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur as usize
    });
    if all.min(data) == libc::RLIM_INFINITY as usize && !*IS_STRICT {
        return usize::MAX;
    }
    let pages = text("/proc/self/statm");
    let used = |column: usize| {
        let count = pages.split(' ').nth(column).and_then(|count| count.parse::<usize>().ok());
        count.unwrap_or(0) * page_bytes()
    };
    let uncommitted = IS_STRICT.then(|| text("/proc/meminfo")).and_then(|node| {
        // The kernel also keeps back a 32nd of the process's size, for the user's other processes.
        let taken = bytes_of(&node, "Committed_AS:")? + ADMIN_RESERVE + used(0) / 32;
        Some(bytes_of(&node, "CommitLimit:")?.saturating_sub(taken))
    });
    let left = all.saturating_sub(used(0)).min(data.saturating_sub(used(5)));
    left.min(uncommitted.unwrap_or(usize::MAX))
}

/// The mappings that this process has, and the most that it may have. Counting them takes time in
/// proportion to their number.
pub(super) fn mappings() -> Option<(usize, usize)> {
    let most = number("/proc/sys/vm/max_map_count")?;
    let mut lines = BufReader::new(File::open("/proc/self/maps").ok()?);
    let skip_line = || lines.skip_until(b'\n').ok().filter(|&bytes| bytes > 0);
    Some((std::iter::from_fn(skip_line).count(), most))
}

fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn number(path: impl AsRef<Path>) -> Option<usize> {
    text(path).trim().parse().ok()
}

/// The bytes of an entry of `/proc/meminfo`, which counts kibibytes.
fn bytes_of(meminfo: &str, name: &str) -> Option<usize> {
    let mut words = meminfo.split_whitespace().skip_while(|&word| word != name);
    Some(words.nth(1)?.parse::<usize>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE: &str = "MemTotal: 1000 kB\nMemFree: 5 kB\nSwapTotal: 24 kB\n";

    /// The bytes of each limit, for a hierarchy with these files that is mounted from `root` on.
    fn found(cgroups: &str, (root, kind): (&str, &str), files: &[(&str, &str)]) -> Vec<usize> {
        let mount = tempfile::tempdir().unwrap();
        for (name, value) in files {
            let file = mount.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{value}\n")).unwrap();
        }
        let point = mount.path().display();
        let mounts = format!(
            "30 1 0:20 / /elsewhere rw - cgroup cgroup rw,cpu\n31 1 0:21 {root} {point} rw shared:9 - {kind}\n"
        );
        nested_limits(NODE, cgroups, &mounts).iter().map(|limit| limit.bytes).collect()
    }

    #[test]
    fn a_batch_job_in_version_2_has_the_limits_of_its_ancestors() {
        let files = [
            ("slurm/memory.max", "max"),
            ("slurm/job/memory.max", "500000"),
            ("slurm/job/step/memory.max", "600000"),
            ("slurm/job/step/task/memory.max", "200000"),
            ("slurm/job/step/task/memory.swap.max", "0"),
            ("slurm/other/memory.max", "1"),
        ];
        let limits = found("0::/slurm/job/step/task\n", ("/", "cgroup2 cgroup2 rw"), &files);
        assert_eq!(limits, [1 << 20, 500_000 + (24 << 10), 200_000]);
    }

    #[test]
    fn a_container_in_version_1_sees_only_its_own_part() {
        let files = [
            ("memory.limit_in_bytes", "300000"),
            ("memory.memsw.limit_in_bytes", "310000"),
            ("inner/memory.limit_in_bytes", "9223372036854771712"),
        ];
        let cgroups = "5:cpu:/\n4:memory:/docker/a1/inner\n0::/\n";
        let limits = found(cgroups, ("/docker/a1", "cgroup cgroup rw,memory"), &files);
        assert_eq!(limits, [1 << 20, 310_000]);
    }

    #[test]
    fn without_proc_nothing_binds() {
        assert_eq!(nested_limits("", "", ""), [Limit { group: 0, bytes: usize::MAX }]);
    }
}
