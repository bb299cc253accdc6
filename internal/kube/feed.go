package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/run"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const (
	// The server ends each watch after watchSeconds, so a longer silence means that it, or something
	// on the way to it, hangs. Each new watch also proves that the credentials and the version still hold.
	watchSeconds = 5
	maxSilence   = 8 * time.Second

	firstRetry = 100 * time.Millisecond
	lastRetry  = 2 * time.Second
)

var (
	errSilent = fmt.Errorf("no reply for %s", maxSilence)
	errBroken = errors.New("the connection broke")
)

// Sink receives a collection in the form that its reader keeps.
type Sink[M any] interface {
	// Replace sets the whole content.
	Replace(all map[model.Key]*M)
	// Put stores one item, or removes it when it is nil.
	Put(key model.Key, item *M)
}

// Feed keeps a Sink equal to a collection. It does an informer's job. An informer neither reports
// a refused connection nor notices a hung server or a withdrawn version, and backs off for a minute.
type Feed[O metav1.Object, M any] struct {
	Collection
	Convert func(O) *M // cuts an object down as it arrives; nil means that it is of no interest
	Sink    Sink[M]
	Report  func(error) // hears of each failure, and nil whenever the Sink is known to be current

	paged bool // the server cannot stream lists
}

// Run feeds the Sink until ctx ends.
func (f Feed[O, M]) Run(ctx context.Context) {
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		started := time.Now()
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) { // routine: list again
			f.Report(Cause(err))
		}
		if time.Since(started) > maxSilence {
			delay = firstRetry
		}
		if !run.Sleep(ctx, wait.Jitter(delay, 0.2)-time.Since(started)) {
			return
		}
	}
}

// follow lists the best version that is served, then watches it until something fails.
func (f *Feed[O, M]) follow(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // a bug here must not take cluster DNS down
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	for _, version := range f.versions {
		var position string
		position, err = f.list(ctx, version)
		for err == nil {
			position, err = f.watch(ctx, version, position)
		}
		if !NotServed(err) {
			break
		}
	}
	return err
}

func (f *Feed[O, M]) list(ctx context.Context, version rest.Interface) (position string, err error) {
	all := map[model.Key]*M{}
	keep := func(object O) {
		if item := f.Convert(object); item != nil {
			all[KeyOf(object)] = item
		}
	}
	if !f.paged {
		position, err = f.stream(ctx, version, keep)
		// Servers without streaming refuse the options; those whose etcd is too old for it fail inside.
		f.paged = apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err)
	}
	if f.paged {
		clear(all)
		position, err = f.eachPage(ctx, version, maxSilence, func(item runtime.Object) error {
			object, err := as[O](item)
			if err == nil {
				keep(object)
			}
			return err
		})
	}
	if err == nil {
		f.Sink.Replace(all)
	}
	return position, err
}

// stream reads the collection as a run of events, so that no more than one whole object is in memory.
func (f *Feed[O, M]) stream(ctx context.Context, version rest.Interface, keep func(O)) (position string, err error) {
	options := metav1.ListOptions{SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
	err = f.receive(ctx, version, options, func() {}, func(kind watch.EventType, object O) bool {
		if kind != watch.Bookmark {
			keep(object)
		} else if object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
			position = object.GetResourceVersion()
		}
		return position == ""
	})
	if err == nil && position == "" {
		err = errBroken
	}
	return position, err
}

// watch applies changes for a few seconds, and returns where the next watch starts.
func (f *Feed[O, M]) watch(ctx context.Context, version rest.Interface, position string) (string, error) {
	started := time.Now()
	options := metav1.ListOptions{ResourceVersion: position, TimeoutSeconds: new(int64(watchSeconds))}
	err := f.receive(ctx, version, options, func() { f.Report(nil) }, func(kind watch.EventType, object O) bool {
		position = object.GetResourceVersion()
		if kind == watch.Deleted {
			f.Sink.Put(KeyOf(object), nil)
		} else if kind != watch.Bookmark {
			f.Sink.Put(KeyOf(object), f.Convert(object))
		}
		return true
	})
	if err == nil { // a server that ends watches at once must not cause a busy loop
		run.Sleep(ctx, 2*firstRetry-time.Since(started))
	}
	return position, err
}

// receive passes on the events of one watch request until it ends or each returns false.
func (f *Feed[O, M]) receive(ctx context.Context, version rest.Interface, options metav1.ListOptions, opened func(), each func(watch.EventType, O) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(errSilent) })
	defer silence.Stop()

	options.Watch, options.AllowWatchBookmarks = true, true
	watcher, err := f.request(version, options).Watch(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer watcher.Stop()
	if _, open := watcher.(*watch.StreamWatcher); !open { // client-go's way to say that the connection failed
		return cmp.Or(context.Cause(ctx), errBroken)
	}
	opened()
	for event := range watcher.ResultChan() {
		silence.Reset(maxSilence)
		if event.Type == watch.Error {
			return cmp.Or(context.Cause(ctx), eventError(event))
		}
		object, err := as[O](event.Object)
		if err != nil || !each(event.Type, object) {
			return err
		}
	}
	return context.Cause(ctx)
}

// eventError tells the server's own errors from a broken stream, which client-go dresses up as one.
func eventError(event watch.Event) error {
	err := apierrors.FromObject(event.Object)
	if apierrors.HasStatusCause(err, "ClientWatchDecoding") {
		return errBroken
	}
	return err
}

func as[O metav1.Object](item runtime.Object) (O, error) {
	object, ok := item.(O)
	if !ok {
		return object, fmt.Errorf("the server sent a %T where a %T belongs", item, object)
	}
	return object, nil
}
