//! Shows what the plugins do: [`LineageDiagnosticsPlugin`] in figures for each frame,
//! [`ExplainExt`] in words for one entity, and [`AuditExt`] in words for a whole world.

mod audit;
mod explain;
mod measure;
mod sealed;

pub use audit::AuditExt;
pub use explain::ExplainExt;
pub use measure::{LineageDiagnosticsPlugin, LineageDiagnosticsSystems};
