//! Where the things to draw come from: the tables of instances, and swarms.
//!
//! Each frame, [`assign`] sorts what is new or changed into groups. Extraction then reads the
//! transforms as [`rows::Rows`], whatever their source.

pub(crate) mod assign;
pub(crate) mod members;
pub(crate) mod rows;
pub(crate) mod runs;
mod stand_ins;
pub(crate) mod swarms;
mod watch;

use bevy_asset::{AssetEvent, Assets};
use bevy_ecs::prelude::*;
use bevy_mesh::Mesh;

use crate::{
    batch::{bounds::MeshBounds, groups::Groups},
    look::Resolver,
};

/// All that the main world knows of what is drawn.
pub(crate) struct Sources {
    pub(crate) resolver: Resolver,
    pub(crate) groups: Groups,
    pub(crate) members: members::Members,
    pub(crate) swarms: swarms::Swarms,
    /// Whether the app has Bevy's sprite renderer.
    pub(crate) draws_flat: bool,
    /// `None` if the app lacks Bevy's 3D renderer.
    sorter: Option<assign::Sorter>,
}

/// The sources are taken out of the world while in use, because assigning spawns and inserts.
#[derive(Resource)]
pub(crate) struct SourcesCell(Option<Box<Sources>>);

impl Sources {
    pub(crate) fn init(world: &mut World, draws_flat: bool, draws_solid: bool) {
        let resolver = Resolver::new(world);
        let sorter = draws_solid.then(|| assign::Sorter::new(world, &resolver));
        world.insert_resource(SourcesCell(Some(Box::new(Self {
            resolver,
            groups: Groups::default(),
            members: members::Members::default(),
            swarms: swarms::Swarms::default(),
            draws_flat,
            sorter,
        }))));
    }

    /// `None` in an app without a renderer.
    pub(crate) fn of(world: &World) -> Option<&Self> {
        world.get_resource::<SourcesCell>()?.0.as_deref()
    }

    pub(crate) fn scope(world: &mut World, act: impl FnOnce(&mut World, &mut Self)) {
        if let Some(mut sources) = world.resource_mut::<SourcesCell>().0.take() {
            act(world, &mut sources);
            world.resource_mut::<SourcesCell>().0 = Some(sources);
        }
    }
}

pub(crate) fn measure_meshes(
    mut bounds: ResMut<MeshBounds>,
    mut events: MessageReader<AssetEvent<Mesh>>,
    meshes: Res<Assets<Mesh>>,
    mut cell: ResMut<SourcesCell>,
) {
    if let Some(sources) = &mut cell.0 {
        bounds.measure(events.read(), &meshes, &mut sources.groups);
    }
}
