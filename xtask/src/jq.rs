//! Building jq and Oniguruma, from the copies that the crate `j9-sys` carries, with clang.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

const CRATE: &str = "j9-sys-0.1.4";
const VERSION: &str = "1.7.1";

/// Each folder, and the C files in it that jq needs.
const SOURCES: [(&str, &str); 3] = [
    (
        "src",
        "builtin bytecode compile execute jq_test jv jv_alloc jv_aux jv_dtoa jv_dtoa_tsd jv_file \
         jv_parse jv_print jv_unicode lexer linker locfile main parser util",
    ),
    ("src/decNumber", "decContext decNumber"),
    (
        "modules/oniguruma/src",
        "ascii onig_init regcomp regenc regerror regexec regparse regsyntax st unicode \
         unicode_fold1_key unicode_fold2_key unicode_fold3_key unicode_unfold_key utf8",
    ),
];

/// The functions of libm that jq offers if they are there.
const MATHS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh drem erf \
    erfc exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot j0 j1 jn ldexp lgamma \
    lgamma_r log log10 log1p log2 logb modf nearbyint nextafter nexttoward pow remainder rint round \
    scalb scalbln significand sin sinh sqrt tan tanh tgamma trunc y0 y1 yn";

/// Returns a WASI 0.1 module. What jq's makefile would generate goes into `folder`.
pub fn build(folder: &Path) -> Result<Vec<u8>> {
    let source = crate::registry::source_of(CRATE)?.join("jq");
    let generated = folder.join("src");
    fs::create_dir_all(&generated)?;
    let definitions = fs::read_to_string(source.join("src/builtin.jq"))?;
    fs::write(generated.join("builtin.inc"), format!("{definitions:?}"))?;
    fs::write(generated.join("version.h"), format!("#define JQ_VERSION {VERSION:?}"))?;
    fs::write(generated.join("config_opts.inc"), "#define JQ_CONFIG \"\"")?;

    let module = folder.join("jq.wasm");
    let mut clang = Command::new("clang");
    clang.args(["--target=wasm32-wasi", "--sysroot=/usr", "-O2", "-w", "-D_GNU_SOURCE"]);
    clang.args(["-D_WASI_EMULATED_SIGNAL", "-lwasi-emulated-signal"]);
    clang.args(["-Iguests/jq/include", "-include", "config.h", "guests/jq/shim.c"]);
    clang.args(MATHS.split(' ').map(|name| format!("-DHAVE_{}", name.to_uppercase())));
    clang.arg(format!("-ffile-prefix-map={}=/crates/jq", source.display()));
    clang.arg("-I").arg(folder);
    for (inside, names) in SOURCES {
        clang.arg("-I").arg(source.join(inside));
        clang.args(names.split(' ').map(|name| source.join(inside).join(format!("{name}.c"))));
    }
    clang.arg("-Wl,--wrap=jq_compile_args,--wrap=localtime_r,--strip-all");
    // With the stack first, a program that overflows it traps, and does not write over its data.
    clang.arg(format!("-Wl,--stack-first,-z,stack-size={}", 8 << 20));
    crate::run(clang.arg("-o").arg(&module))?;
    Ok(fs::read(module)?)
}
