//! Files far beyond real use are refused, and damaged ones never panic.

mod common;

use common::World;
use lockgate_source::Code;

fn assert_refused(world: &World, name: &str, words: &str) {
    let diagnostics = world.diagnostics(name);
    let limit = diagnostics.iter().find(|diagnostic| diagnostic.code == Code::LimitExceeded);
    assert!(
        limit.is_some_and(|diagnostic| diagnostic.sentence.contains(words)),
        "{words}: {diagnostics:#?}"
    );
}

fn loops(depth: usize) -> String {
    let wrap = |inner, n| format!("{{ id: l{n}, loop: true, max: 2, do: [{inner}] }}");
    format!("- {}", (0..depth).fold("{ id: a, check: x }".into(), wrap))
}

#[test]
fn large_and_deep_files() {
    let world = World::new();
    let doubling = (1..40).map(|n| {
        let from = format!("map-from: m{}, max: 1", n - 1);
        let body = format!("{{ id: b{n}, check: x }}");
        format!("\n- {{ id: m{n}, {from}, do: [{{ id: i{n}, {from}, do: [{body}] }}] }}")
    });
    let doubling = format!(
        "- {{ id: m0, map: [x], do: [{{ id: b, check: x }}] }}{}",
        doubling.collect::<String>()
    );
    for (nodes, words) in [
        ("#".repeat(2 << 20), "1 MiB"),
        (loops(28), "nest at most"),
        (format!("- {}{}", "[".repeat(200), "]".repeat(200)), ""),
        ("- { id: a, nope: 1 }\n".repeat(900), "stopped after"),
        (doubling, "too many other outputs"),
    ] {
        world.flow("f", "string", &nodes, "");
        assert_refused(&world, "f", words);
    }
    world.flow("f", "string", &loops(24), "");
    assert_eq!(world.checked("f").nodes().len(), 25);
}

#[test]
fn diamonds_and_chains_of_calls() {
    let world = World::new();
    for (name, calls, length, words) in [("d", 2, 20, "5000 nodes"), ("c", 1, 100, "nest at most")]
    {
        world.flow(&format!("{name}0"), "string", "- { id: a, check: x }", "");
        for n in 1..=length {
            let call = |id| format!("- {{ id: n{id}, flow: {name}{}, input: input }}\n", n - 1);
            world.flow(
                &format!("{name}{n}"),
                "string",
                &(0..calls).map(call).collect::<String>(),
                "",
            );
        }
        assert_refused(&world, &format!("{name}{length}"), words);
    }
}

#[test]
fn a_large_skill() {
    let world = World::new();
    world.flow("f", "string", "- { id: a, agent: reader }", "a");
    world.agent("reader", "skills: big");
    world.write("home/skills/big/SKILL.md", "---\nname: big\ndescription: x\n---\n");
    for part in ["one", "two"] {
        world.write(&format!("home/skills/big/{part}"), vec![0; 5 << 20]);
    }
    assert_refused(&world, "f", "8 MiB");
}

#[test]
fn a_damaged_flow_is_checked_or_has_a_fault() {
    let world = World::new();
    for name in ["build", "interview"] {
        let text = std::fs::read_to_string(format!("shipped/flows/{name}.md")).unwrap();
        for line in text.lines().skip(1).take_while(|line| *line != "---") {
            let key = line.split(':').next().unwrap();
            for damage in ["", "[]", "{}", "é.", "[{}]"] {
                world.write(
                    &format!("home/flows/{name}.md"),
                    text.replacen(line, &format!("{key}: {damage}"), 1),
                );
                let diagnostics = world.catalogue().check(name).err();
                assert!(
                    diagnostics.is_none_or(|diagnostics| !diagnostics.is_empty()),
                    "{key}: {damage}"
                );
            }
        }
    }
}
