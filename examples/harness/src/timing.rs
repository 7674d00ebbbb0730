//! Times the stages of a frame.

use std::time::{Duration, Instant};

use bevy::{
    app::MainScheduleOrder, ecs::schedule::ScheduleLabel, prelude::*, render::RenderApp,
    transform::TransformSystems,
};

pub(crate) const STAGES: [&str; 5] = [
    "game logic",
    "transform propagation",
    "rest of the main world",
    "extraction",
    "render world",
];

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct AfterUpdate;

#[derive(Clone, Copy)]
enum Moment {
    SpawnStart,
    SpawnEnd,
    LogicEnd,
    PropagationStart,
    PropagationEnd,
}

#[derive(Resource)]
struct Moments([Instant; 5]);

impl Moments {
    fn between(&self, start: Moment, end: Moment) -> Duration {
        self.0[end as usize].saturating_duration_since(self.0[start as usize])
    }
}

fn note(moment: Moment) -> impl FnMut(&mut World) {
    move |world| world.resource_mut::<Moments>().0[moment as usize] = Instant::now()
}

pub(crate) fn add_timers(app: &mut App) {
    app.world_mut()
        .resource_mut::<MainScheduleOrder>()
        .insert_after(Update, AfterUpdate);
    app.insert_resource(Moments([Instant::now(); 5]))
        .add_systems(PreStartup, note(Moment::SpawnStart))
        .add_systems(
            PostStartup,
            note(Moment::SpawnEnd).before(TransformSystems::Propagate),
        )
        .add_systems(AfterUpdate, note(Moment::LogicEnd))
        .add_systems(
            PostUpdate,
            (
                note(Moment::PropagationStart).before(TransformSystems::Propagate),
                note(Moment::PropagationEnd)
                    .after(TransformSystems::Propagate)
                    .before(bevy::camera::visibility::VisibilitySystems::VisibilityPropagate),
            ),
        );
}

/// How long the `Startup` schedule took.
pub(crate) fn spawn_time(app: &App) -> Duration {
    app.world()
        .resource::<Moments>()
        .between(Moment::SpawnStart, Moment::SpawnEnd)
}

/// Does what `App::update` does, and returns the time of each of the [`STAGES`].
pub(crate) fn timed_update(app: &mut App) -> [Duration; 5] {
    let apps = app.sub_apps_mut();
    let start = Instant::now();
    apps.main.run_default_schedule();
    let main_end = Instant::now();
    let render = apps
        .sub_apps
        .get_mut(&bevy::app::AppLabel::intern(&RenderApp))
        .expect("the app renders");
    render.extract(apps.main.world_mut());
    let extract_end = Instant::now();
    render.update();
    apps.main.world_mut().clear_trackers();
    let end = Instant::now();

    let moments = apps.main.world().resource::<Moments>();
    let logic = moments.0[Moment::LogicEnd as usize] - start;
    let propagation = moments.between(Moment::PropagationStart, Moment::PropagationEnd);
    [
        logic,
        propagation,
        (main_end - start).saturating_sub(logic + propagation),
        extract_end - main_end,
        end - extract_end,
    ]
}
