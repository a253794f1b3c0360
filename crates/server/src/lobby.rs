//! The sockets that have yet to prove anything.
//!
//! A newcomer always gets in. When there is no room, the oldest socket of the origin that has the most is closed,
//! so silent sockets keep nobody out, and a flood from one machine displaces only itself.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// A client's machine. With IPv6, one machine may have a whole network of 64 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Origin(IpAddr);

impl From<IpAddr> for Origin {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

#[derive(Default)]
struct Waiting {
    /// By the order of their arrival.
    sockets: BTreeMap<u64, (Origin, CancellationToken)>,
    arrivals: u64,
}

pub(crate) struct Lobby {
    room: usize,
    patience: Duration,
    waiting: Arc<Mutex<Waiting>>,
}

/// One socket's place, which is given up when this is dropped.
pub(crate) struct Stay {
    number: u64,
    patience: Duration,
    displaced: CancellationToken,
    waiting: Arc<Mutex<Waiting>>,
}

impl Lobby {
    pub fn new(room: usize, patience: Duration) -> Self {
        Self { room, patience, waiting: Arc::default() }
    }

    pub fn enter(&self, origin: Origin) -> Stay {
        let (mut waiting, displaced) = (self.waiting.lock(), CancellationToken::new());
        if waiting.sockets.len() >= self.room {
            waiting.displace_one();
        }
        waiting.arrivals += 1;
        let number = waiting.arrivals;
        waiting.sockets.insert(number, (origin, displaced.clone()));
        Stay { number, patience: self.patience, displaced, waiting: self.waiting.clone() }
    }
}

impl Waiting {
    fn displace_one(&mut self) {
        let mut counts = HashMap::<Origin, usize>::new();
        self.sockets.values().for_each(|(origin, _)| *counts.entry(*origin).or_default() += 1);
        let chosen = self.sockets.iter().rev().max_by_key(|(_, (origin, _))| counts[origin]);
        if let Some((_, displaced)) =
            chosen.map(|(number, _)| *number).and_then(|it| self.sockets.remove(&it))
        {
            displaced.cancel();
        }
    }
}

impl Stay {
    /// `None` if the time ran out, or the place was needed.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> Option<T> {
        self.displaced.run_until_cancelled(tokio::time::timeout(self.patience, work)).await?.ok()
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.waiting.lock().sockets.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_network_displaces_its_own_oldest() {
        let lobby = Lobby::new(3, Duration::MAX);
        let addresses = ["192.0.2.1", "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4"];
        let stays = addresses.map(|address| lobby.enter(address.parse::<IpAddr>().unwrap().into()));
        assert_eq!(
            stays.each_ref().map(|stay| stay.displaced.is_cancelled()),
            [false, true, true, false, false]
        );
        drop(stays);
        assert!(lobby.waiting.lock().sockets.is_empty());
    }
}
