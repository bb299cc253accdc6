package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// setting is how Lighthouse and our controller are configured, as far as an adoption depends on it and the survey does not tell.
type setting struct {
	// globalnet is true if Lighthouse's slices have Globalnet's addresses in place of the pods' own.
	globalnet bool
	// families are the IP families that our controller imports. It imports all if this is empty.
	families []model.Family
	// unselected has the namespaces that our controller does not import into.
	unselected sets.Set[string]
}

func (a *Adoption) readSetting(ctx context.Context) error {
	controllers, err := a.Controllers(ctx)
	var families, namespaces string
	for _, controller := range controllers {
		families = controller.Flag("--ip-families")
		namespaces = controller.Flag("--namespace-labels")
	}
	return cmp.Or(err, a.readGlobalnet(ctx), a.readFamilies(ctx, families), a.readUnselected(ctx, namespaces))
}

// readGlobalnet looks at the agent's Deployment, since of all the slices only those of headless services show that Globalnet is on.
func (a *Adoption) readGlobalnet(ctx context.Context) error {
	agents, err := a.Deployments(ctx, install.LighthouseAgent)
	for _, agent := range agents {
		if slices.Contains(agent.Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: "SUBMARINER_GLOBALNET_ENABLED", Value: "true"}) {
			a.globalnet = true
		}
	}
	return err
}

func (a *Adoption) readFamilies(ctx context.Context, flag string) error {
	for _, family := range model.Families {
		if slices.Contains(strings.Split(flag, ","), family.String()) {
			a.families = append(a.families, family)
		}
	}
	if len(a.families) > 0 {
		return nil
	}
	ranges, err := kube.List[*networkingv1.ServiceCIDR](ctx, a.Cluster.ServiceCIDRs().Named("kubernetes"))
	if kube.NotServed(err) {
		return nil
	}
	for _, object := range ranges {
		for _, prefix := range kube.Ranges(object) {
			a.families = append(a.families, model.FamilyOf(prefix.Addr()))
		}
	}
	return err
}

func (a *Adoption) readUnselected(ctx context.Context, flag string) error {
	selector, err := labels.Parse(flag)
	if err != nil {
		return fmt.Errorf("the controller's --namespace-labels: %w", err)
	}
	namespaces, err := kube.List[*corev1.Namespace](ctx, a.Cluster.Namespaces())
	a.unselected = sets.New[string]()
	for _, namespace := range namespaces {
		if !selector.Matches(labels.Set(namespace.Labels)) {
			a.unselected.Insert(namespace.Name)
		}
	}
	return err
}
