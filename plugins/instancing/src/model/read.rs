//! Reads one level of a model from its prefab.

use alloc::sync::Arc;

use bevy_camera::visibility::{RenderLayers, Visibility};
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::{carried_parts, is_folded};
use bevy_math::Affine3A;
use bevy_mesh::MeshTag;
use bevy_transform::components::Transform;

use super::{Context, Leaf, ModelKey, ModelOf, Placement, Shown};
use crate::{
    AutoLod,
    batch::{groups::Groups, key::GroupKey},
    look::{Overlay, Resolver, Space, Subject},
    style::Styling,
};

/// What a model is put together from, in the order in which an instance's entities are spawned.
pub(super) enum Piece<M> {
    Leaf(Leaf),
    /// The parts below one part.
    Below(Placement, M),
}

pub(super) struct Reader<'a> {
    pub(super) world: &'a mut World,
    pub(super) resolver: &'a Resolver,
    pub(super) groups: &'a mut Groups,
}

impl Reader<'_> {
    pub(super) fn read(&mut self, key: &ModelKey) -> Vec<Piece<ModelKey>> {
        let (mut pieces, context) = (Vec::new(), &key.context);
        match &key.subject {
            ModelOf::Carrier { base, carrier, own } => {
                // The entity has its own mesh on loan if that falls back, and is in a table for 2D.
                let own = own.filter(|&group| self.groups.fallback(group).is_none());
                pieces.extend(own.map(|group| {
                    Piece::Leaf(Leaf {
                        offset: Affine3A::IDENTITY,
                        styling: Styling::default(),
                        node: *base,
                        group: Some(group),
                        is_flat: false,
                        layers: RenderLayers::default(),
                        tag: None,
                        is_always_shown: false,
                    })
                }));
                let parts = carried_parts(self.world, *base, carrier).collect();
                pieces.extend(below(Placement::default(), parts, context.clone()));
            }
            &ModelOf::Member(prefab) => {
                // The prefab's own styling comes with each member, who may have another.
                self.read_part(prefab, Placement::default(), context, &mut pieces);
            }
            ModelOf::Parts(parts) => {
                for &part in parts.iter() {
                    let subject = Subject::any_part(self.world, part);
                    let placement = Placement {
                        offset: (subject.get())
                            .map_or(Affine3A::IDENTITY, Transform::compute_affine),
                        styling: Styling::of_part(&subject),
                    };
                    self.read_part(part, placement, context, &mut pieces);
                }
            }
        }
        pieces
    }

    fn read_part(
        &mut self,
        node: Entity,
        placement: Placement,
        above: &Context,
        pieces: &mut Vec<Piece<ModelKey>>,
    ) {
        let (subject, mut context) = (Subject::any_part(self.world, node), above.clone());
        match subject.get() {
            Some(Visibility::Hidden) => context.shown = Shown::Never,
            Some(Visibility::Visible) => context.shown = Shown::Always,
            _ => {}
        }
        if let Some(tint) = placement.styling.tint {
            context.is_faded = tint.fades();
        }
        context.has_levels |= subject.get::<AutoLod>().is_some();
        let own_overlay = is_folded(self.world, node).then(|| Overlay::of(self.resolver, &subject));
        if context.shown != Shown::Never {
            pieces.extend(self.leaf(node, placement, &context).map(Piece::Leaf));
        }
        if let Some(own) = own_overlay {
            context.overlay = context.overlay.over(own);
            context.overlay.tag.take_if(|_| context.takes_root_tag);
        }
        let parts = carried_parts(self.world, node, &Default::default()).collect();
        pieces.extend(below(placement, parts, context));
    }

    fn leaf(&mut self, node: Entity, placement: Placement, context: &Context) -> Option<Leaf> {
        let (resolver, overlay) = (self.resolver, &context.overlay);
        let subject = Subject::part(self.world, node)?;
        let own_tag = || subject.get::<MeshTag>().map_or(0, |tag| tag.0);
        let mut leaf = Leaf {
            offset: placement.offset,
            styling: placement.styling,
            node,
            group: None,
            is_flat: resolver.sprite(&subject).is_some()
                || resolver.surface(&subject, Space::Flat).is_some(),
            layers: overlay.layers_for(subject.layers()).clone(),
            tag: (!context.takes_root_tag).then(|| overlay.tag.unwrap_or_else(own_tag)),
            is_always_shown: context.shown == Shown::Always,
        };
        if let Some((mut key, surface)) = GroupKey::of(resolver, &subject, Space::Solid) {
            (key.settings.is_faded, key.settings.has_levels) =
                (context.is_faded, context.has_levels);
            leaf.group = Some(self.groups.hold(self.world, &key.under(overlay), surface));
        }
        (leaf.is_flat || leaf.group.is_some()).then_some(leaf)
    }
}

fn below(placement: Placement, parts: Arc<[Entity]>, context: Context) -> Option<Piece<ModelKey>> {
    if parts.is_empty() {
        return None;
    }
    let subject = ModelOf::Parts(parts);
    Some(Piece::Below(placement, ModelKey { subject, context }))
}
