//! Reading what other processes write to a file, without a system call.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

/// The first `N` words of a file that is at least that long. Emptying the file meanwhile ends this
/// process, as it does with SQLite's own shared memory.
pub struct SharedWords<const N: usize>(MmapRaw);

impl<const N: usize> SharedWords<N> {
    pub fn map(file: &File) -> io::Result<Self> {
        MmapOptions::new().len(size_of::<[u64; N]>()).map_raw(file).map(Self)
    }

    pub fn load(&self) -> [u64; N] {
        // SAFETY: the mapping is aligned to a page and has this length, and any bits are a word.
        let words = unsafe { &*self.0.as_ptr().cast::<[AtomicU64; N]>() };
        words.each_ref().map(|word| word.load(Ordering::Acquire))
    }
}
