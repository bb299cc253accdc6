package diagnose

import (
	"cmp"
	"context"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/access"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func (d *diagnosis) checkAccess(ctx context.Context) error {
	for _, in := range d.Installs {
		for _, settings := range in.Settings {
			// A block with a kubeconfig or with manifests does not use the pod's ServiceAccount.
			if len(in.Workloads) == 0 || settings.Cluster.Kubeconfig != "" || len(settings.Manifests) > 0 {
				continue
			}
			account := in.Workloads[0].Account()
			if err := cmp.Or(d.checkRules(ctx, account, access.Plugin(settings)), d.checkStateWatch(ctx, account, settings)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkStateWatch notes a plugin that cannot watch our controller's cluster state.
func (d *diagnosis) checkStateWatch(ctx context.Context, account model.Key, settings *config.Config) error {
	const effect = ", so many services fail over more slowly"
	namespace := d.Exports.Namespace
	if !d.Exports.HasRun {
		return nil
	}
	if settings.StateNamespace(account.Namespace) != namespace {
		d.note("add `controller_namespace "+namespace+"` to its Corefile block", "the plugin does not watch the controller's state"+effect)
		return nil
	}
	for _, request := range access.StateWatch.Requests(namespace) {
		allowed, err := d.Allowed(ctx, account, request)
		if err != nil {
			return err
		}
		if !allowed {
			d.note("grant that; the chart does with controller.enabled",
				"ServiceAccount %s may not list and watch the ConfigMap %s/%s"+effect, account, namespace, marks.ClusterState)
			break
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
