//! What a granted program cannot do, in each tier, as root and as an ordinary user.
//!
//! Each guard aims only at files, processes and loopback servers that it has made. Where a probe is
//! refused, the same probe is then run unconfined and must succeed, so no guard passes by a typo.

macro_rules! guards {
    ($($guard:ident),* $(,)?) => {
        guards!(@in namespaces, Whole, true, $($guard)*);
        guards!(@in landlock, WithoutNamespaces, true, $($guard)*);
        guards!(@in as_root_in_namespaces, Whole, false, $($guard)*);
        guards!(@in as_root_in_landlock, WithoutNamespaces, false, $($guard)*);
    };
    (@in $module:ident, $kernel:ident, $drops_root:literal, $($guard:ident)*) => {
        mod $module {
            use crate::exec_guards::scene::Scene;
            use crate::support::native::{Kernel, Machine};
            $(
                #[test]
                #[ignore = "needs Python, and a kernel that has both tiers"]
                fn $guard() {
                    assert!($drops_root || rustix::process::geteuid().is_root(), "it needs root");
                    super::$guard(Scene::new(Machine { kernel: Kernel::$kernel, drops_root: $drops_root }));
                }
            )*
        }
    };
}

mod bounds;
mod gates_and_git;
mod reach;
mod scene;
