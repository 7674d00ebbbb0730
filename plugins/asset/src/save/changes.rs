//! Writing how one entity of a saved game differs from its prefab.

use alloc::rc::Rc;
use core::{
    any::{Any, TypeId},
    fmt::Write as _,
};

use bevy_camera::visibility::Visibility;
use bevy_ecs::{
    component::{ComponentId, ComponentInfo},
    prelude::*,
};
use bevy_lineage_prefab::{
    InstanceRoot, Instanced, Prefab, ReflectMemberComponent, Unfolded,
    internal::{
        Blend, Differences, Directive, Playback, ReflectSavedAs, ReflectSwarm, is_derived,
        may_refer, references, reflect_any,
    },
};
use bevy_reflect::{Reflect, TypeRegistration};
use bevy_transform::components::Transform;

use super::{
    Refusal, Writer,
    components::{is_bevys, is_structure},
    layout::add_list,
    quote,
    survey::Item,
};
use crate::compat::is_derived_by_bevy;

/// A component of some archetype that a save may have to state.
pub(super) struct Saveable {
    id: ComponentId,
    /// Whether another of the components brings it along.
    is_required: bool,
    kind: Kind,
}

enum Kind {
    Value,
    /// Its value changes though nothing writes it, as that of a player does.
    Running(ReflectSavedAs),
    Directive(Directive, ComponentId),
    Swarm(ReflectSwarm),
    Unfolded,
}

impl<'a> Writer<'a> {
    fn saveable(&mut self, entity: EntityRef) -> Rc<[Saveable]> {
        let (world, archetype) = (self.world, entity.archetype());
        if let Some(known) = self.game().saveable.get(&archetype.id()) {
            return known.clone();
        }
        let infos = || {
            archetype
                .iter_components()
                .filter_map(|id| world.components().get_info(id))
        };
        let mut all: Vec<Saveable> = infos()
            .filter_map(|info| {
                let is_required = infos().any(|it| {
                    it.required_components()
                        .iter_ids()
                        .any(|id| id == info.id())
                });
                Some(Saveable {
                    id: info.id(),
                    is_required,
                    kind: self.kind_of(info, is_required)?,
                })
            })
            .collect();
        // Ids differ from run to run.
        all.sort_by_cached_key(|it| {
            self.component_type(it.id)
                .ok()
                .map(|it| it.type_info().type_path())
        });
        (self.game().saveable.entry(archetype.id()))
            .or_insert(all.into())
            .clone()
    }

    /// `None` for a component that is never stated.
    fn kind_of(&mut self, info: &ComponentInfo, is_required: bool) -> Option<Kind> {
        let type_id = info
            .type_id()
            .filter(|&it| !self.game().settings.leaves_out(it))?;
        let links = [
            TypeId::of::<InstanceRoot>(),
            TypeId::of::<Instanced>(),
            TypeId::of::<Blend>(),
        ];
        if is_structure(info) || links.contains(&type_id) {
            return None;
        } else if type_id == TypeId::of::<Unfolded>() {
            return Some(Kind::Unfolded);
        } else if let Some((directive, subject)) = Directive::of(self.world, info.id()) {
            return Some(Kind::Directive(directive, subject));
        }
        let Some(type_) = self.registry.get(type_id) else {
            return Some(Kind::Value);
        };
        let is_set_by_user =
            [TypeId::of::<Transform>(), TypeId::of::<Visibility>()].contains(&type_id);
        if is_required && !is_set_by_user && is_derived_by_bevy(type_.type_info().type_path()) {
            return None;
        }
        let running = || type_.data().cloned().map(Kind::Running);
        Some((type_.data().cloned().map(Kind::Swarm).or_else(running)).unwrap_or(Kind::Value))
    }

    /// Adds the fields `name`, `components`, `without`, `swarms` and `order`.
    ///
    /// `is_torn` means that the instance has lost a part, or is such a lost part. Even an untouched
    /// value may then refer to an entity outside the entry, and has to be written.
    pub(super) fn write_differences(
        &mut self,
        item: &Item,
        is_torn: bool,
        text: &mut String,
    ) -> Result<(), Refusal> {
        let (world, entity) = (self.world, self.world.entity(item.entity));
        let differences = Differences::of(world, item.entity);
        self.write_name(item, differences.as_ref(), text);

        let (mut components, mut swarms) = (Vec::new(), Vec::new());
        for saveable in &*self.saveable(entity) {
            let is_untouched = || {
                differences
                    .as_ref()
                    .is_some_and(|it| it.is_untouched(saveable.id))
            };
            match &saveable.kind {
                Kind::Unfolded => components.push("Unfolded".to_owned()),
                Kind::Directive(..) if is_untouched() => {}
                Kind::Directive(directive, subject) => {
                    components.push(format!("{directive:?}({})", self.component_name(*subject)?))
                }
                Kind::Swarm(kind) => swarms.push(self.write_swarm(entity, saveable.id, kind)?),
                Kind::Value
                    if is_untouched() && !(is_torn && self.refers_outside(item, saveable.id)) => {}
                _ if is_derived(world, item.entity, saveable.id) => {}
                _ => match self.write_difference(entity, saveable, differences.as_ref()) {
                    Ok(text) => components.extend(text),
                    // The component that requires it will bring it along.
                    Err(_)
                        if saveable.is_required
                            && self.component_type(saveable.id).ok().is_none_or(is_bevys) => {}
                    Err(reason) => return Err(reason),
                },
            }
        }
        let without = self.write_removed(differences.as_ref())?;
        for (name, mut items) in [
            ("components", components),
            ("without", without),
            ("swarms", swarms),
        ] {
            items.sort_unstable();
            add_list(text, name, &items);
        }
        self.write_order(item, text);
        Ok(())
    }

    /// A root's name is always its own. A part's is written only if it differs from the prefab's.
    fn write_name(&mut self, item: &Item, differences: Option<&Differences>, text: &mut String) {
        let world = self.world;
        let (name, mut inherited) = (world.get::<Name>(item.entity), None);
        if item.place.is_some()
            && let Some((differences, id)) = differences.zip(world.component_id::<Name>())
        {
            if differences.is_untouched(id) {
                return;
            }
            inherited = differences
                .inherits(id)
                .and_then(|(author, _)| world.get(author));
        }
        if name != inherited && !self.game().settings.leaves_out(TypeId::of::<Name>()) {
            _ = write!(text, "name: {}, ", quote(name.map_or("", Name::as_str)));
        }
    }

    /// The items of `without`.
    fn write_removed(&mut self, differences: Option<&Differences>) -> Result<Vec<String>, Refusal> {
        let (world, mut without) = (self.world, Vec::new());
        let removed = differences.into_iter().flat_map(Differences::removed);
        for id in removed.filter(|&id| Some(id) != world.component_id::<Name>()) {
            let type_id = world
                .components()
                .get_info(id)
                .and_then(ComponentInfo::type_id);
            if let Some((directive, subject)) = Directive::of(world, id) {
                without.push(format!("{directive:?}({})", self.component_name(subject)?));
            } else if type_id.is_some_and(|it| !self.game().settings.leaves_out(it)) {
                without.push(self.component_name(id)?);
            }
        }
        Ok(without)
    }

    fn refers_outside(&mut self, item: &Item, id: ComponentId) -> bool {
        let (world, survey) = (
            self.world,
            &self.game.as_ref().expect("a game is being written").survey,
        );
        let is_outside = |target: Entity| {
            let is_live = world
                .get_entity(target)
                .is_ok_and(|it| !it.contains::<Prefab>());
            is_live
                && survey
                    .item_of(target)
                    .is_none_or(|it| survey.items[it].entry != item.entry)
        };
        may_refer(world, id)
            && references(world, id, item.entity)
                .into_iter()
                .flatten()
                .any(is_outside)
    }

    /// `None` if a loaded entity would have this value anyway.
    fn write_difference(
        &mut self,
        entity: EntityRef,
        saveable: &Saveable,
        differences: Option<&Differences>,
    ) -> Result<Option<String>, Refusal> {
        let world = self.world;
        let type_ = (self.component_type(saveable.id))
            .map_err(|reason| reason + " Or leave it out with `SaveSettings`.")?;
        let read = |entity: Entity| {
            type_
                .data::<ReflectComponent>()?
                .reflect(world.get_entity(entity).ok()?)
        };
        let Some(value) = read(entity.id()) else {
            return Ok(None);
        };
        let present = match &saveable.kind {
            Kind::Running(saved_as) => saved_as.0(world, value),
            _ => None,
        };
        let inherited = differences.and_then(|it| it.inherits(saveable.id));
        let comes_anyway = inherited.map_or(saveable.is_required, |(_, is_copied)| is_copied);
        let inherited = inherited.and_then(|(author, _)| read(author));
        self.write_statement(
            type_,
            present.as_deref().unwrap_or(value),
            inherited,
            comes_anyway,
        )
    }

    fn write_swarm(
        &mut self,
        entity: EntityRef,
        id: ComponentId,
        kind: &ReflectSwarm,
    ) -> Result<String, Refusal> {
        let path = self.component_type(id)?.type_info().type_path();
        let swarm = (kind.read)(entity).ok_or("it has lost a swarm.")?;
        let mut text = format!(
            "(kind: {}, base: {}, members: [\n",
            quote(path),
            self.name_of(swarm.prefab)?
        );
        for (index, transform) in swarm.transforms.iter().enumerate() {
            let mut fields = String::new();
            if let Some(transform) = self.write_changes(transform, Some(&Transform::IDENTITY))? {
                _ = write!(fields, "transform: {transform}, ");
            }
            if let Some(data) = (kind.data)(entity, index).filter(|data| !data.is::<()>()) {
                let (_, data) = self.reflected(data, path)?;
                _ = write!(
                    fields,
                    "data: {}, ",
                    self.write_value(data.as_partial_reflect())?
                );
            }
            let mut components = Vec::new();
            for (value, name) in swarm
                .components_of(index)
                .filter(|(it, _)| !it.is::<Playback>())
            {
                if !self.game().settings.leaves_out((*value).type_id()) {
                    components.extend(self.write_member_component(value, name)?);
                }
            }
            components.sort_unstable();
            add_list(&mut fields, "components", &components);
            _ = writeln!(text, "            ({}),", fields.trim_end_matches(", "));
        }
        Ok(text + "        ])")
    }

    fn write_member_component(
        &mut self,
        value: &dyn Any,
        name: &str,
    ) -> Result<Option<String>, Refusal> {
        let (type_, value) = self.reflected(value, name)?;
        if !type_.contains::<ReflectMemberComponent>() || !type_.contains::<ReflectComponent>() {
            return Err(format!(
                "a member has a `{name}`. Add `#[reflect(Component, MemberComponent)]` to that, or leave it out with `SaveSettings`."
            ));
        }
        let present = type_
            .data::<ReflectSavedAs>()
            .and_then(|it| it.0(self.world, value));
        self.write_statement(type_, present.as_deref().unwrap_or(value), None, false)
    }

    fn reflected<'v>(
        &self,
        value: &'v dyn Any,
        owner: &str,
    ) -> Result<(&'a TypeRegistration, &'v dyn Reflect), Refusal> {
        let reflect =
            |type_: &'a TypeRegistration| Some((type_, reflect_any(value, type_.data()?)?));
        (self.registry.get((*value).type_id()).and_then(reflect))
            .ok_or_else(|| format!("a value in `{owner}` is not registered. Derive `Reflect` for its type, and register it with `register_type`."))
    }
}
