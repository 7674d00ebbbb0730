//! What Bevy has spawned for a `WorldAssetRoot`.
//!
//! A load brings the root back, and Bevy spawns the scene again. So the scene's entities are left
//! out of the save, which is right only while they are as the asset has them.

use bevy_asset::Assets;
use bevy_ecs::{
    entity::EntityHashSet, entity_disabling::Disabled, prelude::*, resource::IS_RESOURCE,
    world::DeferredWorld,
};
use bevy_lineage_asset::{SaveError, internal::unsupported};
use bevy_lineage_format::internal::{Origin, Refusal};
use bevy_lineage_hierarchy::internal::children;
use bevy_lineage_prefab::internal::is_derived;
use bevy_world_serialization::{WorldAsset, WorldAssetRoot, WorldInstance, WorldInstanceSpawner};

use super::{GameWriter, survey::Item};

const REMEDY: &str = "Bevy spawns the scene of a `WorldAssetRoot` anew after a load, so that would be \
    lost. With a `PrefabSource` in its place, such changes are saved.";

/// Bevy spawns a scene when its root has changed, and misses that on a root that is loaded disabled.
pub(crate) fn spawn_scene_when_enabled(event: On<Remove, Disabled>, mut world: DeferredWorld) {
    if world.get::<WorldInstance>(event.entity).is_none()
        && let Some(mut root) = world.get_mut::<WorldAssetRoot>(event.entity)
    {
        root.set_changed();
    }
}

/// The entities of a scene that has been spawned.
pub(super) struct Scene(EntityHashSet);

impl Scene {
    pub(super) fn of(world: &World, root: EntityRef) -> Option<Box<Self>> {
        let (instance, spawner) = (
            root.get::<WorldInstance>()?,
            world.get_resource::<WorldInstanceSpawner>()?,
        );
        (root.contains::<WorldAssetRoot>() && spawner.instance_is_ready(**instance))
            .then(|| Box::new(Self(spawner.iter_instance_entities(**instance).collect())))
    }

    pub(super) fn has(&self, entity: Entity) -> bool {
        self.0.contains(&entity)
    }
}

impl<'w> GameWriter<'_, 'w> {
    pub(super) fn check_scene(&mut self, root: EntityRef, scene: &Scene) -> Result<(), SaveError> {
        let world = self.world;
        let refuse = |entity, what: &str| unsupported(world, entity, format!("{what}. {REMEDY}"));
        let asset = (root.get::<WorldAssetRoot>())
            .and_then(|it| world.get_resource::<Assets<WorldAsset>>()?.get(&it.0));
        // It has been given another scene, which is about to replace this one.
        let Some(WorldAsset { world: original }) = asset else {
            return Ok(());
        };
        let mut tops = Vec::from_iter(
            original
                .iter_entities()
                .filter(|it| !it.contains::<ChildOf>() && !it.contains_id(IS_RESOURCE))
                .map(|it| it.id()),
        );
        let mut spawned = Vec::from_iter(
            children(world, root.id())
                .iter()
                .copied()
                .filter(|&it| scene.has(it)),
        );
        // Bevy attaches several tops in no particular order.
        tops.sort_by_key(|&it| original.get::<Name>(it));
        spawned.sort_by_key(|&it| world.get::<Name>(it));
        let mut unvisited = vec![(root.id(), spawned, tops)];
        while let Some((parent, spawned, originals)) = unvisited.pop() {
            if spawned.len() != originals.len()
                || !spawned
                    .iter()
                    .all(|&it| scene.has(it) && world.entities().contains_spawned(it))
            {
                return Err(refuse(parent, "it has gained or lost a child"));
            }
            for (entity, source) in spawned.into_iter().zip(originals) {
                let difference =
                    self.difference(world.entity(entity), original, original.entity(source));
                difference.map_err(|what| refuse(entity, &what))?;
                unvisited.push((
                    entity,
                    children(world, entity).to_vec(),
                    children(original, source).to_vec(),
                ));
            }
        }
        Ok(())
    }

    fn difference(
        &mut self,
        entity: EntityRef<'w>,
        original: &World,
        source: EntityRef,
    ) -> Result<(), Refusal> {
        if entity.get::<Name>() != source.get() {
            return Err("its name or its place has changed".to_owned());
        }
        let plan = self.plan_for(&Item::plain(entity));
        for column in plan
            .columns
            .iter()
            .filter(|it| !is_derived(self.world, entity.id(), it.id))
        {
            let type_ = column
                .type_
                .as_ref()
                .map_err(|reason| format!("it has been given a component: {reason}"))?;
            let (own, old) = (type_.reflect.reflect(entity), type_.reflect.reflect(source));
            let old = old.or(type_.default.as_deref().filter(|_| column.is_required));
            let is_derived = |own| matches!(column.origin, Origin::DerivedIf(is_derived) if is_derived(entity, own));
            if own.is_some_and(|own| {
                !is_derived(own)
                    && old.is_none_or(|old| !self.values.is_same(type_, [own, old], None))
            }) {
                return Err(format!("its `{}` has been changed or added", type_.name));
            }
        }
        let infos = source
            .archetype()
            .iter_components()
            .filter_map(|id| original.components().get_info(id));
        let mut lost = infos.filter(|info| {
            !self.is_never_stated(info)
                && !info.type_id().is_some_and(|it| entity.contains_type_id(it))
        });
        lost.next().map_or(Ok(()), |info| {
            Err(format!("it has lost its `{}`", info.name().shortname()))
        })
    }
}
