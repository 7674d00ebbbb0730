//! Saves the armies on one key, and loads them on another.

use std::path::PathBuf;

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::units::Unit;

/// Goes with a [`BattlePlugin`](super::BattlePlugin) that is built from prefabs. F5 saves the armies
/// to this file, and F9 loads them.
#[derive(Resource, Clone)]
pub struct QuickSavePlugin(pub PathBuf);

impl Plugin for QuickSavePlugin {
    fn build(&self, app: &mut App) {
        app.insert_resource(self.clone())
            .add_systems(Update, (save, load));
    }
}

fn save(
    units: Query<Entity, With<Unit>>,
    (keys, file): (Res<ButtonInput<KeyCode>>, Res<QuickSavePlugin>),
    mut commands: Commands,
) {
    if keys.just_pressed(KeyCode::F5) {
        (commands.save_instances(units, &file.0)).observe(
            |_: On<StreamFinished>, file: Res<QuickSavePlugin>| {
                info!("Saved to {}.", file.0.display())
            },
        );
    }
}

/// The old armies go only when the new ones stand, so a load that fails loses nothing.
fn load(
    (units, streams): (Query<Entity, With<Unit>>, Query<(), With<StreamProgress>>),
    (keys, file): (Res<ButtonInput<KeyCode>>, Res<QuickSavePlugin>),
    mut commands: Commands,
) {
    if keys.just_pressed(KeyCode::F9) && streams.is_empty() {
        let old = Vec::from_iter(units);
        (commands.load_instances(&file.0)).observe(
            move |_: On<InstancesLoaded>, mut commands: Commands| {
                _ = commands.stream_despawn(old.clone())
            },
        );
    }
}
