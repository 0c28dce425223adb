//! The files that are known by their names to hold only credentials.

use std::path::Path;
use std::sync::LazyLock;

use globset::GlobSet;
use regex::Regex;

use crate::paths::at_any_depth;

const SECRETS: &[&str] = &[
    // Variables.
    ".env*",
    "*.env",
    ".dev.vars{,.*}",
    "local.settings.json",
    ".Renviron",
    // Keys and their stores.
    "*.{pem,key,p8,p12,pfx,jks,keystore,ppk,kdbx,keytab}",
    "id_{rsa,dsa,ecdsa,ed25519}{,_*,-*,.*}",
    "{key,keystore}.properties",
    ".{ssh,gnupg,password-store}/**",
    // Files that say what they are.
    "{,.,*.}secrets.{json,yml,yaml,toml,ini,cfg,conf,properties,txt}",
    "*{-,_}secrets.{json,toml,ini}",
    "{,.}secrets.*.{json,yml,yaml,toml}",
    "{,.}secret.{json,yml,yaml,toml,txt}",
    ".secret{,s}{,/**}",
    "secrets/*{password,passwd,token,key,secret}{,.txt}",
    "{,.}credentials",
    "{,.,*_,*-}credentials.{json,csv,yml,yaml,toml,ini,txt,tfrc.json}",
    "{,.}{api_key,api-key,apikey,password,passwords,secret_key,access_token}.txt",
    ".{token,api_key,password,secret_key}",
    "{,.}vault{_,-,}pass{,word}{,.txt}",
    // Logins of command-line tools.
    "{.,_}netrc",
    ".{npmrc,pypirc,git-credentials,vault-token,htpasswd,htdigest,authinfo,smbcredentials}",
    ".{pgpass,pg_service.conf,my.cnf,mylogin.cnf,msmtprc,fetchmailrc,sentryclirc}",
    ".{gitcookies,cvspass,passwd-s3fs,dockerconfigjson,erlang.cookie}",
    "{pgpass,rclone}.conf",
    "{htpasswd,kaggle.json}",
    ".{cargo,gem}/credentials{,.toml}",
    ".yarnrc.yml",
    "{,.}composer/auth.json",
    ".m2/settings{,-security}.xml",
    "{,.}huggingface/{token,stored_tokens}",
    ".{pi/agent,codex}/auth.json",
    ".gemini/oauth_creds.json",
    // Clouds and clusters.
    ".{aws,azure,kube,oci}/**",
    ".{dockercfg,s3cfg,boto,databrickscfg}",
    ".docker/config.json",
    ".config/{gcloud,gh,github-copilot,hub,doctl,op,sops/age}{,/**}",
    "{service-account,service_account,serviceAccount,client_secret}*.json",
    "*firebase-adminsdk*.json",
    "{,*_}accessKeys.csv",
    "*.publishsettings",
    "kubeconfig{,.yml,.yaml,.json,.conf}",
    "*.kubeconfig",
    "*.tfstate{,.*}",
    "*.tfvars{,.json}",
    "{.terraformrc,terraform.rc}",
];

const NOT_SECRETS: &[&str] = &[
    "{.env,.dev.vars}*.{example,sample,template,dist}",
    "{,*.}{example,sample,template}.{env,tfvars}",
    "{,.}secrets.{example,sample,template,dist}.*",
    "*.pub",
    ".env*.d.ts",
    // A Helm chart's templates and a CI workflow only refer to secrets.
    "{templates,workflows}/**/*secret{,s}.{yml,yaml}",
];

/// What editors, merges, browsers and people add to a name when they keep another copy.
static MARK_OF_A_COPY: LazyLock<Regex> = LazyLock::new(|| {
    let at_the_end = r"(?:[~#]|\.(?:bak|backup|old|orig|save|swp|[0-9]+))$";
    let pattern = format!(r"(?-u){at_the_end}| \([0-9]+\)|(?: -)? [Cc]opy(?: [0-9]+)?");
    Regex::new(&pattern).expect("the pattern is valid")
});

static SECRET_PATHS: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(SECRETS));
static NOT_SECRET_PATHS: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(NOT_SECRETS));

/// Whether `path` is that of a secret file, or of a backup of one.
pub(super) fn is_secret_name(path: &Path) -> bool {
    let is_listed = |path: &Path| SECRET_PATHS.is_match(path) && !NOT_SECRET_PATHS.is_match(path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let original = MARK_OF_A_COPY.replace_all(&name, "");
    // Emacs puts a `#` before the name too, and Vim a dot.
    let bare = original.strip_prefix(['#', '.']).unwrap_or(&original);
    let is_backup_of_one = original != name
        && (is_listed(&path.with_file_name(&*original)) || is_listed(&path.with_file_name(bare)));
    is_listed(path) || is_backup_of_one
}
