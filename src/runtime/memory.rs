//! When the allocator gives memory back to the system. Only glibc needs telling.

/// The most that glibc will take from its heap rather than map afresh.
const LARGEST_REUSED_BYTES: i32 = 32 << 20;
const KEPT_WHILE_BUSY_BYTES: i32 = 256 << 20;
const KEPT_AT_REST_BYTES: i32 = 4 << 20;
/// Freeing a block of this size makes glibc look whether its heap can shrink.
const PROMPTING_BYTES: usize = 128 << 10;

/// Hands freed heap back to the system. glibc keeps it otherwise, so that memory would stay at its
/// peak after many sessions have ended. It takes the allocator's locks: call it when load has fallen.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// While it lives, freed buffers are kept for the next large frame: faulting fresh pages in is a
/// third of the cost of one of 10 MB.
pub(super) struct Reuse;

impl Reuse {
    pub(super) fn begin() -> Self {
        keep_freed(KEPT_WHILE_BUSY_BYTES);
        Self
    }
}

impl Drop for Reuse {
    fn drop(&mut self) {
        keep_freed(KEPT_AT_REST_BYTES);
        // `malloc_trim` does not shrink a side thread's own heap.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(PROMPTING_BYTES)));
        release_memory();
    }
}

fn keep_freed(bytes: i32) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: they have no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, bytes);
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let _ = (bytes, LARGEST_REUSED_BYTES);
}
