//! Names one part for tools, and reads and changes it through reflection.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::internal::{ancestors, children, despawn_trees};
use bevy_lineage_prefab::{
    Prefab,
    internal::{
        author_of, base_of, origin_of,
        overriding::{insert_values, is_attachment, origin_in_place, release_part, restore_part},
        parts_of,
    },
};
use bevy_reflect::Reflect;
use bevy_transform::components::GlobalTransform;

use super::{
    Attached, Attachment, Override, Overrides,
    attaching::{attach_spot, attached_at},
    editing::{entity_for, insert_looks_at, is_overridable},
    is_folded_in,
    reverting::revert_spot,
};
use crate::{
    facts::Trail,
    finding::{Reader, Spot, has_swarm, locate, parts_base},
};

/// An instance or a prefab, or one of its parts. It names the same part whether that is folded or an
/// entity, and however it is renamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    root: Entity,
    /// For each step down: the prefab part that has first declared it.
    origins: Vec<Entity>,
}

impl Part {
    /// The part that an entity is. An entity that is no part is the root of itself.
    pub fn of(world: &World, mut entity: Entity) -> Self {
        let mut origins = Vec::new();
        while let Some(parent) = ancestors(world, entity).next() {
            let is_in_prefab = [entity, parent]
                .iter()
                .all(|&it| world.get::<Prefab>(it).is_some());
            let origin = is_in_prefab.then(|| origin_of(world, entity));
            let Some(origin) = origin.or_else(|| origin_in_place(world, entity)) else {
                break;
            };
            origins.push(origin);
            entity = parent;
        }
        origins.reverse();
        Self {
            root: entity,
            origins,
        }
    }

    /// The part at a path of `lookup`. A folded attachment counts as the part that holds it.
    pub fn at(world: &World, root: Entity, path: &str) -> Option<Self> {
        let spot = locate(world, root, path)?;
        let origins = &spot.trail.origins;
        Some(
            Self::of(world, spot.entity)
                .below(&origins[..spot.attached_at.unwrap_or(origins.len())]),
        )
    }

    /// The instance or prefab that it is a part of.
    pub fn root(&self) -> Entity {
        self.root
    }

    /// The part above it, unless it is the root.
    pub fn parent(&self) -> Option<Self> {
        let origins = self.origins.split_last()?.1.to_vec();
        Some(Self { origins, ..*self })
    }

    /// Its entity, unless it is folded, is within a prefab that another nests, or has gone.
    pub fn entity(&self, world: &World) -> Option<Entity> {
        let spot = self.spot(world)?;
        match spot.nodes().last() {
            None => Some(spot.entity),
            Some(&node) => (ancestors(world, node).last() == Some(self.root)).then_some(node),
        }
    }

    /// The prefab, or the part of a prefab, that it has its values and its own parts from.
    pub fn prefab(&self, world: &World) -> Option<Entity> {
        let spot = self.spot(world)?;
        (spot.nodes().last().copied()).or_else(|| parts_base(world, spot.entity))
    }

    /// Whether it is still there.
    pub fn exists(&self, world: &World) -> bool {
        self.spot(world).is_some()
    }

    /// Its `Name`, or that of its prefab.
    pub fn name<'w>(&self, world: &'w World) -> Option<&'w Name> {
        (self.entity(world).and_then(|it| world.get(it))).or_else(|| world.get(self.prefab(world)?))
    }

    /// The names from the root down to it, for a person.
    pub fn path(&self, world: &World) -> String {
        let name = |depth| {
            let origins = self.origins[..depth].to_vec();
            Self { origins, ..*self }
                .name(world)
                .map_or("", Name::as_str)
        };
        Vec::from_iter((1..=self.origins.len()).map(name)).join("/")
    }

    /// Its own parts, and then the other children of its entity, which are roots.
    pub fn children(&self, world: &World) -> Vec<Self> {
        let Some(spot) = self.spot(world) else {
            return Vec::new();
        };
        let is_listed = !spot.nodes().is_empty() || world.get::<Prefab>(self.root).is_some();
        let parts = self
            .prefab(world)
            .into_iter()
            .flat_map(|it| parts_of(world, it));
        let carried = parts.filter(|&it| is_listed || is_folded_in(world, spot.entity, it));
        let own = children(world, spot.entity).iter().filter(|_| !is_listed);
        (carried.map(|it| self.below(&[origin_of(world, it)])))
            .chain(own.map(|&it| Self::of(world, it)))
            .collect()
    }

    /// Where it is, in its present pose. A prefab is nowhere.
    pub fn transform(&self, world: &World) -> Option<GlobalTransform> {
        let spot = self
            .spot(world)
            .filter(|it| world.get::<Prefab>(it.entity).is_none())?;
        let below = world.place_below(spot.entity, (spot.nodes(), &spot.trail.origins), None);
        Some((world.global(spot.entity)?.affine() * below).into())
    }

    /// Gives it a reflected component, as `insert_at` does. Returns `false` if it has gone, or the
    /// value is of no component.
    pub fn insert(&self, world: &mut World, value: Box<dyn Reflect>) -> bool {
        let registry = world.get_resource_or_init::<AppTypeRegistry>().clone();
        let reflect = registry
            .read()
            .get_type_data::<ReflectComponent>(value.as_any().type_id())
            .cloned();
        let Some((spot, reflect)) = self.spot(world).zip(reflect) else {
            return false;
        };
        let id = reflect.register_component(world);
        let is_look = is_overridable(world, id) && !spot.nodes().is_empty();
        match is_look {
            true => insert_looks_at(world, self.root, &spot, None, vec![value]).is_some(),
            false => entity_for(world, &spot)
                .map(|it| insert_values(world, it, vec![(id, value)]))
                .is_some(),
        }
    }

    fn below(&self, origins: &[Entity]) -> Self {
        Self {
            origins: [&self.origins, origins].concat(),
            ..*self
        }
    }

    fn spot(&self, world: &World) -> Option<Spot> {
        let (mut entity, mut rest) = (world.get_entity(self.root).ok()?.id(), &self.origins[..]);
        let is_prefab = world.get::<Prefab>(entity).is_some();
        while let Some(&origin) = rest.first().filter(|_| !is_prefab)
            && let Some(&child) = (children(world, entity).iter())
                .find(|&&it| origin_in_place(world, it) == Some(origin))
        {
            (entity, rest) = (child, &rest[1..]);
        }
        let mut nodes = Vec::new();
        for &origin in rest {
            let above = nodes
                .last()
                .copied()
                .or_else(|| parts_base(world, entity))?;
            nodes.push(parts_of(world, above).find(|&it| origin_of(world, it) == origin)?);
        }
        let is_there = nodes
            .first()
            .is_none_or(|&it| is_prefab || is_folded_in(world, entity, it));
        let trail = Arc::new(Trail {
            nodes,
            origins: rest.to_vec(),
            ..Trail::default()
        });
        is_there.then_some(Spot {
            entity,
            trail,
            attached_at: None,
        })
    }
}

/// What the tools of the plugins do with a [`Part`].
pub mod tools {
    use super::*;

    /// The part that some origins lead to from another.
    pub fn part_below(part: &Part, origins: &[Entity]) -> Part {
        part.below(origins)
    }

    /// The same part in the prefab that the root's `IsA` or its swarm names.
    pub fn counterpart(world: &World, part: &Part) -> Option<Part> {
        let base = world
            .get::<bevy_lineage_prefab::IsA>(part.root)
            .map(|it| it.0)
            .or_else(|| parts_base(world, part.root).filter(|_| has_swarm(world, part.root)));
        let root = base.filter(|&it| world.get::<Prefab>(it).is_some())?;
        Some(Part {
            root,
            origins: part.origins.clone(),
        })
        .filter(|it| it.exists(world))
    }

    /// The overrides that hold for a folded part. A later one wins.
    pub fn overrides_of<'w>(world: &'w World, part: &Part) -> Vec<&'w Override> {
        let Some(spot) = part.spot(world) else {
            return Vec::new();
        };
        let has = |type_id: TypeId| {
            let found = world.components().get_id(type_id).zip(spot.nodes().last());
            found.is_some_and(|(id, &node)| author_of(world, node, id).is_some())
        };
        let all = Overrides::reaching(Overrides::of(world, spot.entity), &spot.trail.origins);
        all.filter(|it| it.part().is_some() || it.mesh_for_material().is_none_or(has))
            .collect()
    }

    /// Its entity, which is spawned, or made the prefab's own, if need be.
    pub fn give_entity(world: &mut World, part: &Part) -> Option<Entity> {
        entity_for(world, &part.spot(world)?)
    }

    /// As `revert_at`, for the part or for `every_part` below it.
    pub fn revert(world: &mut World, part: &Part, id: ComponentId, every_part: bool) -> Option<()> {
        revert_spot(
            world,
            part.root,
            &part.spot(world)?,
            every_part.then_some(""),
            id,
        )
    }

    /// As `insert_at` with `"**"`.
    pub fn insert_below(world: &mut World, part: &Part, value: Box<dyn Reflect>) -> Option<()> {
        insert_looks_at(world, part.root, &part.spot(world)?, Some(""), vec![value])
    }

    /// The prefab that is attached to a part, and the one that its own prefab attaches there.
    pub fn attachments(world: &World, part: &Part) -> [Option<Entity>; 2] {
        let Some(spot) = part.spot(world) else {
            return [None; 2];
        };
        let base = spot
            .nodes()
            .last()
            .copied()
            .or_else(|| base_of(world, spot.entity));
        let stated = base.filter(|&it| parts_of(world, it).any(|it| is_attachment(world, it)));
        let trail = |node| {
            Arc::new(Trail {
                nodes: vec![node],
                ..Trail::default()
            })
        };
        let inherited = stated.and_then(|it| {
            attached_at(
                world,
                &Spot {
                    entity: it,
                    trail: trail(it),
                    attached_at: None,
                },
            )
        });
        [attached_at(world, &spot), inherited]
    }

    /// Lets a part have what its prefab attaches there, in place of its own choice.
    pub fn follow_attachment(world: &mut World, part: &Part) -> Option<()> {
        let spot = part.spot(world)?;
        let is_there = |it: &Override| {
            it.part()
                .is_some_and(|it| it.origins() == spot.trail.origins)
        };
        Overrides::retain(world, spot.entity, |it| {
            !(it.get::<Attachment>().is_some() && is_there(it))
        });
        if spot.nodes().is_empty() {
            let mut own = children(world, spot.entity).to_vec();
            own.retain(|&it| {
                world.get::<Attached>(it).is_some() && origin_in_place(world, it).is_none()
            });
            despawn_trees(world, &own);
            let stated = parts_of(world, part.prefab(world)?).find(|&it| is_attachment(world, it));
            if let Some(origin) = stated.map(|it| origin_of(world, it)) {
                restore_part(world, spot.entity, origin);
            }
            release_part(world, spot.entity);
        }
        Some(())
    }

    /// As `attach_at`, or `detach_at`.
    pub fn attach(world: &mut World, part: &Part, prefab: Option<Entity>) -> Option<()> {
        attach_spot(world, part.root, part.spot(world)?, prefab)
    }
}
