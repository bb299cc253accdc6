package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/spf13/pflag"
)

type pruneOptions struct {
	clusterID string
	consent   plan.Consent
}

func (o *pruneOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.clusterID, "cluster-id", "", "This cluster's ID, for its holds on the hub, if the Corefile no longer has it")
	o.consent.AddFlags(flags)
}

func (*pruneOptions) Validate([]string) error { return nil }

func (o *pruneOptions) Run(ctx context.Context, s *session) error {
	v, err := survey.Take(ctx, s.Target)
	if err != nil {
		return err
	}
	if !v.ModeKnown() {
		return errors.New("cannot tell which mode is in use, as a Corefile cannot be read, or was not found: " +
			"name it with --corefile, or wait until the old allocator has stopped")
	}
	if slices.ContainsFunc(v.Imports(), v.AwaitsChangeover) {
		return errors.New("the new mode has not taken every import over yet: wait for its pods, or see `kubectl clusterset diagnose`")
	}
	if s.HubErr != nil {
		s.out.Warn("any holds on the hub stay: %v", s.HubErr)
	}
	if !v.Settings.Allocate {
		if _, err := survey.AwaitStopped(ctx, s.Cluster, marks.Lease); err != nil {
			return err
		}
	}
	id := strings.ToLower(cmp.Or(o.clusterID, v.Settings.ClusterID, s.JoinedID()))
	isOthers, err := s.isOthers(ctx, s.Hub, id)
	if err != nil {
		return err
	}
	if isOthers {
		s.Hub = nil
	}
	left, err := v.FindLeftovers(ctx, s.Target, id)
	if err != nil {
		return err
	}
	objects, err := kube.List[*kube.ServiceImport](ctx, s.Cluster.Imports.Collection())
	if err != nil {
		return err
	}
	changes := left.PlanRemoval(objects)
	if left.Holds > 0 {
		endOfLedger, err := v.Exports.HubState.PlanEndOfLedger(ctx, id)
		if err != nil {
			return err
		}
		changes = slices.Concat(changes, endOfLedger, v.Exports.HubState.PlanRelease(id))
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}
