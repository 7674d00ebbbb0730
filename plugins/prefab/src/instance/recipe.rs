//! The components that one entity of an instance gets.

use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_groups::internal::Kind;
use bevy_transform::components::Transform;

use super::name::HandedName;
use crate::{
    components::Carrier,
    copy::{Source, Tag, defer_dependents, is_required},
    graph::{Prefabs, Value, is_folded, is_left_to_hooks, is_preview, kind_of, node_mut},
    policy::{Policies, Policy},
};

/// What one entity of an instance consists of. The values are read from the prefab at each spawn.
pub(crate) struct Recipe {
    pub(crate) prefab: Entity,
    pub(crate) origin: Entity,
    /// The prefab whose marker it gets.
    pub(super) group: Entity,
    pub(crate) kind: Kind,
    pub(super) uses: Uses,
    /// The prefab, and all that it inherits from.
    pub(super) lineage: Vec<Entity>,

    pub(crate) name: Option<HandedName>,
    pub(crate) copies: Vec<Source>,
    /// The defaults that come through the requirements of `copies`, for a hook to fill in.
    pub(super) left_to_hooks: Vec<Source>,
    pub(crate) tags: Vec<Tag>,
    /// Shared components that the entity is not to own.
    pub(crate) shared: Vec<ComponentId>,
    /// The shared values that a copy requires. The entity has them while hooks run, so that those
    /// see the prefab's value. Then they are removed.
    pub(crate) lent: Vec<Source>,
    /// `Some` if its parts are folded, except for those that stay.
    pub(crate) carrier: Option<Carrier>,
    pub(super) traits: Traits,
}

impl Recipe {
    pub(crate) fn name(&self) -> Option<&Name> {
        self.name.as_ref().map(HandedName::get)
    }
}

/// How many steps of a plan have a recipe.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub(super) own: usize,
    /// With the steps of all recipes that have the same `group`.
    pub(super) of_group: usize,
    /// With the steps of all recipes that have the same `kind`.
    pub(super) of_kind: usize,
}

/// What the spawner would otherwise ask of a recipe's components for each entity.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    /// Whether it has late components or lent ones.
    pub(super) needs_finish: bool,
    pub(super) instanced: bool,
    /// Whether its prefab is `Folded`.
    pub(super) is_folded: bool,
    pub(super) is_preview: bool,
    pub(super) has_transform: bool,
    /// Whether it has a transform, and is not disabled.
    pub(super) passes_transforms: bool,
}

/// A prefab's values, by how an instance gets them.
#[derive(Default)]
struct Sorted {
    name: Option<HandedName>,
    copies: Vec<Source>,
    shared: Vec<Value>,
}

fn sort_values(world: &mut World, values: &[Value], instanced: bool) -> Sorted {
    let (name_id, mut sorted) = (world.register_component::<Name>(), Sorted::default());
    for value in values {
        match value.policy {
            Policy::Directive | Policy::Private => {}
            _ if value.id == name_id => {
                let name = world.get::<Name>(value.author);
                sorted.name = name.map(HandedName::new);
            }
            Policy::Shared if !value.owned => sorted.shared.push(*value),
            Policy::Look if instanced && !value.owned => sorted.shared.push(*value),
            _ => (sorted.copies).extend(Source::new(world, value.id, value.author)),
        }
    }
    if instanced && let Some((rules, _)) = world.resource::<Policies>().looks {
        let all = ids_of(&sorted.copies);
        (sorted.copies).retain(|source| !(rules.is_needless)(world, source.id, &all));
    }
    sorted
}

fn ids_of(sources: &[Source]) -> Vec<ComponentId> {
    sources.iter().map(|source| source.id).collect()
}

/// The components without data by which queries and the renderer know an entity that owns `owned`.
fn tags_for(world: &World, values: &[Value], owned: &[ComponentId], instanced: bool) -> Vec<Tag> {
    let policies = world.resource::<Policies>();
    let mut tags: Vec<Tag> = (values.iter().filter(|value| value.policy == Policy::Shared))
        .filter_map(|value| policies.tags.get(&value.id).copied())
        .collect();
    if instanced && let Some((rules, companion)) = policies.looks {
        tags.push(policies.instanced);
        if !owned.contains(&companion.id) && (rules.wants_companion)(world, owned) {
            tags.push(companion);
        }
    }
    tags
}

pub(super) fn recipe(
    world: &mut World,
    prefab: Entity,
    under_instanced: bool,
    carrier: Option<Carrier>,
) -> Recipe {
    let is_folded = is_folded(world, prefab);
    let transform = Tag::of::<Transform>(world);
    let node = node_mut(world, prefab).expect("the plan lists only known prefabs");
    node.used = true;
    let (values, kind) = (node.values.clone(), kind_of(node));
    let has = |id| values.iter().any(|value| value.id == id);
    let is_default = |id| (values.iter()).any(|value| value.id == id && value.is_default);

    let policies = world.resource_mut::<Policies>().into_inner();
    policies.used.extend(values.iter().map(|value| value.id));
    let instanced =
        policies.looks.is_some() && (under_instanced || is_folded || has(policies.instanced.id));

    let Sorted {
        name,
        copies,
        shared,
    } = sort_values(world, &values, instanced);
    let mut owned = ids_of(&copies);
    let mut tags = tags_for(world, &values, &owned, instanced);
    // Folded parts are drawn at the place of their carrier, so that needs one.
    if is_folded && !owned.contains(&transform.id) {
        tags.push(transform);
        owned.push(transform.id);
    }
    let (left_to_hooks, mut copies): (Vec<Source>, Vec<Source>) = (copies.into_iter())
        .partition(|source| is_default(source.id) && is_left_to_hooks(world, source.id, &owned));
    defer_dependents(world, &mut copies);
    let mut lent = Vec::new();
    for value in &shared {
        if is_required(world, value.id, owned.iter().copied()) {
            lent.extend(Source::new(world, value.id, value.author));
        }
    }

    let has_transform = owned.contains(&transform.id);
    let mut disabling = world.resource::<DefaultQueryFilters>().disabling_ids();
    let prefabs = world.resource::<Prefabs>();
    Recipe {
        traits: Traits {
            needs_finish: !lent.is_empty() || copies.iter().any(Source::is_late),
            instanced,
            is_folded,
            is_preview: is_preview(world, prefab),
            has_transform,
            passes_transforms: has_transform && !disabling.any(|id| owned.contains(&id)),
        },
        prefab,
        origin: prefabs.origin(prefab),
        group: prefabs.group_of(prefab),
        kind,
        uses: Uses::default(),
        lineage: prefabs.lineage(prefab).into_iter().collect(),
        name,
        copies,
        left_to_hooks,
        tags,
        shared: shared.iter().map(|value| value.id).collect(),
        lent,
        carrier,
    }
}
