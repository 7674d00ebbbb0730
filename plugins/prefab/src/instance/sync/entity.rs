//! Bringing the components of one entity in step. Only what differs is written.

use bevy_ecs::{component::ComponentId, prelude::*, relationship::RelationshipHookMode};
use bevy_lineage_support::internal::changed_tick;
use smallvec::SmallVec;

use super::departed::WithDeparted;
use crate::{
    components::{Carrier, CarriesNearby, Instanced, IsA},
    copy::{Insertion, Remap, Scratch, Source, Tag, is_required, remove_all, same_value},
    graph::{author_of, hush, node, set_tags, touch_tag},
    instance::{
        handed::value_at,
        marker::set_marker,
        ownership::{Ownership, Stamp, is_given},
        plan::IntoInstance,
        recipe::Recipe,
        root::live_root,
        spawn::Ids,
    },
    instanced_log::log_if_instanced,
    label::InstanceRoot,
    policy::{Policies, Policy},
};

/// What a sync does with one component of an instance.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::instance) enum Update {
    /// It is the instance's own, or nothing has changed.
    None,
    /// It equals the prefab's value as it is.
    Equal,
    Copied,
    /// It has got some fields of the prefab's value, and keeps others of its own.
    Merged,
}

/// Whether the prefab may have another value than when the instance was last in step.
fn is_behind(world: &World, own: Ownership, source: &Source) -> bool {
    let old = node(world, own.stamp.base).and_then(|node| node.value(source.id));
    let edited = changed_tick(world, source.author, source.id);
    own.is_unsure()
        || old.is_none_or(|old| {
            old.author != source.author || own.stamp.may_miss(world, old.author_since)
        })
        || edited.is_some_and(|tick| own.stamp.may_miss(world, tick))
}

/// Adds the prefab's value to `insertion`, if the instance's is out of date and is not its own.
///
/// `refers` tells whether the value has entities in it. If `has_other_parts`, those may be other
/// entities than before, so the value is copied even though the prefab's has not changed.
pub(in crate::instance) fn follow_value(
    world: &World,
    own: Ownership,
    (source, remap): (&Source, &dyn Remap),
    (refers, has_other_parts): (impl Fn() -> bool, bool),
    insertion: &mut Insertion,
) -> Update {
    let (id, is_behind) = (source.id, is_behind(world, own, source));
    if own.is_given(id) || !(is_behind || (has_other_parts && refers())) {
        return Update::None;
    }
    if own.follows(id) {
        if same_value(world, id, own.entity, source.author) && !refers() {
            return Update::Equal;
        }
        insertion.copy(world, source, remap);
        return Update::Copied;
    }
    if world.resource::<Policies>().by_field.contains(&id)
        && let Some(old) = value_at(world, own.stamp.base, id, own.stamp.tick)
        && insertion.merge(world, own.entity, source, old, remap)
    {
        return Update::Merged;
    }
    Update::None
}

/// Whether an instance that lacks a component was given one, and has removed it.
fn has_removed(world: &World, own: Ownership, id: ComponentId) -> bool {
    let old = node(world, own.stamp.base).and_then(|node| node.value(id));
    old.is_some_and(|value| {
        let was_copied = value.owned
            || value.policy == Policy::Copied
            || (value.policy == Policy::Look && world.get::<Instanced>(own.entity).is_none());
        was_copied && own.stamp.covers(world, value.since)
    })
}

/// Whether the instance was handed a value that the user had set, where the prefab now has a
/// default.
fn was_set(world: &World, own: Ownership, source: &Source) -> bool {
    let old = node(world, own.stamp.base).and_then(|node| node.value(source.id));
    old.is_some_and(|old| !old.is_default || own.stamp.may_miss(world, old.author_since))
}

/// The tags of a recipe that an entity with the components `present` lacks.
fn missing_tags<'a>(
    world: &World,
    recipe: &'a Recipe,
    present: &'a [ComponentId],
) -> impl Iterator<Item = &'a Tag> + use<'a> {
    let policies = world.resource::<Policies>();
    // An instance may have got something that must not have the companion, such as a mesh on loan.
    let mut unwanted = None;
    if let Some((rules, companion)) = policies.looks
        && present.contains(&policies.instanced.id)
        && !present.contains(&companion.id)
        && !(rules.wants_companion)(world, present)
    {
        unwanted = Some(companion.id);
    }
    (recipe.tags.iter()).filter(move |tag| !present.contains(&tag.id) && Some(tag.id) != unwanted)
}

/// Whether a component may have come from the prefab that the instance was last in step with.
fn was_handed_out(world: &World, own: Ownership, id: ComponentId) -> bool {
    let policies = world.resource::<Policies>();
    let from_prefab = match node(world, own.stamp.base) {
        Some(node) => node.value(id).is_some() || node.withdrawn.contains(&id),
        // The prefab's part has gone, and this one follows a namesake from now on.
        None => policies.known(id) == Some(Policy::Copied) && own.is_untouched(id),
    };
    from_prefab
        || matches!(policies.known(id), Some(Policy::Shared | Policy::Look))
        || (policies.looks).is_some_and(|(_, companion)| companion.id == id)
}

/// The components to remove from an entity that has `present`, and is about to have `handed`.
fn obsolete_components(
    world: &World,
    own: Ownership,
    recipe: &Recipe,
    (present, handed): (&[ComponentId], &[ComponentId]),
    is_kept: impl Fn(ComponentId) -> bool,
) -> Vec<ComponentId> {
    let tags = [
        Some(world.resource::<Policies>().instanced.id),
        world.component_id::<CarriesNearby>(),
    ];
    let (mut obsolete, staying): (Vec<_>, Vec<_>) = present.iter().partition(|&&id| {
        let is_wanted = recipe.copies.iter().any(|source| source.id == id)
            || recipe.tags.iter().any(|tag| tag.id == id);
        !is_wanted && (tags.contains(&Some(id)) || (was_handed_out(world, own, id) && !is_kept(id)))
    });
    obsolete.retain(|&id| {
        recipe.shared.contains(&id)
            || !is_required(world, id, staying.iter().chain(handed).copied())
    });
    // A new copy may bring one of these along as a requirement.
    obsolete.extend(recipe.shared.iter().filter(|id| !present.contains(id)));
    obsolete
}

/// What the entities of one instance share while they are synced.
pub(super) struct Syncing {
    pub(super) ids: Ids,
    pub(super) scratch: Scratch,
    /// Whether a reference to a part may mean another entity than before.
    pub(super) has_other_parts: bool,
    /// Whether any step has no entity.
    pub(super) has_gaps: bool,
}

impl Syncing {
    /// `implied` are components that have only just come, as requirements.
    pub(super) fn sync_entity(
        &mut self,
        world: &mut World,
        at: &IntoInstance,
        old: Stamp,
        implied: &[ComponentId],
    ) {
        let (entity, recipe, ids) = (at.entities[at.step], at.plan.recipe(at.step), self.ids);
        let Ok(location) = world.entities().get_spawned(entity) else {
            return;
        };
        // A tick for each entity, so that what observers of earlier ones write is newer than its
        // stamp.
        world.increment_change_tick();
        let present = world.archetypes()[location.archetype_id].components();
        let own = Ownership::since(world, entity, old);

        let remap = &WithDeparted::new(world, at, self.has_gaps);
        let mut insertion = Insertion::new(world, &mut self.scratch);
        let mut handed: SmallVec<[ComponentId; 8]> = SmallVec::from_slice(implied);
        for source in &recipe.copies {
            let id = source.id;
            if implied.contains(&id) || (!present.contains(&id) && !has_removed(world, own, id)) {
                insertion.copy(world, source, remap);
                handed.push(id);
            }
        }
        let former_values = (recipe.left_to_hooks.iter()).filter(|it| was_set(world, own, it));
        for source in recipe.copies.iter().chain(former_values) {
            if present.contains(&source.id) && !implied.contains(&source.id) {
                let references = (|| source.refers(world) == Some(true), self.has_other_parts);
                let update = follow_value(world, own, (source, remap), references, &mut insertion);
                handed
                    .extend(matches!(update, Update::Equal | Update::Copied).then_some(source.id));
            }
        }
        for tag in missing_tags(world, recipe, present) {
            tag.push(&mut insertion.row, world);
            handed.push(tag.id);
        }
        let is_relinked = place(world, own, at, ids, &mut insertion, &mut handed);

        let is_kept = |id| {
            let keeps_name = id == ids.name && (at.step == 0 || recipe.name.is_some());
            keeps_name || !(implied.contains(&id) || own.follows(id))
        };
        let mut obsolete = obsolete_components(world, own, recipe, (present, &handed), is_kept);
        let carries_others = world.get::<Carrier>(entity) != recipe.carrier.as_ref();
        if carries_others {
            match &recipe.carrier {
                Some(carrier) => insertion.row.push(world, ids.carrier, carrier.clone()),
                None => obsolete.push(ids.carrier),
            }
        }
        handed.extend(obsolete.iter().copied());

        own.settle(&handed).apply(world);
        if is_relinked {
            insertion.write_early(world, entity, remap);
            hush(world, entity);
        }
        insertion.write(world, entity, RelationshipHookMode::Run, remap);
        if node(world, entity).is_some() {
            return;
        }
        set_marker(world, entity, Some(recipe.prefab));
        obsolete.retain(|&id| !is_given(world, entity, id));
        remove_all(world, entity, obsolete);
        set_tags(world, entity, Some(recipe.prefab));
        if carries_others {
            log_if_instanced(&mut world.into(), entity);
        }
        touch_switched(world, entity, old.base, recipe);
    }
}

/// Makes `SharedRef` report each shared value that comes from another prefab than under `old_base`.
fn touch_switched(world: &mut World, entity: Entity, old_base: Entity, recipe: &Recipe) {
    for &id in &recipe.shared {
        if author_of(world, old_base, id) != author_of(world, recipe.prefab, id) {
            touch_tag(world, entity, id);
        }
    }
}

/// Adds what an entity needs to have its name, parent and base. Returns whether that is a new
/// `IsA`.
fn place(
    world: &World,
    own: Ownership,
    at: &IntoInstance,
    ids: Ids,
    insertion: &mut Insertion,
    handed: &mut SmallVec<[ComponentId; 8]>,
) -> bool {
    let (entity, recipe, row) = (own.entity, at.plan.recipe(at.step), &mut insertion.row);
    let is_rebased = own.stamp.base != recipe.prefab;
    if at.step == 0 {
        let (old, new) = (world.get::<InstanceRoot>(entity), live_root(world));
        if old.map_or(is_rebased, |&old| old != new) {
            row.push(world, ids.root, new);
        }
        return false;
    }

    let old_name = world.get::<Name>(entity);
    if let Some(name) = recipe
        .name
        .as_ref()
        .filter(|name| old_name != Some(name.get()))
        && old_name.map_or_else(
            || !has_removed(world, own, ids.name),
            |_| own.follows(ids.name),
        )
    {
        row.push(world, ids.name, name.hand_out());
        handed.push(ids.name);
    }
    let parent = at.entities[at.plan.steps[at.step].parent as usize];
    if own.is_untouched(ids.child_of)
        && world.entities().contains_spawned(parent)
        && world.get::<ChildOf>(entity) != Some(&ChildOf(parent))
    {
        row.push(world, ids.child_of, ChildOf(parent));
    }
    if is_rebased {
        row.push(world, ids.is_a, IsA(recipe.prefab));
    }
    is_rebased
}
