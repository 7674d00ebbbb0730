//! Makes the leaves of one level of a model from its prefab's parts.

use bevy_camera::visibility::RenderLayers;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Bond, Part, Piece, Resolver, Rig, Shown, Space, Styling, Subject, Surface, read_parts,
};
use bevy_math::Affine3A;
use bevy_mesh::MeshTag;

use super::{Leaf, ModelKey, distances};
use crate::batch::{groups::DrawGroups, key::DrawGroupKey};

pub(super) struct Reader<'a> {
    pub(super) world: &'a mut World,
    pub(super) resolver: &'a Resolver,
    pub(super) groups: &'a mut DrawGroups,
}

impl Reader<'_> {
    pub(super) fn read(&mut self, key: &ModelKey) -> (Vec<Piece<Leaf>>, Option<Rig>) {
        let tools = (&*self.world, self.resolver);
        let (found, rig) = read_parts(tools, &key.parts, &key.context, |part| {
            leaf_of(tools, &part)
        });
        // The entity has its own mesh on loan if that falls back, and is in a table for 2D.
        let own = key
            .own
            .filter(|&group| self.groups.fallback(group).is_none());
        let own = own.map(|group| Leaf {
            offset: Affine3A::IDENTITY,
            bond: Bond::Fixed,
            styling: Styling::default(),
            node: key.parts.nodes()[0],
            group: Some(group),
            is_flat: false,
            layers: RenderLayers::default(),
            range: None,
            tag: None,
            is_always_shown: false,
        });
        let with_group = |piece: Piece<(Leaf, Option<(DrawGroupKey, Surface)>)>| match piece {
            Piece::Leaf((leaf, solid)) => Piece::Leaf(Leaf {
                group: solid.map(|(key, surface)| self.groups.hold(self.world, &key, surface)),
                ..leaf
            }),
            Piece::Below(placement, parts, context) => Piece::Below(placement, parts, context),
        };
        let pieces: Vec<_> = (own.map(Piece::Leaf).into_iter())
            .chain(found.into_iter().map(with_group))
            .collect();
        let is_posed =
            |piece: &Piece<Leaf>| matches!(piece, Piece::Leaf(leaf) if leaf.bond != Bond::Fixed);
        let rig = rig.filter(|_| pieces.iter().any(is_posed));
        (pieces, rig)
    }
}

/// The leaf of a part that shows something, and what the draw group of its 3D mesh is made from.
fn leaf_of(
    (world, resolver): (&World, &Resolver),
    part: &Part,
) -> Option<(Leaf, Option<(DrawGroupKey, Surface)>)> {
    let (context, overlay) = (part.context, &part.context.overlay);
    let subject = Subject::part(world, part.node).filter(|_| context.shown != Shown::Never)?;
    let own_tag = || subject.get::<MeshTag>().map_or(0, |tag| tag.0);
    let leaf = Leaf {
        offset: part.placement.offset,
        bond: part.bond,
        styling: part.placement.styling,
        node: part.node,
        group: None,
        is_flat: resolver.sprite(&subject).is_some()
            || resolver.surface(&subject, Space::Flat).is_some(),
        layers: overlay.layers_for(subject.layers()).clone(),
        range: (overlay.range_for(resolver.range_of(&subject)).as_ref()).map(distances),
        tag: (!context.takes_root_tag).then(|| overlay.tag.unwrap_or_else(own_tag)),
        is_always_shown: context.shown == Shown::Always,
    };
    let solid = DrawGroupKey::of(resolver, &subject, Space::Solid).map(|(mut key, surface)| {
        (key.settings.is_faded, key.settings.has_levels) = (context.is_faded, context.has_levels);
        if let Bond::Skin(_) = part.bond {
            key.settings.set_skinned(resolver, &subject);
        }
        (key.under(overlay), surface)
    });
    (leaf.is_flat || solid.is_some()).then_some((leaf, solid))
}
