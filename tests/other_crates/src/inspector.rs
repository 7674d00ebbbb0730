//! The inspector in a real window, with the clicks and keys of `xdotool`. It needs a display, as
//! that of `xvfb-run`, and leaves its screenshots in the temporary folder.

use std::{
    process::Command,
    sync::{Mutex, mpsc},
    time::{Duration, Instant},
};

use bevy::{
    log::LogPlugin,
    prelude::*,
    render::view::screenshot::{Screenshot, save_to_disk},
    window::WindowPosition,
    winit::{WinitPlugin, WinitSettings},
};
use bevy_egui::{EguiContexts, EguiPrimaryContextPass, egui};
use bevy_lineage::{
    diagnostics::Part,
    inspector::{Inspector, InspectorSystems},
    prelude::*,
};

#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
struct Health(u32);

/// It has no reflection.
#[derive(Component, Clone)]
struct Secret(#[expect(dead_code, reason = "it gives the type a size")] u8);

const EYE: Vec3 = Vec3::new(3.0, 6.0, 14.0);

const HOUSES: &str = r##"(prefabs: {
    "House": (components: [Folded, Health(10), Transform, Visibility], parts: [
        (name: "walls", components: [Mesh3d(Cuboid(x: 2, y: 2, z: 2)), MeshMaterial3d(StandardMaterial(base_color: "#d9c7a0"))]),
        (name: "roof", components: [
            Transform(translation: (0, 1.5, 0)),
            Mesh3d(Cuboid(x: 2.4, z: 2.4)), MeshMaterial3d(StandardMaterial(base_color: "#b5482f")),
        ]),
    ]),
    "Inn": (base: "House", components: [Health(25)]),
})"##;

/// Each text that egui has painted in the last frame, with its middle.
#[derive(Resource, Default)]
struct Texts(Vec<(String, Vec2)>);

fn read_texts(mut contexts: EguiContexts, mut texts: ResMut<Texts>) -> Result {
    let context = contexts.ctx_mut()?;
    let layers = context.memory(|it| Vec::from_iter(it.layer_ids()));
    texts.0.clear();
    context.graphics(|all| {
        for entry in layers
            .iter()
            .filter_map(|&it| all.get(it))
            .flat_map(|it| it.all_entries())
        {
            if let egui::Shape::Text(text) = &entry.shape {
                let middle = text.visual_bounding_rect().center();
                texts
                    .0
                    .push((text.galley.text().to_owned(), Vec2::new(middle.x, middle.y)));
            }
        }
    });
    Ok(())
}

type Job = Box<dyn FnOnce(&mut World) + Send>;

/// It sits on another thread, and gets at the world once in each frame.
struct User(mpsc::Sender<Job>);

impl User {
    fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut World) -> T + Send + 'static) -> T {
        let (answer, reply) = mpsc::channel();
        self.0
            .send(Box::new(move |world| _ = answer.send(job(world))))
            .unwrap();
        reply.recv().unwrap()
    }

    fn wait(&self, frames: usize) {
        (0..frames).for_each(|_| self.ask(|_| {}));
    }

    fn xdotool(&self, words: &str) {
        assert!(
            Command::new("xdotool")
                .args(words.split(' '))
                .status()
                .unwrap()
                .success()
        );
        self.wait(4);
    }

    fn point_at(&self, spot: Vec2) {
        self.xdotool(&format!("mousemove {} {}", spot.x as i32, spot.y as i32));
    }

    fn click_at(&self, spot: Vec2) {
        self.point_at(spot);
        self.xdotool("click 1");
    }

    fn drag(&self, from: Vec2, by: Vec2) {
        self.point_at(from);
        self.xdotool("mousedown 1");
        [0.5, 1.0]
            .into_iter()
            .for_each(|it| self.point_at(from + by * it));
        self.xdotool("mouseup 1");
    }

    /// Waits for a text that begins so.
    #[track_caller]
    fn find(&self, text: &str) -> Vec2 {
        let start = Instant::now();
        loop {
            let all = self.ask(|world| world.resource::<Texts>().0.clone());
            if let Some(found) = all.iter().find(|it| it.0.starts_with(text)) {
                return found.1;
            }
            assert!(
                start.elapsed() < Duration::from_secs(30),
                "{text:?} is not among {all:?}"
            );
        }
    }

    #[track_caller]
    fn click(&self, text: &str) {
        self.click_at(self.find(text));
    }

    /// Turns the wheel where the pointer is, until a text shows.
    #[track_caller]
    fn scroll_to(&self, text: &'static str) {
        let is_shown = move |world: &mut World| {
            let mut all = world.resource::<Texts>().0.iter();
            all.any(|it| it.0.starts_with(text) && it.1.y < 560.0)
        };
        for _ in 0..60 {
            if self.ask(is_shown) {
                return self.wait(20);
            }
            self.xdotool("click 5");
        }
        panic!("{text:?} does not come into view");
    }

    fn on_screen(&self, place: Vec3) -> Vec2 {
        self.ask(move |world| {
            let (camera, eye) = world
                .query::<(&Camera, &GlobalTransform)>()
                .single(world)
                .unwrap();
            camera.world_to_viewport(eye, place).unwrap()
        })
    }

    fn screenshot(&self, name: &str) {
        let path = std::env::temp_dir().join(format!("bevy_lineage_inspector_{name}.png"));
        self.ask(|world| {
            _ = world
                .spawn(Screenshot::primary_window())
                .observe(save_to_disk(path))
        });
        self.wait(4);
    }

    fn selection(&self) -> Option<Part> {
        self.ask(|world| world.resource::<Inspector>().selection.clone())
    }
}

impl Drop for User {
    fn drop(&mut self) {
        _ = self
            .0
            .send(Box::new(|world| _ = world.write_message(AppExit::Success)));
    }
}

fn spawn_village(world: &mut World) -> [Entity; 3] {
    let eye = Transform::from_translation(EYE).looking_at(Vec3::X * 3.0, Vec3::Y);
    world.spawn((Camera3d::default(), Msaa::Off, eye));
    world.spawn((
        DirectionalLight::default(),
        eye.looking_at(Vec3::X * 9.0, Vec3::Y),
    ));
    let server = world.resource::<AssetServer>().clone();
    [("House", -4.0), ("House", 0.0), ("Inn", 4.0)].map(|(name, x)| {
        let source = PrefabSource(server.load(format!("houses.prefab.ron#{name}")));
        world.spawn((source, Transform::from_xyz(x, 0.0, 0.0))).id()
    })
}

/// The roof of the house is selected, and has its middle there.
fn turn_and_scale(user: &User, house: Entity, middle: Vec3) {
    let place = || user.ask(move |world| *world.get_at::<Transform>(house, "roof").unwrap());
    let (before, radius) = (place(), middle.distance(EYE) * 0.1);
    user.click("Scale");
    user.drag(user.on_screen(middle + Vec3::Y), Vec2::NEG_Y * 40.0);
    assert!(place().scale.y > 1.3, "{:?}", place());
    assert_eq!(place().with_scale(Vec3::ONE), before);
    user.click("Revert");

    user.click("Turn");
    let on_ring = middle + Vec3::new(-1.0, 1.0, 0.0).normalize() * radius;
    user.drag(user.on_screen(on_ring), Vec2::X * 60.0);
    assert!(
        place().rotation.angle_between(Quat::IDENTITY) > 0.3,
        "{:?}",
        place()
    );
    assert_eq!(place().with_rotation(Quat::IDENTITY), before);
    user.screenshot("turned");
    user.click("Revert");
    assert_eq!(place(), before);
    user.click("Move");
}

/// The roof of the first house is selected.
fn edit_a_material(user: &User, houses: [Entity; 2]) {
    let roughness = |house| {
        user.ask(move |world| {
            let handle = world.get_at::<MeshMaterial3d<StandardMaterial>>(house, "roof");
            let material = world.resource::<Assets<StandardMaterial>>().get(handle?)?;
            Some(material.perceptual_roughness)
        })
    };
    user.click("Value");
    user.scroll_to("0.5");
    user.screenshot("material");
    user.click("0.5");
    user.xdotool("type 0.25");
    user.xdotool("key Return");
    assert_eq!(houses.map(roughness), [Some(0.25), Some(0.5)]);
    user.scroll_to("Apply");
    user.click("Apply");
    assert_eq!(houses.map(roughness), [Some(0.25); 2]);
    user.xdotool("click --repeat 60 --delay 1 4");
    user.wait(30);
}

fn use_the_inspector(user: &User, file: &std::path::Path) {
    let [first, second, inn] = user.ask(spawn_village);
    user.find("2, and 1 of variants");
    user.xdotool("search --name inspected windowfocus");
    user.screenshot("prefabs");

    // A click selects an instance, and another its folded part.
    let roof = user.on_screen(Vec3::new(-4.8, 1.7, 1.2));
    user.click_at(roof);
    assert_eq!(
        user.selection(),
        Some(user.ask(move |world| Part::of(world, first)))
    );
    user.click_at(user.on_screen(Vec3::new(-5.1, 1.9, 1.2)));
    assert_eq!(
        user.selection(),
        user.ask(move |world| Part::at(world, first, "roof"))
    );
    user.find("shared from /House/roof");

    let height = |house| {
        user.ask(move |world| {
            world
                .get_at::<Transform>(house, "roof")
                .unwrap()
                .translation
                .y
        })
    };
    user.drag(
        user.on_screen(Vec3::new(-4.0, 2.7, 0.0)),
        Vec2::NEG_Y * 60.0,
    );
    let raised = height(first);
    assert!(raised > 2.0 && height(second) == 1.5, "{raised}");
    user.find("Transform.translation");
    user.screenshot("override");
    user.click("Apply");
    assert_eq!([first, second, inn].map(height), [raised; 3]);
    assert!(user.ask(move |world| {
        world
            .differences(first)
            .iter()
            .all(|it| it.part.parent().is_none())
    }));

    turn_and_scale(user, first, Vec3::new(-4.0, raised, 0.0));
    edit_a_material(user, [first, second]);

    // A value is typed into the prefab, and saved.
    user.click("House");
    user.click("Prefabs");
    user.click("House");
    user.click("10");
    user.xdotool("type 77");
    user.xdotool("key Return");
    let health = |house| user.ask(move |world| world.get::<Health>(house).unwrap().0);
    assert_eq!([first, second, inn].map(health), [77, 77, 25]);
    user.click("Save");
    user.find("Saved to");
    user.screenshot("prefab");
    let text = std::fs::read_to_string(file).unwrap();
    assert!(
        ["Health(77)", "\"Inn\"", "perceptual_roughness: 0.25"]
            .iter()
            .all(|it| text.contains(it)),
        "{text}"
    );

    user.click_at(user.on_screen(Vec3::Z));
    user.ask(move |world| {
        _ = world
            .entity_mut(second)
            .remove::<Health>()
            .insert(Secret(1))
    });
    user.find("It is not reflected.");
    user.find("without Health");
    user.click("Revert");
    assert_eq!(health(second), 77);

    // The selection breaks, and then goes, in the middle of a drag.
    user.point_at(user.on_screen(Vec3::X));
    user.xdotool("mousedown 1");
    user.ask(move |world| {
        _ = world
            .entity_mut(second)
            .insert(Transform::from_scale(Vec3::NAN))
    });
    user.point_at(user.on_screen(Vec3::X * 1.5));
    user.ask(move |world| world.despawn(second));
    user.point_at(user.on_screen(Vec3::X * 2.0));
    user.xdotool("mouseup 1");
    user.find("What was selected has gone.");

    user.click("Frame");
    user.find("Audit again");
    user.screenshot("frame");
    user.xdotool("key F12");
    user.click_at(user.on_screen(Vec3::new(4.0, 0.0, 1.0)));
    assert!(user.selection().is_some_and(|it| it.root() == second));
    assert!(user.ask(|world| world.resource::<Texts>().0.is_empty()));
}

#[test]
fn a_user_selects_edits_applies_reverts_and_saves() {
    let assets = tempfile::tempdir().unwrap();
    let file = assets.path().join("houses.prefab.ron");
    std::fs::write(&file, HOUSES).unwrap();
    let window = Window {
        title: "inspected".to_owned(),
        position: WindowPosition::At(IVec2::ZERO),
        resolution: (1000, 620).into(),
        ..default()
    };
    let plugins = DefaultPlugins
        .set(WindowPlugin {
            primary_window: Some(window),
            ..default()
        })
        .set(AssetPlugin {
            file_path: assets.path().display().to_string(),
            ..default()
        })
        .set(WinitPlugin {
            run_on_any_thread: true,
        })
        .disable::<LogPlugin>();
    let (sender, jobs) = mpsc::channel::<Job>();
    let jobs = Mutex::new(jobs);
    let user = std::thread::spawn(move || use_the_inspector(&User(sender), &file));
    App::new()
        .add_plugins((plugins, LineagePlugins, LineageInspectorPlugin))
        .insert_resource(WinitSettings::continuous())
        .init_resource::<Texts>()
        .add_systems(First, move |world: &mut World| {
            let job = jobs.lock().unwrap().try_recv();
            job.into_iter().for_each(|job| job(world));
        })
        .add_systems(EguiPrimaryContextPass, read_texts.after(InspectorSystems))
        .run();
    user.join().unwrap();
}
