//go:build linux

package pods

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"

	"k8s.io/apimachinery/pkg/util/sets"
)

// inventory is what a cluster has.
type inventory struct {
	// objects has each object as KIND NAMESPACE NAME.
	objects  sets.Set[string]
	corefile string
}

// untracked are the starts of objects that Kubernetes makes and replaces by itself.
var untracked = []string{"Event ", "Pod shop web-", "Pod kube-system coredns-", "ReplicaSet kube-system coredns-"}

// usersOwn are the starts of the objects that the guide leaves for the user to delete.
var usersOwn = []string{
	"ServiceExport shop ",
	"CustomResourceDefinition <none> serviceexports.multicluster.x-k8s.io",
	"CustomResourceDefinition <none> serviceimports.multicluster.x-k8s.io",
	"APIService <none> v1alpha1.multicluster.x-k8s.io",
	"APIService <none> v1beta1.multicluster.x-k8s.io",
	"Namespace <none> clusterset",
	"ConfigMap clusterset kube-root-ca.crt",
	"ServiceAccount clusterset default",
}

func startsWithAny(text string, starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, start) })
}

// takeInventory lists the objects of every kind that the cluster serves.
func (c *cluster) takeInventory(t *testing.T) inventory {
	t.Helper()
	kinds := strings.Fields(c.kubectl(t, "api-resources", "--verbs", "list,delete", "-o", "name"))
	table := c.kubectl(t, "get", strings.Join(kinds, ","), "-A", "--no-headers",
		"-o", "custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name")
	objects := sets.New[string]()
	for row := range strings.Lines(table) {
		object := strings.Join(strings.Fields(row), " ")
		if !startsWithAny(object, untracked) {
			objects.Insert(object)
		}
	}
	return inventory{objects, c.corefile(t)}
}

// expectNothingLeft checks that the cluster has what it had before, and beyond that only what is the user's to delete.
// It then deletes that too, so that the next test finds the cluster new.
func (c *cluster) expectNothingLeft(t *testing.T, before inventory) {
	t.Helper()
	// The chart's pods take a moment to end.
	eventually(t, func() error {
		now := c.takeInventory(t)
		left := slices.DeleteFunc(sets.List(now.objects.Difference(before.objects)), func(object string) bool {
			return startsWithAny(object, usersOwn)
		})
		lost := sets.List(before.objects.Difference(now.objects))
		if len(left) > 0 || len(lost) > 0 {
			return fmt.Errorf("%s still has %q, and has lost %q", c.Name, left, lost)
		}
		return bed.Equal(c.Name+"'s Corefile", now.corefile, before.corefile)
	})
	c.kubectl(t, "delete", "namespace/clusterset", "crd/serviceexports.multicluster.x-k8s.io", "crd/serviceimports.multicluster.x-k8s.io",
		"--timeout", patience.String())
}
