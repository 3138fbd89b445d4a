//! How one agent measures the latency and bandwidth to another.
//!
//! The caller first names the desktop that it wants, since a node can claim another node's address. It then sends eight-byte
//! words, and the peer echoes each. A word of zeros asks the peer to stream bytes instead, until the caller disconnects.

use std::{
    hash::{BuildHasher, RandomState},
    io,
    time::{Duration, Instant},
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

use crate::layout::{AUTHORITY_KEY, CERTIFICATE_KEY, PRIVATE_KEY_KEY};

pub const PORT: u16 = 7477;
/// The name in the certificate that all agents share.
pub const AGENT_NAME: &str = "agent.gleaner.dev";
/// The Secret that holds the agents' certificate. [`FILES`] lists its keys.
pub const SECRET: &str = "gleaner-agents";
pub const FILES: [&str; 3] = [AUTHORITY_KEY, CERTIFICATE_KEY, PRIVATE_KEY_KEY];

/// The maximum bytes that one bandwidth measurement sends.
pub const MOST_BYTES: u64 = 4 << 20;
/// An upper bound on the other traffic of one probe, including the handshake and the headers.
pub const SESSION_BYTES: u64 = 16 << 10;

const ROUND_TRIPS: u64 = 16;
const FLOW: u64 = 0;
const PIECE: usize = 16 << 10;
/// The start of a flow is not timed, since TCP is still in slow start and a traffic shaper still allows a burst. The warm-up ends
/// after this time or this many bytes.
const WARM_UP: (Duration, u64) = (Duration::from_millis(80), MOST_BYTES / 4);
const LONGEST_FLOW: Duration = Duration::from_millis(400);

/// Makes the connection discard unsent data and reset when it is dropped.
pub fn make_abrupt(stream: &TcpStream) -> io::Result<()> {
    SockRef::from(stream).set_linger(Some(Duration::ZERO))
}

/// Returns the shortest of several round trips. The peer cannot answer early, because the words are random.
pub async fn round_trip(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    peer: &str,
) -> io::Result<Duration> {
    stream.write_u8(peer.len().try_into().map_err(io::Error::other)?).await?;
    stream.write_all(peer.as_bytes()).await?;
    let mut shortest = Duration::MAX;
    for _ in 0..ROUND_TRIPS {
        let word = RandomState::new().hash_one(()) | 1;
        let began = Instant::now();
        send(stream, word).await?;
        if stream.read_u64().await? != word {
            return Err(io::Error::other("the peer echoed the wrong value"));
        }
        shortest = shortest.min(began.elapsed());
    }
    Ok(shortest)
}

/// Measures the bandwidth from the peer in bits per second, timed at this end. This must be the last step of a probe.
pub async fn bandwidth(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<u64> {
    send(stream, FLOW).await?;
    let (began, mut piece, mut bytes, mut mark) = (Instant::now(), vec![0; PIECE], 0, None);
    loop {
        stream.read_exact(&mut piece).await?;
        bytes += PIECE as u64;
        match mark {
            None if began.elapsed() > WARM_UP.0 || bytes >= WARM_UP.1 => {
                mark = Some((Instant::now(), bytes));
            }
            Some((since, before)) if began.elapsed() > LONGEST_FLOW || bytes >= MOST_BYTES => {
                let rate = |bytes: u64, since: Instant| {
                    u128::from(bytes) * 8_000_000 / since.elapsed().as_micros().max(1)
                };
                // Data that a lost packet delayed during the warm-up arrives all at once, and inflates the rate. A slow flow is
                // long enough to be timed as a whole, so its overall rate caps the result.
                let most =
                    if bytes < MOST_BYTES { rate(bytes, began) * 21 / 20 } else { u128::MAX };
                let bits = rate(bytes - before, since).min(most);
                return Ok(bits.try_into().unwrap_or(u64::MAX));
            }
            _ => {}
        }
    }
}

/// Answers one probe as the desktop `name`. If `may_flow` returns false, a bandwidth request ends the probe.
pub async fn answer(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    name: &str,
    may_flow: impl Fn() -> bool,
) -> io::Result<()> {
    let mut wanted = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut wanted).await?;
    if wanted != name.as_bytes() {
        return Ok(());
    }
    for _ in 0..=ROUND_TRIPS {
        match stream.read_u64().await? {
            FLOW if may_flow() => {
                let piece = vec![0; PIECE];
                for _ in 0..MOST_BYTES / PIECE as u64 {
                    stream.write_all(&piece).await?;
                }
                stream.flush().await?;
                // Wait for the caller to disconnect, or the last bytes would be discarded.
                return stream.read_u8().await.map(drop);
            }
            FLOW => break,
            word => send(stream, word).await?,
        }
    }
    Ok(())
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), word: u64) -> io::Result<()> {
    stream.write_u64(word).await?;
    stream.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a latency is measured, and a bandwidth.
    async fn visit(wanted: &str, may_flow: bool) -> (bool, bool) {
        let (mut near, mut far) = tokio::io::duplex(PIECE);
        let calling = async move {
            (
                round_trip(&mut near, wanted).await.is_ok(),
                bandwidth(&mut near).await.is_ok_and(|bits| bits > 0),
            )
        };
        tokio::join!(calling, async move { answer(&mut far, "desk", || may_flow).await }).0
    }

    #[tokio::test]
    async fn only_the_desktop_that_is_wanted_answers_and_it_may_refuse_a_flow() {
        assert_eq!(visit("desk", true).await, (true, true));
        assert_eq!(visit("desk", false).await, (true, false));
        assert_eq!(visit("other", true).await, (false, false));
    }

    #[tokio::test]
    async fn answers_that_are_sent_ahead_do_not_count() {
        let (mut near, mut far) = tokio::io::duplex(PIECE);
        far.write_all(&[1; 1024]).await.unwrap();
        assert!(round_trip(&mut near, "desk").await.is_err());
    }
}
