//! The components that need the meshes of all that is below their entity, the *top* of a tree.

use bevy_app::App;
use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashSet, EntityIndexSet},
    lifecycle::Discard,
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_hierarchy::internal::{ancestors, children, subtree};
use bevy_lineage_prefab::{
    Prefab, PrefabEntityExt, Unfolded,
    internal::{
        Carrier,
        authoring::link_components,
        base_of, is_folded, origin_of,
        overriding::{
            fold_if_whole, is_pending, is_preview, is_underway, keep_part, origin_in_place,
            release_part,
        },
        parts_of,
    },
};
use bevy_lineage_support::internal::observe_directly;

use super::{Lender, lend};
use crate::{
    ModelPlugin,
    look::{Asked, Opened, has_flat_look},
    overrides::waiting::{Needs, awaits_prefab_below, when_ready},
};

/// Tells the plugins what they cannot read from a system's queries.
pub trait MeshAppExt {
    /// Gives an entity with a `T`, and all below it, parts that own their meshes and materials, for
    /// as long as it has the `T`. It suits a component whose systems walk the descendants.
    ///
    /// While a prefab in that tree is still loading, the `T` is held back.
    fn needs_meshes<T: Component>(&mut self) -> &mut Self;
}

impl MeshAppExt for App {
    fn needs_meshes<T: Component>(&mut self) -> &mut Self {
        if !self.is_plugin_added::<ModelPlugin>() {
            self.add_plugins(ModelPlugin);
        }
        let world = self.world_mut();
        let id = world.register_component::<T>();
        Lender::of(world).trees.kinds.push((id, hold_back::<T>));
        observe_directly(world, &[id], on_add);
        observe_directly(world, &[id], on_remove);
        let links = link_components(world);
        observe_directly(world, &links, on_link);
        observe_directly(world, &[], on_unfold);
        observe_directly(world, &[], on_move::<Insert>);
        observe_directly(world, &[], on_move::<Remove>);
        self
    }
}

#[derive(Default)]
pub(super) struct Trees {
    /// The components that make a top, each with the way to hold it back.
    kinds: Vec<(ComponentId, fn(&mut World, Entity))>,
    tops: EntityHashSet,
    /// The entities that have just got or lost such a component, or have got another parent.
    news: Vec<Entity>,
    /// Those of them whose parts may fold again.
    closing: Vec<Entity>,
}

impl Trees {
    pub(super) fn are_any(&self) -> bool {
        !self.tops.is_empty()
    }

    pub(super) fn has_work(&self) -> bool {
        !(self.news.is_empty() && self.closing.is_empty())
    }

    pub(super) fn top_of(&self, world: &World, entity: Entity) -> Option<Entity> {
        let mut line = core::iter::once(entity).chain(ancestors(world, entity));
        self.are_any()
            .then(|| line.find(|it| self.tops.contains(it)))?
    }

    pub(super) fn entities(&self, world: &World) -> impl Iterator<Item = Entity> {
        self.tops
            .iter()
            .flat_map(|&top| subtree(world, top, |_| true))
    }

    pub(super) fn components_of(&self, world: &World, top: Entity) -> Vec<ComponentId> {
        let has = |&id: &ComponentId| world.get_entity(top).is_ok_and(|it| it.contains_id(id));
        self.kinds.iter().map(|it| it.0).filter(has).collect()
    }
}

fn note(mut world: DeferredWorld, entity: Entity) {
    world.resource_mut::<Lender>().trees.news.push(entity);
    if !is_underway(&world) {
        world.commands().queue(lend);
    }
}

fn on_add(event: On<Add>, world: DeferredWorld) {
    note(world, event.entity);
}

fn on_remove(event: On<Remove>, world: DeferredWorld) {
    note(world, event.entity);
}

/// What the game unfolds itself stays so.
fn on_unfold(event: On<Discard, Unfolded>, mut world: DeferredWorld) {
    if world.get::<Opened>(event.entity).is_some() {
        world.commands().entity(event.entity).try_remove::<Opened>();
    }
}

fn on_move<E: EntityEvent>(event: On<E, ChildOf>, world: DeferredWorld) {
    note_if_in_tree(world, event.event_target());
}

/// `children!` gives a child its prefab only after its parent.
fn on_link(event: On<Insert>, world: DeferredWorld) {
    note_if_in_tree(world, event.entity);
}

fn note_if_in_tree(world: DeferredWorld, entity: Entity) {
    let trees = &world.resource::<Lender>().trees;
    if trees.top_of(&world, entity).is_some() && !is_underway(&world) {
        note(world, entity);
    }
}

fn hold_back<T: Component>(world: &mut World, entity: Entity) {
    if let Some(value) = world.entity_mut(entity).take::<T>() {
        when_ready(world, entity, "", Needs::TREE, move |world, _| {
            world.entity_mut(entity).insert_if_new(value);
        });
    }
}

/// Finds out which of the news are tops by now, and has all below them looked at.
pub(super) fn welcome(world: &mut World) {
    let mut news = core::mem::take(&mut world.resource_mut::<Lender>().trees.news);
    // The command that makes it an instance is still to come, and ends with another call.
    let early = Vec::from_iter(news.extract_if(.., |&mut it| is_pending(world, it)));
    world.resource_mut::<Lender>().trees.news = early;
    for entity in news {
        let trees = &world.resource::<Lender>().trees;
        let mut own = trees.components_of(world, entity);
        own.retain(|_| world.get::<Prefab>(entity).is_none());
        let top = (!own.is_empty())
            .then_some(entity)
            .or_else(|| trees.top_of(world, entity));
        if !trees.tops.contains(&entity)
            && let Some(top) = top
            && awaits_prefab_below(world, entity)
        {
            // A top that has only just come is still to be met by its systems.
            let is_new = |id| {
                let ticks = world.entity(top).get_change_ticks_by_id(id);
                ticks.is_some_and(|it| {
                    top == entity || it.is_added(world.last_change_tick(), world.read_change_tick())
                })
            };
            let holds = Vec::from_iter(trees.kinds.iter().filter(|it| is_new(it.0)).map(|it| it.1));
            holds.iter().for_each(|hold| hold(world, top));
            if !holds.is_empty() {
                continue;
            }
        }
        let below = subtree(world, entity, |_| true);
        let lender = world.resource_mut::<Lender>().into_inner();
        if own.is_empty() {
            lender.trees.tops.remove(&entity);
            lender.trees.closing.extend(&below);
        } else {
            lender.trees.tops.insert(entity);
        }
        lender.touched.extend(below);
    }
}

fn wants_parts(world: &World, entity: Entity) -> bool {
    fn has_flat_part(world: &World, prefab: Entity) -> bool {
        parts_of(world, prefab).any(|it| has_flat_look(world, it) || has_flat_part(world, it))
    }

    let lender = world.resource::<Lender>();
    lender.trees.top_of(world, entity).is_some()
        || (lender.wants_all_flat
            && base_of(world, entity).is_some_and(|it| has_flat_part(world, it)))
}

/// Gives entities to the parts that an entity carries, if their meshes are wanted. Those are logged,
/// and so come here in their turn.
pub(super) fn open(world: &mut World, entity: Entity) -> Option<()> {
    let carrier = world
        .get::<Carrier>(entity)
        .filter(|_| wants_parts(world, entity))?;
    let base = base_of(world, entity).filter(|&it| !is_preview(world, it))?;
    if is_folded(world, base) {
        world.entity_mut(entity).unfold();
        world.get_entity_mut(entity).ok()?.insert(Opened);
        return Some(());
    }
    // A part that stays in a folded instance cannot be unfolded by itself.
    let origins = parts_of(world, base).map(|it| origin_of(world, it));
    for origin in Vec::from_iter(origins.filter(|&it| carrier.carries(it))) {
        keep_part(world, entity, &[origin])?;
        let is_new = |&it: &Entity| origin_in_place(world, it) == Some(origin);
        let part = children(world, entity).iter().copied().find(is_new)?;
        world.entity_mut(part).insert(Opened);
    }
    Some(())
}

/// Folds again what was opened for its meshes, now that the loans of `ended` are over. What has
/// been changed meanwhile, as by getting a collider, stays as it is.
pub(super) fn close(world: &mut World, mut ended: Vec<Entity>) {
    ended.append(&mut world.resource_mut::<Lender>().trees.closing);
    let lines = ended
        .iter()
        .flat_map(|&it| core::iter::once(it).chain(ancestors(world, it)));
    let opened: EntityIndexSet = lines
        .filter(|&it| world.get::<Opened>(it).is_some())
        .collect();
    let mut opened = Vec::from_iter(opened);
    opened.sort_by_cached_key(|&it| core::cmp::Reverse(ancestors(world, it).count()));
    for entity in opened {
        let is_in_use = |it| world.get::<Asked>(it).is_some() && it != entity;
        if world.get::<Opened>(entity).is_none()
            || wants_parts(world, entity)
            || subtree(world, entity, |_| true).into_iter().any(is_in_use)
        {
            continue;
        }
        if world
            .entity_mut(entity)
            .remove::<Opened>()
            .contains::<Unfolded>()
        {
            fold_if_whole(world, entity);
        } else {
            release_part(world, entity);
        }
    }
}
