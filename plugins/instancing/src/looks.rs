//! Tells the `model` crate of the components that only Bevy's renderer has.

use core::any::TypeId;

use bevy_app::App;
use bevy_ecs::{prelude::*, world::FilteredEntityRef};
use bevy_lineage_model::internal::{Lent, Loan, RendererTypes, hide_loan, hide_loans, share_looks};
use bevy_lineage_prefab::internal::prepare_sharing;
use bevy_pbr::{Lightmap, MeshMaterial3d, PreviousGlobalTransform, StandardMaterial};
use bevy_render::sync_world::{RenderEntity, SyncToRenderWorld};
use bevy_sprite_render::{ColorMaterial, MeshMaterial2d};

type Standard = MeshMaterial3d<StandardMaterial>;
type Colored = MeshMaterial2d<ColorMaterial>;

pub(crate) fn share(app: &mut App) {
    let world = app.world_mut();
    prepare_sharing::<Standard>(world);
    prepare_sharing::<Colored>(world);
    let types = RendererTypes {
        materials: vec![TypeId::of::<Standard>(), TypeId::of::<Colored>()],
        bookkeeping: vec![
            TypeId::of::<SyncToRenderWorld>(),
            TypeId::of::<RenderEntity>(),
            TypeId::of::<PreviousGlobalTransform>(),
        ],
        synced: TypeId::of::<SyncToRenderWorld>(),
        lightmap: Some(world.register_component::<Lightmap>()),
    };
    world.insert_resource(types);
    share_looks(app);
}

struct OfRenderer;

impl Lent<OfRenderer> for Standard {
    fn own<'w>(entity: FilteredEntityRef<'w, '_>) -> Option<&'w Self> {
        let lent = entity
            .get::<Loan>()
            .and_then(|loan| Some(loan.material?.asset));
        entity
            .get::<Self>()
            .filter(|material| lent != Some(material.id().untyped()))
    }
}

/// Keeps what is lent to instances out of Bevy's world serialization.
pub(crate) fn hide_from_saves(world: &mut World) {
    hide_loans(world);
    hide_loan::<Standard, OfRenderer>(world);
}
