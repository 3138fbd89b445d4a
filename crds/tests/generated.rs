//! Holds the generated YAML against the types. `make crds` rewrites it.

use std::{env, fs, path::Path};

#[test]
fn the_yaml_is_what_the_types_generate() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("yaml");
    let definitions = gleaner_crds::yaml::definitions().unwrap();
    for (name, generated) in &definitions {
        let file = folder.join(name);
        if env::var_os("REWRITE_CRDS").is_some() {
            fs::write(&file, generated).unwrap();
        }
        let stored = fs::read_to_string(file).unwrap_or_default();
        assert!(stored == *generated, "{name} differs from its type: run `make crds`");
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), definitions.len(), "a file has no type");
}
