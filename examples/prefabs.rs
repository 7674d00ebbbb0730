//! A unit, a warrior that is a variant of it, and a weapon socket.
//!
//! It prints:
//!
//! ```text
//! recruit: 100 health, 10 attack (shared), a Sword
//! hero: 100 health, 99 attack (its own), an Axe
//! After the prefab's attack rises and the hero reverts to it:
//! recruit: 100 health, 12 attack (shared), a Sword
//! hero: 100 health, 12 attack (shared), an Axe
//! ```

use bevy::prelude::*;
use bevy_lineage::prelude::*;

#[derive(Component, Clone)]
struct Health(u32);

#[derive(Component, Clone)]
struct Attack(u32);

#[derive(Component, Clone)]
struct Weapon(&'static str);

#[derive(Resource)]
struct Cast {
    warrior: Entity,
    recruit: Entity,
    hero: Entity,
}

fn main() {
    App::new()
        .add_plugins((MinimalPlugins, LineagePlugins))
        .share_component::<Attack>()
        .add_systems(Startup, (muster, arm_hero, report, train, report).chain())
        .update();
}

fn muster(mut commands: Commands) {
    let unit = commands.spawn((Prefab, Name::new("Unit"), Health(50))).id();
    let socket = (Name::new("socket"), Weapon("a Sword"));
    let warrior = commands
        .spawn((
            Prefab,
            IsA(unit),
            Health(100),
            Attack(10),
            children![socket],
        ))
        .id();

    let recruit = commands.spawn((IsA(warrior), Name::new("recruit"))).id();
    let hero = commands
        .spawn((IsA(warrior), Name::new("hero"), Attack(99)))
        .id();
    commands.insert_resource(Cast {
        warrior,
        recruit,
        hero,
    });
}

/// Each instance has a socket of its own.
fn arm_hero(cast: Res<Cast>, hierarchy: Hierarchy, mut weapons: Query<&mut Weapon>) -> Result {
    let socket = hierarchy
        .lookup(cast.hero, "socket")
        .ok_or("the hero has no socket")?;
    weapons.get_mut(socket)?.0 = "an Axe";
    Ok(())
}

fn train(
    cast: Res<Cast>,
    mut prefabs: Query<&mut Attack, With<Prefab>>,
    mut commands: Commands,
) -> Result {
    println!("After the prefab's attack rises and the hero reverts to it:");
    prefabs.get_mut(cast.warrior)?.0 += 2;
    commands.entity(cast.hero).revert_component::<Attack>();
    Ok(())
}

fn report(
    cast: Res<Cast>,
    units: Query<(&Name, &Health, SharedRef<Attack>)>,
    weapons: ChildQuery<&Weapon>,
) -> Result {
    for unit in [cast.recruit, cast.hero] {
        let (name, health, attack) = units.get(unit)?;
        let whose = if attack.is_owned() {
            "its own"
        } else {
            "shared"
        };
        let weapon = weapons.iter(unit).next().ok_or("a warrior has no weapon")?;
        println!(
            "{name}: {} health, {} attack ({whose}), {}",
            health.0, attack.0, weapon.0
        );
    }
    Ok(())
}
