//! Changed parts: folded, as entities, and as stock Bevy does the same.

use bevy::{
    core_pipeline::prepass::{DeferredPrepass, DepthPrepass},
    mesh::{
        VertexAttributeValues,
        skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    },
    pbr::DefaultOpaqueRendererMethod,
    prelude::*,
    render::{occlusion_culling::OcclusionCulling, settings::WgpuSettingsPriority},
};
use bevy_lineage::prelude::*;
use harness::Device;
use scenes::knight::Knight;

use super::{
    animation::{Band, advance, folded, knights, place, shoot_after},
    devices::{device, distrust},
    materials::Custom,
    passes::show,
    sprites::cell,
    stage::*,
    swarms::Members,
};
use crate::fixture::Note;

/// What stock Bevy does for an offset: the joint's own transform, and what was made of it.
#[derive(Component)]
struct Turned {
    offset: Transform,
    last: Option<[Transform; 2]>,
}

fn turn_joints(mut joints: Query<(&mut Transform, &mut Turned)>) {
    for (mut place, mut turned) in &mut joints {
        let own = turned
            .last
            .filter(|it| it[1] == *place)
            .map_or(*place, |it| it[0]);
        *place = own * turned.offset;
        turned.last = Some([own, *place]);
    }
}

/// Each of these does with `bevy_lineage` what it does with stock entities on the other stage.
impl Stage {
    fn below(&mut self, root: Entity) -> Vec<Entity> {
        let mut children = self.query::<&Children>();
        children.query(self).iter_descendants(root).collect()
    }

    fn named(&mut self, root: Entity, name: &str) -> Entity {
        let is_it = |it: &Entity| self.get::<Name>(*it).is_some_and(|it| it.as_str() == name);
        let mut all = vec![root];
        while !is_it(&all[0]) {
            let first = all.remove(0);
            all.extend(self.get::<Children>(first).into_iter().flatten());
        }
        all[0]
    }

    fn change(&mut self, root: Entity, name: &str, bundle: impl Bundle) {
        if self.instanced {
            self.entity_mut(root)
                .insert_at(format!("**/{name}"), bundle);
        } else {
            let part = self.named(root, name);
            self.set(part, bundle);
        }
    }

    fn paint_all(&mut self, root: Entity, paint: MeshMaterial3d<StandardMaterial>) {
        if self.instanced {
            self.entity_mut(root).insert_at("**", paint);
        } else {
            for part in self.below(root).into_iter().chain([root]) {
                self.set(part, paint.clone());
            }
        }
    }

    fn attach(&mut self, root: Entity, name: &str, kind: &Kind) {
        if let Some(prefab) = kind.prefab {
            self.entity_mut(root)
                .attach_at(format!("**/{name}"), prefab);
        } else {
            let part = self.named(root, name);
            kind.make(&mut self.spawn(ChildOf(part)));
        }
    }

    fn socket(&mut self, root: Entity, name: &str, bundle: impl Bundle) {
        if self.instanced {
            self.spawn((bundle, Socket::new(format!("**/{name}")), ChildOf(root)));
        } else {
            let part = self.named(root, name);
            self.spawn((bundle, ChildOf(part)));
        }
    }

    fn turn(&mut self, root: Entity, name: &str, offset: Transform) {
        if self.instanced {
            let mut root = self.entity_mut(root);
            root.entry::<PartOffsets>()
                .or_default()
                .get_mut()
                .set(format!("**/{name}"), offset);
            return;
        }
        if self.query::<&Turned>().iter(self).next().is_none() {
            let system = turn_joints
                .after(bevy::app::AnimationSystems)
                .before(TransformSystems::Propagate);
            self.app.add_systems(PostUpdate, system);
        }
        let part = self.named(root, name);
        let last = self.get::<Turned>(part).and_then(|it| it.last);
        self.set(part, Turned { offset, last });
    }

    #[track_caller]
    fn assert_one_entity_each(&self, roots: &[Entity]) {
        assert!(!self.instanced || roots.iter().all(|&it| self.get::<Children>(it).is_none()));
    }
}

fn about_x(angle: f32) -> Transform {
    Transform::from_rotation(Quat::from_rotation_x(angle))
}

/// A red box with a `roof`, and on that a `chimney`.
fn houses(stage: &mut Stage, folds: bool) -> Kind {
    let walls = (stage.mesh(Cuboid::default()), stage.color(Srgba::RED));
    let roof = (
        Name::new("roof"),
        stage.mesh(Cone::new(0.7, 0.6)),
        stage.color(Srgba::BLUE),
        Transform::from_xyz(0.0, 0.8, 0.0),
    );
    let chimney = (
        Name::new("chimney"),
        stage.mesh(Cuboid::new(0.2, 0.7, 0.2)),
        stage.color(Color::WHITE),
        Transform::from_xyz(0.3, 0.3, 0.0),
    );
    let build = move |root: &mut EntityWorldMut| {
        root.insert(walls.clone())
            .with_children(|it| _ = it.spawn(roof.clone()).with_child(chimney.clone()));
    };
    if folds {
        folded(stage, build)
    } else {
        stage.kind_with(build)
    }
}

fn flags(stage: &mut Stage) -> Kind {
    let cloth = (
        stage.mesh(Cuboid::new(0.7, 0.4, 0.1)),
        stage.color(Srgba::GREEN),
        Transform::from_xyz(0.2, 0.5, 0.0),
    );
    stage.kind_with(move |it| {
        _ = it
            .insert((Transform::default(), Visibility::default()))
            .with_child(cloth.clone())
    })
}

const YELLOW: Glow = Glow(Color::linear_rgb(0.6, 0.5, 0.0));

fn play_houses(stage: &mut Stage, folds: bool, paths: fn(usize) -> Paths) {
    let (kind, flag) = (houses(stage, folds), flags(stage));
    let all = stage.fill(&kind, 0..12);
    stage.shoot(paths(36));
    let (ball, soot) = (
        stage.mesh(Sphere::new(0.5)),
        stage.color(Color::srgb(0.1, 0.1, 0.1)),
    );
    stage.change(all[0], "chimney", Transform::from_xyz(-0.3, 0.9, 0.0));
    stage.change(all[1], "roof", ball);
    stage.change(all[2], "roof", soot.clone());
    stage.change(all[3], "roof", Tint(Color::linear_rgb(1.0, 0.1, 0.2)));
    stage.change(all[4], "roof", YELLOW);
    stage.paint_all(all[5], soot);
    stage.attach(all[6], "chimney", &flag);
    stage.turn(all[7], "roof", about_x(1.0));
    stage.change(
        all[8],
        "roof",
        (
            Tint(Color::WHITE.with_alpha(0.4)),
            bevy::light::NotShadowCaster,
        ),
    );
    stage.set(all[9], YELLOW);
    stage.change(all[10], "chimney", Note(1));
    stage.change(all[10], "roof", Transform::from_xyz(0.0, 1.3, 0.0));
    stage.shoot_tinted(paths(37));
    if folds {
        stage.assert_one_entity_each(&all[..10]);
    }
    stage.turn(all[7], "roof", about_x(-1.0));
    stage.turn(all[6], "roof", about_x(0.8));
    stage.change(all[11], "roof", Visibility::Hidden);
    stage.shoot_next_frame(paths(if folds { 35 } else { 37 }));
}

/// A sheet that hangs from the arms of a skeleton of its own, as from another file.
#[derive(Clone)]
struct Cloak {
    look: (Mesh3d, MeshMaterial3d<StandardMaterial>),
    inverse_bindposes: Handle<SkinnedMeshInverseBindposes>,
}

impl Cloak {
    const BONES: [(&str, Vec3); 2] = [
        ("left arm", vec3(0.28, 1.44, 0.0)),
        ("right arm", vec3(-0.28, 1.44, 0.0)),
    ];

    fn new(stage: &mut Stage) -> Self {
        let sheet = Mesh::from(Cuboid::new(0.9, 0.9, 0.06)).translated_by(vec3(0.0, 1.0, 0.27));
        let points = sheet
            .attribute(Mesh::ATTRIBUTE_POSITION)
            .and_then(|it| it.as_float3())
            .unwrap();
        let joints = Vec::from_iter(points.iter().map(|it| [u16::from(it[0] < 0.0), 0, 0, 0]));
        let sheet = sheet
            .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, vec![Vec4::X; joints.len()])
            .with_inserted_attribute(
                Mesh::ATTRIBUTE_JOINT_INDEX,
                VertexAttributeValues::Uint16x4(joints),
            );
        Self {
            look: (stage.mesh(sheet), stage.color(Srgba::RED)),
            inverse_bindposes: stage
                .add_asset(Self::BONES.map(|it| Mat4::from_translation(-it.1)).to_vec()),
        }
    }

    fn spawn_skin(&self, world: &mut World, parent: Entity, joints: [Entity; 2]) {
        let skin = SkinnedMesh {
            inverse_bindposes: self.inverse_bindposes.clone(),
            joints: joints.into(),
        };
        world.spawn((Name::new("cloak"), self.look.clone(), skin, ChildOf(parent)));
    }

    fn prefab(&self, stage: &mut Stage) -> Entity {
        let node = |place| (Transform::from_translation(place), Visibility::default());
        let prefab = stage.spawn((Prefab, Instanced, node(Vec3::ZERO))).id();
        let joints = Self::BONES.map(|(name, place)| {
            stage
                .spawn((Name::new(name), node(place), ChildOf(prefab)))
                .id()
        });
        self.spawn_skin(stage, prefab, joints);
        prefab
    }

    fn put_on(&self, stage: &mut Stage, wearers: &[Entity]) {
        let prefab = stage.instanced.then(|| self.prefab(stage));
        for &wearer in wearers {
            if let Some(prefab) = prefab {
                stage.entity_mut(wearer).attach_at("", prefab);
            } else {
                let joints = Self::BONES.map(|it| stage.named(wearer, it.0));
                self.spawn_skin(stage, wearer, joints);
            }
        }
    }
}

fn six(stage: &mut Stage, kind: &Kind, band: &Band) -> Vec<Entity> {
    let large = |index: usize| place(index + index / 3 * 3 + 1).with_scale(Vec3::splat(1.8));
    let all = Vec::from_iter((0..6).map(|index| stage.place(kind, large(index))));
    band.start(stage, &all, 0);
    all
}

fn play_knights(stage: &mut Stage, paths: fn(usize) -> Paths) {
    let ((kind, band), flag, cloak) = (knights(stage, |_, _| {}), flags(stage), Cloak::new(stage));
    let all = six(stage, &kind, &band);
    shoot_after(stage, 0.2, paths(12));
    let (green, ball) = (
        stage.color(Srgba::GREEN),
        (stage.mesh(Sphere::new(0.2)), stage.color(Srgba::BLUE)),
    );
    stage.change(all[0], "sword", Visibility::Hidden);
    stage.change(all[1], "body", green);
    stage.attach(all[2], "left hand", &flag);
    stage.turn(all[2], "left arm", about_x(-1.2));
    stage.turn(all[3], "spine", about_x(0.7));
    stage.change(all[3], "plume", ball.clone());
    cloak.put_on(stage, &all[4..]);
    stage.assert_one_entity_each(&all);
    stage.socket(all[5], "right hand", ball);
    stage.turn(all[5], "right arm", about_x(-1.5));
    shoot_after(stage, 0.23, paths(15));
    stage.turn(all[3], "spine", about_x(-0.5));
    shoot_after(stage, 0.31, paths(15));
}

picture_tests! {
    fn folded_houses_have_their_own_parts(stage) {
        play_houses(stage, true, grouped);
    }

    fn unfolded_houses_have_their_own_parts(stage) {
        play_houses(stage, false, grouped);
    }

    fn houses_have_their_own_parts_in_a_deferred_view_with_occlusion_culling(stage) {
        let camera = stage.camera;
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        stage.set(camera, (DepthPrepass, DeferredPrepass, OcclusionCulling));
        play_houses(stage, true, grouped);
    }

    fn knights_have_their_own_gear_clothes_and_turns(stage) {
        play_knights(stage, grouped);
    }

    fn clothes_and_turns_stay_when_a_knight_unfolds(stage) {
        let ((kind, _), cloak) = (knights(stage, |_, _| {}), Cloak::new(stage));
        let all = Vec::from_iter((0..6).map(|index| stage.place(&kind, place(index))));
        cloak.put_on(stage, &all);
        all.iter().for_each(|&it| stage.turn(it, "left arm", about_x(-1.3)));
        stage.shoot(grouped(18));
        for &knight in &all {
            if stage.instanced {
                stage.entity_mut(knight).unfold();
            }
            stage.turn(knight, "right arm", about_x(-2.0));
        }
        stage.shoot(Paths { grouped: 6, fallen_back: 12 });
    }

    fn a_skin_follows_what_the_game_writes_to_a_bone(stage) {
        let (kind, _) = knights(stage, |world, [body, _]| {
            let head = world.get::<SkinnedMesh>(body).unwrap().joints[2];
            world.entity_mut(head).insert(Unfolded);
        });
        let all = Vec::from_iter((0..6).map(|index| stage.place(&kind, place(index))));
        stage.shoot(grouped(12));
        for &knight in &all {
            let chest = stage.named(knight, "chest");
            stage.get_mut::<Transform>(chest).unwrap().rotate_x(1.0);
        }
        stage.shoot_next_frame(grouped(12));
    }

    fn a_mixin_adds_a_skin_to_a_folded_knight(stage) {
        let ((kind, band), cloak) = (knights(stage, |_, _| {}), Cloak::new(stage));
        let all = six(stage, &kind, &band);
        if stage.instanced {
            let (mixin, clothes) = (stage.spawn(Prefab).id(), cloak.prefab(stage));
            stage.entity_mut(mixin).attach_at("", clothes);
            // This one has the whole skeleton, whose bones merge with the knight's by their names.
            let (knight, skeleton) = (Knight::new(stage), stage.spawn(Prefab).id());
            knight.build(&mut stage.entity_mut(skeleton)).into_iter().for_each(|it| _ = stage.despawn(it));
            let joints = Cloak::BONES.map(|it| stage.named(skeleton, it.0));
            cloak.spawn_skin(stage, skeleton, joints);
            for (&knight, mixin) in all.iter().zip([mixin, skeleton].into_iter().cycle()) {
                stage.set(knight, Mixins(vec![mixin]));
            }
        } else {
            cloak.put_on(stage, &all);
        }
        stage.assert_one_entity_each(&all);
        shoot_after(stage, 0.2, grouped(18));
    }

    fn offsets_have_motion_vectors(stage) {
        show(stage, Custom::MOTION);
        let (kind, band) = knights(stage, |_, _| {});
        let house = houses(stage, true);
        let (knights, houses) = (six(stage, &kind, &band), stage.fill(&house, 12..18));
        for angle in [0.2, 0.5] {
            advance(stage, 0.0001);
            knights.iter().for_each(|&it| stage.turn(it, "spine", about_x(angle)));
            houses.iter().for_each(|&it| stage.turn(it, "roof", about_x(angle)));
            stage.app.update();
        }
        knights.iter().for_each(|&it| stage.turn(it, "spine", about_x(0.9)));
        houses.iter().for_each(|&it| stage.turn(it, "roof", about_x(1.2)));
        stage.shoot_next_frame(grouped(30));
    }

    fn an_offset_brings_a_part_into_view(stage) {
        let kind = houses(stage, true);
        let far = Vec::from_iter((0..4).map(|index| stage.place(&kind, Transform::from_xyz(200.0, 0.0, index as f32 * -1.5))));
        stage.fill(&kind, 0..1);
        stage.shoot(grouped(15));
        far.iter().for_each(|&it| stage.turn(it, "roof", Transform::from_xyz(-198.0, 0.0, 0.0)));
        stage.shoot_next_frame(grouped(15));
    }

    fn the_members_of_a_swarm_have_its_overrides_and_their_own_offsets(stage) {
        let (kind, flag) = (houses(stage, true), flags(stage));
        let mut swarm = Members::new(stage, kind);
        swarm.push(stage, (0..12).map(spot));
        let green = stage.color(Srgba::GREEN);
        for root in stage.placed.clone() {
            stage.change(root, "roof", green.clone());
            stage.attach(root, "chimney", &flag);
        }
        stage.shoot(grouped(48));
        for index in 0..6 {
            swarm.set(stage, index, YELLOW);
            if stage.instanced {
                swarm.set(stage, index, PartOffsets::default().with("roof", about_x(1.0)));
            } else {
                let member = stage.placed[index];
                stage.turn(member, "roof", about_x(1.0));
            }
        }
        stage.shoot_tinted(grouped(48));
    }

    fn a_preview_is_drawn_without_its_lamp_until_it_is_built(stage) {
        let sun = stage.sun;
        stage.despawn(sun);
        let house = houses(stage, false);
        let lamp = (PointLight { intensity: 300_000.0, ..default() }, Transform::from_xyz(0.0, 2.0, 1.0));
        house.prefab.iter().for_each(|&it| _ = stage.spawn((lamp, ChildOf(it))));
        let ghosts = Vec::from_iter((0..6).map(|index| match house.prefab {
            Some(prefab) => stage.spawn((IsA(prefab), Preview, spot(index))).id(),
            None => stage.place(&house, spot(index)),
        }));
        stage.placed.clone_from(&ghosts);
        ghosts.iter().for_each(|&it| stage.set(it, YELLOW));
        stage.shoot_tinted(grouped(18));
        for &ghost in &ghosts {
            stage.entity_mut(ghost).remove::<(Preview, Glow)>();
            if !stage.instanced {
                stage.spawn((lamp, ChildOf(ghost)));
            }
        }
        stage.shoot_tinted(grouped(18));
    }

    fn sprites_and_2d_meshes_have_their_own_parts_and_glows(stage) {
        stage.flatten();
        let body = Sprite::from_color(Color::linear_rgb(0.0, 0.1, 0.5), Vec2::splat(30.0));
        let paint = MeshMaterial2d::<ColorMaterial>(stage.add_asset(ColorMaterial::from(Color::linear_rgb(0.4, 0.0, 0.0))));
        let gun = (Name::new("gun"), Mesh2d(stage.add_asset(Rectangle::new(30.0, 8.0))), paint, Transform::from_xyz(12.0, 0.0, 1.0));
        let tip = (Name::new("tip"), Sprite::from_color(Color::WHITE, Vec2::splat(10.0)), Transform::from_xyz(0.0, 14.0, 2.0));
        let kind = folded(stage, move |it| _ = it.insert(body.clone()).with_child(gun.clone()).with_child(tip.clone()));
        let all = Vec::from_iter((0..12).map(|index| stage.place(&kind, cell(index))));
        stage.shoot(grouped(36));
        for row in all.chunks(4) {
            stage.set(row[0], YELLOW);
            stage.change(row[1], "tip", Sprite::from_color(Srgba::GREEN, Vec2::splat(20.0)));
            stage.change(row[2], "gun", YELLOW);
            stage.turn(row[3], "gun", Transform::from_rotation(Quat::from_rotation_z(1.0)));
        }
        stage.assert_one_entity_each(&all);
        stage.shoot_tinted(grouped(36));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn changed_parts_are_drawn_on_webgpu() {
    let device = device(WgpuSettingsPriority::WebGPU, default());
    compare("parts.houses.webgpu", device.clone(), |it| {
        play_houses(it, true, grouped)
    });
    compare("parts.knights.webgpu", device, |it| {
        play_knights(it, grouped)
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn changed_parts_are_drawn_on_a_driver_that_bevy_distrusts() {
    compare_with(
        "parts.houses.distrusted",
        Device::adapter(),
        distrust,
        |it| play_houses(it, true, fallen_back),
    );
    compare_with(
        "parts.knights.distrusted",
        Device::adapter(),
        distrust,
        |it| play_knights(it, fallen_back),
    );
}
