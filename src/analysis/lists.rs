//! A list for each entity, all in one allocation.

use std::marker::PhantomData;
use std::ops::Index;

use cranelift_entity::EntityRef;

/// An immutable map from entities to lists.
#[derive(Clone, Debug)]
pub struct Lists<K, T> {
    starts: Vec<u32>,
    items: Vec<T>,
    key: PhantomData<K>,
}

impl<K: EntityRef, T: Copy> Lists<K, T> {
    /// Groups `pairs` by their keys, which are below `key_count`, keeping their order. Linear.
    pub fn group(key_count: usize, pairs: &[(K, T)]) -> Self {
        let Some(&(_, filler)) = pairs.first() else {
            return Lists { starts: Vec::new(), items: Vec::new(), key: PhantomData };
        };
        let mut lengths = Lengths::new(key_count);
        pairs.iter().for_each(|&(key, _)| lengths.count(key));
        let mut lists = lengths.into_lists(filler);
        pairs.iter().rev().for_each(|&(key, item)| lists.prepend(key, item));
        lists
    }

    /// Takes up one of the places that [`Lengths`] counted. No list can be read until all are taken.
    #[inline]
    pub(crate) fn prepend(&mut self, key: K, item: T) {
        let start = &mut self.starts[key.index()];
        *start -= 1;
        self.items[*start as usize] = item;
    }
}

/// How long each list will be.
pub(crate) struct Lengths<K>(Vec<u32>, PhantomData<K>);

impl<K: EntityRef> Lengths<K> {
    pub fn new(key_count: usize) -> Self {
        Lengths(vec![0; key_count + 1], PhantomData)
    }

    #[inline]
    pub fn count(&mut self, key: K) {
        self.0[key.index()] += 1;
    }

    /// Lists for [`Lists::prepend`] to fill.
    pub fn into_lists<T: Copy>(self, filler: T) -> Lists<K, T> {
        let Lengths(mut starts, key) = self;
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        Lists { starts, items: vec![filler; total as usize], key }
    }
}

impl<K: EntityRef, T> Index<K> for Lists<K, T> {
    type Output = [T];

    /// An entity that is newer than the lists has an empty one.
    #[inline]
    fn index(&self, key: K) -> &[T] {
        match self.starts.get(key.index()..key.index() + 2) {
            Some(&[start, end]) => &self.items[start as usize..end as usize],
            _ => &[],
        }
    }
}
