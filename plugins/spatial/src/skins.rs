//! Skinned meshes in a pose, whether their joints are folded or entities.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_model::internal::{
    BoneBox, Skin,
    boxes::{Extent, merge},
};
use bevy_math::{Affine3A, bounding::Aabb3d};
use bevy_mesh::skinning::SkinnedMesh;
use bevy_transform::components::GlobalTransform;

use crate::outline::{Outline, asset};

pub(crate) struct Skinned {
    /// The bone of each joint, with its inverse bind pose.
    joints: Vec<(usize, Affine3A)>,
    /// The boxes that make up the mesh.
    pub(crate) boxes: Vec<BoneBox>,
}

impl Skinned {
    pub(crate) fn of(world: &World, skin: &Skin, outline: &Outline) -> Option<Self> {
        let mesh = asset(world, outline.mesh?.0);
        Some(Self {
            joints: (skin.joints.iter().copied())
                .zip(skin.inverses(world))
                .collect(),
            boxes: skin.boxes(world, mesh, Extent::around(&outline.bounds()?)),
        })
    }
}

/// The joints of a skinned mesh in a pose.
pub(crate) struct Joints<'a> {
    pub(crate) skinned: &'a Skinned,
    pub(crate) bones: &'a [Affine3A],
}

impl Joints<'_> {
    /// For each joint, what takes a vertex that follows it into the world.
    #[cfg_attr(
        not(feature = "picking"),
        expect(dead_code, reason = "only rays meet triangles")
    )]
    pub(crate) fn matrices(&self) -> Vec<Affine3A> {
        let joints = self.skinned.joints.iter();
        joints
            .map(|&(bone, inverse)| self.bones[bone] * inverse)
            .collect()
    }

    pub(crate) fn bounds(&self) -> Option<Aabb3d> {
        let boxes = self.skinned.boxes.iter();
        let placed = boxes.map(|(bone, offset, extent)| extent.at(&(self.bones[*bone] * *offset)));
        placed.reduce(|a, b| merge(&a, &b))
    }
}

/// The skinned meshes that are entities, with where their joints were at the last update.
#[derive(Default)]
pub(crate) struct UnfoldedSkins(EntityHashMap<(Skinned, Vec<Affine3A>)>);

impl UnfoldedSkins {
    pub(crate) fn joints(&self, entity: Entity) -> Option<Joints<'_>> {
        let (skinned, bones) = self.0.get(&entity)?;
        Some(Joints { skinned, bones })
    }

    /// For an entity whose mesh or skin may have changed, or that has gone.
    pub(crate) fn forget(&mut self, entity: Entity) {
        if !self.0.is_empty() {
            self.0.remove(&entity);
        }
    }

    /// Reads where the joints of an entity's skin are now, and returns the box around its mesh.
    pub(crate) fn pose(
        &mut self,
        world: &World,
        (entity, skin): (Entity, &SkinnedMesh),
        outline: &Outline,
    ) -> Option<Aabb3d> {
        let mut known = self.0.remove(&entity);
        known.take_if(|(skinned, _)| skinned.joints.len() != skin.joints.len());
        let (skinned, mut bones) = known.or_else(|| {
            let skin = Skin {
                inverse_bindposes: skin.inverse_bindposes.clone(),
                joints: (0..skin.joints.len()).collect(),
            };
            Some((Skinned::of(world, &skin, outline)?, Vec::new()))
        })?;
        bones.clear();
        for &joint in &skin.joints {
            bones.push(world.get::<GlobalTransform>(joint)?.affine());
        }
        let bounds = (Joints {
            skinned: &skinned,
            bones: &bones,
        })
        .bounds()?;
        self.0.insert(entity, (skinned, bones));
        Some(bounds)
    }
}
