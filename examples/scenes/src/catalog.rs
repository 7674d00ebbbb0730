//! Models that nest other models, and the two ways to put them into a world.

use bevy::{camera::visibility::NoCpuCulling, ecs::bundle::NoBundleEffect, prelude::*};
use bevy_lineage::prelude::*;

use crate::Build;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ModelId(usize);

/// A model placed in another.
pub(crate) type Part = (Transform, ModelId);

struct Model {
    name: &'static str,
    look: Option<(Mesh3d, MeshMaterial3d<StandardMaterial>)>,
    /// Adds the components of the game.
    extras: Option<fn(&mut EntityWorldMut)>,
    parts: Vec<Part>,
    prefab: Option<Entity>,
}

/// What a catalog knows, without its world.
#[derive(Default)]
pub(crate) struct Models(Vec<Model>);

/// Builds models in a world. In a world without mesh assets they are bare transforms.
pub(crate) struct Catalog<'w> {
    pub(crate) world: &'w mut World,
    pub(crate) build: Build,
    draws: bool,
    /// Whether instances are queued, and spawned under the frame budget.
    pub(crate) streams: bool,
    /// Whether prefabs get `AutoLod`.
    pub(crate) simplifies: bool,
    models: Vec<Model>,
}

impl<'w> Catalog<'w> {
    pub(crate) fn new(world: &'w mut World, build: Build) -> Self {
        let draws = world.contains_resource::<Assets<StandardMaterial>>();
        Self {
            world,
            build,
            draws,
            streams: false,
            simplifies: false,
            models: Vec::new(),
        }
    }

    /// Takes up the models of an earlier catalog.
    pub(crate) fn resume(world: &'w mut World, build: Build, models: Models) -> Self {
        Self {
            models: models.0,
            ..Self::new(world, build)
        }
    }

    pub(crate) fn into_models(self) -> Models {
        Models(self.models)
    }

    pub(crate) fn draws(&self) -> bool {
        self.draws
    }

    /// Adds an asset, if the world draws.
    pub(crate) fn asset<A: Asset + From<T>, T>(&mut self, asset: T) -> Handle<A> {
        let assets = self.world.get_resource_mut::<Assets<A>>();
        assets.map_or_else(Handle::default, |mut assets| assets.add(asset))
    }

    /// A matt material.
    pub(crate) fn paint(&mut self, color: Color) -> Handle<StandardMaterial> {
        self.asset(StandardMaterial {
            base_color: color,
            perceptual_roughness: 0.85,
            ..default()
        })
    }

    /// A model that is one mesh.
    pub(crate) fn solid(
        &mut self,
        name: &'static str,
        mesh: &Handle<Mesh>,
        material: &Handle<StandardMaterial>,
    ) -> ModelId {
        let id = self.group(name, []);
        self.models[id.0].look = self
            .draws
            .then(|| (Mesh3d(mesh.clone()), MeshMaterial3d(material.clone())));
        id
    }

    /// A model that is made of others.
    pub(crate) fn group(
        &mut self,
        name: &'static str,
        parts: impl IntoIterator<Item = Part>,
    ) -> ModelId {
        self.models.push(Model {
            name,
            look: None,
            extras: None,
            parts: parts.into_iter().collect(),
            prefab: None,
        });
        ModelId(self.models.len() - 1)
    }

    pub(crate) fn set_extras(&mut self, model: ModelId, extras: fn(&mut EntityWorldMut)) {
        self.models[model.0].extras = Some(extras);
    }

    /// The number of meshes in a model.
    pub(crate) fn solids_in(&self, model: ModelId) -> usize {
        let parts = &self.models[model.0].parts;
        parts
            .iter()
            .map(|&(_, part)| self.solids_in(part))
            .sum::<usize>()
            .max(1)
    }

    /// Spawns an entity to put models under.
    pub(crate) fn spawn_parent(&mut self, name: &'static str, grouped: bool) -> Entity {
        let mut parent = self.world.spawn((Name::new(name), Transform::default()));
        if self.draws {
            parent.insert(Visibility::default());
        }
        if grouped && self.build.has_prefabs() {
            parent.insert(GroupedChildren);
        }
        parent.id()
    }

    /// Spawns a model once for each bundle, which must have a `Transform`.
    pub(crate) fn spawn<B: Bundle<Effect: NoBundleEffect>>(
        &mut self,
        model: ModelId,
        bundles: impl IntoIterator<Item = B>,
    ) {
        if self.build.has_prefabs() {
            let prefab = self.prefab(model);
            match self.streams {
                true => {
                    _ = self
                        .world
                        .commands()
                        .stream_instances(prefab, Vec::from_iter(bundles))
                }
                false => _ = self.world.spawn_instances(prefab, bundles),
            }
        } else {
            bundles
                .into_iter()
                .for_each(|bundle| self.spawn_stock(model, bundle));
        }
    }

    fn prefab(&mut self, id: ModelId) -> Entity {
        if let Some(prefab) = self.models[id.0].prefab {
            return prefab;
        }
        let model = &self.models[id.0];
        let mut prefab = self
            .world
            .spawn((Prefab, Name::new(model.name), Transform::default()));
        if self.draws {
            prefab.insert((Instanced, Visibility::default()));
        }
        if matches!(self.build, Build::Folded | Build::Animated) {
            prefab.insert(Folded);
        }
        if self.simplifies && self.draws {
            prefab.insert(AutoLod::default());
        }
        if let Some(look) = model.look.clone() {
            prefab.insert(look);
        }
        if let Some(extras) = model.extras {
            extras(&mut prefab);
        }
        let prefab = prefab.id();

        for (transform, part) in model.parts.clone() {
            let (base, name) = (self.prefab(part), Name::new(self.models[part.0].name));
            self.world
                .spawn((IsA(base), name, transform, ChildOf(prefab)));
        }
        self.models[id.0].prefab = Some(prefab);
        prefab
    }

    fn spawn_stock(&mut self, id: ModelId, bundle: impl Bundle) {
        let model = &self.models[id.0];
        let visible = Visibility::default();
        let mut entity = match (model.look.clone(), self.build == Build::StockGpuCulled) {
            _ if !self.draws => self.world.spawn(bundle),
            (Some(look), true) => self.world.spawn((bundle, look, NoCpuCulling)),
            (Some(look), false) => self.world.spawn((bundle, look)),
            (None, true) => self.world.spawn((bundle, visible, NoCpuCulling)),
            (None, false) => self.world.spawn((bundle, visible)),
        };
        if let Some(extras) = model.extras {
            extras(&mut entity);
        }
        let parent = entity.id();
        for index in 0..model.parts.len() {
            let (transform, part) = self.models[id.0].parts[index];
            self.spawn_stock(
                part,
                (
                    transform,
                    Name::new(self.models[part.0].name),
                    ChildOf(parent),
                ),
            );
        }
    }
}
