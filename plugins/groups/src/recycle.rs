//! Vectors that outlive what they borrow.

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
