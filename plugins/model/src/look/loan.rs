//! An instance is lent its mesh and its material if it cannot be drawn by instancing, or if a system
//! asks for them. Bevy draws it then.

use core::any::TypeId;

use bevy_asset::{AssetId, Handle};
use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, NoCpuCulling, VisibilityClass, VisibilityRange},
};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::looks::copy_component;
use bevy_mesh::{Mesh, Mesh2d, Mesh3d};
use smallvec::SmallVec;

use super::{Holder, Resolver, Space};
use crate::compat::material::MaterialId;

/// On an instance whose mesh some system wants to find on it.
#[derive(Component, Clone)]
pub struct Asked;

/// On an entity that is unfolded, or a part that is kept, only because its meshes are asked for.
#[derive(Component, Clone)]
#[component(storage = "SparseSet")]
pub struct Opened;

/// The components that an instance has only on loan. One whose value has changed since is the user's.
#[derive(Component, Clone, PartialEq)]
pub struct Loan {
    pub(super) space: Space,
    pub(super) mesh: Option<AssetId<Mesh>>,
    pub material: Option<MaterialId>,
    pub(super) range: Option<VisibilityRange>,
}

/// Components to lend, each with its holder.
type Wanted = [Option<(ComponentId, Entity)>; 3];

fn mesh_of(entity: EntityRef, space: Space) -> Option<AssetId<Mesh>> {
    match space {
        Space::Flat => entity.get::<Mesh2d>().map(|it| it.id()),
        Space::Solid => entity.get::<Mesh3d>().map(|it| it.id()),
    }
}

fn mesh_type(space: Space) -> TypeId {
    match space {
        Space::Flat => TypeId::of::<Mesh2d>(),
        Space::Solid => TypeId::of::<Mesh3d>(),
    }
}

impl Loan {
    fn has_mesh(&self, entity: EntityRef) -> bool {
        self.mesh.is_some() && mesh_of(entity, self.space) == self.mesh
    }

    pub(crate) fn still_lent(
        &self,
        resolver: &Resolver,
        entity: EntityRef,
    ) -> SmallVec<[ComponentId; 3]> {
        let mut lent = SmallVec::new();
        if self.has_mesh(entity) {
            lent.push(resolver.mesh(self.space));
        }
        let mut types = resolver.surfaces[self.space as usize].materials.iter();
        if let Some(material) = self.material
            && types.any(|kind| kind.read(entity) == Some(material))
        {
            lent.push(material.component);
        }
        if self.range.is_some() && entity.get() == self.range.as_ref() {
            lent.push(resolver.range);
        }
        lent
    }

    /// Whether an entity has a component on loan.
    pub(super) fn has_lent(world: &World, entity: Entity, id: ComponentId) -> bool {
        let Some(loan) = world.get::<Self>(entity) else {
            return false;
        };
        let is_mesh = world.components().get_id(mesh_type(loan.space)) == Some(id);
        let is_range = world.component_id::<VisibilityRange>() == Some(id);
        (is_mesh && loan.has_mesh(world.entity(entity)))
            || (is_range && world.get(entity) == loan.range.as_ref())
            || (loan.material).is_some_and(|lent| lent.component == id && lent.is_on(world, entity))
    }

    /// What an instance shows and does not own. On a server, a mesh may have no material.
    fn due_to(world: &World, resolver: &Resolver, entity: Entity) -> Option<(Self, Wanted)> {
        let subject = resolver.any_instance(world, entity)?;
        let (space, mesh) = ([Space::Solid, Space::Flat].into_iter())
            .find_map(|space| Some((space, subject.shared(resolver.mesh(space))?)))?;
        let surface = resolver.surface(&subject, space);
        let foreign = |holder: Option<Holder>| holder?.entity().filter(|&it| it != entity);
        let material =
            surface.and_then(|it| Some((it.material, foreign(Some(it.material_holder))?)));
        let (mesh, range) = (foreign(Some(mesh)), foreign(subject.shared(resolver.range)));
        let loan = Self {
            space,
            mesh: mesh.and_then(|holder| mesh_of(world.get_entity(holder).ok()?, space)),
            material: material.map(|it| it.0),
            range: range.and_then(|holder| world.get(holder).cloned()),
        };
        let wanted = [
            Some(resolver.mesh(space)).zip(mesh),
            material.map(|(material, holder)| (material.component, holder)),
            Some(resolver.range).zip(range),
        ];
        Some((loan, wanted))
    }

    /// Gives an instance what it lacks for Bevy to draw it, with a `level` of detail for its mesh.
    pub fn lend(
        world: &mut World,
        resolver: &Resolver,
        entity: Entity,
        level: Option<Handle<Mesh>>,
    ) {
        let Some((mut loan, wanted)) = Self::due_to(world, resolver, entity) else {
            return;
        };
        let level = if loan.mesh.is_some() { level } else { None };
        loan.mesh = level.as_ref().map(Handle::id).or(loan.mesh);
        let found = world.entity(entity);
        let right = loan.still_lent(resolver, found);
        let mut surplus = (found.get::<Self>())
            .map(|old| old.still_lent(resolver, found))
            .unwrap_or_default();
        surplus.retain(|id| wanted.iter().flatten().all(|(wanted, _)| wanted != id));

        let mut borrower = world.entity_mut(entity);
        super::set_or_remove(&mut borrower, Some(loan));
        if !surplus.is_empty() {
            borrower.remove_by_ids(&surplus);
        }
        for (id, holder) in wanted.into_iter().flatten() {
            // An observer may have despawned it.
            if right.contains(&id) || !world.entities().contains_spawned(entity) {
                continue;
            }
            if id == resolver.mesh(Space::Solid)
                && let Some(level) = &level
            {
                world.entity_mut(entity).insert(Mesh3d(level.clone()));
            } else {
                copy_component(world, id, holder, entity);
            }
        }
    }

    /// Ends an entity's loan. With `keep`, it owns the components from now on.
    pub fn end(world: &mut World, resolver: &Resolver, entity: Entity, keep: bool) {
        let Some(loan) = world.get::<Self>(entity) else {
            return;
        };
        let (space, mut ids) = (loan.space, loan.still_lent(resolver, world.entity(entity)));
        ids.retain(|_| !keep);
        let loses_mesh = ids.contains(&resolver.mesh(space));
        ids.push(world.register_component::<Self>());
        world.entity_mut(entity).remove_by_ids(&ids);
        if loses_mesh && let Ok(entity) = world.get_entity_mut(entity) {
            leave_bevys_culling(entity, space);
        }
    }
}

/// Takes away what came with a mesh, by which Bevy would go on testing the entity in every frame.
fn leave_bevys_culling(mut entity: EntityWorldMut, space: Space) {
    let Some(mut classes) = entity.get_mut::<VisibilityClass>() else {
        return;
    };
    classes.retain(|it| *it != mesh_type(space));
    if classes.is_empty() {
        if !entity.contains::<NoAutoAabb>() {
            entity.remove::<Aabb>();
        }
        entity.remove::<VisibilityClass>().insert(NoCpuCulling);
    }
}
