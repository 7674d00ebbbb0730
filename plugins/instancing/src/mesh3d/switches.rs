//! From which error each model is shown merged in this frame, and the models as `meshes.wgsl` reads them.
//!
//! A model has four vectors: its leaves and those that it shows from afar, each as a first and a count;
//! the middle of its bounds, with its switch; half their size; and its stretches.

use bevy_math::Vec3A;

use super::catalog::Catalog;
use crate::{model::ModelId, store::shapes::Shapes};

#[derive(Default)]
pub(super) struct Switches {
    /// By model. It is empty if none has merged levels.
    errors: Vec<f32>,
    /// Whether all merged levels can be drawn. Until one can, its model shows its leaves.
    pub(super) are_ready: bool,
}

impl Switches {
    /// Infinite for a model that is never shown merged.
    #[inline]
    pub(super) fn of(&self, model: ModelId) -> f32 {
        *self.errors.get(model as usize).unwrap_or(&f32::INFINITY)
    }

    pub(super) fn list_models(&mut self, shapes: &Shapes, catalog: &Catalog, lists: &mut Vec<u32>) {
        self.errors.clear();
        self.are_ready = true;
        for (index, shape) in shapes.all.iter().enumerate() {
            let (first, near) = (
                shape.leaves.start,
                if shape.is_large {
                    0
                } else {
                    shape.leaves.len() as u32
                },
            );
            if !shape.needs.levels {
                let [never, one] = [f32::MAX, 1.0].map(f32::to_bits);
                lists.extend([
                    first, near, 0, 0, 0, 0, 0, never, 0, 0, 0, 0, one, one, 0, 0,
                ]);
                continue;
            }
            let far = shape
                .far
                .as_ref()
                .filter(|it| it.merged.iter().all(|&it| catalog.is_ready(it)));
            self.are_ready &= far.is_some() == shape.far.is_some();
            if let Some(far) = far {
                self.errors.resize(index, f32::INFINITY);
                self.errors.push(far.error);
            }
            let (leaves, error) = far.map_or((0..0, f32::MAX), |it| (it.leaves.clone(), it.error));
            let [min, max] = [shape.reach.bounds.min, shape.reach.bounds.max].map(|it| it / 2.0);
            let [least, most] = shape.own_stretches();
            lists.extend([first, near, first + leaves.start, leaves.len() as u32]);
            let vectors = [
                (min + max, error),
                (max - min, 0.0),
                (Vec3A::new(least, most, 0.0), 0.0),
            ];
            lists.extend(
                vectors
                    .into_iter()
                    .flat_map(|(it, last)| it.extend(last).to_array().map(f32::to_bits)),
            );
        }
    }
}
