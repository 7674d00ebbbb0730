//! Each operation on prefabs at two sizes. Ten times the work should take about ten times as long.

pub mod files;

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::comparison::time;

#[derive(Component, Reflect, Clone, Copy, Default, Debug, PartialEq)]
#[reflect(Component, Default)]
struct Health(u32);

#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component)]
pub struct Aim(#[entities] pub Entity);

/// Sets a case up with a size, times the work, and checks its result.
pub type Case = fn(&mut App, usize) -> Duration;

/// The smaller size of each.
pub const CASES: &[(&str, usize, Case)] = &[
    ("parts: add to a prefab that has a variant", 2000, add_parts),
    (
        "parts: override in a variant, by name",
        2000,
        override_parts,
    ),
    (
        "parts: despawn in a prefab, then refresh",
        2000,
        remove_parts,
    ),
    (
        "parts: rename in a prefab, then refresh",
        2000,
        rename_parts,
    ),
    ("parts: make a variant, and spawn it", 2000, spawn_variant),
    ("parts: re-base onto namesakes", 2000, |app, size| {
        rebase(app, size, 0)
    }),
    ("parts: re-base onto others", 2000, |app, size| {
        rebase(app, size, size)
    }),
    ("parts: revert a value on each", 2000, revert_parts),
    ("parts: clone a variant and an instance", 2000, clone_trees),
    (
        "variants: make, edit their base, despawn",
        2000,
        many_variants,
    ),
    ("variants: despawn a chain, base first", 100, despawn_chain),
    ("mixins: on one instance", 500, many_mixins),
    ("mixins: a list for each instance", 500, many_blends),
    ("prefabs: refresh each", 500, refresh_each),
    ("prefabs: despawn each", 500, despawn_each),
    ("references: spawn, edit and refresh", 2000, references),
    ("references: save", 2000, save_references),
];

pub fn app() -> App {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins,
        TransformPlugin,
        AssetPlugin::default(),
        bevy::mesh::MeshPlugin,
        LineagePlugins,
    ))
    .register_type::<Health>()
    .register_type::<Aim>();
    app.finish();
    crate::setup::choose_executors(&mut app);
    app.update();
    app
}

fn add_part(world: &mut World, parent: Entity, name: usize) -> Entity {
    world
        .spawn((Name::new(name.to_string()), Health(1), ChildOf(parent)))
        .id()
}

/// A prefab and its parts, which are named by their number from `first`.
fn wide(world: &mut World, first: usize, size: usize) -> (Entity, Vec<Entity>) {
    let prefab = world.spawn((Prefab, Name::new("Wide"))).id();
    (
        prefab,
        (first..first + size)
            .map(|name| add_part(world, prefab, name))
            .collect(),
    )
}

fn parts(world: &World, parent: Entity) -> &[Entity] {
    world
        .get::<Children>(parent)
        .map_or(&[], |children| children)
}

fn add_parts(app: &mut App, size: usize) -> Duration {
    let base = app.world_mut().spawn(Prefab).id();
    let variant = app.world_mut().spawn((Prefab, IsA(base))).id();
    let instance = app.world_mut().spawn(IsA(variant)).id();
    let taken = time(|| {
        (0..size).for_each(|name| _ = add_part(app.world_mut(), base, name));
        app.world_mut().refresh_instances(base);
    });
    assert_eq!(parts(app.world(), instance).len(), size);
    taken
}

fn override_parts(app: &mut App, size: usize) -> Duration {
    let base = wide(app.world_mut(), 0, size).0;
    let variant = app.world_mut().spawn((Prefab, IsA(base))).id();
    let taken = time(|| {
        (0..size).for_each(|name| _ = add_part(app.world_mut(), variant, name));
        app.update();
    });
    assert_eq!(parts(app.world(), variant).len(), size);
    taken
}

/// Times an edit of each part of a base, and the refresh of an instance of its variant.
fn edit_parts(app: &mut App, size: usize, edit: fn(&mut World, Entity)) -> (Duration, Entity) {
    let world = app.world_mut();
    let (base, all) = wide(world, 0, size);
    let variant = world.spawn((Prefab, IsA(base))).id();
    let instance = world.spawn(IsA(variant)).id();
    let taken = time(|| {
        // From the last, since Bevy has to search for any other child.
        all.into_iter().rev().for_each(|part| edit(world, part));
        world.refresh_instances(base);
    });
    (taken, instance)
}

fn remove_parts(app: &mut App, size: usize) -> Duration {
    let (taken, instance) = edit_parts(app, size, |world, part| _ = world.despawn(part));
    assert!(parts(app.world(), instance).is_empty());
    taken
}

fn rename_parts(app: &mut App, size: usize) -> Duration {
    let (taken, instance) = edit_parts(app, size, |world, part| {
        _ = world.entity_mut(part).insert(Name::new("new"))
    });
    assert!(app.world().lookup(instance, "0").is_none());
    taken
}

fn spawn_variant(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let base = wide(world, 0, size).0;
    time(|| {
        let variant = world.spawn((Prefab, IsA(base))).id();
        let instance = world.spawn(IsA(variant)).id();
        assert_eq!(parts(world, instance).len(), size);
    })
}

fn rebase(app: &mut App, size: usize, first: usize) -> Duration {
    let world = app.world_mut();
    let (old, (new, all)) = (wide(world, 0, size).0, wide(world, first, size));
    let (instance, variant) = (
        world.spawn(IsA(old)).id(),
        world.spawn((Prefab, IsA(old))).id(),
    );
    let taken = time(|| {
        [instance, variant]
            .into_iter()
            .for_each(|entity| _ = world.entity_mut(entity).insert(IsA(new)))
    });
    assert_eq!(world.get(parts(world, instance)[0]), Some(&IsA(all[0])));
    assert_eq!(parts(world, variant).len(), size);
    taken
}

fn revert_parts(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let prefab = wide(world, 0, size).0;
    let instance = world.spawn(IsA(prefab)).id();
    let all = parts(world, instance).to_vec();
    let taken = time(|| {
        for &part in &all {
            world
                .entity_mut(part)
                .insert(Health(2))
                .revert_component::<Health>();
        }
    });
    assert_eq!(world.get(all[0]), Some(&Health(1)));
    taken
}

fn clone_trees(app: &mut App, size: usize) -> Duration {
    let base = wide(app.world_mut(), 0, size).0;
    let originals = [
        app.world_mut().spawn((Prefab, IsA(base))).id(),
        app.world_mut().spawn(IsA(base)).id(),
    ];
    time(|| {
        for original in originals {
            let clone = (app.world_mut().entity_mut(original))
                .clone_and_spawn_with_opt_out(|cloner| _ = cloner.linked_cloning(true));
            app.update();
            assert_eq!(parts(app.world(), clone).len(), size);
        }
    })
}

fn many_variants(app: &mut App, size: usize) -> Duration {
    let base = wide(app.world_mut(), 0, 2).0;
    time(|| {
        let variants: Vec<Entity> = (0..size)
            .map(|_| app.world_mut().spawn((Prefab, IsA(base))).id())
            .collect();
        app.world_mut().entity_mut(base).insert(Health(3));
        app.update();
        assert_eq!(app.world().get(variants[0]), Some(&Health(3)));
        variants
            .into_iter()
            .for_each(|variant| _ = app.world_mut().despawn(variant));
    })
}

fn despawn_chain(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let mut chain = vec![wide(world, 0, 2).0];
    world.entity_mut(chain[0]).insert(Health(3));
    (0..size).for_each(|index| chain.push(world.spawn((Prefab, IsA(chain[index]))).id()));
    let last = chain.pop().unwrap();
    world.spawn(IsA(last));
    let taken = time(|| chain.iter().for_each(|&it| _ = world.despawn(it)));
    let instance = world.spawn(IsA(last)).id();
    assert_eq!(
        (world.get(instance), parts(world, instance).len()),
        (Some(&Health(3)), 2)
    );
    taken
}

fn small_prefabs(world: &mut World, size: usize) -> Vec<Entity> {
    (0..size).map(|index| wide(world, index, 2).0).collect()
}

fn many_mixins(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let mixins = small_prefabs(world, size);
    time(|| {
        let instance = world.spawn(Mixins(mixins)).id();
        assert_eq!(parts(world, instance).len(), size + 1);
    })
}

fn many_blends(app: &mut App, size: usize) -> Duration {
    let prefabs = small_prefabs(app.world_mut(), size + 1);
    time(|| {
        let world = app.world_mut();
        let instances: Vec<Entity> = prefabs
            .windows(2)
            .map(|pair| world.spawn(Mixins(pair.to_vec())).id())
            .collect();
        assert_eq!(parts(world, instances[0]).len(), 3);
        prefabs
            .iter()
            .chain(&instances)
            .for_each(|&entity| _ = world.despawn(entity));
        app.update();
    })
}

fn with_instances(world: &mut World, size: usize) -> Vec<(Entity, Entity)> {
    let prefabs = small_prefabs(world, size).into_iter();
    prefabs
        .map(|prefab| (prefab, world.spawn_instances(prefab, [(); 3])[0]))
        .collect()
}

fn refresh_each(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let all = with_instances(world, size);
    time(|| {
        for (prefab, instance) in all {
            world.entity_mut(prefab).insert(Health(2));
            world.refresh_instances(prefab);
            assert_eq!(world.get(instance), Some(&Health(2)));
        }
    })
}

fn despawn_each(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let all = with_instances(world, size);
    time(|| {
        for (prefab, instance) in all {
            world.despawn_with_instances(prefab);
            assert!(world.get_entity(instance).is_err());
        }
    })
}

/// Each part aims at the one that is `ahead` of it.
fn aim(world: &mut World, all: &[Entity], ahead: usize) {
    for (index, &part) in all.iter().enumerate() {
        world
            .entity_mut(part)
            .insert(Aim(all[(index + ahead) % all.len()]));
    }
}

fn references(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let (prefab, all) = wide(world, 0, size);
    time(|| {
        aim(world, &all, 1);
        let instance = world.spawn(IsA(prefab)).id();
        aim(world, &all, 2);
        world.refresh_instances(prefab);
        assert_eq!(
            world.get(parts(world, instance)[0]),
            Some(&Aim(parts(world, instance)[2]))
        );
    })
}

fn save_references(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let (prefab, all) = wide(world, 0, size);
    aim(world, &all, 1);
    time(|| {
        assert_eq!(
            world
                .prefabs_to_ron(&[prefab])
                .unwrap()
                .matches("Aim")
                .count(),
            size
        )
    })
}
