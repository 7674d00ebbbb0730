//! A model's rig as the GPU needs it.
//!
//! A *pose* on the GPU is a row of matrices in world space: first one for each joint of each skin,
//! as Bevy's shaders read them, and then a *home* for each bone whose own place is needed. That is a
//! bone with a rigid mesh, or one whose child is worked out in a later round of the kernel.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Bond, Bone, Rig, boxes::rows_of};
use bevy_lineage_support::internal::NONE;
use bevy_math::{Affine3A, Vec3A};
use bytemuck::cast;

use super::shapes::Reach;
use crate::model::Leaf;

/// The threads in a workgroup of `pose.wgsl`, and so the bones that it works out in one round.
pub(crate) const LANES: u32 = 128;
/// Set in a bone's parent if that is the home of a bone from an earlier round.
pub(crate) const IN_HOME: u32 = 1 << 30;

pub(crate) struct PosedRig {
    /// `pose.wgsl` describes them.
    pub(super) words: Vec<[u32; 4]>,
    /// In [`Shapes::rigs`](super::shapes::Shapes::rigs).
    pub(crate) first_word: u32,
    /// The matrices of one pose.
    pub(crate) matrices: u32,
    bones: Vec<Bone>,
    /// The bone of each home. The homes are the last matrices.
    residents: Vec<usize>,
}

impl PosedRig {
    /// The bone that has a home, and those above it but for the root.
    pub(super) fn line_from(&self, home: u32) -> impl Iterator<Item = &Bone> {
        let first = self.residents[self.residents.len() - (self.matrices - home) as usize];
        let line = core::iter::successors(Some(first), |&it| Some(self.bones[it].parent));
        line.take_while(|&it| it > 0).map(|it| &self.bones[it])
    }
}

pub(crate) struct RigLayout<'a> {
    rig: &'a Rig,
    /// For each skin, its first matrix.
    skins: Vec<u32>,
    /// For each bone: the matrices that are made from it, each with what it is multiplied by.
    outputs: Vec<Vec<(u32, Affine3A)>>,
    /// For each bone, or [`NONE`].
    homes: Vec<u32>,
    matrices: u32,
}

fn are_in_one_round(bone: usize, other: usize) -> bool {
    bone / LANES as usize == other / LANES as usize
}

impl<'a> RigLayout<'a> {
    pub(crate) fn new(world: &World, rig: &'a Rig, leaves: &[Leaf]) -> Self {
        let mut layout = Self {
            rig,
            skins: Vec::new(),
            outputs: vec![Vec::new(); rig.bones.len()],
            homes: vec![NONE; rig.bones.len()],
            matrices: 0,
        };
        for skin in &rig.skins {
            let first = layout.matrices;
            for (&bone, output) in skin.joints.iter().zip((first..).zip(skin.inverses(world))) {
                layout.outputs[bone].push(output);
            }
            layout.skins.push(first);
            layout.matrices += skin.joints.len() as u32;
        }
        let holding = leaves.iter().filter_map(|it| Some(rig.hold_of(it.bond)?.0));
        let parents = rig.bones.iter().map(|it| it.parent).enumerate();
        let left_behind = parents.filter(|it| !are_in_one_round(it.0, it.1));
        let mut residents = Vec::from_iter(holding.chain(left_behind.map(|it| it.1)));
        residents.sort_unstable();
        residents.dedup();
        for bone in residents {
            layout.homes[bone] = layout.matrices;
            layout.outputs[bone].push((layout.matrices, Affine3A::IDENTITY));
            layout.matrices += 1;
        }
        layout
    }

    /// The matrix of a pose that a leaf begins to read at.
    pub(super) fn first_matrix(&self, bond: Bond) -> u32 {
        match bond {
            Bond::Fixed => 0,
            Bond::Bone(bone) => self.homes[bone],
            Bond::Grip(grip) => self.homes[self.rig.grips[grip].0],
            Bond::Skin(skin) => self.skins[skin],
        }
    }

    /// `reach` is that of all the meshes of the model.
    pub(super) fn finish(&self, Reach { bounds, range, .. }: &Reach) -> PosedRig {
        const HEAD_WORDS: usize = 3;
        const BONE_WORDS: usize = 5;
        let bones = &self.rig.bones;
        let with = |it: Vec3A, last: u32| [it.x.to_bits(), it.y.to_bits(), it.z.to_bits(), last];
        let mut words = vec![
            [
                bones.len() as u32,
                self.matrices,
                self.rig.is_played.into(),
                0,
            ],
            with((bounds.min + bounds.max) / 2.0, range[0].to_bits()),
            with((bounds.max - bounds.min) / 2.0, range[1].to_bits()),
        ];
        let mut output_words = Vec::new();
        for (index, (bone, outputs)) in bones.iter().zip(&self.outputs).enumerate() {
            let parent = match index {
                0 => NONE,
                _ if are_in_one_round(index, bone.parent) => bone.parent as u32 % LANES,
                _ => self.homes[bone.parent] | IN_HOME,
            };
            let first_output = HEAD_WORDS + bones.len() * BONE_WORDS + output_words.len();
            words.extend([
                with(bone.rest.translation.into(), parent),
                bone.rest.rotation.to_array().map(f32::to_bits),
                with(bone.rest.scale.into(), 0),
                cast(bone.track.unwrap_or(0)),
                [
                    bone.part,
                    bone.leeway.is_some().into(),
                    first_output as u32,
                    outputs.len() as u32,
                ],
            ]);
            for &(matrix, factor) in outputs {
                output_words.extend(cast::<_, [[u32; 4]; 3]>(rows_of(factor)));
                output_words.push([matrix, 0, 0, 0]);
            }
        }
        words.extend(output_words);
        PosedRig {
            words,
            first_word: 0,
            matrices: self.matrices,
            bones: bones.clone(),
            residents: (0..bones.len())
                .filter(|&it| self.homes[it] != NONE)
                .collect(),
        }
    }
}
