//! Plays animation clips on folded instances, which have no entities for their joints.
//!
//! A [`ClipPlayer`] is looked at only when it changes. It is then turned into a `Playback`, which
//! tells the pose at any later time. The renderer works poses out on the GPU from that, and
//! `part_transform` on the CPU. An instance that is unfolded is handed over to Bevy's
//! `AnimationPlayer`. A game can also use that on a folded instance, and `graphs` then keeps the
//! playback in step with it.

extern crate alloc;

mod ahead;
mod clips;
mod compat;
mod derived;
mod director;
mod events;
mod fits;
mod graphs;
mod halting;
mod handover;
mod held;
mod morphs;
mod player;
mod playing;
mod staying;
mod swarms;

use bevy_animation::{
    AnimatedBy, AnimationPlayer, AnimationTargetId, advance_animations, animate_targets,
};
use bevy_app::{AnimationSystems, App, Plugin, PostUpdate};
use bevy_asset::AssetEventSystems;
use bevy_camera::visibility::DynamicSkinnedMeshBounds;
use bevy_ecs::prelude::*;
use bevy_lineage_groups::GroupSystems;
use bevy_lineage_model::{
    ModelPlugin,
    internal::{Poses, share_looks},
};
use bevy_lineage_prefab::{
    PrefabAppExt, PrefabSystems,
    internal::looks::{PoseRules, copy_by_clone},
};
use bevy_lineage_support::internal::{Turn, add_needed, first_build};
use bevy_mesh::skinning::SkinnedMesh;
use bevy_transform::TransformSystems;

pub use ahead::BakeClips;
pub use events::ClipFinished;
pub use player::ClipPlayer;

/// Gives [`ClipPlayer`] its meaning, poses folded instances by Bevy's graphs, and lets the joints and skins of `Folded` prefabs fold.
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
            .register_type::<BakeClips>()
            .register_type::<held::HeldPose>()
            .never_inherit::<BakeClips>()
            .never_inherit::<held::HeldPose>()
            .init_resource::<Poses>()
            .init_resource::<director::Director>()
            .init_resource::<graphs::DueEvents>()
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
            )
            .add_systems(
                PostUpdate,
                (
                    (graphs::follow_graphs.after(advance_animations))
                        .before(animate_targets)
                        .before(AssetEventSystems),
                    staying::note_bevys_poses.after(animate_targets),
                    graphs::fire_events,
                )
                    .chain()
                    .run_if(graphs::any_graphs)
                    .before(GroupSystems::Regroup)
                    .in_set(AnimationSystems)
                    .before(TransformSystems::Propagate)
                    .ambiguous_with_all(),
            );
        graphs::written::register(app);
        let world = app.world_mut();
        copy_by_clone::<ClipPlayer>(world);
        type Foldable = (
            (AnimationTargetId, AnimatedBy, AnimationPlayer),
            (SkinnedMesh, DynamicSkinnedMeshBounds),
        );
        let rules = PoseRules {
            foldable: (world.register_bundle::<Foldable>().explicit_components()).to_vec(),
            skin: world.register_component::<SkinnedMesh>(),
            veto: graphs::reaches_beyond_its_part,
            is_derived: derived::is_derived,
            after_unfolding: handover::after_unfolding,
            before_folding: handover::take_back,
            after_keeping: staying::after_keeping,
            after_placing: held::after_placing,
        };
        world.insert_resource(rules);
    }

    fn is_unique(&self) -> bool {
        false
    }
}
