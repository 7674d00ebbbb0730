//! Reading and editing a prefab as its author sees it: what it states, against what it inherits.
//!
//! A tool that loads or saves prefabs goes through these.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::{despawn_trees, subtree};
use bevy_reflect::Reflect;

use bevy_lineage_support::internal::{Stowed, changed_tick};

use super::{
    inheritors::has_instances,
    links::set_declared_bases,
    node::{Prefabs, Standing, hold, node, node_mut},
    resolve::{adopt_parts, is_current, resolve, resolve_after},
};
use crate::{
    components::{IsA, Mixins},
    copy::{insert_row, remove_all},
    policy::{OverrideRules, Policy, policy_of},
};

/// Works out what one prefab inherits, if it has been edited.
pub fn settle(world: &mut World, prefab: Entity) {
    if node(world, prefab).is_some_and(|node| !is_current(world, prefab, node)) {
        resolve(world, [prefab]);
    }
}

/// Whether the world has the prefab plugin.
pub fn has_prefab_plugin(world: &World) -> bool {
    world.contains_resource::<Prefabs>()
}

/// Moves on in each frame in which a prefab may have been edited.
pub fn edit_count(world: &World) -> u64 {
    world.resource::<Prefabs>().edits
}

/// The children that instances get. Those that come through nesting are other prefabs' children.
pub fn parts_of(world: &World, prefab: Entity) -> impl Iterator<Item = Entity> {
    let parts = node(world, prefab).into_iter().flat_map(|node| &node.parts);
    parts.map(|part| part.entity)
}

/// The part in the furthest base that a part is a copy of, or else the part itself.
pub fn origin_of(world: &World, part: Entity) -> Entity {
    world.resource::<Prefabs>().origin(part)
}

/// Whether a prefab is `base` or inherits from it.
pub fn descends_from(world: &World, prefab: Entity, base: Entity) -> bool {
    world.resource::<Prefabs>().descends_from(prefab, base)
}

/// Some prefabs or parts, and all whose instances contain one of them.
pub fn users_of(world: &World, prefabs: impl IntoIterator<Item = Entity>) -> EntityHashSet {
    world.resource::<Prefabs>().users(prefabs)
}

/// Whether `other` is, or is among, what a prefab inherits from or contains.
pub fn depends_on(world: &World, prefab: Entity, other: Entity) -> bool {
    let users = world.resource::<Prefabs>().users([other]);
    users.contains(&prefab)
}

/// For each of `parts`, the child of `parent` on which to edit it. A part that comes through
/// nesting gets such a child now. No new child of the same name will replace a claimed one.
///
/// Claiming many at once is quicker than one by one.
pub fn claim_parts(world: &mut World, parent: Entity, parts: &[Entity]) -> Vec<Option<Entity>> {
    let is_own =
        |world: &World, part| node(world, part).is_some_and(|it| it.parent == Some(parent));
    let mut own: Vec<_> = parts
        .iter()
        .map(|&part| is_own(world, part).then_some(part))
        .collect();
    let (nested, places): (Vec<Entity>, Vec<_>) = (parts.iter().zip(&mut own))
        .filter(|(part, own)| own.is_none() && node(world, **part).is_some())
        .map(|(&part, own)| (part, own))
        .unzip();
    if !nested.is_empty() {
        for (place, copy) in places.into_iter().zip(adopt_parts(world, parent, &nested)) {
            *place = copy;
        }
    }
    for &part in own.iter().flatten() {
        if node_mut(world, part)
            .is_some_and(|node| !core::mem::replace(&mut node.standing.claimed, true))
        {
            settle(world, part);
        }
    }
    own
}

/// Undoes [`claim_parts`] for all the parts of a prefab, and lets its stopgaps go.
pub fn release_parts(world: &mut World, prefab: Entity) {
    let mut parents = Vec::new();
    for part in subtree(world, prefab, |_| true) {
        if let Some(node) = node_mut(world, part) {
            node.standing.claimed = false;
            if core::mem::take(&mut node.standing.is_stopgap) {
                node.standing.generated_from = Some(Entity::PLACEHOLDER);
                parents.extend(node.parent);
            }
        }
    }
    resolve(world, parents);
}

/// Makes those of `parts` stand for no inherited part whose name they no longer share.
pub fn detach_from_renamed(world: &mut World, parts: impl IntoIterator<Item = Entity>) {
    let mut changed = Vec::new();
    for part in parts {
        let source = node(world, part).and_then(|it| it.standing.stands_for.first().copied());
        if source.is_some_and(|it| world.get::<Name>(it) != world.get::<Name>(part))
            && let Some(node) = node_mut(world, part)
        {
            node.standing = Standing::default();
            changed.extend([part].into_iter().chain(node.parent));
        }
    }
    resolve(world, changed);
}

/// Removes what a part has kept of one that its base has lost, except for its name.
pub fn forget_lost_part(world: &mut World, part: Entity) {
    if node_mut(world, part).is_some_and(|node| core::mem::take(&mut node.copies.has_kept_bases)) {
        state_bases(world, part, None, Vec::new());
    }
    let name = world.register_component::<Name>();
    if let Some(node) = node_mut(world, part).filter(|node| !node.copies.kept.is_empty()) {
        node.copies.kept.retain(|kept| kept.receipt.id != name);
        node.release_kept();
        resolve(world, [part]);
    }
}

/// Despawns parts. Those that are inherited do not come back.
pub fn drop_parts(world: &mut World, parts: &[Entity]) {
    for &part in parts {
        if let Some((parent, origin)) =
            node(world, part).and_then(|node| node.parent.zip(node.standing.origin))
            && let Some(parent) = node_mut(world, parent)
        {
            parent.copies.offered.push(origin);
        }
    }
    resolve_after(world, |world| despawn_trees(world, parts));
}

/// Brings back the inherited parts that have been dropped.
pub fn restore_parts(world: &mut World, prefab: Entity) {
    if let Some(node) = node_mut(world, prefab) {
        node.copies.offered.clear();
    }
    resolve(world, [prefab]);
}

/// The `IsA` and `Mixins` that the user has set. The `IsA` of a generated part does not count.
pub fn stated_bases(world: &World, prefab: Entity) -> (Option<Entity>, &[Entity]) {
    let link = node(world, prefab).and_then(|node| node.standing.generated_from);
    let base = world.get::<IsA>(prefab).map(|is_a| is_a.0);
    let mixins = world.get::<Mixins>(prefab).map(|mixins| &mixins.0[..]);
    (
        base.filter(|&base| Some(base) != link),
        mixins.unwrap_or_default(),
    )
}

/// Returns whether that changed anything.
pub fn state_bases(
    world: &mut World,
    prefab: Entity,
    base: Option<Entity>,
    mixins: Vec<Entity>,
) -> bool {
    let Some(link) = node(world, prefab).map(|node| node.standing.generated_from) else {
        return false;
    };
    if stated_bases(world, prefab) == (base, &mixins) {
        return false;
    }
    // Resolving checks the new bases for cycles.
    let mixins = (!mixins.is_empty()).then_some(Mixins(mixins));
    set_declared_bases(world, prefab, base.or(link).map(IsA), mixins);
    resolve(world, [prefab]);
    true
}

/// Whether variants get a component from their bases.
pub fn is_inheritable(world: &mut World, id: ComponentId) -> bool {
    policy_of(world, id) != Policy::Private
}

/// The components that a prefab passes on.
pub fn offered_components(world: &World, prefab: Entity) -> impl Iterator<Item = ComponentId> {
    let values = node(world, prefab)
        .into_iter()
        .flat_map(|node| &node.values);
    values.map(|value| value.id)
}

/// The entity that has the value which a prefab would inherit, had it none of its own.
pub fn inherited_from(world: &World, prefab: Entity, id: ComponentId) -> Option<Entity> {
    let mut bases = node(world, prefab)?.bases.iter();
    bases.find_map(|&base| Some(node(world, base)?.value(id)?.author))
}

/// Whether a prefab has a component that is neither a base's nor a requirement's default.
pub fn is_stated(world: &World, prefab: Entity, id: ComponentId) -> bool {
    node(world, prefab).is_some_and(|node| {
        !node.holds(world, prefab, id) && changed_tick(world, prefab, id).is_some()
    })
}

/// Inserts components in one go. What they require gives way to what the prefab inherits.
pub fn state_components(
    world: &mut World,
    prefab: Entity,
    values: Vec<(ComponentId, Box<dyn Reflect>)>,
) {
    let Ok(entity) = world.get_entity(prefab) else {
        return;
    };
    let infos = (values.iter()).filter_map(|(id, _)| world.components().get_info(*id));
    let mut implied: Vec<ComponentId> = infos
        .flat_map(|info| info.required_components().iter_ids())
        .filter(|&id| !entity.contains_id(id) && values.iter().all(|(stated, _)| *stated != id))
        .collect();
    implied.sort_unstable();
    implied.dedup();

    resolve_after(world, |world| {
        insert_row(world, prefab, |row, world| {
            for (id, value) in values {
                row.push_reflected(world, id, value);
            }
        });
        hold(world, prefab, &implied);
        resolve(world, [prefab]);
    });
}

/// Removes components from a prefab, which inherits them from then on.
pub fn unstate_components(world: &mut World, prefab: Entity, ids: &[ComponentId]) {
    if let Some(node) = node_mut(world, prefab) {
        node.copies
            .held
            .retain(|held| !ids.contains(&held.receipt.id));
    }
    let stowed = Vec::from_iter(ids.iter().filter_map(|&id| Stowed::id_for(world, id)));
    remove_all(world, prefab, ids.iter().copied().chain(stowed));
    resolve(world, [prefab]);
}

/// The inherited components that a prefab goes without.
pub fn dropped_components(world: &World, prefab: Entity) -> &[ComponentId] {
    node(world, prefab).map_or(&[], |node| &node.copies.dropped)
}

/// Sets [`dropped_components`].
pub fn drop_components(world: &mut World, prefab: Entity, ids: &[ComponentId]) {
    resolve_after(world, |world| {
        unstate_components(world, prefab, ids);
        if let Some(node) = node_mut(world, prefab) {
            node.copies.dropped = ids.to_vec();
        }
    });
}

/// Whether one of `prefabs` has an instance, or a variant that is not `among` these.
pub fn is_in_use(
    world: &World,
    prefabs: impl IntoIterator<Item = Entity>,
    among: &EntityHashSet,
) -> bool {
    let known = world.resource::<Prefabs>();
    let is_blend = |entity: &Entity| known.nodes.get(entity).is_some_and(|node| node.is_blend);
    let heirs = known.closure(prefabs, |node| node.dependents.iter().copied());
    heirs
        .iter()
        .any(|heir| !among.contains(heir) && !is_blend(heir))
        || has_instances(world, &heirs)
        || (world.get_resource::<OverrideRules>())
            .is_some_and(|rules| heirs.iter().any(|&it| (rules.is_attached)(world, it)))
}

/// A prefab, and a child of its own for each of its parts at any depth, parents first.
pub fn claim_tree(world: &mut World, prefab: Entity) -> Vec<Entity> {
    let (mut all, mut next) = (vec![prefab], 0);
    while let Some(&parent) = all.get(next) {
        settle(world, parent);
        let parts: Vec<Entity> = parts_of(world, parent).collect();
        all.extend(claim_parts(world, parent, &parts).into_iter().flatten());
        next += 1;
    }
    all
}
