//! Plays animation clips on folded instances, which have no entities for their joints.
//!
//! A [`ClipPlayer`] is looked at only when it changes. It is then turned into a `Playback`, which
//! tells the pose at any later time. The renderer works poses out on the GPU from that, and
//! `part_transform` on the CPU. An instance that is unfolded is handed over to Bevy's
//! `AnimationPlayer`.

extern crate alloc;

mod clips;
mod compat;
mod director;
mod events;
mod fits;
mod handover;
mod player;
mod playing;
mod staying;
mod swarms;

use bevy_animation::{AnimatedBy, AnimationPlayer, AnimationTargetId, graph::AnimationGraphHandle};
use bevy_app::{AnimationSystems, App, Plugin, PostUpdate};
use bevy_camera::visibility::DynamicSkinnedMeshBounds;
use bevy_ecs::prelude::*;
use bevy_lineage_groups::GroupSystems;
use bevy_lineage_model::{
    ModelPlugin,
    internal::{Poses, share_looks},
};
use bevy_lineage_prefab::{
    PrefabSystems,
    internal::looks::{PoseRules, copy_by_clone},
};
use bevy_lineage_support::internal::{Turn, add_needed, first_build};
use bevy_mesh::skinning::SkinnedMesh;
use bevy_transform::TransformSystems;

pub use events::ClipFinished;
pub use player::ClipPlayer;

/// Gives [`ClipPlayer`] its meaning, and lets the joints and skins of `Folded` prefabs fold.
///
/// Clips play only in an app that has Bevy's `AnimationPlugin` too. It needs no renderer.
#[derive(Default)]
pub struct ClipPlugin;

/// The systems of [`ClipPlugin`], in [`PostUpdate`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ClipSystems {
    /// Follows the players that have changed, fires their events, and poses the parts that are
    /// entities. Whatever changes a player runs before this to have that shown in the same frame.
    Play,
}

impl Plugin for ClipPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        #[cfg(feature = "instancing")]
        add_needed::<Self, _>(app, bevy_lineage_instancing::InstancingPlugin);
        add_needed::<Self, _>(app, ModelPlugin);
        share_looks(app);
        app.register_type::<ClipPlayer>()
            .init_resource::<Poses>()
            .init_resource::<playing::Outlook>()
            .init_resource::<handover::Graphs>()
            .add_systems(
                PostUpdate,
                (
                    playing::advance_clock,
                    playing::play.run_if(playing::has_work).ambiguous_with_all(),
                    staying::pose_staying_parts,
                )
                    .chain()
                    .in_set(ClipSystems::Play)
                    .after(PrefabSystems::Maintain)
                    .after(Turn::First)
                    .before(GroupSystems::Regroup)
                    .before(AnimationSystems)
                    .before(TransformSystems::Propagate),
            );
        let world = app.world_mut();
        copy_by_clone::<ClipPlayer>(world);
        type Foldable = (
            (AnimationTargetId, AnimatedBy, AnimationPlayer),
            (SkinnedMesh, DynamicSkinnedMeshBounds),
        );
        let rules = PoseRules {
            foldable: (world.register_bundle::<Foldable>().explicit_components()).to_vec(),
            skin: world.register_component::<SkinnedMesh>(),
            veto: world.register_component::<AnimationGraphHandle>(),
            is_derived: handover::is_derived,
            after_unfolding: handover::after_unfolding,
            before_folding: handover::take_back,
            after_keeping: staying::after_keeping,
        };
        world.insert_resource(rules);
    }

    fn is_unique(&self) -> bool {
        false
    }
}
