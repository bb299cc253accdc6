package survey

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/model"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// LighthouseDown is the cause of every import of Lighthouse's being frozen.
const LighthouseDown Cause = "Lighthouse down"

const adoptFix = "run `kubectl clusterset adopt`, which takes Lighthouse's imports over in place"

// readLighthouse finds out whether its agent runs, if it has any import here.
func (v *Survey) readLighthouse(ctx context.Context, s install.Target) error {
	if !slices.ContainsFunc(v.Imports(), model.Service.HasLighthouses) {
		return nil
	}
	agents, err := s.Deployments(ctx, install.LighthouseAgent)
	if apierrors.IsForbidden(err) {
		return nil
	}
	isReady := func(agent *appsv1.Deployment) bool {
		return agent.Status.ReadyReplicas > 0 && ptr.Deref(agent.Spec.Replicas, 1) > 0
	}
	v.AgentStopped = len(agents) > 0 && !slices.ContainsFunc(agents, isReady)
	return err
}

// WhyFrozen explains a service whose answers come from slices that nothing keeps up.
func (v *Survey) WhyFrozen(service model.Service) Trouble {
	switch {
	case service.Import == nil:
	case service.Import.Adopting != "":
		return Trouble{
			"it is being adopted, and has Lighthouse's last answers until that ends",
			"let `kubectl clusterset adopt` finish, or run it again",
			"adopting",
		}
	case v.AgentStopped && !service.Import.Ours && service.HasLighthouses():
		return Trouble{
			"Lighthouse's agent has no ready replica, so the answers follow no change",
			"start the agent, or " + adoptFix,
			LighthouseDown,
		}
	}
	return Trouble{}
}

// WhyNotOurs explains an import that another party keeps, although our controller has an export for it.
func (v *Survey) WhyNotOurs(service model.Service) Trouble {
	imp := service.Import
	if imp.Ours || imp.Adopting != "" || !v.Exports.HasRun || !v.Exports.isExported(imp.Key) || v.Exports.whyAllIgnored(imp.Key).Why != "" {
		return Trouble{}
	}
	if service.HasLighthouses() {
		return Trouble{Why: "it is Lighthouse's, so it has nothing of the exports that our controller carries", Fix: adoptFix}
	}
	return Trouble{
		Why: "it is managed elsewhere, so it has nothing of the exports that our controller carries",
		Fix: "to have it replaced, with a new address, stop the controller that made it, and then delete it and its EndpointSlices",
	}
}
