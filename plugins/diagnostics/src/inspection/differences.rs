//! Lists the ways in which an instance differs from its prefab.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{ancestors, children},
};
use bevy_lineage_model::{
    Attached, Part,
    internal::{
        Override, Overrides, Wildcards, has_swarm, is_folded_in,
        tools::{attachments, overrides_of, part_below},
    },
};
use bevy_lineage_prefab::{
    Prefab,
    internal::{
        Directive,
        authoring::is_stated,
        base_of,
        explaining::{Provenance, is_private},
        has_prefab_plugin, is_derived, origin_of,
        overriding::{is_attachment, origin_in_place, own_components},
        parts_of,
        saving::Comparer,
    },
};
use bevy_lineage_support::internal::{component_name, is_engine_owned};
use bevy_reflect::Reflect;

use super::{InspectionWorldExt, PartValue, fields::differing};

/// One way in which an instance differs from its prefab.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// Where in the instance.
    pub part: Part,
    /// How.
    pub change: Change,
}

/// How a part differs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A field of a component has another value. Its path is one of Bevy's `GetPath`, and is empty for
    /// the whole value. That may equal the prefab's, if it has been inserted and so no longer follows.
    Field(ComponentId, String),
    /// The prefab lacks this component.
    Added(ComponentId),
    /// The part lacks this component of the prefab's.
    Removed(ComponentId),
    /// Every part below has its own value of this component.
    EveryPart(ComponentId),
    /// Another prefab is attached to it, or none.
    Attachment(Option<Entity>),
    /// It has no part for this one of the prefab's.
    LostPart(Entity),
    /// It has this child, which is no part.
    Child(Entity),
}

impl Difference {
    /// Its change in a few words, as `Transform.scale`.
    pub fn describe(&self, world: &World) -> String {
        let name = |id| component_name(world, id);
        match self.change {
            Change::Field(id, ref path) => name(id) + path,
            Change::Added(id) => name(id),
            Change::Removed(id) => format!("without {}", name(id)),
            Change::EveryPart(id) => format!("{} on every part", name(id)),
            Change::Attachment(Some(prefab)) => format!("{} is attached", world.path(prefab)),
            Change::Attachment(None) => "nothing is attached".to_owned(),
            Change::LostPart(part) => format!("without the part {}", world.path(part)),
            Change::Child(child) => format!("has the child {}", world.path(child)),
        }
    }
}

pub(super) fn of_tree(world: &World, root: Entity) -> Vec<Difference> {
    let is_prefab = world.get::<Prefab>(root).is_some();
    let has_base = has_prefab_plugin(world)
        && base_of(world, root).is_some_and(|it| world.get::<Prefab>(it).is_some());
    if has_prefab_plugin(world) && !is_prefab && has_swarm(world, root) {
        return of_swarm(world, root);
    }
    let (mut all, mut unvisited) = (Vec::new(), Vec::from_iter(has_base.then_some(root)));
    while let Some(entity) = unvisited.pop() {
        let part = Part::of(world, entity);
        let is_part = |&it: &Entity| is_prefab || origin_in_place(world, it).is_some();
        let (parts, others): (Vec<Entity>, Vec<_>) =
            children(world, entity).iter().copied().partition(is_part);
        let is_own = |it: &PartValue| is_own(world, entity, it);
        let mut changes = Vec::from_iter(
            world
                .values_of(&part)
                .iter()
                .filter(|it| is_own(it))
                .flat_map(changes_in),
        );
        let attached = (others.iter().copied()).find(|&it| world.get::<Attached>(it).is_some());
        if !is_prefab {
            changes.extend(structure_changes(
                world,
                (entity, &part),
                (&parts, others),
                entity == root,
            ));
        }
        all.extend(changes.into_iter().map(|change| Difference {
            part: part.clone(),
            change,
        }));
        all.extend(of_folded_parts(world, entity, &part));
        all.extend(attached.into_iter().flat_map(|it| of_tree(world, it)));
        unvisited.extend(
            parts
                .into_iter()
                .rev()
                .filter(|&it| !is_prefab || origin_of(world, it) != it),
        );
    }
    all
}

/// What holds for all members.
fn of_swarm(world: &World, swarm: Entity) -> Vec<Difference> {
    let part = Part::of(world, swarm);
    let changes = every_part_changes(world, swarm, true).chain(attachment_change(world, &part));
    let own = changes.map(|change| Difference {
        part: part.clone(),
        change,
    });
    own.chain(of_folded_parts(world, swarm, &part)).collect()
}

fn every_part_changes(
    world: &World,
    entity: Entity,
    is_root: bool,
) -> impl Iterator<Item = Change> {
    // A part that has another value itself still passes that of every part on.
    let is_passed_on = move |it: &&Override| {
        !is_root && ancestors(world, entity).any(|above| Overrides::of(world, above).contains(it))
    };
    let own = Wildcards::of(world, entity, is_root).own.into_iter();
    own.filter(move |it| !is_passed_on(it))
        .filter_map(|it| world.components().get_id(it.value().as_any().type_id()))
        .map(Change::EveryPart)
}

/// Whether a value is not the prefab's, by the game's doing.
fn is_own(world: &World, entity: Entity, value: &PartValue) -> bool {
    let Some(info) = world.components().get_info(value.id) else {
        return false;
    };
    let labels = [
        world.component_id::<Name>(),
        world.component_id::<Attached>(),
    ];
    let is_roots_label =
        labels.contains(&Some(value.id)) && Part::of(world, entity).parent().is_none();
    // An `OptOut` shows as the lack of its component.
    let is_directive = Directive::of(world, value.id).is_some();
    let is_derived_here = value.provenance == Provenance::Derived;
    if is_roots_label
        || is_directive
        || is_derived_here
        || is_engine_owned(info)
        || is_private(world, value.id)
    {
        return false;
    } else if world.get::<Prefab>(entity).is_some() {
        let is_lost = matches!(value.provenance, Provenance::Missing(_));
        return is_lost
            || (is_stated(world, entity, value.id) && !is_derived(world, entity, value.id));
    }
    let mut above = ancestors(world, entity).flat_map(|it| Overrides::of(world, it));
    let is_same = |other: &dyn Reflect| {
        value
            .value
            .and_then(|it| it.reflect_partial_eq(other.as_partial_reflect()))
            == Some(true)
    };
    // It is listed once, for every part.
    if above.any(|it| it.part().is_none() && is_same(it.value())) {
        return false;
    }
    let is_given = || {
        Comparer::new(world)
            .compare(world.entity(entity))
            .is_some_and(|it| it.is_given(value.id))
    };
    !is_derived(world, entity, value.id)
        && match value.provenance {
            Provenance::Missing(_) => true,
            Provenance::Own | Provenance::Overrides(_) => {
                let both = value.value.zip(value.inherited);
                is_given()
                    || (own_components(world, entity).contains(&value.id)
                        && both.is_none_or(|(a, b)| {
                            !differing(a.as_partial_reflect(), b.as_partial_reflect()).is_empty()
                        }))
            }
            _ => false,
        }
}

fn changes_in(value: &PartValue) -> Vec<Change> {
    let mut fields = match (value.provenance, value.value.zip(value.inherited)) {
        (Provenance::Missing(_), _) => return vec![Change::Removed(value.id)],
        (Provenance::Own, _) => return vec![Change::Added(value.id)],
        (_, Some((own, other))) => differing(own.as_partial_reflect(), other.as_partial_reflect()),
        _ => Vec::new(),
    };
    fields.resize(fields.len().max(1), String::new());
    fields
        .into_iter()
        .map(|path| Change::Field(value.id, path))
        .collect()
}

fn attachment_change(world: &World, part: &Part) -> Option<Change> {
    let [own, inherited] = attachments(world, part);
    (own != inherited).then_some(Change::Attachment(own))
}

/// `parts` and `others` are the entity's children.
fn structure_changes(
    world: &World,
    (entity, part): (Entity, &Part),
    (parts, others): (&[Entity], Vec<Entity>),
    is_root: bool,
) -> Vec<Change> {
    let present =
        EntityHashSet::from_iter(parts.iter().filter_map(|&it| origin_in_place(world, it)));
    let expected = base_of(world, entity)
        .into_iter()
        .flat_map(|it| parts_of(world, it));
    let lost = expected.filter(|&it| {
        !present.contains(&origin_of(world, it))
            && !is_folded_in(world, entity, it)
            && !is_attachment(world, it)
    });
    (every_part_changes(world, entity, is_root).chain(attachment_change(world, part)))
        .chain(lost.map(Change::LostPart))
        .chain(
            others
                .into_iter()
                .filter(|&it| world.get::<Attached>(it).is_none())
                .map(Change::Child),
        )
        .collect()
}

fn of_folded_parts(world: &World, carrier: Entity, part: &Part) -> Vec<Difference> {
    let keys = Overrides::of(world, carrier)
        .iter()
        .filter_map(|it| it.part());
    let (mut all, mut seen) = (Vec::new(), Vec::new());
    for origins in keys.map(|it| it.origins()).filter(|it| !it.is_empty()) {
        if seen.contains(&origins) {
            continue;
        }
        seen.push(origins);
        let part = part_below(part, origins);
        let own = overrides_of(world, &part)
            .into_iter()
            .filter(|it| it.part().is_some());
        let ids = Vec::from_iter(
            own.filter_map(|it| world.components().get_id(it.value().as_any().type_id())),
        );
        let values = world.values_of(&part);
        let changes = values
            .iter()
            .filter(|it| ids.contains(&it.id))
            .flat_map(changes_in);
        all.extend(
            changes
                .chain(attachment_change(world, &part))
                .map(|change| Difference {
                    part: part.clone(),
                    change,
                }),
        );
    }
    all
}
