//! Edits the text of a page without parsing it. Each entry and each asset is one line.

/// The lines of a page before its first entry.
const HEAD: usize = 3;

/// A page without the entries of some indices, which are sorted.
pub(super) fn without(page: &str, cuts: &[usize]) -> String {
    let is_cut = |line: usize| {
        line.checked_sub(HEAD)
            .is_some_and(|it| cuts.binary_search(&it).is_ok())
    };
    let lines = page.split_inclusive('\n').enumerate();
    lines.filter(|it| !is_cut(it.0)).map(|it| it.1).collect()
}

fn table<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let lines = page
        .rsplit_once(heading)
        .map_or("", |it| it.1)
        .split_inclusive('\n');
    lines.take_while(|it| *it != "    ],\n").collect()
}

/// The line of each asset, with its identity unless it names another of the page's assets.
fn asset_lines(page: &str) -> Vec<(&str, Option<u64>)> {
    let identities = table(page, "\n    asset_identities: [\n");
    let lines = if identities.is_empty() {
        Vec::new()
    } else {
        table(page, ASSETS)
    };
    let is_regular = lines.len() == identities.len();
    let pairs = lines.into_iter().zip(identities).filter(|_| is_regular);
    pairs
        .map(|(line, id)| {
            (
                line,
                id.trim()
                    .trim_end_matches(',')
                    .parse()
                    .ok()
                    .filter(|_| !line.contains("Asset(")),
            )
        })
        .collect()
}

const ASSETS: &str = "\n    assets: [\n";

/// The assets that mean the same in any page, each as its identity and its line.
pub(super) fn assets(page: &str) -> impl Iterator<Item = (u64, &str)> {
    asset_lines(page)
        .into_iter()
        .filter_map(|(line, id)| Some((id?, line)))
}

/// A page with the `latest` line of each of those.
pub(super) fn with_assets(
    page: String,
    mut latest: impl FnMut(u64) -> Result<Option<String>, String>,
) -> Result<String, String> {
    let lines = asset_lines(&page);
    let Some((head, rest)) = page.rsplit_once(ASSETS).filter(|_| !lines.is_empty()) else {
        return Ok(page);
    };
    let (mut text, mut length) = ([head, ASSETS].concat(), 0);
    for (line, id) in lines {
        text.push_str(
            id.map(&mut latest)
                .transpose()?
                .flatten()
                .as_deref()
                .unwrap_or(line),
        );
        length += line.len();
    }
    Ok(text + &rest[length..])
}
