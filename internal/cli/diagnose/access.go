package diagnose

import (
	"context"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/access"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model"
)

func (d *diagnosis) checkAccess(ctx context.Context) error {
	for _, in := range d.Installs {
		for _, settings := range in.Settings {
			// A block with a kubeconfig or with manifests does not use the pod's ServiceAccount.
			if len(in.Workloads) == 0 || settings.Cluster.Kubeconfig != "" || len(settings.Manifests) > 0 {
				continue
			}
			if err := d.checkRules(ctx, in.Workloads[0].Account(), access.Plugin(settings)); err != nil {
				return err
			}
		}
	}
	return nil
}

// controllerRules returns the access that the controller needs, which depends on its kind of credential for the hub.
func (d *diagnosis) controllerRules() []access.Rule {
	secret := d.HubSecret
	switch {
	case secret == nil || len(secret.MountedBy) == 0:
		return append(access.Controller(), access.OwnHub()...)
	case secret.Kind == credential.Renewable:
		return append(access.Controller(), access.Renewal(secret.Key.Name))
	}
	return append(access.Controller(), access.OwnCredential(true))
}

func (d *diagnosis) checkRules(ctx context.Context, account model.Key, rules []access.Rule) error {
	for _, rule := range rules {
		if rule.Optional {
			continue
		}
		var denied []string
		for _, request := range rule.Requests(account.Namespace) {
			allowed, err := d.Allowed(ctx, account, request)
			if err != nil {
				return err
			}
			if !allowed {
				denied = append(denied, request.Verb)
			}
		}
		if len(denied) > 0 {
			d.problem("grant it; the chart does for the mode in its values",
				"ServiceAccount %s may not %s %s", account, strings.Join(denied, ", "), rule.Resource)
		}
	}
	return nil
}
