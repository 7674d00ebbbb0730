//! Spawning a glTF, and loading prefab files.

use std::{path::Path, time::Duration};

use bevy::{
    asset::io::embedded::EmbeddedAssetRegistry, camera::visibility::NoCpuCulling, prelude::*,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use scenes::model::Model;

use crate::comparison::{Comparisons, Contestant, check_propagated, time};

const COPIES: usize = 10_000;
const NODES: usize = 20;

fn embed(app: &App, name: &str, bytes: Vec<u8>) -> AssetServer {
    let world = app.world();
    (world.resource::<EmbeddedAssetRegistry>()).insert_asset(default(), Path::new(name), bytes);
    world.resource::<AssetServer>().clone()
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Folded,
    Instanced,
    /// Each part owns its mesh, and Bevy draws it.
    Instances,
    Stock,
    /// The limit: Bevy's quickest way to spawn as many entities, with no mesh and nothing to draw.
    Bare,
}

/// A root and a chain of nodes for each place, a level at a time.
fn spawn_bare(world: &mut World, places: impl Iterator<Item = Transform>) {
    let shown = || (Visibility::Inherited, NoCpuCulling);
    let mut level: Vec<Entity> = world
        .spawn_batch(places.map(|place| (place, shown())))
        .collect();
    let node = (Name::new("box"), Transform::from_xyz(0.0, 0.5, 0.0));
    for _ in 0..NODES {
        level = world
            .spawn_batch(
                level
                    .into_iter()
                    .map(|parent| (node.clone(), shown(), ChildOf(parent))),
            )
            .collect();
    }
}

/// Each run has a new app, in which the model has loaded.
struct Spawning {
    way: Way,
    last: Option<App>,
}

impl Contestant for Spawning {
    fn run(&mut self) -> Duration {
        self.last = None;
        let build = match self.way {
            Way::Folded | Way::Instanced | Way::Instances => scenes::Build::Prefabs,
            Way::Stock | Way::Bare => scenes::Build::Stock,
        };
        let app = self
            .last
            .insert(crate::setup::settled(build, |_: &mut App| {}));
        let server = embed(app, "totem.glb", Model::totem(NODES).glb());
        let scene: Handle<WorldAsset> = server.load("embedded://totem.glb#Scene0");
        let world = app.world_mut();
        world.spawn((
            Camera3d::default(),
            Transform::from_xyz(100.0, 100.0, 300.0),
        ));
        let source = || (Prefab, PrefabSource(server.add(scene.clone().into())));
        let prefab = match self.way {
            Way::Folded => Some(world.spawn((source(), Folded)).id()),
            Way::Instanced => Some(world.spawn((source(), Instanced)).id()),
            Way::Instances => Some(world.spawn(source()).id()),
            Way::Stock | Way::Bare => None,
        };
        while !server.is_loaded_with_dependencies(&scene) {
            app.update();
        }
        // One copy stays, so that the shaders have been compiled.
        match prefab {
            Some(prefab) => app.world_mut().spawn(IsA(prefab)),
            None => app.world_mut().spawn(WorldAssetRoot(scene.clone())),
        };
        (0..5).for_each(|_| app.update());

        let places = (0..COPIES).map(|index| {
            Transform::from_xyz((index % 100) as f32 * 2.0, 0.0, (index / 100) as f32 * 2.0)
        });
        time(|| {
            let world = app.world_mut();
            match prefab {
                Some(prefab) => _ = world.spawn_instances(prefab, places),
                None if self.way == Way::Bare => spawn_bare(world, places),
                None => {
                    _ = world
                        .spawn_batch(places.map(|place| (place, WorldAssetRoot(scene.clone()))))
                }
            }
            crate::setup::draw_frame(app);
        })
    }

    fn check(&mut self) {
        let world = self.last.as_mut().unwrap().world_mut();
        check_propagated(world);
        let meshes = match self.way {
            Way::Bare => NODES + world.query::<&NoCpuCulling>().iter(world).len() - COPIES,
            Way::Folded | Way::Instanced => world.resource::<InstancingStats>().instances,
            _ => world.query::<&Mesh3d>().iter(world).len(),
        };
        assert_eq!(meshes, (COPIES + 1) * NODES);
    }
}

/// From the call of `load` until the prefabs exist. Every second one is a variant.
struct Loading {
    prefabs: usize,
    built: usize,
}

impl Contestant for Loading {
    fn run(&mut self) -> Duration {
        let prefab = |index: usize| match index % 2 {
            0 => format!(
                r#""P{index}": (components: [Transform(translation: ({index}, 0, 0))], parts: [(name: "arm", components: [Transform])]),"#
            ),
            _ => format!(
                r#""P{index}": (base: "P{}", components: [Transform(scale: (2, 2, 2))], overrides: {{ "arm": (components: [Visibility(Hidden)]) }}),"#,
                index - 1
            ),
        };
        let text = format!(
            "(prefabs: {{\n{}\n}})",
            (0..self.prefabs).map(prefab).collect::<Vec<_>>().join("\n")
        );
        let mut app = App::new();
        app.add_plugins((MinimalPlugins, AssetPlugin::default(), LineagePlugins));
        app.finish();
        app.update();
        let server = embed(&app, "many.prefab.ron", text.into_bytes());
        let taken = time(|| {
            let handle = server.load("embedded://many.prefab.ron#P0");
            while app
                .world()
                .resource::<LoadedPrefabs>()
                .get(&handle)
                .is_none()
            {
                assert!(!server.load_state(&handle).is_failed());
                std::thread::sleep(Duration::from_millis(1));
                app.update();
            }
        });
        self.built = app.world().prefabs().len();
        taken
    }

    fn check(&mut self) {
        assert_eq!(self.built, self.prefabs);
    }
}

pub fn all(comparisons: &mut Comparisons) {
    let spawning = |way| Box::new(Spawning { way, last: None }) as Box<dyn Contestant>;
    comparisons.compare_several(
        "spawn 10,000 copies of a glTF of 20 nodes",
        4,
        &[
            ("Folded", &|| spawning(Way::Folded)),
            ("Instanced", &|| spawning(Way::Instanced)),
            ("without Instanced", &|| spawning(Way::Instances)),
            ("as many bare entities by spawn_batch", &|| {
                spawning(Way::Bare)
            }),
            ("Bevy", &|| spawning(Way::Stock)),
        ],
    );
    let loading = |prefabs| Box::new(Loading { prefabs, built: 0 }) as Box<dyn Contestant>;
    comparisons.compare(
        "load a file of 1,000 prefabs",
        &[
            ("1,000", &|| loading(1_000)),
            ("10,000 prefabs", &|| loading(10_000)),
        ],
    );
}
