//! The remote shell, which stands in for ssh between the hosts of one attempt.

mod client;
mod files;
mod server;

use std::io;

use bytes::{Bytes, BytesMut};
pub use client::{call, greet};
use futures::{Stream, stream};
pub use server::Server;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Streams the bytes of `source` in pieces, until it ends.
pub fn pieces(source: impl AsyncRead + Unpin) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(source, async |mut source| {
        let mut piece = BytesMut::with_capacity(32 << 10);
        let length = source.read_buf(&mut piece).await?;
        Ok((length > 0).then(|| (piece.freeze(), source)))
    })
}
