//! Gives an entity that has been spawned the rest of its differences.

use core::any::TypeId;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    entity_disabling::Disabled,
    prelude::*,
};
use bevy_lineage_asset::internal::pin;
use bevy_lineage_format::internal::{Link, Statement};
use bevy_lineage_prefab::internal::nearby::SettingUp;
use bevy_lineage_prefab::{
    Instanced, PrefabEntityExt, Unfolded,
    internal::saving::{give_directive, make_instanced},
};

use super::{Loading, overrides::is_attachment, postponed::Late};
use crate::{
    document::{Changes, List, OtherChanges, Removal},
    identity::Identities,
};

/// An entity that gets changes.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) entity: Entity,
    /// The root of its entry, from which paths start.
    pub(super) root: Entity,
}

pub(super) fn remove(world: &mut World, entity: Entity, removals: &[Removal]) -> Option<()> {
    for (directive, component) in removals {
        let id = component.reflect.register_component(world);
        if let Some(id) = directive.map_or(Some(id), |it| it.component(world, id)) {
            world.get_entity_mut(entity).ok()?.remove_by_id(id);
        }
    }
    Some(())
}

impl Loading<'_> {
    /// An observer may despawn the entity at any time. It is added to `enabled` if it is to go
    /// without `Disabled`. `spawned_with` are the statements that it has got already.
    pub(super) fn change(
        &mut self,
        world: &mut World,
        target: Target,
        (changes, spawned_with): (Changes, &[(List, Statement)]),
        enabled: &mut EntityHashSet,
    ) -> Option<()> {
        let (
            Changes {
                components,
                mut other,
            },
            entity,
        ) = (changes, target.entity);
        match other.as_mut().and_then(|it| it.name.take()) {
            Some(None) => _ = world.get_entity_mut(entity).ok()?.remove::<Name>(),
            Some(Some(name)) => _ = world.get_entity_mut(entity).ok()?.insert(Name::new(name)),
            None => {}
        }
        if let Some(other) = &other {
            if let Some((id, given)) = other.identity.zip(self.identities.as_mut()) {
                Identities::give(world, entity, id);
                given.push(id);
            }
            self.change_every_part(world, target, other);
        }
        let mut attachment = None;
        let (mut due, without) = (Vec::new(), other.as_ref().map_or(&[][..], |it| &it.without));
        for (list, statement) in components {
            let type_id = statement.component.info.type_id();
            let is_ahead = |link: &Link| matches!(link, Link::Instance(id, _) if self.game.by_id[id] >= self.spawned.len());
            let rank = (other.iter().flat_map(|it| &it.ranks))
                .find(|it| it.0 == type_id)
                .map(|it| it.1);
            // Giving a folded part an entity syncs the instance, which undoes such a value.
            let may_be_handed_anew =
                list == List::Inherited && statement.links.iter().any(Link::is_entity);
            if type_id == TypeId::of::<Unfolded>() {
                world.get_entity_mut(entity).ok()?.unfold();
            } else if type_id == TypeId::of::<Instanced>() {
                make_instanced(world, entity);
            } else if is_attachment(&statement) {
                attachment = Some(statement);
            } else if rank.is_some() || may_be_handed_anew || statement.links.iter().any(is_ahead) {
                // The component may bring a requirement back that the entity has been rid of.
                self.postponed.add(
                    world,
                    target,
                    rank,
                    Late::Component(list, statement, without.to_vec()),
                );
            } else {
                due.push((list, statement));
            }
        }
        self.insert(world, target, &due);
        self.restate(world, target, &due);
        self.restate(world, target, spawned_with);
        if without.iter().any(|(_, it)| it.info.is::<Disabled>()) {
            enabled.insert(entity);
        }
        if let Some(other) = other {
            self.change_other(world, target, *other);
        }
        self.attach(world, target, &attachment?);
        Some(())
    }

    fn change_other(
        &mut self,
        world: &mut World,
        target: Target,
        other: OtherChanges,
    ) -> Option<()> {
        let entity = target.entity;
        for (directive, subject) in other.directives {
            let subject = subject.reflect.register_component(world);
            give_directive(world, entity, directive, subject);
        }
        let without = other
            .without
            .iter()
            .map(|(_, it)| it.reflect.register_component(world));
        let without = Vec::from_iter(without);
        SettingUp::note_meant(world, entity, &without);
        remove(world, entity, &other.without)?;
        if !other.order.is_empty() {
            let parts = other
                .order
                .iter()
                .filter_map(|path| self.follow(world, entity, path));
            let places: EntityHashMap<usize> = parts.zip(0..).collect();
            if let Some(mut children) = world.get_mut::<Children>(entity) {
                children.sort_by_key(|child| places.get(child).copied().unwrap_or(usize::MAX));
            }
        }
        for swarm in other.swarms {
            let prefab = *self.finder.prefabs[swarm.prefab].as_ref().ok()?;
            pin(world, prefab);
            (swarm.kind.insert)(&mut world.get_entity_mut(entity).ok()?, prefab);
            self.postponed
                .add(world, target, None, Late::Members(swarm));
        }
        Some(())
    }
}
