package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// BatchSize keeps a sync of a very large service within its time, and lets other keys have turns meanwhile.
const BatchSize = 50

var (
	// ErrMore ends a sync that has done a full batch. The key goes to the back of the queue, and it is no failure.
	ErrMore = errors.New("there is more to do")
	// ErrUpToDate is how Wanted.Build says that the existing slice needs no write.
	ErrUpToDate = errors.New("it is up to date")
)

// SliceWriter creates, updates and deletes a service's slices. O is their API type: an EndpointSlice or, on a hub, a ConfigMap.
// M is what the watch cache keeps of each.
type SliceWriter[O metav1.Object, M any] struct {
	API   func(namespace string) kube.API[O]
	Cache *kube.Cache[M]
	RefOf func(*M) kube.Ref
	// Unwatched deals with a wanted slice that exists, but lacks the labels that the cache selects by.
	// If it is nil, the slice is taken to be ours and to have lost its label to an edit, and is simply replaced.
	Unwatched func(ctx context.Context, wanted O) error
}

// Wanted is a slice that should exist.
type Wanted[O metav1.Object, M any] struct {
	Key model.Key
	// Index marks an object that lists the slices. It is written after them, and in every batch.
	Index bool
	// Build is given the existing slice or nil, and is called only if the batch has room. Without it the slice stays as it is.
	Build func(existing *M) (O, error)
	// Urgent, if set, reports whether rewriting the existing slice takes endpoints away, or shows a member's new state.
	Urgent func(existing *M) bool
	// Written, if set, is given the cache's copy of what Build returned, as the API server stored it.
	Written func(*M)
}

// batch is the requests of one sync.
type batch struct {
	// waits has a function for each request that succeeded, which returns once the cache shows the result.
	waits    []func(context.Context) error
	more     bool
	problems error
}

// Apply creates the wanted slices that are missing before it updates and deletes others, so that endpoints move without a gap.
// Only urgent updates come before the creates. Each request has a resourceVersion precondition. A refusal holds up no other request.
//
// It makes at most a batch of each kind of request, so that no kind can starve another.
// It returns once the cache shows them, so the next sync repeats none.
func (w SliceWriter[O, M]) Apply(ctx context.Context, wanted []Wanted[O, M], existing []*M) error {
	var b batch
	err := w.send(ctx, &b, wanted, existing)
	for _, wait := range b.waits {
		if waitErr := wait(ctx); waitErr != nil {
			return cmp.Or(err, b.problems, waitErr)
		}
	}
	if err == nil && b.more {
		return ErrMore
	}
	return cmp.Or(err, b.problems)
}

// rewrite is a wanted slice with the existing one, which may be nil.
type rewrite[O metav1.Object, M any] struct {
	Wanted[O, M]
	old *M
}

func (w SliceWriter[O, M]) send(ctx context.Context, b *batch, wanted []Wanted[O, M], existing []*M) error {
	unwanted := make(map[model.Key]*M, len(existing))
	for _, slice := range existing {
		unwanted[w.RefOf(slice).Key] = slice
	}
	var urgent, creates, updates, indexes []rewrite[O, M]
	for _, one := range wanted {
		next := rewrite[O, M]{one, unwanted[one.Key]}
		delete(unwanted, one.Key)
		switch {
		case next.Build == nil:
		case next.Index:
			indexes = append(indexes, next)
		case next.old == nil:
			creates = append(creates, next)
		case next.Urgent != nil && next.Urgent(next.old):
			urgent = append(urgent, next)
		default:
			updates = append(updates, next)
		}
	}
	for _, kind := range [][]rewrite[O, M]{w.oldestFirst(urgent), creates, w.oldestFirst(updates), indexes} {
		if err := w.writeSome(ctx, b, kind); err != nil {
			return err
		}
	}
	limit := len(b.waits) + BatchSize
	for _, slice := range existing {
		if unwanted[w.RefOf(slice).Key] == nil || !b.hasRoom(limit) {
			continue
		}
		if err := b.note(w.delete(ctx, b, slice)); err != nil {
			return err
		}
	}
	return nil
}

// writeSome makes a batch of writes. It gives up at a full quota or a batch of refusals, which would use up the sync's time.
func (w SliceWriter[O, M]) writeSome(ctx context.Context, b *batch, rewrites []rewrite[O, M]) error {
	limit := len(b.waits) + BatchSize
	refusals := 0
	for _, next := range rewrites {
		if refusals == BatchSize || !b.hasRoom(limit) {
			break
		}
		err := w.write(ctx, b, next.Wanted, next.old)
		if fatal := b.note(err); fatal != nil || kube.OverQuota(err) {
			return fatal
		}
		if err != nil {
			refusals++
		}
	}
	return nil
}

// oldestFirst puts the slices that were written longest ago first, so that under churn the same ones do not fill every batch.
func (w SliceWriter[O, M]) oldestFirst(updates []rewrite[O, M]) []rewrite[O, M] {
	if len(updates) > BatchSize {
		slices.SortFunc(updates, func(a, b rewrite[O, M]) int {
			order, _ := resourceversion.CompareResourceVersion(w.RefOf(a.old).Version, w.RefOf(b.old).Version)
			return order
		})
	}
	return updates
}

func (w SliceWriter[O, M]) write(ctx context.Context, b *batch, wanted Wanted[O, M], old *M) error {
	object, err := wanted.Build(old)
	if errors.Is(err, ErrUpToDate) {
		return nil
	}
	if err != nil {
		return err
	}
	if old != nil {
		object.SetResourceVersion(w.RefOf(old).Version)
	}
	stored, err := kube.Save(ctx, w.API(wanted.Key.Namespace), object)
	if apierrors.IsAlreadyExists(err) && w.Cache.Lacks(ctx, wanted.Key) {
		if w.Unwatched != nil {
			return w.Unwatched(ctx, object)
		}
		_, err = w.API(wanted.Key.Namespace).Update(ctx, object, metav1.UpdateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	b.waits = append(b.waits, func(ctx context.Context) error {
		return w.Cache.Await(ctx, wanted.Key, func(now *M) bool {
			isOurWrite := now != nil && w.RefOf(now).Version == stored.GetResourceVersion()
			if isOurWrite && wanted.Written != nil {
				wanted.Written(now)
			}
			return isOurWrite || now != old
		})
	})
	return nil
}

func (w SliceWriter[O, M]) delete(ctx context.Context, b *batch, slice *M) error {
	ref := w.RefOf(slice)
	if err := kube.IgnoreGone(w.API(ref.Namespace).Delete(ctx, ref.Name, ref.IfUnchanged())); err != nil {
		return err
	}
	b.waits = append(b.waits, func(ctx context.Context) error { return w.Cache.AwaitChange(ctx, ref.Key, slice) })
	return nil
}

// hasRoom reports whether the batch can take another request. If it cannot, the batch notes that there is more to do.
func (b *batch) hasRoom(limit int) bool {
	full := len(b.waits) >= limit
	b.more = b.more || full
	return !full
}

// note keeps an error that concerns only one slice. It returns any other error, which ends the sync.
func (b *batch) note(err error) error {
	if !kube.Refused(err) && !OnlyProblems(err) {
		return err
	}
	b.problems = errors.Join(b.problems, err)
	return nil
}
