package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/spf13/pflag"
)

func declarePrune(flags *pflag.FlagSet) action {
	clusterID := flags.String("cluster-id", "", "This cluster's ID, for its holds on the hub, if the Corefile no longer has it")
	consent := declareConsent(flags)
	return func(ctx context.Context, s *session, _ []string) error {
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
			s.warn("any holds on the hub stay: %v", s.HubErr)
		}
		r := newRemoval(s, cmp.Or(*clusterID, v.Settings.ClusterID, s.JoinedID()))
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
		return consent.carryOut(ctx, s, slices.Concat(r.edits, r.deletions))
	}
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
