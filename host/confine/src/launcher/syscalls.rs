//! The system calls that a command may make. Any other fails as if the kernel did not have it, so
//! io_uring, keyrings, tracing, mounting, System V IPC, x32 calls and whatever a later kernel adds
//! are all out.

// The tables would be unreadable with a prefix on each of their names.
use libc::*;

use crate::launch::Tier;

/// What happens to one system call.
#[derive(Clone)]
pub(super) enum Rule {
    Allow,
    /// It returns this error and does nothing. With 0, it seems to have worked.
    Fail(c_int),
    /// The supervisor does it on the command's behalf, or refuses.
    Broker,
    /// It is allowed if each condition holds, and otherwise fails with `error`.
    AllowIf {
        all: Vec<Condition>,
        error: c_int,
    },
}

/// The low 32 bits of an argument, under a mask, must be one of some values.
#[derive(Clone)]
pub(super) struct Condition {
    pub argument: u32,
    pub mask: u32,
    pub one_of: Vec<u32>,
}

#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    // Files and descriptors. Which files is for the mounts and Landlock to say.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_openat, SYS_openat2, SYS_close, SYS_close_range, SYS_lseek,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_mkdirat, SYS_mknodat, SYS_unlinkat,
    SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_readlinkat, SYS_truncate, SYS_ftruncate,
    SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_readahead, SYS_flock,
    SYS_fcntl, SYS_dup, SYS_dup3, SYS_pipe2, SYS_splice, SYS_tee, SYS_copy_file_range, SYS_umask,
    SYS_memfd_create,
    // Waiting.
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2,
    SYS_eventfd2, SYS_signalfd4, SYS_futex, SYS_futex_waitv, SYS_restart_syscall,
    // Sockets that the command has. Making one is a matter of the tier.
    SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg, SYS_shutdown,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore,
    SYS_mlock, SYS_mlock2, SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_membarrier,
    SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_get_mempolicy, SYS_set_mempolicy, SYS_mbind,
    // Processes.
    SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_getpid,
    SYS_getppid, SYS_gettid, SYS_getpgid, SYS_setpgid, SYS_getsid, SYS_setsid, SYS_prctl,
    SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_pidfd_open, SYS_getrusage,
    SYS_getpriority, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getattr,
    SYS_sched_getscheduler, SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_getcpu,
    SYS_seccomp, SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
    // Users. With no capability, a process can only stay who it is.
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups,
    SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups,
    SYS_capget, SYS_capset,
    // Signals, which both tiers keep among the command's processes.
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_pidfd_send_signal, SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_sigaltstack,
    SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo,
    // Time, and facts of the machine.
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday,
    SYS_times, SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime,
    SYS_timer_getoverrun, SYS_timer_delete, SYS_timerfd_create, SYS_timerfd_settime,
    SYS_timerfd_gettime, SYS_uname, SYS_sysinfo, SYS_getrandom,
];

/// The calls that the `libc` crate names on one architecture only, or that only one has.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
mod own {
    use libc::*;

    pub const HARMLESS: &[c_long] = &[
        SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_getdents, SYS_mkdir, SYS_rmdir,
        SYS_mknod, SYS_unlink, SYS_rename, SYS_renameat, SYS_link, SYS_symlink, SYS_readlink,
        SYS_dup2, SYS_pipe, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd,
        SYS_signalfd, SYS_fork, SYS_vfork, SYS_getpgrp, SYS_arch_prctl, SYS_pause, SYS_alarm,
        SYS_time, SYS_sendfile, SYS_fadvise64, SYS_getrlimit, SYS_setrlimit,
    ];
    pub const CONTAINED: &[c_long] = &[SYS_inotify_init];
    pub const MODES_AND_TIMES: &[c_long] = &[SYS_chmod];
    pub const OWNERS: &[c_long] = &[SYS_chown, SYS_lchown];
}

#[cfg(target_arch = "aarch64")]
mod own {
    use libc::c_long;

    /// `renameat`, `sendfile`, `getrlimit`, `setrlimit` and `fadvise64`.
    pub const HARMLESS: &[c_long] = &[38, 71, 163, 164, 223];
    pub const CONTAINED: &[c_long] = &[];
    pub const MODES_AND_TIMES: &[c_long] = &[];
    pub const OWNERS: &[c_long] = &[];
}

/// These reach only the command's own things in namespaces, and the machine's without them.
#[rustfmt::skip]
const CONTAINED: &[c_long] = &[
    SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_inotify_init1,
    SYS_inotify_add_watch, SYS_inotify_rm_watch,
];

/// Each of these takes a process's id first. Without namespaces it must be 0, the caller.
const OF_A_PROCESS: &[c_long] =
    &[SYS_sched_setaffinity, SYS_sched_setparam, SYS_sched_setscheduler];

/// Landlock has no say in these three groups.
const MODES_AND_TIMES: &[c_long] = &[SYS_fchmod, SYS_fchmodat, SYS_utimensat];
const OWNERS: &[c_long] = &[SYS_fchown, SYS_fchownat];
#[rustfmt::skip]
const EXTENDED_ATTRIBUTES: &[c_long] = &[
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];

const NEW_NAMESPACES: c_int = CLONE_NEWUSER
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_NEWIPC
    | CLONE_NEWUTS
    | CLONE_NEWCGROUP;

/// The requests that ordinary programs make of a pipe, a socket or a terminal of their own.
#[rustfmt::skip]
const PLAIN_REQUESTS: &[Ioctl] = &[
    FIONREAD, FIONBIO, FIOCLEX, FIONCLEX, FIOASYNC, TCGETS, TCGETS2, TCSETS, TCSETSW, TCSETSF,
    TCSETS2, TCSETSW2, TCSETSF2, TCFLSH, TCSBRK, TIOCGWINSZ, TIOCSWINSZ, TIOCGPGRP, TIOCSPGRP,
    TIOCSCTTY, TIOCNOTTY, TIOCGPTN, TIOCSPTLCK, TIOCGPTPEER, TIOCOUTQ, SIOCGIFCONF as Ioctl,
    SIOCGIFFLAGS as Ioctl, SIOCGIFADDR as Ioctl, SIOCGIFINDEX as Ioctl, SIOCGIFNAME as Ioctl,
];

pub(super) fn rules(tier: Tier) -> Vec<(c_long, Rule)> {
    let requests = PLAIN_REQUESTS.iter().map(|request| *request as c_int);
    let mut rules = vec![
        (SYS_clone, allow_if([masked(0, NEW_NAMESPACES, [0])], EPERM)),
        // Even in namespaces, this could take the supervisor's descriptors away.
        (SYS_prlimit64, allow_if([is(0, [0])], EPERM)),
        (SYS_ioctl, allow_if([is(1, requests)], ENOTTY)),
    ];
    let mut add = |groups: &[&[c_long]], rule: Rule| {
        rules.extend(groups.concat().into_iter().map(|call| (call, rule.clone())));
    };
    add(&[HARMLESS, own::HARMLESS], Rule::Allow);
    match tier {
        Tier::Namespaces => {
            add(&[CONTAINED, own::CONTAINED, OF_A_PROCESS, &[SYS_setpriority]], Rule::Allow);
            add(&[MODES_AND_TIMES, own::MODES_AND_TIMES, OWNERS, own::OWNERS], Rule::Allow);
            add(&[EXTENDED_ATTRIBUTES], Rule::Allow);
            // A vsock reaches the hypervisor from any namespace.
            let families = is(0, [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]);
            add(&[&[SYS_socket, SYS_socketpair]], allow_if([families], EAFNOSUPPORT));
        }
        Tier::Landlock => {
            add(&[MODES_AND_TIMES, own::MODES_AND_TIMES], Rule::Broker);
            // Each file that the command can write is its own, and `tar` fails if root is refused.
            add(&[OWNERS, own::OWNERS], Rule::Fail(0));
            add(&[EXTENDED_ATTRIBUTES], Rule::Fail(EOPNOTSUPP));
            add(&[OF_A_PROCESS], allow_if([is(0, [0])], EPERM));
            add(
                &[&[SYS_setpriority]],
                allow_if([is(0, [PRIO_PROCESS as c_int]), is(1, [0])], EPERM),
            );
            add(&[&[SYS_socket]], Rule::Fail(EPERM));
            // One of a pair of datagram sockets could still send to any address.
            let is_connected = masked(1, 0xF, [SOCK_STREAM, SOCK_SEQPACKET]);
            add(&[&[SYS_socketpair]], allow_if([is(0, [AF_UNIX]), is_connected], EPERM));
        }
    }
    rules
}

fn allow_if<const N: usize>(all: [Condition; N], error: c_int) -> Rule {
    Rule::AllowIf { all: all.into(), error }
}

fn is(argument: u32, one_of: impl IntoIterator<Item = c_int>) -> Condition {
    masked(argument, !0, one_of)
}

fn masked(argument: u32, mask: c_int, one_of: impl IntoIterator<Item = c_int>) -> Condition {
    let one_of = one_of.into_iter().map(c_int::cast_unsigned).collect();
    Condition { argument, mask: mask.cast_unsigned(), one_of }
}
