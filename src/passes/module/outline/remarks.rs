//! Says which patterns are outlined, and why the longest repeats that are left are not.

use std::cmp::Reverse;

use super::search::{MAX_PARAMS, Site, find_repeats};
use super::select::{Appraiser, Candidate, Taken};
use super::stream::{Kind, Stream};
use crate::analysis::cost::CALL;
use crate::passes::{Remark, Remarker};

/// The search drops most repeats unseen, so it runs again and keeps them all. No token is spoken of twice.
#[cold]
pub fn explain(
    remarker: Remarker<'_>,
    stream: &Stream,
    appraiser: &Appraiser,
    chosen: &[Candidate],
) {
    let tell = |candidate: &Candidate,
                site: Site,
                remark: fn(&'static str, String) -> Remark,
                name,
                why| {
        let start = site.start as usize;
        let stretch =
            &stream.stretches[stream.stretches.partition_point(|it| it.tokens.end <= start)];
        let body = remarker.module.funcs[stretch.func].body.as_deref().expect("it has tokens");
        let last = stream.tokens[start].value;
        let count = site.tokens().filter(|&at| stream.tokens[at].kind == Kind::Inst).count();
        let (saved, sites) = (candidate.saved, candidate.sites.len());
        let remark = remark(name, format!("the code that ends in `{}` {why}", body.op(last)))
            .with("instructions", count)
            .with("sites", sites)
            .with("size", saved)
            .with("body", candidate.body_size)
            .with("params", candidate.params)
            .with("gain_bits", appraiser.gain(saved, candidate.body_size, sites));
        remarker.add(stretch.func, remark.at(body.source(last)));
    };
    let mut taken = Taken::new(stream);
    for candidate in chosen {
        for &site in &candidate.sites {
            taken.flip(site);
            tell(candidate, site, Remark::applied, "outlined", "moves into a shared function");
        }
    }
    let (mut repeats, _) = find_repeats(remarker.module, stream, None);
    repeats.retain(|repeat| repeat.saved > CALL);
    repeats.sort_by_key(|repeat| Reverse(repeat.saved));
    for mut repeat in repeats {
        taken.take_free(&mut repeat.sites);
        if repeat.sites.len() < 2 {
            repeat.sites.iter().for_each(|&site| taken.flip(site));
            continue;
        }
        let pays = |sites| appraiser.gain(repeat.saved, repeat.body_size, sites) > 0;
        let frequency = |site: &Site| stream.tokens[site.start as usize].frequency;
        let is_cool = |site: &&Site| appraiser.costs.accept_call(repeat.saved, frequency(site));
        let (name, why) = if repeat.params > MAX_PARAMS.into() {
            ("too-many-params", "repeats, but has too many inputs")
        } else if !pays(repeat.sites.len()) {
            ("costly", "repeats, but calls and a function would take as much")
        } else if !pays(repeat.sites.iter().filter(is_cool).count()) {
            ("too-hot", "repeats, but is too short for a call where it runs this often")
        } else {
            ("no-room", "repeats, but the module has as many functions as it may")
        };
        repeat.sites.iter().for_each(|&site| tell(&repeat, site, Remark::missed, name, why));
    }
}
