use std::path::PathBuf;

use argh::FromArgs;
use bevy::{
    asset::io::{AssetSourceBuilder, AssetSourceId},
    prelude::*,
};

/// Runs in a window if there is a display. Otherwise it runs a fixed number of frames, prints a
/// report and saves a picture.
#[derive(FromArgs, Clone, Debug)]
pub struct Args {
    /// build the same scene from plain Bevy entities, without the plugins
    #[argh(switch)]
    pub stock: bool,

    /// with --stock, give every 3D entity NoCpuCulling
    #[argh(switch)]
    pub no_cpu_culling: bool,

    /// in traffic and city, fold the instances that stand still
    #[argh(switch)]
    pub folded: bool,

    /// in crowd, the glTF file to show
    #[argh(option)]
    pub model: Option<PathBuf>,

    /// the size of the scene, as a multiple of the default (above 0, at most 20)
    #[argh(option, default = "1.0", from_str_fn(parse_scale))]
    pub scale: f32,

    /// stop after this many frames (without a display: 120)
    #[argh(option, from_str_fn(parse_frames))]
    pub frames: Option<u32>,

    /// save the last frame as this PNG file (without a display: named after the example)
    #[argh(option, from_str_fn(parse_png))]
    pub screenshot: Option<PathBuf>,

    /// open no window, even if there is a display
    #[argh(switch)]
    pub headless: bool,

    /// time the CPU alone on wgpu's noop device, which draws nothing
    #[argh(switch)]
    pub noop: bool,
}

impl Args {
    /// Exits with the usage if the command line is wrong.
    pub fn from_env() -> Self {
        let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let program = PathBuf::from(words.next().unwrap_or_default());
        let name = program.file_stem().unwrap_or_default().to_string_lossy();
        let words: Vec<String> = words.collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();

        let usage = Self::from_args(&[&name], &["--help"])
            .err()
            .map(|help| help.output)
            .unwrap_or_default();
        let problem = match Self::from_args(&[&name], &words) {
            Ok(args) if args.no_cpu_culling && !args.stock => {
                "--no-cpu-culling needs --stock.".to_owned()
            }
            Ok(args) if args.folded && args.stock => {
                "--stock has no instances for --folded to fold.".to_owned()
            }
            Ok(args) if args.noop && args.screenshot.is_some() => {
                "--noop draws nothing for --screenshot to save.".to_owned()
            }
            Ok(args) => return args,
            Err(exit) if exit.status.is_ok() => {
                println!("{usage}");
                std::process::exit(0);
            }
            Err(exit) => exit.output,
        };
        eprintln!("{}\n\n{usage}", problem.trim_end());
        std::process::exit(2);
    }

    /// An empty app, whose assets are those beside the model if there is one.
    pub fn new_app(&self) -> App {
        let mut app = App::new();
        let file = self
            .model
            .as_ref()
            .and_then(|it| std::path::absolute(it).ok());
        if let Some(folder) = file.as_ref().and_then(|it| it.parent()) {
            app.register_asset_source(
                AssetSourceId::Default,
                AssetSourceBuilder::platform_default(&folder.to_string_lossy(), None),
            );
        }
        app
    }

    pub(crate) fn wants_window(&self) -> bool {
        !self.headless && !self.noop
    }
}

fn parse_scale(text: &str) -> Result<f32, String> {
    let scale = text
        .parse()
        .ok()
        .filter(|&scale| scale > 0.0 && scale <= 20.0);
    scale.ok_or_else(|| "expected a number above 0 and at most 20".to_owned())
}

fn parse_frames(text: &str) -> Result<u32, String> {
    let frames = text.parse().ok().filter(|&frames| frames > 0);
    frames.ok_or_else(|| "expected a whole number above 0".to_owned())
}

fn parse_png(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
    {
        return Err("expected a file name that ends in .png".to_owned());
    }
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() && !folder.is_dir() => {
            Err(format!("there is no folder {}", folder.display()))
        }
        _ => Ok(path),
    }
}
