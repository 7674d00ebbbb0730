//! What an instance consists of, whether or not its parts are entities. It needs no renderer.
//!
//! A folded instance and a member of a [`Swarm`] have no entities for their parts. Whatever draws,
//! searches or animates them reads those parts from the prefab, through this crate.
#![expect(missing_docs, reason = "most items are only for the other crates")]

extern crate alloc;

mod edits;
mod facts;
mod finding;
mod imposed;
mod offsets;
mod overrides;
mod part_key;
mod part_transform;
mod placing;
mod pose;
mod swarm;

#[cfg(feature = "looks")]
mod boxes;
mod compat;
#[cfg(feature = "looks")]
mod lending;
#[cfg(feature = "looks")]
mod look;
#[cfg(feature = "looks")]
mod part_list;
#[cfg(feature = "looks")]
mod parts;
#[cfg(feature = "looks")]
mod rig;
#[cfg(feature = "looks")]
mod sprite;
#[cfg(feature = "looks")]
mod style;
#[cfg(feature = "looks")]
mod wardrobe;

use bevy_app::{App, Plugin, PostUpdate, PreStartup};
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::{PrefabAppExt, PrefabPlugin, PrefabSystems};
use bevy_lineage_support::internal::{Turn, add_needed, first_build};
use bevy_transform::components::Transform;

use overrides::waiting;

pub use offsets::PartOffsets;
pub use overrides::{Attached, Part, PartEntityExt, PartWorldExt};
pub use part_transform::PartTransforms;
pub use placing::Socket;
pub use swarm::{ReflectMemberComponent, Swarm};
#[cfg(feature = "looks")]
pub use {
    lending::MeshAppExt,
    look::AutoLod,
    sprite::{AtlasIndex, SpriteTint},
    style::{Glow, InstanceData, Tint},
};

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        compat::primitives::{FOR_MESHES, Primitive, is_for_meshes, is_primitive},
        edits::{PrefabEdits, prefabs_were_edited},
        facts::Facts,
        finding::{Differences, has_swarm, parts_base},
        imposed::{has_imposed_look, is_opened},
        overrides::{
            Attachment, Override, Overrides, PartChangesWaitingForPrefab, Wildcards, is_folded_in,
            is_overridable, mesh_for_material, restore_override, revert_wildcard, tools,
            with_waiting_changes,
        },
        part_key::PartKey,
        placing::PlaceParts,
        pose::{
            Bend, BendKind, Channels, ClipPose, Fields, GPU_DEPTH, HandedBends, Held,
            KEYS_A_SECOND, Layer, Mix, Motion, Playback, Poses, Run, Span, Stack, TrackId, Weight,
            longest_bakeable,
        },
        swarm::{Columns, MemberText, ReflectSavedAs, ReflectSwarm, SwarmId, SwarmRef},
    };
    #[cfg(feature = "looks")]
    pub use crate::{
        compat::{
            material::MaterialId,
            morphs::{own_referred_weights, referred_weights, shared_weights},
            visibility::{Received, propagate_visibility},
        },
        lending::{borrowers, is_bevys_usual, lend_all_flat, serve, why_asked},
        look::{
            Asked, HandsDown, Holder, Layers, Loan, Opened, Overlaid, Overlay, Resolver, Space,
            Subject, Surface, has_flat_look, ids_of,
            log::read_log,
            saving::{Lent, hide_loan, hide_loans},
            set_or_remove,
            sharing::{RendererTypes, share_looks},
        },
        parts::{Context, Folding, Part, Piece, Placement, Shown, read_parts},
        rig::{Bond, Bone, BoneBox, Cover, FADING_ROOM, Rig, Skin},
        sprite::{has_wrong_index, index_own_sprites},
        style::{
            FromAbove, Styling, combine,
            spread::{Spreading, must_spread, spread},
        },
        wardrobe::{Outfit, Wardrobe, Worn, is_dressed},
    };

    /// Axis-aligned boxes.
    #[cfg(feature = "looks")]
    pub mod boxes {
        pub use crate::boxes::*;
    }
}

/// Adds overrides, attachments, sockets and [`Swarm`]s. The plugins that draw, search or save them
/// add it.
#[derive(Default)]
pub struct ModelPlugin;

impl Plugin for ModelPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, PrefabPlugin)
            .register_type::<Swarm>()
            .register_type::<Transform>()
            .register_type::<overrides::Overrides>()
            .register_type::<overrides::Attachment>()
            .register_type::<Attached>()
            .register_type::<PartOffsets>()
            .register_type::<Socket>()
            .never_inherit::<overrides::Overrides>()
            .init_resource::<swarm::SwarmKinds>()
            .init_resource::<facts::Memory>()
            .init_resource::<placing::Agenda>()
            .init_resource::<waiting::Waiting>()
            .add_systems(
                PreStartup,
                placing::install
                    .in_set(placing::PlaceParts)
                    .before(Turn::First)
                    .ambiguous_with_all(),
            )
            .add_systems(
                PostUpdate,
                (waiting::maintain.run_if(waiting::has_work))
                    .in_set(waiting::MakeChanges)
                    .in_set(PrefabSystems::Maintain)
                    .after(bevy_lineage_prefab::internal::Resolved)
                    .ambiguous_with_all(),
            );
        #[cfg(feature = "looks")]
        lending::add_systems(app);
        overrides::settling::install(app.world_mut());
    }

    fn is_unique(&self) -> bool {
        false
    }
}
