//! Reads a pipe as a stream.

use std::io;

use bytes::{Bytes, BytesMut};
use futures::{Stream, stream};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Streams the bytes of `source` in pieces, until it ends.
pub fn pieces(source: impl AsyncRead + Unpin) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(source, async |mut source| {
        let mut piece = BytesMut::with_capacity(32 << 10);
        let length = source.read_buf(&mut piece).await?;
        Ok((length > 0).then(|| (piece.freeze(), source)))
    })
}
