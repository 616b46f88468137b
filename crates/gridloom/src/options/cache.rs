//! What the processor's caches are like, by which plans decide how to write.

use std::fs;
use std::sync::LazyLock;

/// Each logical processor's part of the last-level cache, in bytes. It is zero if Linux does not
/// say, or if writing to that cache does not pay.
pub(super) static BYTES_PER_CORE: LazyLock<usize> = LazyLock::new(|| {
    if streams_faster() {
        return 0;
    }
    let fact =
        |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index3/{name}"));
    let [size, sharers] = ["size", "shared_cpu_map"].map(|name| fact(name).unwrap_or_default());
    bytes_per_sharer(&size, &sharers).unwrap_or(0)
});

/// Whether non-temporal stores to main memory beat writes to the last-level cache. They do on
/// Intel's servers, where that cache's slices lie all over the chip.
fn streams_faster() -> bool {
    vendor() == *b"Genu"
}

/// Whether a core overwrites a cache line faster if the core that has it has also written to it. Between the
/// chiplets of an AMD Zen 3 that takes 6 ns a line, and 11 ns if the other core has only read it.
pub(crate) static HANDS_OVER_WRITTEN_LINES: LazyLock<bool> = LazyLock::new(|| vendor() == *b"Auth");

/// How the name of an x86 processor's vendor begins.
fn vendor() -> [u8; 4] {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "later versions of Rust make it safe")]
    // SAFETY: every x86-64 processor has this instruction.
    return unsafe { std::arch::x86_64::__cpuid(0) }.ebx.to_le_bytes();
    #[cfg(not(target_arch = "x86_64"))]
    [0; 4]
}

/// Divides a cache's `size`, as in `32768K`, among the processors in the hexadecimal mask
/// `sharers`.
fn bytes_per_sharer(size: &str, sharers: &str) -> Option<usize> {
    let kibibytes: usize = size.trim_end().strip_suffix('K')?.parse().ok()?;
    let sharers: u32 = sharers.chars().filter_map(|c| c.to_digit(16)).map(u32::count_ones).sum();
    (kibibytes << 10).checked_div(sharers as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_is_divided_among_the_processors_in_its_mask() {
        assert_eq!(
            bytes_per_sharer("32768K\n", "00000000,000000ff,00000000,000000ff\n"),
            Some(2 << 20)
        );
        assert_eq!(bytes_per_sharer("32768K\n", "0\n"), None);
        assert_eq!(bytes_per_sharer("", ""), None);
    }
}
