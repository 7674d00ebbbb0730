//! Draws the instances of [`Instanced`](bevy_lineage_prefab::Instanced) prefabs many at a time.
//!
//! Such an instance has no `Mesh3d`, so Bevy's renderer never meets it. Instances that share a mesh
//! and a material form a draw group. Changed transforms are uploaded a table at a time, into cells
//! of instances that are near each other. Each view culls the cells on the CPU and their instances
//! on the GPU, and draws what is left in a few multi-draws. Materials need no change. A folded
//! instance is uploaded as one transform, and culling expands it into its prefab's meshes. Blended
//! meshes are sorted on the CPU, and drawn a run at a time among Bevy's own. Sprites and 2D meshes
//! are sorted by z, and drawn by Bevy's 2D pipelines a batch at a time.
#![cfg_attr(
    not(all(feature = "2d", feature = "3d")),
    allow(unused, reason = "what 2D and 3D share has parts for each")
)]

extern crate alloc;

mod audit;
mod baking;
mod batch;
mod compat;
mod explain;
mod gpu;
mod job;
mod lod;
mod looks;
#[cfg(feature = "3d")]
mod mesh3d;
mod model;
#[cfg(feature = "2d")]
mod planar;
mod ranges;
mod settings;
mod source;
mod stats;
mod stock;
#[cfg(feature = "3d")]
mod store;
mod tolerance;
mod wireframes;

use bevy_app::{App, Last, Plugin, PostUpdate, SubApp};
use bevy_asset::AssetEventSystems;
use bevy_camera::visibility::VisibilitySystems;
use bevy_ecs::prelude::*;
use bevy_lineage_groups::GroupSystems;
use bevy_lineage_model::{
    ModelPlugin,
    internal::{PlaceParts, has_wrong_index, index_own_sprites, must_spread, spread},
};
use bevy_lineage_spatial::{SpatialPlugin, SpatialSystems};
use bevy_lineage_support::internal::{Turn, add_needed, first_build};
use bevy_mesh::mark_3d_meshes_as_changed_if_their_assets_changed;
use bevy_render::{ExtractSchedule, GpuResourceAppExt, RenderApp};
use bevy_transform::TransformSystems;

pub use batch::proxy::InstancingProxy;
pub use bevy_lineage_model::{AtlasIndex, AutoLod, Glow, InstanceData, SpriteTint, Tint};
pub use bevy_lineage_spatial::InstanceSearch;
#[cfg(feature = "picking")]
pub use bevy_lineage_spatial::{InstanceHit, InstanceRayCast};
pub use settings::InstancingSettings;
pub use stats::InstancingStats;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        audit::{Tally, Unbatched, find_unbatched},
        explain::explain_drawing,
    };
}

/// Gives `Instanced` its meaning. In an app without a renderer it only shares the meshes.
///
/// It also replaces Bevy's visibility propagation, for every entity of the app. The results are the
/// same.
#[derive(Default)]
pub struct InstancingPlugin;

/// The systems of [`InstancingPlugin`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstancingSystems {
    /// In [`PostUpdate`]: sorts new and changed instances into draw groups. Whatever spawns them
    /// runs before this to have them drawn in the same frame.
    Assign,
    /// In [`PostUpdate`]: brings the index of searches and ray casts up to date, if there is one.
    Index,
}

/// The sets that only order our own systems.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    /// In `PreStartup`: takes the place of two of Bevy's visibility systems, in their sets.
    Install,
    /// In [`PostUpdate`]: reads how instances move their folded parts.
    Bend,
    /// In [`PostUpdate`]: follows the edits of the draw groups' meshes and materials.
    Bounds,
    /// In [`PostUpdate`]: moves the stock entities that show folded parts which fall back.
    Place,
    /// In [`Last`]: teaches Bevy's shaders to read [`Tint`] and [`InstanceData`].
    Shaders,
    /// In the render app's [`ExtractSchedule`]: uploads the instances, and fills
    /// [`InstancingStats`].
    Extract,
    /// In the render app's `Render`: gives the entities that Bevy draws their [`Tint`].
    Tint,
    /// In [`Self::Tint`]: blends the 3D meshes that fade. It takes the whole render world.
    Fade,
    /// In the render app's `Core3d`: culls the instances for the view.
    Cull,
}

/// Tells that [`Plugin::finish`] has run, which it does once for each time that the plugin was
/// added.
#[derive(Resource)]
struct Finished;

impl Plugin for InstancingPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, ModelPlugin);
        looks::share(app);
        compat::visibility::install_at_startup(app);
        app.add_plugins(SpatialPlugin)
            .register_type::<InstancingProxy>()
            .register_type::<InstancingSettings>()
            .register_type::<InstancingStats>()
            .init_resource::<InstancingSettings>()
            .init_resource::<InstancingStats>()
            .init_resource::<batch::bounds::MeshBounds>()
            .configure_sets(
                PostUpdate,
                SpatialSystems::Index
                    .in_set(InstancingSystems::Index)
                    .after(InstancingSystems::Assign)
                    .after(Stage::Bend)
                    .after(Stage::Bounds)
                    .after(Stage::Place),
            );
    }

    /// Only now is it known whether there is a renderer, and which material types.
    fn finish(&self, app: &mut App) {
        if app.world().contains_resource::<Finished>() {
            return;
        }
        app.insert_resource(Finished);
        looks::prepare_saving(app.world_mut());
        let Some(render_app) = app.get_sub_app_mut(RenderApp) else {
            return;
        };
        add_render_systems(render_app);
        let can_cull = compat::device::can_cull(render_app.world());
        let solid = cfg_select! { feature = "3d" => mesh3d::add_to(app), _ => false };
        let flat = cfg_select! { feature = "2d" => planar::add_to(app), _ => false };
        if flat || solid {
            app.add_systems(PostUpdate, source::measure_meshes.in_set(Stage::Bounds));
        }
        app.configure_sets(
            PostUpdate,
            Stage::Bounds
                .after(AssetEventSystems)
                .after(TransformSystems::Propagate),
        );
        compat::shaders::add_libraries(app);
        if cfg!(target_family = "wasm") {
            gpu::refusals::pass_over_aftermath(app);
        }
        app.init_resource::<compat::shaders::EditedShaders>()
            .add_systems(
                Last,
                compat::shaders::edit_shaders
                    .in_set(Stage::Shaders)
                    .after(Turn::First),
            );
        source::Sources::init(app.world_mut(), flat, solid);
        source::Sources::scope(app.world_mut(), |_, sources| {
            sources.groups.set_device_can_cull(can_cull);
        });
        add_assigning(app);
    }

    fn is_unique(&self) -> bool {
        false
    }
}

/// What 2D and 3D both need in the render world.
fn add_render_systems(render_app: &mut SubApp) {
    render_app.init_gpu_resource::<gpu::Gpu>().add_systems(
        ExtractSchedule,
        (source::tinted::warn_of_unread_tints, stats::reset)
            .chain()
            .in_set(Stage::Extract)
            .after(Turn::First)
            .ambiguous_with_all(),
    );
    stock::add_to(render_app);
    compat::extraction::inspect_before_first_run(render_app);
}

fn add_assigning(app: &mut App) {
    app.add_systems(
        PostUpdate,
        (
            wireframes::follow.run_if(wireframes::were_switched),
            index_own_sprites.run_if(has_wrong_index),
            spread::<Tint>.run_if(must_spread::<Tint>),
            spread::<InstanceData>.run_if(must_spread::<InstanceData>),
            spread::<Glow>.run_if(must_spread::<Glow>),
            source::assign::assign_instances.run_if(source::pending::must_assign),
        )
            .chain()
            .in_set(InstancingSystems::Assign)
            .after(GroupSystems::Regroup)
            .before(TransformSystems::Propagate)
            .before(AssetEventSystems)
            .before(mark_3d_meshes_as_changed_if_their_assets_changed)
            .ambiguous_with_all(),
    )
    .add_systems(
        PostUpdate,
        (source::bending::bend_instances.run_if(source::bending::must_bend))
            .in_set(Stage::Bend)
            .after(InstancingSystems::Assign)
            .after(TransformSystems::Propagate)
            .after(PlaceParts)
            .after(VisibilitySystems::VisibilityPropagate)
            .before(Stage::Bounds)
            .ambiguous_with_all(),
    );
}
