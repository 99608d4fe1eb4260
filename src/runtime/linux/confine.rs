//! Confining a child with Landlock, and closing the ways round it with seccomp.

use std::collections::BTreeMap;
use std::io;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tokio::process::Command;

use crate::runtime::sandbox::Grants;
use crate::runtime::{Network, SandboxError};

/// What newer kernels can restrict is restricted where they can, up to this version.
const NEWEST: ABI = ABI::V10;

const DNS_PORT: u16 = 53;
const ANY_EPHEMERAL_PORT: u16 = 0;

/// x86-64 kernels may offer each system call a second time, under its number plus this.
const X32_OFFSET: i64 = 0x4000_0000;
const X32_SENDMSG: i64 = 518;
const X32_SENDMMSG: i64 = 538;

pub(in crate::runtime) fn confine(
    command: &mut Command,
    grants: &Grants,
    network: &Network,
) -> Result<(), SandboxError> {
    let mut rules =
        Some(landlock_rules(required(network)?, grants, network).map_err(io::Error::other)?);
    let filter = seccomp_filter(network)
        .map_err(|_| SandboxError::Unsupported("seccomp filters for its processor"))?;
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            drop_capabilities()?;
            match rules.take().map(RulesetCreated::restrict_self) {
                Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => {}
                _ => return Err(io::Error::last_os_error()),
            }
            seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
        });
    }
    Ok(())
}

/// The restrictions without which the server must not start.
fn required(network: &Network) -> Result<Ruleset, SandboxError> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Before version 3 any file could still be truncated.
    let files = strict.handle_access(AccessFs::from_all(ABI::V3));
    let files =
        files.map_err(|_| SandboxError::Unsupported("Landlock enabled in Linux 6.2 or later"))?;
    match network {
        Network::Ports(ports) if !ports.is_empty() => files
            .handle_access(AccessNet::from_all(ABI::V4))
            .map_err(|_| SandboxError::Unsupported("Landlock's port rules, from Linux 6.7")),
        _ => Ok(files),
    }
}

fn landlock_rules(
    required: Ruleset,
    grants: &Grants,
    network: &Network,
) -> Result<RulesetCreated, RulesetError> {
    let mut handled = required
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?;
    if *network != Network::Allowed(true) {
        handled = handled.handle_access(AccessNet::from_all(NEWEST))?;
    }
    // A device node in a write root would open the disk that holds everything else.
    let writing = AccessFs::from_all(NEWEST)
        & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::IoctlDev);
    let mut rules = handled
        .create()?
        .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&grants.write, writing))?;
    if let Network::Ports(ports) = network {
        let lookups =
            [(DNS_PORT, AccessNet::ConnectSendUdp), (ANY_EPHEMERAL_PORT, AccessNet::BindUdp)];
        for (port, access) in ports.iter().map(|&port| (port, AccessNet::ConnectTcp)).chain(lookups)
        {
            rules = rules.add_rule(NetPort::new(port, access))?;
        }
    }
    Ok(rules)
}

fn seccomp_filter(network: &Network) -> Result<BpfProgram, BackendError> {
    let mut denied = network_rules(network)?;
    // Landlock scopes signals, but a limit on its CPU time would end another process just as well.
    denied.insert(libc::SYS_prlimit64, vec![all_of(&[(0, Ne, 0)])?]);
    if cfg!(target_arch = "x86_64") {
        for (call, rules) in denied.clone() {
            let twin = match call {
                libc::SYS_sendmsg => X32_SENDMSG,
                libc::SYS_sendmmsg => X32_SENDMMSG,
                same => same,
            };
            denied.insert(X32_OFFSET + twin, rules);
        }
    }
    let refuse = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    SeccompFilter::new(denied, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// Landlock's port rules see only `bind` and `connect`, and only for plain TCP and UDP.
fn network_rules(network: &Network) -> Result<Denied, BackendError> {
    let not_local = [(0, Ne, libc::AF_UNIX), (0, Ne, libc::AF_NETLINK)];
    let mut denied = match network {
        Network::Allowed(true) => return Ok(Denied::new()),
        Network::Ports(ports) if !ports.is_empty() => beyond_port_rules(&not_local)?,
        _ => Denied::from([(libc::SYS_socket, vec![all_of(&not_local)?])]),
    };
    // A ring makes sockets without system calls.
    denied.insert(libc::SYS_io_uring_setup, Vec::new());
    Ok(denied)
}

/// Other families and protocols, Fast Open's connect inside a send, and `listen` with no `bind`.
fn beyond_port_rules(not_local: &[Condition]) -> Result<Denied, BackendError> {
    const TYPE_BITS: u64 = 0xf;
    let remote = |conditions: &[Condition]| all_of(&[not_local, conditions].concat());
    let sockets = vec![
        remote(&[(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)])?,
        remote(&[(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP), (2, Ne, libc::IPPROTO_UDP)])?,
        remote(&[(2, Eq, 0), (1, MaskedEq(TYPE_BITS), libc::SOCK_SEQPACKET)])?,
        remote(&[(2, Eq, 0), (1, MaskedEq(TYPE_BITS), libc::SOCK_DCCP)])?,
    ];
    let fast_open =
        |flags| all_of(&[(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]);
    Ok(Denied::from([
        (libc::SYS_socket, sockets),
        (libc::SYS_listen, Vec::new()),
        (libc::SYS_sendto, vec![fast_open(3)?]),
        (libc::SYS_sendmsg, vec![fast_open(2)?]),
        (libc::SYS_sendmmsg, vec![fast_open(3)?]),
    ]))
}

/// System calls, each with the cases in which it is denied. With none, it always is.
type Denied = BTreeMap<i64, Vec<SeccompRule>>;

/// An argument's position, and how it compares with a value.
type Condition = (u8, SeccompCmpOp, libc::c_int);

fn all_of(conditions: &[Condition]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.iter().cloned().map(|(position, comparison, value)| {
        SeccompCondition::new(
            position,
            SeccompCmpArgLen::Dword,
            comparison,
            value.cast_unsigned().into(),
        )
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

/// Root keeps only what lets it use other users' files inside the roots. With the rest it could
/// read the gateway's environment, or change the kernel.
fn drop_capabilities() -> io::Result<()> {
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?)
}
