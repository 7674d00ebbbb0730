//! What an instance states is its own, and a refresh writes nothing but what has changed.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

fn at(x: f32, y: f32) -> Transform {
    Transform::from_xyz(x, y, 0.0)
}

#[test]
fn a_value_that_was_given_stays_though_it_equals_the_prefabs() {
    let mut game = Game::eager();
    let prefab = game.prefab(at(0.0, 0.0));
    let [inserted, replaced, overridden, follower] = [(); 4].map(|()| game.add(IsA(prefab)));
    game.set(inserted, at(0.0, 0.0));
    game.unset::<Transform>(replaced);
    game.set(replaced, at(0.0, 0.0));
    game.unset::<Transform>(overridden);
    game.entity_mut(overridden)
        .override_component::<Transform>();
    let earlier = game.spawn(at(0.0, 0.0)).insert(IsA(prefab)).id();
    let bundled = [
        game.add((IsA(prefab), at(0.0, 0.0))),
        game.spawn_instances(prefab, [at(0.0, 0.0)])[0],
    ];
    let clone = game.entity_mut(bundled[0]).clone_and_spawn();

    for y in [5.0, 0.0, 6.0] {
        game.set(prefab, at(0.0, y));
        game.refresh_instances(prefab);
        assert_eq!(game.own(follower), Some(at(0.0, y)));
        for instance in [
            inserted, replaced, overridden, earlier, bundled[0], bundled[1], clone,
        ] {
            assert_eq!(game.own(instance), Some(at(0.0, 0.0)));
        }
    }
}

#[test]
fn a_value_stays_when_the_prefab_comes_to_hold_the_same() {
    let mut game = Game::eager();
    let (prefab, other) = (
        game.prefab(children![Name::new("arm")]),
        game.prefab(Health(1)),
    );
    let instance = game.add((IsA(prefab), Health(7)));
    let parts = [prefab, instance].map(|root| game.at(root, "arm"));
    game.set(parts[1], Health(7));
    for health in [7, 8] {
        game.set(prefab, Health(health));
        game.set(parts[0], Health(health));
        game.refresh_instances(prefab);
    }
    assert_eq!(game.own(parts[1]), Some(Health(7)));
    game.set(instance, IsA(other));
    assert_eq!(game.own(instance), Some(Health(7)));
}

#[test]
fn an_entity_that_gets_the_index_of_an_owner_owns_nothing() {
    let mut game = Game::new();
    let prefab = game.prefab(children![(Name::new("arm"), Health(1))]);
    for owner in game.spawn_instances(prefab, [Health(1); 400]) {
        game.despawn(owner);
    }
    let instances = game.spawn_instances(prefab, [(); 800]);
    let arm = game.at(prefab, "arm");
    game.set(arm, Health(2));
    game.refresh_instances(prefab);
    assert!(
        instances
            .iter()
            .all(|&instance| game.own(game.at(instance, "arm")) == Some(Health(2)))
    );
}

#[derive(Component, Clone)]
#[require(Health)]
struct Soldier;

#[test]
fn the_order_in_which_twin_bundles_were_first_used_does_not_matter() {
    type Spawn = fn(&mut Game, Entity) -> Entity;
    let ways: [(Spawn, u32); 4] = [
        (
            |game, prefab| game.add((IsA(prefab), Soldier, Health(7))),
            7,
        ),
        (|game, prefab| game.add((IsA(prefab), Soldier)), 50),
        (
            |game, prefab| game.spawn(Note(0)).insert((IsA(prefab), Soldier)).id(),
            50,
        ),
        (
            |game, prefab| {
                game.spawn(Note(0))
                    .insert((IsA(prefab), Soldier, Health(0)))
                    .id()
            },
            0,
        ),
    ];
    for order in (0..256).map(|order| [order & 3, order >> 2 & 3, order >> 4 & 3, order >> 6]) {
        if (0..4).all(|way| order.contains(&way)) {
            let mut game = Game::new();
            game.spawn(()).insert((Soldier, Health(0)));
            let prefab = game.prefab(Health(50));
            let warm_up = game.add((IsA(prefab), Soldier, Health(0)));
            assert_eq!(game.own(warm_up), Some(Health(0)));
            for (spawn, health) in order.iter().chain(&order).map(|&way| ways[way]) {
                let instance = spawn(&mut game, prefab);
                assert_eq!(game.own(instance), Some(Health(health)), "{order:?}");
            }
        }
    }
}

#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
struct Stamina {
    most: u32,
    left: u32,
    recovery: u32,
}

#[test]
fn fields_follow_one_by_one_where_the_app_asks_for_it() {
    let stamina = |most, left, recovery| Stamina {
        most,
        left,
        recovery,
    };
    let mut game = Game::new();
    game.app.follow_by_field::<Stamina>();
    let prefab = game.prefab(stamina(10, 10, 1));
    let variant = game.prefab((IsA(prefab), stamina(50, 50, 3)));
    let (tired, given) = (
        game.add(IsA(prefab)),
        game.add((IsA(prefab), stamina(10, 10, 1))),
    );
    game.get_mut::<Stamina>(tired).unwrap().left = 4;

    for most in [20, 30] {
        game.set(prefab, stamina(most, most, 1));
        game.refresh_instances(prefab);
        assert_eq!(
            [game.own(tired), game.own(given)],
            [Some(stamina(most, 4, 1)), Some(stamina(10, 10, 1))]
        );
    }
    game.set(tired, IsA(variant));
    assert_eq!(game.own(tired), Some(stamina(50, 4, 3)));
}

#[test]
fn the_aspect_ratio_that_bevy_writes_is_no_override() {
    let lens = |fov, aspect_ratio| {
        Projection::Perspective(PerspectiveProjection {
            fov,
            aspect_ratio,
            ..default()
        })
    };
    let mut game = crate::instancing::rendering(|_| {});
    let prefab = game.prefab((Camera3d::default(), lens(1.0, 3.0)));
    let camera = game.add(IsA(prefab));
    let read = |game: &Game| match game.get(camera) {
        Some(Projection::Perspective(lens)) => (lens.fov, lens.aspect_ratio),
        _ => unreachable!(),
    };
    game.update();
    assert_eq!(read(&game), (1.0, 1.0));

    game.set(prefab, lens(0.5, 3.0));
    game.refresh_instances(prefab);
    assert_eq!(read(&game), (0.5, 1.0));
}

#[derive(Resource, Default)]
struct Inserts(usize);

#[test]
fn a_refresh_or_a_re_base_neither_inserts_nor_flags_what_has_not_changed() {
    let mut game = Game::eager();
    let prefab = game.prefab((Health(1), Speed(1), at(1.0, 0.0)));
    game.child(prefab, "arm", (Health(1), Speed(1), at(1.0, 0.0)));
    let instance = game.add(IsA(prefab));
    let variant = game.prefab((IsA(prefab), Health(9)));
    game.init_resource::<Inserts>();
    game.add_observer(
        |event: On<Insert, (Speed, Transform, Name)>,
         live: Query<()>,
         mut inserts: ResMut<Inserts>| {
            inserts.0 += usize::from(live.contains(event.entity));
        },
    );
    let flagged = |all: Query<(), Or<(Changed<Speed>, Changed<Transform>)>>| all.iter().count();
    let flagged = game.register_system(flagged);
    assert_eq!(game.run_system(flagged).unwrap(), 2);

    game.set(prefab, (Health(2), at(1.0, 0.0)));
    game.refresh_instances(prefab);
    assert_eq!(game.own(instance), Some(Health(2)));
    game.add((Health(1), ChildOf(prefab)));
    game.refresh_instances(prefab);
    game.set(instance, IsA(variant));
    assert_eq!(
        (game.own(instance), game.outline(instance).as_str()),
        (Some(Health(9)), "arm _")
    );
    assert_eq!(
        (
            game.resource::<Inserts>().0,
            game.run_system(flagged).unwrap()
        ),
        (0, 0)
    );
}

#[derive(Component, Clone, Debug, PartialEq)]
struct Watches(#[entities] Option<Entity>);

#[test]
fn an_edited_value_that_is_only_clone_refers_into_each_instance() {
    let mut game = Game::eager();
    let prefab = game.prefab(());
    let (eye, arm) = (
        game.child(prefab, "eye", Watches(None)),
        game.child(prefab, "arm", ()),
    );
    let instances = game.spawn_instances(prefab, [(); 3]);
    game.set(eye, Watches(Some(arm)));
    game.refresh_instances(prefab);
    for instance in instances {
        assert_eq!(
            game.own(game.at(instance, "eye")),
            Some(Watches(Some(game.at(instance, "arm"))))
        );
    }
}

#[test]
fn refreshing_a_prefab_leaves_the_other_instances_of_one_that_it_nests() {
    let mut game = Game::eager();
    let wheel = game.prefab(children![(Name::new("hub"), Health(1))]);
    let car = game.prefab(children![(Name::new("wheel"), IsA(wheel))]);
    let (loose, instance, hub) = (
        game.add(IsA(wheel)),
        game.add(IsA(car)),
        game.at(wheel, "hub"),
    );
    game.set(hub, Health(2));
    game.refresh_instances(car);
    let hubs = [game.at(loose, "hub"), game.at(instance, "wheel/hub")];
    assert_eq!(
        hubs.map(|hub| game.own(hub)),
        [Some(Health(1)), Some(Health(2))]
    );
}

#[test]
fn parts_take_the_prefabs_new_order_unless_the_user_has_sorted_them() {
    let mut game = Game::new();
    let prefab = game.prefab(children![Name::new("a"), Name::new("b"), Name::new("c")]);
    let [plain, sorted] = [(); 2].map(|()| game.add(IsA(prefab)));
    game.get_mut::<Children>(sorted).unwrap().swap(0, 1);
    for (swap, expected) in [((0, 2), "c b a"), ((1, 2), "c a b")] {
        game.get_mut::<Children>(prefab)
            .unwrap()
            .swap(swap.0, swap.1);
        game.refresh_instances(prefab);
        assert_eq!(
            [game.outline(plain), game.outline(sorted)],
            [expected, "b a c"]
        );
    }
}

#[derive(Component, Reflect, Debug, PartialEq)]
#[reflect(Component)]
struct Serial(u32);

impl Clone for Serial {
    fn clone(&self) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[test]
fn a_clone_that_is_written_by_hand_runs_once_for_each_copy() {
    let mut game = Game::new();
    game.app.register_type::<Serial>();
    let prefab = game.prefab(Serial(0));
    let mut instances = game.spawn_instances(prefab, [(); 2]);
    instances.push(game.add(IsA(prefab)));
    let serials: Vec<u32> = instances
        .iter()
        .map(|&instance| game.get::<Serial>(instance).unwrap().0)
        .collect();
    assert_eq!(serials, [1, 2, 3]);
    logs::assert_quiet();
}
