//! The folded parts of an instance, as a tree that a ray can descend.
//!
//! Each prefab part is copied once, with a box around it and all that is below it. So a ray through
//! a city of a hundred million meshes meets only the parts along its way.

use bevy_asset::UntypedAssetId;
use bevy_camera::visibility::{RenderLayers, Visibility, VisibilityRange};
use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_prefab::internal::{
    Carrier, Channels, TrackId, carried_parts, is_folded, parts_of,
};
use bevy_math::{Affine3A, bounding::Aabb3d};
use bevy_platform::collections::HashSet;
use bevy_transform::components::Transform;

use super::outline::{Outline, Surveyor, asset};
use crate::{
    look::{Overlay, Subject},
    model::{Bond, Rig},
    store::{
        boxes::{Extent, merge},
        rigs::RigLayout,
    },
};

struct Part {
    local: Affine3A,
    visibility: Visibility,
    outline: Outline,
    /// What it lays over the parts below it, if it is `Folded`.
    overlay: Option<Overlay>,
    parts: Vec<Entity>,
    /// Around itself and the parts below it, at rest. `None` if none of them shows anything.
    extent: Option<Extent>,
}

/// The copies of prefab parts. One that is here has all the parts below it here too.
#[derive(Default)]
pub(super) struct Parts(EntityHashMap<Part>);

impl Parts {
    fn read(&mut self, world: &World, surveyor: &mut Surveyor, top: Entity) {
        let mut stack = vec![(top, false)];
        while let Some((node, parts_done)) = stack.pop() {
            if self.0.contains_key(&node) {
                continue;
            }
            if !parts_done {
                stack.push((node, true));
                stack.extend(parts_of(world, node).map(|part| (part, false)));
                continue;
            }
            let (subject, outline) = (
                Subject::any_part(world, node),
                surveyor.of_part(world, node),
            );
            let parts: Vec<Entity> = parts_of(world, node).collect();
            let below = (parts.iter().filter_map(|part| self.0.get(part)))
                .filter_map(|part| Some(part.extent?.at(&part.local)));
            let bounds = (below.chain(outline.bounds()))
                .filter(|it| it.min.is_finite() && it.max.is_finite())
                .reduce(|a, b| merge(&a, &b));
            let part = Part {
                local: (subject.get()).map_or(Affine3A::IDENTITY, Transform::compute_affine),
                visibility: subject.get().copied().unwrap_or_default(),
                outline,
                overlay: is_folded(world, node).then(|| Overlay::of(&surveyor.resolver, &subject)),
                parts,
                extent: bounds.as_ref().map(Extent::around),
            };
            self.0.insert(node, part);
        }
    }

    pub(super) fn using(&self, assets: &HashSet<UntypedAssetId>) -> impl Iterator<Item = Entity> {
        let using = self.0.iter().filter(|(_, it)| it.outline.uses_any(assets));
        using.map(|(&node, _)| node)
    }

    pub(super) fn retain(&mut self, keep: impl Fn(Entity) -> bool) {
        self.0.retain(|&node, _| keep(node));
    }
}

/// A skinned mesh of a body.
struct Skinned {
    /// The bone of each joint, with its inverse bind pose.
    joints: Vec<(usize, Affine3A)>,
    /// The boxes that make up the mesh, each with its bone and its offset from that.
    boxes: Vec<(usize, Affine3A, Extent)>,
}

/// The root, or a part that a pose may move.
struct Bone {
    /// The parts right below it, each with its bone if it has one.
    parts: Vec<(Entity, Option<usize>)>,
    skinned: Option<Skinned>,
}

/// The parts that a root carries.
pub(super) struct Body {
    rig: Option<Rig>,
    /// Those of the rig, or the root alone.
    bones: Vec<Bone>,
}

/// A mesh or a sprite, where it is now.
#[cfg_attr(
    not(feature = "picking"),
    expect(dead_code, reason = "only rays need to know more than where it is")
)]
pub(crate) struct Piece<'a> {
    /// The prefab or prefab part that it comes from.
    pub(crate) part: Entity,
    /// Whether it is that of an entity, and not of a part that is folded into one.
    pub(crate) is_own: bool,
    pub(crate) outline: &'a Outline,
    pub(crate) place: Affine3A,
    /// In the world.
    pub(crate) bounds: Aabb3d,
    pub(crate) joints: Option<Joints<'a>>,
    pub(crate) is_shown: bool,
    pub(super) overlay: &'a Overlay,
}

impl Piece<'_> {
    pub(crate) fn range(&self) -> Option<VisibilityRange> {
        self.overlay.range_for(self.outline.range.as_ref())
    }

    pub(super) fn layers(&self) -> &RenderLayers {
        self.overlay.layers_for(&self.outline.layers.0)
    }
}

/// The joints of a skinned mesh in a pose.
pub(crate) struct Joints<'a> {
    skinned: &'a Skinned,
    bones: &'a [Affine3A],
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

    fn bounds(&self) -> Option<Aabb3d> {
        let boxes = self.skinned.boxes.iter();
        let placed = boxes.map(|(bone, offset, extent)| extent.at(&(self.bones[*bone] * *offset)));
        placed.reduce(|a, b| merge(&a, &b))
    }
}

/// Where a body is, and what it gets from its root.
pub(super) struct Stance<'a> {
    pub(super) place: Affine3A,
    pub(super) is_shown: bool,
    pub(super) overlay: &'a Overlay,
    pub(super) sample: &'a dyn Fn(TrackId) -> Channels,
}

impl Body {
    pub(super) fn new(
        world: &World,
        (parts, surveyor): (&mut Parts, &mut Surveyor),
        (base, carrier): (Entity, &Carrier),
        is_played: bool,
    ) -> Self {
        parts.read(world, surveyor, base);
        let Some(mut rig) = Rig::of(world, base, is_played) else {
            let parts = carried_parts(world, base, carrier)
                .map(|part| (part, None))
                .collect();
            return Self {
                rig: None,
                bones: vec![Bone {
                    parts,
                    skinned: None,
                }],
            };
        };
        let bonds: Vec<Bond> = (0..rig.bones.len()).map(|it| rig.bond(world, it)).collect();
        let (layout, everything) = (RigLayout::new(world, &rig, &[]), Carrier::default());
        let describe = |(index, bond): (usize, Bond)| {
            let node = rig.bones[index].node;
            let bones: EntityHashMap<usize> = (rig.children(index))
                .map(|it| (rig.bones[it].node, it))
                .collect();
            let carried =
                carried_parts(world, node, if index == 0 { carrier } else { &everything });
            let skinned = || {
                let (Bond::Skin(skin), outline) = (bond, &parts.0.get(&node)?.outline) else {
                    return None;
                };
                let (joints, inverses) = (&rig.skins[skin].joints, layout.inverses(skin));
                let (mesh, whole) = (
                    asset(world, outline.mesh?.0),
                    Extent::around(&outline.bounds()?),
                );
                Some(Skinned {
                    joints: joints
                        .iter()
                        .copied()
                        .zip(inverses.iter().copied())
                        .collect(),
                    boxes: layout.boxes_of(bond, mesh, whole),
                })
            };
            Bone {
                parts: carried
                    .map(|part| (part, bones.get(&part).copied()))
                    .collect(),
                skinned: skinned(),
            }
        };
        let bones = bonds.into_iter().enumerate().map(describe).collect();
        Self {
            rig: Some(rig),
            bones,
        }
    }

    /// Visits the pieces. It passes over a part that no pose moves, and all below that, if `enter`
    /// refuses the box around them.
    pub(super) fn walk(
        &self,
        parts: &Parts,
        stance: &Stance,
        enter: &dyn Fn(&Aabb3d) -> bool,
        visit: &mut dyn FnMut(&Piece),
    ) {
        let mut bones = Vec::new();
        if let Some(rig) = &self.rig {
            rig.pose(stance.place, stance.sample, &mut bones);
        }
        // Few parts have an overlay, so the others name theirs by its index.
        let mut overlays = vec![stance.overlay.clone()];
        let top = self.bones[0].parts.iter();
        let mut stack: Vec<_> = top
            .map(|&it| (it, (stance.place, stance.is_shown, 0)))
            .collect();
        while let Some(((node, bone), (above, is_shown, mut overlay))) = stack.pop() {
            let Some((part, extent)) = parts.0.get(&node).and_then(|it| Some((it, it.extent?)))
            else {
                continue;
            };
            let place = bone.map_or(above * part.local, |bone| bones[bone]);
            if bone.is_none() && !enter(&extent.at(&place)) {
                continue;
            }
            let is_shown = part.visibility == Visibility::Visible
                || (part.visibility == Visibility::Inherited && is_shown);
            if let Some(own) = part.outline.bounds() {
                let skinned = bone.and_then(|bone| self.bones[bone].skinned.as_ref());
                let joints = skinned.map(|skinned| Joints {
                    skinned,
                    bones: &bones,
                });
                let posed = joints.as_ref().and_then(Joints::bounds);
                visit(&Piece {
                    part: node,
                    is_own: false,
                    outline: &part.outline,
                    place,
                    bounds: posed.unwrap_or_else(|| Extent::around(&own).at(&place)),
                    joints,
                    is_shown,
                    overlay: &overlays[overlay],
                });
            }
            if let Some(own) = part
                .overlay
                .as_ref()
                .filter(|&it| *it != Overlay::default())
            {
                overlays.push(overlays[overlay].clone().over(own.clone()));
                overlay = overlays.len() - 1;
            }
            let above = (place, is_shown, overlay);
            match bone {
                Some(bone) => stack.extend(self.bones[bone].parts.iter().map(|&it| (it, above))),
                None => stack.extend(part.parts.iter().map(|&it| ((it, None), above))),
            }
        }
    }

    /// The box around all its pieces in one pose, from its root.
    pub(super) fn bounds(
        &self,
        parts: &Parts,
        sample: &dyn Fn(TrackId) -> Channels,
    ) -> Option<Aabb3d> {
        let all = core::cell::Cell::new(None::<Aabb3d>);
        let add = |bounds: &Aabb3d| {
            if bounds.min.is_finite() && bounds.max.is_finite() {
                all.set(Some(all.get().map_or(*bounds, |all| merge(&all, bounds))));
            }
        };
        let stance = Stance {
            place: Affine3A::IDENTITY,
            is_shown: true,
            overlay: &Overlay::default(),
            sample,
        };
        let take_whole = |bounds: &Aabb3d| {
            add(bounds);
            false
        };
        self.walk(parts, &stance, &take_whole, &mut |piece| add(&piece.bounds));
        all.get()
    }

    pub(super) fn is_posed(&self) -> bool {
        self.rig.as_ref().is_some_and(|rig| rig.is_played)
    }
}
