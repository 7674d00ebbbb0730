//! The components that one entity of an instance gets.

use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_groups::internal::Kind;
use bevy_transform::components::Transform;

use crate::{
    components::{Carrier, intern},
    copy::{Source, Tag, defer_dependents, is_required},
    graph::{Prefabs, is_folded, kind_of, node_mut},
    policy::{Policies, Policy},
};

/// What one entity of an instance consists of. The values are read from the prefab at each spawn.
pub(crate) struct Recipe {
    pub(crate) prefab: Entity,
    pub(crate) origin: Entity,
    /// The prefab whose marker it gets.
    pub(super) group: Entity,
    /// How often recipes of that group occur in the plan.
    pub(super) uses_of_group: usize,
    /// It borrows its text, so a clone allocates nothing.
    pub(crate) name: Option<Name>,
    pub(crate) copies: Vec<Source>,
    pub(crate) tags: Vec<Tag>,
    /// Shared components that the entity is not to own.
    pub(crate) shared: Vec<ComponentId>,
    /// Those of `shared` that a copy requires. Their hooks see the prefab's value, and then they go.
    pub(crate) lent: Vec<Source>,
    /// Whether it has late components or lent ones.
    pub(crate) needs_finish: bool,
    pub(crate) instanced: bool,
    /// Whether its prefab is `Folded`.
    pub(crate) is_folded: bool,
    /// `Some` if its parts are folded, except for those that stay.
    pub(crate) carrier: Option<Carrier>,
    pub(crate) has_transform: bool,
    /// It has a transform, and is not disabled.
    pub(super) passes_transforms: bool,
    /// How often it occurs in the plan.
    pub(crate) uses: usize,
    pub(crate) kind: Kind,
    /// How often recipes of its kind occur in the plan.
    pub(crate) uses_of_kind: usize,
    pub(super) lineage: Vec<Entity>,
}

pub(super) fn recipe(
    world: &mut World,
    prefab: Entity,
    under_instanced: bool,
    carrier: Option<Carrier>,
) -> Recipe {
    let is_folded = is_folded(world, prefab);
    let name_id = world.register_component::<Name>();
    let transform_id = world.register_component::<Transform>();
    let node = node_mut(world, prefab).expect("the plan lists only known prefabs");
    node.used = true;
    let (values, kind) = (node.values.clone(), kind_of(node));

    let policies = world.resource_mut::<Policies>().into_inner();
    policies.used.extend(values.iter().map(|value| value.id));
    let instanced = policies.looks.is_some()
        && (under_instanced
            || is_folded
            || values.iter().any(|value| value.id == policies.instanced.id));
    let mut tags: Vec<Tag> = (values.iter().filter(|value| value.policy == Policy::Shared))
        .filter_map(|value| policies.tags.get(&value.id).copied())
        .collect();
    let (looks, instanced_tag) = (policies.looks, policies.instanced);

    let (mut copies, mut shared, mut name) = (Vec::new(), Vec::new(), None);
    for value in &values {
        match value.policy {
            Policy::Directive | Policy::Private => {}
            _ if value.id == name_id => {
                name = world
                    .get::<Name>(value.author)
                    .map(|name| Name::new(intern(name)))
            }
            Policy::Shared if !value.owned => shared.push(*value),
            Policy::Look if instanced && !value.owned => shared.push(*value),
            _ => copies.extend(Source::new(world, value.id, value.author)),
        }
    }
    let mut owned: Vec<ComponentId> = copies.iter().map(|source| source.id).collect();
    if let Some((rules, _)) = looks.filter(|_| instanced) {
        copies.retain(|source| !(rules.is_needless)(world, source.id, &owned));
        owned.retain(|&id| copies.iter().any(|source| source.id == id));
    }
    // Folded parts are drawn at the place of their carrier, so that needs one.
    if is_folded && !owned.contains(&transform_id) {
        tags.push(Tag::of::<Transform>(world));
        owned.push(transform_id);
    }
    let mut lent = Vec::new();
    for value in &shared {
        if is_required(world, value.id, owned.iter().copied()) {
            lent.extend(Source::new(world, value.id, value.author));
        }
    }
    defer_dependents(world, &mut copies);

    if let Some((rules, companion)) = looks.filter(|_| instanced) {
        tags.push(instanced_tag);
        if !owned.contains(&companion.id) && (rules.wants_companion)(world, &owned) {
            tags.push(companion);
        }
    }
    let prefabs = world.resource::<Prefabs>();
    Recipe {
        prefab,
        origin: prefabs.origin(prefab),
        group: prefabs.group_of(prefab),
        uses_of_group: 0,
        name,
        has_transform: owned.contains(&transform_id),
        passes_transforms: owned.contains(&transform_id)
            && (world.resource::<DefaultQueryFilters>().disabling_ids())
                .all(|id| !owned.contains(&id)),
        needs_finish: !lent.is_empty() || copies.iter().any(Source::is_late),
        copies,
        tags,
        shared: shared.iter().map(|value| value.id).collect(),
        lent,
        instanced,
        is_folded,
        carrier,
        uses: 0,
        kind,
        uses_of_kind: 0,
        lineage: prefabs.lineage(prefab).into_iter().collect(),
    }
}
