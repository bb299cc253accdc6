package reconcile

import "github.com/clusterset/clusterset/internal/model"

// roundRobin is a workqueue.Queue in which the namespaces take turns. Access and
// quotas are set by namespace, so many keys that stay blocked in one namespace must not hold up another.
type roundRobin struct {
	// turns lists the namespaces that have keys waiting, in the order of their turns.
	turns  []string
	keys   map[string][]model.Key
	length int
}

func newRoundRobin() *roundRobin { return &roundRobin{keys: map[string][]model.Key{}} }

func (*roundRobin) Touch(model.Key) {}

func (r *roundRobin) Len() int { return r.length }

func (r *roundRobin) Push(key model.Key) {
	if len(r.keys[key.Namespace]) == 0 {
		r.turns = append(r.turns, key.Namespace)
	}
	r.keys[key.Namespace] = append(r.keys[key.Namespace], key)
	r.length++
}

func (r *roundRobin) Pop() model.Key {
	namespace := r.turns[0]
	r.turns = r.turns[1:]
	keys := r.keys[namespace]
	if len(keys) == 1 {
		delete(r.keys, namespace)
	} else {
		r.keys[namespace] = keys[1:]
		r.turns = append(r.turns, namespace)
	}
	r.length--
	return keys[0]
}
