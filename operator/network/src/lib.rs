//! The campus's network: which desktops measure each other, and what follows from their readings. Only [`controller`] uses I/O, a
//! clock or Kubernetes.
//!
//! The [`Model`] is a tree. Its leaves are the desktops, each with its port, and its branches are the domains, each with its
//! uplink. A path is as good as its worst link.
//!
//! No desktop's report about another is trusted alone. A link counts only when both ends have measured it, and the worse reading
//! is used.

pub mod controller;
mod desktop;
mod evidence;
mod grouping;
mod model;
mod outline;
mod peers;
mod tree;

pub use desktop::{Attachment, Desktop, Layout, Place, Reading, subnet};
pub use model::Model;
pub use peers::{MOST_PEERS, peers};
