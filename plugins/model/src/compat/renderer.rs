//! Finds Bevy's renderer, which this crate cannot name.

use bevy_app::App;

pub fn has_renderer(app: &App) -> bool {
    (app.sub_apps().sub_apps.keys()).any(|label| format!("{label:?}") == "RenderApp")
}
