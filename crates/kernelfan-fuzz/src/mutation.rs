//! Damages an input in the ways that find bugs in binary and text formats.

use fastrand::Rng;

/// How much longer than the longest sample an input may grow. At this size, quadratic time shows.
const MOST_GROWTH: usize = 1 << 20;
const EXTREMES: [u64; 14] = [
    0,
    1,
    0x7f,
    0x80,
    0xff,
    0x7fff,
    0xffff,
    0x1_0000,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    i64::MAX as u64,
    u64::MAX - 7,
    u64::MAX,
];

pub(crate) fn of(base: &[u8], samples: &[Vec<u8>], words: &[&str], random: &mut Rng) -> Vec<u8> {
    let mut input = base.to_vec();
    for _ in 0..1 << random.u8(..4) {
        mutate(&mut input, samples, words, random);
    }
    input.truncate(samples.iter().map(Vec::len).max().unwrap_or(0) + MOST_GROWTH);
    input
}

/// Headers and tables lie at the ends of a file, so those get half of the damage.
fn place(length: usize, random: &mut Rng) -> usize {
    let near = random.usize(..=length.min(2048));
    [near, length - near, random.usize(..=length), random.usize(..=length)][random.usize(..4)]
}

fn mutate(input: &mut Vec<u8>, samples: &[Vec<u8>], words: &[&str], random: &mut Rng) {
    let at = place(input.len(), random);
    let longest = 1 << random.u8(..8);
    let end = input.len().min(at + random.usize(1..=longest));
    let extreme = EXTREMES[random.usize(..EXTREMES.len())];
    let word = random.choice(words).map_or(&b"\0"[..], |word| word.as_bytes());
    let width = 1 << random.u8(..4);
    let (aligned, offset) = (at / width * width, random.usize(..=input.len()));
    match random.u8(..16) {
        0 | 1 => overwrite(input, at, &[random.u8(..)]),
        2 => input[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
        3 | 4 => overwrite(input, aligned, &extreme.to_le_bytes()[..width]),
        5 => overwrite(input, aligned, &offset.to_le_bytes()[..width]),
        // MessagePack's marks for an unsigned number, and for a string, list or map with a length.
        6 => overwrite(input, at, &[&[random.u8(0xcc..=0xdf)], &extreme.to_be_bytes()[8 - width..]].concat()),
        7 => overwrite(input, at, word),
        8 | 9 => drop(input.splice(at..at, word.iter().copied())),
        10 => drop(input.drain(at..end)),
        11 => {
            let sample = &samples[random.usize(..samples.len())];
            let piece = &sample[place(sample.len(), random)..];
            overwrite(input, at, &piece[..piece.len().min(end - at)]);
        }
        12 | 13 => {
            let digits = |from: usize, wanted: bool| {
                from + input[from..]
                    .iter()
                    .take(4096)
                    .take_while(|byte| byte.is_ascii_digit() == wanted)
                    .count()
            };
            let (start, text) = (digits(at, false), extreme.to_string());
            let number = start..digits(start, true);
            // Keeping the length keeps the offsets of a binary file that has text in it.
            match random.bool() {
                true => overwrite(input, start, format!("{text}\n").as_bytes()),
                false => drop(input.splice(number, text.bytes())),
            }
        }
        14 => {
            let piece = if random.bool() { word } else { &input[at..end] };
            let times =
                if random.u16(..400) == 0 { MOST_GROWTH / piece.len().max(1) } else { random.usize(..40) };
            let repeated = piece.repeat(times);
            input.splice(at..at, repeated);
        }
        _ if random.u8(..4) == 0 => input.truncate(at),
        _ => input[at..end].fill(extreme as u8),
    }
}

fn overwrite(input: &mut [u8], at: usize, bytes: &[u8]) {
    input[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
}
