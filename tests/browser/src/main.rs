//! Runs a build of the web example in headless Chromium, from a server on loopback, and compares what
//! it draws with the native picture. `.ci/release browser` runs it.

use std::{
    error::Error,
    fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use image::RgbImage;
use tiny_http::{Header, Method, Request, Response, Server};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The share of the pixels that may differ visibly. Two drivers round edges and shadows differently.
const TOLERANCE: f64 = 0.01;
/// How long the page may be silent. A software device compiles its shaders slowly.
const PATIENCE: Duration = Duration::from_secs(600);

/// Compares the picture of a browser with the native one.
#[derive(argh::FromArgs)]
struct Args {
    /// the folder with web.js and the assets, in which the picture is saved too
    #[argh(positional)]
    site: PathBuf,
    /// the native picture
    #[argh(positional)]
    native: PathBuf,
    /// what the page must log, such as how many meshes were instanced
    #[argh(positional)]
    expected: String,
    /// act a device that runs out of memory once
    #[argh(switch)]
    refuse: bool,
}

struct Chromium(Child);

impl Chromium {
    fn open(url: &str, profile: &Path) -> Result<Self> {
        let is_root = fs::metadata(profile)?.uid() == 0;
        let child = Command::new("chromium")
            .args([
                "--headless",
                "--no-first-run",
                "--disable-quic",
                "--disable-sync",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
            ])
            .args([
                "--enable-unsafe-webgpu",
                "--use-webgpu-adapter=swiftshader",
                "--enable-features=Vulkan",
            ])
            .args([
                "--use-vulkan=swiftshader",
                "--use-angle=swiftshader",
                "--enable-unsafe-swiftshader",
            ])
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.display()))
            .arg(url)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self(child))
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn serve_file(request: Request, site: &Path) -> Result<()> {
    let path = Path::new(
        request
            .url()
            .split('?')
            .next()
            .unwrap_or_default()
            .trim_start_matches('/'),
    );
    let kind = match path.extension().and_then(|it| it.to_str()) {
        None => "text/html",
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        Some(_) => "application/octet-stream",
    };
    let content = match path.components().next() {
        None => Some(include_bytes!("page.html").to_vec()),
        _ if path
            .components()
            .any(|it| !matches!(it, Component::Normal(_))) =>
        {
            None
        }
        _ => fs::read(site.join(path)).ok(),
    };
    let header = Header::from_bytes("Content-Type", kind).expect("it is ASCII");
    match content {
        Some(content) => request.respond(Response::from_data(content).with_header(header))?,
        None => request.respond(Response::empty(404))?,
    }
    Ok(())
}

/// The picture that the page sends when it is ready, and what it has logged by then.
fn visit(args: &Args) -> Result<(RgbImage, Vec<String>)> {
    let (server, profile, mut log) = (
        Server::http("127.0.0.1:0")?,
        tempfile::tempdir()?,
        Vec::new(),
    );
    let url = format!(
        "http://{}/{}",
        server.server_addr(),
        if args.refuse { "?refuse" } else { "" }
    );
    let _chromium = Chromium::open(&url, profile.path())?;
    while let Some(mut request) = server.recv_timeout(PATIENCE)? {
        if *request.method() == Method::Get {
            serve_file(request, &args.site)?;
            continue;
        }
        let mut body = Vec::new();
        request.as_reader().read_to_end(&mut body)?;
        if request.url() == "/picture" {
            return Ok((image::load_from_memory(&body)?.into_rgb8(), log));
        }
        request.respond(Response::empty(200))?;
        let line = String::from_utf8(body)?.replace("%c", " ");
        println!("{line}");
        // Using the buffer that was refused is an error, which the app must outlive.
        let is_foreseen = args.refuse && line.contains("Caught rendering error");
        if (line.starts_with("error") || line.contains(" ERROR ")) && !is_foreseen {
            return Err("the page has logged an error".into());
        }
        log.push(line);
    }
    Err("the page has sent no picture".into())
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let ((picture, log), native) = (visit(&args)?, image::open(&args.native)?.into_rgb8());
    picture.save(args.site.join("picture.png"))?;
    for words in [&*args.expected]
        .into_iter()
        .chain(args.refuse.then_some("Refused a buffer"))
    {
        assert!(
            log.iter().any(|it| it.contains(words)),
            "the page has not logged {words:?}"
        );
    }
    assert_eq!(picture.dimensions(), native.dimensions());
    let pairs = picture.pixels().zip(native.pixels());
    let differing = pairs.filter(|(a, b)| a.0.iter().zip(b.0).any(|(a, b)| a.abs_diff(b) > 24));
    let share = differing.count() as f64 / native.pixels().len() as f64;
    println!("{:.2}% of the pixels differ.", share * 100.0);
    assert!(share <= TOLERANCE);
    Ok(())
}
