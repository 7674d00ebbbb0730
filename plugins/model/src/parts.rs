//! The one walk through the parts that are folded into an instance.
//!
//! It settles what each part gets from those above it: its place, whether it is shown, its tint, the
//! overlay of a folded root, and the bone that moves it. The renderer and the index of searches
//! each keep what they need of the result.
//!
//! Nested prefabs multiply, so it reads one level at a time. What is below a part comes as a
//! [`Folding`] of its own, which is equal for all uses of one nested prefab.

use alloc::sync::Arc;

use bevy_camera::visibility::Visibility;
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_prefab::internal::{Carrier, carried_parts, is_folded};
use bevy_math::Affine3A;
use bevy_transform::components::Transform;

use crate::{
    AutoLod,
    look::{Overlay, Resolver, Subject},
    overrides::{Override, Overrides, PartIndex},
    rig::{Bond, Rig},
    style::Styling,
};

/// Some parts that have no entities.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Folding {
    /// The parts that an entity of a folded instance carries.
    Carried {
        base: Entity,
        carrier: Carrier,
        overrides: Overrides,
        /// Whether the entity has a `Playback`.
        is_played: bool,
    },
    /// A prefab with all its parts, as a member of a swarm shows it.
    Member { prefab: Entity, is_played: bool },
    /// Some sibling parts, with all that is below them.
    Siblings(Arc<[Entity]>),
}

impl Folding {
    /// The prefabs or parts at its top. An edit further down counts as an edit of one of these.
    pub fn nodes(&self) -> &[Entity] {
        match self {
            Self::Carried { base: node, .. } | Self::Member { prefab: node, .. } => {
                core::slice::from_ref(node)
            }
            Self::Siblings(parts) => parts,
        }
    }
}

/// Whether a part is shown, by its own `Visibility` and that of the parts above it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Shown {
    #[default]
    WithRoot,
    Always,
    Never,
}

/// What the parts at some place in a tree get from above.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// Without the tag if `takes_root_tag` is set.
    pub overlay: Overlay,
    /// The root's `MeshTag` is uploaded with its transform, so that tags need no model each.
    pub takes_root_tag: bool,
    pub shown: Shown,
    /// Whether the nearest tint above has an alpha below 1. The tint itself is no part of this, so
    /// that tints need no model each.
    pub is_faded: bool,
    /// Whether `AutoLod` is above.
    pub has_levels: bool,
    /// What the instance has for the parts at this place. Instances without any share what is read.
    pub overrides: Overrides,
}

impl Context {
    /// For the parts right below a root.
    pub fn of_root(mut overlay: Overlay) -> Self {
        Self {
            takes_root_tag: overlay.tag.take().is_some(),
            overlay,
            ..Self::default()
        }
    }

    fn override_of(&self, world: &World, part: Entity) -> Option<&Override> {
        self.overrides.get(|| PartIndex::of(world, part))
    }

    fn placement_of(&self, world: &World, part: Entity) -> Placement {
        let subject = Subject::any_part(world, part);
        let own = (self.override_of(world, part)).and_then(|it| it.transform.as_ref());
        Placement {
            offset: (own.or_else(|| subject.get()))
                .map_or(Affine3A::IDENTITY, Transform::compute_affine),
            styling: subject.styling(),
        }
    }
}

/// Where a part is from a root above it, and the styling that it has on the way there.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub offset: Affine3A,
    pub styling: Styling,
}

impl Placement {
    #[inline]
    pub fn below(&self, above: &Self) -> Self {
        Self {
            offset: above.offset * self.offset,
            styling: self.styling.below(above.styling),
        }
    }
}

/// One folded part.
pub struct Part<'a> {
    /// The prefab or prefab part. `Subject::part` tells what it shows.
    pub node: Entity,
    /// At rest.
    pub placement: Placement,
    pub bond: Bond,
    /// What holds for the part itself.
    pub context: &'a Context,
}

/// What a [`Folding`] consists of, in the order in which an instance's entities are spawned.
#[expect(
    clippy::large_enum_variant,
    reason = "a leaf is as large, which the lint cannot see"
)]
pub enum Piece<L> {
    Leaf(L),
    /// The parts below one part, at rest.
    Below(Placement, Folding, Context),
}

/// Reads one level of some parts, with their rig. `leaf` makes what the caller keeps of each part.
pub fn read_parts<L>(
    (world, resolver): (&World, &Resolver),
    folding: &Folding,
    context: &Context,
    leaf: impl FnMut(Part) -> Option<L>,
) -> (Vec<Piece<L>>, Option<Rig>) {
    let mut walk = Walk {
        world,
        resolver,
        leaf,
        pieces: Vec::new(),
    };
    let mut rig = None;
    match *folding {
        Folding::Carried {
            base,
            ref carrier,
            ref overrides,
            is_played,
        } => {
            rig = Rig::of(world, base, is_played);
            let context = Context {
                overrides: overrides.clone(),
                ..context.clone()
            };
            walk.read_below((base, carrier), rig.as_mut(), context);
        }
        Folding::Member { prefab, is_played } => {
            rig = Rig::of(world, prefab, is_played);
            let bond = (rig.as_mut()).map_or(Bond::Fixed, |rig| rig.bond(world, 0));
            // The prefab's own styling comes with each member, who may have another.
            let context = walk.read_part(prefab, Placement::default(), bond, context);
            walk.read_below((prefab, &Carrier::default()), rig.as_mut(), context);
        }
        Folding::Siblings(ref parts) => {
            for &part in parts.iter() {
                let placement = context.placement_of(world, part);
                let context = walk.read_part(part, placement, Bond::Fixed, context);
                walk.put_off(
                    placement,
                    carried_parts(world, part, &Carrier::default()),
                    context,
                );
            }
        }
    }
    (walk.pieces, rig)
}

struct Walk<'a, F, L> {
    world: &'a World,
    resolver: &'a Resolver,
    leaf: F,
    pieces: Vec<Piece<L>>,
}

impl<F: FnMut(Part) -> Option<L>, L> Walk<'_, F, L> {
    fn put_off(
        &mut self,
        placement: Placement,
        parts: impl Iterator<Item = Entity>,
        context: Context,
    ) {
        let parts: Arc<[Entity]> = parts.collect();
        if !parts.is_empty() {
            (self.pieces).push(Piece::Below(placement, Folding::Siblings(parts), context));
        }
    }

    /// Reads what a root carries. Its bones are read here and now, since parts that are shared with
    /// other roots cannot have any.
    fn read_below(
        &mut self,
        (root, carrier): (Entity, &Carrier),
        rig: Option<&mut Rig>,
        context: Context,
    ) {
        let world = self.world;
        let Some(rig) = rig else {
            return self.put_off(
                Placement::default(),
                carried_parts(world, root, carrier),
                context,
            );
        };
        let (everything, mut unvisited) =
            (Carrier::default(), vec![(0, Placement::default(), context)]);
        while let Some((bone, mut placement, mut context)) = unvisited.pop() {
            let node = rig.bones[bone].node;
            if bone > 0 {
                if let Some(rest) = context.override_of(world, node).and_then(|it| it.transform) {
                    rig.bones[bone].rest = rest;
                }
                placement = context.placement_of(world, node).below(&placement);
                context = self.read_part(node, placement, rig.bond(world, bone), &context);
            }
            let carrier = if bone == 0 { carrier } else { &everything };
            let mut others: EntityHashSet = carried_parts(world, node, carrier).collect();
            let bones = (rig.children(bone)).filter(|&child| others.remove(&rig.bones[child].node));
            unvisited.extend(bones.map(|child| (child, placement, context.clone())));
            let others = carried_parts(world, node, carrier).filter(|it| others.contains(it));
            self.put_off(placement, others, context);
        }
    }

    /// Adds a part's own leaf. Returns what the parts below it get.
    fn read_part(
        &mut self,
        node: Entity,
        placement: Placement,
        bond: Bond,
        above: &Context,
    ) -> Context {
        let (subject, mut context) = (Subject::any_part(self.world, node), above.clone());
        let own = above.override_of(self.world, node);
        context.overrides = own.map(|it| it.below.clone()).unwrap_or_default();
        match (own.and_then(|it| it.visibility.as_ref())).or_else(|| subject.get()) {
            Some(Visibility::Hidden) => context.shown = Shown::Never,
            Some(Visibility::Visible) => context.shown = Shown::Always,
            _ => {}
        }
        context.is_faded |= placement.styling.tint.is_some_and(|tint| tint.fades());
        context.has_levels |= subject.get::<AutoLod>().is_some();
        let leaf = (self.leaf)(Part {
            node,
            placement,
            bond,
            context: &context,
        });
        self.pieces.extend(leaf.map(Piece::Leaf));
        if is_folded(self.world, node) {
            context.overlay = context.overlay.over(Overlay::of(self.resolver, &subject));
            context.overlay.tag.take_if(|_| context.takes_root_tag);
        }
        context
    }
}
