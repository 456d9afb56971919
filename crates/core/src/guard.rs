//! What of the server's own files, network and credentials a user's attachments and paths may reach.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use ipnet::IpNet;
use url::{Host, Url};

use crate::{Caller, Error, ErrorKind, Result};

/// IANA's special-purpose ranges, and the address at which Azure's hosts serve their guests.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
     192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     ::/3 2001::/23 2001:db8::/32 2002::/16 4000::/2 8000::/1"
        .split(' ')
        .filter_map(|network| network.parse().ok())
        .collect()
});

/// `[attach]`.
#[derive(Debug, Default)]
pub struct Allowances {
    pub hosts: Vec<AllowedHost>,
    /// Roles.
    pub server_credentials: Vec<String>,
    /// With their links followed.
    pub local_paths: Vec<PathBuf>,
}

#[derive(Debug)]
pub enum AllowedHost {
    Network(IpNet),
    /// Without a port, any.
    Host(Host, Option<u16>),
}

impl FromStr for AllowedHost {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let with_port = || {
            let (host, port) = text.rsplit_once(':')?;
            Some(Self::Host(parse_host(host)?, Some(port.parse().ok()?)))
        };
        let network = text.parse().ok().map(Self::Network);
        network
            .or_else(|| Some(Self::Host(parse_host(text)?, None)))
            .or_else(with_port)
            .ok_or_else(|| Error::invalid("each entry must be a host, a host:port, or a network such as 10.20.0.0/16"))
    }
}

fn parse_host(text: &str) -> Option<Host> {
    text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text)).ok().filter(|_| !text.contains('*'))
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// The default guard allows everything, and is that of admins and of shared catalogs.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    only: Option<Arc<Allowances>>,
    has_aws_chain: bool,
}

fn refusal(what: impl Display, hint: &str) -> Error {
    Error::new(ErrorKind::Denied, format!("{what} is not allowed for a user who is not an admin")).hint(hint)
}

fn refused_host(host: &str, port: Option<u16>) -> Error {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    refusal(format!("the address {host}{port}"), "An admin can add it to allow_hosts under [attach].")
}

impl Allowances {
    /// Without a port, whether the host is listed with any.
    fn lists(&self, host: &str, port: Option<u16>) -> bool {
        let Some(host) = parse_host(host) else { return false };
        self.hosts.iter().any(|allowed| match allowed {
            AllowedHost::Network(network) => address_of(&host).is_some_and(|address| network.contains(&address)),
            AllowedHost::Host(own, own_port) => *own == host && own_port.zip(port).is_none_or(|(a, b)| a == b),
        })
    }

    fn admits(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        !NOT_PUBLIC.iter().any(|network| network.contains(&address))
            || self.hosts.iter().any(|host| matches!(host, AllowedHost::Network(network) if network.contains(&address)))
    }
}

impl Guard {
    pub fn of(caller: &Caller, allowances: &Arc<Allowances>) -> Self {
        Self {
            only: (!caller.is_admin()).then(|| allowances.clone()),
            has_aws_chain: allowances.server_credentials.iter().any(|role| caller.has_role(role)),
        }
    }

    pub fn is_limited(&self) -> bool {
        self.only.is_some()
    }

    /// The answer does not tell whether a file outside exists.
    pub fn check_path(&self, path: &Path) -> Result<()> {
        let Some(only) = &self.only else { return Ok(()) };
        let is_inside = || {
            let path = std::path::absolute(path).ok()?;
            // What is yet to be made cannot be a link.
            let real = path.ancestors().find(|above| above.symlink_metadata().is_ok())?.canonicalize().ok()?;
            let climbs = path.components().any(|step| step == Component::ParentDir);
            (!climbs && only.local_paths.iter().any(|folder| real.starts_with(folder))).then_some(())
        };
        is_inside().ok_or_else(|| {
            let hint = "An admin can add a folder to local_paths under [attach]. Write the path without \"..\".";
            refusal(format!("the server's path {}", path.display()), hint)
        })
    }

    /// Before each request. A name gets its verdict from [`Self::resolve`], when the client connects.
    pub fn check_url(&self, url: &str) -> Result<()> {
        let Some(only) = &self.only else { return Ok(()) };
        let url = Url::parse(url).map_err(|error| Error::invalid(format!("an address is not valid: {error}")))?;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        let may_be_public = match parse_host(host).as_ref().map(address_of) {
            Some(Some(address)) => only.admits(address),
            // An HTTP client resolves a name without its port, so a name that is listed for another would pass there.
            Some(None) => !only.lists(host, None),
            None => false,
        };
        if may_be_public || only.lists(host, port) { Ok(()) } else { Err(refused_host(host, port)) }
    }

    /// Connect to these, and do not ask DNS again. `port` is `None` after [`Self::check_url`].
    pub async fn resolve(&self, host: &str, port: Option<u16>) -> Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port.unwrap_or(0))).await;
        let unknown = |error| Error::new(ErrorKind::Unreachable, format!("cannot find the host {host}: {error}"));
        let found: Vec<_> = found.map_err(unknown)?.collect();
        match &self.only {
            Some(only) if !only.lists(host, port) && !found.iter().all(|found| only.admits(found.ip())) => {
                Err(refused_host(host, port))
            }
            _ => Ok(found),
        }
    }

    /// What [`Self::resolve`] refused, if that is why a client failed to connect.
    pub fn refusal_in(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
        Error::within(error).filter(|ours| ours.kind == ErrorKind::Denied).cloned()
    }

    /// For a client that goes on to addresses which we do not see.
    pub fn check_listed(&self, url: &str) -> Result<()> {
        let Some(only) = &self.only else { return Ok(()) };
        let url = Url::parse(url).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        let port = url.as_ref().and_then(Url::port_or_known_default);
        if only.lists(host, port.or(Some(0))) { Ok(()) } else { Err(refused_host(host, port)) }
    }

    /// `what` is an identity of the server's own, in words.
    pub fn check_identity(&self, what: &str) -> Result<()> {
        let hint = "Give credentials of your own, in a secret. server_credentials under [attach] opens only the AWS \
                    default chain, and only at AWS's endpoints.";
        if self.is_limited() { Err(refusal(format!("using the server's {what}"), hint)) } else { Ok(()) }
    }

    pub fn check_aws_chain(&self, is_at_aws: bool) -> Result<()> {
        if self.has_aws_chain && is_at_aws { Ok(()) } else { self.check_identity("AWS default chain") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(hosts: &[&str]) -> Guard {
        let hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
        let caller = Caller { roles: Vec::new(), ..Caller::local() };
        Guard::of(&caller, &Arc::new(Allowances { hosts, ..Allowances::default() }))
    }

    fn passes(guard: &Guard, authority: &str) -> bool {
        guard.check_url(&format!("http://{authority}/")).is_ok()
    }

    #[test]
    fn only_public_addresses_pass_in_any_spelling() {
        let refused = "127.0.0.1 127.1 0x7f000001 2130706433 0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 \
                       100.100.100.200 168.63.129.16 255.255.255.255 [::1] [::] [::ffff:10.0.0.1] [fd00:ec2::254] \
                       [fe80::1] [64:ff9b::a00:1] [2002:a00:1::]";
        for authority in refused.split(' ') {
            assert!(!passes(&guard(&[]), authority), "{authority}");
            assert!(passes(&Guard::default(), authority), "{authority}");
        }
        for authority in ["172.32.0.1", "52.1.2.3", "[2600::1]", "[::ffff:52.1.2.3]"] {
            assert!(passes(&guard(&[]), authority), "{authority}");
        }
    }

    #[test]
    fn an_entry_allows_its_own_host_port_or_network() {
        let guard = guard(&["10.0.0.1:8181", "10.0.0.2", "10.20.0.0/16", "Catalog.Internal:8181", "[::1]:80"]);
        let cases = [
            ("10.0.0.1:8181", true),
            ("10.0.0.1:8182", false),
            ("10.0.0.2:1", true),
            ("10.20.9.9", true),
            ("10.21.0.1", false),
            ("catalog.internal:8181", true),
            ("catalog.internal:22", false),
            ("[::1]", true),
        ];
        for (authority, expected) in cases {
            assert_eq!(passes(&guard, authority), expected, "{authority}");
        }
    }
}
