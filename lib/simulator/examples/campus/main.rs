//! Writes the example campus: `cargo run -p gleaner-simulator --example campus`.

mod generate;

use std::{fs, io, path::Path};

fn main() -> io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../manifests/simulation");
    generate::files().into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}
