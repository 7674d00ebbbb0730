//! A glTF as instances, against Bevy's own spawning of it.

use std::path::Path;

use bevy::{asset::io::embedded::EmbeddedAssetRegistry, prelude::*};
use bevy_lineage::prelude::*;
use scenes::model::Model;

use super::stage::*;

picture_tests! {
    fn a_gltf_with_a_skin(stage) {
        let mut model = Model::totem(4);
        let (bone, skin) = (model.add_node(None, "bone", Vec3::Z * 0.6), model.add_box(None, "skin", Vec3::ZERO, Srgba::BLUE));
        model.add_skin(skin, bone);
        stage.resource::<EmbeddedAssetRegistry>().insert_asset(default(), Path::new("totem.glb"), model.glb());
        let server = stage.resource::<AssetServer>().clone();
        let scene: Handle<WorldAsset> = server.load("embedded://totem.glb#Scene0");

        let prefab = stage.instanced.then(|| stage.spawn((Prefab, Instanced, PrefabSource(server.add(scene.clone().into())))).id());
        for index in 0..12 {
            let mut entity = stage.spawn(spot(index));
            match prefab {
                Some(prefab) => entity.insert(IsA(prefab)),
                None => entity.insert(WorldAssetRoot(scene.clone())),
            };
            let entity = entity.id();
            stage.placed.push(entity);
        }
        while server.load_state(&scene).is_loading() {
            stage.app.update();
        }
        stage.shoot(Paths { grouped: 48, fallen_back: 12 });
    }
}
