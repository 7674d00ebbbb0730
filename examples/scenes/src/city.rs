//! A town of 230,000 boxes, from models that nest ten deep: city, district, block, lot, building,
//! floor, side, door, frame and rectangle.

use bevy::prelude::*;

use crate::{
    Build,
    catalog::{Catalog, ModelId, Part},
    daylight::spawn_daylight,
    shape::{hex, quarter_turns},
};

const DISTRICTS_ACROSS: f32 = 5.0;
const SHAPES_PER_BLOCK: usize = 2300;
const BLOCK: Vec2 = Vec2::new(56.0, 42.0);
pub(crate) const DISTRICT: Vec2 = Vec2::new(BLOCK.x * 2.0, BLOCK.y * 2.0);
const WIDTH: f32 = 10.0;
const STOREY: f32 = 3.0;
const WALLS: [u32; 6] = [0xe9d8b8, 0xc4694a, 0xf0ebe0, 0xd9a55b, 0x9fb4c4, 0x8fae8b];

/// Spawns the town at startup, and circles the camera over it.
#[derive(Clone, Copy)]
pub struct CityPlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of shapes, as a multiple of the default.
    pub scale: f32,
}

impl Plugin for CityPlugin {
    fn build(&self, app: &mut App) {
        let city = *self;
        app.add_systems(Startup, move |world: &mut World| city.spawn(world))
            .add_systems(Update, circle_camera);
    }
}

impl CityPlugin {
    fn spawn(self, world: &mut World) {
        let mut catalog = Catalog::new(world, self.build);
        let district = Town::new(&mut catalog).district();
        let across = ((DISTRICTS_ACROSS * self.scale.sqrt()).round() as usize).max(1);
        let city = catalog.group("city", grid(district, across, DISTRICT));
        catalog.spawn(city, [Transform::IDENTITY]);
        if catalog.draws() {
            spawn_daylight(
                world,
                Transform::from_xyz(-50.0, 52.0, 95.0).looking_at(Vec3::ZERO, Vec3::Y),
            );
        }
    }
}

/// A square of one model, of which every other is turned round.
pub(crate) fn grid(model: ModelId, across: usize, pitch: Vec2) -> impl Iterator<Item = Part> {
    (0..across * across).map(move |index| {
        let cell = Vec2::new((index % across) as f32, (index / across) as f32);
        let at = (cell - (across - 1) as f32 / 2.0) * pitch;
        let place = Transform::from_xyz(at.x, 0.0, at.y);
        (place.with_rotation(quarter_turns(index % 2 * 2)), model)
    })
}

/// Until the user takes over.
fn circle_camera(
    mut camera: Single<&mut Transform, With<Camera3d>>,
    keys: Res<ButtonInput<KeyCode>>,
    mouse: Res<ButtonInput<MouseButton>>,
    time: Res<Time>,
    mut stopped: Local<bool>,
) {
    *stopped |= keys.get_pressed().len() + mouse.get_pressed().len() > 0;
    if !*stopped {
        camera.rotate_around(Vec3::ZERO, Quat::from_rotation_y(0.08 * time.delta_secs()));
    }
}

/// Every shape is one unit cube, scaled.
pub(crate) struct Town<'a, 'w> {
    catalog: &'a mut Catalog<'w>,
    cube: Handle<Mesh>,
    walls: [ModelId; 6],
    trim: ModelId,
    dark: ModelId,
    leaves: ModelId,
    window: ModelId,
    door: ModelId,
}

fn cuboid(model: ModelId, center: [f32; 3], size: [f32; 3]) -> Part {
    (
        Transform::from_translation(center.into()).with_scale(size.into()),
        model,
    )
}

fn rectangle(catalog: &mut Catalog, cube: &Handle<Mesh>, color: u32) -> ModelId {
    let paint = catalog.paint(hex(color));
    catalog.solid("rectangle", cube, &paint)
}

/// A panel in a frame of four rectangles.
fn opening(
    catalog: &mut Catalog,
    name: &'static str,
    [trim, panel]: [ModelId; 2],
    width: f32,
    height: f32,
) -> ModelId {
    let uprights =
        [-0.5, 0.5].map(|end| cuboid(trim, [end * width, 0.0, 0.0], [0.14, height, 0.24]));
    let beams =
        [-0.5, 0.5].map(|end| cuboid(trim, [0.0, end * height, 0.0], [width + 0.3, 0.14, 0.34]));
    let frame = catalog.group("frame", uprights.into_iter().chain(beams));
    catalog.group(
        name,
        [
            (Transform::IDENTITY, frame),
            cuboid(panel, [0.0; 3], [width, height - 0.02, 0.1]),
        ],
    )
}

impl<'a, 'w> Town<'a, 'w> {
    pub(crate) fn new(catalog: &'a mut Catalog<'w>) -> Self {
        let cube = catalog.asset(Cuboid::default());
        let [trim, dark, leaves, glass, wood] = [0xf6f3ec, 0x565b63, 0x5c9a4a, 0x3d5a78, 0x7a3f24]
            .map(|color| rectangle(catalog, &cube, color));
        Self {
            walls: WALLS.map(|color| rectangle(catalog, &cube, color)),
            window: opening(catalog, "window", [trim, glass], 1.4, 1.5),
            door: opening(catalog, "door", [trim, wood], 1.5, 2.3),
            catalog,
            cube,
            trim,
            dark,
            leaves,
        }
    }

    /// Four blocks.
    pub(crate) fn district(&mut self) -> ModelId {
        let blocks = [0, 1, 2, 3].map(|kind| self.block(kind));
        let corners = [(-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5)]
            .map(|(x, z)| Transform::from_xyz(x * BLOCK.x, 0.0, z * BLOCK.y));
        (self.catalog).group("district", corners.into_iter().zip(blocks))
    }

    fn side(&mut self, wall: ModelId, with_door: bool) -> ModelId {
        let openings = [-3.0, 0.0, 3.0].map(|x| match with_door && x == 0.0 {
            true => (Transform::from_xyz(x, 1.25, 0.0), self.door),
            false => (Transform::from_xyz(x, 1.6, 0.0), self.window),
        });
        // Each wall ends where the next begins, so that no two faces coincide.
        let wall = cuboid(
            wall,
            [-0.15, STOREY / 2.0, -0.15],
            [WIDTH - 0.3, STOREY, 0.3],
        );
        self.catalog
            .group("side", openings.into_iter().chain([wall]))
    }

    fn floor(&mut self, wall: ModelId, with_door: bool) -> ModelId {
        let (plain, front) = (self.side(wall, false), self.side(wall, with_door));
        let sides = (0..4).map(|turns| {
            let place = Transform::from_rotation(quarter_turns(turns))
                * Transform::from_xyz(0.0, 0.0, WIDTH / 2.0);
            (place, if turns == 0 { front } else { plain })
        });
        let ledge = cuboid(
            self.trim,
            [0.0, STOREY, 0.0],
            [WIDTH + 0.4, 0.2, WIDTH + 0.4],
        );
        self.catalog.group("floor", sides.chain([ledge]))
    }

    fn lot(&mut self, wall: ModelId, storeys: usize) -> ModelId {
        let (ground, upper) = (self.floor(wall, true), self.floor(wall, false));
        let floors = (0..storeys).map(|storey| {
            (
                Transform::from_xyz(0.0, storey as f32 * STOREY, 0.0),
                if storey == 0 { ground } else { upper },
            )
        });
        let top = storeys as f32 * STOREY;
        let roof = [
            cuboid(
                self.dark,
                [0.0, top + 0.25, 0.0],
                [WIDTH - 0.8, 0.3, WIDTH - 0.8],
            ),
            cuboid(wall, [2.0, top + 1.2, -1.5], [2.6, 1.6, 3.0]),
        ];
        let building = self.catalog.group("building", floors.chain(roof));
        let lawn = cuboid(self.leaves, [0.0, 0.0, 0.0], [13.0, 0.1, 13.0]);
        self.catalog
            .group("lot", [(Transform::IDENTITY, building), lawn])
    }

    fn block(&mut self, kind: usize) -> ModelId {
        let pavement = rectangle(self.catalog, &self.cube, 0xbdb8ae);
        let mut parts = vec![
            cuboid(self.dark, [0.0, -0.3, 0.0], [BLOCK.x, 0.2, BLOCK.y]),
            cuboid(
                pavement,
                [0.0, -0.1, 0.0],
                [BLOCK.x - 9.0, 0.2, BLOCK.y - 9.0],
            ),
        ];
        let mut heights = [3, 8, 4, 7, 5, 6];
        heights.rotate_left(kind);
        for (index, storeys) in heights.into_iter().enumerate() {
            let (column, row) = ((index % 3) as f32 - 1.0, index / 3);
            let place = Transform::from_xyz(column * 14.5, 0.0, 7.25 - row as f32 * 14.5)
                .with_rotation(quarter_turns(row * 2));
            parts.push((
                place,
                self.lot(self.walls[(index + kind * 2) % WALLS.len()], storeys),
            ));
        }

        // Bollards along the two long kerbs make up the number.
        let bollards = SHAPES_PER_BLOCK
            - parts
                .iter()
                .map(|&(_, part)| self.catalog.solids_in(part))
                .sum::<usize>();
        let trim = self.trim;
        let bollards = (0..bollards).map(|index| {
            let x = ((index / 2) as f32 / (bollards / 2) as f32 - 0.5) * (BLOCK.x - 11.0);
            cuboid(
                trim,
                [
                    x,
                    0.35,
                    (BLOCK.y / 2.0 - 5.0) * if index % 2 == 0 { 1.0 } else { -1.0 },
                ],
                [0.16, 0.7, 0.16],
            )
        });
        parts.extend(bollards);
        self.catalog.group("block", parts)
    }
}
