//! Lines texts up so that each has much in common with those just before it.
//!
//! A text's features are hashes of its short runs. Placing a text credits the unplaced ones that
//! share its features, the more the rarer the feature and the longer since it was last written. Credit
//! fades as bytes are laid down, and the text with most credit for its size goes next. A feature
//! credits a bounded number of texts and a bounded number keep credit, so only the sort is not linear.
//! The arithmetic is only what IEEE 754 defines exactly.

use rayon::prelude::*;

/// A feature that more texts have is near at hand in any order.
const MAX_HOLDERS: usize = 24;
/// How many texts keep their credit from one placement to the next.
const CONTENDERS: usize = 64;
/// After this many bytes, credit is halved.
const HALF_LIFE: f32 = 6000.0;
/// Added to each text's size, so that a tiny one does not win on a single feature.
const SIZE_FLOOR: f32 = 20.0;

/// A text, boiled down.
pub struct Sketch {
    length: usize,
    features: Vec<u32>,
}

impl Sketch {
    /// For a text of `length` bytes whose short runs have these hashes.
    pub fn new(length: usize, mut features: Vec<u32>) -> Sketch {
        features.sort_unstable();
        features.dedup();
        features.shrink_to_fit();
        Sketch { length, features }
    }
}

/// A feature that a few texts share.
struct Shared {
    holders: std::ops::Range<u32>,
    /// How many bytes had been laid down when it was last written.
    written_at: Option<usize>,
}

/// The positions of `sketches`, in the order in which to write them.
pub fn chain(sketches: &[Sketch]) -> Vec<usize> {
    let mut pairs: Vec<(u32, u32)> = (0..)
        .zip(sketches)
        .flat_map(|(text, sketch)| sketch.features.iter().map(move |&feature| (feature, text)))
        .collect();
    pairs.par_sort_unstable_by_key(|&(feature, text)| u64::from(feature) << 32 | u64::from(text));
    let (mut shared, mut shared_by) = (Vec::new(), vec![Vec::new(); sketches.len()]);
    let mut start = 0;
    for run in pairs.chunk_by(|a, b| a.0 == b.0) {
        let holders = start..start + run.len() as u32;
        start = holders.end;
        if (2..=MAX_HOLDERS).contains(&run.len()) {
            run.iter().for_each(|pair| shared_by[pair.1 as usize].push(shared.len() as u32));
            shared.push(Shared { holders, written_at: None });
        }
    }

    let scales: Vec<f32> =
        sketches.iter().map(|sketch| damp(sketch.features.len() as f32 + SIZE_FLOOR)).collect();
    let (mut scores, mut contenders) = (vec![0f32; sketches.len()], Vec::<usize>::new());
    let mut is_placed = vec![false; sketches.len()];
    let (mut order, mut written) = (Vec::with_capacity(sketches.len()), 0);
    let mut in_given_order = 0..sketches.len();
    while let Some(text) = contenders.pop().or_else(|| in_given_order.find(|&t| !is_placed[t])) {
        is_placed[text] = true;
        order.push(text);
        written += sketches[text].length;
        let kept = 1.0 - staleness(sketches[text].length);
        for &other in &contenders {
            scores[other] = (scores[other] * kept).max(f32::MIN_POSITIVE);
        }
        for &feature in &shared_by[text] {
            let Shared { holders, written_at } = &mut shared[feature as usize];
            let news = written_at.replace(written).map_or(1.0, |then| staleness(written - then));
            let credit = news * damp(holders.len() as f32 - 1.0);
            let holders = pairs[holders.start as usize..holders.end as usize].iter();
            for other in holders.map(|pair| pair.1 as usize).filter(|&other| !is_placed[other]) {
                contenders.extend((scores[other] == 0.0).then_some(other));
                scores[other] += credit * scales[other];
            }
        }
        keep_best(&mut contenders, &mut scores);
    }
    order
}

/// Drops the surplus contenders, and puts the best last.
fn keep_best(contenders: &mut Vec<usize>, scores: &mut [f32]) {
    let rank = |scores: &[f32], text: usize| (scores[text].to_bits(), !text);
    if let Some(surplus) = contenders.len().checked_sub(CONTENDERS) {
        contenders.select_nth_unstable_by_key(surplus, |&text| rank(scores, text));
        contenders.drain(..surplus).for_each(|text| scores[text] = 0.0);
    }
    let count = contenders.len();
    if let Some(best) = (0..count).max_by_key(|&position| rank(scores, contenders[position])) {
        contenders.swap(best, count - 1);
    }
}

/// Rises from 0 toward 1 with the distance in bytes.
fn staleness(distance: usize) -> f32 {
    distance as f32 / (distance as f32 + HALF_LIFE)
}

/// `number` to the power of -3/4.
fn damp(number: f32) -> f32 {
    1.0 / (number * number.sqrt()).sqrt()
}
