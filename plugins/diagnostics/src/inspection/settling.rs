//! Ends a difference: by changing the prefab, or by changing the instance back.

use core::fmt;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::subtree};
use bevy_lineage_model::{
    Attached, Part,
    internal::{Overrides, Wildcards, tools},
};
use bevy_lineage_prefab::{
    Prefab, PrefabWorldExt,
    internal::{
        Directive,
        authoring::{drop_components, drop_parts, dropped_components, is_inheritable},
        looks::opt_out_of,
        origin_of,
        overriding::{copy_component, release_part, restore_part},
        references,
        saving::has_entity_field,
    },
};
use bevy_reflect::{GetPath, Reflect};

use super::{
    Change, Difference, InspectionWorldExt, PartValue,
    fields::{differing, with_field},
};

/// Why a difference stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DifferenceError {
    /// The instance, its part or the difference has gone.
    Gone,
    /// The part is from a mixin, or has been moved out of its place.
    NotInPrefab,
    /// The value names an entity of the game or is never inherited, or the difference is a child.
    OnlyForInstance,
    /// The attachment has differences of its own, which its prefab's would not have.
    AttachmentDiffers,
    /// The component cannot be cloned.
    NotCloneable,
}

impl fmt::Display for DifferenceError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Gone => "That difference is no longer there.",
            Self::NotInPrefab => "That part is from a mixin or has been moved. Edit it there.",
            Self::OnlyForInstance => "A prefab cannot have that, since it is a child, may name an entity of the game, or is never inherited.",
            Self::AttachmentDiffers => "That attachment has been changed too. Apply or revert its own differences first.",
            Self::NotCloneable => "That component cannot be cloned. Derive `Clone` for it, with `#[reflect(Clone)]`.",
        })
    }
}

impl core::error::Error for DifferenceError {}

use DifferenceError::{AttachmentDiffers, Gone, NotCloneable, NotInPrefab, OnlyForInstance};

type Outcome = Result<(), DifferenceError>;

fn check(world: &mut World, difference: &Difference) -> Outcome {
    world.flush();
    let all = world.differences(difference.part.root());
    all.contains(difference).then_some(()).ok_or(Gone)
}

/// The part's value of a component, and its prefab's.
fn both_values<'w>(world: &'w World, part: &Part, id: ComponentId) -> [Option<&'w dyn Reflect>; 2] {
    let found = world.values_of(part).into_iter().find(|it| it.id == id);
    found.map_or([None; 2], |it| [it.value, it.inherited])
}

/// Lets a component follow its prefab again, if no field differs any more.
fn follow_if_same(world: &mut World, part: &Part, id: ComponentId) {
    let is_same = |it: PartValue| {
        let both = it.value.zip(it.inherited);
        it.id == id
            && it.provenance.prefab().is_some()
            && both.is_none_or(|(a, b)| {
                differing(a.as_partial_reflect(), b.as_partial_reflect()).is_empty()
            })
    };
    if world.values_of(part).into_iter().any(is_same) {
        tools::revert(world, part, id, false);
    }
}

/// It goes by reflection, so a field needs no `#[entities]`.
fn may_name_entity(world: &World, part: &Part, id: ComponentId, path: &str) -> bool {
    let [own, _] = both_values(world, part, id);
    let field = own.and_then(|it| it.reflect_path(path).ok()?.get_represented_type_info());
    field.is_some_and(|it| {
        has_entity_field(&world.resource::<AppTypeRegistry>().read(), it.type_id())
    })
}

fn remove_opt_out(world: &mut World, part: &Part, id: ComponentId) {
    if let Some((entity, opt_out)) = part.entity(world).zip(opt_out_of(world, id)) {
        world.entity_mut(entity).remove_by_id(opt_out);
    }
}

fn apply_value(
    world: &mut World,
    [part, target]: [&Part; 2],
    id: ComponentId,
    path: &str,
) -> Outcome {
    let entity = part.entity(world);
    let named = entity
        .and_then(|it| references(world, id, it))
        .unwrap_or_default();
    let names_prefabs =
        !named.is_empty() && named.iter().all(|&it| world.get::<Prefab>(it).is_some());
    if !is_inheritable(world, id)
        || !(names_prefabs || (named.is_empty() && !may_name_entity(world, part, id, path)))
    {
        return Err(OnlyForInstance);
    }
    let value = match both_values(world, part, id) {
        [Some(own), Some(inherited)] if !path.is_empty() => with_field(inherited, own, path),
        [own, _] => own.and_then(|it| it.reflect_clone().ok()),
    };
    if let Some(value) = value {
        return target.insert(world, value).then_some(()).ok_or(Gone);
    }
    let from = entity.filter(|_| path.is_empty()).ok_or(NotCloneable)?;
    let to = tools::give_entity(world, target).ok_or(Gone)?;
    copy_component(world, id, from, to);
    world
        .entity(to)
        .contains_id(id)
        .then_some(())
        .ok_or(NotCloneable)
}

/// The parts that keep their value, or their lack of one, when that of every part is settled.
#[derive(Default)]
struct Exceptions(Vec<(Part, Option<Box<dyn Reflect>>)>);

impl Exceptions {
    fn of(world: &World, parts: impl Iterator<Item = Part>, id: ComponentId) -> Self {
        let value = |part: &Part| both_values(world, part, id)[0]?.reflect_clone().ok();
        Self(parts.map(|part| (part.clone(), value(&part))).collect())
    }

    /// The parts below `top` that have a difference of their own in a component.
    fn own(world: &World, top: &Part, id: ComponentId) -> Self {
        let all = world.differences(top.root()).into_iter().filter(|it| {
            let mut above = core::iter::successors(it.part.parent(), Part::parent);
            matches!(it.change, Change::Field(own, _) | Change::Added(own) | Change::Removed(own) if own == id)
                && above.any(|it| it == *top)
        });
        Self::of(world, all.map(|it| it.part), id)
    }

    /// Those, and the parts that have been reverted to what the prefab is about to lose.
    fn to(world: &World, Difference { part, change }: &Difference) -> Self {
        let (&Change::EveryPart(id), Some(top)) = (change, part.entity(world)) else {
            return Self::default();
        };
        let is_reverted = |&entity: &Entity| {
            let mut types = Wildcards::of(world, entity, entity == top)
                .reverted
                .into_iter();
            types.any(|it| world.components().get_id(it) == Some(id))
        };
        let reverted = subtree(world, top, |_| true)
            .into_iter()
            .filter(is_reverted);
        let mut all = Self::of(world, reverted.map(|it| Part::of(world, it)), id);
        all.0.extend(Self::own(world, part, id).0);
        all
    }

    fn restore(self, world: &mut World, id: ComponentId) {
        for (part, value) in self.0 {
            if let Some(value) = value {
                part.insert(world, value);
            } else if let Some(entity) = tools::give_entity(world, &part) {
                world.entity_mut(entity).remove_by_id(id);
                if both_values(world, &part, id)[0].is_some() {
                    Directive::OptOut.insert(world, entity, id);
                }
            }
        }
    }
}

pub(super) fn apply(world: &mut World, difference: &Difference) -> Outcome {
    check(world, difference)?;
    let part = &difference.part;
    let target = tools::counterpart(world, part).ok_or(NotInPrefab)?;
    let exceptions = Exceptions::to(world, difference);
    match difference.change {
        Change::Field(id, ref path) => apply_value(world, [part, &target], id, path)?,
        Change::Added(id) => apply_value(world, [part, &target], id, "")?,
        Change::Removed(id) => {
            let entity = tools::give_entity(world, &target).ok_or(Gone)?;
            let dropped = [dropped_components(world, entity), &[id]].concat();
            drop_components(world, entity, &dropped);
        }
        Change::EveryPart(id) => {
            let mut all = Overrides::of(world, part.entity(world).ok_or(Gone)?).iter();
            let is_it = |value: &dyn Reflect| {
                world.components().get_id(value.as_any().type_id()) == Some(id)
            };
            let own = all
                .find(|it| it.part().is_none() && is_it(it.value()))
                .ok_or(Gone)?;
            let value = own.value().reflect_clone().map_err(|_| NotCloneable)?;
            tools::insert_below(world, &target, value).ok_or(Gone)?;
        }
        Change::Attachment(prefab) => {
            let mut roots = part.children(world).into_iter().map(|it| it.root());
            let is_changed = |it| {
                it != part.root()
                    && world.get::<Attached>(it).is_some()
                    && !world.differences(it).is_empty()
            };
            if roots.any(is_changed) {
                return Err(AttachmentDiffers);
            }
            tools::attach(world, &target, prefab).ok_or(OnlyForInstance)?
        }
        Change::LostPart(lost) => {
            let lost = tools::part_below(&target, &[origin_of(world, lost)]);
            let entity = tools::give_entity(world, &lost).ok_or(NotInPrefab)?;
            drop_parts(world, &[entity]);
        }
        Change::Child(_) => return Err(OnlyForInstance),
    }
    world.refresh_instances(target.root());
    match difference.change {
        Change::Field(id, _) | Change::Added(id) => follow_if_same(world, part, id),
        Change::EveryPart(id) => {
            tools::revert(world, part, id, true);
            exceptions.restore(world, id);
        }
        Change::Removed(id) => remove_opt_out(world, part, id),
        Change::Attachment(_) => _ = tools::follow_attachment(world, part),
        _ => {}
    }
    Ok(())
}

pub(super) fn revert(world: &mut World, difference: &Difference) -> Outcome {
    check(world, difference)?;
    let part = &difference.part;
    match difference.change {
        Change::Field(id, ref path) if !path.is_empty() => {
            let [own, inherited] = both_values(world, part, id);
            let value = own
                .zip(inherited)
                .and_then(|(own, inherited)| with_field(own, inherited, path));
            part.insert(world, value.ok_or(NotCloneable)?);
            follow_if_same(world, part, id);
        }
        Change::Field(id, _) | Change::Added(id) | Change::Removed(id) => {
            remove_opt_out(world, part, id);
            tools::revert(world, part, id, false).ok_or(Gone)?;
        }
        Change::EveryPart(id) => {
            let exceptions = Exceptions::own(world, part, id);
            tools::revert(world, part, id, true).ok_or(Gone)?;
            exceptions.restore(world, id);
        }
        Change::Attachment(_) => {
            tools::follow_attachment(world, part).ok_or(Gone)?;
        }
        Change::LostPart(lost) => {
            let (parent, origin) = (part.entity(world).ok_or(Gone)?, origin_of(world, lost));
            restore_part(world, parent, origin);
            tools::part_below(part, &[origin])
                .exists(world)
                .then_some(())
                .ok_or(NotInPrefab)?;
            release_part(world, parent);
        }
        Change::Child(child) => _ = world.despawn_tree(child),
    }
    if world.get::<Prefab>(part.root()).is_some() {
        world.refresh_instances(part.root());
    }
    Ok(())
}
