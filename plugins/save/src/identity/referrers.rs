//! Which components name which entities.

use alloc::collections::BTreeSet;

use bevy_ecs::{
    change_detection::{CheckChangeTicks, Tick},
    component::ComponentId,
    prelude::*,
    relationship::RelationshipAccessor,
};
use bevy_lineage_asset::internal::is_outlined;
use bevy_lineage_format::internal::is_always_derived;
use bevy_lineage_prefab::internal::{
    overriding::type_data,
    saving::{clone_reflected, insert_values},
};
use bevy_lineage_support::internal::{
    ChangeWindow, for_each_changed, is_engine_owned, is_relationship, members_of,
};
use bevy_reflect::TypeRegistry;

use super::values::{EntityTypes, replace_entity};

#[derive(Resource, Default)]
pub(crate) struct Referrers {
    types: EntityTypes,
    /// By component: how to read it, if it can name an entity. `None` until it has been met.
    readers: Vec<Option<Option<ReflectComponent>>>,
    /// A target, an entity that has named it at some time, and the component. Relationships are
    /// left out, since their targets list them.
    links: BTreeSet<(Entity, Entity, usize)>,
    /// Up to when `links` is complete.
    seen: Option<Tick>,
    /// How many links there were when none was outdated.
    count: usize,
}

pub(crate) fn check_ticks(check: On<CheckChangeTicks>, referrers: Option<ResMut<Referrers>>) {
    if let Some(seen) = referrers.and_then(|it| it.into_inner().seen.as_mut()) {
        seen.check_tick(*check);
    }
}

impl Referrers {
    fn can_name(&mut self, world: &World, registry: &TypeRegistry, id: ComponentId) -> bool {
        self.readers
            .resize(self.readers.len().max(id.index() + 1), None);
        let reader = self.readers[id.index()].get_or_insert_with(|| {
            let info = world.components().get_info(id)?;
            let type_ = registry.get(info.type_id()?)?;
            let is_games = !is_outlined(info)
                && (is_relationship(info) || !is_engine_owned(info))
                && !is_always_derived(type_.type_info().type_path());
            let can_name = is_games && self.types.contains(registry, type_.type_id());
            type_.data().filter(|_| can_name).cloned()
        });
        reader.is_some()
    }

    fn collect(
        &mut self,
        (world, registry): (&World, &TypeRegistry),
        (holder, id): (Entity, ComponentId),
        found: &mut Vec<Entity>,
    ) {
        if self.can_name(world, registry, id)
            && let Some(Some(reader)) = &self.readers[id.index()]
            && let Some(value) = (world.get_entity(holder).ok()).and_then(|it| reader.reflect(it))
        {
            self.types
                .collect(registry, value.as_partial_reflect(), found);
        }
    }

    fn with<T>(world: &mut World, work: impl FnOnce(&mut Self, (&World, &TypeRegistry)) -> T) -> T {
        let mut all = core::mem::take(&mut *world.get_resource_or_init::<Self>());
        let outcome = work(
            &mut all,
            (world, &world.resource::<AppTypeRegistry>().read()),
        );
        *world.resource_mut() = all;
        outcome
    }

    /// For each archetype: whether its entities may name any other.
    #[cfg(feature = "regions")]
    pub(crate) fn by_archetype(world: &mut World) -> Vec<bool> {
        Self::with(world, |all, (world, registry)| {
            let can_name = |it: &bevy_ecs::archetype::Archetype| {
                !it.is_empty()
                    && it
                        .iter_components()
                        .any(|id| all.can_name(world, registry, id))
            };
            world.archetypes().iter().map(can_name).collect()
        })
    }

    /// Each of `holders` with each entity that it names.
    pub(crate) fn targets_of(world: &mut World, holders: &[Entity]) -> Vec<[Entity; 2]> {
        Self::with(world, |all, source| {
            let (mut pairs, mut found) = (Vec::new(), Vec::new());
            for holder in holders
                .iter()
                .filter_map(|&it| source.0.get_entity(it).ok())
            {
                for id in holder.archetype().iter_components() {
                    all.collect(source, (holder.id(), id), &mut found);
                }
                pairs.extend(found.drain(..).map(|target| [holder.id(), target]));
            }
            pairs
        })
    }

    /// Takes note of the references that have been written since the last call.
    pub(crate) fn refresh(world: &mut World) {
        let now = world.increment_change_tick();
        Self::with(world, |all, source @ (world, registry)| {
            let is_anew = all.seen.is_none() || all.links.len() > 2 * all.count + 1024;
            let window = (all.seen.replace(now).filter(|_| !is_anew))
                .map(|seen| ChangeWindow::new(seen, now));
            if is_anew {
                all.links.clear();
            }
            let mut found = Vec::new();
            for archetype in world.archetypes().iter().filter(|it| !it.is_empty()) {
                for id in archetype.iter_components() {
                    if all.can_name(world, registry, id)
                        && !world.components().get_info(id).is_some_and(is_relationship)
                    {
                        for_each_changed(world, archetype, id, window, |holder| {
                            all.collect(source, (holder, id), &mut found);
                            (all.links).extend(found.drain(..).map(|it| (it, holder, id.index())));
                        });
                    }
                }
            }
            if is_anew {
                all.count = all.links.len();
            }
        });
    }

    /// The components that name `target`, of those known at the last [`Self::refresh`]. The members
    /// of a relationship come in their order.
    pub(crate) fn of(world: &mut World, target: Entity) -> Vec<(Entity, ComponentId)> {
        Self::with(world, |all, source| {
            let first = (target, Entity::from_bits(1), 0);
            let links = all.links.range(first..).take_while(|it| it.0 == target);
            let mut holders = Vec::from_iter(links.map(|it| (it.1, ComponentId::new(it.2))));
            holders.retain(|&holder| {
                let mut found = Vec::new();
                all.collect(source, holder, &mut found);
                found.contains(&target)
            });
            let members = relationships_to(source.0, target).into_iter();
            let members = members.filter(|it| all.can_name(source.0, source.1, it.id));
            holders.extend(members.map(|it| (it.member, it.id)));
            holders
        })
    }
}

/// One entity's relationship to another.
pub(crate) struct Membership {
    pub(crate) member: Entity,
    pub(crate) id: ComponentId,
    /// Whether the member is despawned with its target.
    pub(crate) is_linked: bool,
}

/// All but `ChildOf`.
pub(crate) fn relationships_to(world: &World, target: Entity) -> Vec<Membership> {
    let (mut all, found) = (Vec::new(), world.get_entity(target));
    for list in found.iter().flat_map(|it| it.archetype().iter_components()) {
        let info = world.components().get_info(list);
        if let Some(&RelationshipAccessor::RelationshipTarget {
            relationship: id,
            linked_spawn: is_linked,
            ..
        }) = info.and_then(|it| it.relationship_accessor())
            && !world.components().get_info(id).is_none_or(is_outlined)
        {
            let members = members_of(world, target, list).into_iter().flatten();
            all.extend(members.map(|member| Membership {
                member,
                id,
                is_linked,
            }));
        }
    }
    all
}

/// Makes all that names `old` name `new`.
pub(crate) fn retarget(world: &mut World, old: Entity, new: Entity) {
    let registry = world.resource::<AppTypeRegistry>().clone();
    for (holder, id) in Referrers::of(world, old) {
        if !world
            .components()
            .get_info(id)
            .is_some_and(|it| it.mutable())
        {
            if let Some(mut value) = clone_reflected(world, id, holder) {
                replace_entity(&registry, value.as_partial_reflect_mut(), old, new);
                insert_values(world, holder, vec![(id, value)]);
            }
        } else if let Some(reflect) = type_data::<ReflectComponent>(world, id)
            && let Ok(holder) = world.get_entity_mut(holder)
            && let Some(mut value) = reflect.reflect_mut(holder)
        {
            replace_entity(&registry, value.as_partial_reflect_mut(), old, new);
        }
    }
    world.flush();
}
