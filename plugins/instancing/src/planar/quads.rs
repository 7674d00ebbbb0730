//! The rectangles that a sprite consists of, laid out as Bevy lays them out.

use core::hash::{BuildHasher, Hash, Hasher};

use bevy_asset::Assets;
use bevy_color::{ColorToComponents, LinearRgba};
use bevy_ecs::prelude::*;
use bevy_image::{Image, TextureAtlasLayout};
use bevy_lineage_model::AtlasIndex;
use bevy_math::{BVec2, Rect, Vec2, Vec3A};
use bevy_platform::hash::FixedHasher;
use bevy_sprite::{Sprite, SpriteImageMode, SpriteScalingMode, TextureSlice};

/// How far a mesh or a sprite reaches from its place.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) centered: Vec3A,
    /// The size that a sprite's anchor is a share of.
    pub(super) anchored: Vec2,
}

#[derive(Clone, Copy)]
pub(super) struct Quad {
    pub(super) size: Vec2,
    /// Its lower left corner, when the anchor is the centre.
    pub(super) corner: Vec2,
    /// The size that the anchor is a share of.
    pub(super) anchored: Vec2,
    /// The texture coordinates of that corner, and the way from there to the opposite one.
    pub(super) uv: [Vec2; 2],
}

/// A sprite with each atlas index that its instances can have.
#[derive(Default)]
pub(super) struct Frames {
    pub(super) color: LinearRgba,
    quads: Vec<Quad>,
    /// Where each frame starts and the last ends. The first is the sprite's own. Those of the atlas
    /// may follow, and then one for an index that the atlas lacks.
    bounds: Vec<usize>,
    /// A hash of all the above.
    pub(super) digest: u64,
    /// How far the quads reach from the centre, and the largest size that an anchor is a share of.
    reach: [Vec2; 2],
}

impl Frames {
    /// Makes these the frames of a sprite. `None` until its image has loaded.
    pub(super) fn read(&mut self, world: &World, sprite: &Sprite, every_index: bool) -> Option<()> {
        let image = world
            .get_resource::<Assets<Image>>()?
            .get(&sprite.image)?
            .size_f32();
        let atlas = sprite.texture_atlas.as_ref();
        let layout = atlas.and_then(|atlas| {
            world
                .get_resource::<Assets<TextureAtlasLayout>>()?
                .get(&atlas.layout)
        });
        let count = match layout {
            Some(layout) if every_index => layout.textures.len() + 1,
            _ => 0,
        };

        self.color = sprite.color.into();
        self.quads.clear();
        self.bounds.clear();
        self.bounds.push(0);
        for index in core::iter::once(atlas.map_or(0, |atlas| atlas.index)).chain(0..count) {
            let cell = layout.and_then(|layout| Some(layout.textures.get(index)?.as_rect()));
            let whole = layout.map_or(image, |layout| layout.size.as_vec2());
            match slices(sprite, whole, cell) {
                Some(slices) => {
                    (self.quads).extend(slices.iter().map(|slice| sliced(sprite, image, slice)))
                }
                None => self.quads.push(single(sprite, image, cell)),
            }
            self.bounds.push(self.quads.len());
        }
        self.measure();
        Some(())
    }

    fn measure(&mut self) {
        let mut hasher = FixedHasher.build_hasher();
        (&self.bounds, self.color.to_f32_array().map(f32::to_bits)).hash(&mut hasher);
        self.reach = [Vec2::ZERO; 2];
        for quad in &self.quads {
            let numbers = [
                quad.size,
                quad.corner,
                quad.anchored,
                quad.uv[0],
                quad.uv[1],
            ];
            hasher.write(bytemuck::cast_slice(&numbers.map(|it| it.to_array())));
            let furthest = quad.corner.abs().max((quad.corner + quad.size).abs());
            self.reach = [
                self.reach[0].max(furthest),
                self.reach[1].max(quad.anchored.abs()),
            ];
        }
        self.digest = hasher.finish();
    }

    pub(super) fn reach(&self) -> Reach {
        Reach {
            centered: self.reach[0].extend(0.0).into(),
            anchored: self.reach[1],
        }
    }

    #[inline]
    pub(super) fn quads(&self, index: Option<AtlasIndex>) -> &[Quad] {
        let frame = index.map_or(0, |index| {
            index.0.saturating_add(1).min(self.bounds.len() - 2)
        });
        &self.quads[self.bounds[frame]..self.bounds[frame + 1]]
    }

    pub(super) fn has_one_quad_each(&self) -> bool {
        self.bounds.iter().copied().eq(0..=self.quads.len())
    }
}

/// Images run downwards, and quads upwards.
fn uv_of(sprite: &Sprite, image: Vec2, rect: Rect) -> [Vec2; 2] {
    let start = Vec2::new(rect.min.x, rect.max.y) / image;
    let way = rect.size() * Vec2::new(1.0, -1.0) / image;
    let flipped = BVec2::new(sprite.flip_x, sprite.flip_y);
    [
        Vec2::select(flipped, start + way, start),
        Vec2::select(flipped, -way, way),
    ]
}

fn single(sprite: &Sprite, image: Vec2, cell: Option<Rect>) -> Quad {
    let origin = cell.map_or(Vec2::ZERO, |cell| cell.min);
    let within = sprite.rect.map(|rect| Rect {
        min: rect.min + origin,
        max: rect.max + origin,
    });
    let rect = within.or(cell).unwrap_or(Rect {
        min: Vec2::ZERO,
        max: image,
    });
    let [mut start, mut way] = uv_of(sprite, image, rect);
    let mut size = sprite.custom_size.unwrap_or(rect.size());
    let mut anchored = size;

    if let Some(mode) = sprite.image_mode.scale() {
        use SpriteScalingMode::{FillCenter, FillEnd, FillStart, FitCenter, FitEnd, FitStart};
        let zoom = size / rect.size();
        let towards = match mode {
            FillStart | FitStart => Vec2::new(-1.0, 1.0),
            FillCenter | FitCenter => Vec2::ZERO,
            FillEnd | FitEnd => Vec2::new(1.0, -1.0),
        };
        if matches!(mode, FillStart | FillCenter | FillEnd) {
            let shown = zoom / zoom.max_element();
            start += way * (1.0 - shown) * (towards + 1.0) / 2.0;
            way *= shown;
        } else {
            let fitted = rect.size() * zoom.min_element();
            (size, anchored) = (fitted, fitted - (size - fitted) * towards);
        }
    }
    Quad {
        size,
        corner: anchored / -2.0,
        anchored,
        uv: [start, way],
    }
}

fn slices(sprite: &Sprite, whole: Vec2, cell: Option<Rect>) -> Option<Vec<TextureSlice>> {
    let texture_rect = match sprite.texture_atlas {
        Some(_) => cell?,
        None => sprite.rect.unwrap_or(Rect {
            min: Vec2::ZERO,
            max: whole,
        }),
    };
    match sprite.image_mode {
        SpriteImageMode::Sliced(ref slicer) => {
            Some(slicer.compute_slices(texture_rect, sprite.custom_size))
        }
        SpriteImageMode::Tiled {
            tile_x,
            tile_y,
            stretch_value,
        } => {
            let draw_size = sprite.custom_size.unwrap_or(whole);
            Some(
                TextureSlice {
                    texture_rect,
                    draw_size,
                    offset: Vec2::ZERO,
                }
                .tiled(stretch_value, (tile_x, tile_y)),
            )
        }
        SpriteImageMode::Auto | SpriteImageMode::Scale(_) => None,
    }
}

fn sliced(sprite: &Sprite, image: Vec2, slice: &TextureSlice) -> Quad {
    let flipped = BVec2::new(sprite.flip_x, sprite.flip_y);
    Quad {
        size: slice.draw_size,
        corner: Vec2::select(flipped, -slice.offset, slice.offset) - slice.draw_size / 2.0,
        anchored: sprite
            .custom_size
            .or(sprite.rect.map(|rect| rect.size()))
            .unwrap_or_default(),
        uv: uv_of(sprite, image, slice.texture_rect),
    }
}
