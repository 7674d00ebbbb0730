//! What entities must have in common to be drawn together.

use core::any::TypeId;

use bevy_asset::AssetId;
use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, NoFrustumCulling, RenderLayers, VisibilityRange},
};
use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_prefab::{
    Instanced, OptOut,
    internal::{base_of, look_source},
};
use bevy_math::Vec3A;
use bevy_mesh::{Mesh, Mesh3d, skinning::SkinnedMesh};
use bevy_pbr::{Lightmap, MeshMaterial3d, StandardMaterial};
use bevy_transform::components::GlobalTransform;

use crate::{
    fallback::StandIn,
    material::{MaterialId, MaterialType},
    swarms::SwarmPart,
};

/// The mesh, the material, and everything else that Bevy decides per entity before it draws.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct DrawKey {
    pub(crate) mesh: AssetId<Mesh>,
    pub(crate) material: MaterialId,
    pub(crate) range: Option<VisibilityRange>,
    pub(crate) layers: Option<Vec<u64>>,
    /// The bits of an `Aabb` that the user has fixed.
    bounds: Option<[[u32; 3]; 2]>,
    pub(crate) casts_shadows: bool,
    pub(crate) receives_shadows: bool,
    pub(crate) receives_transmitted_shadows: bool,
    pub(crate) culled: bool,
    /// Whether the entities have a skin, morph weights or a lightmap, which are per entity.
    pub(crate) individual: bool,
}

impl DrawKey {
    pub(crate) fn fixed_bounds(&self) -> Option<Aabb> {
        let [center, half_extents] = self
            .bounds?
            .map(|bits| Vec3A::from_array(bits.map(f32::from_bits)));
        Some(Aabb {
            center,
            half_extents,
        })
    }
}

/// The entities that hold the components of a key: the instance, or its prefabs.
#[derive(Clone, Copy)]
pub(crate) struct Holders {
    pub(crate) mesh: Entity,
    pub(crate) material: Entity,
    pub(crate) range: Option<Entity>,
    pub(crate) layers: Option<Entity>,
}

/// Reads keys off entities.
pub(crate) struct KeyReader {
    pub(crate) materials: Vec<MaterialType>,
    pub(crate) mesh: ComponentId,
    pub(crate) range: ComponentId,
    /// The components whose values go into a key.
    pub(crate) valued: Vec<ComponentId>,
    /// The components whose presence goes into a key.
    pub(crate) flags: Vec<ComponentId>,
    individual: Vec<ComponentId>,
    hiding: Vec<ComponentId>,
}

impl KeyReader {
    pub(crate) fn new(world: &mut World) -> Self {
        let materials = MaterialType::all::<MeshMaterial3d<StandardMaterial>>(world);
        let mut ids = |register: fn(&mut World) -> &bevy_ecs::bundle::BundleInfo| {
            register(world).explicit_components().to_vec()
        };
        let mut valued =
            ids(World::register_bundle::<(Mesh3d, VisibilityRange, RenderLayers, Aabb)>);
        let mut individual = ids(World::register_bundle::<(SkinnedMesh, Lightmap)>);
        let mut hiding = ids(World::register_bundle::<OptOut<Mesh3d>>);
        let mut flags = ids(World::register_bundle::<(
            NotShadowCaster,
            NotShadowReceiver,
            TransmittedShadowReceiver,
            NoFrustumCulling,
            NoAutoAabb,
        )>);

        valued.extend(materials.iter().map(|material| material.component));
        individual.extend(morph_weights_id(world));
        hiding.extend(world.resource::<DefaultQueryFilters>().disabling_ids());
        flags.extend(individual.iter().chain(&hiding));
        Self {
            materials,
            mesh: world.register_component::<Mesh3d>(),
            range: world.register_component::<VisibilityRange>(),
            valued,
            flags,
            individual,
            hiding,
        }
    }

    /// The key of an entity, or `None` if it is not ours to draw.
    pub(crate) fn read(&self, world: &World, entity: EntityRef) -> Option<(DrawKey, Holders)> {
        let has_any = |ids: &[ComponentId]| ids.iter().any(|&id| entity.contains_id(id));
        if !entity.contains::<Instanced>()
            || !entity.contains::<GlobalTransform>()
            || has_any(&self.hiding)
        {
            return None;
        }
        let lent = entity
            .get::<StandIn>()
            .map(|stand_in| stand_in.still_lent(self, entity))
            .unwrap_or_default();
        let owns = |id| entity.contains_id(id) && !lent.contains(&id);
        let own_material = self
            .materials
            .iter()
            .find(|material| owns(material.component));
        if owns(self.mesh) && own_material.is_some() {
            return None;
        }

        let base = base_of(world, entity.id());
        let shared = |id| look_source(world, base?, id);
        let holder = |id| {
            if owns(id) {
                Some(entity.id())
            } else {
                shared(id)
            }
        };
        let material = own_material.or_else(|| {
            self.materials
                .iter()
                .find(|material| shared(material.component).is_some())
        })?;
        let own = |id| entity.contains_id(id).then_some(entity.id());
        self.key_from(world, material, holder, own)
    }

    /// The key of a part of a swarm's members, or `None` if it has no 3D mesh.
    pub(crate) fn read_part(&self, world: &World, part: &SwarmPart) -> Option<(DrawKey, Holders)> {
        let holder = |id| part.holder(world, id);
        holder(self.mesh)?;
        let material =
            (self.materials.iter()).find(|material| holder(material.component).is_some())?;
        self.key_from(world, material, holder, holder)
    }

    /// `look` finds the holders of the components that can be shared, and `own` those of the rest.
    fn key_from(
        &self,
        world: &World,
        material: &MaterialType,
        look: impl Fn(ComponentId) -> Option<Entity>,
        own: impl Fn(ComponentId) -> Option<Entity>,
    ) -> Option<(DrawKey, Holders)> {
        let holder = |type_id| own(world.components().get_id(type_id)?);
        let has = |type_id| holder(type_id).is_some();
        let holders = Holders {
            mesh: look(self.mesh)?,
            material: look(material.component)?,
            range: look(self.range),
            layers: holder(TypeId::of::<RenderLayers>()),
        };
        let is_fixed = has(TypeId::of::<NoAutoAabb>());
        let bounds = holder(TypeId::of::<Aabb>())
            .filter(|_| is_fixed)
            .and_then(|holder| world.get::<Aabb>(holder));
        let key = DrawKey {
            mesh: world.get::<Mesh3d>(holders.mesh)?.id(),
            material: material.read(world.get_entity(holders.material).ok()?)?,
            range: holders.range.and_then(|holder| world.get(holder).cloned()),
            layers: (holders.layers)
                .and_then(|holder| Some(world.get::<RenderLayers>(holder)?.bits().to_vec())),
            bounds: bounds.map(|aabb| {
                [aabb.center, aabb.half_extents].map(|vector| vector.to_array().map(f32::to_bits))
            }),
            casts_shadows: !has(TypeId::of::<NotShadowCaster>()),
            receives_shadows: !has(TypeId::of::<NotShadowReceiver>()),
            receives_transmitted_shadows: has(TypeId::of::<TransmittedShadowReceiver>()),
            // As in Bevy, an entity without bounds is never culled.
            culled: !has(TypeId::of::<NoFrustumCulling>()) && (bounds.is_some() || !is_fixed),
            individual: self.individual.iter().any(|&id| own(id).is_some()),
        };
        Some((key, holders))
    }
}

/// Found by name, because the type exists only with Bevy's `morph` feature.
fn morph_weights_id(world: &mut World) -> Option<ComponentId> {
    let registry = world.resource::<AppTypeRegistry>().clone();
    let registry = registry.read();
    let weights = registry.get_with_type_path("bevy_mesh::morph::MeshMorphWeights")?;
    Some(
        weights
            .data::<ReflectComponent>()?
            .register_component(world),
    )
}
