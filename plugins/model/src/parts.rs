//! The one walk through the parts that are folded into an instance.
//!
//! It settles what each part gets from those above it: its place, whether it is shown, its tint, the
//! overlay of a folded root, and the bone that moves it. The renderer and the index of searches
//! each keep what they need of the result.
//!
//! Nested prefabs multiply, so it reads one level at a time. What is below a part comes as a
//! [`Folding`] of its own, which is equal for all uses of one nested prefab.

use alloc::{borrow::Cow, sync::Arc};

use bevy_camera::visibility::Visibility;
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::internal::overriding::is_attachment;
use bevy_lineage_prefab::internal::{Carrier, carried_parts, origin_of, parts_of};
use bevy_lineage_support::internal::TableRef;
use bevy_math::Affine3A;
use bevy_mesh::skinning::SkinnedMesh;
use bevy_transform::components::Transform;
use tracing::error;

use crate::{
    AutoLod,
    look::{Overlay, Resolver, Subject},
    overrides::{Attachment, Override, Overrides},
    part_list::{Listed, PartList, Top},
    pose::Poses,
    rig::{Bond, Motive, Rig, find_rigged},
    style::Styling,
};

/// Some parts that have no entities.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Folding {
    /// The parts that an entity of a folded instance carries.
    Carried {
        base: Entity,
        carrier: Carrier,
        /// Whether the entity has a `Playback`.
        is_played: bool,
    },
    /// A prefab with all its parts, as a member of a swarm shows it.
    Member { prefab: Entity, is_played: bool },
    /// Some sibling parts, with all that is below them.
    Siblings(Arc<[Entity]>),
}

impl Folding {
    /// Its root, and whether that is played. Siblings have none.
    pub(crate) fn top<'a>(&'a self, context: &'a Context) -> Option<(Top<'a>, bool)> {
        let (prefab, carrier, is_played) = match *self {
            Self::Carried {
                base,
                ref carrier,
                is_played,
            } => (base, Some(carrier), is_played),
            Self::Member { prefab, is_played } => (prefab, None, is_played),
            Self::Siblings(_) => return None,
        };
        Some((
            Top {
                prefab,
                carrier,
                context,
            },
            is_played,
        ))
    }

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
    /// In a prefab that is too large for a wardrobe: the overrides of the parts at and below this
    /// place, each with the steps of its key that lead here. The other places share what is read.
    pub overrides: Vec<(Override, usize)>,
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

    /// The same with the overrides of a root whose prefab is too large for a wardrobe.
    pub fn with_overrides(mut self, all: &[Override]) -> Self {
        self.overrides = all.iter().map(|it| (it.clone(), 0)).collect();
        self
    }

    /// The prefabs that its overrides attach.
    pub fn attached_prefabs(&self) -> impl Iterator<Item = Entity> {
        self.overrides
            .iter()
            .filter_map(|it| it.0.attached_prefab())
    }

    /// The overrides of one of the parts here, and this with only those that lead through it.
    pub(crate) fn split(&self, world: &World, node: Entity) -> (Overrides, Cow<'_, Self>) {
        if self.overrides.is_empty() {
            return (Overrides::default(), Cow::Borrowed(self));
        }
        let origin = origin_of(world, node);
        let through =
            self.overrides
                .iter()
                .filter_map(|(entry, depth)| match entry.part() {
                    None => Some((entry.clone(), 0)),
                    Some(key) => (key.origins().get(*depth) == Some(&origin))
                        .then(|| (entry.clone(), depth + 1)),
                });
        let has_arrived = |(entry, depth): &(Override, usize)| {
            entry.get::<Attachment>().is_none()
                && entry.part().is_none_or(|it| it.origins().len() == *depth)
        };
        let mut overrides: Vec<_> = through.collect();
        let own = overrides
            .iter()
            .filter(|it| has_arrived(it))
            .map(|it| it.0.clone())
            .collect();
        overrides.retain(|it| it.0.part().is_none() || !has_arrived(it));
        (
            own,
            Cow::Owned(Self {
                overrides,
                ..self.clone()
            }),
        )
    }

    /// What the instance attaches beside the parts here.
    fn attachment(&self) -> Option<&Override> {
        let is_here = |(entry, depth): &&(Override, usize)| {
            entry.part().is_some_and(|it| it.origins().len() == *depth)
        };
        self.overrides.iter().find(is_here).map(|it| &it.0)
    }

    /// Whether a part here is an attachment of the prefab's, which the instance goes without.
    pub(crate) fn displaces(&self, world: &World, node: Entity) -> bool {
        self.attachment().is_some() && is_attachment(world, node)
    }

    /// What holds for a part here that has its own `styling`, and what the parts below it get.
    pub(crate) fn enter(
        &self,
        resolver: &Resolver,
        part: &Subject,
        styling: Styling,
    ) -> (Self, Self) {
        let mut context = self.clone();
        match part.get() {
            Some(Visibility::Hidden) => context.shown = Shown::Never,
            Some(Visibility::Visible) => context.shown = Shown::Always,
            _ => {}
        }
        context.is_faded |= styling.tint.is_some_and(|tint| tint.fades());
        context.has_levels |= part.get::<AutoLod>().is_some();
        let mut below = context.clone();
        if part.is_folded() {
            below.overlay = below.overlay.over(Overlay::of(resolver, part));
            below.overlay.tag.take_if(|_| below.takes_root_tag);
        }
        (context, below)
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
    /// With these laid over it.
    pub own: &'a Overrides,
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

/// One workgroup on the GPU goes through all the bones of an instance.
const MOST_BONES: usize = 1 << 14;

/// Reads one level of some parts, with their rig. `leaf` makes what the caller keeps of each part.
pub fn read_parts<L>(
    tools: (&World, &Resolver),
    folding: &Folding,
    context: &Context,
    mut leaf: impl FnMut(Part) -> Option<L>,
) -> (Vec<Piece<L>>, Option<Rig>) {
    let ((world, resolver), mut pieces) = (tools, Vec::new());
    let Some((top, is_played)) = folding.top(context) else {
        for &node in folding
            .nodes()
            .iter()
            .filter(|&&it| !context.displaces(world, it))
        {
            let (own, context) = context.split(world, node);
            let subject = Subject::any_part(world, node).with(&own);
            let placement = Placement {
                offset: subject
                    .get()
                    .map_or(Affine3A::IDENTITY, Transform::compute_affine),
                styling: subject.styling(),
            };
            let (context, below) = context.enter(resolver, &subject, placement.styling);
            let (own, context, bond) = (&own, &context, Bond::Fixed);
            pieces.extend(
                leaf(Part {
                    node,
                    own,
                    placement,
                    bond,
                    context,
                })
                .map(Piece::Leaf),
            );
            put_off(&mut pieces, placement, parts_of(world, node), below);
        }
        return (pieces, None);
    };
    // What is posed is read here and now, since parts that are shared with other roots cannot be.
    let list = list_rigged(tools, top, is_played);
    let tracks = world
        .get_resource::<Poses>()
        .filter(|_| is_played)
        .map(|it| &it.tracks);
    let motives = list.0.iter().enumerate().map(|(index, it)| Motive {
        track: tracks.and_then(|all| all.get(&it.node).copied()),
        leeway: None,
        is_shown: it.state.is_carried
            && (index > 0 || top.carrier.is_none())
            && Subject::any_part(world, it.node)
                .with(&it.state.own)
                .may_show(resolver),
    });
    let motives: Vec<Motive> = motives.collect();
    let (rig, fixings) = Rig::of(world, &list, &motives, is_played);
    for (index, (Listed { node, state, .. }, (offset, bond))) in
        list.0.iter().zip(fixings).enumerate()
    {
        let (node, placement) = (
            *node,
            Placement {
                offset,
                styling: state.styling,
            },
        );
        if motives[index].is_shown {
            let (own, context) = (&state.own, &state.context);
            pieces.extend(
                leaf(Part {
                    node,
                    own,
                    placement,
                    bond,
                    context,
                })
                .map(Piece::Leaf),
            );
        }
        if state.is_carried {
            let listed: EntityHashSet = list.children(index).map(|it| list.0[it].node).collect();
            let everything = Carrier::default();
            let carrier = top.carrier.filter(|_| index == 0).unwrap_or(&everything);
            let others = carried_parts(world, node, carrier).filter(|it| !listed.contains(it));
            put_off(&mut pieces, placement, others, state.below.clone());
        }
    }
    (pieces, rig)
}

fn put_off<L>(
    pieces: &mut Vec<Piece<L>>,
    placement: Placement,
    parts: impl Iterator<Item = Entity>,
    context: Context,
) {
    if let Some(prefab) = context.attachment().and_then(Override::attached_prefab) {
        let context = Context {
            overrides: Vec::new(),
            ..context.clone()
        };
        pieces.push(Piece::Below(
            placement,
            Folding::Siblings([prefab].into()),
            context,
        ));
    }
    let parts: Arc<[Entity]> = parts.collect();
    if !parts.is_empty() {
        pieces.push(Piece::Below(placement, Folding::Siblings(parts), context));
    }
}

/// The root, and the parts that a clip may move, that have a skin, or that a skin needs.
fn list_rigged(tools: (&World, &Resolver), top: Top, is_played: bool) -> PartList {
    let world = tools.0;
    let root_alone = || PartList::of(tools, top, 0, |_, _, _| false).unwrap_or_default();
    if !is_played && TableRef::having::<SkinnedMesh>(world).next().is_none() {
        return root_alone();
    }
    let poses = world.get_resource::<Poses>().filter(|_| is_played);
    let has_track = |node| poses.is_some_and(|it| it.tracks.contains_key(&node));
    let rigged = find_rigged(world, top.prefab, has_track);
    let is_wanted = |list: &PartList, parent, node| {
        // All of an attachment may hang from its wearer's bones.
        let moves = |it: usize| it > 0 && (has_track(list.0[it].node) || list.0[it].is_attachment);
        rigged.contains(&node) || list.line(parent).any(moves)
    };
    PartList::of(tools, top, MOST_BONES, is_wanted).unwrap_or_else(|| {
        error!(
            "{} is not posed, because it has more than {MOST_BONES} joints and animated \
             parts. Give the characters that it nests `Unfolded`, so that each is an entity.",
            world.path(top.prefab)
        );
        root_alone()
    })
}
