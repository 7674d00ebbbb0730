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

use core::any::TypeId;

use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, NoFrustumCulling, RenderLayers, VisibilityRange},
};
use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_prefab::{
    Instanced, IsA,
    internal::{
        Blend, Carrier, author_of, base_of, is_folded,
        looks::{copy_component, look_source, opt_out_of},
        marked_base,
        overriding::insert_values,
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
    offsets::PartOffsets,
    overrides::{Override, Overrides},
    pose::{HandedBends, Playback},
    style::Styling,
};
use sharing::RendererTypes;

pub use auto_lod::AutoLod;
pub(crate) use folding::{is_common, is_overridable};
pub use loan::Opened;
pub use loan::{Asked, Loan};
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
    /// With its overrides, of which a later one wins.
    Part(Entity, &'w [Override]),
}

/// What has the value of a component.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    Entity(Entity),
    Override(Override),
}

impl Holder {
    pub fn get<'a, T: Component>(&'a self, world: &'a World) -> Option<&'a T> {
        match self {
            Self::Entity(entity) => world.get(*entity),
            Self::Override(entry) => entry.get(),
        }
    }

    pub fn entity(&self) -> Option<Entity> {
        match *self {
            Self::Entity(entity) => Some(entity),
            Self::Override(_) => None,
        }
    }

    /// Gives an entity a copy of the component `id` that it holds.
    pub fn copy_to(&self, world: &mut World, id: ComponentId, target: Entity) {
        match self {
            Self::Entity(entity) => copy_component(world, id, *entity, target),
            Self::Override(entry) => {
                let value = entry.value().reflect_clone().map(|it| (id, it));
                insert_values(world, target, Vec::from_iter(value));
            }
        }
    }
}

impl<'w> Subject<'w> {
    /// A prefab or a part of one, as an instance would have it. `None` if that would be disabled.
    pub fn part(world: &'w World, node: Entity) -> Option<Self> {
        Self::any_part(world, node).if_enabled()
    }

    pub fn any_part(world: &'w World, node: Entity) -> Self {
        let kind = Kind::Part(node, &[]);
        Self { world, kind }
    }

    /// The same part in one instance.
    pub fn with(mut self, overrides: &'w [Override]) -> Self {
        if let Kind::Part(_, own) = &mut self.kind {
            *own = overrides;
        }
        self
    }

    /// Whether it has a mesh or a sprite.
    pub(crate) fn may_show(&self, resolver: &Resolver) -> bool {
        let ids = [
            resolver.mesh(Space::Solid),
            resolver.mesh(Space::Flat),
            resolver.sprite,
        ];
        ids.into_iter().any(|id| self.shared(id).is_some())
    }

    /// Whether it is a part that nests a `Folded` prefab, or is such a prefab.
    pub(crate) fn is_folded(&self) -> bool {
        matches!(self.kind, Kind::Part(node, _) if is_folded(self.world, node))
    }

    fn overriding(&self, type_id: impl FnOnce() -> Option<TypeId>) -> Option<&'w Override> {
        let Kind::Part(_, own @ [_, ..]) = self.kind else {
            return None;
        };
        let type_id = type_id()?;
        own.iter().rfind(|it| it.value_type() == type_id)
    }

    fn overriding_id(&self, id: ComponentId) -> Option<&'w Override> {
        self.overriding(|| self.world.components().get_info(id)?.type_id())
    }

    fn if_enabled(self) -> Option<Self> {
        let mut disabling = self.world.resource::<DefaultQueryFilters>().disabling_ids();
        (!disabling.any(|id| self.own(id).is_some())).then_some(self)
    }

    /// The entity with a component that is never shared, and is no override.
    pub fn own(&self, id: ComponentId) -> Option<Entity> {
        match &self.kind {
            Kind::Instance { entity, lent, .. } => {
                (entity.contains_id(id) && !lent.contains(&id)).then(|| entity.id())
            }
            &Kind::Part(node, _) => author_of(self.world, node, id),
        }
    }

    /// The value of a component that is never shared.
    pub fn get<T: Component>(&self) -> Option<&'w T> {
        match self.overriding(|| Some(TypeId::of::<T>())) {
            Some(entry) => entry.get(),
            None => self.world.get(self.own(self.world.component_id::<T>()?)?),
        }
    }

    /// The styling that it has itself, and not from above.
    pub fn styling(&self) -> Styling {
        Styling {
            tint: self.get().copied(),
            data: self.get().copied(),
            glow: self.get().copied(),
        }
    }

    pub fn layers(&self) -> &'w RenderLayers {
        self.get().unwrap_or_default()
    }

    /// The holder of a component that `Instanced` shares.
    pub fn shared(&self, id: ComponentId) -> Option<Holder> {
        match self.overriding_id(id) {
            Some(entry) => Some(Holder::Override(entry.clone())),
            None => self.sharer(id).map(Holder::Entity),
        }
    }

    /// The value of such a component, whose id is `id`.
    pub fn get_shared<T: Component>(&self, id: ComponentId) -> Option<&'w T> {
        match self.overriding_id(id) {
            Some(entry) => entry.get(),
            None => self.world.get(self.sharer(id)?),
        }
    }

    fn sharer(&self, id: ComponentId) -> Option<Entity> {
        let holder = match self.kind {
            Kind::Instance { .. } if self.is_override(id) => return self.own(id),
            Kind::Instance { base, .. } => look_source(self.world, base?, id)?,
            Kind::Part(node, _) => author_of(self.world, node, id)?,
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
#[derive(Clone)]
pub struct Surface {
    pub mesh_holder: Holder,
    pub material_holder: Holder,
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
    pub asked: ComponentId,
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
    pub styling: [ComponentId; 6],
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
            PartOffsets,
            HandedBends,
            Asked,
        )>(world);
        let styling = Styling::ids(world);
        flags.extend(individual.iter().chain(&styling));
        Self {
            surfaces: [flat, solid],
            sprite: world.register_component::<Sprite>(),
            range: world.register_component::<VisibilityRange>(),
            playback: world.register_component::<Playback>(),
            asked: world.register_component::<Asked>(),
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
        subject.get_shared(self.range)
    }

    /// The holder of the sprite that is ours to draw. Bevy draws one that an entity owns.
    pub fn sprite(&self, subject: &Subject) -> Option<Holder> {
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
        let overriding = match subject.kind {
            Kind::Part(_, all) => {
                (all.iter().rev()).find_map(|entry| materials.iter().find(|it| it.is_of(entry)))
            }
            Kind::Instance { .. } => None,
        };
        let (material_holder, material) = (own.or(overriding).into_iter().chain(materials))
            .find_map(|kind| {
                let holder = subject.shared(kind.component)?;
                let material = match &holder {
                    Holder::Entity(entity) => kind.read(subject.world.get_entity(*entity).ok()?)?,
                    Holder::Override(entry) => kind.read_value(entry.value())?,
                };
                Some((holder, material))
            })?;
        Some(Surface {
            mesh_holder,
            material_holder,
            material,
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
