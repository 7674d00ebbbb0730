//! Instances that are no entities.

mod columns;
mod saving;

use core::any::Any;

use bevy_ecs::{
    change_detection::Tick, component::ComponentId, entity::EntityMapper,
    entity_disabling::DefaultQueryFilters, lifecycle::HookContext, prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_prefab::{IsA, internal::ReflectNamesPrefab};
use bevy_lineage_support::internal::TableRef;
use bevy_reflect::{
    FromReflect, Reflect, ReflectFromReflect, Reflectable, std_traits::ReflectDefault,
};
use bevy_transform::components::Transform;

use crate::overrides::Overrides;
pub use columns::Columns;
pub(crate) use saving::member_text;
pub use saving::{MemberText, ReflectMemberComponent, ReflectSavedAs, ReflectSwarm};

/// A plain array of instances of a prefab, for things too simple to be entities: particles,
/// bullets, pickups.
///
/// A member is a [`Transform`] in world space and a `T`, and is drawn with the meshes and sprites
/// of the prefab and its parts. The `Visibility` and `RenderLayers` of the swarm's entity, if it
/// has them, hold for all members. Removing one moves the last into its place.
///
/// A member can also be [given](Self::insert) a `Tint`, a `Glow`, an `InstanceData`, an `AtlasIndex`,
/// `PartOffsets` or a `ClipPlayer`.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_model::Swarm;
/// struct Bullet {
///     speed: f32,
/// }
///
/// fn fly(mut bullets: Single<&mut Swarm<Bullet>>) {
///     bullets.retain(|place, bullet| {
///         place.translation.x += bullet.speed;
///         place.translation.x < 100.0
///     });
/// }
/// # bevy_ecs::system::assert_is_system(fly);
/// ```
#[derive(Component, Reflect, Clone, Debug)]
#[reflect(Component, Default, FromReflect, NamesPrefab, Swarm, from_reflect = false, where T: FromReflect + Reflectable)]
#[type_path = "bevy_lineage"]
#[component(on_add = announce::<T>, map_entities)]
pub struct Swarm<T: Send + Sync + 'static = ()> {
    prefab: Entity,
    // Reflection can give the arrays different lengths. The shortest then counts.
    transforms: Vec<Transform>,
    data: Vec<T>,
    /// Tells the renderer that an index now means another member, which has not moved there.
    serials: Vec<u32>,
    pushed: u32,
    columns: Columns,
    /// Only reflection can find the entities in a `T`, so a swarm that it has made has this.
    #[reflect(ignore, clone = "saving::data_mapper")]
    map_data: DataMapper<T>,
    #[reflect(ignore, clone)]
    badge: Badge,
}

/// Tells a swarm from all others, for a command that looks for its entity. It is the first instance
/// that has been promoted from it.
#[derive(Debug, Default)]
struct Badge(Option<Entity>);

impl Clone for Badge {
    fn clone(&self) -> Self {
        Self(None)
    }
}

type DataMapper<T> = Option<fn(&mut T, &mut dyn EntityMapper)>;

/// A swarm of `Entity::PLACEHOLDER`, for reflection to fill in.
impl<T: Send + Sync + 'static> Default for Swarm<T> {
    fn default() -> Self {
        Self::new(Entity::PLACEHOLDER)
    }
}

impl<T: Send + Sync + 'static> Swarm<T> {
    /// A swarm without members.
    pub fn new(prefab: Entity) -> Self {
        Self {
            prefab,
            transforms: Vec::new(),
            data: Vec::new(),
            serials: Vec::new(),
            pushed: 0,
            columns: Columns::default(),
            map_data: None,
            badge: Badge::default(),
        }
    }

    /// The prefab that the members look like.
    pub fn prefab(&self) -> Entity {
        self.prefab
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        (self.data.len().min(self.transforms.len())).min(self.serials.len())
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a member at the end.
    pub fn push(&mut self, transform: Transform, data: T) {
        self.transforms.push(transform);
        self.data.push(data);
        self.columns.push_none();
        self.serials.push(self.pushed);
        self.pushed = self.pushed.wrapping_add(1);
    }

    /// Takes a member out, and moves the last one to its index. `None` if there is no such member.
    pub fn swap_remove(&mut self, index: usize) -> Option<(Transform, T)> {
        self.take(index, None)
    }

    /// `heir` gets the member's components.
    fn take(&mut self, index: usize, heir: Option<&mut EntityCommands>) -> Option<(Transform, T)> {
        (index < self.len()).then(|| {
            self.columns.swap_remove(index, heir);
            self.serials.swap_remove(index);
            (
                self.transforms.swap_remove(index),
                self.data.swap_remove(index),
            )
        })
    }

    /// Visits each member once, and removes those for which `keep` returns `false`.
    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Transform, &mut T) -> bool) {
        let mut index = 0;
        while let Some((transform, data)) =
            self.transforms.get_mut(index).zip(self.data.get_mut(index))
        {
            if keep(transform, data) {
                index += 1
            } else if self.swap_remove(index).is_none() {
                return;
            }
        }
    }

    /// Removes all members.
    pub fn clear(&mut self) {
        self.transforms.clear();
        self.data.clear();
        self.serials.clear();
        self.columns.clear();
    }

    /// Takes a member out as [`swap_remove`](Self::swap_remove) does, and spawns an instance of the
    /// prefab in its place, with the member's components and with what the swarm has changed of its
    /// parts. Returns the instance and the member's data.
    pub fn promote(&mut self, index: usize, commands: &mut Commands) -> Option<(Entity, T)> {
        let mut instance = commands.spawn((IsA(self.prefab), *self.transforms.get(index)?));
        let (_, data) = self.take(index, Some(&mut instance))?;
        let instance = instance.id();
        let badge = Some(*self.badge.0.get_or_insert(instance));
        commands.queue(move |world: &mut World| {
            let overrides = TableRef::having::<Overrides>(world).find_map(|table| {
                let row = table
                    .column::<Self>()?
                    .iter()
                    .position(|it| it.badge.0 == badge)?;
                table.column::<Overrides>()?.get(row).cloned()
            });
            if let Some(overrides) = overrides {
                overrides.give_to(world, instance);
            }
        });
        Some((instance, data))
    }

    /// Gives a member a component. Returns `false` if there is no such member.
    ///
    /// `Tint`, `Glow`, `InstanceData`, `AtlasIndex`, `SpriteTint`, `PartOffsets` and `ClipPlayer` change
    /// how it is drawn.
    /// Any other only stays with it, for when it is [promoted](Self::promote). The first of a type
    /// adds an array.
    pub fn insert<C: Component + Clone>(&mut self, index: usize, component: C) -> bool {
        let place = self.slices_with_mut().2.get_mut(index);
        place.map(|place| *place = Some(component)).is_some()
    }

    /// A component that a member has been [given](Self::insert).
    pub fn get<C: Component>(&self, index: usize) -> Option<&C> {
        self.columns.get()?.get(index)?.as_ref()
    }

    /// Both arrays and that of one [component](Self::insert), to be written.
    pub fn slices_with_mut<C: Component + Clone>(
        &mut self,
    ) -> (&mut [Transform], &mut [T], &mut [Option<C>]) {
        let len = self.len();
        (
            &mut self.transforms[..len],
            &mut self.data[..len],
            self.columns.get_or_add(len),
        )
    }

    /// Each member's transform.
    pub fn transforms(&self) -> &[Transform] {
        &self.transforms[..self.len()]
    }

    /// Each member's data.
    pub fn data(&self) -> &[T] {
        &self.data[..self.len()]
    }

    /// Both arrays, to be written.
    pub fn slices_mut(&mut self) -> (&mut [Transform], &mut [T]) {
        let len = self.len();
        (&mut self.transforms[..len], &mut self.data[..len])
    }

    /// The members, by index.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Transform, &T)> {
        self.transforms.iter().zip(&self.data)
    }

    /// The members, by index, to be written.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&mut Transform, &mut T)> {
        self.transforms.iter_mut().zip(&mut self.data)
    }
}

impl<T: Send + Sync + 'static> Extend<(Transform, T)> for Swarm<T> {
    fn extend<I: IntoIterator<Item = (Transform, T)>>(&mut self, members: I) {
        (members.into_iter()).for_each(|(transform, data)| self.push(transform, data));
    }
}

/// Names one swarm. An entity may have several, of different types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SwarmId {
    /// The entity that has it.
    pub entity: Entity,
    kind: usize,
}

/// A swarm, whatever its data.
#[derive(Clone, Copy)]
pub struct SwarmRef<'w> {
    /// See [`Swarm::prefab`].
    pub prefab: Entity,
    /// See [`Swarm::transforms`].
    pub transforms: &'w [Transform],
    /// A number for each member that stays with it.
    pub serials: &'w [u32],
    /// When it was last written.
    pub changed: Tick,
    columns: &'w Columns,
}

impl<'w> SwarmRef<'w> {
    fn of<T: Send + Sync>(swarm: Ref<'w, Swarm<T>>) -> Self {
        let (changed, swarm) = (swarm.last_changed(), swarm.into_inner());
        Self {
            prefab: swarm.prefab,
            transforms: swarm.transforms(),
            serials: &swarm.serials[..swarm.len()],
            changed,
            columns: &swarm.columns,
        }
    }

    /// The components that a member has been given.
    pub fn components_of(
        &self,
        index: usize,
    ) -> impl Iterator<Item = (&'w dyn Any, &'static str)> + use<'w> {
        self.columns.of_member(index)
    }

    /// The `C` of each member, if any has been given one.
    pub fn column<C: Component>(&self) -> Option<&'w [Option<C>]> {
        self.columns.get()
    }
}

type Reader = fn(&World, Entity) -> Option<SwarmRef<'_>>;
type Writer = fn(&mut World, Entity) -> Option<(&mut [Transform], &mut Columns)>;

/// The kinds of swarm that have been met, so that none has to be registered.
#[derive(Resource, Default)]
pub(crate) struct SwarmKinds(Vec<(ComponentId, Reader, Writer)>);

fn announce<T: Send + Sync + 'static>(mut world: DeferredWorld, context: HookContext) {
    let read: Reader = |world, entity| {
        Some(SwarmRef::of(
            world.get_entity(entity).ok()?.get_ref::<Swarm<T>>()?,
        ))
    };
    let write: Writer = |world, entity| {
        let swarm = world.get_mut::<Swarm<T>>(entity)?.into_inner();
        Some((&mut swarm.transforms, &mut swarm.columns))
    };
    if let Some(mut kinds) = world.get_resource_mut::<SwarmKinds>()
        && kinds.0.iter().all(|&(id, ..)| id != context.component_id)
    {
        kinds.0.push((context.component_id, read, write));
    }
}

impl SwarmId {
    /// The swarms that are not disabled.
    pub fn all(world: &World) -> impl Iterator<Item = Self> {
        let is_enabled = |swarm: &Self| {
            let mut disabling = world.resource::<DefaultQueryFilters>().disabling_ids();
            !disabling.any(|id| world.entity(swarm.entity).contains_id(id))
        };
        let kinds = world.get_resource::<SwarmKinds>().into_iter();
        let kinds = kinds.flat_map(|kinds| kinds.0.iter().enumerate());
        let all = kinds.flat_map(|(kind, &(id, ..))| {
            let entities = TableRef::with(world, id).flat_map(TableRef::entities);
            entities.map(move |&entity| Self { entity, kind })
        });
        all.filter(is_enabled)
    }

    /// The swarms of one entity.
    pub(crate) fn on(world: &World, entity: Entity) -> impl Iterator<Item = Self> {
        let kinds = world
            .get_resource::<SwarmKinds>()
            .map_or(&[][..], |it| &it.0);
        let has = move |id| world.get_entity(entity).is_ok_and(|it| it.contains_id(id));
        (0..kinds.len())
            .filter(move |&kind| has(kinds[kind].0))
            .map(move |kind| Self { entity, kind })
    }

    /// The swarm, if it is still there.
    pub fn read(self, world: &World) -> Option<SwarmRef<'_>> {
        world.resource::<SwarmKinds>().0[self.kind].1(world, self.entity)
    }

    /// The transforms and the components of its members, which count as written.
    pub fn write(self, world: &mut World) -> Option<(&mut [Transform], &mut Columns)> {
        world.resource::<SwarmKinds>().0[self.kind].2(world, self.entity)
    }
}
