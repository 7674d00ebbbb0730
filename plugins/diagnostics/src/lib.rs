//! Shows what the plugins do: [`LineageDiagnosticsPlugin`] in figures for each frame, and
//! [`DiagnosticsWorldExt`] in words for one entity or a whole world. [`InspectionWorldExt`] gives tools
//! the differences between an instance and its prefab.

mod audit;
mod explain;
mod inspection;
mod measure;

pub use bevy_lineage_model::Part;
pub use bevy_lineage_prefab::internal::explaining::Provenance;
pub use explain::DiagnosticsWorldExt;
pub use inspection::{Change, Difference, DifferenceError, InspectionWorldExt, PartValue};
pub use measure::{LineageDiagnosticsPlugin, LineageDiagnosticsSystems};
