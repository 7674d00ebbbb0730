//! Swarms, against one stock entity for each member.

use bevy::{prelude::*, sprite::Anchor};
use bevy_lineage::prelude::*;

use super::{
    sprites::field,
    stage::{Kind, Stage, grouped, spot},
};

/// A swarm, or the entities that stand for its members.
pub struct Members {
    kind: Kind,
    swarm: Option<Entity>,
    entities: Vec<Entity>,
}

impl Members {
    pub fn new(stage: &mut Stage, kind: Kind) -> Self {
        let swarm = kind.prefab.map(|prefab| {
            stage
                .spawn((Swarm::<u8>::new(prefab), Visibility::default()))
                .id()
        });
        stage.placed.extend(swarm);
        Self {
            kind,
            swarm,
            entities: Vec::new(),
        }
    }

    fn of<'a>(&self, stage: &'a mut Stage) -> Option<Mut<'a, Swarm<u8>>> {
        stage.get_mut(self.swarm?)
    }

    pub fn push(&mut self, stage: &mut Stage, places: impl Iterator<Item = Transform>) {
        match self.of(stage) {
            Some(mut swarm) => swarm.extend(places.map(|place| (place, 0))),
            None => self
                .entities
                .extend(places.map(|place| stage.place(&self.kind, place))),
        }
    }

    pub fn remove(&mut self, stage: &mut Stage, index: usize) {
        match self.of(stage) {
            Some(mut swarm) => _ = swarm.swap_remove(index),
            None => _ = stage.despawn(self.entities.swap_remove(index)),
        }
    }

    pub fn set(&self, stage: &mut Stage, index: usize, component: impl Component + Clone) {
        match self.of(stage) {
            Some(mut swarm) => assert!(swarm.insert(index, component)),
            None => stage.set(self.entities[index], component),
        }
    }

    pub fn shift(&self, stage: &mut Stage, by: Vec3) {
        if let Some(mut swarm) = self.of(stage) {
            swarm
                .iter_mut()
                .for_each(|(place, _)| place.translation += by);
        }
        for &entity in &self.entities {
            stage.get_mut::<Transform>(entity).unwrap().translation += by;
        }
    }

    pub fn set_visibility(&self, stage: &mut Stage, visibility: Visibility) {
        (self.swarm.iter().chain(&self.entities)).for_each(|&entity| stage.set(entity, visibility));
    }
}

/// Plays with a swarm of `count` members of two parts each, and a second that stays.
fn play(stage: &mut Stage, kind: Kind, count: usize, place: fn(usize) -> Transform, step: Vec3) {
    let (mut first, mut second) = (Members::new(stage, kind.clone()), Members::new(stage, kind));
    first.push(stage, (0..count).map(place));
    second.push(stage, (count..count + 6).map(place));
    stage.shoot(grouped((count + 6) * 2));
    first.shift(stage, step);
    stage.shoot_next_frame(grouped((count + 6) * 2));
    (0..5).for_each(|index| first.remove(stage, index));
    first.push(stage, [place(count + 7)].into_iter());
    stage.shoot_next_frame(grouped((count + 2) * 2));
    for visibility in [Visibility::Hidden, Visibility::Inherited] {
        first.set_visibility(stage, visibility);
        stage.shoot_next_frame(grouped((count + 2) * 2));
    }
}

picture_tests! {
    fn a_swarm_of_meshes_with_parts(stage) {
        let kind = stage.snowmen();
        play(stage, kind, 12, spot, Vec3::Y * 0.4);
    }

    fn a_swarm_of_sprites_with_parts(stage) {
        let body = (stage.flatten(), Anchor(Vec2::new(0.1, 0.0)));
        let dot = (Mesh2d(stage.add_asset(Circle::new(6.0))), MeshMaterial2d::<ColorMaterial>(stage.add_asset(Color::WHITE)), Transform::from_xyz(8.0, 0.0, 1.0));
        let hidden = (Sprite::from_color(Color::BLACK, Vec2::splat(50.0)), Visibility::Hidden);
        stage.spawn(Sprite::from_color(Color::srgb(0.2, 0.2, 0.4), Vec2::splat(100.0)));
        let is_swarm = stage.instanced;
        let kind = stage.kind_with(move |entity| {
            entity.insert(body.clone()).with_child(dot.clone());
            if is_swarm {
                entity.with_child(hidden.clone());
            }
        });
        play(stage, kind, 120, field, Vec3::X * 5.0);
    }
}
