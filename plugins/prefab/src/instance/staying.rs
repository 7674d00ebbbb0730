//! Which parts of a `Folded` prefab *stay* entities in its instances, and why.
//!
//! A part folds only if no behaviour could be lost by that. So it stays if it has a component that
//! is more than its look or its place, if a component refers to it, or if a part below it stays.
//!
//! An `UnfoldedNearby` part is *away*: it folds whatever it has, and so does all below it, until one
//! instance keeps it. Only a reference from outside makes it stay.
//!
//! A skin refers to its joints. While it folds they can too, and when it stays they must.

use bevy_ecs::{
    change_detection::Tick,
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_lineage_support::internal::{changed_tick, component_name, is_insert_watched};
use bevy_platform::collections::HashMap;

use super::observe::observed_prefabs;
use crate::{
    components::{Unfolded, UnfoldedNearby},
    copy::{may_refer, probe_references, references},
    graph::{Prefabs, Value, authoring::parts_of, is_folded, is_preview, node},
    policy::{Policy, PoseRules, is_foldable},
};

#[derive(Clone, Copy)]
enum Reason {
    Component(ComponentId),
    Observed,
    /// By this component of this prefab.
    Referred(ComponentId, Entity),
    /// This part of it stays.
    Part(Entity),
}

/// What is known about all the parts of one prefab, nested ones included.
pub(super) struct Staying {
    /// The prefab and all those parts, each after the parts that it has.
    pub(super) nodes: Vec<Entity>,
    reasons: EntityHashMap<Reason>,
    /// Whether it or any part has `UnfoldedNearby`.
    pub(super) has_marked: bool,
    pub(super) away: EntityHashSet,
    /// The parts that have one of those below them.
    pub(super) leading_away: EntityHashSet,
    /// The values that could refer to a part, each with its author and its change tick.
    searched: Vec<(ComponentId, Entity, Option<Tick>)>,
    /// The parts that have a skin which may fold, each with that value.
    skins: Vec<(Entity, Value)>,
    /// The parts that fold, and that would part a skin from its joints if one instance kept them.
    pub(super) holding_skins: EntityHashSet,
    /// The change ticks of the values that refer to a part.
    pub(super) referring: Vec<Tick>,
    /// The parts that a reference leads into or out of. `None` if that may be any.
    crossed: Option<EntityHashSet>,
}

/// Tells the components that a folded part may have from the rest, and remembers the answers.
#[derive(Default)]
struct Foldable(HashMap<ComponentId, bool>);

impl Foldable {
    fn test(&mut self, world: &World, value: &Value) -> bool {
        let is = |id: Option<ComponentId>| id == Some(value.id);
        match value.policy {
            Policy::Directive | Policy::Private => !is(world.component_id::<Unfolded>()),
            // Each instance is to own it.
            _ if value.owned => false,
            Policy::Look => true,
            Policy::Copied | Policy::Shared => {
                *(self.0.entry(value.id)).or_insert_with(|| is_foldable(world, value.id))
            }
        }
    }
}

/// A prefab and its parts at any depth, each once and after its own parts.
fn parts_first(prefabs: &Prefabs, prefab: Entity) -> Vec<Entity> {
    let (mut order, mut seen) = (Vec::new(), EntityHashSet::new());
    let mut stack = vec![(prefab, false)];
    while let Some((entity, parts_done)) = stack.pop() {
        if parts_done {
            order.push(entity);
        } else if let Some(node) = prefabs.nodes.get(&entity)
            && seen.insert(entity)
        {
            stack.push((entity, true));
            stack.extend(node.parts.iter().rev().map(|part| (part.entity, false)));
        }
    }
    order
}

impl Staying {
    /// `None` if neither the prefab nor anything that it nests is `Folded`.
    pub(super) fn of(world: &mut World, prefab: Entity) -> Option<Self> {
        let nodes = parts_first(world.resource(), prefab);
        if !nodes.iter().any(|&node| is_folded(world, node)) {
            return None;
        }
        let mut staying = Self::by_components(world, nodes);
        for &(id, author, _) in &staying.searched {
            probe_references(world, id, author);
        }
        staying.complete(world);
        Some(staying)
    }

    /// For any prefab, as if it were `Folded`. It knows only the references that reflection shows,
    /// and those that an earlier spawn has found.
    pub(super) fn foresee(world: &World, prefab: Entity) -> Self {
        let mut staying = Self::by_components(world, parts_first(world.resource(), prefab));
        staying.complete(world);
        staying
    }

    fn by_components(world: &World, nodes: Vec<Entity>) -> Self {
        let prefabs = world.resource::<Prefabs>();
        let (mut foldable, mut reasons) = (Foldable::default(), EntityHashMap::new());
        let (mut searched, mut skins) = (Vec::new(), Vec::new());
        let poses =
            (world.get_resource::<PoseRules>()).filter(|rules| !(rules.veto)(world, &nodes));
        (foldable.0).extend(
            poses
                .iter()
                .flat_map(|it| &it.foldable)
                // A game finds the player of a glTF by observing it.
                .map(|&id| {
                    (
                        id,
                        poses.is_some_and(|it| it.skin == id) || !is_insert_watched(world, id),
                    )
                }),
        );
        for &entity in &nodes {
            for value in &prefabs.nodes[&entity].values {
                if poses.is_some_and(|rules| rules.skin == value.id) {
                    skins.push((entity, *value));
                }
                if foldable.test(world, value) {
                    continue;
                }
                reasons.entry(entity).or_insert(Reason::Component(value.id));
                if (value.owned || value.policy == Policy::Copied) && may_refer(world, value.id) {
                    let tick = changed_tick(world, value.author, value.id);
                    searched.push((value.id, value.author, tick));
                }
            }
        }
        searched.sort_unstable_by_key(|&(id, author, _)| (id, author));
        searched.dedup();
        let marker = world.component_id::<UnfoldedNearby>();
        let is_marked =
            |it: &&Entity| marker.is_some_and(|id| prefabs.nodes[*it].value(id).is_some());
        Self {
            has_marked: nodes.iter().any(|it| is_marked(&it)),
            away: nodes
                .iter()
                .rev()
                .skip(1)
                .filter(is_marked)
                .copied()
                .collect(),
            leading_away: EntityHashSet::new(),
            nodes,
            reasons,
            searched,
            skins,
            holding_skins: EntityHashSet::new(),
            referring: Vec::new(),
            crossed: Some(EntityHashSet::new()),
        }
    }

    /// Adds the parts that stay for the sake of something else.
    fn complete(&mut self, world: &World) {
        let prefabs = world.resource::<Prefabs>();
        let mut causes: EntityHashMap<Reason> = observed_prefabs(world)
            .map(|prefab| (prefab, Reason::Observed))
            .collect();
        for (id, author, _) in self.searched.clone() {
            self.keep_targets(world, (id, author), &mut causes);
        }
        let mut skins = core::mem::take(&mut self.skins);
        let searched = skins
            .iter()
            .map(|(_, it)| (it.id, it.author, changed_tick(world, it.author, it.id)));
        self.searched.extend(searched);
        loop {
            for (cause, reason) in causes.drain() {
                for heir in prefabs.heirs(cause) {
                    self.reasons.entry(heir).or_insert(reason);
                }
            }
            self.keep_ancestors(world);
            // Joints that stay for one skin may come between another skin and its joints.
            let staying: Vec<_> = skins
                .extract_if(.., |skin| self.must_keep(world, skin))
                .collect();
            if staying.is_empty() {
                let apart = skins.iter().flat_map(|it| apart_from_joints(world, it.1));
                self.holding_skins = apart.flatten().flat_map(|it| prefabs.heirs(it)).collect();
                self.holding_skins.extend(skins.iter().map(|it| it.0));
                return self.find_leading_away(world);
            }
            for (part, skin) in staying {
                self.reasons
                    .entry(part)
                    .or_insert(Reason::Component(skin.id));
                self.keep_targets(world, (skin.id, skin.author), &mut causes);
            }
        }
    }

    fn find_leading_away(&mut self, world: &World) {
        for &entity in self
            .nodes
            .iter()
            .filter(|&&it| !self.away.is_empty() && !is_preview(world, it))
        {
            let leads = |part| self.away.contains(&part) || self.leading_away.contains(&part);
            if parts_of(world, entity).any(leads) {
                self.leading_away.insert(entity);
            }
        }
    }

    fn keep_targets(
        &mut self,
        world: &World,
        (id, author): (ComponentId, Entity),
        causes: &mut EntityHashMap<Reason>,
    ) {
        let mut targets = references(world, id, author).unwrap_or_default();
        targets
            .iter()
            .for_each(|&target| self.note_crossing(world, author, target));
        // A whole prefab is something to spawn, or the root, which stays anyway.
        targets.retain(|&target| node(world, target).is_some_and(|it| it.parent.is_some()));
        if !targets.is_empty() {
            self.referring.extend(changed_tick(world, author, id));
        }
        for target in targets {
            causes.entry(target).or_insert(Reason::Referred(id, author));
        }
    }

    fn note_crossing(&mut self, world: &World, author: Entity, target: Entity) {
        let line =
            |entity| Vec::from_iter(core::iter::once(entity).chain(ancestors(world, entity)));
        let (mut from, mut to) = (line(author), line(target));
        if !self.away.is_empty() && to.len() > 1 {
            let entered = to.iter().filter(|it| !from.contains(it));
            for heir in entered.flat_map(|&it| world.resource::<Prefabs>().heirs(it)) {
                self.away.remove(&heir);
            }
        }
        if from.last() != to.last() {
            // A part of a prefab that is nested somewhere stays in each use of that.
            self.crossed
                .take_if(|_| to.len() > 1 && node(world, target).is_some());
        } else if let Some(crossed) = &mut self.crossed {
            while from.pop_if(|it| to.last() == Some(it)).is_some() {
                to.pop();
            }
            crossed.extend(from.into_iter().chain(to.into_iter().skip(1)));
        }
    }

    /// Whether no reference leads into or out of a part, so that it can be synced by itself.
    pub(super) fn is_self_contained(&self, world: &World, part: Entity) -> bool {
        (self.crossed.as_ref()).is_some_and(|crossed| {
            crossed.is_empty() || crossed.is_disjoint(&world.resource::<Prefabs>().lineage(part))
        })
    }

    fn keep_ancestors(&mut self, world: &World) {
        for &entity in self.nodes.iter().filter(|&&it| !is_preview(world, it)) {
            let mut parts = node(world, entity).into_iter().flat_map(|it| &it.parts);
            if let Some(part) = parts.find(|part| self.stays(part.entity)) {
                (self.reasons.entry(entity)).or_insert(Reason::Part(part.entity));
            }
        }
    }

    /// A skin can fold only into an entity that has all its joints at or below it.
    fn must_keep(&self, world: &World, &(part, skin): &(Entity, Value)) -> bool {
        let prefabs = world.resource::<Prefabs>();
        let stays = |&above: &Entity| prefabs.heirs(above).iter().any(|&heir| self.stays(heir));
        self.stays(part)
            || self.nodes.last() == Some(&part)
            || apart_from_joints(world, skin).is_none_or(|apart| apart.iter().any(stays))
    }

    pub(super) fn stays(&self, part: Entity) -> bool {
        self.reasons.contains_key(&part) && !self.away.contains(&part)
    }

    /// Whether no value has been written that could now refer to other parts.
    pub(super) fn is_current(&self, world: &World) -> bool {
        (self.searched.iter()).all(|&(id, author, tick)| changed_tick(world, author, id) == tick)
    }
}

/// The part with a skin, and those above it that lack some of its joints. `None` if all do.
fn apart_from_joints(world: &World, skin: Value) -> Option<Vec<Entity>> {
    let joints = references(world, skin.id, skin.author).filter(|it| !it.is_empty())?;
    let line = |entity| core::iter::once(entity).chain(ancestors(world, entity));
    let has_all = |top| (joints.iter()).all(|&joint| line(joint).any(|above| above == top));
    let count = line(skin.author).position(has_all)?;
    Some(line(skin.author).take(count).collect())
}

/// Whether a prefab could be a folded part of another, with all its own parts.
pub fn folds_whole(world: &World, prefab: Entity) -> bool {
    node(world, prefab).is_some() && {
        let staying = Staying::foresee(world, prefab);
        !staying.stays(prefab) && staying.away.is_empty()
    }
}

/// The parts of a prefab, at any depth, that are entities only while they are near.
pub fn parts_away(world: &World, prefab: Entity) -> EntityHashSet {
    Staying::foresee(world, prefab).away
}

/// The parts that stay entities in the folded instances of a prefab, each with the reason in words.
pub fn staying_parts(world: &World, prefab: Entity) -> Vec<(Entity, String)> {
    if is_preview(world, prefab) {
        return Vec::new();
    }
    let staying = Staying::foresee(world, prefab);
    let describe = |&part: &Entity| {
        let reason = match *staying.reasons.get(&part)? {
            _ if staying.away.contains(&part) => {
                "it has `UnfoldedNearby`, though only near an `UnfoldRadius`".to_owned()
            }
            Reason::Component(id) => format!("it has `{}`", component_name(world, id)),
            Reason::Observed => "its instances are observed".to_owned(),
            Reason::Referred(id, author) => format!(
                "`{}` of {} refers to it",
                component_name(world, id),
                world.path(author)
            ),
            Reason::Part(below) => format!("{} is below it", world.path(below)),
        };
        Some((part, reason))
    };
    (staying.nodes.iter().filter(|&&part| part != prefab))
        .filter_map(describe)
        .collect()
}
