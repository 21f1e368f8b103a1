//! The one test of whether compiler options put a source's line numbers or its folder into the output.

use super::flags::ExpandedFlags;

/// An option whose name has one of these asks for debug information, instrumentation, remarks or link-time code.
const NAME_PARTS: [&str; 11] = [
    "debug",
    "dwarf",
    "stabs",
    "sanitize",
    "coverage",
    "profile",
    "instrument",
    "lto",
    "opt-info",
    "optimization-info",
    "show-src",
];
/// The value of these is joined to their name, and may be any text.
const WITH_JOINED_TEXT: [&str; 7] = ["-D", "-U", "-I", "-L", "-l", "-i", "-W"];

/// What an output records of where its code came from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum SourcePositions {
    #[default]
    None,
    /// nvcc's line tables, which name each file in plain text.
    LineTables,
    /// Lines, and perhaps the working folder, in a form that a search of the bytes may not find.
    Opaque,
}

impl SourcePositions {
    /// For the words of any compiler, with its response files expanded. It errs towards more.
    pub fn of<'a>(words: impl IntoIterator<Item = &'a String>) -> Self {
        ExpandedFlags::pieces_of(words).iter().map(|piece| Self::of_option(piece)).max().unwrap_or_default()
    }

    fn of_option(option: &str) -> Self {
        let name = option.split('=').next().unwrap_or_default();
        let bare = name.trim_start_matches('-');
        match bare {
            "lineinfo" | "generate-line-info" => Self::LineTables,
            _ if option.split(['=', ',', '[', '"']).any(|value| value.starts_with("lto_"))
                || bare == "lto" =>
            {
                Self::Opaque
            }
            _ if bare == name || WITH_JOINED_TEXT.iter().any(|start| name.starts_with(start)) => Self::None,
            _ if bare == "G" || NAME_PARTS.iter().any(|part| bare.contains(part)) => Self::Opaque,
            // Of the many spellings of `-g`, none starts like nvcc's `-gencode`, `--gnu_version` or `--gpu-code`.
            _ if bare.starts_with('g')
                && !["gen", "gnu_", "gpu", "gcc"].iter().any(|start| bare.starts_with(start)) =>
            {
                Self::Opaque
            }
            _ => Self::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SourcePositions::{self, LineTables, Opaque};

    #[test]
    fn every_way_to_ask_for_positions_counts_and_a_folder_named_debug_does_not() {
        for (line, expected) in [
            (
                "-O3 -gencode arch=compute_80,code=sm_80 -Ibuild/debug -DLTO -finline -Wno-gnu -isystem/debug",
                None,
            ),
            ("--gnu_version=120200 --gen_c_file_name a.c --gpu-max-threads-per-block=64 debug.cu", None),
            ("-lineinfo", Some(LineTables)),
            ("-Xcicc -generate-line-info", Some(LineTables)),
            ("-lineinfo -G", Some(Opaque)),
            ("-Xcompiler=-O2,-ggdb3", Some(Opaque)),
            ("--compiler-options --debug", Some(Opaque)),
            ("-Wa,--gdwarf-5", Some(Opaque)),
            ("-Xclang -debug-info-kind=limited", Some(Opaque)),
            ("-gencode=arch=compute_80,code=[sm_80,lto_80]", Some(Opaque)),
            ("-arch=lto_80", Some(Opaque)),
            ("-dlto", Some(Opaque)),
            ("-olto a.ltoir", Some(Opaque)),
            ("-fsanitize=undefined", Some(Opaque)),
        ] {
            let words = shlex::split(line).unwrap();
            assert_eq!(SourcePositions::of(&words), expected.unwrap_or_default(), "{line}");
        }
    }
}
