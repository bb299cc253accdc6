package export

import (
	"cmp"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// NamespacePolicy is what the operator has said of all the cluster's namespaces.
type NamespacePolicy struct {
	Selector   labels.Selector  // of those to export from, and import into
	AcceptFrom model.AcceptFrom // for those that have none of their own
}

// Namespace is what is kept of each of the cluster's namespaces.
type Namespace struct {
	Name, UID   string
	Selected    bool // by --namespace-labels
	Terminating bool
	AcceptFrom  model.AcceptFrom // its own
	AcceptFault string           // what is wrong with that
}

var withAcceptFrom = kube.Index[Namespace]{Name: "accept-from", Values: func(namespace *Namespace) []string {
	if namespace.AcceptFrom == model.AcceptUnset {
		return nil
	}
	return []string{""}
}}

func (l *Local) readNamespace(object *corev1.Namespace) *Namespace {
	namespace := &Namespace{
		Name:        object.Name,
		UID:         string(object.UID),
		Selected:    l.policy.Selector.Matches(labels.Set(object.Labels)),
		Terminating: object.DeletionTimestamp != nil,
	}
	accepted, err := marks.AcceptFromOf(object)
	namespace.AcceptFrom = accepted
	// The right key replaces the cluster's default. One that is only taken for it must not let in what the default keeps out.
	if _, isProper := object.Annotations[marks.AcceptFrom]; !isProper && accepted != model.AcceptUnset {
		namespace.AcceptFrom = accepted.And(l.policy.AcceptFrom)
	}
	if err != nil {
		namespace.AcceptFault = err.Error()
	}
	return namespace
}

// Selected lists the namespaces that the cluster imports into.
func (l *Local) Selected() (names []string) {
	for _, namespace := range l.Namespaces.List() {
		if namespace.Selected {
			names = append(names, namespace.Name)
		}
	}
	return names
}

// IsSelected reports whether the cluster has a namespace, and imports into it.
func (l *Local) IsSelected(name string) bool {
	namespace := l.Namespaces.Get(model.Key{Name: name})
	return namespace != nil && namespace.Selected
}

// Importer describes one of the cluster's namespaces, and reports whether the cluster's properties are known.
func (l *Local) Importer(namespace string) (_ traffic.Importer, propertiesKnown bool) {
	own := cmp.Or(l.Namespaces.Get(model.Key{Name: namespace}), &Namespace{}).AcceptFrom
	properties, known := l.hub.OwnProperties()
	return traffic.Importer{ID: l.ClusterID, Properties: properties, AcceptFrom: cmp.Or(own, l.policy.AcceptFrom)}, known
}

// Accepts describes them all, for the hub.
func (l *Local) Accepts() hub.Accepts {
	var own map[string]model.AcceptFrom
	for _, namespace := range l.Namespaces.ByIndex(withAcceptFrom, "") {
		if own == nil {
			own = map[string]model.AcceptFrom{}
		}
		own[namespace.Name] = namespace.AcceptFrom
	}
	return hub.AcceptsOf(l.policy.AcceptFrom, own)
}

// ClusterUID returns what tells this cluster from any other, or "" until that is known.
func (l *Local) ClusterUID() string {
	return cmp.Or(l.Namespaces.Get(model.Key{Name: metav1.NamespaceSystem}), &Namespace{}).UID
}
