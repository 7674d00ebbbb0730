//! Says how an entity is drawn.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Space, why_asked};
use bevy_lineage_prefab::{Instanced, PrefabWorldExt};
use bevy_lineage_spatial::internal::Content;
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_sprite::Sprite;

use crate::{batch::fallback::OWN_LOOK, source::Sources};

/// Whether an entity was drawn by instancing in the last frame, and if not, why.
pub fn explain_drawing(world: &World, entity: EntityRef) -> String {
    let (id, sources) = (entity.id(), Sources::of(world));
    let content = sources.and_then(|sources| sources.members.content_of(id));
    let own = sources.and_then(|all| all.groups.get(all.models.own_group_of(content?)?));
    let fallback = own.and_then(|it| it.value.fallback);
    if let Some((sources, model)) = sources.zip(content.and_then(Content::model)) {
        let (amounts, alike) = (sources.models[model].amounts, sources.models.members(model));
        let mut answer = format!(
            "yes, as one of {alike} alike, with {} in 3D and {} folded in 2D",
            amounts.drawn, amounts.flat
        );
        if amounts.fallen_back > 0 {
            let count = amounts.fallen_back;
            answer += &format!("; Bevy draws {count} of its parts, which fall back");
        }
        return match fallback.map(|it| it.explain()) {
            Some(why) => format!("no, Bevy draws it, because {why}. Its folded parts: {answer}"),
            None => answer,
        };
    }
    if world.get_shared::<Sprite>(id).is_none()
        && world.get_shared::<Mesh2d>(id).is_none()
        && world.get_shared::<Mesh3d>(id).is_none()
    {
        return "no, it has no mesh or sprite".to_owned();
    }
    if !entity.contains::<Instanced>() {
        return "no, Bevy draws it, because it is no instance of an `Instanced` prefab".to_owned();
    }
    if let Some(cause) = why_asked(world, id) {
        return format!("no, Bevy draws it, because {cause}");
    }
    if let Some(group) = own {
        return match fallback {
            Some(reason) => format!("no, Bevy draws it, because {}", reason.explain()),
            None => {
                let levels = sources.map_or(0, |all| all.levels.of(group.key.mesh).len());
                let mut answer = format!("yes, in a draw group of {}", group.value.members);
                if group.value.may_be_sorted {
                    answer += ", sorted by distance";
                }
                if group.key.settings.has_levels {
                    answer += &format!(", with {levels} levels of detail");
                }
                answer
            }
        };
    }
    let is_flat = |Sources { resolver, .. }: &Sources| {
        resolver.instance(world, id).is_some_and(|subject| {
            resolver.sprite(&subject).is_some() || resolver.surface(&subject, Space::Flat).is_some()
        })
    };
    let answer = if sources.is_some_and(|sources| sources.draws_flat && is_flat(sources)) {
        "yes, in 2D"
    } else if entity.contains::<Mesh3d>()
        || entity.contains::<Mesh2d>()
        || entity.contains::<Sprite>()
    {
        return format!("no, Bevy draws it, because {OWN_LOOK}");
    } else {
        "no: it has no material, is disabled or has had no frame yet, or the app has no renderer"
    };
    answer.to_owned()
}
