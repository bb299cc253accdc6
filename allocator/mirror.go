package allocator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// awaitTimeout bounds the wait for a watch to show a write.
const awaitTimeout = 3 * time.Second

// mirror is a watch's view of one kind of object, with one index. It is a kube.Sink.
type mirror[M any, I comparable] struct {
	indexBy func(*M) []I
	changed func(old, next *M) // called after each change, without the lock

	mu      sync.Mutex
	items   map[model.Key]*M
	index   map[I][]*M
	err     error         // why it is not current
	updated chan struct{} // closed at the next change; nil while nobody waits
}

func newMirror[M any, I comparable](indexBy func(*M) []I, changed func(old, next *M)) *mirror[M, I] {
	return &mirror[M, I]{indexBy: indexBy, changed: changed, items: map[model.Key]*M{}, index: map[I][]*M{}, err: errNotReady}
}

func (m *mirror[M, I]) Put(key model.Key, item *M) { m.apply(map[model.Key]*M{key: item}) }

func (m *mirror[M, I]) Replace(all map[model.Key]*M) {
	changes := map[model.Key]*M{}
	for _, key := range m.keys() {
		changes[key] = nil
	}
	maps.Copy(changes, all)
	m.apply(changes)
}

// apply makes all the changes before anyone can see one. A nil item is removed.
func (m *mirror[M, I]) apply(changes map[model.Key]*M) {
	previous := make(map[model.Key]*M, len(changes))
	m.mu.Lock()
	for key, item := range changes {
		previous[key] = m.items[key]
		m.remove(key)
		m.insert(key, item)
	}
	if m.updated != nil {
		close(m.updated)
		m.updated = nil
	}
	m.mu.Unlock()
	for key, item := range changes {
		if item != previous[key] {
			m.changed(previous[key], item)
		}
	}
}

func (m *mirror[M, I]) remove(key model.Key) {
	old := m.items[key]
	if old == nil {
		return
	}
	delete(m.items, key)
	for _, value := range m.indexBy(old) {
		if m.index[value] = slices.DeleteFunc(m.index[value], func(item *M) bool { return item == old }); len(m.index[value]) == 0 {
			delete(m.index, value)
		}
	}
}

func (m *mirror[M, I]) insert(key model.Key, item *M) {
	if item == nil {
		return
	}
	m.items[key] = item
	for _, value := range m.indexBy(item) {
		m.index[value] = append(m.index[value], item)
	}
}

func (m *mirror[M, I]) get(key model.Key) *M {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.items[key]
}

func (m *mirror[M, I]) with(value I) []*M {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.index[value])
}

func (m *mirror[M, I]) keys() []model.Key {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.items))
}

func (m *mirror[M, I]) all() []*M {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.items))
}

func (m *mirror[M, I]) indexed() []I {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.index))
}

// report takes a feed's word on whether the mirror is current.
func (m *mirror[M, I]) report(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

func (m *mirror[M, I]) trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// await returns once the item at key, nil if there is none, is as wanted. Each write is followed by one, so that the next pass sees its effect.
func (m *mirror[M, I]) await(ctx context.Context, key model.Key, wanted func(*M) bool) error {
	timeout := time.NewTimer(awaitTimeout)
	defer timeout.Stop()
	for {
		m.mu.Lock()
		if m.updated == nil {
			m.updated = make(chan struct{})
		}
		item, updated := m.items[key], m.updated
		m.mu.Unlock()
		if wanted(item) {
			return nil
		}
		select {
		case <-updated:
		case <-timeout.C:
			return errOutdated
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// explainExisting takes the error from creating an object. If that exists and the watch does not bring it, it lacks our labels.
func (m *mirror[M, I]) explainExisting(ctx context.Context, kind string, key model.Key, err error) error {
	if apierrors.IsAlreadyExists(err) && errors.Is(m.await(ctx, key, func(item *M) bool { return item != nil }), errOutdated) {
		return problemf(reasonNameTaken, "the %s %s has the name that this import needs, and not our labels: delete it", kind, key)
	}
	return err
}

// present returns those of the items that are not nil.
func present[M any](items ...*M) []*M {
	return slices.DeleteFunc(items, func(item *M) bool { return item == nil })
}
