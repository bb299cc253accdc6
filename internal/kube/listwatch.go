package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
)

// replyTimeout is how long a watch may go unanswered before the server, or something on the way to it, counts as hung.
const replyTimeout = 6 * time.Second

var errNoReply = fmt.Errorf("no reply for %s", replyTimeout)

// listWatcher lists and watches one collection. apiSource does so on a real API server.
type listWatcher interface {
	list(ctx context.Context, each func(runtime.Object) error) (resourceVersion string, err error)
	watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// listWatch stands between a Reflector and the API server, and adds what a Reflector lacks:
// it reports every failure, honours Retry-After, and does not wait for ever on a server that hangs.
type listWatch struct {
	source     listWatcher
	newList    func() *pendingList
	watches    *openWatches
	report     func(error)
	retryAfter retryAfter

	relistAfterBreak bool
	// mustList is true if the server may have been restored from a backup since the latest list.
	mustList atomic.Bool

	mu sync.Mutex
	// pending is the latest list, until it is complete.
	pending *pendingList
	// streaming is true if the latest list is a streaming list, which is sent as the start of a watch.
	streaming bool
}

func newListWatch(source listWatcher, watches *openWatches, report func(error)) *listWatch {
	return &listWatch{source: source, watches: watches, report: report}
}

// list reads the collection in pages. It ignores the Reflector's options, which ask for the server's cached copy in one huge page.
func (l *listWatch) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list := l.beginList(false)
	l.mustList.Store(false)
	add := func(object runtime.Object) error { return list.take(watch.Event{Type: watch.Added, Object: object}) }
	version, err := l.source.list(l.retryAfter.await(ctx), add)
	if err != nil {
		l.fail(ctx, err)
		return nil, err
	}
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
}

func (l *listWatch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	streaming := isStreamingList(options)
	opened, err := l.open(l.retryAfter.await(ctx), options)
	switch {
	case err == nil && streaming:
		l.mustList.Store(false)
		return l.relay(ctx, opened, l.beginList(true)), nil
	case err == nil && l.mustList.Load():
		opened.close()
		return nil, apierrors.NewResourceExpired("the last watch broke")
	case err == nil:
		l.report(nil)
		return l.relay(ctx, opened, nil), nil
	case apierrors.IsTooManyRequests(err):
		// Given this error unchanged, the Reflector waits and repeats the same request, without a new list.
		l.fail(ctx, err)
		return nil, err
	case !streaming && !NotServed(err):
		// Other failures are not reported, because the Reflector lists next, and that shows whether anything is wrong.
		l.fail(ctx, err)
	}
	// After a refused connection a Reflector would resume where it was. But a server that comes back
	// may have been restored from a backup, and would then stay silent. Hiding the cause makes it list again.
	if utilnet.IsConnectionRefused(err) {
		return nil, errBroken
	}
	return nil, err
}

// open starts a watch. A slow server may yet answer and a hung one never will, so while
// there is no reply it asks again every replyTimeout, and takes whichever reply comes first.
func (l *listWatch) open(ctx context.Context, options metav1.ListOptions) (*openWatch, error) {
	type reply struct {
		watch *openWatch
		err   error
		// repeat is true if the reply is to a repeated request, and not to the first.
		repeat bool
	}
	asked := time.Now()
	replies := make(chan reply)
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	ask := func(repeat bool) {
		opened, err := l.attempt(ctx, waiting, options)
		if errors.Is(err, errNoReply) {
			return
		}
		select {
		case replies <- reply{opened, err, repeat}:
		case <-waiting.Done():
			opened.close()
		}
	}
	for repeat := false; ; repeat = true {
		go ask(repeat)
		select {
		case first := <-replies:
			// The first request was lost, so the server was away. One that is only busy would answer in order, or with a 429.
			if first.repeat && !apierrors.IsTooManyRequests(first.err) {
				l.mustList.Store(true)
			}
			return first.watch, first.err
		case <-time.After(replyTimeout):
			l.noteBreak()
			l.fail(ctx, errNoReply)
			// Whatever is hanging may have silenced the client's other watches too.
			l.watches.renewOpenedBefore(asked)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// attempt makes one watch request. If waiting ends before the reply comes, the request is cancelled.
// Once it is answered, it lasts until ctx ends.
func (l *listWatch) attempt(ctx, waiting context.Context, options metav1.ListOptions) (*openWatch, error) {
	waiting, stopWaiting := context.WithTimeout(waiting, pageTimeout)
	defer stopWaiting()
	ctx, cancel := context.WithCancel(ctx)
	stopCancelling := context.AfterFunc(waiting, cancel)

	opened := &openWatch{cancel: cancel}
	err := run.Catch(func() (err error) {
		opened.events, err = l.source.watch(ctx, options)
		return err
	})
	answeredInTime := stopCancelling()
	if !answeredInTime {
		err = errNoReply
	}
	if err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// relay passes a watch's events on to the Reflector. If list is not nil, the watch begins with a streaming list, whose objects go to list.
func (l *listWatch) relay(ctx context.Context, opened *openWatch, list *pendingList) watch.Interface {
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer opened.close()
		relay := relay{from: opened.events.ResultChan(), to: events, stopped: proxy.StopChan()}
		if list != nil && !relay.passList(list) {
			return
		}
		renew, forget := l.watches.add(l.noteBreak)
		defer forget()
		err := relay.passChanges(renew)
		// A broken stream is not reported, because the next request shows whether anything is wrong.
		if errors.Is(err, errBroken) {
			l.noteBreak()
		} else if err != nil {
			l.fail(ctx, err)
		}
	}()
	return proxy
}

func (l *listWatch) noteBreak() {
	if l.relistAfterBreak {
		l.mustList.Store(true)
	}
}

func (l *listWatch) beginList(streaming bool) *pendingList {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = l.newList()
	l.streaming = streaming
	return l.pending
}

// replaced commits the pending list when the Reflector has seen its end.
// After a streaming list the watch is open already, so the store is current.
func (l *listWatch) replaced() {
	l.mu.Lock()
	list, streaming := l.pending, l.streaming
	l.pending = nil
	l.mu.Unlock()
	list.commit()
	if streaming {
		l.report(nil)
	}
}

// fail reports an error, unless it comes from shutting down or is only the server's routine call for a new list.
func (l *listWatch) fail(ctx context.Context, err error) {
	if ctx.Err() == nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
		l.report(Cause(err))
	}
}

// openWatch is a watch with the means to end its request.
type openWatch struct {
	events watch.Interface
	cancel context.CancelFunc
}

// close ends the watch, which may be nil.
func (w *openWatch) close() {
	if w == nil {
		return
	}
	if w.events != nil {
		w.events.Stop()
	}
	w.cancel()
}
