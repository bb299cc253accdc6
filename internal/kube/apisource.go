package kube

import (
	"context"
	"errors"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

var errBroken = errors.New("the connection broke")

// apiSource lists and watches a collection on an API server, in the best version that is served.
type apiSource struct {
	collection Collection
	// listed is the client for the version that the latest list was read in.
	listed atomic.Pointer[rest.Interface]
}

func (s *apiSource) list(ctx context.Context, each func(runtime.Object) error) (resourceVersion string, err error) {
	from, err := s.collection.list(ctx, each)
	if err == nil {
		s.listed.Store(&from.version)
	}
	return from.resourceVersion, err
}

// watch resumes in the version that was listed, so that a withdrawn version forces a new list. Only a streaming list may choose another.
func (s *apiSource) watch(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
	if !isStreamingList(options) {
		return s.watchIn(ctx, *s.listed.Load(), options)
	}
	err = s.collection.versions.tryBest(func(version rest.Interface) (err error) {
		if watcher, err = s.watchIn(ctx, version, options); err == nil {
			s.listed.Store(&version)
		}
		return err
	})
	return watcher, err
}

func (s *apiSource) watchIn(ctx context.Context, version rest.Interface, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	watcher, err := s.collection.request(version, options).Watch(ctx)
	if err != nil {
		return nil, err
	}
	// When the connection fails, client-go returns an empty watch and no error.
	_, open := watcher.(*watch.StreamWatcher)
	if !open {
		return nil, errBroken
	}
	return watcher, nil
}

func isStreamingList(options metav1.ListOptions) bool {
	return options.SendInitialEvents != nil && *options.SendInitialEvents
}
