//! Each change is checked in the very next frame.

use bevy::{prelude::*, render::settings::WgpuSettings};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::Device;

use super::stage::*;

picture_tests! {
    fn spawning_moving_and_despawning(stage) {
        let kind = stage.snowmen();
        let things = stage.fill(&kind, 0..6);
        stage.shoot(grouped(12));

        let later = stage.fill(&kind, 6..60);
        stage.shoot_next_frame(grouped(120));
        things.iter().for_each(|&thing| stage.get_mut::<Transform>(thing).unwrap().translation.y += 1.0);
        stage.shoot_next_frame(grouped(120));
        later.iter().skip(3).chain(&things[..2]).for_each(|&thing| _ = stage.despawn(thing));
        stage.fill(&kind, 14..16);
        stage.shoot_next_frame(grouped(18));
    }

    fn the_first_instance_of_a_prefab(stage) {
        let (old, new) = (stage.cubes(Srgba::RED), stage.snowmen());
        stage.fill(&old, 0..6);
        stage.shoot(grouped(6));
        stage.fill(&new, 6..12);
        stage.shoot_next_frame(grouped(18));
    }

    fn a_despawn_at_the_end_of_the_frame(stage) {
        let kind = stage.cubes(Srgba::RED);
        let things = stage.fill(&kind, 0..6);
        stage.shoot(grouped(6));
        stage.app.add_systems(Last, move |mut commands: Commands| things[..3].iter().for_each(|&thing| commands.entity(thing).try_despawn()));
        // Bevy draws them once more.
        stage.app.update();
        stage.shoot_next_frame(grouped(3));
    }

    fn an_entity_that_gets_the_index_of_a_despawned_instance(stage) {
        #[derive(Component)]
        struct Egg(usize);

        let (eggs, chicks) = (stage.cubes(Color::WHITE), stage.cubes(Srgba::GREEN));
        let place = |index: usize| Transform::from_xyz((index % 40) as f32 * 0.25 - 5.0, 0.5, (index / 40) as f32 * -0.3 + 3.0).with_scale(Vec3::splat(0.15));
        if let Some((egg, chick)) = eggs.prefab.zip(chicks.prefab) {
            stage.add_observer(move |event: On<Add, Egg>, eggs: Query<&Egg>, mut commands: Commands| {
                let place = place(eggs.get(event.entity).unwrap().0);
                commands.entity(event.entity).despawn();
                commands.queue(move |world: &mut World| _ = world.spawn((IsA(chick), place)));
            });
            stage.spawn_instances(egg, (0..1000).map(Egg));
            stage.placed = stage.query_filtered::<Entity, With<IsA>>().iter(stage).collect();
        } else {
            (0..1000).for_each(|index| _ = stage.place(&chicks, place(index)));
        }
        stage.shoot(grouped(1000));
    }

    fn re_basing(stage) {
        let look = (stage.mesh(Sphere::new(0.7)), stage.color(Srgba::GREEN));
        let (cubes, balls) = (stage.cubes(Srgba::RED), stage.kind(look.clone()));
        let things = stage.fill(&cubes, 0..12);
        stage.shoot(grouped(12));
        for &thing in &things[..5] {
            match balls.prefab {
                Some(prefab) => stage.set(thing, IsA(prefab)),
                None => stage.set(thing, look.clone()),
            }
        }
        stage.shoot_next_frame(grouped(12));
    }

    fn swapping_the_prefabs_material_and_mesh(stage) {
        let kind = stage.cubes(Srgba::RED);
        let things = stage.fill(&kind, 0..40);
        let (green, ball) = (stage.color(Srgba::GREEN), stage.mesh(Sphere::new(0.7)));
        stage.shoot(grouped(40));

        stage.edit(&kind, &things, green);
        stage.shoot_next_frame(grouped(40));
        for &entity in kind.prefab.as_ref().map_or(&things[..], std::slice::from_ref) {
            *stage.get_mut::<Mesh3d>(entity).unwrap() = ball.clone();
        }
        stage.shoot_next_frame(grouped(40));
    }

    fn editing_a_mesh_or_material_asset(stage) {
        let (mesh, material) = (stage.mesh(Cuboid::default()), stage.color(Srgba::RED));
        let kind = stage.kind((mesh.clone(), material.clone()));
        stage.fill(&kind, 0..6);
        // Out of view until the mesh grows, so stale bounds would leave it out.
        stage.place(&kind, Transform::from_xyz(-9.0, 1.0, 4.0));
        stage.shoot(grouped(7));

        stage.resource_mut::<Assets<StandardMaterial>>().get_mut(&material).unwrap().base_color = Srgba::GREEN.into();
        stage.shoot_next_frame(grouped(7));
        stage.resource_mut::<Assets<Mesh>>().insert(&mesh, Cuboid::new(16.0, 0.2, 0.2).into()).unwrap();
        stage.shoot_next_frame(grouped(7));
    }

    fn assets_that_finish_loading_late(stage) {
        let mesh = stage.resource::<Assets<Mesh>>().reserve_handle();
        let material = stage.resource::<Assets<StandardMaterial>>().reserve_handle();
        let (ready_mesh, ready_material) = (stage.mesh(Cuboid::default()), stage.color(Srgba::RED));
        let kinds = [stage.kind((Mesh3d(mesh.clone()), ready_material)), stage.kind((ready_mesh, MeshMaterial3d(material.clone()))), stage.cubes(Color::WHITE)];
        (0..18).for_each(|index| _ = stage.place(&kinds[index / 6], spot(index)));
        stage.shoot(grouped(18));

        stage.resource_mut::<Assets<Mesh>>().insert(&mesh, Sphere::new(0.6).into()).unwrap();
        stage.shoot_next_frame(grouped(18));
        stage.resource_mut::<Assets<StandardMaterial>>().insert(&material, Color::from(Srgba::BLUE).into()).unwrap();
        stage.shoot_next_frame(grouped(18));
    }

    fn instances_outlive_their_prefab(stage) {
        let kind = stage.snowmen();
        stage.fill(&kind, 0..12);
        (0..5).for_each(|_| stage.app.update());
        kind.prefab.into_iter().for_each(|prefab| _ = stage.despawn(prefab));
        stage.shoot_next_frame(grouped(0));
    }

    fn instances_survive_a_user_who_despawns_every_mesh(stage) {
        let kind = stage.snowmen();
        stage.fill(&kind, 0..12);
        stage.shoot(grouped(24));
        let meshes: Vec<Entity> = stage.query_filtered::<Entity, (With<Mesh3d>, Without<ChildOf>, Without<Children>)>().iter(stage).collect();
        assert_eq!(meshes.len(), 1, "only the floor has one");
        meshes.into_iter().for_each(|mesh| _ = stage.despawn(mesh));
        stage.shoot_next_frame(grouped(24));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn instances_beyond_one_binding_are_paged() {
    // Room for 16,384 slots and 5,957 records. Stock Bevy does not page, so it gets only those
    // that are large enough to be seen.
    let limits = wgpu::Limits {
        max_storage_buffer_binding_size: 1 << 20,
        ..harness::Device::adapter_limits().unwrap()
    };
    let device = Device::Adapter(Box::new(WgpuSettings {
        constrained_limits: Some(limits),
        ..default()
    }));
    compare("paged", device, |stage| {
        let kinds = [stage.cubes(Srgba::RED), stage.cubes(Srgba::GREEN)];
        let mut specks = Vec::new();
        for index in 0..18 {
            stage.place(&kinds[index % 2], spot(index));
            if stage.instanced {
                specks.extend(stage.spawn_instances(
                    kinds[0].prefab.unwrap(),
                    vec![spot(index).with_scale(Vec3::splat(1e-4)); 1000],
                ));
            }
            stage.app.update();
        }
        stage.shoot(grouped(18_018));
        assert!(
            stage
                .get_resource::<InstancingStats>()
                .is_none_or(|stats| stats.draws >= 4 * 2)
        );

        specks
            .into_iter()
            .for_each(|entity| _ = stage.despawn(entity));
        stage.fill(&kinds[1], 18..24);
        stage.shoot_next_frame(grouped(24));
    });
}
