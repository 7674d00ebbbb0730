//! Instances that arrive complete: clones, former prefabs, and those that [`relink`](super::relink)
//! hands over.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::internal::{children, subtree};

use super::{
    bases::{link, set_blend},
    enroll::enroll,
    layout::{History, plan_of_instance},
    marker::set_marker,
    ownership::{Stamp, note_given, record_adoption, untouched_components},
    plan::Plan,
    root::{Unready, announce, is_root, live_root},
    spawn::Ids,
    sync::{Missing, sync_instance},
    underway::hand_out,
};
use crate::graph::{
    base_of, declared_bases, hold, is_template, merged_base, node, resolve, resolve_soon,
    set_declared_bases, set_tags,
};

/// An `EntityCloner` at work.
#[derive(Clone, Copy)]
pub(crate) struct Cloning {
    pub(crate) source: Entity,
    pub(crate) target: Entity,
    /// Whether the children are cloned too.
    pub(crate) linked: bool,
    /// Whether the clone has the same parent as its original.
    pub(crate) is_duplicate: bool,
}

/// Lets an entity that has all its own components see what its base shares.
pub(crate) fn adopt(world: &mut World, entity: Entity) {
    if let Some(base) = base_of(world, entity).filter(|&base| node(world, base).is_some())
        && !is_template(world, entity)
    {
        set_tags(world, entity, Some(base));
        set_marker(world, entity, Some(base));
    }
}

fn blend_and_adopt(world: &mut World, entity: Entity) {
    if let Some(base) = merged_base(world, entity) {
        set_blend(world, entity, base);
    }
    adopt(world, entity);
}

/// Adopts an entity, of whose components only `untouched` will follow a refresh.
pub(super) fn adopt_with(world: &mut World, entity: Entity, untouched: &[ComponentId]) {
    blend_and_adopt(world, entity);
    hand_out(world, |world| record_adoption(world, entity, untouched));
}

pub(super) fn spawn_missing_parts(world: &mut World, root: Entity) {
    if let Some(stamp) = Stamp::of(world, root)
        && let Some(plan) = plan_of_instance(world, root, stamp.base, History::Bare)
    {
        hand_out(world, |world| {
            sync_instance(world, root, &plan, stamp, &[], Missing::Spawn);
        });
    }
}

pub(crate) fn adopt_clone(world: &mut World, cloning: Cloning) {
    let Cloning {
        source,
        target,
        linked,
        is_duplicate,
    } = cloning;
    let ids = Ids::new(world);
    if is_template(world, target) {
        enroll(world, target);
        let mut untouched = untouched_on_clone(world, source);
        // A name is inherited only by the one part that stands for the base's.
        untouched.retain(|&id| !is_duplicate || id != ids.name);
        hold(world, target, &untouched);
        resolve(world, [target]);
        if let Some(parent) = node(world, target).and_then(|node| node.parent) {
            resolve_soon(world, parent);
        }
        return;
    }

    if linked && is_root(world, target) {
        world.resource_mut::<Unready>().cloned.insert(target, None);
        if !declared_bases(world, target).eq(declared_bases(world, source))
            && postpone_rebase(world, target)
        {
            let (is_a, mixins) = (world.get(source).copied(), world.get(source).cloned());
            set_declared_bases(world, target, is_a, mixins);
        }
    }
    if node(world, source).is_some() {
        adopt_with(world, target, &untouched_on_clone(world, source));
    } else {
        // The clone has its record already, and the tick of its `IsA` is that of all its values.
        world.increment_change_tick();
        blend_and_adopt(world, target);
    }
    if is_duplicate {
        // The plan has no step for it, so a refresh must see it as something that the user
        // attached.
        note_given(&mut world.into(), target, &[ids.child_of]);
    }
    if !linked {
        spawn_missing_parts(world, target);
        announce(world, target);
    } else if is_root(world, target) {
        world.resource_mut::<Unready>().unannounced.insert(target);
    }
}

/// If a clone still waits for parts, notes its present bases for [`finish_clones`] and returns
/// `true`. The caller puts the old ones back.
pub(crate) fn postpone_rebase(world: &mut World, root: Entity) -> bool {
    let is_unborn = |&part: &Entity| world.get::<ChildOf>(part).is_none();
    let waits = world.resource::<Unready>().cloned.contains_key(&root)
        && (subtree(world, root, |_| true).iter())
            .any(|&it| children(world, it).iter().any(is_unborn));
    if waits {
        let bases = (world.get(root).copied(), world.get(root).cloned());
        world
            .resource_mut::<Unready>()
            .cloned
            .insert(root, Some(bases));
    }
    waits
}

/// Bevy clones an entity before the parts below it, so a reference to one of those still names the
/// original's. Once all stand, this gives the clones their own inherited references.
pub(super) fn finish_clones(world: &mut World) {
    for (root, bases) in world.resource::<Unready>().cloned.clone() {
        let refers = |world: &World, plan: &Plan| {
            let mut sources = plan.recipes.iter().flat_map(|it| &it.copies);
            sources.any(|it| it.refers(world) == Some(true))
        };
        if let Some(stamp) = Stamp::of(world, root).filter(|_| is_root(world, root))
            && let Some(plan) = plan_of_instance(world, root, stamp.base, History::Since(stamp))
            && refers(world, &plan)
        {
            hand_out(world, |world| {
                _ = sync_instance(world, root, &plan, stamp, &[], Missing::Keep)
            });
        }
        world.resource_mut::<Unready>().cloned.swap_remove(&root);
        if let Some(((is_a, mixins), previous)) = bases.zip(Stamp::of(world, root)) {
            set_declared_bases(world, root, is_a, mixins);
            link(world, root, Some(previous), &[]);
        }
    }
}

/// The components that a clone of `source` inherits, and does not own.
fn untouched_on_clone(world: &World, source: Entity) -> Vec<ComponentId> {
    let Some(node) = node(world, source) else {
        return untouched_components(world, source);
    };
    let ids = node.copies.held.iter().map(|held| held.receipt.id);
    ids.filter(|&id| node.holds(world, source, id)).collect()
}

/// Makes instances of entities that have stopped being prefabs. Each comes with whether it was a
/// variant's copy of a part.
pub(crate) fn adopt_former_prefabs(world: &mut World, entities: &[(Entity, bool)]) {
    let child_of = Ids::new(world).child_of;
    let mut roots = Vec::new();
    for &(entity, generated) in entities {
        if declared_bases(world, entity).next().is_some() && !is_template(world, entity) {
            if !generated {
                let label = live_root(world);
                world.entity_mut(entity).insert(label);
                roots.push(entity);
            }
            adopt_with(world, entity, &[child_of]);
        }
    }
    for root in roots {
        spawn_missing_parts(world, root);
        announce(world, root);
    }
}
