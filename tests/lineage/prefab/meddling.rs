//! Observers that move or despawn things while a live instance gets new parts.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

const NAMES: [&str; 4] = ["door", "knob", "roof", "tile"];

fn add_parts(game: &mut Game, prefab: Entity) {
    for pair in NAMES.chunks(2) {
        let part = game.child(prefab, pair[0], Transform::default());
        game.child(part, pair[1], Transform::default());
    }
}

/// Each makes an instance, and returns what gives that its parts.
type Occasion = fn(&mut Game) -> (Entity, Box<dyn FnOnce(&mut Game)>);

const OCCASIONS: [Occasion; 3] = [
    |game| {
        let prefab = game.prefab(Folded);
        add_parts(game, prefab);
        let root = game.add(IsA(prefab));
        (
            root,
            Box::new(move |game| _ = game.entity_mut(root).unfold()),
        )
    },
    |game| {
        let [old, new] = [(); 2].map(|()| game.prefab(Transform::default()));
        add_parts(game, new);
        let root = game.add(IsA(old));
        (root, Box::new(move |game| game.set(root, IsA(new))))
    },
    |game| {
        let prefab = game.prefab(Transform::default());
        let root = game.add(IsA(prefab));
        add_parts(game, prefab);
        (root, Box::new(move |game| game.refresh_instances(prefab)))
    },
];

#[derive(Clone, Copy, Debug)]
enum Deed {
    Move,
    Despawn,
    DespawnParent,
    DespawnRoot,
}

#[test]
fn the_hierarchy_stays_sound_whatever_an_observer_does_to_a_new_part() {
    let deeds = [
        Deed::Move,
        Deed::Despawn,
        Deed::DespawnParent,
        Deed::DespawnRoot,
    ];
    let cases = deeds
        .into_iter()
        .flat_map(|deed| NAMES.map(|name| (deed, name)));
    let mut game = Game::new();
    for ((deed, name), occasion) in cases.flat_map(|case| OCCASIONS.map(|it| (case, it))) {
        let ((root, give_parts), elsewhere) = (occasion(&mut game), game.add(()));
        let meddle =
            move |event: On<Add, Name>, parts: Query<(&Name, &ChildOf)>, mut commands: Commands| {
                if let Some((_, link)) = parts
                    .get(event.entity)
                    .ok()
                    .filter(|it| it.0.as_str() == name)
                {
                    match deed {
                        Deed::Move => _ = commands.entity(event.entity).insert(ChildOf(elsewhere)),
                        Deed::Despawn => commands.entity(event.entity).despawn(),
                        Deed::DespawnParent => commands.entity(link.parent()).despawn(),
                        Deed::DespawnRoot => commands.entity(root).despawn(),
                    }
                }
            };
        let observer = game.add_observer(meddle).id();
        give_parts(&mut game);
        game.despawn(observer);
        game.update();

        assert_sound(&mut game);
        let moved = game.lookup(elsewhere, name).is_some();
        assert_eq!(moved, matches!(deed, Deed::Move), "{deed:?} {name}");
        assert_eq!(game.lookup(root, &format!("**/{name}")), None);
        _ = [root, elsewhere].map(|it| game.try_despawn(it));
        let orphans = game.query::<&IsA>().iter(&game).count();
        assert_eq!(orphans, 0, "{deed:?} {name}");
        logs::assert_quiet();
    }
}

#[test]
fn a_linked_clone_that_an_observer_re_bases_has_only_its_new_parts() {
    let mut game = Game::new();
    let [old, new] = [(); 2].map(|()| game.prefab(Health(1)));
    add_parts(&mut game, old);
    game.child(new, "wing", ());
    let original = game.add(IsA(old));
    game.add_observer(move |event: On<Add, Health>, mut commands: Commands| {
        commands.entity(event.entity).insert(IsA(new));
    });
    let clone = game
        .entity_mut(original)
        .clone_and_spawn_with_opt_out(|it| _ = it.linked_cloning(true));
    game.update();
    assert_eq!(game.outline(clone), "wing");
    assert_sound(&mut game);
}
