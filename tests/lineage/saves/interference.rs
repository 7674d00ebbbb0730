//! Games that meddle while they save and load.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::{
    files::{project, start_loading},
    *,
};
use crate::logs;

#[derive(Resource, Default)]
struct Texts(Vec<Result<String, String>>);

#[test]
fn a_save_from_an_observer_is_refused_or_loads_whole() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    game.init_resource::<Texts>();
    fn save<E: EntityEvent, B: Bundle>(
        event: On<E, B>,
        mut world: bevy::ecs::world::DeferredWorld,
    ) {
        let text = world.instances_to_ron(&[root_of(&world, event.event_target())]);
        world
            .resource_mut::<Texts>()
            .0
            .push(text.map_err(|it| it.to_string()));
    }
    game.add_observer(save::<Add, (Name, Transform, Health, IsA)>);
    game.add_observer(save::<InstanceReady, ()>);
    let root = game.add(IsA(prefab));
    game.spawn_instances(prefab, [Health(1), Health(2)]);
    let spawning = std::mem::take(&mut game.resource_mut::<Texts>().0);
    game.add_observer(save::<Remove, (Health, Children)>);
    game.despawn(root);
    let despawning = std::mem::take(&mut game.resource_mut::<Texts>().0);

    let mut next = next_run();
    soldier(&mut next);
    assert!(spawning.iter().any(Result::is_err) && spawning.iter().any(Result::is_ok));
    for text in spawning {
        match text {
            Ok(text) => {
                let root = next.instances_from_ron(&text).unwrap()[0];
                assert_eq!(next.outline(root), OUTLINE, "{text}");
            }
            Err(error) => assert_says(error, &["InstanceReady"]),
        }
    }
    assert!(!despawning.is_empty());
    for text in despawning.into_iter().flatten() {
        next.instances_from_ron(&text).unwrap();
    }
}

const FAMILIES: &str = r#"(version: 2, instances: [
    (id: 0, base: "red.prefab.ron#Soldier", components: [Aim(Instance(3, "arm"))]),
    (id: 1, parent: Instance(0, "arm"), components: [Health(1)]),
    (id: 2, parent: Instance(1), base: "red.prefab.ron#Soldier", overrides: {"arm": (added: [Health(2)])}),
    (id: 3, base: "blue.prefab.ron#Soldier"),
    (parent: Instance(3), before: "arm", components: [Health(3)], swarms: [
        (kind: "bevy_lineage::Swarm<()>", base: "red.prefab.ron#Soldier", members: [(), (), (), (), (), ()]),
    ]),
])"#;

fn assert_no_orphans(game: &mut Game) {
    assert_sound(game);
    let mut tops = game.query_filtered::<&Health, Without<ChildOf>>();
    assert!(tops.iter(game).all(|it| *it == Health(5)));
}

#[test]
fn whatever_is_despawned_in_whichever_frame_of_a_load_leaves_no_orphan() {
    let mut project = project();
    project.write("game.ron", FAMILIES);
    project
        .insert_resource(StreamingSettings::default().with_time_per_frame(Duration::from_nanos(1)));
    for (wait, victim) in (0..9).flat_map(|wait| (0..4).map(move |victim| (wait, victim))) {
        let stream = start_loading(&mut project, "game.ron");
        let mut spawned = project.query_filtered::<Entity, Or<(With<Health>, With<IsA>)>>();
        project.until(|it| spawned.iter(it).next().is_some());
        (0..wait).for_each(|_| project.update());
        if let Some(victim) = spawned.iter(&project).nth(victim) {
            project.despawn(victim);
        }
        project.until(|it| !it.exists(stream));
        assert_no_orphans(&mut project);
        for entity in Vec::from_iter(spawned.iter(&project)) {
            _ = project.try_despawn(entity);
        }
    }
    logs::assert_quiet();
}

#[test]
fn an_observer_may_despawn_what_is_being_loaded() {
    for doomed in 1..=5 {
        let mut project = project();
        super::files::one_of_each(&mut project);
        project.add_observer(
            move |event: On<Insert, Health>, all: Query<&Health>, mut commands: Commands| {
                if all.get(event.entity) == Ok(&Health(doomed)) {
                    commands.entity(event.entity).try_despawn();
                }
            },
        );
        let roots = project.instances_from_ron(FAMILIES).unwrap();
        assert_eq!(roots.len(), if doomed == 5 { 0 } else { 2 });
        assert_no_orphans(&mut project);
        logs::assert_quiet();
    }
}

#[test]
fn a_load_whose_prefab_is_despawned_takes_back_what_it_has_spawned() {
    let mut project = project();
    let prefab = soldier(&mut project);
    project.write(
        "game.ron",
        format!("(instances: [{}])", "(base: \"Soldier\"),".repeat(9)),
    );
    project
        .insert_resource(StreamingSettings::default().with_time_per_frame(Duration::from_nanos(1)));
    let (stream, mut spawned) = (
        start_loading(&mut project, "game.ron"),
        project.query::<&Health>(),
    );
    project.until(|it| spawned.iter(it).next().is_some());
    project.despawn(prefab);
    project.until(|it| !it.exists(stream));
    assert_eq!(spawned.iter(&project).count(), 0);
    logs::assert_error(&["despawned meanwhile"]);
}

#[test]
fn a_save_creates_its_folder() {
    let mut project = project();
    let (root, prefab) = (project.add(Health(1)), project.prefab(Name::new("P")));
    let folder = project.folder.path().to_owned();
    project
        .save_instances(&[root], folder.join("saves/1/quick.ron"))
        .unwrap();
    project
        .save_prefabs(&[prefab], folder.join("new/p.prefab.ron"))
        .unwrap();
    assert!(
        folder.join("saves/1/quick.ron").is_file() && folder.join("new/p.prefab.ron").is_file()
    );
}

#[test]
fn what_a_load_has_not_completed_cannot_be_saved() {
    let mut project = project();
    project.write("game.ron", FAMILIES);
    project
        .insert_resource(StreamingSettings::default().with_time_per_frame(Duration::from_nanos(1)));
    let (stream, mut spawned) = (
        start_loading(&mut project, "game.ron"),
        project.query_filtered::<Entity, (With<InstanceRoot>, Without<ChildOf>)>(),
    );
    project.until(|it| spawned.iter(it).next().is_some());
    let roots = Vec::from_iter(spawned.iter(&project));
    assert_says(
        project.instances_to_ron(&roots).unwrap_err(),
        &["still being loaded"],
    );
    project.until(|it| !it.exists(stream));
    project
        .instances_to_ron(&Vec::from_iter(spawned.iter(&project)))
        .unwrap();
}
