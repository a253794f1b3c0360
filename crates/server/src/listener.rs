//! A port that takes connections.

use std::{io, net::SocketAddr, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::{Error, Result};

/// A pool may open all its connections at once.
const BACKLOG: u32 = 1024;
/// Finds, in about two and a half minutes, a client whose machine has gone without a word.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    socket: TcpListener,
    /// With the port that the system chose, if it was asked to.
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            io::Result::Ok(Self { address: socket.local_addr()?, socket })
        };
        bind().map_err(|error| Error(format!("cannot listen on {address}: {error}")))
    }

    /// Outlasts failures, such as a lack of file descriptors.
    pub async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok((stream, peer)) => {
                    // This fails only for a connection that is broken already.
                    _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
                    return (stream, peer);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }
}
