//! Where files are found, and what is kept of them.

mod common;

use std::os::unix::fs::symlink;

use common::{World, brief, flow};
use lockgate_flowfile::{Catalogue, Checked};
use lockgate_source::Code;

const CALLS_READER: &str = "- { id: a, agent: reader }";
const SKILL: &str = "---\nname: tidy\ndescription: Tidies\n---\nTidy up.\n";

fn assert_checks_again(world: &World, checked: &Checked) {
    let folder = format!("snapshot of {}", checked.flow.name);
    for (key, bytes) in &checked.sources {
        assert!(key.split('/').all(|part| !part.starts_with('.')), "{key}");
        world.write(&format!("{folder}/{key}"), bytes);
    }
    let again = Catalogue::of_snapshot(world.path(&folder)).check(&checked.flow.name).unwrap();
    assert_eq!(again.sources, checked.sources);
    assert_eq!(again.flow.file, format!("flows/{}.md", checked.flow.name));
}

#[test]
fn the_shipped_flows_check_and_every_shipped_file_is_embedded() {
    let world = World::new();
    let mut names = Vec::new();
    let mut used = Vec::new();
    for listed in world.catalogue().list() {
        let checked = listed.checked.unwrap();
        assert_eq!(listed.file, format!("shipped/flows/{}.md", listed.name));
        assert_checks_again(&world, &checked);
        names.push(listed.name);
        used.extend(checked.sources.into_keys());
    }
    assert_eq!(names, ["build", "build-attended", "explore", "interview", "review", "split"]);
    for folder in ["flows", "agents"] {
        for entry in std::fs::read_dir(format!("shipped/{folder}")).unwrap() {
            let key = format!("{folder}/{}", entry.unwrap().file_name().display());
            assert!(used.contains(&key), "{key}");
        }
    }
}

#[test]
fn a_later_place_wins_even_when_it_is_broken_and_inside_a_shipped_flow() {
    let world = World::new();
    world.agent("scout", "");
    assert!(world.checked("explore").agents["scout"].file.ends_with("home/agents/scout.md"));
    world.write("project/.pi/agents/scout.md", "No frontmatter.");
    let diagnostics = world.diagnostics("explore");
    assert_eq!(
        (diagnostics[0].code, &*diagnostics[0].path),
        (Code::BrokenAgent, "shipped/flows/explore.md")
    );
    assert!(diagnostics[0].sentence.starts_with(".pi/agents/scout.md:1: "), "{diagnostics:?}");
}

#[test]
fn a_pipeline_is_refused_rather_than_hidden_by_a_shipped_flow() {
    let world = World::new();
    world.write("home/pipelines/split.md", "old");
    for target in ["split", world.path("home/pipelines/split.md").to_str().unwrap()] {
        assert_eq!(brief(&world.diagnostics(target)), "pipeline-format-removed  0");
    }
    let listed = world.catalogue().list();
    let splits = listed.iter().filter(|it| it.name == "split");
    assert_eq!(
        splits.map(|it| (it.place, it.checked.is_ok())).collect::<Vec<_>>(),
        [("home", false)]
    );
}

#[test]
fn a_path_finds_what_is_beside_it_and_its_sources_stand_alone() {
    let world = World::new();
    world.write(
        "pack/flows/top.md",
        flow("top", "string", "- { id: b, flow: sub, input: input }", ""),
    );
    world.write("pack/flows/sub.md", flow("sub", "string", CALLS_READER, "a"));
    world
        .write("pack/agents/reader.md", "---\nname: reader\ndescription: Own\nskills: tidy\n---\n");
    world.write("home/skills/other name/SKILL.md", SKILL);
    world.write("home/skills/other name/notes/more.txt", "more");
    world.write("home/skills/other name/.secret", "hidden");
    let checked = world.checked(world.path("pack/flows/top.md").to_str().unwrap());
    let reader = &checked.agents["reader"];
    assert_eq!(
        (&*reader.description, reader.tools.named.join(" ")),
        ("Own", "read grep find ls".into())
    );
    assert_eq!(Vec::from_iter(reader.skills[0].files.keys()), ["SKILL.md", "notes/more.txt"]);
    assert_checks_again(&world, &checked);
}

#[test]
fn no_link_is_followed_out_of_a_project() {
    let cases = [
        (".pi/flows/f.md", "home/flows/f.md", "not-a-flow  0"),
        (".pi/flows", "home/flows", "not-a-flow  0"),
        (".pi/agents/reader.md", "home/agents/reader.md", "broken-agent a.agent 6"),
        (".pi/skills/tidy/key", "home/agents/writer.md", "broken-agent a.agent 6"),
        (".pi/skills/tidy/key", "project/.pi/skills/tidy/SKILL.md", "broken-agent a.agent 6"),
    ];
    for (link, target, expected) in cases {
        let world = World::new();
        world.flow("f", "string", CALLS_READER, "a");
        world.agent("reader", "skills: tidy");
        world.write("project/.pi/skills/tidy/SKILL.md", SKILL);
        let link = world.path("project").join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(world.path(target), link).unwrap();
        let diagnostics = world.diagnostics("f");
        assert_eq!(brief(&diagnostics), expected);
        assert!(diagnostics[0].sentence.contains("a link"), "{diagnostics:?}");
    }
}

#[test]
fn only_regular_files_are_read_and_a_name_is_never_a_path() {
    let world = World::new();
    world.write("project/.pi/flows/f.md/inner", "");
    assert!(world.diagnostics("f")[0].sentence.contains("not a regular file"));
    world.flow("g", "string", "- { id: a, agent: ../agents/reader }", "a");
    assert_eq!(brief(&world.diagnostics("g")), "unknown-agent a.agent 6");
}

#[test]
fn line_ends_and_marks_change_nothing_or_are_named() {
    let world = World::new();
    let clean = flow("разбор", "string", "- { id: a, agent: raeder }", "a");
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        (clean.replace('\n', "\r\n").into_bytes(), "unknown-agent a.agent 6", "mean `reader`"),
        (format!("\u{feff}{clean}").into_bytes(), "unknown-agent a.agent 6", "mean `reader`"),
        (clean.replace('\n', "\r").into_bytes(), "not-a-flow  1", "lone CR"),
        (utf16, "not-a-flow  1", "UTF-16"),
    ];
    for (bytes, expected, words) in cases {
        world.write("home/flows/разбор.md", bytes);
        let diagnostics = world.diagnostics("разбор");
        assert_eq!(brief(&diagnostics), expected);
        assert!(diagnostics[0].sentence.contains(words), "{diagnostics:?}");
    }
}
