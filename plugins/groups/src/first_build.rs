//! Our plugins add the ones below them, so each has to tolerate being added again.

use core::marker::PhantomData;

use bevy_app::{App, Plugin};
use bevy_ecs::resource::Resource;

#[derive(Resource)]
struct Built<P: Plugin>(PhantomData<P>);

/// Returns `true` the first time that it is called for plugin `P` in this app.
pub fn first_build<P: Plugin>(app: &mut App) -> bool {
    let first = !app.world().contains_resource::<Built<P>>();
    app.insert_resource(Built::<P>(PhantomData));
    first
}
