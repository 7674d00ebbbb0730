//! The folded parts of an instance, as a tree that a ray can descend.
//!
//! The parts below each prefab part are copied once, with a box around them. So a ray through a city
//! of a hundred million meshes meets only the parts along its way.

use alloc::sync::Arc;

use bevy_asset::UntypedAssetId;
use bevy_camera::visibility::{RenderLayers, VisibilityRange};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    self as model, Bend, Bond, Channels, Context, Folding, Motion, Outfit, Overlay, Override,
    Overrides, Part, Rig, Shown, Span, TrackId, Wardrobe,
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
    overrides: Overrides,
    /// At rest.
    offset: Affine3A,
    bond: Bond,
    shown: Shown,
    /// With the overlays of the folded parts above it.
    outline: Outline,
    skinned: Option<Skinned>,
}

impl Leaf {
    fn of(world: &World, outlines: &mut Outlines, part: &Part) -> Option<Self> {
        let outline = outlines
            .of_part(world, part.node, part.own)
            .under(&part.context.overlay);
        outline.may_show().then(|| Self {
            node: part.node,
            overrides: part.own.clone(),
            offset: part.placement.offset,
            bond: part.bond,
            shown: part.context.shown,
            outline,
            skinned: None,
        })
    }

    /// In place of a garment that shows nothing.
    fn vacant() -> Self {
        Self {
            node: Entity::PLACEHOLDER,
            overrides: Overrides::default(),
            offset: Affine3A::IDENTITY,
            bond: Bond::Fixed,
            shown: Shown::Never,
            outline: Outline::empty(),
            skinned: None,
        }
    }
}

/// How one instance wears the body of a wardrobe.
#[derive(Clone, Copy)]
pub(crate) struct Attire<'a> {
    pub(crate) outfit: Outfit<'a>,
    pub(crate) bends: &'a [Bend],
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

pub(crate) type Key = (Folding, Context);

/// The prefabs and parts whose edits concern a body.
pub(crate) fn prefabs_of((parts, context): &Key) -> impl Iterator<Item = Entity> {
    parts
        .nodes()
        .iter()
        .copied()
        .chain(context.attached_prefabs())
}

/// The bodies that have been read.
#[derive(Default)]
pub(crate) struct Bodies(HashMap<Key, Arc<Body>>);

impl Bodies {
    pub(crate) fn get(&mut self, world: &World, outlines: &mut Outlines, top: Key) -> Arc<Body> {
        // Each comes up twice: to be read, and once all below it are there.
        let mut stack: Vec<(Key, Option<(Body, Vec<(Affine3A, Key)>)>)> = vec![(top.clone(), None)];
        while let Some((key, read)) = stack.pop() {
            if let Some((mut body, below)) = read {
                let below = below
                    .into_iter()
                    .map(|(offset, key)| (offset, self.0[&key].clone()));
                body.below = below.filter(|it| it.1.extent.is_some()).collect();
                body.extent =
                    (body.bounds(&|_| Channels::default(), None).as_ref()).map(Extent::around);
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
        self.0.values().flat_map(|body| body.using(assets))
    }

    pub(crate) fn retain(&mut self, is_current: impl Fn(Entity) -> bool) {
        (self.0).retain(|key, _| prefabs_of(key).all(&is_current));
    }

    /// Forgets those that were read for overrides which no figure has any more.
    pub(crate) fn forget_unused(&mut self) {
        let mut count = usize::MAX;
        while self.0.len() < core::mem::replace(&mut count, self.0.len()) {
            (self.0).retain(|key, body| key.1.overrides.is_empty() || Arc::strong_count(body) > 1);
        }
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
    pub(crate) overrides: &'a [Override],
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
    pub(crate) attire: Option<Attire<'a>>,
}

impl Body {
    /// Returns it without what is below its parts, and the keys of that.
    fn read(
        world: &World,
        outlines: &mut Outlines,
        (parts, context): &Key,
    ) -> (Self, Vec<(Affine3A, Key)>) {
        let resolver = outlines.resolver.clone();
        let (pieces, rig) = read_parts((world, &resolver), parts, context, |it| {
            Leaf::of(world, outlines, &it)
        });
        let (mut leaves, mut below) = (Vec::new(), Vec::new());
        for piece in pieces {
            match piece {
                model::Piece::Leaf(leaf) => leaves.push(leaf),
                model::Piece::Below(placement, parts, context) => {
                    below.push((placement.offset, (parts, context)))
                }
            }
        }
        (Self::new(world, leaves, rig), below)
    }

    /// It has a leaf for each garment, and is walked with an [`Attire`].
    pub(crate) fn of_wardrobe(
        world: &World,
        outlines: &mut Outlines,
        wardrobe: &mut Wardrobe,
    ) -> Self {
        let (leaves, rig) = wardrobe.read(world, |it| Leaf::of(world, outlines, &it));
        Self::new(
            world,
            leaves
                .into_iter()
                .map(|it| it.unwrap_or_else(Leaf::vacant))
                .collect(),
            rig,
        )
    }

    fn new(world: &World, mut leaves: Vec<Leaf>, rig: Option<Rig>) -> Self {
        for leaf in &mut leaves {
            if let (Some(rig), Bond::Skin(skin)) = (&rig, leaf.bond) {
                leaf.skinned = Skinned::of(world, &rig.skins[skin], &leaf.outline);
            }
        }
        Self {
            leaves,
            below: Vec::new(),
            rig,
            extent: None,
        }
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
            let bends = stance.attire.map_or(&[][..], |it| it.bends);
            rig.pose(stance.place, stance.sample, bends, &mut bones);
        }
        let (mut next, mut stack) = (Some((self, stance.place)), Vec::new());
        while let Some((body, above)) = next {
            let worn = stance.attire.iter().flat_map(|it| it.outfit.worn());
            let all = body.leaves.iter().filter(|_| stance.attire.is_none());
            for leaf in worn.map(|it| &body.leaves[it.garment as usize]).chain(all) {
                let Some(own) = leaf.outline.bounds() else {
                    continue;
                };
                let posed = body
                    .rig
                    .as_ref()
                    .and_then(|it| it.place_of(leaf.bond, &bones));
                let place = posed.unwrap_or(above * leaf.offset);
                let joints = (leaf.skinned.as_ref()).map(|skinned| Joints {
                    skinned,
                    bones: &bones,
                });
                let posed = joints.as_ref().and_then(Joints::bounds);
                visit(&Piece {
                    part: leaf.node,
                    overrides: &leaf.overrides,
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
    pub(crate) fn bounds(
        &self,
        sample: &dyn Fn(TrackId) -> Channels,
        attire: Option<Attire>,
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
            attire,
        };
        let take_whole = |bounds: &Aabb3d| {
            add(bounds);
            false
        };
        self.walk(&stance, &take_whole, &mut |piece| add(&piece.bounds));
        all.get()
    }

    /// For each leaf, the box that it keeps to at rest, in a motion, and within the spans of a mixed
    /// playback.
    pub(crate) fn cover_each(
        &self,
        motion: Option<&Motion>,
        mixed: &[(TrackId, Span)],
    ) -> Vec<Option<Aabb3d>> {
        let boxes_of = |leaf: &Leaf| {
            let whole = Extent::around(&leaf.outline.bounds()?);
            let hold = self
                .rig
                .as_ref()?
                .hold_of(leaf.bond)
                .unwrap_or((0, leaf.offset));
            Some(
                leaf.skinned
                    .as_ref()
                    .map_or_else(|| vec![(hold.0, hold.1, whole)], |it| it.boxes.clone()),
            )
        };
        let boxes = Vec::from_iter(
            self.leaves
                .iter()
                .map(|it| boxes_of(it).unwrap_or_default()),
        );
        let poses = motion.into_iter().flat_map(|motion| {
            (motion.measured_times()).map(move |time| move |track| motion.sample(track, time))
        });
        let all = self
            .rig
            .as_ref()
            .map(|it| it.cover(&boxes, poses, mixed))
            .unwrap_or_default();
        all.into_iter()
            .zip(&boxes)
            .map(|(cover, it)| (!it.is_empty()).then_some(cover.bounds))
            .collect()
    }

    /// The prefab parts whose outlines depend on one of some assets.
    pub(crate) fn using(&self, assets: &HashSet<UntypedAssetId>) -> impl Iterator<Item = Entity> {
        (self.leaves.iter()).filter_map(|leaf| leaf.outline.uses_any(assets).then_some(leaf.node))
    }

    pub(crate) fn is_posed(&self) -> bool {
        self.rig.as_ref().is_some_and(|rig| rig.is_played)
    }
}
