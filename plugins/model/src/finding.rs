//! Follows a path through an instance, from its entities into the parts that they carry.

use alloc::sync::Arc;

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{Segment, name_of, path_steps},
};
use bevy_lineage_prefab::{
    Prefab,
    internal::{Carrier, authoring::resolve_tree, base_of, carried_parts, origin_of},
};
use bevy_lineage_support::internal::{TableRef, suggest};
use bevy_math::Affine3A;
use bevy_platform::sync::LazyLock;
use bevy_transform::components::{GlobalTransform, Transform};
use smallvec::SmallVec;
use tracing::error;

use crate::{
    edits::counts,
    facts::{Memory, Trail},
    offsets::PartOffsets,
    overrides::{Attached, Attachment, Override, Overrides},
    part_key::PartKey,
    pose::{BendKind, Channels, HandedBend, HandedBends, Playback, Poses, bent},
    swarm::SwarmId,
};

static ALL: LazyLock<Carrier> = LazyLock::new(Carrier::default);

/// An entity, or a part that is folded into one.
#[derive(Clone)]
pub(crate) struct Spot {
    pub(crate) entity: Entity,
    /// It is empty for the entity itself.
    pub(crate) trail: Arc<Trail>,
    /// Where on the trail an attached prefab is.
    pub(crate) attached_at: Option<usize>,
}

impl Spot {
    pub(crate) fn of(entity: Entity) -> Self {
        static EMPTY: LazyLock<Arc<Trail>> = LazyLock::new(Arc::default);
        Self::below(entity, EMPTY.clone())
    }

    fn below(entity: Entity, trail: Arc<Trail>) -> Self {
        Self {
            entity,
            trail,
            attached_at: None,
        }
    }

    pub(crate) fn nodes(&self) -> &[Entity] {
        &self.trail.nodes
    }

    pub(crate) fn key(&self, world: &World) -> Option<PartKey> {
        if self.nodes().is_empty() {
            return Some(PartKey::default());
        }
        let base = parts_base(world, self.entity)?;
        Some(
            (self
                .trail
                .key
                .get_or_init(|| PartKey::of(world, base, self.nodes())))
            .clone(),
        )
    }
}

/// What a search has reached.
#[derive(Clone, Copy)]
struct Visit {
    /// The entity that it is, or is folded into. `None` within a prefab.
    entity: Option<Entity>,
    /// Its prefab part, unless it is an entity, and the visit of the part above that.
    folded: Option<(Entity, usize)>,
    is_attachment: bool,
}

/// What following a path needs, from a world or from a system.
pub(crate) trait Reader {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity>;
    fn children(&self, parent: Entity) -> Option<&Children>;
    fn global(&self, entity: Entity) -> Option<GlobalTransform>;
    /// The prefab of an entity that carries parts, and which of them it carries.
    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)>;
    fn carried_parts<'a>(
        &'a self,
        base: Entity,
        carrier: &'a Carrier,
    ) -> impl Iterator<Item = Entity>;
    /// The name of a prefab part, its place, and whether it is an attachment.
    fn prefab_part(&self, part: Entity) -> (Option<&Name>, Option<&Transform>, bool);
    fn origin(&self, part: Entity) -> Entity;
    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)>;
    fn differences(&self, carrier: Entity) -> Differences<'_>;
    /// With the counts of edits.
    fn memory(&self) -> Option<(&Memory, [u64; 2])>;

    /// The way from a prefab to one of its parts.
    fn trail(&self, base: Entity, path: &str) -> Option<Arc<Trail>> {
        let find = || {
            let top = Visit {
                entity: None,
                folded: Some((base, 0)),
                is_attachment: false,
            };
            Search::new(self, top).follow(path).map(|it| it.trail)
        };
        match self.memory() {
            Some((memory, counts)) => memory.trail(counts, (base, path), find),
            None => find(),
        }
    }

    fn find(&self, instance: Entity, path: &str) -> Option<Spot> {
        // Most folded instances have nothing but their prefab's parts, which are known.
        if let Some((base, carrier)) = self.carrier(instance)
            && carrier.carries_all()
            && self.children(instance).is_none()
            && let Some(trail) = self.trail(base, path)
            && !trail.nodes.iter().any(|&it| self.prefab_part(it).2)
        {
            return Some(Spot::below(instance, trail));
        }
        let top = Visit {
            entity: Some(instance),
            folded: None,
            is_attachment: false,
        };
        Search::new(self, top).follow(path)
    }

    /// Where the last of some folded parts is, from the entity that carries them, in its present pose.
    /// The parts from `attached_at` on are an attachment's.
    fn place_below(
        &self,
        carrier: Entity,
        (nodes, origins): (&[Entity], &[Entity]),
        attached_at: Option<usize>,
    ) -> Affine3A {
        let (own, playback) = (self.differences(carrier), self.playback(carrier));
        let base = self.carrier(carrier).map(|it| it.0);
        let offsets = own.offsets.into_iter().flat_map(PartOffsets::iter);
        let offsets: SmallVec<[_; 2]> = offsets
            .filter_map(|(path, offset)| Some((self.trail(base?, path)?, offset)))
            .collect();
        let moves: SmallVec<[_; 2]> = (own.overrides.iter())
            .filter_map(|it| Some((it.part(), *it.get::<Transform>()?)))
            .collect();
        let mut place = Affine3A::IDENTITY;
        for (depth, &node) in nodes.iter().enumerate() {
            let (rest, here) = (
                self.prefab_part(node).1.copied().unwrap_or_default(),
                &origins[..=depth],
            );
            if attached_at.is_some_and(|it| depth >= it) {
                place *= rest.compute_affine();
                continue;
            }
            let channels =
                playback.map_or_else(Channels::default, |(poses, it)| poses.sample(it, node));
            let moves = (moves
                .iter()
                .filter(|it| it.0.is_none_or(|it| it.origins() == here)))
            .map(|it| (BendKind::Rest, it.1));
            let handed = (own.handed.iter().filter(|it| it.origins == here))
                .map(|it| (it.kind, it.transform));
            let offsets = (offsets.iter().filter(|it| it.0.origins == here))
                .map(|it| (BendKind::Offset, it.1));
            place *= bent(rest, channels, moves.chain(handed).chain(offsets));
        }
        place
    }

    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        let spot = self.find(instance, path)?;
        let global = self.global(spot.entity)?;
        if spot.nodes().is_empty() {
            return Some(global);
        }
        let parts = (spot.nodes(), &spot.trail.origins[..]);
        Some((global.affine() * self.place_below(spot.entity, parts, spot.attached_at)).into())
    }
}

/// All that makes the folded parts of one entity differ from its prefab's.
#[derive(Clone, Copy, Default)]
pub struct Differences<'a> {
    pub overrides: &'a [Override],
    pub offsets: Option<&'a PartOffsets>,
    pub(crate) handed: &'a [HandedBend],
}

impl<'a> Differences<'a> {
    pub fn of(entity: EntityRef<'a>) -> Self {
        Self::new((entity.get(), entity.get(), entity.get()))
    }

    /// Those of each row.
    pub fn of_table(table: TableRef<'a>) -> impl Fn(usize) -> Self {
        let (overrides, offsets, handed) = (table.column(), table.column(), table.column());
        move |row| {
            Self::new((
                overrides.map(|it| &it[row]),
                offsets.map(|it| &it[row]),
                handed.map(|it| &it[row]),
            ))
        }
    }

    pub fn with_offsets(self, offsets: Option<&'a PartOffsets>) -> Self {
        Self { offsets, ..self }
    }

    /// Those of one member. Without an index, it has the offsets of any member that has some.
    pub fn of_swarm(world: &'a World, swarm: SwarmId, member: Option<usize>) -> Self {
        let all = swarm
            .read(world)
            .and_then(|it| it.column())
            .unwrap_or_default();
        let offsets =
            member.map_or_else(|| all.iter().flatten().next(), |it| all.get(it)?.as_ref());
        // An instance's overrides are for its own parts.
        let overrides = world
            .get(swarm.entity)
            .filter(|_| base_of(world, swarm.entity).is_none());
        Self::new((overrides, offsets, None))
    }

    pub(crate) fn new(
        (overrides, offsets, handed): (
            Option<&'a Overrides>,
            Option<&'a PartOffsets>,
            Option<&'a HandedBends>,
        ),
    ) -> Self {
        Self {
            overrides: overrides.map_or(&[], |it| it),
            offsets,
            handed: handed.map_or(&[], |it| &it.0),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.overrides.is_empty() && self.offsets.is_none() && self.handed.is_empty()
    }
}

struct Search<'a, R: ?Sized> {
    reader: &'a R,
    visits: Vec<Visit>,
}

impl<'a, R: Reader + ?Sized> Search<'a, R> {
    fn new(reader: &'a R, top: Visit) -> Self {
        Self {
            reader,
            visits: vec![top],
        }
    }

    fn follow(mut self, path: &str) -> Option<Spot> {
        let (mut at, mut steps) = (0, path_steps(path));
        while let Some(step) = steps.next() {
            at = match self.step(at, step) {
                Some(next) => next,
                None if step.is_any_depth() => {
                    self.find_below(at, steps.find(|it| !it.is_any_depth())?)?
                }
                None => return None,
            };
        }
        let (nodes, attached_at) = self.nodes_to(at);
        let trail = Trail {
            origins: nodes.iter().map(|&it| self.reader.origin(it)).collect(),
            nodes,
            ..Trail::default()
        };
        Some(Spot {
            entity: self.visits[at].entity.unwrap_or(Entity::PLACEHOLDER),
            trail: Arc::new(trail),
            attached_at,
        })
    }

    /// The folded parts on the way to a visit, and which of them is an attachment.
    fn nodes_to(&self, mut at: usize) -> (Vec<Entity>, Option<usize>) {
        let (mut nodes, mut from_end) = (Vec::new(), None);
        while let Some((node, above)) = self.visits[at].folded.filter(|_| at > 0) {
            nodes.push(node);
            from_end = from_end.or(self.visits[at].is_attachment.then_some(nodes.len()));
            at = above;
        }
        nodes.reverse();
        let attached_at = from_end.map(|it| nodes.len() - it);
        (nodes, attached_at)
    }

    /// The override that says what is attached at a visit.
    fn attachment(&self, at: usize) -> Option<&'a Override> {
        let (reader, visit) = (self.reader, self.visits[at]);
        let last = visit.folded.map(|it| reader.origin(it.0));
        reader
            .differences(visit.entity?)
            .overrides
            .iter()
            .find(|it| {
                it.get::<Attachment>().and(it.part()).is_some_and(|key| {
                    key.origins().last().copied() == last
                        && (self.nodes_to(at).0.into_iter().map(|it| reader.origin(it)))
                            .eq(key.origins().iter().copied())
                })
            })
    }

    /// The parts right below a visit that have no entity.
    fn folded_below(&self, at: usize) -> impl Iterator<Item = Visit> + use<'a, R> {
        let (reader, visit, attachment) = (self.reader, self.visits[at], self.attachment(at));
        let prefab = match visit.folded {
            Some((node, _)) => Some((node, &*ALL)),
            None => visit.entity.and_then(|it| reader.carrier(it)),
        };
        let parts = (prefab.into_iter())
            .flat_map(|(prefab, carrier)| reader.carried_parts(prefab, carrier));
        let parts = parts.filter(move |&it| attachment.is_none() || !reader.prefab_part(it).2);
        let attached = attachment.and_then(Override::attached_prefab);
        (parts
            .map(|it| (it, false))
            .chain(attached.map(|it| (it, true))))
        .map(move |(node, is_attachment)| Visit {
            entity: visit.entity,
            folded: Some((node, at)),
            is_attachment,
        })
    }

    fn add(&mut self, visit: Visit) -> usize {
        self.visits.push(visit);
        self.visits.len() - 1
    }

    fn add_entity(&mut self, entity: Entity) -> usize {
        self.add(Visit {
            entity: Some(entity),
            folded: None,
            is_attachment: false,
        })
    }

    fn own_entity(&self, at: usize) -> Option<Entity> {
        self.visits[at]
            .entity
            .filter(|_| self.visits[at].folded.is_none())
    }

    fn step(&mut self, from: usize, name: Segment) -> Option<usize> {
        if let Some(child) = self
            .own_entity(from)
            .and_then(|it| self.reader.child(it, name.text()))
        {
            return Some(self.add_entity(child));
        }
        let is_meant = |visit: &Visit| {
            (visit.folded.and_then(|it| self.reader.prefab_part(it.0).0))
                .is_some_and(|it| name.is(it))
        };
        // As among entities, the last of several namesakes counts.
        let found = self.folded_below(from).filter(is_meant).last()?;
        Some(self.add(found))
    }

    /// The nearest with a name, one level after another.
    fn find_below(&mut self, root: usize, name: Segment) -> Option<usize> {
        // A prefab that is nested a million times is searched once.
        let (mut at, mut next, mut seen) = (root, self.visits.len(), EntityHashSet::new());
        loop {
            if let Some(found) = self.step(at, name) {
                return Some(found);
            }
            let children = self.own_entity(at).and_then(|it| self.reader.children(it));
            for &child in children
                .into_iter()
                .flatten()
                .filter(|&&it| seen.insert(it))
            {
                self.add_entity(child);
            }
            let parts = self
                .folded_below(at)
                .filter(|it| it.folded.is_some_and(|it| seen.insert(it.0)));
            self.visits.extend(parts);
            at = Some(next).filter(|&it| it < self.visits.len())?;
            next += 1;
        }
    }
}

impl Reader for World {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity> {
        self.lookup(parent, step)
    }

    fn children(&self, parent: Entity) -> Option<&Children> {
        self.get(parent)
    }

    fn global(&self, entity: Entity) -> Option<GlobalTransform> {
        self.get(entity).copied()
    }

    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)> {
        let carrier = self.get(entity)?;
        Some((base_of(self, entity)?, carrier))
    }

    fn carried_parts<'a>(
        &'a self,
        base: Entity,
        carrier: &'a Carrier,
    ) -> impl Iterator<Item = Entity> {
        carried_parts(self, base, carrier)
    }

    fn prefab_part(&self, part: Entity) -> (Option<&Name>, Option<&Transform>, bool) {
        (self.get_entity(part)).map_or_else(
            |_| Default::default(),
            |it| (it.get(), it.get(), it.contains::<Attached>()),
        )
    }

    fn origin(&self, part: Entity) -> Entity {
        origin_of(self, part)
    }

    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)> {
        self.get_resource().zip(self.get(carrier))
    }

    fn differences(&self, carrier: Entity) -> Differences<'_> {
        self.get_entity(carrier)
            .map(Differences::of)
            .unwrap_or_default()
    }

    fn memory(&self) -> Option<(&Memory, [u64; 2])> {
        Some((self.get_resource()?, counts(self)))
    }
}

fn swarm_prefab(world: &World, entity: Entity) -> Option<Entity> {
    Some(SwarmId::on(world, entity).next()?.read(world)?.prefab)
}

/// Whether an entity is no instance, and has a swarm.
pub fn has_swarm(world: &World, entity: Entity) -> bool {
    base_of(world, entity).is_none() && swarm_prefab(world, entity).is_some()
}

/// The prefab whose parts a path from an entity leads through: the entity itself, its base, or the
/// prefab of its swarm.
pub fn parts_base(world: &World, entity: Entity) -> Option<Entity> {
    let is_prefab = |it: &Entity| world.get::<Prefab>(*it).is_some();
    (Some(entity).filter(is_prefab)).or_else(|| {
        base_of(world, entity)
            .or_else(|| swarm_prefab(world, entity))
            .filter(is_prefab)
    })
}

/// The part at a path from an instance, a prefab or a swarm.
pub(crate) fn locate(world: &World, entity: Entity, path: &str) -> Option<Spot> {
    world.get_entity(entity).ok()?;
    if world.get::<Prefab>(entity).is_some() || has_swarm(world, entity) {
        return Some(Spot::below(
            entity,
            world.trail(parts_base(world, entity)?, path)?,
        ));
    }
    world.find(entity, path)
}

pub(crate) fn locate_or_complain(world: &mut World, entity: Entity, path: &str) -> Option<Spot> {
    if let Some(found) =
        locate(world, entity, path).filter(|_| world.get::<Prefab>(entity).is_none())
    {
        return Some(found);
    }
    // The part may have been added to the prefab only just now.
    if let Some(base) = parts_base(world, entity) {
        resolve_tree(world, base);
    }
    let found = locate(world, entity, path);
    if found.is_none() {
        error!(
            "{} stays as it is, because {}",
            world.path(entity),
            describe_absence(world, entity, path)
        );
    }
    found
}

/// Says that a path leads nowhere, and what may have been meant.
pub(crate) fn describe_absence(world: &World, entity: Entity, path: &str) -> String {
    const MOST_NAMES: usize = 4096;
    let (mut all, mut seen) = (vec![entity], EntityHashSet::new());
    all.extend(parts_base(world, entity));
    let (tops, mut next) = (all.len(), 0);
    while let Some(&at) = all.get(next).filter(|_| next < MOST_NAMES) {
        let children = Reader::children(world, at).into_iter().flatten().copied();
        let attached = Overrides::of(world, at)
            .iter()
            .filter_map(Override::attached_prefab)
            .filter(|_| !has_swarm(world, entity));
        let below = children
            .chain(carried_parts(world, at, &ALL))
            .chain(attached);
        all.extend(below.filter(|&it| seen.insert(it)));
        next += 1;
    }
    let names: Vec<&str> = (all[tops..].iter().map(|&it| name_of(world, it)))
        .filter(|it| !it.is_empty())
        .collect();
    let steps: Vec<Segment> = path_steps(path).filter(|it| !it.is_any_depth()).collect();
    let advice = match (
        steps
            .iter()
            .find(|step| !names.iter().any(|it| step.is(it))),
        steps.last(),
    ) {
        _ if names.is_empty() => " It has no parts with a name.".to_owned(),
        (Some(unknown), _) => suggest(unknown.text(), names),
        (None, Some(last)) => format!(" Did you mean `**/{}`?", last.text()),
        (None, None) => " Name one part.".to_owned(),
    };
    format!("it has no part `{path}`.{advice}")
}
