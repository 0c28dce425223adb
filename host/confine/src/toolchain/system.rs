//! The parts of the operating system that every command has.

use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::shown::Shown;

pub(super) const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const FOLDERS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store \
    /sys/devices/system/cpu";

/// Where people keep settings and work of their own among the system's folders.
pub(super) const NOT_THE_SYSTEMS: [&str; 6] =
    ["/usr/local/etc", "/usr/local/var", "/usr/local/src", "/usr/src", "/usr/home", "/usr/etc"];

/// The entries of `/etc` that programs cannot do without. None holds a password or a key.
const SETTINGS: &str = "alternatives ca-certificates crypto-policies fonts ld.so.cache ld.so.conf \
    ld.so.conf.d ld-musl-aarch64.path ld-musl-x86_64.path localtime maven/logging maven/m2.conf \
    mime.types os-release pki/ca-trust/extracted pki/tls/cert.pem pki/tls/certs/ca-bundle.crt \
    pki/tls/openssl.cnf protocols services ssl/cert.pem ssl/certs/ca-certificates.crt \
    ssl/certs/java ssl/openssl.cnf terminfo timezone";

/// Debian keeps parts of these languages in folders of `/etc` whose names go on with a version.
const LANGUAGES: [&str; 3] = ["java-", "perl", "python3"];

pub(super) fn show(shown: &mut Shown) {
    FOLDERS.split_whitespace().for_each(|folder| shown.add(folder.as_ref()));
    SETTINGS.split_whitespace().for_each(|name| shown.add(&Path::new("/etc").join(name)));
    shown.add_entries("/etc".as_ref(), |name| LANGUAGES.iter().any(|it| name.starts_with(it)));
}

/// What stands in for the machine's lists of users and hosts, in the namespace tier.
pub(super) fn own_files(home: &Path) -> [(PathBuf, String); 4] {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    let files = [
        ("/etc/passwd", format!("sandbox:x:{user}:{group}::{}:/bin/sh\n", home.display())),
        ("/etc/group", format!("sandbox:x:{group}:\n")),
        ("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n".into()),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
    ];
    files.map(|(at, text)| (at.into(), text))
}
