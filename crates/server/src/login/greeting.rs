//! The messages of a login.
//!
//! **Invariant:** only messages that pgwire limits to 10,000 bytes are buffered. Its own loop would take in a query
//! of a gigabyte from a stranger.

use std::collections::HashMap;

use bytes::BytesMut;
use futures::SinkExt;
use pgwire::{
    api::{ClientInfo, PgWireConnectionState, auth::protocol_negotiation},
    error::{ErrorInfo, SEVERITY_FATAL},
    messages::{
        PgWireBackendMessage, PgWireFrontendMessage,
        cancel::CancelRequest,
        startup::{
            Authentication, BackendKeyData, MESSAGE_TYPE_BYTE_PASSWORD_MESSAGE_FAMILY, PasswordMessageFamily,
            SecretKey,
        },
    },
    tokio::server::{MaybeTls, PgWireMessageServerCodec, negotiate_tls},
};
use tokio::{io::AsyncReadExt, net::TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::codec::{Decoder, Framed};

use super::Refusal;

/// What a client has come for.
pub(crate) enum Opening {
    /// With the parameters of its startup message.
    Login(HashMap<String, String>),
    Cancel(CancelRequest),
}

pub(crate) struct Greeting {
    pub socket: Framed<MaybeTls, PgWireMessageServerCodec<()>>,
    unread: BytesMut,
}

impl Greeting {
    /// Starts TLS if the client asks for it and the server has it.
    pub async fn start(stream: TcpStream, tls: Option<TlsAcceptor>) -> Result<Self, Refusal> {
        let failed = |error| Refusal::Malformed(format!("the TLS handshake failed: {error}"));
        let mut socket = negotiate_tls(stream, tls).await.map_err(failed)?.ok_or(Refusal::Gone)?;
        Ok(Self { unread: socket.read_buffer_mut().split(), socket })
    }

    /// The next message. `tag` is the one type that it may have, unless it is the first, which has none.
    async fn receive(&mut self, tag: Option<u8>) -> Result<PgWireFrontendMessage, Refusal> {
        loop {
            if tag.zip(self.unread.first()).is_some_and(|(wanted, found)| wanted != *found) {
                return Err(Refusal::Malformed("a password message was expected".into()));
            }
            let decoded = self.socket.codec_mut().decode(&mut self.unread);
            let malformed =
                |_| Refusal::Malformed("the message is not a login of PostgreSQL's protocol 3".into());
            if let Some(message) = decoded.map_err(malformed)? {
                return Ok(message);
            }
            self.unread.reserve(512);
            if !self.socket.get_mut().read_buf(&mut self.unread).await.is_ok_and(|bytes| bytes > 0) {
                return Err(Refusal::Gone);
            }
        }
    }

    pub async fn opening(&mut self) -> Result<Opening, Refusal> {
        match self.receive(None).await? {
            PgWireFrontendMessage::CancelRequest(request) => Ok(Opening::Cancel(request)),
            PgWireFrontendMessage::Startup(startup) => {
                protocol_negotiation(&mut self.socket, &startup).await.map_err(|_| Refusal::Gone)?;
                self.socket.set_state(PgWireConnectionState::AuthenticationInProgress);
                let is_setting = |parameter: &(String, String)| !parameter.0.starts_with("_pq_.");
                Ok(Opening::Login(startup.parameters.into_iter().filter(is_setting).collect()))
            }
            _ => Err(Refusal::Malformed("a startup message was expected".into())),
        }
    }

    async fn send(&mut self, message: PgWireBackendMessage) -> Result<(), Refusal> {
        self.socket.send(message).await.map_err(|_| Refusal::Gone)
    }

    pub(super) async fn tell(&mut self, step: Authentication) -> Result<(), Refusal> {
        self.send(PgWireBackendMessage::Authentication(step)).await
    }

    pub(super) async fn ask(&mut self, step: Authentication) -> Result<PasswordMessageFamily, Refusal> {
        self.tell(step).await?;
        match self.receive(Some(MESSAGE_TYPE_BYTE_PASSWORD_MESSAGE_FAMILY)).await? {
            PgWireFrontendMessage::PasswordMessageFamily(answer) => Ok(answer),
            _ => unreachable!("the tag was checked"),
        }
    }

    pub async fn refuse(mut self, refusal: &Refusal) {
        if let Some((sqlstate, message)) = refusal.explained() {
            let mut error = ErrorInfo::new(SEVERITY_FATAL.into(), sqlstate.into(), message);
            error.severity_nonlocalized = Some(SEVERITY_FATAL.into());
            _ = self.send(PgWireBackendMessage::ErrorResponse(error.into())).await;
        }
        self.close().await;
    }

    pub async fn close(mut self) {
        _ = self.socket.close().await;
    }

    /// Ends the login, and gives the socket with what has been read from it beyond that.
    pub async fn admit(mut self, id: i32, key: SecretKey) -> Result<(MaybeTls, BytesMut), Refusal> {
        self.tell(Authentication::Ok).await?;
        self.send(PgWireBackendMessage::BackendKeyData(BackendKeyData::new(id, key))).await?;
        Ok((self.socket.into_inner(), self.unread))
    }
}
