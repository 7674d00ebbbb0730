//! What happens when `IsA` or `Mixins` comes, goes or is replaced.
//!
//! An observer cannot change the world's structure. So it notes the bases that the entity had, and
//! queues a command that *links* it. If the new bases make a cycle or do not exist, that command
//! puts the old ones back. A loaded or cloned entity has its parts already, and is *adopted*
//! instead.

use bevy_ecs::{
    archetype::Archetype,
    component::ComponentId,
    entity::{ComponentCloneCtx, EntityHashSet, SourceComponent},
    event::EntityComponentsTrigger,
    lifecycle::{Discard, HookContext},
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::is_fresh};
use bevy_lineage_support::internal::observe_directly;
use tracing::error;

use super::implied::{find_bundle, implied_components};
use crate::{
    components::{IsA, Mixins, PrefabLabel, Preview},
    graph::{
        Links, Receipt, declared_bases, fault_of, hold, implied_before_link, is_pending,
        is_preview, is_template, node, resolve, resolve_soon, set_declared_bases,
    },
    instance::{self, Cloning, Stamp, Unready, enroll, when_idle},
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

/// What the hooks and observers of one insert tell each other.
#[derive(Resource, Default)]
pub(super) struct Linking {
    /// Whether the insert is part of loading a scene.
    loading: bool,
    replaced: Option<(Entity, Previous)>,
    cloning: Option<Cloning>,
}

/// `RelationshipHookMode::Skip` means that the entity is being loaded. Bevy tells the mode only to
/// hooks, so this one notes it for the observer that links the instance.
pub(super) fn note_mode(mut world: DeferredWorld, context: HookContext) {
    if matches!(context.relationship_hook_mode, RelationshipHookMode::Skip)
        && let Some(mut linking) = world.get_resource_mut::<Linking>()
    {
        linking.loading = true;
    }
}

/// Clones `IsA` or `Mixins`, and tells the observer that links the clone where it comes from.
pub(super) fn clone_link<T: Component + Clone>(
    source: &SourceComponent,
    context: &mut ComponentCloneCtx,
) {
    let Some(link) = source.read::<T>() else {
        return;
    };
    context.write_target_component(link.clone());
    let (source, target, linked) = (context.source(), context.target(), context.linked_cloning());
    context.queue_deferred(move |world, mapper| {
        let parent = world.get::<ChildOf>(source).map(ChildOf::parent);
        let is_duplicate = parent.is_some_and(|parent| mapper.get_mapped(parent) == parent);
        if let Some(mut linking) = world.get_resource_mut::<Linking>() {
            linking.cloning = Some(Cloning {
                source,
                target,
                linked,
                is_duplicate,
            });
            world.resource_mut::<Links>().duplicate = is_duplicate.then_some(target);
            instance::record_clone(world, source, target);
        }
    });
}

/// With both links in one event, the observer of `IsA` acts for both.
fn is_left_to_is_a<T: Component>(world: &World, components: &[ComponentId]) -> bool {
    core::any::TypeId::of::<T>() == core::any::TypeId::of::<Mixins>()
        && world
            .component_id::<IsA>()
            .is_some_and(|id| components.contains(&id))
}

fn has<T: Component>(world: &World, archetype: Option<&Archetype>) -> bool {
    archetype
        .zip(world.component_id::<T>())
        .is_some_and(|(archetype, id)| archetype.contains(id))
}

pub(super) fn on_unlink<T: Component>(event: On<Discard, T>, mut world: DeferredWorld) {
    let (entity, trigger) = (event.entity, event.trigger());
    let Some(after) = trigger.new_archetype else {
        return;
    };
    if is_left_to_is_a::<T>(&world, trigger.components) {
        return;
    }
    let replaced = trigger.components.iter().all(|&id| after.contains(id));
    let mut links = world.resource_mut::<Links>();
    if links.quiet == Some(entity) {
        // After a replacement, `on_link` is still to come.
        if !replaced {
            links.quiet = None;
        }
        return;
    }
    let previous = Previous::of(&world, entity);
    if replaced {
        world.resource_mut::<Linking>().replaced = Some((entity, previous));
    } else {
        queue_link(&mut world, entity, previous, Vec::new());
    }
}

pub(super) fn on_link<T: Component>(event: On<Insert, T>, mut world: DeferredWorld) {
    let (entity, trigger) = (event.entity, event.trigger());
    if is_fresh(entity, trigger) || is_left_to_is_a::<T>(&world, trigger.components) {
        return;
    }
    // Also where nothing is linked, because `implied.rs` must see each bundle's first use.
    let bundle = find_bundle(&mut world, trigger);
    let linking = world.resource_mut::<Linking>().into_inner();
    let loading = core::mem::take(&mut linking.loading);
    let replaced = linking
        .replaced
        .take_if(|(replaced, _)| *replaced == entity);
    let cloning = linking.cloning.take_if(|cloning| cloning.target == entity);
    let mut links = world.resource_mut::<Links>();
    if links.quiet.take_if(|quiet| *quiet == entity).is_some() {
        return;
    }
    if loading {
        world.resource_mut::<Unready>().loaded.insert(entity);
        return (world.commands()).queue(move |world: &mut World| instance::adopt(world, entity));
    }
    if let Some(cloning) = cloning {
        links.pending.insert(entity);
        return world.commands().queue(move |world: &mut World| {
            when_idle(world, move |world| {
                world.resource_mut::<Links>().pending.remove(&entity);
                instance::adopt_clone(world, cloning);
            });
        });
    }

    let mut previous =
        replaced.map_or_else(|| Previous::of(&world, entity), |(_, previous)| previous);
    let before = trigger.old_archetype;
    if !has::<IsA>(&world, before) {
        previous.is_a = None;
        if !has::<Mixins>(&world, before) {
            previous.stamp = None;
        }
    }
    if !has::<Mixins>(&world, before) {
        previous.mixins = None;
    }
    let mut implied = implied_components(&world, entity, &bundle);
    implied.extend(implied_before_link(&world, entity));
    forget_implied(&mut world, entity);
    queue_link(&mut world, entity, previous, implied);
}

/// A `Preview` that comes or goes by itself changes an instance's base, as a mixin does.
pub(super) fn on_preview<E>(event: On<E, Preview>, mut world: DeferredWorld)
where
    E: EntityEvent + for<'a> Event<Trigger<'a> = EntityComponentsTrigger<'a>>,
{
    let (entity, trigger) = (event.event_target(), event.trigger());
    let links = [world.component_id::<IsA>(), world.component_id::<Mixins>()];
    let is_with_link = (links.iter().flatten()).any(|id| trigger.components.contains(id));
    let previous = Previous::of(&world, entity);
    if trigger.new_archetype.is_some()
        && !is_with_link
        && previous.stamp.is_some()
        && !is_template(&world, entity)
        && !world.resource::<Unready>().loaded.contains(&entity)
    {
        queue_link(&mut world, entity, previous, Vec::new());
    }
}

/// Makes a component that gives its entity an `IsA` later count as if it were that `IsA`: what its
/// bundle only requires does not hide the prefab's value. If no `IsA` comes, call [`forget_implied`].
pub fn treat_as_link<T: Component>(world: &mut World) {
    let id = world.register_component::<T>();
    world.get_resource_or_init::<LinkComponents>().0.push(id);
    observe_directly(
        world,
        &[],
        |event: On<Insert, T>, mut world: DeferredWorld| {
            let (entity, bundle) = (event.entity, find_bundle(&mut world, event.trigger()));
            if !gives_base::<T>(&world, entity) {
                return;
            }
            let implied = match world.resource_mut::<Links>().implied_on_clone.take() {
                Some((clone, implied)) if clone == entity => implied,
                _ => implied_components(&world, entity, &bundle),
            };
            let receipts = (implied.into_iter())
                .filter_map(|id| Receipt::of(&world, entity, id))
                .collect();
            world
                .resource_mut::<Links>()
                .implied
                .insert(entity, receipts);
        },
    );
}

#[derive(Resource, Default)]
struct LinkComponents(Vec<ComponentId>);

/// `IsA`, and those that [`treat_as_link`] has been called for.
pub fn link_components(world: &mut World) -> Vec<ComponentId> {
    let is_a = world.register_component::<IsA>();
    [
        &world.get_resource_or_init::<LinkComponents>().0[..],
        &[is_a],
    ]
    .concat()
}

/// A label that only tells the bases which an entity has is no link.
fn gives_base<T: Component>(world: &World, entity: Entity) -> bool {
    core::any::TypeId::of::<T>() != core::any::TypeId::of::<PrefabLabel>()
        || (!is_template(world, entity)
            && !is_pending(world, entity)
            && instance::wants_other_bases(world, entity))
}

/// Call it before an entity that waits for its link is cloned. What was only required on `source`
/// is so on `clone` too. See [`treat_as_link`].
pub fn share_implied(world: &mut World, source: Entity, clone: Entity) {
    let implied = implied_before_link(world, source).collect();
    world.resource_mut::<Links>().implied_on_clone = Some((clone, implied));
}

/// See [`treat_as_link`].
pub fn forget_implied(world: &mut DeferredWorld, entity: Entity) {
    world.resource_mut::<Links>().implied.remove(&entity);
}

fn queue_link(
    world: &mut DeferredWorld,
    entity: Entity,
    previous: Previous,
    implied: Vec<ComponentId>,
) {
    // One that is on its way will find the bases as they are by then.
    if is_pending(world, entity) {
        return;
    }
    world.resource_mut::<Links>().pending.insert(entity);
    world.commands().queue(move |world: &mut World| {
        if previous.stamp.is_some() && !is_template(world, entity) {
            when_idle(world, move |world| link(world, entity, previous, &implied));
        } else {
            link(world, entity, previous, &implied);
        }
    });
}

fn link(world: &mut World, entity: Entity, previous: Previous, implied: &[ComponentId]) {
    instance::finish_loading(world);
    enroll(world, entity);
    world.resource_mut::<Links>().pending.remove(&entity);

    let unchanged = world.get::<IsA>(entity) == previous.is_a.as_ref()
        && world.get::<Mixins>(entity) == previous.mixins.as_ref()
        && (previous.stamp.filter(|_| !is_template(world, entity)))
            .is_none_or(|it| is_preview(world, it.base) == world.get::<Preview>(entity).is_some());
    if unchanged {
        restore_stamp(world, entity, previous.stamp);
        return instance::update_label(world, entity);
    }
    let mixins = previous
        .mixins
        .iter()
        .flat_map(|mixins| mixins.0.iter().copied());
    let old: EntityHashSet = mixins.chain(previous.is_a.map(|is_a| is_a.0)).collect();
    let new = declared_bases(world, entity).filter(|base| !old.contains(base));
    if let Some(fault) = fault_of(world, entity, new) {
        error!(
            "{} keeps the bases that it had, because {fault}",
            world.path(entity)
        );
    } else if !instance::postpone_rebase(world, entity)
        && apply(world, entity, previous.stamp, implied)
    {
        return instance::update_label(world, entity);
    }
    restore(world, entity, previous);
    instance::update_label(world, entity);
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
        resolve(world, [entity]);
        if let Some(parent) = parent {
            resolve_soon(world, parent);
        }
        instance::copy_ordinary_bases(world, entity, &[]);
        return true;
    }
    instance::link(world, entity, previous, implied)
}

fn restore(world: &mut World, entity: Entity, previous: Previous) {
    set_declared_bases(world, entity, previous.is_a, previous.mixins);
    restore_stamp(world, entity, previous.stamp);
    if node(world, entity).is_some() {
        resolve(world, [entity]);
    }
}

fn restore_stamp(world: &mut World, entity: Entity, stamp: Option<Stamp>) {
    if let Some(stamp) = stamp {
        stamp.restore(world, entity);
    }
}
