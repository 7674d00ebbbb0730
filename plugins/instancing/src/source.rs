//! Where the things to draw come from: the tables of instances, and swarms.
//!
//! Each frame, [`assign`] finds the draw group or the model of what is new or changed. Extraction
//! then reads the transforms as [`rows::Rows`], whatever their source.

#[cfg(feature = "3d")]
pub(crate) mod assets;
pub(crate) mod assign;
pub(crate) mod bending;
mod flat_groups;
mod lent_levels;
pub(crate) mod members;
mod motions;
pub(crate) mod pending;
mod piles;
pub(crate) mod rows;
pub(crate) mod runs;
pub(crate) mod stand_ins;
pub(crate) mod swarm_outfits;
pub(crate) mod swarms;
pub(crate) mod tinted;
pub(crate) mod watch;

use bevy_asset::{AssetEvent, Assets};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Resolver, read_log};
use bevy_lineage_prefab::internal::looks::{FormerPlaces, LogReader};
use bevy_mesh::Mesh;
use bevy_transform::components::GlobalTransform;

use self::tinted::TintedMaterials;
use crate::{
    baking::Bakery,
    batch::{bounds::MeshBounds, fallback::FallbackLog, groups::DrawGroups},
    lod::Levels,
    model::Models,
    tolerance::Tolerance,
};

/// All that the main world knows of what is drawn.
pub(crate) struct Sources {
    pub(crate) resolver: Resolver,
    pub(crate) groups: DrawGroups,
    pub(crate) models: Models,
    pub(crate) members: members::Members,
    pub(crate) piles: piles::Piles,
    pub(crate) swarms: swarms::Swarms,
    pub(crate) stand_ins: stand_ins::StandIns,
    pub(crate) levels: Levels,
    #[cfg(feature = "simplifier")]
    pub(crate) merges: crate::lod::merges::Merges,
    pub(crate) bakery: Bakery,
    /// What each active camera allows of the levels of detail that are on loan.
    pub(crate) cameras: Vec<Tolerance>,
    pub(crate) tinted: TintedMaterials,
    fallback_log: FallbackLog,
    /// Where the entities that have just been folded or unfolded were in the last frame.
    pub(crate) former_places: Vec<(Entity, GlobalTransform)>,
    /// Whether the app has Bevy's sprite renderer.
    pub(crate) draws_flat: bool,
    /// Whether it has Bevy's 3D renderer.
    draws_solid: bool,
    sorter: assign::Sorter,
    pub(crate) log: LogReader,
}

/// The sources are taken out of the world while in use, because assigning spawns and inserts.
#[derive(Resource)]
pub(crate) struct SourcesCell(Option<Box<Sources>>);

impl Sources {
    pub(crate) fn init(world: &mut World, draws_flat: bool, draws_solid: bool) {
        let resolver = Resolver::new(world, draws_solid);
        let log = read_log(
            world,
            &[&resolver.valued[..], &resolver.flags].concat(),
            &[],
        );
        let sorter = assign::Sorter::new(world);
        world.init_resource::<FormerPlaces>();
        world.insert_resource(SourcesCell(Some(Box::new(Self {
            resolver,
            groups: DrawGroups::default(),
            models: Models::default(),
            members: members::Members::default(),
            piles: piles::Piles::default(),
            swarms: swarms::Swarms::default(),
            stand_ins: stand_ins::StandIns::default(),
            levels: Levels::default(),
            #[cfg(feature = "simplifier")]
            merges: Default::default(),
            bakery: Bakery::default(),
            cameras: Vec::new(),
            tinted: TintedMaterials::default(),
            fallback_log: FallbackLog::default(),
            former_places: Vec::new(),
            draws_flat,
            draws_solid,
            sorter,
            log,
        }))));
    }

    /// The meshes and the models whose levels of detail are still being made.
    #[cfg(feature = "3d")]
    pub(crate) fn simplifying(&self) -> usize {
        let merging = cfg_select! { feature = "simplifier" => self.merges.pending(), _ => 0 };
        self.levels.pending() + merging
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

pub(crate) fn has_stand_ins(cell: Res<SourcesCell>) -> bool {
    (cell.0.as_ref()).is_some_and(|sources| sources.stand_ins.count > 0)
}
