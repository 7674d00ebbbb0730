//! How our plugins are added.
//!
//! Each plugin adds those that it needs, so a user can add any one of them alone. In return, each
//! has to tolerate being added again.

use core::marker::PhantomData;

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::*;
use disqualified::ShortName;
use tracing::warn;

#[derive(Resource)]
struct Built<P: Plugin>(PhantomData<P>);

/// Returns `true` the first time that it is called for plugin `P` in this app.
pub fn first_build<P: Plugin>(app: &mut App) -> bool {
    let first = !app.world().contains_resource::<Built<P>>();
    app.insert_resource(Built::<P>(PhantomData));
    first
}

/// The first plugin of `LineagePlugins`.
///
/// The group lists each plugin after those that it needs. So once the group has started, a needed
/// plugin can be missing only because the user has disabled it.
pub struct PluginGroupStart;

impl Plugin for PluginGroupStart {
    fn build(&self, _: &mut App) {}

    fn is_unique(&self) -> bool {
        false
    }
}

/// Adds a plugin that `Needer` cannot work without, and warns if the user has disabled it.
pub fn add_needed<Needer, P: Plugin>(app: &mut App, plugin: P) -> &mut App {
    if app.is_plugin_added::<PluginGroupStart>() && !app.world().contains_resource::<Built<P>>() {
        warn!(
            "`{}` has been disabled, but is added all the same, because `{}` needs it. Disable \
             that too, or leave both on.",
            ShortName::of::<P>(),
            ShortName::of::<Needer>(),
        );
    }
    app.add_plugins(plugin)
}

/// A plugin's settings, or the defaults while the app has removed or borrowed them.
pub fn settings<S: Resource + Clone + Default>(world: &World) -> S {
    world.get_resource::<S>().cloned().unwrap_or_default()
}
