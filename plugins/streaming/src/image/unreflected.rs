//! Keeps placeholders from the materials that could never be told that their image has arrived.
//!
//! A material binds its textures once, and only reflection can have it do so again. So the
//! placeholders are out of the render assets while the other materials are prepared. Bevy then
//! tries those again in each frame, as it does for any image that is still loading.

use bevy_app::App;
use bevy_asset::AssetId;
use bevy_ecs::prelude::*;
use bevy_image::Image;
use bevy_reflect::TypeRegistry;
use bevy_render::{
    MainWorld, Render, RenderApp, RenderStartup, RenderSystems,
    render_asset::{RenderAssets, prepare_assets},
    texture::GpuImage,
};

use super::{compat::material_systems, upload::Uploads, users::is_followed};

#[derive(Resource, Default)]
pub(super) struct Placeholders {
    ids: Vec<AssetId<Image>>,
    hidden: Vec<(AssetId<Image>, GpuImage)>,
}

pub(super) fn add_to(app: &mut App) {
    let registry = app.world().resource::<AppTypeRegistry>().clone();
    let Some(render_app) = app.get_sub_app_mut(RenderApp) else {
        return;
    };
    // Bevy adds a material's systems when its plugin finishes, which may be after ours.
    let install = move |world: &mut World| {
        world.schedule_scope(Render, |_, schedule| {
            add_systems(schedule, &registry.read())
        });
    };
    (render_app.init_resource::<Placeholders>()).add_systems(
        RenderStartup,
        install
            .run_if(run_once)
            .in_set(crate::StreamingSystems::Images)
            .ambiguous_with_all(),
    );
}

fn add_systems(schedule: &mut Schedule, registry: &TypeRegistry) {
    let mut hide = hide.after(prepare_assets::<GpuImage>);
    let mut show = show.into_configs();
    for (material, set) in material_systems(schedule) {
        if is_followed(registry, &material) {
            show = show.before(set);
        } else {
            (hide, show) = (hide.before(set), show.after(set));
        }
    }
    schedule.add_systems(
        (hide, show)
            .chain()
            .run_if(|placeholders: Res<Placeholders>| !placeholders.ids.is_empty())
            .in_set(RenderSystems::PrepareAssets)
            .ambiguous_with_all(),
    );
}

pub(super) fn extract(world: Res<MainWorld>, mut placeholders: ResMut<Placeholders>) {
    placeholders.ids.clear();
    (placeholders.ids).extend(world.resource::<Uploads>().targets());
}

fn hide(placeholders: ResMut<Placeholders>, mut images: ResMut<RenderAssets<GpuImage>>) {
    let Placeholders { ids, hidden } = placeholders.into_inner();
    hidden.extend(ids.iter().filter_map(|&id| Some((id, images.remove(id)?))));
}

fn show(mut placeholders: ResMut<Placeholders>, mut images: ResMut<RenderAssets<GpuImage>>) {
    for (id, image) in placeholders.hidden.drain(..) {
        images.insert(id, image);
    }
}
