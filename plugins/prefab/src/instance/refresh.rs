//! Bringing a live instance in step with an edited prefab, or with another one.

use bevy_ecs::{
    bundle::BundleScratch,
    component::ComponentId,
    entity::EntityHashSet,
    prelude::*,
    relationship::{OrderedRelationshipSourceCollection, RelationshipHookMode, RelationshipTarget},
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{ancestors, subtree},
};

use super::{
    adopt::finish_loading,
    bases::label_of_instance,
    handed::{forget_old, holds_handed_value},
    matching::{Matched, is_in_place, match_parts},
    spawn::{Arrival, Ids, Spawner},
    stamp::{Stamp, base_of, in_own_tick, is_root, note_restored, set_stamp},
    tags::{instances_with_base, set_marker, set_tags, touch_tag},
};
use crate::{
    Instanced, IsA,
    copy::{Insertion, Source, copy_all, is_required, remove_all},
    link::{hush, is_pending},
    plan::{IntoInstance, Plan, plan_for},
    policy::{Policies, Policy},
    registry::{Prefabs, node},
    resolve::resolve_edited,
};

/// What becomes of a part that the instance was given once and does not have any more.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    /// The user removed it, so it stays away.
    Keep,
    Spawn,
}

/// Refreshes the instances of `prefabs`, of their variants, and of the prefabs that nest either.
pub fn refresh_instances(world: &mut World, prefabs: &[Entity]) {
    world.flush();
    finish_loading(world);
    resolve_edited(world);
    let trees = (prefabs.iter()).flat_map(|&prefab| subtree(world, prefab, |_| true));
    let users = world.resource::<Prefabs>().users(trees);
    for root in instances_with_base(world, &users) {
        if let Some(stamp) =
            Stamp::of(world, root).filter(|_| is_root(world, root) && !is_pending(world, root))
            && let Some(plan) = plan_for(world, stamp.base)
        {
            in_own_tick(world, |world| {
                sync_instance(world, root, &plan, stamp, &[], Missing::Keep)
            });
        }
    }
    users
        .into_iter()
        .for_each(|prefab| forget_old(world, prefab));
}

/// Makes an instance what `plan` describes, except where it has been changed since `previous`.
pub(crate) fn sync_instance(
    world: &mut World,
    root: Entity,
    plan: &Plan,
    previous: Stamp,
    implied: &[ComponentId],
    missing: Missing,
) {
    let Matched {
        mut entities,
        surplus,
    } = match_parts(world, root, plan, false);
    let mut stamps: Vec<Option<Stamp>> = entities
        .iter()
        .map(|&entity| Stamp::of(world, entity))
        .collect();
    stamps[0] = Some(previous);

    let mut new_steps = Vec::new();
    for step in 1..plan.steps.len() {
        let parent = plan.steps[step].parent as usize;
        let removed = missing == Missing::Keep
            && stamps[parent].is_some_and(|stamp| was_given(world, stamp, plan, step));
        if entities[step] == Entity::PLACEHOLDER
            && entities[parent] != Entity::PLACEHOLDER
            && !removed
        {
            entities[step] = world.spawn_empty().id();
            new_steps.push(step);
        }
    }

    let mut spawner = Spawner::new(world, plan, usize::from(!new_steps.is_empty()));
    spawner.entities.clone_from(&entities);
    for (step, stamp) in stamps.into_iter().enumerate() {
        let remap = IntoInstance {
            plan,
            step,
            entities: &entities,
        };
        if let Some(stamp) = stamp {
            sync_entity(world, &remap, stamp, if step == 0 { implied } else { &[] });
        } else if entities[step] != Entity::PLACEHOLDER {
            spawner.spawn_part(world, 0, step, Arrival::Alone);
        }
    }
    for step in new_steps {
        place_among_siblings(world, plan, &entities, step);
    }
    remove_parts(world, &surplus);
}

/// Whether the instance was given this part, or its namesake, when its parent was last in step.
fn was_given(world: &World, parent: Stamp, plan: &Plan, step: usize) -> bool {
    let recipe = plan.recipe(step);
    if parent.base == plan.recipe(plan.steps[step].parent as usize).prefab {
        return parent.covers(world, plan.steps[step].since);
    }
    let given = || {
        node(world, parent.base)
            .into_iter()
            .flat_map(|node| &node.parts)
            .filter(|part| parent.covers(world, part.since))
    };
    if given().any(|part| part.origin == recipe.origin) {
        return true;
    }
    // Among namesakes, the first in one prefab corresponds to the first in the other.
    let Some(name) = &recipe.name else {
        return false;
    };
    let siblings = plan
        .children(plan.steps[step].parent as usize)
        .take_while(|&sibling| sibling < step);
    let earlier = siblings
        .filter(|&sibling| plan.recipe(sibling).name.as_ref() == Some(name))
        .count();
    given()
        .filter(|part| world.get::<Name>(part.entity) == Some(name))
        .count()
        > earlier
}

fn sync_entity(world: &mut World, at: &IntoInstance, old: Stamp, implied: &[ComponentId]) {
    let (entity, recipe, ids) = (
        at.entities[at.step],
        at.plan.recipe(at.step),
        Ids::new(world),
    );
    let Ok(entity_ref) = world.get_entity(entity) else {
        return;
    };
    let present = entity_ref.archetype().components().to_vec();
    let old_node = node(world, old.base);
    let policies = world.resource::<Policies>();
    let was_instanced = entity_ref.contains::<Instanced>();

    let follows = |id| match present.contains(&id) {
        true => {
            implied.contains(&id)
                || old.is_untouched(world, entity, id)
                || holds_handed_value(world, entity, old.base, id)
        }
        // It is new, unless the instance was given one and has removed it.
        false => !old_node
            .and_then(|node| node.value(id))
            .is_some_and(|value| {
                let copied = value.owned
                    || value.policy == Policy::Copied
                    || (value.policy == Policy::Look && !was_instanced);
                copied && old.covers(world, value.since)
            }),
    };
    let given: Vec<&Source> = recipe
        .copies
        .iter()
        .filter(|source| follows(source.id))
        .collect();
    let renamed = at.step > 0 && follows(ids.name);
    let parent = at.entities[at.plan.steps[at.step].parent as usize];
    let in_place = at.step > 0 && is_in_place(world, entity);

    let was_handed_out = |id| {
        let from_prefab = match old_node {
            Some(node) => node.value(id).is_some() || node.withdrawn.contains(&id),
            // The prefab's part has gone, and this one follows a namesake from now on.
            None => {
                policies.known(id) == Some(Policy::Copied) && old.is_untouched(world, entity, id)
            }
        };
        from_prefab
            || matches!(policies.known(id), Some(Policy::Shared | Policy::Look))
            || policies
                .looks
                .is_some_and(|(_, companion)| companion.id == id)
    };
    let wanted = |id| {
        recipe.copies.iter().any(|source| source.id == id)
            || recipe.tags.iter().any(|tag| tag.id == id)
            || (id == ids.name && (at.step == 0 || recipe.name.is_some()))
    };
    let (mut obsolete, mut staying): (Vec<_>, Vec<_>) = present.iter().partition(|&&id| {
        !wanted(id) && (id == policies.instanced.id || (was_handed_out(id) && follows(id)))
    });
    staying.extend(given.iter().map(|source| source.id));
    obsolete.retain(|&id| {
        recipe.shared.contains(&id) || !is_required(world, id, staying.iter().copied())
    });
    obsolete.extend(recipe.shared.iter().filter(|id| !present.contains(id)));
    // What stays without being written must still count as untouched afterwards.
    let mut untouched: Vec<ComponentId> = present
        .iter()
        .copied()
        .filter(|&id| {
            was_handed_out(id) && policies.known(id) != Some(Policy::Directive) && follows(id)
        })
        .collect();
    untouched.extend(given.iter().map(|source| source.id));
    untouched.extend(
        renamed
            .then_some(ids.name)
            .into_iter()
            .chain(in_place.then_some(ids.child_of)),
    );

    let new_node = node(world, recipe.prefab);
    let author =
        |node: Option<&crate::registry::Node>, id| node?.value(id).map(|value| value.author);
    let switched: Vec<ComponentId> = recipe
        .shared
        .iter()
        .copied()
        .filter(|&id| author(old_node, id) != author(new_node, id))
        .collect();

    let mut scratch = BundleScratch::default();
    let mut insertion = Insertion::new(world, &mut scratch);
    given
        .iter()
        .for_each(|source| insertion.copy(world, source, at));
    let row = &mut insertion.row;
    recipe
        .tags
        .iter()
        .filter(|tag| !present.contains(&tag.id))
        .for_each(|tag| tag.push(row, world));
    if let Some(name) = recipe
        .name
        .as_ref()
        .filter(|&name| renamed && world.get::<Name>(entity) != Some(name))
    {
        row.push(world, ids.name, name.clone());
    }
    if in_place
        && parent != Entity::PLACEHOLDER
        && world.get::<ChildOf>(entity) != Some(&ChildOf(parent))
    {
        row.push(world, ids.child_of, ChildOf(parent));
    }
    if at.step == 0 && (is_root(world, entity) || old.base != recipe.prefab) {
        row.push(world, ids.root, label_of_instance(world, entity));
    }
    if at.step > 0 && old.base != recipe.prefab {
        row.push(world, ids.is_a, IsA(recipe.prefab));
        hush(world, entity);
    }

    let tick = world.change_tick();
    insertion.write(world, entity, RelationshipHookMode::Run, at);
    set_marker(world, entity, Some(recipe.prefab));
    remove_all(world, entity, obsolete);
    set_tags(world, entity, Some(recipe.prefab));
    set_stamp(world, entity, tick, untouched);
    switched
        .into_iter()
        .for_each(|id| touch_tag(world, entity, id));
}

/// Puts a new part behind the part that precedes it in the prefab.
fn place_among_siblings(world: &mut World, plan: &Plan, entities: &[Entity], step: usize) {
    let parent = plan.steps[step].parent as usize;
    let Some(mut children) = world.get_mut::<Children>(entities[parent]) else {
        return;
    };
    let earlier: Vec<usize> = plan
        .children(parent)
        .take_while(|&sibling| sibling < step)
        .collect();
    let previous = earlier
        .iter()
        .rev()
        .find_map(|&sibling| children.iter().position(|child| child == entities[sibling]));
    children
        .collection_mut_risky()
        .place(entities[step], previous.map_or(0, |position| position + 1));
}

/// Despawns parts. What the user attached to them moves up to the nearest entity that stays.
fn remove_parts(world: &mut World, surplus: &[Entity]) {
    let going: EntityHashSet = surplus.iter().copied().collect();
    for &part in surplus {
        let refuge = ancestors(world, part).find(|ancestor| !going.contains(ancestor));
        let children = world.get::<Children>(part).into_iter().flatten().copied();
        for child in children
            .filter(|child| !going.contains(child))
            .collect::<Vec<_>>()
        {
            if let (Some(refuge), Ok(mut child)) = (refuge, world.get_entity_mut(child)) {
                child.insert(ChildOf(refuge));
            }
        }
    }
    for &part in surplus {
        world.despawn_tree(part);
    }
}

/// Gives an instance or a part its prefab's value of a component. With `follow`, a refresh may
/// replace it again.
pub(crate) fn copy_from_prefab(
    world: &mut World,
    entity: Entity,
    id: ComponentId,
    follow: bool,
) -> Option<()> {
    let root = core::iter::once(entity)
        .chain(ancestors(world, entity))
        .find(|&entity| is_root(world, entity));
    let plan = root
        .and_then(|root| base_of(world, root))
        .and_then(|base| plan_for(world, base));
    let value = *node(world, base_of(world, entity)?)?.value(id)?;
    let source = Source::new(world, id, value.author)?;

    let entities = root
        .zip(plan.as_ref())
        .map(|(root, plan)| match_parts(world, root, plan, false).entities);
    let step = entities
        .as_ref()
        .and_then(|entities| entities.iter().position(|&part| part == entity));
    match (&plan, &entities, step) {
        (Some(plan), Some(entities), Some(step)) => copy_all(
            world,
            entity,
            [&source],
            &IntoInstance {
                plan,
                step,
                entities,
            },
        ),
        // A part that has left its instance has no relatives to refer to.
        _ => copy_all(world, entity, [&source], &()),
    }
    if follow {
        note_restored(world, entity, [id]);
    }
    Some(())
}
