//! What the root of a `Folded` prefab's instance lays over all its parts.
//!
//! Folded parts get it through their model. Parts that are entities, because they stayed or have
//! been unfolded, are *handed* real components, so that unfolding changes no pixel.

use core::hash::{Hash, Hasher};

use bevy_camera::visibility::{RenderLayers, VisibilityRange};
use bevy_ecs::{component::ComponentId, prelude::*, world::FilteredEntityRef};
use bevy_light::NotShadowCaster;
use bevy_lineage_prefab::internal::{base_of, is_folded, is_part, looks::look_source};
use bevy_mesh::MeshTag;

use super::{Resolver, Space, Subject};
use crate::overrides::Attached;

/// `RenderLayers` that can be part of a key.
#[derive(Clone, PartialEq, Eq)]
pub struct Layers(pub RenderLayers);

impl Hash for Layers {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.bits().hash(state);
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Overlay {
    pub layers: Option<Layers>,
    pub range: Option<VisibilityRange>,
    pub tag: Option<u32>,
    pub casts_no_shadows: bool,
}

impl Overlay {
    /// The settings that a root has itself, which replace those of its parts.
    pub fn of(resolver: &Resolver, root: &Subject) -> Self {
        Self {
            layers: root.get().cloned().map(Layers),
            range: resolver.range_of(root).cloned(),
            tag: root.get::<MeshTag>().map(|tag| tag.0),
            casts_no_shadows: root.get::<NotShadowCaster>().is_some(),
        }
    }

    /// The overlay for the parts below an entity: its own, under what has been handed to it.
    pub fn below(world: &World, resolver: &Resolver, entity: Entity) -> Self {
        let handed = world.get::<Overlaid>(entity);
        let above = handed.map_or_else(Self::default, |handed| handed.overlay.clone());
        let is_root = base_of(world, entity).is_some_and(|base| is_folded(world, base));
        match resolver.any_instance(world, entity) {
            Some(root) if is_root => above.over(Self::of(resolver, &root)),
            _ => above,
        }
    }

    /// Combines it with the overlay of a root further down. The outer one wins.
    pub fn over(self, inner: Self) -> Self {
        Self {
            range: self.range_for(inner.range.as_ref()),
            layers: self.layers.or(inner.layers),
            tag: self.tag.or(inner.tag),
            casts_no_shadows: self.casts_no_shadows || inner.casts_no_shadows,
        }
    }

    pub fn layers_for<'a>(&'a self, own: &'a RenderLayers) -> &'a RenderLayers {
        self.layers.as_ref().map_or(own, |layers| &layers.0)
    }

    /// A part with a range of its own is drawn where both ranges hold.
    pub fn range_for(&self, own: Option<&VisibilityRange>) -> Option<VisibilityRange> {
        let (Some(outer), Some(own)) = (&self.range, own) else {
            return self.range.as_ref().or(own).cloned();
        };
        let mut both = own.clone();
        if outer.start_margin.start > own.start_margin.start {
            both.start_margin = outer.start_margin.clone();
        }
        if outer.end_margin.end < own.end_margin.end {
            both.end_margin = outer.end_margin.clone();
        }
        Some(both)
    }

    /// Hands it to the parts right below an entity, and adds them to `parts`. Each must then be
    /// given to [`Overlaid::apply`].
    pub fn hand_down(&self, world: &mut World, entity: Entity, parts: &mut Vec<Entity>) {
        let children = world.get::<Children>(entity).into_iter().flatten().copied();
        let first = parts.len();
        parts.extend(
            children.filter(|&it| is_part(world, it) || world.get::<Attached>(it).is_some()),
        );
        for &part in &parts[first..] {
            if let Ok(mut part) = world.get_entity_mut(part) {
                let mut handed = part.entry::<Overlaid>().or_default();
                handed.get_mut().overlay = self.clone();
            }
        }
        let is_empty = *self == Self::default();
        set(world, entity, (!is_empty).then_some(HandsDown));
    }
}

/// On an entity whose parts have been handed something, which they must lose when it does.
#[derive(Component, Clone, PartialEq)]
pub struct HandsDown;

/// On a part: what it has been handed, and what it had before.
#[derive(Component, Clone, Default)]
pub struct Overlaid {
    overlay: Overlay,
    pub(super) layers: Option<Swap<RenderLayers>>,
    pub(super) range: Option<Swap<VisibilityRange>>,
    pub(super) tag: Option<Swap<MeshTag>>,
    pub(super) shadows: Option<Swap<NotShadowCaster>>,
}

#[derive(Clone)]
pub(super) struct Swap<T> {
    own: Option<T>,
    given: T,
}

impl<T: Component + Clone + PartialEq> Swap<T> {
    /// Gives a part the value that `choose` makes of its own, or gives it its own back.
    fn update(
        swap: &mut Option<Self>,
        world: &mut World,
        part: Entity,
        choose: impl FnOnce(Option<&T>) -> Option<T>,
    ) {
        let present = world.get::<T>(part).cloned();
        let own = match swap.take() {
            Some(old) if present.as_ref() == Some(&old.given) => old.own,
            _ => present,
        };
        let given = choose(own.as_ref());
        set(world, part, given.clone().or_else(|| own.clone()));
        *swap = given.map(|given| Self { own, given });
    }

    fn is(swap: &Option<Self>, world: &World, part: Entity, id: ComponentId) -> bool {
        world.component_id::<T>() == Some(id)
            && (swap.as_ref()).is_some_and(|swap| world.get(part) == Some(&swap.given))
    }
}

impl Overlaid {
    /// Brings a part's components into line with what it has been handed.
    pub fn apply(world: &mut World, resolver: &Resolver, part: Entity) {
        let Some(mut handed) = world.get::<Self>(part).cloned() else {
            return;
        };
        let (overlay, subject) = (&handed.overlay, resolver.any_instance(world, part));
        let mesh = resolver.mesh(Space::Solid);
        // An attachment need not be `Instanced`.
        let has_mesh = subject.map_or_else(
            || world.entity(part).contains_id(mesh),
            |it| it.shared(mesh).is_some(),
        );
        let holder = base_of(world, part).and_then(|base| look_source(world, base, resolver.range));
        let shared = holder.and_then(|holder| world.get::<VisibilityRange>(holder).cloned());

        let layers = overlay.layers.clone().map(|layers| layers.0);
        Swap::update(&mut handed.layers, world, part, |_| layers);
        Swap::update(&mut handed.tag, world, part, |_| overlay.tag.map(MeshTag));
        let shadows = overlay.casts_no_shadows.then_some(NotShadowCaster);
        Swap::update(&mut handed.shadows, world, part, |_| shadows);
        Swap::update(&mut handed.range, world, part, |own| {
            let is_wanted = has_mesh && overlay.range.is_some();
            is_wanted.then(|| overlay.range_for(own.or(shared.as_ref())))?
        });

        let Ok(mut part) = world.get_entity_mut(part) else {
            return;
        };
        if *overlay == Overlay::default() {
            part.remove::<Self>();
        } else if let Some(mut old) = part.get_mut::<Self>() {
            *old = handed;
        }
    }

    /// The value that an entity would have if it had been handed nothing.
    pub(super) fn own<'w, T: Component + PartialEq>(
        entity: FilteredEntityRef<'w, '_>,
        swap: fn(&Self) -> &Option<Swap<T>>,
    ) -> Option<&'w T> {
        let (present, swap) = (
            entity.get::<T>(),
            entity.get().and_then(|it| swap(it).as_ref()),
        );
        (swap.filter(|swap| present == Some(&swap.given))).map_or(present, |swap| swap.own.as_ref())
    }

    /// Whether a part has a component only because it was handed down.
    pub fn has_given(world: &World, part: Entity, id: ComponentId) -> bool {
        world.get::<Self>(part).is_some_and(|handed| {
            Swap::is(&handed.layers, world, part, id)
                || Swap::is(&handed.range, world, part, id)
                || Swap::is(&handed.tag, world, part, id)
                || Swap::is(&handed.shadows, world, part, id)
        })
    }
}

fn set<T: Component + PartialEq>(world: &mut World, entity: Entity, value: Option<T>) {
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        set_or_remove(&mut entity, value);
    }
}

/// Writes only a value that differs, since each write has the entity looked at again.
pub fn set_or_remove<T: Component + PartialEq>(entity: &mut EntityWorldMut, value: Option<T>) {
    if entity.get::<T>() != value.as_ref() {
        match value {
            Some(value) => entity.insert(value),
            None => entity.remove::<T>(),
        };
    }
}
