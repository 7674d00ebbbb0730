//! The prefabs of a file, their parts, and the list of each one's components.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::AssetPath;
use bevy_camera::visibility::Visibility;
use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::{
    ComponentType, Components, Fault, PartPath, Patch, Raw, Reader, SCENE, Statement,
    check_prefab_name, check_version, entries, items,
};
use bevy_lineage_prefab::{IsA, Mixins, Prefab};
use bevy_reflect::{TypeRegistration, TypeRegistry, std_traits::ReflectDefault};
use bevy_transform::components::Transform;

use super::{Result, VERSION, checked_source};
use crate::{
    LoadError, PrefabSource,
    document::{Document, Likeness, Node},
    limits,
};

const NODE_FIELDS: [&str; 9] = [
    "name",
    "before",
    "base",
    "mixins",
    "components",
    "without",
    "parts",
    "overrides",
    "without_parts",
];

/// The components that the outline of a file says in a field of its own, each with that field.
pub const OUTLINED: [(TypeId, &str); 7] = [
    (TypeId::of::<Name>(), "name"),
    (TypeId::of::<IsA>(), "base"),
    (TypeId::of::<PrefabSource>(), "base"),
    (TypeId::of::<Mixins>(), "mixins"),
    (TypeId::of::<Children>(), "parts"),
    (TypeId::of::<ChildOf>(), "parts"),
    (TypeId::of::<Prefab>(), "prefabs"),
];

pub(crate) fn read_document(
    text: &str,
    path: &AssetPath<'static>,
    registry: &TypeRegistry,
) -> Result<Document, LoadError> {
    let mut document = Document {
        path: path.clone(),
        text: Some(text.to_owned()),
        ..Document::default()
    };
    let read = checked_source(text).and_then(|source| {
        let mut reader = Reader::new(path, registry, limits::FILE, &OUTLINED);
        read_file(&mut reader, source.root(), registry, &mut document)?;
        Ok(reader.finish())
    });
    document.dependencies = read.map_err(|fault| document.locate(fault))?;
    Ok(document)
}

/// The fields `version`, `prefabs` and `scene`.
pub(super) fn file_fields(root: Raw) -> Result<[Option<Raw>; 3]> {
    check_version(root, VERSION)?;
    root.fields(
        &["version", "prefabs", "scene"],
        "`prefabs` or `scene`",
        "A prefab file",
    )
}

/// The root of a scene, which can be moved and hidden.
pub(crate) fn placeable(registry: &TypeRegistry, at: usize) -> Node {
    let types = [
        registry.get(TypeId::of::<Transform>()),
        registry.get(TypeId::of::<Visibility>()),
    ];
    let default = |type_: &TypeRegistration| {
        let value = Patch::Value(type_.data::<ReflectDefault>()?.default());
        Some(Arc::new(Statement::whole(
            ComponentType::of(type_, at)?,
            value,
        )))
    };
    Node {
        at,
        components: types.into_iter().flatten().filter_map(default).collect(),
        ..Node::default()
    }
}

fn read_file<'t>(
    reader: &mut Reader<'_, 't>,
    root: Option<Raw<'t>>,
    registry: &TypeRegistry,
    document: &mut Document,
) -> Result<()> {
    document.is_blank = root.is_none();
    let [_, prefabs, scene] = root.map_or(Ok([None; 3]), file_fields)?;
    let mut prefabs = entries(prefabs)?.peekable();
    if scene.is_some() || prefabs.peek().is_none() {
        let mut root = placeable(registry, scene.map_or(0, |scene| scene.at));
        for entry in items(scene)? {
            root.parts.push(read_node(reader, entry)?);
        }
        document.add_prefab(SCENE.into(), root);
    }
    for (key, value) in prefabs {
        if !key.is_string() {
            return Err(key.fault("Expected the name of a prefab, in quotes."));
        }
        let name = Arc::<str>::from(key.string()?);
        if let Some(objection) = check_prefab_name(&name) {
            return Err(key.fault(objection));
        } else if document.by_name.contains_key(&name) {
            return Err(key.fault(format!(
                "There are two prefabs named `{name}`. Rename or remove one."
            )));
        }
        let mut node = read_node(reader, value)?;
        if node.name.replace(name.clone()).is_some() {
            return Err(value.fault("A prefab is named by its key. Remove its `name`."));
        }
        document.add_prefab(name, node);
    }
    Ok(())
}

fn read_downward_path<'t>(reader: &mut Reader<'_, 't>, raw: Raw<'t>) -> Result<PartPath> {
    let path = reader.read_downward_path(raw)?;
    if path.steps.len() > limits::PART_DEPTH {
        return Err(raw.fault("No part is that deep."));
    }
    Ok(path)
}

fn read_node<'t>(reader: &mut Reader<'_, 't>, raw: Raw<'t>) -> Result<Node> {
    let [
        name,
        before,
        base,
        mixins,
        components,
        without,
        parts,
        overrides,
        without_parts,
    ] = raw.fields(&NODE_FIELDS, "a prefab or part", "A prefab or part")?;
    let name = name.map(Raw::string).transpose()?;
    let others = [base, mixins, without, overrides, without_parts]
        .into_iter()
        .flatten();
    let details = items(components)?.chain(items(parts)?).chain(others);
    let mut node = Node {
        at: raw.at,
        likeness: Likeness::of(details.map(Raw::text)),
        before: before
            .map(|it| reader.read_sibling(it).map(Box::new))
            .transpose()?,
        name: name.filter(|name| !name.is_empty()).map(Arc::from),
        base: base.map(|base| reader.read_prefab_name(base)).transpose()?,
        ..Node::default()
    };
    for mixin in items(mixins)? {
        node.mixins.push(reader.read_prefab_name(mixin)?);
    }
    let mut stated = Components::default();
    items(components)?.try_for_each(|component| reader.read_component(component, &mut stated))?;
    for name in items(without)? {
        let component = reader.read_component_name(name)?;
        stated.check_unstated(&component)?;
        if node
            .without
            .iter()
            .any(|other| other.info.ty() == component.info.ty())
        {
            return Err(Fault::new(
                name.at,
                format!("`{}` is listed twice. Remove one.", component.name()),
            ));
        }
        node.without.push(component);
    }
    node.components = stated.statements.into_iter().map(Arc::new).collect();
    node.directives = stated.directives;
    for part in items(parts)? {
        node.parts.push(read_node(reader, part)?);
    }
    for (path, changes) in entries(overrides)? {
        let path = read_downward_path(reader, path)?;
        let text = crate::build::has_wildcard(&path).then(|| changes.text().into());
        let changes = read_node(reader, changes)?;
        node.overrides.push((path, Node { text, ..changes }));
    }
    // A part's new base may bring what a longer path leads to.
    node.overrides
        .sort_by_key(|(path, _)| (crate::build::has_wildcard(path), path.steps.len()));
    for path in items(without_parts)? {
        node.without_parts.push(read_downward_path(reader, path)?);
    }
    Ok(node)
}
