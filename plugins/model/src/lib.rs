//! What an instance consists of, whether or not its parts are entities. It needs no renderer.
//!
//! A folded instance and a member of a [`Swarm`] have no entities for their parts. Whatever draws,
//! searches or animates them reads those parts from the prefab, through this crate.
#![expect(missing_docs, reason = "most items are only for the other crates")]

extern crate alloc;

mod edits;
mod overrides;
mod part_transform;
mod pose;
mod swarm;

#[cfg(feature = "looks")]
mod boxes;
#[cfg(feature = "looks")]
mod compat;
#[cfg(feature = "looks")]
mod look;
#[cfg(feature = "looks")]
mod parts;
#[cfg(feature = "looks")]
mod rig;
#[cfg(feature = "looks")]
mod sprite;
#[cfg(feature = "looks")]
mod style;

use bevy_app::{App, Plugin};
use bevy_lineage_prefab::PrefabPlugin;
use bevy_lineage_support::internal::{add_needed, first_build};

pub use part_transform::{PartTransformExt, PartTransforms};
pub use swarm::{ReflectMemberComponent, Swarm};
#[cfg(feature = "looks")]
pub use {
    look::AutoLod,
    sprite::{AtlasIndex, SpriteTint},
    style::{InstanceData, Tint},
};

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "looks")]
    pub use crate::{
        compat::{
            material::MaterialId,
            morphs::{own_referred_weights, referred_weights},
            visibility::{Received, propagate_visibility},
        },
        look::{
            HandsDown, Layers, Loan, Overlaid, Overlay, Resolver, Space, Subject, Surface,
            has_flat_look, ids_of,
            log::read_log,
            saving::{Lent, hide_loan, hide_loans},
            set_or_remove,
            sharing::{RendererTypes, share_looks},
        },
        parts::{Context, Folding, Part, Piece, Placement, Shown, read_parts},
        rig::{Bond, BoneBox, FADING_ROOM, Rig, Skin},
        sprite::{has_wrong_index, index_own_sprites},
        style::{
            FromAbove, Styling, combine,
            spread::{Spreading, must_spread, spread},
        },
    };
    pub use crate::{
        edits::{PrefabEdits, prefabs_were_edited},
        overrides::{Override, Overrides, PartIndex},
        pose::{Channels, KEYS_A_SECOND, Motion, Playback, Poses, Run, TrackId, longest_bakeable},
        swarm::{Columns, MemberText, ReflectSavedAs, ReflectSwarm, SwarmId, SwarmRef},
    };

    /// Axis-aligned boxes.
    #[cfg(feature = "looks")]
    pub mod boxes {
        pub use crate::boxes::*;
    }
}

/// Adds [`Swarm`]s. The plugins that draw, search or save them add it.
#[derive(Default)]
pub struct ModelPlugin;

impl Plugin for ModelPlugin {
    fn build(&self, app: &mut App) {
        if first_build::<Self>(app) {
            add_needed::<Self, _>(app, PrefabPlugin)
                .register_type::<Swarm>()
                .init_resource::<swarm::SwarmKinds>();
        }
    }

    fn is_unique(&self) -> bool {
        false
    }
}
