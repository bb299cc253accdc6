package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// AwaitTimeout bounds the wait for a watch to show a write.
const AwaitTimeout = 3 * time.Second

// ErrNotSynced says that a cache has not had its first list yet. That is normal at start-up, and is not reported to users.
var ErrNotSynced = errors.New("not synced")

// Index names a way to look items up, and gives the values that an item is found under.
type Index[M any] struct {
	Name   string
	Values func(*M) []string
}

// ByNamespace returns an index of items by the namespace of the service that each is about.
func ByNamespace[M any](serviceOf func(*M) model.Key) Index[M] {
	return Index[M]{Name: "namespace", Values: func(item *M) []string { return []string{serviceOf(item).Namespace} }}
}

// Cache is a watch cache: an informer's view of one kind of object, in a client-go indexer. Its items must not be changed.
type Cache[M any] struct {
	onChange func(old, next *M)

	// mu makes a batch of changes appear at once.
	mu    sync.RWMutex
	items cache.ThreadSafeStore
	// err says why the cache is not current, or is nil.
	err error
	// updated is closed and replaced at each change.
	updated chan struct{}
}

// NewCache returns an empty cache. onChange, which may be nil, is called after each change; old or next is nil if the item is new or gone.
func NewCache[M any](onChange func(old, next *M), indexes ...Index[M]) *Cache[M] {
	indexers := cache.Indexers{}
	for _, index := range indexes {
		indexers[index.Name] = func(item any) ([]string, error) { return index.Values(itemOf[M](item)), nil }
	}
	return &Cache[M]{
		onChange: onChange,
		items:    cache.NewThreadSafeStore(indexers, cache.Indices{}),
		err:      ErrNotSynced,
		updated:  make(chan struct{}),
	}
}

// Put implements Store.
func (c *Cache[M]) Put(key model.Key, item *M) { c.Apply(map[model.Key]*M{key: item}) }

// Replace implements Store.
func (c *Cache[M]) Replace(all map[model.Key]*M) {
	changes := map[model.Key]*M{}
	for _, key := range c.Keys() {
		changes[key] = nil
	}
	maps.Copy(changes, all)
	c.Apply(changes)
}

// Apply makes all the changes before anyone can see one. A nil item is removed.
func (c *Cache[M]) Apply(changes map[model.Key]*M) {
	previous := c.store(changes)
	if c.onChange == nil {
		return
	}
	for key, item := range changes {
		if item != previous[key] {
			c.onChange(previous[key], item)
		}
	}
}

func (c *Cache[M]) store(changes map[model.Key]*M) (previous map[model.Key]*M) {
	previous = make(map[model.Key]*M, len(changes))
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, item := range changes {
		previous[key] = c.get(key)
		if item == nil {
			c.items.Delete(key.String())
		} else {
			c.items.Update(key.String(), item)
		}
	}
	close(c.updated)
	c.updated = make(chan struct{})
	return previous
}

// Get returns an item, or nil.
func (c *Cache[M]) Get(key model.Key) *M {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.get(key)
}

func (c *Cache[M]) get(key model.Key) *M {
	item, _ := c.items.Get(key.String())
	return itemOf[M](item)
}

// ByIndex returns the items that an index has under a value, in order of key.
func (c *Cache[M]) ByIndex(index Index[M], value string) []*M {
	c.mu.RLock()
	defer c.mu.RUnlock()
	keys := c.indexKeys(index, value)
	slices.Sort(keys)
	items := make([]*M, len(keys))
	for i, key := range keys {
		item, _ := c.items.Get(key)
		items[i] = itemOf[M](item)
	}
	return items
}

// KeysByIndex returns the keys that an index has under a value, in no order. For thousands of items it costs far less than ByIndex.
func (c *Cache[M]) KeysByIndex(index Index[M], value string) []model.Key {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return parseKeys(c.indexKeys(index, value))
}

func (c *Cache[M]) indexKeys(index Index[M], value string) []string {
	keys, err := c.items.IndexKeys(index.Name, value)
	if err != nil {
		// This is a programming error: the cache was made without this index.
		panic(err)
	}
	return keys
}

// IndexedKeys returns all the values of an index whose values are keys in text form.
func (c *Cache[M]) IndexedKeys(index Index[M]) []model.Key {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return parseKeys(c.items.ListIndexFuncValues(index.Name))
}

// Keys returns every item's key.
func (c *Cache[M]) Keys() []model.Key {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return parseKeys(c.items.ListKeys())
}

// List returns every item.
func (c *Cache[M]) List() []*M {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var items []*M
	for _, item := range c.items.List() {
		items = append(items, itemOf[M](item))
	}
	return items
}

// Report records why the cache is not current, or nil if it is. The cache's informer calls it.
func (c *Cache[M]) Report(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

// Err says why the cache is not current, or is nil.
func (c *Cache[M]) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.err
}

// Await waits until wanted accepts the item, which is nil while the cache lacks it, and returns ErrOutdated after AwaitTimeout.
// A writer calls it so that its next sync sees its own write.
func (c *Cache[M]) Await(ctx context.Context, key model.Key, wanted func(*M) bool) error {
	timeout := time.NewTimer(AwaitTimeout)
	defer timeout.Stop()
	for {
		c.mu.RLock()
		item := c.get(key)
		updated := c.updated
		c.mu.RUnlock()
		if wanted(item) {
			return nil
		}
		select {
		case <-updated:
		case <-timeout.C:
			return ErrOutdated
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AwaitChange returns once the cache no longer has old, which is nil for an item that it lacked.
func (c *Cache[M]) AwaitChange(ctx context.Context, key model.Key, old *M) error {
	return c.Await(ctx, key, func(now *M) bool { return now != old })
}

// AwaitWrite returns once a cache of whole objects has the version that was written, or a later one.
func AwaitWrite[M any, O interface {
	*M
	metav1.Object
}](ctx context.Context, c *Cache[M], written O) error {
	return c.Await(ctx, KeyOf(written), func(now *M) bool {
		return now != nil && !Newer(written.GetResourceVersion(), O(now).GetResourceVersion())
	})
}

// Lacks waits for an object that is known to exist, and reports whether it fails to appear.
// The likely cause is that the object lacks the labels that the informer selects by.
func (c *Cache[M]) Lacks(ctx context.Context, key model.Key) bool {
	err := c.Await(ctx, key, func(item *M) bool { return item != nil })
	return errors.Is(err, ErrOutdated)
}

// Present returns whichever of old and next are not nil.
func Present[M any](old, next *M) []*M {
	return slices.DeleteFunc([]*M{old, next}, func(item *M) bool { return item == nil })
}

func itemOf[M any](stored any) *M {
	item, _ := stored.(*M)
	return item
}

func parseKeys(texts []string) []model.Key {
	keys := make([]model.Key, len(texts))
	for i, text := range texts {
		keys[i] = model.ParseKey(text)
	}
	return keys
}
