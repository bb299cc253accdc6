package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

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
	r := newRemoval(s, cmp.Or(o.clusterID, v.Settings.ClusterID, s.JoinedID()))
	if !v.Settings.Allocate {
		if err := r.awaitStopped(ctx, s.Cluster.Leases(marks.Ours).Named(marks.Lease)); err != nil {
			return err
		}
	}
	if err := r.spareOtherCluster(ctx); err != nil {
		return err
	}
	left, err := v.FindLeftovers(ctx, s.Target, r.clusterID)
	if err != nil {
		return err
	}
	if err := r.planLeftovers(ctx, left); err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(r.edits, r.deletions))
}

func (r *removal) planLeftovers(ctx context.Context, left *survey.Leftovers) error {
	objects, err := kube.List[*kube.ServiceImport](ctx, r.Cluster.Imports.Collection())
	if err != nil {
		return err
	}
	for _, object := range objects {
		r.takeBack(object, left.Addrs[kube.KeyOf(object)], false)
	}
	r.deleteDerived(left.Services, left.Copies)
	r.deleteClaims("IPAddress", r.Cluster, left.Claims)
	if left.Holds == 0 {
		return nil
	}
	stored, err := readHub(ctx, r.Hub)
	if err != nil {
		return err
	}
	return r.planHolds(ctx, stored)
}
