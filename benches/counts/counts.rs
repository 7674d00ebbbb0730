//! Runs each path of `benches/paths.rs` under Callgrind. `benches/compare` calls it.

use gungraun::{
    BinaryBenchmarkConfig, Callgrind, Command, EntryPoint, EventKind, binary_benchmark,
    binary_benchmark_group, main,
};

#[binary_benchmark]
#[bench::spawn_cars("spawn_cars")]
#[bench::despawn_cars("despawn_cars")]
#[bench::spawn_plain("spawn_plain")]
#[bench::despawn_plain("despawn_plain")]
#[bench::reparent_plain("reparent_plain")]
#[bench::settle_plain("settle_plain")]
#[bench::propagate_plain("propagate_plain")]
#[bench::propagate_all("propagate_all")]
#[bench::propagate_few("propagate_few")]
#[bench::propagate_none("propagate_none")]
#[bench::frame_idle("frame_idle")]
#[bench::frame_traffic("frame_traffic")]
#[bench::frame_city("frame_city")]
#[bench::frame_animated("frame_animated")]
#[bench::frame_flat("frame_flat")]
fn path(name: &str) -> Command {
    let program = std::env::var_os("LINEAGE_PATHS").expect("run `benches/compare`");
    Command::new(program).arg(name).build()
}

binary_benchmark_group!(name = paths, benchmarks = path);

main!(
    config = BinaryBenchmarkConfig::default()
        .env_clear(false)
        .env("LINEAGE_CALLGRIND", "1")
        .tool(
            Callgrind::with_args(["--instr-atstart=no", "--vgdb=yes", "--trace-children=no"])
                .entry_point(EntryPoint::Custom("paths::counted".to_owned()))
                .format([EventKind::Ir, EventKind::LLhits, EventKind::RamHits])
        ),
    binary_benchmark_groups = paths
);
