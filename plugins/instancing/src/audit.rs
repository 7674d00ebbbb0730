//! Counts the meshes and sprites of a world that Bevy draws one by one.

use bevy_asset::UntypedAssetId;
use bevy_ecs::{entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_model::internal::{Loan, Space};
use bevy_lineage_prefab::{Instanced, internal::Carrier};
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::TableRef;
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_platform::collections::HashMap;
use bevy_sprite::Sprite;

use crate::{
    InstancingProxy,
    batch::fallback::{OWN_LOOK, Reason},
    source::Sources,
};

/// Some entities that have something in common.
#[derive(Clone, Copy)]
pub struct Tally {
    /// The first that was found.
    pub example: Entity,
    /// Their number.
    pub count: usize,
}

fn add<K: Eq + core::hash::Hash>(
    tallies: &mut HashMap<K, Tally>,
    key: K,
    entity: Entity,
    count: usize,
) {
    let first = Tally {
        example: entity,
        count: 0,
    };
    tallies.entry(key).or_insert(first).count += count;
}

/// What Bevy draws of a world.
#[derive(Default)]
pub struct Unbatched {
    /// Entities without `Instanced`: a tally for each mesh with its material, and for each image.
    pub alike: Vec<Tally>,
    /// Instances and swarms that fall back, by the reason in words.
    pub fallbacks: Vec<(&'static str, Tally)>,
}

/// `None` in an app without a renderer.
pub fn find_unbatched(world: &World) -> Option<Unbatched> {
    let sources = Sources::of(world)?;
    let (mut alike, mut fallbacks) = (HashMap::new(), HashMap::new());
    let with_looks = (TableRef::having::<Mesh3d>(world))
        .chain(TableRef::having::<Mesh2d>(world))
        .chain(TableRef::having::<Sprite>(world));
    for entity in enabled(world, with_looks) {
        let Some(look) = own_look(sources, entity) else {
            continue;
        };
        if !entity.contains::<Instanced>() {
            add(&mut alike, look, entity.id(), 1);
        } else if !entity.contains::<Loan>() {
            add(&mut fallbacks, OWN_LOOK, entity.id(), 1);
        }
    }

    let mut known = HashMap::<u32, Vec<Reason>>::new();
    let mut add_content = |content: Content, entity, count| {
        for reason in known
            .entry(content.0)
            .or_insert_with(|| reasons(sources, content))
        {
            add(&mut fallbacks, reason.explain(), entity, count);
        }
    };
    let may_fall_back = TableRef::having::<Instanced>(world)
        .filter(|table| table.column::<Loan>().is_some() || table.column::<Carrier>().is_some());
    for entity in enabled(world, may_fall_back).map(|entity| entity.id()) {
        if let Some(content) = sources.members.content_of(entity) {
            add_content(content, entity, 1);
        }
    }
    for swarm in &sources.swarms.all {
        let members = swarm.id.read(world).map_or(0, |it| it.transforms.len());
        add_content(Content::of_model(swarm.model), swarm.id.entity, members);
    }
    Some(Unbatched {
        alike: alike.into_values().collect(),
        fallbacks: fallbacks.into_iter().collect(),
    })
}

/// The entities of some tables, without prefabs, disabled entities and our proxies.
fn enabled<'w>(
    world: &'w World,
    tables: impl Iterator<Item = TableRef<'w>>,
) -> impl Iterator<Item = EntityRef<'w>> {
    let entities = tables.flat_map(TableRef::entities);
    entities
        .map(|&entity| world.entity(entity))
        .filter(|entity| {
            let mut disabling = world.resource::<DefaultQueryFilters>().disabling_ids();
            !disabling.any(|id| entity.contains_id(id)) && !entity.contains::<InstancingProxy>()
        })
}

/// The image of a sprite, or a mesh and its material.
fn own_look(sources: &Sources, entity: EntityRef) -> Option<[UntypedAssetId; 2]> {
    if let Some(sprite) = entity.get::<Sprite>() {
        return Some([sprite.image.id().untyped(); 2]);
    }
    let (material, space) = sources.resolver.own_materials(entity).next()?;
    let mesh = match space {
        Space::Flat => entity.get::<Mesh2d>()?.id(),
        Space::Solid => entity.get::<Mesh3d>()?.id(),
    };
    Some([mesh.untyped(), material.asset])
}

/// Why the meshes of some content fall back, each reason once.
fn reasons(sources: &Sources, content: Content) -> Vec<Reason> {
    let mut groups = (content.model()).map_or(Vec::new(), |it| sources.models.groups_of(it));
    // A carrier's own mesh is no leaf of its model while it falls back.
    groups.extend(sources.models.own_group_of(content));
    // The audit has a heading of its own for what is asked for.
    let applies = |reason: &Reason| {
        *reason != Reason::Asked
            && (groups.iter()).any(|&group| sources.groups.fallback(group) == Some(*reason))
    };
    Reason::ALL.into_iter().filter(applies).collect()
}
