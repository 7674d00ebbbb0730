//! The prefab methods on Bevy's types.

use bevy_ecs::{
    bundle::NoBundleEffect, component::ComponentId, prelude::*, system::IntoObserverSystem,
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{despawn_trees, subtree},
};
use tracing::error;

use crate::{
    graph::{Prefabs, base_of, instances_with_base, is_instance_of},
    instance::{self, is_root, observe_instances, override_component, revert_component},
    query,
};

/// Prefab methods on [`World`].
pub trait PrefabWorldExt {
    /// Spawns one instance of `prefab` for each bundle, and returns their roots.
    ///
    /// The bundle's components win over the prefab's. This is the quickest way to spawn many. If
    /// the prefab does not exist or is too large, it logs an error and spawns nothing.
    fn spawn_instances<I>(&mut self, prefab: Entity, bundles: I) -> Vec<Entity>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>>;

    /// The `T` that an entity owns or inherits, as [`Shared`](crate::Shared) yields it.
    fn get_shared<T: Component>(&self, entity: Entity) -> Option<&T>;

    /// Brings live instances up to date with an edited prefab, and with its parts and variants.
    ///
    /// A copied component follows the prefab unless the instance has inserted, changed or removed
    /// it. For a type that is not reflected, any write counts as a change. Only what differs is
    /// written. Parts are added and removed. The others keep their `Entity`, and children that were
    /// attached to the instance stay.
    fn refresh_instances(&mut self, prefab: Entity);

    /// Despawns a prefab and all that [`instances_of`](Self::instances_of) lists.
    fn despawn_with_instances(&mut self, prefab: Entity);

    /// Whether `entity` is an instance of `prefab`, directly or through variants and mixins.
    fn is_instance_of(&self, entity: Entity, prefab: Entity) -> bool;

    /// The instances of `prefab`, directly or through variants and mixins, disabled ones included.
    fn instances_of(&self, prefab: Entity) -> Vec<Entity>;

    /// The part of `instance` that comes from `prefab_part`, or from a variant's copy of it.
    fn instance_part(&self, instance: Entity, prefab_part: Entity) -> Option<Entity>;

    /// The prefabs that are not parts of another, by entity index.
    fn prefabs(&self) -> Vec<Entity>;
}

/// The prefabs of a world that has the plugin. Otherwise this says what is missing.
fn prefabs(world: &World) -> Option<&Prefabs> {
    let prefabs = world.get_resource::<Prefabs>();
    if prefabs.is_none() {
        error!("Prefabs do nothing in this world. Add `PrefabPlugin` or `LineagePlugins`.");
    }
    prefabs
}

fn spawn_batch<B: Bundle<Effect: NoBundleEffect>>(
    world: &mut World,
    prefab: Entity,
    bundles: impl Iterator<Item = (Option<Entity>, B)>,
) -> Vec<Entity> {
    if prefabs(world).is_none() {
        return Vec::new();
    }
    world.flush();
    instance::finish_loading(world);
    instance::spawn_batch(world, prefab, bundles)
}

impl PrefabWorldExt for World {
    fn spawn_instances<I>(&mut self, prefab: Entity, bundles: I) -> Vec<Entity>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>>,
    {
        spawn_batch(
            self,
            prefab,
            bundles.into_iter().map(|bundle| (None, bundle)),
        )
    }

    fn get_shared<T: Component>(&self, entity: Entity) -> Option<&T> {
        query::get_shared(self, entity)
    }

    fn refresh_instances(&mut self, prefab: Entity) {
        if prefabs(self).is_some() {
            instance::refresh_instances(self, &[prefab]);
        }
    }

    fn despawn_with_instances(&mut self, prefab: Entity) {
        let instances = self.instances_of(prefab);
        despawn_trees(self, &instances);
        if let Some(&rules) = self.get_resource::<crate::policy::OverrideRules>() {
            (rules.detach_all)(self, prefab, false);
        }
        self.despawn_tree(prefab);
    }

    fn is_instance_of(&self, entity: Entity, prefab: Entity) -> bool {
        is_instance_of(self, entity, prefab)
    }

    fn instances_of(&self, prefab: Entity) -> Vec<Entity> {
        prefabs(self).map_or_else(Vec::new, |prefabs| {
            instances_with_base(self, &prefabs.heirs(prefab))
        })
    }

    fn instance_part(&self, instance: Entity, prefab_part: Entity) -> Option<Entity> {
        let heirs = prefabs(self)?.heirs(prefab_part);
        let belongs = |entity| entity == instance || !is_root(self, entity);
        let mut parts = subtree(self, instance, belongs)
            .into_iter()
            .filter(|&entity| belongs(entity));
        parts.find(|&part| base_of(self, part).is_some_and(|base| heirs.contains(&base)))
    }

    fn prefabs(&self) -> Vec<Entity> {
        let nodes = prefabs(self).into_iter().flat_map(|prefabs| &prefabs.nodes);
        let tops = nodes.filter(|(_, node)| node.parent.is_none() && !node.is_blend);
        let mut tops: Vec<Entity> = tops.map(|(&entity, _)| entity).collect();
        tops.sort_unstable_by_key(|entity| entity.index_u32());
        tops
    }
}

/// Prefab methods on [`Commands`].
pub trait PrefabCommandsExt {
    /// See [`PrefabWorldExt::spawn_instances`]. If the prefab is refused, the returned entities
    /// are despawned again.
    fn spawn_instances<I>(&mut self, prefab: Entity, bundles: I) -> Vec<Entity>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>>;

    /// See [`PrefabWorldExt::refresh_instances`].
    fn refresh_instances(&mut self, prefab: Entity);

    /// See [`PrefabWorldExt::despawn_with_instances`].
    fn despawn_with_instances(&mut self, prefab: Entity);
}

impl PrefabCommandsExt for Commands<'_, '_> {
    fn spawn_instances<I>(&mut self, prefab: Entity, bundles: I) -> Vec<Entity>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>>,
    {
        let bundles: Vec<I::Item> = bundles.into_iter().collect();
        let roots: Vec<Entity> = bundles.iter().map(|_| self.spawn_empty().id()).collect();
        let batch = roots.clone().into_iter().map(Some).zip(bundles);
        self.queue(move |world: &mut World| {
            spawn_batch(world, prefab, batch);
        });
        roots
    }

    fn refresh_instances(&mut self, prefab: Entity) {
        self.queue(move |world: &mut World| world.refresh_instances(prefab));
    }

    fn despawn_with_instances(&mut self, prefab: Entity) {
        self.queue(move |world: &mut World| world.despawn_with_instances(prefab));
    }
}

/// Prefab methods on [`EntityWorldMut`] and [`EntityCommands`], for instances, parts and variants.
pub trait PrefabEntityExt {
    /// Gives the entity its own `T`, starting from the value that it inherits. It does nothing if
    /// the entity has a `T` already.
    fn override_component<T: Component>(&mut self) -> &mut Self;

    /// Makes the entity follow its prefab's `T` again: a shared one is removed from it, and a
    /// copied one is copied anew.
    fn revert_component<T: Component>(&mut self) -> &mut Self;

    /// Gives an instance of a [`Folded`](crate::Folded) prefab an entity for each of its parts.
    ///
    /// A part that is itself an instance of a `Folded` prefab stays folded, and can be unfolded in
    /// turn. The instance is also brought up to date, as by a refresh.
    fn unfold(&mut self) -> &mut Self;

    /// Despawns the parts that [`unfold`](Self::unfold) has spawned, and draws them from the prefab
    /// again.
    ///
    /// A part's own place and look become overrides, and a [`KeptPart`](crate::KeptPart) stays. If a
    /// part has changed in another way, has been removed or has a child that is no attachment, this
    /// logs an error that says which, and does nothing.
    fn fold(&mut self) -> &mut Self;

    /// On a prefab or one of its parts: runs an observer for the events of all its instances,
    /// present and future, also through variants and mixins. It lasts as long as the prefab.
    ///
    /// `observe` on a prefab sees only the prefab's own events.
    fn observe_instances<E: EntityEvent, B: Bundle, M>(
        &mut self,
        observer: impl IntoObserverSystem<E, B, M>,
    ) -> &mut Self;
}

fn with_inherited<T: Component>(
    entity: &mut EntityWorldMut,
    act: fn(&mut World, Entity, ComponentId) -> Option<()>,
) {
    let id = entity.id();
    entity.world_scope(|world| {
        let component = world.register_component::<T>();
        if prefabs(world).is_some() && act(world, id, component).is_none() {
            error!(
                "{} stays as it is, because it inherits no `{}`. Add one to its prefab, or insert \
                 or remove it on the entity itself.",
                world.path(id),
                core::any::type_name::<T>(),
            );
        }
    });
}

fn set_folded(entity: &mut EntityWorldMut, is_folded: bool) {
    let id = entity.id();
    entity.world_scope(|world| {
        if prefabs(world).is_some() {
            instance::set_folded(world, id, is_folded);
        }
    });
}

impl PrefabEntityExt for EntityWorldMut<'_> {
    fn override_component<T: Component>(&mut self) -> &mut Self {
        with_inherited::<T>(self, override_component);
        self
    }

    fn revert_component<T: Component>(&mut self) -> &mut Self {
        with_inherited::<T>(self, revert_component);
        self
    }

    fn unfold(&mut self) -> &mut Self {
        set_folded(self, false);
        self
    }

    fn fold(&mut self) -> &mut Self {
        set_folded(self, true);
        self
    }

    fn observe_instances<E: EntityEvent, B: Bundle, M>(
        &mut self,
        observer: impl IntoObserverSystem<E, B, M>,
    ) -> &mut Self {
        let prefab = self.id();
        self.world_scope(|world| observe_instances(world, prefab, observer));
        self
    }
}

impl PrefabEntityExt for EntityCommands<'_> {
    fn override_component<T: Component>(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.override_component::<T>();
        })
    }

    fn revert_component<T: Component>(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.revert_component::<T>();
        })
    }

    fn unfold(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| set_folded(&mut entity, false))
    }

    fn fold(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| set_folded(&mut entity, true))
    }

    fn observe_instances<E: EntityEvent, B: Bundle, M>(
        &mut self,
        observer: impl IntoObserverSystem<E, B, M>,
    ) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.observe_instances(observer);
        })
    }
}
