//! The nearest name, for a message about one that does not exist.

/// A sentence on which of `known` may have been meant by `name`. It starts with a space.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 8;
    // The distance takes quadratic time.
    const COMPARED: usize = 64;
    let start = |text: &str| text[..text.floor_char_boundary(COMPARED)].to_lowercase();

    let mut known: Vec<&str> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    let name = start(name);
    let distances = (known.iter()).map(|other| (strsim::osa_distance(&name, &start(other)), other));
    let mut longer = known.iter().filter(|other| start(other).contains(&name));
    match distances.min() {
        None => String::new(),
        Some((distance, nearest)) if distance <= name.chars().count().div_ceil(3) => {
            format!(" Did you mean `{nearest}`?")
        }
        Some((_, nearest)) if known.len() > LISTED => {
            format!(" The nearest is `{}`.", longer.next().unwrap_or(nearest))
        }
        Some(_) => format!(" Write one of `{}`.", known.join("`, `")),
    }
}
