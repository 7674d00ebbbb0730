//! Names the clips, meshes and materials of a glTF as their artist does.
//!
//! Bevy labels them by their positions, as `Animation72`, and a new export shifts those. So a file
//! says `knight.glb#Walking_A` or `knight.glb#Material[Steel]/std`. The names are read from the
//! glTF's own JSON, since Bevy keeps them only while the whole `Gltf` asset has a handle.

use bevy_asset::{AssetPath, AssetServer, AssetServerMode};
use bevy_platform::collections::HashMap;
use bevy_tasks::futures_lite::AsyncReadExt;
use serde::Deserialize;

use crate::error::suggest;

const CLIP: &str = "Animation";
const CLIP_HANDLE: &str = "Handle<AnimationClip>";

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Lists {
    animations: Vec<Named>,
    materials: Vec<Named>,
    meshes: Vec<Named>,
    skins: Vec<Named>,
    textures: Vec<Named>,
}

/// How Bevy's label for an entry of each list begins.
const KINDS: [&str; 5] = [CLIP, "Material", "Mesh", "Skin", "Texture"];

/// One list of a glTF.
struct Names {
    in_order: Vec<String>,
    /// `None` for a name that several entries have.
    positions: HashMap<String, Option<usize>>,
}

impl Names {
    fn new(list: Vec<Named>) -> Self {
        let (in_order, mut positions) = (
            Vec::from_iter(list.into_iter().map(|it| it.name)),
            HashMap::new(),
        );
        for (position, name) in in_order.iter().enumerate() {
            (positions.entry(name.clone()).and_modify(|it| *it = None)).or_insert(Some(position));
        }
        Self {
            in_order,
            positions,
        }
    }
}

/// The glTFs that have been read. One that cannot be has `None`, and its labels stay as they are.
#[derive(Default)]
pub(crate) struct GltfNames(HashMap<AssetPath<'static>, Option<[Names; 5]>>);

fn gltf_label<'a>(path: &'a AssetPath) -> Option<&'a str> {
    let extension = path.path().extension()?;
    path.label()
        .filter(|_| extension.eq_ignore_ascii_case("glb") || extension.eq_ignore_ascii_case("gltf"))
}

/// The index of a label's kind, and what follows the kind's word.
fn split_kind(label: &str) -> Option<(usize, &str)> {
    (KINDS.iter().enumerate()).find_map(|(kind, word)| Some((kind, label.strip_prefix(word)?)))
}

/// `Mesh3/Primitive0` as its kind, 3 and `/Primitive0`.
fn split_numbered(label: &str) -> Option<(usize, usize, &str)> {
    let (kind, rest) = split_kind(label)?;
    let (digits, tail) = rest.split_at(
        rest.find(|it: char| !it.is_ascii_digit())
            .unwrap_or(rest.len()),
    );
    (tail.is_empty() || KINDS[kind] != CLIP).then_some((kind, digits.parse().ok()?, tail))
}

/// `Mesh[Cube]/Primitive0` as its kind, `Cube` and `/Primitive0`.
fn split_named(label: &str) -> Option<(usize, &str, &str)> {
    let (kind, rest) = split_kind(label)?;
    let (name, tail) = rest.strip_prefix('[')?.rsplit_once(']')?;
    Some((kind, name, tail))
}

impl GltfNames {
    async fn names(
        &mut self,
        server: &AssetServer,
        path: &AssetPath<'_>,
        kind: usize,
    ) -> Option<&Names> {
        let file = path.without_label().into_owned();
        if !self.0.contains_key(&file) {
            let lists = read_lists(server, &file).await;
            let names = lists.map(|it| {
                [
                    it.animations,
                    it.materials,
                    it.meshes,
                    it.skins,
                    it.textures,
                ]
                .map(Names::new)
            });
            self.0.insert(file.clone(), names);
        }
        Some(&self.0[&file].as_ref()?[kind])
    }

    /// The path with a name in place of its number, if the name is no other entry's.
    pub(crate) async fn named(
        &mut self,
        server: &AssetServer,
        path: &AssetPath<'static>,
    ) -> Option<AssetPath<'static>> {
        let (kind, position, tail) = split_numbered(gltf_label(path)?)?;
        let names = self.names(server, path, kind).await?;
        let name = names.in_order.get(position)?;
        // An asset path gives those characters a meaning.
        if name.is_empty()
            || name.contains(['#', '\\'])
            || name.contains("://")
            || names.positions[name].is_none()
        {
            return None;
        }
        let is_plain =
            KINDS[kind] == CLIP && split_numbered(name).is_none() && split_named(name).is_none();
        let label = if is_plain {
            name.clone()
        } else {
            format!("{}[{name}]{tail}", KINDS[kind])
        };
        Some(path.clone().with_label(label))
    }

    /// The path under which Bevy loads an asset, or the message that its glTF has no such name.
    pub(crate) async fn numbered(
        &mut self,
        server: &AssetServer,
        path: &AssetPath<'static>,
        handle_type: &str,
    ) -> Result<AssetPath<'static>, String> {
        let label = gltf_label(path).filter(|label| split_numbered(label).is_none());
        let plain_clip = |label| (handle_type == CLIP_HANDLE).then_some((0, label, ""));
        if let Some((kind, name, tail)) =
            label.and_then(|label| split_named(label).or(plain_clip(label)))
            && let Some(names) = self.names(server, path, kind).await
        {
            let (file, word) = (path.without_label(), KINDS[kind]);
            let noun = word.to_lowercase();
            return match names.positions.get(name) {
                Some(Some(position)) => {
                    Ok(path.clone().with_label(format!("{word}{position}{tail}")))
                }
                Some(None) => Err(format!(
                    "`{file}` has more than one {noun} `{name}`. Rename all but one."
                )),
                None => {
                    let known = names
                        .in_order
                        .iter()
                        .map(String::as_str)
                        .filter(|it| !it.is_empty());
                    Err(format!(
                        "`{file}` has no {noun} `{name}`.{}",
                        suggest(name, known)
                    ))
                }
            };
        }
        Ok(path.clone())
    }

    pub(crate) fn into_files(self) -> Vec<AssetPath<'static>> {
        self.0.into_keys().collect()
    }
}

async fn read_lists(server: &AssetServer, file: &AssetPath<'static>) -> Option<Lists> {
    let source = server.get_source(file.source()).ok()?;
    let reader = match server.mode() {
        AssetServerMode::Unprocessed => source.reader(),
        AssetServerMode::Processed => source.processed_reader().ok()?,
    };
    let mut reader = reader.read(file.path()).await.ok()?;
    // A `.glb` has a header of 20 bytes, with the length of the JSON at byte 12. The megabytes of
    // vertices and textures behind the JSON are not read.
    let (mut json, mut length) = (Vec::new(), u64::MAX);
    (&mut reader).take(20).read_to_end(&mut json).await.ok()?;
    if json.starts_with(b"glTF") {
        length = u32::from_le_bytes(json.get(12..16)?.try_into().ok()?).into();
        json.clear();
    }
    reader.take(length).read_to_end(&mut json).await.ok()?;
    serde_json::from_slice(&json).ok()
}
