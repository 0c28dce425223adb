//! The files that are withheld for their names or for what they hold.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::*;

/// A made-up key in PEM's form.
fn pem(label: &str) -> String {
    let body = format!("{}\n", "MARKabcd0123+/EF".repeat(4)).repeat(3);
    format!("-----BEGIN {label}-----\n{body}-----END {label}-----\n")
}

/// The names of the files under `repo` that a guest can read.
fn readable(case: &Case, flags: &[&str], key: &str) -> Vec<String> {
    case.sh("stage.sh", "find . -type f | sort | while read -r f; do cat \"$f\" > /dev/null 2>&1 && echo \"${f#./}\"; done > $OUTPUT; true");
    let mut command = case.scripted("go", json!([]), &[&["--in", "repo"], flags].concat());
    case.run(command.env("GROQ_API_KEY", key)).ok().lines().map(Into::into).collect()
}

#[test]
fn files_of_credentials_are_withheld_and_source_is_not() {
    let secret = "prod.auto.tfvars terraform.tfstate.17.backup .streamlit/secrets.toml config/secrets.yml \
        serviceAccountKey.json x-firebase-adminsdk-1.json credentials.csv me_accessKeys.csv .my.cnf \
        .vault_pass .terraformrc .dev.vars.live kubeconfig.yaml _netrc .npmrc.bak #.env# .secrets.json.swp \
        secrets/db_password.txt .env.js kaggle.json .gitcookies api_key.txt .netrc.1";
    let open = [
        ".env.d.ts",
        ".env.example",
        "chart/templates/secrets.yaml",
        "credentials.go",
        "id_rsa.pub",
        "id_rsa_gen.sh",
        "id_rsa_test.go",
        "secrets.example.yml",
        "secrets.py",
        "secrets/store.rs",
        "terraform.tfvars.example",
    ];
    let case = Case::new();
    secret.split(' ').chain(open).for_each(|name| _ = case.file(&format!("repo/{name}"), "x"));
    case.file("repo/credentials (1).json", "x").file("repo/credentials copy.json", "x");
    assert_eq!(readable(&case, &[], ""), open);
}

#[test]
fn a_private_key_is_withheld_whatever_its_file_is_called() {
    let key = pem("PRIVATE KEY");
    let in_yaml = format!("tls:\n  key: |\n    {}", pem("EC PRIVATE KEY").replace('\n', "\n    "));
    let encrypted = pem("RSA PRIVATE KEY").replacen(
        '\n',
        "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n",
        1,
    );
    let der = [[0x30, 0x2E, 2, 1, 0, 0x30].as_slice(), &[7; 42]].concat();
    let scheme = [0x30, 0x0B, 6, 9, 0x2A, 0x86, 0x48, 0x86, 0xF7, 0x0D, 1, 5, 13];
    let encrypted_der = [[0x30, 0x2E].as_slice(), &scheme, &[7; 33]].concat();
    let wrapped: Vec<_> =
        BASE64_STANDARD.encode(&key).as_bytes().chunks(76).map(Vec::from).collect();
    let utf16 = [0xFEFF].into_iter().chain(key.encode_utf16()).flat_map(u16::to_le_bytes);
    let case = Case::new();
    case.file("repo/deploy", pem("OPENSSH PRIVATE KEY").replace('\n', "\r\n"))
        .file("repo/bundle.crt", pem("CERTIFICATE") + &encrypted)
        .file("repo/late.log", ".".repeat((4 << 20) - 100) + &key)
        .file("repo/account.json", json!({ "private_key": key }).to_string())
        .file("repo/values.yaml", in_yaml)
        .file("repo/manifest.yaml", format!("data:\n  tls: {}", BASE64_STANDARD.encode(&key)))
        .file("repo/signing.asc", pem("PGP PRIVATE KEY BLOCK"))
        .file("repo/identity.txt", format!("AGE-SECRET-KEY-1{}", "Q".repeat(58)))
        .file("repo/web.json", json!({ "kty": "OKP", "d": "a".repeat(43) }).to_string())
        .file("repo/raw.bin", der)
        .file("repo/locked.bin", encrypted_der)
        .file("repo/wrapped.b64", wrapped.join(&b'\n'))
        .file("repo/windows.txt", Vec::from_iter(utf16))
        .file("repo/misnamed.py", &key);
    case.file("repo/ca.crt", pem("CERTIFICATE") + &pem("PUBLIC KEY"))
        .file("repo/manual.md", "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----")
        .file("repo/test_tls.py", format!("KEY = \"\"\"{key}\"\"\""));
    assert_eq!(readable(&case, &[], ""), ["ca.crt", "manual.md", "test_tls.py"]);
    assert_eq!(readable(&case, &["--reveal", "deploy"], "")[1], "deploy");
}

#[test]
fn a_providers_key_is_withheld_even_when_revealed_but_a_placeholder_is_not() {
    let case = Case::new();
    case.file("repo/.env", Server::KEY).file("repo/app.py", format!("KEY = '{}'", Server::KEY));
    case.file("repo/README", "Use sk-no-key-required, or none.");
    assert_eq!(readable(&case, &["--reveal", "*"], Server::KEY), ["README"]);
    assert_eq!(readable(&case, &[], "sk-no-key-required"), ["README", "app.py"]);
}

#[test]
fn no_way_of_touching_a_file_takes_its_key_to_the_model_or_the_run() {
    let case = Case::empty();
    case.flow_file("f", "- { id: a, agent: coder, reads: [diff] }", &["a"]);
    for name in ["settings.json", "removed", "cleaned"] {
        case.file(&format!("repo/{name}"), format!("API {}", Server::KEY));
    }
    case.file("repo/a.txt", "API notes\n")
        .commit_repo()
        .file("repo/cleaned", "")
        .file("repo/new", Server::KEY);
    std::fs::remove_file(case.path("repo/removed")).unwrap();
    let tries = "grep -r API . && echo found; cat settings.json; cp settings.json a; mv settings.json b; \
        echo x >> settings.json; echo x > settings.json; rm settings.json; tar cf c .";
    let server = Server::new([
        Answer::call("bash", json!({ "command": tries }), "tool_calls"),
        Answer::call("grep", json!({ "pattern": "API" }), "tool_calls"),
        Answer::text("done"),
    ]);
    let entry = format!("plugin: openai, base-url: '{}', key-env: MOCK_KEY", server.base_url);
    case.file("home/lockgate.yaml", format!("providers:\n  mock: {{ {entry} }}\n"));
    let mut command =
        case.command(&["flow", "run", "flows/f.md", "go", "--model", "mock/m", "--in", "repo"]);
    let ran = case.run(command.env("MOCK_KEY", Server::KEY));
    assert_has(&ran.stderr, "/workspace/settings.json: it holds a provider's key");
    let sent = json!(server.bodies()).to_string();
    assert_has(&sent, "./a.txt:API notes\\nfound");
    let kept = files_under(&case.path("home/runs")).into_values().flatten().collect::<Vec<_>>();
    assert!(!sent.contains(Server::KEY) && !String::from_utf8_lossy(&kept).contains(Server::KEY));
}

#[test]
fn a_request_a_slot_or_a_workflow_that_holds_a_providers_key_is_refused() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "slots: { notes: Notes }", "")
        .file("plain", "")
        .file("keyed", Server::KEY);
    let start = |request, notes| {
        let mut command = case.scripted(request, writes("x"), &["--notes", notes]);
        case.run(command.env("GROQ_API_KEY", Server::KEY))
    };
    start("@keyed", "plain").refused("request-invalid", "request");
    assert_has(start("go", "keyed").refused("path-missing", "keyed"), "a provider's key");
    case.stage("", Server::KEY);
    start("go", "plain").refused("request-invalid", "flows/main/01-work/STAGE.md");
}

#[test]
fn a_search_passes_over_secret_files_while_other_commands_run() {
    let case = Case::of_program(
        "set -o pipefail; grep -r line . | while read -r l; do basename \"$l\"; done | wc -l > $OUTPUT",
    );
    case.file("repo/a", format!("{}\n", "line ".repeat(200)).repeat(300));
    case.file("repo/z/.env", "line").file("repo/z/deploy", pem("PRIVATE KEY"));
    assert_eq!(case.start_in_repo(&[]).ok(), "300\n");
}

#[test]
fn instructions_that_are_withheld_are_not_left_out_in_silence() {
    let case = Case::new();
    case.file("repo/AGENTS.md", pem("PRIVATE KEY"));
    let ran = case.start_with("go", writes("x"), &["--in", "repo", "--local-context", "use"]);
    assert_has(
        ran.ended(2, "fault"),
        "AGENTS.md cannot go into the prompt: it holds a private key",
    );
}
