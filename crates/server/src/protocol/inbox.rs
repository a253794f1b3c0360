//! The client's bytes, as messages.

use std::{sync::Arc, time::Instant};

use basalt_engine::sqlstate;
use bytes::BytesMut;
use pgwire::messages::{DecodeContext, Message as _, PgWireFrontendMessage as Message};

use super::{
    fault::{Fault, Result},
    link::{Link, Pause},
    values::utf8,
};

/// A message's type and length.
const HEADER_BYTES: usize = 5;
/// A client that only announces a large message gets no more room than this.
const MOST_RESERVED_BYTES: usize = 16 << 20;
/// For the short messages that follow a long one.
const ROOM_AFTER_BYTES: usize = 256;
/// The types of those that may follow a login.
const TYPES: &[u8] = b"QPBDECHSXdcf";

/// A whole message that is not yet decoded.
pub(super) struct Frame(BytesMut);

impl Frame {
    pub fn kind(&self) -> u8 {
        self.0[0]
    }

    pub fn decode(mut self) -> Result<Message> {
        let (kind, length) = (char::from(self.kind()), self.0.len() - 1);
        let strings = match kind {
            'Q' | 'E' | 'f' => 1,
            'P' | 'B' => 2,
            _ => 0,
        };
        self.0[HEADER_BYTES..]
            .split(|&byte| byte == 0)
            .take(strings)
            .try_for_each(|text| utf8(text).map(drop))?;

        let mut context = DecodeContext::default();
        (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, false);
        // pgwire passes over a string without its end, and over bytes that are left.
        let message = Message::decode(&mut self.0, &context).ok().flatten();
        message.filter(|message| length_of(message) == length).ok_or_else(|| {
            Fault::malformed(format!("a message of type '{kind}' and {length} bytes is malformed"))
        })
    }
}

fn length_of(message: &Message) -> usize {
    match message {
        Message::Query(message) => message.message_length(),
        Message::Parse(message) => message.message_length(),
        Message::Bind(message) => message.message_length(),
        Message::Describe(message) => message.message_length(),
        Message::Execute(message) => message.message_length(),
        Message::Close(message) => message.message_length(),
        Message::CopyData(message) => message.message_length(),
        Message::CopyFail(message) => message.message_length(),
        _ => HEADER_BYTES - 1,
    }
}

pub(super) struct Inbox {
    link: Arc<Link>,
    buffer: BytesMut,
    most_bytes: usize,
}

impl Inbox {
    pub fn new(link: Arc<Link>, buffer: BytesMut, most_bytes: usize) -> Self {
        Self { link, buffer, most_bytes }
    }

    /// `None` if the `deadline` came first.
    pub fn next(&mut self, pause: Pause, deadline: Option<Instant>) -> Result<Option<Frame>> {
        loop {
            if let Some(end) = self.end_of_frame(0)? {
                return Ok(Some(Frame(self.buffer.split_to(end))));
            }
            if self.buffer.is_empty() {
                // Lets go of the room that a large message took.
                self.buffer = BytesMut::new();
            }
            self.make_room();
            if !self.link.take(&mut self.buffer, pause, deadline)? {
                return Ok(None);
            }
        }
    }

    /// Whether a Sync comes before any other statement. A client can expect no answer until it has sent one or
    /// the other, or a Flush.
    pub fn is_sync_next(&mut self) -> Result<bool> {
        let mut start = 0;
        loop {
            match self.buffer.get(start) {
                Some(b'C' | b'D') if start < self.most_bytes => {}
                Some(&kind) => return Ok(kind == b'S'),
                None => {}
            }
            match self.end_of_frame(start)? {
                Some(end) => start = end,
                None => _ = self.link.take(&mut self.buffer, Pause::InStatement, None)?,
            }
        }
    }

    /// For the rest of a message whose length has been checked, so that it is not copied each time that it doubles.
    fn make_room(&mut self) {
        if let Some(&[_, ref length @ ..]) = self.buffer.first_chunk::<HEADER_BYTES>() {
            let whole = (u32::from_be_bytes(*length) as usize).min(MOST_RESERVED_BYTES) + ROOM_AFTER_BYTES;
            self.buffer.reserve(whole.saturating_sub(self.buffer.len()));
        }
    }

    /// `None` if it is not all there yet.
    fn end_of_frame(&self, start: usize) -> Result<Option<usize>> {
        let Some(&[kind, ref length @ ..]) = self.buffer[start..].first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        if !TYPES.contains(&kind) {
            return Err(Fault::malformed(format!("there is no message of type {kind} after a login")));
        }
        let Ok(length @ 4..) = usize::try_from(i32::from_be_bytes(*length)) else {
            return Err(Fault::malformed("a message has an impossible length"));
        };
        if length > self.most_bytes {
            let message = format!("a message of {length} bytes is beyond the limit of {}", self.most_bytes);
            return Err(Fault::new(sqlstate::LIMIT_EXCEEDED, message).fatal());
        }
        Ok(Some(start + 1 + length).filter(|&end| end <= self.buffer.len()))
    }
}
