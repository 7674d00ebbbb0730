//! Turns a `WorldAsset`, such as a scene of a glTF, into a document with one prefab.

#[cfg(feature = "gltf")]
pub(crate) mod gpu_instances;
#[cfg(feature = "gltf")]
pub(crate) mod level;

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::AssetPath;
use bevy_camera::visibility::{InheritedVisibility, ViewVisibility, Visibility};
use bevy_ecs::{prelude::*, resource::IS_RESOURCE};
use bevy_lineage_format::internal::{ComponentType, Fault, Patch, SCENE, Statement};
use bevy_lineage_support::internal::is_engine_owned;
use bevy_mesh::Mesh3d;
use bevy_reflect::TypeRegistry;
use bevy_transform::components::{GlobalTransform, Transform, TransformTreeChanged};

use crate::{
    LoadError,
    compat::is_morph_weights,
    document::{Document, Likeness, Node},
    limits,
    outline::placeable,
};

/// `world` is the scene's, and `game` the app's.
pub(crate) fn import(
    world: &World,
    path: AssetPath<'static>,
    game: &World,
) -> Result<Document, LoadError> {
    let registry = &*game.resource::<AppTypeRegistry>().read();
    let archetypes =
        (world.archetypes().iter()).filter(|archetype| !archetype.contains(IS_RESOURCE));
    let mut roots: Vec<Entity> = archetypes
        .flat_map(|archetype| archetype.entities().iter().map(|entity| entity.id()))
        .filter(|&entity| world.get::<ChildOf>(entity).is_none())
        .collect();
    roots.sort_unstable_by_key(|root| root.index_u32());

    let parts = roots
        .iter()
        .map(|&root| import_node(world, root, registry, 0));
    let mut parts =
        (parts.collect::<Result<Vec<_>, _>>()).map_err(|fault| fault.locate(&path, None))?;
    let mut document = Document {
        path,
        ..Document::default()
    };
    if is_gltf(&document.path) {
        #[cfg(feature = "gltf")]
        for root in &mut parts {
            let (rules, document) = (game.get_resource(), &mut document);
            let mut level = level::Level {
                scene: world,
                registry,
                rules,
                document,
            };
            level
                .visit_parts(root)
                .map_err(|fault| document.locate(fault))?;
        }
        let meshes = document.prefabs.iter_mut().map(|it| &mut it.1);
        let mut unvisited: Vec<&mut Node> = parts.iter_mut().chain(meshes).collect();
        while let Some(node) = unvisited.pop() {
            absorb_only_primitive(world, node);
            node.is_primitive = node
                .imported
                .is_some_and(|entity| world.get::<Mesh3d>(entity).is_some());
            unvisited.extend(&mut node.parts);
        }
    }
    // An instance's own `Transform` replaces that of the root.
    let scene = match roots[..] {
        [root]
            if world
                .get(root)
                .is_none_or(|place: &Transform| *place == Transform::IDENTITY) =>
        {
            parts.remove(0)
        }
        _ => Node {
            parts,
            ..placeable(registry, 0)
        },
    };
    document.add_prefab(SCENE.into(), scene);
    Ok(document)
}

fn is_gltf(path: &AssetPath) -> bool {
    let extension = path.path().extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("gltf") || extension.eq_ignore_ascii_case("glb")
}

/// Handles say nothing, since a glTF numbers its meshes and materials anew with each export.
fn likeness(entity: EntityRef) -> Likeness {
    let place = entity.get::<Transform>().map(|place| {
        [
            format!("at {}", place.translation),
            format!("turned {}", place.rotation),
            format!("scaled {}", place.scale),
        ]
    });
    let children = entity
        .get::<Children>()
        .map(|children| format!("over {}", children.len()));
    Likeness::of(place.into_iter().flatten().chain(children))
}

fn import_node(
    world: &World,
    entity: Entity,
    registry: &TypeRegistry,
    depth: usize,
) -> Result<Node, Fault> {
    if depth > limits::PART_DEPTH {
        return Err(limits::too_deep(0));
    }
    let entity_ref = world
        .get_entity(entity)
        .map_err(|_| Fault::new(0, "The scene lists a child that it does not have."))?;
    let mut node = Node {
        likeness: likeness(entity_ref),
        imported: Some(entity),
        name: (entity_ref.get::<Name>().filter(|name| !name.is_empty()))
            .map(|name| name.as_str().into()),
        ..Node::default()
    };
    let derived = [
        TypeId::of::<Name>(),
        TypeId::of::<ChildOf>(),
        TypeId::of::<GlobalTransform>(),
        TypeId::of::<TransformTreeChanged>(),
    ];
    let ids = entity_ref.archetype().iter_components();
    for info in ids.filter_map(|id| world.components().get_info(id)) {
        if is_engine_owned(info)
            || info
                .type_id()
                .is_none_or(|type_id| derived.contains(&type_id))
        {
            continue;
        }
        let statement = || {
            let registration = registry.get(info.type_id()?)?;
            let component = ComponentType::of(registration, 0)?;
            let value = component.clone_value(component.reflect.reflect(entity_ref)?)?;
            Some(Arc::new(Statement::whole(component, Patch::Value(value))))
        };
        node.components.push(statement().ok_or_else(|| {
            Fault::new(
                0,
                format!(
                    "The scene has a `{}`, which is not registered. Derive `Reflect` for it, add \
                 `#[reflect(Component)]`, and register it with `register_type`.",
                    info.name(),
                ),
            )
        })?);
    }
    for &child in entity_ref.get::<Children>().into_iter().flatten() {
        node.parts
            .push(import_node(world, child, registry, depth + 1)?);
    }
    Ok(node)
}

/// Bevy gives each primitive of a glTF's mesh an entity below the node. If there is just one, the
/// node takes its components, which halves the entities and lets a file recolour the node itself.
fn absorb_only_primitive(world: &World, node: &mut Node) {
    let has = |node: &Node, type_id| {
        (node.components.iter()).any(|stated| stated.component.info.type_id() == type_id)
    };
    // Only a primitive has a mesh.
    let mut primitives = (0..node.parts.len()).filter(|&index| {
        (node.parts[index].imported).is_some_and(|part| world.get::<Mesh3d>(part).is_some())
    });
    let (Some(index), None) = (primitives.next(), primitives.next()) else {
        return;
    };
    let part = &node.parts[index];
    let placement = [
        TypeId::of::<Transform>(),
        TypeId::of::<Visibility>(),
        TypeId::of::<InheritedVisibility>(),
        TypeId::of::<ViewVisibility>(),
    ];
    let is_placement = |stated: &Statement| placement.contains(&stated.component.info.type_id());
    let mut own = part
        .components
        .iter()
        .filter(|stated| !is_placement(stated));
    let is_in_place = part.imported.and_then(|part| world.get(part)) == Some(&Transform::IDENTITY);
    // Morph weights are told apart by their entity, and both may have extras.
    let is_distinct = |stated: &Arc<Statement>| {
        !has(node, stated.component.info.type_id())
            && !is_morph_weights(stated.component.info.type_path_table())
    };
    if is_in_place && part.parts.is_empty() && own.all(is_distinct) {
        let own = node.parts.remove(index).components.into_iter();
        node.components
            .extend(own.filter(|stated| !is_placement(stated)));
    }
}
