//! The commands that read dates.

coreutils::commands! {
    "date" => uu_date,
    "touch" => uu_touch,
}
