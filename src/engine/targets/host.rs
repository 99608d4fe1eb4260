//! Which host an address names.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use smallvec::SmallVec;
use url::{Host, Url};

/// Parsers disagree on a few addresses, so one value may name two hosts.
pub(in crate::engine) type Hosts<'v> = SmallVec<[Cow<'v, str>; 2]>;

/// Schemes after which a browser takes any number of slashes, or none.
const LENIENT_SCHEMES: &[&str] = &["http", "https", "ws", "wss", "ftp"];
const METADATA_NAMES: &[&str] = &[
    "instance-data",
    "instance-data.ec2.internal",
    "metadata",
    "metadata.goog",
    "metadata.google.internal",
];
/// Those outside the link-local range: Alibaba, Azure, Oracle, and AWS and Google over IPv6.
const METADATA_ADDRESSES: &[IpAddr] = &[
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// The scheme, if `value` is written as a URL with a host.
pub(super) fn scheme(value: &str) -> Option<&str> {
    let is_scheme_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let (scheme, rest) = value.split_at(value.bytes().take(32).take_while(is_scheme_byte).count());
    let is_lenient = || LENIENT_SCHEMES.iter().any(|lenient| scheme.eq_ignore_ascii_case(lenient));
    let rest = rest.strip_prefix(':').filter(|_| !scheme.is_empty())?;
    (rest.starts_with("//") || (is_lenient() && !rest.starts_with(' '))).then_some(scheme)
}

/// The hosts of a URL, a `user@host:path` or a bare `host:port`: in lower case, with addresses in
/// their usual notation. None if the value names no host that can be read.
pub(in crate::engine) fn hosts(value: &str) -> Hosts<'_> {
    let value = value.trim_matches(|c: char| c <= ' ');
    let after_scheme = scheme(value).and_then(|scheme| value.get(scheme.len() + 1..));
    let rest = after_scheme.unwrap_or(value).trim_start_matches(['/', '\\']);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if is_plain_name(authority) {
        return [Cow::Borrowed(authority)].into_iter().collect();
    }
    // Browsers end the authority at a backslash; curl and Python read on to the last `@`.
    let by_browser = Url::parse(&format!("http://{rest}"))
        .ok()
        .and_then(|url| url.host().map(|host| host.to_owned()));
    let last = authority.rsplit('@').next().unwrap_or_default();
    let without_port =
        last.rsplit_once(':').filter(|_| !last.ends_with(']')).map_or(last, |(host, _)| host);
    let by_others = last.parse().map(Host::Ipv6).or_else(|_| Host::parse(without_port)).ok();
    let mut hosts: Hosts<'_> =
        by_browser.into_iter().chain(by_others).map(|host| normal(&host).into()).collect();
    hosts.dedup();
    hosts
}

/// A name that every parser leaves as it is, so that the usual case needs none.
fn is_plain_name(authority: &str) -> bool {
    let last_label = authority.rsplit('.').next().unwrap_or_default();
    authority.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'))
        && last_label.starts_with(|c: char| c.is_ascii_lowercase())
}

fn normal(host: &Host) -> String {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').to_owned(),
        Host::Ipv6(address) if let Some(mapped) = address.to_ipv4_mapped() => mapped.to_string(),
        address => address.to_string(),
    }
}

/// Whether a host from [`hosts`] is where a cloud hands out a machine's credentials.
pub(in crate::engine) fn is_cloud_metadata(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(IpAddr::V4(address)) if address.is_link_local() => true,
        Ok(address) => METADATA_ADDRESSES.contains(&address),
        // Public DNS services resolve a name that spells an address to that address.
        Err(_) => {
            METADATA_NAMES.contains(&host)
                || host.contains("169.254.169.254")
                || host.contains("169-254-169-254")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_gives_the_same_host() {
        for value in [
            "http://192.0.2.1/x",
            " HTTP://3221225985",
            "http://0xc0.0.2.1:80",
            "http:\\\\0300.0.513",
            "gopher://0xC0000201/",
            "http://[::ffff:192.0.2.1]/",
            "https://user:pass@192.0.2.1",
            "git@192.0.2.1:org/repo.git",
            "192.0.2.1:8080",
            "http://192.0.2.%31/",
            "http://１９２.0.2.1/",
        ] {
            assert_eq!(hosts(value).as_slice(), ["192.0.2.1"], "{value}");
        }
    }

    #[test]
    fn an_address_that_parsers_disagree_on_names_both_hosts() {
        assert_eq!(
            hosts("http://good.example\\@bad.example/").as_slice(),
            ["good.example", "bad.example"]
        );
        assert_eq!(hosts("https://Good.Example./#@bad.example").as_slice(), ["good.example"]);
    }
}
