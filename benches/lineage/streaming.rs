//! The worst that streaming does to a frame, against doing the same at once.

use std::time::Duration;

use bevy::{
    asset::RenderAssetUsages,
    prelude::*,
    render::{RenderApp, render_asset::RenderAssets, texture::GpuImage},
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use scenes::{Build, traffic::TrafficPlugin};
use wgpu::{Extent3d, TextureDimension, TextureFormat};

use crate::{
    comparison::{Comparisons, Contestant, check_propagated, time},
    setup::settled,
};

const SIDE: u32 = 4096;

fn is_streaming(app: &mut App) -> bool {
    let world = app.world_mut();
    world.query::<&StreamProgress>().iter(world).len() > 0
}

/// Runs frames until all streams have ended and have been drawn.
fn longest_frame(app: &mut App) -> Duration {
    let mut longest = time(|| app.update());
    while is_streaming(app) {
        longest = longest.max(time(|| app.update()));
    }
    longest.max(time(|| app.update()))
}

/// The median frame and the longest while Traffic streams in.
pub fn frames() -> String {
    let (build, scale) = (Build::Prefabs, 1.0);
    let mut app = settled(build, |_: &mut App| {});
    TrafficPlugin { build, scale }.stream(app.world_mut());
    let mut times = Vec::new();
    while is_streaming(&mut app) {
        times.push(time(|| app.update()));
    }
    times.push(time(|| app.update()));
    times.sort_unstable();
    let [median, most, longest] = [50, 99, 100].map(|it| times[(times.len() - 1) * it / 100]);
    format!(
        "{} frames: {median:.1?}, 99% within {most:.1?}, {longest:.1?}",
        times.len()
    )
}

/// Each run brings Traffic into a new app. Its time is that of the longest frame.
struct Arriving {
    build: Build,
    last: Option<App>,
}

impl Contestant for Arriving {
    fn run(&mut self) -> Duration {
        self.last = None;
        let app = self.last.insert(settled(self.build, |_: &mut App| {}));
        let traffic = TrafficPlugin {
            build: self.build,
            scale: 1.0,
        };
        if self.build != Build::Prefabs {
            let first = time(|| {
                traffic.spawn(app.world_mut());
                app.update();
            });
            return first.max(time(|| app.update()));
        }
        traffic.stream(app.world_mut());
        longest_frame(app)
    }

    fn check(&mut self) {
        let app = self.last.as_mut().unwrap();
        app.update();
        let world = app.world_mut();
        check_propagated(world);
        let leaves = world
            .query_filtered::<(), (With<ChildOf>, Without<Children>)>()
            .iter(world)
            .len();
        assert!(leaves > 700_000);
        assert!(
            world
                .get_resource::<InstancingStats>()
                .is_none_or(|stats| stats.instances == leaves)
        );
    }
}

/// Each run uploads a large image. Its time is that of the longest frame.
struct Uploading {
    app: App,
    streams: bool,
    image: Handle<Image>,
}

impl Contestant for Uploading {
    fn run(&mut self) -> Duration {
        let size = Extent3d {
            width: SIDE,
            height: SIDE,
            depth_or_array_layers: 1,
        };
        let texels = vec![7; (SIDE * SIDE * 4) as usize];
        let image = Image::new(
            size,
            TextureDimension::D2,
            texels,
            TextureFormat::Rgba8UnormSrgb,
            RenderAssetUsages::RENDER_WORLD,
        );
        let world = self.app.world_mut();
        let stream = |In(image), mut images: ImageStreams| images.add(image, Image::default()).0;
        self.image = match self.streams {
            true => world.run_system_cached_with(stream, image).unwrap(),
            false => world.add_asset(image),
        };
        longest_frame(&mut self.app)
    }

    fn check(&mut self) {
        harness::stop_pipelining(&mut self.app);
        let images = self
            .app
            .sub_app(RenderApp)
            .world()
            .resource::<RenderAssets<GpuImage>>();
        assert_eq!(
            images.get(&self.image).unwrap().size_2d(),
            UVec2::splat(SIDE)
        );
    }
}

pub fn all(comparisons: &mut Comparisons) {
    let arriving = |build| Box::new(Arriving { build, last: None }) as Box<dyn Contestant>;
    comparisons.compare_slow(
        "stream Traffic in with 2 ms a frame, the longest frame",
        &[
            ("bevy_lineage", &|| arriving(Build::Prefabs)),
            ("Bevy, at once", &|| arriving(Build::Stock)),
        ],
    );
    let uploading = |build| {
        let (app, streams) = (settled(build, |_: &mut App| {}), build == Build::Prefabs);
        Box::new(Uploading {
            app,
            streams,
            image: default(),
        }) as Box<dyn Contestant>
    };
    comparisons.compare_slow(
        "stream an image of 64 MiB, the longest frame",
        &[
            ("bevy_lineage", &|| uploading(Build::Prefabs)),
            ("Bevy, at once", &|| uploading(Build::Stock)),
        ],
    );
}
