//! The folded parts of an instance, as a tree that a ray can descend.
//!
//! The parts below each prefab part are copied once, with a box around them. So a ray through a city
//! of a hundred million meshes meets only the parts along its way.

use alloc::sync::Arc;

use bevy_asset::UntypedAssetId;
use bevy_camera::visibility::{RenderLayers, VisibilityRange};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    self as model, Bond, Channels, Context, Folding, Overlay, Part, Rig, Shown, TrackId,
    boxes::{Extent, merge},
    read_parts,
};
use bevy_math::{Affine3A, bounding::Aabb3d};
use bevy_platform::collections::{HashMap, HashSet};

use crate::{
    outline::{Outline, Outlines},
    skins::{Joints, Skinned},
};

/// A part that has a mesh or a sprite, loaded or not.
struct Leaf {
    node: Entity,
    /// At rest.
    offset: Affine3A,
    bond: Bond,
    shown: Shown,
    /// With the overlays of the folded parts above it.
    outline: Outline,
    skinned: Option<Skinned>,
}

/// Some folded parts.
#[derive(Default)]
pub(crate) struct Body {
    leaves: Vec<Leaf>,
    /// The parts further down, which no pose moves, each with its offset.
    below: Vec<(Affine3A, Arc<Self>)>,
    rig: Option<Rig>,
    /// Around all of it, at rest. `None` if it shows nothing.
    extent: Option<Extent>,
}

/// Prefabs may be nested deeper than the stack is.
impl Drop for Body {
    fn drop(&mut self) {
        while let Some((_, body)) = self.below.pop() {
            if let Some(mut last) = Arc::into_inner(body) {
                self.below.append(&mut last.below);
            }
        }
    }
}

type Key = (Folding, Context);

/// The bodies that have been read.
#[derive(Default)]
pub(crate) struct Bodies(HashMap<Key, Arc<Body>>);

impl Bodies {
    pub(crate) fn get(
        &mut self,
        world: &World,
        outlines: &mut Outlines,
        parts: Folding,
    ) -> Arc<Body> {
        let top = (parts, Context::default());
        // Each comes up twice: to be read, and once all below it are there.
        let mut stack: Vec<(Key, Option<(Body, Vec<(Affine3A, Key)>)>)> = vec![(top.clone(), None)];
        while let Some((key, read)) = stack.pop() {
            if let Some((mut body, below)) = read {
                let below = below
                    .into_iter()
                    .map(|(offset, key)| (offset, self.0[&key].clone()));
                body.below = below.filter(|it| it.1.extent.is_some()).collect();
                body.extent = (body.bounds(&|_| Channels::default()).as_ref()).map(Extent::around);
                self.0.insert(key, Arc::new(body));
            } else if !self.0.contains_key(&key) {
                let (body, below) = Body::read(world, outlines, &key);
                let unread: Vec<_> = below.iter().map(|it| (it.1.clone(), None)).collect();
                stack.push((key, Some((body, below))));
                stack.extend(unread);
            }
        }
        self.0[&top].clone()
    }

    /// The prefab parts whose outlines depend on one of some assets.
    pub(crate) fn using(&self, assets: &HashSet<UntypedAssetId>) -> impl Iterator<Item = Entity> {
        let leaves = self.0.values().flat_map(|body| &body.leaves);
        leaves.filter_map(|leaf| leaf.outline.uses_any(assets).then_some(leaf.node))
    }

    pub(crate) fn retain(&mut self, is_current: impl Fn(Entity) -> bool) {
        (self.0).retain(|(parts, _), _| parts.nodes().iter().all(|&node| is_current(node)));
    }
}

/// A mesh or a sprite, where it is now.
#[cfg_attr(
    not(feature = "picking"),
    expect(dead_code, reason = "only rays need to know more than where it is")
)]
pub(crate) struct Piece<'a> {
    /// The prefab or prefab part that it comes from.
    pub(crate) part: Entity,
    /// Whether an entity shows it itself. Otherwise a part that is folded into one does.
    pub(crate) is_own: bool,
    pub(crate) outline: &'a Outline,
    pub(crate) place: Affine3A,
    /// In the world.
    pub(crate) bounds: Aabb3d,
    pub(crate) joints: Option<Joints<'a>>,
    pub(crate) is_shown: bool,
    pub(crate) overlay: &'a Overlay,
}

impl Piece<'_> {
    pub(crate) fn range(&self) -> Option<VisibilityRange> {
        self.overlay.range_for(self.outline.range.as_ref())
    }

    pub(crate) fn layers(&self) -> &RenderLayers {
        self.overlay.layers_for(&self.outline.layers.0)
    }
}

/// Where a body is, and what it gets from its root.
pub(crate) struct Stance<'a> {
    pub(crate) place: Affine3A,
    pub(crate) is_shown: bool,
    pub(crate) overlay: &'a Overlay,
    pub(crate) sample: &'a dyn Fn(TrackId) -> Channels,
}

impl Body {
    /// Returns it without what is below its parts, and the keys of that.
    fn read(
        world: &World,
        outlines: &mut Outlines,
        (parts, context): &Key,
    ) -> (Self, Vec<(Affine3A, Key)>) {
        let keep = |it: Part| Some((it.node, it.placement.offset, it.bond, it.context.clone()));
        let (pieces, rig) = read_parts((world, &outlines.resolver), parts, context, keep);
        let (mut leaves, mut below) = (Vec::new(), Vec::new());
        for piece in pieces {
            match piece {
                model::Piece::Leaf((node, offset, bond, context)) => {
                    let outline = outlines.of_part(world, node).under(&context.overlay);
                    leaves.extend(outline.may_show().then(|| Leaf {
                        skinned: match (&rig, bond) {
                            (Some(rig), Bond::Skin(skin)) => {
                                Skinned::of(world, &rig.skins[skin], &outline)
                            }
                            _ => None,
                        },
                        node,
                        offset,
                        bond,
                        shown: context.shown,
                        outline,
                    }));
                }
                model::Piece::Below(placement, parts, context) => {
                    below.push((placement.offset, (parts, context)))
                }
            }
        }
        let body = Self {
            leaves,
            below: Vec::new(),
            rig,
            extent: None,
        };
        (body, below)
    }

    /// Visits the pieces. It passes over parts that no pose moves if `enter` refuses the box around
    /// them.
    pub(crate) fn walk(
        &self,
        stance: &Stance,
        enter: &dyn Fn(&Aabb3d) -> bool,
        visit: &mut dyn FnMut(&Piece),
    ) {
        let mut bones = Vec::new();
        if let Some(rig) = &self.rig {
            rig.pose(stance.place, stance.sample, &mut bones);
        }
        let (mut next, mut stack) = (Some((self, stance.place)), Vec::new());
        while let Some((body, above)) = next {
            for leaf in &body.leaves {
                let Some(own) = leaf.outline.bounds() else {
                    continue;
                };
                let place = match leaf.bond {
                    Bond::Bone(bone) => bones[bone],
                    Bond::Fixed | Bond::Skin(_) => above * leaf.offset,
                };
                let joints = (leaf.skinned.as_ref()).map(|skinned| Joints {
                    skinned,
                    bones: &bones,
                });
                let posed = joints.as_ref().and_then(Joints::bounds);
                visit(&Piece {
                    part: leaf.node,
                    is_own: false,
                    outline: &leaf.outline,
                    place,
                    bounds: posed.unwrap_or_else(|| Extent::around(&own).at(&place)),
                    joints,
                    is_shown: leaf.shown == Shown::Always
                        || (leaf.shown == Shown::WithRoot && stance.is_shown),
                    overlay: stance.overlay,
                });
            }
            let below = body
                .below
                .iter()
                .map(|(offset, body)| (&**body, above * *offset));
            stack.extend(
                below.filter(|(body, place)| body.extent.is_some_and(|it| enter(&it.at(place)))),
            );
            next = stack.pop();
        }
    }

    /// The box around all its pieces in one pose, from its root.
    pub(crate) fn bounds(&self, sample: &dyn Fn(TrackId) -> Channels) -> Option<Aabb3d> {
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
        self.walk(&stance, &take_whole, &mut |piece| add(&piece.bounds));
        all.get()
    }

    pub(crate) fn is_posed(&self) -> bool {
        self.rig.as_ref().is_some_and(|rig| rig.is_played)
    }
}
