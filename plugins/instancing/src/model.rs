//! A prefab flattened to a list of parts, for what draws it without an entity for each part.

use bevy_camera::visibility::Visibility;
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::{author_of, outline};
use bevy_math::Affine3A;
use bevy_transform::components::Transform;

/// The root of a prefab, or one of its parts at any depth.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Part {
    /// The prefab or prefab part. `Subject::part` tells what it shows.
    pub(crate) node: Entity,
    /// Relative to the root. `None` for the root itself.
    offset: Option<Affine3A>,
    /// By its own `Visibility`, or by that of a part above it.
    pub(crate) is_hidden: bool,
}

impl Part {
    /// Where the part is, for a root with this transform.
    #[inline]
    pub(crate) fn place(&self, root: &Transform) -> Affine3A {
        let root = root.compute_affine();
        self.offset.map_or(root, |offset| root * offset)
    }
}

/// The parts in the order in which an instance's entities are spawned.
#[derive(Default)]
pub(crate) struct Model(pub(crate) Vec<Part>);

impl Model {
    /// Becomes the model of `prefab`. Returns `false` if that is no prefab.
    pub(crate) fn flatten(&mut self, world: &mut World, prefab: Entity) -> bool {
        self.0.clear();
        let Some(outline) = outline(world, prefab) else {
            return false;
        };
        for (node, parent) in outline {
            let parent = parent.map(|parent| self.0[parent]);
            let local = value(world, node).map_or(Affine3A::IDENTITY, Transform::compute_affine);
            self.0.push(Part {
                node,
                offset: parent.map(|parent| parent.offset.unwrap_or_default() * local),
                is_hidden: match value(world, node) {
                    Some(Visibility::Hidden) => true,
                    Some(Visibility::Visible) => false,
                    _ => parent.is_some_and(|parent| parent.is_hidden),
                },
            });
        }
        true
    }
}

fn value<T: Component>(world: &World, node: Entity) -> Option<&T> {
    world.get(author_of(world, node, world.component_id::<T>()?)?)
}
