//! Shows what the plugins do: [`LineageDiagnosticsPlugin`] in figures for each frame, and
//! [`DiagnosticsWorldExt`] in words for one entity or a whole world.

mod audit;
mod explain;
mod measure;

pub use explain::DiagnosticsWorldExt;
pub use measure::{LineageDiagnosticsPlugin, LineageDiagnosticsSystems};
