//! The paths of files, of prefabs and of parts.

use bevy_asset::AssetPath;

use super::{
    Reader, Result, shared,
    syntax::{Arguments, Raw},
};
use crate::document::{PartPath, PrefabName, SCENE, Step};

/// The label that a glTF is taken to have if it is given none.
pub(crate) const FIRST_SCENE: &str = "Scene0";

/// Whether a path is read as `.prefab.ron`. Any other is left to the loader of its extension.
pub(crate) fn is_prefab_file(path: &AssetPath) -> bool {
    let extension = path.path().extension();
    extension.is_some_and(|extension| extension.eq_ignore_ascii_case("ron"))
}

/// A string in which a backslash is a separator, whether it has been doubled or not.
fn slashed(raw: Raw) -> Result<String> {
    let quoted = (raw.text().strip_prefix('"')).and_then(|text| text.strip_suffix('"'));
    let text = match quoted {
        Some(text) if !text.contains("\\u{") && !text.contains("\\\"") => {
            text.replace("\\\\", "\\")
        }
        _ => raw.parse()?,
    };
    Ok(text.replace('\\', "/"))
}

/// `"turret/barrel"`, or `["turret", ("barrel", 1)]`.
pub(super) fn read_part_path(raw: Raw) -> Result<PartPath> {
    let step = |name: &str, nth| Step {
        name: shared(name),
        nth,
    };
    let listed = |item: Raw| {
        if item.is_string() {
            return Ok(step(&item.parse::<String>()?, None));
        }
        match item.is_call().then(|| item.arguments()).transpose()? {
            Some(Arguments::Positional(pair)) if pair.len() == 2 => {
                Ok(step(&pair[0].parse::<String>()?, Some(pair[1].parse()?)))
            }
            _ => Err(item.fault("Expected a part's name, or `(\"name\", 0)` for one of several.")),
        }
    };
    let steps = if raw.is_list() {
        raw.items()?
            .into_iter()
            .map(listed)
            .collect::<Result<_>>()?
    } else if raw.is_string() {
        let path = slashed(raw)?;
        let names = path.split('/').filter(|name| !name.is_empty());
        names.map(|name| step(name, None)).collect()
    } else {
        return Err(raw.fault("Expected the path of a part, such as `\"turret/barrel\"`."));
    };
    Ok(PartPath { at: raw.at, steps })
}

/// `Instance(7)`, or `Instance(7, "arm/hand")`.
pub(super) fn read_reference(raw: Raw) -> Result<(u64, PartPath)> {
    match (raw.name() == Some("Instance"))
        .then(|| raw.arguments())
        .transpose()?
    {
        Some(Arguments::Positional(all)) if matches!(all.len(), 1 | 2) => {
            let root = || {
                Ok(PartPath {
                    at: raw.at,
                    steps: Vec::new(),
                })
            };
            Ok((
                all[0].parse()?,
                all.get(1).map_or_else(root, |&path| read_part_path(path))?,
            ))
        }
        _ => Err(raw.fault(
            "Expected an entry by its `id`, as `Instance(7)` or `Instance(7, \"arm/hand\")`.",
        )),
    }
}

impl Reader<'_> {
    /// From the asset folder, or with `./` or `../` from the file's own folder.
    pub(super) fn read_asset_path(&self, raw: Raw) -> Result<AssetPath<'static>> {
        let text = slashed(raw)?;
        let invalid = |error| raw.fault(format!("`{text}` is no asset path: {error}."));
        let written = AssetPath::try_parse(&text).map_err(invalid)?;
        let here = &self.document.path;
        let path = if text.starts_with("./") || text.starts_with("../") || text.starts_with('#') {
            here.resolve_embed(&written)
        } else {
            AssetPath::default().resolve(&written)
        };
        let has_drive = text.as_bytes().get(1) == Some(&b':') && !text.contains("://");
        if path.path().as_os_str().is_empty() || path.is_unapproved() || has_drive {
            return Err(raw.fault(format!(
                "`{text}` is no file in the asset folder. Write a path from that folder, or one \
                 that starts with `./`."
            )));
        }
        Ok(path)
    }

    /// `"Warrior"`, `"units.prefab.ron#Warrior"` or `"fox.glb#Scene0"`.
    pub(super) fn read_prefab_name(&mut self, raw: Raw) -> Result<PrefabName> {
        if !raw.is_string() {
            return Err(raw.fault("Expected the name of a prefab, in quotes."));
        }
        let text = slashed(raw)?;
        let local = |name: &str| PrefabName {
            at: raw.at,
            file: None,
            name: shared(name),
        };
        if !names_file(&text) {
            let name: String = raw.parse()?;
            return if name.is_empty() {
                Err(raw.fault("Expected the name of a prefab. Leave out a base that is none."))
            } else {
                Ok(local(&name))
            };
        }
        let mut path = self.read_asset_path(raw)?;
        let name = if is_prefab_file(&path) {
            shared(path.take_label().as_deref().unwrap_or(SCENE))
        } else {
            shared(SCENE)
        };
        if path == self.document.path {
            return Ok(local(&name));
        }
        if !is_prefab_file(&path) && path.label().is_none() {
            path = path.with_label(FIRST_SCENE);
        }
        let files = &mut self.document.files;
        let file = *self.files.entry(path.clone()).or_insert_with(|| {
            files.push((path, raw.at));
            files.len() - 1
        });
        Ok(PrefabName {
            at: raw.at,
            file: Some(file),
            name,
        })
    }
}

pub(crate) fn names_file(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    text.contains('#')
        || [".ron", ".glb", ".gltf"]
            .iter()
            .any(|end| lower.ends_with(end))
}

/// Why a prefab cannot have this name, by which other files and `load` must find it.
pub(crate) fn check_prefab_name(name: &str) -> Option<&'static str> {
    (name.is_empty() || names_file(name) || name.contains("://") || name.contains('\\')).then_some(
        "A prefab's name must not be empty, contain `#`, `\\` or `://`, or end like a file's. \
         Choose another.",
    )
}
