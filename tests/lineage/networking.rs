//! What a networking crate needs: a marker that prefabs keep to themselves, and labels for prefabs.

use bevy::{
    ecs::{lifecycle::HookContext, world::DeferredWorld},
    log::Level,
    prelude::*,
};
use bevy_lineage::prelude::*;

use crate::{
    files::project::{Project, file_of},
    fixture::*,
    logs,
};

#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
#[component(on_add = note::<true>, on_remove = note::<false>)]
struct Sent {
    priority: u32,
    channel: u32,
}

fn sent(priority: u32) -> Sent {
    Sent {
        priority,
        channel: 7,
    }
}

/// Each entity that a hook or an observer has met, with whether that was for an insert.
#[derive(Resource, Default)]
struct Met(Vec<(Entity, bool)>);

fn note<const COMES: bool>(mut world: DeferredWorld, context: HookContext) {
    world.resource_mut::<Met>().0.push((context.entity, COMES));
}

fn prepare(app: &mut App) {
    app.init_resource::<Met>()
        .add_observer(|it: On<Insert, Sent>, mut met: ResMut<Met>| met.0.push((it.entity, true)))
        .only_on_instances::<Sent>()
        .add_observer(|it: On<Remove, Sent>, mut met: ResMut<Met>| met.0.push((it.entity, false)));
}

fn server() -> Game {
    let mut game = Game::new();
    prepare(&mut game.app);
    game
}

/// What a crate finds that walks the archetypes.
fn senders(game: &Game) -> Vec<Entity> {
    let id = game.component_id::<Sent>().unwrap();
    let archetypes = game.archetypes().iter().filter(|it| it.contains(id));
    let mut all = Vec::from_iter(archetypes.flat_map(|it| it.entities()).map(|it| it.id()));
    all.sort_by_key(|it| it.index_u32());
    all
}

fn label(text: &str) -> PrefabLabel {
    PrefabLabel(text.to_owned())
}

#[test]
fn no_archetype_hook_or_observer_has_it_on_a_prefab() {
    let mut game = server();
    let ship = game.prefab((sent(1), children![(Name::new("gun"), sent(2))]));
    let variant = game.prefab(IsA(ship));
    game.set(variant, sent(3));
    let heir = game.prefab(IsA(variant));
    game.update();
    assert_eq!(
        (senders(&game), &game.resource::<Met>().0),
        (vec![], &vec![])
    );
    assert_eq!(game.get_shared(heir), Some(&sent(3)));

    let instance = game.add(IsA(heir));
    let gun = game.at(instance, "gun");
    assert_eq!(
        [instance, gun].map(|it| game.own(it)),
        [Some(sent(3)), Some(sent(2))]
    );
    assert_eq!(
        (senders(&game).len(), game.resource::<Met>().0.len()),
        (2, 4)
    );
    game.despawn(instance);
    [heir, variant, ship]
        .into_iter()
        .for_each(|it| _ = game.despawn(it));
    assert_eq!(game.resource::<Met>().0.len(), 8);
    logs::assert_quiet();
}

#[test]
fn it_follows_a_refresh_and_is_saved_as_a_difference() {
    let mut game = server();
    let ship = game.prefab((Name::new("Ship"), sent(1)));
    let ships = game.spawn_instances(ship, [(); 2]);
    game.get_mut::<Sent>(ships[1]).unwrap().priority = 9;
    game.set(ship, sent(2));
    game.refresh_instances(ship);
    let text = game.instances_to_ron(&ships).unwrap();
    assert_eq!(
        (text.matches("Sent(").count(), text.contains("channel")),
        (1, false),
        "{text}"
    );
    let loaded = game.instances_from_ron(&text).unwrap();
    for all in [ships, loaded] {
        assert_eq!(
            [0, 1].map(|it| game.own(all[it])),
            [Some(sent(2)), Some(sent(9))]
        );
    }
}

#[test]
fn an_entity_that_is_a_prefab_for_a_while_loses_it_for_that_long() {
    let mut game = server();
    let ship = game.add(sent(1));
    game.set(ship, Prefab);
    assert_eq!(senders(&game), []);
    game.unset::<Prefab>(ship);
    assert_eq!(game.own(ship), Some(sent(1)));
    let comings = Vec::from_iter(game.resource::<Met>().0.iter().map(|it| it.1));
    assert_eq!(comings, [true, true, false, false, true, true]);
}

#[test]
fn a_file_states_it_changes_it_and_is_written_with_it() {
    let mut project = Project::new();
    prepare(&mut project.app);
    let prefabs = |components| {
        format!(
            r#""Ship": (components: [{components}]), "Fast": (base: "Ship", components: [Sent(priority: 5)])"#
        )
    };
    let fast = project.instance_of("Fast", &prefabs("Sent(priority: 1, channel: 7)"));
    assert_eq!(
        (project.own(fast), senders(&project)),
        (Some(sent(5)), vec![fast])
    );
    let ship = project.prefab_named("Ship").unwrap();
    assert!(
        project
            .prefabs_to_ron(&[ship])
            .unwrap()
            .contains("Sent(priority: 1, channel: 7)")
    );

    let instance = project.add(IsA(ship));
    project.edit(&prefabs(""));
    assert_eq!(
        (
            project.own::<Sent>(instance),
            project.own::<Sent>(fast).unwrap().channel
        ),
        (None, 0)
    );
}

#[test]
fn it_is_refused_once_the_component_is_in_use() {
    let mut game = Game::new();
    game.add(Speed(1));
    game.app.only_on_instances::<Speed>();
    logs::assert_error(&["Speed", "while the app is built"]);
}

#[test]
fn an_instance_keeps_its_label_up_to_date() {
    let mut game = server();
    game.app.register_required_components::<Sent, PrefabLabel>();
    let [ship, wreck] = ["Ship", "Wreck"].map(|it| game.prefab((Name::new(it), sent(1))));
    let (single, batch) = (
        game.add(IsA(ship)),
        game.spawn_instances(ship, [(); 40])[39],
    );
    assert_eq!(
        [single, batch].map(|it| game.own(it)),
        [Some(label("Ship")), Some(label("Ship"))]
    );
    game.set(single, IsA(wreck));
    assert_eq!(game.own(single), Some(label("Wreck")));

    let text = game.instances_to_ron(&[single]).unwrap();
    assert!(!text.contains("PrefabLabel"), "{text}");
    let loaded = game.instances_from_ron(&text).unwrap()[0];
    assert_eq!(game.own(loaded), Some(label("Wreck")));
    let plain = game.add(sent(1));
    assert_eq!(
        (game.own(plain), game.own::<IsA>(plain)),
        (Some(label("")), None)
    );
    logs::assert_quiet();
}

#[test]
fn a_label_makes_an_instance_of_the_same_prefabs_in_another_game() {
    #[derive(Component)]
    #[require(Health)]
    struct Remote;

    let [mut here, mut there] = [(); 2].map(|()| Game::new());
    let [ship, flag] = ["Ship", "Flag"].map(|it| here.prefab(Name::new(it)));
    let instance = here.add((IsA(ship), Mixins(vec![flag]), PrefabLabel::default()));
    let message = ron::to_string(here.get::<PrefabLabel>(instance).unwrap()).unwrap();

    there.prefab((Name::new("Flag"), children![Name::new("pole")]));
    let received = there.add((
        ron::from_str::<PrefabLabel>(&message).unwrap(),
        Speed(5),
        Remote,
    ));
    logs::assert_one(Level::WARN, &["`Ship` does not exist"]);
    there.prefab((
        Name::new("Ship"),
        Health(3),
        Speed(1),
        children![Name::new("gun")],
    ));
    there.update();
    assert_eq!(there.outline(received), "gun pole");
    assert_eq!(
        (there.own(received), there.own(received)),
        (Some(Health(3)), Some(Speed(5)))
    );

    there.set(received, label("Flag"));
    assert_eq!(there.outline(received), "pole");
    logs::assert_quiet();
}

#[test]
fn a_label_loads_its_file() {
    let mut project = Project::new();
    project.write(
        "ships.prefab.ron",
        file_of(r#""Ship": (components: [Health(3)])"#),
    );
    let received = project.add(label("ships.prefab.ron#Ship"));
    project.until(|it| it.own(received) == Some(Health(3)));
    (0..5).for_each(|_| project.update());
    assert!(project.own::<IsA>(received).is_some());
    logs::assert_quiet();
}

#[test]
fn a_label_names_the_nearest_base_that_has_one() {
    let mut game = server();
    game.app.register_required_components::<Sent, PrefabLabel>();
    let ship = game.prefab((Name::new("Ship"), sent(1)));
    let (variant, fleet) = (game.prefab(IsA(ship)), game.prefab(()));
    game.child(fleet, "first", IsA(ship));
    let [single, fleet] = [variant, fleet].map(|it| game.add(IsA(it)));
    game.update();
    let labels = [single, game.at(fleet, "first")].map(|it| game.own(it));
    assert_eq!(labels, [Some(label("Ship")), Some(label("Ship"))]);
    logs::assert_quiet();
}

#[test]
fn a_label_that_stays_empty_is_warned_of_once() {
    let mut game = server();
    game.app.register_required_components::<Sent, PrefabLabel>();
    let nameless = game.prefab(sent(1));
    game.spawn_instances(nameless, [(); 3]);
    logs::assert_one(Level::WARN, &["stays empty", "`Name`"]);

    let [tank, driver] = ["Tank", "Driver"].map(|it| game.prefab((Name::new(it), sent(1))));
    game.child(tank, "driver", IsA(driver));
    game.spawn_instances(tank, [(); 3]);
    logs::assert_one(Level::WARN, &["driver", "comes with the instance above"]);
}

#[test]
fn a_private_marker_that_it_requires_is_not_left_on_a_prefab() {
    #[derive(Component, Default)]
    struct Tracked;

    let mut game = server();
    game.app.register_required_components::<Sent, Tracked>();
    let ship = game.prefab((Name::new("Ship"), sent(1)));
    let instance = game.add(IsA(ship));
    assert_eq!(
        [ship, instance].map(|it| game.get::<Tracked>(it).is_some()),
        [false, true]
    );
    game.prefabs_to_ron(&[ship]).unwrap();
    logs::assert_quiet();
}
