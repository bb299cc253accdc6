// Package namespaces watches the cluster's namespaces, and says which of them take part and whose exports each accepts.
//
// It comes first in the controller's flow of data: exporting, importing and the cache of the hub all ask it.
// A namespace that it does not know takes no part.
package namespaces

import (
	"cmp"
	"context"
	"errors"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Policy is what the operator has set for all of the cluster's namespaces.
type Policy struct {
	// Selector picks the namespaces to export from and import into.
	Selector labels.Selector
	// AcceptFrom holds in each namespace that has no accept-from of its own.
	AcceptFrom model.AcceptFrom
}

// Namespace is what the cache keeps of a namespace.
type Namespace struct {
	Name, UID   string
	Selected    bool
	Terminating bool

	// AcceptFrom is the namespace's own setting, and AcceptFault describes any mistake in it.
	AcceptFrom  model.AcceptFrom
	AcceptFault string
}

var withAcceptFrom = kube.Index[Namespace]{Name: "accept-from", Values: func(namespace *Namespace) []string {
	if namespace.AcceptFrom == model.AcceptUnset {
		return nil
	}
	return []string{""}
}}

// Cache is a watch cache of the cluster's namespaces.
type Cache struct {
	Policy Policy
	// Changed is told the name of each namespace that is added, changed or deleted after the first list.
	Changed run.Handlers[string]
	Store   *kube.Cache[Namespace]
}

// New returns a cache that is empty until it is run.
func New(policy Policy) *Cache {
	c := &Cache{Policy: policy}
	c.Store = kube.NewCache(func(old, next *Namespace) {
		if (old == nil || next == nil || *old != *next) && !errors.Is(c.Err(), kube.ErrNotSynced) {
			c.Changed.Notify(cmp.Or(next, old).Name)
		}
	}, withAcceptFrom)
	return c
}

// Follow returns the job that keeps the cache current.
func (c *Cache) Follow(cluster *kube.Client, health *kube.Health) func(context.Context) {
	return kube.Follow(cluster.Namespaces(), c.read, c.Store, health, "namespaces")
}

// Err says why the cache is not current, or is nil.
func (c *Cache) Err() error { return c.Store.Err() }

func (c *Cache) read(object *corev1.Namespace) *Namespace {
	namespace := &Namespace{
		Name:        object.Name,
		UID:         string(object.UID),
		Selected:    c.Policy.Selector.Matches(labels.Set(object.Labels)),
		Terminating: object.DeletionTimestamp != nil,
	}
	accepted, err := marks.AcceptFromOf(object)
	namespace.AcceptFrom = accepted
	// The proper annotation replaces the cluster's default. A misspelt or misplaced one must not let in what the default keeps out.
	if _, isProper := object.Annotations[marks.AcceptFrom]; !isProper && accepted != model.AcceptUnset {
		namespace.AcceptFrom = accepted.And(c.Policy.AcceptFrom)
	}
	if err != nil {
		namespace.AcceptFault = err.Error()
	}
	return namespace
}

// Get returns a namespace, or nil if the cluster has none of that name.
func (c *Cache) Get(name string) *Namespace { return c.Store.Get(model.Key{Name: name}) }

// Selected lists the namespaces that the cluster exports from and imports into.
func (c *Cache) Selected() (names []string) {
	for _, namespace := range c.Store.List() {
		if namespace.Selected {
			names = append(names, namespace.Name)
		}
	}
	return names
}

// IsSelected reports whether the cluster has a namespace, and the policy selects it.
func (c *Cache) IsSelected(name string) bool {
	namespace := c.Get(name)
	return namespace != nil && namespace.Selected
}

// AcceptFrom returns the members whose exports a namespace accepts.
func (c *Cache) AcceptFrom(name string) model.AcceptFrom {
	return cmp.Or(cmp.Or(c.Get(name), &Namespace{}).AcceptFrom, c.Policy.AcceptFrom)
}

// Accepts sums up every namespace's accept-from, for the member's Lease on the hub.
func (c *Cache) Accepts() hub.Accepts {
	var own map[string]model.AcceptFrom
	for _, namespace := range c.Store.ByIndex(withAcceptFrom, "") {
		if own == nil {
			own = map[string]model.AcceptFrom{}
		}
		own[namespace.Name] = namespace.AcceptFrom
	}
	return hub.AcceptsOf(c.Policy.AcceptFrom, own)
}

// ClusterUID returns the UID of kube-system, which tells this cluster from any other. It is "" until the namespaces are known.
func (c *Cache) ClusterUID() string { return cmp.Or(c.Get(metav1.NamespaceSystem), &Namespace{}).UID }
