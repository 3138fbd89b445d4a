//! The remote shell, which stands in for ssh between the hosts of one attempt.

mod client;
mod files;
mod server;

pub use client::call;
pub use files::FileExchange;
pub use server::Server;
