//! The parts that the members of each swarm consist of.

use bevy_camera::visibility::{InheritedVisibility, RenderLayers, Visibility};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::internal::{SwarmId, author_of, outline};
use bevy_math::Affine3A;
use bevy_platform::collections::HashSet;
use bevy_transform::components::Transform;
use tracing::error;

/// One part of all the members of a swarm that is shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SwarmPart {
    pub(crate) swarm: SwarmId,
    /// Its place in the prefab's tree.
    pub(crate) step: usize,
    /// The prefab or prefab part.
    node: Entity,
    /// Relative to the member. `None` for the root.
    placement: Option<Affine3A>,
}

impl SwarmPart {
    /// The entity whose component the part would get.
    pub(crate) fn holder(&self, world: &World, id: ComponentId) -> Option<Entity> {
        let is_layers = Some(id) == world.component_id::<RenderLayers>();
        let own = is_layers && world.get::<RenderLayers>(self.swarm.entity).is_some();
        own.then_some(self.swarm.entity)
            .or_else(|| author_of(world, self.node, id))
    }

    pub(crate) fn get<'w, T: Component>(&self, world: &'w World) -> Option<&'w T> {
        world.get(self.holder(world, world.component_id::<T>()?)?)
    }

    /// Where the part of one member is.
    #[inline]
    pub(crate) fn place(&self, member: &Transform) -> Affine3A {
        let member = member.compute_affine();
        self.placement
            .map_or(member, |placement| member * placement)
    }
}

#[derive(Resource, Default)]
pub(crate) struct SwarmParts {
    pub(crate) parts: Vec<SwarmPart>,
    /// The swarms whose prefab has been reported.
    broken: HashSet<(SwarmId, Entity)>,
}

pub(crate) fn find_parts(
    world: &mut World,
    mut swarms: Local<Vec<SwarmId>>,
    mut hidden: Local<Vec<usize>>,
) {
    let SwarmParts {
        mut parts,
        mut broken,
    } = core::mem::take(&mut *world.resource_mut());
    parts.clear();
    broken.retain(|(swarm, _)| swarm.read(world).is_some());
    swarms.extend(SwarmId::all(world));
    for swarm in swarms.drain(..) {
        let members = swarm
            .read(world)
            .filter(|members| !members.transforms.is_empty());
        let Some(prefab) = members.map(|members| members.prefab) else {
            continue;
        };
        if add_parts(world, swarm, prefab, &mut parts, &mut hidden).is_none()
            && broken.insert((swarm, prefab))
        {
            error!(
                "The swarm on {} is not drawn, because {prefab} is no prefab. Give `Swarm::new` an \
                 entity with `Prefab`, and keep it alive.",
                world.path(swarm.entity),
            );
        }
    }
    *world.resource_mut() = SwarmParts { parts, broken };
}

fn add_parts(
    world: &mut World,
    swarm: SwarmId,
    prefab: Entity,
    parts: &mut Vec<SwarmPart>,
    hidden: &mut Vec<usize>,
) -> Option<()> {
    let (outline, first) = (outline(world, prefab)?, parts.len());
    hidden.clear();
    for (step, (node, parent)) in outline.enumerate() {
        let mut part = SwarmPart {
            swarm,
            step,
            node,
            placement: None,
        };
        if let Some(parent) = parent {
            let local = part
                .get(world)
                .map_or(Affine3A::IDENTITY, Transform::compute_affine);
            part.placement = Some(parts[first + parent].placement.unwrap_or_default() * local);
        }
        let is_hidden = match part.get(world) {
            Some(Visibility::Hidden) => true,
            Some(Visibility::Visible) => false,
            _ => parent.is_some_and(|parent| hidden.binary_search(&parent).is_ok()),
        };
        hidden.extend(is_hidden.then_some(step));
        parts.push(part);
    }
    if !hidden.is_empty() {
        parts.retain(|part| part.swarm != swarm || hidden.binary_search(&part.step).is_err());
    }
    Some(())
}

/// It is known only after the parts have been found.
pub(crate) fn is_visible(world: &World, swarm: SwarmId) -> bool {
    (world.get::<InheritedVisibility>(swarm.entity)).is_none_or(|visibility| visibility.get())
}
