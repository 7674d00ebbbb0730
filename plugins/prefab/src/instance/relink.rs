//! Links the instances that Bevy's world serialization has loaded to their prefabs.
//!
//! A loaded `IsA` names an entity of an earlier run. So the root finds its prefab by the label in
//! its `InstanceRoot`, and the parts are matched with that prefab's plan by their names. A value
//! that equals the prefab's counts as handed out, and follows a refresh. A root whose prefab is not
//! there yet waits.

use core::cell::OnceCell;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityIndexSet},
    prelude::*,
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{ancestors, name_of, subtree},
};
use tracing::{error, warn};

use super::{
    adopt::{adopt_with, finish_clones, spawn_missing_parts},
    bases::link,
    by_label::{link_by_label, wants_other_bases},
    enroll::enroll,
    layout::{History, plan_of_instance},
    matching::match_parts,
    ownership::note_given,
    plan::{IntoInstance, Plan},
    root::{Unready, announce, is_root, live_root},
    spawn::Ids,
};
use crate::{
    components::{IsA, Mixins, Prefab, PrefabLabel},
    copy::{
        copy_all, insert_row, is_default, is_reflected, may_refer, redirect, references,
        remove_all, same_value,
    },
    graph::{
        Catalogue, Prefabs, authoring::parts_of, declared_bases, describe_ambiguity, hold,
        is_template, merged_base, node, resolve, resolve_after, resolve_edited, set_base,
        set_declared_bases,
    },
    instanced_log::log_if_instanced,
    label::{InstanceRoot, Labels, NamedPrefabs, STEP, WorldDirectory, give_labels},
    policy::is_look,
};

/// Why a loaded root has no prefab yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Obstacle {
    Missing(&'static str),
    Ambiguous(&'static str),
}

/// Finds the prefabs of many roots.
#[derive(Default)]
pub(super) struct Finder(OnceCell<Catalogue>);

impl Finder {
    fn candidates(&self, world: &World, label: &str, is_from_0_1: bool) -> &[Entity] {
        let catalogue = self.0.get_or_init(|| Catalogue::of(world));
        // 0.1 saved the name of a prefab from a file too.
        let is_old = is_from_0_1 && !catalogue.with_name(label).is_empty();
        if is_old {
            catalogue.with_name(label)
        } else {
            catalogue.find(label)
        }
    }

    pub(super) fn whole_prefab(
        &self,
        world: &World,
        label: &'static str,
        is_from_0_1: bool,
    ) -> Result<Entity, Obstacle> {
        match *self.candidates(world, label, is_from_0_1) {
            [] => Err(Obstacle::Missing(label)),
            [only] => Ok(only),
            _ => Err(Obstacle::Ambiguous(label)),
        }
    }

    fn find(
        &self,
        world: &World,
        labels: &Labels,
        label: &'static str,
    ) -> Result<Entity, Obstacle> {
        let mut fields = label.split(STEP);
        let label = fields.next().unwrap_or_default();
        let mut found = self.whole_prefab(world, label, labels.count.is_none())?;
        while let Some((name, nth)) = fields.next().zip(fields.next()) {
            let mut namesakes = parts_of(world, found).filter(|&it| name_of(world, it) == name);
            let Some(part) = nth.parse().ok().and_then(|nth| namesakes.nth(nth)) else {
                error!(
                    "A loaded component names the part `{name}` of {}, which has gone. It names `Entity::PLACEHOLDER` now.",
                    world.path(found)
                );
                return Ok(Entity::PLACEHOLDER);
            };
            found = part;
        }
        Ok(found)
    }
}

pub(crate) fn finish_loading(world: &mut World) {
    let Unready {
        loaded, referrers, ..
    } = world.resource();
    if loaded.is_empty() && referrers.is_empty() {
        return;
    }
    let loaded = core::mem::take(&mut world.resource_mut::<Unready>().loaded);
    let (prefabs, instances): (Vec<Entity>, Vec<Entity>) = (loaded.into_iter())
        .filter(|&entity| world.entities().contains_spawned(entity))
        .partition(|&entity| world.get::<Prefab>(entity).is_some());
    enroll_loaded(world, &prefabs);
    resolve_edited(world);
    let referrers = core::mem::take(&mut world.resource_mut::<Unready>().referrers);
    relink_all(world, referrers);

    let child_of = Ids::new(world).child_of;
    let (mut roots, mut rootless) = (Vec::new(), Vec::new());
    for entity in instances {
        let is_whole_prefab = |base| node(world, base).is_some_and(|node| node.parent.is_none());
        if is_template(world, entity) {
            continue;
        } else if is_root(world, entity) {
            roots.push(entity);
        } else if declared_bases(world, entity).any(is_whole_prefab) {
            // The scene names a prefab, and does not hold an instance that was saved.
            link(world, entity, None, &[]);
            continue;
        } else if has_lost_base(world, entity)
            && !ancestors(world, entity).any(|it| is_root(world, it))
        {
            rootless.push(entity);
        }
        adopt_with(world, entity, &[child_of]);
    }
    if let Some(&first) = rootless.first() {
        error!(
            "{} and {} more loaded entities share nothing, because the save does not say which prefab \
             they have. Save each instance with its root, and if the save has a filter, allow `IsA` and \
             `InstanceRoot`.",
            world.path(first),
            rootless.len() - 1,
        );
    }
    relink_all(world, roots);
}

fn has_lost_base(world: &World, entity: Entity) -> bool {
    (world.get::<IsA>(entity)).is_some_and(|is_a| !world.entities().contains_spawned(is_a.0))
}

fn enroll_loaded(world: &mut World, prefabs: &[Entity]) {
    resolve_after(world, |world| {
        for &prefab in prefabs {
            let unknown = |&entity: &Entity| {
                world.get::<Prefab>(entity).is_some() && node(world, entity).is_none()
            };
            let top = ancestors(world, prefab).take_while(unknown).last();
            enroll(world, top.unwrap_or(prefab));
        }
    });
    // A saved variant does not say which of its values were only copies.
    for &prefab in prefabs {
        let Some(known) = node(world, prefab) else {
            continue;
        };
        let is_copy = |&id: &ComponentId| {
            let inherited = known
                .bases
                .iter()
                .find_map(|&base| node(world, base)?.value(id));
            inherited.is_some_and(|value| same_value(world, id, prefab, value.author))
        };
        let copies: Vec<ComponentId> = known
            .values
            .iter()
            .map(|value| value.id)
            .filter(is_copy)
            .collect();
        hold(world, prefab, &copies);
    }
    resolve(world, prefabs.iter().copied());
}

/// A root that cannot be linked waits. Each obstacle is logged once.
pub(super) fn relink_all(world: &mut World, roots: impl IntoIterator<Item = Entity>) {
    let finder = Finder::default();
    for root in roots {
        let (is_from_0_1, outcome, trouble) = match (world.get(root), world.get(root)) {
            _ if wants_other_bases(world, root) => (
                false,
                link_by_label(world, root, &finder),
                "has no prefab yet",
            ),
            // It has waited with a label, and has been given its bases in another way.
            (Some(&label), _)
                if label == live_root(world) && world.get::<PrefabLabel>(root).is_some() =>
            {
                continue;
            }
            (Some(&InstanceRoot(labels)), _) => (
                labels.count.is_none(),
                relink(world, root, labels, &finder),
                "shares nothing yet",
            ),
            (_, Some(&NamedPrefabs(InstanceRoot(labels)))) => {
                let outcome = mend_references(world, &[root], labels, &finder);
                give_labels(world, outcome.ok().map(|()| root));
                (labels.count.is_none(), outcome, "names no prefab yet")
            }
            _ => continue,
        };
        let Err(obstacle) = outcome else {
            continue;
        };
        let (Obstacle::Missing(label) | Obstacle::Ambiguous(label)) = obstacle;
        let unready = world.resource_mut::<Unready>().into_inner();
        unready.waiting.insert(root);
        let is_ambiguous = obstacle == Obstacle::Ambiguous(label);
        if unready.awaited.insert(label, is_ambiguous) == Some(is_ambiguous) {
            continue;
        }
        if is_ambiguous {
            let ambiguity =
                describe_ambiguity(world, label, finder.candidates(world, label, is_from_0_1));
            error!("{} {trouble}, because {ambiguity}", world.path(root));
        } else if !unready
            .is_loadable
            .is_some_and(|is_loadable| is_loadable(label))
        {
            warn!(
                "{} {trouble}, because the prefab `{label}` does not exist. Spawn a prefab of that name.",
                world.path(root),
            );
        }
    }
}

/// Finds the prefab of a loaded instance, and that of each part.
fn relink(
    world: &mut World,
    root: Entity,
    labels: &Labels,
    finder: &Finder,
) -> Result<(), Obstacle> {
    if has_lost_base(world, root) && labels.own.is_empty() {
        error!(
            "{} shares nothing, because its prefab was not saved with it and had no name. Give \
             the prefab a `Name`, or save it too.",
            world.path(root),
        );
        return Ok(());
    }
    let base = has_lost_base(world, root)
        .then(|| finder.find(world, labels, labels.own))
        .transpose()?;
    if !labels.others.is_empty() {
        let entities = subtree(world, root, |it| it == root || !is_root(world, it));
        mend_references(world, &entities, labels, finder)?;
    }
    if let Some(base) = base {
        set_base(world, root, base);
    }
    let count = world
        .resource::<WorldDirectory>()
        .0
        .count(world.entity(root).into());
    let was_filtered = labels.count.is_some_and(|saved| count < saved);
    let label = live_root(world);
    world.entity_mut(root).insert(label);

    if let Some((base, _)) = merged_base(world, root)
        && let Some(plan) = plan_of_instance(world, root, base, History::Loaded)
    {
        let entities = match_parts(world, root, &plan, History::Loaded).entities;
        for step in (0..entities.len()).filter(|&step| entities[step] != Entity::PLACEHOLDER) {
            relink_entity(world, &plan, (step, &entities), was_filtered);
        }
        relink_moved_parts(world, &plan, entities.clone(), was_filtered);
        if entities[1..]
            .iter()
            .all(|&part| part == Entity::PLACEHOLDER)
        {
            spawn_missing_parts(world, root);
        }
    }
    announce(world, root);
    Ok(())
}

/// Links the parts that are not where the plan has them to the steps of their names. A refresh would
/// otherwise take them for parts that the prefab has lost.
fn relink_moved_parts(
    world: &mut World,
    plan: &Plan,
    mut entities: Vec<Entity>,
    was_filtered: bool,
) {
    let (root, child_of) = (entities[0], Ids::new(world).child_of);
    let mut moved = subtree(world, root, |it| it == root || !is_root(world, it));
    moved.retain(|&it| !is_root(world, it) && has_lost_base(world, it));
    for part in moved {
        let name = world.get::<Name>(part);
        let steps =
            (1..entities.len()).filter(|&it| name.is_some() && plan.recipe(it).name() == name);
        if let Some(step) = steps.min_by_key(|&it| entities[it] != Entity::PLACEHOLDER) {
            entities[step] = part;
            relink_entity(world, plan, (step, &entities), was_filtered);
            if world.get(part).map(ChildOf::parent)
                != Some(entities[plan.steps[step].parent as usize])
            {
                note_given(&mut world.into(), part, &[child_of]);
            }
        }
    }
}

/// Points the components that named a prefab at that prefab again. It changes all or none.
fn mend_references(
    world: &mut World,
    entities: &[Entity],
    labels: &Labels,
    finder: &Finder,
) -> Result<(), Obstacle> {
    let lost = (labels.others.iter().copied())
        .filter(|&(prefab, _)| !world.entities().contains_spawned(prefab));
    let lost: EntityHashMap<&str> = lost.collect();
    if lost.is_empty() {
        return Ok(());
    }
    let (mut found, mut values) = (EntityHashMap::new(), Vec::new());
    for &entity in entities {
        let ids = world.entity(entity).archetype().components().to_vec();
        let links = [
            world.component_id::<IsA>(),
            world.component_id::<InstanceRoot>(),
            world.component_id::<NamedPrefabs>(),
        ];
        for id in ids
            .into_iter()
            .filter(|&id| may_refer(world, id) && !links.contains(&Some(id)))
        {
            for old in references(world, id, entity).unwrap_or_default() {
                if let Some(label) = lost.get(&old) {
                    found.insert(old, finder.find(world, labels, label)?);
                    values.push((entity, id));
                }
            }
        }
    }
    values.dedup();
    for (entity, id) in values {
        if Some(id) == world.component_id::<Mixins>() {
            let mixins = world
                .get::<Mixins>(entity)
                .map(|it| it.0.iter().map(|old| *found.get(old).unwrap_or(old)));
            let mixins = mixins.map(|all| Mixins(all.collect()));
            set_declared_bases(world, entity, world.get(entity).copied(), mixins);
        } else {
            redirect(world, entity, id, &mut found);
        }
    }
    Ok(())
}

fn relink_entity(
    world: &mut World,
    plan: &Plan,
    (step, entities): (usize, &[Entity]),
    was_filtered: bool,
) {
    let (ids, entity, recipe) = (Ids::new(world), entities[step], plan.recipe(step));
    let has = |world: &World, id| world.get_entity(entity).is_ok_and(|it| it.contains_id(id));
    if step > 0 {
        set_base(world, entity, recipe.prefab);
    }
    // A look that was lent to it may have been saved. One without a path has come back as the
    // default.
    let is_lent = |&id: &ComponentId| {
        let author = node(world, recipe.prefab)
            .and_then(|it| it.value(id))
            .map(|it| it.author);
        is_look(world, id)
            && (is_default(world, entity, id)
                || author.is_some_and(|it| same_value(world, id, entity, it)))
    };
    let lent: Vec<_> = recipe.shared.iter().copied().filter(is_lent).collect();
    remove_all(world, entity, lent);

    let unsaved = recipe
        .copies
        .iter()
        .filter(|it| !has(world, it.id) && (was_filtered || !is_reflected(world, it.id)));
    let unsaved: Vec<_> = unsaved.collect();
    copy_all(
        world,
        entity,
        unsaved.iter().copied(),
        &IntoInstance {
            plan,
            step,
            entities,
        },
    );
    insert_row(world, entity, |row, world| {
        (recipe.tags.iter().filter(|tag| !has(world, tag.id))).for_each(|tag| tag.push(row, world));
    });
    if let Some((carrier, mut found)) = recipe
        .carrier
        .clone()
        .zip(world.get_entity_mut(entity).ok())
    {
        found.insert(carrier);
    }
    log_if_instanced(&mut world.into(), entity);

    let equal =
        (recipe.copies.iter()).filter(|source| same_value(world, source.id, entity, source.author));
    let mut untouched: Vec<ComponentId> = equal.chain(unsaved).map(|source| source.id).collect();
    untouched.push(ids.child_of);
    if step > 0 {
        untouched.extend(world.component_id::<IsA>());
    }
    untouched.extend(recipe.tags.iter().map(|tag| tag.id));
    untouched.extend((step > 0 && world.get::<Name>(entity) == recipe.name()).then_some(ids.name));
    adopt_with(world, entity, &untouched);
}

/// Announces the clones that are complete by now, and links the instances whose prefab has come.
pub(crate) fn retry_waiting(world: &mut World) {
    finish_clones(world);
    let epoch = world.resource::<Prefabs>().epoch;
    let mut unready = world.resource_mut::<Unready>();
    let unannounced = core::mem::take(&mut unready.unannounced);
    let mut waiting = EntityIndexSet::default();
    if core::mem::replace(&mut unready.tried_at, epoch) != epoch {
        waiting = core::mem::take(&mut unready.waiting);
    }
    unannounced
        .into_iter()
        .for_each(|root| announce(world, root));
    relink_all(world, waiting);
    let mut unready = world.resource_mut::<Unready>();
    if unready.waiting.is_empty() {
        unready.awaited.clear();
    }
}

/// Tells which labels a plugin will load the prefabs of, so that there is no warning of those.
pub fn set_loadable_labels(world: &mut World, is_loadable: fn(&str) -> bool) {
    world.resource_mut::<Unready>().is_loadable = Some(is_loadable);
}

/// A run condition for the system that calls [`awaited_labels`]. It also holds once after the last
/// label has gone.
pub fn are_labels_awaited(world: &World, mut was_any: Local<bool>) -> bool {
    let is_any = !world.resource::<Unready>().awaited.is_empty();
    core::mem::replace(&mut *was_any, is_any) || is_any
}

/// The loadable labels that instances wait for.
pub fn awaited_labels(world: &World) -> Vec<&'static str> {
    let Unready {
        awaited,
        is_loadable,
        ..
    } = world.resource();
    let labels = awaited.keys().copied();
    labels
        .filter(|label| is_loadable.is_some_and(|it| it(label)))
        .collect()
}
