//! The plugins' figures as Bevy diagnostics.

use bevy_app::{App, Last, Plugin};
use bevy_diagnostic::{Diagnostic, DiagnosticPath, Diagnostics, RegisterDiagnostic};
use bevy_ecs::{archetype::Archetypes, prelude::*};
use bevy_lineage_groups::Markers;
use bevy_lineage_support::internal::Turn;
use bevy_lineage_support::internal::first_build;

/// Adds the diagnostics that its constants name. Like Bevy's own, it is in no plugin group.
///
/// A figure of a plugin that the app lacks gets no measurements. Those of the renderer are of the
/// frame before.
#[derive(Default)]
pub struct LineageDiagnosticsPlugin;

/// The systems of [`LineageDiagnosticsPlugin`], in [`Last`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct LineageDiagnosticsSystems;

impl LineageDiagnosticsPlugin {
    /// The archetypes of the world. Bevy never frees one.
    pub const ARCHETYPES: DiagnosticPath = DiagnosticPath::const_new("lineage/archetypes");
    /// The markers of the pool that are in use.
    pub const MARKERS: DiagnosticPath = DiagnosticPath::const_new("lineage/markers");
    /// The `GlobalTransform`s that propagation has changed.
    pub const PROPAGATED_ROWS: DiagnosticPath =
        DiagnosticPath::const_new("lineage/propagated_rows");
    /// The draw groups: one for each mesh with its material, and for each image.
    pub const GROUPS: DiagnosticPath = DiagnosticPath::const_new("lineage/groups");
    /// The bytes of instance data that were sent to the GPU.
    pub const UPLOADED_BYTES: DiagnosticPath = DiagnosticPath::const_new("lineage/uploaded_bytes");
    /// The draw calls for instances, in all views and passes.
    pub const DRAWS: DiagnosticPath = DiagnosticPath::const_new("lineage/draws");
}

impl Plugin for LineageDiagnosticsPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        for path in [
            Self::ARCHETYPES,
            Self::MARKERS,
            Self::PROPAGATED_ROWS,
            Self::GROUPS,
            Self::UPLOADED_BYTES,
            Self::DRAWS,
        ] {
            app.register_diagnostic(Diagnostic::new(path));
        }
        app.add_systems(
            Last,
            measure.in_set(LineageDiagnosticsSystems).after(Turn::First),
        );
    }

    fn is_unique(&self) -> bool {
        false
    }
}

fn measure(
    mut diagnostics: Diagnostics,
    archetypes: &Archetypes,
    markers: Option<Res<Markers>>,
    #[cfg(feature = "transform")] rows: Option<
        Res<bevy_lineage_transform::internal::PropagatedRows>,
    >,
    #[cfg(feature = "instancing")] stats: Option<Res<bevy_lineage_instancing::InstancingStats>>,
) {
    type Paths = LineageDiagnosticsPlugin;
    let mut add = |path: DiagnosticPath, count: Option<usize>| {
        count
            .into_iter()
            .for_each(|count| diagnostics.add_measurement(&path, || count as f64));
    };
    add(Paths::ARCHETYPES, Some(archetypes.len()));
    add(Paths::MARKERS, markers.map(|markers| markers.in_use()));
    #[cfg(feature = "transform")]
    add(Paths::PROPAGATED_ROWS, rows.map(|rows| rows.0));
    #[cfg(feature = "instancing")]
    if let Some(stats) = stats {
        add(Paths::GROUPS, Some(stats.groups));
        add(Paths::UPLOADED_BYTES, Some(stats.uploaded_bytes));
        add(Paths::DRAWS, Some(stats.draws));
    }
}
