//! The columns of the entities or swarm members that are drawn alike.

use core::{
    hash::{Hash, Hasher},
    ops::Range,
};

use bevy_camera::visibility::InheritedVisibility;
use bevy_color::{Alpha, ColorToComponents};
use bevy_ecs::prelude::*;
use bevy_lineage_model::{
    AtlasIndex, Glow, InstanceData, SpriteTint, Tint,
    internal::{FromAbove, Placement, Playback, Styling, Subject, SwarmId, SwarmRef, combine},
};
use bevy_lineage_support::internal::TableRef;
use bevy_math::{Affine3A, Vec2, Vec4};
use bevy_mesh::MeshTag;
use bevy_sprite::Anchor;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::model::Leaf;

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

/// A component that some rows may have.
#[derive(Clone, Copy)]
pub(crate) enum Optional<'w, T> {
    Same(Option<T>),
    Each(&'w [T]),
    /// With the value for the rows that have none.
    Some(&'w [Option<T>], Option<T>),
}

impl<'w, T: Component + Copy> Optional<'w, T> {
    fn of_table(column: Option<&'w [T]>, rows: &Range<usize>) -> Self {
        column.map_or(Self::Same(None), |all| Self::Each(&all[rows.clone()]))
    }

    fn of_swarm(swarm: &SwarmRef<'w>, otherwise: Option<T>) -> Self {
        (swarm.column()).map_or(Self::Same(otherwise), |all| Self::Some(all, otherwise))
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<T> {
        match self {
            Self::Same(value) => *value,
            Self::Each(values) => Some(values[row]),
            Self::Some(values, otherwise) => values[row].or(*otherwise),
        }
    }

    #[inline]
    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Same(None))
    }

    fn common(&self) -> Option<T> {
        match *self {
            Self::Same(value) | Self::Some(_, value) => value,
            Self::Each(_) => None,
        }
    }

    pub(crate) fn is_same(&self) -> bool {
        matches!(self, Self::Same(_))
    }

    /// Gives all rows a value, if there is one.
    fn set(&mut self, value: Option<T>) {
        if value.is_some() {
            *self = Self::Same(value);
        }
    }

    /// For a component that does not reach down from an entity to its parts. That of a swarm's
    /// member does, since the member has no other way to give them one.
    fn for_part(self, own: Option<T>) -> Self {
        match self {
            Self::Some(values, _) => Self::Some(values, own),
            _ => Self::Same(own),
        }
    }

    fn cut(self, rows: &Range<usize>) -> Self {
        match self {
            Self::Same(_) => self,
            Self::Each(values) => Self::Each(&values[rows.clone()]),
            Self::Some(values, otherwise) => Self::Some(&values[rows.clone()], otherwise),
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

#[derive(Clone, Copy)]
enum Playbacks<'w> {
    Entities(&'w [Playback]),
    Members(&'w [Option<Playback>]),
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
    pub(crate) sprite_tints: Optional<'w, SpriteTint>,
    pub(crate) indices: Optional<'w, AtlasIndex>,
    pub(crate) tints: Optional<'w, Tint>,
    /// The alpha of a swarm's own tint, which reaches the members that have theirs too.
    swarm_alpha: f32,
    /// The tint of a folded part, which lies below `tints`.
    part_tint: Option<Tint>,
    data: Optional<'w, InstanceData>,
    pub(crate) glows: Optional<'w, Glow>,
    playbacks: Option<Playbacks<'w>>,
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
            sprite_tints: Optional::of_table(table.column(), rows),
            indices: Optional::of_table(table.column(), rows),
            tints: Optional::of_table(FromAbove::column(table), rows),
            swarm_alpha: 1.0,
            part_tint: None,
            data: Optional::of_table(FromAbove::column(table), rows),
            glows: Optional::of_table(FromAbove::column(table), rows),
            playbacks: (table.column()).map(|all| Playbacks::Entities(&all[rows.clone()])),
            tags: table.column().map(|tags| &tags[rows.clone()]),
            tag: 0,
        })
    }

    pub(crate) fn of_swarm(world: &'w World, swarm: SwarmId) -> Option<Self> {
        let (entity, swarm) = (world.get_entity(swarm.entity).ok()?, swarm.read(world)?);
        let (own, prefab) = (
            entity.get().copied(),
            Subject::any_part(world, swarm.prefab),
        );
        let above = Styling::of_entity(entity);
        let styling = prefab.styling().below(above);
        Some(Self {
            places: Places::Members(swarm.transforms, None),
            visibilities: Column::Same(own.unwrap_or(InheritedVisibility::VISIBLE)),
            anchors: Column::Same(Anchor::default()),
            sprite_tints: Optional::of_swarm(&swarm, None),
            indices: Optional::of_swarm(&swarm, None),
            tints: Optional::of_swarm(&swarm, styling.tint),
            swarm_alpha: above.tint.map_or(1.0, |it| it.0.alpha()),
            part_tint: None,
            data: Optional::of_swarm(&swarm, styling.data),
            glows: Optional::of_swarm(&swarm, styling.glow),
            playbacks: swarm.column().map(Playbacks::Members),
            tags: None,
            tag: 0,
        })
    }

    /// One part of each of these roots.
    pub(crate) fn of_leaf(mut self, subject: &Subject, leaf: &Leaf, placement: Placement) -> Self {
        let Placement { offset, styling } = placement;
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
        self.sprite_tints = self.sprite_tints.for_part(subject.get().copied());
        self.indices = self.indices.for_part(subject.get().copied());
        self.part_tint = combine(styling.tint, self.part_tint);
        self.data.set(styling.data);
        self.glows.set(styling.glow);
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

    #[inline]
    pub(crate) fn is_tinted(&self) -> bool {
        !self.tints.is_absent() || self.part_tint.is_some()
    }

    #[inline]
    pub(crate) fn tint(&self, row: usize) -> Option<Tint> {
        let root = match self.tints {
            Optional::Some(own, otherwise) => own[row]
                .map(|it| it.faded_by(self.swarm_alpha))
                .or(otherwise),
            _ => self.tints.get(row),
        };
        combine(self.part_tint, root)
    }

    /// Whether any row may have a styling.
    #[inline]
    pub(crate) fn is_styled(&self) -> bool {
        self.is_tinted() || !self.data.is_absent() || !self.glows.is_absent()
    }

    #[inline]
    pub(crate) fn styling(&self, row: usize) -> Styling {
        Styling {
            tint: self.tint(row),
            data: self.data.get(row),
            glow: self.glows.get(row),
        }
    }

    /// Whether any row may have a playback.
    pub(crate) fn is_played(&self) -> bool {
        self.playbacks.is_some()
    }

    pub(crate) fn playback(&self, row: usize) -> Option<&'w Playback> {
        match self.playbacks? {
            Playbacks::Entities(all) => Some(&all[row]),
            Playbacks::Members(all) => all[row].as_ref(),
        }
    }

    /// The styling of the rows which have none of their own.
    pub(crate) fn common_styling(&self) -> Styling {
        Styling {
            tint: combine(self.part_tint, self.tints.common()),
            data: self.data.common(),
            glow: self.glows.common(),
        }
    }

    #[inline]
    pub(crate) fn fades(&self, row: usize) -> bool {
        self.tint(row).is_some_and(Tint::fades)
    }

    pub(crate) fn any_fades(&self) -> bool {
        let rows = if self.tints.is_same() { 1 } else { self.len() };
        (0..rows).any(|row| self.fades(row))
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

    /// Hashes the values that hold for all rows. Unlike those in columns, they have no change
    /// ticks.
    pub(crate) fn hash_what_is_common(&self, hasher: &mut impl Hasher) {
        let offset = match self.places {
            Places::Entities(_) => None,
            Places::Carried(_, offset) => Some(offset),
            Places::Members(_, offset) => offset,
        };
        let colors = [
            self.sprite_tints.common().map(|tint| tint.0.to_vec4()),
            self.common_styling().tint.map(Tint::linear),
            Some(Vec4::splat(self.swarm_alpha)),
            self.data.common().map(|data| data.0),
            self.glows.common().map(Glow::linear),
        ];
        offset
            .map(|it| it.to_cols_array().map(f32::to_bits))
            .hash(hasher);
        colors
            .map(|it| it.map(|it| it.to_array().map(f32::to_bits)))
            .hash(hasher);
        (
            self.indices.common().map(|it| it.0),
            self.tag,
            self.tags.is_some(),
        )
            .hash(hasher);
        if let Column::Same(visibility) = self.visibilities {
            visibility.get().hash(hasher);
        }
        if let Column::Same(anchor) = self.anchors {
            anchor.0.to_array().map(f32::to_bits).hash(hasher);
        }
    }

    pub(crate) fn cut(self, rows: Range<usize>) -> Self {
        Self {
            places: match self.places {
                Places::Entities(all) => Places::Entities(&all[rows.clone()]),
                Places::Carried(all, offset) => Places::Carried(&all[rows.clone()], offset),
                Places::Members(all, offset) => Places::Members(&all[rows.clone()], offset),
            },
            visibilities: self.visibilities.cut(&rows),
            anchors: self.anchors.cut(&rows),
            sprite_tints: self.sprite_tints.cut(&rows),
            indices: self.indices.cut(&rows),
            tints: self.tints.cut(&rows),
            swarm_alpha: self.swarm_alpha,
            part_tint: self.part_tint,
            data: self.data.cut(&rows),
            glows: self.glows.cut(&rows),
            playbacks: self.playbacks.map(|playbacks| match playbacks {
                Playbacks::Entities(all) => Playbacks::Entities(&all[rows.clone()]),
                Playbacks::Members(all) => Playbacks::Members(&all[rows.clone()]),
            }),
            tags: self.tags.map(|tags| &tags[rows.clone()]),
            tag: self.tag,
        }
    }
}
