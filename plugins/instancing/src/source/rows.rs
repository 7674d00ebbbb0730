//! The columns of the entities or swarm members that are drawn alike.

use core::ops::Range;

use bevy_camera::visibility::InheritedVisibility;
use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::TableRef;
use bevy_lineage_prefab::internal::SwarmId;
use bevy_math::{Affine3A, Vec2};
use bevy_mesh::MeshTag;
use bevy_sprite::Anchor;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{AtlasIndex, SpriteTint, look::Subject, model::Leaf};

/// A component of some rows.
#[derive(Clone, Copy)]
pub(crate) enum Column<'w, T> {
    Same(T),
    Each(&'w [T]),
}

impl<'w, T: Component + Copy> Column<'w, T> {
    fn of(table: TableRef<'w>, rows: &Range<usize>) -> Option<Self> {
        Some(Self::Each(&table.column()?[rows.clone()]))
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> T {
        match self {
            Self::Same(value) => *value,
            Self::Each(values) => values[row],
        }
    }

    fn cut(self, rows: &Range<usize>) -> Self {
        match self {
            Self::Same(_) => self,
            Self::Each(values) => Self::Each(&values[rows.clone()]),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Places<'w> {
    Entities(&'w [GlobalTransform]),
    /// One folded part of each entity, at this offset.
    Carried(&'w [GlobalTransform], Affine3A),
    /// With the offset of one part, unless that is none.
    Members(&'w [Transform], Option<Affine3A>),
}

/// Where a part of a swarm's member is.
#[inline]
pub(crate) fn place_of_member(member: &Transform, offset: &Option<Affine3A>) -> Affine3A {
    let root = member.compute_affine();
    offset.as_ref().map_or(root, |offset| root * *offset)
}

/// Some entities of one table, or some members of one swarm.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'w> {
    pub(crate) places: Places<'w>,
    pub(crate) visibilities: Column<'w, InheritedVisibility>,
    pub(crate) anchors: Column<'w, Anchor>,
    pub(crate) tints: Column<'w, SpriteTint>,
    pub(crate) indices: Option<Column<'w, AtlasIndex>>,
    tags: Option<&'w [MeshTag]>,
    /// The tag of rows that have none of their own.
    tag: u32,
}

impl<'w> Rows<'w> {
    pub(crate) fn of_table(table: TableRef<'w>, rows: &Range<usize>) -> Option<Self> {
        Some(Self {
            places: Places::Entities(&table.column()?[rows.clone()]),
            visibilities: Column::of(table, rows)
                .unwrap_or(Column::Same(InheritedVisibility::VISIBLE)),
            anchors: Column::of(table, rows).unwrap_or(Column::Same(Anchor(Vec2::ZERO))),
            tints: Column::of(table, rows).unwrap_or(Column::Same(SpriteTint::default())),
            indices: Column::of(table, rows),
            tags: table.column().map(|tags| &tags[rows.clone()]),
            tag: 0,
        })
    }

    pub(crate) fn of_swarm(world: &'w World, swarm: SwarmId) -> Option<Self> {
        let own = world.get(swarm.entity).copied();
        Some(Self {
            places: Places::Members(swarm.read(world)?.transforms, None),
            visibilities: Column::Same(own.unwrap_or(InheritedVisibility::VISIBLE)),
            anchors: Column::Same(Anchor::default()),
            tints: Column::Same(SpriteTint::default()),
            indices: None,
            tags: None,
            tag: 0,
        })
    }

    /// One part of each of these roots.
    pub(crate) fn of_leaf(mut self, subject: &Subject, leaf: &Leaf, offset: Affine3A) -> Self {
        self.places = match self.places {
            Places::Entities(all) | Places::Carried(all, _) => {
                if leaf.is_always_shown {
                    self.visibilities = Column::Same(InheritedVisibility::VISIBLE);
                }
                Places::Carried(all, offset)
            }
            Places::Members(all, _) => {
                Places::Members(all, (offset != Affine3A::IDENTITY).then_some(offset))
            }
        };
        self.anchors = Column::Same(subject.get().copied().unwrap_or_default());
        self.tints = Column::Same(subject.get().copied().unwrap_or_default());
        self.indices = subject.get().copied().map(Column::Same);
        if let Some(tag) = leaf.tag {
            (self.tags, self.tag) = (None, tag);
        }
        self
    }

    #[inline]
    pub(crate) fn is_visible(&self, row: usize) -> bool {
        self.visibilities.get(row).get()
    }

    #[inline]
    pub(crate) fn tag(&self, row: usize) -> u32 {
        self.tags.map_or(self.tag, |tags| tags[row].0)
    }

    pub(crate) fn len(&self) -> usize {
        match self.places {
            Places::Entities(all) | Places::Carried(all, _) => all.len(),
            Places::Members(all, _) => all.len(),
        }
    }

    #[inline]
    pub(crate) fn place(&self, row: usize) -> Affine3A {
        match &self.places {
            Places::Entities(all) => all[row].affine(),
            Places::Carried(all, offset) => all[row].affine() * *offset,
            Places::Members(all, offset) => place_of_member(&all[row], offset),
        }
    }

    pub(crate) fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(size).map(move |start| {
            let rows = start..self.len().min(start + size);
            Self {
                places: match self.places {
                    Places::Entities(all) => Places::Entities(&all[rows.clone()]),
                    Places::Carried(all, offset) => Places::Carried(&all[rows.clone()], offset),
                    Places::Members(all, offset) => Places::Members(&all[rows.clone()], offset),
                },
                visibilities: self.visibilities.cut(&rows),
                anchors: self.anchors.cut(&rows),
                tints: self.tints.cut(&rows),
                indices: self.indices.map(|indices| indices.cut(&rows)),
                tags: self.tags.map(|tags| &tags[rows.clone()]),
                tag: self.tag,
            }
        })
    }
}
