package reconcile

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// These are the keys of a StateMap's data that every one has.
const (
	// StateKey has the text that the leader's Handover saves.
	StateKey = "state"
	// LeaderKey has the identity of the only replica that may write StateKey. It is empty once that replica has shut down.
	LeaderKey = "leader"
)

const (
	stateTick = 250 * time.Millisecond
	// newsEvery is how often a leader checks its state for a change, and how often a follower loads it.
	newsEvery = time.Second
	// figuresEvery limits the writes for a change that only the commands care about, such as a round-trip time.
	figuresEvery = 5 * time.Second
)

// Handover is the state that one leader leaves for the next.
type Handover interface {
	// Save returns the state as text. It also returns the state without the figures that change all the time, which need no prompt write.
	Save() (state, withoutFigures string)
	// Load takes the state that another replica, or an earlier process, has saved. resigned is true if it shut down in good order.
	Load(state string, resigned bool)
}

// StateMap is a ConfigMap in which the leader keeps its Handover. Every replica watches it, and others may write keys of their own.
//
// A new leader reads the ConfigMap, checks that it still holds the Lease, and then writes its identity into the ConfigMap.
// Every write has a resourceVersion precondition. So once the new leader has written, a deposed one that was paused cannot.
//
// StateMap implements Leadership with terms that begin only when the predecessor's state has been loaded.
type StateMap struct {
	// Changed is given the ConfigMap's data after each change, and before each term begins.
	Changed run.Handlers[map[string]string]
	// Open returns the data that a new leader starts from. It is StateData, unless the Lease may have stored further keys.
	Open func(*coordinationv1.Lease, *corev1.ConfigMap) map[string]string

	elector *Elector
	cluster *kube.Client
	key     model.Key
	cache   *kube.Cache[corev1.ConfigMap]
	urgent  run.Signal

	mu         sync.Mutex
	loadedTerm context.Context

	// Only Run uses the rest.
	isOnLease   bool
	savedNews   string
	savedAt     time.Time
	checkedAt   time.Time
	reportWrite func(error)
}

// NewStateMap returns the StateMap of an elector's leaders. The ConfigMap is in the cluster client's namespace, beside the Lease.
func NewStateMap(cluster *kube.Client, elector *Elector, name string, log logs.Logger) *StateMap {
	key := model.Key{Namespace: cluster.Namespace, Name: name}
	m := &StateMap{
		Open:        StateData,
		elector:     elector,
		cluster:     cluster,
		key:         key,
		urgent:      run.NewSignal(),
		reportWrite: log.Trouble("Cannot write the ConfigMap " + key.String() + ", so the next leader may miss what this one knows"),
	}
	m.cache = kube.NewCache(func(_, next *corev1.ConfigMap) {
		if next != nil {
			m.Changed.Notify(next.Data)
		}
	})
	return m
}

// StateData returns the data of a StateMap, given its Lease and its ConfigMap. The ConfigMap may be nil.
//
// Release 0.2.0 stored the state in an annotation on the Lease. A leader removes that once it has copied it,
// so if the Lease has a state, that is later than the ConfigMap's.
func StateData(lease *coordinationv1.Lease, configMap *corev1.ConfigMap) map[string]string {
	data := map[string]string{}
	if configMap != nil {
		maps.Copy(data, configMap.Data)
	}
	if state, isOnLease := lease.Annotations[marks.Handover]; isOnLease {
		data[StateKey], data[LeaderKey] = state, "unknown"
	}
	return data
}

// Term implements Leadership.
func (m *StateMap) Term() (context.Context, error) {
	term, err := m.elector.Term()
	m.mu.Lock()
	defer m.mu.Unlock()
	if term != m.loadedTerm {
		return nil, err
	}
	return term, err
}

// SetBlocked implements Leadership.
func (m *StateMap) SetBlocked(blocked bool) { m.elector.SetBlocked(blocked) }

// Leading reports whether this replica is in a term.
func (m *StateMap) Leading() bool {
	term, _ := m.Term()
	return term != nil
}

// Err says why the watch of the ConfigMap is not current, or is nil.
func (m *StateMap) Err() error { return m.cache.Err() }

// Get returns the value of a key as the watch last showed it.
func (m *StateMap) Get(key string) (value string, present bool) {
	value, present = cmp.Or(m.cache.Get(m.key), &corev1.ConfigMap{}).Data[key]
	return value, present
}

// Reference returns the ConfigMap as the object of an Event.
func (m *StateMap) Reference() corev1.ObjectReference {
	return kube.Reference("v1", "ConfigMap", m.key, string(cmp.Or(m.cache.Get(m.key), &corev1.ConfigMap{}).UID))
}

// Set writes a key that any replica may write. It fails if the ConfigMap has changed since the watch last showed it, or does not exist yet.
func (m *StateMap) Set(ctx context.Context, key, value string) error {
	stored := m.cache.Get(m.key)
	if stored == nil {
		return kube.ErrOutdated
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	return m.writeAndAwait(ctx, stored, map[string]string{key: value})
}

// SaveSoon has a leader save its state at once, and not at its next check. It never blocks.
// A follower is not woken, since what it loads may call for a save in turn.
func (m *StateMap) SaveSoon() {
	if m.Leading() {
		m.urgent.Raise()
	}
}

// Run loads the state while this replica follows, and saves it while it leads, until ctx ends.
// A leader then saves it once more, so the caller should keep the Lease until Run has returned.
func (m *StateMap) Run(ctx context.Context, handover Handover, health *kube.Health) {
	configMaps := m.cluster.Core("configmaps", "").In(m.key.Namespace).Named(m.key.Name)
	keepWhole := func(object *corev1.ConfigMap) *corev1.ConfigMap { return object }
	run.Together(ctx, kube.Follow(configMaps, keepWhole, m.cache, health, "the ConfigMap "+m.key.String()), func(ctx context.Context) {
		for m.awaitTick(ctx) {
			if err := m.sync(ctx, handover); !kube.Outdated(err) && ctx.Err() == nil {
				m.reportWrite(kube.Cause(err))
			}
		}
	})
	if m.isOurs(m.cache.Get(m.key)) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTimeout)
		defer cancel()
		// If this fails, the successor only waits a little longer before it is sure that this replica has stopped.
		_ = kube.RetryLostRaces(func() error { return kube.IgnoreGone(m.resign(ctx, handover)) })
	}
}

// awaitTick reports false if ctx has ended.
func (m *StateMap) awaitTick(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(stateTick):
	case <-m.urgent:
		m.checkedAt = time.Time{}
	}
	return ctx.Err() == nil
}

// resign saves the state for the last time. It reads the ConfigMap itself, since the watch has ended.
func (m *StateMap) resign(ctx context.Context, handover Handover) error {
	stored, err := m.cluster.CoreV1().ConfigMaps(m.key.Namespace).Get(ctx, m.key.Name, metav1.GetOptions{})
	if err != nil || !m.isOurs(stored) {
		return err
	}
	state, _ := handover.Save()
	_, err = m.write(ctx, stored, map[string]string{StateKey: state, LeaderKey: ""})
	return err
}

func (m *StateMap) isOurs(stored *corev1.ConfigMap) bool {
	return stored != nil && stored.Data[LeaderKey] == m.elector.Identity()
}

func (m *StateMap) sync(ctx context.Context, handover Handover) error {
	term, _ := m.elector.Term()
	isNewTerm := term != nil && !m.Leading()
	if m.Err() != nil || (!isNewTerm && time.Since(m.checkedAt) < newsEvery) {
		return nil
	}
	m.checkedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	stored := m.cache.Get(m.key)
	switch {
	case term == nil:
		m.load(cmp.Or(stored, &corev1.ConfigMap{}).Data, handover)
		return nil
	case isNewTerm || !m.isOurs(stored) || m.isOnLease:
		return m.claim(ctx, term, handover)
	}
	state, news := handover.Save()
	if state == stored.Data[StateKey] || (news == m.savedNews && time.Since(m.savedAt) < figuresEvery) {
		return nil
	}
	return m.save(ctx, stored, map[string]string{StateKey: state}, news)
}

// load passes over a state that this StateMap has saved itself. One that an earlier StateMap of this replica has saved is news.
func (m *StateMap) load(data map[string]string, handover Handover) {
	isOwn := data[LeaderKey] == m.elector.Identity() && !m.savedAt.IsZero()
	if state, present := data[StateKey]; present && !isOwn {
		handover.Load(state, data[LeaderKey] == "")
	}
}

// claim makes this replica the ConfigMap's writer, if it still holds the Lease. The Lease must be read after the ConfigMap.
func (m *StateMap) claim(ctx, term context.Context, handover Handover) error {
	stored, err := m.cluster.CoreV1().ConfigMaps(m.key.Namespace).Get(ctx, m.key.Name, metav1.GetOptions{})
	if kube.Gone(err) {
		stored = nil
	} else if err != nil {
		return err
	}
	leases := m.cluster.CoordinationV1().Leases(m.key.Namespace)
	lease, err := leases.Get(ctx, m.elector.lease.Name, metav1.GetOptions{})
	if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != m.elector.Identity() {
		return cmp.Or(err, kube.ErrOutdated)
	}
	data := m.Open(lease, stored)
	if !m.Leading() {
		m.Changed.Notify(data)
		m.load(data, handover)
	}
	state, news := handover.Save()
	// A quota that refuses the ConfigMap must not stop the work, so the term begins after any failure but a lost race.
	err = m.save(ctx, stored, labels.Merge(data, labels.Set{StateKey: state}), news)
	if !kube.LostRace(err) {
		m.mu.Lock()
		m.loadedTerm = term
		m.mu.Unlock()
	}
	annotations := len(lease.Annotations)
	maps.DeleteFunc(lease.Annotations, func(key, _ string) bool { return marks.HasOurPrefix(key) })
	m.isOnLease = len(lease.Annotations) < annotations
	if err == nil && m.isOnLease {
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

// save writes some changes, which include the state, and this replica's identity. news is that state without its figures.
func (m *StateMap) save(ctx context.Context, stored *corev1.ConfigMap, changes map[string]string, news string) error {
	changes[LeaderKey] = m.elector.Identity()
	err := m.writeAndAwait(ctx, stored, changes)
	if err == nil {
		m.savedNews, m.savedAt = news, time.Now()
	}
	return err
}

func (m *StateMap) writeAndAwait(ctx context.Context, stored *corev1.ConfigMap, changes map[string]string) error {
	written, err := m.write(ctx, stored, changes)
	if err != nil {
		return err
	}
	return kube.AwaitWrite(ctx, m.cache, written)
}

// write changes some keys of the stored ConfigMap, or creates the ConfigMap if that is nil.
func (m *StateMap) write(ctx context.Context, stored *corev1.ConfigMap, changes map[string]string) (*corev1.ConfigMap, error) {
	next := cmp.Or(stored, &corev1.ConfigMap{}).DeepCopy()
	next.Namespace, next.Name = m.key.Namespace, m.key.Name
	next.Labels = labels.Merge(next.Labels, marks.Labels())
	next.Data = labels.Merge(next.Data, changes)
	return kube.Save(ctx, m.cluster.CoreV1().ConfigMaps(m.key.Namespace), next)
}
