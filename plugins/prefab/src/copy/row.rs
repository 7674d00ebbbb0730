//! Inserting a set of components that is known only at run time, in one move.
#![expect(unsafe_code, reason = "Bevy inserts by id through untyped pointers")]

use core::{
    alloc::Layout,
    any::{Any, TypeId},
    cell::Cell,
    ptr::NonNull,
};

use bevy_ecs::{
    bundle::{BundleScratch, BundleWriter, NoBundleEffect},
    component::ComponentId,
    prelude::*,
    ptr::{OwningPtr, Ptr, move_as_ptr},
    relationship::RelationshipHookMode,
    world::WorldId,
};
use bevy_lineage_groups::internal::ZeroSized;
use bevy_lineage_support::internal::{Stowed, component_name};
use bevy_reflect::{Reflect, ReflectFromPtr};
use tracing::error;

thread_local! {
    /// The entity into which the next insert copies. Observers run on the thread of the insert.
    static COPY_TARGET: Cell<Entity> = const { Cell::new(Entity::PLACEHOLDER) };
}

/// Runs an insert whose values are copies, and not something that the user states.
#[inline]
pub(super) fn as_copy<R>(target: Entity, insert: impl FnOnce() -> R) {
    COPY_TARGET.set(target);
    insert();
    COPY_TARGET.set(Entity::PLACEHOLDER);
}

/// Whether the insert that is being observed is [`as_copy`]. It says so once, because the commands
/// of other observers run before that insert returns.
#[inline]
pub(crate) fn take_copy_target(entity: Entity) -> bool {
    COPY_TARGET.replace(Entity::PLACEHOLDER) == entity
}

/// The type that a value really has. Anyone can write a `Reflect::as_any` that says otherwise, and
/// nobody can write an `Any::type_id`.
fn real_type(value: &dyn Reflect) -> TypeId {
    (value as &dyn Any).type_id()
}

/// A clone of the same type, unless reflection cannot make one.
pub(super) fn clone_reflected(value: &dyn Reflect) -> Option<Box<dyn Reflect>> {
    let clone = value.reflect_clone().ok()?;
    (real_type(&*clone) == real_type(value)).then_some(clone)
}

#[inline]
fn is_type(world: &World, id: ComponentId, type_id: TypeId) -> bool {
    world
        .components()
        .get_info(id)
        .and_then(|info| info.type_id())
        == Some(type_id)
}

/// An entity's value of a component, be it stowed or not. Either is of the component's type.
#[inline]
fn find(world: &World, entity: Entity, id: ComponentId) -> Option<Ptr<'_>> {
    let entity = world.get_entity(entity).ok()?;
    entity.get_by_id(id).ok().or_else(|| {
        let type_id = world.components().get_info(id)?.type_id()?;
        let stowed = Stowed::id_for(world, id).filter(|&it| is_type(world, it, type_id))?;
        entity.get_by_id(stowed).ok()
    })
}

/// An entity's component, without looking its id up by type.
#[inline]
pub fn read<T: Component>(world: &World, entity: Entity, id: ComponentId) -> Option<&T> {
    assert!(is_type(world, id, TypeId::of::<T>()));
    let value = find(world, entity, id)?;
    // SAFETY: the component is a `T`, as asserted.
    Some(unsafe { value.deref() })
}

/// `None` for a type whose reflection passes it off as another, on which Bevy's own would panic.
pub(super) fn reflect<'w>(
    world: &'w World,
    entity: Entity,
    id: ComponentId,
    from_ptr: &ReflectFromPtr,
) -> Option<&'w dyn Reflect> {
    let value = find(world, entity, id)?;
    if !is_type(world, id, from_ptr.type_id()) {
        return None;
    }
    // SAFETY: `from_ptr` is for the type of the component, as checked.
    let value = unsafe { from_ptr.as_reflect(value) };
    (value.as_any().type_id() == real_type(value)).then_some(value)
}

/// Components on their way into one entity. Each may be pushed once.
pub(crate) struct Row<'a> {
    writer: BundleWriter<'a>,
    world: WorldId,
}

impl<'a> Row<'a> {
    pub(super) fn new(world: &World, scratch: &'a mut BundleScratch) -> Self {
        Self {
            writer: scratch.writer(),
            world: world.id(),
        }
    }

    #[inline]
    pub(crate) fn push<T: Component>(&mut self, world: &World, id: ComponentId, value: T) {
        assert!(world.id() == self.world && is_type(world, id, TypeId::of::<T>()));
        OwningPtr::make(value, |value| {
            // SAFETY: `id` is a `T` in this row's world, as asserted.
            unsafe {
                self.writer
                    .push_component_by_id(id, value, Layout::new::<T>())
            };
        });
    }

    pub(crate) fn push_reflected(
        &mut self,
        world: &World,
        id: ComponentId,
        value: Box<dyn Reflect>,
    ) {
        assert!(world.id() == self.world);
        if !is_type(world, id, real_type(&*value)) {
            return error!(
                "A `{}` is not inserted, because its `Reflect` has made a value of another type. \
                 Derive `Reflect` for it.",
                component_name(world, id),
            );
        }
        let layout = Layout::for_value(&*value);
        let value = NonNull::from(Box::leak(value)).cast::<u8>();
        // SAFETY: the value is of the component's type, as checked. The writer moves it out of
        // the box, whose memory then holds nothing, and was allocated with this layout.
        unsafe {
            self.writer
                .push_component_by_id(id, OwningPtr::new(value), layout);
            if layout.size() > 0 {
                alloc::alloc::dealloc(value.as_ptr(), layout);
            }
        }
    }

    #[inline]
    pub(crate) fn push_markers<const N: usize>(
        &mut self,
        world: &World,
        markers: [Option<ComponentId>; N],
    ) {
        (markers.into_iter().flatten()).for_each(|marker| self.push_marker(world, marker));
    }

    #[inline]
    fn push_marker(&mut self, world: &World, marker: ComponentId) {
        assert!(world.id() == self.world);
        let value = ZeroSized::marker(world, marker);
        // SAFETY: `ZeroSized::marker` checked that the component has no data and no type.
        unsafe {
            self.writer
                .push_component_by_id(marker, value, Layout::new::<()>())
        };
    }

    /// Pushes the components of a registered bundle, and returns the parent that it names.
    pub(crate) fn push_bundle<B: Bundle<Effect: NoBundleEffect>>(
        &mut self,
        world: &World,
        bundle: B,
    ) -> Option<Entity> {
        assert!(world.id() == self.world);
        let bundles = world.bundles();
        let info = bundles
            .get_id(TypeId::of::<B>())
            .and_then(|id| bundles.get(id));
        let ids = info
            .expect("the caller registers the bundle")
            .iter_explicit_components();
        let mut infos = ids.filter_map(|id| world.components().get_info(id));

        let mut parent = None;
        move_as_ptr!(bundle);
        // SAFETY: a bundle yields its components in the order of its explicit ids, so each value
        // has the type and layout of its `info`. It is taken apart once, and has no effect to
        // apply.
        unsafe {
            B::get_components(bundle, &mut |_, value| {
                let info = infos.next().expect("a bundle has an id for each component");
                if info.type_id() == Some(TypeId::of::<ChildOf>()) {
                    parent = Some(value.as_ref().deref::<ChildOf>().parent());
                }
                self.writer
                    .push_component_by_id(info.id(), value, info.layout());
            });
        }
        parent
    }

    /// Inserts the components. The entity must exist, or they are leaked.
    #[inline]
    pub(super) fn write(self, world: &mut World, entity: Entity, mode: RelationshipHookMode) {
        assert!(world.id() == self.world);
        if self.writer.is_empty() {
            return;
        }
        let Ok(mut target) = world.get_entity_mut(entity) else {
            return;
        };
        // SAFETY: every component was pushed for this world, as asserted.
        as_copy(entity, || unsafe {
            self.writer
                .write_with_relationship_hook_insert_mode(&mut target, mode)
        });
    }
}
