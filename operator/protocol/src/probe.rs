//! How one agent measures its way to another.
//!
//! The caller sends words of eight bytes, and each comes back. For a word of zeros it is sent bytes instead, until it hangs up.

use std::{
    hash::{BuildHasher, RandomState},
    io,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

pub const PORT: u16 = 7477;
/// The name in the certificate that all agents share.
pub const AGENT_NAME: &str = "agent.gleaner.dev";
/// Its Secret, and the files of that.
pub const SECRET: &str = "gleaner-agents";
pub const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

/// The most that one measuring of bandwidth sends.
pub const MOST_BYTES: u64 = 8 << 20;
/// The rest of a visit takes less, with its handshake and its headers.
pub const VISIT_BYTES: u64 = 16 << 10;

const ROUND_TRIPS: u64 = 16;
const FLOW: u64 = 0;
const PIECE: usize = 16 << 10;
/// The start of a flow is not timed, since TCP is still speeding up and a shaper still has its burst.
const RUN_UP: (Duration, u64) = (Duration::from_millis(80), MOST_BYTES / 4);
const LONGEST_FLOW: Duration = Duration::from_millis(400);

/// Has a connection send nothing more once it is dropped.
pub fn make_abrupt(stream: &TcpStream) -> io::Result<()> {
    SockRef::from(stream).set_linger(Some(Duration::ZERO))
}

/// The shortest of a few. The other end cannot answer early, since it does not know the words.
pub async fn round_trip(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> io::Result<Duration> {
    let mut shortest = Duration::MAX;
    for _ in 0..ROUND_TRIPS {
        let word = RandomState::new().hash_one(()) | 1;
        let began = Instant::now();
        send(stream, word).await?;
        if stream.read_u64().await? != word {
            return Err(io::Error::other("it has answered with another word"));
        }
        shortest = shortest.min(began.elapsed());
    }
    Ok(shortest)
}

/// In bits a second, as timed here. It ends the visit.
pub async fn bandwidth(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    traffic: &AtomicU64,
) -> io::Result<u64> {
    send(stream, FLOW).await?;
    let (began, mut piece, mut bytes, mut mark) = (Instant::now(), vec![0; PIECE], 0, None);
    loop {
        stream.read_exact(&mut piece).await?;
        traffic.fetch_add(PIECE as u64, Ordering::Relaxed);
        bytes += PIECE as u64;
        match mark {
            None if began.elapsed() > RUN_UP.0 || bytes >= RUN_UP.1 => {
                mark = Some((Instant::now(), bytes));
            }
            Some((since, before)) if began.elapsed() > LONGEST_FLOW || bytes >= MOST_BYTES => {
                let bits =
                    u128::from(bytes - before) * 8_000_000 / since.elapsed().as_micros().max(1);
                return Ok(bits.try_into().unwrap_or(u64::MAX));
            }
            _ => {}
        }
    }
}

/// Answers one visit. Without `may_flow`, it hangs up when it is asked for bytes.
pub async fn answer(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    may_flow: bool,
    traffic: &AtomicU64,
) -> io::Result<()> {
    for _ in 0..=ROUND_TRIPS {
        match stream.read_u64().await? {
            FLOW if may_flow => {
                let piece = vec![0; PIECE];
                for _ in 0..MOST_BYTES / PIECE as u64 {
                    traffic.fetch_add(PIECE as u64, Ordering::Relaxed);
                    stream.write_all(&piece).await?;
                }
                stream.flush().await?;
                // The caller hangs up first, or the last bytes would be thrown away.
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

    /// Whether a bandwidth is measured, and the bytes that the answering end has counted.
    async fn visit(may_flow: bool) -> (bool, u64) {
        let ((mut near, mut far), [received, sent]) =
            (tokio::io::duplex(PIECE), [0, 0].map(AtomicU64::new));
        let calling = async move {
            round_trip(&mut near).await.unwrap();
            bandwidth(&mut near, &received).await.is_ok_and(|bits| bits > 0)
        };
        let counted = &sent;
        let (is_measured, _) =
            tokio::join!(calling, async move { answer(&mut far, may_flow, counted).await });
        (is_measured, sent.into_inner())
    }

    #[tokio::test]
    async fn a_flow_is_bounded_and_can_be_refused() {
        assert!(matches!(visit(true).await, (true, 1..=MOST_BYTES)));
        assert_eq!(visit(false).await, (false, 0));
    }

    #[tokio::test]
    async fn answers_that_are_sent_ahead_do_not_count() {
        let (mut near, mut far) = tokio::io::duplex(PIECE);
        far.write_all(&[1; 1024]).await.unwrap();
        assert!(round_trip(&mut near).await.is_err());
    }
}
