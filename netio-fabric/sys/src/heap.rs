//! The C library's heap.

/// Gives the system the free parts of the C library's heap, which providers allocate from.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: takes no pointers, and frees nothing that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
