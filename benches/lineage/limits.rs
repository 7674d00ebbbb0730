//! Propagation and extraction, beside the least that a machine must do for either.

use std::{hint::black_box, time::Duration};

use bevy::{
    app::AppLabel, prelude::*, render::RenderApp, transform::systems::StaticTransformOptimizations,
};
use bevy_lineage::instancing::InstancingStats;
use scenes::{Build, traffic::TrafficPlugin};

use crate::{
    comparison::{Comparisons, Contestant, time},
    propagation::driving,
    setup::settled_in_step,
};

const CARS: usize = 40_000;
const PARTS: usize = 5;
const UPLOAD: usize = CARS * PARTS * 64;

/// The cars and their parts as plain arrays, on one thread and without change detection.
struct Flat {
    locals: Vec<Transform>,
    globals: Vec<GlobalTransform>,
}

impl Contestant for Flat {
    fn run(&mut self) -> Duration {
        self.locals
            .iter_mut()
            .for_each(|local| local.rotate_y(0.01));
        let (cars, parts) = self.globals.split_at_mut(CARS);
        time(|| {
            let road = black_box(GlobalTransform::IDENTITY);
            cars.iter_mut()
                .zip(&self.locals)
                .for_each(|(car, &local)| *car = road.mul_transform(local));
            for (parts, locals) in parts.chunks_mut(CARS).zip(self.locals[CARS..].chunks(CARS)) {
                for ((part, &local), car) in parts.iter_mut().zip(locals).zip(&*cars) {
                    *part = car.mul_transform(local);
                }
            }
        })
    }

    fn check(&mut self) {
        assert_eq!(
            self.globals[CARS * 2 + 1],
            GlobalTransform::from(self.locals[1]) * self.locals[CARS * 2 + 1]
        );
    }
}

/// Times all of the render world's extraction, Bevy's share too.
struct Extraction(App);

impl Contestant for Extraction {
    fn run(&mut self) -> Duration {
        let apps = self.0.sub_apps_mut();
        apps.main.run_default_schedule();
        let render = apps.sub_apps.get_mut(&RenderApp.intern()).unwrap();
        let taken = time(|| render.extract(apps.main.world_mut()));
        render.update();
        apps.main.world_mut().clear_trackers();
        taken
    }

    fn check(&mut self) {
        // A few instances also move to other cells.
        let uploaded = self.0.world().resource::<InstancingStats>().uploaded_bytes;
        assert!((UPLOAD..UPLOAD + UPLOAD / 20).contains(&uploaded));
    }
}

struct Copying([Vec<u8>; 2]);

impl Contestant for Copying {
    fn run(&mut self) -> Duration {
        let [from, to] = &mut self.0;
        time(|| to.copy_from_slice(black_box(from)))
    }

    fn check(&mut self) {
        assert!(self.0[0] == self.0[1]);
    }
}

pub fn all(comparisons: &mut Comparisons) {
    let rows = CARS * (PARTS + 1);
    comparisons.compare(
        "limit: propagate Traffic, all cars moving",
        &[
            ("bevy_lineage", &|| {
                driving(
                    Build::Prefabs,
                    StaticTransformOptimizations::Enabled,
                    Some(1),
                    1.0,
                )
            }),
            ("flat arrays on one thread", &|| {
                let locals = (0..rows)
                    .map(|row| Transform::from_xyz(row as f32, 1.0, 0.0))
                    .collect();
                Box::new(Flat {
                    locals,
                    globals: vec![GlobalTransform::IDENTITY; rows],
                })
            }),
        ],
    );
    comparisons.compare(
        "limit: extract Traffic",
        &[
            ("bevy_lineage", &|| {
                Box::new(Extraction(settled_in_step(
                    Build::Prefabs,
                    TrafficPlugin {
                        build: Build::Prefabs,
                        scale: 1.0,
                    },
                )))
            }),
            ("memcpy of its 12.8 MB", &|| {
                Box::new(Copying([vec![1; UPLOAD], vec![2; UPLOAD]]))
            }),
        ],
    );
}
