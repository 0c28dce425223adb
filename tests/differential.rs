//! Seeded random scripts, in the sandbox's shell and in this machine's bash.
//!
//! `bash_answers/grammar.txt` has the choices for each `<name>`, one to a line, under `### name`.

use std::collections::HashMap;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use crate::bash_answers::{our_answer, real_answer, sections};

const STATEMENTS: usize = 10;

struct Grammar(HashMap<String, String>);

impl Grammar {
    /// `text`, with a choice in the place of each `<name>`.
    fn expand(&self, text: &str, random: &mut ChaCha8Rng) -> String {
        let Some((before, rest)) = text.split_once('<') else { return text.into() };
        match rest.split_once('>').and_then(|(name, after)| Some((self.0.get(name)?, after))) {
            Some((choices, after)) => {
                let choice = *choices.lines().collect::<Vec<_>>().choose(random).unwrap();
                before.to_owned() + &self.expand(choice, random) + &self.expand(after, random)
            }
            None => format!("{before}<{}", self.expand(rest, random)),
        }
    }

    /// Each statement is followed by its exit code and its number.
    fn script(&self, seed: u64) -> String {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let line =
            |number| self.expand(&format!("<statement>; echo \"$? of {number}\"\n"), &mut random);
        (1..=STATEMENTS).map(line).collect()
    }
}

/// `LOCKGATE_TEST_SEEDS=FROM..TO` chooses other scripts, or more.
#[test]
#[ignore = "needs bash and the real tools, as Debian 12 has them"]
fn random_scripts_give_bashs_answer_or_a_fault() {
    let seeds = std::env::var("LOCKGATE_TEST_SEEDS").unwrap_or("0..60".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
    let grammar = Grammar(sections("grammar.txt").into_iter().collect());
    let (mut wrong, mut faults) = (Vec::new(), 0);
    for seed in seeds.clone() {
        let script = grammar.script(seed);
        match (our_answer(&script), real_answer(&script)) {
            (Err(why), _) => {
                println!("Seed {seed} is a fault: {why}");
                faults += 1;
            }
            (Ok(ours), real) if ours != real => {
                println!("Seed {seed} is wrong.\n{}", first_difference(&script, &ours, &real));
                wrong.push(seed);
            }
            _ => {}
        }
    }
    let count = seeds.count();
    println!("Of {count} scripts, {} are wrong and {faults} are faults.", wrong.len());
    assert!(wrong.is_empty(), "{wrong:?}");
    assert!(faults * 10 <= count, "a shell that answers little is no use");
}

/// The first statement whose answers differ, and those answers.
fn first_difference(script: &str, ours: &str, real: &str) -> String {
    let (mut ours, mut real) = (ours, real);
    for (number, statement) in (1..).zip(script.lines()) {
        let end = format!(" of {number}$\n");
        let [(our_part, our_rest), (real_part, real_rest)] =
            [ours, real].map(|answer| answer.split_once(&end).unwrap_or((answer, "")));
        if our_part != real_part {
            return format!("{statement}\nbash:\n{real_part}\nours:\n{our_part}");
        }
        (ours, real) = (our_rest, real_rest);
    }
    format!("{script}\nbash:\n{real}\nours:\n{ours}")
}
