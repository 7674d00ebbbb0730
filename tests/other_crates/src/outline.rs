//! bevy_mod_outline, by picture.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use bevy_mod_outline::{OutlinePlugin, OutlineVolume, PropagateOutline};
use harness::{Device, Offscreen, capture};

use crate::stage::*;

const RED: [u8; 4] = [255, 0, 0, 255];

/// A hundred rocks and two towers, of which the first rock and the first tower are returned.
fn scene(instanced: bool) -> (App, [Entity; 2]) {
    let mut app = Offscreen {
        device: Device::adapter(),
        size: UVec2::new(320, 240),
        lineage: instanced,
    }
    .build(|app| {
        app.add_plugins(OutlinePlugin::EXTRUDE_VERTEX);
        if instanced {
            app.needs_meshes::<PropagateOutline>();
        }
    });
    let world = app.world_mut();
    world.spawn((
        Camera3d::default(),
        Msaa::Off,
        Transform::from_xyz(9.0, 14.0, -14.0).looking_at(Vec3::new(9.0, 0.0, 5.0), Vec3::Y),
    ));
    world.spawn((
        DirectionalLight::default(),
        Transform::from_xyz(1.0, 3.0, -2.0).looking_at(Vec3::ZERO, Vec3::Y),
    ));
    let look = cube(world, 1.0);
    let tower = || {
        let floor = |y| (look.clone(), Transform::from_xyz(0.0, y, 0.0));
        (Visibility::default(), children![floor(0.0), floor(1.5)])
    };
    let rocks =
        (0..100).map(|it| Transform::from_xyz((it % 10 * 2) as f32, 0.0, (it / 10 * 2) as f32));
    let towers = [6.0, 12.0].map(|x| Transform::from_xyz(x, 0.0, -3.0));
    let (rocks, towers) = if instanced {
        let prefabs = [
            world.spawn((Prefab, Instanced, look.clone())).id(),
            world.spawn((Prefab, Folded, at(0.0), tower())).id(),
        ];
        (
            world.spawn_instances(prefabs[0], rocks),
            world.spawn_instances(prefabs[1], towers),
        )
    } else {
        let rocks = Vec::from_iter(rocks.map(|it| world.spawn((look.clone(), it)).id()));
        (
            rocks,
            Vec::from(towers.map(|it| world.spawn((tower(), it)).id())),
        )
    };
    (app, [rocks[4], towers[0]])
}

#[test]
fn an_outlined_instance_looks_like_an_outlined_entity() {
    let outline = OutlineVolume {
        visible: true,
        width: 3.0,
        colour: Color::srgb(1.0, 0.0, 0.0),
    };
    let [ours, stock] = [true, false].map(|instanced| {
        let (mut app, [rock, tower]) = scene(instanced);
        let shoot = |app: &mut App, expected| {
            (0..8).for_each(|_| app.update());
            assert!(!instanced || paths(app) == expected, "{:?}", paths(app));
            capture(app)
        };
        let before = shoot(&mut app, (104, 0));
        app.world_mut().entity_mut(rock).insert(outline.clone());
        app.world_mut()
            .entity_mut(tower)
            .insert((outline.clone(), PropagateOutline));
        let during = shoot(&mut app, (101, 3));
        for entity in [rock, tower] {
            app.world_mut()
                .entity_mut(entity)
                .remove::<(OutlineVolume, PropagateOutline)>();
        }
        let after = shoot(&mut app, (104, 0));
        assert_eq!(app.world().get::<Children>(tower).is_none(), instanced);
        [before, during, after]
    });
    let folder = std::env::temp_dir();
    for (step, (ours, stock)) in ours.iter().zip(&stock).enumerate() {
        ours.save(folder.join(format!("bevy_lineage_outline_{step}.png")))
            .unwrap();
        let differs = |(a, b): &(&u8, &u8)| a.abs_diff(**b) > 2;
        assert_eq!(
            ours.iter().zip(stock.iter()).filter(differs).count(),
            0,
            "step {step}"
        );
        assert_eq!(
            ours.pixels().filter(|it| it.0 == RED).count() > 100,
            step == 1
        );
    }
}
