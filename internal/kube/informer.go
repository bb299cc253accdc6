package kube

import (
	"context"
	"math"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// backoff is capped, so that an informer is current within seconds of an outage's end.
var backoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt32, Cap: 2 * time.Second}

// Store receives a collection in the form that its reader keeps.
type Store[M any] interface {
	// Replace sets the whole content.
	Replace(all map[model.Key]*M)
	// Put stores one item, or removes it when it is nil.
	Put(key model.Key, item *M)
}

// Items is the content of a Store.
type Items[M any] map[model.Key]*M

// Get returns an item, or nil.
func (all Items[M]) Get(key model.Key) *M { return all[key] }

// Put stores one item, or removes it when it is nil.
func (all Items[M]) Put(key model.Key, item *M) {
	if item == nil {
		delete(all, key)
	} else {
		all[key] = item
	}
}

// Informer keeps a Store equal to a collection until ctx ends.
// It calls report with each failure, and with nil whenever the Store is known to be current.
type Informer[M any] func(ctx context.Context, into Store[M], report func(error))

// Into returns the informer as a job to run.
func (i Informer[M]) Into(store Store[M], report func(error)) func(context.Context) {
	return func(ctx context.Context) { i(ctx, store, report) }
}

// Inform returns an informer on the collection. transform cuts each object down as it arrives, or returns nil if it is of no interest.
func Inform[O metav1.Object, M any](collection Collection, transform func(O) *M) Informer[M] {
	return func(ctx context.Context, into Store[M], report func(error)) {
		Watch(ctx, collection, sinkFor(into, transform), report)
	}
}

// Receiver takes a collection's objects as they arrive.
type Receiver[O metav1.Object] interface {
	Update(object O)
	Delete(key model.Key)
}

// Sink is a Receiver whose whole content can be replaced by a new list.
type Sink[O metav1.Object] interface {
	Receiver[O]
	// BeginList returns the receiver for a new list's objects. commit is called only if the list completes, and must replace the sink's
	// content with those objects.
	BeginList() (list Receiver[O], commit func())
}

// Watch is an informer for a reader that decides by itself what to keep. Nothing else holds on to an object, even during a list.
func Watch[O metav1.Object](ctx context.Context, collection Collection, sink Sink[O], report func(error)) {
	listWatch := newListWatch(&apiSource{collection: collection}, collection.client.watches, report)
	listWatch.relistAfterBreak = collection.relistAfterBreak
	runReflector(ctx, listWatch, sink)
}

// runReflector feeds the sink until ctx ends.
// It uses a Reflector because a SharedInformer's back-off grows to a minute and cannot be capped.
func runReflector[O metav1.Object](ctx context.Context, source *listWatch, sink Sink[O]) {
	logger := klog.FromContext(ctx)
	options := cache.ReflectorOptions{Logger: &logger, Backoff: new(backoff)}
	source.newList = func() *pendingList { return listInto(sink) }
	store := reflectorStore[O]{sink: sink, replaced: source.replaced}
	requests := &cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}
	run.Restarting(ctx, func(ctx context.Context) {
		cache.NewReflectorWithOptions(requests, nil, store, options).RunWithContext(ctx)
	}, source.report)
}

// pendingList is a list that is being read. Its objects bypass the Reflector, which would keep them all in memory until the last has come.
type pendingList struct {
	take   func(watch.Event) error
	commit func()
}

func listInto[O metav1.Object](sink Sink[O]) *pendingList {
	list, commit := sink.BeginList()
	take := func(event watch.Event) error {
		object, err := as[O](event.Object)
		switch {
		case err != nil:
			return err
		case event.Type == watch.Deleted:
			list.Delete(KeyOf(object))
		default:
			list.Update(object)
		}
		return nil
	}
	return &pendingList{take, commit}
}

// transformer is a Receiver that transforms each object and stores the result.
type transformer[O metav1.Object, M any] struct {
	transform func(O) *M
	put       func(model.Key, *M)
}

func (t transformer[O, M]) Update(object O) { t.put(KeyOf(object), t.transform(object)) }

func (t transformer[O, M]) Delete(key model.Key) { t.put(key, nil) }

// storeSink is the Sink that fills a Store.
type storeSink[O metav1.Object, M any] struct {
	transformer[O, M]
	store Store[M]
}

func sinkFor[O metav1.Object, M any](store Store[M], transform func(O) *M) Sink[O] {
	return storeSink[O, M]{transformer[O, M]{transform, store.Put}, store}
}

func (s storeSink[O, M]) BeginList() (list Receiver[O], commit func()) {
	all := Items[M]{}
	return transformer[O, M]{s.transform, all.Put}, func() { s.store.Replace(all) }
}

// reflectorStore adapts a Sink to cache.ReflectorStore, whose methods are untyped.
type reflectorStore[O metav1.Object] struct {
	sink     Sink[O]
	replaced func()
}

func (s reflectorStore[O]) Add(value any) error { return s.Update(value) }

func (s reflectorStore[O]) Update(value any) error {
	object, err := as[O](value)
	if err == nil {
		s.sink.Update(object)
	}
	return err
}

func (s reflectorStore[O]) Delete(value any) error {
	name, err := cache.ObjectToName(value)
	if err == nil {
		s.sink.Delete(model.Key(name))
	}
	return err
}

func (s reflectorStore[O]) Replace([]any, string) error {
	s.replaced()
	return nil
}

func (reflectorStore[O]) Resync() error { return nil }
