//! A model's rig as the GPU needs it.
//!
//! A *pose* on the GPU is a row of matrices in world space: first one for each joint of each skin,
//! as Bevy's shaders read them, and then one for each bone that has no other *home*. A bone is
//! first worked out in its home. If that is a joint's matrix, the last step turns it into that.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Bond, Rig, boxes::rows_of};
use bevy_math::{Affine3A, Vec3A, bounding::Aabb3d};
use bytemuck::cast;

use crate::model::Leaf;

pub(crate) struct PosedRig {
    /// `pose.wgsl` describes them.
    pub(super) words: Vec<[u32; 4]>,
    /// In [`Shapes::rigs`](super::shapes::Shapes::rigs).
    pub(crate) first_word: u32,
    /// The matrices of one pose.
    pub(crate) matrices: u32,
}

pub(crate) struct RigLayout<'a> {
    rig: &'a Rig,
    /// For each skin, its first matrix and the inverse bind pose of each joint.
    skins: Vec<(u32, Vec<Affine3A>)>,
    homes: Vec<u32>,
    matrices: u32,
}

impl<'a> RigLayout<'a> {
    pub(crate) fn new(world: &World, rig: &'a Rig, leaves: &[Leaf]) -> Self {
        let (mut skins, mut homes, mut matrices) = (Vec::new(), vec![None; rig.bones.len()], 0);
        for skin in &rig.skins {
            skins.push((matrices, skin.inverses(world)));
            for &bone in &skin.joints {
                homes[bone] = Some(matrices);
                matrices += 1;
            }
        }
        for (bone, _) in leaves.iter().filter_map(|it| rig.hold_of(it.bond)) {
            homes[bone] = None;
        }
        let homes = homes.into_iter().map(|home| {
            matrices += u32::from(home.is_none());
            home.unwrap_or(matrices - 1)
        });
        let homes = homes.collect();
        Self {
            rig,
            skins,
            homes,
            matrices,
        }
    }

    /// The matrix of a pose that a leaf begins to read at.
    pub(super) fn first_matrix(&self, bond: Bond) -> u32 {
        match bond {
            Bond::Fixed => 0,
            Bond::Bone(bone) => self.homes[bone],
            Bond::Grip(grip) => self.homes[self.rig.grips[grip].0],
            Bond::Skin(skin) => self.skins[skin].0,
        }
    }

    /// `bounds` holds all the meshes of the model.
    pub(super) fn finish(&self, bounds: &Aabb3d) -> PosedRig {
        let (bones, floats) = (&self.rig.bones, |it: Vec3A| it.to_array().map(f32::to_bits));
        let with = |[x, y, z]: [u32; 3], w: u32| [x, y, z, w];
        let mut joints: Vec<(u32, u32, Affine3A)> = (self.rig.skins.iter().zip(&self.skins))
            .flat_map(|(skin, (first, inverses))| skin.joints.iter().zip(*first..).zip(inverses))
            .map(|((&bone, target), &inverse)| (self.homes[bone], target, inverse))
            .collect();
        // A home is written over only when nothing needs its bone any more.
        joints.sort_by_key(|&(home, target, _)| home == target);

        let mut words = vec![
            [
                bones.len() as u32,
                joints.len() as u32,
                self.matrices,
                self.rig.is_played.into(),
            ],
            with(floats((bounds.min + bounds.max) / 2.0), 0),
            with(floats((bounds.max - bounds.min) / 2.0), 0),
        ];
        for (bone, &home) in bones.iter().zip(&self.homes) {
            words.extend([
                with(
                    floats(bone.rest.translation.into()),
                    self.homes[bone.parent],
                ),
                bone.rest.rotation.to_array().map(f32::to_bits),
                with(floats(bone.rest.scale.into()), home),
                cast(bone.track.unwrap_or(0)),
                [bone.part, bone.leeway.is_some().into(), 0, 0],
            ]);
        }
        for (home, target, inverse) in joints {
            words.extend(cast::<_, [[u32; 4]; 3]>(rows_of(inverse)));
            words.push([home, target, 0, 0]);
        }
        PosedRig {
            words,
            first_word: 0,
            matrices: self.matrices,
        }
    }
}
