//! Where everything stands. Each block has 300 still entities and 16 cars.

use std::{collections::BTreeMap, f32::consts::TAU};

use bevy::prelude::*;
use fastrand::Rng;

use super::{
    Car, buildings,
    cars::{self, LAP},
    street,
};
use crate::{
    Build,
    catalog::{Catalog, ModelId},
    shape::quarter_turns,
};

/// From the middle of one block to that of the next.
pub(super) const PITCH: f32 = 80.0;
/// The height of the pavement.
pub(super) const KERB: f32 = 0.2;
const BLOCKS_ACROSS: f32 = 50.0;
const CARS_PER_BLOCK: usize = 16;
const PROPS_PER_BLOCK: usize = 39;

struct Models {
    ground: ModelId,
    buildings: Vec<ModelId>,
    trees: Vec<ModelId>,
    lamps: Vec<ModelId>,
    props: Vec<ModelId>,
    cars: Vec<ModelId>,
}

/// The places of each model, so that each is spawned in one batch.
struct Plan {
    rng: Rng,
    still: BTreeMap<ModelId, Vec<Transform>>,
    cars: BTreeMap<ModelId, Vec<Car>>,
}

/// Returns a good place for the camera.
pub(super) fn spawn_blocks(catalog: &mut Catalog, scale: f32) -> Transform {
    let models = Models {
        ground: street::ground(catalog),
        buildings: buildings::models(catalog),
        trees: street::trees(catalog),
        lamps: street::lamps(catalog),
        props: street::props(catalog),
        cars: cars::models(catalog),
    };
    let mut plan = Plan {
        rng: Rng::with_seed(7),
        still: BTreeMap::new(),
        cars: BTreeMap::new(),
    };
    let across = ((BLOCKS_ACROSS * scale.sqrt()).round() as i32).max(1);
    let range = -across / 2..across - across / 2;
    for block in range
        .clone()
        .flat_map(|x| range.clone().map(move |z| IVec2::new(x, z)))
    {
        plan.add_block(&models, block);
    }

    let city = catalog.spawn_parent("city", false);
    for (model, places) in plan.still {
        catalog.spawn(
            model,
            places.into_iter().map(|place| (place, ChildOf(city))),
        );
    }
    // Cars move, and their wheels turn.
    if catalog.build == Build::Folded {
        catalog.build = Build::Prefabs;
    }
    let traffic = catalog.spawn_parent("traffic", true);
    for (model, cars) in plan.cars {
        catalog.spawn(
            model,
            cars.into_iter()
                .map(|car| (car, car.place(), ChildOf(traffic))),
        );
    }

    // Above a street on the way in, or at the edge of a small city.
    let back = (range.end as f32 - 0.3).min(6.85) * PITCH;
    Transform::from_xyz(-PITCH / 2.0 - 6.0, 46.0, back)
        .looking_to(Vec3::new(0.3, -0.3, -1.0), Vec3::Y)
}

impl Plan {
    fn put(&mut self, choices: &[ModelId], place: Transform) {
        let model = choices[self.rng.usize(..choices.len())];
        self.still.entry(model).or_default().push(place);
    }

    fn plant(&mut self, trees: &[ModelId], at: Vec3) {
        let place = Transform::from_translation(at)
            .with_rotation(Quat::from_rotation_y(self.rng.f32() * TAU))
            .with_scale(Vec3::splat(0.75 + 0.45 * self.rng.f32()));
        self.put(trees, place);
    }

    fn add_block(&mut self, models: &Models, block: IVec2) {
        let middle = block.as_vec2() * PITCH;
        let center = Vec3::new(middle.x, KERB, middle.y);
        self.put(
            &[models.ground],
            Transform::from_translation(center.with_y(0.0)),
        );

        // The places along each side of the block, facing the street.
        let beside_street = |side: usize, out: f32, along: f32| {
            let turn = quarter_turns(side);
            Transform::from_translation(center + turn * Vec3::new(out, 0.0, along))
                .with_rotation(turn)
        };
        let kind = self.rng.usize(..models.trees.len() / 6) * 6;
        let lamp = [models.lamps[self.rng.usize(..models.lamps.len())]];
        for side in 0..4 {
            for index in 0..10 {
                self.plant(
                    &models.trees[kind..kind + 6],
                    beside_street(side, 30.6, index as f32 * 5.8 - 26.1).translation,
                );
            }
            for along in [-23.2, -5.8, 11.6, 29.0] {
                self.put(&lamp, beside_street(side, 32.4, along));
            }
        }
        for index in 0..PROPS_PER_BLOCK {
            self.put(
                &models.props,
                beside_street(index % 4, 28.2, (index / 4) as f32 * 5.4 - 24.3),
            );
        }
        for index in 0..16 {
            let jitter = Vec3::new(self.rng.f32(), 0.0, self.rng.f32()) * 2.0;
            self.plant(
                &models.trees,
                center + Vec3::new((index % 4) as f32, 0.0, (index / 4) as f32) * 5.0
                    - Vec3::new(8.5, 0.0, 8.5)
                    + jitter,
            );
        }

        if block == IVec2::new(0, 5) || self.rng.u32(..9) == 0 {
            self.add_park(models, center);
        } else {
            self.add_buildings(models, center);
        }

        for index in 0..CARS_PER_BLOCK {
            let distance = (index as f32 + 0.6 * self.rng.f32()) * LAP / CARS_PER_BLOCK as f32;
            let model = models.cars[self.rng.usize(..models.cars.len())];
            self.cars.entry(model).or_default().push(Car {
                block: middle,
                distance,
            });
        }
    }

    /// Eight buildings of five entities around the yard. They rise towards the centre of the city.
    fn add_buildings(&mut self, models: &Models, center: Vec3) {
        let downtown = (-(center.distance(Vec3::new(260.0, 0.0, -120.0)) / 380.0).powi(2)).exp();
        for lot in (0..9).filter(|&lot| lot != 4) {
            let tallest =
                13 + ((models.buildings.len() - 13) as f32 * (downtown * 1.2).min(1.0)) as usize;
            let offset = Vec3::new((lot % 3 - 1) as f32, 0.0, (lot / 3 - 1) as f32) * 18.6;
            let place = Transform::from_translation(center + offset)
                .with_rotation(quarter_turns(self.rng.usize(..4)));
            self.put(&models.buildings[..tallest], place);
        }
    }

    /// Thirteen trees and a prop, which are as many entities as the buildings.
    fn add_park(&mut self, models: &Models, center: Vec3) {
        for index in 0..13 {
            let direction = Quat::from_rotation_y(index as f32 * TAU / 13.0) * Vec3::X;
            let distance = 16.0 + 8.0 * self.rng.f32();
            self.plant(&models.trees, center + direction * distance);
        }
        self.put(
            &models.props,
            Transform::from_translation(center + Vec3::X * 13.0),
        );
    }
}
