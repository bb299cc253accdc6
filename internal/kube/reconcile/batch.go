package reconcile

import (
	"cmp"
	"context"
	"errors"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// BatchSize keeps a sync of a very large service within its time, and lets other keys have turns meanwhile.
const BatchSize = 50

// ErrMore ends a sync that has done a full batch. The key goes to the back of the queue, and it is no failure.
var ErrMore = errors.New("there is more to do")

// Batch is the writes of one sync, which waits for the watches to show them all at its end. The zero Batch is empty.
type Batch struct {
	waits []func(context.Context) error
}

// ExpectChange notes a write to an object that the cache had as old, or did not have if that is nil.
func ExpectChange[M any](b *Batch, cache *kube.Cache[M], key model.Key, old *M) {
	b.waits = append(b.waits, func(ctx context.Context) error {
		return cache.Await(ctx, key, func(now *M) bool { return now != old })
	})
}

// Full reports whether the sync should end with ErrMore.
func (b *Batch) Full() bool { return len(b.waits) >= BatchSize }

// Finish waits until the caches show the writes, so that the next sync does not repeat them. It returns the sync's result.
func (b *Batch) Finish(ctx context.Context, result error) error {
	for _, wait := range b.waits {
		if err := wait(ctx); err != nil {
			return cmp.Or(result, err)
		}
	}
	return result
}
