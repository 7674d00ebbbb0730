//! Gathers the few fields that a hot loop needs into compact arrays.
//!
//! A system keeps a [`PackedRows`] or a [`PackedColumns`] in a `Local`. It gathers into that from
//! any query, runs its loop over plain slices, and writes back only the rows that have changed.
//! The buffers are reused, so a steady frame allocates nothing. There is no plugin to add.
//!
//! ```
//! # use bevy_ecs::prelude::*;
//! # use bevy_lineage_packing::PackedRows;
//! #[derive(Component)]
//! struct Health(u32);
//! #[derive(Component)]
//! struct Poisoned(bool);
//!
//! fn poison(mut packed: Local<PackedRows<u32>>, mut units: Query<(Entity, &mut Health, &Poisoned)>) {
//!     let poisoned = units.iter().filter(|(_, _, poisoned)| poisoned.0);
//!     packed.gather(poisoned.map(|(entity, health, _)| (entity, health.0)));
//!     for health in packed.rows_mut() {
//!         *health = health.saturating_sub(1);
//!     }
//!     packed.write_back(&mut units, |&left, (_, mut health, _)| health.0 = left);
//! }
//! # bevy_ecs::system::assert_is_system(poison);
//! ```

mod columns;
mod rows;

pub use columns::{Columns, PackedColumns};
pub use rows::PackedRows;
