package kube

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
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

// Informer keeps a Store equal to a collection until ctx ends.
// report hears of each failure, and of nil whenever the Store is known to be current.
type Informer[M any] func(ctx context.Context, into Store[M], report func(error))

// Into returns the informer as a job to run.
func (i Informer[M]) Into(store Store[M], report func(error)) func(context.Context) {
	return func(ctx context.Context) { i(ctx, store, report) }
}

// Inform returns an informer on the collection. transform cuts each object down as it arrives, or returns nil if it is of no interest.
func Inform[O metav1.Object, M any](collection Collection, transform func(O) *M) Informer[M] {
	return func(ctx context.Context, into Store[M], report func(error)) {
		source := &apiSource{collection: collection, transform: transformer[O, M](transform).object}
		listWatch := newListWatch(source, collection.client.watches, report)
		listWatch.relistAfterBreak = collection.relistAfterBreak
		runReflector(ctx, listWatch, transform, into)
	}
}

// runReflector uses a Reflector and not a SharedInformer, whose back-off grows to a minute and cannot be capped.
func runReflector[O metav1.Object, M any](ctx context.Context, source *listWatch, transform func(O) *M, into Store[M]) {
	logger := klog.FromContext(ctx)
	options := cache.ReflectorOptions{Logger: &logger, Backoff: new(backoff)}
	store := reflectorStore[O, M]{transformer: transform, into: into, replaced: source.replaced}
	run.Restarting(ctx, func(ctx context.Context) {
		cache.NewReflectorWithOptions(source.forReflector(), nil, store, options).RunWithContext(ctx)
	}, source.report)
}

type transformer[O metav1.Object, M any] func(O) *M

// apply accepts its own output, as client-go requires.
func (t transformer[O, M]) apply(value any) (*transformed[M], error) {
	switch object := value.(type) {
	case *transformed[M]:
		return object, nil
	case O:
		return &transformed[M]{KeyOf(object), t(object)}, nil
	}
	return nil, fmt.Errorf("the server sent a %T where a %T belongs", value, *new(O))
}

func (t transformer[O, M]) object(object runtime.Object) (runtime.Object, error) {
	return t.apply(object)
}

// transformed carries an item through the Reflector, which takes only runtime.Objects.
type transformed[M any] struct {
	key  model.Key
	item *M
}

func (*transformed[M]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject can share the item, which is never changed.
func (t *transformed[M]) DeepCopyObject() runtime.Object { return new(*t) }

// reflectorStore adapts a Store to cache.TransformingStore, whose methods are untyped.
type reflectorStore[O metav1.Object, M any] struct {
	transformer[O, M]
	into     Store[M]
	replaced func()
}

func (s reflectorStore[O, M]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.apply(object) }
}

func (s reflectorStore[O, M]) Add(object any) error { return s.Update(object) }

func (s reflectorStore[O, M]) Update(object any) error {
	result, err := s.apply(object)
	if err == nil {
		s.into.Put(result.key, result.item)
	}
	return err
}

func (s reflectorStore[O, M]) Delete(object any) error {
	name, err := cache.ObjectToName(object)
	if err == nil {
		s.into.Put(model.Key(name), nil)
	}
	return err
}

func (s reflectorStore[O, M]) Replace(objects []any, _ string) error {
	all := make(map[model.Key]*M, len(objects))
	for _, object := range objects {
		result, err := s.apply(object)
		if err != nil {
			return err
		}
		if result.item != nil {
			all[result.key] = result.item
		}
	}
	s.into.Replace(all)
	s.replaced()
	return nil
}

func (reflectorStore[O, M]) Resync() error { return nil }
