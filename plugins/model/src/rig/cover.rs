//! The boxes that a rig's meshes keep to, whatever it plays and however its instances bend it.

use bevy_math::{Affine3A, Vec3A, bounding::Aabb3d};
use bevy_transform::components::Transform;

use super::{Bone, BoneBox, Rig};
use crate::{
    boxes::{NOWHERE, finite, merge, stretch_of},
    pose::{BendKind, Channels, Span, TrackId},
};

/// A cross-fade may reach a little beyond both of its motions. This is the share of a box's
/// longest side that is added for that.
pub const FADING_ROOM: f32 = 0.1;

/// The most that any instance has bent a part.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Leeway {
    own: Span,
    offset: Span,
}

impl Leeway {
    /// Comes to allow for a bend. Returns whether it had to grow.
    #[inline]
    pub(crate) fn admit(&mut self, kind: BendKind, place: &Transform) -> bool {
        let (span, new) = (
            if kind == BendKind::Offset {
                &mut self.offset
            } else {
                &mut self.own
            },
            Span::of(place),
        );
        let old = *span;
        // A part that has moved out once may well go on moving.
        for (most, value) in [(&mut span.shift, new.shift), (&mut span.scale, new.scale)] {
            if value > *most && value.is_finite() {
                *most = if *most == 0.0 {
                    value * 1.01
                } else {
                    value * 1.25
                };
            }
        }
        *span != old
    }
}

/// What a mesh keeps to, from the root.
#[derive(Clone, Copy)]
pub struct Cover {
    pub bounds: Aabb3d,
    /// The most that it is enlarged.
    pub stretch: f32,
}

impl Cover {
    #[must_use]
    pub fn with(self, other: &Self) -> Self {
        Self {
            bounds: merge(&self.bounds, &other.bounds),
            stretch: self.stretch.max(other.stretch),
        }
    }
}

impl Rig {
    /// For each list of [boxes](Rig::boxes_of), one that holds them at rest and in some poses.
    ///
    /// Below a bone that instances bend, any turn is possible. So a box there is only known to be
    /// within some distance of that bone's parent: the sum of the lengths on the way. The same goes
    /// for the tracks of a mixed playback, whose spans are in `mixed`, in order.
    pub fn cover(
        &self,
        leaves: &[Vec<BoneBox>],
        poses: impl Iterator<Item = impl Fn(TrackId) -> Channels>,
        mixed: &[(TrackId, Span)],
    ) -> Vec<Cover> {
        let bones = &self.bones;
        let mixed_span = |bone: &Bone| {
            let index = mixed.binary_search_by_key(&bone.track?, |it| it.0).ok()?;
            Some(mixed[index].1)
        };
        // For each bone, the highest bent one at or above it.
        let mut tops: Vec<Option<usize>> = Vec::with_capacity(bones.len());
        for (index, bone) in bones.iter().enumerate() {
            tops.push(
                tops.get(bone.parent)
                    .copied()
                    .flatten()
                    .or((bone.leeway.is_some() || mixed_span(bone).is_some()).then_some(index)),
            );
        }
        let mut spans: Vec<Span> = bones
            .iter()
            .map(|it| (it.leeway.unwrap_or_default().own).max(mixed_span(it).unwrap_or_default()))
            .collect();
        // For each of those: where the origin of its parent may be, and how much that enlarges.
        let mut anchors = vec![(NOWHERE, 0.0_f32); bones.len()];
        let (mut all, mut places) = (
            vec![
                Cover {
                    bounds: NOWHERE,
                    stretch: 0.0
                };
                leaves.len()
            ],
            vec![Affine3A::IDENTITY; bones.len()],
        );
        for sample in poses.map(Some).chain([None]) {
            for (index, bone) in bones.iter().enumerate().skip(1) {
                let channels = sample.as_ref().zip(bone.track).map(|(it, track)| it(track));
                let (local, above) = (
                    channels.unwrap_or_default().over(bone.rest),
                    places[bone.parent],
                );
                places[index] = above * local.compute_affine();
                if tops[index].is_some() {
                    spans[index] = spans[index].max(Span::of(&local));
                }
                if tops[index] == Some(index) {
                    let (origins, stretch) = &mut anchors[index];
                    *origins = merge(origins, &Aabb3d::new(above.translation, Vec3A::ZERO));
                    *stretch = stretch.max(stretch_of(&above));
                }
            }
            for (cover, boxes) in all.iter_mut().zip(leaves) {
                for (bone, offset, extent) in boxes.iter().filter(|it| tops[it.0].is_none()) {
                    let place = places[*bone] * *offset;
                    *cover = cover.with(&Cover {
                        bounds: finite(extent.at(&place)),
                        stretch: stretch_of(&place),
                    });
                }
            }
        }
        for (cover, boxes) in all.iter_mut().zip(leaves) {
            for &(mut bone, offset, extent) in boxes {
                let Some(top) = tops[bone] else {
                    continue;
                };
                let own = extent.at(&offset);
                let mut reach = own.min.abs().max(own.max.abs()).length();
                let mut stretch = anchors[top].1 * stretch_of(&offset);
                while bone != bones[top].parent {
                    let offset = bones[bone].leeway.unwrap_or_default().offset;
                    reach = spans[bone].reach(offset.reach(reach).max(reach));
                    stretch *= spans[bone].scale * offset.scale.max(1.0);
                    bone = bones[bone].parent;
                }
                let bounds = grown(anchors[top].0, anchors[top].1 * reach);
                *cover = cover.with(&Cover { bounds, stretch });
            }
        }
        let size = (all
            .iter()
            .map(|it| (it.bounds.max - it.bounds.min).max_element()))
        .fold(0.0, f32::max);
        all.into_iter()
            .map(|it| Cover {
                bounds: grown(it.bounds, size * FADING_ROOM),
                ..it
            })
            .collect()
    }
}

fn grown(bounds: Aabb3d, by: f32) -> Aabb3d {
    finite(Aabb3d {
        min: bounds.min - by,
        max: bounds.max + by,
    })
}
