//! `LineageInspectorPlugin` shows and edits the prefabs and instances of a running game.
#![cfg(feature = "panel")]

mod catalogue;
mod details;
mod gizmo;
mod material;
mod outline;
mod panel;
mod pointing;
mod saving;
mod timing;

use bevy_app::{App, Plugin, PreUpdate, Update};
use bevy_ecs::prelude::*;
use bevy_egui::{EguiGlobalSettings, EguiPlugin, EguiPrimaryContextPass};
use bevy_input::{ButtonInput, InputSystems, keyboard::KeyCode};
use bevy_inspector_egui::DefaultInspectorConfigPlugin;
use bevy_lineage_diagnostics::Part;

/// A panel in the running game. Add it after `DefaultPlugins` and `LineagePlugins`, and after
/// `EguiPlugin` if the game has that.
#[derive(Default)]
pub struct LineageInspectorPlugin;

/// What the inspector shows. A game may set it.
#[derive(Resource, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inspector {
    /// While it is closed, it takes no clicks and does no work.
    pub is_open: bool,
    /// The key that opens and closes it. It is F12 by default.
    pub key: KeyCode,
    /// A prefab, an instance or any other entity, or a part of one.
    pub selection: Option<Part>,
}

/// The system that draws the panel, in `EguiPrimaryContextPass`.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct InspectorSystems;

impl Default for Inspector {
    fn default() -> Self {
        Self {
            is_open: true,
            key: KeyCode::F12,
            selection: None,
        }
    }
}

impl Plugin for LineageInspectorPlugin {
    fn build(&self, app: &mut App) {
        if !app.is_plugin_added::<EguiPlugin>() {
            app.add_plugins(EguiPlugin::default());
            // Typing a number is not to steer the player.
            app.world_mut()
                .resource_mut::<EguiGlobalSettings>()
                .enable_absorb_bevy_input_system = true;
        }
        if !app.is_plugin_added::<DefaultInspectorConfigPlugin>() {
            app.add_plugins(DefaultInspectorConfigPlugin);
        }
        let folder = saving::AssetFolder::of(app);
        app.init_resource::<Inspector>()
            .init_resource::<pointing::Viewer>()
            .insert_resource(folder)
            .add_plugins(gizmo::install)
            .add_systems(PreUpdate, toggle.after(InputSystems))
            .add_systems(
                Update,
                (pointing::find_viewer, pointing::select)
                    .chain()
                    .run_if(is_open),
            )
            .add_systems(
                EguiPrimaryContextPass,
                panel::show.run_if(is_open).in_set(InspectorSystems),
            );
    }
}

fn is_open(inspector: Res<Inspector>) -> bool {
    inspector.is_open
}

fn toggle(keys: Res<ButtonInput<KeyCode>>, mut inspector: ResMut<Inspector>) {
    if keys.just_pressed(inspector.key) {
        inspector.is_open = !inspector.is_open;
    }
}
