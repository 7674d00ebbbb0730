//! Clips that are baked before anything plays them.

use bevy_animation::AnimationClip;
use bevy_asset::Handle;
use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_model::internal::Poses;
use bevy_lineage_support::internal::TableRef;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use crate::{
    clips::{Clips, Found},
    playing::Outlook,
};

/// On any entity or prefab: has clips baked for the GPU in the background, and keeps them so.
///
/// Any other clip is baked in the frame in which it is first played. A loading screen can wait until
/// `InstancingStats::baking` is zero.
#[derive(Component, Reflect, Clone, Debug, Default)]
#[reflect(Component, Default, Clone, Debug)]
#[component(immutable, on_insert = wake, on_discard = wake)]
#[type_path = "bevy_lineage"]
pub struct BakeClips(pub Vec<Handle<AnimationClip>>);

fn wake(mut world: DeferredWorld, _: HookContext) {
    if let Some(mut outlook) = world.get_resource_mut::<Outlook>() {
        outlook.has_other_clips_ahead = true;
    }
}

pub(crate) fn list(world: &mut World, clips: &mut Clips) {
    let (mut ahead, mut awaited) = (Vec::new(), 0);
    for table in TableRef::having::<BakeClips>(world) {
        for (&entity, own) in table
            .entities()
            .iter()
            .zip(table.column::<BakeClips>().unwrap_or_default())
        {
            for handle in &own.0 {
                match clips.find(world, handle) {
                    Found::Loading => awaited += 1,
                    Found::Ready(clip) if clip.motion.is_bakeable() => {
                        ahead.push(clip.motion.clone())
                    }
                    _ => clips.complain(world, handle, (entity, "cannot have a clip baked")),
                }
            }
        }
    }
    let mut poses = world.resource_mut::<Poses>();
    (poses.ahead, poses.awaited) = (ahead, awaited);
}
