//! Hot loops in the widest vectors that the CPU has.
//!
//! A loop is compiled a second time for AVX2, which is chosen at run time. So it keeps Bevy's own
//! arithmetic, and its results are exact. Eight transforms to a vector would be over twice as quick
//! in the cache, and no quicker for 240,000, where memory is the limit.

/// Runs `work`, compiled for AVX2 where the CPU has that. Its results are the same, bit for bit.
///
/// Only what is inlined gains, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if std::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        #[expect(unsafe_code, reason = "the instructions are chosen at run time")]
        // SAFETY: the CPU has AVX2.
        return unsafe { wide(work) };
    }
    work()
}
