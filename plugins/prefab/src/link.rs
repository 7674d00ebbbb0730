//! What happens when `IsA` or `Mixins` comes, goes or is replaced.

use bevy_ecs::{
    archetype::Archetype,
    component::ComponentId,
    entity::{ComponentCloneCtx, EntityHashSet, SourceComponent},
    lifecycle::{Discard, HookContext},
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_groups::internal::set_changed_tick;
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::is_fresh};
use tracing::error;

use crate::{
    IsA, Mixins,
    implied::implied_components,
    instance::{self, Loaded, Stamp},
    membership::{enroll, hold, is_template},
    registry::{Prefabs, node},
    resolve::resolve,
};

/// An entity's bases before an insert.
#[derive(Clone, Default)]
struct Previous {
    is_a: Option<IsA>,
    mixins: Option<Mixins>,
    stamp: Option<Stamp>,
}

impl Previous {
    fn of(world: &World, entity: Entity) -> Self {
        Self {
            is_a: world.get(entity).copied(),
            mixins: world.get(entity).cloned(),
            stamp: Stamp::of(world, entity),
        }
    }
}

/// An `EntityCloner` at work.
#[derive(Clone, Copy)]
pub(crate) struct Cloning {
    pub(crate) source: Entity,
    pub(crate) target: Entity,
    /// Whether the children are cloned too.
    pub(crate) linked: bool,
}

/// What the hooks and observers of one insert tell each other.
#[derive(Resource, Default)]
pub(crate) struct Linking {
    /// The entity that this crate is editing, which needs no reaction.
    quiet: Option<Entity>,
    /// Whether the insert is part of loading a scene.
    loading: bool,
    replaced: Option<(Entity, Previous)>,
    cloning: Option<Cloning>,
    /// Entities whose new bases have not been checked yet.
    pending: EntityHashSet,
}

/// Makes the next insert or removal of an entity's `IsA` or `Mixins` have no effect of its own.
#[inline]
pub(crate) fn hush(world: &mut World, entity: Entity) {
    world.resource_mut::<Linking>().quiet = Some(entity);
}

/// Makes one insert or removal of `IsA` or `Mixins` that has no effect of its own.
pub(crate) fn quietly(world: &mut World, entity: Entity, edit: impl FnOnce(&mut EntityWorldMut)) {
    hush(world, entity);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        edit(&mut entity);
    }
    world.resource_mut::<Linking>().quiet = None;
}

pub(crate) fn is_pending(world: &World, entity: Entity) -> bool {
    world.resource::<Linking>().pending.contains(&entity)
}

/// The bases that an entity names, in order of precedence.
pub(crate) fn declared_bases(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let mixins = world
        .get::<Mixins>(entity)
        .into_iter()
        .flat_map(|mixins| &mixins.0);
    world
        .get::<IsA>(entity)
        .map(|is_a| is_a.0)
        .into_iter()
        .chain(mixins.copied())
}

/// Only a hook is told the mode, and only an observer the bundle.
pub(crate) fn note_mode(mut world: DeferredWorld, context: HookContext) {
    if matches!(context.relationship_hook_mode, RelationshipHookMode::Skip)
        && let Some(mut linking) = world.get_resource_mut::<Linking>()
    {
        linking.loading = true;
    }
}

pub(crate) fn clone_is_a(source: &SourceComponent, context: &mut ComponentCloneCtx) {
    let Some(&is_a) = source.read::<IsA>() else {
        return;
    };
    context.write_target_component(is_a);
    let cloning = Cloning {
        source: context.source(),
        target: context.target(),
        linked: context.linked_cloning(),
    };
    context.queue_deferred(move |world, _| {
        if let Some(mut linking) = world.get_resource_mut::<Linking>() {
            linking.cloning = Some(cloning);
        }
    });
}

fn has<T: Component>(world: &World, archetype: Option<&Archetype>) -> bool {
    archetype
        .zip(world.component_id::<T>())
        .is_some_and(|(archetype, id)| archetype.contains(id))
}

pub(crate) fn on_unlink(event: On<Discard, (IsA, Mixins)>, mut world: DeferredWorld) {
    let (entity, trigger) = (event.entity, event.trigger());
    let Some(after) = trigger.new_archetype else {
        return;
    };
    let replaced = trigger.components.iter().all(|&id| after.contains(id));
    let mut linking = world.resource_mut::<Linking>();
    if linking.quiet == Some(entity) {
        linking.quiet = linking.quiet.filter(|_| replaced);
        return;
    }
    let previous = Previous::of(&world, entity);
    if replaced {
        world.resource_mut::<Linking>().replaced = Some((entity, previous));
    } else {
        world.commands().queue(move |world: &mut World| {
            apply(world, entity, previous.stamp, &[]);
        });
    }
}

pub(crate) fn on_link<T: Component>(event: On<Insert, T>, mut world: DeferredWorld) {
    let (entity, trigger) = (event.entity, event.trigger());
    if is_fresh(entity, trigger) {
        return;
    }
    let inserted = |id: Option<ComponentId>| id.is_some_and(|id| trigger.components.contains(&id));
    // With both in one bundle, the observer of `IsA` acts for both.
    if core::any::TypeId::of::<T>() == core::any::TypeId::of::<Mixins>()
        && inserted(world.component_id::<IsA>())
    {
        return;
    }
    let linking = world.resource_mut::<Linking>().into_inner();
    let loading = core::mem::take(&mut linking.loading);
    let replaced = linking
        .replaced
        .take_if(|(replaced, _)| *replaced == entity);
    if linking.quiet.take_if(|quiet| *quiet == entity).is_some() {
        return;
    }
    if loading {
        world.resource_mut::<Loaded>().push(entity);
        return world
            .commands()
            .queue(move |world: &mut World| instance::adopt(world, entity));
    }
    linking.pending.insert(entity);
    if let Some(cloning) = linking.cloning.take_if(|cloning| cloning.target == entity) {
        return world.commands().queue(move |world: &mut World| {
            world.resource_mut::<Linking>().pending.remove(&entity);
            instance::adopt_clone(world, cloning);
        });
    }

    let mut previous =
        replaced.map_or_else(|| Previous::of(&world, entity), |(_, previous)| previous);
    let before = trigger.old_archetype;
    if !has::<IsA>(&world, before) {
        previous.is_a = None;
        previous.stamp = previous.stamp.filter(|_| has::<Mixins>(&world, before));
    }
    if !has::<Mixins>(&world, before) {
        previous.mixins = None;
    }
    let implied = implied_components(&mut world, trigger);
    world
        .commands()
        .queue(move |world: &mut World| link(world, entity, previous, &implied));
}

fn link(world: &mut World, entity: Entity, previous: Previous, implied: &[ComponentId]) {
    instance::finish_loading(world);
    enroll(world, entity);
    world.resource_mut::<Linking>().pending.remove(&entity);

    let unchanged = world.get::<IsA>(entity) == previous.is_a.as_ref()
        && world.get::<Mixins>(entity) == previous.mixins.as_ref();
    if unchanged {
        return restore_stamp(world, entity, previous.stamp);
    }
    let was_base = |base| {
        previous.is_a == Some(IsA(base))
            || previous
                .mixins
                .iter()
                .any(|mixins| mixins.0.contains(&base))
    };
    let mut new_bases = declared_bases(world, entity).filter(|&base| !was_base(base));
    let fault = new_bases.find_map(|base| fault_of(world, entity, base));
    drop(new_bases);
    if let Some(fault) = fault {
        error!(
            "{} keeps the bases that it had, because {fault}",
            world.path(entity)
        );
    } else if apply(world, entity, previous.stamp, implied) {
        return;
    }
    restore(world, entity, previous);
}

/// Why `base` cannot be a base of `entity`, with the remedy.
fn fault_of(world: &World, entity: Entity, base: Entity) -> Option<String> {
    if !world.entities().contains_spawned(base) {
        return Some(format!(
            "its new base {base} does not exist. Spawn the prefab first, and keep it alive."
        ));
    }
    let cyclic = base == entity
        || (node(world, entity).is_some()
            && world.resource::<Prefabs>().users([entity]).contains(&base));
    cyclic.then(|| {
        format!(
            "its new base {} is, inherits from or contains it. Move what the two have in common \
             into a third prefab.",
            world.path(base),
        )
    })
}

/// Returns `false` if the bases were refused, which has been logged.
fn apply(
    world: &mut World,
    entity: Entity,
    previous: Option<Stamp>,
    implied: &[ComponentId],
) -> bool {
    if !world.entities().contains_spawned(entity) {
        return true;
    }
    if is_template(world, entity) {
        hold(world, entity, implied);
        // A generated part that names another base may come to stand for another part.
        let parent = node(world, entity)
            .and_then(|node| node.parent)
            .filter(|&parent| node(world, parent).is_some_and(|parent| !parent.bases.is_empty()));
        resolve(world, core::iter::once(entity).chain(parent));
        instance::copy_ordinary_bases(world, entity, &[]);
        return true;
    }
    instance::link(world, entity, previous, implied)
}

fn restore(world: &mut World, entity: Entity, previous: Previous) {
    fn set<T: Component + PartialEq>(world: &mut World, entity: Entity, value: Option<T>) {
        if world.get::<T>(entity) != value.as_ref() {
            quietly(world, entity, |entity| {
                match value {
                    Some(value) => entity.insert(value),
                    None => entity.remove::<T>(),
                };
            });
        }
    }
    set(world, entity, previous.is_a);
    set(world, entity, previous.mixins);
    restore_stamp(world, entity, previous.stamp);
    if node(world, entity).is_some() {
        resolve(world, [entity]);
    }
}

fn restore_stamp(world: &mut World, entity: Entity, stamp: Option<Stamp>) {
    if let Some(stamp) = stamp {
        set_changed_tick(world, entity, stamp.component, stamp.tick);
    }
}

/// The last line of defence, for bases that came with a scene or before their entity was a prefab.
pub(crate) fn drop_cyclic_bases(world: &mut World, entity: Entity) {
    let Some(known) = node(world, entity).map(|node| &node.bases) else {
        return;
    };
    let mut new_bases = declared_bases(world, entity)
        .filter(|base| !known.contains(base) && node(world, *base).is_some());
    let fault = new_bases.find_map(|base| fault_of(world, entity, base));
    drop(new_bases);
    if let Some(fault) = fault {
        error!("{} loses its bases, because {fault}", world.path(entity));
        restore(world, entity, Previous::default());
    }
}
