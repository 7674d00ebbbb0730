//! The one answer to "what does this entity or part show?", for 2D and 3D.
//!
//! A [`Subject`] is an instance, or a prefab's part that is drawn without an entity of its own. Its
//! mesh, material or sprite is on some other entity, its *holder*. The rule is that of `Shared<T>`:
//! what it owns comes first, then nothing if it has the `OptOut`, then what its prefab has.

mod auto_lod;
mod folding;
mod loan;
pub mod log;
mod overlay;
pub mod saving;
pub mod sharing;

use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, NoFrustumCulling, RenderLayers, VisibilityRange},
};
use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_prefab::{
    Instanced, IsA,
    internal::{
        Blend, Carrier, author_of, base_of,
        looks::{look_source, opt_out_of},
        marked_base,
    },
};
use bevy_lineage_support::internal::TableRef;
use bevy_mesh::{Mesh2d, Mesh3d, skinning::SkinnedMesh};
use bevy_sprite::Sprite;
use bevy_transform::components::GlobalTransform;
use smallvec::SmallVec;

use crate::{
    compat::{
        material::{FLAT_MATERIAL, MaterialId, MaterialType, SOLID_MATERIAL},
        morphs::morph_weights_id,
    },
    overrides::Overrides,
    pose::Playback,
    style::Styling,
};
use sharing::RendererTypes;

pub use auto_lod::AutoLod;
pub use loan::Loan;
pub use overlay::{HandsDown, Layers, Overlaid, Overlay, set_or_remove};

/// Which of Bevy's renderers a mesh is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    Flat,
    Solid,
}

/// Something that may show a mesh or a sprite.
pub struct Subject<'w> {
    pub world: &'w World,
    kind: Kind<'w>,
}

enum Kind<'w> {
    Instance {
        entity: EntityRef<'w>,
        base: Option<Entity>,
        /// What it has only for Bevy to draw it, and so does not own.
        lent: SmallVec<[ComponentId; 3]>,
    },
    Part(Entity),
}

impl<'w> Subject<'w> {
    /// A prefab or a part of one, as an instance would have it. `None` if that would be disabled.
    pub fn part(world: &'w World, node: Entity) -> Option<Self> {
        Self::any_part(world, node).if_enabled()
    }

    pub fn any_part(world: &'w World, node: Entity) -> Self {
        let kind = Kind::Part(node);
        Self { world, kind }
    }

    fn if_enabled(self) -> Option<Self> {
        let mut disabling = self.world.resource::<DefaultQueryFilters>().disabling_ids();
        (!disabling.any(|id| self.own(id).is_some())).then_some(self)
    }

    /// The holder of a component that is never shared.
    pub fn own(&self, id: ComponentId) -> Option<Entity> {
        match &self.kind {
            Kind::Instance { entity, lent, .. } => {
                (entity.contains_id(id) && !lent.contains(&id)).then(|| entity.id())
            }
            &Kind::Part(node) => author_of(self.world, node, id),
        }
    }

    /// The value of a component that is never shared.
    pub fn get<T: Component>(&self) -> Option<&'w T> {
        self.world.get(self.own(self.world.component_id::<T>()?)?)
    }

    /// The tint and the data that it has itself, and not from above.
    pub fn styling(&self) -> Styling {
        Styling {
            tint: self.get().copied(),
            data: self.get().copied(),
        }
    }

    pub fn layers(&self) -> &'w RenderLayers {
        self.get().unwrap_or_default()
    }

    /// The holder of a component that `Instanced` shares.
    pub fn shared(&self, id: ComponentId) -> Option<Entity> {
        let holder = match self.kind {
            Kind::Instance { .. } if self.is_override(id) => return self.own(id),
            Kind::Instance { base, .. } => look_source(self.world, base?, id)?,
            Kind::Part(node) => author_of(self.world, node, id)?,
        };
        let opt_out = opt_out_of(self.world, id).and_then(|opt_out| self.own(opt_out));
        opt_out.is_none().then_some(holder)
    }

    fn is_override(&self, id: ComponentId) -> bool {
        matches!(self.kind, Kind::Instance { .. }) && self.own(id).is_some()
    }
}

/// Whether a prefab's part has a sprite or a 2D mesh.
pub fn has_flat_look(world: &World, part: Entity) -> bool {
    let subject = Subject::any_part(world, part);
    subject.get::<Sprite>().is_some() || subject.get::<Mesh2d>().is_some()
}

/// A mesh with its material, and their holders.
#[derive(Clone, Copy)]
pub struct Surface {
    pub mesh_holder: Entity,
    pub material_holder: Entity,
    pub material: MaterialId,
}

/// The components that make a [`Surface`] in one [`Space`].
struct SurfaceIds {
    mesh: ComponentId,
    materials: Vec<MaterialType>,
}

/// Knows the components that make up a look.
pub struct Resolver {
    /// Indexed by [`Space`].
    surfaces: [SurfaceIds; 2],
    pub sprite: ComponentId,
    pub range: ComponentId,
    pub playback: ComponentId,
    /// The components whose values decide how a 3D mesh is drawn.
    pub valued: Vec<ComponentId>,
    /// The same for a sprite or a 2D mesh.
    pub flat_valued: Vec<ComponentId>,
    /// The components whose presence decides how a 3D mesh is drawn.
    pub flags: Vec<ComponentId>,
    /// The flags that Bevy needs for each entity: skins, morph weights and lightmaps.
    pub individual: Vec<ComponentId>,
    pub morph_weights: Option<ComponentId>,
    /// The flags that [`Styling::ids`] lists.
    pub styling: [ComponentId; 4],
}

pub fn ids_of<B: Bundle>(world: &mut World) -> Vec<ComponentId> {
    world.register_bundle::<B>().explicit_components().to_vec()
}

impl Resolver {
    /// Without `draws_solid` it knows no 3D material, and so finds no 3D surface.
    pub fn new(world: &mut World, draws_solid: bool) -> Self {
        let flat = SurfaceIds {
            mesh: world.register_component::<Mesh2d>(),
            materials: MaterialType::all(world, FLAT_MATERIAL),
        };
        let mut solid = SurfaceIds {
            mesh: world.register_component::<Mesh3d>(),
            materials: MaterialType::all(world, SOLID_MATERIAL),
        };
        solid.materials.retain(|_| draws_solid);
        let mut valued = ids_of::<(Mesh3d, VisibilityRange, RenderLayers, Aabb, Overrides)>(world);
        valued.extend(solid.materials.iter().map(|material| material.component));
        let mut flat_valued = ids_of::<(Mesh2d, RenderLayers, VisibilityRange, IsA, Blend)>(world);
        flat_valued.extend(flat.materials.iter().map(|material| material.component));
        let mut individual = ids_of::<SkinnedMesh>(world);
        individual.extend(RendererTypes::of(world).and_then(|it| it.lightmap));
        let morph_weights = morph_weights_id(world);
        individual.extend(morph_weights);
        let mut flags = ids_of::<(
            NotShadowCaster,
            NotShadowReceiver,
            TransmittedShadowReceiver,
            NoFrustumCulling,
            NoAutoAabb,
            Playback,
        )>(world);
        let styling = Styling::ids(world);
        flags.extend(individual.iter().chain(&styling));
        Self {
            surfaces: [flat, solid],
            sprite: world.register_component::<Sprite>(),
            range: world.register_component::<VisibilityRange>(),
            playback: world.register_component::<Playback>(),
            valued,
            flat_valued,
            flags,
            individual,
            morph_weights,
            styling,
        }
    }

    pub fn mesh(&self, space: Space) -> ComponentId {
        self.surfaces[space as usize].mesh
    }

    /// The materials that an entity owns.
    pub fn own_materials(&self, entity: EntityRef) -> impl Iterator<Item = (MaterialId, Space)> {
        [Space::Flat, Space::Solid]
            .into_iter()
            .flat_map(move |space| {
                let types = self.surfaces[space as usize].materials.iter();
                types.filter_map(move |kind| Some((kind.read(entity)?, space)))
            })
    }

    /// `None` for an entity that is no instance of an `Instanced` prefab, has no place, or is
    /// disabled.
    pub fn instance<'w>(&self, world: &'w World, entity: Entity) -> Option<Subject<'w>> {
        world.get::<GlobalTransform>(entity)?;
        self.any_instance(world, entity)?.if_enabled()
    }

    pub fn any_instance<'w>(&self, world: &'w World, entity: Entity) -> Option<Subject<'w>> {
        let found = world.get_entity(entity).ok()?;
        if !found.contains::<Instanced>() {
            return None;
        }
        let loan = found.get::<Loan>();
        let kind = Kind::Instance {
            entity: found,
            base: base_of(world, entity),
            lent: loan.map_or_else(SmallVec::new, |loan| loan.still_lent(self, found)),
        };
        Some(Subject { world, kind })
    }

    /// The range that something owns or shares.
    pub fn range_of<'w>(&self, subject: &Subject<'w>) -> Option<&'w VisibilityRange> {
        subject.world.get(subject.shared(self.range)?)
    }

    /// The holder of the sprite that is ours to draw. Bevy draws one that an entity owns.
    pub fn sprite(&self, subject: &Subject) -> Option<Entity> {
        if subject.is_override(self.sprite) {
            return None;
        }
        subject.shared(self.sprite)
    }

    /// The mesh that is ours to draw. Bevy draws one that an entity owns with its material.
    pub fn surface(&self, subject: &Subject, space: Space) -> Option<Surface> {
        let SurfaceIds { mesh, materials } = &self.surfaces[space as usize];
        let mesh_holder = subject.shared(*mesh)?;
        // An override may be of another type than the prefab's material.
        let own = (materials.iter()).find(|material| subject.is_override(material.component));
        if own.is_some() && subject.is_override(*mesh) {
            return None;
        }
        own.into_iter().chain(materials).find_map(|material| {
            let material_holder = subject.shared(material.component)?;
            Some(Surface {
                mesh_holder,
                material_holder,
                material: material.read(subject.world.get_entity(material_holder).ok()?)?,
            })
        })
    }

    /// Whether each row of a table has a mesh or a material of its own, but not both.
    pub fn overrides_half(&self, table: TableRef, space: Space) -> bool {
        let SurfaceIds { mesh, materials } = &self.surfaces[space as usize];
        table.has(*mesh) != (materials.iter()).any(|material| table.has(material.component))
    }

    /// Whether no row of a table has a mesh: they are instances of one prefab, which has none, and
    /// carry no parts.
    pub fn is_meshless(&self, world: &World, table: TableRef, space: Space) -> bool {
        let mesh = self.mesh(space);
        !table.has(mesh)
            && table.column::<Carrier>().is_none()
            && marked_base(world, table)
                .is_some_and(|base| look_source(world, base, mesh).is_none())
    }
}
