//! Reads one level of a model from its prefab.

use alloc::sync::Arc;

use bevy_camera::visibility::{RenderLayers, Visibility};
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_prefab::internal::{Carrier, carried_parts, is_folded};
use bevy_math::Affine3A;
use bevy_mesh::MeshTag;
use bevy_transform::components::Transform;

use super::{Bond, Context, Leaf, ModelKey, ModelOf, Placement, Rig, Shown};
use crate::{
    AutoLod,
    batch::{groups::DrawGroups, key::DrawGroupKey},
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
    pub(super) groups: &'a mut DrawGroups,
}

impl Reader<'_> {
    pub(super) fn read(&mut self, key: &ModelKey) -> (Vec<Piece<ModelKey>>, Option<Rig>) {
        let (mut pieces, context) = (Vec::new(), &key.context);
        let mut rig = None;
        match &key.subject {
            ModelOf::Carrier {
                base,
                carrier,
                own,
                is_played,
            } => {
                // The entity has its own mesh on loan if that falls back, and is in a table for 2D.
                let own = own.filter(|&group| self.groups.fallback(group).is_none());
                pieces.extend(own.map(|group| {
                    Piece::Leaf(Leaf {
                        offset: Affine3A::IDENTITY,
                        bond: Bond::Fixed,
                        styling: Styling::default(),
                        node: *base,
                        group: Some(group),
                        is_flat: false,
                        layers: RenderLayers::default(),
                        tag: None,
                        is_always_shown: false,
                    })
                }));
                rig = Rig::of(self.world, *base, *is_played);
                self.read_below((*base, carrier), rig.as_mut(), context.clone(), &mut pieces);
            }
            &ModelOf::Member { prefab, is_played } => {
                rig = Rig::of(self.world, prefab, is_played);
                let bond = (rig.as_mut()).map_or(Bond::Fixed, |rig| rig.bond(self.world, 0));
                // The prefab's own styling comes with each member, who may have another.
                let context =
                    self.read_part(prefab, (Placement::default(), bond), context, &mut pieces);
                self.read_below(
                    (prefab, &Carrier::default()),
                    rig.as_mut(),
                    context,
                    &mut pieces,
                );
            }
            ModelOf::Parts(parts) => {
                for &part in parts.iter() {
                    let placement = self.placement_of(part);
                    let context =
                        self.read_part(part, (placement, Bond::Fixed), context, &mut pieces);
                    let parts = carried_parts(self.world, part, &Carrier::default()).collect();
                    pieces.extend(below(placement, parts, context));
                }
            }
        }
        let is_posed = |piece: &_| matches!(piece, Piece::Leaf(leaf) if leaf.bond != Bond::Fixed);
        let rig = if pieces.iter().any(is_posed) {
            rig
        } else {
            None
        };
        (pieces, rig)
    }

    fn placement_of(&self, part: Entity) -> Placement {
        let subject = Subject::any_part(self.world, part);
        Placement {
            offset: (subject.get()).map_or(Affine3A::IDENTITY, Transform::compute_affine),
            styling: subject.styling(),
        }
    }

    /// Reads what a root carries. Its bones are read here and now, since a model that is shared
    /// with others cannot have any.
    fn read_below(
        &mut self,
        (root, carrier): (Entity, &Carrier),
        rig: Option<&mut Rig>,
        context: Context,
        pieces: &mut Vec<Piece<ModelKey>>,
    ) {
        let Some(rig) = rig else {
            let parts = carried_parts(self.world, root, carrier).collect();
            return pieces.extend(below(Placement::default(), parts, context));
        };
        let (everything, mut unvisited) =
            (Carrier::default(), vec![(0, Placement::default(), context)]);
        while let Some((bone, mut placement, mut context)) = unvisited.pop() {
            let node = rig.bones[bone].node;
            if bone > 0 {
                placement = self.placement_of(node).below(&placement);
                let bond = rig.bond(self.world, bone);
                context = self.read_part(node, (placement, bond), &context, pieces);
            }
            let carrier = if bone == 0 { carrier } else { &everything };
            let mut others: EntityHashSet = carried_parts(self.world, node, carrier).collect();
            let bones = rig
                .children(bone)
                .filter(|&child| others.remove(&rig.bones[child].node));
            unvisited.extend(bones.map(|child| (child, placement, context.clone())));
            let others = carried_parts(self.world, node, carrier).filter(|it| others.contains(it));
            pieces.extend(below(placement, others.collect(), context));
        }
    }

    /// Adds a part's own leaf. Returns what the parts below it get.
    fn read_part(
        &mut self,
        node: Entity,
        (placement, bond): (Placement, Bond),
        above: &Context,
        pieces: &mut Vec<Piece<ModelKey>>,
    ) -> Context {
        let (subject, mut context) = (Subject::any_part(self.world, node), above.clone());
        match subject.get() {
            Some(Visibility::Hidden) => context.shown = Shown::Never,
            Some(Visibility::Visible) => context.shown = Shown::Always,
            _ => {}
        }
        if let Some(tint) = placement.styling.tint {
            context.is_faded |= tint.fades();
        }
        context.has_levels |= subject.get::<AutoLod>().is_some();
        let own_overlay = is_folded(self.world, node).then(|| Overlay::of(self.resolver, &subject));
        if context.shown != Shown::Never {
            pieces.extend(
                self.leaf(node, (placement, bond), &context)
                    .map(Piece::Leaf),
            );
        }
        if let Some(own) = own_overlay {
            context.overlay = context.overlay.over(own);
            context.overlay.tag.take_if(|_| context.takes_root_tag);
        }
        context
    }

    fn leaf(
        &mut self,
        node: Entity,
        (placement, bond): (Placement, Bond),
        context: &Context,
    ) -> Option<Leaf> {
        let (resolver, overlay) = (self.resolver, &context.overlay);
        let subject = Subject::part(self.world, node)?;
        let own_tag = || subject.get::<MeshTag>().map_or(0, |tag| tag.0);
        let mut leaf = Leaf {
            offset: placement.offset,
            bond,
            styling: placement.styling,
            node,
            group: None,
            is_flat: resolver.sprite(&subject).is_some()
                || resolver.surface(&subject, Space::Flat).is_some(),
            layers: overlay.layers_for(subject.layers()).clone(),
            tag: (!context.takes_root_tag).then(|| overlay.tag.unwrap_or_else(own_tag)),
            is_always_shown: context.shown == Shown::Always,
        };
        if let Some((mut key, surface)) = DrawGroupKey::of(resolver, &subject, Space::Solid) {
            (key.settings.is_faded, key.settings.has_levels) =
                (context.is_faded, context.has_levels);
            if let Bond::Skin(_) = bond {
                key.settings.set_skinned(resolver, &subject);
            }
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
