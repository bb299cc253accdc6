package kube

import (
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// relay copies one watch's events to the Reflector.
type relay struct {
	from <-chan watch.Event
	to   chan<- watch.Event
	// stopped is closed when the Reflector stops the watch.
	stopped <-chan struct{}
}

// passList passes the objects of a streaming list to list, and reports whether they all came.
// If the stream stalls or ends early it sends an error, on which the Reflector falls back to a paged list.
func (r relay) passList(list *pendingList) bool {
	stalled := time.NewTimer(replyTimeout)
	defer stalled.Stop()
	for {
		select {
		case event, open := <-r.from:
			if !open {
				r.sendError(errBroken)
				return false
			}
			last := endsList(event)
			if !r.passListed(event, list) || event.Type == watch.Error {
				return false
			}
			if last {
				return true
			}
			stalled.Reset(replyTimeout)
		case <-stalled.C:
			r.sendError(errNoReply)
			return false
		case <-r.stopped:
			return false
		}
	}
}

func (r relay) passListed(event watch.Event, list *pendingList) bool {
	if event.Type == watch.Bookmark || event.Type == watch.Error {
		return r.send(event)
	}
	err := run.Catch(func() error { return list.take(event) })
	if err != nil {
		r.sendError(err)
	}
	return err == nil
}

// passChanges copies events until the watch ends or is due for renewal.
// It returns the server's error if there was one, and errBroken if the stream just ended.
func (r relay) passChanges(renew <-chan struct{}) error {
	for {
		select {
		case event, open := <-r.from:
			if !open {
				return errBroken
			}
			if event.Type == watch.Error {
				return r.passError(event)
			}
			if !r.send(event) {
				return nil
			}
		case <-renew:
			return nil
		case <-r.stopped:
			return nil
		}
	}
}

func (r relay) passError(event watch.Event) error {
	err := apierrors.FromObject(event.Object)
	// client-go reports a stream that was cut with this cause.
	if apierrors.HasStatusCause(err, "ClientWatchDecoding") {
		return errBroken
	}
	r.send(event)
	return err
}

func (r relay) send(event watch.Event) bool {
	select {
	case r.to <- event:
		return true
	case <-r.stopped:
		return false
	}
}

func (r relay) sendError(err error) {
	r.send(watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus})
}

func endsList(event watch.Event) bool {
	if event.Type != watch.Bookmark {
		return false
	}
	object, err := meta.Accessor(event.Object)
	return err == nil && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}
