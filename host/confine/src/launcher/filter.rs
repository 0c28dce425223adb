//! The seccomp filter for a tier's rules.
//!
//! It is written out here because the libraries for this give a filter one action, and none that
//! calls a supervisor.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_int,
    c_long, seccomp_data, sock_filter,
};

use super::syscalls::{Condition, Rule, rules};
use crate::launch::Tier;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xC000_00B7;

/// Installs the filter on this process. For the Landlock tier, it returns the descriptor that the
/// broker listens on.
#[expect(unsafe_code, reason = "a filter is handed to the kernel by its address")]
pub(super) fn install(tier: Tier) -> io::Result<Option<OwnedFd>> {
    let mut code = program(rules(tier));
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    let flags = match tier {
        Tier::Namespaces => 0,
        Tier::Landlock => {
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        }
    };
    // SAFETY: The kernel copies `program` and its code, which both outlive the call.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    } {
        -1 => Err(io::Error::last_os_error()),
        _ if flags == 0 => Ok(None),
        // SAFETY: With those flags, the result is a new descriptor that nothing else owns.
        listener => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as c_int) })),
    }
}

fn program(mut rules: Vec<(c_long, Rule)>) -> Vec<sock_filter> {
    rules.sort_by_key(|(call, _)| *call);
    let mut code = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS),
        load(offset_of!(seccomp_data, nr)),
    ];
    code.extend(search(&rules));
    code
}

/// Finds the call's rule by halving. The kernel runs the filter for every call when it is installed.
fn search(rules: &[(c_long, Rule)]) -> Vec<sock_filter> {
    let mut code = Vec::new();
    if rules.len() > 8 {
        let (lower, upper) = rules.split_at(rules.len() / 2);
        let lower = search(lower);
        code.push(jump(BPF_JGE, upper[0].0 as u32, 0, 1));
        code.push(statement(BPF_JMP | libc::BPF_JA, lower.len() as u32));
        code.extend(lower);
        code.extend(search(upper));
        return code;
    }
    for (call, rule) in rules {
        let action = action(rule);
        code.push(jump(BPF_JEQ, *call as u32, 0, action.len() as u8));
        code.extend(action);
    }
    code.push(fail(libc::ENOSYS));
    code
}

fn action(rule: &Rule) -> Vec<sock_filter> {
    let allow = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW);
    match rule {
        Rule::Allow => vec![allow],
        Rule::Fail(error) => vec![fail(*error)],
        Rule::Broker => vec![statement(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF)],
        Rule::AllowIf { all, error } => {
            all.iter().flat_map(|condition| require(condition, *error)).chain([allow]).collect()
        }
    }
}

/// Fails with `error` unless `condition` holds. Both architectures put an argument's low half first.
fn require(Condition { argument, mask, one_of }: &Condition, error: c_int) -> Vec<sock_filter> {
    let mut code = vec![
        load(offset_of!(seccomp_data, args) + 8 * *argument as usize),
        statement(BPF_ALU | BPF_AND | BPF_K, *mask),
    ];
    let past_failure = (1..=one_of.len() as u8).rev();
    code.extend(
        one_of.iter().zip(past_failure).map(|(value, skip)| jump(BPF_JEQ, *value, skip, 0)),
    );
    code.push(fail(error));
    code
}

fn fail(error: c_int) -> sock_filter {
    statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | error as u32)
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Compares with `k`, and skips one number of instructions or the other.
fn jump(comparison: u32, k: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison | BPF_K) as u16, jt: if_true, jf: if_false, k }
}
