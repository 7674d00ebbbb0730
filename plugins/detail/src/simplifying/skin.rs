//! How far two surfaces of one skin can come apart in a pose.
//!
//! Turning a joint moves what hangs from it about its pivot. So two points that lie together at rest
//! come apart by as much as the joint's shares in them differ, each times its arm from that pivot.

use bevy_math::{Vec3, Vec3A, Vec4};
use bevy_mesh::{Mesh, VertexAttributeValues};
use smallvec::SmallVec;

use crate::geometry::{Geometry, vectors};

/// One joint of a skin.
#[derive(Clone, Copy)]
pub struct Joint {
    /// Where it is in the mesh.
    pub pivot: Vec3,
    /// The nearest joint above it.
    pub parent: Option<usize>,
}

pub(crate) struct Skin {
    /// By vertex: its joints and their weights.
    influences: Vec<([u16; 4], Vec4)>,
    /// The last one is above all others.
    bones: Vec<Bone>,
}

#[derive(Clone, Copy)]
struct Bone {
    pivot: Vec3A,
    parent: usize,
    depth: u32,
    /// How far from the pivot anything that hangs from it can be.
    reach: f32,
}

impl Skin {
    pub(super) fn of(mesh: &Mesh, geometry: &Geometry, joints: &[Joint]) -> Option<Self> {
        let VertexAttributeValues::Uint16x4(indices) =
            mesh.attribute(Mesh::ATTRIBUTE_JOINT_INDEX)?
        else {
            return None;
        };
        let influences = Vec::from_iter(
            indices
                .iter()
                .copied()
                .zip(vectors(mesh, Mesh::ATTRIBUTE_JOINT_WEIGHT)),
        );
        (influences.len() == geometry.places.len()).then_some(())?;
        let top = usize::from(*indices.as_flattened().iter().max()?).max(joints.len()) + 1;
        let [min, max] = crate::geometry::box_around(geometry.places.iter().copied());
        let bone = |index: usize| {
            let joint = joints.get(index).filter(|it| it.pivot.is_finite());
            // Of a joint that is not known, we assume a long arm.
            let pivot = joint.map_or(max + (max - min) * 0.25, |it| it.pivot.into());
            let line = core::iter::successors(joint, |it| joints.get(it.parent?));
            let depth = line.take(joints.len()).count().max(1) as u32 * u32::from(index < top);
            Bone {
                pivot,
                parent: joint.and_then(|it| it.parent).unwrap_or(top),
                depth,
                reach: 0.0,
            }
        };
        let mut bones = Vec::from_iter((0..=top).map(bone));
        for (&(own, weights), &place) in influences.iter().zip(&geometry.places) {
            for (joint, _) in own
                .into_iter()
                .zip(weights.to_array())
                .filter(|it| it.1 > 0.0)
            {
                let bone = &mut bones[usize::from(joint)];
                bone.reach = bone.reach.max(bone.pivot.distance(place));
            }
        }
        let mut deepest_first = Vec::from_iter(0..top);
        deepest_first.sort_by_key(|&it| core::cmp::Reverse(bones[it].depth));
        for index in deepest_first {
            let (bone, parent) = (bones[index], bones[index].parent);
            if bone.reach > 0.0 {
                bones[parent].reach = (bones[parent].reach)
                    .max(bone.reach + bone.pivot.distance(bones[parent].pivot));
            }
        }
        Some(Self { influences, bones })
    }

    /// Vertices that agree in this move together.
    pub(super) fn fingerprint(&self, vertex: u32) -> [(u16, u8); 4] {
        let (joints, weights) = self.influences[vertex as usize];
        let mut all = [0, 1, 2, 3].map(|it| match (weights[it] * 64.0).round() as u8 {
            0 => (0, 0),
            weight => (joints[it], weight),
        });
        all.sort_unstable();
        all
    }

    /// The joint that a vertex follows to within an error: its own, or one further up if all that hangs
    /// from its own is smaller than that.
    pub(super) fn leader(&self, vertex: u32, error: f32) -> usize {
        let (joints, weights) = self.influences[vertex as usize];
        let mut joint = usize::from(joints[weights.max_position()]);
        while self.bones[joint].reach <= error && self.bones[joint].depth > 1 {
            joint = self.bones[joint].parent;
        }
        joint
    }

    /// What a pose may add to the distance between two points. Each is some shares of three vertices.
    pub(super) fn parting(&self, [a, b]: [([u32; 3], [Vec3A; 3], Vec3); 2]) -> f32 {
        // For each joint: its share in the first point less that in the second, and the same times places.
        let mut moments = SmallVec::<[(usize, Vec4); 8]>::new();
        let add = |moments: &mut SmallVec<[(usize, Vec4); 8]>, joint, moment| match moments
            .iter_mut()
            .find(|it| it.0 == joint)
        {
            Some(known) => known.1 += moment,
            None => moments.push((joint, moment)),
        };
        for ((vertices, places, shares), sign) in [(a, 1.0), (b, -1.0)] {
            for corner in (0..3).filter(|&it| shares[it] != 0.0) {
                let (joints, weights) = self.influences[vertices[corner] as usize];
                for (joint, weight) in joints
                    .into_iter()
                    .zip(weights.to_array())
                    .filter(|it| it.1 != 0.0)
                {
                    add(
                        &mut moments,
                        joint.into(),
                        places[corner].extend(1.0) * (shares[corner] * weight * sign),
                    );
                }
            }
        }
        let (mut sum, mut most) = (0.0, 0.0_f32);
        while moments.len() > 1 {
            let deepest = (0..moments.len()).max_by_key(|&it| self.bones[moments[it].0].depth);
            let (joint, moment) = moments.swap_remove(deepest.unwrap_or(0));
            let arm = (Vec3A::from_vec4(moment) - self.bones[joint].pivot * moment.w).length();
            (sum, most) = (sum + arm, most.max(arm));
            add(&mut moments, self.bones[joint].parent, moment);
        }
        // A right angle moves a point by so many times its arm.
        sum.max(most * core::f32::consts::SQRT_2)
    }
}
