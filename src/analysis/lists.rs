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
        let mut starts = vec![0u32; key_count + 1];
        for (key, _) in pairs {
            starts[key.index()] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut items = pairs.first().map_or(Vec::new(), |first| vec![first.1; pairs.len()]);
        for &(key, item) in pairs.iter().rev() {
            starts[key.index()] -= 1;
            items[starts[key.index()] as usize] = item;
        }
        Lists { starts, items, key: PhantomData }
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
