//! The town as plain entities. Each model is one mesh for each of its colours, which suits Bevy best.

use std::collections::HashMap;

use bevy::{app::AnimationSystems, mesh::VertexAttributeValues, prelude::*};

use super::{
    Cursor, REGION,
    art::Kind,
    folk::{self, Gear, LOOKS, TUNICS},
    land::Plan,
    life::{self, Errand, SIGHT},
};
use crate::{Build, knight::Knight, shape::hex, skip_cpu_culling};

#[derive(Component)]
struct Limbs {
    head: Entity,
    load: Entity,
}

pub(super) fn install(app: &mut App, radius: f32, build: Build) {
    app.add_systems(Startup, move |world: &mut World| {
        spawn(world, radius, build)
    })
    .add_systems(Update, life::walk.pipe(carry))
    .add_systems(
        PostUpdate,
        look_at_cursor
            .after(AnimationSystems)
            .before(TransformSystems::Propagate),
    );
}

fn merged(meshes: impl IntoIterator<Item = Mesh>) -> Mesh {
    let merge = |mut all: Mesh, next| {
        all.merge(&next)
            .map(|()| all)
            .expect("all have the same attributes")
    };
    meshes
        .into_iter()
        .reduce(merge)
        .expect("a model has a mesh")
}

fn model(kind: Kind, dye: u32) -> Mesh {
    merged(kind.pieces().into_iter().map(|mut piece| {
        let colors = piece
            .mesh
            .attribute_mut(Mesh::ATTRIBUTE_COLOR)
            .filter(|_| piece.is_dyed);
        if let Some(VertexAttributeValues::Float32x4(colors)) = colors {
            colors
                .iter_mut()
                .for_each(|it| *it = (Vec4::from(*it) * hex(dye).to_linear().to_vec4()).into());
        }
        piece.mesh
    }))
}

fn visibility(is_shown: bool) -> Visibility {
    if is_shown {
        Visibility::Inherited
    } else {
        Visibility::Hidden
    }
}

fn spawn(world: &mut World, radius: f32, build: Build) {
    let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(StandardMaterial {
        perceptual_roughness: 0.9,
        reflectance: 0.1,
        ..default()
    }));
    let (knight, gear) = (
        Knight::new(world),
        Gear::ALL.map(|it| Mesh3d(world.add_asset(it.mesh()))),
    );
    let bodies = LOOKS.map(|looks| {
        TUNICS.map(|tunic| {
            let body = merged([folk::body(looks), folk::tunic(hex(tunic))])
                .with_generated_skinned_mesh_bounds();
            Mesh3d(world.add_asset(body.expect("the mesh has joints and weights")))
        })
    });
    let (graph, walk) = AnimationGraph::from_clip(knight.walk.clone());
    let (graph, mut models) = (AnimationGraphHandle(world.add_asset(graph)), HashMap::new());

    let mut cameras = world.query_filtered::<&Transform, With<Camera>>();
    let eye = cameras
        .single(world)
        .expect("the scene has a camera")
        .translation
        .xz();
    let reach = (radius / REGION) as i32 + 1;
    let cells = (-reach..=reach).flat_map(|x| (-reach..=reach).map(move |y| IVec2::new(x, y)));
    let is_near = |cell: &IVec2| {
        eye.distance(eye.clamp(cell.as_vec2() * REGION, (cell + 1).as_vec2() * REGION)) <= radius
    };
    let mut roots = Vec::new();
    for plan in cells.filter(is_near).map(Plan::of) {
        for thing in plan.things {
            let mesh = (models.entry((thing.kind as usize, thing.dye)))
                .or_insert_with(|| Mesh3d(world.add_asset(model(thing.kind, thing.dye))));
            roots.push(world.spawn((mesh.clone(), paint.clone(), thing.place)).id());
        }
        for person in plan.people {
            let (errand, mut player) = (person.errand, AnimationPlayer::default());
            player
                .play(walk)
                .repeat()
                .set_seek_time((errand.progress * 7.0).fract());
            let root = world
                .spawn((
                    errand,
                    errand.place(),
                    Visibility::default(),
                    player,
                    graph.clone(),
                ))
                .id();
            let skeleton = knight.build_skeleton(world, root);
            world.spawn((
                bodies[person.looks][person.tunic].clone(),
                skeleton.skin(),
                paint.clone(),
                ChildOf(root),
            ));
            let mut give = |it: Gear, is_shown| {
                world
                    .spawn((
                        gear[it as usize].clone(),
                        paint.clone(),
                        visibility(is_shown),
                        ChildOf(skeleton.joint(it.joint())),
                    ))
                    .id()
            };
            person.gear.into_iter().for_each(|it| _ = give(it, true));
            let limbs = Limbs {
                head: skeleton.joint("head"),
                load: give(errand.load, errand.carries()),
            };
            roots.push(world.entity_mut(root).insert(limbs).id());
        }
    }
    if build == Build::StockGpuCulled {
        roots.into_iter().for_each(|it| skip_cpu_culling(world, it));
    }
}

fn carry(
    In(arrived): In<Vec<(Entity, Errand)>>,
    villagers: Query<&Limbs>,
    mut loads: Query<&mut Visibility>,
) {
    for (villager, errand) in arrived {
        if let Ok(mut load) = villagers
            .get(villager)
            .and_then(|it| loads.get_mut(it.load))
        {
            *load = visibility(errand.carries());
        }
    }
}

fn look_at_cursor(
    cursor: Res<Cursor>,
    villagers: Query<(&Transform, &Limbs)>,
    mut joints: Query<&mut Transform, Without<Limbs>>,
) -> Result {
    for (place, limbs) in villagers
        .iter()
        .filter(|it| it.0.translation.distance(cursor.0) < SIGHT)
    {
        joints
            .get_mut(limbs.head)?
            .rotate_local(life::glance(place, cursor.0));
    }
    Ok(())
}
