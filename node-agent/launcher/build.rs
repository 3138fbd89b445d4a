//! The standard library starts a program in another directory with `posix_spawn` only if this function happens to be linked in.
//! Otherwise it forks, which is a third of the launcher's cost for a short task.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,--undefined=posix_spawn_file_actions_addchdir_np");
}
