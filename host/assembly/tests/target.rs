//! This changes the current directory, so it has a process to itself.

use lockgate_assembly::{CheckContext, Invocation, Job, Purpose};
use lockgate_source::Code;

#[test]
fn an_absolute_target_never_means_the_current_directory() {
    let here = tempfile::tempdir().unwrap();
    std::fs::write(here.path().join("ASSEMBLY.md"), "---\n---\n").unwrap();
    std::env::set_current_dir(&here).unwrap();
    for target in ["/", "/main"] {
        let invocation = Invocation {
            target: target.into(),
            request: None,
            flags: Vec::new(),
            workspace: None,
            only_intelligence: None,
        };
        let context = CheckContext::new(here.path(), &|_| Ok(()));
        let diagnostics = Job::check(invocation, Purpose::Plan, &context).err().unwrap();
        assert_eq!((diagnostics[0].code, &*diagnostics[0].path), (Code::AssemblyUnknown, target));
    }
}
