//! Keeping the memory of vectors from frame to frame.

/// Keeps a vector's memory for values of another type with the same size and alignment, such as
/// borrows of the next frame's world.
pub fn recycle<A, B>(mut vector: Vec<A>) -> Vec<B> {
    const { assert!(size_of::<A>() == size_of::<B>() && align_of::<A>() == align_of::<B>()) };
    vector.clear();
    vector
        .into_iter()
        .map(|_| unreachable!("it is empty"))
        .collect()
}

/// Empties a list that is filled in each frame, and gives back what only a large spawn needed.
pub fn reset<T>(list: &mut Vec<T>) {
    const KEPT_CAPACITY: usize = 1 << 14;
    list.clear();
    list.shrink_to(KEPT_CAPACITY);
}
