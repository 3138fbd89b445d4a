//! Other people's manifests, which are kept beside the checkout.

use gleaner_e2e::{checkout, kubectl, lab};

#[test]
#[ignore = "needs outside data"]
fn kubeflows_own_examples_convert_and_the_api_server_takes_them() {
    let folder = checkout().join("../shared/data/formats/mpijob");

    // One of the examples names this namespace.

    kubectl("create namespace kubeflow").ok();
    for name in ["pi", "pi-intel", "pi-mpich", "tensorflow-mnist", "tensorflow-mnist-v1"] {
        let file = folder.join(format!("{name}.yaml"));
        let job = lab("run gleaner convert").arg(&file.display()).ok();
        kubectl("create --dry-run=server --validate=strict -f -").input(&job).ok();
    }
}
