//! Where the values of an instance come from, and how it differs from its prefab.

mod differences;
mod fields;
mod settling;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_model::{
    Part,
    internal::{Attachment, Overrides, PartChangesWaitingForPrefab, tools::overrides_of},
};
use bevy_lineage_prefab::{
    InstanceRoot,
    internal::{
        Carrier, Directives, NamedPrefabs, author_of,
        authoring::offered_components,
        explaining::{Provenance, provenance},
        overriding::type_data,
        value_on,
    },
};
use bevy_lineage_support::internal::{component_name, is_engine_owned};
use bevy_reflect::Reflect;

pub use differences::{Change, Difference};
pub use settling::DifferenceError;

/// One component of a [`Part`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PartValue<'w> {
    /// The component.
    pub id: ComponentId,
    /// The short name of its type.
    pub name: String,
    /// Where it comes from.
    pub provenance: Provenance,
    /// `None` if it is not reflected, or is [missing](Provenance::Missing).
    pub value: Option<&'w dyn Reflect>,
    /// What the prefab has of it, if that is reflected.
    pub inherited: Option<&'w dyn Reflect>,
}

/// Reads and settles the differences between instances and their prefabs, on [`World`]. It is what
/// an inspector or an editor needs.
pub trait InspectionWorldExt {
    /// The components that a part has, shares or has lost, by name.
    fn values_of(&self, part: &Part) -> Vec<PartValue<'_>>;

    /// How an instance differs from its prefab, or a variant from its base, part by part and field
    /// by field. It takes time for the parts that are entities or differ, and none for the others.
    fn differences(&self, root: Entity) -> Vec<Difference>;

    /// Makes the prefab that the root's `IsA` names as the root is, and refreshes its instances. That
    /// may end other differences too, such as those of a node's primitives.
    fn apply_difference(&mut self, difference: &Difference) -> Result<(), DifferenceError>;

    /// Makes the root as its prefab is. A component without any other difference follows that again.
    fn revert_difference(&mut self, difference: &Difference) -> Result<(), DifferenceError>;
}

impl InspectionWorldExt for World {
    fn values_of(&self, part: &Part) -> Vec<PartValue<'_>> {
        let mut all = match part.entity(self) {
            Some(entity) => values_of_entity(self, entity),
            None => values_of_folded(self, part),
        };
        all.retain(|it| !is_bookkeeping(self, it));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    fn differences(&self, root: Entity) -> Vec<Difference> {
        differences::of_tree(self, root)
    }

    fn apply_difference(&mut self, difference: &Difference) -> Result<(), DifferenceError> {
        settling::apply(self, difference)
    }

    fn revert_difference(&mut self, difference: &Difference) -> Result<(), DifferenceError> {
        settling::revert(self, difference)
    }
}

/// The markers and tags that the plugins keep for themselves.
fn is_bookkeeping(world: &World, value: &PartValue) -> bool {
    let own = [
        world.component_id::<Carrier>(),
        world.component_id::<InstanceRoot>(),
        world.component_id::<Overrides>(),
        world.component_id::<Directives>(),
        world.component_id::<NamedPrefabs>(),
        world.component_id::<PartChangesWaitingForPrefab>(),
    ];
    (world.components().get_info(value.id)).is_none_or(|it| it.type_id().is_none())
        || own.contains(&Some(value.id))
        || value.name.starts_with("Inherits<")
}

fn reflected(world: &World, entity: Entity, id: ComponentId) -> Option<&dyn Reflect> {
    let type_id = world.components().get_info(id)?.type_id()?;
    value_on(world, entity, (type_id, &type_data(world, id)?))
}

fn describe<'w>(
    world: &'w World,
    (id, provenance): (ComponentId, Provenance),
    own: Option<&'w dyn Reflect>,
) -> PartValue<'w> {
    let inherited = provenance.prefab().and_then(|it| reflected(world, it, id));
    PartValue {
        id,
        name: component_name(world, id),
        provenance,
        value: own.or(inherited.filter(|_| matches!(provenance, Provenance::Shared(_)))),
        inherited,
    }
}

/// Whether Bevy or the plugins write a component for each entity.
fn is_worked_out(world: &World, entity: EntityRef, id: ComponentId) -> bool {
    let Some(info) = world.components().get_info(id) else {
        return false;
    };
    #[cfg(feature = "format")]
    if let Some(registry) = world.get_resource::<AppTypeRegistry>() {
        use bevy_lineage_format::internal::{Origin, origin_of_component};
        let origin = origin_of_component(world, &registry.read(), entity, info);
        return matches!(origin, Origin::Derived);
    }
    _ = entity;
    is_engine_owned(info)
}

fn values_of_entity(world: &World, entity: Entity) -> Vec<PartValue<'_>> {
    let found = world.entity(entity);
    let all = provenance(world, found)
        .into_iter()
        .map(|(id, source)| match source {
            Provenance::Own | Provenance::Overrides(_) if is_worked_out(world, found, id) => {
                (id, Provenance::Derived)
            }
            source => (id, source),
        });
    all.map(|it| describe(world, it, reflected(world, entity, it.0)))
        .collect()
}

fn values_of_folded<'w>(world: &'w World, part: &Part) -> Vec<PartValue<'w>> {
    let Some(node) = part.prefab(world) else {
        return Vec::new();
    };
    let shared = |id| {
        Some(describe(
            world,
            (id, Provenance::Shared(author_of(world, node, id)?)),
            None,
        ))
    };
    // What is worked out for the prefab's part, such as its visibility, says nothing of this one.
    let offered =
        offered_components(world, node).filter(|&id| !is_worked_out(world, world.entity(node), id));
    let mut all = Vec::from_iter(offered.filter_map(shared));
    for own in overrides_of(world, part)
        .into_iter()
        .filter(|it| it.get::<Attachment>().is_none())
    {
        if let Some(id) = world.components().get_id(own.value().as_any().type_id()) {
            let provenance =
                author_of(world, node, id).map_or(Provenance::Own, Provenance::Overrides);
            all.retain(|it| it.id != id);
            all.push(describe(world, (id, provenance), Some(own.value())));
        }
    }
    all
}
