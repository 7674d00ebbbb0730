//! An instance and a swarm's member show the same parts of their prefab.

use bevy::{camera::visibility::VisibilityRange, ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::prelude::*;

use super::{materials::Custom, sprites::cell, stage::*, swarms::Members};

/// Six instances and a swarm of six, whose prefab has `body`, and a part with each of `parts`.
/// Stock entities have no parts but `shown`.
fn both_ways(
    stage: &mut Stage,
    place: fn(usize) -> Transform,
    shown: impl Bundle + Clone,
    add_parts: impl Fn(&mut EntityWorldMut) + 'static,
) {
    let is_prefab = stage.instanced;
    let kind = stage.kind_with(move |root| {
        root.insert(shown.clone());
        if is_prefab {
            add_parts(root);
        }
    });
    (0..6).for_each(|index| _ = stage.place(&kind, place(index)));
    Members::new(stage, kind).push(stage, (6..12).map(place));
}

picture_tests! {
    fn a_disabled_or_opted_out_mesh_is_not_drawn(stage) {
        let body = (stage.mesh(Cuboid::default()), stage.color(Srgba::RED));
        let (ball, blue, custom) = (stage.mesh(Sphere::new(0.5)), stage.color(Srgba::BLUE), stage.material(Custom::TAGS));
        both_ways(stage, spot, body, move |root| {
            let ball = (ball.clone(), Transform::from_xyz(0.0, 1.0, 0.0));
            root.with_child((ball.clone(), blue.clone(), Disabled))
                .with_child((ball.clone(), blue.clone(), OptOut::<Mesh3d>::default()))
                .with_child((ball, custom.clone(), OptOut::<MeshMaterial3d<Custom>>::default()));
        });
        stage.shoot(grouped(12));
    }

    fn a_disabled_or_opted_out_look_is_not_drawn_in_2d(stage) {
        let body = stage.flatten();
        let dot = (Mesh2d(stage.add_asset(Circle::new(9.0))), MeshMaterial2d::<ColorMaterial>(stage.add_asset(Color::WHITE)));
        both_ways(stage, cell, body, move |root| {
            let (square, above) = (Sprite::from_color(Color::WHITE, Vec2::splat(20.0)), Transform::from_xyz(0.0, 0.0, 1.0));
            root.with_child((square.clone(), above, Disabled))
                .with_child((square, above, OptOut::<Sprite>::default()))
                .with_child((dot.clone(), above, OptOut::<Mesh2d>::default()))
                .with_child((dot.clone(), above, OptOut::<MeshMaterial2d<ColorMaterial>>::default()));
        });
        stage.shoot(grouped(12));
    }

    fn a_prefab_can_opt_out_of_its_range(stage) {
        let body = (stage.mesh(Cuboid::default()), stage.color(Srgba::RED));
        both_ways(stage, spot, body, |root| {
            root.insert((VisibilityRange::abrupt(0.0, 1.0), OptOut::<VisibilityRange>::default()));
        });
        stage.shoot(grouped(12));
    }

    fn a_live_instance_can_opt_out_of_its_range_and_in_again(stage) {
        let range = VisibilityRange::abrupt(0.0, 10.5);
        let look = (stage.mesh(Cuboid::default()), stage.color(Srgba::RED), range.clone());
        let kind = stage.kind(look);
        let cubes = stage.fill(&kind, 0..24);
        stage.shoot(grouped(24));
        for &cube in &cubes {
            stage.entity_mut(cube).remove::<VisibilityRange>().insert(OptOut::<VisibilityRange>::default());
        }
        stage.shoot(grouped(24));
        for &cube in &cubes {
            stage.entity_mut(cube).remove::<OptOut<VisibilityRange>>();
            if !stage.instanced {
                stage.set(cube, range.clone());
            }
        }
        stage.shoot(grouped(24));
    }
}
