//! A stable sort in linear time. Unlike a library's, it keeps its memory from frame to frame.

/// Sorts `items` by `key`. It allocates only if `scratch` has never been this long.
pub fn radix_sort<T: Copy>(items: &mut [T], scratch: &mut Vec<T>, key: impl Fn(&T) -> u32) {
    if items.is_sorted_by_key(&key) {
        return;
    }
    let first = key(&items[0]);
    let differing = (items.iter()).fold(0, |bits, item| bits | (key(item) ^ first));
    for byte in (0..4).filter(|&byte| differing.to_le_bytes()[byte] != 0) {
        let digit = |item: &T| usize::from((key(item) >> (8 * byte)) as u8);
        let mut starts = [0; 256];
        items.iter().for_each(|item| starts[digit(item)] += 1);
        (starts.iter_mut()).fold(0, |start, count| start + core::mem::replace(count, start));
        scratch.clear();
        scratch.extend_from_slice(items);
        for item in &*scratch {
            let place = &mut starts[digit(item)];
            items[*place] = *item;
            *place += 1;
        }
    }
    scratch.clear();
}
