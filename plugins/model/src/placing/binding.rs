//! Has the joints of attached clothes follow their wearer's bones, where both are entities.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::{ancestors, name_of, subtree};
use bevy_lineage_prefab::{
    Prefab, PrefabEntityExt,
    internal::{Carrier, base_of, is_folded, is_part, overriding::is_preview},
};
use bevy_lineage_support::internal::TableRef;
use bevy_math::Affine3A;
use bevy_mesh::skinning::SkinnedMesh;
use bevy_platform::collections::HashMap;
use bevy_transform::components::GlobalTransform;

use super::{Agenda, Binding, placed_tables, propagate};
use crate::{edits::PrefabEdits, facts::Facts, overrides::Attached, rig::best_fit};

#[derive(Default)]
pub(super) struct Bindings(PrefabEdits);

impl Bindings {
    pub(super) fn follow(&mut self, world: &mut World, seats: &EntityHashMap<Affine3A>) {
        let mut stale = core::mem::take(&mut world.resource_mut::<Agenda>().attached);
        if self.0.skip(world) {
            stale.extend(TableRef::having::<Attached>(world).flat_map(TableRef::entities));
        }
        let is_gone = |&it: &Entity| !world.entities().contains_spawned(it);
        for table in placed_tables::<Binding>(world) {
            let all = table
                .entities()
                .iter()
                .zip(table.column::<Binding>().unwrap_or_default());
            stale.extend(
                all.filter(|it| it.1.0.as_flattened().iter().any(is_gone))
                    .map(|it| it.0),
            );
        }
        stale.into_iter().for_each(|it| _ = bind(world, it));

        let bound: Vec<Entity> = placed_tables::<Binding>(world)
            .flat_map(TableRef::entities)
            .copied()
            .collect();
        let (mut places, mut unvisited) = (EntityHashMap::new(), Vec::new());
        let place_of = |world: &World, it| Some(world.get::<GlobalTransform>(it)?.affine());
        for attachment in bound {
            places.clear();
            let pairs = world
                .get::<Binding>(attachment)
                .into_iter()
                .flat_map(|it| &it.0);
            places.extend(pairs.filter_map(|&[joint, bone]| Some((joint, place_of(world, bone)?))));
            let above = ancestors(world, attachment)
                .next()
                .and_then(|it| place_of(world, it));
            unvisited.extend(above.map(|it| (attachment, it)));
            propagate(world, &mut unvisited, seats, |it| places.get(&it).copied());
        }
    }
}

/// The entities above an attachment, as far as they belong to one instance.
fn wearers(world: &World, attachment: Entity) -> Vec<Entity> {
    let mut is_within = true;
    (ancestors(world, attachment)
        .take_while(|&it| core::mem::replace(&mut is_within, is_part(world, it))))
    .collect()
}

fn unfold_if_folded(world: &mut World, entity: Entity) {
    let base = base_of(world, entity).filter(|_| world.get::<Carrier>(entity).is_some());
    if base.is_some_and(|it| is_folded(world, it) && !is_preview(world, it)) {
        world.entity_mut(entity).unfold();
    }
}

fn bind(world: &mut World, attachment: Entity) -> Option<()> {
    let base = base_of(world, attachment).filter(|_| world.get::<Prefab>(attachment).is_none())?;
    Facts::of(world, base).has_skin.then_some(())?;
    // Only entities can follow each other, so both need theirs.
    let wearer = wearers(world, attachment).into_iter().find(|&it| {
        world.get::<Carrier>(it).is_some()
            && base_of(world, it).is_some_and(|it| is_folded(world, it))
    });
    wearer
        .into_iter()
        .chain([attachment])
        .for_each(|it| unfold_if_folded(world, it));

    let own = subtree(world, attachment, |_| true);
    let skins = own.iter().filter_map(|&it| world.get::<SkinnedMesh>(it));
    let mut joints: Vec<Entity> = skins.flat_map(|it| it.joints.iter().copied()).collect();
    joints.sort_unstable();
    joints.dedup();
    let scopes = wearers(world, attachment).into_iter().map(|top| {
        let is_wearers = |it| it == top || world.get::<Attached>(it).is_none();
        let bones = subtree(world, top, is_wearers)
            .into_iter()
            .rev()
            .filter(|&it| is_wearers(it));
        let by_name: HashMap<&str, Entity> = bones.map(|it| (name_of(world, it), it)).collect();
        let pair =
            |&joint: &Entity| Some([joint, *by_name.get(world.get::<Name>(joint)?.as_str())?]);
        Vec::from_iter(joints.iter().filter_map(pair))
    });
    let pairs = best_fit(scopes, joints.len());
    let mut attachment = world.get_entity_mut(attachment).ok()?;
    match pairs {
        Some(pairs) => attachment.insert(Binding(pairs)),
        None => attachment.remove::<Binding>(),
    };
    Some(())
}
