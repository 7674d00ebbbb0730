//! What the `bevy_lineage` plugins have in common, and a game has no use for.
//!
//! Everything here is in the hidden `internal` module, and may change in any release.

extern crate alloc;

mod compat;
mod components;
mod copies;
mod fields;
mod filter;
mod hidden_field;
mod known;
mod parallel;
mod plugins;
mod prefetch;
mod radix;
mod recycle;
mod registry;
mod relationships;
mod stowed;
mod suggestion;
mod table;
mod ticks;
mod turns;
mod vectors;
mod worked_out;
mod written_as;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        compat::{
            hooks::{has_insert_hook, is_insert_watched, is_relationship},
            names::{is_bevys_path, is_name_known},
            observer::observe_directly,
            relay::{Audience, observe_by_relay},
            schedule::{nodes_of, replace_system},
        },
        components::{component_name, is_engine_owned, requirements, type_path_of},
        copies::{Copier, Copies},
        fields::visit_fields_mut,
        filter::AllowHidden,
        hidden_field::ReflectHiddenField,
        known::Known,
        parallel::for_each_parallel,
        plugins::{PluginGroupStart, add_needed, first_build, settings},
        prefetch::prefetch_rows,
        radix::radix_sort,
        recycle::{recycle, reset},
        registry::{Entry, NONE, Registry},
        relationships::members_of,
        stowed::Stowed,
        suggestion::suggest,
        table::{TableRef, changed_tick, for_each_changed, set_changed_tick},
        ticks::{BLOCK, ChangeWindow, set_bits},
        turns::Turn,
        vectors::with_wide_vectors,
        worked_out::WorkedOut,
        written_as::ReflectWrittenAs,
    };
}
