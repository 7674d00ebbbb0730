//! Takes each move of a part to the entities that it concerns, where an instance has several.
//!
//! An instance that is one entity needs none of this. In another, a head may be folded into the
//! entity of the chest, which shows the helmet, while the root shows the skin that has the face. So
//! both must hear of an offset for the head, and the root of what the game writes to the chest.

use bevy_ecs::{
    component::Mutable,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::internal::{ancestors, children};
use bevy_lineage_prefab::{
    InstanceRoot, IsA,
    internal::{
        Blend, Carrier, base_of, is_part, marked_base, origin_of,
        overriding::{keep_part, origin_in_place},
    },
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef};
use bevy_math::Affine3A;
use bevy_transform::components::Transform;

use super::{Agenda, Complaints, placed_tables};
use crate::{
    edits::PrefabEdits,
    facts::Facts,
    finding::Reader,
    offsets::PartOffsets,
    overrides::Overrides,
    pose::{BendKind, ClipPose, HandedBend, HandedBends},
};

/// On a part that is an entity: what some `PartOffsets` above it has for it.
#[derive(Component, PartialEq)]
#[component(clone_behavior = Ignore, on_remove = super::note_freed)]
pub(crate) struct Offset {
    pub(super) matrix: Affine3A,
}

/// A copy of `PartOffsets`, for the systems that write those and also ask where a part is.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(crate) struct LastOffsets(pub(crate) PartOffsets);

#[derive(Default)]
pub(super) struct Bends {
    edits: PrefabEdits,
    /// The origins of the joints of all prefabs' skins, and of the parts above those.
    joints: EntityHashSet,
    /// The joints that stay entities, and are not where their clip or their prefab puts them.
    written: EntityHashSet,
    /// For each entity that has been given something, the top entity that it came through.
    givers: EntityHashMap<Entity>,
    has_copied_offsets: bool,
}

/// The tables of the parts of folded instances that are entities.
fn staying_tables(world: &World) -> impl Iterator<Item = TableRef<'_>> {
    placed_tables::<Carrier>(world).filter(|it| it.column::<InstanceRoot>().is_none())
}

pub(super) fn may_have_staying_joints(world: &World) -> bool {
    cfg_select! {
        feature = "looks" => {
            TableRef::having::<bevy_mesh::skinning::SkinnedMesh>(world).next().is_some()
                && staying_tables(world).next().is_some()
        }
        _ => {
            _ = world;
            false
        }
    }
}

impl Bends {
    pub(super) fn follow(&mut self, world: &mut World, complaints: &mut Complaints) {
        let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
        let is_edited = self.edits.skip(world);
        let mut changed = core::mem::take(&mut world.resource_mut::<Agenda>().bent);
        for &entity in &changed {
            if let Ok(mut entity) = world.get_entity_mut(entity)
                && !entity.contains::<PartOffsets>()
            {
                entity.remove::<LastOffsets>();
            }
        }
        #[cfg(feature = "looks")]
        if is_edited {
            self.joints = crate::rig::all_joints(world);
        }
        self.find_written_joints(world, (!is_edited).then_some(window), &mut changed);
        self.find_offsets(
            world,
            (!is_edited).then_some(window),
            &mut changed,
            complaints,
        );
        // A part that has been moved, folded or unfolded has its bends from elsewhere now.
        let watched = [world.component_id::<ChildOf>(), world.component_id::<IsA>()];
        let has_changed = |entity: Entity| {
            world.get_entity(entity).ok().is_none_or(|found| {
                let mut ticks = watched.iter().map(|&id| found.get_change_ticks_by_id(id?));
                ticks.any(|it| it.is_none_or(|it| window.contains(it.changed)))
            })
        };
        self.givers.retain(|&entity, &mut top| {
            let line = core::iter::once(entity).chain(ancestors(world, entity));
            if line.take_while(|&it| it != top).any(has_changed) {
                changed.extend([entity, top]);
            }
            world.entities().contains_spawned(entity)
        });
        self.written
            .retain(|&it| world.entities().contains_spawned(it));
        let mut tops: Vec<Entity> = changed.into_iter().map(|it| top_of(world, it)).collect();
        tops.sort_unstable();
        tops.dedup();
        for top in tops {
            self.hand_out(world, top);
        }
    }

    /// Without a window it looks at all.
    fn find_written_joints(
        &mut self,
        world: &World,
        window: Option<ChangeWindow>,
        changed: &mut Vec<Entity>,
    ) {
        let id = world.component_id::<Transform>();
        for table in staying_tables(world).filter(|_| !self.joints.is_empty()) {
            let Some((ticks, places)) = id
                .and_then(|id| table.changed_ticks(id))
                .zip(table.column::<Transform>())
            else {
                continue;
            };
            let is_joint = |base| self.joints.contains(&origin_of(world, base));
            if marked_base(world, table).is_some_and(|it| !is_joint(it)) {
                continue;
            }
            let posed = table.column::<ClipPose>();
            let mut look = |row: usize| {
                let entity = table.entities()[row];
                let base = || base_of(world, entity);
                let expected = posed
                    .map(|it| it[row].0)
                    .or_else(|| world.get(base()?).copied());
                if expected != Some(places[row]) && base().is_some_and(is_joint) {
                    self.written.insert(entity);
                    changed.push(entity);
                } else if !self.written.is_empty() && self.written.remove(&entity) {
                    changed.push(entity);
                }
            };
            match window {
                Some(window) => window.for_each(ticks, look),
                None => (0..ticks.len()).for_each(&mut look),
            }
        }
    }

    /// Checks the paths of the offsets that have changed, and adds those that reach another entity.
    fn find_offsets(
        &mut self,
        world: &mut World,
        window: Option<ChangeWindow>,
        changed: &mut Vec<Entity>,
        complaints: &mut Complaints,
    ) {
        let copies = world.resource::<Agenda>().copies_offsets;
        let window =
            window.filter(|_| core::mem::replace(&mut self.has_copied_offsets, copies) == copies);
        let watched = [
            world.component_id::<PartOffsets>(),
            world.component_id::<Carrier>(),
            // Each sync renews the tick of one of these.
            world.component_id::<IsA>(),
            world.component_id::<Blend>(),
        ];
        let (mut copied, mut checked) = (Vec::new(), None);
        for table in placed_tables::<PartOffsets>(world) {
            let (all, carriers) = (
                table.column::<PartOffsets>().unwrap_or_default(),
                table.column::<Carrier>(),
            );
            let is_root = table.column::<InstanceRoot>().is_some();
            let look = |row: usize| {
                let (entity, offsets) = (table.entities()[row], &all[row]);
                let Some(base) = base_of(world, entity) else {
                    return;
                };
                // Neighbours are mostly alike.
                let is_like = |&(other, old, _): &(Entity, &PartOffsets, bool)| {
                    other == base
                        && old
                            .entries()
                            .map(|it| it.0)
                            .eq(offsets.entries().map(|it| it.0))
                };
                let (.., is_small) =
                    *checked.insert(checked.filter(is_like).unwrap_or_else(|| {
                        for (path, _) in offsets.iter().filter(|it| {
                            world.trail(base, it.0).is_none_or(|it| it.nodes.is_empty())
                        }) {
                            complaints.note(
                                world,
                                "An offset in the `PartOffsets` of",
                                entity,
                                path,
                            );
                        }
                        (base, offsets, Facts::of(world, base).is_small)
                    }));
                if !(is_root && is_small && carriers.is_some_and(|it| it[row].carries_all())) {
                    changed.push(entity);
                }
                copied.extend(copies.then_some(entity));
            };
            let columns = watched.map(|id| table.changed_ticks(id?));
            match window {
                Some(window) => {
                    let mut look = look;
                    columns
                        .into_iter()
                        .flatten()
                        .for_each(|ticks| window.for_each(ticks, &mut look));
                }
                None => (0..all.len()).for_each(look),
            }
        }
        for entity in copied {
            let mut entity = world.entity_mut(entity);
            let offsets = entity.get::<PartOffsets>().cloned().unwrap_or_default();
            match entity.get_mut::<LastOffsets>() {
                Some(mut last) => last.0 = offsets,
                None => _ = entity.insert(LastOffsets(offsets)),
            }
        }
    }

    /// Gives each entity at and below `top` the bends that others have for it.
    fn hand_out(&mut self, world: &mut World, top: Entity) {
        // Each with the origins that lead to it.
        let mut all = Vec::from_iter(world.get_entity(top).is_ok().then_some((top, Vec::new())));
        let (mut bends, mut next) = (Vec::<(Entity, HandedBend)>::new(), 0);
        while let Some((entity, above)) = all.get(next).cloned() {
            next += 1;
            let mut add = |below: &[Entity], kind, transform| {
                let origins = [&above[..], below].concat();
                bends.push((
                    entity,
                    HandedBend {
                        origins,
                        kind,
                        transform,
                    },
                ));
            };
            if let Some(&place) = world.get(entity).filter(|_| self.written.contains(&entity)) {
                add(&[], BendKind::Whole, place);
            }
            for entry in Overrides::of(world, entity) {
                if let Some((key, &place)) = entry.part().zip(entry.get()) {
                    add(key.origins(), BendKind::Rest, place);
                }
            }
            let offsets = world
                .get::<PartOffsets>(entity)
                .into_iter()
                .flat_map(PartOffsets::iter);
            for (path, offset) in offsets {
                let trail = base_of(world, entity).and_then(|base| world.trail(base, path));
                if let Some(trail) = trail.filter(|it| !it.nodes.is_empty()) {
                    add(&trail.origins, BendKind::Offset, offset);
                }
            }
            for &child in children(world, entity) {
                all.extend(
                    origin_in_place(world, child).map(|it| (child, [&above[..], &[it]].concat())),
                );
            }
        }
        bends.sort_by_key(|it| it.1.kind);
        let mut unreachable = Vec::new();
        for (entity, above) in all {
            let below = bends
                .iter()
                .filter_map(|(from, it)| Some((*from, it.origins.strip_prefix(&above[..])?, it)));
            let offsets = below
                .clone()
                .filter(|it| it.1.is_empty() && it.2.kind == BendKind::Offset);
            let matrix = offsets
                .map(|it| it.2.transform.compute_affine())
                .reduce(|a, b| a * b);
            let mut handed = Vec::new();
            if let Some((base, carrier)) = world.carrier(entity) {
                let facts = Facts::of(world, base);
                for (from, origins, bend) in below.filter(|it| !it.1.is_empty()) {
                    let is_carried = carrier.carries(origins[0]);
                    if !facts.is_small {
                        let needs_entity = is_carried && bend.kind == BendKind::Offset;
                        unreachable.extend(needs_entity.then(|| (entity, origins.to_vec())));
                    } else if from != entity && (is_carried || facts.has_skin) {
                        handed.push(HandedBend {
                            origins: origins.to_vec(),
                            ..*bend
                        });
                    }
                }
            }
            if matrix.is_some() || !handed.is_empty() {
                self.givers.insert(entity, top);
            } else if self.givers.remove(&entity).is_none() {
                continue;
            }
            let mut entity = world.entity_mut(entity);
            write(&mut entity, matrix.map(|matrix| Offset { matrix }));
            write(
                &mut entity,
                (!handed.is_empty()).then_some(HandedBends(handed)),
            );
        }
        // A prefab that is too large to be listed cannot be posed, so such a part gets an entity.
        unreachable.retain(|(carrier, origins)| keep_part(world, *carrier, origins).is_some());
        if !unreachable.is_empty() {
            self.hand_out(world, top);
        }
    }
}

fn write<T: Component<Mutability = Mutable> + PartialEq>(
    entity: &mut EntityWorldMut,
    value: Option<T>,
) {
    match (entity.get_mut::<T>(), value) {
        (Some(mut old), Some(new)) => _ = old.set_if_neq(new),
        (None, Some(new)) => _ = entity.insert(new),
        (Some(_), None) => _ = entity.remove::<T>(),
        (None, None) => {}
    }
}

/// The highest entity that may have a bend for one, or need one from it.
fn top_of(world: &World, entity: Entity) -> Entity {
    let mut below = entity;
    let line = ancestors(world, entity).take_while(|&above| {
        let part = core::mem::replace(&mut below, above);
        is_part(world, part) && origin_in_place(world, part).is_some()
    });
    let takes_part = |&it: &Entity| {
        world.get::<PartOffsets>(it).is_some()
            || world.get::<HandedBends>(it).is_some()
            || world.carrier(it).is_some_and(|(base, _)| {
                let facts = Facts::of(world, base);
                facts.is_small && facts.has_skin
            })
    };
    line.filter(takes_part).last().unwrap_or(entity)
}
