//! A network card's MAC address, and its wake-on-LAN packet.

use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HardwareAddress([u8; 6]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a unicast MAC address, such as 02:00:5e:10:00:01")]
pub struct HardwareAddressError(String);

impl HardwareAddress {
    /// Returns the wake-on-LAN packet: six bytes of 0xff, and the address sixteen times.
    pub fn magic_packet(self) -> Vec<u8> {
        [vec![0xff; 6], self.0.repeat(16)].concat()
    }
}

impl FromStr for HardwareAddress {
    type Err = HardwareAddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_byte =
            |part: &&str| part.len() == 2 && part.bytes().all(|it| it.is_ascii_hexdigit());
        let byte = |part| u8::from_str_radix(Some(part).filter(is_byte)?, 16).ok();
        let bytes: Option<Vec<_>> = text.split(':').map(byte).collect();
        let bytes = bytes.and_then(|it| <[u8; 6]>::try_from(it).ok());
        // The lowest bit of the first byte marks a multicast address.
        let bytes = bytes.filter(|bytes| bytes[0] & 1 == 0 && *bytes != [0; 6]);
        bytes.map(Self).ok_or_else(|| HardwareAddressError(text.to_owned()))
    }
}

impl fmt::Display for HardwareAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn only_one_cards_address_is_taken() {
        let texts = [
            "",
            "02:00:5e:10:00",
            "02:00:5e:10:00:01:02",
            "02:00:5e:10:00:+1",
            "2:0:5e:10:0:1",
            "ff:ff:ff:ff:ff:ff",
            "00:00:00:00:00:00",
        ];
        for text in texts {
            assert!(text.parse::<HardwareAddress>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_address_reads_back_and_its_packet_repeats_it(rest: [u8; 5]) {
            let address = HardwareAddress([2, rest[0], rest[1], rest[2], rest[3], rest[4]]);
            prop_assert_eq!(address.to_string().to_uppercase().parse(), Ok(address));
            let packet = address.magic_packet();
            prop_assert!(packet.len() == 102 && packet[..6] == [0xff; 6] && packet[6..].chunks(6).all(|it| it == address.0));
        }
    }
}
