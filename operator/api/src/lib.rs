//! The server to which the command line connects.

pub mod maintenance;
pub mod request_limit;
pub mod routes;
pub mod tokens;
pub mod tunnel;
