use bevy::{
    camera::{
        primitives::Aabb,
        visibility::{NoAutoAabb, NoFrustumCulling, VisibilityRange},
    },
    light::{NotShadowCaster, NotShadowReceiver},
    prelude::*,
};
use bevy_lineage::{groups::Markers, prelude::*};

use super::{materials::bumpy, stage::*};

picture_tests! {
    fn visibility_of_an_instance_a_part_or_an_ancestor(stage) {
        let kind = stage.snowmen();
        let things = stage.fill(&kind, 0..12);
        let group = stage.spawn((Transform::default(), Visibility::default())).add_children(&things[6..]).id();
        stage.shoot(grouped(24));

        let (top, stubborn) = (stage.top(things[1]), stage.top(things[7]));
        [things[0], top, group].into_iter().for_each(|entity| stage.set(entity, Visibility::Hidden));
        stage.set(stubborn, Visibility::Visible);
        stage.shoot_next_frame(grouped(24));
        *stage.get_mut::<Visibility>(group).unwrap() = Visibility::Inherited;
        stage.shoot_next_frame(grouped(24));
        stage.set(things[8], ChildOf(things[0]));
        stage.shoot_next_frame(grouped(24));
        stage.entity_mut(things[8]).remove::<ChildOf>();
        stage.shoot_next_frame(grouped(24));
    }

    fn disabled_instances_are_not_drawn(stage) {
        let kind = stage.snowmen();
        let things = stage.fill(&kind, 0..12);
        stage.shoot(grouped(24));
        things[..4].iter().for_each(|&thing| _ = stage.entity_mut(thing).disable_tree());
        stage.shoot_next_frame(grouped(16));
        stage.entity_mut(things[1]).enable_tree();
        stage.shoot(grouped(18));
    }

    fn shadow_casters_and_receivers_can_opt_out(stage) {
        let look = (stage.mesh(Cuboid::default()), stage.color(Srgba::GREEN), NotShadowCaster);
        let (cubes, ghosts) = (stage.cubes(Color::WHITE), stage.kind(look));
        let shaded = stage.fill(&cubes, 0..6);
        stage.fill(&ghosts, 6..12);
        let roof = stage.place(&cubes, Transform::from_xyz(-4.0, 5.0, 1.0).with_scale(Vec3::new(5.0, 0.1, 2.0)));
        stage.shoot(grouped(13));

        shaded[1..4].iter().for_each(|&cube| stage.set(cube, NotShadowReceiver));
        stage.shoot(grouped(13));
        stage.set(roof, NotShadowCaster);
        stage.shoot(grouped(13));
        stage.entity_mut(roof).remove::<NotShadowCaster>();
        stage.shoot_next_frame(grouped(13));
    }

    fn negative_and_non_uniform_scale(stage) {
        let kind = bumpy(stage);
        let scales = [Vec3::new(-1.0, 1.0, 1.0), Vec3::new(-1.0, -1.0, 1.0), Vec3::new(0.4, 2.0, 1.0), Vec3::NEG_ONE, Vec3::ZERO];
        (0..18).for_each(|index| _ = stage.place(&kind, spot(index).with_scale(scales[index % scales.len()])));
        stage.shoot(grouped(18));
    }

    fn visibility_ranges_give_levels_of_detail(stage) {
        let range = |start_margin, end_margin| VisibilityRange { start_margin, end_margin, use_aabb: false };
        let near = (stage.mesh(Sphere::new(0.6)), stage.color(Srgba::RED), range(0.0..0.0, 10.0..12.0));
        let far = (stage.mesh(Cuboid::default()), stage.color(Srgba::BLUE), range(10.0..12.0, 15.0..15.0));
        let kind = stage.kind_with(move |root| _ = root.insert((Transform::default(), Visibility::default())).with_child(near.clone()).with_child(far.clone()));
        stage.fill(&kind, 0..36);
        stage.shoot(grouped(72));

        let camera = stage.camera;
        stage.get_mut::<Transform>(camera).unwrap().translation.z -= 2.0;
        stage.shoot(grouped(72));
    }

    fn bounds_that_the_user_has_fixed_decide_the_culling(stage) {
        let (sun, cubes) = (stage.sun, stage.cubes(Srgba::RED));
        stage.get_mut::<DirectionalLight>(sun).unwrap().shadow_maps_enabled = false;
        let elsewhere = (Aabb::from_min_max(Vec3::splat(500.0), Vec3::splat(501.0)), NoAutoAabb);
        let things: Vec<Entity> = (0..6).map(|index| stage.place(&cubes, (spot(index).with_rotation(Quat::IDENTITY), elsewhere.clone()))).collect();
        stage.fill(&cubes, 6..12);
        stage.shoot(grouped(12));
        things.into_iter().for_each(|thing| stage.set(thing, NoFrustumCulling));
        stage.shoot(grouped(12));
    }

    fn one_part_of_one_instance_gets_another_material_or_mesh_and_reverts(stage) {
        let kind = stage.snowmen();
        let things = stage.fill(&kind, 0..6);
        let (green, cone) = (stage.color(Srgba::GREEN), stage.mesh(Cone::new(0.8, 1.6)));
        let originals = (stage.mesh(Sphere::new(0.45)), stage.color(Srgba::BLUE));
        let tops = [0, 2, 4].map(|index| stage.top(things[index]));
        stage.shoot(grouped(12));

        stage.set(tops[0], green.clone());
        stage.set(tops[1], cone.clone());
        // With both of its own, it is an ordinary mesh.
        stage.set(tops[2], (green, cone));
        stage.shoot_next_frame(grouped(11));

        for top in tops {
            match stage.instanced {
                true => _ = stage.entity_mut(top).revert_component::<Mesh3d>().revert_component::<MeshMaterial3d<StandardMaterial>>(),
                false => stage.set(top, originals.clone()),
            }
        }
        stage.shoot_next_frame(grouped(12));
    }

    fn a_light_on_an_instance_shines(stage) {
        let (sun, look) = (stage.sun, (stage.mesh(Cuboid::default()), stage.color(Color::WHITE)));
        stage.despawn(sun);
        let lamp = |color| PointLight { color, intensity: 2e5, ..default() };
        let kind = stage.kind_with(move |root| _ = root.insert(look.clone()).with_child((lamp(Srgba::RED.into()), Transform::from_xyz(0.0, 2.0, 0.0))));
        let things = stage.fill(&kind, 0..2);
        stage.shoot(grouped(2));
        stage.set(things[1], lamp(Srgba::GREEN.into()));
        stage.shoot(grouped(2));
    }

    fn prefabs_beyond_the_marker_pool_beside_ordinary_meshes(stage) {
        stage.insert_resource(GroupSettings::default().with_max_markers(2).with_min_group_size(2));
        let kinds: Vec<Kind> = (0..5u8).map(|index| stage.cubes(Color::hsl(f32::from(index) * 70.0, 0.9, 0.5))).collect();
        let things: Vec<Entity> = (0..30).map(|index| stage.place(&kinds[index % 5], spot(index))).collect();
        let ordinary = (stage.mesh(Torus::default()), stage.color(Color::WHITE));
        stage.spawn((ordinary, Transform::from_xyz(0.0, 2.5, 0.0)));
        stage.shoot(grouped(30));
        assert!(stage.get_resource::<Markers>().is_none_or(|markers| markers.in_use() == 2));

        things.iter().for_each(|&thing| stage.get_mut::<Transform>(thing).unwrap().translation.y += 0.5);
        stage.shoot_next_frame(grouped(30));
    }
}
