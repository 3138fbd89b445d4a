//! Interactive work. A reservation's hosts run a shell job, which only waits. Commands run in that job's containers, as with
//! `kubectl exec`.

mod attach;
pub mod exec;
pub mod shell;
mod terminal;

pub use attach::{is_shell_job_of, shell_job_name};
