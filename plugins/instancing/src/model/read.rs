//! Makes the leaves of one level of a model from its prefab's parts.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Bond, Part, Piece, Resolver, Rig, Shown, Space, Subject, Surface, Wardrobe, read_parts,
};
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
        let own = self.own_leaf(key).map(Piece::Leaf);
        let with_group = |piece| match piece {
            Piece::Leaf(found) => Piece::Leaf(self.with_group(found)),
            Piece::Below(placement, parts, context) => Piece::Below(placement, parts, context),
        };
        let pieces: Vec<_> = own
            .into_iter()
            .chain(found.into_iter().map(with_group))
            .collect();
        let is_posed =
            |piece: &Piece<Leaf>| matches!(piece, Piece::Leaf(leaf) if leaf.bond != Bond::Fixed);
        let rig = rig.filter(|_| pieces.iter().any(is_posed));
        (pieces, rig)
    }

    /// It has a leaf for each garment, also for one that shows nothing.
    pub(super) fn read_wardrobe(
        &mut self,
        key: &ModelKey,
        wardrobe: &mut Wardrobe,
    ) -> (Vec<Piece<Leaf>>, Option<Rig>) {
        let tools = (&*self.world, self.resolver);
        let (found, rig) = wardrobe.read(self.world, |part| leaf_of(tools, &part));
        // The first garment is the root's.
        let mut own = self.own_leaf(key);
        let leaves = found.into_iter().map(|found| {
            let leaf = own.take().or(found.map(|it| self.with_group(it)));
            Piece::Leaf(leaf.unwrap_or_else(|| Leaf::of_root(Entity::PLACEHOLDER, None)))
        });
        (leaves.collect(), rig)
    }

    /// The entity has its own mesh on loan if that falls back, and is in a table for 2D.
    fn own_leaf(&self, key: &ModelKey) -> Option<Leaf> {
        let own = key
            .own
            .filter(|&group| self.groups.fallback(group).is_none());
        own.map(|group| Leaf::of_root(key.parts.nodes()[0], Some(group)))
    }

    fn with_group(&mut self, (leaf, solid): (Leaf, Option<(DrawGroupKey, Surface)>)) -> Leaf {
        Leaf {
            group: solid.map(|(key, surface)| self.groups.hold(self.world, &key, &surface)),
            ..leaf
        }
    }
}

/// The leaf of a part that shows something, and what the draw group of its 3D mesh is made from.
fn leaf_of(
    (world, resolver): (&World, &Resolver),
    part: &Part,
) -> Option<(Leaf, Option<(DrawGroupKey, Surface)>)> {
    let (context, overlay) = (part.context, &part.context.overlay);
    let subject = Subject::part(world, part.node).filter(|_| context.shown != Shown::Never)?;
    let subject = subject.with(part.own);
    let own_tag = || subject.get::<MeshTag>().map_or(0, |tag| tag.0);
    let leaf = Leaf {
        offset: part.placement.offset,
        bond: part.bond,
        styling: part.placement.styling,
        node: part.node,
        overrides: part.own.clone(),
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
