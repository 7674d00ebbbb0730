//! Bevy's own materials, and the other components that only its renderer has. The `model` crate is
//! told of them.

use core::any::TypeId;

use bevy_app::App;
use bevy_asset::UntypedAssetId;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_model::internal::{RendererTypes, hide_loans, share_looks};
use bevy_render::sync_world::{RenderEntity, SyncToRenderWorld};

pub(crate) fn share(app: &mut App) {
    let mut types = RendererTypes {
        spaces: Vec::new(),
        materials: Vec::new(),
        bookkeeping: vec![
            TypeId::of::<SyncToRenderWorld>(),
            TypeId::of::<RenderEntity>(),
        ],
        synced: TypeId::of::<SyncToRenderWorld>(),
        lightmap: None,
    };
    #[cfg(feature = "3d")]
    solid::add_types(app.world_mut(), &mut types);
    #[cfg(feature = "2d")]
    flat::add_types(app.world_mut(), &mut types);
    app.insert_resource(types);
    share_looks(app);
}

/// Keeps what is lent to instances out of Bevy's world serialization, and lets files state all of a
/// material.
pub(crate) fn prepare_saving(world: &mut World) {
    hide_loans(world);
    #[cfg(feature = "3d")]
    solid::prepare_saving(world);
}

/// Whether a type is one of Bevy's own materials, whose shaders we edit.
pub(crate) fn is_bevys(material: TypeId) -> bool {
    let all: &[TypeId] = &[
        #[cfg(feature = "3d")]
        TypeId::of::<bevy_pbr::StandardMaterial>(),
        #[cfg(feature = "2d")]
        TypeId::of::<bevy_sprite_render::ColorMaterial>(),
    ];
    all.contains(&material)
}

/// The component that names a `ColorMaterial`.
pub(crate) fn color_material(world: &World) -> Option<ComponentId> {
    cfg_select! {
        feature = "2d" => world.component_id::<flat::Colored>(),
        _ => None,
    }
}

/// Whether meshes with a `StandardMaterial` are sorted. `None` for a material of another type.
pub(crate) fn is_sorted(world: &World, material: UntypedAssetId) -> Option<bool> {
    cfg_select! {
        feature = "3d" => Some(solid::is_sorted(world, material.try_typed().ok()?)),
        _ => None,
    }
}

#[cfg(feature = "2d")]
mod flat {
    use core::any::TypeId;

    use bevy_ecs::prelude::*;
    use bevy_lineage_model::internal::{RendererTypes, Space};
    use bevy_lineage_prefab::internal::looks::prepare_sharing;
    use bevy_sprite_render::{ColorMaterial, MeshMaterial2d};

    pub(super) type Colored = MeshMaterial2d<ColorMaterial>;

    pub(super) fn add_types(world: &mut World, types: &mut RendererTypes) {
        prepare_sharing::<Colored>(world);
        types.spaces.push(Space::Flat);
        types.materials.push(TypeId::of::<Colored>());
    }
}

#[cfg(feature = "3d")]
mod solid {
    use core::any::TypeId;

    use bevy_asset::{AssetId, Assets};
    use bevy_ecs::{prelude::*, world::FilteredEntityRef};
    use bevy_lineage_model::internal::{Lent, Loan, RendererTypes, Space, hide_loan};
    use bevy_lineage_prefab::internal::looks::prepare_sharing;
    use bevy_material::AlphaMode;
    use bevy_pbr::{Lightmap, Material, MeshMaterial3d, PreviousGlobalTransform, StandardMaterial};

    type Standard = MeshMaterial3d<StandardMaterial>;

    pub(super) fn add_types(world: &mut World, types: &mut RendererTypes) {
        prepare_sharing::<Standard>(world);
        types.spaces.push(Space::Solid);
        types.materials.push(TypeId::of::<Standard>());
        (types.bookkeeping).push(TypeId::of::<PreviousGlobalTransform>());
        types.lightmap = Some(world.register_component::<Lightmap>());
    }

    pub(super) fn prepare_saving(world: &mut World) {
        hide_loan::<Standard, OfRenderer>(world);
        crate::compat::pbr::cull_mode::show_to_files(world);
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

    pub(super) fn is_sorted(world: &World, material: AssetId<StandardMaterial>) -> bool {
        let materials = world.get_resource::<Assets<StandardMaterial>>();
        let Some(material) = materials.and_then(|materials| materials.get(material)) else {
            return false;
        };
        let unsorted = matches!(
            material.alpha_mode,
            AlphaMode::Opaque | AlphaMode::Mask(_) | AlphaMode::AlphaToCoverage
        );
        !unsorted || material.reads_view_transmission_texture()
    }
}
