package cache

import (
	"hash/maphash"
	"iter"
	"slices"
)

const fanout = 32

var seed = maphash.MakeSeed()

// table is an immutable hash map of 1,024 buckets. A changed copy reuses all but one of them.
//
// A tree would do, but CoreDNS answers each query on a new goroutine, and searching a tree goes deep enough to grow that goroutine's stack,
// which costs more than the search.
type table[K, V comparable] struct {
	root *[fanout]*[fanout][]entry[K, V]
}

type entry[K, V comparable] struct {
	hash  uint64
	key   K
	value V
}

// get returns the zero V for a key that is absent.
func (t table[K, V]) get(key K) (value V) {
	hash := maphash.Comparable(seed, key)
	if t.root == nil || t.root[hash%fanout] == nil {
		return value
	}
	bucket := t.root[hash%fanout][hash/fanout%fanout]
	for i := range bucket {
		if bucket[i].hash == hash && bucket[i].key == key {
			return bucket[i].value
		}
	}
	return value
}

// with returns a copy in which the key has the value. The zero V removes the key.
func (t table[K, V]) with(key K, value V) table[K, V] {
	hash := maphash.Comparable(seed, key)
	root := copyOf(t.root)
	branch := copyOf(root[hash%fanout])
	root[hash%fanout] = branch
	bucket := &branch[hash/fanout%fanout]
	*bucket = slices.DeleteFunc(slices.Clone(*bucket), func(e entry[K, V]) bool { return e.key == key })
	zero := new(V)
	if value != *zero {
		*bucket = slices.Concat(*bucket, []entry[K, V]{{hash, key, value}})
	}
	return table[K, V]{root}
}

func (t table[K, V]) values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, branch := range copyOf(t.root) {
			for _, bucket := range copyOf(branch) {
				for _, e := range bucket {
					if !yield(e.value) {
						return
					}
				}
			}
		}
	}
}

// copyOf returns a shallow copy, or a new zero T if original is nil.
func copyOf[T any](original *T) *T {
	if original == nil {
		return new(T)
	}
	return new(*original)
}
