package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/spf13/pflag"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

type forgetOptions struct {
	id      string
	timeout time.Duration
	consent plan.Consent
}

func (o *forgetOptions) AddFlags(flags *pflag.FlagSet) {
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

func (o *forgetOptions) Validate(args []string) error {
	o.id = strings.ToLower(args[0])
	return nil
}

func (o *forgetOptions) Run(ctx context.Context, s *session) error {
	client, err := s.administerHub(ctx)
	if err != nil {
		return err
	}
	r, err := readMembership(ctx, client, o.id)
	if err != nil {
		return err
	}
	ledger, err := readHub(ctx, client)
	if err != nil {
		return err
	}
	if ledger.missing() != nil && len(r.stored.Members) == 0 && len(r.accounts) == 0 {
		return ledger.missing()
	}
	if slices.Contains(r.stored.Present(), r.id) && !r.stored.IsSilent(r.id) {
		s.out.Warn("%s is live, and will keep what it has imported: `kubectl clusterset leave` there cleans up both sides", r.id)
	}
	r.imported, err = importsFrom(ctx, s.Cluster, r.id)
	if err != nil { // the context may well be the dead cluster's
		s.out.Warn("going by the hub alone: %v", kube.Cause(err))
	}
	revocation, err := s.revoke(ctx, client, r.account)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(revocation, ledger.dropMember(r.id), r.planWithdrawal(s, o.timeout)))
}

// importsFrom reports whether the controller has given a cluster any of a member's endpoints.
func importsFrom(ctx context.Context, cluster *kube.Client, member string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	all, err := kube.ListIfAllowed[*discoveryv1.EndpointSlice](ctx, cluster.ImportedSlices())
	return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
		return imports.IsOurSlice(slice) && slice.Labels[mcs.LabelSourceCluster] == member
	}), err
}
