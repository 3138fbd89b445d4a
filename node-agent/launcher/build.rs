//! Links in `posix_spawn_file_actions_addchdir_np`. Without that function, the standard library forks to start a program in
//! another directory. The fork is a third of the launcher's cost for a short task.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,--undefined=posix_spawn_file_actions_addchdir_np");
}
