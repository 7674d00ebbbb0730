//! An instance that cannot be drawn by instancing is lent its mesh and material, and Bevy draws it.

use bevy_asset::{AssetId, Handle};
use bevy_camera::visibility::VisibilityRange;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::looks::copy_component;
use bevy_mesh::{Mesh, Mesh3d};
use smallvec::SmallVec;

use super::{Resolver, Space};
use crate::compat::material::MaterialId;

/// The components that an instance has only for Bevy to draw it. One whose value has changed since
/// is the user's.
#[derive(Component, Clone)]
pub struct Loan {
    pub(super) mesh: Option<AssetId<Mesh>>,
    pub material: Option<MaterialId>,
    pub(super) range: Option<VisibilityRange>,
}

/// Components to lend, each with its holder.
type Wanted = [Option<(ComponentId, Entity)>; 3];

impl Loan {
    pub(super) fn still_lent(
        &self,
        resolver: &Resolver,
        entity: EntityRef,
    ) -> SmallVec<[ComponentId; 3]> {
        let mut lent = SmallVec::new();
        if self.mesh.is_some() && entity.get::<Mesh3d>().map(|own| own.id()) == self.mesh {
            lent.push(resolver.mesh(Space::Solid));
        }
        let mut types = resolver.surfaces[Space::Solid as usize].materials.iter();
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
        let is_mesh = world.component_id::<Mesh3d>() == Some(id);
        let is_range = world.component_id::<VisibilityRange>() == Some(id);
        (is_mesh && world.get::<Mesh3d>(entity).map(|own| own.id()) == loan.mesh)
            || (is_range && world.get(entity) == loan.range.as_ref())
            || (loan.material).is_some_and(|lent| lent.component == id && lent.is_on(world, entity))
    }

    /// What an instance shows and does not own.
    fn due_to(world: &World, resolver: &Resolver, entity: Entity) -> Option<(Self, Wanted)> {
        let subject = resolver.instance(world, entity)?;
        let surface = resolver.surface(&subject, Space::Solid)?;
        let [mesh, material, range] = [
            Some(surface.mesh_holder),
            Some(surface.material_holder),
            subject.shared(resolver.range),
        ]
        .map(|holder| holder?.entity().filter(|&holder| holder != entity));
        let loan = Self {
            mesh: mesh.and_then(|holder| Some(world.get::<Mesh3d>(holder)?.id())),
            material: material.and(Some(surface.material)),
            range: range.and_then(|holder| world.get(holder).cloned()),
        };
        let wanted = [
            Some(resolver.mesh(Space::Solid)).zip(mesh),
            Some(surface.material.component).zip(material),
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
        borrower.insert(loan);
        if !surplus.is_empty() {
            borrower.remove_by_ids(&surplus);
        }
        for (id, holder) in wanted.into_iter().flatten() {
            if right.contains(&id) {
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
        let mut ids = if keep {
            SmallVec::new()
        } else {
            loan.still_lent(resolver, world.entity(entity))
        };
        ids.push(world.register_component::<Self>());
        world.entity_mut(entity).remove_by_ids(&ids);
    }
}
