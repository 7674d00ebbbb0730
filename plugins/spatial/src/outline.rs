//! What one entity or one prefab part shows, as far as a search or a ray cares.

use alloc::sync::Arc;

use bevy_asset::{Asset, AssetEvent, AssetId, Assets, UntypedAssetId};
use bevy_camera::{
    primitives::{Aabb, MeshAabb},
    visibility::{NoAutoAabb, RenderLayers, VisibilityRange},
};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_image::{Image, TextureAtlasLayout};
use bevy_lineage_model::{
    AtlasIndex,
    internal::{Holder, Layers, Overlay, Override, Resolver, Space, Subject, boxes::merge},
};
use bevy_math::{Vec2, Vec3A, bounding::Aabb3d};
use bevy_mesh::{
    Mesh, Mesh2d, Mesh3d,
    skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_sprite::{Anchor, Sprite};

/// It needs no material, since a server has none.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Outline {
    pub(crate) mesh: Option<(AssetId<Mesh>, Space)>,
    /// The holder of a sprite that it shares.
    pub(crate) sprite: Option<Holder>,
    pub(crate) range: Option<VisibilityRange>,
    pub(crate) layers: Layers,
    /// The corners of the box around all that it shows, as bits, so that it can be a key.
    corners: Option<[[u32; 3]; 2]>,
    /// The other assets that its shape depends on.
    assets: [Option<UntypedAssetId>; 3],
}

impl Outline {
    pub(crate) fn empty() -> Self {
        Self {
            mesh: None,
            sprite: None,
            range: None,
            layers: Layers(RenderLayers::default()),
            corners: None,
            assets: [None; 3],
        }
    }

    /// In its own space. `None` if it shows nothing, or nothing that has been loaded.
    pub(crate) fn bounds(&self) -> Option<Aabb3d> {
        let [min, max] = (self.corners?).map(|it| Vec3A::from_array(it.map(f32::from_bits)));
        Some(Aabb3d { min, max })
    }

    /// Whether it has a mesh or a sprite, loaded or not.
    pub(crate) fn may_show(&self) -> bool {
        self.mesh.is_some() || self.assets[0].is_some()
    }

    /// The same below a folded root.
    pub(crate) fn under(self, overlay: &Overlay) -> Self {
        Self {
            range: overlay.range_for(self.range.as_ref()),
            layers: Layers(overlay.layers_for(&self.layers.0).clone()),
            ..self
        }
    }

    pub(crate) fn uses_any(&self, assets: &HashSet<UntypedAssetId>) -> bool {
        let mesh = self.mesh.map(|(mesh, _)| mesh.untyped());
        (self.assets.iter().chain([&mesh]).flatten()).any(|asset| assets.contains(asset))
    }
}

/// Reads outlines, and tells when their assets have changed.
pub(crate) struct Outlines {
    pub(crate) resolver: Arc<Resolver>,
    mesh_bounds: HashMap<AssetId<Mesh>, Option<Aabb>>,
    /// The assets that any outline has depended on.
    used: HashSet<UntypedAssetId>,
    meshes: MessageCursor<AssetEvent<Mesh>>,
    images: MessageCursor<AssetEvent<Image>>,
    layouts: MessageCursor<AssetEvent<TextureAtlasLayout>>,
    bindposes: MessageCursor<AssetEvent<SkinnedMeshInverseBindposes>>,
}

impl Outlines {
    pub(crate) fn new(world: &mut World) -> Self {
        Self {
            resolver: Arc::new(Resolver::new(world, true)),
            mesh_bounds: HashMap::new(),
            used: HashSet::new(),
            meshes: MessageCursor::default(),
            images: MessageCursor::default(),
            layouts: MessageCursor::default(),
            bindposes: MessageCursor::default(),
        }
    }

    pub(crate) fn of_part(&mut self, world: &World, part: Entity, own: &[Override]) -> Outline {
        Subject::part(world, part).map_or_else(Outline::empty, |it| self.outline(&it.with(own)))
    }

    pub(crate) fn outline(&mut self, subject: &Subject) -> Outline {
        let (world, resolver) = (subject.world, &self.resolver);
        let solid = (subject.get_shared::<Mesh3d>(resolver.mesh(Space::Solid)))
            .map(|it| (it.id(), Space::Solid));
        let mesh = solid.or_else(|| {
            let flat = subject.get_shared::<Mesh2d>(resolver.mesh(Space::Flat))?;
            Some((flat.id(), Space::Flat))
        });
        let sprite = subject.get_shared::<Sprite>(resolver.sprite);

        let fixed = subject.get::<NoAutoAabb>().and(subject.get::<Aabb>());
        let of_mesh = mesh.and_then(|(id, _)| {
            let measure = || asset(world, id)?.compute_aabb();
            let aabb =
                (fixed.copied()).or_else(|| *self.mesh_bounds.entry(id).or_insert_with(measure))?;
            Some(Aabb3d::new(aabb.center, aabb.half_extents.abs()))
        });
        let of_sprite = sprite.and_then(|sprite| sprite_bounds(subject, sprite));
        let bounds = of_mesh
            .into_iter()
            .chain(of_sprite)
            .reduce(|a, b| merge(&a, &b));
        let assets = [
            sprite.map(|it| it.image.id().untyped()),
            sprite.and_then(|it| Some(it.texture_atlas.as_ref()?.layout.id().untyped())),
            (subject.get::<SkinnedMesh>()).map(|it| it.inverse_bindposes.id().untyped()),
        ];
        self.used.extend(assets.into_iter().flatten());
        self.used.extend(mesh.map(|(id, _)| id.untyped()));
        Outline {
            mesh,
            sprite: resolver.sprite(subject),
            range: resolver.range_of(subject).cloned(),
            layers: Layers(subject.layers().clone()),
            corners: bounds.map(|it| [it.min, it.max].map(|it| it.to_array().map(f32::to_bits))),
            assets,
        }
    }

    /// The assets in use that have come, gone or changed since the last call.
    pub(crate) fn changed_assets(&mut self, world: &World) -> HashSet<UntypedAssetId> {
        let mut changed = HashSet::new();
        let mut note = |id| {
            // An outline that is read again puts it back.
            if self.used.remove(&id) {
                changed.insert(id);
            }
        };
        for mesh in events(world, &mut self.meshes) {
            self.mesh_bounds.remove(&mesh);
            note(mesh.untyped());
        }
        events(world, &mut self.images).for_each(|id| note(id.untyped()));
        events(world, &mut self.layouts).for_each(|id| note(id.untyped()));
        events(world, &mut self.bindposes).for_each(|id| note(id.untyped()));
        changed
    }
}

fn events<'a, A: Asset>(
    world: &'a World,
    cursor: &'a mut MessageCursor<AssetEvent<A>>,
) -> impl Iterator<Item = AssetId<A>> {
    let events = world.get_resource().map(|all| cursor.read(all));
    events
        .into_iter()
        .flatten()
        .filter_map(|event| match *event {
            AssetEvent::Added { id } | AssetEvent::Modified { id } | AssetEvent::Removed { id } => {
                Some(id)
            }
            _ => None,
        })
}

pub(crate) fn asset<A: Asset>(world: &World, id: AssetId<A>) -> Option<&A> {
    world.get_resource::<Assets<A>>()?.get(id)
}

fn sprite_bounds(subject: &Subject, sprite: &Sprite) -> Option<Aabb3d> {
    let of_cell = || {
        let atlas = sprite.texture_atlas.as_ref()?;
        let index = subject.get::<AtlasIndex>().map_or(atlas.index, |it| it.0);
        let cell = asset(subject.world, atlas.layout.id())?
            .textures
            .get(index)?;
        Some(cell.size().as_vec2())
    };
    let size = (sprite.custom_size.or(sprite.rect.map(|rect| rect.size())))
        .or_else(of_cell)
        .or_else(|| Some(asset(subject.world, sprite.image.id())?.size_f32()))?;
    let anchor = subject.get::<Anchor>().map_or(Vec2::ZERO, |it| it.0);
    Some(Aabb3d::new(
        (-anchor * size).extend(0.0),
        (size.abs() / 2.0).extend(0.0),
    ))
}
