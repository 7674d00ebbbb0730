//! The paths of files, of prefabs and of parts, each with its reading and its writing.

use alloc::sync::Arc;
use core::fmt::{self, Write as _};

use bevy_asset::AssetPath;

use crate::{
    error::{Refusal, Result},
    syntax::Raw,
};

/// The name under which a file's scene is kept among its prefabs.
pub const SCENE: &str = "";

/// The label that a glTF is taken to have if it is given none.
pub const FIRST_SCENE: &str = "Scene0";

#[derive(Clone)]
pub struct PrefabName {
    pub at: usize,
    /// An index into `Dependencies::files`, or `None` for the same file.
    pub file: Option<usize>,
    pub name: Arc<str>,
}

/// The way from a prefab or part down to a part.
#[derive(Clone, Default)]
pub struct PartPath {
    pub at: usize,
    pub steps: Arc<[Step]>,
}

#[derive(Clone)]
pub struct Step {
    /// Empty for a part without one.
    pub name: Arc<str>,
    /// Which of the siblings of that name, from 0.
    pub nth: Option<usize>,
    /// In a saved game: the line of `namesakes` that tells what those siblings were like.
    pub line: Option<usize>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.nth {
            Some(nth) => write!(f, "({:?}, {nth})", self.name),
            None => write!(f, "{:?}", self.name),
        }
    }
}

/// Whether a path is read as `.prefab.ron`. Any other is left to the loader of its extension.
pub fn is_prefab_file(path: &AssetPath) -> bool {
    let extension = path.path().extension();
    extension.is_some_and(|extension| extension.eq_ignore_ascii_case("ron"))
}

/// Whether the name of a prefab is a path.
pub fn names_file(text: &str) -> bool {
    let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension);
    text.contains('#')
        || ["ron", "glb", "gltf"]
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it))
}

/// Why a prefab cannot have this name, by which other files and `load` must find it.
pub fn check_prefab_name(name: &str) -> Option<&'static str> {
    (name.is_empty() || names_file(name) || name.contains("://") || name.contains('\\')).then_some(
        "A prefab's name must not be empty, contain `#`, `\\` or `://`, or end like a file's. \
         Choose another.",
    )
}

/// RON has Rust's escapes.
pub fn quote(text: &str) -> String {
    format!("{text:?}")
}

/// A string in which a backslash is a separator, whether it has been doubled or not.
pub(crate) fn read_slashed(raw: Raw) -> Result<String> {
    let has_escapes = |text: &str| ["\\u{", "\\\"", "\\'"].iter().any(|it| text.contains(it));
    let quoted = (raw.text().strip_prefix('"')).and_then(|text| text.strip_suffix('"'));
    let text = match quoted {
        Some(text) if !has_escapes(text) => text.replace("\\\\", "\\"),
        _ => raw.parse()?,
    };
    Ok(text.replace('\\', "/"))
}

/// The counterpart of [`read_slashed`], which would take `\t` for a separator and a `t`.
fn write_slashed(text: &str, out: &mut String) {
    out.push('"');
    for char in text.chars() {
        match char {
            '\\' => out.push('/'),
            _ if char == '"' || char.is_control() => out.extend(char.escape_unicode()),
            _ => out.push(char),
        }
    }
    out.push('"');
}

/// From the asset folder, or with `./` or `../` from the folder of the file at `here`.
pub(crate) fn resolve_asset_path(
    text: &str,
    here: &AssetPath<'static>,
) -> Result<AssetPath<'static>, String> {
    let written = AssetPath::try_parse(text)
        .map_err(|error| format!("`{text}` is no asset path: {error}."))?;
    let path = if text.starts_with("./") || text.starts_with("../") || text.starts_with('#') {
        here.resolve_embed(&written)
    } else {
        AssetPath::default().resolve(&written)
    };
    let has_drive = text.as_bytes().get(1) == Some(&b':') && !text.contains("://");
    if path.path().as_os_str().is_empty() || path.is_unapproved() || has_drive {
        return Err(format!(
            "`{text}` is no file in the asset folder. Write a path from that folder, or one \
             that starts with `./`."
        ));
    }
    Ok(path)
}

/// The file that a prefab's name leads to from `here`, and its name in that. `None` if it is no path.
pub fn split_prefab_path(
    text: &str,
    here: &AssetPath<'static>,
) -> Result<Option<(AssetPath<'static>, Arc<str>)>, String> {
    let path = names_file(text).then(|| resolve_asset_path(&text.replace('\\', "/"), here));
    Ok(path.transpose()?.map(file_and_name))
}

pub(crate) fn file_and_name(mut path: AssetPath<'static>) -> (AssetPath<'static>, Arc<str>) {
    let label = is_prefab_file(&path).then(|| path.take_label()).flatten();
    if !is_prefab_file(&path) && path.label().is_none() {
        path = path.with_label(FIRST_SCENE);
    }
    (path, label.as_deref().unwrap_or(SCENE).into())
}

/// An asset's path in quotes, unless it would be read as that of another file.
pub(crate) fn quote_asset_path(path: &AssetPath) -> Result<String, Refusal> {
    let text = path.to_string().replace('\\', "/");
    let read = resolve_asset_path(&text, &AssetPath::default()).ok();
    let read = (read.filter(|read| !path.path().has_root() && read.label() == path.label())).ok_or_else(|| {
        format!("a file cannot name `{path}`. Load it by a path inside the asset folder or another asset source.")
    })?;
    let mut quoted = String::new();
    write_slashed(&read.to_string(), &mut quoted);
    Ok(quoted)
}

/// The path of a prefab in quotes, unless it would be read as the name of one.
pub fn quote_prefab_path(path: &AssetPath) -> Result<String, Refusal> {
    if names_file(&path.to_string()) {
        return quote_asset_path(path);
    }
    Err(format!(
        "a file cannot name the prefab `{path}`. Make a variant of it that has a `Name`."
    ))
}

/// `"turret/barrel"`, or `["turret", ("barrel", 1)]`.
pub(crate) fn read_steps(raw: Raw) -> Result<Arc<[Step]>> {
    let step = |name: &str, nth, line| Step {
        name: name.into(),
        nth,
        line,
    };
    let listed = |item: Raw| {
        if item.is_string() {
            Ok(step(&item.string()?, None, None))
        } else if let Some([name, nth]) = item.arguments() {
            Ok(step(&name.string()?, Some(nth.parse()?), None))
        } else if let Some([name, nth, line]) = item.arguments() {
            Ok(step(
                &name.string()?,
                Some(nth.parse()?),
                Some(line.parse()?),
            ))
        } else {
            Err(item.fault("Expected a part's name, or `(\"name\", 0)` for one of several."))
        }
    };
    if raw.is_list() {
        raw.items()?.map(listed).collect()
    } else if raw.is_string() {
        let path = read_slashed(raw)?;
        let names = path.split('/').filter(|name| !name.is_empty());
        Ok(names.map(|name| step(name, None, None)).collect())
    } else {
        Err(raw.fault("Expected the path of a part, such as `\"turret/barrel\"`."))
    }
}

/// The counterpart of `read_steps`.
pub fn write_path<'a>(steps: impl Iterator<Item = &'a Step> + Clone, out: &mut String) {
    let is_plain = |step: &Step| {
        let is_special = |char: char| "/\\\"".contains(char) || char.is_control();
        step.nth.is_none() && !step.name.is_empty() && !step.name.contains(is_special)
    };
    if steps.clone().all(is_plain) {
        out.push('"');
        for (index, step) in steps.enumerate() {
            out.extend([if index > 0 { "/" } else { "" }, &step.name]);
        }
        return out.push('"');
    }
    out.push('[');
    for (index, step) in steps.enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        _ = match step.nth.zip(step.line) {
            Some((nth, line)) => write!(out, "({:?}, {nth}, {line})", step.name),
            None => write!(out, "{step}"),
        };
    }
    out.push(']');
}
