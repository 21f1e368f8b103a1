//! Tells from the text of one of AMD's instructions what kind it is, and which VGPRs it reads and writes.
//! The first operand is the one that is written, with the exceptions that are listed here.

use super::code::{Kind, Registers, starts_with_any};

const BRANCHES: &str = "s_branch s_cbranch s_setpc s_swappc s_set_pc s_swap_pc s_call s_endpgm";
const MEMORY: &str =
    "global_ flat_ buffer_ tbuffer_ image_ scratch_ s_load s_buffer_ s_store s_atomic s_scratch";
/// These add to their result, or write only some of its bits or lanes, so its old value counts as read.
const READS_DESTINATION: &str = "v_mac_ v_fmac_ v_pk_fmac_ v_dual_fmac_ v_dot2c_ v_dot4c_ v_dot8c_ v_dot2acc_ v_dual_dot2acc_ \
    v_writelane_ v_permlane16 v_permlanex16 v_permlane32 v_swap v_fma_mixhi v_mad_mixhi v_cvt_pk_fp8 v_cvt_pk_bf8 v_cvt_sr_ \
    v_smfmac_ v_swmmac_ v_movreld buffer_atomic image_atomic";
/// The instructions on shared memory that have a result, besides those with `rtn` in their name.
const SHARED_RESULTS: &str =
    "ds_read ds_load ds_permute ds_bpermute ds_swizzle ds_append ds_consume ds_ordered";

pub(crate) fn kind(text: &str) -> Kind {
    match text {
        _ if starts_with_any(text, BRANCHES) => Kind::Branch,
        _ if starts_with_any(text, MEMORY) => Kind::Memory,
        _ if starts_with_any(text, "ds_ lds_") => Kind::Shared,
        _ if text.starts_with("s_") => Kind::Scalar,
        _ => Kind::Vector,
    }
}

/// The registers that are read, and those that are written.
pub(crate) fn accesses(text: &str) -> (Registers, Registers) {
    // RDNA 3 issues two instructions as one.
    let halves = text.split(" :: ").map(single);
    halves.fold(Default::default(), |(read, written), half| (read | half.0, written | half.1))
}

fn single(text: &str) -> (Registers, Registers) {
    let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
    let (first, others) = operands.split_once(',').unwrap_or((operands, ""));
    let has = |flag: &str| operands.split(' ').any(|word| word == flag);
    let returns = has("glc") || has("sc0") || operands.contains("RETURN");
    let has_result = match name {
        _ if name.starts_with("ds_") => name.contains("_rtn") || starts_with_any(name, SHARED_RESULTS),
        _ if name.contains("_atomic") => returns,
        _ => {
            !name.contains("_store")
                && !name.contains("_lds")
                && !has("lds")
                && !starts_with_any(name, "v_cmp exp")
        }
    };
    // A move between lanes leaves a lane as it was if its source is out of range or masked.
    let writes_all_lanes = operands.contains("bound_ctrl") && has("row_mask:0xf") && has("bank_mask:0xf");
    let keeps_some = starts_with_any(name, READS_DESTINATION)
        || name.contains("_d16") && (!name.contains("format") || name.contains("_hi"))
        || name.ends_with("_dpp") && !writes_all_lanes && !operands.contains("dpp8")
        || operands.contains("UNUSED_PRESERVE")
        || first.ends_with(".h")
        || has("tfe");
    let (first, others) = (vgprs(first), vgprs(others));
    let written = if has_result { first } else { Registers::default() };
    let swapped = if name.contains("swap") && name.starts_with("v_") { others } else { Registers::default() };
    (if has_result && !keeps_some { others } else { first | others }, written | swapped)
}

/// All of `v7` and `v[4:7]` in some operands.
fn vgprs(operands: &str) -> Registers {
    let starts_word =
        |at: &usize| !operands[..*at].ends_with(|char: char| char.is_ascii_alphanumeric() || char == '_');
    let range = |at: usize| {
        let rest = &operands[at + 1..];
        let (first, last) = match rest.strip_prefix('[') {
            Some(inside) => inside.split_once(']')?.0.split_once(':')?,
            None => rest
                .split(|char: char| !char.is_ascii_alphanumeric())
                .next()
                .map(|number| (number, number))?,
        };
        Some(Registers::of(first.parse().ok()?..=last.parse().ok()?))
    };
    let found = operands.match_indices('v').map(|(at, _)| at).filter(starts_word).filter_map(range);
    found.fold(Registers::default(), |all, some| all | some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_instruction_reads_and_writes_the_right_registers() {
        let cases: [(&str, &[usize], &[usize]); 13] = [
            ("v_fma_f32 v1, -|v2|, s3, v[4:5] div:2", &[2, 4, 5], &[1]),
            ("v_add_co_u32_e32 v1, vcc, v1, v2", &[1, 2], &[1]),
            ("v_fmac_f32_e32 v1, v2, v3", &[1, 2, 3], &[1]),
            ("v_cmpx_lt_f32_e32 v1, v2", &[1, 2], &[]),
            ("v_dual_mov_b32 v1, v2 :: v_dual_fmac_f32 v3, v4, v5", &[2, 3, 4, 5], &[1, 3]),
            ("v_mov_b32_dpp v1, v2 row_shr:1 row_mask:0xf bank_mask:0xf", &[1, 2], &[1]),
            ("v_swap_b32 v1, v2", &[1, 2], &[1, 2]),
            ("global_store_dword v[1:2], v3, off", &[1, 2, 3], &[]),
            ("global_atomic_add v1, v[2:3], v4, off glc", &[2, 3, 4], &[1]),
            ("global_atomic_add v[2:3], v4, off", &[2, 3, 4], &[]),
            ("image_load v[0:1], [v5, v9], s[0:7] dmask:0x3", &[5, 9], &[0, 1]),
            ("ds_add_u32 v1, v2", &[1, 2], &[]),
            ("ds_read_u16_d16_hi v1, v2", &[1, 2], &[1]),
        ];
        for (text, read, written) in cases {
            assert_eq!(
                accesses(text),
                (Registers::of(read.to_vec()), Registers::of(written.to_vec())),
                "{text}"
            );
        }
    }
}
