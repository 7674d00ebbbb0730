//! Shows what the plugins do: [`LineageDiagnosticsPlugin`] in figures for each frame, and
//! [`ExplainExt`] in words, for one entity or a whole world.

mod audit;
mod explain;
mod measure;

pub use explain::ExplainExt;
pub use measure::{LineageDiagnosticsPlugin, LineageDiagnosticsSystems};
